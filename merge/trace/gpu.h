/* One rank's GPU events within a span, in the order of their beginnings. Only the chunks that reach
 * into the span are read. */
#ifndef HP_MERGE_TRACE_GPU_H
#define HP_MERGE_TRACE_GPU_H

#include "merge/gpu/stream.h"
#include "merge/trace/events.h"

struct hp_gpu_item {
    /* As stored, in ticks. `launched` equals the `begin_ticks` of the launching call, on any thread
     * of the rank. It is never padding, HP_GPU_LOST or HP_GPU_UNTIMED. */
    struct hp_gpu_row row;
    uint32_t node;   /* below that of the launching call */
    uint32_t region; /* a node, or HP_NONE */
    uint32_t device; /* a row of the run's activity.devices, or HP_NONE */
    int64_t begin_ns, end_ns;
    int64_t launched_ns; /* or HP_UNKNOWN */
};

struct hp_gpu_items {
    uint64_t untimed; /* events met so far that were lost or have no times */
    struct hp_gpu_stream stream;
    struct hp_interval span;
    struct hp_row_range devices;
};

void hp_gpu_items_init(struct hp_gpu_items *items, const struct hp_events *events,
                       const struct hp_rank_row *rank, struct hp_interval span);
void hp_gpu_items_deinit(struct hp_gpu_items *items);

bool hp_gpu_items_next(struct hp_gpu_items *items, struct hp_gpu_item *item);

#endif
