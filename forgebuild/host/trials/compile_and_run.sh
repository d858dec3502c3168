# COMMAND FILE [EMULATOR...]. Saves its input as FILE, and compiles, links and runs that.
# shellcheck shell=bash disable=SC2086 # The command and the flags are lists of words.
cat > "$2"
$1 "$2" $LDFLAGS -o trial 2> said || { grep -m 1 -i -E 'error|cannot' said >&2; exit 1; }
"${@:3}" ./trial
