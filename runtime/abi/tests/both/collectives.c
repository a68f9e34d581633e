/* Every collective: blocking and not, in place and not, short and long, on plain and on gapped elements. */
#include "../check.h"

enum { RANKS = 8, MOST = 20000, ROOM = 2 * RANKS * (MOST + RANKS + 2), UNTOUCHED = -7 };
static int out[ROOM], in[ROOM], counts[RANKS], places[RANKS];

/* One variant. An element of `type` is an int every `step` ints. */
static int immediate, in_place, count, root, step;
static MPI_Datatype type;
static MPI_Op sum;

#define CALL(blocking, nonblocking, ...) \
    do { \
        MPI_Request request = MPI_REQUEST_NULL; \
        if (immediate) nonblocking(__VA_ARGS__, WORLD, &request); \
        else blocking(__VA_ARGS__, WORLD); \
        MPI_Wait(&request, MPI_STATUS_IGNORE); \
    } while (0)

static int value(int from, int to, int i) { return (from * RANKS + to) * MOST + i; }

static void put(int *buffer, int place, int len, int from, int to) {
    FOR(i, len) buffer[(place + i) * step] = value(from, to, i);
}

static void expect(int place, int len, int from, int to) {
    FOR(i, len) CHECK(in[(place + i) * step] == value(from, to, i));
    if (step > 1) FOR(i, len) CHECK(in[(place + i) * step + 1] == UNTOUCHED);
}

/* Expects the sum over the first `ranks` ranks. */
static void expect_sum(int len, int ranks, int to) {
    FOR(i, len) CHECK(in[i * step] == ranks * value(0, to, i) + ranks * (ranks - 1) / 2 * RANKS * MOST);
}

static void reset(void) { FOR(i, 2 * size * (count + RANKS + 2)) in[i] = UNTOUCHED; }

/* Equal parts in order, or unequal ones backwards with gaps. The lengths are symmetric between any two ranks. */
static void divide(int varying, int with) {
    FOR(r, size) counts[r] = varying ? count + (r + with) % 3 : count;
    FOR(r, size) places[r] = varying ? (size - 1 - r) * (count + 3) : r * count;
    reset();
}

static void broadcast(void) {
    reset();
    if (rank == root) put(in, 0, count, root, 0);
    CALL(MPI_Bcast, MPI_Ibcast, in, count, type, root);
    expect(0, count, root, 0);
}

static void gathers(void) {
    FOR(varying, 2) FOR(all, 2) {
        divide(varying, 0);
        int stays = in_place && (all || rank == root), own = counts[rank];
        void *source = stays ? MPI_IN_PLACE : out;
        put(stays ? in : out, stays ? places[rank] : 0, own, rank, 0);
        if (all && varying) CALL(MPI_Allgatherv, MPI_Iallgatherv, source, own, type, in, counts, places, type);
        else if (all) CALL(MPI_Allgather, MPI_Iallgather_c, source, own, type, in, count, type);
        else if (varying) CALL(MPI_Gatherv, MPI_Igatherv, source, own, type, in, counts, places, type, root);
        else CALL(MPI_Gather_c, MPI_Igather, source, own, type, rank == root ? in : NULL, count, type, root);
        if (all || rank == root) FOR(r, size) expect(places[r], counts[r], r, 0);
        if (varying) FOR(r, size) CHECK(in[(places[r] + counts[r]) * step] == UNTOUCHED);
    }
}

static void scatters(void) {
    FOR(varying, 2) {
        divide(varying, 0);
        void *target = in_place && rank == root ? MPI_IN_PLACE : in;
        FOR(r, size) put(out, places[r], counts[r], rank, r);
        if (varying) CALL(MPI_Scatterv, MPI_Iscatterv, out, counts, places, type, target, counts[rank], type, root);
        else CALL(MPI_Scatter, MPI_Iscatter, rank == root ? out : NULL, count, type, target, count, type, root);
        if (target == in) expect(0, counts[rank], root, rank);
    }
}

