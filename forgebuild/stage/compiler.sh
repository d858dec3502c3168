# A build's $CC or $CXX. It sends the compile of one C or C++ unit through ccache.
#
# Set above this line: the arrays real, launcher and names_digest, and work, path_map, ccache and
# identity, and the function take_job.
#
# Two work trees must get each other's objects, and the code must be the same with or without the
# cache. So ccache is given the tree's paths in a relative form, which the compiler maps to the
# same names as the absolute form, and which is made absolute again in the dependency file.

# In the dependency file $1, paths that begin with the folder $2 come to begin with $3.
respell() {
    [[ $2 != "$3" && -f $1 ]] || return 0
    # Only where a path begins. A compiler may have joined one such path to another.
    local before rules
    before=$(< "$1")
    rules=${before//" $2/"/" $3/"}
    rules=${rules//$'\n'"$2/"/$'\n'"$3/"}
    [[ $rules == "$before" ]] || printf '%s\n' "$rules" > "$1"
}

# ccache runs the compiler and the preprocessor through this script too. A unit may include a file
# of the tree by its absolute path, which must reach neither the hash nor what is stored.
if [[ ${FORGE_NEAR-} ]]; then
    is_preprocessing=''
    for argument; do [[ $argument == -E ]] && is_preprocessing=1; done
    if [[ ! $is_preprocessing ]]; then
        # With the status 255 nothing is stored, and the unit is compiled without the cache.
        unset CCACHE_PREFIX CCACHE_PREFIX_CPP # A launcher may be another ccache.
        FORGE_NEAR='' "${launcher[@]}" "$@" || exit $(($? > 128 ? 255 : $?))
        [[ " $* " =~ \ -MM?D\  && ! -f $FORGE_DEPFILE ]] && exit 255
        respell "$FORGE_DEPFILE" "$work" "$FORGE_NEAR"
        exit
    fi
    command=() # Its output is hashed and never compiled.
    while (($#)); do # After an error it would delete the file that -o names.
        if [[ $1 == -o ]]; then exec > "$2" && shift; else command+=("$1"); fi
        shift
    done
    # Inline assembly may read a file that the preprocessor does not. Such a unit never matches,
    # and has the one spelling by which ccache knows to keep it out of the direct mode.
    never_twice='s/\.(incbin|include)( |\t|\\t)*\\?"/.incbin "'"$$ $RANDOM $RANDOM $RANDOM/"
    edits=(-e "$never_twice")
    if [[ $path_map == -ffile-prefix-map && ! ${CCACHE_BASEDIR-} ]]; then
        pattern=${work//./[.]}
        edits+=(-e "s:^(# [0-9]+ \")${pattern//+/[+]}/:\\1$FORGE_NEAR/:")
    fi
    set -o pipefail
    { said=$({ "${command[@]}" | LC_ALL=C sed -E "${edits[@]}" >&3; } 2>&1); status=$?; } 3>&1
    ((status)) || exit 0
    # Clang reads a precompiled header's text again, now with the unit's macros, and may meet an
    # #error that the compile would not. So the message is hashed, and the compile decides.
    grep -o '#error.*' <<< "$said" && [[ $status == 1 && $said != *"fatal error"* ]]
    exit
fi

unset CCACHE_DISABLE # That is for a ccache that a project puts before this script.
arguments=("$@")
is_compile='' is_unit='' is_header='' is_plain='' has_debug='' names_pch='' native=()
output='' depfile='' maps='' previous=''
for argument; do
    case $previous,$argument in
    -o,*) output=$argument ;;
    -MF,*) depfile=$argument ;;
    -M[TQ],*) ;;
    -include,*) [[ -e $argument.gch || -e $argument.pch ]] && names_pch=1 ;;
    *,-c) is_compile=1 ;;
    *,--output* | *,-MF=*) is_plain=1 ;; # ccache and the compiler do not read these alike.
    *,-MF?*) depfile=${argument#-MF} ;;
    *,-Wp,-MD,* | *,-Wp,-MMD,*) depfile=${argument#-Wp,-*D,} ;;
    *,-o?*) output=${argument#-o} ;;
    # These read or write files that ccache does not know of, or keep the object's own path.
    *,-fprofile-* | *,--coverage | *,-ftest-coverage | *,-gsplit-dwarf | *,-fmodule* | *,@*) is_plain=1 ;;
    *,-specs* | *,--specs* | *,-B* | *,-fplugin* | *,-fpass-plugin* | *,-load | *,-fauto-profile*) is_plain=1 ;;
    *,-Wa,[!-]* | *,-Wa,-I* | *,-Xassembler | *,-fsanitize*list=*) is_plain=1 ;;
    *,-E | *,-S | *,-M | *,-MM | *,-fsyntax-only) is_plain=1 ;;
    *,-include-pch) names_pch=1 ;;
    *,-g*) has_debug=1 ;;
    *,-f*-prefix-map=*) maps+=" $argument" ;;
    *,-m*=native) native+=("$argument") ;;
    *,-*) ;;
    *.c | *.cc | *.cpp | *.cxx | *.C | *.c++) is_unit=1 source=$argument ;;
    esac
    previous=$argument
