/* Joins GPU work to the calls that launched it, and puts it on the rank's clock. */
#ifndef HP_RECORDER_GPU_H
#define HP_RECORDER_GPU_H

#include "runtime/base/map.h"
#include "runtime/recorder/paths.h"
#include "runtime/recorder/thread_writer.h"

struct hp_gpu_launch {
    uint64_t ticks;
    uint64_t graph; /* its handle, or 0 */
    uint32_t correlation, path, region;
    uint32_t records; /* of kernels, copies and memsets, so far */
    bool paused, expects_record, is_kernel;
};

/* A process's latest launches. They stay after a match, since all the nodes of a graph share one.
 * All zeros is empty. */
struct hp_gpu_launches {
    struct hp_gpu_launch *slots;
    struct hp_map graph_sizes; /* a graph's handle to the most records that one launch had */
    uint64_t pending_count, flushed_count; /* the highest numbers announced and delivered */
    uint64_t evicted_missing; /* records still pending for launches that have lost their slots */
    uint64_t evicted_missing_kernels; /* those of them that are of single kernels */
    uint64_t dropped;                 /* records that CUPTI has reported lost */
};

void hp_gpu_launches_deinit(struct hp_gpu_launches *launches);

/* Without memory for them, GPU work has no launch path. */
void hp_gpu_launches_add(const struct hp_sink *sink, struct hp_gpu_launches *launches,
                         struct hp_gpu_launch launch);

void hp_gpu_launches_expect_record(struct hp_gpu_launches *launches,
                                   const struct hp_pending_record_body *pending);
void hp_gpu_launches_count_record(struct hp_gpu_launches *launches, const struct hp_gpu_body *body);

/* NULL if it is unknown. */
const struct hp_gpu_launch *hp_gpu_launches_find(const struct hp_gpu_launches *launches,
                                                 const struct hp_gpu_body *body);

/* Reads the three clocks, and remembers the reading for converting CUPTI's times. */
struct hp_clock_row hp_sink_read_clocks(struct hp_sink *sink);

/* `launch` may be NULL. */
void hp_gpu_add(struct hp_sink *sink, struct hp_paths *paths, const struct hp_gpu_body *body,
                const struct hp_gpu_launch *launch, const char *kernel_name);

/* For a process that has ended: counts as lost what CUPTI had yet to deliver. */
void hp_gpu_add_missing(struct hp_sink *sink, const struct hp_gpu_launches *launches);

#endif
