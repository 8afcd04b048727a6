#include "merge/trace/indexed_writer.h"

#include "merge/parallel/pool.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* The replay and the delay analysis hold a chunk of each thread at once: about this many rows
     * of each table. */
    ROWS_IN_MEMORY = 4 << 20,
    MIN_CHUNK_ROWS = 128,
    MAX_CHUNK_ROWS = 2048,
    /* A chunk has a power of two less this many rows, or its planes would compete for the same few
     * sets of the processor's cache. */
    SKEW_ROWS = 64,
    FIRST_CAPACITY = 16,
};

/* The quick encoder adds at most an eighth, and a little for each plane. */
_Static_assert(MAX_CHUNK_ROWS * sizeof(struct hp_message_row) * 5 / 4 <= HP_EXTENT_BYTES,
               "a chunk of the widest rows must fit an extent");

struct hp_new_chunk {
    uint64_t bucket; /* its thread, and its place among that thread's chunks */
    struct hp_chunk_row row;
};

void hp_table_builder_init(struct hp_table_builder *table, enum hp_indexed_table_id id,
                           const struct hp_run *run, struct hp_spill_space *space)
{
    size_t mpi_threads = 0;
    for (size_t i = 0; i < run->thread_extents.count; i++)
        mpi_threads += run->thread_extents.items[i].has_operations;
    size_t budget = id == HP_MESSAGES ? ROWS_IN_MEMORY : ROWS_IN_MEMORY / 2;
    size_t rows = MIN_CHUNK_ROWS;
    while (rows < MAX_CHUNK_ROWS && 2 * rows * mpi_threads <= budget)
        rows *= 2;
    *table =
        (struct hp_table_builder){.id = id, .chunk_rows = HP_MAX(rows - SKEW_ROWS, MIN_CHUNK_ROWS)};
    hp_shuffle_init(&table->chunks, space, 0, run->ranks.count);
}

void hp_table_builder_deinit(struct hp_table_builder *table)
{
    hp_shuffle_deinit(&table->chunks);
    free(table->index.items);
    *table = (struct hp_table_builder){0};
}

static bool fetch_chunk(void *context, uint64_t number, struct hp_packed_block *packed)
{
    struct hp_shuffle *chunks = context;
    packed->count = chunks->segments.items[number].size;
    packed->items = hp_grow(packed->items, &packed->capacity, packed->count, 1);
    return hp_shuffle_read_segment(chunks, number, packed->items);
}

static int by_bucket(const void *left, const void *right)
{
    const struct hp_new_chunk *a = left, *b = right;
    return HP_COMPARE(a->bucket, b->bucket);
}

int hp_table_builder_finish(struct hp_table_builder *table, struct hp_trace *trace,
                            struct hp_error *err)
{
    hp_shuffle_finish(&table->chunks, HP_COPY_TO_ROOT);
    if (hp_spill_space_check(table->chunks.space, err) < 0)
        return -1;
    hp_gather_rows(&table->index, sizeof *table->index.items);
    hp_sort(table->index.items, table->index.count, sizeof *table->index.items, by_bucket);
    trace->run->chunks[table->id].count = 0;
    for (size_t i = 0; i < table->index.count; i++)
        *HP_PUSH(trace->run->chunks[table->id]) = table->index.items[i].row;
    trace->indexed[table->id] =
        (struct hp_chunk_source){.chunks = {.fetch = fetch_chunk, .context = &table->chunks},
                                 .chunk_rows = table->chunk_rows};
    return 0;
}

void hp_row_writer_init(struct hp_row_writer *writer, struct hp_table_builder *table,
                        struct hp_row_range threads, enum hp_direction direction,
                        struct hp_codec *codec)
{
    *writer = (struct hp_row_writer){.table = table,
                                     .direction = direction,
                                     .threads = threads,
                                     .open = hp_alloc(threads.count, sizeof *writer->open),
                                     .codec = codec};
}

static const void *rows_in_time_order(struct hp_row_writer *writer,
                                      const struct hp_open_chunk *open, size_t row_size)
{
    if (writer->direction == HP_FORWARD)
        return open->rows;
    size_t count = open->index.count;
    writer->scratch.items =
        hp_grow(writer->scratch.items, &writer->scratch.capacity, count * row_size, 1);
    for (size_t i = 0; i < count; i++)
        memcpy(writer->scratch.items + i * row_size, open->rows + (count - 1 - i) * row_size,
               row_size);
    return writer->scratch.items;
}

static void write_chunk(struct hp_row_writer *writer, struct hp_open_chunk *open)
{
    struct hp_table_builder *table = writer->table;
    size_t row_size = hp_indexed_schemas[table->id].row_size, size;
    const void *chunk =
        hp_chunk_encode(writer->codec, rows_in_time_order(writer, open, row_size),
                        open->index.count, row_size, table->chunk_rows, HP_COMPRESS_QUICK, &size);
    uint32_t place = open->chunks_written++;
    uint64_t bucket =
        hp_bucket(open->index.thread, writer->direction == HP_FORWARD ? place : ~place);
    /* As struct hp_packed_block has it. */
    uint32_t length = (uint32_t)size;
    char *segment = hp_shuffle_add_segment(&table->chunks, bucket, sizeof length + size);
    memcpy(mempcpy(segment, &length, sizeof length), chunk, size);
    pthread_mutex_lock(&table->chunks.lock);
    *HP_PUSH(table->index) = (struct hp_new_chunk){.bucket = bucket, .row = open->index};
    pthread_mutex_unlock(&table->chunks.lock);
    open->index.count = 0;
}

void hp_row_writer_make_room(struct hp_row_writer *writer, uint32_t thread)
{
    struct hp_open_chunk *open = &writer->open[thread - writer->threads.first];
    if (open->capacity == writer->table->chunk_rows) {
        write_chunk(writer, open);
    } else {
        open->capacity =
            HP_MIN(HP_MAX(4 * open->capacity, FIRST_CAPACITY), writer->table->chunk_rows);
        open->rows =
            realloc(open->rows, open->capacity * hp_indexed_schemas[writer->table->id].row_size);
        if (!open->rows)
            hp_out_of_memory();
    }
    if (!open->index.count)
        open->index = (struct hp_chunk_row){.begin_ns = HP_TIME_LIMIT, .thread = thread};
}

void hp_row_writer_close(struct hp_row_writer *writer)
{
    for (size_t i = 0; i < writer->threads.count; i++) {
        if (writer->open[i].index.count)
            write_chunk(writer, &writer->open[i]);
        free(writer->open[i].rows);
    }
    free(writer->open);
    free(writer->scratch.items);
}
