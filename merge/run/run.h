/* A merged run in memory: the tables of merged.h5, apart from the events themselves.
 *
 * The merge fills these tables step by step and a reader loads them, so code that works on them
 * serves both. Rows are stored as they lie here. Strings are offsets into `strings`, and other
 * references are row numbers. docs/file-format.md describes the columns. */
#ifndef HP_MERGE_RUN_RUN_H
#define HP_MERGE_RUN_RUN_H

#include "merge/run/clock_map.h"
#include "merge/run/code_rows.h"
#include "merge/run/counter_rows.h"
#include "merge/run/gpu_rows.h"
#include "merge/run/profile_rows.h"
#include "merge/run/selection.h"
#include "merge/run/wait_rows.h"
#include "runtime/base/error.h"
#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/base/sort.h"
#include "runtime/format/row_macros.h"
#include "runtime/format/tables/list.h"

#define HP_MERGED_FORMAT "hprof-merged"
#define HP_MERGED_VERSION 1
#define HP_MERGED_NAME "merged.h5"

struct hp_summary_row {
    uint64_t inputs; /* a hash of the rank files' names, sizes and times */
    uint64_t collectives_matched, collectives_unmatched;
    uint32_t command, program, launch, label, started, mpi_library, debug_path; /* strings */
    uint32_t sample_rate;
    int32_t world_size;
    uint32_t complete;
};

struct hp_note_row {
    uint32_t text;
};

struct hp_build_row {
    uint32_t module, id; /* strings */
};

/* The time in the life of a rank's main thread that was not recorded. */
struct hp_pause_row {
    int64_t ns;
};

struct hp_function_row {
    uint32_t name, full_name, module; /* strings */
    uint32_t kind;
};

struct hp_node_row {
    uint32_t parent, function;
    uint32_t file; /* string */
    uint32_t line;
};

struct hp_rank_row {
    int64_t begin_ns, end_ns, wall_ns, compute_ns, mpi_ns, off_cpu_ns, since_call_ns;
    uint64_t events_lost;
    uint64_t state_ticks, profile_since;
    struct hp_row_range costs, object_costs, sizes, open_calls, pending;
    struct hp_row_range threads, paths, object_numbers, blocks, totals;
    struct hp_row_range knots; /* from its ticks to its host's CLOCK_MONOTONIC */
    int32_t rank, code;
    uint32_t host, thread_count, ending, mpi_phase, complete, last_node;
    uint32_t cpus; /* string */
    uint32_t rank_process, main_thread, sample_rate;
    uint32_t closed, damaged;
};

struct hp_host_row {
    int64_t offset_ns, error_ns;
    double drift_ppm, drift_error_ppm;
    struct hp_row_range knots; /* from its CLOCK_MONOTONIC to the run's timeline */
    uint32_t name, method;     /* strings */
};

struct hp_run_object_row {
    uint64_t id;
    struct hp_row_range members;
    uint32_t kind, size;
    uint32_t name, creator; /* strings */
};

struct hp_unfinished_row {
    uint64_t begin; /* ticks */
    int64_t begin_ns, duration_ns;
    uint64_t ordinal;           /* of a collective: how many came before it on its object */
    struct hp_row_range absent; /* members */
    uint32_t thread, path, node, object;
    int32_t peer, tag;
    uint32_t op;
};

struct hp_run_thread_row {
    uint64_t begin; /* ticks */
    uint32_t process;
    int32_t pid, tid;
};

/* What a rank's path number stands for. */
struct hp_run_path_row {
    uint32_t node;
    uint32_t counted; /* 0: a language binding's own call, which adds time and nothing else */
};

struct hp_object_number_row {
    uint32_t number, object;
};

/* One table, whose rows are in order of rank and then of their ends. Strings are offsets into the
 * run's. A profile has the rows of its ranks that touch its span of time, whole: whether a row that
 * lies partly outside can be divided is for its view to say. */
struct hp_side_list {
    void *items;
    size_t count, capacity;
};

struct hp_run {
    HP_ARRAY(char) strings;
    HP_ARRAY(struct hp_summary_row) summary; /* one row */
    HP_ARRAY(struct hp_note_row) notes;
    HP_ARRAY(struct hp_build_row) builds;
    HP_ARRAY(struct hp_note_row) options; /* of hprof-run: each text that some rank has */
    HP_ARRAY(struct hp_overhead_row) overheads;
    struct hp_wait_results waiting;
    HP_ARRAY(struct hp_function_row) functions;
    HP_ARRAY(struct hp_node_row) nodes;
    HP_ARRAY(struct hp_rank_row) ranks;   /* ascending */
    HP_ARRAY(struct hp_pause_row) pauses; /* one for each of those, or none */
    HP_ARRAY(struct hp_cost) costs;
    HP_ARRAY(struct hp_object_cost) object_costs;
    HP_ARRAY(struct hp_size_bin) sizes;
    HP_ARRAY(struct hp_unfinished_row) open_calls;
    HP_ARRAY(struct hp_unfinished_row) pending;
    HP_ARRAY(struct hp_host_row) hosts;
    HP_ARRAY(struct hp_pair) pairs; /* by src and then dst */
    HP_ARRAY(struct hp_access) accesses;
    HP_ARRAY(struct hp_run_object_row) objects;
    HP_ARRAY(struct hp_member_row) members;
    /* The rest is needed only to read events. */
    HP_ARRAY(struct hp_breakpoint) knots;
    HP_ARRAY(struct hp_run_thread_row) threads;
    HP_ARRAY(struct hp_run_path_row) paths;
    HP_ARRAY(struct hp_object_number_row) object_numbers;
    HP_ARRAY(struct hp_block_row) blocks;
    HP_ARRAY(struct hp_total_row) totals;
    HP_ARRAY(struct hp_summary_bin) outlines; /* of all blocks in turn, or none */

    struct hp_code_tables code;
    struct hp_activity activity;
    struct hp_counting counting;
    struct hp_side_list side[HP_SIDE_MAX_TABLES];

    struct hp_map string_index; /* not stored: hash of a text to its offset */
};

/* The first two nodes of every run. */
enum {
    HP_NODE_OFF_CPU,
    HP_NODE_UNSAMPLED
};

/* Appends `length` rows to an HP_ARRAY, and yields their span. */
#define HP_APPEND(array, rows, length)                                                             \
    ((array).items = hp_grow((array).items, &(array).capacity, (array).count + (length),           \
                             sizeof *(array).items),                                               \
     hp_rows_append((array).items, &(array).count, rows, length, sizeof *(array).items))
struct hp_row_range hp_rows_append(void *items, size_t *count, const void *rows, size_t length,
                                   size_t row_size);

static inline uint64_t hp_key_of(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

/* An empty run, with its summary row. */
void hp_run_init(struct hp_run *run);

/* Returns the offset of `text`, which must not lie in the run's own strings. */
uint32_t hp_run_string(struct hp_run *run, const char *text);

/* Valid until the next string is added. */
static inline const char *hp_run_text(const struct hp_run *run, uint32_t string)
{
    return run->strings.items + string;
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

/* Valid until the next knot is added. */
static inline struct hp_clock_map hp_run_clock_map(const struct hp_run *run,
                                                   struct hp_row_range knots)
{
    return (struct hp_clock_map){knots.count ? run->knots.items + knots.first : NULL, knots.count};
}

/* Between a rank's ticks and the run's timeline. */
int64_t hp_run_time_of(const struct hp_run *run, const struct hp_rank_row *rank, uint64_t ticks);
uint64_t hp_run_ticks_of(const struct hp_run *run, const struct hp_rank_row *rank, int64_t ns);

#endif
