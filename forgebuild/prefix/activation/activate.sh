# Source this file from bash or zsh. `deactivate` or `forgebuild_deactivate` undoes it.
#
# It holds no path, so a copy needs no fix-up. The shell is the user's: this is read with aliases
# off, and logs each change, so that `deactivate` takes back those and keeps what was changed since.
#
# shellcheck shell=bash disable=SC1001,SC2317,SC2329 # The settings call functions that seem unused.

_forge_aliases=
case ${BASH_VERSION:+bash}${ZSH_VERSION:+zsh} in
bash*)
    _forge_file=${BASH_SOURCE[0]}
    if \shopt -q expand_aliases; then _forge_aliases='shopt -s expand_aliases'; fi
    \shopt -u expand_aliases ;;
zsh)
    \eval '_forge_file=${(%):-%x}; if [[ -o aliases ]]; then _forge_aliases="setopt aliases"; fi'
    \unsetopt aliases ;;
*)
    \echo "activate needs bash or zsh. The programs in bin/ also work without it." >&2
    \return 1 ;;
esac
_forge_file=$(command -p readlink -f -- "$_forge_file")
if [[ $_forge_file == *:* ]]; then
    echo "error: PATH cannot hold ${_forge_file%/*}, because of its colon" >&2
    echo "Move the prefix, or start the programs in its bin/ by their paths." >&2
    eval "unset _forge_file _forge_aliases; $_forge_aliases"
    \return 1
fi

# This takes the place of an active venv or prefix.
if [ -n "${VIRTUAL_ENV-}" ] && typeset -f deactivate >/dev/null; then deactivate; fi
if typeset -f forgebuild_deactivate >/dev/null; then
    forgebuild_deactivate
elif [ -n "${FORGEBUILD_PREFIX-}" ] && typeset -f deactivate >/dev/null; then
    deactivate
fi

# HOW NAME VALUE. The log gets the old value after a dot, or nothing if there was none.
_forge_change() {
    local _forge_old
    eval "_forge_old=\${$2+.\$$2}"
    case $1:${_forge_old#.} in
    default:?*) return 0 ;;
    prepend:?*) export "$2=$3:${_forge_old#.}" ;;
    unset:*) unset "$2" ;;
    *) export "$2=$3" ;;
    esac
    _forge_log=("$1" "$2" "$3" "$_forge_old" "${_forge_log[@]}")
}

