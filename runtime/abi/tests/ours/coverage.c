/* Calls each function named in the arguments with zeros, and prints whether it is supported.
 *
 * An argument is NAME:POSITION, where the position is that of a communicator to pass, or -1. */
#define _GNU_SOURCE
#include "../check.h"
#include <dlfcn.h>

typedef int Function(long, long, long, long, long, long, long, long, long, long, long, long, long);

static MPI_Comm raised_on;

static void remember(MPI_Comm *comm, int *code, ...) { raised_on = *comm; }

static int supported(const char *symbol, int position, MPI_Comm comm) {
    Function *function = (Function *)dlsym(RTLD_DEFAULT, symbol);
    const char *name = strstr(symbol, "MPI_");
    if (!function) fprintf(stderr, "%s is missing\n", symbol), exit(1);
    if (!strcmp(name, "MPI_Abort") || !strcmp(name, "MPI_Finalize")) return 1;

    long a[13] = {0};
    if (position >= 0) a[position] = (long)comm;
    raised_on = MPI_COMM_NULL;
    int code = function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]), len;
    if (raised_on == MPI_COMM_NULL || code == MPI_SUCCESS) return 1;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &len);
    if (code == MPI_ERR_INTERN || strncmp(text, name, strlen(name)) || raised_on != (position < 0 ? MPI_COMM_SELF : comm))
        fprintf(stderr, "%s raised the wrong error, or on the wrong communicator: %s\n", symbol, text), exit(1);
    return code != MPI_ERR_UNSUPPORTED_OPERATION;
}

int main(int argc, char **argv) {
    MPI_Errhandler handler;
    MPI_Comm comm;
    start(MPI_THREAD_SINGLE);
    MPI_Comm_create_errhandler(remember, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 0, comm); /* For MPI_Probe to find. */
    for (int i = 1; i < argc; i++) {
        char profiled[100] = "P";
        int position;
        CHECK(sscanf(argv[i], "%98[^:]:%d", profiled + 1, &position) == 2);
        int result = supported(profiled + 1, position, comm);
        CHECK(supported(profiled, position, comm) == result);
        note("%s %s", result ? "supported" : "unsupported", profiled + 1);
    }
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Finalize();
}
