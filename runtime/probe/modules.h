/* The executable code of this process. Safe in a signal handler.
 *
 * The loader's own list is of no use there: dl_iterate_phdr takes a lock that the interrupted code
 * may hold. So modules are found in /proc/self/maps, when an address first falls into one. */
#ifndef HP_PROBE_MODULES_H
#define HP_PROBE_MODULES_H

#include "runtime/probe/probe.h"

struct hp_mapped_module {
    uintptr_t start, end;   /* of one executable mapping */
    uintptr_t bias;         /* an address less this is an ELF virtual address */
    uintptr_t unwind_table; /* .eh_frame_hdr, or 0 */
    const char *path;
    uint32_t number; /* from 1; 0 for code that is in no file */
    bool is_hprof, deleted;
    bool is_openmp; /* an OpenMP runtime whose regions are recorded */
    char build_id[HP_BUILD_ID_ROOM];
    /* To tell whether it is still there after a dlclose. */
    uintptr_t header;
    uint64_t fingerprint;
    _Atomic uint64_t last_check; /* twice the generation, plus 1 if it was there */
};

/* Changes whenever a library may have been unloaded. */
extern _Atomic uint32_t hp_module_generation;

/* The module that holds `address`, or NULL if it is not code. Modules are never freed. */
const struct hp_mapped_module *hp_module_find(uintptr_t address);

/* The same for code that is known to run, which is looked for however many searches have failed. */
const struct hp_mapped_module *hp_module_find_running(uintptr_t address);

const struct hp_mapped_module *hp_module_numbered(uint32_t number);

/* An address in a module with a number, as a frame of a stack. */
static inline uint64_t hp_module_frame(const struct hp_mapped_module *module, uintptr_t address)
{
    return (uint64_t)module->number << HP_FRAME_MODULE_SHIFT | (address - module->bias);
}

/* Whether that is the shared library of GCC's, LLVM's or Intel's OpenMP, also renamed as Python's
 * packages do. */
bool hp_path_is_openmp(const char *path);

/* Where the mapping that holds `address` begins, or 0. */
uintptr_t hp_mapping_start(uintptr_t address);

/* True if the bytes can be read without a fault. */
bool hp_memory_readable(uintptr_t address, size_t size);

/* Guards the module table and libunwind. Its holder must wait for nothing, since the code that a
 * sample interrupts may hold any other lock. Taking it gives up after about a tenth of a second,
 * and from then on at once, so that a holder that never comes back cannot hang anyone. */
bool hp_unwind_lock_take(void);
bool hp_unwind_lock_is_held(void);
void hp_unwind_lock_release(void);

#endif
