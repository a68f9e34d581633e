/* Ends the job on its last rank in the way that the argument names, while the other ranks wait. */
#include "../check.h"

int main(int argc, char **argv) {
    MPI_Win window;
    if (!strcmp(argv[1], "early")) MPI_Barrier(WORLD);
    start(MPI_THREAD_SINGLE);
    if (rank == size - 1) {
        if (!strcmp(argv[1], "abort")) MPI_Abort(WORLD, 42);
        if (!strcmp(argv[1], "error")) MPI_Send(&rank, 1, MPI_INT, 0, -5, WORLD);
        if (!strcmp(argv[1], "unsupported")) MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    }
    MPI_Barrier(WORLD);
    MPI_Finalize();
}
