/* Side tables about the inside of GPU kernels. `device` is what the rank's GPU events call it, and
 * `kernel` is a mangled name. */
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
    HP_WARP_THREADS = 32
};

/* The theoretical occupancy of one shape of a kernel's blocks. */
struct hp_occupancy_row {
    struct hp_side_head head;
    uint32_t kernel, device;
    uint32_t block_threads, registers, shared_bytes; /* the key ends here */
    uint32_t multiprocessors;
    uint32_t most_warps, blocks;          /* on one multiprocessor */
    uint32_t limits[HP_OCCUPANCY_LIMITS]; /* the blocks that each would allow */
    uint64_t longest_ns, grid_blocks;     /* of the longest launch */
};

enum hp_kernel_value_kind {
    HP_VALUE_METRIC, /* the mean of `count` launches is sum / weight */
    HP_VALUE_STALL,  /* `count` samples at a source line had this reason */
    HP_VALUE_KINDS
};

struct hp_kernel_value_row {
    struct hp_side_head head;
    uint32_t kernel, name, unit, file; /* strings */
    uint32_t line, kind;               /* the key ends here */
    uint64_t count;
    double sum, weight;
};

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

/* A whole device in a span of time, whichever ranks used it. */
struct hp_gpu_activity_row {
    struct hp_side_head head;
    uint32_t device; /* the key */
    uint32_t samples;
    double sampled_ns;
    double amounts[HP_GPU_TRACKS]; /* nanoseconds at full use, or bytes; NaN if not measured */
};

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
