/* A message whose count does not fit an int, from the first rank to the last. */
#include "../check.h"

static void a_message_past_two_gibibytes(void) {
    const MPI_Count count = (1LL << 31) + 5;
    char *buffer = calloc(count, 1);
    MPI_Datatype whole;
    MPI_Status status;
    MPI_Count received;
    int bytes;
    MPI_Type_contiguous_c(count, MPI_CHAR, &whole), MPI_Type_commit(&whole);
    MPI_Type_size(whole, &bytes);
    CHECK(bytes == MPI_UNDEFINED);
    if (rank == 0) {
        buffer[0] = 1, buffer[count - 1] = 2;
        MPI_Send_c(buffer, count, MPI_CHAR, size - 1, 0, WORLD);
    } else if (rank == size - 1) {
        MPI_Recv(buffer, 1, whole, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_CHAR, &received);
        CHECK(received == count && count_of(&status, MPI_CHAR) == MPI_UNDEFINED && count_of(&status, whole) == 1);
        CHECK(buffer[0] == 1 && buffer[count - 1] == 2);
    }
    MPI_Type_free(&whole);
    free(buffer);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    CHECK(size > 1);
    RUN(a_message_past_two_gibibytes);
    MPI_Finalize();
}
