#!/usr/bin/env bash
# Makes mpicc link programs so that their MPI is chosen where they run.
#
# A program's own search path outranks LD_LIBRARY_PATH, so it must not lead to libmpi. Programs
# need lib/libmpi-choice.so.1 instead. That is empty, and loads libmpi.so.40 from LD_LIBRARY_PATH,
# or else from opt/openmpi.
#
# shellcheck disable=SC2016 # $ORIGIN is for the loader, and ${prefix} for Open MPI's wrappers.
set -euo pipefail
root=$PREFIX/opt/openmpi
read -ra cc <<< "$CC"
read -ra link_flags <<< "$LDFLAGS"
unset LD_RUN_PATH
mkdir -p "$root"/{link,libexec,forward} "$PREFIX/lib"

# OUTPUT SONAME ARGUMENT...
library() {
    "${cc[@]}" -shared -fPIC -o "$1" "-Wl,-soname,$2,--build-id=none,--no-as-needed" "${@:3}"
}

# The linker is shown a stub, which has MPI's symbols under that library's name.
"${NM:-nm}" --dynamic --defined-only --print-size "$root/lib/libmpi.so" |
    while read -r _ size kind name; do
        [[ $name =~ ^(P?MPIX?|OMPI|ompi)_ ]] || continue
        if [[ $kind == [TW] ]]; then
            echo "void $name(void) {}"
        else
            echo "_Alignas(32) char ${name}[0x$size] = {0};"
        fi
    done > stub.c
: > empty.c
library "$root/link/libmpi.so" libmpi-choice.so.1 stub.c
library "$PREFIX/lib/libmpi-choice.so.1" libmpi-choice.so.1 empty.c "$root/lib/libmpi.so" \
    -Wl,--enable-new-dtags,-rpath,'$ORIGIN/../opt/openmpi/lib'
# The other names are links. sed 4.9 follows one wrongly if its path is long.
find "$root/share/openmpi" -type f -name 'mpi*-wrapper-data.txt' -exec \
    sed -i -e 's|^libdir=.*|libdir=${prefix}/link|' -e 's|^linker_flags=.*|linker_flags=|' {} +

# Fujitsu's MPI has Open MPI's interface under another name, to which this one passes on.
library other-name.so libmpi.so.0 empty.c
library "$root/forward/libmpi.so.40" libmpi.so.40 empty.c ./other-name.so

"${cc[@]}" "-I$root/include" "${0%/*}/probe.c" "${link_flags[@]}" "$root/link/libmpi.so" -ldl \
    -o "$root/libexec/probe"
