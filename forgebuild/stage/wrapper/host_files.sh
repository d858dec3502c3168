# shellcheck shell=bash
# Part of the compiler's wrapper: see compiler.sh.
#
# A project's own Makefile may lead to headers and archives that nothing in the key names. They are
# listed in $HOST_FILE_LOG, in the form of `cc -H`, for stage/workdir/host_files.py to read.
# unit_text.awk lists those of each unit that has a key in the cache, and this file all others.

# Tells whether a path that is neither forgebuild's nor the distribution's may be in play.
names_host_path() {
    local words=" ${ARGUMENTS[*]} :${CPATH-}:${C_INCLUDE_PATH-}:${CPLUS_INCLUDE_PATH-}" known
    for known in "$WORK_TREE" "$STATE_FOLDER" /dev/ /usr/include /usr/lib; do
        words=${words//"$known"/.}
    done
    [[ $words =~ ([\ :,]|\ -[ILi][a-z]*)/ ]]
}

# Lists each archive that a link may take, and each source or object that is named by its path.
list_named_files() {
    local folders=(/usr/local/lib /usr/local/lib64) archives=() word previous='' folder
    for word in "${ARGUMENTS[@]}"; do
        case $previous,$word in
        -o,* | *.so | *.so.*) ;;
        -L,/* | *,-L/*) folders+=("${word#-L}") ;;
        *,-l:*.a) archives+=("${word#-l:}") ;;
        -l,* | *,-l?*) archives+=("lib${word#-l}.a") ;;
        *,/*) echo ". ${word##*,}" ;;
        esac
        previous=$word
    done
    for folder in "${folders[@]}"; do
        for word in "${archives[@]}"; do echo ". $folder/$word"; done
    done
}

# Comes before the real command, which then writes anew any side output that a flag asks for.
list_host_files() {
    list_named_files >> "$HOST_FILE_LOG"
    # A pipe can be read only once.
    if [[ -f $SOURCE && " ${PREPROCESS[*]}" != *" /"@(dev|proc)/* ]] && names_host_path; then
        "${COMPILER[@]}" "${PREPROCESS[@]}" -M -H -w < /dev/null > /dev/null 2>> "$HOST_FILE_LOG"
    fi
}
