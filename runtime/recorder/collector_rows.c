#include "runtime/recorder/collector_rows.h"

#include "runtime/format/tables/call_statistics.h"
#include "runtime/format/tables/usage.h"
#include "runtime/recorder/paths.h"

enum {
    MAX_HELD_BYTES = 2 * 1024 * 1024, /* of one table */
    /* Fewer rows wait in the snapshots, where they take one write and not four. */
    MIN_CHUNK_BYTES = 1536,
};

static void write_table(struct hp_collector_rows *collector_rows, struct hp_sink *sink,
                        enum hp_collector_table_id id, enum hp_detail detail)
{
    struct hp_row_accumulator *pool = &collector_rows->pools[id];
    uint64_t bound = hp_writer_packed_bound(pool->count * hp_collector_tables[id]->schema.row_size);
    if (!pool->count || hp_sink_room(sink, detail) < bound)
        return;
    hp_writer_collector_rows(sink->writer, id, pool->rows, pool->count);
    hp_writer_reserve_snapshot(sink->writer, HP_SNAPSHOT_COLLECTOR_ROW + id, 0);
    hp_row_accumulator_deinit(pool);
}

static uint64_t bucket_of(const struct hp_collector_rows *collector_rows,
                          const struct hp_sink *sink, enum hp_collector_table_id id,
                          const struct hp_row_head *row)
{
    uint32_t grain_ms = hp_collector_tables[id]->grain_ms;
    if (grain_ms == HP_GRAIN_WHOLE_RUN)
        return 0;
    if (!grain_ms || sink->profile_since)
        return collector_rows->intervals[id];
    return (uint64_t)row->end / hp_ticks_from_ns(&sink->clock, grain_ms * HP_MILLISECOND);
}

static bool add_at(struct hp_collector_rows *collector_rows, struct hp_sink *sink,
                   enum hp_collector_table_id id, enum hp_detail detail, const void *row)
{
    const struct hp_collector_table *table = hp_collector_tables[id];
    struct hp_row_accumulator *pool = &collector_rows->pools[id];
    uint64_t bucket = bucket_of(collector_rows, sink, id, row);
    if (hp_row_accumulator_fold(pool, table, row, bucket))
        return true;
    if (pool->count * table->schema.row_size > MAX_HELD_BYTES)
        write_table(collector_rows, sink, id, HP_DETAIL_FULL);
    uint64_t growth =
        hp_writer_snapshot_growth(sink->writer, HP_SNAPSHOT_COLLECTOR_ROW + id, pool->count + 1);
    if ((growth || detail != HP_DETAIL_ESSENTIAL) && !hp_sink_has_room(sink, detail, growth))
        return false;
    hp_row_accumulator_add(pool, table, row, bucket);
    hp_writer_reserve_snapshot(sink->writer, HP_SNAPSHOT_COLLECTOR_ROW + id, pool->count);
    return true;
}

/* Gives up what tells apart the rows that are sums of a rank. False for any other row. */
static bool make_essential(struct hp_sink *sink, enum hp_collector_table_id id, void *row)
{
    struct hp_call_statistics_row *statistics = row;
    if (id == HP_CALL_STATISTICS_TABLE && statistics->kind == HP_STATISTICS_FILE) {
        hp_sink_omit(sink, HP_OMITS_NAMES);
        statistics->name = hp_writer_string(sink->writer, HP_OTHER_FILES);
    } else if (id == HP_THREAD_USE_TABLE) {
        ((struct hp_thread_use_row *)row)->core = -1;
    }
    return id == HP_CALL_STATISTICS_TABLE || id == HP_THREAD_USE_TABLE ||
           id == HP_COUNTER_USE_TABLE;
}

void hp_collector_rows_add(struct hp_collector_rows *collector_rows, struct hp_sink *sink,
                           enum hp_collector_table_id id, void *row)
{
    struct hp_row_head *head = row;
    if ((!hp_collector_tables[id]->kept_while_paused &&
         !hp_sink_in_recorded_time(sink, (uint64_t)head->end)) ||
        add_at(collector_rows, sink, id, HP_DETAIL_FULL, row))
        return;
    if (id != HP_ARCS_TABLE) /* whose paths are no stacks */
        head->path = hp_paths_without_callers(sink->paths, head->path);
    if (!add_at(collector_rows, sink, id, HP_DETAIL_COARSE, row) &&
        !(make_essential(sink, id, row) &&
          add_at(collector_rows, sink, id, HP_DETAIL_ESSENTIAL, row)))
        hp_sink_omit(sink, id == HP_CORE_USE_TABLE ? HP_OMITS_CORES : HP_OMITS_COLLECTOR_ROWS);
}

void hp_collector_rows_end_interval(struct hp_collector_rows *collector_rows, struct hp_sink *sink,
                                    enum hp_collector_table_id id)
{
    if (sink->profile_since)
        return;
    collector_rows->intervals[id]++;
    if (collector_rows->pools[id].count * hp_collector_tables[id]->schema.row_size >=
        MIN_CHUNK_BYTES)
        write_table(collector_rows, sink, id, HP_DETAIL_FULL);
}

void hp_collector_rows_write(struct hp_collector_rows *collector_rows, struct hp_sink *sink,
                             enum hp_detail detail)
{
    for (enum hp_collector_table_id id = 0; id < HP_COLLECTOR_TABLE_COUNT; id++)
        write_table(collector_rows, sink, id, detail);
}
