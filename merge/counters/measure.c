/* Takes each rank's census, and turns it into rows. */
#include "merge/counters/census.h"
#include "merge/counters/counters.h"
#include "merge/parallel/pool.h"

#include <math.h>
#include <stdlib.h>

enum {
    MIN_BINS = 16,
    MAX_BINS = 256,
    BIN_ROWS = 256 * 1024, /* of the whole run, as far as the fewest bins allow */
};

struct rank_result {
    struct hp_row_range states;
    struct hp_counting rows;
    bool is_cut; /* some count reached its limit */
};

struct pass {
    const struct hp_counters_job *job;
    struct hp_bin_grid grid;
    struct rank_result *ranks;
};

/* Rounds a series so that its sum stays right, and within the limit whatever a file claims. */
struct rounder {
    double sum, limit;
    int64_t given;
};

static struct rounder rounder_for(const struct hp_run *run)
{
    return (struct rounder){.limit = 0.99 * (double)HP_COUNT_LIMIT / (double)run->ranks.count};
}

static int64_t round_next(struct rounder *rounder, double count)
{
    rounder->sum = fmin(rounder->sum + fmax(count, 0), rounder->limit);
    int64_t rounded = llround(rounder->sum) - rounder->given;
    rounder->given += rounded;
    return rounded;
}

static int64_t part_of(int64_t whole, double part)
{
    return HP_MIN(whole, llround(fmin(fmax(part, 0), (double)whole)));
}

/* Returns whether they reach the limit. */
static bool add_costs(const struct hp_census *census, const struct hp_counter_state_row *state,
                      struct hp_counting *rows)
{
    struct rounder rounder = rounder_for(census->run);
    for (size_t i = 0; i < census->shares.nodes.count; i++) {
        const struct hp_node_counts *node = &census->shares.nodes.items[i];
        int64_t count = round_next(&rounder, node->all.of[state->number]);
        if (count)
            *HP_PUSH(rows->counter_costs) = (struct hp_counter_cost_row){
                state->rank, state->counter, count, part_of(count, node->rough.of[state->number]),
                node->node};
    }
    return rounder.sum == rounder.limit;
}

static int64_t open_ns(const struct hp_census *census, const struct hp_tick_ranges *open)
{
    struct hp_clock_map clock = hp_run_clock_map(census->run, census->rank->knots);
    double ns = 0;
    for (const struct hp_tick_range *each = open->items; each < open->items + open->count; each++)
        ns += (double)hp_time_filter_overlap(census->window, each->begin, each->end) *
              hp_clock_map_slope(clock, (int64_t)each->begin, (int64_t)each->end);
    return HP_MAX(hp_time_round(ns), 0);
}

static void add_regions(const struct hp_census *census, const struct hp_counter_state_row *state,
                        struct hp_counting *rows)
{
    for (size_t i = 0; i < census->regions.count; i++) {
        const struct hp_region_counts *region = &census->regions.items[i];
        struct rounder rounder = rounder_for(census->run);
        int64_t ns = region->open.count ? open_ns(census, &region->open) : 0;
        if (ns)
            *HP_PUSH(rows->counter_regions) = (struct hp_counter_region_row){
                state->rank, state->counter, round_next(&rounder, region->counts.of[state->number]),
                ns, region->function};
    }
}

static void add_bins(const struct hp_census *census, const struct hp_counter_state_row *state,
                     struct hp_counting *rows)
{
    const struct hp_bin_grid *grid = &census->grid;
    struct rounder rounder = rounder_for(census->run);
    for (size_t i = 0; i < grid->count; i++) {
        const struct hp_count_bin *bin = &census->bins[i];
        int64_t begin_ns = grid->begin_ns + (int64_t)i * grid->width_ns;
        int64_t end_ns = HP_MIN(begin_ns + grid->width_ns, grid->end_ns);
        int64_t count = round_next(&rounder, bin->all.of[state->number]);
        if (bin->is_traced && end_ns > begin_ns)
            *HP_PUSH(rows->counter_bins) = (struct hp_counter_bin_row){
                state->rank, state->counter, count, part_of(count, bin->in_calls.of[state->number]),
                begin_ns,    end_ns};
    }
}

