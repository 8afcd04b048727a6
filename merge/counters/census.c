#include "merge/counters/census.h"

#include "merge/profile/costs.h"
#include "merge/trace/regions.h"

#include <stdlib.h>

/* What a thread had counted by some time. */
struct milestone {
    uint64_t ticks;
    struct hp_counts counts;
};

/* One thread's events, being read. */
struct walk {
    struct hp_census *census;
    uint64_t since; /* where the next batch begins */
    bool has_resumed;
    /* The batch in progress. */
    bool in_batch;
    uint64_t batch_end;
    double part; /* of it that lies in the window */
    struct hp_counts all, in_calls;
    HP_ARRAY(struct milestone) milestones; /* only if the rank has regions */
};

static uint32_t node_of(const struct hp_census *census, uint32_t path)
{
    const struct hp_rank_row *rank = census->rank;
    return path < rank->paths.count ? census->run->paths.items[rank->paths.first + path].node
                                    : HP_NODE_UNSAMPLED;
}

/* ---- Over time ----------------------------------------------------------------------------- */

static size_t bin_at(const struct hp_bin_grid *grid, int64_t ns)
{
    return HP_MIN((size_t)((ns - grid->begin_ns) / grid->width_ns), grid->count - 1);
}

static int64_t instant_of(const struct hp_census *census, uint64_t ticks)
{
    int64_t ns = hp_run_time_of(census->run, census->rank, ticks);
    return HP_MIN(HP_MAX(ns, census->grid.begin_ns), census->grid.end_ns);
}

static void spread_over_bins(const struct walk *walk)
{
    const struct hp_census *census = walk->census;
    const struct hp_bin_grid *grid = &census->grid;
    int64_t begin = instant_of(census, walk->since);
    int64_t end = HP_MAX(instant_of(census, walk->batch_end), begin);
    for (size_t i = bin_at(grid, begin); i <= bin_at(grid, end); i++) {
        int64_t left = grid->begin_ns + (int64_t)i * grid->width_ns;
        int64_t overlap = HP_MIN(end, left + grid->width_ns) - HP_MAX(begin, left);
        double share = end > begin ? (double)overlap / (double)(end - begin) : 1;
        struct hp_count_bin *bin = &census->bins[i];
        bin->is_traced |= share > 0;
        for (size_t n = 0; n < HP_MAX_COUNTERS; n++) {
            bin->all.of[n] += walk->all.of[n] * share;
            bin->in_calls.of[n] += walk->in_calls.of[n] * share;
        }
    }
}

/* ---- Regions ------------------------------------------------------------------------------- */

struct region_search {
    struct hp_census *census;
    struct hp_map index; /* function to its place + 1 */
};

static void collect_region(void *context, const struct hp_region *region)
{
    struct region_search *search = context;
    struct hp_census *census = search->census;
    if (region->shape == HP_REGION_MARK)
        return;
    uint32_t function = census->run->nodes.items[region->node].function;
    uint64_t *known = hp_map_at(&search->index, function);
    if (!*known) {
        *HP_PUSH(census->regions) = (struct hp_region_counts){.function = function};
        *known = census->regions.count;
    }
    *HP_PUSH(census->regions.items[*known - 1].open) =
        (struct hp_tick_range){region->begin_ticks, region->end_ticks, 0};
}

static void find_regions(struct hp_census *census, struct hp_block_reader *reader)
{
    struct region_search search = {.census = census};
    struct hp_trace_reader trace_reader;
    struct hp_rank_trace rank_trace;
    struct hp_trace trace = {.run = (struct hp_run *)reader->run, .blocks = reader->source};
    hp_trace_reader_init(&trace_reader, &trace);
    hp_rank_trace_init(&rank_trace, &trace_reader,
                       (uint32_t)(census->rank - reader->run->ranks.items));
    hp_regions_visit(&rank_trace, HP_WHOLE_RUN, collect_region, &search);
    hp_rank_trace_deinit(&rank_trace);
    hp_trace_reader_deinit(&trace_reader);
    hp_map_deinit(&search.index);
    for (size_t i = 0; i < census->regions.count; i++)
        hp_tick_ranges_normalise(&census->regions.items[i].open);
}

static void add_milestone(struct walk *walk)
{
    size_t count = walk->milestones.count;
    struct milestone last = count ? walk->milestones.items[count - 1] : (struct milestone){0};
    if (!count || last.ticks != walk->since) {
        last.ticks = walk->since;
        *HP_PUSH(walk->milestones) = last;
    }
    last.ticks = walk->batch_end;
    for (size_t n = 0; n < HP_MAX_COUNTERS; n++)
        last.counts.of[n] += walk->all.of[n];
    *HP_PUSH(walk->milestones) = last;
}

