/* Says which MPI this prefix has loaded, as JSON. With an argument, it adds up 21 from each rank. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int describe(void) {
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    Dl_info library;
    MPI_Get_library_version(version, &length);
    version[strcspn(version, ",\n\t\"\\")] = '\0';
    if (!dladdr(dlsym(RTLD_DEFAULT, "MPI_Get_library_version"), &library)) return 1;
    printf("{\"mpi\": \"%s\", \"mpi_library\": \"", version);
    for (const char *at = library.dli_fname; *at; at++) printf(strchr("\"\\", *at) ? "\\%c" : "%c", *at);
    return puts("\"}") < 0;
}

int main(int count, char **arguments) {
    int own = 21, sum = 0;
    if (count == 1) return describe();
    MPI_Init(&count, &arguments);
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("sum %d\n", sum);
    return MPI_Finalize();
}
