#include "merge/timeline/summary.h"

#include "merge/parallel/pool.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- One block ----------------------------------------------------------------------------- */

enum state {
    IN_CALLS,
    OFF_CPU,
    UNRECORDED,
    STATES
};

enum {
    EVENT_BITS = 13 /* hold the number of an event within its block */
};
_Static_assert(HP_EVENT_CHUNK_ROWS <= 1 << EVENT_BITS, "raise EVENT_BITS");

/* Times are ticks. */
struct block_summary {
    const struct hp_batch *batch;
    uint64_t begin, width;
    uint64_t ticks[HP_BLOCK_SUMMARY_MAX_BINS][STATES];
    uint64_t longest_call[HP_BLOCK_SUMMARY_MAX_BINS];
    uint64_t on_cpu_until; /* the earliest beginning of time off the CPU that is reported next */
    struct hp_block_summary_bin *bins;
};

uint64_t *hp_block_summary_starts(const struct hp_run *run)
{
    uint64_t *starts = hp_alloc(run->blocks.count + 1, sizeof *starts);
    for (size_t i = 0; i < run->blocks.count; i++)
        starts[i + 1] = starts[i] + hp_block_summary_bins(&run->blocks.items[i]);
    return starts;
}

/* A bin names its longest call, and among equals the last. */
static void offer_call(struct block_summary *summary, size_t bin, uint64_t ticks, size_t event)
{
    if (ticks < summary->longest_call[bin])
        return;
    summary->longest_call[bin] = ticks;
    summary->bins[bin].call = hp_batch_signature(summary->batch, event)->path + 1;
}

static void add_interval(struct block_summary *summary, enum state state, uint64_t begin,
                         uint64_t end, size_t event)
{
    for (size_t bin = (begin - summary->begin) / summary->width; begin < end; bin++) {
        uint64_t until = HP_MIN(end, summary->begin + (bin + 1) * summary->width);
        summary->ticks[bin][state] += until - begin;
        if (state == IN_CALLS)
            offer_call(summary, bin, until - begin, event);
        begin = until;
    }
}

/* Nearly every event passes through this loop. It takes the calls and their further operations from
 * `first` on, as long as they end inside the bin, and returns the first event that it leaves. */
static size_t add_calls_within(struct block_summary *summary, size_t bin, size_t first)
{
    const struct hp_batch *batch = summary->batch;
    uint64_t bin_end = summary->begin + (bin + 1) * summary->width;
    /* A call's key is its length and then its number, so one maximum finds the longest. */
    uint64_t sum = 0, longest_key = 0;
    size_t i = first;
    for (; i < batch->count && batch->ends[i] < bin_end; i++) {
        uint64_t length = batch->ends[i] - batch->begins[i]; /* only calls have one */
        if (!length && hp_batch_resolved(batch, i)->kind != HP_EVENT_MORE)
            break;
        sum += length;
        longest_key = HP_MAX(longest_key, length << EVENT_BITS | i);
    }
    summary->ticks[bin][IN_CALLS] += sum;
    if (sum) {
        size_t longest = longest_key % (1 << EVENT_BITS);
        offer_call(summary, bin, batch->ends[longest] - batch->begins[longest], longest);
        summary->on_cpu_until = batch->ends[i - 1];
    }
    return i;
}

/* Takes any event, which begins in `bin`. Returns the next. */
static size_t add_event(struct block_summary *summary, size_t bin, size_t event, double ns_per_tick)
{
    const struct hp_batch *batch = summary->batch;
    const struct hp_signature *signature = hp_batch_signature(batch, event);
    uint64_t begin = batch->begins[event];
    if (signature->kind == HP_EVENT_CALL) {
        offer_call(summary, bin, 0, event); /* in case it has no length */
        add_interval(summary, IN_CALLS, begin, batch->ends[event], event);
        summary->on_cpu_until = batch->ends[event];
    } else if (signature->kind == HP_EVENT_SAMPLE) {
        summary->bins[bin].sample = signature->path + 1;
    } else if (signature->kind == HP_EVENT_OFF_CPU) {
        double ns = batch->events[event].length;
        while (hp_batch_continues_off_cpu(batch, event))
            ns += batch->events[++event].length;
        uint64_t room = begin - summary->on_cpu_until;
        uint64_t ticks = (uint64_t)fmin(ns / ns_per_tick, (double)room);
        add_interval(summary, OFF_CPU, begin - HP_MIN(ticks, room), begin, event);
        summary->on_cpu_until = begin;
    } else if (signature->kind == HP_EVENT_RESUME || signature->kind == HP_EVENT_PAUSED) {
        add_interval(summary, UNRECORDED, event ? batch->ends[event - 1] : summary->begin, begin,
                     event);
    }
    return event + 1;
}

