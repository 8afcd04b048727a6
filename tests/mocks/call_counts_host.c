/* A mock for the rest of libhprof, so that the hooks that count calls can run in an emulator of
 * another processor. At exit it prints each arc as "caller callee calls". */
#include "runtime/collectors/calls/arcs.h"
#include "runtime/collectors/calls/collector.h"
#include "runtime/probe/heap.h"
#include "runtime/probe/thread_buffer.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

struct hp_setup hp_setup = {.flags = HP_SETUP_RECORDS | HP_SETUP_TRACES_CALLS};
_Atomic uint16_t hp_event_flags;
_Atomic uint32_t hp_module_generation;

void hp_probe_start(void)
{
}

void hp_calls_announce(void)
{
}

void *hp_heap_alloc_permanent(size_t size)
{
    return calloc(1, size);
}

void *hp_probe_find_next(const char *name, const char *version)
{
    (void)version;
    return dlsym(RTLD_NEXT, name);
}

const struct hp_mapped_module *hp_module_find_running(uintptr_t address)
{
    static const struct hp_mapped_module only = {.number = 1};
    return address ? &only : NULL;
}

bool hp_memory_readable(uintptr_t address, size_t size)
{
    return address && size;
}

static const char *name_of(uintptr_t address)
{
    Dl_info info;
    return dladdr((void *)address, &info) && info.dli_sname ? info.dli_sname : "?";
}

static void print_arc(const struct hp_thread_arc *arc, void *unused)
{
    (void)unused;
    uintptr_t named = arc->addresses[HP_ARC_FUNCTION];
    printf("%s %s %llu\n", name_of(arc->addresses[HP_ARC_FROM] - 1),
           name_of(named ? named : arc->addresses[HP_ARC_AT] - 1), (unsigned long long)arc->calls);
}

__attribute__((destructor)) static void print_arcs(void)
{
    hp_arcs_visit(print_arc, NULL);
}
