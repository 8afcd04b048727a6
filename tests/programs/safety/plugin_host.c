/* Opens each plug-in that its arguments name, and calls its `run`. The words before a path say how:
 * lazy, global, deep; quiet, to call nothing; close, to close it afterwards. With -DWITH_MPI the
 * host starts MPI itself. */
#include "../common.h"

#include <dlfcn.h>

#ifdef WITH_MPI
#include <mpi.h>
#endif

static void use(const char *path, const char *how)
{
    int flags = (strstr(how, "lazy") ? RTLD_LAZY : RTLD_NOW) |
                (strstr(how, "global") ? RTLD_GLOBAL : 0) |
                (strstr(how, "deep") ? RTLD_DEEPBIND : 0);
    void *plugin = dlopen(path, flags);
    if (!plugin) {
        puts("refused");
        return;
    }
    if (!strstr(how, "quiet"))
        ((void (*)(void))dlsym(plugin, "run"))();
    if (strstr(how, "close"))
        CHECK(dlclose(plugin) == 0);
}

int main(int argc, char **argv)
{
#ifdef WITH_MPI
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
#endif
    for (int i = 1; i + 1 < argc; i += 2)
        use(argv[i + 1], argv[i]);
    printf("the host %s MPI\n", dlsym(RTLD_DEFAULT, "MPI_Init") ? "sees" : "does not see");
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
