# Unpacks a pack into FOLDER/prefix, which gets that name only when it is whole. Nodes that share
# the disk do not get in each other's way. Arguments: PACK FOLDER FORMAT
# shellcheck shell=bash
set -euo pipefail
mkdir -p "$2"
new=$(mktemp -d "$2/new.XXXXXX")
case $3 in
tar) tar -xf "$1" -C "$new" --strip-components=1 ;;
gzip) tar -xzf "$1" -C "$new" --strip-components=1 ;;
zstd) zstd -dc < "$1" | tar -xif - -C "$new" --strip-components=1 ;;
squashfs) unsquashfs -no-progress -force -dest "$new" "$1" > /dev/null ;;
esac
test -f "$new/activate"
mv -T "$new" "$2/prefix" 2> /dev/null || test -f "$2/prefix/activate"
