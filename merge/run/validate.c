/* Checks a run that was read from a file, so that no other code has to.
 *
 * First every column is checked against the rule in its row's declaration. Then, with all row
 * numbers known to be good, come the conditions that span several columns or rows. */
#include "merge/run/packed_block.h"
#include "merge/run/tables.h"

#include <string.h>

/* ---- The rules of single columns ----------------------------------------------------------- */

/* A uint64_t above INT64_MAX comes out negative, which no rule for such a column accepts. */
static inline int64_t read_integer(const void *cell, enum hp_field_type type)
{
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        int32_t i32;
        int64_t i64;
    } value;
    switch (type) {
    case HP_U8:
        memcpy(&value, cell, sizeof value.u8);
        return value.u8;
    case HP_U16:
        memcpy(&value, cell, sizeof value.u16);
        return value.u16;
    case HP_U32:
        memcpy(&value, cell, sizeof value.u32);
        return value.u32;
    case HP_I32:
        memcpy(&value, cell, sizeof value.i32);
        return value.i32;
    default:
        memcpy(&value, cell, sizeof value.i64);
        return value.i64;
    }
}

static bool is_none_or_below(uint32_t number, uint64_t count)
{
    return number == HP_NONE || number < count;
}

static bool is_recorded(const struct hp_run *run, int32_t rank)
{
    return hp_run_find_rank(run, rank) != HP_NONE;
}

/* How many rows a column may refer to. References into a table that was not read cannot be
 * followed, so any will do. */
static uint64_t count_rows(const struct hp_run *run, const char *dataset, bool with_events)
{
    for (size_t i = 0; i < hp_run_table_count; i++) {
        struct hp_run_table table = hp_run_table_at(i);
        if (strcmp(table.schema.name, dataset) == 0)
            return table.for_events && !with_events ? UINT64_MAX
                                                    : hp_run_get_rows(run, &table).count;
    }
    return 0;
}

/* `targets` is the row count of the table that the column refers to. */
static bool cell_is_valid(const struct hp_run *run, const struct hp_field *column, const void *cell,
                          uint64_t targets, int64_t *sum)
{
    int64_t value = read_integer(cell, column->type);
    struct hp_row_range range;
    switch (column->rule) {
    case HP_RULE_BETWEEN:
        return value >= column->min && value <= column->max;
    case HP_RULE_SUMMAND:
        return value >= 0 && !__builtin_add_overflow(*sum, value, sum);
    case HP_RULE_STRING:
        return (uint64_t)value < run->strings.bytes.count;
    case HP_RULE_ROW:
        return (uint64_t)value < targets;
    case HP_RULE_ROW_OR_NONE:
        return is_none_or_below((uint32_t)value, targets);
    case HP_RULE_ROW_RANGE:
        memcpy(&range, cell, sizeof range);
        return range.first <= targets && range.count <= targets - range.first;
    case HP_RULE_WORLD_RANK:
        return value >= 0 && value < run->summary.items->world_size;
    case HP_RULE_RECORDED_RANK:
        return is_recorded(run, (int32_t)value);
    default:
        return true;
    }
}

static inline bool cells_are_between(const char *cells, size_t count, size_t stride,
                                     enum hp_field_type type, int64_t min, int64_t max)
{
    uint64_t farthest = 0; /* above `min`; what lies below that wraps around */
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint64_t distance = (uint64_t)read_integer(cells + i * stride, type) - (uint64_t)min;
        farthest = HP_MAX(farthest, distance);
    }
    return !count || (min <= max && farthest <= (uint64_t)max - (uint64_t)min);
}

static bool column_is_valid(const struct hp_run *run, const struct hp_field *column,
                            const char *cells, size_t count, size_t stride, uint64_t targets,
                            int64_t *sum)
{
    for (size_t i = 1; column->ascending && i < count; i++)
        if (read_integer(cells + i * stride, column->type) <
            read_integer(cells + (i - 1) * stride, column->type))
            return false;
    /* Nearly all cells of the long tables have one of these two rules. */
    if (column->rule == HP_RULE_BETWEEN && column->type == HP_I64)
        return cells_are_between(cells, count, stride, HP_I64, column->min, column->max);
    if (column->rule == HP_RULE_ROW && column->type == HP_U32 && targets <= UINT32_MAX)
        return cells_are_between(cells, count, stride, HP_U32, 0, (int64_t)targets - 1);
    for (size_t i = 0; column->rule != HP_RULE_ANY && i < count; i++)
        if (!cell_is_valid(run, column, cells + i * stride, targets, sum))
            return false;
    return true;
}

static bool columns_are_valid(const struct hp_run *run, const struct hp_schema *schema,
                              struct hp_rows rows, bool with_events)
{
    struct hp_field columns[HP_MAX_COLUMNS];
    size_t column_count = rows.count ? hp_schema_columns(schema, columns) : 0;
    int64_t sum = 0;
    for (const struct hp_field *column = columns; column < columns + column_count; column++) {
        uint64_t targets = column->table ? count_rows(run, column->table, with_events) : 0;
        if (!column_is_valid(run, column, (const char *)rows.items + column->offset, rows.count,
                             schema->row_size, targets, &sum))
            return false;
    }
    return true;
}