done
[[ $output == *.[gp]ch ]] && is_header=1
# Also for a Makefile that ignores $CFLAGS.
[[ $path_map && $is_compile$is_header ]] && arguments=("$path_map=$work=." "$@")
# And for one that ignores $LDFLAGS: a compiler may try the host's folders before LIBRARY_PATH.
if [[ ! $is_compile && " $* " == *" -l"* ]]; then
    IFS=: read -ra folders <<< "${LIBRARY_PATH-}"
    for folder in "${folders[@]}"; do
        [[ $folder =~ ^(/usr)?/lib(64|/[^/]*-linux-gnu)?/?$ ]] || arguments+=(${folder:+"-L$folder"})
    done
fi

# Not for either end of a pipe, where one would hold the job that the other waits for.
if [[ ! " $* " =~ \ (-E|-M|-MM|-|/dev/stdin|/dev/stdout)\  ]]; then
    # With a name, a unit is left to another node that is compiling it into the cache.
    unit=''
    [[ $ccache && $is_compile && $is_unit && ! $is_plain$is_header ]] && unit="$PWD $source $output"
    take_job compile "${unit//"$work"/}"
fi

compile_plainly() { exec "${launcher[@]}" "${real[@]}" "${arguments[@]}"; }
[[ $ccache && ${FORGE_CACHE-} && ! $is_plain ]] || compile_plainly

# A precompiled header holds absolute paths, and GCC's differs from run to run. So it is never
# cached, and ccache knows it by a checksum of its text and flags.
if [[ $is_header ]]; then
    preprocess=() previous=''
    for argument in "${arguments[@]}"; do
        case $previous,$argument in
        -o,* | -M[FTQ],* | *,-o* | *,-M* | *,-Wp,-M* | *,-c) ;;
        *) preprocess+=("$argument") ;;
        esac
        [[ $argument == -emit-pch ]] && unset 'preprocess[-1]' 'preprocess[-1]'
        previous=$argument
    done
    set -o pipefail
    sum=$({
        echo "${preprocess[*]//"$work"/}"
        "${real[@]}" "${preprocess[@]}" -E -dD 2> /dev/null | sed "/^# [0-9]/s|$work||"
    } | sha256sum) && echo "$sum" > "$output.sum" || rm -f "$output.sum"
    compile_plainly
fi
[[ $is_compile && $is_unit && -f $source ]] || compile_plainly

