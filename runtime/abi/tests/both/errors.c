/* Bad arguments, truncation, handlers, and the program's own error codes. */
#include "../check.h"

static int data[4];

static void bad_arguments(void) {
    MPI_Datatype type, constant = MPI_INT;
    MPI_Comm comm = WORLD;
    MPI_Group group, part;
    MPI_Info info;
    RAISES(MPI_ERR_COMM, MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL));
    RAISES(MPI_ERR_COUNT, MPI_Send(data, -1, MPI_INT, 0, 0, WORLD));
    RAISES(MPI_ERR_TYPE, MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD));
    RAISES(MPI_ERR_BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD));
    RAISES(MPI_ERR_RANK, MPI_Send(data, 1, MPI_INT, size, 0, WORLD));
    RAISES(MPI_ERR_RANK, MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD));
    RAISES(MPI_ERR_TAG, MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD));
    RAISES(MPI_ERR_RANK, MPI_Recv(data, 1, MPI_INT, -99, 0, WORLD, MPI_STATUS_IGNORE));
    RAISES(MPI_ERR_TAG, MPI_Recv(data, 1, MPI_INT, 0, -99, WORLD, MPI_STATUS_IGNORE));
    RAISES(MPI_ERR_ARG, MPI_Irecv(data, 1, MPI_INT, 0, 0, WORLD, NULL));
    RAISES(MPI_ERR_BUFFER, MPI_Bsend(data, 1, MPI_INT, 0, 0, WORLD));
    RAISES(MPI_ERR_ROOT, MPI_Bcast(data, 1, MPI_INT, size, WORLD));
    RAISES(MPI_ERR_OP, MPI_Allreduce(data, data + 2, 1, MPI_INT, MPI_OP_NULL, WORLD));
    RAISES(MPI_ERR_OP, MPI_Allreduce(data, data + 2, 1, MPI_DOUBLE, MPI_BAND, WORLD));
    RAISES(MPI_ERR_OP, MPI_Allreduce(data, data + 2, 1, MPI_INT, MPI_MINLOC, WORLD));
    RAISES(MPI_ERR_BUFFER, MPI_Allreduce(data, data, 1, MPI_INT, MPI_SUM, WORLD));
    RAISES(MPI_ERR_BUFFER, MPI_Alltoall(data, 1, MPI_CHAR, data, 1, MPI_CHAR, WORLD));
    RAISES(MPI_ERR_COMM, MPI_Comm_free(&comm));
    RAISES(MPI_ERR_TYPE, MPI_Type_free(&constant));
    RAISES(MPI_ERR_TOPOLOGY, MPI_Cartdim_get(WORLD, data));
    RAISES(MPI_ERR_DIMS, MPI_Dims_create(7, 2, (int[]){2, 0}));
    RAISES(MPI_ERR_KEYVAL, MPI_Comm_set_attr(WORLD, MPI_KEYVAL_INVALID, NULL));
    RAISES(MPI_ERR_COUNT, MPI_Type_contiguous(-1, MPI_INT, &type));
    MPI_Type_contiguous(2, MPI_INT, &type);
    RAISES(MPI_ERR_TYPE, MPI_Send(data, 1, type, 0, 0, WORLD));
    MPI_Type_free(&type);
    MPI_Comm_group(WORLD, &group);
    RAISES(MPI_ERR_RANK, MPI_Group_incl(group, 1, &size, &part));
    RAISES(MPI_ERR_GROUP, MPI_Group_size(MPI_GROUP_NULL, data));
    MPI_Info_create(&info);
    RAISES(MPI_ERR_INFO_NOKEY, MPI_Info_delete(info, "absent"));
    MPI_Info_free(&info);
}

static void truncation_stops_at_the_buffer(void) {
    for (int sent = 8; sent < 1 << 24; sent *= 16) FOR(late, 2) {
        char *out = memset(malloc(sent), 1, sent), *in = calloc(sent, 1);
        MPI_Request requests[2];
        MPI_Status statuses[2];
        if (!late) MPI_Irecv(in, sent / 2, MPI_CHAR, left, 3, WORLD, &requests[0]), MPI_Barrier(WORLD);
        MPI_Isend(out, sent, MPI_CHAR, right, 3, WORLD, &requests[1]);
        if (late) {
            MPI_Probe(left, 3, WORLD, MPI_STATUS_IGNORE);
            RAISES(MPI_ERR_TRUNCATE, MPI_Recv(in, sent / 2, MPI_CHAR, left, 3, WORLD, statuses));
        } else {
            RAISES(MPI_ERR_IN_STATUS, MPI_Waitall(1, requests, statuses));
            RAISES(MPI_ERR_TRUNCATE, statuses[0].MPI_ERROR);
        }
        CHECK(statuses[0].MPI_SOURCE == left && statuses[0].MPI_TAG == 3);
        CHECK(MPI_Wait(&requests[1], MPI_STATUS_IGNORE) == MPI_SUCCESS);
        for (int i = sent / 2; i < sent; i++) CHECK(in[i] == 0);
        free(out), free(in);
    }
}

static MPI_Comm raised_on;
static int raised;

static void remember(MPI_Comm *comm, int *code, ...) { raised_on = *comm, raised = *code; }

static void handlers(void) {
    MPI_Errhandler handler, found;
    MPI_Comm parent, child;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_create_errhandler(remember, &handler);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_split(parent, 0, 0, &child);
    MPI_Comm_get_errhandler(child, &found);
    CHECK(found == handler);
    MPI_Errhandler_free(&handler), MPI_Errhandler_free(&found);
    MPI_Send(data, 1, MPI_INT, size, 0, child);
    CHECK(raised_on == child && class_of(raised) == MPI_ERR_RANK && handler == MPI_ERRHANDLER_NULL);

    MPI_Irecv(data, 1, MPI_INT, left, 0, parent, &request);
    MPI_Send(data + 2, 2, MPI_INT, right, 0, parent);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(raised_on == parent && class_of(raised) == MPI_ERR_TRUNCATE);
    CHECK(MPI_Comm_call_errhandler(child, MPI_ERR_OTHER) == MPI_SUCCESS && raised == MPI_ERR_OTHER);
    MPI_Comm_free(&parent), MPI_Comm_free(&child);
}

static void codes(void) {
    char text[MPI_MAX_ERROR_STRING];
    int added, code, len, *last, found;
    FOR(known, MPI_ERR_ERRHANDLER + 1) CHECK(class_of(known) == known && !MPI_Error_string(known, text, &len) && len > 0);
    MPI_Add_error_class(&added);
    MPI_Add_error_code(added, &code);
    MPI_Add_error_string(code, "the mesh is torn");
    MPI_Error_string(code, text, &len);
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
    CHECK(class_of(code) == added && len == 16 && !strcmp(text, "the mesh is torn") && found && *last >= added);
    CHECK(!MPI_Remove_error_string(code) && !MPI_Remove_error_code(code) && !MPI_Remove_error_class(added));
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    return_errors();
    RUN(bad_arguments);
    RUN(truncation_stops_at_the_buffer);
    RUN(handlers);
    RUN(codes);
    MPI_Finalize();
}
