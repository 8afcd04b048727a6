/* A reading is the counter events of one thread that have the same time. It holds what the thread
 * counted since its reading before. Where a time filter, a bin or a region cuts that interval, the
 * counts are taken to be even within it. */
#include "merge/counters/counters.h"

#include "merge/counters/attribution.h"
#include "merge/parallel/pool.h"
#include "merge/trace/regions.h"
#include "runtime/base/sort.h"

#include <math.h>
#include <stdlib.h>

enum {
    MIN_BINS = 16,
    MAX_BINS = 256,
    MAX_BIN_ROWS = 256 * 1024, /* of the whole run, as far as MIN_BINS allows */
};

/* Equal bins over an interval of the run's timeline. */
struct bin_grid {
    int64_t begin_ns, end_ns, width_ns;
    size_t count;
};

struct count_bin {
    struct hp_counts all, in_calls;
    bool is_traced;
};

struct region_counts {
    uint32_t function;
    struct hp_tick_ranges open;
    struct hp_counts counts;
};

struct rank_rows {
    struct hp_counter_tables tables;
    bool is_cut_short; /* some count reached its limit */
};

struct run_counts {
    const struct hp_scan *scan;
    struct bin_grid grid;
    struct rank_rows *ranks;
};

/* A rank while it is scanned. */
struct rank_counts {
    const struct hp_rank_trace *trace;
    struct hp_time_filter filter;
    struct bin_grid grid;
    struct hp_counts_by_node by_node;
    struct count_bin *bins;
    HP_ARRAY(struct region_counts) regions;
    struct hp_map region_index; /* from a function to 1 + its place */
    struct rank_rows *rows;
};

/* What a thread had counted by some time. */
struct running_sum {
    uint64_t ticks;
    struct hp_counts counts;
};

struct reading {
    uint64_t ticks;
    double share_in_filter;
    struct hp_counts all, in_calls; /* that share of them */
};

struct thread_counts {
    struct rank_counts *rank;
    struct hp_thread_trace trace;
    size_t skipped_blocks, next_block; /* among the thread's */
    struct hp_attribution attribution;
    uint64_t since;   /* ticks at which the interval of the next reading to end begins */
    bool knows_since; /* false while that lies in a skipped block */
    bool has_resumed; /* at `since` */
    bool in_reading;  /* further events may belong to `reading` */
    struct reading reading;
    HP_ARRAY(struct running_sum) sums; /* only if the rank has regions */
};

/* ---- Over time ----------------------------------------------------------------------------- */

static struct bin_grid plan_bins(const struct hp_scan *scan)
{
    const struct hp_run *run = scan->run;
    int64_t end_ns = 0;
    for (size_t i = 0; i < run->ranks.count; i++)
        end_ns = HP_MAX(end_ns, run->ranks.items[i].end_ns);
    size_t fair_count = MAX_BIN_ROWS / run->counter_tables.counter_states.count;
    struct bin_grid grid = {.end_ns = HP_MIN(end_ns, scan->interval.to_ns),
                            .count = HP_MIN(HP_MAX(fair_count, MIN_BINS), MAX_BINS)};
    grid.begin_ns = HP_MIN(scan->interval.from_ns, grid.end_ns);
    grid.width_ns = (grid.end_ns - grid.begin_ns) / (int64_t)grid.count + 1;
    return grid;
}

static size_t bin_at(const struct bin_grid *grid, int64_t ns)
{
    return HP_MIN((size_t)((ns - grid->begin_ns) / grid->width_ns), grid->count - 1);
}

static int64_t time_in_grid(const struct rank_counts *rank, uint64_t ticks)
{
    int64_t ns = hp_run_instant(rank->trace->run, rank->trace->row, ticks);
    return HP_MIN(HP_MAX(ns, rank->grid.begin_ns), rank->grid.end_ns);
}

