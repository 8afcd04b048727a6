/* Named regions of the program, and --capture-range. Callable from any thread; they keep errno. A
 * region within an intercepted call is the library's own, and is not recorded. */
#ifndef HP_COLLECTORS_REGIONS_H
#define HP_COLLECTORS_REGIONS_H

#include <stdint.h>

struct hp_region {
    const char *domain_name; /* "" for the default domain */
    const char *name;
    uint64_t bytes;
    uint32_t domain;
};

void hp_region_mark(const struct hp_region *region);

/* Both return the depth of the region in its domain on this thread, from 0; a pop without a push
 * returns -1. */
int hp_region_push(const struct hp_region *region);
int hp_region_pop(uint32_t domain);

/* Returns what to end it with, on any thread; never 0. */
uint64_t hp_region_start(const struct hp_region *region);
void hp_region_end(uint64_t range);

void hp_region_name_thread(uint32_t tid, const char *name);

#endif
