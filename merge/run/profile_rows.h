/* The rows of a run's profile: time, calls and bytes by call path, object and pair of ranks. */
#ifndef HP_MERGE_RUN_PROFILE_ROWS_H
#define HP_MERGE_RUN_PROFILE_ROWS_H

#include "merge/run/clock_map.h"
#include "runtime/format/rows.h"

#include <stdbool.h>
#include <stdint.h>

#define HP_UNKNOWN INT64_MIN /* in a signed 64-bit field; a double that is unknown is NaN */

#define HP_LABEL_OFF_CPU "<off-cpu>"
#define HP_LABEL_NO_MODULE "<unknown code>" /* outside any module, as from a JIT compiler */
/* The module of an OS function, such as read, where it was called on a pipe, socket or terminal. */
#define HP_MODULE_PIPE "not a file"

/* Whether frames of this kind are intercepted, and timed from entry to return. */
static inline bool hp_frame_is_call(enum hp_frame_kind kind)
{
    return kind == HP_FRAME_MPI || kind == HP_FRAME_HPROF || kind == HP_FRAME_CUDA ||
           kind == HP_FRAME_OS || kind == HP_FRAME_OPENMP;
}

/* What one rank spent in one node itself. Only intercepted calls have counts and bytes. */
#define HP_PROFILE_FIELDS(FIELD, row)                                                              \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))                                                \
    FIELD(row, int64_t, self_ns, HP_IS_DURATION)                                                   \
    FIELD(row, uint64_t, calls, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, sent, HP_IS_ANY)     /* bytes */                                          \
    FIELD(row, uint64_t, received, HP_IS_ANY) /* bytes */                                          \
    FIELD(row, uint64_t, samples, HP_IS_ANY)
HP_DECLARE_ROW(hp_profile_row, HP_PROFILE_FIELDS);

/* One rank's use of one object. A call that names several counts for the first. */
#define HP_OBJECT_PROFILE_FIELDS(FIELD, row)                                                       \
    FIELD(row, uint32_t, object, HP_IS_ROW_OF(objects))                                            \
    FIELD(row, int64_t, self_ns, HP_IS_DURATION)                                                   \
    FIELD(row, uint64_t, calls, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, sent, HP_IS_ANY)        /* bytes */                                       \
    FIELD(row, uint64_t, received, HP_IS_ANY)    /* bytes */                                       \
    FIELD(row, uint64_t, collectives, HP_IS_ANY) /* those that it started */
HP_DECLARE_ROW(hp_object_profile_row, HP_OBJECT_PROFILE_FIELDS);

/* How many of one function's transfers had at least 2^(bin-1) and under 2^bin bytes; bin 0 holds
 * the empty ones. A non-blocking receive counts for the call that completed it, and an operation
 * that both sends and receives with the larger of the two. Totals are in no bin. */
#define HP_SIZE_BIN_FIELDS(FIELD, row)                                                             \
    FIELD(row, uint32_t, function, HP_IS_ROW_OF(functions))                                        \
    FIELD(row, uint32_t, bin, HP_IS_BETWEEN(0, 64))                                                \
    FIELD(row, uint64_t, count, HP_IS_ANY)
HP_DECLARE_ROW(hp_size_bin, HP_SIZE_BIN_FIELDS);

/* Point-to-point traffic from one rank to another. */
#define HP_PAIR_FIELDS(FIELD, row)                                                                 \
    FIELD(row, int32_t, src, HP_IS_WORLD_RANK)                                                     \
    FIELD(row, int32_t, dst, HP_IS_WORLD_RANK)                                                     \
    /* As sent, or as received where the sender was not recorded. */                               \
    FIELD(row, uint64_t, messages, HP_IS_ANY)                                                      \
    FIELD(row, uint64_t, bytes, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, matched, HP_IS_ANY)                                                       \
    FIELD(row, uint64_t, unmatched, HP_IS_ANY)                                                     \
    FIELD(row, uint64_t, reversed, HP_IS_ANY) /* seemingly received before they were sent */
HP_DECLARE_ROW(hp_pair, HP_PAIR_FIELDS);

/* The one-sided operations of one rank on another. */
#define HP_ACCESS_FIELDS(FIELD, row)                                                               \
    FIELD(row, int32_t, origin, HP_IS_ANY)                                                         \
    FIELD(row, int32_t, target, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, calls, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, sent, HP_IS_ANY)     /* bytes */                                          \
    FIELD(row, uint64_t, received, HP_IS_ANY) /* bytes */
