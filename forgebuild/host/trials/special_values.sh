# FOLDER FLAGS [EMULATOR...]. Builds and runs FOLDER's two C files. Its last line is the verdict.
# shellcheck shell=bash disable=SC2086 # Compilers and flags are lists of words.
folder=$1 flags=$2
shift 2
$CC $flags -fPIC -c "$folder/special_values_library.c" -o library.o 2>&1 || { echo compile; exit; }
$CC $flags -fPIC -shared library.o $LDFLAGS -lm -o library.so 2>&1 || { echo shared; exit; }
$CC "$folder/special_values.c" ./library.so $LDFLAGS -lm -o program 2>&1 || { echo compile; exit; }
"$@" ./program 2>&1 && status=0 || status=$?
case $status in
0) echo sound ;;
1) echo nan ;;
2) echo rough ;;
*) echo run ;;
esac
