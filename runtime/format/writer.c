#include "runtime/format/writer.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/format/chunk.h"
#include "runtime/format/collector_table.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

enum {
    TABLE_CHUNK_BYTES = 2048,    /* of the uncompressed tables that can be large */
    SMALL_CHUNK_BYTES = 1024,    /* of the others */
    BUFFERED_BYTES = 256 * 1024, /* a table's unwritten rows, at most */
    /* What a chunk index takes for a chunk, on average at most, and once it has any. */
    INDEX_ENTRY_BYTES = 32,
    INDEX_BYTES = 512,
    MAX_UNPACKED_BYTES = 4 * 1024 * 1024, /* of the open blocks of all threads */
    HURRIED_TICKS = 2000, /* per event; a denser block is compressed quickly, not well */
    HURRIED_BLOCKS = 256, /* if so many end in one flush, they too are compressed quickly */
    MIN_STREAM_EVENTS = 16,
};

/* The datasets: first those of enum hp_table_id, and then these. */
enum {
    DEVICES = HP_TABLE_COUNT,
    GPU_EVENTS,
    COLLECTOR_TABLES,
    CHECKED =
        COLLECTOR_TABLES + HP_COLLECTOR_TABLE_COUNT, /* the ones before have rows in `checks` */
    EVENTS = CHECKED,
    SIGNATURES,
    STATE,
    CHECKS,
    SNAPSHOT_COPIES, /* two for each enum hp_snapshot_table */
    DATASETS = SNAPSHOT_COPIES + 2 * HP_SNAPSHOT_TABLES
};

struct dataset {
    const char *name; /* NULL in a snapshot table */
    size_t row_size, chunk_rows;
    uint64_t rows;               /* given to the queue; in a snapshot table, the most so far */
    uint64_t reserved_bytes;     /* for rows not yet given to it */
    uint32_t crc;                /* of the rows of an uncompressed table */
    HP_ARRAY(char) unwritten;    /* likewise */
    HP_ARRAY(uint32_t) contents; /* of a snapshot table: the CRC of each chunk as last written */
};

struct hp_stream {
    struct hp_writer *writer;
    struct hp_stream *next, **link;
    struct hp_block_row block; /* `end` outlives the block: no event may begin before it */
    uint64_t serial;           /* of the open block among all of the file's, or 0 */
    struct hp_event_row *events;
    size_t capacity; /* of `events`; `index` has twice as many slots */
    HP_ARRAY(struct hp_signature) signatures;
    uint16_t *index; /* open addressing: a signature's number + 1, or 0 */
};

struct hp_writer {
    char *path;
    struct hp_write_queue *queue;
    struct dataset datasets[DATASETS];
    struct hp_map strings; /* hash of a text to its offset; to save memory, no text is kept */
    struct hp_stream *streams;
    struct hp_codec *codec;
    HP_ARRAY(struct hp_gpu_row) gpu_rows; /* less than a chunk */
    uint64_t sequence, blocks_begun, open_blocks;
    /* Bounds on the bytes that have gone to the queue, that the datasets have reserved, and that
     * the open blocks will take. */
    uint64_t queued_bytes, reserved_bytes, unpacked_bytes;
    uint64_t limit;
};

/* ---- The size of the file ------------------------------------------------------------------ */

uint64_t hp_writer_size(const struct hp_writer *writer)
{
    size_t gpu_bytes = writer->gpu_rows.count * sizeof(struct hp_gpu_row);
    return writer->queued_bytes + (uint64_t)hp_write_queue_correction(writer->queue) +
           writer->reserved_bytes + writer->unpacked_bytes +
           (gpu_bytes ? hp_writer_packed_bound(gpu_bytes) : 0);
}

void hp_writer_set_limit(struct hp_writer *writer, uint64_t limit)
{
    writer->limit = limit;
}

/* Called before the bytes go to the queue. */
static void grow_file(struct hp_writer *writer, uint64_t bytes)
{
    writer->queued_bytes += bytes;
    uint64_t size = writer->queued_bytes + (uint64_t)hp_write_queue_correction(writer->queue);
    if (bytes && size + hp_writer_slack(size) > writer->limit)
        hp_write_queue_fail(writer->queue, EFBIG);
}

