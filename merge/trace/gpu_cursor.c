#include "merge/trace/gpu_cursor.h"

#include <stdlib.h>

/* Rows are written before the state that covers them, but not by tens of seconds. */
static const uint64_t MARGIN_TICKS = (uint64_t)1 << 36;

struct decoded_chunk {
    struct hp_gpu_row rows[HP_GPU_CHUNK_ROWS];
    struct hp_min_heap_entry order[HP_GPU_CHUNK_ROWS]; /* the valid rows, by their time in ns */
    size_t count, next;
    struct hp_time_cursor clock;
};

struct hp_gpu_cursor_chunk {
    const struct hp_rank_row *rank;
    struct hp_row_range devices;
    uint64_t number;
    struct decoded_chunk *decoded; /* NULL before its first event and after its last */
};

bool hp_gpu_row_is_possible(const struct hp_gpu_row *row, const struct hp_rank_row *rank)
{
    uint64_t latest = HP_MIN(rank->state_ticks + MARGIN_TICKS, (uint64_t)HP_TIME_LIMIT);
    return row->kind < HP_GPU_KINDS && row->direction < HP_GPU_DIRECTIONS &&
           row->begin <= row->end && HP_MAX(row->end, row->launched) <= latest &&
           row->bytes <= (uint64_t)HP_TIME_LIMIT &&
           (row->begin || row->kind == HP_GPU_LOST || row->flags & HP_GPU_UNTIMED);
}

bool hp_gpu_row_is_valid(const struct hp_gpu_row *row, const struct hp_rank_row *rank)
{
    return hp_gpu_row_is_possible(row, rank) &&
           (row->kind == HP_GPU_LOST ||
            (row->path < rank->paths.count &&
             (row->region == HP_NONE || row->region < rank->paths.count)));
}

struct hp_row_range hp_gpu_chunks_of(const struct hp_run *run, const struct hp_rank_row *rank)
{
    const struct hp_gpu_chunk_row *rows = run->activity.gpu_chunks.items;
    size_t count = run->activity.gpu_chunks.count, first = 0;
    while (first < count && rows[first].rank != rank->rank)
        first++;
    size_t end = first;
    while (end < count && rows[end].rank == rank->rank)
        end++;
    return (struct hp_row_range){.first = first, .count = end - first};
}

struct hp_row_range hp_gpu_devices_of(const struct hp_run *run, const struct hp_rank_row *rank)
{
    return HP_ROWS_OF_RANK(run->activity.devices, rank->rank);
}

uint32_t hp_gpu_find_device(const struct hp_run *run, struct hp_row_range devices, uint32_t number)
{
    for (uint64_t i = devices.first; i < devices.first + devices.count; i++)
        if (run->activity.devices.items[i].number == number)
            return (uint32_t)i;
    return HP_NONE;
}

void hp_gpu_cursor_init(struct hp_gpu_cursor *cursor, struct hp_trace_reader *reader,
                        struct hp_interval interval)
{
    *cursor = (struct hp_gpu_cursor){.reader = reader, .interval = interval};
}

void hp_gpu_cursor_deinit(struct hp_gpu_cursor *cursor)
{
    for (size_t i = 0; i < cursor->chunks.count; i++)
        free(cursor->chunks.items[i].decoded);
    free(cursor->chunks.items);
    free(cursor->due.items);
    *cursor = (struct hp_gpu_cursor){0};
}

bool hp_gpu_cursor_add_rank(struct hp_gpu_cursor *cursor, const struct hp_rank_row *rank)
{
    const struct hp_run *run = cursor->reader->run;
    struct hp_row_range chunks = hp_gpu_chunks_of(run, rank);
    struct hp_row_range devices = hp_gpu_devices_of(run, rank);
    struct hp_time_cursor clock = hp_time_cursor_of(run, rank);
    size_t before = cursor->chunks.count;
    for (uint64_t i = chunks.first; i < chunks.first + chunks.count; i++) {
        const struct hp_gpu_chunk_row *row = &run->activity.gpu_chunks.items[i];
        int64_t begin_ns = row->begin ? hp_time_at(&clock, row->begin) : 0;
        if (row->begin && (begin_ns >= cursor->interval.to_ns ||
                           hp_time_at(&clock, row->end) < cursor->interval.from_ns))
            continue;
        hp_min_heap_push(&cursor->due, begin_ns, cursor->chunks.count);
        *HP_PUSH(cursor->chunks) =
            (struct hp_gpu_cursor_chunk){.rank = rank, .devices = devices, .number = i};
    }
    return cursor->chunks.count > before;
}

