#include "merge/trace/trace.h"

#include "merge/run/tables.h"
#include "merge/trace/indexed_table.h"

#include <stdlib.h>

void hp_trace_init(struct hp_trace *trace, struct hp_run *run, struct hp_merged_file *file)
{
    *trace = (struct hp_trace){.run = run,
                               .file = file,
                               .blocks = hp_merged_file_blocks(file, run),
                               .gpu_chunks = hp_merged_file_chunks(file, &hp_gpu_schema, NULL)};
    for (size_t i = 0; i < HP_INDEXED_TABLES; i++)
        trace->indexed[i].chunks =
            hp_merged_file_chunks(file, &hp_indexed_schemas[i], &trace->indexed[i].chunk_rows);
}

struct hp_trace *hp_trace_open(const char *path, struct hp_error *err)
{
    struct hp_trace *trace = hp_alloc(1, sizeof *trace);
    trace->run = hp_alloc(1, sizeof *trace->run);
    trace->file = hp_merged_file_open(path, NULL, err);
    if (!trace->file || hp_merged_file_read(trace->file, HP_READ_FOR_EVENTS, trace->run, err) < 0) {
        hp_trace_close(trace);
        return NULL;
    }
    hp_trace_init(trace, trace->run, trace->file);
    return trace;
}

void hp_trace_close(struct hp_trace *trace)
{
    if (!trace)
        return;
    hp_merged_file_close(trace->file);
    hp_run_deinit(trace->run);
    free(trace->run);
    free(trace);
}

void hp_trace_reader_init(struct hp_trace_reader *reader, const struct hp_trace *trace)
{
    *reader =
        (struct hp_trace_reader){.trace = trace, .run = trace->run, .codec = hp_codec_create()};
}

void hp_trace_reader_deinit(struct hp_trace_reader *reader)
{
    hp_codec_destroy(reader->codec);
    free(reader->packed.items);
}

int hp_trace_read_chunk(struct hp_trace_reader *reader, struct hp_block_source source,
                        uint64_t number, size_t row_size, size_t chunk_rows, void *rows,
                        size_t count)
{
    if (!source.fetch(source.context, number, &reader->packed))
        return -1;
    const uint8_t *bytes = reader->packed.items;
    size_t size = reader->packed.count, chunk_size;
    const void *chunk = hp_block_next_chunk(&bytes, &size, &chunk_size);
    if (!chunk)
        return -1;
    return hp_chunk_decode(reader->codec, chunk, chunk_size, row_size, chunk_rows, rows, count);
}

/* A counting sort, which keeps each thread's blocks in their order. */
static void sort_blocks_by_thread(struct hp_rank_trace *rank)
{
    const struct hp_block_row *blocks = rank->run->blocks.items;
    uint64_t first = rank->row->blocks.first, end = first + rank->row->blocks.count;
    size_t threads = rank->row->threads.count;
    size_t *next = hp_alloc(threads, sizeof *next);
    for (uint64_t i = first; i < end; i++)
        rank->thread_starts[blocks[i].thread + 1]++;
    for (size_t thread = 0; thread < threads; thread++) {
        rank->thread_starts[thread + 1] += rank->thread_starts[thread];
        next[thread] = rank->thread_starts[thread];
    }
    for (uint64_t i = first; i < end; i++)
        rank->blocks[next[blocks[i].thread]++] = i;
    free(next);
}

void hp_rank_trace_init(struct hp_rank_trace *rank, struct hp_trace_reader *reader, uint32_t index)
{
    const struct hp_rank_row *row = &reader->run->ranks.items[index];
    *rank = (struct hp_rank_trace){
        .reader = reader,
        .run = reader->run,
        .row = row,
        .index = index,
        .object_numbers = hp_run_object_numbers(reader->run, row),
        .blocks = hp_alloc(row->blocks.count, sizeof *rank->blocks),
        .thread_starts = hp_alloc(row->threads.count + 1, sizeof *rank->thread_starts)};
    sort_blocks_by_thread(rank);
}

void hp_rank_trace_deinit(struct hp_rank_trace *rank)
{
    hp_map_deinit(&rank->object_numbers);
    free(rank->blocks);
    free(rank->thread_starts);
    *rank = (struct hp_rank_trace){0};
}

struct hp_thread_trace hp_thread_trace_of(const struct hp_rank_trace *rank, uint32_t number)
{
    uint32_t index = (uint32_t)rank->row->threads.first + number;
    const struct hp_run_thread_row *row = &rank->run->threads.items[index];
    struct hp_thread_trace thread = {.number = number,
                                     .index = index,
                                     .counts = hp_process_counts(rank->row, row->process),
                                     .begin = row->begin,
                                     .blocks = rank->blocks + rank->thread_starts[number],
                                     .block_count = rank->thread_starts[number + 1] -
                                                    rank->thread_starts[number]};
    if (thread.block_count)
        thread.begin = HP_MIN(thread.begin, rank->run->blocks.items[thread.blocks[0]].begin);
    return thread;
}

uint32_t *hp_ranks_of_threads(const struct hp_run *run)
{
    uint32_t *ranks = hp_alloc(run->threads.count, sizeof *ranks);
    for (size_t i = 0; i < run->threads.count; i++)
        ranks[i] = HP_NONE;
    for (uint32_t rank = 0; rank < run->ranks.count; rank++) {
        struct hp_row_range threads = run->ranks.items[rank].threads;
        for (size_t i = threads.first; i < threads.first + threads.count; i++)
            ranks[i] = rank;
    }
    return ranks;
}

static double mean_slope(struct hp_clock_map map, int64_t from, int64_t to)
{
    return hp_clock_map_slope(map, HP_MIN(from, to), to);
}

static int64_t first_tick(const struct hp_run *run, const struct hp_rank_row *rank)
{
    return rank->threads.count ? (int64_t)run->threads.items[rank->threads.first].begin : 0;
}

double hp_host_ns_per_tick(const struct hp_run *run, const struct hp_rank_row *rank)
{
    return mean_slope(hp_run_clock_map(run, rank->breakpoints), first_tick(run, rank),
                      (int64_t)rank->state_ticks);
}

double hp_run_ns_per_tick(const struct hp_run *run, const struct hp_rank_row *rank)
{
    struct hp_clock_map to_host = hp_run_clock_map(run, rank->breakpoints);
    return hp_host_ns_per_tick(run, rank) *
           mean_slope(hp_run_clock_map(run, run->hosts.items[rank->host].breakpoints),
                      hp_clock_map_at(to_host, first_tick(run, rank)),
                      hp_clock_map_at(to_host, (int64_t)rank->state_ticks));
}

struct hp_time_cursor hp_time_cursor_of(const struct hp_run *run, const struct hp_rank_row *rank)
{
    return (struct hp_time_cursor){
        .to_host = {.map = hp_run_clock_map(run, rank->breakpoints)},
        .to_run = {.map = hp_run_clock_map(run, run->hosts.items[rank->host].breakpoints)}};
}

int64_t hp_events_end_early_at(const struct hp_run *run, size_t rank)
{
    const struct hp_rank_row *row = &run->ranks.items[rank];
    const struct hp_coverage_row *coverage = &run->coverage.items[rank];
    bool ends_early = !row->complete || row->profile_since || coverage->lost_events;
    return ends_early ? hp_run_time_of(run, row, coverage->last_valid) : INT64_MAX;
}