static void add_reading_to_bins(const struct thread_counts *thread)
{
    const struct rank_counts *rank = thread->rank;
    const struct bin_grid *grid = &rank->grid;
    int64_t begin = time_in_grid(rank, thread->since);
    int64_t end = HP_MAX(time_in_grid(rank, thread->reading.ticks), begin);
    for (size_t i = bin_at(grid, begin); i <= bin_at(grid, end); i++) {
        int64_t left = grid->begin_ns + (int64_t)i * grid->width_ns;
        int64_t overlap = HP_MIN(end, left + grid->width_ns) - HP_MAX(begin, left);
        double share = end > begin ? (double)overlap / (double)(end - begin) : 1;
        struct count_bin *bin = &rank->bins[i];
        bin->is_traced |= share > 0;
        hp_counts_add(&bin->all, &thread->reading.all, share);
        hp_counts_add(&bin->in_calls, &thread->reading.in_calls, share);
    }
}

/* ---- Regions ------------------------------------------------------------------------------- */

static void add_region_visit(void *context, const struct hp_region *region)
{
    struct rank_counts *rank = context;
    if (region->shape == HP_REGION_MARK)
        return;
    uint32_t function = rank->trace->run->nodes.items[region->node].function;
    uint64_t *known = hp_map_at(&rank->region_index, function);
    if (!*known) {
        *HP_PUSH(rank->regions) = (struct region_counts){.function = function};
        *known = rank->regions.count;
    }
    *HP_PUSH(rank->regions.items[*known - 1].open) =
        (struct hp_tick_range){.begin = region->begin_ticks, .end = region->end_ticks};
}

static void add_reading_to_sums(struct thread_counts *thread)
{
    size_t count = thread->sums.count;
    struct running_sum sum = count ? thread->sums.items[count - 1] : (struct running_sum){0};
    if (!count || sum.ticks != thread->since) {
        sum.ticks = thread->since;
        *HP_PUSH(thread->sums) = sum;
    }
    sum.ticks = thread->reading.ticks;
    hp_counts_add(&sum.counts, &thread->reading.all, 1);
    *HP_PUSH(thread->sums) = sum;
}

/* Adds `sign` times what the thread had counted by `ticks`. That is exact on the thread that began
 * or ended the region, which has a reading just there. */
static void add_counts_until(const struct thread_counts *thread, uint64_t ticks, double sign,
                             struct hp_counts *counts)
{
    const struct running_sum *sums = thread->sums.items;
    size_t low = HP_PARTITION_POINT(i, 0, thread->sums.count, sums[i].ticks <= ticks);
    if (low == 0)
        return;
    const struct running_sum *before = &sums[low - 1];
    const struct running_sum *after = low < thread->sums.count ? &sums[low] : before;
    double part = after == before
                      ? 0
                      : (double)(ticks - before->ticks) / (double)(after->ticks - before->ticks);
    for (size_t n = 0; n < HP_MAX_COUNTERS; n++)
        counts->of[n] +=
            sign * (before->counts.of[n] + part * (after->counts.of[n] - before->counts.of[n]));
}

static size_t first_ending_after(const struct hp_tick_ranges *ranges, uint64_t ticks)
{
    return HP_PARTITION_POINT(i, 0, ranges->count, ranges->items[i].end < ticks);
}

static void add_thread_to_regions(const struct thread_counts *thread)
{
    if (!thread->sums.count)
        return;
    uint64_t first = thread->sums.items[0].ticks;
    uint64_t last = thread->sums.items[thread->sums.count - 1].ticks;
    for (size_t r = 0; r < thread->rank->regions.count; r++) {
        struct region_counts *region = &thread->rank->regions.items[r];
        for (size_t i = first_ending_after(&region->open, first);
             i < region->open.count && region->open.items[i].begin <= last; i++) {
            add_counts_until(thread, region->open.items[i].begin, -1, &region->counts);
            add_counts_until(thread, region->open.items[i].end, 1, &region->counts);
        }
    }
}

/* ---- Readings ------------------------------------------------------------------------------ */

static bool is_count(const struct hp_signature *signature)
{
    return (signature->kind == HP_EVENT_COUNTED || signature->kind == HP_EVENT_COUNTED_BEFORE) &&
           signature->peer >= 0 && signature->peer < HP_MAX_COUNTERS;
}

