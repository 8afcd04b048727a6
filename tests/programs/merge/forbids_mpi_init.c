/* A library to preload. It aborts any of hprof's own programs that starts MPI. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void *next(const char *name)
{
    if (strncmp(program_invocation_short_name, "hprof-", strlen("hprof-")) == 0)
        abort();
    return dlsym(RTLD_NEXT, name);
}

int MPI_Init(int *argc, char ***argv)
{
    __typeof__(MPI_Init) *real = next("MPI_Init");
    return real(argc, argv);
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    __typeof__(MPI_Init_thread) *real = next("MPI_Init_thread");
    return real(argc, argv, required, provided);
}
