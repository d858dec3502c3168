# native-python NEWEST ARGUMENT...
#
# Runs a code generator from the stack's packages on forgebuild's own Python, which is ten times
# faster than emulation. NEWEST is the last Python, such as 3.11, that the generator runs on. If
# ours is later, the stack's own runs it.
#
# shellcheck shell=bash disable=SC2154 # Set above: own_python, own_minor and bytecode.
[[ $1 =~ ^3[.]([0-9]+)$ ]] || { echo "native-python: $1 is no version like 3.11" >&2; exit 2; }
newest=${BASH_REMATCH[1]}
shift
((own_minor <= newest)) || exec python3 "$@"
packages=("$PREFIX"/lib/python3*/site-packages)
export PYTHONPATH=${packages[0]}${PYTHONPATH:+:$PYTHONPATH}
export PYTHONDONTWRITEBYTECODE='' PYTHONPYCACHEPREFIX=$bytecode
exec "$own_python" -S "$@"
