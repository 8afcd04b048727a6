/* Pairs the ends of named regions with their beginnings, and gives each region its path. */
#ifndef HP_RECORDER_REGIONS_H
#define HP_RECORDER_REGIONS_H

#include "runtime/recorder/paths.h"
#include "runtime/recorder/thread_writer.h"

struct hp_open_region {
    uint64_t begin, bytes;
    uint32_t key; /* the domain of a pushed region, the range of a started one */
    uint32_t path, name;
};

/* Oldest first. All zeros is empty; free(list.items) releases it. */
struct hp_open_regions {
    HP_ARRAY(struct hp_open_region) list;
};

/* A path through all the regions that are open for a thread, or HP_NONE: GPU work that it launches
 * now belongs to each of them, however they nest or cross. */
uint32_t hp_open_regions_path(const struct hp_open_regions *started,
                              const struct hp_open_regions *pushed, struct hp_paths *paths);

/* The place + 1 of the latest one with that key, or 0. */
size_t hp_open_regions_find(const struct hp_open_regions *open, uint32_t key);

/* `open` is the thread's for a push, pop or mark, and the process's for a start or end. */
void hp_open_regions_add(struct hp_open_regions *open, struct hp_paths *paths,
                         struct hp_thread_writer *thread_writer, const struct hp_region_body *body,
                         const char *name);

#endif
