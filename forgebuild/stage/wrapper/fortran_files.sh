# shellcheck shell=bash
# Part of the compiler's wrapper: see compiler.sh and host_files.sh.
#
# Only a real compile could say what a Fortran file reads. So this goes by the names in its text,
# and would rather list a file too many.

# Sets FOLDERS to those that the compiler searches, and SOURCES to the files on its command line.
read_fortran_words() {
    local word previous=''
    IFS=: read -ra FOLDERS <<< ".:${CPATH-}:${C_INCLUDE_PATH-}:/usr/local/include"
    [[ $SYSROOT_IN_FLAGS ]] || FOLDERS+=(/usr/include)
    SOURCES=()
    for word in "${COMPILER[@]:1}" "${WORDS[@]}"; do
        case $previous,$word in
        -[IJ],* | -isystem,* | -iquote,* | -idirafter,* | -fintrinsic-modules-path,*) FOLDERS+=("$word") ;;
        *,-[IJ]?*) FOLDERS+=("${word:2}") ;;
        *,-isystem/* | *,-iquote/* | *,-idirafter/* | *,-fintrinsic-modules-path=/*) FOLDERS+=("/${word#*/}") ;;
        *,/dev/* | *,/proc/* | *,-*) ;;
        *) [[ -f $word ]] && SOURCES+=("$word") ;;
        esac
        previous=$word
    done
}

# Adds to SOURCES each file that is named beside `include` or `define` in one of them.
follow_included_files() {
    local number name folder script='s/.*(include|define)[^'\''"<]*['\''"<]([^'\''">]+).*/\2/Ip'
    local -A is_followed
    # The limit ends a file that includes itself by an ever longer path.
    for ((number = 0; number < ${#SOURCES[@]} && number < 2000; number++)); do
        while IFS= read -r name; do
            for folder in '' "${SOURCES[number]%/*}/" "${FOLDERS[@]/%//}"; do
                if [[ -f $folder$name && ! ${is_followed[$folder$name]-} ]]; then
                    is_followed[$folder$name]=1 SOURCES+=("$folder$name")
                fi
            done
        done < <(LC_ALL=C sed -En "$script" "${SOURCES[number]}")
    done
}

add_fortran_files() {
    local file folder name names=''
    read_fortran_words
    follow_included_files
    ((${#SOURCES[@]})) || return 0
    for file in "${SOURCES[@]}"; do add_if_of_the_host "$file"; done
    for folder in "${FOLDERS[@]}"; do
        [[ $folder == /* && $folder != "$WORK_TREE"/* ]] || continue
        for file in "$folder"/*.{mod,smod}; do
            [[ -f $file ]] || continue
            [[ $names ]] || names=" $(cat "${SOURCES[@]}" - <<< "${WORDS[*]}" | tr -cs '[:alnum:]_' ' ') "
            name=${file##*/} && name=${name%%[.@]*}
            [[ ${names,,} == *" ${name,,} "* ]] && add_if_of_the_host "$file"
        done
    done
}
