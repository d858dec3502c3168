# shellcheck shell=bash disable=SC2034 # compiler.sh reads STATUS and MESSAGES.
# Part of the compiler's wrapper: see compiler.sh.
#
# A unit's key is a digest of the compiler, its arguments, what its driver would run, the
# preprocessed text, and every byte of each file that the preprocessor entered (unit_text.awk).
# The tree's own path is left out, so that trees share objects.
#
# ccache only stores by that key: it is given an empty source, and on_miss.sh as its compiler.
# That script runs the very command that would run without the cache. With the object goes a
# record of three fields: the tree that compiled it, the dependency file, and the messages.
#
# $NOTE is a scratch file, through which unit_text.awk and on_miss.sh report to this script.

# The stage's identity for the compiler holds only while these are as the stage set them.
check_environment() {
    if [[ ${GCC_EXEC_PREFIX-}:${COMPILER_PATH-} != "$COMPILER_FOLDERS" ]]; then
        refuse "GCC_EXEC_PREFIX or COMPILER_PATH was changed"
    fi
    local name
    for name in DEPENDENCIES_OUTPUT SUNPRO_DEPENDENCIES GCC_COMPARE_DEBUG CCC_OVERRIDE_OPTIONS \
        "${!CC_PRINT_@}" "${!CC_LOG_@}"; do
        [[ ${!name-} ]] && refuse "the variable $name"
    done
}

# Sets KEY, or else REFUSAL and fails.
make_key() {
    check_environment
    [[ $REFUSAL ]] && return 1
    [[ -d $SCRATCH ]] || (umask "$USERS_UMASK" && mkdir -p "$SCRATCH")
    NOTE=$SCRATCH/unit.$$.$RANDOM

    local flags=(-E -v -Wno-error) remark='' command
    printf -v command '%q ' "${COMPILER[@]}" "${PREPROCESS[@]}" "${LC_ALL-}"
    if [[ $IS_GCC ]]; then
        flags+=(-fpch-preprocess)
    else
        flags+=(-dD) # Clang leaves a pragma's macros as they are, so their definitions must show.
    fi
    [[ $DEPFILE_FLAGS ]] && command+="$DEPFILE_FLAGS $OUTPUT"
    set -o pipefail
    shopt -s lastpipe # So that `read` sets the variable in this shell, which saves a process.
    MAKEFLAGS='' "${COMPILER[@]}" "${PREPROCESS[@]}" "${flags[@]}" 2> "$NOTE" |
        LC_ALL=C command=$command tree=$WORK_TREE note=$NOTE source=$SOURCE \
            has_debug=$HAS_DEBUG has_lto=$HAS_LTO "$AWK" -f "$CACHE_TOOLS/unit_text.awk" |
        "$SHA256SUM" | read -r KEY _ || KEY=''
    [[ -f $NOTE ]] && read -r remark < "$NOTE"
    if [[ ! $KEY ]]; then
        refuse "${remark:-the preprocessor failed}"
        return 1
    fi
    KEY="$IDENTITY $KEY"
    add_other_assembler
    [[ ! $remark ]] || add_header_key "$remark"
}

# GCC finds its assembler on PATH, to which a dependency or the build itself may have added one.
add_other_assembler() {
    if [[ $IS_GCC ]] && hash as 2> /dev/null && [[ ! ${BASH_CMDS[as]} -ef $ASSEMBLER ]]; then
        KEY+=" $("$SHA256SUM" < "${BASH_CMDS[as]}")"
    fi
}

# Prints the file in which a precompiled header's key is kept. The two have the same time.
header_key_file() {
    local path
    path=$(realpath -- "$1")
    path=${path#"$WORK_TREE"/}
    echo "$WORK_TREE/home/.precompiled/${path//\//%}"
}

add_header_key() {
    local file key macros
    file=$(header_key_file "$1")
    if [[ ! -f $file || $1 -nt $file || $1 -ot $file ]]; then
        refuse "a precompiled header of unknown origin"
        return 1
    fi
    { read -r key && IFS= read -r -d '' macros; } < "$file"
    # Clang's preprocessor reads the header's text again. With other macros it would go another
    # way than the compiler, and might miss a file.
    if [[ ! $IS_GCC && $macros != "$MACRO_FLAGS" ]]; then
        refuse "other macros than its precompiled header has"
        return 1
    fi
    KEY+=" $key"
}

# A precompiled header holds absolute paths, and GCC's differs from run to run. So it is always
# compiled, and units know it by its key.
compile_header() {
    local file
    file=$(header_key_file "$OUTPUT")
    rm -f -- "$OUTPUT" "$file" # Or the preprocessor might read the old header.
    make_key
    compile_plainly
    if ((STATUS == 0)) && [[ ! $REFUSAL ]]; then
        mkdir -p "${file%/*}"
        printf '%s\n%s' "$KEY" "$MACRO_FLAGS" > "$file" && touch -r "$OUTPUT" "$file"
    fi
}

# Sets OUTCOME to cached, compiled or failed, and ORIGIN and RULES from the record.
# With an argument it compiles anew. It fails if ccache did.
ask_ccache() {
    local record miss
    printf -v miss '%q ' "$NOTE" "$WORK_TREE" "$OUTPUT" "$DEPFILE" \
        "${LAUNCHER[@]}" "${COMPILER[@]}" "${ARGUMENTS[@]}"
    record=$(
        unset "${!CCACHE_@}"
        export "${CACHE_VARIABLES[@]}" ${1:+CCACHE_RECACHE=1}
        CCACHE_COMPILERCHECK=string:$KEY FORGE_MISS=$miss \
            exec "$CCACHE" "$CACHE_TOOLS/on_miss" -c "$CACHE_TOOLS/empty.i" -o "$OUTPUT"
    ) || record=''
    read -r OUTCOME STATUS < "$NOTE"
    if [[ $OUTCOME == failed ]]; then
        { read -r && IFS= read -r -d '' MESSAGES; } < "$NOTE"
        return 0
    fi
    [[ $OUTCOME == compiled ]] || OUTCOME=cached
    STATUS=0
    IFS=$'\037' read -r -d '' ORIGIN RULES MESSAGES <<< "$record"
    MESSAGES=${MESSAGES%$'\n'}
    [[ $record == /*$'\037'* ]]
}

# No flag maps the tree's path in a sanitizer's messages, or in the name of Clang's lambda.
names_another_tree() {
    [[ $ORIGIN != "$WORK_TREE" ]] && grep -qF -- "${ORIGIN#"${ORIGIN%/*/*}"}" "$OUTPUT"
}

compile_through_cache() {
    local anew=''
    [[ $FORGE_CACHE == refresh ]] && anew=1
    ask_ccache $anew || return
    if [[ $OUTCOME == cached ]] && names_another_tree; then
        ask_ccache anew || return
    fi
    [[ $OUTCOME == cached ]] || return 0
    : > "$NOTE"
    if [[ $ORIGIN != "$WORK_TREE" ]]; then
        RULES=${RULES//"$ORIGIN"/$WORK_TREE}
        MESSAGES=${MESSAGES//"$ORIGIN"/$WORK_TREE}
    fi
    [[ ! $DEPFILE ]] || printf '%s' "$RULES" > "$DEPFILE"
}

compile_unit() {
    if ! make_key || ! compile_through_cache; then
        compile_plainly
        OUTCOME="refused (${REFUSAL:-ccache failed, or a file changed meanwhile})"
    fi
    if ((STATUS == 0)); then
        echo "$OUTCOME $SOURCE" >> "$UNIT_LOG"
    fi
}
