/* Finds the C library's functions behind libhprof's, in the loaded objects' own symbol tables.
 *
 * dlsym will not do for functions such as pthread_mutex_lock and write. It may allocate, while the
 * allocator is the caller; it takes the loader's lock, also in a signal handler; and it clears the
 * program's dlerror. The search here ends in libc at the latest, so it reads only objects that were
 * loaded at the start, which never change. */
#include "runtime/probe/dynsym.h"
#include "runtime/probe/probe.h"

#include <dlfcn.h>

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
        if (index && ELF64_ST_TYPE(table.symbols[index].st_info) == STT_GNU_IFUNC)
            break;
        if (index)
            return hp_dynsym_address(&table, index);
    }
    bool is_exact = version && strcmp(version, HP_ANY_GLIBC) != 0;
    return is_exact ? dlvsym(RTLD_NEXT, name, version) : dlsym(RTLD_NEXT, name);
}
