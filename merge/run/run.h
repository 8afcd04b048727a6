/* A merged run in memory: the tables of merged.h5, apart from the events themselves.
 *
 * The merge fills these tables step by step and a reader loads them, so code that works on them
 * serves both. Each row is declared once, with its columns' checks (runtime/format/row_macros.h),
 * and tables.c lists the tables. docs/reference/file-format.md describes the columns. */
#ifndef HP_MERGE_RUN_RUN_H
#define HP_MERGE_RUN_RUN_H

#include "merge/run/clock_map.h"
#include "merge/run/code_rows.h"
#include "merge/run/counter_rows.h"
#include "merge/run/gpu_rows.h"
#include "merge/run/indexed_rows.h"
#include "merge/run/long_lived_rows.h"
#include "merge/run/profile_rows.h"
#include "merge/run/selection.h"
#include "merge/run/step_rows.h"
#include "merge/run/wait_rows.h"
#include "runtime/base/error.h"
#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/base/sort.h"
#include "runtime/base/string_table.h"
#include "runtime/format/row_macros.h"
#include "runtime/format/tables/list.h"

#define HP_MERGED_NAME "merged.h5"
#define HP_MERGED_FORMAT "hprof-merged"
/* The root attribute `version`. It rises only when an existing dataset changes so that an earlier
 * hprof would misread it; that hprof then refuses the file. */
#define HP_MERGED_VERSION 1
/* The root attribute `analysis_version`. It rises when the merge adds a dataset or computes a
 * result differently, and makes hprof compute the results of earlier files again. */
#define HP_ANALYSIS_VERSION 4

/* What holds for the whole run. */
#define HP_SUMMARY_ROW_FIELDS(FIELD, row)                                                          \
    FIELD(row, uint64_t, inputs, HP_IS_ANY) /* a hash of the rank files' names, sizes and times */ \
    FIELD(row, uint64_t, collectives_matched, HP_IS_ANY)                                           \
    FIELD(row, uint64_t, collectives_unmatched, HP_IS_ANY)                                         \
    FIELD(row, uint32_t, command, HP_IS_STRING)                                                    \
    FIELD(row, uint32_t, program, HP_IS_STRING)                                                    \
    FIELD(row, uint32_t, launch, HP_IS_STRING)                                                     \
    FIELD(row, uint32_t, label, HP_IS_STRING)                                                      \
    FIELD(row, uint32_t, started, HP_IS_STRING)                                                    \
    FIELD(row, uint32_t, mpi_library, HP_IS_STRING)                                                \
    FIELD(row, uint32_t, debug_path, HP_IS_STRING)                                                 \
    FIELD(row, uint32_t, sample_rate, HP_IS_ANY)                                                   \
    FIELD(row, int32_t, world_size, HP_IS_BETWEEN(1, INT32_MAX))                                   \
    FIELD(row, uint32_t, complete, HP_IS_ANY) /* every rank that was to be recorded is complete */
HP_DECLARE_ROW(hp_summary_row, HP_SUMMARY_ROW_FIELDS);

/* A sentence for the user, or the options of hprof-run. */
#define HP_NOTE_FIELDS(FIELD, row) FIELD(row, uint32_t, text, HP_IS_STRING)
HP_DECLARE_ROW(hp_note_row, HP_NOTE_FIELDS);

/* A module that has a build id. */
#define HP_BUILD_FIELDS(FIELD, row)                                                                \
    FIELD(row, uint32_t, module, HP_IS_STRING) /* base name */                                     \
    FIELD(row, uint32_t, id, HP_IS_STRING)     /* hex digits */
HP_DECLARE_ROW(hp_build_row, HP_BUILD_FIELDS);

/* The time in the life of a rank's main thread that was not recorded. */
#define HP_PAUSE_FIELDS(FIELD, row) FIELD(row, int64_t, ns, HP_IS_DURATION)
HP_DECLARE_ROW(hp_pause_row, HP_PAUSE_FIELDS);

/* One function, however many ranks, addresses and compiler-made clones it has. */
#define HP_FUNCTION_FIELDS(FIELD, row)                                                             \
    /* demangled, without parameters; or "module+0xOFFSET" */                                      \
    FIELD(row, uint32_t, name, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, full_name, HP_IS_STRING) /* with parameters, to tell overloads apart */   \
    FIELD(row, uint32_t, module, HP_IS_STRING)    /* base name, HP_MODULE_PIPE or "" */            \
    FIELD(row, uint32_t, kind, HP_IS_BELOW(HP_FRAME_KINDS))
