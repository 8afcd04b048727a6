#include "merge/input/parcel.h"

#include "merge/gpu/import.h"
#include "merge/input/collector_tables.h"
#include "merge/run/tables.h"
#include "runtime/base/clock.h"
#include "runtime/format/collector_table.h"

#include <errno.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A recorder writes every second, so one that has been silent for this long is dead. */
static const int64_t SILENCE_NS = 3000000000;

/* A torn file is read again for longer than lies between two of its recorder's syncs, unless it has
 * stopped changing. */
static const int64_t RETRY_NS = 8000000000, STILL_NS = 1500000000, RETRY_PAUSE_NS = 100000000;

/* Blocks that are younger than this may not have been synced. It is 7 to 34 s. */
static const uint64_t UNSYNCED_TICKS = (uint64_t)1 << 35;

static bool is_fresh(const struct hp_input *input)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return input->modified_ns > now.tv_sec * 1000000000 + now.tv_nsec - SILENCE_NS;
}

/* It stops at the first block that cannot be read, since a wrong row does not even tell which
 * thread has lost events. The latest blocks of an open file are decoded now, while there is still
 * time to read the file again. */
static void deposit_blocks(struct hp_rank_file *file, struct hp_depot *depot)
{
    const struct hp_block_row *rows = file->tables[HP_TABLE_BLOCKS];
    struct hp_packed_block packed = {0};
    struct hp_codec *codec = hp_codec_create();
    struct hp_block block = {0};
    for (uint64_t i = 0; i < file->state.rows[HP_TABLE_BLOCKS]; i++) {
        if (!hp_block_row_is_valid(&rows[i]) ||
            rows[i].thread >= file->state.rows[HP_TABLE_THREADS] ||
            !hp_h5_fetch_block(file->events, i, &rows[i], &packed))
            break;
        if (!file->state.closed && rows[i].end + UNSYNCED_TICKS > file->state.ticks &&
            hp_block_decode(codec, &rows[i], packed.items, packed.count,
                            file->state.rows[HP_TABLE_PATHS], &block) < 0)
            break;
        *HP_PUSH(file->block_places) = hp_depot_put(depot, packed.items, packed.count);
    }
    hp_block_deinit(&block);
    hp_codec_destroy(codec);
    free(packed.items);
}

/* One walk over the file's members serves both to pack and to unpack them. */
struct packer {
    struct hp_bytes *bytes;
    bool unpacks;
    size_t at;
};

static void *pack_rows(struct packer *packer, void *rows, size_t size)
{
    if (packer->unpacks)
        return (void *)hp_bytes_take(packer->bytes, &packer->at, size);
    hp_bytes_put(packer->bytes, rows, size);
    return rows;
}

static void pack_value(struct packer *packer, void *value, size_t size)
{
    memmove(value, pack_rows(packer, value, size), size);
}

static void pack_array(struct packer *packer, void *array, size_t row_size)
{
    struct hp_rows rows;
    memcpy(&rows, array, sizeof rows);
    pack_value(packer, &rows.count, sizeof rows.count);
    rows.items = pack_rows(packer, rows.items, rows.count * row_size);
    memcpy(array, &rows, sizeof rows);
}

#define PACK_VALUE(value) pack_value(packer, &(value), sizeof(value))
#define PACK_ARRAY(array) pack_array(packer, &(array), sizeof *(array).items)

static void pack_file(struct packer *packer, struct hp_rank_file *file)
{
    const struct hp_state_row *state = &file->state;
    PACK_VALUE(file->state);
    PACK_VALUE(file->damaged);
    PACK_VALUE(file->extras_damaged);
    for (int i = 0; i < HP_TABLE_COUNT; i++) /* with the row of zeros after each */
        file->tables[i] =
            pack_rows(packer, file->tables[i], (state->rows[i] + 1) * hp_rank_tables[i].row_size);
    file->open_calls =
        pack_rows(packer, file->open_calls, state->open_call_count * sizeof *file->open_calls);
    file->totals = pack_rows(packer, file->totals, state->total_count * sizeof *file->totals);
    PACK_ARRAY(file->block_places);
    PACK_ARRAY(file->gpu_places);
    PACK_ARRAY(file->gpu_chunks);
    PACK_ARRAY(file->devices);
    for (size_t id = 0; hp_side_tables[id]; id++)
        pack_array(packer, &file->side[id], hp_side_tables[id]->schema.row_size);
}

