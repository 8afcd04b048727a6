/* Resident memory: by rank, and over time. */
#include "analysis/profile/call_statistics.h"
#include "analysis/profile/view.h"
#include "analysis/system/usage.h"

#include <stdlib.h>

enum {
    SPARKLINE_WIDTH = 24,
    SPARKLINE_MAX_DIGIT = 9
};

/* The readings of a rank's largest process are those of `thread` among `rows`. */
struct history {
    const struct hp_thread_use_row *rows, *end;
    uint32_t thread;
    uint64_t peak_bytes;
};

static bool is_reading(const struct history *history, const struct hp_thread_use_row *row)
{
    return row->head.thread == history->thread && row->resident_bytes;
}

/* Of each rank that has any. The caller frees them. */
static struct history *find_histories(const struct hp_query *query, size_t *count)
{
    struct history *histories = hp_alloc(query->run.ranks.count, sizeof *histories);
    const struct hp_rows *side = &query->run.collector_rows[HP_THREAD_USE_TABLE];
    const struct hp_thread_use_row *rows = side->items;
    *count = 0;
    for (size_t r = 0, at = 0; rows && r < query->run.ranks.count; r++) {
        struct history *history = &histories[r];
        history->rows = rows + at;
        for (; at < side->count && rows[at].head.rank <= query->run.ranks.items[r].rank; at++) {
            if (rows[at].resident_bytes && rows[at].peak_bytes > history->peak_bytes) {
                history->peak_bytes = rows[at].peak_bytes;
                history->thread = rows[at].head.thread;
            }
        }
        history->end = rows + at;
        *count += history->peak_bytes > 0;
    }
    return histories;
}

/* A digit for each part of the rank's time: its memory then, in ninths of `max_bytes`. */
static void draw_sparkline(const struct history *history, const struct hp_rank_row *rank,
                           uint64_t max_bytes, char *sparkline)
{
    const struct hp_thread_use_row *row = history->rows;
    double step_ns = (double)(rank->end_ns - rank->begin_ns) / SPARKLINE_WIDTH;
    uint64_t latest = 0;
    for (int i = 0; i < SPARKLINE_WIDTH; i++) {
        double end_ns = (double)rank->begin_ns + (i + 1) * step_ns;
        uint64_t peak = 0;
        for (; row < history->end && ((double)row->head.end <= end_ns || !latest); row++) {
            if (!is_reading(history, row))
                continue;
            latest = HP_MIN(row->resident_bytes, max_bytes);
            peak = HP_MAX(peak, latest);
        }
        sparkline[i] = (char)('0' + (int)(SPARKLINE_MAX_DIGIT * (double)(peak ? peak : latest) /
                                              (double)max_bytes +
                                          0.5));
    }
    sparkline[SPARKLINE_WIDTH] = '\0';
}

static void add_rank(const struct hp_query *query, const struct hp_rank_row *rank,
                     const struct history *history, uint64_t max_bytes, struct hp_table *table)
{
    double byte_ns = 0, ns = 0;
    int64_t peak_ns = HP_UNKNOWN;
    uint64_t last_bytes = 0;
    for (const struct hp_thread_use_row *row = history->rows; row < history->end; row++) {
        if (!is_reading(history, row))
            continue;
        byte_ns += (double)row->resident_bytes * (double)row->alive_ns;
        ns += (double)row->alive_ns;
        last_bytes = row->resident_bytes;
        if (peak_ns == HP_UNKNOWN && row->peak_bytes == history->peak_bytes)
            peak_ns = row->head.end;
    }
    char sparkline[SPARKLINE_WIDTH + 1];
    draw_sparkline(history, rank, max_bytes, sparkline);
    HP_TABLE_ADD(table, {.integer = rank->rank}, {.text = hp_hostname(query, rank->host)},
                 {.integer = history->peak_bytes}, {.integer = peak_ns},
                 {.integer = ns > 0 ? (int64_t)HP_MIN(byte_ns / ns, 0x1p62) : HP_UNKNOWN},
                 {.integer = last_bytes}, {.text = sparkline});
}

static void fill_ranks(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    if (!hp_note_selection_of_readings(query, HP_THREAD_USE_TABLE, table))
        return;
    size_t count;
    struct history *histories = find_histories(query, &count);
    struct hp_order order = {0};
    for (size_t r = 0; r < query->run.ranks.count; r++)
        if (histories[r].peak_bytes)
            hp_order_add(&order, r, (int64_t)histories[r].peak_bytes, 0);
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++)
        add_rank(query, &query->run.ranks.items[order.items[i].index],
                 &histories[order.items[i].index], (uint64_t)order.items->weight, table);
    if (count)
        hp_table_note(table, "over_time runs from a rank's start to its end, with 9 for the "
                             "largest peak; 'hprof-report memory-timeline' has the readings.");
    else
        hp_table_note(table, HP_NOTE_NO_USAGE);
    free(order.items);
    free(histories);
}

static void fill_timeline(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    if (!hp_note_selection_of_readings(query, HP_THREAD_USE_TABLE, table))
        return;
    size_t count;
    struct history *histories = find_histories(query, &count);
    for (size_t r = 0; r < query->run.ranks.count; r++)
        for (const struct hp_thread_use_row *row = histories[r].rows; row < histories[r].end; row++)
            if (is_reading(&histories[r], row))
                HP_TABLE_ADD(table, {.integer = row->head.rank}, {.integer = row->head.end},
                             {.integer = row->resident_bytes}, {.integer = row->peak_bytes});
    if (!table->row_count)
        hp_table_note(table, HP_NOTE_NO_USAGE);
    free(histories);
}

static const struct hp_column rank_columns[] = {
    {.name = "rank", .type = HP_INTEGER},     {.name = "host", .type = HP_TEXT},
    {.name = "peak_bytes", .type = HP_BYTES}, {.name = "peak_by_s", .type = HP_SECONDS},
    {.name = "mean_bytes", .type = HP_BYTES}, {.name = "last_bytes", .type = HP_BYTES},
    {.name = "over_time", .type = HP_TEXT},   {0},
};

static const struct hp_column timeline_columns[] = {
    {.name = "rank", .type = HP_INTEGER},
    {.name = "time_s", .type = HP_SECONDS},
    {.name = "resident_bytes", .type = HP_BYTES},
    {.name = "peak_bytes", .type = HP_BYTES},
    {0},
};

const struct hp_view hp_memory_view = {
    .name = "memory",
    .summary = "Each rank's resident memory: its peak, and its course",
    .columns = rank_columns,
    .fill = fill_ranks,
};

const struct hp_view hp_memory_timeline_view = {
    .name = "memory-timeline",
    .summary = "Each reading of each rank's resident memory",
    .columns = timeline_columns,
    .fill = fill_timeline,
};
