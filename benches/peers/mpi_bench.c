/* The cases of `twinrail bench`, in plain MPI: the same work and the same output line.
 *
 *   mpi_bench CASE [N] [SECONDS] [--way WAY] [--window COUNT]      prints CASE N VALUE UNIT
 *   mpi_bench -                          the same for each line of standard input, which every rank must be given
 *
 * `twinrail bench --help` describes the cases and the ways.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
enum { STREAM_WINDOW = 8, MAX_SAMPLES = 1 << 22 };

static int rank, size, window;
static size_t n;
static char *out, *in;
static MPI_Request *requests;
static double *samples, waited, longest_stall;
static long sample_count, streamed, bad_messages;

static void refuse(const char *why, const char *what) {
    fprintf(stderr, "mpi_bench: %s: %s\n", why, what);
    MPI_Abort(WORLD, 2);
    exit(2);
}

/* Memory whose pages are already there. */
static void *filled(size_t bytes) {
    void *memory = malloc(bytes + 8);
    if (!memory) refuse("out of memory", "try a smaller size or window");
    return memset(memory, 1, bytes + 8);
}

#include "ways.h"

#include "collectives.h"

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static void signal_from(int sender) {
    if (rank == sender) MPI_Send(NULL, 0, MPI_BYTE, 1 - sender, 0, WORLD);
    else MPI_Recv(NULL, 0, MPI_BYTE, sender, 0, WORLD, MPI_STATUS_IGNORE);
}

static void ping(void) {
    Message m = outgoing(0);
    MPI_Send(m.start, m.count, m.type, 1 - rank, 1, WORLD);
}

static void ping_pong(void) {
    if (rank == 0) ping();
    Message m = incoming(0);
    MPI_Recv(m.start, m.count, m.type, 1 - rank, 1, WORLD, status);
    arrived(1);
    if (rank == 1) ping();
}

static void timed_ping_pong(void) {
    double start = now();
    ping_pong();
    if (sample_count < MAX_SAMPLES) samples[sample_count++] = (now() - start) / 2;
}

static void watched_ping_pong(void) {
    double start = now();
    ping_pong();
    double took = now() - start;
    if (took > longest_stall) longest_stall = took;
}

static void post(int sender, int count, MPI_Request *posted) {
    for (int i = 0; i < count; i++) {
        Message m = rank == sender ? outgoing(i) : incoming(i);
        if (rank == sender) MPI_Isend(m.start, m.count, m.type, 1 - rank, 1, WORLD, &posted[i]);
        else MPI_Irecv(m.start, m.count, m.type, sender, 1, WORLD, &posted[i]);
    }
}

static void one_way(void) {
    post(0, window, requests);
    MPI_Waitall(window, requests, statuses);
    if (rank == 1) arrived(window);
    signal_from(1);
}

static void both_ways(void) {
    post(1 - rank, window, requests);
    post(rank, window, requests + window);
    MPI_Waitall(2 * window, requests, statuses);
    arrived(window);
}

static void match(void) {
    if (rank == 1)
        for (size_t i = 0; i < n; i++) MPI_Irecv(in + 8 * i, 8, MPI_BYTE, 0, 1 + i, WORLD, &requests[i]);
    signal_from(1);
    if (rank == 0)
        for (size_t i = n; i > 0; i--) MPI_Isend(out, 8, MPI_BYTE, 1, i, WORLD, &requests[i - 1]);
    MPI_Waitall(n, requests, MPI_STATUSES_IGNORE);
}

static void overlap(void) {
    MPI_Barrier(WORLD);
    post(0, 1, requests);
    double until = now() + 0.020;
    while (now() < until) {}
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    signal_from(1);
    waited += now() - until;
}

static uint64_t word_at(long message, size_t index) { return (message + 1) * 0x9e3779b97f4a7c15u + index; }

static void stream(void) {
    size_t words = n / 8;
    if (rank == 0)
        for (int m = 0; m < STREAM_WINDOW; m++)
            for (size_t i = 0; i < words; i++) ((uint64_t *)(out + m * n))[i] = word_at(streamed + m, i);
    double start = now();
    post(0, STREAM_WINDOW, requests);
    MPI_Waitall(STREAM_WINDOW, requests, MPI_STATUSES_IGNORE);
    if (now() - start > longest_stall) longest_stall = now() - start;
    if (rank == 1)
        for (int m = 0; m < STREAM_WINDOW; m++) {
            uint64_t wrong = 0;
            for (size_t i = 0; i < words; i++) wrong |= ((uint64_t *)(in + m * n))[i] ^ word_at(streamed + m, i);
            bad_messages += wrong != 0;
        }
    streamed += STREAM_WINDOW;
}

