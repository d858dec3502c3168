/* A stand-in for Open MPI's header. As there, a handle is the address of the library's data. */
extern char ompi_mpi_comm_world[512];
#define MPI_COMM_WORLD ((void *)ompi_mpi_comm_world)
#define MPI_INT 0
#define MPI_SUM 0
#define MPI_MAX_LIBRARY_VERSION_STRING 256
int MPI_Init(int *count, char ***arguments);
int MPI_Allreduce(const int *own, int *sum, int count, int type, int operation, void *ranks);
int MPI_Get_library_version(char *version, int *length);
int MPI_Finalize(void);
