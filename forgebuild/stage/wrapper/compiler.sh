# shellcheck shell=bash
# A build's $CC, $CXX or $FC. It takes a job from the pool, and compiles through the cache if it can.
#
# scripts.py joins these into one script, in this order:
#   the settings    What is the same for all of a stage's units.
#   take_job.sh     Asks the pool.
#   cross.sh        Points system folders at the sysroot.
#   flags.sh        Lists the flags that the cache understands.
#   arguments.sh    Reads the command line.
#   cache.sh        Finds a unit's object in the cache, or puts it there.
#   this file
#
# Names in capitals are shared between the files. Each compile_* function sets STATUS and MESSAGES.

# Maps the tree's path in the object, also for a Makefile that ignores $CFLAGS.
add_path_map() {
    if [[ $PATH_MAP_FLAG ]]; then
        ARGUMENTS=("$PATH_MAP_FLAG=$WORK_TREE=." "${ARGUMENTS[@]}")
        PREPROCESS=("$PATH_MAP_FLAG=$WORK_TREE=." "${PREPROCESS[@]}")
    fi
}

# Names the dependencies' folders, since a compiler may try the host's before LIBRARY_PATH.
add_library_folders() {
    local folders folder
    IFS=: read -ra folders <<< "${LIBRARY_PATH-}"
    for folder in "${folders[@]}"; do
        if [[ $folder && ! $folder =~ ^(/usr)?/lib(64|/[^/]*-linux-gnu)?/?$ ]]; then
            ARGUMENTS+=("-L$folder")
        fi
    done
}

compile_plainly() {
    { MESSAGES=$("${LAUNCHER[@]}" "${COMPILER[@]}" "${ARGUMENTS[@]}" 2>&1 >&3 3>&-); } 3>&1
    STATUS=$?
}

compile() {
    if [[ ! $CCACHE || ! ${FORGE_CACHE-} ]]; then
        compile_plainly
    elif [[ $KIND == header ]]; then
        compile_header
    elif [[ $KIND == unit ]]; then
        compile_unit
    else
        compile_plainly
    fi
}

# A driver outlives the program that the kernel killed, and says so in its own words.
was_killed() {
    local words='Killed signal terminated|(compiler error|execute command): Killed'
    ((STATUS == 137)) || { ((STATUS)) && [[ $MESSAGES =~ $words ]]; }
}

# Some build systems clear the environment.
if [[ -d ${TRACER%/*} ]]; then
    [[ ${LD_PRELOAD-} == *"$TRACER"* ]] || export LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$TRACER
    export FORGE_TRACE
fi

ARGUMENTS=("$@")
[[ $SYSROOT_IN_FLAGS ]] && point_at_sysroot
read_arguments "${ARGUMENTS[@]}"
if [[ $KIND != other ]]; then
    add_path_map
elif [[ " $* " == *" -l"* ]]; then
    add_library_folders
fi

# One end of a pipe would hold the job that the other waits for.
if [[ ! $IS_IN_PIPE ]]; then
    # With a name, a unit is left to another node that is compiling it into the cache.
    unit_name=''
    [[ $CCACHE && $KIND == unit && ! $REFUSAL ]] && unit_name="$PWD $SOURCE $OUTPUT"
    take_job compile "${unit_name//"$WORK_TREE"/}"
fi
if [[ $KIND == other || $IS_IN_PIPE ]]; then
    exec "${LAUNCHER[@]}" "${COMPILER[@]}" "${ARGUMENTS[@]}"
fi

compile
while was_killed && take_job_again "$SOURCE"; do
    compile
done
[[ $MESSAGES ]] && printf '%s\n' "$MESSAGES" >&2
exit "$STATUS"
