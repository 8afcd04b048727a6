#include "merge/query/reanalyse.h"

#include "merge/analyses/list.h"
#include "merge/run/output.h"
#include "merge/trace/regions.h"

#include <stdlib.h>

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

int hp_reanalyse_selection(struct hp_run *run, struct hp_merged_file *file,
                           const struct hp_selection *selection, struct hp_error *err)
{
    if (check_overlap(run, selection, err) < 0)
        return -1;
    struct hp_trace trace;
    hp_trace_init(&trace, run, file);
    struct hp_interval interval = {.from_ns = selection->from_ns, .to_ns = selection->to_ns};
    struct hp_tick_ranges *regions = NULL;
    if (selection->region &&
        !(regions = hp_region_ranges_create(&trace, selection->region, interval, err)))
        return -1;

    struct hp_scan scan;
    struct hp_progress quiet = {0};
    hp_scan_init(&scan, &trace, hp_temporary_folder(), 0, &quiet);
    scan.interval = interval;
    scan.with_waits = selection->with_waits;
    struct hp_visits *visits = hp_alloc(run->ranks.count, sizeof *visits);
    for (size_t i = 0; i < run->ranks.count; i++) {
        scan.ranks[i].chosen = hp_selection_has(selection, run->ranks.items[i].rank);
        scan.ranks[i].filter = hp_time_filter_of(run, &run->ranks.items[i], interval);
        scan.ranks[i].filter.only = regions ? &regions[i] : NULL;
        if (regions && scan.with_waits) {
            visits[i] = hp_visits_of(run, &run->ranks.items[i], &regions[i]);
            scan.ranks[i].visits = &visits[i];
        }
    }
    int status = hp_analyses_run(&scan, HP_ALL_ANALYSES, NULL, err);
    hp_scan_deinit(&scan);
    hp_region_ranges_destroy(regions, run->ranks.count);
    for (size_t i = 0; i < run->ranks.count; i++)
        free(visits[i].items);
    free(visits);

    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_rank_row *rank = &run->ranks.items[i];
        rank->begin_ns = HP_MIN(HP_MAX(rank->begin_ns, interval.from_ns), interval.to_ns);
        rank->end_ns = HP_MIN(HP_MAX(rank->end_ns, interval.from_ns), interval.to_ns);
    }
    return status;
}
