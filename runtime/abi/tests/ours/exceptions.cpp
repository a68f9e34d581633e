// A C++ program whose error handler throws, and which finalizes in a static destructor.
#include "../check.h"

static void throw_code(MPI_Comm *, int *code, ...) { throw *code; }

static struct Session {
    ~Session() { CHECK(MPI_Finalize() == MPI_SUCCESS); }
} session;

int main() {
    start(MPI_THREAD_MULTIPLE);
    // A request that is freed and never matched must not keep the job from ending.
    MPI_Request request;
    MPI_Irecv(nullptr, 0, MPI_INT, left, 0, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Barrier(WORLD);
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(throw_code, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    int caught = MPI_SUCCESS;
    try {
        MPI_Send(&rank, -1, MPI_INT, 0, 0, WORLD);
    } catch (int code) {
        caught = code;
    }
    CHECK(caught == MPI_ERR_COUNT);
}
