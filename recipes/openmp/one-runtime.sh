# Fails if the host's library $1 brings another OpenMP runtime than the compiler's own.
# The program lists what it has loaded, since ldd cannot read one for another machine.
# shellcheck shell=bash disable=SC2086 # The flags are lists of words.
cat > both.c <<'END'
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
int omp_get_max_threads(void);
static int show(struct dl_phdr_info *library, size_t size, void *unused) {
    return puts(library->dlpi_name) < 0;
}
int main(void) { return dl_iterate_phdr(show, 0) || !omp_get_max_threads(); }
END
$CC -fopenmp both.c $LDFLAGS -Wl,--no-as-needed -l"$1" -o both || exit 0 # Not this trial's matter.
runtimes=$(${EMULATOR-} ./both | awk -F / '$NF ~ /^lib(gomp|omp|iomp5|fjomp)[.-]/ { print $NF }' | sort)
if [[ $runtimes == *$'\n'* ]]; then
    echo "with the host's lib$1, two OpenMP runtimes are loaded: ${runtimes//$'\n'/ and }" >&2
    exit 1
fi
