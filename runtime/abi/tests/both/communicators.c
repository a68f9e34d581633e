/* Groups, communicators, attributes, names and Cartesian topologies. */
#include "../check.h"

static MPI_Group everyone;

static void note_group(const char *name, MPI_Group group) {
    int count, own, ranks[16], members[16];
    MPI_Group_size(group, &count), MPI_Group_rank(group, &own);
    FOR(i, count) ranks[i] = i;
    MPI_Group_translate_ranks(group, count, ranks, everyone, members);
    CHECK(own == MPI_UNDEFINED || members[own] == rank);
    note("%s: %d members, %x, own rank %d", name, count, hash(members, count * sizeof(int)), own);
}

/* Checks this rank's place in a communicator and the sum of its members' ranks in the world, and frees it. */
static void holds(MPI_Comm comm, int expected_rank, int expected_sum) {
    int own, sum;
    MPI_Comm_rank(comm, &own);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(own == expected_rank && sum == expected_sum);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
}

static int sum_of_every(int step, int first) {
    return first < size ? first + sum_of_every(step, first + step) : 0;
}

static void groups(void) {
    MPI_Group backwards, even, odd, ends, result;
    int likeness;
    MPI_Group_range_incl(everyone, 1, (int[][3]){{size - 1, 0, -1}}, &backwards), note_group("backwards", backwards);
    MPI_Group_range_incl(everyone, 1, (int[][3]){{0, size - 1, 2}}, &even), note_group("even", even);
    MPI_Group_range_excl(everyone, 1, (int[][3]){{0, size - 1, 2}}, &odd), note_group("odd", odd);
    MPI_Group_incl(everyone, size > 1 ? 2 : 1, (int[]){size - 1, 0}, &ends), note_group("ends", ends);
    MPI_Group_excl(backwards, 1, (int[]){0}, &result), note_group("all but the last", result);
    MPI_Group_union(odd, ends, &result), note_group("union", result);
    MPI_Group_intersection(backwards, even, &result), note_group("intersection", result);
    MPI_Group_difference(backwards, odd, &result), note_group("difference", result);
    MPI_Group_intersection(odd, even, &result);
    MPI_Group_compare(result, MPI_GROUP_EMPTY, &likeness);
    CHECK(likeness == MPI_IDENT);
    MPI_Group_free(&result);
    MPI_Group_compare(everyone, backwards, &likeness);
    CHECK(likeness == (size > 1 ? MPI_SIMILAR : MPI_IDENT) && result == MPI_GROUP_NULL);
}

static void constructors(void) {
    MPI_Comm comm;
    MPI_Group alike;
    MPI_Request request;
    int total = sum_of_every(1, 0), parity = rank % 2, likeness;
    MPI_Comm_split(WORLD, parity, -rank, &comm);
    holds(comm, (size - 1 - rank) / 2, sum_of_every(2, parity));
    MPI_Comm_split(WORLD, rank ? 7 : MPI_UNDEFINED, 0, &comm);
    if (rank) holds(comm, rank - 1, total);
    else CHECK(comm == MPI_COMM_NULL);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &comm);
    holds(comm, size - 1 - rank, total);
    MPI_Group_range_incl(everyone, 1, (int[][3]){{parity, size - 1, 2}}, &alike);
    MPI_Comm_create(WORLD, alike, &comm);
    holds(comm, rank / 2, sum_of_every(2, parity));
    if (parity) MPI_Comm_create_group(WORLD, alike, 5, &comm), holds(comm, rank / 2, sum_of_every(2, 1));
    MPI_Comm_idup(WORLD, &comm, &request);
    MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_compare(WORLD, comm, &likeness);
    CHECK(likeness == MPI_CONGRUENT);
    holds(comm, rank, total);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    holds(comm, 0, rank);
}

static void messages_stay_in_their_communicator(void) {
    MPI_Comm backwards;
    MPI_Request requests[2];
    MPI_Status status;
    int value;
    MPI_Comm_split(WORLD, 0, -rank, &backwards);
    MPI_Isend(&size, 1, MPI_INT, right, 0, WORLD, &requests[0]);
    MPI_Isend(&rank, 1, MPI_INT, size - 1 - right, 0, backwards, &requests[1]);
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, backwards, &status);
    CHECK(value == left && status.MPI_SOURCE == size - 1 - left);
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    CHECK(value == size);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&backwards);
}

