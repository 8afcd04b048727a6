#include "merge/trace/block.h"

#include <stdlib.h>
#include <string.h>

void hp_block_deinit(struct hp_block *block)
{
    free(block->events.items);
    free(block->signatures.items);
    *block = (struct hp_block){0};
}

static int inflate_rows(struct hp_codec *codec, const uint8_t **bytes, size_t *size, void *rows,
                        size_t count, size_t row_size, size_t chunk_rows)
{
    for (size_t done = 0; done < count; done += chunk_rows) {
        size_t chunk_size;
        const void *chunk = hp_block_next_chunk(bytes, size, &chunk_size);
        if (!chunk ||
            hp_chunk_decode(codec, chunk, chunk_size, row_size, chunk_rows,
                            (char *)rows + done * row_size, HP_MIN(count - done, chunk_rows)) < 0)
            return -1;
    }
    return 0;
}

int hp_block_decode_gpu(struct hp_codec *codec, const struct hp_packed_block *packed,
                        struct hp_gpu_row *rows)
{
    const uint8_t *bytes = packed->items;
    size_t size = packed->count;
    return inflate_rows(codec, &bytes, &size, rows, HP_GPU_CHUNK_ROWS, sizeof *rows,
                        HP_GPU_CHUNK_ROWS);
}

static bool events_are_valid(const struct hp_block_row *row, const struct hp_block *block)
{
    uint64_t time = row->begin;
    for (size_t i = 0; i < row->event_count; i++) {
        struct hp_event_row event = block->events.items[i];
        if (event.signature >= row->signature_count)
            return false;
        time += event.gap;
        if (block->signatures.items[event.signature].kind != HP_EVENT_CALL)
            continue;
        if (event.length == HP_LENGTH_TO_END)
            return i + 1 == row->event_count && time <= row->end;
        time += event.length;
    }
    return time == row->end;
}

int hp_block_decode(struct hp_codec *codec, const struct hp_block_row *row, const uint8_t *bytes,
                    size_t size, uint64_t path_count, struct hp_block *block)
{
    block->events.count = block->signatures.count = 0;
    if (!hp_block_row_is_valid(row))
        return -1;
    block->events.items = hp_grow(block->events.items, &block->events.capacity, row->event_count,
                                  sizeof(struct hp_event_row));
    block->signatures.items = hp_grow(block->signatures.items, &block->signatures.capacity,
                                      row->signature_count, sizeof(struct hp_signature));
    if (inflate_rows(codec, &bytes, &size, block->events.items, row->event_count,
                     sizeof(struct hp_event_row), HP_EVENT_CHUNK_ROWS) < 0 ||
        inflate_rows(codec, &bytes, &size, block->signatures.items, row->signature_count,
                     sizeof(struct hp_signature), HP_SIGNATURE_CHUNK_ROWS) < 0)
        return -1;
    for (size_t i = 0; i < row->signature_count; i++)
        if (!hp_signature_is_valid(&block->signatures.items[i], path_count))
            return -1;
    if (!events_are_valid(row, block))
        return -1;
    block->events.count = row->event_count;
    block->signatures.count = row->signature_count;
    return 0;
}

void hp_block_reader_init(struct hp_block_reader *reader, const struct hp_run *run,
                          struct hp_block_source source)
{
    *reader = (struct hp_block_reader){.run = run, .source = source, .codec = hp_codec_create()};
}

void hp_block_reader_deinit(struct hp_block_reader *reader)
{
    hp_codec_destroy(reader->codec);
    free(reader->packed.items);
}

int hp_block_read(struct hp_block_reader *reader, const struct hp_rank_row *rank, uint64_t number,
                  struct hp_block *block)
{
    if (!reader->source.fetch(reader->source.context, number, &reader->packed))
        return -1;
    if (hp_block_decode(reader->codec, &reader->run->blocks.items[number], reader->packed.items,
                        reader->packed.count, rank->paths.count, block) < 0)
        return -1;
    return 0;
}

void hp_block_order_init(struct hp_block_order *order, const struct hp_run *run,
                         const struct hp_rank_row *rank)
{
    uint64_t first = rank->blocks.first, end = first + rank->blocks.count;
    order->numbers = hp_alloc(rank->blocks.count, sizeof *order->numbers);
    /* Counted two places up, each thread's start has moved into place once it is filled. */
    order->starts = hp_alloc(rank->threads.count + 2, sizeof *order->starts);
    for (uint64_t i = first; i < end; i++)
        order->starts[(size_t)run->blocks.items[i].thread + 2]++;
    for (size_t i = 2; i < rank->threads.count + 2; i++)
        order->starts[i] += order->starts[i - 1];
    for (uint64_t i = first; i < end; i++)
        order->numbers[order->starts[(size_t)run->blocks.items[i].thread + 1]++] = i;
}

void hp_block_order_deinit(struct hp_block_order *order)
{
    free(order->numbers);
    free(order->starts);
    *order = (struct hp_block_order){0};
}