/* Rounded up, so that nothing vanishes from the timeline. */
static uint8_t share_of(uint64_t ticks, uint64_t whole)
{
    if (!ticks)
        return 0;
    double share = HP_BLOCK_SUMMARY_FULL * (double)ticks / (double)HP_MAX(whole, 1);
    if (share >= HP_BLOCK_SUMMARY_FULL)
        return HP_BLOCK_SUMMARY_FULL;
    uint8_t below = (uint8_t)share;
    return below < share ? below + 1 : below;
}

/* `bins` are all zeros. */
static void summarise(const struct hp_batch *batch, double ns_per_tick,
                      struct hp_block_summary_bin *bins)
{
    const struct hp_block_row *block = batch->block;
    struct block_summary summary = {.batch = batch,
                                    .begin = block->begin,
                                    .width = hp_block_summary_bin_width(block),
                                    .on_cpu_until = block->begin,
                                    .bins = bins};
    for (size_t event = 0, bin = 0; event < batch->count;) {
        while (batch->begins[event] >= block->begin + (bin + 1) * summary.width)
            bin++;
        size_t next = add_calls_within(&summary, bin, event);
        event = next > event ? next : add_event(&summary, bin, event, ns_per_tick);
    }
    uint64_t left = block->end - block->begin;
    for (uint32_t i = 0, count = hp_block_summary_bins(block); i < count; i++) {
        uint64_t whole = HP_MIN(left, summary.width);
        bins[i].in_calls = share_of(summary.ticks[i][IN_CALLS], whole);
        bins[i].off_cpu = share_of(summary.ticks[i][OFF_CPU], whole);
        bins[i].unrecorded = share_of(summary.ticks[i][UNRECORDED], whole);
        left -= whole;
    }
}

/* ---- The analysis -------------------------------------------------------------------------- */

struct rank_summaries {
    struct hp_clock_map clock;
    const uint64_t *starts; /* by block of the run */
    uint64_t first_bin;     /* of the rank, among the run's */
    HP_ARRAY(struct hp_block_summary_bin) bins;
};

struct run_summaries {
    struct hp_run *run;
    uint64_t *starts;
    struct rank_summaries *ranks;
};

static void *begin(struct hp_scan *scan)
{
    if (!scan->is_merge)
        return NULL;
    struct run_summaries *all = hp_alloc(1, sizeof *all);
    *all = (struct run_summaries){.run = scan->run,
                                  .starts = hp_block_summary_starts(scan->run),
                                  .ranks = hp_alloc(scan->run->ranks.count, sizeof *all->ranks)};
    return all;
}

static void *begin_rank(void *state, const struct hp_rank_trace *rank)
{
    struct run_summaries *all = state;
    struct rank_summaries *own = &all->ranks[rank->index];
    struct hp_row_range blocks = rank->row->blocks;
    own->clock = hp_run_clock_map(rank->run, rank->row->breakpoints);
    own->starts = all->starts;
    own->first_bin = all->starts[blocks.first];
    own->bins.count = own->bins.capacity =
        all->starts[blocks.first + blocks.count] - own->first_bin;
    own->bins.items = hp_alloc(own->bins.count, sizeof *own->bins.items);
    return own;
}

static void *begin_thread(void *rank_state, const struct hp_thread_trace *thread)
{
    (void)thread;
    return rank_state;
}

static void take_batch(void *rank_state, const struct hp_batch *batch)
{
    struct rank_summaries *own = rank_state;
    double ns_per_tick =
        hp_clock_map_slope(own->clock, (int64_t)batch->block->begin, (int64_t)batch->block->end);
    summarise(batch, ns_per_tick, own->bins.items + (own->starts[batch->number] - own->first_bin));
}

static int publish(void *state, struct hp_error *err)
{
    (void)err;
    struct run_summaries *all = state;
    struct hp_run *run = all->run;
    hp_gather_items(all->ranks, run->ranks.count, sizeof *all->ranks,
                    (struct hp_part[]){HP_ARRAY_PART(struct rank_summaries, bins), {0}});
    free(run->block_summary_bins.items);
    run->block_summary_bins.count = hp_is_root() ? all->starts[run->blocks.count] : 0;
    run->block_summary_bins.capacity = run->block_summary_bins.count;
    run->block_summary_bins.items =
        hp_alloc(run->block_summary_bins.count, sizeof *run->block_summary_bins.items);
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct rank_summaries *own = &all->ranks[i];
        if (hp_is_root() && own->bins.count)
            memcpy(run->block_summary_bins.items + all->starts[run->ranks.items[i].blocks.first],
                   own->bins.items, own->bins.count * sizeof *own->bins.items);
        free(own->bins.items);
    }
    free(all->ranks);
    free(all->starts);
    free(all);
    return 0;
}

const struct hp_analysis hp_block_summary_analysis = {
    .name = "block summaries",
    .begin = begin,
    .begin_rank = begin_rank,
    .begin_thread = begin_thread,
    .batch = take_batch,
    .publish = publish,
};
