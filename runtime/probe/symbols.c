/* Finds the functions that libhprof stands in front of. */
#include "runtime/probe/probe.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

struct nth_object {
    int index;
    char path[PATH_MAX];
};

static int copy_nth_path(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct nth_object *wanted = argument;
    return wanted->index-- == 0 && snprintf(wanted->path, PATH_MAX, "%s", object->dlpi_name) >= 0;
}

static bool is_own(void *address)
{
    Dl_info theirs, ours;
    return dladdr(address, &theirs) && dladdr(&hp_setup, &ours) &&
           theirs.dli_fbase == ours.dli_fbase;
}

/* RTLD_NEXT misses a library that was opened with RTLD_LOCAL, as Python opens them. dlopen must not
 * be called from within dl_iterate_phdr, hence a walk for each object. */
void *hp_symbol_find(const char *symbol)
{
    void *address = dlsym(RTLD_NEXT, symbol);
    for (int index = 1; !address; index++) {
        struct nth_object object = {.index = index};
        if (!dl_iterate_phdr(copy_nth_path, &object))
            break;
        void *handle = *object.path ? dlopen(object.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        address = handle ? dlsym(handle, symbol) : NULL;
        if (address && is_own(address))
            address = NULL;
        if (handle && !address) /* whatever holds it stays loaded from now on */
            dlclose(handle);
    }
    return address;
}
