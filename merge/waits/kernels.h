/* Tells which work on its GPUs a rank's synchronising calls waited for. */
#ifndef HP_MERGE_WAITS_KERNELS_H
#define HP_MERGE_WAITS_KERNELS_H

#include "merge/trace/gpu_cursor.h"
#include "merge/waits/trace.h"

struct hp_gpu_piece {
    int64_t begin, end;
    uint32_t node;
};

struct hp_kernels {
    struct hp_trace_reader reader;
    struct hp_gpu_cursor cursor;
    HP_ARRAY(struct hp_gpu_work) recent;
    int64_t read_to; /* where the latest work that was read begins */
    HP_ARRAY(struct hp_gpu_piece) pieces;
};

/* NULL for a rank without GPU events. */
struct hp_kernels *hp_kernels_create(const struct hp_plan *plan, uint32_t rank);
void hp_kernels_destroy(struct hp_kernels *kernels);

/* Sets `pieces` to the parts of a call in which it waited for some work, the latest first. Calls
 * must come in the order in which they begin. */
void hp_kernels_find(struct hp_kernels *kernels, int64_t begin, int64_t end);

#endif
