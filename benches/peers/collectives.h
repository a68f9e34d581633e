/* The collective cases of mpi_bench.c.
 *
 * A barrier follows each operation that lets some rank finish early, so that repetitions cannot overlap. The
 * variable-count forms first exchange their counts, as Twinrail's do, and send a copy, because Twinrail's consume their
 * input.
 */
static int *counts, *offsets, *own_counts, *own_offsets;

static void begin_collectives(void) {
    counts = calloc(4 * size, sizeof *counts);
    offsets = counts + size, own_counts = offsets + size, own_offsets = own_counts + size;
}

/* Rank r's share in a variable-count form: all of N for even ranks, half for odd ones. */
static int share(int r) { return r % 2 ? n / 2 : n; }

static void lay_out(const int *lengths, int *starts) {
    for (int r = 0, at = 0; r < size; at += lengths[r++]) starts[r] = at;
}

static void deal_shares(void) {
    for (int r = 0; r < size; r++) own_counts[r] = share(r);
    lay_out(own_counts, own_offsets);
}

static char *copy;

static const char *copy_of_out(size_t bytes) {
    free(copy);
    return copy = memcpy(malloc(bytes + 1), out, bytes);
}

static size_t all_shares(void) { return own_offsets[size - 1] + own_counts[size - 1]; }

static void barrier(void) { MPI_Barrier(WORLD); }
static void bcast(void) { MPI_Bcast(in, n, MPI_BYTE, 0, WORLD), barrier(); }
static void reduce(void) { MPI_Reduce(out, in, n / 8, MPI_DOUBLE, MPI_SUM, 0, WORLD), barrier(); }
static void allreduce(void) { MPI_Allreduce(out, in, n / 8, MPI_DOUBLE, MPI_SUM, WORLD); }
static void reducescatter(void) { MPI_Reduce_scatter_block(out, in, n / 8, MPI_DOUBLE, MPI_SUM, WORLD); }
static void scan(void) { MPI_Scan(out, in, n / 8, MPI_DOUBLE, MPI_SUM, WORLD), barrier(); }
static void exscan(void) { MPI_Exscan(out, in, n / 8, MPI_DOUBLE, MPI_SUM, WORLD), barrier(); }
static void gather(void) { MPI_Gather(out, n, MPI_BYTE, in, n, MPI_BYTE, 0, WORLD), barrier(); }
static void scatter(void) { MPI_Scatter(out, n, MPI_BYTE, in, n, MPI_BYTE, 0, WORLD), barrier(); }
static void allgather(void) { MPI_Allgather(out, n, MPI_BYTE, in, n, MPI_BYTE, WORLD); }
static void alltoall(void) { MPI_Alltoall(out, n, MPI_BYTE, in, n, MPI_BYTE, WORLD); }

static void gatherv(void) {
    int mine = share(rank);
    MPI_Gather(&mine, 1, MPI_INT, counts, 1, MPI_INT, 0, WORLD);
    if (rank == 0) lay_out(counts, offsets);
    MPI_Gatherv(copy_of_out(mine), mine, MPI_BYTE, in, counts, offsets, MPI_BYTE, 0, WORLD);
    barrier();
}

static void scatterv(void) {
    int mine;
    if (rank == 0) deal_shares();
    MPI_Scatter(own_counts, 1, MPI_INT, &mine, 1, MPI_INT, 0, WORLD);
    MPI_Scatterv(copy_of_out(rank ? 0 : all_shares()), own_counts, own_offsets, MPI_BYTE, in, mine, MPI_BYTE, 0, WORLD);
    barrier();
}

static void allgatherv(void) {
    int mine = share(rank);
    MPI_Allgather(&mine, 1, MPI_INT, counts, 1, MPI_INT, WORLD);
    lay_out(counts, offsets);
    MPI_Allgatherv(copy_of_out(mine), mine, MPI_BYTE, in, counts, offsets, MPI_BYTE, WORLD);
}

static void alltoallv(void) {
    deal_shares();
    MPI_Alltoall(own_counts, 1, MPI_INT, counts, 1, MPI_INT, WORLD);
    lay_out(counts, offsets);
    MPI_Alltoallv(copy_of_out(all_shares()), own_counts, own_offsets, MPI_BYTE, in, counts, offsets, MPI_BYTE, WORLD);
}
