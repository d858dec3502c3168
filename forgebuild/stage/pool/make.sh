# Stands before make on a build's PATH, with $real set above this line.
#
# A request for $JOBS jobs or more becomes a connection to the pool, by make's jobserver protocol.

original=("$@") others=() asked=''
flags=" ${MAKEFLAGS-} "
[[ ${flags%% -- *}\  =~ \ -j([0-9]*)\  ]] && inherited=${BASH_REMATCH[0]} asked=${BASH_REMATCH[1]:-${JOBS-}}
while (($#)); do
    case $1 in
    -j | --jobs) if [[ ${2-} =~ ^[0-9]+$ ]]; then asked=$2 && shift; else asked=${JOBS-}; fi ;;
    -j[0-9]*) asked=${1#-j} ;;
    --jobs=*) asked=${1#--jobs=} ;;
    *) others+=("$1") ;;
    esac
    shift
done
# With one job make must stay serial: many a Makefile works only so.
[[ $asked =~ ^[0-9]+$ && ${JOBS-} =~ ^[0-9]+$ ]] && ((10#$asked >= JOBS && 10#$asked > 1)) ||
    exec "$real" "${original[@]}"

if [[ $flags == *--jobserver-* ]]; then
    # A -j of its own would make a sub-make leave the pool.
    [[ ${FORGE_IN_MAKE-} && -p /dev/fd/$FORGE_IN_MAKE ]] && exec "$real" "${others[@]}"
    exec "$real" "${original[@]}"
fi
[[ ! ${FORGE_IN_MAKE-} ]] && take_job make || exec "$real" "${original[@]}"
exec {reader}< "$offers" {writer}> "$FORGE_JOBSERVER"

# Single-letter flags may come first without their dash, but nowhere else.
flags=${flags/"${inherited- }"/ }
[[ $flags =~ ^\ +([a-zA-Z]+\ .*) ]] && flags=" -${BASH_REMATCH[1]}"
# make knows only the first name up to 4.1, and only the second in 4.2.
pool="--jobserver-fds=$reader,$writer --jobserver-auth=$reader,$writer"
FORGE_IN_MAKE=$reader MAKEFLAGS="-j $pool$flags" exec "$real" "${others[@]}"
