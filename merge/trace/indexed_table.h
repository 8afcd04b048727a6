/* Reads the tables of merge/run/indexed_rows.h: by chunk, or one thread's rows within an interval.
 *
 *     struct hp_row_cursor cursor;
 *     hp_row_cursor_init(&cursor, &reader, HP_WAIT_STATES, thread, interval);
 *     for (const struct hp_wait_state_row *row; (row = hp_row_next(&cursor));)
 *         ...
 *     hp_row_cursor_deinit(&cursor);
 *
 * Threads are rows of the run's `threads`. */
#ifndef HP_MERGE_TRACE_INDEXED_TABLE_H
#define HP_MERGE_TRACE_INDEXED_TABLE_H

#include "merge/run/tables.h"
#include "merge/trace/trace.h"
#include "runtime/base/arena.h"

/* The table's time index. Row n describes chunk n. */
static inline const struct hp_chunk_row *hp_chunk_at(const struct hp_trace *trace,
                                                     enum hp_indexed_table_id table, size_t chunk)
{
    return &trace->run->chunks[table].items[chunk];
}

/* The thread's chunks from the first to the last one that reaches into the interval. */
struct hp_row_range hp_chunks_find(const struct hp_trace *trace, enum hp_indexed_table_id table,
                                   uint32_t thread, struct hp_interval interval);

/* The rows of the largest of these chunks. */
size_t hp_chunks_max_rows(const struct hp_trace *trace, enum hp_indexed_table_id table,
                          struct hp_row_range chunks);

/* Decodes and checks a chunk. `rows` must have room for its `count`. -1 if it is damaged. */
int hp_chunk_read(struct hp_trace_reader *reader, enum hp_indexed_table_id table, size_t chunk,
                  void *rows);

struct hp_row_cursor {
    uint32_t damaged_chunks; /* met so far; their rows are left out */

    struct hp_trace_reader *reader;
    enum hp_indexed_table_id table;
    struct hp_row_range chunks; /* yet to be read */
    size_t row_size;
    char *rows; /* room for any of the chunks */
    bool owns_rows;
    const char *next, *end;
};

/* The cursor gives all rows of the chunks that hp_chunks_find names, so some may lie outside the
 * interval. Nothing is read before the first is asked for. Its memory comes from `arena`, unless
 * that is NULL. */
void hp_row_cursor_init(struct hp_row_cursor *cursor, struct hp_trace_reader *reader,
                        enum hp_indexed_table_id table, uint32_t thread,
                        struct hp_interval interval, struct hp_arena *arena);
void hp_row_cursor_deinit(struct hp_row_cursor *cursor);

/* Replaces the rows from `next` to `end` with the next chunk's. False if there is none. */
bool hp_row_cursor_load(struct hp_row_cursor *cursor);

/* Asks the processor for the next `rows`, as far as they are in this chunk. */
static inline void hp_row_cursor_prefetch(const struct hp_row_cursor *cursor, size_t rows)
{
    size_t size = HP_MIN(rows * cursor->row_size, (size_t)(cursor->end - cursor->next));
    for (size_t offset = 0; offset < size; offset += HP_CACHE_LINE)
        hp_prefetch(cursor->next + offset);
}

/* NULL at the end. The row is valid until the next. */
static inline const void *hp_row_next(struct hp_row_cursor *cursor)
{
    if (cursor->next == cursor->end && !hp_row_cursor_load(cursor))
        return NULL;
    cursor->next += cursor->row_size;
    return cursor->next - cursor->row_size;
}

#endif
