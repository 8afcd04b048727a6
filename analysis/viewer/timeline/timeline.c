#include "analysis/viewer/timeline/timeline.h"

#include "merge/timeline/summary.h"
#include "runtime/format/tables/usage.h"

#include <stdlib.h>

static void add_thread(struct hp_timeline *timeline, const struct hp_rank_trace *rank_trace,
                       uint32_t number)
{
    const struct hp_run *run = timeline->run;
    const struct hp_rank_row *rank = rank_trace->row;
    struct hp_thread_trace trace = hp_thread_trace_of(rank_trace, number);
    if (!trace.counts)
        return;
    uint64_t begin = trace.begin, end = begin, event_count = 0;
    for (size_t i = 0; i < trace.block_count; i++) {
        const struct hp_block_row *block = &run->blocks.items[trace.blocks[i]];
        begin = HP_MIN(begin, block->begin);
        end = block->end;
        event_count += block->event_count;
    }
    for (size_t i = 0; i < rank->open_calls.count && !rank->profile_since; i++)
        if (run->open_calls.items[rank->open_calls.first + i].thread == number)
            end = HP_MAX(end, rank->state_ticks);
    int64_t begin_ns = HP_MAX(hp_run_time_of(run, rank, begin), 0);
    timeline->threads[trace.index] =
        (struct hp_timeline_thread){.rank = rank_trace->index,
                                    .trace = trace,
                                    .event_count = event_count,
                                    .begin = begin_ns,
                                    .end = HP_MAX(hp_run_time_of(run, rank, end), begin_ns)};
    timeline->event_count += event_count;
}

static void name_threads(struct hp_timeline *timeline)
{
    const struct hp_run *run = timeline->run;
    const struct hp_rows *list = &run->collector_rows[HP_THREAD_USE_TABLE];
    const struct hp_thread_use_row *rows = list->items;
    for (size_t i = 0; i < list->count; i++) {
        uint32_t rank = hp_run_find_rank(run, rows[i].head.rank);
        if (rank == HP_NONE)
            continue;
        struct hp_row_range threads = run->ranks.items[rank].threads;
        if (rows[i].head.thread < threads.count)
            timeline->threads[threads.first + rows[i].head.thread].name = rows[i].name;
    }
}

struct hp_timeline *hp_timeline_open(const char *path, const char *scratch, struct hp_error *err)
{
    struct hp_timeline *timeline = hp_alloc(1, sizeof *timeline);
    if (hp_track_index_init(&timeline->index, scratch, err) == 0)
        timeline->trace = hp_trace_open(path, err);
    if (!timeline->trace) {
        hp_track_index_deinit(&timeline->index);
        free(timeline);
        return NULL;
    }
    struct hp_run *run = timeline->run = timeline->trace->run;
    hp_trace_reader_init(&timeline->reader, timeline->trace);
    timeline->summary_starts = hp_block_summary_starts(run);
    timeline->ranks = hp_alloc(run->ranks.count, sizeof *timeline->ranks);
    timeline->threads = hp_alloc(run->threads.count, sizeof *timeline->threads);
    for (size_t i = 0; i < run->threads.count; i++)
        timeline->threads[i].rank = HP_NONE;
    for (uint32_t i = 0; i < run->ranks.count; i++) {
        hp_rank_trace_init(&timeline->ranks[i], &timeline->reader, i);
        for (uint32_t number = 0; number < run->ranks.items[i].threads.count; number++)
            add_thread(timeline, &timeline->ranks[i], number);
        timeline->end = HP_MAX(timeline->end, run->ranks.items[i].end_ns);
    }
    name_threads(timeline);
    if (run->block_summary_bins.count == timeline->summary_starts[run->blocks.count])
        return timeline;
    hp_timeline_close(timeline);
    hp_fail(err, "%s is damaged: its timeline's summaries do not fit its events; merge again",
            path);
    return NULL;
}

void hp_timeline_close(struct hp_timeline *timeline)
{
    if (!timeline)
        return;
    for (size_t i = 0; i < timeline->run->ranks.count; i++)
        hp_rank_trace_deinit(&timeline->ranks[i]);
    hp_trace_reader_deinit(&timeline->reader);
    hp_track_index_deinit(&timeline->index);
    hp_trace_close(timeline->trace);
    free(timeline->ranks);
    free(timeline->threads);
    free(timeline->summary_starts);
    free(timeline);
}