/* Returns false if the file could not be read whole. */
static bool send_once(struct hp_input *input, struct hp_depot *depot, const char *launch,
                      bool may_defer)
{
    struct hp_rank_file file;
    struct hp_error refusal = {""};
    struct hp_bytes bytes = {0};
    struct hp_receipt *receipt = &input->receipt;
    /* Before reading, so that whatever is written meanwhile makes the result out of date. */
    hp_input_refresh(input);
    bool opened = hp_rank_file_open(&file, input->path, &refusal) == 0;
    bool belongs = opened && (!launch || strcmp(hp_rank_file_fact(&file, "launch"), launch) == 0);
    receipt->ended = belongs && (file.state.ending != HP_ENDING_UNKNOWN || file.state.closed);
    bool defers = may_defer && belongs && !file.state.closed && is_fresh(input);
    bool is_whole = opened && (defers || !file.damaged);
    hp_bytes_put_sized(&bytes, refusal.text, opened ? 0 : strlen(refusal.text) + 1);
    if (belongs && !defers) {
        deposit_blocks(&file, depot);
        hp_gpu_read(&file, depot);
        hp_side_read(&file);
        is_whole = hp_rank_file_is_whole(&file) && !file.extras_damaged;
    }
    if (opened) {
        pack_file(&(struct packer){.bytes = &bytes}, &file);
        hp_rank_file_close(&file);
    }
    *receipt = (struct hp_receipt){.ended = receipt->ended};
    if (!defers) {
        receipt->place = hp_depot_put(depot, bytes.items, bytes.count);
        receipt->crc = libdeflate_crc32(0, bytes.items, bytes.count);
    }
    free(bytes.items);
    return is_whole;
}

/* Waits until the file differs from `*version`. False if it is not going to. */
static bool await_change(const char *path, uint64_t *version)
{
    uint64_t before = *version;
    for (int64_t waited = 0; waited < STILL_NS; waited += RETRY_PAUSE_NS) {
        if (!hp_rank_file_is_in_flux(path, version))
            return waited > 0; /* it has just been closed */
        nanosleep(&(struct timespec){.tv_nsec = RETRY_PAUSE_NS}, NULL);
        if (*version != before)
            return true;
    }
    return false;
}

/* A network file system stores a file's pages in any order, so during a sync it holds parts of two
 * snapshots. The checksums show that, and after the sync it is whole again. */
void hp_parcel_send(struct hp_input *input, struct hp_depot *depot, const char *launch,
                    bool may_defer)
{
    int64_t deadline = hp_clock_ns(CLOCK_MONOTONIC) + RETRY_NS;
    uint64_t version = 0;
    while (!send_once(input, depot, launch, may_defer) && !depot->spool.failure &&
           hp_clock_ns(CLOCK_MONOTONIC) < deadline && await_change(input->path, &version))
        continue;
}

bool hp_parcel_receive(struct hp_parcel *parcel, const struct hp_input *input,
                       struct hp_depot *depot)
{
    struct hp_bytes *bytes = &parcel->bytes;
    bytes->count = input->receipt.place.count;
    bytes->items = hp_grow(bytes->items, &bytes->capacity, bytes->count, 1);
    if (!hp_depot_get(depot, input->receipt.place, bytes->items))
        return false;
    if (libdeflate_crc32(0, bytes->items, bytes->count) != input->receipt.crc) {
        depot->spool.failure = EIO;
        return false;
    }
    struct packer packer = {.bytes = bytes, .unpacks = true};
    size_t size;
    const char *refusal = hp_bytes_take_sized(bytes, &packer.at, &size);
    parcel->refusal = size ? refusal : NULL;
    parcel->file = (struct hp_rank_file){.file = H5I_INVALID_HID};
    if (!parcel->refusal)
        pack_file(&packer, &parcel->file);
    return true;
}
