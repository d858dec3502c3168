# shellcheck shell=bash
# What ccache runs as its compiler, when it lacks a unit's object. See cache.sh.
#
# It runs the real command and prints the record, which ccache stores with the object.
# The first line of the note becomes "compiled" or "failed STATUS". Messages follow the latter.

eval "set -- $FORGE_MISS"
note=$1 tree=$2 output=$3 depfile=$4
shift 4
unset FORGE_MISS "${!CCACHE_@}"

messages=$(CCACHE_DISABLE=1 exec "$@" 2>&1)
status=$?
if ((status)); then
    printf 'failed %s\n%s' "$status" "$messages" > "$note"
    exit 1
fi

# A file that was written since its text went into the key may have given other code.
# One that is newer even than the object only has a time in the future.
mapfile -t -s 1 files < "$note"
for file in "${files[@]}"; do
    [[ $file -nt $note && ! $file -nt $output ]] && exit 1
done

rules=''
if [[ $depfile ]]; then
    [[ -f $depfile ]] || exit 1
    IFS= read -r -d '' rules < "$depfile"
fi
echo compiled > "$note"
printf '%s\037%s\037%s' "$tree" "$rules" "$messages"
