#include "merge/input/staged_rank.h"

#include "merge/input/collector_tables.h"
#include "merge/input/gpu_tables.h"
#include "merge/run/tables.h"
#include "runtime/base/clock.h"
#include "runtime/format/collector_table.h"

#include "merge/trace/batch.h"

#include <errno.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A recorder writes every second, so one that has been silent for this long is dead. */
static const int64_t SILENCE_NS = 3000000000;

/* A file that holds parts of two snapshots is read again for RETRY_NS, which is longer than the
 * time between two of its recorder's syncs;
 * but not once it has stayed the same for UNCHANGED_NS. */
static const int64_t RETRY_NS = 8000000000, UNCHANGED_NS = 1500000000, RETRY_PAUSE_NS = 100000000;

/* Blocks that are younger than this may not have been synced. It is 7 to 34 s. */
static const uint64_t UNSYNCED_TICKS = (uint64_t)1 << 35;

static bool has_live_recorder(const struct hp_input *input)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return input->modified_ns > now.tv_sec * 1000000000 + now.tv_nsec - SILENCE_NS;
}

/* It stops at the first block that cannot be read, since a wrong row does not even tell which
 * thread has lost events. The latest blocks of an open file are decoded now, while there is still
 * time to read the file again. */
static void stage_blocks(struct hp_rank_file *file, struct hp_staging_file *staging)
{
    const struct hp_block_row *rows = file->tables[HP_TABLE_BLOCKS];
    struct hp_packed_block packed = {0};
    struct hp_codec *codec = hp_codec_create();
    struct hp_batch batch = {0};
    for (uint64_t i = 0; i < file->state.rows[HP_TABLE_BLOCKS]; i++) {
        if (!hp_block_row_is_valid(&rows[i]) ||
            rows[i].thread >= file->state.rows[HP_TABLE_THREADS] ||
            !hp_h5_fetch_block(file->events, i, &rows[i], &packed))
            break;
        if (!file->state.closed && rows[i].end + UNSYNCED_TICKS > file->state.ticks &&
            !hp_batch_decode(&batch, codec, &rows[i], &packed, file->state.rows[HP_TABLE_PATHS]))
            break;
        *HP_PUSH(file->staged_blocks) = hp_staging_file_append(staging, packed.items, packed.count);
    }
    hp_batch_deinit(&batch);
    hp_codec_destroy(codec);
    free(packed.items);
}

/* One walk over the file's members serves both to write and to load them. */
struct serialiser {
    struct hp_bytes *bytes;
    bool loads;
    size_t at;
};

static void *transfer_rows(struct serialiser *serialiser, void *rows, size_t size)
{
    if (serialiser->loads)
        return (void *)hp_bytes_take(serialiser->bytes, &serialiser->at, size);
    hp_bytes_put(serialiser->bytes, rows, size);
    return rows;
}

static void transfer_value(struct serialiser *serialiser, void *value, size_t size)
{
    memmove(value, transfer_rows(serialiser, value, size), size);
}

static void transfer_array(struct serialiser *serialiser, void *array, size_t row_size)
{
    struct hp_rows rows;
    memcpy(&rows, array, sizeof rows);
    transfer_value(serialiser, &rows.count, sizeof rows.count);
    rows.items = transfer_rows(serialiser, rows.items, rows.count * row_size);
    memcpy(array, &rows, sizeof rows);
}

#define TRANSFER_VALUE(value) transfer_value(serialiser, &(value), sizeof(value))
#define TRANSFER_ARRAY(array) transfer_array(serialiser, &(array), sizeof *(array).items)

static void transfer_file(struct serialiser *serialiser, struct hp_rank_file *file)
{
    const struct hp_state_row *state = &file->state;
    TRANSFER_VALUE(file->state);
    TRANSFER_VALUE(file->damaged);
    TRANSFER_VALUE(file->extras_damaged);
    for (int i = 0; i < HP_TABLE_COUNT; i++) /* with the row of zeros after each */
        file->tables[i] = transfer_rows(serialiser, file->tables[i],
                                        (state->rows[i] + 1) * hp_rank_tables[i].row_size);
    file->open_calls = transfer_rows(serialiser, file->open_calls,
                                     state->open_call_count * sizeof *file->open_calls);
    file->totals =
        transfer_rows(serialiser, file->totals, state->total_count * sizeof *file->totals);
    TRANSFER_ARRAY(file->staged_blocks);
    TRANSFER_ARRAY(file->staged_gpu_chunks);
    TRANSFER_ARRAY(file->gpu_chunks);
    TRANSFER_ARRAY(file->devices);
    for (size_t id = 0; hp_collector_tables[id]; id++)
        transfer_array(serialiser, &file->collector_rows[id],
                       hp_collector_tables[id]->schema.row_size);
}