bool hp_rows_are_valid(const struct hp_run *run, const struct hp_schema *schema, const void *rows,
                       size_t count)
{
    struct hp_rows all = {.items = (void *)rows, .count = count};
    return columns_are_valid(run, schema, all, true);
}

bool hp_run_summary_is_valid(const struct hp_run *run)
{
    const struct hp_schema schema = HP_SCHEMA("summary", hp_summary_row);
    struct hp_rows rows = {.items = run->summary.items, .count = run->summary.count};
    bool strings_end =
        run->strings.bytes.count && run->strings.bytes.items[run->strings.bytes.count - 1] == '\0';
    return strings_end && rows.count == 1 && columns_are_valid(run, &schema, rows, false);
}

/* ---- Conditions on several columns or rows -------------------------------------------------
 * Each function returns the name of a dataset that is wrong, or NULL. */

/* NOLINTBEGIN(bugprone-macro-parentheses): `row` is a name being declared */
#define EACH_ROW(row, array)                                                                       \
    for (__typeof__(*(array).items) *row = (array).items;                                          \
         row && row < (array).items + (array).count; row++)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool is_code_or_none(const struct hp_run *run, uint32_t function)
{
    return function == HP_NONE || run->functions.items[function].kind <= HP_FRAME_LABEL;
}

static const char *check_profile(const struct hp_run *run)
{
    if (run->nodes.count <= HP_NODE_UNSAMPLED)
        return "nodes";
    for (size_t i = 0; i < run->nodes.count; i++)
        if (!is_none_or_below(run->nodes.items[i].parent, i))
            return "nodes";
    if (run->pauses.count && run->pauses.count != run->ranks.count)
        return "pauses";
    if (run->code.definitions.count > run->functions.count)
        return "definitions";
    EACH_ROW (row, run->code.call_counts)
        if (!is_code_or_none(run, row->caller) || !is_code_or_none(run, row->callee))
            return "call_counts";
    EACH_ROW (row, run->members)
        if (!hp_member_row_is_valid(row, run->summary.items->world_size))
            return "members";
    return NULL;
}

static const char *check_waits(const struct hp_run *run)
{
    EACH_ROW (row, run->wait_results.scope)
        if (run->wait_results.scope.count > 1 || row->elapsed_ns > row->end_ns - row->begin_ns)
            return "wait_scope";
    return NULL;
}

static bool counts_nest(const struct hp_durations *time)
{
    return time->summed <= time->timed && time->timed <= time->count;
}

static bool timeline_is_valid(const struct hp_run *run, const struct hp_state_timeline_row *row)
{
    int64_t sum = 0;
    for (size_t i = 0; i < HP_COUNT_OF(row->ns); i++)
        if (row->ns[i] < 0 || __builtin_add_overflow(sum, row->ns[i], &sum))
            return false;
    bool follows_gpu = row > run->activity.timelines.items && row[-1].gpu != HP_NONE;
    return row->gpu != HP_NONE || (is_recorded(run, row->rank) && !follows_gpu);
}

static const char *check_activity(const struct hp_run *run)
{
    const struct hp_activity *activity = &run->activity;
    for (size_t i = 0; i < activity->gpus.count; i++)
        if (activity->devices.items[activity->gpus.items[i].device].gpu != i)
            return "gpus";
    EACH_ROW (row, activity->gpu_chunks)
        if (row->begin > row->end)
            return "gpu_chunks";
    EACH_ROW (row, activity->gpu_work)
        if (!counts_nest(&row->time) || (row->node == HP_NONE && row->kind != HP_GPU_LOST))
            return "gpu_work";
    EACH_ROW (row, activity->timings)
        if (!counts_nest(&row->time))
            return "timings";
    EACH_ROW (row, activity->timelines)
        if (!timeline_is_valid(run, row))
            return "lanes";
    EACH_ROW (row, activity->thread_names)
        if (row > activity->thread_names.items && row[-1].rank == row->rank &&
            row[-1].thread > row->thread)
            return "thread_names";
    return NULL;
}

static bool add_count(int64_t *sum, int64_t count)
{
    return !__builtin_add_overflow(*sum, count, sum) && *sum <= HP_COUNT_LIMIT;
}

/* Regions nest, so the counts of `counter_regions` have no bounded sum. */
static const char *check_counters(const struct hp_run *run)
{
    if (run->counter_tables.counters.count > HP_MAX_RUN_COUNTERS)
        return "counters";
    int64_t profile_sums[HP_MAX_RUN_COUNTERS] = {0}, bin_sums[HP_MAX_RUN_COUNTERS] = {0};
    EACH_ROW (row, run->counter_tables.counter_profile)
        if (!add_count(&profile_sums[row->counter], row->count) || row->rough > row->count)
            return "counter_costs";
    EACH_ROW (row, run->counter_tables.counter_bins)
        if (!add_count(&bin_sums[row->counter], row->count) || row->in_calls > row->count ||
            row->end_ns <= row->begin_ns)
            return "counter_bins";
    return NULL;
}