static uint32_t node_of(const struct hp_rank_trace *rank, uint32_t path)
{
    return path < rank->row->paths.count
               ? rank->run->paths.items[rank->row->paths.first + path].node
               : HP_NODE_UNSAMPLED;
}

/* Reads one of the thread's blocks that the scan does not hand over. */
static void read_block(const struct thread_counts *thread, size_t block, struct hp_batch *batch)
{
    const struct hp_rank_trace *rank = thread->rank->trace;
    hp_batch_read(batch, rank, thread->trace.blocks[block],
                  hp_thread_time_before(rank, &thread->trace, block));
}

/* The time of the batch's last reading or end of unrecorded time; HP_NEVER if it has neither. */
static uint64_t last_boundary(const struct hp_batch *batch)
{
    for (size_t i = batch->count; i-- > 0;) {
        const struct hp_signature *signature = hp_batch_signature(batch, i);
        if (signature->kind == HP_EVENT_RESUME || is_count(signature))
            return batch->begins[i];
    }
    return batch->damaged ? batch->block->end : HP_NEVER;
}

/* Goes backward through the skipped blocks, to where the first reading's interval begins. */
static void find_since(struct thread_counts *thread)
{
    struct hp_batch batch = {0};
    uint64_t ticks = HP_NEVER;
    for (size_t block = thread->skipped_blocks; ticks == HP_NEVER && block-- > 0;) {
        read_block(thread, block, &batch);
        ticks = last_boundary(&batch);
    }
    hp_batch_deinit(&batch);
    thread->since = ticks == HP_NEVER ? thread->trace.begin : ticks;
    thread->knows_since = true;
}

static void end_reading(struct thread_counts *thread)
{
    if (!thread->in_reading)
        return;
    if (thread->reading.share_in_filter > 0) {
        add_reading_to_bins(thread);
        if (thread->rank->regions.count)
            add_reading_to_sums(thread);
    }
    thread->since = thread->reading.ticks;
    thread->in_reading = thread->has_resumed = false;
}

/* A reading just where recording resumes holds only what came before. */
static void begin_reading(struct thread_counts *thread, uint64_t ticks)
{
    struct hp_time_filter filter = thread->rank->filter;
    end_reading(thread);
    if (!thread->knows_since)
        find_since(thread);
    double share = !thread->has_resumed && hp_time_filter_contains(filter, ticks);
    if (ticks > thread->since)
        share = (double)hp_time_filter_overlap(filter, thread->since, ticks) /
                (double)(ticks - thread->since);
    thread->in_reading = true;
    thread->reading = (struct reading){.ticks = ticks, .share_in_filter = share};
}

/* The time from the last reading until `ticks` belongs to nothing. */
static void skip_unrecorded(struct thread_counts *thread, uint64_t ticks)
{
    end_reading(thread);
    thread->since = ticks;
    thread->knows_since = thread->has_resumed = true;
}

static void add_count(struct thread_counts *thread, const struct hp_batch *batch, size_t event)
{
    const struct hp_signature *signature = hp_batch_signature(batch, event);
    const struct hp_rank_trace *rank = thread->rank->trace;
    struct reading *reading = &thread->reading;
    if (!thread->in_reading || batch->begins[event] != reading->ticks)
        begin_reading(thread, batch->begins[event]);
    size_t counter = (size_t)signature->peer;
    double count =
        ((double)signature->sent + batch->events[event].length) * reading->share_in_filter;
    if (count == 0)
        return;
    reading->all.of[counter] += count;
    if (signature->kind == HP_EVENT_COUNTED) {
        uint32_t node = node_of(rank, signature->path);
        hp_attribution_count_at_node(&thread->attribution, node, counter, count);
        if (hp_frame_is_call(hp_run_node_kind(rank->run, node)))
            reading->in_calls.of[counter] += count;
    } else if (signature->path == HP_NONE) {
        hp_attribution_count_in_interval(&thread->attribution, counter, count);
    } else {
        hp_attribution_count_in_class(&thread->attribution,
                                      hp_key_of(HP_EVENT_CALL, signature->path), counter, count);
    }
}

