/* What cannot be made out from a short part of the trace, about regions and GPUs. The merge stores
 * it, so that a reader may start in the middle. Times are ticks. */
#ifndef HP_MERGE_RUN_LONG_LIVED_ROWS_H
#define HP_MERGE_RUN_LONG_LIVED_ROWS_H

#include "merge/run/clock_map.h"

enum hp_region_shape {
    HP_REGION_WHOLE,
    HP_REGION_MARK,
    HP_REGION_NO_BEGINNING, /* `begin` is when its thread began, or recording last resumed */
    HP_REGION_NO_END,       /* `end` is the rank's last snapshot */
    HP_REGION_SHAPES
};

/* One visit to a region. `long_regions` has those that do not begin and end in the same block: by
 * rank, then by their ends, and those without an end last. */
#define HP_REGION_FIELDS(FIELD, row)                                                               \
    FIELD(row, uint64_t, begin, HP_IS_TICKS)                                                       \
    FIELD(row, uint64_t, end, HP_IS_TICKS)                                                         \
    FIELD(row, uint64_t, bytes, HP_IS_ANY) /* of an NCCL call */                                   \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))                                                \
    /* Among the rank's threads: where it began, and where it ended. */                            \
    FIELD(row, uint32_t, thread, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, end_thread, HP_IS_ANY)                                                    \
    FIELD(row, uint32_t, shape, HP_IS_BELOW(HP_REGION_SHAPES))                                     \
    /* 1 if it was pushed and popped; 0 for a range that may overlap others or change threads. */  \
    FIELD(row, uint32_t, nested, HP_IS_ANY)
HP_DECLARE_ROW(hp_region_row, HP_REGION_FIELDS);

/* One allocation. `long_allocations` has those that are live where one of their rank's GPU chunks
 * begins, or that are never freed: by rank. */
#define HP_ALLOCATION_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint64_t, begin, HP_IS_TICKS)                                                       \
    FIELD(row, uint64_t, end, HP_IS_TICKS) /* HP_TIME_LIMIT if it is never freed */                \
    FIELD(row, uint64_t, address, HP_IS_ANY)                                                       \
    FIELD(row, uint64_t, bytes, HP_IS_BETWEEN(0, HP_TIME_LIMIT))                                   \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))                                                \
    FIELD(row, uint32_t, gpu, HP_IS_NONE_OR_ROW_OF(gpus))                                          \
    FIELD(row, uint32_t, flags, HP_IS_ANY) /* of HP_GPU_MEMORY_FLAGS */
HP_DECLARE_ROW(hp_allocation_row, HP_ALLOCATION_FIELDS);

/* For the row of `ranks` with the same number: the thread with the most CUDA calls, else the main
 * thread. It is a number among the rank's threads, or HP_NONE. */
#define HP_LAUNCHING_THREAD_FIELDS(FIELD, row) FIELD(row, uint32_t, thread, HP_IS_ANY)
HP_DECLARE_ROW(hp_launching_thread_row, HP_LAUNCHING_THREAD_FIELDS);

#endif
