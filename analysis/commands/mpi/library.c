#include "analysis/commands/mpi/library.h"

#include "runtime/base/error.h"
#include "runtime/base/memory.h"

#include <dlfcn.h>
#include <stdlib.h>

static void *open_library(void)
{
    static const char *const names[] = {HP_MPI_LIBRARIES};
    /* A parallel HDF5 may have brought another MPI, which must not get this one's own calls. */
    int scope = dlsym(RTLD_DEFAULT, "PMPI_Init") ? RTLD_DEEPBIND : RTLD_GLOBAL;
    char *first_error = NULL;
    for (size_t i = 0; i < HP_COUNT_OF(names); i++) {
        void *library = dlopen(names[i], RTLD_LAZY | scope);
        if (library) {
            free(first_error);
            return library;
        }
        if (!first_error)
            first_error = hp_format("%s", dlerror());
    }
    hp_say("hprof-merge-mpi",
           "cannot load MPI: %s; load its module, or add its folder to LD_LIBRARY_PATH",
           first_error);
    exit(HP_EXIT_FAILURE);
}

void *hp_mpi_function(const char *name)
{
    static void *library;
    if (!library)
        library = open_library();
    void *function = dlsym(library, name);
    if (function)
        return function;
    hp_say("hprof-merge-mpi", "%s; load a library with MPI 3 or later, or use hprof-merge",
           dlerror());
    exit(HP_EXIT_FAILURE);
}
