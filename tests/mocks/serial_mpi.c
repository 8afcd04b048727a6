/* A mock of the serial MPI stubs that solvers come with. It needs no C library. With
 * -DPROFILING it has the PMPI_ names too; with -DLOOKS_UP it uses dlsym and holds its functions'
 * names, as a tool does. With -DUSER, code that calls it: a plug-in for plugin_host.c, or with
 * -DPROGRAM too, a program. */
enum {
    SERIAL_WORLD = 7 /* a real MPI refuses this handle */
};

#ifdef USER
int MPI_Init(int *argc, char ***argv), MPI_Finalize(void);
int MPI_Comm_size(int comm, int *size), MPI_Barrier(int comm);

void run(void)
{
    int size = 0;
    if (MPI_Init(0, 0) || MPI_Comm_size(SERIAL_WORLD, &size) || MPI_Barrier(SERIAL_WORLD) ||
        MPI_Finalize() || size != 1)
        __builtin_trap();
}

#ifdef PROGRAM
int main(void)
{
    run();
}
#endif
#else
#ifdef PROFILING
#define DEFINE(name, ...)                                                                          \
    int P##name(__VA_ARGS__) __attribute__((alias(#name)));                                        \
    int name(__VA_ARGS__)
#else
#define DEFINE(name, ...) int name(__VA_ARGS__)
#endif

DEFINE(MPI_Init, int *argc, char ***argv)
{
    return argc || argv;
}

DEFINE(MPI_Finalize, void)
{
    return 0;
}

DEFINE(MPI_Comm_size, int comm, int *size)
{
    *size = 1;
    return comm != SERIAL_WORLD;
}

DEFINE(MPI_Barrier, int comm)
{
    return comm != SERIAL_WORLD;
}

#ifdef LOOKS_UP
#include <dlfcn.h>

void *find_function(int number)
{
    static const char *const names[] = {"MPI_Init", "MPI_Finalize", "MPI_Comm_size", "MPI_Barrier"};
    return dlsym(RTLD_DEFAULT, names[number]);
}
#endif
#endif
