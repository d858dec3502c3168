#!/usr/bin/env bash
# Makes mpicc link programs so that their MPI is chosen where they run.
#
# A program's own search path outranks LD_LIBRARY_PATH, so it must not lead to libmpi. Programs
# need lib/libmpi-choice.so.1 instead. That is empty, and loads libmpi.so.40 from LD_LIBRARY_PATH,
# or else from opt/openmpi. The linker is shown a stub of the same name, with MPI's symbols.
set -euo pipefail
root=$PREFIX/opt/openmpi
soname=libmpi-choice.so.1
read -ra cc <<< "$CC"

"${NM:-nm}" --dynamic --defined-only --print-size "$root/lib/libmpi.so" |
    while read -r _ size kind name; do
        [[ $name =~ ^(P?MPIX?|OMPI|ompi)_ ]] || continue
        if [[ $kind == [TW] ]]; then
            echo "void $name(void) {}"
        else
            echo "_Alignas(32) char ${name}[0x$size] = {0};"
        fi
    done > stub.c
mkdir -p "$root/link" "$PREFIX/lib"
unset LD_RUN_PATH
"${cc[@]}" -shared -fPIC stub.c "-Wl,-soname,$soname,--build-id=none" -o "$root/link/libmpi.so"

# shellcheck disable=SC2016 # $ORIGIN is for the loader.
"${cc[@]}" -shared -fPIC -x c /dev/null "-Wl,-soname,$soname,--build-id=none" \
    -Wl,--no-as-needed "-L$root/lib" -lmpi \
    -Wl,--enable-new-dtags,-rpath,'$ORIGIN/../opt/openmpi/lib' -o "$PREFIX/lib/$soname"

# shellcheck disable=SC2016 # ${prefix} is for the wrappers.
sed -i --follow-symlinks 's|^libdir=.*|libdir=${prefix}/link|; s|^linker_flags=.*|linker_flags=|; s|^dyn_lib_file=.*|dyn_lib_file=libmpi.so|' \
    "$root"/share/openmpi/mpi*-wrapper-data.txt
