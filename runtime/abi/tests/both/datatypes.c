/* Datatypes. The bounds, contents and packed bytes of random ones are noted, and so compared between the libraries. */
#include "../check.h"

enum { ROOM = 1 << 20 };
static unsigned char memory[2 * ROOM], spread[2 * ROOM], expected[2 * ROOM], packed[ROOM];

static void note_bounds(MPI_Datatype type) {
    MPI_Count bytes, lower, extent, true_lower, true_extent;
    char name[MPI_MAX_OBJECT_NAME];
    int len;
    MPI_Type_size_c(type, &bytes);
    MPI_Type_get_extent_c(type, &lower, &extent);
    MPI_Type_get_true_extent_x(type, &true_lower, &true_extent);
    MPI_Type_get_name(type, name, &len);
    note("'%s' of %ld in %ld+%ld, truly %ld+%ld", name, bytes, lower, extent, true_lower, true_extent);
}

static void note_contents(MPI_Datatype type) {
    MPI_Count lens[4], counts[32];
    MPI_Aint addresses[8];
    MPI_Datatype types[8];
    int combiner, integers[32];
    MPI_Type_get_envelope_c(type, &lens[0], &lens[1], &lens[2], &lens[3], &combiner);
    if (combiner == MPI_COMBINER_NAMED) return note_bounds(type);
    MPI_Type_get_contents_c(type, lens[0], lens[1], lens[2], lens[3], integers, addresses, counts, types);
    note("combiner %d: %x %x %x", combiner, hash(integers, 4 * lens[0]), hash(addresses, 8 * lens[1]),
         hash(counts, 8 * lens[2]));
    FOR(i, lens[3]) {
        note_contents(types[i]);
        MPI_Type_get_envelope_c(types[i], &counts[0], &counts[1], &counts[2], &counts[3], &combiner);
        if (combiner != MPI_COMBINER_NAMED) MPI_Type_free(&types[i]);
    }
}

static void predefined(void) {
    const MPI_Datatype types[] = {
        MPI_AINT, MPI_COUNT, MPI_OFFSET, MPI_PACKED, MPI_SHORT, MPI_INT, MPI_LONG, MPI_UNSIGNED_SHORT, MPI_UNSIGNED,
        MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_FLOAT, MPI_CXX_FLOAT_COMPLEX, MPI_DOUBLE, MPI_C_DOUBLE_COMPLEX,
        MPI_CXX_DOUBLE_COMPLEX, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX, MPI_FLOAT_INT,
        MPI_DOUBLE_INT, MPI_LONG_INT, MPI_2INT, MPI_SHORT_INT, MPI_LONG_DOUBLE_INT, MPI_C_BOOL, MPI_CXX_BOOL, MPI_WCHAR,
        MPI_INT8_T, MPI_UINT8_T, MPI_CHAR, MPI_SIGNED_CHAR, MPI_UNSIGNED_CHAR, MPI_BYTE, MPI_INT16_T, MPI_UINT16_T,
        MPI_INT32_T, MPI_UINT32_T, MPI_INT64_T, MPI_UINT64_T, MPI_LONG_LONG, MPI_C_FLOAT_COMPLEX,
    };
    FOR(i, LEN(types)) note_bounds(types[i]);
    MPI_Datatype pair;
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair);
    CHECK(pair == MPI_DOUBLE_INT);
}

/* What the latest random datatype is made of. */
static MPI_Datatype basic;

