/* The stored results that are as long as the trace itself: matched messages, wait states, the
 * critical path, and what the replay needs beside the messages.
 *
 * These tables are never in memory whole. Each is a series of compressed chunks, and each chunk
 * holds rows of one thread in time order. A small table of hp_chunk_row is their time index, so a
 * reader decodes only the chunks that reach into its interval (merge/trace/indexed_table.h).
 *
 * Times are nanoseconds on the run's timeline. Only `end_ns` is an instant, since the differences
 * from it compress better. The "kept time" of a thread is what the replay keeps: the run's time
 * less the time that it has spent unrecorded, or in MPI calls other than file access. */
#ifndef HP_MERGE_RUN_INDEXED_ROWS_H
#define HP_MERGE_RUN_INDEXED_ROWS_H

#include "merge/run/clock_map.h"
#include "merge/run/wait_rows.h"
#include "runtime/format/row_macros.h"

#define HP_IS_TIME_DIFFERENCE HP_IS_BETWEEN(-2 * HP_TIME_LIMIT, 2 * HP_TIME_LIMIT)

/* A matched message, under the thread whose call completed the receive. */
#define HP_MESSAGE_FIELDS(FIELD, row)                                                              \
    FIELD(row, uint32_t, sender, HP_IS_ROW_OF(threads))                                            \
    FIELD(row, uint32_t, object, HP_IS_ROW_OF(objects))                                            \
    /* When the receiving call returned, and its length. */                                        \
    FIELD(row, int64_t, end_ns, HP_IS_RUN_TIME)                                                    \
    FIELD(row, int64_t, receive_length_ns, HP_IS_DURATION, HP_COLUMN("receive_ns"))                \
    /* From the entry of the sending call until `end_ns`; negative if the message is reversed. */  \
    FIELD(row, int64_t, transit_ns, HP_IS_TIME_DIFFERENCE)                                         \
    FIELD(row, int64_t, send_length_ns, HP_IS_DURATION, HP_COLUMN("send_ns"))                      \
    /* The sender's kept time at its call, less the receiver's at its own. */                      \
    FIELD(row, int64_t, lead_ns, HP_IS_TIME_DIFFERENCE)                                            \
    FIELD(row, uint64_t, bytes, HP_IS_ANY)                                                         \
    FIELD(row, uint32_t, send_node, HP_IS_ROW_OF(nodes))                                           \
    FIELD(row, uint32_t, receive_node, HP_IS_ROW_OF(nodes))                                        \
    /* Which of their calls' operations the two ends are. */                                       \
    FIELD(row, uint32_t, send_operation, HP_IS_ANY)                                                \
    FIELD(row, uint32_t, receive_operation, HP_IS_ANY)                                             \
    FIELD(row, int32_t, tag, HP_IS_ANY)                                                            \
    FIELD(row, uint32_t, unused, HP_IS_ANY)
HP_DECLARE_ROW(hp_message_row, HP_MESSAGE_FIELDS);

enum hp_dependency_kind {
    /* The call needs `partner` to have entered a call. `value_ns` is the partner's lead, as
     * `lead_ns` is for a message. */
    HP_NEEDS_CALL,
    /* The same for a partner whose recording was off. `value_ns` is the time waited for it. */
    HP_NEEDS_UNRECORDED_CALL,
    /* The call needs all members to have entered a collective, of whom `partner` came last.
     * `value_ns` is the thread's kept time. */
    HP_NEEDS_COLLECTIVE,
    /* The thread entered a collective at `end_ns`, with the kept time `value_ns`. */
    HP_ENTERS_COLLECTIVE,
    HP_ENTERS_AND_NEEDS_COLLECTIVE, /* in one blocking call */
    HP_DEPENDENCY_KINDS
};

/* Any reason but a message's arrival why a call could not return before another thread had entered
 * one. */
