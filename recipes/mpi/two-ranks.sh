# Runs a command as two ranks on this node. The variables are Open MPI's.
export OMP_NUM_THREADS=1
if [ -z "${PJM_JOBID-}" ]; then # Fujitsu's MPI is built on Open MPI, and sets these itself.
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
    export OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
fi
exec mpiexec -n 2 "$@"