/* A datatype nested `depth` deep whose blocks do not overlap, so that it can be received. */
static MPI_Datatype random_type(int depth) {
    const MPI_Datatype basics[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_SHORT_INT, MPI_DOUBLE_INT};
    if (depth == 0) return basic = basics[below(LEN(basics))];
    MPI_Datatype old = random_type(depth - 1), type;
    MPI_Aint lower, extent;
    MPI_Type_get_extent(old, &lower, &extent);
    int count = 1 + below(3), len = 1 + below(3), stride = (len + below(3)) * (below(4) ? 1 : -1);
    int lens[] = {len, below(len + 1), 1}, places[] = {stride, -stride, 0};
    int sizes[] = {2 + below(4), 3 + below(3)}, subsizes[] = {1 + below(2), 2}, starts[] = {0, below(2)};
    int order = below(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, grid[] = {1 + below(2), 2};
    int ways[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK}, blocks[] = {1, MPI_DISTRIBUTE_DFLT_DARG};
    MPI_Aint offsets[] = {stride * extent, -stride * extent, 0};
    MPI_Count large_lens[] = {len, 1, 1}, large_places[] = {stride, -stride, 0};
    switch (below(13)) {
    case 0: MPI_Type_contiguous(count, old, &type); break;
    case 1: MPI_Type_vector(count, len, stride, old, &type); break;
    case 2: MPI_Type_create_hvector(count, len, offsets[0], old, &type); break;
    case 3: MPI_Type_indexed(count, lens, places, old, &type); break;
    case 4: MPI_Type_create_hindexed(count, lens, offsets, old, &type); break;
    case 5: MPI_Type_create_indexed_block(count, len, places, old, &type); break;
    case 6: MPI_Type_create_hindexed_block(count, len, offsets, old, &type); break;
    case 7: MPI_Type_create_struct(count, lens, offsets, (MPI_Datatype[]){old, old, old}, &type); break;
    case 8: MPI_Type_create_resized(old, lower - 8 * below(2), extent + 8 + 8 * below(2), &type); break;
    case 9: MPI_Type_create_subarray(2, sizes, subsizes, starts, order, old, &type); break;
    case 10: MPI_Type_create_darray(2 * grid[0], below(2 * grid[0]), 2, sizes, ways, blocks, grid, order, old, &type); break;
    case 11: MPI_Type_indexed_c(count, large_lens, large_places, old, &type); break;
    default: MPI_Type_dup(old, &type);
    }
    if (depth > 1) MPI_Type_free(&old);
    return type;
}

static void random_types(void) {
    FOR(i, LEN(memory)) memory[i] = 1 + below(255);
    FOR(round, 300) {
        MPI_Datatype type = random_type(1 + round % 3);
        MPI_Status status;
        int count = 1 + below(3), len = 0, position = 0, bound, elements;
        MPI_Type_commit(&type);
        note_bounds(type);
        note_contents(type);
        MPI_Pack(memory + ROOM, count, type, packed, ROOM, &len, WORLD);
        MPI_Pack_size(count, type, WORLD, &bound);
        CHECK(len <= bound);

        memset(spread, 0, sizeof spread), memset(expected, 0, sizeof expected);
        MPI_Unpack(packed, len, &position, expected + ROOM, count, type, WORLD);
        MPI_Sendrecv(memory + ROOM, count, type, right, 0, spread + ROOM, count, type, left, 0, WORLD, &status);
        CHECK(position == len && count_of(&status, type) == count && !memcmp(spread, expected, sizeof spread));
        /* MPICH cannot count the elements of a datatype that is made of pairs. */
        MPI_Get_elements(&status, basic == MPI_SHORT_INT || basic == MPI_DOUBLE_INT ? MPI_BYTE : type, &elements);
        note("%d of them: %d elements, packed %x", count, elements, hash(packed, len));
        MPI_Type_free(&type);
    }
}

static void a_struct_at_absolute_addresses(void) {
    struct particle { char kind; double mass; short spin[3]; } in[2] = {0};
    static double mass = 2.5;
    char kind = 'e';
    short spin[] = {rank, 2, 3};
    int lens[] = {1, 1, 3}, elements;
    MPI_Aint fields[] = {0, offsetof(struct particle, mass), offsetof(struct particle, spin)}, places[3], lower, extent;
    MPI_Datatype members[] = {MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, particle, scattered;
    MPI_Status status;
    MPI_Get_address(&kind, &places[0]), MPI_Get_address(&mass, &places[1]), MPI_Get_address(spin, &places[2]);
    MPI_Type_create_struct(3, lens, fields, members, &particle), MPI_Type_commit(&particle);
    MPI_Type_create_struct(3, lens, places, members, &scattered), MPI_Type_commit(&scattered);
    MPI_Type_get_extent(particle, &lower, &extent);
    CHECK(lower == 0 && extent == sizeof *in);
    MPI_Sendrecv(MPI_BOTTOM, 1, scattered, right, 0, in, 2, particle, left, 0, WORLD, &status);
    CHECK(in[0].kind == 'e' && in[0].mass == 2.5 && in[0].spin[0] == left && in[0].spin[2] == 3 && !in[1].kind);

    MPI_Sendrecv(&kind, 1, MPI_CHAR, right, 0, in + 1, 1, particle, left, 0, WORLD, &status);
    MPI_Get_elements(&status, particle, &elements);
    CHECK(elements == 1 && count_of(&status, particle) == MPI_UNDEFINED && in[1].kind == 'e' && in[1].mass == 0);
    MPI_Type_free(&particle), MPI_Type_free(&scattered);
}

static void a_large_transpose(void) {
    enum { SIDE = 600 };
    static int matrix[SIDE][SIDE], turned[SIDE][SIDE];
    MPI_Datatype column, columns;
    FOR(i, SIDE) FOR(j, SIDE) matrix[i][j] = i * SIDE + j + rank;
    MPI_Type_vector(SIDE, 1, SIDE, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, sizeof(int), &columns), MPI_Type_commit(&columns);
    MPI_Sendrecv(matrix, SIDE, columns, right, 0, turned, SIDE * SIDE, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    FOR(i, SIDE) FOR(j, SIDE) CHECK(turned[j][i] == i * SIDE + j + left);
    MPI_Sendrecv(turned, SIDE * SIDE, MPI_INT, right, 0, matrix, SIDE, columns, left, 0, WORLD, MPI_STATUS_IGNORE);
    FOR(i, SIDE) FOR(j, SIDE) CHECK(matrix[i][j] == i * SIDE + j + (left + size - 1) % size);
    MPI_Type_free(&column), MPI_Type_free(&columns);
}

static void cyclic_blocks_that_do_not_divide(void) {
    int numbers[11], taken[11], len = 0;
    MPI_Datatype type;
    FOR(i, 11) numbers[i] = i;
    MPI_Type_create_darray(2, 1, 1, (int[]){11}, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){3}, (int[]){2}, MPI_ORDER_C,
                           MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Pack(numbers, 1, type, taken, sizeof taken, &len, WORLD);
    CHECK(len == 20 && !memcmp(taken, (int[]){3, 4, 5, 9, 10}, len));
    MPI_Type_free(&type);
}

static void external32(void) {
    double real = -1.5, again = 0;
    short shorts[] = {0x0102, 0x0304};
    long negative = -2, back = 0;
    MPI_Aint end = 0, position = 0, len;
    MPI_Pack_external("external32", &real, 1, MPI_DOUBLE, packed, ROOM, &end);
    MPI_Pack_external("external32", &negative, 1, MPI_LONG, packed, ROOM, &end);
    MPI_Pack_external("external32", shorts, 2, MPI_SHORT, packed, ROOM, &end);
    MPI_Pack_external_size("external32", 3, MPI_LONG, &len);
    CHECK(len == 12 && end == 16 && !memcmp(packed, "\xbf\xf8\0\0\0\0\0\0\xff\xff\xff\xfe\1\2\3\4", 16));
    MPI_Unpack_external("external32", packed, end, &position, &again, 1, MPI_DOUBLE);
    MPI_Unpack_external("external32", packed, end, &position, &back, 1, MPI_LONG);
    CHECK(again == -1.5 && back == -2);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    RUN(predefined);
    RUN(random_types);
    RUN(a_struct_at_absolute_addresses);
    RUN(a_large_transpose);
    RUN(cyclic_blocks_that_do_not_divide);
    RUN(external32);
    MPI_Finalize();
}
