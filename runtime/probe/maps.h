/* The mappings of this process, from /proc. Safe in a signal handler; may change errno. */
#ifndef HP_PROBE_MAPS_H
#define HP_PROBE_MAPS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct hp_mapping {
    uintptr_t start, end, offset;
    uint64_t inode;
    bool executable;
    const char *path; /* in the buffer, until the next mapping is visited */
};

struct hp_maps_buffer {
    char text[2 * PATH_MAX];
};

/* Visits them in the order of their addresses, until `visit` returns false. */
void hp_maps_visit(struct hp_maps_buffer *buffer,
                   bool (*visit)(const struct hp_mapping *mapping, void *context), void *context);

#endif