#define HP_DEPENDENCY_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint32_t, kind, HP_IS_BELOW(HP_DEPENDENCY_KINDS))                                   \
    FIELD(row, uint32_t, partner, HP_IS_ROW_OF(threads))                                           \
    /* When the call returned, and its length. */                                                  \
    FIELD(row, int64_t, end_ns, HP_IS_RUN_TIME)                                                    \
    FIELD(row, int64_t, length_ns, HP_IS_DURATION)                                                 \
    /* From the partner's entry until `end_ns`. */                                                 \
    FIELD(row, int64_t, transit_ns, HP_IS_TIME_DIFFERENCE)                                         \
    /* Its meaning depends on the kind; see enum hp_dependency_kind. */                            \
    FIELD(row, int64_t, value_ns, HP_IS_TIME_DIFFERENCE)                                           \
    /* A collective's object, its number on that, and how many members need it and enter it. */    \
    FIELD(row, uint32_t, object, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, ordinal, HP_IS_ANY)                                                       \
    FIELD(row, uint32_t, waiters, HP_IS_ANY)                                                       \
    FIELD(row, uint32_t, entries, HP_IS_ANY)
HP_DECLARE_ROW(hp_dependency_row, HP_DEPENDENCY_FIELDS);

/* The part of one call in which its thread waited. A polling loop has a row for each series of
 * polls and each sleep between them. A row of no length only marks a synchronisation point. The
 * dataset is `waits`; the one called `wait_states` has sums of these (wait_rows.h). */
#define HP_WAIT_STATE_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))    /* the call; for a sleep, the last poll */  \
    FIELD(row, uint32_t, cause, HP_IS_ROW_OF(threads)) /* the thread that was late */              \
    FIELD(row, int64_t, end_ns, HP_IS_RUN_TIME)                                                    \
    FIELD(row, int64_t, length_ns, HP_IS_DURATION)                                                 \
    /* How long after `end_ns` the late thread came: 0 unless this is a poll, sleep or probe. */   \
    FIELD(row, int64_t, remaining_ns, HP_IS_DURATION)                                              \
    /* The object whose members all synchronised at `end_ns`, in a blocking collective. */         \
    FIELD(row, uint32_t, synchronised, HP_IS_NONE_OR_ROW_OF(objects))                              \
    FIELD(row, uint16_t, pattern, HP_IS_BELOW(HP_PATTERN_COUNT))                                   \
    /* Clock error could explain the wait, or its cause is a guess. */                             \
    FIELD(row, uint8_t, uncertain, HP_IS_ANY)                                                      \
    FIELD(row, uint8_t, is_sleep, HP_IS_ANY)
HP_DECLARE_ROW(hp_wait_state_row, HP_WAIT_STATE_FIELDS);

/* A part of the critical path that stays on one thread. */
#define HP_PATH_SEGMENT_FIELDS(FIELD, row)                                                         \
    FIELD(row, int64_t, end_ns, HP_IS_RUN_TIME)                                                    \
    FIELD(row, int64_t, length_ns, HP_IS_DURATION)
HP_DECLARE_ROW(hp_path_segment_row, HP_PATH_SEGMENT_FIELDS);

/* Describes the chunk of the same number. Sorted by thread, and then by time. */
#define HP_CHUNK_FIELDS(FIELD, row)                                                                \
    /* The earliest and the latest instant of its rows, at either end of a message. */             \
    FIELD(row, int64_t, begin_ns, HP_IS_RUN_TIME)                                                  \
    FIELD(row, int64_t, end_ns, HP_IS_RUN_TIME)                                                    \
    FIELD(row, int64_t, sum_ns, HP_IS_DURATION) /* of the rows' own intervals */                   \
    FIELD(row, uint32_t, thread, HP_IS_ROW_OF(threads), HP_ASCENDING)                              \
    FIELD(row, uint32_t, count, HP_IS_BETWEEN(1, HP_MAX_CHUNK_ROWS)) /* the rest is padding */

enum {
    HP_MAX_CHUNK_ROWS = 4096
};
HP_DECLARE_ROW(hp_chunk_row, HP_CHUNK_FIELDS);

enum hp_indexed_table_id {
    HP_MESSAGES,
    HP_DEPENDENCIES,
    HP_WAIT_STATES,
    HP_CRITICAL_PATH,
    HP_INDEXED_TABLES,
    HP_JOINED_TABLES = HP_CRITICAL_PATH, /* how many the join and the wait states make */
};

