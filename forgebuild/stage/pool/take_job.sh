# take_job KIND [UNIT] returns when the pool has given this process a job, which it holds until it
# ends. KIND is make or compile. $offers is then the path of the pipe with make's further jobs.
# It fails at once where there is no pool to ask, as in a check or in a sandbox.
take_job() {
    [[ -p ${FORGE_JOBSERVER-} && ! ${FORGE_HAS_JOB-} && /proc/self -ef /proc/$$ ]] || return 1
    local answers is_cached unit=${2-}
    unit=${unit//[+$'\n']/_} # The pipe is also where make gives back its jobs, each as a plus.
    ((${#unit} > 500)) && unit=${unit: -500} # A short line is written in one piece.
    set +o posix
    exec {answers}<> <(:)
    echo "$1 $$ $answers $unit" > "$FORGE_JOBSERVER"
    until read -r -t 5 -u "$answers" offers is_cached; do
        [[ -p $FORGE_JOBSERVER ]] || exit 1 # forgebuild was killed.
    done
    exec {answers}>&-
    # Another node has just compiled this unit, so even a --rebuild takes it from the cache.
    [[ $is_cached == 1 && ${FORGE_CACHE-} ]] && FORGE_CACHE=on
    [[ $1 == make ]] || export FORGE_HAS_JOB=1
}