here=$(pwd -P) near=$work
if [[ $here == "$work"/* ]]; then
    depth=${here#"$work"}
    depth=${depth//[^\/]/}
    near=${depth//\//../}home/.. # No build system would spell it so.
fi
relative=() previous=''
[[ $path_map ]] && relative+=("$path_map=$near=.")
for argument in "${arguments[@]}"; do
    case $previous,$argument in
    -o,* | -M[FTQ],*) ;;
    *,-f*-prefix-map="$work"/*) relative+=("${argument/"$work"/$near}") ;;
    *,"$work"/* | *,-[ILi]* | *,-Wl,*) argument=${argument//"$work"\//$near/} ;;
    esac
    relative+=("$argument")
    previous=$argument
done

# Prints a digest of the file names in the tree and the unit's include folders, or fails if it cannot.
# ccache's direct mode skips the preprocessor, and checks only the headers that were read last time.
# With the same names and links to choose from, no header can have come to hide one of those.
visible_names() {
    local probe=() folders=() outside=() previous='' argument said folder
    local notes=${CCACHE_TEMPDIR%/*}
    [[ ! -e $notes/too-many-names ]] || return
    for argument in "${arguments[@]}"; do
        case $previous,$argument in
        -include,[!-]* | -imacros,[!-]*) [[ $(realpath "$argument") == "$work"/* ]] || return ;;
        -o,* | -M[FTQ],* | -Xclang,* | *,"$source") ;;
        *,-o* | *,-M* | *,-Wp,-M* | *,-c | *,-include | *,-imacros | *,-Xclang) ;;
        *) probe+=("$argument") ;;
        esac
        previous=$argument
    done
    export LC_ALL=C
    set -o pipefail
    said=$("${real[@]}" "${probe[@]}" -E -dM -v -x c++ /dev/null 2>&1) || return
    # What #embed reads is not among the headers that ccache records.
    [[ $said == *"End of search list"* && $said != *__STDC_EMBED_* ]] || return
    said=$(sed -n '/search starts here/,/End of search/s/^ //p' <<< "$said" | xargs -d '\n' realpath) || return
    mapfile -t folders <<< "$said"
    for folder in "${folders[@]}"; do
        [[ $folder == / ]] && return 1
        [[ $folder == "$work"/* ]] || outside+=("$folder")
    done
    cd "$work" && mkdir -p "$notes" || return
    printf '%s ' "${here#"$work"} ${folders[*]#"$work"}"
    timeout 20 "${names_digest[@]}" "$notes/names" . "${outside[@]}" 2> /dev/null && return
    (($? == 124)) && : > "$notes/too-many-names"
    return 1
}

output=${output:-$(basename "${source%.*}").o}
if [[ ! $depfile ]]; then
    [[ ${output##*/} == *.* ]] && depfile=${output%.*}.d || depfile=$output.d
fi

# What the driver would run shows the flags that a wrapper, a variable or `native` stands for.
driver=$(MAKEFLAGS='' "${real[@]}" "${native[@]}" -### -S -x c /dev/null -o /dev/null 2>&1)
driver=${driver//"$here"/}$maps
if [[ $driver != *'"-cc1"'* ]]; then # Only Clang has an assembler of its own.
    driver+=$(cksum < "$(command -v "$("${real[@]}" -print-prog-name=as)")")
fi 2> /dev/null
{
    said=$(
        [[ ${CPATH-} ]] && export CPATH=${CPATH//"$work"\//$near/}
        export CCACHE_COMPILERCHECK="string:$identity ${driver//"$work"/} ${has_debug:+${here#"$work"}}"
        export CCACHE_PREFIX=$0 CCACHE_PREFIX_CPP=$0 FORGE_NEAR=$near FORGE_DEPFILE=$depfile
        # Clang expands such a header, under the absolute names that it holds.
        [[ $names_pch && $driver == *'"-cc1"'* ]] && export CCACHE_BASEDIR=$work
        # Debugging information has columns, which the preprocessor does not keep.
        [[ $has_debug ]] && export CCACHE_EXTRAFILES=$source
        # Not for C, which is preprocessed in less time than the names take. Not for GCC, which
        # skips a `#pragma once` header that equals another, and so hides it from ccache.
        if [[ $source != *.c && $driver == *'"-cc1"'* && $near != "$work" ]] &&
            [[ $(realpath "$source") == "$work"/* ]] && names=$(visible_names); then
            unset CCACHE_NODIRECT
            [[ $names_pch ]] || CCACHE_SLOPPINESS=${CCACHE_SLOPPINESS/time_macros,/}
            # Only the direct mode hashes this variable, and no C++ compiler reads it.
            export OBJC_INCLUDE_PATH="$names ${SOURCE_DATE_EPOCH-}"
        fi
        [[ $FORGE_CACHE == refresh ]] && export CCACHE_RECACHE=1
        "$ccache" "${real[@]}" "${relative[@]}" 2>&1 >&3
    )
    status=$?
} 3>&1
if ((status)) && [[ $said == *"ccache: error"* ]]; then
    echo "forgebuild: compiling without the cache: ${said//$'\n'/ }" >&2
    compile_plainly
fi
# ccache does not say which signal ended the compiler, and a kill for memory must be known as one.
((status == 255)) && compile_plainly
[[ $said ]] && printf '%s\n' "${said//"$near"\//$work/}" >&2

respell "$depfile" "$near" "$work" || exit
exit "$status"
