/* Named regions of the program, and --capture-range. Callable from any thread; they keep errno. A
 * region within an intercepted call is the library's own, and is not recorded. */
#ifndef HP_COLLECTORS_NVTX_REGIONS_H
#define HP_COLLECTORS_NVTX_REGIONS_H

#include <stdint.h>

struct hp_nvtx_range {
    const char *domain_name; /* "" for the default domain */
    const char *name;
    uint64_t bytes;
    uint32_t domain;
};

void hp_nvtx_mark(const struct hp_nvtx_range *region);

/* Both return the depth of the region in its domain on this thread, from 0; a pop without a push
 * returns -1. */
int hp_nvtx_push(const struct hp_nvtx_range *region);
int hp_nvtx_pop(uint32_t domain);

/* Returns what to end it with, on any thread; never 0. */
uint64_t hp_nvtx_start(const struct hp_nvtx_range *region);
void hp_nvtx_end(uint64_t range);

void hp_nvtx_name_thread(uint32_t tid, const char *name);

#endif
