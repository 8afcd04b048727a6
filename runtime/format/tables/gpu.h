/* Collector tables about the inside of GPU kernels. `device` is what the rank's GPU events call it,
 * and `kernel` is a mangled name. */
#ifndef HP_FORMAT_TABLES_GPU_H
#define HP_FORMAT_TABLES_GPU_H

#include "runtime/format/tables/list.h"

#include <stddef.h>

/* What bounds the blocks that a multiprocessor holds at once. */
enum hp_occupancy_limit {
    HP_LIMIT_WARPS,
    HP_LIMIT_REGISTERS,
    HP_LIMIT_SHARED_MEMORY,
    HP_LIMIT_BLOCKS,
    HP_OCCUPANCY_LIMITS
};

enum {
    HP_WARP_THREADS = 32,
    HP_MAX_RESIDENT = 1 << 16, /* warps or blocks, on a multiprocessor */
};

/* The theoretical occupancy of one shape of a kernel's blocks. */
#define HP_OCCUPANCY_ROW_FIELDS(FIELD, row)                                                        \
    FIELD(row, struct hp_row_head, head, HP_IS_STRUCT(hp_row_head))                                \
    FIELD(row, uint32_t, kernel, HP_IS_STRING)                                                     \
    FIELD(row, uint32_t, device, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, block_threads, HP_IS_BETWEEN(1, UINT32_MAX))                              \
    FIELD(row, uint32_t, registers, HP_IS_ANY)                                                     \
    FIELD(row, uint32_t, shared_bytes, HP_IS_ANY) /* the key ends here */                          \
    FIELD(row, uint32_t, multiprocessors, HP_IS_BETWEEN(1, UINT32_MAX))                            \
    /* These two are per multiprocessor. */                                                        \
    FIELD(row, uint32_t, max_warps, HP_IS_BETWEEN(1, HP_MAX_RESIDENT), HP_COLUMN("most_warps"))    \
    FIELD(row, uint32_t, blocks, HP_IS_BETWEEN(1, HP_MAX_RESIDENT))                                \
    /* by enum hp_occupancy_limit: how many blocks that limit alone would allow */                 \
    FIELD(row, uint32_t[HP_OCCUPANCY_LIMITS], limits, HP_IS_ANY)                                   \
    /* These two describe the longest launch. */                                                   \
    FIELD(row, uint64_t, longest_ns, HP_IS_ANY)                                                    \
    FIELD(row, uint64_t, grid_blocks, HP_IS_NOT_NEGATIVE)
HP_DECLARE_ROW(hp_occupancy_row, HP_OCCUPANCY_ROW_FIELDS);

enum hp_kernel_value_kind {
    HP_VALUE_METRIC, /* the mean of `count` launches is sum / weight */
    HP_VALUE_STALL,  /* `count` samples at a source line had this reason */
    HP_VALUE_KINDS
};

#define HP_KERNEL_VALUE_ROW_FIELDS(FIELD, row)                                                     \
    FIELD(row, struct hp_row_head, head, HP_IS_STRUCT(hp_row_head))                                \
    FIELD(row, uint32_t, kernel, HP_IS_STRING)                                                     \
    FIELD(row, uint32_t, name, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, unit, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, file, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, line, HP_IS_ANY)                                                          \
    FIELD(row, uint32_t, kind, HP_IS_BELOW(HP_VALUE_KINDS)) /* the key ends here */                \
    FIELD(row, uint64_t, count, HP_IS_ANY)                                                         \
    FIELD(row, double, sum, HP_IS_ANY)                                                             \
    FIELD(row, double, weight, HP_IS_ANY)
HP_DECLARE_ROW(hp_kernel_value_row, HP_KERNEL_VALUE_ROW_FIELDS);

enum hp_gpu_track {
    HP_TRACK_ACTIVE,
    HP_TRACK_ISSUE,
    HP_TRACK_TENSOR,
    HP_TRACK_DRAM_READ, /* from here on they count bytes */
    HP_TRACK_DRAM_WRITE,
    HP_TRACK_PCIE_READ,
    HP_TRACK_PCIE_WRITE,
    HP_TRACK_NVLINK_RECEIVE,
    HP_TRACK_NVLINK_SEND,
    HP_GPU_TRACKS
};

/* In files, each track is a column of its own. */
#define HP_GPU_TRACK_COLUMN(column, track)                                                         \
    {                                                                                              \
        .name = (column), .offset = (track) * sizeof(double), .size = sizeof(double),              \
        .type = HP_F64                                                                             \
    }
__attribute__((unused)) static const struct hp_field hp_gpu_track_fields[] = {
    HP_GPU_TRACK_COLUMN("active_ns", HP_TRACK_ACTIVE),
    HP_GPU_TRACK_COLUMN("issue_ns", HP_TRACK_ISSUE),
    HP_GPU_TRACK_COLUMN("tensor_ns", HP_TRACK_TENSOR),
    HP_GPU_TRACK_COLUMN("dram_read", HP_TRACK_DRAM_READ),
    HP_GPU_TRACK_COLUMN("dram_written", HP_TRACK_DRAM_WRITE),
    HP_GPU_TRACK_COLUMN("pcie_read", HP_TRACK_PCIE_READ),
    HP_GPU_TRACK_COLUMN("pcie_written", HP_TRACK_PCIE_WRITE),
    HP_GPU_TRACK_COLUMN("nvlink_received", HP_TRACK_NVLINK_RECEIVE),
    HP_GPU_TRACK_COLUMN("nvlink_sent", HP_TRACK_NVLINK_SEND),
    {0},
};

/* A whole device in an interval of time, whichever ranks used it. */
#define HP_GPU_ACTIVITY_ROW_FIELDS(FIELD, row)                                                     \
    FIELD(row, struct hp_row_head, head, HP_IS_STRUCT(hp_row_head))                                \
    FIELD(row, uint32_t, device, HP_IS_ANY) /* the key */                                          \
    FIELD(row, uint32_t, samples, HP_IS_ANY)                                                       \
    FIELD(row, double, sampled_ns, HP_IS_ANY)                                                      \
    /* nanoseconds at full use, or bytes; NaN if not measured */                                   \
    FIELD(row, double[HP_GPU_TRACKS], amounts, HP_IS_STRUCT(hp_gpu_track))
HP_DECLARE_ROW(hp_gpu_activity_row, HP_GPU_ACTIVITY_ROW_FIELDS);

struct hp_gpu_track_name {
    const char *label, *unit;
};

extern const struct hp_gpu_track_name hp_gpu_tracks[HP_GPU_TRACKS];

/* A percentage, or bytes per second. */
static inline double hp_gpu_track_value(const struct hp_gpu_activity_row *row, size_t track)
{
    return row->amounts[track] / row->sampled_ns * (track < HP_TRACK_DRAM_READ ? 100 : 1e9);
}

#endif
