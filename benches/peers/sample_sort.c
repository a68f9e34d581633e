/* examples/sample_sort.rs in plain MPI: sample_sort KEYS
 *
 * It sorts locally by the methods of Rust's standard library. `qsort` is several times slower, and would be all that
 * the comparison showed.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { SAMPLES = 64 };
typedef uint64_t Key;

static int rank, size;

static void order(Key *a, Key *b) {
    Key low = *a < *b ? *a : *b, high = *a < *b ? *b : *a;
    *a = low, *b = high;
}

/* A quicksort that does not branch on the keys, which must be mostly distinct. */
static void quicksort(Key *keys, size_t count) {
    while (count > 12) {
        Key *low = keys, *pivot = keys + count - 1, *high = keys + count / 2;
        order(low, pivot), order(pivot, high), order(low, pivot);
        Key limit = *pivot;
        size_t below = 0;
        for (size_t i = 0; i < count - 1; i++) {
            Key key = keys[i];
            keys[i] = keys[below], keys[below] = key;
            below += key < limit;
        }
        *pivot = keys[below], keys[below] = limit;
        quicksort(keys, below);
        keys += below + 1, count -= below + 1;
    }
    for (size_t end = 1; end < count; end++)
        for (size_t i = end; i > 0; i--) order(keys + i - 1, keys + i);
}

/* Merges the sorted runs `first` to `end`, where run r starts at `starts[r]`. */
static void merge(Key *keys, Key *scratch, const int *starts, int first, int end) {
    if (end - first < 2) return;
    int middle = (first + end) / 2;
    merge(keys, scratch, starts, first, middle), merge(keys, scratch, starts, middle, end);
    Key *to = keys + starts[first], *right = keys + starts[middle], *right_end = keys + starts[end];
    Key *left = memcpy(scratch, to, (right - to) * sizeof *keys), *left_end = left + (right - to);
    while (left < left_end && right < right_end) {
        int from_right = *right < *left;
        *to++ = from_right ? *right : *left;
        right += from_right, left += !from_right;
    }
    memcpy(to, left, (left_end - left) * sizeof *keys);
}

static int first_not_below(const Key *keys, int end, Key limit) {
    int start = 0;
    while (start < end) {
        int middle = (start + end) / 2;
        if (keys[middle] < limit) start = middle + 1;
        else end = middle;
    }
    return start;
}

static Key *sort(Key *keys, int *count) {
    quicksort(keys, *count);
    Key own[SAMPLES], samples[SAMPLES * size];
    for (size_t i = 0; i < SAMPLES; i++) own[i] = keys[i * *count / SAMPLES];
    MPI_Allgather(own, SAMPLES, MPI_UINT64_T, samples, SAMPLES, MPI_UINT64_T, WORLD);
    quicksort(samples, SAMPLES * size);

    int cuts[size + 1], sent[size], received[size], starts[size + 1];
    cuts[0] = starts[0] = 0, cuts[size] = *count;
    for (int r = 1; r < size; r++) cuts[r] = first_not_below(keys, *count, samples[r * SAMPLES]);
    for (int r = 0; r < size; r++) sent[r] = cuts[r + 1] - cuts[r];
    MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, WORLD);
    for (int r = 0; r < size; r++) starts[r + 1] = starts[r] + received[r];
    *count = starts[size];
    Key *sorted = malloc(*count * sizeof *keys), *scratch = malloc(*count * sizeof *keys);
    MPI_Alltoallv(keys, sent, cuts, MPI_UINT64_T, sorted, received, starts, MPI_UINT64_T, WORLD);
    merge(sorted, scratch, starts, 0, size);
    free(keys), free(scratch);
    return sorted;
}

/* The number of keys and their sum over all ranks, which no reordering changes. */
static void fingerprint(const Key *keys, int count, Key total[2]) {
    Key own[2] = {count, 0};
    for (int i = 0; i < count; i++) own[1] += keys[i];
    MPI_Allreduce(own, total, 2, MPI_UINT64_T, MPI_SUM, WORLD);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int count = argc == 2 ? atoi(argv[1]) : 0;
    if (count < SAMPLES) MPI_Abort(WORLD, 2);
    Key *keys = malloc(count * sizeof *keys), before[2], after[2];
    srandom(rank + 1);
    for (int i = 0; i < count; i++) keys[i] = (Key)random() << 31 | random();
    fingerprint(keys, count, before);

    double started = MPI_Wtime();
    keys = sort(keys, &count);
    double elapsed = MPI_Wtime() - started;

    fingerprint(keys, count, after);
    Key largest = count ? keys[count - 1] : 0, previous = 0;
    MPI_Exscan(&largest, &previous, 1, MPI_UINT64_T, MPI_MAX, WORLD);
    int wrong = memcmp(before, after, sizeof before) != 0;
    for (int i = 0; i < count; previous = keys[i++]) wrong |= (rank || i) && keys[i] < previous;
    if (wrong) fprintf(stderr, "rank %d's keys were lost, changed or left out of order\n", rank);
    else if (rank == 0) printf("%d ranks sorted %llu keys in %.1fms\n", size, (unsigned long long)after[0], elapsed * 1e3);
    MPI_Finalize();
    return wrong;
}
