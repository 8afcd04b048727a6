/* Finds the C library's functions behind libhprof's, in the loaded objects' own symbol tables.
 *
 * dlsym will not do for functions such as pthread_mutex_lock and write. It may allocate, while the
 * allocator is the caller; it takes the loader's lock, also in a signal handler; and it clears the
 * program's dlerror. The search here ends in libc at the latest, so it reads only objects that were
 * loaded at the start, which never change. */
#include "runtime/probe/dynsym.h"
#include "runtime/probe/probe.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

#pragma weak _r_debug /* musl has none */

void *hp_probe_find_next(const char *name, const char *version)
{
    if (!&_r_debug)
        return dlsym(RTLD_NEXT, name);
    const struct link_map *object = _r_debug.r_map;
    while (object && object->l_ld != _DYNAMIC)
        object = object->l_next;
    while (object && (object = object->l_next)) {
        struct hp_dynsym table;
        hp_dynsym_init(&table, object->l_addr, object->l_ld);
        uint32_t index = hp_dynsym_find(&table, name, version);
        if (index)
            return hp_dynsym_function(&table, index);
    }
    bool is_exact = version && strcmp(version, HP_ANY_GLIBC) != 0;
    return is_exact ? dlvsym(RTLD_NEXT, name, version) : dlsym(RTLD_NEXT, name);
}

/* For finding a function in libraries that dlopen has loaded. */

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
