/* Part of libhprof. Open MPI's Fortran bindings create error handlers without calling the C
 * function of that name, so the call is recorded at the function that both end in. Its parameters
 * are the same from Open MPI 3 to 5. */
#include "mpiwrap/exports.h"
#include "runtime/probe/api.h"
#include "runtime/probe/thread_buffer.h"

#include <dlfcn.h>

typedef void *create_function(unsigned object_type, void *handler, unsigned language);

HP_EXPORT create_function ompi_errhandler_create;

/* What the loader would have chosen for this caller, which may be a plug-in with an MPI of its own.
 * The call is too rare for the answer to be worth keeping. */
static create_function *find_real(const void *caller)
{
    static const char name[] = "ompi_errhandler_create";
    void *real = dlsym(RTLD_NEXT, name);
    Dl_info object;
    if (!real && dladdr(caller, &object)) {
        void *handle = dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        real = handle ? dlsym(handle, name) : NULL;
        if (handle)
            dlclose(handle);
    }
    /* A tail call leaves a caller that need not depend on the library. */
    return real && real != ompi_errhandler_create ? real : hp_symbol_find(name);
}

static bool traces_mpi(void)
{
    uint32_t tracing = HP_SETUP_RECORDS | HP_SETUP_TRACES_MPI;
    return (hp_setup.flags & tracing) == tracing && hp_mpi_library.has_open_mpi_symbols &&
           hp_mpi_export_find("MPI_Init")->wrapper;
}

void *ompi_errhandler_create(unsigned object_type, void *handler, unsigned language)
{
    /* By Open MPI's ompi_errhandler_type_t, less one. */
    static const struct hp_callee callees[] = {
        {.name = "MPI_Comm_create_errhandler", .kind = HP_FRAME_MPI},
        {.name = "MPI_Win_create_errhandler", .kind = HP_FRAME_MPI},
        {.name = "MPI_File_create_errhandler", .kind = HP_FRAME_MPI}};
    struct hp_call_site site = HP_CALL_SITE();
    create_function *real = find_real(site.return_address);
    bool is_recorded = object_type - 1 < sizeof callees / sizeof *callees && traces_mpi();
    struct hp_thread *thread = is_recorded ? hp_api->enter(&callees[object_type - 1], site) : NULL;
    void *result = real ? real(object_type, handler, language) : NULL;
    if (thread)
        hp_api->leave(thread);
    return result;
}
