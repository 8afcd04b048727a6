/* The rows that hold what the GPUs did, the named regions, and the coarse timeline of each rank. */
#ifndef HP_MERGE_RUN_GPU_ROWS_H
#define HP_MERGE_RUN_GPU_ROWS_H

#include "merge/run/clock_map.h"
#include "runtime/base/memory.h"
#include "runtime/format/gpu_rows.h"
#include "runtime/format/rows.h"

#include <stdbool.h>

enum {
    HP_TIMELINE_BINS = 64,
    HP_TINY_KERNEL_NS = 10000, /* about what it costs to launch one */
    HP_LONG_GAP_NS = 1000000,
};

/* A device on which one rank had work or memory. */
#define HP_RUN_DEVICE_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint64_t, memory_bytes, HP_IS_ANY)                                                  \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, number, HP_IS_ANY) /* what the rank's GPU events call it */               \
    FIELD(row, uint32_t, gpu, HP_IS_ROW_OF(gpus))                                                  \
    FIELD(row, uint32_t, name, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, uuid, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, multiprocessors, HP_IS_ANY)                                               \
    FIELD(row, uint32_t, capability_major, HP_IS_ANY)                                              \
    FIELD(row, uint32_t, capability_minor, HP_IS_ANY)
HP_DECLARE_ROW(hp_run_device_row, HP_RUN_DEVICE_FIELDS);

/* Row n describes chunk n of `gpu_events`. A rank's chunks are consecutive. */
#define HP_GPU_CHUNK_FIELDS(FIELD, row)                                                            \
    /* Over its rows that have times; 0 if none has. */                                            \
    FIELD(row, uint64_t, begin, HP_IS_TICKS)                                                       \
    FIELD(row, uint64_t, end, HP_IS_TICKS)                                                         \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK)                                                 \
    FIELD(row, uint32_t, count, HP_IS_ANY) /* of rows that are neither padding nor damaged */
HP_DECLARE_ROW(hp_gpu_chunk_row, HP_GPU_CHUNK_FIELDS);

/* How often something happened, and how long it took. */
#define HP_DURATIONS_FIELDS(FIELD, row)                                                            \
    FIELD(row, uint64_t, count, HP_IS_ANY) /* of those that begin inside the time filter */        \
    FIELD(row, uint64_t, timed, HP_IS_ANY) /* those of `count` whose duration is known */          \
    /* those of `timed` that came as totals, which keep no minimum or maximum */                   \
    FIELD(row, uint64_t, summed, HP_IS_ANY)                                                        \
    /* inside the time filter, of all that reach into it */                                        \
    FIELD(row, int64_t, ns, HP_IS_NOT_NEGATIVE)                                                    \
    FIELD(row, int64_t, whole_ns, HP_IS_NOT_NEGATIVE) /* of the timed ones, uncut */               \
    FIELD(row, int64_t, min_ns, HP_IS_NOT_NEGATIVE)   /* valid if timed > summed */                \
    FIELD(row, int64_t, max_ns, HP_IS_NOT_NEGATIVE)   /* valid if timed > summed */
HP_DECLARE_ROW(hp_durations, HP_DURATIONS_FIELDS);

enum hp_work_flag {                 /* beside enum hp_gpu_flag */
    HP_WORK_SUMMED = 1 << 16,       /* from totals, which keep no launch details */
    HP_WORK_COMMUNICATES = 1 << 17, /* a kernel of NCCL */
    HP_WORK_VARIES = 1 << 18,       /* its launches differ in shape */
};

#define HP_GPU_MEMORY_FLAGS (HP_GPU_PAGEABLE | HP_GPU_PINNED | HP_GPU_MANAGED)

#define HP_LAUNCH_SHAPE_FIELDS(FIELD, row)                                                         \
    FIELD(row, uint32_t[3], grid, HP_IS_ANY)                                                       \
    FIELD(row, uint32_t[3], block, HP_IS_ANY)                                                      \
    FIELD(row, uint32_t, static_shared_bytes, HP_IS_ANY)                                           \
    FIELD(row, uint32_t, dynamic_shared_bytes, HP_IS_ANY)                                          \
    FIELD(row, uint32_t, local_bytes_per_thread, HP_IS_ANY)                                        \
    FIELD(row, uint32_t, registers, HP_IS_ANY)
HP_DECLARE_ROW(hp_launch_shape, HP_LAUNCH_SHAPE_FIELDS);

