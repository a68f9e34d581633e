/* Starting and ending, queries, memory, info objects and the profiling interface. */
#include "../check.h"
#include <unistd.h>

static int barriers, farewells;

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

static void profiling(void) {
    int before = barriers;
    MPI_Barrier(WORLD);
    PMPI_Barrier(WORLD);
    CHECK(barriers == before + 1 && MPI_Pcontrol(1, "ignored") == MPI_SUCCESS);
}

static void queries(void) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, len, flag;
    MPI_Get_version(&major, &minor);
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
    MPI_Get_library_version(text, &len);
    CHECK(len > 0 && len == (int)strlen(text) && strstr(text, getenv("LIBRARY")));
    MPI_Get_processor_name(text, &len);
    note("%s %d", text, len);
    MPI_Is_thread_main(&flag);
    CHECK(flag);
    MPI_Query_thread(&flag);
    CHECK(flag >= MPI_THREAD_FUNNELED);

    MPI_Info abi;
    MPI_Abi_get_info(&abi);
    MPI_Info_get(abi, "mpi_count_size", 9, text, &flag);
    CHECK(flag && atoi(text) == sizeof(MPI_Count));
    MPI_Info_free(&abi);

    double before = MPI_Wtime();
    usleep(20000);
    CHECK(MPI_Wtime() - before >= 0.02 && MPI_Wtick() > 0 && MPI_Wtick() < 0.02);
}

static void memory(void) {
    double *values;
    MPI_Aint first, last;
    MPI_Alloc_mem(100 * sizeof *values, MPI_INFO_NULL, &values);
    FOR(i, 100) values[i] = i;
    MPI_Get_address(values, &first);
    MPI_Get_address(values + 99, &last);
    CHECK(MPI_Aint_diff(last, first) == 99 * 8 && MPI_Aint_add(first, 99 * 8) == last);
    MPI_Free_mem(values);
}

static void info(void) {
    MPI_Info original, copy;
    char text[MPI_MAX_INFO_VAL];
    int count, len, flag;
    MPI_Info_create(&original);
    MPI_Info_set(original, "zebra", "striped");
    MPI_Info_set(original, "ant", "small");
    MPI_Info_set(original, "zebra", "in stripes");
    MPI_Info_dup(original, &copy);
    MPI_Info_delete(original, "zebra");
    MPI_Info_get_nkeys(original, &count);
    CHECK(count == 1);
    MPI_Info_free(&original);
    CHECK(original == MPI_INFO_NULL && MPI_Info_fromint(MPI_Info_toint(copy)) == copy);

    MPI_Info_get_nkeys(copy, &count);
    FOR(i, count) {
        MPI_Info_get_nthkey(copy, i, text);
        MPI_Info_get_valuelen(copy, text, &len, &flag);
        note("%s: %d", text, len);
    }
    len = 4;
    MPI_Info_get_string(copy, "zebra", &len, text, &flag);
    CHECK(flag && len == 11 && !strcmp(text, "in "));
    len = 0;
    MPI_Info_get_string(copy, "ant", &len, NULL, &flag);
    CHECK(flag && len == 6);
    MPI_Info_get_string(copy, "Ant", &len, text, &flag);
    CHECK(!flag && len == 6);
    MPI_Info_free(&copy);
    MPI_Info_get(MPI_INFO_ENV, "no such key", 9, text, &flag);
    CHECK(!flag && MPI_Comm_toint(WORLD) == (int)(intptr_t)WORLD);
}

/* Libraries clean up in such a function, and may still communicate. */
static int farewell(MPI_Comm comm, int key, void *value, void *state) {
    int finalized;
    MPI_Finalized(&finalized);
    CHECK(!finalized && comm == MPI_COMM_SELF);
    farewells = farewells * 10 + (int)(intptr_t)value;
    return MPI_Barrier(WORLD);
}

int main(void) {
    int flag, key;
    MPI_Initialized(&flag);
    CHECK(!flag);
    start(MPI_THREAD_FUNNELED);
    RUN(profiling);
    RUN(queries);
    RUN(memory);
    RUN(info);
    for (intptr_t i = 1; i <= 3; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, farewell, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)i);
        MPI_Comm_free_keyval(&key);
    }
    MPI_Finalize();
    CHECK(farewells == 321);
    MPI_Initialized(&flag);
    CHECK(flag);
    MPI_Finalized(&flag);
    CHECK(flag);
}