/* Counters are not read around calls of the C library or of OpenMP. */
static bool ends_interval(const struct hp_resolved_signature *event)
{
    if (event->kind == HP_EVENT_CALL)
        return event->frame_kind != HP_FRAME_OS && event->frame_kind != HP_FRAME_OPENMP;
    return event->kind == HP_EVENT_REGION_BEGIN || event->kind == HP_EVENT_REGION_END;
}

static void take_batch(void *thread_state, const struct hp_batch *batch)
{
    struct thread_counts *thread = thread_state;
    struct hp_time_filter filter = thread->rank->filter;
    thread->next_block++;
    if (thread->since >= filter.to)
        return;
    if (batch->damaged)
        skip_unrecorded(thread, HP_MAX(batch->block->end, thread->reading.ticks));
    for (size_t i = 0; i < batch->count; i++) {
        const struct hp_resolved_signature *event = hp_batch_resolved(batch, i);
        const struct hp_signature *signature = hp_batch_signature(batch, i);
        if (ends_interval(event)) {
            hp_attribution_end_interval(&thread->attribution,
                                        hp_key_of(event->kind, signature->path));
        } else if (event->kind == HP_EVENT_SAMPLE) {
            /* A label such as <kernel> stands beside a sample, and gets no counts. */
            if (event->frame_kind != HP_FRAME_LABEL &&
                hp_time_filter_contains(filter, batch->begins[i]))
                hp_attribution_add_sample(&thread->attribution, event->node,
                                          batch->events[i].length);
        } else if (event->kind == HP_EVENT_RESUME) {
            skip_unrecorded(thread, batch->begins[i]);
        } else if (is_count(signature)) {
            add_count(thread, batch, i);
        }
    }
}

/* Totals have neither times nor an order, so all of a thread's intervals are one class. */
static void add_totals(struct rank_counts *rank)
{
    const struct hp_rank_trace *trace = rank->trace;
    struct hp_attribution attribution = {.run = trace->run, .result = &rank->by_node};
    for (size_t i = 0; i < trace->row->totals.count; i++) {
        const struct hp_total_row *total = &trace->run->totals.items[trace->row->totals.first + i];
        const struct hp_signature *signature = &total->signature;
        uint32_t node = node_of(trace, signature->path);
        size_t counter = (size_t)signature->peer;
        double count = (double)signature->sent + (double)total->length;
        if (!hp_process_counts(trace->row, total->process))
            continue;
        if (signature->kind == HP_EVENT_SAMPLE) {
            hp_attribution_add_sample(&attribution, node, (double)total->length);
            hp_attribution_end_interval(&attribution, total->thread);
        } else if (is_count(signature) && signature->kind == HP_EVENT_COUNTED) {
            hp_attribution_count_at_node(&attribution, node, counter, count);
        } else if (is_count(signature)) {
            hp_attribution_count_in_class(&attribution, total->thread, counter, count);
        }
    }
    hp_attribution_finish(&attribution);
}

/* ---- Rows ---------------------------------------------------------------------------------- */

/* Rounds a series so that its sum stays right, and within the limit whatever a file claims. */
struct series_rounder {
    double sum, limit;
    int64_t rounded_sum;
};

static struct series_rounder rounder_for(const struct rank_counts *rank)
{
    double ranks = (double)rank->trace->run->ranks.count;
    return (struct series_rounder){.limit = 0.99 * (double)HP_COUNT_LIMIT / ranks};
}

static int64_t round_next(struct series_rounder *rounder, double count)
{
    rounder->sum = fmin(rounder->sum + fmax(count, 0), rounder->limit);
    int64_t rounded = llround(rounder->sum) - rounder->rounded_sum;
    rounder->rounded_sum += rounded;
    return rounded;
}

static int64_t round_part(int64_t whole, double part)
{
    return HP_MIN(whole, llround(fmin(fmax(part, 0), (double)whole)));
}

