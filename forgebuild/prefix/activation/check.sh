# Sourced before a recipe's check, with $PREFIX naming the tree to check.
# shellcheck shell=bash

# shellcheck source=/dev/null
source "$PREFIX/activate"

# In a cross build, each program of the prefix gets a function of its name that emulates it. That
# serves where `verify` has no compilers to make the preload of host/emulation.py.
if [ -n "${EMULATOR-}" ]; then
    for _file in "$PREFIX"/bin/*; do
        if [ -f "$_file" ] && [ "$(head -c 4 "$_file" | tr -d '\0')" = $'\177ELF' ]; then
            eval "$(printf %q "${_file##*/}")() { \"\$EMULATOR\" $(printf %q "$_file") \"\$@\"; }"
        fi
    done
fi