static void measure_rank(const struct pass *pass, struct hp_block_reader *reader, size_t index)
{
    const struct hp_run *run = pass->job->run;
    struct rank_result *result = &pass->ranks[index];
    struct hp_census census = {.run = run,
                               .rank = &run->ranks.items[index],
                               .window = pass->job->costs[index].window,
                               .grid = pass->grid};
    hp_census_take(&census, reader);
    for (size_t i = 0; i < result->states.count; i++) {
        const struct hp_counter_state_row *state =
            &run->counting.counter_states.items[result->states.first + i];
        if (!state->counted)
            continue;
        result->is_cut |= add_costs(&census, state, &result->rows);
        add_regions(&census, state, &result->rows);
        add_bins(&census, state, &result->rows);
    }
    hp_census_deinit(&census);
}

static void work(struct hp_worker *worker, void *context)
{
    const struct pass *pass = context;
    const struct hp_counters_job *job = pass->job;
    struct hp_block_reader reader;
    hp_block_reader_init(&reader, job->run, job->source);
    for (uint32_t i = 0; i < job->run->ranks.count; i++) {
        if (hp_worker_owner(worker, i) != worker->index || !job->costs[i].wanted ||
            !pass->ranks[i].states.count)
            continue;
        if (worker->index == 0)
            hp_progress_show(job->progress, "placing counts", i, (double)job->run->ranks.count);
        measure_rank(pass, &reader, i);
    }
    hp_block_reader_deinit(&reader);
}

static struct hp_bin_grid plan_bins(const struct hp_counters_job *job)
{
    const struct hp_run *run = job->run;
    int64_t end_ns = 0;
    for (size_t i = 0; i < run->ranks.count; i++)
        end_ns = HP_MAX(end_ns, run->ranks.items[i].end_ns);
    size_t fair_count = BIN_ROWS / run->counting.counter_states.count;
    struct hp_bin_grid grid = {.end_ns = HP_MIN(end_ns, job->to_ns),
                               .count = HP_MIN(HP_MAX(fair_count, MIN_BINS), MAX_BINS)};
    grid.begin_ns = HP_MIN(job->from_ns, grid.end_ns);
    grid.width_ns = (grid.end_ns - grid.begin_ns) / (int64_t)grid.count + 1;
    return grid;
}

static void publish(struct hp_run *run, struct rank_result *ranks)
{
    struct hp_counting *counting = &run->counting;
    struct hp_rank_set cut = {0};
    counting->counter_costs.count = counting->counter_regions.count = counting->counter_bins.count =
        0;
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_counting *rows = &ranks[i].rows;
        if (ranks[i].is_cut)
            hp_rank_set_add(&cut, run->ranks.items[i].rank, run->ranks.items[i].rank);
        HP_APPEND(counting->counter_costs, rows->counter_costs.items, rows->counter_costs.count);
        HP_APPEND(counting->counter_regions, rows->counter_regions.items,
                  rows->counter_regions.count);
        HP_APPEND(counting->counter_bins, rows->counter_bins.items, rows->counter_bins.count);
        free(rows->counter_costs.items);
        free(rows->counter_regions.items);
        free(rows->counter_bins.items);
    }
    hp_run_note_ranks(run, &cut,
                      "some counts are too large to add up, and are cut short; choose a span with "
                      "--from and --to.");
}

void hp_counters_measure(const struct hp_counters_job *job)
{
    struct hp_run *run = job->run;
    struct hp_counting *counting = &run->counting;
    if (!counting->counter_states.count)
        return;
    struct pass pass = {job, plan_bins(job), hp_alloc(run->ranks.count, sizeof *pass.ranks)};
    for (size_t i = counting->counter_states.count; i-- > 0;) {
        uint32_t rank = hp_run_find_rank(run, counting->counter_states.items[i].rank);
        pass.ranks[rank].states.first = i;
        pass.ranks[rank].states.count++;
    }
    hp_pool_run(hp_pool_size(job->threads, run->ranks.count), work, &pass);
    hp_gather_items(pass.ranks, run->ranks.count, sizeof *pass.ranks,
                    (struct hp_part[]){HP_PART(struct rank_result, is_cut),
                                       HP_ARRAY_PART(struct rank_result, rows.counter_costs),
                                       HP_ARRAY_PART(struct rank_result, rows.counter_regions),
                                       HP_ARRAY_PART(struct rank_result, rows.counter_bins),
                                       {0}});
    publish(run, pass.ranks);
    free(pass.ranks);
}