static int add_one(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag) {
    *(intptr_t *)out = (intptr_t)in + 1, *flag = 1;
    return MPI_SUCCESS;
}

static int tally(MPI_Comm comm, int key, void *value, void *state) {
    *(intptr_t *)state += (intptr_t)value;
    return MPI_SUCCESS;
}

static void attributes_and_names(void) {
    MPI_Comm comm, copy;
    MPI_Datatype type, twin;
    intptr_t deleted = 0, value;
    char name[MPI_MAX_OBJECT_NAME];
    int keys[3], found, len;
    MPI_Comm_create_keyval(add_one, tally, &keys[0], &deleted);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, tally, &keys[1], &deleted);
    MPI_Keyval_create(MPI_NULL_COPY_FN, tally, &keys[2], &deleted);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, keys[0], (void *)1);
    FOR(i, 3) MPI_Comm_set_attr(comm, keys[i], (void *)(intptr_t)(10 << i));
    CHECK(deleted == 1);
    MPI_Comm_set_name(comm, "the solver's");
    MPI_Comm_dup(comm, &copy);
    FOR(i, 3) MPI_Attr_get(copy, keys[i], &value, &found), note("copied: %ld", found ? value : -1);
    MPI_Comm_delete_attr(comm, keys[2]);
    int freed_twice = keys[0];
    FOR(i, 3) MPI_Comm_free_keyval(&keys[i]);
    MPI_Comm_free_keyval(&freed_twice);
    CHECK(deleted == 41 && keys[0] == MPI_KEYVAL_INVALID);
    MPI_Comm named[] = {WORLD, MPI_COMM_SELF, comm, copy};
    FOR(i, 4) MPI_Comm_get_name(named[i], name, &len), note("'%s' %d", name, len);
    MPI_Comm_free(&comm), MPI_Comm_free(&copy);
    CHECK(deleted == 41 + 30 + 31);

    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, keys, NULL);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_attr(type, keys[0], (void *)9);
    MPI_Type_dup(type, &twin);
    MPI_Type_get_attr(twin, keys[0], &value, &found);
    CHECK(found && value == 9);
    MPI_Type_free(&type), MPI_Type_free(&twin), MPI_Type_free_keyval(keys);
}

static void cartesian(void) {
    MPI_Comm grid, copy, row;
    int sides[3] = {0, 3, 0}, periodic[2], at[2], kind, from, to, again;
    MPI_Dims_create(72, 3, sides);
    CHECK(sides[0] == 6 && sides[1] == 3 && sides[2] == 4);
    MPI_Topo_test(WORLD, &kind);
    CHECK(kind == MPI_UNDEFINED);

    int width = size > 1 ? 2 : 1, height = size / width;
    MPI_Cart_create(WORLD, 2, (int[]){height, width}, (int[]){0, 1}, 0, &grid);
    if (rank >= height * width) {
        CHECK(grid == MPI_COMM_NULL);
        return;
    }
    MPI_Comm_dup(grid, &copy);
    MPI_Topo_test(copy, &kind);
    MPI_Cart_get(copy, 2, sides, periodic, at);
    CHECK(kind == MPI_CART && sides[0] == height && !periodic[0] && periodic[1]);
    CHECK(at[0] == rank / width && at[1] == rank % width);
    MPI_Cart_rank(grid, (int[]){at[0], at[1] - 3 * width}, &again);
    CHECK(again == rank);
    MPI_Cart_shift(grid, 0, 1, &from, &to);
    CHECK(from == (at[0] ? rank - width : MPI_PROC_NULL) && to == (at[0] < height - 1 ? rank + width : MPI_PROC_NULL));
    MPI_Cart_sub(grid, (int[]){0, 1}, &row);
    MPI_Cartdim_get(row, &kind);
    CHECK(kind == 1);
    holds(row, at[1], width == 1 ? rank : 4 * at[0] + 1);
    MPI_Comm_free(&grid), MPI_Comm_free(&copy);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    MPI_Comm_group(WORLD, &everyone);
    RUN(groups);
    RUN(constructors);
    RUN(messages_stay_in_their_communicator);
    RUN(attributes_and_names);
    RUN(cartesian);
    MPI_Finalize();
}
