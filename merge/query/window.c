#include "merge/query/window.h"

#include "merge/analyses/list.h"
#include "merge/profile/costs.h"
#include "merge/trace/regions.h"

static int check_overlap(const struct hp_run *run, const struct hp_selection *selection,
                         struct hp_error *err)
{
    int64_t begin = INT64_MAX, end = INT64_MIN;
    for (size_t i = 0; i < run->ranks.count; i++) {
        if (hp_selection_has(selection, run->ranks.items[i].rank)) {
            begin = HP_MIN(begin, run->ranks.items[i].begin_ns);
            end = HP_MAX(end, run->ranks.items[i].end_ns);
        }
    }
    if (HP_MAX(begin, selection->from_ns) < HP_MIN(end, selection->to_ns))
        return 0;
    return hp_fail(err, "nothing ran in that span of time; choose one between %.6g s and %.6g s",
                   (double)begin / 1e9, (double)end / 1e9);
}

/* Messages count where they were sent, so the ranks that send to a chosen one are read too. */
static struct hp_rank_costs *plan(const struct hp_run *run, const struct hp_selection *selection)
{
    struct hp_rank_costs *costs = hp_alloc(run->ranks.count, sizeof *costs);
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        bool from_start = selection->from_ns <= rank->begin_ns;
        bool to_end = selection->to_ns > rank->end_ns;
        costs[i].wanted = hp_selection_has(selection, rank->rank);
        costs[i].window.from = from_start ? 0 : hp_run_ticks_of(run, rank, selection->from_ns);
        costs[i].window.to = to_end ? HP_NEVER : hp_run_ticks_of(run, rank, selection->to_ns);
    }
    for (size_t i = 0; i < run->pairs.count; i++) {
        uint32_t sender = hp_run_find_rank(run, run->pairs.items[i].src);
        if (sender != HP_NONE && hp_selection_has(selection, run->pairs.items[i].dst))
            costs[sender].wanted = true;
    }
    return costs;
}

int hp_window_apply(struct hp_run *run, struct hp_merged_file *store,
                    const struct hp_selection *selection, struct hp_error *err)
{
    if (check_overlap(run, selection, err) < 0)
        return -1;
    struct hp_trace trace;
    hp_trace_init(&trace, run, store);
    struct hp_block_source source = trace.blocks;
    struct hp_interval interval = {.from_ns = selection->from_ns, .to_ns = selection->to_ns};
    struct hp_tick_ranges *regions = NULL;
    if (selection->region &&
        !(regions = hp_region_ranges_create(&trace, selection->region, interval, err)))
        return -1;
    struct hp_rank_costs *costs = plan(run, selection);
    for (size_t i = 0; regions && i < run->ranks.count; i++)
        costs[i].window.only = &regions[i];
    hp_costs_compute(run, source, 0, costs, &(struct hp_progress){0});
    hp_costs_store(run, costs);
    struct hp_scan scan;
    struct hp_progress quiet = {0};
    hp_scan_init(&scan, &trace, NULL, 0, &quiet);
    scan.interval = interval;
    for (size_t i = 0; i < run->ranks.count; i++) {
        scan.ranks[i].chosen = hp_selection_has(selection, run->ranks.items[i].rank);
        scan.ranks[i].filter = costs[i].window;
    }
    int status = hp_analyses_run(&scan, HP_ALL_ANALYSES, NULL, err);
    hp_scan_deinit(&scan);
    hp_region_ranges_destroy(regions, run->ranks.count);

    struct hp_rank_set partial = {0}, damaged = {0};
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_rank_row *rank = &run->ranks.items[i];
        rank->begin_ns = HP_MIN(HP_MAX(rank->begin_ns, selection->from_ns), selection->to_ns);
        rank->end_ns = HP_MIN(HP_MAX(rank->end_ns, selection->from_ns), selection->to_ns);
        if (costs[i].totals_left_out && hp_selection_has(selection, rank->rank))
            hp_rank_set_add(&partial, rank->rank, rank->rank);
        if (costs[i].damaged_blocks && !rank->damaged)
            hp_rank_set_add(&damaged, rank->rank, rank->rank);
    }
    hp_run_note_ranks(run, &partial,
                      "totals cannot be cut to a span of time, so what they cover is left out.");
    hp_run_note_ranks(run, &damaged,
                      "some events in the merged file are damaged, and are left out.");
    if (run->pairs.count)
        hp_run_note(run, "Matched, unmatched and reversed messages are counted over the whole run, "
                         "for the pairs that communicate in this span.");
    hp_costs_destroy(costs, run->ranks.count);
    return status;
}