/* What an uncompressed dataset adds to the file if it grows to `rows`. */
static uint64_t growth_to(const struct dataset *dataset, uint64_t rows)
{
    if (rows <= dataset->rows)
        return 0;
    uint64_t had = (dataset->rows + dataset->chunk_rows - 1) / dataset->chunk_rows;
    uint64_t chunks = (rows + dataset->chunk_rows - 1) / dataset->chunk_rows - had;
    return chunks * (dataset->chunk_rows * dataset->row_size + INDEX_ENTRY_BYTES) +
           (had ? 0 : INDEX_BYTES);
}

static void reserve(struct hp_writer *writer, struct dataset *dataset, uint64_t rows)
{
    writer->reserved_bytes -= dataset->reserved_bytes;
    dataset->reserved_bytes = growth_to(dataset, rows);
    writer->reserved_bytes += dataset->reserved_bytes;
}

uint64_t hp_writer_snapshot_growth(const struct hp_writer *writer, enum hp_snapshot_table table,
                                   size_t count)
{
    const struct dataset *copies = &writer->datasets[SNAPSHOT_COPIES + 2 * table];
    uint64_t needed = growth_to(&copies[0], count) + growth_to(&copies[1], count);
    return needed - HP_MIN(needed, copies[0].reserved_bytes + copies[1].reserved_bytes);
}

void hp_writer_reserve_snapshot(struct hp_writer *writer, enum hp_snapshot_table table,
                                size_t count)
{
    for (size_t copy = 0; copy < 2; copy++)
        reserve(writer, &writer->datasets[SNAPSHOT_COPIES + 2 * table + copy], count);
}

static void write_rows(struct hp_writer *writer, size_t id, uint64_t first, uint64_t count,
                       const void *rows)
{
    struct dataset *dataset = &writer->datasets[id];
    uint64_t growth = growth_to(dataset, first + count);
    uint64_t used = HP_MIN(growth, dataset->reserved_bytes);
    dataset->reserved_bytes -= used;
    writer->reserved_bytes -= used;
    dataset->rows = HP_MAX(dataset->rows, first + count);
    grow_file(writer, growth);
    hp_write_queue_rows(writer->queue, id, first, count, rows, count * dataset->row_size);
}

/* ---- Opening and closing ------------------------------------------------------------------- */

static void add_dataset(struct hp_writer *writer, size_t id, const struct hp_schema *schema,
                        size_t chunk_rows, bool compressed)
{
    writer->datasets[id] = (struct dataset){.name = id < SNAPSHOT_COPIES ? schema->name : NULL,
                                            .row_size = schema->row_size,
                                            .chunk_rows = chunk_rows};
    hp_write_queue_add_dataset(writer->queue, schema, chunk_rows, compressed);
}

static void add_table(struct hp_writer *writer, size_t id, const struct hp_schema *schema)
{
    bool can_be_large = id == HP_TABLE_STRINGS || id == HP_TABLE_PATHS || id == HP_TABLE_BLOCKS ||
                        (id >= SNAPSHOT_COPIES && (id - SNAPSHOT_COPIES) / 2 == HP_SNAPSHOT_TOTALS);
    size_t bytes = can_be_large ? TABLE_CHUNK_BYTES : SMALL_CHUNK_BYTES;
    add_dataset(writer, id, schema, bytes / schema->row_size, false);
}

/* In the order of their numbers. */
static void create_datasets(struct hp_writer *writer)
{
    for (size_t id = 0; id < HP_TABLE_COUNT; id++)
        add_table(writer, id, &hp_rank_tables[id]);
    add_table(writer, DEVICES, &hp_device_schema);
    add_dataset(writer, GPU_EVENTS, &hp_gpu_schema, HP_GPU_CHUNK_ROWS, true);
    for (size_t id = 0; id < HP_COLLECTOR_TABLE_COUNT; id++)
        add_dataset(writer, COLLECTOR_TABLES + id, &hp_collector_tables[id]->schema,
                    HP_COLLECTOR_CHUNK_ROWS, true);
    add_dataset(writer, EVENTS, &hp_event_schema, HP_EVENT_CHUNK_ROWS, true);
    add_dataset(writer, SIGNATURES, &hp_signature_schema, HP_SIGNATURE_CHUNK_ROWS, true);
    add_dataset(writer, STATE, &hp_state_schema, 1, false);
    add_dataset(writer, CHECKS, &hp_check_schema, CHECKED, false);
    for (size_t i = 0; i < 2 * (size_t)HP_SNAPSHOT_TABLES; i++) {
        size_t table = i / 2, copy = i % 2;
        char name[HP_DATASET_NAME_BYTES];
        struct hp_schema schema =
            table == HP_SNAPSHOT_OPEN_CALLS ? hp_open_call_schemas[copy]
            : table == HP_SNAPSHOT_TOTALS
                ? hp_total_schemas[copy]
                : hp_collector_table_recent_schema(
                      hp_collector_tables[table - HP_SNAPSHOT_COLLECTOR_ROW], copy, name);
        add_table(writer, SNAPSHOT_COPIES + i, &schema);
    }
    write_rows(writer, STATE, 0, 2, (struct hp_state_row[2]){{0}});
    write_rows(writer, CHECKS, 0, 2 * (size_t)CHECKED, (struct hp_check_row[2 * CHECKED]){{0}});
    hp_write_queue_begin_swmr(writer->queue);
    writer->queued_bytes = 0;
}

