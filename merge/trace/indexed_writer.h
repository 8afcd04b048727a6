/* Makes the tables of merge/run/indexed_rows.h. Workers compress the chunks into a temporary file,
 * from which later stages read them and the root copies them to merged.h5. */
#ifndef HP_MERGE_TRACE_INDEXED_WRITER_H
#define HP_MERGE_TRACE_INDEXED_WRITER_H

#include "merge/parallel/shuffle.h"
#include "merge/trace/indexed_table.h"

/* An indexed table that is being written. */
struct hp_table_builder {
    enum hp_indexed_table_id id;
    size_t chunk_rows;
    struct hp_shuffle chunks;
    HP_ARRAY(struct hp_new_chunk) index;
};

/* The run must have its `thread_extents`. The table must not move. */
void hp_table_builder_init(struct hp_table_builder *table, enum hp_indexed_table_id id,
                           const struct hp_run *run, struct hp_spill_space *space);
/* Also takes one that is all zeros. */
void hp_table_builder_deinit(struct hp_table_builder *table);

/* Collective. Makes the table part of the trace: whole on the root, and elsewhere as far as that
 * process wrote it. */
int hp_table_builder_finish(struct hp_table_builder *table, struct hp_trace *trace,
                            struct hp_error *err);

/* One thread's rows that have yet to fill a chunk. */
struct hp_open_chunk {
    char *rows;
    size_t capacity; /* in rows */
    struct hp_chunk_row index;
    uint32_t chunks_written;
};

/* One worker's means to add the rows of some threads, which no other writer may have. */
struct hp_row_writer {
    struct hp_table_builder *table;
    enum hp_direction direction; /* in time, of the rows that it is given */
    struct hp_row_range threads;
    struct hp_open_chunk *open; /* by thread */
    struct hp_codec *codec;     /* the caller's */
    HP_ARRAY(char) scratch;
};

void hp_row_writer_init(struct hp_row_writer *writer, struct hp_table_builder *table,
                        struct hp_row_range threads, enum hp_direction direction,
                        struct hp_codec *codec);
void hp_row_writer_close(struct hp_row_writer *writer);

void hp_row_writer_make_room(struct hp_row_writer *writer, uint32_t thread);

/* Returns the place of a row that lasts from `begin_ns` to `end_ns`, for the caller to fill. */
static inline void *hp_row_writer_add(struct hp_row_writer *writer, uint32_t thread,
                                      int64_t begin_ns, int64_t end_ns, size_t row_size)
{
    struct hp_open_chunk *open = &writer->open[thread - writer->threads.first];
    if (open->index.count == open->capacity)
        hp_row_writer_make_room(writer, thread);
    open->index.begin_ns = HP_MIN(open->index.begin_ns, begin_ns);
    open->index.end_ns = HP_MAX(open->index.end_ns, end_ns);
    open->index.sum_ns = HP_MIN(open->index.sum_ns + (end_ns - begin_ns), HP_TIME_LIMIT);
    return open->rows + open->index.count++ * row_size;
}

#endif
