#include "merge/trace/gpu.h"

static struct hp_row_range devices_of(const struct hp_run *run, int32_t rank)
{
    const struct hp_run_device_row *rows = run->activity.devices.items;
    struct hp_row_range span = {0};
    while (span.first < run->activity.devices.count && rows[span.first].rank != rank)
        span.first++;
    while (span.first + span.count < run->activity.devices.count &&
           rows[span.first + span.count].rank == rank)
        span.count++;
    return span;
}

void hp_gpu_items_init(struct hp_gpu_items *items, const struct hp_events *events,
                       const struct hp_rank_row *rank, struct hp_interval span)
{
    const struct hp_run *run = &events->run;
    *items = (struct hp_gpu_items){.span = span, .devices = devices_of(run, rank->rank)};
    hp_gpu_stream_init(&items->stream, run, events->store);
    struct hp_row_range chunks = events->gpu_chunks[rank - run->ranks.items];
    for (uint64_t i = chunks.first; i < chunks.first + chunks.count; i++) {
        const struct hp_gpu_chunk_row *chunk = &run->activity.gpu_chunks.items[i];
        if (!chunk->begin || ((int64_t)hp_run_instant(run, rank, chunk->begin) < span.to_ns &&
                              (int64_t)hp_run_instant(run, rank, chunk->end) >= span.from_ns))
            hp_gpu_stream_add(&items->stream, rank, (struct hp_row_range){i, 1});
    }
}

void hp_gpu_items_deinit(struct hp_gpu_items *items)
{
    hp_gpu_stream_deinit(&items->stream);
}

static uint32_t device_of(const struct hp_gpu_items *items, uint32_t number)
{
    for (uint64_t i = items->devices.first; i < items->devices.first + items->devices.count; i++)
        if (items->stream.run->activity.devices.items[i].number == number)
            return (uint32_t)i;
    return HP_NONE;
}

bool hp_gpu_items_next(struct hp_gpu_items *items, struct hp_gpu_item *item)
{
    const struct hp_run *run = items->stream.run;
    for (struct hp_gpu_event event; hp_gpu_stream_next(&items->stream, &event);) {
        const struct hp_gpu_row *row = &event.row;
        if (row->kind == HP_GPU_LOST || row->flags & HP_GPU_UNTIMED) {
            items->untimed += row->kind == HP_GPU_LOST ? row->bytes : 1;
            continue;
        }
        int64_t begin = (int64_t)event.begin_ns;
        int64_t end = (int64_t)hp_run_instant(run, event.rank, row->end);
        if (!hp_interval_overlaps(items->span, begin, end))
            continue;
        *item = (struct hp_gpu_item){.row = *row,
                                     .node = event.node,
                                     .region = event.region,
                                     .device = device_of(items, row->device),
                                     .begin_ns = begin,
                                     .end_ns = HP_MAX(end, begin),
                                     .launched_ns = HP_UNKNOWN};
        if (row->launched)
            item->launched_ns = (int64_t)hp_run_instant(run, event.rank, row->launched);
        return true;
    }
    return false;
}