HP_DECLARE_ROW(hp_function_row, HP_FUNCTION_FIELDS);

/* A node of the run's call-path tree: a function at a source line. In a node with children the line
 * is that of the call; in a sampled leaf it is the line that ran. */
#define HP_NODE_FIELDS(FIELD, row)                                                                 \
    FIELD(row, uint32_t, parent, HP_IS_NONE_OR_ROW_OF(nodes)) /* an earlier node */                \
    FIELD(row, uint32_t, function, HP_IS_ROW_OF(functions))                                        \
    FIELD(row, uint32_t, file, HP_IS_STRING) /* "" if unknown */                                   \
    FIELD(row, uint32_t, line, HP_IS_ANY)    /* 0 if unknown */
HP_DECLARE_ROW(hp_node_row, HP_NODE_FIELDS);

#define HP_RANK_ROW_FIELDS(FIELD, row)                                                             \
    FIELD(row, int64_t, begin_ns, HP_IS_INSTANT)                                                   \
    FIELD(row, int64_t, end_ns, HP_IS_INSTANT)                                                     \
    /* Wall time is the main thread's. The next three are summed over all threads. */              \
    FIELD(row, int64_t, wall_ns, HP_IS_DURATION)                                                   \
    FIELD(row, int64_t, compute_ns, HP_IS_DURATION)                                                \
    FIELD(row, int64_t, mpi_ns, HP_IS_DURATION)                                                    \
    FIELD(row, int64_t, off_cpu_ns, HP_IS_DURATION)                                                \
    /* from the end of its last finished call to `end_ns`, or HP_UNKNOWN */                        \
    FIELD(row, int64_t, since_call_ns, HP_IS_ANY)                                                  \
    FIELD(row, uint64_t, events_lost, HP_IS_ANY)                                                   \
    FIELD(row, uint64_t, state_ticks, HP_IS_TICKS)   /* when its file was last written */          \
    FIELD(row, uint64_t, profile_since, HP_IS_TICKS) /* from when it has only totals; or 0 */      \
    /* by ascending node */                                                                        \
    FIELD(row, struct hp_row_range, profile, HP_IS_RANGE_OF(costs), HP_COLUMN("costs"))            \
    /* by ascending object */                                                                      \
    FIELD(row, struct hp_row_range, object_profile, HP_IS_RANGE_OF(object_costs),                  \
          HP_COLUMN("object_costs"))                                                               \
    FIELD(row, struct hp_row_range, sizes, HP_IS_RANGE_OF(sizes)) /* by function, then bin */      \
    FIELD(row, struct hp_row_range, open_calls, HP_IS_RANGE_OF(open_calls))                        \
    FIELD(row, struct hp_row_range, pending, HP_IS_RANGE_OF(pending)) /* oldest first */           \
    FIELD(row, struct hp_row_range, threads, HP_IS_RANGE_OF(threads))                              \
    FIELD(row, struct hp_row_range, paths, HP_IS_RANGE_OF(paths))                                  \
    FIELD(row, struct hp_row_range, object_numbers, HP_IS_RANGE_OF(object_numbers))                \
    FIELD(row, struct hp_row_range, blocks, HP_IS_RANGE_OF(blocks))                                \
    FIELD(row, struct hp_row_range, totals, HP_IS_RANGE_OF(totals))                                \
    /* The breakpoints of the clock map from its ticks to its host's CLOCK_MONOTONIC. */           \
    FIELD(row, struct hp_row_range, breakpoints, HP_IS_RANGE_OF(knots), HP_COLUMN("knots"))        \
    FIELD(row, int32_t, rank, HP_IS_WORLD_RANK)                                                    \
    FIELD(row, int32_t, code, HP_IS_ANY) /* exit status, signal or error code: see `ending` */     \
    FIELD(row, uint32_t, host, HP_IS_ROW_OF(hosts))                                                \
    FIELD(row, uint32_t, thread_count, HP_IS_ANY) /* of those that count for the rank */           \
    FIELD(row, uint32_t, ending, HP_IS_BETWEEN(0, HP_ENDING_KILLED))                               \
    FIELD(row, uint32_t, mpi_phase, HP_IS_BETWEEN(0, HP_MPI_FINALIZED))                            \
    /* It exited, after MPI_Finalize if it began MPI, and its file is whole. */                    \
    FIELD(row, uint32_t, complete, HP_IS_ANY)                                                      \
    /* The call that it ended in, or else its last call. */                                        \
    FIELD(row, uint32_t, last_node, HP_IS_NONE_OR_ROW_OF(nodes))                                   \
    FIELD(row, uint32_t, cpus, HP_IS_STRING)      /* its binding, as "0-3" */                      \
    FIELD(row, uint32_t, rank_process, HP_IS_ANY) /* that called MPI_Init first, or HP_NONE */     \
    FIELD(row, uint32_t, main_thread, HP_IS_ANY)  /* among its threads, or HP_NONE */              \
    FIELD(row, uint32_t, sample_rate, HP_IS_ANY)                                                   \
    FIELD(row, uint32_t, closed, HP_IS_ANY)  /* its recorder finished */                           \
    FIELD(row, uint32_t, damaged, HP_IS_ANY) /* part of its file could not be used */