/* What the wait analysis knows of the row of `ranks` with the same number. */
#define HP_COVERAGE_FIELDS(FIELD, row)                                                             \
    /* Ticks after which its events are not used: where they end, or some were first lost. */      \
    FIELD(row, uint64_t, last_valid, HP_IS_TICKS)                                                  \
    FIELD(row, uint32_t, lost_events, HP_IS_ANY) /* 1 if it is the latter */                       \
    FIELD(row, uint32_t, unused, HP_IS_PADDING)
HP_DECLARE_ROW(hp_coverage_row, HP_COVERAGE_FIELDS);

/* The same for a row of `threads`. All zeros for one that has no events, or does not count. */
#define HP_THREAD_EXTENT_FIELDS(FIELD, row)                                                        \
    /* Ticks: where it starts; and where it enters MPI_Finalize, or else its valid events end. */  \
    FIELD(row, uint64_t, begin, HP_IS_TICKS)                                                       \
    FIELD(row, uint64_t, end, HP_IS_TICKS)                                                         \
    /* Its call of MPI_Init, or two 0s. */                                                         \
    FIELD(row, uint64_t, init_begin, HP_IS_TICKS)                                                  \
    FIELD(row, uint64_t, init_end, HP_IS_TICKS)                                                    \
    FIELD(row, uint8_t, has_events, HP_IS_ANY)                                                     \
    FIELD(row, uint8_t, has_operations, HP_IS_ANY)                                                 \
    FIELD(row, uint8_t, communicates, HP_IS_ANY) /* more than it takes to manage MPI */            \
    FIELD(row, uint8_t, ends_paused, HP_IS_ANY)  /* recording was off after its last call */       \
    FIELD(row, uint32_t, was_paused, HP_IS_ANY)  /* it made an operation while recording was off */
HP_DECLARE_ROW(hp_thread_extent_row, HP_THREAD_EXTENT_FIELDS);

enum {
    HP_POLL_SITES = 4
};

/* The state of merge/match/call_classifier.h where the row of `blocks` with the same number
 * begins, so that an analysis can start at any block. Times are ticks. */
#define HP_CLASSIFIER_STATE_FIELDS(FIELD, row)                                                     \
    FIELD(row, uint64_t, excluded, HP_IS_TICKS)  /* communicating or unrecorded, since MPI_Init */ \
    FIELD(row, uint64_t, gap_begin, HP_IS_TICKS) /* the end of the last call */                    \
    FIELD(row, uint64_t, off_cpu_ns, HP_IS_DURATION) /* reported since then */                     \
    FIELD(row, uint64_t, sleep, HP_IS_TICKS)         /* the polling sleep that ended there */      \
    /* 1 + the nodes of tests and probes that have failed since they last succeeded; then 0s. */   \
    FIELD(row, uint32_t[HP_POLL_SITES], poll_sites, HP_IS_ANY)                                     \
    FIELD(row, uint32_t, poll_node, HP_IS_ROW_OF(nodes)) /* of the latest poll */                  \
    FIELD(row, uint8_t, last_class, HP_IS_ANY)           /* enum hp_call_class */                  \
    FIELD(row, uint8_t, is_polling, HP_IS_ANY) /* it has polled since it last communicated */      \
    FIELD(row, uint16_t, unused, HP_IS_PADDING)
HP_DECLARE_ROW(hp_classifier_state_row, HP_CLASSIFIER_STATE_FIELDS);

/* More of that state: what is known of the code between polls. */
#define HP_POLL_EVIDENCE_FIELDS(FIELD, row)                                                        \
    FIELD(row, uint64_t, counters, HP_IS_ANY) /* of two bits each, by the poll's node modulo 32 */ \
    FIELD(row, uint64_t, brief_gaps, HP_IS_ANY) /* in a row, up to here; see HP_BRIEF_GAP_NS */
HP_DECLARE_ROW(hp_poll_evidence_row, HP_POLL_EVIDENCE_FIELDS);

#endif