static struct hp_writer *start(struct hp_write_queue *queue, const char *path)
{
    struct hp_writer *writer = hp_alloc(1, sizeof *writer);
    writer->queue = queue;
    writer->path = hp_strdup(path);
    writer->codec = hp_codec_create();
    writer->limit = UINT64_MAX;
    create_datasets(writer);
    hp_writer_append(writer, HP_TABLE_STRINGS, "", 1);
    return writer;
}

/* With that name, HDF5 asks nothing more of the run's file system. */
struct hp_writer *hp_writer_open(int fd, const char *path)
{
    return start(hp_write_queue_create(fd, "/dev/null"), path);
}

struct hp_writer *hp_writer_create(const char *path, struct hp_error *err)
{
    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    struct hp_writer *writer = start(hp_write_queue_create(fd, path), path);
    if (hp_writer_check(writer, err) == 0)
        return writer;
    hp_writer_destroy(writer);
    return NULL;
}

struct hp_write_queue *hp_writer_queue(const struct hp_writer *writer)
{
    return writer->queue;
}

void hp_writer_move(struct hp_writer *writer, int fd, const char *path)
{
    hp_write_queue_move(writer->queue, fd);
    free(writer->path);
    writer->path = hp_strdup(path);
}

int hp_writer_check(const struct hp_writer *writer, struct hp_error *err)
{
    int failure = hp_write_queue_failure(writer->queue);
    return failure ? hp_fail(err, "cannot write %s: %s", writer->path, strerror(failure)) : 0;
}

static void free_block(struct hp_stream *stream)
{
    free(stream->events);
    free(stream->index);
    free(stream->signatures.items);
    stream->events = NULL;
    stream->index = NULL;
    stream->signatures.items = NULL;
    stream->capacity = stream->signatures.capacity = 0;
}

void hp_writer_destroy(struct hp_writer *writer)
{
    for (struct hp_stream *stream = writer->streams, *next; stream; stream = next) {
        next = stream->next;
        free_block(stream);
        free(stream);
    }
    hp_write_queue_destroy(writer->queue);
    for (size_t id = 0; id < DATASETS; id++) {
        free(writer->datasets[id].unwritten.items);
        free(writer->datasets[id].contents.items);
    }
    free(writer->gpu_rows.items);
    hp_map_deinit(&writer->strings);
    hp_codec_destroy(writer->codec);
    free(writer->path);
    free(writer);
}

/* ---- Tables that only grow ----------------------------------------------------------------- */

static void write_table(struct hp_writer *writer, size_t id)
{
    struct dataset *table = &writer->datasets[id];
    size_t size = table->unwritten.count;
    if (!size)
        return;
    table->crc = libdeflate_crc32(table->crc, table->unwritten.items, size);
    write_rows(writer, id, table->rows, size / table->row_size, table->unwritten.items);
    table->unwritten.count = 0;
}

static uint32_t append(struct hp_writer *writer, size_t id, const void *rows, size_t count)
{
    struct dataset *table = &writer->datasets[id];
    size_t used = table->unwritten.count;
    uint64_t first = table->rows + used / table->row_size;
    if (!count)
        return (uint32_t)first;
    table->unwritten.count += count * table->row_size;
    table->unwritten.items =
        hp_grow(table->unwritten.items, &table->unwritten.capacity, table->unwritten.count, 1);
    memcpy(table->unwritten.items + used, rows, count * table->row_size);
    reserve(writer, table, first + count);
    if (table->unwritten.count > BUFFERED_BYTES)
        write_table(writer, id);
    return (uint32_t)first;
}

uint32_t hp_writer_append(struct hp_writer *writer, enum hp_table_id table, const void *rows,
                          size_t count)
{
    return append(writer, table, rows, count);
}

