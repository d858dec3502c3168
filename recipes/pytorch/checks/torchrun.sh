# Runs a script as two ranks under torchrun, with its default backend. They talk over loopback.
# shellcheck shell=bash
export OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo
exec torchrun --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 "$@"