HP_DECLARE_ROW(hp_rank_row, HP_RANK_ROW_FIELDS);

#define HP_HOST_FIELDS(FIELD, row)                                                                 \
    /* Its CLOCK_MONOTONIC less that of the lowest rank's host, at the start of the run. */        \
    FIELD(row, int64_t, offset_ns, HP_IS_ANY)                                                      \
    /* Bounds the offset's error over the whole run; HP_UNKNOWN if nothing does. */                \
    FIELD(row, int64_t, error_ns, HP_IS_ANY)                                                       \
    FIELD(row, double, drift_ppm, HP_IS_ANY)                                                       \
    FIELD(row, double, drift_error_ppm, HP_IS_ANY)                                                 \
    /* The breakpoints of the clock map from its CLOCK_MONOTONIC to run time. */                   \
    FIELD(row, struct hp_row_range, breakpoints, HP_IS_RANGE_OF(knots), HP_COLUMN("knots"))        \
    FIELD(row, uint32_t, name, HP_IS_STRING)                                                       \
    /* "reference", "ping-pong", "messages" or "wall time" */                                      \
    FIELD(row, uint32_t, method, HP_IS_STRING)
HP_DECLARE_ROW(hp_host_row, HP_HOST_FIELDS);

/* A communicator, window or file, once for all of its members. */
#define HP_RUN_OBJECT_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint64_t, id, HP_IS_ANY) /* the same on all of its members */                       \
    FIELD(row, struct hp_row_range, members, HP_IS_RANGE_OF(members))                              \
    FIELD(row, uint32_t, kind, HP_IS_BETWEEN(0, HP_OBJECT_FILE))                                   \
    FIELD(row, uint32_t, size, HP_IS_ANY) /* processes, of both groups in an inter-communicator */ \
    FIELD(row, uint32_t, name, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, creator, HP_IS_STRING) /* the MPI function that made it */
HP_DECLARE_ROW(hp_run_object_row, HP_RUN_OBJECT_FIELDS);

/* A call that had not returned, or a non-blocking operation that had not completed, when its rank's
 * file was last written. The stack of a crash is listed as a call whose node is code. */
#define HP_UNFINISHED_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint64_t, begin, HP_IS_TICKS)                                                       \
    FIELD(row, int64_t, begin_ns, HP_IS_INSTANT)                                                   \
    FIELD(row, int64_t, duration_ns, HP_IS_DURATION)                                               \
    /* Of a collective: how many came before it on its object. */                                  \
    FIELD(row, uint64_t, ordinal, HP_IS_ANY)                                                       \
    /* Of a collective: the members known not to have entered it. */                               \
    FIELD(row, struct hp_row_range, absent, HP_IS_RANGE_OF(members))                               \
    FIELD(row, uint32_t, thread, HP_IS_ANY) /* among its rank's threads */                         \
    FIELD(row, uint32_t, path, HP_IS_ANY)   /* among its rank's paths */                           \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))                                                \
    FIELD(row, uint32_t, object, HP_IS_NONE_OR_ROW_OF(objects))                                    \
    /* As asked for, so possibly HP_PEER_NONE, HP_PEER_ANY or HP_TAG_ANY. */                       \
    FIELD(row, int32_t, peer, HP_IS_ANY)                                                           \
    FIELD(row, int32_t, tag, HP_IS_ANY)                                                            \
    /* Of a call: HP_OP_COLLECTIVE if it is one, else HP_OP_NONE. */                               \
    FIELD(row, uint32_t, op, HP_IS_BETWEEN(0, HP_OP_FILE))