/* Returns false if the file could not be read whole. */
static bool stage_once(struct hp_input *input, struct hp_staging_file *staging, const char *launch,
                       bool may_defer)
{
    struct hp_rank_file file;
    struct hp_error open_error = {""};
    struct hp_bytes bytes = {0};
    struct hp_staging_result *staged = &input->staged;
    /* Before reading, so that whatever is written meanwhile makes the result out of date. */
    hp_input_refresh(input);
    bool opened = hp_rank_file_open(&file, input->path, &open_error) == 0;
    bool belongs =
        opened && (!launch || strcmp(hp_rank_file_metadata(&file, "launch"), launch) == 0);
    staged->ended = belongs && (file.state.ending != HP_ENDING_UNKNOWN || file.state.closed);
    bool defers = may_defer && belongs && !file.state.closed && has_live_recorder(input);
    bool is_whole = opened && (defers || !file.damaged);
    hp_bytes_put_sized(&bytes, open_error.text, opened ? 0 : strlen(open_error.text) + 1);
    if (belongs && !defers) {
        stage_blocks(&file, staging);
        hp_gpu_read(&file, staging);
        hp_collector_rows_read(&file);
        is_whole = hp_rank_file_is_whole(&file) && !file.extras_damaged;
    }
    if (opened) {
        transfer_file(&(struct serialiser){.bytes = &bytes}, &file);
        hp_rank_file_close(&file);
    }
    *staged = (struct hp_staging_result){.ended = staged->ended};
    if (!defers) {
        staged->range = hp_staging_file_append(staging, bytes.items, bytes.count);
        staged->crc = libdeflate_crc32(0, bytes.items, bytes.count);
    }
    hp_staging_file_flush(staging);
    free(bytes.items);
    return is_whole;
}

/* Waits until the file differs from `*version`. False if it is not going to. */
static bool await_change(const char *path, uint64_t *version)
{
    uint64_t before = *version;
    for (int64_t waited = 0; waited < UNCHANGED_NS; waited += RETRY_PAUSE_NS) {
        if (!hp_rank_file_is_being_written(path, version))
            return waited > 0; /* it has just been closed */
        nanosleep(&(struct timespec){.tv_nsec = RETRY_PAUSE_NS}, NULL);
        if (*version != before)
            return true;
    }
    return false;
}

/* A network file system stores a file's pages in any order, so during a sync it holds parts of two
 * snapshots. The checksums show that, and after the sync it is whole again. */
void hp_staged_rank_write(struct hp_input *input, struct hp_staging_file *staging,
                          const char *launch, bool may_defer)
{
    int64_t deadline = hp_clock_ns(CLOCK_MONOTONIC) + RETRY_NS;
    uint64_t version = 0;
    while (!stage_once(input, staging, launch, may_defer) && !staging->spill.failure &&
           hp_clock_ns(CLOCK_MONOTONIC) < deadline && await_change(input->path, &version))
        continue;
}

bool hp_staged_rank_load(struct hp_staged_rank *rank, const struct hp_input *input,
                         struct hp_staging_file *staging)
{
    struct hp_bytes *bytes = &rank->bytes;
    bytes->count = input->staged.range.count;
    bytes->items = hp_grow(bytes->items, &bytes->capacity, bytes->count, 1);
    if (!hp_staging_file_read(staging, input->staged.range, bytes->items))
        return false;
    if (libdeflate_crc32(0, bytes->items, bytes->count) != input->staged.crc) {
        staging->spill.failure = EIO;
        return false;
    }
    struct serialiser serialiser = {.bytes = bytes, .loads = true};
    size_t size;
    const char *open_error = hp_bytes_take_sized(bytes, &serialiser.at, &size);
    rank->open_error = size ? open_error : NULL;
    rank->file = (struct hp_rank_file){.file = H5I_INVALID_HID};
    if (!rank->open_error)
        transfer_file(&serialiser, &rank->file);
    return true;
}
