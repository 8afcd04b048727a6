/* The decoder of blocks of events. Random bytes never pass deflate's checksum, so the input is
 * either taken as it is, or as rows that are compressed properly and then perhaps damaged. */
#include "merge/trace/batch.h"
#include "tests/fuzz/fuzz.h"

static struct hp_codec *codec;

static void pack(struct hp_packed_block *packed, const void *rows, size_t count, size_t row_size,
                 size_t chunk_rows)
{
    for (size_t done = 0; done < count; done += chunk_rows) {
        size_t size;
        const uint8_t *chunk = hp_chunk_encode(codec, (const char *)rows + done * row_size,
                                               HP_MIN(count - done, chunk_rows), row_size,
                                               chunk_rows, HP_COMPRESS_SMALL, &size);
        uint32_t length = (uint32_t)size;
        HP_APPEND(*packed, &length, sizeof length);
        HP_APPEND(*packed, chunk, size);
    }
}

/* The row describes the events truly, until the input says otherwise. */
static void compose(struct input *input, struct hp_block_row *row, struct hp_packed_block *packed)
{
    static struct hp_signature signatures[2 * HP_SIGNATURE_CHUNK_ROWS];
    static struct hp_event_row events[2 * HP_SIGNATURE_CHUNK_ROWS];
    memset(signatures, 0, sizeof signatures);
    *row = (struct hp_block_row){.begin = take_number(input)};
    row->end = row->begin;
    row->signature_count = 1 + take_number(input) % HP_COUNT_OF(signatures);
    row->event_count = 1 + take_number(input) % HP_COUNT_OF(events);
    for (size_t i = 0; i < row->signature_count; i++)
        take_row(input, &signatures[i], sizeof *signatures);
    for (size_t i = 0; i < row->event_count; i++) {
        events[i].signature = (uint16_t)take_number(input);
        events[i].gap = (uint32_t)take_number(input);
        events[i].length = (uint32_t)take_number(input);
        bool is_call =
            signatures[events[i].signature % HP_COUNT_OF(signatures)].kind == HP_EVENT_CALL;
        row->end += (uint64_t)events[i].gap + (is_call ? events[i].length : 0);
    }
    pack(packed, events, row->event_count, sizeof *events, HP_EVENT_CHUNK_ROWS);
    pack(packed, signatures, row->signature_count, sizeof *signatures, HP_SIGNATURE_CHUNK_ROWS);
    REQUIRE(packed->count > 0);
    row->end += take_number(input);
    row->event_count += take_number(input);
    row->signature_count += take_number(input);
    size_t damaged = take_number(input) % packed->count;
    packed->items[damaged] ^= take_byte(input);
    packed->count -= take_number(input) % packed->count;
}

/* What the rest of the merge relies on without looking. */
static void check_invariants(const struct hp_block_row *row, const struct hp_batch *batch,
                             uint64_t path_count)
{
    uint64_t time = row->begin;
    REQUIRE(batch->count == row->event_count);
    for (size_t i = 0; i < batch->count; i++) {
        REQUIRE(batch->events[i].signature < batch->signature_count);
        const struct hp_signature *signature = hp_batch_signature(batch, i);
        REQUIRE(signature->kind < HP_EVENT_KINDS && signature->op < HP_OP_COUNT);
        REQUIRE(signature->kind > HP_EVENT_SAMPLE || signature->path < path_count);
        REQUIRE(time <= batch->begins[i] && batch->begins[i] <= batch->ends[i]);
        REQUIRE(signature->kind == HP_EVENT_CALL || batch->begins[i] == batch->ends[i]);
        time = batch->ends[i];
    }
    REQUIRE(time == row->end);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    struct hp_block_row row;
    struct hp_packed_block packed = {0};
    struct hp_batch batch = {0};
    codec = codec ? codec : hp_codec_create();
    uint64_t path_count = 1 + take_number(&input);
    if (take_byte(&input) % 2) {
        take_row(&input, &row, sizeof row);
        HP_APPEND(packed, input.bytes, input.size);
    } else {
        compose(&input, &row, &packed);
    }
    /* Exactly as long as the bytes, so that reading past them is caught. */
    uint8_t *bytes = memcpy(hp_alloc(packed.count, 1), packed.items, packed.count);
    struct hp_packed_block exact = {.items = bytes, .count = packed.count};
    if (hp_batch_decode(&batch, codec, &row, &exact, path_count))
        check_invariants(&row, &batch, path_count);
    free(bytes);
    free(packed.items);
    hp_batch_deinit(&batch);
    return 0;
}