uint32_t hp_writer_find_string(const struct hp_writer *writer, const char *text)
{
    if (!*text)
        return 0;
    const uint64_t *known = hp_map_find(&writer->strings, hp_hash_bytes(text, strlen(text)));
    return known ? (uint32_t)*known : HP_NONE;
}

uint32_t hp_writer_string(struct hp_writer *writer, const char *text)
{
    uint32_t offset = hp_writer_find_string(writer, text);
    if (offset != HP_NONE)
        return offset;
    size_t length = strlen(text);
    offset = append(writer, HP_TABLE_STRINGS, text, length + 1);
    uint64_t *known = writer->strings.count < HP_MAX_REMEMBERED_STRINGS
                          ? hp_map_insert(&writer->strings, hp_hash_bytes(text, length))
                          : NULL;
    if (known)
        *known = offset;
    return offset;
}

size_t hp_writer_string_count(const struct hp_writer *writer)
{
    return writer->strings.count;
}

void hp_writer_forget_strings(struct hp_writer *writer)
{
    hp_map_deinit(&writer->strings);
}

void hp_writer_metadata(struct hp_writer *writer, const char *key, const char *value)
{
    struct hp_metadata_row row = {.key = hp_writer_string(writer, key)};
    row.value = hp_writer_string(writer, value);
    append(writer, HP_TABLE_METADATA, &row, 1);
}

void hp_writer_device(struct hp_writer *writer, const struct hp_device_row *row)
{
    append(writer, DEVICES, row, 1);
}

/* ---- Compressed tables --------------------------------------------------------------------- */

/* Appends `count` rows as whole chunks. */
static void write_chunks(struct hp_writer *writer, size_t id, const void *rows, size_t count,
                         bool hurry)
{
    struct dataset *dataset = &writer->datasets[id];
    size_t row_size = dataset->row_size, chunk_rows = dataset->chunk_rows;
    for (size_t done = 0; done < count && !hp_write_queue_failure(writer->queue);
         done += chunk_rows) {
        size_t size;
        const void *chunk = hp_chunk_encode(
            writer->codec, (const char *)rows + done * row_size, HP_MIN(count - done, chunk_rows),
            row_size, chunk_rows, hurry ? HP_COMPRESS_QUICK_IF_REGULAR : HP_COMPRESS_SMALL, &size);
        grow_file(writer, size + INDEX_ENTRY_BYTES + (dataset->rows ? 0 : INDEX_BYTES));
        hp_write_queue_chunk(writer->queue, id, dataset->rows, chunk_rows, chunk, size);
        dataset->rows += chunk_rows;
    }
}

static void write_gpu_rows(struct hp_writer *writer)
{
    write_chunks(writer, GPU_EVENTS, writer->gpu_rows.items, writer->gpu_rows.count, false);
    writer->gpu_rows.count = 0;
}

void hp_writer_gpu(struct hp_writer *writer, const struct hp_gpu_row *row)
{
    *HP_PUSH(writer->gpu_rows) = *row;
    if (writer->gpu_rows.count == HP_GPU_CHUNK_ROWS)
        write_gpu_rows(writer);
}

void hp_writer_collector_rows(struct hp_writer *writer, enum hp_collector_table_id id,
                              const void *rows, size_t count)
{
    write_chunks(writer, COLLECTOR_TABLES + id, rows, count, false);
}

/* ---- Streams of events --------------------------------------------------------------------- */

static void end_block(struct hp_stream *stream, bool hurry)
{
    struct hp_writer *writer = stream->writer;
    struct hp_block_row *block = &stream->block;
    if (!block->event_count)
        return;
    bool is_full = block->event_count == HP_EVENT_CHUNK_ROWS;
    hurry |= is_full && (block->end - block->begin) / HP_EVENT_CHUNK_ROWS < HURRIED_TICKS;
    block->signature_chunk =
        (uint32_t)(writer->datasets[SIGNATURES].rows / HP_SIGNATURE_CHUNK_ROWS);
    block->signature_count = (uint32_t)stream->signatures.count;
    writer->open_blocks--;
    writer->unpacked_bytes -= HP_BLOCK_BYTES + (uint64_t)block->event_count * HP_EVENT_BYTES +
                              (uint64_t)block->signature_count * HP_SIGNATURE_BYTES;
    write_chunks(writer, EVENTS, stream->events, block->event_count, hurry);
    write_chunks(writer, SIGNATURES, stream->signatures.items, block->signature_count, hurry);
    append(writer, HP_TABLE_BLOCKS, block, 1);
    block->event_count = 0;
    stream->serial = 0;
    stream->signatures.count = 0;
    if (is_full) /* more events are likely, so keep the memory */
        memset(stream->index, 0, 2 * stream->capacity * sizeof *stream->index);
    else
        free_block(stream);
}

