#include <gnu/libc-version.h>
#include <stdio.h>
#include <unistd.h>

void report(void);

int main(void) {
    report();
    printf(", glibc %s, pages of %ld\n", gnu_get_libc_version(), sysconf(_SC_PAGESIZE));
}
