# shellcheck shell=bash
# How a process asks the pool for a job. client.py is the other end.

# ask_pool KIND [NAME] waits for the answer, and fails if that is no.
ask_pool() {
    local answers answer name=${2-}
    name=${name//[+$'\n']/_} # The pipe is also where make gives back its jobs, each as a plus.
    ((${#name} > 500)) && name=${name: -500} # A short line is written in one piece.
    set +o posix
    exec {answers}<> <(:)
    echo "$1 $$ $answers $name" > "$FORGE_JOBSERVER"
    # shellcheck disable=SC2034 # OFFERS is for make.sh.
    until read -r -t 5 -u "$answers" answer OFFERS; do
        [[ -p $FORGE_JOBSERVER ]] || exit 1 # forgebuild was killed.
    done
    exec {answers}>&-
    # Another node has just compiled this unit, so even a --rebuild takes it from the cache.
    [[ $answer == cached && ${FORGE_CACHE-} ]] && FORGE_CACHE=on
    [[ $answer != no ]]
}

# take_job KIND [UNIT] returns when the pool has given this process a job, which it holds until it
# ends. KIND is make or compile. $OFFERS is then the path of the pipe with make's further jobs.
# It fails at once where there is no pool to ask, as in a check or in a sandbox.
take_job() {
    HOLDS_JOB=''
    [[ -p ${FORGE_JOBSERVER-} && ! ${FORGE_HAS_JOB-} && /proc/self -ef /proc/$$ ]] || return 1
    ask_pool "$@"
    HOLDS_JOB=1
    [[ $1 == make ]] || export FORGE_HAS_JOB=1
}

# take_job_again FILE trades the job of a compile that was killed for one with fewer beside it.
# It fails if the compile was killed although it ran alone.
take_job_again() {
    [[ $HOLDS_JOB ]] && ask_pool again "$1"
}
