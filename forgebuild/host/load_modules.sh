# Loads modules after a purge. Arguments: shell text to run in between, then the modules' names.
# It prints the environment before, the environment after, and the names that were exported.
# shellcheck shell=bash source=/dev/null
set +o posix
_forge_preparation=$1
shift
for file in "${MODULESHOME-}/init/bash" /etc/profile.d/{modules,lmod}.sh; do
    if ! type module && [ -r "$file" ]; then . "$file"; fi
done > /dev/null 2>&1
type module > /dev/null 2>&1 || { echo "there is no module command" >&2; exit 1; }
[ -z "${LOADEDMODULES-}" ] || module purge > /dev/null 2>&1
for name; do # A purge leaves the sticky ones.
    case :${LOADEDMODULES-}: in *:"$name"[:/.-]*) module --force unload "$name" ;; esac
done > /dev/null 2>&1
eval "$_forge_preparation"

env -0; printf '\0'
# This also notes a variable that a module sets to the value which it had already.
# shellcheck disable=SC2163,SC2317,SC2329 # The module command calls it, with assignments.
export() { _forge_exported+=" ${*%%=*}"; builtin export "$@"; }
module load "$@" >&2 || exit
env -0; printf '\0%s' "$_forge_exported"
