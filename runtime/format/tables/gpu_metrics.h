/* The metrics of NVIDIA's profiler that the sets of --gpu-metrics measure, and that views know. */
#ifndef HP_FORMAT_TABLES_GPU_METRICS_H
#define HP_FORMAT_TABLES_GPU_METRICS_H

#include "runtime/format/tables/gpu.h"

/* A chip has a ratio named so for each reason for which a warp can stall. */
#define HP_STALL_METRIC_PREFIX "smsp__average_warps_issue_stalled_"
#define HP_STALL_METRIC_SUFFIX "_per_issue_active"

enum hp_metric_section {
    HP_SECTION_OCCUPANCY,
    HP_SECTION_LIGHT,
    HP_SECTION_COMPUTE,
    HP_SECTION_MEMORY,
    HP_SECTION_SCHEDULER,
    HP_SECTION_OTHER,
    HP_SECTION_ROOFLINE,
    HP_SECTION_STALLS,
    HP_METRIC_SECTIONS
};

/* The basic set comes first, by importance:
 * a chip that cannot take it in one pass drops the later ones. */
enum hp_metric_id {
    HP_METRIC_DURATION,
    HP_METRIC_DRAM_BUSY,
    HP_METRIC_OCCUPANCY,
    HP_METRIC_IPC,
    HP_METRIC_CLOCK,
    HP_METRIC_DRAM_READ,
    HP_METRIC_DRAM_WRITTEN,
    HP_METRIC_FP64,
    HP_METRIC_TENSOR,
    HP_METRIC_COMPUTE_BUSY,
    HP_METRIC_MEMORY_BUSY,
    HP_METRIC_L1_BUSY,
    HP_METRIC_L2_BUSY,
    HP_METRIC_FMA,
    HP_METRIC_ALU,
    HP_METRIC_LSU,
    HP_METRIC_XU,
    HP_METRIC_L1_BYTES,
    HP_METRIC_L2_BYTES,
    HP_METRIC_L1_HITS,
    HP_METRIC_L2_HITS,
    HP_METRIC_LOADS_USED,
    HP_METRIC_STORES_USED,
    HP_METRIC_CONFLICTS,
    HP_METRIC_SHARED_ACCESSES,
    HP_METRIC_ACTIVE_WARPS,
    HP_METRIC_ELIGIBLE_WARPS,
    HP_METRIC_ISSUING,
    HP_METRIC_WARP_THREADS,
    HP_METRIC_FP64_ADD,
    HP_METRIC_FP64_MUL,
    HP_METRIC_FP64_FMA,
    HP_METRIC_FP64_PEAK,
    HP_METRIC_FP32_ADD,
    HP_METRIC_FP32_MUL,
    HP_METRIC_FP32_FMA,
    HP_METRIC_FP32_PEAK,
    HP_METRIC_DRAM_PEAK,
    HP_METRIC_DRAM_CLOCK,
    HP_METRIC_COUNT,
    HP_BASIC_METRICS = HP_METRIC_COMPUTE_BUSY
};

struct hp_metric_name {
    const char *usual;
    const char *other; /* on chips that lack the usual one; may be NULL */
};

struct hp_metric {
    const char *label;
    enum hp_metric_section section;
    struct hp_metric_name name;
};

extern const struct hp_metric hp_metrics[HP_METRIC_COUNT];
extern const struct hp_metric_name hp_track_metrics[HP_GPU_TRACKS];

#endif