HP_DECLARE_ROW(hp_unfinished_row, HP_UNFINISHED_FIELDS);

#define HP_RUN_THREAD_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint64_t, begin, HP_IS_TICKS)                                                       \
    FIELD(row, uint32_t, process, HP_IS_ANY) /* among its rank's processes */                      \
    FIELD(row, int32_t, pid, HP_IS_ANY)                                                            \
    FIELD(row, int32_t, tid, HP_IS_ANY)
HP_DECLARE_ROW(hp_run_thread_row, HP_RUN_THREAD_FIELDS);

/* What a row of a rank file's `paths`, to which its events refer, stands for. */
#define HP_RUN_PATH_FIELDS(FIELD, row)                                                             \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))                                                \
    /* 0 for a language binding's own call, which adds time but no calls or bytes. */              \
    FIELD(row, uint32_t, counted, HP_IS_ANY)
HP_DECLARE_ROW(hp_run_path_row, HP_RUN_PATH_FIELDS);

/* What an object number in a rank's events stands for. */
#define HP_OBJECT_NUMBER_FIELDS(FIELD, row)                                                        \
    FIELD(row, uint32_t, number, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, object, HP_IS_ROW_OF(objects))
HP_DECLARE_ROW(hp_object_number_row, HP_OBJECT_NUMBER_FIELDS);

/* Any HP_ARRAY, seen without its type. */
struct hp_rows {
    void *items;
    size_t count, capacity;
};

struct hp_run {
    struct hp_string_table strings;
    HP_ARRAY(struct hp_summary_row) summary; /* one row */
    HP_ARRAY(struct hp_note_row) notes;
    HP_ARRAY(struct hp_build_row) builds;
    HP_ARRAY(struct hp_note_row) options; /* of hprof-run: each text that some rank has */
    HP_ARRAY(struct hp_overhead_row) overheads;
    struct hp_wait_results wait_results;
    HP_ARRAY(struct hp_function_row) functions;
    HP_ARRAY(struct hp_node_row) nodes;
    HP_ARRAY(struct hp_rank_row) ranks;   /* ascending */
    HP_ARRAY(struct hp_pause_row) pauses; /* one for each of those, or none */
    HP_ARRAY(struct hp_profile_row) profile;
    HP_ARRAY(struct hp_object_profile_row) object_profile;
    HP_ARRAY(struct hp_thread_cpu_row) thread_cpu;
    HP_ARRAY(struct hp_final_polls_row) final_polls;
    HP_ARRAY(struct hp_other_processes_row) other_processes;
    HP_ARRAY(struct hp_size_bin) sizes;
    HP_ARRAY(struct hp_unfinished_row) open_calls;
    HP_ARRAY(struct hp_unfinished_row) pending;
    HP_ARRAY(struct hp_host_row) hosts;
    HP_ARRAY(struct hp_pair) pairs; /* by src and then dst */
    HP_ARRAY(struct hp_access) accesses;
    HP_ARRAY(struct hp_run_object_row) objects;
    HP_ARRAY(struct hp_member_row) members;
    /* The rest is needed only to read events. */
    HP_ARRAY(struct hp_breakpoint) breakpoints; /* of all clock maps */
    HP_ARRAY(struct hp_run_thread_row) threads;
    HP_ARRAY(struct hp_run_path_row) paths;
    HP_ARRAY(struct hp_object_number_row) object_numbers;
    HP_ARRAY(struct hp_block_row) blocks;
    HP_ARRAY(struct hp_total_row) totals;
    HP_ARRAY(struct hp_block_summary_bin) block_summary_bins; /* of all blocks in turn */
    HP_ARRAY(struct hp_chunk_row) chunks[HP_INDEXED_TABLES];
    HP_ARRAY(struct hp_coverage_row) coverage;                  /* one for each rank */
    HP_ARRAY(struct hp_thread_extent_row) thread_extents;       /* one for each thread */
    HP_ARRAY(struct hp_classifier_state_row) classifier_states; /* one for each block */
    HP_ARRAY(struct hp_poll_evidence_row) poll_evidence;        /* likewise */
    HP_ARRAY(struct hp_region_row) long_regions;
    HP_ARRAY(struct hp_allocation_row) long_allocations;
    HP_ARRAY(struct hp_launching_thread_row) launching_threads; /* one for each rank, or none */

