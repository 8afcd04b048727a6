/* The rows of a run's profile: time, calls and bytes by call path, object and pair of ranks. */
#ifndef HP_MERGE_RUN_PROFILE_ROWS_H
#define HP_MERGE_RUN_PROFILE_ROWS_H

#include "runtime/format/rows.h"

#include <stdbool.h>
#include <stdint.h>

#define HP_UNKNOWN INT64_MIN /* in a signed 64-bit field; a double that is unknown is NaN */

#define HP_LABEL_OFF_CPU "<off-cpu>"
#define HP_LABEL_UNSAMPLED                                                                         \
    "<unsampled>" /* CPU time of a thread that has no samples to share it                          \
                   */

#define HP_LABEL_NO_MODULE "<unknown code>" /* outside any module, as from a JIT compiler */

/* Whether frames of this kind are intercepted, and timed from entry to return. */
static inline bool hp_frame_is_call(enum hp_frame_kind kind)
{
    return kind == HP_FRAME_MPI || kind == HP_FRAME_HPROF || kind == HP_FRAME_CUDA ||
           kind == HP_FRAME_OS || kind == HP_FRAME_OPENMP;
}

/* What one rank spent in one node itself. Only intercepted calls have counts and bytes. */
struct hp_cost {
    uint32_t node;
    int64_t self_ns;
    uint64_t calls, sent, received, samples;
};

/* One rank's use of one object. A call that names several counts for the first. */
struct hp_object_cost {
    uint32_t object;
    int64_t self_ns;
    uint64_t calls, sent, received;
    uint64_t collectives; /* those that it started */
};

/* How many of one function's transfers had at least 2^(bin-1) and under 2^bin bytes; bin 0 holds
 * the empty ones. A non-blocking receive counts for the call that completed it, and an operation
 * that both sends and receives with the larger of the two. Totals are in no bin. */
struct hp_size_bin {
    uint32_t function, bin;
    uint64_t count;
};

/* Point-to-point traffic from one rank to another. */
struct hp_pair {
    int32_t src, dst;
    uint64_t messages, bytes; /* as sent, or as received where the sender was not recorded */
    uint64_t matched, unmatched, reversed;
};

/* The one-sided operations of one rank on another. */
struct hp_access {
    int32_t origin, target;
    uint64_t calls, sent, received;
};

/* Of the whole run. Only ranks whose recorder finished have one; they are in order. */
struct hp_overhead_row {
    int64_t wall_ns;
    int64_t calls_ns, samples_ns; /* estimated */
    int64_t sync_ns, recorder_ns; /* measured */
    int32_t rank;
    uint32_t tick_read_ns, cpu_clock_read_ns; /* on its host */
    uint32_t unused;
};

/* All zeros is a bin of which nothing is known. A reader checks the paths. */
struct hp_summary_bin {
    uint32_t call;   /* 1 + the path of the call that takes the longest stretch of it, or 0 */
    uint32_t sample; /* 1 + the path of its last sample, or 0 */
    uint8_t in_calls, off_cpu, unrecorded; /* shares; rounded up, so that nothing vanishes */
    uint8_t unused;
};

#endif
