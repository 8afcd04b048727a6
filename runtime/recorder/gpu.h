/* Joins GPU work to the calls that launched it, and puts it on the rank's clock. */
#ifndef HP_RECORDER_GPU_H
#define HP_RECORDER_GPU_H

#include "runtime/recorder/paths.h"
#include "runtime/recorder/timeline.h"

struct hp_launch {
    uint64_t ticks;
    uint32_t correlation, path, region;
    bool muted;
};

/* A process's latest launches. They stay after a match, since all the nodes of a graph share one.
 * All zeros is empty; free(slots) releases it. */
struct hp_launches {
    struct hp_launch *slots;
};

void hp_launches_add(struct hp_launches *launches, struct hp_launch launch);

/* NULL if it is unknown. */
const struct hp_launch *hp_launches_find(const struct hp_launches *launches,
                                         const struct hp_gpu_body *body);

/* Reads the three clocks, and remembers the reading for converting CUPTI's times. */
struct hp_clock_row hp_sink_read_clocks(struct hp_sink *sink);

/* `launch` may be NULL. */
void hp_gpu_add(struct hp_sink *sink, struct hp_paths *paths, const struct hp_gpu_body *body,
                const struct hp_launch *launch, const char *kernel_name);

#endif