# HOW NAME VALUE OLD. A value that is no longer ours stays, as do a list's other entries.
_forge_undo() {
    local _forge_now
    eval "_forge_now=\${$2-}"
    if [ "$_forge_now" = "$3" ]; then
        if [ "$1" = prepend ] && [ -n "${4#.}" ]; then export "$2="
        elif [ -n "$4" ]; then export "$2=${4#.}"
        else unset "$2"; fi
    elif [ "$1" = prepend ] && [[ :$_forge_now: == *":$3:"* ]]; then
        _forge_now=:$_forge_now:
        _forge_now=${_forge_now%%":$3:"*}:${_forge_now#*":$3:"}
        _forge_now=${_forge_now#:}
        eval "$2=\${_forge_now%:}"
    fi
}

forgebuild_deactivate() {
    set -- "${_forge_log[@]}"
    while [ $# -ge 4 ]; do
        if [ "$1" = stack ]; then
            if [ "$(\ulimit -S -s)" = "$3" ]; then ulimit -S -s "$4"; fi
        else
            _forge_undo "$1" "$2" "$3" "$4"
        fi
        # A venv on top would bring this PATH back.
        if [ "$1 $2" = "prepend PATH" ]; then _forge_undo "$1" _OLD_VIRTUAL_PATH "$3" .; fi
        shift 4
    done
    if [ -n "${ZSH_VERSION-}" ]; then
        eval 'precmd_functions=("${(@)precmd_functions:#_forge_offer}")'
    elif [[ $(\trap -p RETURN) == *_forge_offer* ]]; then
        trap - RETURN
    fi
    if [[ $(\typeset -f deactivate) == *forgebuild_deactivate* ]]; then
        unset -f deactivate
        eval "$_forge_displaced"
    fi
    unset _forge_log _forge_displaced
    unset -f forgebuild_deactivate _forge_undo _forge_offer
    hash -r 2>/dev/null || true
}

# A venv on top takes the name `deactivate`, and then deletes it. This gives it back: in zsh at
# the next prompt, in bash as the venv's function returns, which only a traced function shows.
_forge_offer() {
    typeset -f deactivate >/dev/null || function deactivate { forgebuild_deactivate; }
    [ -n "${ZSH_VERSION-}" ] || typeset -ft deactivate forgebuild_deactivate
}

# ARCH WARNING FEATURE... What this CPU lacks is left in _forge_lacks.
_forge_check_cpu() {
    local _forge_arch=$1 _forge_warning=$2 _forge_has _forge_name
    shift 2
    _forge_lacks=
    if [ "$(command -p uname -m)" != "$_forge_arch" ]; then
        _forge_lacks=" $_forge_arch"
    elif [ $# -gt 0 ]; then
        _forge_has=" $(command -p grep -m 1 -E '^(flags|Features)' /proc/cpuinfo || true) "
        for _forge_name in "$@"; do
            case $_forge_has in *" $_forge_name "*) ;; *) _forge_lacks+=" $_forge_name" ;; esac
        done
    fi
    if [ -n "$_forge_lacks" ]; then
        echo "$_forge_warning, and this CPU lacks:$_forge_lacks" >&2
    fi
}

# FOLDER WARNING
_forge_check_folder() {
    [ -d "$1" ] || echo "$2" >&2
}

# ARCH. FORGEBUILD_MPI may name the folder of a site's MPI, to use in place of the prefix's own.
# Without that MPI, a job would run as unconnected ranks, so then nothing is activated.
_forge_choose_mpi() {
    local _forge_folder
    [ -n "${FORGEBUILD_MPI-}" ] || return 0
    for _forge_folder in "$FORGEBUILD_MPI/lib64" "$FORGEBUILD_MPI/lib" "$FORGEBUILD_MPI/lib/$1-linux-gnu"; do
        if [[ $_forge_folder == /* && ( -e $_forge_folder/libmpi.so.40 || -e $_forge_folder/libmpi.so.0 ) ]]; then
            _forge_change prepend LD_LIBRARY_PATH "$FORGEBUILD_PREFIX/opt/openmpi/forward"
            _forge_change prepend LD_LIBRARY_PATH "$_forge_folder"
            _forge_change prepend PATH "$FORGEBUILD_MPI/bin"
            return 0
        fi
    done
    echo "error: FORGEBUILD_MPI is $FORGEBUILD_MPI, which has no lib/libmpi.so.40 or lib/libmpi.so.0" >&2
    echo "Give the absolute path of Open MPI 4 or 5, or of Fujitsu's MPI, or unset it." >&2
    _forge_refusal='forgebuild_deactivate; return 1'
}

# KIBIBYTES
_forge_limit_stack() {
    _forge_log=(stack - "$1" "$(ulimit -S -s)" "${_forge_log[@]}")
    ulimit -S -s "$1" || true
}

_forge_log=(end)
_forge_displaced=$(typeset -f deactivate || true)
if [ -n "$_forge_displaced" ]; then unset -f deactivate; fi
_forge_offer
if [ -n "${ZSH_VERSION-}" ]; then
    precmd_functions+=(_forge_offer)
elif [ -z "$(trap -p RETURN)" ]; then
    trap '\test -z "${_forge_log-}" || _forge_offer' RETURN
fi

_forge_change set FORGEBUILD_PREFIX "${_forge_file%/*}"
_forge_change unset PYTHONHOME ''

# @SETTINGS@

unset -f _forge_change _forge_check_cpu _forge_check_folder _forge_choose_mpi _forge_limit_stack
hash -r 2>/dev/null || true
eval "unset _forge_file _forge_lacks _forge_aliases _forge_refusal; $_forge_aliases
${_forge_refusal-}"
