#include "merge/input/collector_tables.h"

#include "merge/input/rank_file.h"
#include "merge/run/tables.h"
#include "runtime/format/collector_table.h"

#include <stdlib.h>
#include <string.h>

enum {
    RUN_ROWS = 256 * 1024, /* of one table, to be shared among the ranks */
    MIN_RANK_ROWS = 32,
    MAX_SHIFT = 63,
    MIN_CHUNK_BYTES = 16, /* as stored, which bounds a false extent */
};

/* Rows are written before the state that covers them, but not by tens of seconds. */
static const int64_t MARGIN_TICKS = (int64_t)1 << 36;

/* One table of one rank. Rows whose ends agree but for the lowest `shift` bits are folded. */
struct table_reader {
    const struct hp_collector_table *table;
    struct hp_row_accumulator accumulator;
    size_t max_rows;
    unsigned shift;
    int64_t first_end, last_end;
};

static void accumulate(struct table_reader *in, const struct hp_row_head *row)
{
    uint64_t since = (uint64_t)HP_MAX(row->end - in->first_end, 0);
    hp_row_accumulator_add(&in->accumulator, in->table, row, since >> in->shift);
}

/* Doubles the intervals until the rows fit, or one interval holds them all. */
static void coarsen(struct table_reader *in)
{
    while (in->table->fold && in->accumulator.count > in->max_rows &&
           (uint64_t)(in->last_end - in->first_end) >> in->shift) {
        struct hp_row_accumulator finer = in->accumulator;
        in->accumulator = (struct hp_row_accumulator){0};
        in->shift++;
        for (size_t i = 0; i < finer.count; i++)
            accumulate(in, hp_collector_table_row(in->table, finer.rows, i));
        hp_row_accumulator_deinit(&finer);
    }
}

static void add_row(struct table_reader *in, const struct hp_rank_file *file,
                    struct hp_rank_row *rank, struct hp_row_head *row)
{
    if (!hp_collector_row_is_valid(in->table, row, rank->threads.count, rank->paths.count,
                                   file->state.rows[HP_TABLE_STRINGS]) ||
        (uint64_t)row->end > rank->state_ticks + MARGIN_TICKS) {
        rank->damaged |= rank->closed; /* a file that is still open may be ahead of its state */
        return;
    }
    const struct hp_thread_row *threads = file->tables[HP_TABLE_THREADS];
    if (row->thread != HP_NONE && !hp_process_counts(rank, threads[row->thread].process))
        return;
    row->rank = rank->rank;
    in->first_end = in->first_end ? in->first_end : row->end;
    in->last_end = HP_MAX(in->last_end, row->end);
    accumulate(in, row);
    coarsen(in);
}

static void read_rows(struct table_reader *in, const struct hp_rank_file *file,
                      struct hp_rank_row *rank, uint64_t counted)
{
    const struct hp_schema *schema = &in->table->schema;
    bool is_counted = counted != HP_ROWS_UNCOUNTED;
    uint64_t count = 0;
    hid_t dataset = counted ? hp_h5_open_table(file->file, schema, &count) : H5I_INVALID_HID;
    if (dataset < 0) {
        rank->damaged |= counted && H5Lexists(file->file, schema->name, H5P_DEFAULT) > 0;
        return;
    }
    count = HP_MIN(HP_MIN(count, counted), file->size / MIN_CHUNK_BYTES * HP_COLLECTOR_CHUNK_ROWS);
    rank->damaged |= is_counted && count < counted;
    void *rows = hp_alloc(HP_MIN(count, HP_COLLECTOR_CHUNK_ROWS), schema->row_size);
    for (uint64_t first = 0; first < count; first += HP_COLLECTOR_CHUNK_ROWS) {
        size_t length = HP_MIN(count - first, HP_COLLECTOR_CHUNK_ROWS);
        if (hp_h5_read_rows(dataset, schema, first, length, rows) < 0) {
            /* Otherwise it is a tail beyond the state. */
            rank->damaged |= is_counted || rank->closed || first + length < count;
            break;
        }
        /* A chunk that is missing from the index reads as padding. */
        rank->damaged |= is_counted && !hp_collector_table_row(in->table, rows, 0)->end;
        for (size_t i = 0; i < length; i++)
            if (hp_collector_table_row(in->table, rows, i)->end)
                add_row(in, file, rank, hp_collector_table_row(in->table, rows, i));
    }
    free(rows);
    H5Dclose(dataset);
}

