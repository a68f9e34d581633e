/* What Twinrail promises where the standard leaves a library free. */
#include "../check.h"
#include <math.h>
#include <sys/resource.h>

static int data[4];

static int says(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(code, text, &len);
    return strstr(text, words) != NULL;
}

static void stale_and_wild_handles_are_errors(void) {
    MPI_Comm comm, stale_comm;
    MPI_Request request, stale;
    MPI_Comm_dup(WORLD, &comm);
    stale_comm = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    RAISES(MPI_ERR_COMM, MPI_Barrier(stale_comm));
    RAISES(MPI_ERR_COMM, MPI_Barrier((MPI_Comm)data));
    RAISES(MPI_ERR_TYPE, MPI_Send(data, 1, (MPI_Datatype)data, 0, 0, comm));
    MPI_Ibarrier(comm, &request);
    stale = request;
    RAISES(MPI_ERR_REQUEST, MPI_Start(&request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    RAISES(MPI_ERR_REQUEST, MPI_Wait(&stale, MPI_STATUS_IGNORE));
    MPI_Comm_free(&comm);
}

static void an_error_names_the_call_and_the_values(void) {
    CHECK(says(MPI_Send(data, 1, MPI_INT, 99, 0, WORLD), "MPI_Send: MPI_ERR_RANK: there is no rank 99"));
    RAISES(MPI_ERR_COUNT, MPI_Send_c(data, INT64_MAX, MPI_DOUBLE, 0, 0, WORLD));
    int position = 1;
    RAISES(MPI_ERR_TRUNCATE, MPI_Pack(data, 1, MPI_INT, data + 1, 4, &position, WORLD));
    CHECK(position == 1 && data[1] == 0);
}

static void ranks_that_disagree_are_told(void) {
    if (size == 1) return;
    RAISES(MPI_ERR_NOT_SAME, rank ? MPI_Barrier(WORLD) : MPI_Bcast(data, 1, MPI_INT, 0, WORLD));
    RAISES(MPI_ERR_NOT_SAME, MPI_Allreduce(data, data + 1, 1, MPI_INT, rank ? MPI_MIN : MPI_MAX, WORLD));
}

static void an_unmatched_send_can_be_cancelled(void) {
    MPI_Request request;
    MPI_Status status;
    int flag;
    MPI_Issend(data, 4, MPI_INT, right, 0, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
    MPI_Barrier(WORLD);
    MPI_Iprobe(left, 0, WORLD, &flag, &status);
    CHECK(!flag);
}

static void a_nonblocking_collective_advances_unattended(void) {
    MPI_Request request;
    static int one = 1;
    static volatile int total;
    MPI_Iallreduce(&one, (int *)&total, 1, MPI_INT, MPI_SUM, WORLD, &request);
    while (total != size) {}
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static long peak_kibibytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void memory_follows_what_is_alive(void) {
    MPI_Datatype column, columns, too_large;
    MPI_Request request;
    MPI_Count bytes;
    long before = peak_kibibytes();
    MPI_Type_vector(1 << 24, 1, 2, MPI_INT, &column);
    MPI_Type_vector(1 << 24, 1, -2, column, &columns);
    MPI_Type_size_c(columns, &bytes);
    CHECK(bytes == 1LL << 50);
    RAISES(MPI_ERR_VALUE_TOO_LARGE, MPI_Type_contiguous(1 << 24, columns, &too_large));
    FOR(i, 300000) {
        MPI_Issend(data, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
        MPI_Request_free(&request);
        MPI_Recv(data + 1, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    }
    CHECK(peak_kibibytes() - before < 8 << 10);
}

static void long_double_is_portable(void) {
    long double value = -1 - 0x1p-63L, again;
    unsigned char packed[16];
    MPI_Aint end = 0, position = 0;
    MPI_Pack_external("external32", &value, 1, MPI_LONG_DOUBLE, packed, 16, &end);
    MPI_Unpack_external("external32", packed, 16, &position, &again, 1, MPI_LONG_DOUBLE);
    CHECK(!memcmp(packed, "\xbf\xff\0\0\0\0\0\0\0\2\0\0\0\0\0\0", 16) && again == value);
}

static void a_nan_wins_minloc_and_maxloc_wherever_it_is(void) {
    FOR(holder, size) FOR(greatest, 2) {
        struct { double value; int index; } own = {rank == holder ? NAN : rank, rank}, found;
        MPI_Allreduce(&own, &found, 1, MPI_DOUBLE_INT, greatest ? MPI_MAXLOC : MPI_MINLOC, WORLD);
        CHECK(isnan(found.value) && found.index == holder);
    }
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    return_errors();
    RUN(stale_and_wild_handles_are_errors);
    RUN(an_error_names_the_call_and_the_values);
    RUN(ranks_that_disagree_are_told);
    RUN(an_unmatched_send_can_be_cancelled);
    RUN(a_nonblocking_collective_advances_unattended);
    RUN(memory_follows_what_is_alive);
    RUN(long_double_is_portable);
    RUN(a_nan_wins_minloc_and_maxloc_wherever_it_is);
    MPI_Finalize();
    RAISES(MPI_ERR_OTHER, MPI_Barrier(WORLD));
}