/* One rank's GPU events of one node, kind, direction and kind of memory. */
#define HP_WORK_FIELDS(FIELD, row)                                                                 \
    FIELD(row, struct hp_durations, time, HP_IS_STRUCT(hp_durations))                              \
    FIELD(row, uint64_t, bytes, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, timed_bytes, HP_IS_ANY) /* of the events whose duration is known */       \
    FIELD(row, uint64_t, shifted, HP_IS_ANY)     /* how many have HP_GPU_SHIFTED */                \
    /* how many are shorter than HP_TINY_KERNEL_NS, and not part of a CUDA graph */                \
    FIELD(row, uint64_t, tiny, HP_IS_ANY)                                                          \
    /* how many have a known delay from launch to start */                                         \
    FIELD(row, uint64_t, delayed, HP_IS_ANY)                                                       \
    FIELD(row, int64_t, delay_ns, HP_IS_NOT_NEGATIVE)                                              \
    FIELD(row, int64_t, max_delay_ns, HP_IS_ANY)                                                   \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, node, HP_IS_NONE_OR_ROW_OF(nodes)) /* HP_NONE for HP_GPU_LOST only */     \
    /* The library call that launched it. */                                                       \
    FIELD(row, uint32_t, library, HP_IS_NONE_OR_ROW_OF(functions))                                 \
    FIELD(row, uint32_t, kind, HP_IS_BELOW(HP_GPU_KINDS))                                          \
    FIELD(row, uint32_t, direction, HP_IS_BELOW(HP_GPU_DIRECTIONS))                                \
    FIELD(row, uint32_t, flags, HP_IS_ANY) /* enum hp_gpu_flag and enum hp_work_flag */            \
    FIELD(row, struct hp_launch_shape, shape, HP_IS_STRUCT(hp_launch_shape)) /* of the longest */
HP_DECLARE_ROW(hp_work_row, HP_WORK_FIELDS);

/* One rank's CUDA calls at one node, or its regions and marks. */
#define HP_TIMING_FIELDS(FIELD, row)                                                               \
    FIELD(row, struct hp_durations, time, HP_IS_STRUCT(hp_durations))                              \
    FIELD(row, uint64_t, marks, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, bytes, HP_IS_ANY)                                                         \
    /* The GPU work that was launched while this was the innermost region. */                      \
    FIELD(row, uint64_t, gpu_count, HP_IS_ANY)                                                     \
    FIELD(row, int64_t, gpu_ns, HP_IS_NOT_NEGATIVE)                                                \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK)                                                 \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))
HP_DECLARE_ROW(hp_timing_row, HP_TIMING_FIELDS);

/* One rank's allocations of one kind of memory: at one node, or with HP_NONE, all on one GPU. */
#define HP_MEMORY_FIELDS(FIELD, row)                                                               \
    FIELD(row, uint64_t, allocations, HP_IS_ANY)                                                   \
    FIELD(row, uint64_t, frees, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, bytes, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, peak_bytes, HP_IS_ANY)                                                    \
    /* Without a node: the pages that were in use at the peak. */                                  \
    FIELD(row, uint64_t, peak_page_bytes, HP_IS_ANY)                                               \
    FIELD(row, uint64_t, leaks, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, leaked_bytes, HP_IS_ANY)                                                  \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK)                                                 \
    FIELD(row, uint32_t, node, HP_IS_NONE_OR_ROW_OF(nodes))                                        \
    FIELD(row, uint32_t, gpu, HP_IS_NONE_OR_ROW_OF(gpus))                                          \
    FIELD(row, uint32_t, flags, HP_IS_ANY) /* of HP_GPU_MEMORY_FLAGS */                            \
    /* 0 where missing events would make those figures wrong. */                                   \
    FIELD(row, uint32_t, has_peak, HP_IS_ANY)                                                      \
    FIELD(row, uint32_t, has_leaks, HP_IS_ANY)
HP_DECLARE_ROW(hp_memory_row, HP_MEMORY_FIELDS);

/* One physical GPU, with the work of all ranks, from the start of its first to the end of its last.
 * Overlapping work counts once: as a kernel, else as communication, else as a copy. */
#define HP_GPU_USE_FIELDS(FIELD, row)                                                              \
    FIELD(row, int64_t, kernel_ns, HP_IS_DURATION)                                                 \
    FIELD(row, int64_t, communication_ns, HP_IS_DURATION)                                          \
    FIELD(row, int64_t, copy_ns, HP_IS_DURATION)                                                   \
    FIELD(row, int64_t, idle_ns, HP_IS_DURATION)                                                   \
    FIELD(row, int64_t, long_gaps_ns, HP_IS_DURATION) /* in gaps from HP_LONG_GAP_NS on */         \
    FIELD(row, int64_t, longest_gap_ns, HP_IS_DURATION)                                            \
    FIELD(row, int64_t, longest_gap_at_ns, HP_IS_ANY)                                              \
    FIELD(row, uint64_t, gaps, HP_IS_ANY)                                                          \
    FIELD(row, uint32_t, device, HP_IS_ROW_OF(devices)) /* its first row there */                  \
    FIELD(row, uint32_t, partial, HP_IS_ANY)            /* some of its work has no times */
HP_DECLARE_ROW(hp_gpu_use_row, HP_GPU_USE_FIELDS);

/* What a rank did while a GPU was idle. Ranks that share the GPU share its idle time equally. */
#define HP_IDLE_FIELDS(FIELD, row)                                                                 \
    FIELD(row, int64_t, ns, HP_IS_DURATION)                                                        \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK)                                                 \
    FIELD(row, uint32_t, gpu, HP_IS_ROW_OF(gpus))                                                  \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))                                                \
    FIELD(row, uint32_t, unused, HP_IS_PADDING)
