# shellcheck shell=bash
# Part of the compiler's wrapper: see compiler.sh.

is_system_folder() {
    case $1/ in
    */gcc/* | */gcc-cross/* | */clang/*) return 1 ;;
    /usr/include/* | /usr/local/include/* | /usr/local/lib/ | /usr/lib/ | /lib/) return 0 ;;
    /usr/lib64/* | /lib64/* | /lib/*-linux-gnu/* | /usr/lib/*-linux-gnu/*) return 0 ;;
    esac
    return 1
}

# Replaces each @FILE that names a system folder by its words. Others stay, as they may be long.
open_response_files() {
    local opened=() argument words pattern='(^|[[:space:]"])-[ILi][a-z]*[[:space:]"]*/(usr|lib)'
    for argument in "${ARGUMENTS[@]}"; do
        words=("$argument")
        if [[ $argument == @* && -f ${argument#@} && $(< "${argument#@}") =~ $pattern ]]; then
            mapfile -t words < <(xargs printf '%s\n' < "${argument#@}")
        fi
        opened+=("${words[@]}")
    done
    ARGUMENTS=("${opened[@]}")
}

# The compiler takes no `=` in these variables, and searches the sysroot's own folders anyway.
drop_system_folders_from() {
    local variable folders folder kept
    for variable; do
        [[ ${!variable-} == */usr/* ]] || continue
        IFS=: read -ra folders <<< "${!variable}"
        kept=''
        for folder in "${folders[@]}"; do
            is_system_folder "$folder" || kept+=:$folder
        done
        export "$variable=${kept#:}"
    done
}

# With a sysroot, a system folder that a build names means the target's. So does one from the
# sysroot's pkg-config files. To a C compiler, a leading `=` stands for the sysroot.
point_at_sysroot() {
    local mapped=() previous='' argument folder inside
    drop_system_folders_from CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
    [[ " ${ARGUMENTS[*]}" == *" @"* ]] && open_response_files
    for argument in "${ARGUMENTS[@]}"; do
        case $previous,$argument in
        -[IL],* | -isystem,* | -iquote,* | -idirafter,*) folder=$argument ;;
        *,-[IL]?*) folder=${argument#-[IL]} ;;
        *,-isystem/* | *,-iquote/* | *,-idirafter/*) folder=/${argument#*/} ;;
        *) folder='' ;;
        esac
        if [[ $folder ]] && is_system_folder "$folder"; then
            inside=$SYSROOT_IN_FLAGS$folder
            [[ $IS_FORTRAN && ! -d $inside ]] && inside=$EMPTY_FOLDER # Or gfortran warns.
            argument=${argument%"$folder"}$inside
        fi
        mapped+=("$argument")
        previous=$argument
    done
    ARGUMENTS=("${mapped[@]}")
}
