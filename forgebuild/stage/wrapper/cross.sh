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

# With a sysroot, a system folder that a build names means the target's. So does one from the
# sysroot's pkg-config files. To the compiler, a leading `=` stands for the sysroot.
point_at_sysroot() {
    local mapped=() previous='' argument folder
    for argument in "${ARGUMENTS[@]}"; do
        case $previous,$argument in
        -[IL],* | -isystem,* | -iquote,* | -idirafter,*) folder=$argument ;;
        *,-[IL]?*) folder=${argument#-[IL]} ;;
        *,-isystem/* | *,-iquote/* | *,-idirafter/*) folder=/${argument#*/} ;;
        *) folder='' ;;
        esac
        if [[ $folder ]] && is_system_folder "$folder"; then
            argument=${argument%"$folder"}=$folder
        fi
        mapped+=("$argument")
        previous=$argument
    done
    ARGUMENTS=("${mapped[@]}")
}
