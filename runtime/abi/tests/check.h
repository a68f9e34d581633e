/* What the C tests share. CHECK holds a library to the standard; `note` prints what the two libraries must agree on. */
#include <mpi_abi.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LEN(array) ((int)(sizeof(array) / sizeof *(array)))
#define FOR(i, count) for (int i = 0; i < (count); i++)

/* This rank, and its neighbours in a ring. */
static int rank, size, left, right;

#define CHECK(...) \
    do { \
        if (!(__VA_ARGS__)) { \
            fprintf(stderr, "%s:%d: rank %d of %d: not true: %s\n", __FILE__, __LINE__, rank, size, #__VA_ARGS__); \
            exit(1); \
        } \
    } while (0)

#define RAISES(expected, call) CHECK(class_of(call) == (expected))

#define RUN(test) \
    do { \
        test(); \
        MPI_Barrier(WORLD); \
        note("passed: %s", #test); \
    } while (0)

static inline int class_of(int code) {
    int result;
    MPI_Error_class(code, &result);
    return result;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype datatype) {
    int count;
    MPI_Get_count(status, datatype, &count);
    return count;
}

__attribute__((format(printf, 1, 2))) static inline void note(const char *format, ...) {
    if (rank != 0) return;
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    puts("");
}

static inline unsigned hash(const void *bytes, size_t len) {
    unsigned state = 2166136261u;
    for (size_t i = 0; i < len; i++) state = (state ^ ((const unsigned char *)bytes)[i]) * 16777619u;
    return state;
}

/* A number below `bound`, from the same sequence on every rank and in every run. */
static inline int below(int bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int)((state >> 33) % bound);
}

static inline void start(int thread_level) {
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    CHECK(provided >= thread_level);
}

static inline void return_errors(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}
