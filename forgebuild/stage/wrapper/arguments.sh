# shellcheck shell=bash disable=SC2034 # The other parts read what this one sets.
# Part of the compiler's wrapper: see compiler.sh.
#
# read_arguments sets:
#   KIND          unit (one C or C++ file to an object), header (to a precompiled one),
#                 compile (any other with -c) or other, such as a link
#   IS_IN_PIPE    Whether it may read or write a pipe.
#   REFUSAL       Why the cache must not take it. Empty if every word is understood.
#   SOURCE, OUTPUT and DEPFILE
#   PREPROCESS    The arguments, without those that name an output.
#   DEPFILE_FLAGS Those that shape the dependency file.
#   MACRO_FLAGS   Those that define macros, which a precompiled header holds.
#   HAS_DEBUG and HAS_LTO

refuse() {
    REFUSAL=${REFUSAL:-$1}
}

# Takes a flag of one word that names no output.
read_flag() {
    is_understood "$1" || refuse "the flag $1"
    case $1 in
    -[DUm]* | -Wp,*) MACRO_FLAGS+=" $1" ;;
    -g0) HAS_DEBUG='' ;;
    -g*) HAS_DEBUG=1 ;;
    -flto*) HAS_LTO=1 ;;
    esac
}

# Takes the words after two -Xclang, which is how CMake names a precompiled header.
read_clang_pair() {
    [[ $1 == -include || $1 == -include-pch ]] || refuse "the flag -Xclang $1"
    PREPROCESS+=(-Xclang "$1" -Xclang "$2")
}

read_arguments() {
    local has_c='' wants_depfile='' language='' source_language='' sources=0 word
    IS_IN_PIPE='' REFUSAL='' SOURCE='' OUTPUT='' DEPFILE='' HAS_DEBUG='' HAS_LTO=''
    PREPROCESS=() DEPFILE_FLAGS='' MACRO_FLAGS=''
    for word in "${COMPILER[@]:1}"; do
        [[ $word == -* ]] && read_flag "$word"
    done
    while (($#)); do
        case $1 in
        -c) has_c=1 PREPROCESS+=("$1") ;;
        -o) OUTPUT=${2-} && shift ;;
        -o*) OUTPUT=${1#-o} ;;
        -MD | -MMD) wants_depfile=1 DEPFILE_FLAGS+=" $1" ;;
        -MF) DEPFILE=${2-} DEPFILE_FLAGS+=" $1" && shift ;;
        -MF[!=]*) DEPFILE=${1#-MF} DEPFILE_FLAGS+=" -MF" ;;
        -MT | -MQ) DEPFILE_FLAGS+=" $1 ${2-}" && shift ;;
        -MP | -M[TQ]*) DEPFILE_FLAGS+=" $1" ;;
        -E | -M | -MM | - | /dev/stdin) IS_IN_PIPE=1 ;;
        -x) language=${2-} PREPROCESS+=("$1" "${2-}") && shift ;;
        -x*) language=${1#-x} PREPROCESS+=("$1") ;;
        -D | -U) MACRO_FLAGS+=" $1${2-}" PREPROCESS+=("$1" "${2-}") && shift ;;
        -I | -isystem | -iquote | -idirafter | -include | -include-pch | -isysroot | --sysroot | \
            -target | --param | -L | -l)
            [[ ${2-} == /dev/* || ${2-} == /proc/* ]] && refuse "an input can be read only once"
            PREPROCESS+=("$1" "${2-}") && shift
            ;;
        -mllvm)
            [[ ${2-} == -scalable-vectorization=* ]] || refuse "the flag -mllvm ${2-}"
            PREPROCESS+=("$1" "${2-}") && shift
            ;;
        -Xclang)
            if [[ ${2-} == -emit-pch ]]; then
                shift
            elif [[ ${3-} == -Xclang ]]; then
                read_clang_pair "$2" "${4-}" && shift 3
            else
                refuse "the flag -Xclang ${2-}" && shift
            fi
            ;;
        -* | @*) read_flag "$1" && PREPROCESS+=("$1") ;;
        *)
            # After a flag that is not understood, a word may be that flag's.
            [[ $SOURCE && $1 != *.c* ]] || SOURCE=$1 source_language=$language
            sources=$((sources + 1)) PREPROCESS+=("$1")
            ;;
        esac
        shift
    done
    ((sources == 1)) || refuse "not one source file"
    decide_kind "$has_c" "$source_language"
    name_outputs "$wants_depfile"
}

# Takes whether there is a -c, and the language that -x gave the source.
decide_kind() {
    if [[ $OUTPUT == *.[gp]ch || $OUTPUT == *.gch/* ]]; then
        KIND=header
    elif [[ ! $1 ]]; then
        KIND=other
    else
        case ${2:-none},$SOURCE in
        c,* | c++,* | none,*.[cC] | none,*.cc | none,*.cpp | none,*.cxx | none,*.c++) KIND=unit ;;
        *) KIND=compile ;;
        esac
    fi
}

# Takes whether a dependency file is wanted. Fills in the names that the compiler would choose.
name_outputs() {
    local source_name=${SOURCE##*/}
    OUTPUT=${OUTPUT:-${source_name%.*}.o}
    if [[ ! $1 ]]; then
        DEPFILE=''
    elif [[ ! $DEPFILE && ${OUTPUT##*/} == *.* ]]; then
        DEPFILE=${OUTPUT%.*}.d
    else
        DEPFILE=${DEPFILE:-$OUTPUT.d}
    fi
    case $OUTPUT,$DEPFILE in
    -,* | *,- | /dev/stdout,* | *,/dev/stdout) IS_IN_PIPE=1 ;;
    esac
    # The cache would replace a device or a link, where the compiler may write through it.
    if [[ -L $OUTPUT || -L $DEPFILE || (-e $OUTPUT && ! -f $OUTPUT) || $DEPFILE == /dev/* ]]; then
        refuse "an output is not a plain file"
    fi
    [[ -f $SOURCE ]] || refuse "the source is not a plain file"
}
