#!/bin/sh
# A toolchain's qemu-ARCH. It finds the target's C library beside itself, so that neither a key
# nor a prefix need name the toolchain's folder.
arch=${0##*/qemu-}
exec "${0%/*}/qemu-execve-$arch" -L "${0%/*}/../$arch-conda-linux-gnu/sysroot" "$@"