static void add_profile_rows(const struct rank_counts *rank,
                             const struct hp_counter_state_row *state)
{
    struct series_rounder rounder = rounder_for(rank);
    for (size_t i = 0; i < rank->by_node.nodes.count; i++) {
        const struct hp_node_counts *node = &rank->by_node.nodes.items[i];
        int64_t count = round_next(&rounder, node->all.of[state->number]);
        if (count)
            *HP_PUSH(rank->rows->tables.counter_profile) = (struct hp_counter_profile_row){
                .rank = state->rank,
                .counter = state->counter,
                .count = count,
                .rough = round_part(count, node->rough.of[state->number]),
                .node = node->node};
    }
    rank->rows->is_cut_short |= rounder.sum == rounder.limit;
}

static int64_t open_ns(const struct rank_counts *rank, const struct hp_tick_ranges *open)
{
    struct hp_clock_map clock = hp_run_clock_map(rank->trace->run, rank->trace->row->breakpoints);
    double ns = 0;
    for (size_t i = 0; i < open->count; i++) {
        const struct hp_tick_range *range = &open->items[i];
        ns += (double)hp_time_filter_overlap(rank->filter, range->begin, range->end) *
              hp_clock_map_slope(clock, (int64_t)range->begin, (int64_t)range->end);
    }
    return HP_MAX(hp_time_round(ns), 0);
}

static void add_region_rows(const struct rank_counts *rank,
                            const struct hp_counter_state_row *state)
{
    for (size_t i = 0; i < rank->regions.count; i++) {
        const struct region_counts *region = &rank->regions.items[i];
        struct series_rounder rounder = rounder_for(rank);
        int64_t ns = open_ns(rank, &region->open);
        if (ns)
            *HP_PUSH(rank->rows->tables.counter_regions) = (struct hp_counter_region_row){
                .rank = state->rank,
                .counter = state->counter,
                .count = round_next(&rounder, region->counts.of[state->number]),
                .ns = ns,
                .function = region->function};
    }
}

static void add_bin_rows(const struct rank_counts *rank, const struct hp_counter_state_row *state)
{
    const struct bin_grid *grid = &rank->grid;
    struct series_rounder rounder = rounder_for(rank);
    for (size_t i = 0; i < grid->count; i++) {
        const struct count_bin *bin = &rank->bins[i];
        int64_t begin_ns = grid->begin_ns + (int64_t)i * grid->width_ns;
        int64_t end_ns = HP_MIN(begin_ns + grid->width_ns, grid->end_ns);
        int64_t count = round_next(&rounder, bin->all.of[state->number]);
        if (bin->is_traced && end_ns > begin_ns)
            *HP_PUSH(rank->rows->tables.counter_bins) = (struct hp_counter_bin_row){
                .rank = state->rank,
                .counter = state->counter,
                .count = count,
                .in_calls = round_part(count, bin->in_calls.of[state->number]),
                .begin_ns = begin_ns,
                .end_ns = end_ns};
    }
}

/* ---- The analysis -------------------------------------------------------------------------- */

static void *begin(struct hp_scan *scan)
{
    if (!scan->run->counter_tables.counter_states.count)
        return NULL;
    struct run_counts *all = hp_alloc(1, sizeof *all);
    *all = (struct run_counts){.scan = scan,
                               .grid = plan_bins(scan),
                               .ranks = hp_alloc(scan->run->ranks.count, sizeof *all->ranks)};
    return all;
}

static void *begin_rank(void *state, const struct hp_rank_trace *trace)
{
    struct run_counts *all = state;
    const struct hp_scan_rank *choice = &all->scan->ranks[trace->index];
    if (!choice->chosen ||
        !HP_ROWS_OF_RANK(trace->run->counter_tables.counter_states, trace->row->rank).count)
        return NULL;
    struct rank_counts *rank = hp_alloc(1, sizeof *rank);
    *rank = (struct rank_counts){.trace = trace,
                                 .filter = choice->filter,
                                 .grid = all->grid,
                                 .bins = hp_alloc(all->grid.count, sizeof *rank->bins),
                                 .rows = &all->ranks[trace->index]};
    hp_regions_visit(trace, hp_interval_around(trace->run, trace->row, rank->filter),
                     add_region_visit, rank);
    for (size_t i = 0; i < rank->regions.count; i++)
        hp_tick_ranges_normalise(&rank->regions.items[i].open);
    return rank;
}

