# A cross build's $EMULATOR. It restores the preloaded library, which a caller may have dropped.
# shellcheck shell=sh disable=SC2154 # Set above: the two variables, and the command in $@.
if [ -d "$_forge_folder/preload" ]; then
    case ${LD_PRELOAD-} in
    *"$_forge_library"*) ;;
    *) export LD_PRELOAD="${LD_PRELOAD:+$LD_PRELOAD:}$_forge_library" ;;
    esac
fi
exec "$@"
