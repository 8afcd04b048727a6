#include "merge/trace/indexed_table.h"

#include "merge/run/tables.h"

#include <stdlib.h>

/* A message that was long under way makes its chunk begin before earlier ones do, so the thread's
 * chunks are searched one by one. They are few: a chunk holds thousands of rows. */
struct hp_row_range hp_chunks_find(const struct hp_trace *trace, enum hp_indexed_table_id table,
                                   uint32_t thread, struct hp_interval interval)
{
    const struct hp_chunk_row *chunks = trace->run->chunks[table].items;
    size_t count = trace->run->chunks[table].count;
    size_t low = HP_PARTITION_POINT(i, 0, count, chunks[i].thread < thread);
    struct hp_row_range found = {0};
    for (size_t i = low; i < count && chunks[i].thread == thread; i++) {
        if (chunks[i].begin_ns > interval.to_ns || chunks[i].end_ns < interval.from_ns)
            continue;
        if (!found.count)
            found.first = i;
        found.count = i + 1 - found.first;
    }
    return found;
}

size_t hp_chunks_max_rows(const struct hp_trace *trace, enum hp_indexed_table_id table,
                          struct hp_row_range chunks)
{
    size_t rows = 0;
    for (size_t i = chunks.first; i < chunks.first + chunks.count; i++)
        rows = HP_MAX(rows, hp_chunk_at(trace, table, i)->count);
    return rows;
}

int hp_chunk_read(struct hp_trace_reader *reader, enum hp_indexed_table_id table, size_t chunk,
                  void *rows)
{
    const struct hp_trace *trace = reader->trace;
    const struct hp_chunk_source *source = &trace->indexed[table];
    const struct hp_schema *schema = &hp_indexed_schemas[table];
    size_t count = hp_chunk_at(trace, table, chunk)->count;
    if (hp_trace_read_chunk(reader, source->chunks, chunk, schema->row_size, source->chunk_rows,
                            rows, count) < 0)
        return -1;
    return !trace->file || hp_rows_are_valid(trace->run, schema, rows, count) ? 0 : -1;
}

void hp_row_cursor_init(struct hp_row_cursor *cursor, struct hp_trace_reader *reader,
                        enum hp_indexed_table_id table, uint32_t thread,
                        struct hp_interval interval, struct hp_arena *arena)
{
    *cursor =
        (struct hp_row_cursor){.reader = reader,
                               .table = table,
                               .chunks = hp_chunks_find(reader->trace, table, thread, interval),
                               .row_size = hp_indexed_schemas[table].row_size,
                               .owns_rows = !arena};
    size_t rows = hp_chunks_max_rows(reader->trace, table, cursor->chunks);
    cursor->rows =
        arena ? hp_arena_alloc(arena, rows * cursor->row_size) : hp_alloc(rows, cursor->row_size);
    cursor->next = cursor->end = cursor->rows;
}

void hp_row_cursor_deinit(struct hp_row_cursor *cursor)
{
    if (cursor->owns_rows)
        free(cursor->rows);
    *cursor = (struct hp_row_cursor){0};
}

bool hp_row_cursor_load(struct hp_row_cursor *cursor)
{
    while (cursor->chunks.count) {
        size_t chunk = cursor->chunks.first++;
        cursor->chunks.count--;
        size_t size =
            hp_chunk_at(cursor->reader->trace, cursor->table, chunk)->count * cursor->row_size;
        cursor->next = cursor->end = cursor->rows;
        if (hp_chunk_read(cursor->reader, cursor->table, chunk, cursor->rows) == 0) {
            cursor->end += size;
            return true;
        }
        cursor->damaged_chunks++;
    }
    return false;
}