/* Repeats `step` in doubling batches for about `seconds`; returns the seconds that one step takes. */
static double measure(void (*step)(void), double seconds, long *steps) {
    double elapsed = 0;
    *steps = 0;
    for (long batch = 1; elapsed < seconds;) {
        MPI_Barrier(WORLD);
        double start = now();
        for (long i = 0; i < batch; i++) step();
        double mine = now() - start, slowest;
        MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, WORLD);
        elapsed += slowest;
        *steps += batch;
        if (slowest < seconds / 10) batch *= 2;
    }
    return elapsed / *steps;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_speed(double bytes_per_second) {
    printf("%.*f MB/s", bytes_per_second < 100e6 ? 3 : 1, bytes_per_second / 1e6);
}

static void report(const char *name, void (*step)(void), double each, long steps) {
    printf("%s %zu ", name, n);
    if (step == ping_pong) printf("%.3f us", each / 2 * 1e6);
    else if (step == timed_ping_pong) {
        qsort(samples, sample_count, sizeof *samples, ascending);
        printf("%.3f us", samples[(long)(sample_count * 0.999)] * 1e6);
    } else if (!strcmp(name, "rate")) printf("%.3f Mmsg/s", window / each / 1e6);
    else if (step == one_way) print_speed(window * n / each);
    else if (step == both_ways) print_speed(2 * window * n / each);
    else if (step == match) printf("%.3f us/msg", each / n * 1e6);
    else if (step == watched_ping_pong) printf("%.3f ms", longest_stall * 1e3);
    else if (step == overlap) printf("%.1f us", waited / steps * 1e6);
    else if (step == stream) {
        print_speed(STREAM_WINDOW * n / each);
        printf(" stall %.1f ms bad %ld of %ld", longest_stall * 1e3, bad_messages, streamed);
    } else printf("%.3f us", each * 1e6);
    putchar('\n');
    fflush(stdout);
}

static void run(int count, char **words) {
    const char *given[3] = {"latency", "8", "1"}, *way_name = "owned";
    window = 64;
    for (int i = 0, positional = 0; i < count; i++) {
        if (!strcmp(words[i], "--way") && i + 1 < count) way_name = words[++i];
        else if (!strcmp(words[i], "--window") && i + 1 < count) window = atoi(words[++i]);
        else if (positional < 3) given[positional++] = words[i];
        else refuse("unexpected argument", words[i]);
    }
    const char *name = given[0];
    n = strtoull(given[1], NULL, 10);
    double seconds = atof(given[2]);
    if (!(seconds > 0) || window < 1) refuse("the time and the window must be positive", name);

    const struct { const char *name; void (*step)(void); size_t buffers; int pair; } cases[] = {
        {"latency", ping_pong, 1, 1},        {"tail", timed_ping_pong, 1, 1},
        {"bandwidth", one_way, window, 1},   {"rate", one_way, window, 1},
        {"exchange", both_ways, window, 1},  {"match", match, 8, 1},
        {"overlap", overlap, 1, 1},          {"stream", stream, STREAM_WINDOW, 1},
        {"barrier", barrier, 0, 0},          {"bcast", bcast, 1, 0},
        {"reduce", reduce, 1, 0},            {"allreduce", allreduce, 1, 0},
        {"scan", scan, 1, 0},                {"exscan", exscan, 1, 0},
        {"gather", gather, size, 0},         {"gatherv", gatherv, size, 0},
        {"scatter", scatter, size, 0},       {"scatterv", scatterv, size, 0},
        {"allgather", allgather, size, 0},   {"allgatherv", allgatherv, size, 0},
        {"alltoall", alltoall, size, 0},     {"alltoallv", alltoallv, size, 0},
        {"stall", watched_ping_pong, 1, 1},  {"reducescatter", reducescatter, size, 0},
    };
    size_t c = 0, case_count = sizeof cases / sizeof *cases;
    while (c < case_count && strcmp(cases[c].name, name)) c++;
    if (c == case_count) refuse("unknown case", name);
    if (cases[c].pair && size != 2) refuse("this case needs exactly 2 ranks", name);
    void (*step)(void) = cases[c].step;
    begin_way(way_name, cases[c].buffers);
    /* The samples are written beforehand, or their page faults would be the tail. */
    if (!strcmp(name, "tail")) memset(samples, 1, MAX_SAMPLES * sizeof *samples);
    requests = malloc(((step == match ? n : 0) + 2 * window + STREAM_WINDOW) * sizeof *requests);

    long steps;
    sample_count = streamed = bad_messages = 0;
    measure(step, seconds / 5, &steps);
    sample_count = waited = longest_stall = 0;
    double each = measure(step, seconds, &steps);
    /* Freeing comes first, because the next contender starts as soon as the line is out. */
    free(requests);
    end_way();
    if (rank == (step == stream ? 1 : 0)) report(name, step, each, steps);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    samples = malloc(MAX_SAMPLES * sizeof *samples);
    begin_collectives();
    if (argc == 2 && !strcmp(argv[1], "-")) {
        for (char line[256], *words[16]; fgets(line, sizeof line, stdin);) {
            int count = 0;
            for (char *word = strtok(line, " \r\n"); word && count < 16; word = strtok(NULL, " \r\n"))
                words[count++] = word;
            if (count) run(count, words);
        }
    } else run(argc - 1, argv + 1);
    MPI_Finalize();
    return 0;
}
