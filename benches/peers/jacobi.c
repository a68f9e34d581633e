/* examples/jacobi.rs in plain MPI: jacobi ROWS COLUMNS STEPS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { UPWARD, DOWNWARD, RESULT };

static size_t rows, width;

/* Rows 1 to `height`, framed by cells that are either the plate's fixed edge or a neighbour's. */
typedef struct { size_t height; double *cells, *next; } Band;

static Band band_of(size_t first, size_t end) {
    size_t height = end - first, count = (height + 2) * width;
    double *cells = calloc(count, sizeof *cells);
    for (size_t row = 0; row < height + 2; row++) cells[row * width] = 100 * (1 - (double)(first + row) / (rows + 1));
    return (Band){height, cells, memcpy(malloc(count * sizeof *cells), cells, count * sizeof *cells)};
}

static void relax(Band *band, size_t first, size_t end) {
    for (size_t row = first; row < end; row++) {
        const double *restrict middle = band->cells + row * width, *up = middle - width, *down = middle + width;
        double *restrict next = band->next + row * width;
        for (size_t i = 1; i < width - 1; i++) next[i] = 0.25 * (up[i] + middle[i - 1] + middle[i + 1] + down[i]);
    }
}

static void advance(Band *band) { *band = (Band){band->height, band->next, band->cells}; }

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (argc != 4 || atol(argv[1]) < size) MPI_Abort(WORLD, 2);
    rows = atol(argv[1]), width = atol(argv[2]) + 2;
    long steps = atol(argv[3]);
    int above = rank ? rank - 1 : MPI_PROC_NULL, below = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
    Band band = band_of(rows * rank / size, rows * (rank + 1) / size);
    size_t last = band.height;

    double started = MPI_Wtime();
    for (long step = 0; step < steps; step++) {
        MPI_Request sent[2];
        MPI_Isend(band.cells + width, width, MPI_DOUBLE, above, UPWARD, WORLD, &sent[0]);
        MPI_Isend(band.cells + last * width, width, MPI_DOUBLE, below, DOWNWARD, WORLD, &sent[1]);
        relax(&band, 2, last);
        MPI_Recv(band.cells, width, MPI_DOUBLE, above, DOWNWARD, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(band.cells + (last + 1) * width, width, MPI_DOUBLE, below, UPWARD, WORLD, MPI_STATUS_IGNORE);
        relax(&band, 1, 2), relax(&band, last, last + 1);
        advance(&band);
        MPI_Wait(&sent[0], MPI_STATUS_IGNORE), MPI_Wait(&sent[1], MPI_STATUS_IGNORE);
    }

    int wrong = 0;
    if (rank) MPI_Send(band.cells + width, last * width, MPI_DOUBLE, 0, RESULT, WORLD);
    else {
        double *cells = memcpy(malloc(rows * width * sizeof *cells), band.cells + width, last * width * sizeof *cells);
        for (int other = 1; other < size; other++) {
            size_t first = rows * other / size;
            MPI_Recv(cells + first * width, (rows - first) * width, MPI_DOUBLE, other, RESULT, WORLD, MPI_STATUS_IGNORE);
        }
        double parallel = MPI_Wtime() - started;
        Band whole = band_of(0, rows);
        for (long step = 0; step < steps; step++) relax(&whole, 1, rows + 1), advance(&whole);
        wrong = memcmp(cells, whole.cells + width, rows * width * sizeof *cells) != 0;
        if (wrong) fprintf(stderr, "the ranks' answer differs from the serial one\n");
        else printf("%d ranks took %.1fms\n", size, parallel * 1e3);
    }
    MPI_Finalize();
    return wrong;
}
