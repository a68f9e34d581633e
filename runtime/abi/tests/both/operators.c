/* Each predefined operator on each type against C's own arithmetic, and the program's operators. */
#include "../check.h"
#include <complex.h>
#include <stdbool.h>

enum { N = 5 };

/* Reduces `operand`, an expression of rank `r` and index `i`, and compares with folding `a` and `b` by `fold`. */
#define REDUCE(T, datatype, op, operand, fold) \
    do { \
        T mine[N], result[N]; \
        FOR(i, N) for (int r = rank; r == rank; r++) mine[i] = (operand); \
        MPI_Allreduce(mine, result, N, datatype, op, WORLD); \
        FOR(i, N) { \
            T a = 0, b; \
            FOR(r, size) b = (operand), a = r ? (fold) : b; \
            CHECK(result[i] == a); \
        } \
    } while (0)

#define ARITHMETIC(T, datatype, operand) \
    REDUCE(T, datatype, MPI_SUM, operand, a + b); \
    REDUCE(T, datatype, MPI_PROD, operand, a * b)

#define ORDERED(T, datatype, operand) \
    ARITHMETIC(T, datatype, operand); \
    REDUCE(T, datatype, MPI_MIN, operand, a < b ? a : b); \
    REDUCE(T, datatype, MPI_MAX, operand, a > b ? a : b)

#define LOGICAL(T, datatype) \
    REDUCE(T, datatype, MPI_LAND, (r + 1) * i % 3, a && b); \
    REDUCE(T, datatype, MPI_LOR, r * i % 3, a || b); \
    REDUCE(T, datatype, MPI_LXOR, r * i % 3, !a != !b)

#define BITWISE(T, datatype) \
    REDUCE(T, datatype, MPI_BAND, ~(r * i), a & b); \
    REDUCE(T, datatype, MPI_BOR, r * i, a | b); \
    REDUCE(T, datatype, MPI_BXOR, r - i, a ^ b)

#define INTEGER(T, datatype) ORDERED(T, datatype, (r + i) % 4 - 1); LOGICAL(T, datatype); BITWISE(T, datatype)

#define LOCATED(T, datatype) \
    do { \
        struct { T value; int index; } mine[2] = {{rank / 2, -rank}, {-rank, rank}}, least[2], most[2]; \
        MPI_Allreduce(mine, least, 2, datatype, MPI_MINLOC, WORLD); \
        MPI_Allreduce(mine, most, 2, datatype, MPI_MAXLOC, WORLD); \
        CHECK(least[0].value == 0 && least[0].index == -(size > 1) && least[1].index == size - 1); \
        CHECK(most[0].value == (size - 1) / 2 && most[0].index == 1 - size && most[1].index == 0); \
    } while (0)

static void predefined(void) {
    INTEGER(signed char, MPI_SIGNED_CHAR);
    INTEGER(unsigned char, MPI_UNSIGNED_CHAR);
    INTEGER(short, MPI_SHORT);
    INTEGER(uint16_t, MPI_UINT16_T);
    INTEGER(int, MPI_INT);
    INTEGER(unsigned, MPI_UNSIGNED);
    INTEGER(long long, MPI_LONG_LONG);
    INTEGER(unsigned long, MPI_UNSIGNED_LONG);
    LOGICAL(bool, MPI_C_BOOL);
    BITWISE(unsigned char, MPI_BYTE);
    ORDERED(float, MPI_FLOAT, r - i / 2.0f);
    ORDERED(double, MPI_DOUBLE, r - i / 2.0);
    ORDERED(long double, MPI_LONG_DOUBLE, r - i / 2.0L);
    REDUCE(long double, MPI_LONG_DOUBLE, MPI_SUM, r ? 0x1p-60L : 1, a + b);
    ARITHMETIC(float complex, MPI_C_FLOAT_COMPLEX, r + 1 + i * I);
    ARITHMETIC(double complex, MPI_C_DOUBLE_COMPLEX, r + 1 + i * I);
    ARITHMETIC(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, r + 1 + i * I);
    LOCATED(short, MPI_SHORT_INT);
    LOCATED(int, MPI_2INT);
    LOCATED(long, MPI_LONG_INT);
    LOCATED(float, MPI_FLOAT_INT);
    LOCATED(double, MPI_DOUBLE_INT);
    LOCATED(long double, MPI_LONG_DOUBLE_INT);
}

/* A run of ranks. Joining two is not commutative, and only works if they are neighbours. */
struct run { char unused; int first; double last; };

static void join(void *left, void *right, MPI_Count *len, MPI_Datatype *datatype) {
    struct run *a = left, *b = right;
    FOR(i, *len) b[i] = (struct run){0, a[i].last + 1 == b[i].first ? a[i].first : -100, b[i].last};
}

static void an_operator_that_is_not_commutative(void) {
    enum { MANY = 30000 };
    static struct run mine[MANY], all[MANY], before[MANY];
    MPI_Aint fields[] = {offsetof(struct run, first), offsetof(struct run, last)};
    MPI_Datatype members, type;
    MPI_Op op;
    int commutative;
    MPI_Type_create_struct(2, (int[]){1, 1}, fields, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &members);
    MPI_Type_create_resized(members, 0, sizeof *mine, &type), MPI_Type_commit(&type);
    MPI_Op_create_c(join, 0, &op);
    MPI_Op_commutative(op, &commutative);
    CHECK(!commutative);
    for (int count = 3; count <= MANY; count *= 100) {
        FOR(i, count) mine[i] = (struct run){0, rank + i, rank + i};
        MPI_Allreduce(mine, all, count, type, op, WORLD);
        MPI_Scan(mine, before, count, type, op, WORLD);
        FOR(i, count) CHECK(all[i].first == i && all[i].last == size - 1 + i);
        FOR(i, count) CHECK(before[i].first == i && before[i].last == rank + i);
    }
    MPI_Reduce_local(mine, mine + 1, 1, type, op);
    CHECK(mine[1].first == rank && mine[1].last == rank + 1);
    MPI_Op_free(&op), MPI_Type_free(&type), MPI_Type_free(&members);
    CHECK(op == MPI_OP_NULL);
}

static void an_unaligned_buffer(void) {
    struct __attribute__((packed, aligned(8))) { char shift; double value; } odd = {0, 1.5};
    MPI_Allreduce(MPI_IN_PLACE, &odd.shift + 1, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    MPI_Reduce_local((double[]){2}, &odd.shift + 1, 1, MPI_DOUBLE, MPI_PROD);
    CHECK(odd.value == 3 * size);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    RUN(predefined);
    RUN(an_operator_that_is_not_commutative);
    RUN(an_unaligned_buffer);
    MPI_Finalize();
}
