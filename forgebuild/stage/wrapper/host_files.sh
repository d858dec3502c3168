# shellcheck shell=bash
# Part of the compiler's wrapper: see compiler.sh.
#
# A project's own Makefile may lead to headers and archives that nothing in the key names. They are
# listed in $HOST_FILE_LOG, as they were when read, for stage/workdir/host_files.py.
# unit_text.awk lists those of each unit that has a key in the cache, and this file all others.

# Adds a file to FILES. Leaving out our own only keeps the list short. The distribution's files
# are many, so they are listed by name alone, which starts no program.
add_if_of_the_host() {
    case $1 in
    /dev/* | /proc/* | "$WORK_TREE"/* | "$STATE_FOLDER"*) ;;
    /usr/include/* | /usr/lib/* | /usr/lib64/*) [[ -f $1 ]] && printf '%s\n' "$1" >> "$HOST_FILE_LOG" ;;
    /*) [[ -f $1 ]] && FILES+=("$1") ;;
    esac
}

# Sorts the arguments, and those in each @FILE, into WORDS and LINKER_WORDS. No word that names
# an output may stay in WORDS, unless read_arguments knows it.
sort_words() {
    local words
    while (($#)); do
        case $1 in
        @/dev/* | @/proc/*) ;;
        @*)
            if [[ -f ${1#@} ]]; then
                mapfile -t words < <(xargs -r printf '%s\n' < "${1#@}" 2> /dev/null)
                ((${#words[@]} && DEPTH++ < 100)) && sort_words "${words[@]}"
            fi
            ;;
        -Wl,*) IFS=, read -ra words <<< "${1#-Wl,}" && LINKER_WORDS+=("${words[@]}") ;;
        -Xlinker) LINKER_WORDS+=("${2-}") && shift ;;
        -o | --output | -M[FJQT] | --serialize-diagnostics) shift ;;
        -o* | --output=* | -Wp,-M*) ;;
        -[Ll]) LINKER_WORDS+=("$1${2-}") && shift ;;
        -[Ll]*) LINKER_WORDS+=("$1") ;;
        -*) WORDS+=("$1") ;;
        *.[ao] | *.lo | *.os | *.so | *.so.*) LINKER_WORDS+=("$1") ;;
        *) WORDS+=("$1") ;;
        esac
        shift
    done
}

# Adds each archive that a link may take, and each object that is named by its path.
add_linked_files() {
    local folders=(/usr/local/lib /usr/local/lib64) archives=() word previous='' folder is_static=''
    [[ $SYSROOT_IN_FLAGS ]] || folders+=("/usr/lib/$HOSTTYPE-linux-gnu" /usr/lib64 /usr/lib)
    [[ " ${WORDS[*]} ${LINKER_WORDS[*]} " =~ \ --?(B?static|static-pie|dn|l:[^ ]*)\  ]] && is_static=1
    [[ $is_static ]] && archives+=(libc.a)
    for word in "${LINKER_WORDS[@]}"; do
        [[ $previous == -[Ll] ]] && word=$previous$word
        case $word in
        -L/*) folders+=("${word#-L}") ;;
        -l:*.a) archives+=("${word#-l:}") ;;
        -l?*) archives+=("lib${word#-l}.a") ;;
        *.[ao]) add_if_of_the_host "$word" ;;
        esac
        previous=$word
    done
    for folder in "${folders[@]}"; do
        for word in "${archives[@]}"; do
            # Each routine fix of the distribution changes archives that few links take.
            [[ $folder == /usr/lib* && -e $folder/${word%.a}.so && ! $is_static ]] ||
                add_if_of_the_host "$folder/$word"
        done
    done
}

# Asks the preprocessor, since no flag shows an #include of a whole path, or of /usr/local/include.
add_included_files() {
    local rule word
    read_arguments "${WORDS[@]}"
    # A pipe can be read only once.
    [[ -f $SOURCE && " ${PREPROCESS[*]}" != *" /"@(dev|proc)/* ]] || return
    # shellcheck disable=SC2162 # Without -r, it undoes make's escapes.
    read -d '' -a rule < <(
        MAKEFLAGS='' "${COMPILER[@]}" -E "${PREPROCESS[@]}" -M -w < /dev/null 2> /dev/null
    )
    for word in "${rule[@]}"; do add_if_of_the_host "${word//\$\$/\$}"; done
}

# Comes before the real command.
list_host_files() {
    # Hundreds of trials would take half as long again, and the build reads what they found.
    case $PWD/$SOURCE in
    */conftest.* | */CMakeScratch/* | */meson-private/*) ;;
    *) (list_in_own_shell) ;;
    esac
}

# This reads the arguments anew, and so overwrites what read_arguments has set.
list_in_own_shell() {
    WORDS=() LINKER_WORDS=() FILES=() DEPTH=0
    sort_words "${ARGUMENTS[@]}"
    add_linked_files
    if [[ $IS_FORTRAN ]]; then add_fortran_files; else add_included_files; fi
    ((${#FILES[@]})) || return 0
    # A line at a time, so that none mingles with another command's.
    LC_ALL=C stat -Lc '%.9Z %.9Y %s %n' "${FILES[@]}" 2> /dev/null |
        while IFS= read -r line; do printf '%s\n' "$line"; done >> "$HOST_FILE_LOG"
}
