/* A stand-in compiler that takes memory as a real one does, and little CPU time.
 *
 * Given -c NAME-SIZE.hungry, it grows to SIZE MiB in 50 steps, and adds a line to $HUNGRY_LOG: when
 * it started and ended. Given anything else, it is GCC.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    size_t size;
    if (sscanf(arguments[count - 1], "%*d-%zu.hungry", &size) != 1) {
        arguments[0] = "gcc";
        return execvp("gcc", arguments);
    }
    double start = now();
    for (int step = 0; step < 50; step++) {
        size_t bytes = (size << 20) / 50;
        volatile char *block = malloc(bytes);
        for (size_t at = 0; at < bytes; at += 1024) block[at] = 1;
        usleep(40000);
    }
    FILE *log = fopen(getenv("HUNGRY_LOG"), "a");
    fprintf(log, "%f %f\n", start, now());
    return fclose(log);
}
