#include "merge/trace/events.h"

#include "merge/profile/costs.h"
#include "merge/run/tables.h"

#include <stdlib.h>

static struct hp_row_range *find_gpu_chunks(const struct hp_run *run)
{
    struct hp_row_range *spans = hp_alloc(run->ranks.count, sizeof *spans);
    for (size_t i = 0; i < run->activity.gpu_chunks.count; i++) {
        uint32_t rank = hp_run_find_rank(run, run->activity.gpu_chunks.items[i].rank);
        if (rank == HP_NONE)
            continue;
        if (!spans[rank].count)
            spans[rank].first = i;
        if (spans[rank].first + spans[rank].count == i)
            spans[rank].count++;
    }
    return spans;
}

struct hp_events *hp_events_open(const char *path, struct hp_error *err)
{
    struct hp_events *events = hp_alloc(1, sizeof *events);
    events->store = hp_merged_file_open(path, NULL, err);
    if (!events->store ||
        hp_merged_file_read(events->store, HP_READ_EVERYTHING, &events->run, err) < 0) {
        hp_events_close(events);
        return NULL;
    }
    events->source = hp_merged_file_blocks(events->store, &events->run);
    events->gpu_chunks = find_gpu_chunks(&events->run);
    return events;
}

void hp_events_close(struct hp_events *events)
{
    if (!events)
        return;
    hp_merged_file_close(events->store);
    hp_run_deinit(&events->run);
    free(events->gpu_chunks);
    free(events);
}

void hp_rank_events_init(struct hp_rank_events *events, struct hp_block_reader *blocks,
                         const struct hp_rank_row *rank, struct hp_interval span)
{
    *events = (struct hp_rank_events){.blocks = blocks,
                                      .run = blocks->run,
                                      .rank = rank,
                                      .span = span,
                                      .object_numbers = hp_run_object_numbers(blocks->run, rank)};
    hp_block_order_init(&events->order, blocks->run, rank);
}

void hp_rank_events_deinit(struct hp_rank_events *events)
{
    hp_block_order_deinit(&events->order);
    hp_map_deinit(&events->object_numbers);
}

bool hp_thread_counts(const struct hp_run *run, const struct hp_rank_row *rank, uint32_t thread)
{
    return hp_process_counts(rank, run->threads.items[rank->threads.first + thread].process);
}