static void *begin_thread(void *rank_state, const struct hp_thread_trace *trace)
{
    struct rank_counts *rank = rank_state;
    if (!trace->counts)
        return NULL;
    size_t skipped = hp_thread_skipped_blocks(rank->trace, trace, rank->filter);
    struct thread_counts *thread = hp_alloc(1, sizeof *thread);
    *thread =
        (struct thread_counts){.rank = rank,
                               .trace = *trace,
                               .skipped_blocks = skipped,
                               .next_block = skipped,
                               .attribution = {.run = rank->trace->run, .result = &rank->by_node},
                               .since = trace->begin,
                               .knows_since = !skipped};
    return thread;
}

/* The reading that covers the end of the time filter may lie beyond the blocks of the scan. */
static void end_thread(void *thread_state)
{
    struct thread_counts *thread = thread_state;
    struct hp_batch batch = {0};
    while (thread->next_block < thread->trace.block_count &&
           thread->since < thread->rank->filter.to) {
        read_block(thread, thread->next_block, &batch);
        take_batch(thread, &batch);
    }
    hp_batch_deinit(&batch);
    end_reading(thread);
    add_thread_to_regions(thread);
    hp_attribution_finish(&thread->attribution);
    free(thread->sums.items);
    free(thread);
}

static void end_rank(void *rank_state)
{
    struct rank_counts *rank = rank_state;
    const struct hp_run *run = rank->trace->run;
    if (hp_filter_holds_totals(rank->filter, rank->trace->row))
        add_totals(rank);
    struct hp_row_range states =
        HP_ROWS_OF_RANK(run->counter_tables.counter_states, rank->trace->row->rank);
    for (size_t i = states.first; i < states.first + states.count; i++) {
        const struct hp_counter_state_row *state = &run->counter_tables.counter_states.items[i];
        if (!state->counted)
            continue;
        add_profile_rows(rank, state);
        add_region_rows(rank, state);
        add_bin_rows(rank, state);
    }
    for (size_t i = 0; i < rank->regions.count; i++)
        free(rank->regions.items[i].open.items);
    free(rank->regions.items);
    hp_map_deinit(&rank->region_index);
    hp_counts_by_node_deinit(&rank->by_node);
    free(rank->bins);
    free(rank);
}

static int publish(void *state, struct hp_error *err)
{
    (void)err;
    struct run_counts *all = state;
    struct hp_run *run = all->scan->run;
    hp_gather_items(all->ranks, run->ranks.count, sizeof *all->ranks,
                    (struct hp_part[]){HP_PART(struct rank_rows, is_cut_short),
                                       HP_ARRAY_PART(struct rank_rows, tables.counter_profile),
                                       HP_ARRAY_PART(struct rank_rows, tables.counter_regions),
                                       HP_ARRAY_PART(struct rank_rows, tables.counter_bins),
                                       {0}});
    struct hp_counter_tables *to = &run->counter_tables;
    struct hp_rank_set cut_short = {0};
    to->counter_profile.count = to->counter_regions.count = to->counter_bins.count = 0;
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_counter_tables *own = &all->ranks[i].tables;
        if (all->ranks[i].is_cut_short)
            hp_rank_set_add(&cut_short, run->ranks.items[i].rank, run->ranks.items[i].rank);
        HP_MOVE_ROWS(to->counter_profile, own->counter_profile);
        HP_MOVE_ROWS(to->counter_regions, own->counter_regions);
        HP_MOVE_ROWS(to->counter_bins, own->counter_bins);
    }
    hp_run_note_ranks(run, &cut_short,
                      "some counts are too large to add up, and are cut short; choose a span with "
                      "--from and --to.");
    free(all->ranks);
    free(all);
    return 0;
}

const struct hp_analysis hp_counters_analysis = {
    .name = "counters",
    .needs_aligned_clocks = true,
    .begin = begin,
    .begin_rank = begin_rank,
    .begin_thread = begin_thread,
    .batch = take_batch,
    .end_thread = end_thread,
    .end_rank = end_rank,
    .publish = publish,
};
