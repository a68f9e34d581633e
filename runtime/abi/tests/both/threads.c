/* MPI_THREAD_MULTIPLE. */
#include "../check.h"
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 40 };
static MPI_Comm comms[THREADS];

static void *work(void *argument) {
    int id = (int)(intptr_t)argument, is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    FOR(round, ROUNDS) {
        MPI_Request requests[2];
        MPI_Datatype type;
        int out[] = {id, 0, round}, in[2], index, total;
        MPI_Type_vector(2, 1, 2, MPI_INT, &type), MPI_Type_commit(&type);
        MPI_Irecv(in, 2, MPI_INT, left, id, WORLD, &requests[0]);
        MPI_Issend(out, 1, type, right, id, WORLD, &requests[1]);
        MPI_Type_free(&type);
        FOR(i, 2) MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        CHECK(in[0] == id && in[1] == round);
        MPI_Allreduce(&round, &total, 1, MPI_INT, MPI_SUM, comms[id]);
        CHECK(total == round * size);
    }
    return NULL;
}

static void threads_share_the_library(void) {
    pthread_t threads[THREADS];
    FOR(i, THREADS) MPI_Comm_dup(WORLD, &comms[i]);
    FOR(i, THREADS) pthread_create(&threads[i], NULL, work, (void *)(intptr_t)i);
    FOR(i, THREADS) pthread_join(threads[i], NULL), MPI_Comm_free(&comms[i]);
}

static void *wait_in_vain(void *argument) {
    MPI_Request request = *(MPI_Request *)argument;
    MPI_Status status;
    int cancelled;
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    return NULL;
}

static void one_thread_cancels_what_another_waits_for(void) {
    MPI_Request request;
    pthread_t thread;
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    pthread_create(&thread, NULL, wait_in_vain, &request);
    usleep(20000);
    MPI_Request copy = request;
    MPI_Cancel(&copy);
    pthread_join(thread, NULL);
}

int main(void) {
    start(MPI_THREAD_MULTIPLE);
    RUN(threads_share_the_library);
    RUN(one_thread_cancels_what_another_waits_for);
    MPI_Finalize();
}
