/* Writes one rank file, as SWMR: what a flush has covered survives the writer's death.
 *
 * The writer always knows a bound on the file's size with all that it has been given, so that its
 * caller can ask whether more would fit. A failed write makes the writer drop everything from then
 * on, and the next flush reports it. */
#ifndef HP_FORMAT_WRITER_H
#define HP_FORMAT_WRITER_H

#include "runtime/base/error.h"
#include "runtime/format/gpu_rows.h"
#include "runtime/format/rows.h"
#include "runtime/format/tables/list.h"
#include "runtime/format/write_queue.h"

#include <stdbool.h>
#include <stddef.h>

struct hp_writer;

/* Word by word: a wider load of what was just stored in pieces stalls the processor. */
static inline bool hp_signatures_equal(const struct hp_signature *one,
                                       const struct hp_signature *other)
{
    const hp_word *a = (const hp_word *)one, *b = (const hp_word *)other;
    return !((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]) | (a[4] ^ b[4]));
}

/* The most that these add to hp_writer_size. */
enum {
    HP_EVENT_BYTES = 12,
    HP_SIGNATURE_BYTES = 48,
    HP_BLOCK_BYTES = 1280, /* apart from its events and signatures */
};

/* Takes over `fd`, as hp_write_queue_create does. The first flush reports a failure. A process may
 * have only one such writer at a time. */
struct hp_writer *hp_writer_open(int fd, const char *path);

/* Replaces whatever is at `path`. NULL on failure. */
struct hp_writer *hp_writer_create(const char *path, struct hp_error *err);

/* For starting its thread, and waiting for that. */
struct hp_write_queue *hp_writer_queue(const struct hp_writer *writer);

/* Goes on in `fd`, as hp_write_queue_move does. */
void hp_writer_move(struct hp_writer *writer, int fd, const char *path);

/* Returns -1 if a write has failed. */
int hp_writer_check(const struct hp_writer *writer, struct hp_error *err);

/* Closes the file without a further flush. */
void hp_writer_destroy(struct hp_writer *writer);

/* Appends `count` rows, and returns the number of the first. */
uint32_t hp_writer_append(struct hp_writer *writer, enum hp_table_id table, const void *rows,
                          size_t count);

/* Returns the offset of `text`, which is stored once however often it is asked for. */
uint32_t hp_writer_string(struct hp_writer *writer, const char *text);

/* The offset of `text` if that is remembered, else HP_NONE. */
uint32_t hp_writer_find_string(const struct hp_writer *writer, const char *text);

/* Memory is bounded by remembering only so many strings. Forgotten ones are stored again. */
enum {
    HP_MAX_REMEMBERED_STRINGS = 32768
};

size_t hp_writer_string_count(const struct hp_writer *writer);
void hp_writer_forget_strings(struct hp_writer *writer);

void hp_writer_metadata(struct hp_writer *writer, const char *key, const char *value);

void hp_writer_device(struct hp_writer *writer, const struct hp_device_row *row);
void hp_writer_gpu(struct hp_writer *writer, const struct hp_gpu_row *row);

/* Each call pads a chunk, so rows should come many at a time. */
void hp_writer_collector_rows(struct hp_writer *writer, enum hp_collector_table_id id,
                              const void *rows, size_t count);

/* The most that compressed rows of this many bytes add to the file. */
static inline uint64_t hp_writer_packed_bound(uint64_t bytes)
{
    return bytes + bytes / 8 + 1024;
}

/* The file has two copies of each of these, which snapshots overwrite in turn. */
enum hp_snapshot_table {
    HP_SNAPSHOT_OPEN_CALLS,
    HP_SNAPSHOT_TOTALS,
    /* Plus an enum hp_collector_table_id: its rows that are still being summed. */
    HP_SNAPSHOT_COLLECTOR_ROW,
    HP_SNAPSHOT_TABLES = HP_SNAPSHOT_COLLECTOR_ROW + HP_COLLECTOR_TABLE_COUNT
};

/* What it would add to hp_writer_size to reserve room for `count` rows in the next snapshots. */
uint64_t hp_writer_snapshot_growth(const struct hp_writer *writer, enum hp_snapshot_table table,
                                   size_t count);
void hp_writer_reserve_snapshot(struct hp_writer *writer, enum hp_snapshot_table table,
                                size_t count);

/* The events of one thread. It holds memory only for the events of its open block. */
struct hp_stream;

struct hp_stream *hp_stream_open(struct hp_writer *writer, uint32_t thread);
void hp_stream_close(struct hp_stream *stream);

/* Adds an event that begins at `begin` ticks, or if that is earlier, where the last one ended.
 * `length` is in its kind's unit; only a call's may exceed 32 bits. */
void hp_stream_add(struct hp_stream *stream, const struct hp_signature *signature, uint64_t begin,
                   uint64_t length);

/* Stands for the signature of the latest event, for as long as its block is open; else it is 0.
 * It is the block's serial number << 16, plus the signature's number in the block. */
uint64_t hp_stream_repeat_id(const struct hp_stream *stream);

/* The free end of a stream's open block, for adding many calls in registers. Nothing else may touch
 * the stream until the appender has ended. */
struct hp_stream_appender {
    struct hp_event_row *next, *last; /* the last row is left to hp_stream_add, to end the block */
    uint64_t block_serial, end_ticks;
};

struct hp_stream_appender hp_stream_appender_begin(struct hp_stream *stream);
void hp_stream_appender_end(struct hp_stream *stream, struct hp_event_row *next, uint64_t end);

/* Adds a call with the signature of that repeat id, unless the id has lapsed or the call
 * does not fit. */
static inline bool hp_stream_appender_add(struct hp_stream_appender *appender, uint64_t repeat_id,
                                          uint64_t begin, uint64_t length)
{
    uint64_t gap = begin - appender->end_ticks;
    if (repeat_id >> 16 != appender->block_serial || (gap | length) >= HP_LENGTH_TO_END ||
        appender->next >= appender->last)
        return false;
    *appender->next++ = (struct hp_event_row){(uint16_t)repeat_id, (uint32_t)gap, (uint32_t)length};
    appender->end_ticks = begin + length;
    return true;
}

/* What changes from flush to flush. The writer fills in the state's sequence, counts and CRCs. */
struct hp_snapshot {
    struct hp_state_row state;
    const struct hp_open_call_row *open_calls;
    const struct hp_total_row *totals;
    size_t open_call_count, total_count;
    /* Of each collector's table, the rows that are still being summed. */
    struct {
        const void *rows;
        size_t count;
    } recent[HP_COLLECTOR_TABLE_COUNT];
};

/* Compresses the events and GPU rows that wait, which lowers the bound on the size. */
void hp_writer_pack(struct hp_writer *writer);

/* Writes out the open streams and tables, and then the snapshot that makes them count. */
int hp_writer_flush(struct hp_writer *writer, const struct hp_snapshot *snapshot,
                    struct hp_error *err);

/* The most that the file can take once all that it has been given, or has reserved, is flushed.
 * HDF5's chunk indexes grow in steps, which may take hp_writer_slack more. */
uint64_t hp_writer_size(const struct hp_writer *writer);

static inline uint64_t hp_writer_slack(uint64_t size)
{
    return 4096 + size / 256;
}

/* The last defence of a limit: the writer fails with EFBIG rather than pass it. */
void hp_writer_set_limit(struct hp_writer *writer, uint64_t limit);

#endif