    struct hp_code_tables code;
    struct hp_activity activity;
    struct hp_step_tables steps;
    struct hp_counter_tables counter_tables;
    /* By rank and then by end. A time filter keeps whole every row that touches it: whether a row
     * that lies partly outside can be divided is for its view to say. */
    struct hp_rows collector_rows[HP_MAX_COLLECTOR_TABLES];
};

/* The first two nodes of every run. */
enum {
    HP_NODE_OFF_CPU,
    HP_NODE_UNSAMPLED
};

/* Appends `length` rows to an HP_ARRAY, and yields their row range. */
#define HP_APPEND(array, rows, length)                                                             \
    ((array).items = hp_grow((array).items, &(array).capacity, (array).count + (length),           \
                             sizeof *(array).items),                                               \
     hp_rows_append((array).items, &(array).count, rows, length, sizeof *(array).items))
struct hp_row_range hp_rows_append(void *items, size_t *count, const void *rows, size_t length,
                                   size_t row_size);

/* Gives an HP_ARRAY `length` rows. Those that it never had are zeros. */
#define HP_RESIZE(array, length)                                                                   \
    ((array).count = (length), (array).items = hp_grow((array).items, &(array).capacity,           \
                                                       (array).count, sizeof *(array).items))

/* Whether a thread of that process is part of the rank. */
static inline bool hp_process_counts(const struct hp_rank_row *rank, uint32_t process)
{
    return rank->rank_process == HP_NONE || process == rank->rank_process;
}

/* The `code` of a rank with no known ending, if its recorder wrote to its file during the merge. */
enum {
    HP_CODE_RUNNING = 1
};

static inline bool hp_rank_is_running(const struct hp_rank_row *rank)
{
    return rank->ending == HP_ENDING_UNKNOWN && rank->code == HP_CODE_RUNNING;
}

/* Whether the rank may have gone on unrecorded for a part of the time until `end_ns`. The files of
 * a running job are up to a second old, and so are those of a job that was killed whole. */
static inline bool hp_record_breaks_off(const struct hp_rank_row *rank, int64_t end_ns)
{
    return rank->ending == HP_ENDING_UNKNOWN && !hp_rank_is_running(rank) &&
           end_ns - rank->end_ns > INT64_C(1500000000);
}

/* Two numbers as one key of a map, or of a sort. */
static inline uint64_t hp_key_of(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

/* An empty run, with its summary row. */
void hp_run_init(struct hp_run *run);

/* Returns the offset of `text`, which is added if it is new. */
uint32_t hp_run_string(struct hp_run *run, const char *text);

/* Valid until the next string is added. */
static inline const char *hp_run_text(const struct hp_run *run, uint32_t string)
{
    return run->strings.bytes.items + string;
}

void hp_run_note(struct hp_run *run, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds "Rank 3: text" or "Ranks 0-7: text"; nothing if the set is empty. Empties the set. */
void hp_run_note_ranks(struct hp_run *run, struct hp_rank_set *ranks, const char *text);

/* Row numbers, or HP_NONE. */
uint32_t hp_run_find_rank(const struct hp_run *run, int32_t rank);
uint32_t hp_run_find_pair(const struct hp_run *run, int32_t src, int32_t dst);

/* From the numbers in a rank's signatures to rows of `objects`. The caller owns the map. */
struct hp_map hp_run_object_numbers(const struct hp_run *run, const struct hp_rank_row *rank);

static inline enum hp_frame_kind hp_run_node_kind(const struct hp_run *run, uint32_t node)
{
    return (enum hp_frame_kind)run->functions.items[run->nodes.items[node].function].kind;
}

/* `breakpoints` is that column of a rank or host. Valid until the next breakpoint is added. */
static inline struct hp_clock_map hp_run_clock_map(const struct hp_run *run,
                                                   struct hp_row_range breakpoints)
{
    return (struct hp_clock_map){
        breakpoints.count ? run->breakpoints.items + breakpoints.first : NULL, breakpoints.count};
}

/* Between a rank's ticks and the run's timeline. */
int64_t hp_run_time_of(const struct hp_run *run, const struct hp_rank_row *rank, uint64_t ticks);
uint64_t hp_run_ticks_of(const struct hp_run *run, const struct hp_rank_row *rank, int64_t ns);

#endif
