#include "merge/trace/batch.h"

#include <stdlib.h>

void hp_batch_deinit(struct hp_batch *batch)
{
    free(batch->events);
    free(batch->begins);
    free(batch->ends);
    free(batch->signatures);
    free(batch->resolved);
    *batch = (struct hp_batch){0};
}

/* Gives one of several columns of equal `capacity` room for `needed` rows. */
static void *grow_column(void *column, size_t capacity, size_t needed, size_t size)
{
    return hp_grow(column, &capacity, needed, size);
}

static void make_room(struct hp_batch *batch, const struct hp_block_row *block)
{
    size_t events = block->event_count, signatures = block->signature_count;
    batch->begins = grow_column(batch->begins, batch->capacity, events, sizeof *batch->begins);
    batch->ends = grow_column(batch->ends, batch->capacity, events, sizeof *batch->ends);
    batch->events = hp_grow(batch->events, &batch->capacity, events, sizeof *batch->events);
    batch->resolved = grow_column(batch->resolved, batch->signature_capacity, signatures,
                                  sizeof *batch->resolved);
    batch->signatures = hp_grow(batch->signatures, &batch->signature_capacity, signatures,
                                sizeof *batch->signatures);
}

/* Takes the chunks that hold `count` rows off the front of the bytes. */
static bool inflate_rows(struct hp_codec *codec, const uint8_t **bytes, size_t *size, void *rows,
                         size_t count, size_t row_size, size_t chunk_rows)
{
    for (size_t done = 0; done < count; done += chunk_rows) {
        size_t chunk_size;
        const void *chunk = hp_block_next_chunk(bytes, size, &chunk_size);
        if (!chunk ||
            hp_chunk_decode(codec, chunk, chunk_size, row_size, chunk_rows,
                            (char *)rows + done * row_size, HP_MIN(count - done, chunk_rows)) < 0)
            return false;
    }
    return true;
}

/* Adds up the gaps and lengths. False unless they lead to the block's end. */
static bool fill_times(struct hp_batch *batch, const struct hp_block_row *block)
{
    const struct hp_event_row *events = batch->events;
    const struct hp_signature *signatures = batch->signatures;
    uint64_t *restrict begins = batch->begins, *restrict ends = batch->ends;
    size_t count = block->event_count, signature_count = block->signature_count;
    uint64_t ticks = block->begin;
    for (size_t i = 0; i < count; i++) {
        if (events[i].signature >= signature_count)
            return false;
        uint32_t call_mask = -(uint32_t)(signatures[events[i].signature].kind == HP_EVENT_CALL);
        ticks += events[i].gap;
        begins[i] = ticks;
        ticks += events[i].length & call_mask;
        ends[i] = ticks;
    }
    size_t last = count - 1;
    if (ends[last] - begins[last] == HP_LENGTH_TO_END && begins[last] <= block->end)
        ends[last] = block->end;
    return ends[last] == block->end;
}

bool hp_batch_decode(struct hp_batch *batch, struct hp_codec *codec,
                     const struct hp_block_row *block, const struct hp_packed_block *packed,
                     uint64_t path_count)
{
    batch->block = block;
    batch->damaged = true;
    batch->count = batch->signature_count = 0;
    if (!hp_block_row_is_valid(block))
        return false;
    make_room(batch, block);
    const uint8_t *bytes = packed->items;
    size_t size = packed->count;
    if (!inflate_rows(codec, &bytes, &size, batch->events, block->event_count,
                      sizeof *batch->events, HP_EVENT_CHUNK_ROWS) ||
        !inflate_rows(codec, &bytes, &size, batch->signatures, block->signature_count,
                      sizeof *batch->signatures, HP_SIGNATURE_CHUNK_ROWS))
        return false;
    for (size_t i = 0; i < block->signature_count; i++)
        if (!hp_signature_is_valid(&batch->signatures[i], path_count))
            return false;
    if (!fill_times(batch, block))
        return false;
    batch->damaged = false;
    batch->count = block->event_count;
    batch->signature_count = block->signature_count;
    return true;
}

static struct hp_resolved_signature resolve(const struct hp_rank_trace *rank,
                                            const struct hp_signature *signature)
{
    const uint64_t *object = hp_map_find(&rank->object_numbers, signature->object);
    struct hp_resolved_signature resolved = {.node = HP_NONE,
                                             .object = object ? (uint32_t)*object : HP_NONE,
                                             .kind = signature->kind,
                                             .op = signature->op,
                                             .frame_kind = HP_FRAME_KINDS};
    if (signature->path < rank->row->paths.count) {
        const struct hp_run_path_row *path =
            &rank->run->paths.items[rank->row->paths.first + signature->path];
        resolved.node = path->node;
        resolved.frame_kind = (uint8_t)hp_run_node_kind(rank->run, path->node);
        resolved.counted = path->counted;
    }
    return resolved;
}

bool hp_batch_read(struct hp_batch *batch, const struct hp_rank_trace *rank, uint64_t number,
                   uint64_t earliest)
{
    struct hp_trace_reader *reader = rank->reader;
    struct hp_block_source source = reader->trace->blocks;
    const struct hp_block_row *block = &rank->run->blocks.items[number];
    batch->number = number;
    if (block->begin < earliest || !source.fetch(source.context, number, &reader->packed))
        reader->packed.count = 0; /* which does not decode */
    if (!hp_batch_decode(batch, reader->codec, block, &reader->packed, rank->row->paths.count))
        return false;
    for (size_t i = 0; i < batch->signature_count; i++)
        batch->resolved[i] = resolve(rank, &batch->signatures[i]);
    return true;
}
