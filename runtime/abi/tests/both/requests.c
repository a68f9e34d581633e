/* Completing, cancelling, restarting and freeing requests. */
#include "../check.h"

enum { N = 8, LARGE = 1 << 20 };
static char large_out[LARGE], large_in[LARGE];

static int cancelled(const MPI_Status *status) {
    int flag;
    MPI_Test_cancelled(status, &flag);
    return flag;
}

static void is_empty(const MPI_Status *status) {
    CHECK(status->MPI_SOURCE == MPI_ANY_SOURCE && status->MPI_TAG == MPI_ANY_TAG);
    CHECK(count_of(status, MPI_INT) == 0 && !cancelled(status));
}

/* Completes some requests in one of six ways, and returns how many. */
static int complete(int way, MPI_Request *requests, int *indices, MPI_Status *statuses) {
    int flag = 1, count = 1;
    switch (way) {
    case 0: MPI_Waitany(N, requests, indices, statuses); break;
    case 1: MPI_Testany(N, requests, indices, &flag, statuses); break;
    case 2: MPI_Waitsome(N, requests, &count, indices, statuses); break;
    case 3: MPI_Testsome(N, requests, &count, indices, statuses); break;
    case 4: MPI_Waitall(N, requests, statuses); break;
    case 5: MPI_Testall(N, requests, &flag, statuses); break;
    }
    if (way >= 4) FOR(i, count = N) indices[i] = i;
    return flag ? count : 0;
}

static void each_request_completes_once(void) {
    FOR(way, 6) FOR(persistent, 2) {
        MPI_Request requests[N];
        MPI_Status statuses[N];
        int values[N], indices[N], seen = 0;
        FOR(i, N) (persistent ? MPI_Recv_init : MPI_Irecv)(&values[i], 1, MPI_INT, left, i, WORLD, &requests[i]);
        if (persistent) MPI_Startall(N, requests);
        if (way % 2) CHECK(complete(way, requests, indices, statuses) == 0);
        MPI_Barrier(WORLD);
        for (int i = N - 1; i >= 0; i--) MPI_Send(&i, 1, MPI_INT, right, i, WORLD);
        while (seen != (1 << N) - 1) {
            int count = complete(way, requests, indices, statuses);
            FOR(i, count) {
                int at = indices[i];
                CHECK(!(seen & 1 << at) && values[at] == at && statuses[i].MPI_TAG == at);
                CHECK((requests[at] == MPI_REQUEST_NULL) == !persistent);
                seen |= 1 << at;
            }
        }
        int count = complete(way, requests, indices, statuses);
        if (way < 2) CHECK(count == 1 && indices[0] == MPI_UNDEFINED);
        if (way / 2 == 1) CHECK(count == MPI_UNDEFINED);
        FOR(i, count) is_empty(&statuses[i]);
        if (persistent) FOR(i, N) MPI_Request_free(&requests[i]);
    }
}

static void looking_does_not_complete(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int values[2], indices[2], flag, count;
    FOR(i, 2) MPI_Irecv(&values[i], 1, MPI_INT, left, i, WORLD, &requests[i]);
    MPI_Send(&rank, 1, MPI_INT, right, 1, WORLD);
    do MPI_Request_get_status(requests[1], &flag, statuses);
    while (!flag);
    CHECK(statuses[0].MPI_TAG == 1 && values[1] == left);
    MPI_Request_get_status_any(2, requests, indices, &flag, statuses);
    CHECK(flag && indices[0] == 1);
    MPI_Request_get_status_some(2, requests, &count, indices, statuses);
    CHECK(count == 1 && indices[0] == 1);
    MPI_Request_get_status_all(2, requests, &flag, statuses);
    CHECK(!flag);
    MPI_Testall(2, requests, &flag, statuses);
    CHECK(!flag && requests[1] != MPI_REQUEST_NULL);
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, right, 0, WORLD);
    MPI_Waitall(2, requests, statuses);
    CHECK(statuses[1].MPI_TAG == 1 && statuses[1].MPI_SOURCE == left);
}

static void persistent_requests_outlive_their_arguments(void) {
    MPI_Request requests[2];
    MPI_Datatype ends;
    MPI_Comm comm;
    int out[3], in[2];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Send_init(out, 1, ends, right, 0, comm, &requests[0]);
    MPI_Recv_init(in, 2, MPI_INT, left, 0, comm, &requests[1]);
    MPI_Type_free(&ends);
    MPI_Comm_free(&comm);
    FOR(round, 50) {
        out[0] = round, out[2] = rank;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(in[0] == round && in[1] == left);
    }
    FOR(i, 2) MPI_Request_free(&requests[i]);
}

static void cancelling(void) {
    MPI_Request request;
    MPI_Status status;
    int value = -1, done;
    MPI_Recv_init(&value, 1, MPI_INT, left, 0, WORLD, &request);
    MPI_Start(&request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    CHECK(cancelled(&status) && value == -1);
    MPI_Barrier(WORLD);

    MPI_Start(&request);
    MPI_Ssend(&rank, 1, MPI_INT, right, 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Cancel(&request);
    do MPI_Test(&request, &done, &status);
    while (!done);
    CHECK(!cancelled(&status) && value == left);
    MPI_Request_free(&request);
}

static void freed_requests_still_complete(void) {
    MPI_Request request;
    int values[100];
    memset(large_out, rank + 1, LARGE);
    MPI_Irecv(large_in, LARGE, MPI_BYTE, left, 0, WORLD, &request);
    MPI_Request_free(&request);
    FOR(i, LEN(values)) MPI_Irecv(&values[i], 1, MPI_INT, left, 1, WORLD, &request), MPI_Request_free(&request);
    MPI_Barrier(WORLD);
    MPI_Issend(large_out, LARGE, MPI_BYTE, right, 0, WORLD, &request);
    FOR(i, LEN(values)) MPI_Ssend(&i, 1, MPI_INT, right, 1, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    FOR(i, LEN(values)) CHECK(values[i] == i);

    MPI_Isend(large_out, LARGE, MPI_BYTE, right, 2, WORLD, &request);
    MPI_Request_free(&request);
    CHECK(request == MPI_REQUEST_NULL);
    char *copy = malloc(LARGE);
    MPI_Recv(copy, LARGE, MPI_BYTE, left, 2, WORLD, MPI_STATUS_IGNORE);
    CHECK(copy[0] == left + 1 && copy[LARGE - 1] == left + 1);
    free(copy);
}

static void statuses(void) {
    MPI_Status status;
    MPI_Count count;
    int source, tag, error;
    MPI_Status_set_source(&status, 1), MPI_Status_set_tag(&status, 2), MPI_Status_set_error(&status, MPI_ERR_OP);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_set_elements_c(&status, MPI_DOUBLE, 1LL << 33);
    MPI_Status_get_source(&status, &source), MPI_Status_get_tag(&status, &tag), MPI_Status_get_error(&status, &error);
    MPI_Get_count_c(&status, MPI_FLOAT, &count);
    CHECK(source == 1 && tag == 2 && error == MPI_ERR_OP && cancelled(&status));
    CHECK(count == 1LL << 34 && count_of(&status, MPI_DOUBLE) == MPI_UNDEFINED);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    RUN(each_request_completes_once);
    RUN(looking_does_not_complete);
    RUN(persistent_requests_outlive_their_arguments);
    RUN(cancelling);
    RUN(freed_requests_still_complete);
    RUN(statuses);
    MPI_Finalize();
    CHECK(large_in[0] == left + 1 && large_in[LARGE - 1] == left + 1);
}
