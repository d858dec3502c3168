# shellcheck shell=bash
# Stands before ninja on a build's PATH. REAL_NINJA is set above this line.
#
# ninja starts $JOBS commands, and each compile among them waits for the pool. It does not join
# a jobserver, since it looks for free jobs only when one of its own commands ends.

[[ ${JOBS-} ]] || exec "$REAL_NINJA" "$@"
# While other nodes compile some of the units, it must look further ahead to find its own.
ahead=${FORGE_JOBS_AHEAD:-$JOBS} arguments=() previous=''
for argument; do
    case $previous,$argument in
    "-j,$JOBS") arguments+=("$ahead") ;;
    *,"-j$JOBS") arguments+=("-j$ahead") ;;
    *) arguments+=("$argument") ;;
    esac
    previous=$argument
done
exec "$REAL_NINJA" "-j$ahead" "${arguments[@]}"