void hp_writer_pack(struct hp_writer *writer)
{
    bool hurry = writer->open_blocks >= HURRIED_BLOCKS;
    for (struct hp_stream *stream = writer->streams; stream; stream = stream->next) {
        end_block(stream, hurry);
        free_block(stream);
    }
    write_gpu_rows(writer);
}

struct hp_stream *hp_stream_open(struct hp_writer *writer, uint32_t thread)
{
    struct hp_stream *stream = hp_alloc(1, sizeof *stream);
    stream->writer = writer;
    stream->block.thread = thread;
    stream->link = &writer->streams;
    stream->next = writer->streams;
    if (stream->next)
        stream->next->link = &stream->next;
    writer->streams = stream;
    return stream;
}

void hp_stream_close(struct hp_stream *stream)
{
    end_block(stream, false);
    *stream->link = stream->next;
    if (stream->next)
        stream->next->link = stream->link;
    free_block(stream);
    free(stream);
}

/* The slot of the index that has the signature, or else the free one where it belongs. */
static uint16_t *find_signature(const struct hp_stream *stream,
                                const struct hp_signature *signature)
{
    const hp_word *words = (const hp_word *)signature;
    uint64_t hash = words[0] * 0x9e3779b97f4a7c15u + words[1] * 0xc2b2ae3d27d4eb4fu +
                    words[2] * 0xbf58476d1ce4e5b9u + words[3] * 0x94d049bb133111ebu +
                    words[4] * 0xff51afd7ed558ccdu;
    size_t mask = 2 * stream->capacity - 1, at = hash >> __builtin_clzll(mask);
    while (stream->index[at] &&
           !hp_signatures_equal(&stream->signatures.items[stream->index[at] - 1], signature))
        at = (at + 1) & mask;
    return &stream->index[at];
}

static uint16_t intern(struct hp_stream *stream, const struct hp_signature *signature)
{
    uint16_t *slot = find_signature(stream, signature);
    if (!*slot) {
        *HP_PUSH(stream->signatures) = *signature;
        *slot = (uint16_t)stream->signatures.count;
        stream->writer->unpacked_bytes += HP_SIGNATURE_BYTES;
    }
    return *slot - 1;
}

static void enlarge_block(struct hp_stream *stream)
{
    stream->events =
        hp_grow(stream->events, &stream->capacity, HP_MAX(stream->capacity + 1, MIN_STREAM_EVENTS),
                sizeof *stream->events);
    free(stream->index);
    stream->index = hp_alloc(2 * stream->capacity, sizeof *stream->index);
    for (size_t i = 0; i < stream->signatures.count; i++)
        *find_signature(stream, &stream->signatures.items[i]) = (uint16_t)(i + 1);
}

void hp_stream_add(struct hp_stream *stream, const struct hp_signature *signature, uint64_t begin,
                   uint64_t length)
{
    struct hp_writer *writer = stream->writer;
    struct hp_block_row *block = &stream->block;
    begin = HP_MAX(begin, block->end);
    if (begin - block->end > UINT32_MAX)
        end_block(stream, false);
    if (block->event_count == stream->capacity) {
        if (writer->unpacked_bytes - writer->open_blocks * HP_BLOCK_BYTES > MAX_UNPACKED_BYTES)
            hp_writer_pack(writer);
        enlarge_block(stream);
    }
    if (!block->event_count) {
        block->begin = block->end = begin;
        stream->serial = ++writer->blocks_begun;
        writer->open_blocks++;
        writer->unpacked_bytes += HP_BLOCK_BYTES;
    }
    writer->unpacked_bytes += HP_EVENT_BYTES;
    stream->events[block->event_count++] = (struct hp_event_row){
        .signature = intern(stream, signature),
        .gap = (uint32_t)(begin - block->end),
        .length = (uint32_t)HP_MIN(length, HP_LENGTH_TO_END),
    };
    block->end = signature->kind == HP_EVENT_CALL ? begin + length : begin;
    if (block->event_count == HP_EVENT_CHUNK_ROWS || length >= HP_LENGTH_TO_END)
        end_block(stream, false);
}

