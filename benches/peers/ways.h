/* What mpi_bench.c does around each message, to match the way that the data enters and leaves Twinrail. */

#include "particles.h"

/* Strided data is runs of RUN bytes, one every STRIDE. */
enum { RUN = 64, STRIDE = 128 };

typedef struct { void *start; int count; MPI_Datatype type; } Message;

static enum { OWNED, SLICES, VALUES, STRIDED, PACKED } way;
/* The bytes that one message takes in `out` and `in`, and in the staging areas. */
static size_t span, staged_span;
static char *staged_out, *staged_in;
static MPI_Datatype runs;
/* Only values vary in length, so the other ways ignore the statuses. */
static MPI_Status *status, *statuses;

static void begin_way(const char *name, size_t buffers) {
    const char *names[] = {"owned", "slices", "values", "strided", "packed"};
    /* A stream is another way to ask for the same messages. */
    if (!strcmp(name, "incoming")) name = "owned";
    for (way = OWNED; strcmp(names[way], name); way++)
        if (way == PACKED) refuse("unknown way", name);
    span = way == STRIDED || way == PACKED ? n / RUN * STRIDE : n;
    size_t longest_value = LONGEST_LIST_HEAD + n / sizeof(Particle) * LONGEST_PARTICLE;
    staged_span = way == OWNED || way == STRIDED ? 0 : way == VALUES ? longest_value : n;
    out = filled(span * buffers), in = filled(span * buffers);
    staged_out = filled(staged_span * buffers), staged_in = filled(staged_span * buffers);
    statuses = way == VALUES ? filled(2 * buffers * sizeof *statuses) : MPI_STATUSES_IGNORE;
    status = way == VALUES ? statuses : MPI_STATUS_IGNORE;
    if (way == STRIDED) MPI_Type_vector(n / RUN, RUN, STRIDE, MPI_BYTE, &runs), MPI_Type_commit(&runs);
    if (way == VALUES)
        for (size_t slot = 0; slot < buffers; slot++)
            for (size_t i = 0; i < n / sizeof(Particle); i++)
                ((Particle *)(out + slot * span))[i] = (Particle){i, {1, 2, 3}};
}

static void end_way(void) {
    if (way == STRIDED) MPI_Type_free(&runs);
    if (way == VALUES) free(statuses);
    free(out), free(in), free(staged_out), free(staged_in);
}

/* The latest value received. */
Particle *decoded;

static void decode(const char *staged, MPI_Status *status) {
    int length;
    MPI_Get_count(status, MPI_BYTE, &length);
    free(decoded);
    if (!(decoded = decode_particles((const uint8_t *)staged, length))) refuse("cannot decode", "a list of particles");
}

static void copy_runs(char *to, size_t to_stride, const char *from, size_t from_stride) {
    for (size_t i = 0; i < n / RUN; i++) memcpy(to + i * to_stride, from + i * from_stride, RUN);
}

/* Makes message `slot` ready to be sent. */
static inline Message outgoing(int slot) {
    char *data = out + slot * span, *staged = staged_out + slot * staged_span;
    switch (way) {
    case SLICES: return (Message){memcpy(staged, data, n), n, MPI_BYTE};
    case VALUES:
        return (Message){staged, encode_particles((Particle *)data, n / sizeof(Particle), (uint8_t *)staged), MPI_BYTE};
    case PACKED: return copy_runs(staged, RUN, data, STRIDE), (Message){staged, n, MPI_BYTE};
    case STRIDED: return (Message){data, 1, runs};
    default: return (Message){data, n, MPI_BYTE};
    }
}

/* Where message `slot` is received. */
static inline Message incoming(int slot) {
    if (way == OWNED) return (Message){in + slot * span, n, MPI_BYTE};
    if (way == STRIDED) return (Message){in + slot * span, 1, runs};
    return (Message){staged_in + slot * staged_span, staged_span, MPI_BYTE};
}

/* Hands the first `count` messages to the program. */
static inline void arrived(int count) {
    for (int slot = 0; staged_span && slot < count; slot++) {
        char *data = in + slot * span, *staged = staged_in + slot * staged_span;
        if (way == SLICES) memcpy(data, staged, n);
        else if (way == VALUES) decode(staged, &statuses[slot]);
        else copy_runs(data, STRIDE, staged, RUN);
    }
}