static void exchanges(void) {
    FOR(form, 3) {
        MPI_Datatype types[RANKS];
        MPI_Count lens[RANKS];
        MPI_Aint bytes[RANKS];
        void *source = in_place ? MPI_IN_PLACE : out;
        divide(form, rank);
        FOR(r, size) put(in_place ? in : out, places[r], counts[r], rank, r);
        FOR(r, size) types[r] = type, lens[r] = counts[r], bytes[r] = places[r] * step * sizeof(int);
        if (form == 0) CALL(MPI_Alltoall, MPI_Ialltoall, source, count, type, in, count, type);
        if (form == 1) CALL(MPI_Alltoallv, MPI_Ialltoallv, source, counts, places, type, in, counts, places, type);
        if (form == 2) CALL(MPI_Alltoallw_c, MPI_Ialltoallw_c, source, lens, bytes, types, in, lens, bytes, types);
        FOR(r, size) expect(places[r], counts[r], r, rank);
    }
}

static void reductions(void) {
    FOR(form, 4) {
        int stays = in_place && (form > 0 || rank == root);
        void *source = stays ? MPI_IN_PLACE : out;
        reset();
        put(stays ? in : out, 0, count, rank, 0);
        if (form == 0) CALL(MPI_Reduce, MPI_Ireduce, source, rank == root ? in : NULL, count, type, sum, root);
        if (form == 1) CALL(MPI_Allreduce, MPI_Iallreduce, source, in, count, type, sum);
        if (form == 2) CALL(MPI_Scan, MPI_Iscan, source, in, count, type, sum);
        if (form == 3) CALL(MPI_Exscan, MPI_Iexscan, source, in, count, type, sum);
        int ranks = (int[]){rank == root ? size : 0, size, rank + 1, rank}[form];
        if (ranks) expect_sum(count, ranks, 0);
        if (!stays) FOR(i, count) CHECK(out[i * step] == value(rank, 0, i));
    }
    FOR(varying, 2) {
        void *source = in_place ? MPI_IN_PLACE : out;
        divide(varying, 0);
        for (int r = 0, place = 0; r < size; place += counts[r++]) put(in_place ? in : out, place, counts[r], rank, r);
        if (varying) CALL(MPI_Reduce_scatter, MPI_Ireduce_scatter, source, in, counts, type, sum);
        else CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, source, in, count, type, sum);
        expect_sum(counts[rank], size, rank);
    }
}

static void add_gapped(void *left, void *right, int *len, MPI_Datatype *datatype) {
    CHECK(*datatype == type);
    FOR(i, *len) ((int *)right)[2 * i] += ((int *)left)[2 * i];
}

static void every_variant(void) {
    MPI_Datatype gapped;
    MPI_Op add;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &gapped), MPI_Type_commit(&gapped);
    MPI_Op_create(add_gapped, 1, &add);
    FOR(variant, 24) {
        immediate = variant % 2, in_place = variant / 2 % 2, step = 1 + variant / 4 % 2;
        count = (int[]){0, 3, MOST}[variant / 8], root = below(size);
        type = step > 1 ? gapped : MPI_INT, sum = step > 1 ? add : MPI_SUM;
        broadcast(), gathers(), scatters(), exchanges(), reductions();
    }
    MPI_Type_free(&gapped), MPI_Op_free(&add);
}

static void many_in_flight(void) {
    MPI_Request requests[31];
    int values[30];
    FOR(i, 30) values[i] = rank + i;
    FOR(i, 30) {
        if (i % 2) MPI_Ibcast(&values[i], 1, MPI_INT, i % size, WORLD, &requests[i]);
        else MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_MAX, WORLD, &requests[i]);
    }
    MPI_Ibarrier(WORLD, &requests[30]);
    for (int done = 0; !done;) MPI_Test(&requests[30], &done, MPI_STATUS_IGNORE);
    FOR(i, 30) MPI_Wait(&requests[rank % 2 ? i : 29 - i], MPI_STATUS_IGNORE);
    FOR(i, 30) CHECK(values[i] == i + (i % 2 ? i % size : size - 1));
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    CHECK(size <= RANKS);
    RUN(every_variant);
    RUN(many_in_flight);
    MPI_Finalize();
}