uint64_t hp_stream_repeat_id(const struct hp_stream *stream)
{
    return stream->serial
               ? stream->serial << 16 | stream->events[stream->block.event_count - 1].signature
               : 0;
}

struct hp_stream_appender hp_stream_appender_begin(struct hp_stream *stream)
{
    if (!stream->serial)
        return (struct hp_stream_appender){0};
    return (struct hp_stream_appender){stream->events + stream->block.event_count,
                                       stream->events + stream->capacity - 1, stream->serial,
                                       stream->block.end};
}

void hp_stream_appender_end(struct hp_stream *stream, struct hp_event_row *next, uint64_t end)
{
    uint32_t count = (uint32_t)(next - stream->events);
    stream->writer->unpacked_bytes +=
        (uint64_t)(count - stream->block.event_count) * HP_EVENT_BYTES;
    stream->block.event_count = count;
    stream->block.end = end;
}

/* ---- Snapshots ----------------------------------------------------------------------------- */

/* Writes only the chunks that differ from what this copy of the table holds. Returns the CRC of all
 * rows. */
static uint32_t write_snapshot_table(struct hp_writer *writer, enum hp_snapshot_table table,
                                     const void *rows, size_t count)
{
    size_t id = SNAPSHOT_COPIES + 2 * table + writer->sequence % 2;
    struct dataset *copy = &writer->datasets[id];
    for (size_t first = 0, chunk = 0; first < count; first += copy->chunk_rows, chunk++) {
        size_t length = HP_MIN(count - first, copy->chunk_rows);
        const char *start = (const char *)rows + first * copy->row_size;
        uint32_t crc = libdeflate_crc32(0, start, length * copy->row_size);
        if (chunk == copy->contents.count)
            *HP_PUSH(copy->contents) = ~crc;
        if (copy->contents.items[chunk] != crc)
            write_rows(writer, id, first, length, start);
        copy->contents.items[chunk] = crc;
    }
    return count ? libdeflate_crc32(0, rows, count * copy->row_size) : 0;
}

static void write_checks(struct hp_writer *writer, const struct hp_snapshot *snapshot)
{
    struct hp_check_row checks[CHECKED];
    for (size_t id = 0; id < CHECKED; id++) {
        const struct dataset *dataset = &writer->datasets[id];
        struct hp_check_row *check = &checks[id];
        *check = (struct hp_check_row){
            .sequence = writer->sequence, .rows = dataset->rows, .rows_crc = dataset->crc};
        memcpy(check->table, dataset->name, strnlen(dataset->name, sizeof check->table));
        if (id >= COLLECTOR_TABLES) {
            check->recent_rows = (uint32_t)snapshot->recent[id - COLLECTOR_TABLES].count;
            check->rows_crc = write_snapshot_table(
                writer, HP_SNAPSHOT_COLLECTOR_ROW + id - COLLECTOR_TABLES,
                snapshot->recent[id - COLLECTOR_TABLES].rows, check->recent_rows);
        }
        check->crc = libdeflate_crc32(0, check, offsetof(struct hp_check_row, crc));
    }
    write_rows(writer, CHECKS, writer->sequence % 2 * CHECKED, CHECKED, checks);
}

int hp_writer_flush(struct hp_writer *writer, const struct hp_snapshot *snapshot,
                    struct hp_error *err)
{
    struct hp_state_row state = snapshot->state;
    state.sequence = ++writer->sequence;
    hp_writer_pack(writer);
    for (size_t id = 0; id < HP_TABLE_COUNT; id++) {
        write_table(writer, id);
        state.rows[id] = writer->datasets[id].rows;
    }
    write_table(writer, DEVICES);
    state.open_call_count = (uint32_t)snapshot->open_call_count;
    state.open_calls_crc = write_snapshot_table(writer, HP_SNAPSHOT_OPEN_CALLS,
                                                snapshot->open_calls, snapshot->open_call_count);
    state.total_count = (uint32_t)snapshot->total_count;
    state.totals_crc =
        write_snapshot_table(writer, HP_SNAPSHOT_TOTALS, snapshot->totals, snapshot->total_count);
    state.crc = libdeflate_crc32(0, &state, offsetof(struct hp_state_row, crc));
    write_checks(writer, snapshot);
    hp_write_queue_commit(writer->queue, STATE, state.sequence % 2, &state, sizeof state,
                          writer->queued_bytes);
    return hp_writer_check(writer, err);
}