static int by_time(const void *left, const void *right)
{
    const struct hp_min_heap_entry *a = left, *b = right;
    return a->key != b->key ? HP_COMPARE(a->key, b->key) : HP_COMPARE(a->item, b->item);
}

static struct decoded_chunk *decode(struct hp_gpu_cursor *cursor,
                                    const struct hp_gpu_cursor_chunk *chunk)
{
    struct hp_trace_reader *reader = cursor->reader;
    struct decoded_chunk *decoded = hp_alloc(1, sizeof *decoded);
    decoded->clock = hp_time_cursor_of(reader->run, chunk->rank);
    if (hp_trace_read_chunk(reader, reader->trace->gpu_chunks, chunk->number, sizeof *decoded->rows,
                            HP_GPU_CHUNK_ROWS, decoded->rows, HP_GPU_CHUNK_ROWS) < 0) {
        cursor->damaged_chunks++;
        return decoded;
    }
    for (size_t i = 0; i < HP_GPU_CHUNK_ROWS; i++) {
        const struct hp_gpu_row *row = &decoded->rows[i];
        if (row->kind == HP_GPU_PADDING || !hp_gpu_row_is_valid(row, chunk->rank) ||
            (row->kind != HP_GPU_LOST &&
             hp_run_node_of(reader->run, chunk->rank, row->path, HP_FRAME_GPU) == HP_NONE))
            continue;
        uint64_t ticks = hp_gpu_row_time(row);
        decoded->order[decoded->count++] = (struct hp_min_heap_entry){
            .key = ticks ? hp_time_at(&decoded->clock, ticks) : 0, .item = i};
    }
    hp_sort(decoded->order, decoded->count, sizeof *decoded->order, by_time);
    return decoded;
}

static void take_event(struct hp_gpu_cursor *cursor, const struct hp_gpu_cursor_chunk *chunk)
{
    const struct hp_run *run = cursor->reader->run;
    struct decoded_chunk *decoded = chunk->decoded;
    struct hp_min_heap_entry entry = decoded->order[decoded->next++];
    const struct hp_gpu_row *row = &decoded->rows[entry.item];
    bool is_timed = row->kind != HP_GPU_LOST && !(row->flags & HP_GPU_UNTIMED);
    int64_t end_ns = is_timed ? hp_time_at(&decoded->clock, row->end) : 0;
    if (!is_timed)
        cursor->untimed += row->kind == HP_GPU_LOST ? row->bytes : 1;
    cursor->event = (struct hp_gpu_event){
        .row = *row,
        .rank = chunk->rank,
        .node = hp_run_node_of(run, chunk->rank, row->path, HP_FRAME_GPU),
        .region = hp_run_node_of(run, chunk->rank, row->region, HP_FRAME_REGION),
        .device = hp_gpu_find_device(run, chunk->devices, row->device),
        .is_timed = is_timed,
        .begin_ns = entry.key,
        .end_ns = HP_MAX(end_ns, entry.key),
        .launched_ns = row->launched ? hp_time_at(&decoded->clock, row->launched) : HP_UNKNOWN};
}

const struct hp_gpu_event *hp_gpu_next(struct hp_gpu_cursor *cursor)
{
    const struct hp_gpu_event *event = &cursor->event;
    while (cursor->due.count) {
        size_t index = cursor->due.items[0].item;
        struct hp_gpu_cursor_chunk *chunk = &cursor->chunks.items[index];
        bool has_event = chunk->decoded != NULL;
        if (has_event)
            take_event(cursor, chunk);
        else
            chunk->decoded = decode(cursor, chunk);
        const struct decoded_chunk *decoded = chunk->decoded;
        if (decoded->next < decoded->count) {
            hp_min_heap_replace_first(&cursor->due, decoded->order[decoded->next].key, index);
        } else {
            hp_min_heap_pop(&cursor->due);
            free(chunk->decoded);
            chunk->decoded = NULL;
        }
        if (has_event && (!event->is_timed ||
                          hp_interval_overlaps(cursor->interval, event->begin_ns, event->end_ns)))
            return event;
    }
    return NULL;
}
