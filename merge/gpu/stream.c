#include "merge/gpu/stream.h"

#include "merge/gpu/import.h"

#include <stdlib.h>

struct loaded_chunk {
    struct hp_gpu_row rows[HP_GPU_CHUNK_ROWS];
    struct hp_min_heap_entry order[HP_GPU_CHUNK_ROWS];
    size_t count, next;
};

struct hp_gpu_cursor {
    const struct hp_rank_row *rank;
    uint64_t chunk;
    struct loaded_chunk *loaded; /* NULL before its turn, and after */
};

uint32_t hp_run_node_of(const struct hp_run *run, const struct hp_rank_row *rank, uint32_t path,
                        enum hp_frame_kind kind)
{
    if (path >= rank->paths.count)
        return HP_NONE;
    uint32_t node = run->paths.items[rank->paths.first + path].node;
    return hp_run_node_kind(run, node) == kind ? node : HP_NONE;
}

void hp_gpu_stream_init(struct hp_gpu_stream *stream, const struct hp_run *run,
                        struct hp_merged_file *store)
{
    *stream = (struct hp_gpu_stream){.run = run, .store = store, .codec = hp_codec_create()};
}

void hp_gpu_stream_deinit(struct hp_gpu_stream *stream)
{
    for (size_t i = 0; i < stream->cursors.count; i++)
        free(stream->cursors.items[i].loaded);
    free(stream->cursors.items);
    free(stream->heap.items);
    free(stream->packed.items);
    hp_codec_destroy(stream->codec);
}

void hp_gpu_stream_add(struct hp_gpu_stream *stream, const struct hp_rank_row *rank,
                       struct hp_row_range chunks)
{
    for (uint64_t i = chunks.first; i < chunks.first + chunks.count; i++) {
        uint64_t begin = stream->run->activity.gpu_chunks.items[i].begin;
        hp_min_heap_push(&stream->heap, begin ? hp_run_instant(stream->run, rank, begin) : 0,
                         stream->cursors.count);
        *HP_PUSH(stream->cursors) = (struct hp_gpu_cursor){.rank = rank, .chunk = i};
    }
}

static int by_time(const void *left, const void *right)
{
    const struct hp_min_heap_entry *a = left, *b = right;
    return a->key != b->key ? HP_COMPARE(a->key, b->key) : HP_COMPARE(a->item, b->item);
}

static struct loaded_chunk *load(struct hp_gpu_stream *stream, const struct hp_gpu_cursor *cursor)
{
    struct loaded_chunk *loaded = hp_alloc(1, sizeof *loaded);
    if (!hp_merged_file_fetch_gpu_chunk(stream->store, cursor->chunk, &stream->packed) ||
        hp_block_decode_gpu(stream->codec, &stream->packed, loaded->rows) < 0) {
        stream->damaged_chunks++;
        return loaded;
    }
    for (size_t i = 0; i < HP_GPU_CHUNK_ROWS; i++) {
        const struct hp_gpu_row *row = &loaded->rows[i];
        if (row->kind == HP_GPU_PADDING || !hp_gpu_row_is_valid(row, cursor->rank) ||
            (row->kind != HP_GPU_LOST &&
             hp_run_node_of(stream->run, cursor->rank, row->path, HP_FRAME_GPU) == HP_NONE))
            continue;
        uint64_t ticks = hp_gpu_row_time(row);
        loaded->order[loaded->count++] = (struct hp_min_heap_entry){
            ticks ? hp_run_instant(stream->run, cursor->rank, ticks) : 0, i};
    }
    hp_sort(loaded->order, loaded->count, sizeof *loaded->order, by_time);
    return loaded;
}

static struct hp_gpu_event take(const struct hp_run *run, struct hp_gpu_cursor *cursor)
{
    struct hp_min_heap_entry entry = cursor->loaded->order[cursor->loaded->next++];
    const struct hp_gpu_row *row = &cursor->loaded->rows[entry.item];
    return (struct hp_gpu_event){
        .row = *row,
        .rank = cursor->rank,
        .node = hp_run_node_of(run, cursor->rank, row->path, HP_FRAME_GPU),
        .region = hp_run_node_of(run, cursor->rank, row->region, HP_FRAME_REGION),
        .begin_ns = entry.key};
}

bool hp_gpu_stream_next(struct hp_gpu_stream *stream, struct hp_gpu_event *event)
{
    while (stream->heap.count) {
        size_t item = hp_min_heap_pop(&stream->heap).item;
        struct hp_gpu_cursor *cursor = &stream->cursors.items[item];
        bool due = cursor->loaded != NULL;
        if (due)
            *event = take(stream->run, cursor);
        else
            cursor->loaded = load(stream, cursor);
        if (cursor->loaded->next < cursor->loaded->count) {
            hp_min_heap_push(&stream->heap, cursor->loaded->order[cursor->loaded->next].key, item);
        } else {
            free(cursor->loaded);
            cursor->loaded = NULL;
        }
        if (due)
            return true;
    }
    return false;
}