void hp_collector_rows_read(struct hp_rank_file *file)
{
    struct hp_rank_row rank = hp_rank_file_limits(file);
    size_t share = RUN_ROWS / HP_MAX(file->state.size, file->state.rank + 1);
    for (size_t id = 0; hp_collector_tables[id]; id++) {
        const struct hp_collector_table *table = hp_collector_tables[id];
        struct table_reader in = {.table = table,
                                  .max_rows = HP_MAX(share, MIN_RANK_ROWS),
                                  .shift = table->grain_ms == HP_GRAIN_WHOLE_RUN ? MAX_SHIFT : 0};
        const struct hp_table_extent *extent = &file->collector_extents[id];
        read_rows(&in, file, &rank, extent->rows);
        for (size_t i = 0; i < extent->recent_count; i++)
            add_row(&in, file, &rank, hp_collector_table_row(table, extent->recent, i));
        file->collector_rows[id] =
            (struct hp_rows){in.accumulator.rows, in.accumulator.count, in.accumulator.capacity};
        hp_map_deinit(&in.accumulator.index);
    }
    file->extras_damaged |= rank.damaged != 0;
}

void hp_collector_rows_import(struct hp_run *run, const struct hp_rank_file *file)
{
    for (size_t id = 0; hp_collector_tables[id]; id++) {
        const struct hp_collector_table *table = hp_collector_tables[id];
        struct hp_rows *list = &run->collector_rows[id];
        size_t size = table->schema.row_size, count = file->collector_rows[id].count;
        list->items = hp_grow(list->items, &list->capacity, list->count + count, size);
        struct hp_row_range added =
            hp_rows_append(list->items, &list->count, file->collector_rows[id].items, count, size);
        for (size_t number = added.first; number < list->count; number++) {
            const struct hp_row_head *row = hp_collector_table_row(table, list->items, number);
            uint32_t *string;
            for (size_t i = 0; (string = hp_collector_table_string(table, row, i)); i++)
                *string = hp_run_string(run, hp_rank_file_string(file, *string));
        }
    }
}

static uint32_t node_of(const struct hp_run *run, const struct hp_rank_row *rank, uint32_t path)
{
    return path == HP_NONE ? HP_NONE : run->paths.items[rank->paths.first + path].node;
}

static int64_t time_of(const struct hp_run *run, const struct hp_rank_row *rank, int64_t ticks)
{
    return HP_MIN(HP_MAX(hp_run_time_of(run, rank, (uint64_t)ticks), 0), HP_TIME_LIMIT);
}

/* Equal rows keep an order too, so that the result does not depend on how the merge was divided. */
static int by_rank_and_end(const void *left, const void *right, void *row_size)
{
    const struct hp_row_head *a = left, *b = right;
    if (a->rank != b->rank)
        return HP_COMPARE(a->rank, b->rank);
    return a->end != b->end ? HP_COMPARE(a->end, b->end) : memcmp(a, b, *(size_t *)row_size);
}

void hp_collector_rows_place(struct hp_run *run)
{
    for (size_t id = 0; hp_collector_tables[id]; id++) {
        struct hp_rows *list = &run->collector_rows[id];
        for (size_t i = 0; i < list->count; i++) {
            struct hp_row_head *row =
                hp_collector_table_row(hp_collector_tables[id], list->items, i);
            const struct hp_rank_row *rank = &run->ranks.items[hp_run_find_rank(run, row->rank)];
            row->begin = time_of(run, rank, row->begin);
            row->end = HP_MAX(time_of(run, rank, row->end), row->begin);
            row->path = node_of(run, rank, row->path);
            row->region = node_of(run, rank, row->region);
        }
        size_t size = hp_collector_tables[id]->schema.row_size;
        if (list->count)
            qsort_r(list->items, list->count, size, by_rank_and_end, &size);
    }
}

void hp_collector_rows_select(struct hp_run *run, const struct hp_selection *selection)
{
    for (size_t id = 0; hp_collector_tables[id]; id++) {
        const struct hp_collector_table *table = hp_collector_tables[id];
        struct hp_rows *list = &run->collector_rows[id];
        size_t kept = 0;
        for (size_t i = 0; i < list->count; i++) {
            const struct hp_row_head *row = hp_collector_table_row(table, list->items, i);
            if (hp_selection_has(selection, row->rank) && row->end >= selection->from_ns &&
                row->begin < selection->to_ns)
                memmove(hp_collector_table_row(table, list->items, kept++), row,
                        table->schema.row_size);
        }
        list->count = kept;
    }
}