HP_DECLARE_ROW(hp_idle_row, HP_IDLE_FIELDS);

/* What a timeline shows. */
enum hp_state {
    /* Of a rank's main thread. */
    HP_STATE_COMPUTE,
    HP_STATE_MPI,
    HP_STATE_CUDA,
    HP_STATE_OFF_CPU,
    /* Of a GPU. */
    HP_STATE_KERNEL,
    HP_STATE_COMMUNICATION,
    HP_STATE_COPY,
    HP_STATE_IDLE,
    HP_TIMELINE_STATES = 4
};

/* A thread that waits in the C library or for OpenMP does no work, even where it spins. */
static inline enum hp_state hp_state_of_call(enum hp_frame_kind kind)
{
    if (kind == HP_FRAME_OS || kind == HP_FRAME_OPENMP)
        return HP_STATE_OFF_CPU;
    return kind == HP_FRAME_CUDA ? HP_STATE_CUDA : HP_STATE_MPI;
}

/* The timeline of a rank or a GPU, in equal bins from `begin_ns` to `end_ns`. */
#define HP_STATE_TIMELINE_FIELDS(FIELD, row)                                                       \
    FIELD(row, int64_t, begin_ns, HP_IS_RUN_TIME)                                                  \
    FIELD(row, int64_t, end_ns, HP_IS_RUN_TIME)                                                    \
    /* The time in each state: by bin, then by enum hp_state modulo HP_TIMELINE_STATES. */         \
    FIELD(row, int64_t[HP_TIMELINE_STATES * HP_TIMELINE_BINS], ns, HP_IS_ANY)                      \
    FIELD(row, int32_t, rank, HP_IS_ANY)                  /* -1 for a GPU */                       \
    FIELD(row, uint32_t, gpu, HP_IS_NONE_OR_ROW_OF(gpus)) /* HP_NONE for a rank */
HP_DECLARE_ROW(hp_state_timeline_row, HP_STATE_TIMELINE_FIELDS);

/* The name that the program gave a thread through NVTX. */
#define HP_THREAD_NAME_FIELDS(FIELD, row)                                                          \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, thread, HP_IS_ANY) /* among the rank's threads */                         \
    FIELD(row, uint32_t, name, HP_IS_STRING)
HP_DECLARE_ROW(hp_thread_name_row, HP_THREAD_NAME_FIELDS);

/* All zeros is empty. */
struct hp_activity {
    HP_ARRAY(struct hp_run_device_row) devices; /* by rank and then number */
    HP_ARRAY(struct hp_gpu_chunk_row) gpu_chunks;
    HP_ARRAY(struct hp_thread_name_row) thread_names; /* by rank and then thread */
    /* The rest is computed from events, and again for a time filter. */
    HP_ARRAY(struct hp_gpu_use_row) gpus;
    HP_ARRAY(struct hp_work_row) gpu_work; /* by rank, like the next two */
    HP_ARRAY(struct hp_timing_row) timings;
    HP_ARRAY(struct hp_memory_row) gpu_memory;
    HP_ARRAY(struct hp_idle_row) gpu_idle;
    HP_ARRAY(struct hp_state_timeline_row) timelines; /* those of ranks, then those of GPUs */
};

/* NULL if the program gave the thread no name. `strings` are the run's. */
const char *hp_thread_name(const struct hp_activity *activity, const char *strings, int32_t rank,
                           uint32_t thread);

/* Whether work of this kind keeps a device busy. */
static inline bool hp_gpu_kind_is_busy(uint32_t kind)
{
    return kind == HP_GPU_KERNEL || kind == HP_GPU_COPY || kind == HP_GPU_MEMSET ||
           kind == HP_GPU_MIGRATION;
}

static inline uint64_t hp_work_lost(const struct hp_work_row *work)
{
    return work->kind == HP_GPU_LOST ? work->time.count : 0;
}

static inline uint64_t hp_work_untimed(const struct hp_work_row *work)
{
    return hp_gpu_kind_is_busy(work->kind) ? work->time.count - work->time.timed : 0;
}

/* Saturates, so that no file can make a sum of durations overflow. */
static inline void hp_ns_add(int64_t *sum, int64_t ns)
{
    if (__builtin_add_overflow(*sum, ns, sum))
        *sum = INT64_MAX;
}

static inline void hp_durations_add(struct hp_durations *sum, const struct hp_durations *part)
{
    if (part->timed > part->summed) {
        sum->min_ns = sum->timed > sum->summed ? HP_MIN(sum->min_ns, part->min_ns) : part->min_ns;
        sum->max_ns = HP_MAX(sum->max_ns, part->max_ns);
    }
    sum->count += part->count;
    sum->timed += part->timed;
    sum->summed += part->summed;
    hp_ns_add(&sum->ns, part->ns);
    hp_ns_add(&sum->whole_ns, part->whole_ns);
}

#endif