HP_DECLARE_ROW(hp_access, HP_ACCESS_FIELDS);

/* The CPU time outside calls of a rank's threads other than the main one. Only ranks that have any
 * have a row. */
#define HP_THREAD_CPU_FIELDS(FIELD, row)                                                           \
    FIELD(row, int64_t, others_ns, HP_IS_DURATION)                                                 \
    FIELD(row, int64_t, busiest_ns, HP_IS_DURATION) /* of one of them */                           \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    /* The most threads that work and are alive at once, the main one included. */                 \
    FIELD(row, uint32_t, concurrent, HP_IS_ANY)
HP_DECLARE_ROW(hp_thread_cpu_row, HP_THREAD_CPU_FIELDS);

/* The CPU time of a rank's processes other than the one that called MPI_Init, such as a pool of
 * workers. It is no part of the profile. Only ranks that have any have a row. */
#define HP_OTHER_PROCESSES_FIELDS(FIELD, row)                                                      \
    FIELD(row, int64_t, cpu_ns, HP_IS_DURATION)                                                    \
    FIELD(row, int64_t, function_ns, HP_IS_DURATION) /* the self time of `function` */             \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK)                                                 \
    /* the sampled one with the most self time */                                                  \
    FIELD(row, uint32_t, function, HP_IS_NONE_OR_ROW_OF(functions))
HP_DECLARE_ROW(hp_other_processes_row, HP_OTHER_PROCESSES_FIELDS);

/* A thread whose events end in a loop that only polls. */
#define HP_FINAL_POLLS_FIELDS(FIELD, row)                                                          \
    FIELD(row, int64_t, length_ns, HP_IS_DURATION) /* of that loop */                              \
    /* From the rank's last other communication, on any thread, until its end. */                  \
    FIELD(row, int64_t, quiet_ns, HP_IS_DURATION)                                                  \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, thread, HP_IS_ANY)         /* within the rank */                          \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes)) /* of the last test or probe */                \
    FIELD(row, uint32_t, unused, HP_IS_PADDING)
HP_DECLARE_ROW(hp_final_polls_row, HP_FINAL_POLLS_FIELDS);

/* hprof's own cost on one rank, over the whole run. Only ranks whose recorder finished have a row.
 * */
#define HP_OVERHEAD_FIELDS(FIELD, row)                                                             \
    FIELD(row, int64_t, wall_ns, HP_IS_DURATION)                                                   \
    FIELD(row, int64_t, calls_ns, HP_IS_DURATION)    /* estimated */                               \
    FIELD(row, int64_t, samples_ns, HP_IS_DURATION)  /* estimated */                               \
    FIELD(row, int64_t, sync_ns, HP_IS_DURATION)     /* measured */                                \
    FIELD(row, int64_t, recorder_ns, HP_IS_DURATION) /* measured */                                \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    /* What one reading of each clock costs on its host. */                                        \
    FIELD(row, uint32_t, tick_read_ns, HP_IS_ANY)                                                  \
    FIELD(row, uint32_t, cpu_clock_read_ns, HP_IS_ANY)                                             \
    FIELD(row, uint32_t, unused, HP_IS_PADDING)
HP_DECLARE_ROW(hp_overhead_row, HP_OVERHEAD_FIELDS);

/* One of the equal parts of a block's time, from which a timeline is drawn without decoding the
 * block. All zeros is a bin of which nothing is known. Whoever reads one checks its paths. */
#define HP_BLOCK_SUMMARY_BIN_FIELDS(FIELD, row)                                                    \
    /* 1 + the path of the call that fills the longest interval in it, or 0 */                     \
    FIELD(row, uint32_t, call, HP_IS_ANY)                                                          \
    FIELD(row, uint32_t, sample, HP_IS_ANY) /* 1 + the path of its last sample, or 0 */            \
    /* Shares of the bin in 255ths, rounded up so that nothing vanishes. */                        \
    FIELD(row, uint8_t, in_calls, HP_IS_ANY)                                                       \
    FIELD(row, uint8_t, off_cpu, HP_IS_ANY)                                                        \
    FIELD(row, uint8_t, unrecorded, HP_IS_ANY)                                                     \
    FIELD(row, uint8_t, unused, HP_IS_ANY)
HP_DECLARE_ROW(hp_block_summary_bin, HP_BLOCK_SUMMARY_BIN_FIELDS);

#endif
