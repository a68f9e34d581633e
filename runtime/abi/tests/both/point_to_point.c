/* Sends in every mode, receives and probes, round a ring. */
#include "../check.h"

enum { MOST = 300000 };
static const int counts[] = {0, 1, 100, 5000, MOST};
static int out[MOST], in[MOST + 1];

static void fill(int count) {
    FOR(i, count) out[i] = rank * MOST + i;
    FOR(i, count + 1) in[i] = -1;
}

static void arrived(const MPI_Status *status, int count, int tag) {
    CHECK(status->MPI_SOURCE == left && status->MPI_TAG == tag && count_of(status, MPI_INT) == count);
    FOR(i, count) CHECK(in[i] == left * MOST + i);
    CHECK(in[count] == -1);
}

static void every_mode(void) {
    typeof(MPI_Send) *blocking[] = {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend};
    typeof(MPI_Isend) *immediate[] = {MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend};
    typeof(MPI_Send_init_c) *persistent[] = {MPI_Send_init_c, MPI_Ssend_init_c, MPI_Rsend_init_c, MPI_Bsend_init_c};
    int room = 2 * (sizeof out + MPI_BSEND_OVERHEAD), returned_room;
    void *arena = malloc(room), *returned;
    MPI_Buffer_attach(arena, room);
    FOR(mode, 4) FOR(form, 3) FOR(c, LEN(counts)) {
        MPI_Request receive, send = MPI_REQUEST_NULL;
        MPI_Status status;
        fill(counts[c]);
        MPI_Irecv(in, MOST + 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receive);
        MPI_Barrier(WORLD);
        if (form == 0) blocking[mode](out, counts[c], MPI_INT, right, mode, WORLD);
        if (form == 1) immediate[mode](out, counts[c], MPI_INT, right, mode, WORLD, &send);
        if (form == 2) persistent[mode](out, counts[c], MPI_INT, right, mode, WORLD, &send), MPI_Start(&send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        memset(out, 0, counts[c] * sizeof *out);
        if (form == 2) MPI_Request_free(&send);
        MPI_Wait(&receive, &status);
        arrived(&status, counts[c], mode);
    }
    MPI_Buffer_detach(&returned, &returned_room);
    CHECK(returned == arena && returned_room == room);
    free(arena);
}

static void synchronous_sends_wait_and_buffered_ones_do_not(void) {
    MPI_Request request;
    MPI_Status status;
    void *returned;
    int done, room;
    fill(MOST);
    MPI_Issend(out, 1, MPI_INT, right, 1, WORLD, &request);
    MPI_Comm_attach_buffer(WORLD, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(out, MOST, MPI_INT, right, 2, WORLD);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(in, MOST, MPI_INT, left, 2, WORLD, &status);
    arrived(&status, MOST, 2);
    MPI_Recv(in, 1, MPI_INT, left, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_flush_buffer(WORLD);
    MPI_Comm_detach_buffer(WORLD, &returned, &room);
    CHECK(returned == MPI_BUFFER_AUTOMATIC);
}

static void messages_keep_their_order(void) {
    MPI_Request requests[200];
    MPI_Status status;
    FOR(i, LEN(requests)) MPI_Isend(out, i % 7 ? i : 100000 + i, MPI_INT, right, i % 3, WORLD, &requests[i]);
    FOR(i, LEN(requests)) {
        MPI_Recv(in, MOST, MPI_INT, i % 2 ? left : MPI_ANY_SOURCE, i % 5 ? MPI_ANY_TAG : i % 3, WORLD, &status);
        CHECK(count_of(&status, MPI_INT) % 100000 == i && status.MPI_TAG == i % 3);
    }
    MPI_Waitall(LEN(requests), requests, MPI_STATUSES_IGNORE);
}

static void exchanges(void) {
    FOR(c, LEN(counts)) {
        int count = counts[c];
        MPI_Request request;
        MPI_Status status;
        fill(count);
        MPI_Sendrecv(out, count, MPI_INT, right, 5, in, count, MPI_INT, left, 5, WORLD, &status);
        arrived(&status, count, 5);
        memcpy(in, out, count * sizeof *in);
        MPI_Sendrecv_replace(in, count, MPI_INT, right, 6, left, 6, WORLD, &status);
        arrived(&status, count, 6);
        fill(count);
        MPI_Isendrecv(out, count, MPI_INT, right, 7, in, count, MPI_INT, left, 7, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        FOR(i, count) CHECK(in[i] == left * MOST + i);
        MPI_Isendrecv_replace(in, count, MPI_INT, left, 8, right, 8, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(!memcmp(in, out, count * sizeof *in));
    }
}

static void probes(void) {
    FOR(c, LEN(counts)) {
        MPI_Request sends[2], receive;
        MPI_Message first, second;
        MPI_Status status;
        int found;
        fill(counts[c]);
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
        CHECK(!found);
        MPI_Barrier(WORLD);
        FOR(i, 2) MPI_Isend(out, counts[c], MPI_INT, right, i, WORLD, &sends[i]);
        MPI_Probe(left, 1, WORLD, &status);
        CHECK(status.MPI_TAG == 1 && count_of(&status, MPI_INT) == counts[c]);
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &first, &status);
        CHECK(status.MPI_TAG == 0 && status.MPI_SOURCE == left);
        do MPI_Improbe(left, MPI_ANY_TAG, WORLD, &found, &second, &status);
        while (!found);
        MPI_Mrecv(in, MOST, MPI_INT, &second, &status);
        arrived(&status, counts[c], 1);
        memset(in, -1, sizeof in);
        MPI_Imrecv(in, MOST, MPI_INT, &first, &receive);
        MPI_Wait(&receive, &status);
        arrived(&status, counts[c], 0);
        CHECK(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL);
        MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
    }
}

static void the_null_process(void) {
    MPI_Status statuses[5];
    MPI_Message message;
    MPI_Request request;
    MPI_Ssend(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &statuses[0]);
    MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &request);
    MPI_Wait(&request, &statuses[1]);
    MPI_Probe(MPI_PROC_NULL, 3, WORLD, &statuses[2]);
    MPI_Mprobe(MPI_PROC_NULL, 3, WORLD, &message, &statuses[3]);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(in, 1, MPI_INT, &message, &statuses[4]);
    FOR(i, 5) CHECK(statuses[i].MPI_SOURCE == MPI_PROC_NULL && statuses[i].MPI_TAG == MPI_ANY_TAG);
    FOR(i, 5) CHECK(count_of(&statuses[i], MPI_INT) == 0);
}

static void the_largest_tag(void) {
    int *bound, found;
    MPI_Status status = {.MPI_ERROR = 77};
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found);
    CHECK(found && *bound >= 32767);
    fill(1);
    MPI_Sendrecv(out, 1, MPI_INT, right, *bound, in, 1, MPI_INT, left, MPI_ANY_TAG, WORLD, &status);
    arrived(&status, 1, *bound);
    CHECK(status.MPI_ERROR == 77);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    RUN(every_mode);
    RUN(synchronous_sends_wait_and_buffered_ones_do_not);
    RUN(messages_keep_their_order);
    RUN(exchanges);
    RUN(probes);
    RUN(the_null_process);
    RUN(the_largest_tag);
    MPI_Finalize();
}