/* Adds `sign` times what the thread had counted by `ticks`. On the thread that began or ended the
 * region a batch ends just there; on others, counts are taken to be even within a batch. */
static void add_counts_until(const struct walk *walk, uint64_t ticks, double sign,
                             struct hp_counts *sums)
{
    const struct milestone *items = walk->milestones.items;
    size_t low = 0, high = walk->milestones.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (items[middle].ticks <= ticks)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return;
    const struct milestone *before = &items[low - 1];
    const struct milestone *after = low < walk->milestones.count ? &items[low] : before;
    double part = after == before
                      ? 0
                      : (double)(ticks - before->ticks) / (double)(after->ticks - before->ticks);
    for (size_t n = 0; n < HP_MAX_COUNTERS; n++)
        sums->of[n] +=
            sign * (before->counts.of[n] + part * (after->counts.of[n] - before->counts.of[n]));
}

static size_t first_ending_after(const struct hp_tick_ranges *stretches, uint64_t ticks)
{
    size_t low = 0, high = stretches->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (stretches->items[middle].end < ticks)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_to_regions(const struct walk *walk)
{
    if (!walk->milestones.count)
        return;
    uint64_t first = walk->milestones.items[0].ticks;
    uint64_t last = walk->milestones.items[walk->milestones.count - 1].ticks;
    for (size_t r = 0; r < walk->census->regions.count; r++) {
        struct hp_region_counts *region = &walk->census->regions.items[r];
        for (size_t i = first_ending_after(&region->open, first);
             i < region->open.count && region->open.items[i].begin <= last; i++) {
            add_counts_until(walk, region->open.items[i].begin, -1, &region->counts);
            add_counts_until(walk, region->open.items[i].end, 1, &region->counts);
        }
    }
}

/* ---- Events -------------------------------------------------------------------------------- */

static void end_batch(struct walk *walk)
{
    if (!walk->in_batch)
        return;
    if (walk->part > 0) {
        spread_over_bins(walk);
        if (walk->census->regions.count)
            add_milestone(walk);
    }
    walk->since = walk->batch_end;
    walk->in_batch = walk->has_resumed = false;
}

/* A batch that ends where recording resumes holds only what came before. */
static void begin_batch(struct walk *walk, uint64_t at)
{
    struct hp_time_filter window = walk->census->window;
    end_batch(walk);
    walk->in_batch = true;
    walk->batch_end = at;
    walk->all = walk->in_calls = (struct hp_counts){0};
    if (at > walk->since)
        walk->part =
            (double)hp_time_filter_overlap(window, walk->since, at) / (double)(at - walk->since);
    else
        walk->part = !walk->has_resumed && hp_time_filter_contains(window, at);
}

static bool is_count(const struct hp_signature *signature)
{
    return (signature->kind == HP_EVENT_COUNTED || signature->kind == HP_EVENT_COUNTED_BEFORE) &&
           signature->peer >= 0 && signature->peer < HP_MAX_COUNTERS;
}

static void take_count(struct walk *walk, const struct hp_signature *signature, uint64_t at,
                       uint32_t length)
{
    struct hp_census *census = walk->census;
    if (!walk->in_batch || at != walk->batch_end)
        begin_batch(walk, at);
    size_t number = (size_t)signature->peer;
    double count = ((double)signature->sent + length) * walk->part;
    if (count == 0)
        return;
    walk->all.of[number] += count;
    if (signature->kind == HP_EVENT_COUNTED) {
        uint32_t node = node_of(census, signature->path);
        hp_shares_count_at(&census->shares, node, number, count);
        if (hp_frame_is_call(hp_run_node_kind(census->run, node)))
            walk->in_calls.of[number] += count;
    } else if (signature->path == HP_NONE) {
        hp_shares_count_here(&census->shares, number, count);
    } else {
        hp_shares_count_in(&census->shares, hp_key_of(HP_EVENT_CALL, signature->path), number,
                           count);
    }
}

/* The time from the last batch until `ticks` belongs to nothing. */
static void skip_to(struct walk *walk, uint64_t ticks)
{
    end_batch(walk);
    walk->since = ticks;
    walk->has_resumed = true;
}

/* A label such as <kernel> stands beside a sample, and gets no counts. */
static void take_sample(struct hp_census *census, uint32_t path, uint64_t at, uint32_t weight_ns)
{
    uint32_t node = node_of(census, path);
    if (hp_time_filter_contains(census->window, at) &&
        hp_run_node_kind(census->run, node) != HP_FRAME_LABEL)
        hp_shares_sample(&census->shares, node, weight_ns);
}

/* Counters are not read around calls of the C library or of OpenMP. */
static bool ends_stretch(const struct hp_census *census, const struct hp_signature *signature)
{
    if (signature->kind != HP_EVENT_CALL)
        return signature->kind == HP_EVENT_REGION_BEGIN || signature->kind == HP_EVENT_REGION_END;
    enum hp_frame_kind kind = hp_run_node_kind(census->run, node_of(census, signature->path));
    return kind != HP_FRAME_OS && kind != HP_FRAME_OPENMP;
}

static void take_block(struct walk *walk, const struct hp_block_row *row,
                       const struct hp_block *block)
{
    uint64_t time = row->begin;
    for (size_t i = 0; i < block->events.count; i++) {
        struct hp_event_row event = block->events.items[i];
        const struct hp_signature *signature = &block->signatures.items[event.signature];
        enum hp_event_kind kind = signature->kind;
        time += event.gap;
        if (ends_stretch(walk->census, signature))
            hp_shares_end_stretch(&walk->census->shares, hp_key_of(kind, signature->path));
        else if (kind == HP_EVENT_SAMPLE)
            take_sample(walk->census, signature->path, time, event.length);
        else if (kind == HP_EVENT_RESUME)
            skip_to(walk, time);
        else if (is_count(signature))
            take_count(walk, signature, time, event.length);
        if (kind == HP_EVENT_CALL)
            time = hp_block_call_end(row, time, event.length);
    }
}

static void take_thread(struct hp_census *census, struct hp_block_reader *reader,
                        const struct hp_block_order *order, size_t thread)
{
    const struct hp_run *run = census->run;
    struct walk walk = {.census = census,
                        .since = run->threads.items[census->rank->threads.first + thread].begin};
    struct hp_block block = {0};
    uint64_t time = 0;
    for (size_t i = order->starts[thread]; i < order->starts[thread + 1]; i++) {
        const struct hp_block_row *row = &run->blocks.items[order->numbers[i]];
        if (i == order->starts[thread])
            walk.since = HP_MIN(walk.since, row->begin);
        if (row->begin < time || walk.since >= census->window.to)
            continue;
        time = row->end;
        if (hp_block_read(reader, census->rank, order->numbers[i], &block) == 0)
            take_block(&walk, row, &block);
        else
            skip_to(&walk, row->end);
    }
    end_batch(&walk);
    add_to_regions(&walk);
    hp_shares_end_thread(&census->shares);
    hp_block_deinit(&block);
    free(walk.milestones.items);
}

/* Totals have neither times nor an order: they count only in a window that holds them all, and all
 * of a thread's stretches are one class. */
static void take_totals(struct hp_census *census)
{
    const struct hp_rank_row *rank = census->rank;
    struct hp_shares *shares = &census->shares;
    if (census->window.only || census->window.from > rank->profile_since ||
        census->window.to < rank->state_ticks)
        return;
    for (size_t i = 0; i < rank->totals.count; i++) {
        const struct hp_total_row *row = &census->run->totals.items[rank->totals.first + i];
        const struct hp_signature *signature = &row->signature;
        uint32_t node = node_of(census, signature->path);
        double count = (double)signature->sent + (double)row->length;
        if (!hp_process_counts(rank, row->process))
            continue;
        if (signature->kind == HP_EVENT_SAMPLE) {
            hp_shares_sample(shares, node, (double)row->length);
            hp_shares_end_stretch(shares, row->thread);
        } else if (is_count(signature) && signature->kind == HP_EVENT_COUNTED) {
            hp_shares_count_at(shares, node, (size_t)signature->peer, count);
        } else if (is_count(signature)) {
            hp_shares_count_in(shares, row->thread, (size_t)signature->peer, count);
        }
    }
    hp_shares_end_thread(shares);
}

void hp_census_take(struct hp_census *census, struct hp_block_reader *reader)
{
    const struct hp_run *run = census->run;
    const struct hp_rank_row *rank = census->rank;
    census->shares.run = run;
    census->bins = hp_alloc(census->grid.count, sizeof *census->bins);
    find_regions(census, reader);
    struct hp_block_order order;
    hp_block_order_init(&order, run, rank);
    for (size_t i = 0; i < rank->threads.count; i++)
        if (hp_process_counts(rank, run->threads.items[rank->threads.first + i].process))
            take_thread(census, reader, &order, i);
    hp_block_order_deinit(&order);
    take_totals(census);
}

void hp_census_deinit(struct hp_census *census)
{
    hp_shares_deinit(&census->shares);
    free(census->bins);
    for (size_t i = 0; i < census->regions.count; i++)
        free(census->regions.items[i].open.items);
    free(census->regions.items);
}
