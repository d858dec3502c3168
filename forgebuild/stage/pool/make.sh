# shellcheck shell=bash
# Stands before make on a build's PATH. REAL_MAKE and take_job.sh come above this line.
#
# A request for $JOBS jobs or more becomes a connection to the pool, by make's jobserver protocol.

# Sets `asked` to the jobs that MAKEFLAGS and the arguments ask for, and `others` to the rest.
read_arguments() {
    asked='' others=() inherited=' '
    if [[ "${flags%% -- *} " =~ \ -j([0-9]*)\  ]]; then
        inherited=${BASH_REMATCH[0]}
        asked=${BASH_REMATCH[1]:-${JOBS-}}
    fi
    while (($#)); do
        case $1 in
        -j | --jobs) if [[ ${2-} =~ ^[0-9]+$ ]]; then asked=$2 && shift; else asked=${JOBS-}; fi ;;
        -j[0-9]*) asked=${1#-j} ;;
        --jobs=*) asked=${1#--jobs=} ;;
        *) others+=("$1") ;;
        esac
        shift
    done
}

# With one job make must stay serial: many a Makefile works only so.
wants_whole_pool() {
    [[ $asked =~ ^[0-9]+$ && ${JOBS-} =~ ^[0-9]+$ ]] && ((10#$asked >= JOBS && 10#$asked > 1))
}

run_in_pool() {
    local reader writer pool
    exec {reader}< "$OFFERS" {writer}> "$FORGE_JOBSERVER"
    flags=${flags/"$inherited"/ }
    # Single-letter flags may come first without their dash, but nowhere else.
    [[ $flags =~ ^\ +([a-zA-Z]+\ .*) ]] && flags=" -${BASH_REMATCH[1]}"
    # make knows only the first name up to 4.1, and only the second in 4.2.
    pool="--jobserver-fds=$reader,$writer --jobserver-auth=$reader,$writer"
    FORGE_IN_MAKE=$reader MAKEFLAGS="-j $pool$flags" exec "$REAL_MAKE" "${others[@]}"
}

flags=" ${MAKEFLAGS-} "
read_arguments "$@"
if wants_whole_pool; then
    if [[ $flags != *--jobserver-* ]]; then
        [[ ! ${FORGE_IN_MAKE-} ]] && take_job make && run_in_pool
    elif [[ ${FORGE_IN_MAKE-} && -p /dev/fd/$FORGE_IN_MAKE ]]; then
        exec "$REAL_MAKE" "${others[@]}" # A -j of its own would make a sub-make leave the pool.
    fi
fi
exec "$REAL_MAKE" "$@"