static const char *check_collector_tables(const struct hp_run *run)
{
    for (size_t id = 0; hp_collector_tables[id]; id++) {
        const struct hp_collector_table *table = hp_collector_tables[id];
        const struct hp_rank_row *rank = run->ranks.items, *end = rank + run->ranks.count;
        for (size_t i = 0; i < run->collector_rows[id].count; i++) {
            const struct hp_row_head *row =
                hp_collector_table_row(table, run->collector_rows[id].items, i);
            while (rank < end && rank->rank != row->rank)
                rank++;
            if (rank == end ||
                !hp_collector_row_is_valid(table, row, rank->threads.count, run->nodes.count,
                                           run->strings.bytes.count))
                return table->schema.name;
        }
    }
    return NULL;
}

/* Thread and path numbers count within their rank. */
static const char *check_trace_of_rank(const struct hp_run *run, const struct hp_rank_row *rank)
{
    if (!hp_clock_map_is_valid(hp_run_clock_map(run, rank->breakpoints)))
        return "knots";
    if (!is_none_or_below(rank->main_thread, rank->threads.count))
        return "ranks";
    for (size_t i = 0; i < rank->blocks.count; i++) {
        const struct hp_block_row *row = &run->blocks.items[rank->blocks.first + i];
        if (!hp_block_row_is_valid(row) || row->thread >= rank->threads.count)
            return "blocks";
    }
    for (size_t i = 0; i < rank->totals.count; i++)
        if (!hp_total_row_is_valid(&run->totals.items[rank->totals.first + i], rank))
            return "totals";
    for (size_t i = 0; i < rank->open_calls.count; i++) {
        const struct hp_unfinished_row *row = &run->open_calls.items[rank->open_calls.first + i];
        if (row->path >= rank->paths.count || row->thread >= rank->threads.count)
            return "open_calls";
    }
    return NULL;
}

static const char *check_traces(const struct hp_run *run)
{
    EACH_ROW (host, run->hosts)
        if (!hp_clock_map_is_valid(hp_run_clock_map(run, host->breakpoints)))
            return "knots";
    const char *damaged = NULL;
    for (size_t i = 0; !damaged && i < run->ranks.count; i++)
        damaged = check_trace_of_rank(run, &run->ranks.items[i]);
    return damaged;
}

static bool ranks_ascend(const struct hp_run *run)
{
    for (size_t i = 1; i < run->ranks.count; i++)
        if (run->ranks.items[i].rank <= run->ranks.items[i - 1].rank)
            return false;
    return run->ranks.count > 0;
}

const char *hp_run_find_damage(const struct hp_run *run, bool with_events)
{
    /* The rules for ranks rest on these two tables. */
    if (!hp_run_summary_is_valid(run))
        return "summary";
    if (!ranks_ascend(run))
        return "ranks";
    for (size_t i = 0; i < hp_run_table_count; i++) {
        struct hp_run_table table = hp_run_table_at(i);
        /* A collector declares its rules for the rank file, where rows refer to other tables. */
        if (!table.of_collector &&
            !columns_are_valid(run, &table.schema, hp_run_get_rows(run, &table), with_events))
            return table.schema.name;
    }
    const char *(*const checks[])(const struct hp_run *) = {
        check_profile, check_waits, check_activity, check_counters, check_collector_tables};
    const char *damaged = NULL;
    for (size_t i = 0; !damaged && i < HP_COUNT_OF(checks); i++)
        damaged = checks[i](run);
    return !damaged && with_events ? check_traces(run) : damaged;
}

/* ---- Rows that rank files have too --------------------------------------------------------- */

bool hp_member_row_is_valid(const struct hp_member_row *row, int32_t world_size)
{
    if (row->count <= 0)
        return false;
    if (row->first == HP_PEER_FOREIGN)
        return row->stride == 0 || row->count == 1;
    int64_t last = row->first + (int64_t)row->stride * (row->count - 1);
    return HP_MIN(row->first, last) >= 0 && HP_MAX(row->first, last) < world_size &&
           (row->stride != 0 || row->count == 1);
}

bool hp_total_row_is_valid(const struct hp_total_row *row, const struct hp_rank_row *rank)
{
    return hp_signature_is_valid(&row->signature, rank->paths.count) &&
           row->length <= (uint64_t)HP_TIME_LIMIT &&
           (row->thread < rank->threads.count || row->thread == HP_THREADS_WITH_CALLS ||
            row->thread == HP_THREADS_WITHOUT_CALLS);
}

bool hp_collector_row_is_valid(const struct hp_collector_table *table,
                               const struct hp_row_head *row, uint64_t threads, uint64_t paths,
                               uint64_t string_bytes)
{
    const uint32_t *string;
    for (size_t i = 0; (string = hp_collector_table_string(table, row, i)); i++)
        if (*string >= string_bytes)
            return false;
    return row->begin >= 0 && row->begin <= row->end && row->end <= HP_TIME_LIMIT &&
           is_none_or_below(row->thread, threads) && is_none_or_below(row->path, paths) &&
           is_none_or_below(row->region, paths) && hp_collector_table_accepts(table, row);
}
