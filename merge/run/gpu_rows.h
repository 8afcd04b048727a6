/* What the GPUs did, the named regions, and the timeline: tables of merged.h5 that a file may lack.
 *
 * Rows are stored as they lie here. `rank` is a rank of MPI_COMM_WORLD, `gpu` a row of `gpus`, and
 * times are nanoseconds unless they are called ticks. */
#ifndef HP_MERGE_RUN_GPU_ROWS_H
#define HP_MERGE_RUN_GPU_ROWS_H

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
struct hp_run_device_row {
    uint64_t memory_bytes;
    int32_t rank;
    uint32_t number; /* what the rank's GPU events call it */
    uint32_t gpu;
    uint32_t name, uuid; /* strings */
    uint32_t multiprocessors, capability_major, capability_minor;
};

/* Row n describes chunk n of `gpu_events`. A rank's chunks are consecutive. */
struct hp_gpu_chunk_row {
    uint64_t begin, end; /* ticks, over its rows that have times; 0 if none has */
    int32_t rank;
    uint32_t count; /* of rows that are neither padding nor damaged */
};

/* The durations of things that count where they begin. */
struct hp_tally {
    uint64_t count;
    uint64_t timed;         /* those of them whose duration is known */
    uint64_t summed;        /* those of the timed that came as totals, and have no extremes */
    int64_t ns;             /* inside the chosen span, of all that reach into it */
    int64_t whole_ns;       /* of the timed ones, uncut */
    int64_t min_ns, max_ns; /* valid if timed > summed */
};

enum hp_work_flag {                 /* beside enum hp_gpu_flag */
    HP_WORK_SUMMED = 1 << 16,       /* from totals, which keep no launch details */
    HP_WORK_COMMUNICATES = 1 << 17, /* a kernel of NCCL */
    HP_WORK_VARIES = 1 << 18,       /* its launches differ in shape */
};

#define HP_GPU_MEMORY_FLAGS (HP_GPU_PAGEABLE | HP_GPU_PINNED | HP_GPU_MANAGED)

struct hp_launch_shape {
    uint32_t grid[3], block[3];
    uint32_t static_shared_bytes, dynamic_shared_bytes, local_bytes_per_thread, registers;
};

/* One rank's GPU events of one node, kind, direction and kind of memory. */
struct hp_work_row {
    struct hp_tally time;
    uint64_t bytes, timed_bytes;
    uint64_t shifted;
    uint64_t tiny;    /* shorter than HP_TINY_KERNEL_NS, and not part of a CUDA graph */
    uint64_t delayed; /* how many have a known delay from launch to start */
    int64_t delay_ns, max_delay_ns;
    int32_t rank;
    uint32_t node;    /* HP_NONE in a row of kind HP_GPU_LOST */
    uint32_t library; /* the function of the library call that launched it, or HP_NONE */
    uint32_t kind, direction, flags;
    struct hp_launch_shape shape; /* of the longest */
};

/* One rank's CUDA calls at one node, or its regions and marks. */
struct hp_timing_row {
    struct hp_tally time;
    uint64_t marks, bytes;
    uint64_t gpu_count; /* of work launched while this was the innermost region */
    int64_t gpu_ns;
    int32_t rank;
    uint32_t node;
};

/* One rank's allocations of one kind of memory: at one node, or with HP_NONE, all on one GPU. */
struct hp_memory_row {
    uint64_t allocations, frees, bytes, peak_bytes;
    uint64_t peak_page_bytes; /* without a node: the pages that were in use at the peak */
    uint64_t leaks, leaked_bytes;
    int32_t rank;
    uint32_t node, gpu, flags;
    uint32_t has_peak, has_leaks; /* 0 where missing events would make them wrong */
};

/* One physical GPU, with the work of all ranks, from the start of its first to the end of its last.
 * Overlapping work counts once: as a kernel, else as communication, else as a copy. */
struct hp_gpu_use_row {
    int64_t kernel_ns, communication_ns, copy_ns, idle_ns;
    int64_t long_gaps_ns, longest_gap_ns, longest_gap_at_ns;
    uint64_t gaps;
    uint32_t device;  /* its first row in `devices` */
    uint32_t partial; /* some of its work has no times */
};

/* What a rank did while a GPU was idle. Ranks that share the GPU share its idle time equally. */
struct hp_idle_row {
    int64_t ns;
    int32_t rank;
    uint32_t gpu, node, unused;
};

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
    HP_LANE_STATES = 4
};

/* A thread that waits in the C library or for OpenMP does no work, even where it spins. */
static inline enum hp_state hp_state_of_call(enum hp_frame_kind kind)
{
    if (kind == HP_FRAME_OS || kind == HP_FRAME_OPENMP)
        return HP_STATE_OFF_CPU;
    return kind == HP_FRAME_CUDA ? HP_STATE_CUDA : HP_STATE_MPI;
}

/* The timeline of a rank or a GPU, in equal bins from `begin_ns` to `end_ns`. */
struct hp_lane_row {
    int64_t begin_ns, end_ns;
    int64_t ns[HP_LANE_STATES * HP_TIMELINE_BINS]; /* by bin, then by state modulo their number */
    int32_t rank;                                  /* -1 for a GPU */
    uint32_t gpu;                                  /* HP_NONE for a rank */
};

/* The name that the program gave a thread through NVTX. */
struct hp_thread_name_row {
    int32_t rank;
    uint32_t thread; /* the rank's own number for it */
    uint32_t name;   /* string */
};

/* All zeros is empty. */
struct hp_activity {
    HP_ARRAY(struct hp_run_device_row) devices; /* by rank and then number */
    HP_ARRAY(struct hp_gpu_chunk_row) gpu_chunks;
    HP_ARRAY(struct hp_thread_name_row) thread_names; /* by rank and then thread */
    /* The rest is worked out from events, and again for a span or a region. */
    HP_ARRAY(struct hp_gpu_use_row) gpus;
    HP_ARRAY(struct hp_work_row) gpu_work; /* by rank, like the next two */
    HP_ARRAY(struct hp_timing_row) timings;
    HP_ARRAY(struct hp_memory_row) gpu_memory;
    HP_ARRAY(struct hp_idle_row) gpu_idle;
    HP_ARRAY(struct hp_lane_row) lanes; /* ranks, then GPUs */
};

/* NULL if the program gave the thread no name. `strings` are the run's or the profile's. */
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

static inline void hp_tally_add(struct hp_tally *sum, const struct hp_tally *part)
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
