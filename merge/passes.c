/* Every process goes through these steps. Those that decode events are collective; the leader takes
 * the others alone, and then brings the rest up to date. */
#include "merge/passes.h"

#include "merge/analyses/list.h"
#include "merge/clocks/align.h"
#include "merge/counters/counters.h"
#include "merge/gpu/import.h"
#include "merge/input/collector_tables.h"
#include "merge/input/import.h"
#include "merge/input/readers.h"
#include "merge/match/match.h"
#include "merge/notes.h"
#include "merge/parallel/broadcast.h"
#include "merge/profile/gather.h"
#include "merge/profile/overhead.h"
#include "merge/run/output.h"
#include "merge/run/tables.h"
#include "merge/waits/waits.h"

#include <errno.h>
#include <stdlib.h>

struct merge {
    const struct hp_merge_request *request;
    struct hp_run run;
    struct hp_import import;
    const char *folder; /* of the output */
    struct hp_depot depot;
    struct hp_trace trace;
    struct hp_flights flights;
    struct hp_progress progress;
    struct hp_rank_costs *costs;
    struct hp_host_clock *clocks;
};

static void list_builds(struct merge *merge)
{
    struct hp_run *run = &merge->run;
    for (size_t i = 0; i < merge->import.stacks.modules.count; i++) {
        const struct hp_module *module = &merge->import.stacks.modules.items[i];
        if (*module->build_id)
            *HP_PUSH(run->builds) = (struct hp_build_row){
                hp_run_string(run, hp_module_name(module)), hp_run_string(run, module->build_id)};
    }
}

static void name_functions(struct merge *merge, const char *run_folder)
{
    struct hp_image_search search = {run_folder, merge->request->debug_path};
    hp_stacks_name(&merge->import.stacks, &merge->run, &search, &merge->progress);
    hp_stacks_make_nodes(&merge->import.stacks, &merge->run);
    hp_stacks_deinit(&merge->import.stacks);
}

static void add_up_costs(struct merge *merge)
{
    struct hp_run *run = &merge->run;
    merge->costs = hp_alloc(run->ranks.count, sizeof *merge->costs);
    for (size_t i = 0; i < run->ranks.count; i++)
        merge->costs[i] = (struct hp_rank_costs){.wanted = true, .window.to = HP_NEVER};
    hp_costs_compute(run, hp_import_blocks(&merge->import), merge->request->threads, merge->costs,
                     &merge->progress);
    hp_costs_gather(merge->costs, run->ranks.count);
    if (!hp_is_root())
        return;
    hp_costs_store(run, merge->costs);
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_rank_row *rank = &run->ranks.items[i];
        rank->main_thread = merge->costs[i].main_thread;
        rank->thread_count = merge->costs[i].thread_count;
        rank->last_node = merge->costs[i].last_node;
        rank->damaged |= merge->costs[i].damaged_blocks > 0;
        rank->complete = rank->ending == HP_ENDING_EXIT && rank->mpi_phase != HP_MPI_STARTED &&
                         rank->closed && !rank->damaged;
    }
}

static int64_t monotonic_of(const struct hp_run *run, size_t index, uint64_t ticks)
{
    return hp_clock_map_at(hp_run_clock_map(run, run->ranks.items[index].knots), (int64_t)ticks);
}

static void find_host_spans(struct merge *merge)
{
    const struct hp_run *run = &merge->run;
    merge->clocks = hp_alloc(run->hosts.count, sizeof *merge->clocks);
    for (size_t i = 0; i < run->hosts.count; i++)
        merge->clocks[i] = (struct hp_host_clock){
            .begin_ns = HP_TIME_LIMIT, .end_ns = -HP_TIME_LIMIT, .meeting_ns = HP_UNKNOWN};
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_costs *costs = &merge->costs[i];
        struct hp_host_clock *host = &merge->clocks[run->ranks.items[i].host];
        host->begin_ns = HP_MIN(host->begin_ns, monotonic_of(run, i, costs->begin));
        host->end_ns = HP_MAX(host->end_ns, monotonic_of(run, i, costs->end));
        if (host->meeting_ns == HP_UNKNOWN && costs->first_meeting != HP_NEVER)
            host->meeting_ns = monotonic_of(run, i, costs->first_meeting);
    }
}

static void match(struct merge *merge)
{
    struct hp_run *run = &merge->run;
    find_host_spans(merge);
    hp_align_roughly(merge->clocks, run, &merge->import.readings);
    struct hp_clock_map *pace = hp_alloc(run->hosts.count, sizeof *pace);
    for (size_t i = 0; i < run->hosts.count; i++)
        pace[i] = hp_host_clock_map(&merge->clocks[i]);
    hp_match_run(&(struct hp_match_job){.run = run,
                                        .source = hp_import_blocks(&merge->import),
                                        .costs = merge->costs,
                                        .pace = pace,
                                        .flights = &merge->flights.spool,
                                        .threads = merge->request->threads,
                                        .progress = &merge->progress});
    free(pace);
}

static void align(struct merge *merge)
{
    struct hp_run *run = &merge->run;
    hp_progress_show(&merge->progress, "aligning clocks", 0, 2);
    hp_align_finely(merge->clocks, run, &merge->import.readings, &merge->flights);
    hp_progress_show(&merge->progress, "aligning clocks", 1, 2);
    hp_align_repair(merge->clocks, run, &merge->flights);
}

static void place_ranks(struct merge *merge)
{
    struct hp_run *run = &merge->run;
    int64_t origin = HP_TIME_LIMIT;
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_clock_map curve = hp_host_clock_map(&merge->clocks[run->ranks.items[i].host]);
        origin =
            HP_MIN(origin, hp_clock_map_at(curve, monotonic_of(run, i, merge->costs[i].begin)));
    }
    hp_align_store(merge->clocks, run, origin);
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_rank_row *rank = &run->ranks.items[i];
        rank->begin_ns = HP_MAX(hp_run_time_of(run, rank, merge->costs[i].begin), 0);
        rank->end_ns = HP_MAX(hp_run_time_of(run, rank, merge->costs[i].end), rank->begin_ns);
        uint64_t call_end = merge->costs[i].last_call_end;
        rank->since_call_ns =
            call_end ? HP_MAX(rank->end_ns - hp_run_time_of(run, rank, call_end), 0) : HP_UNKNOWN;
    }
}

static int analyse_waits(struct merge *merge, struct hp_error *err)
{
    return hp_waits_analyse(&(struct hp_waits_job){.run = &merge->run,
                                                   .source = hp_import_blocks(&merge->import),
                                                   .costs = merge->costs,
                                                   .trace = &merge->trace,
                                                   .threads = merge->request->threads,
                                                   .to_ns = HP_TIME_LIMIT,
                                                   .folder = merge->folder,
                                                   .progress = &merge->progress},
                            err);
}

static int scan_run(struct merge *merge, enum hp_analysis_choice choice, struct hp_error *err)
{
    struct hp_scan scan;
    hp_scan_init(&scan, &merge->trace, merge->folder, merge->request->threads, &merge->progress);
    scan.is_merge = true;
    int status = hp_analyses_run(&scan, choice, NULL, err);
    hp_scan_deinit(&scan);
    return status;
}

static void summarise(struct merge *merge, const struct hp_location *location)
{
    struct hp_run *run = &merge->run;
    struct hp_summary_row *summary = run->summary.items;
    const char *debug_path = merge->request->debug_path;
    summary->inputs = hp_location_fingerprint(location);
    summary->debug_path = hp_run_string(run, debug_path ? debug_path : "");
    summary->complete = !merge->import.lacks_ranks;
    for (size_t i = 0; i < run->ranks.count; i++)
        summary->complete &= run->ranks.items[i].complete;
    hp_overhead_estimate(run);
    hp_notes_add(run, merge->costs, merge->clocks, &merge->import.readings);
}

static int write_tables(struct merge *merge, struct hp_error *err)
{
    errno = 0;
    if (hp_merged_file_write(merge->import.store, &merge->run) < 0)
        return hp_output_fail(merge->folder, errno ? errno : EIO, err);
    return 0;
}

static int check_spools(struct merge *merge, struct hp_error *err)
{
    bool failed = hp_spill_file_check(&merge->depot.spool, err) < 0 ||
                  hp_spill_file_check(&merge->flights.spool, err) < 0;
    return hp_allreduce_status(failed ? -1 : 0, err);
}

static int run_passes(struct merge *merge, struct hp_location *location, struct hp_error *err)
{
    struct hp_run *run = &merge->run;
    if (hp_import_run(&merge->import, location, &merge->progress, err) < 0)
        return -1;
    if (hp_is_root()) {
        hp_readings_fit_ticks(&merge->import.readings, run);
        list_builds(merge);
        name_functions(merge, location->folder);
    }
    hp_broadcast_run(run);
    add_up_costs(merge);
    if (scan_run(merge, HP_ANALYSES_BEFORE_CLOCKS, err) < 0)
        return -1;
    hp_broadcast_run(run);
    match(merge);
    if (check_spools(merge, err) < 0)
        return -1;
    align(merge);
    if (hp_is_root()) {
        place_ranks(merge);
        hp_side_place(run);
        hp_counters_gather(run);
        hp_match_explain_unfinished(run, merge->costs);
        summarise(merge, location);
        hp_gpu_identify(run);
    }
    hp_broadcast_run(run);
    if (check_spools(merge, err) < 0)
        return -1;
    hp_spill_file_deinit(&merge->flights.spool);
    if (scan_run(merge, HP_ANALYSES_AFTER_CLOCKS, err) < 0)
        return -1;
    if (hp_allreduce_status(analyse_waits(merge, err), err) < 0 || check_spools(merge, err) < 0)
        return -1;
    return hp_is_root() ? write_tables(merge, err) : 0;
}

int hp_passes_run(const struct hp_merge_request *request, struct hp_location *location,
                  const char *folder, struct hp_merged_file *store, struct hp_error *err)
{
    struct merge merge = {.request = request,
                          .folder = folder,
                          .flights = {.spool.fd = -1, .threads = request->threads}};
    hp_run_init(&merge.run);
    if (hp_is_root())
        hp_progress_init(&merge.progress, request->command);
    merge.import = (struct hp_import){.run = &merge.run, .store = store, .depot = &merge.depot};
    merge.trace = (struct hp_trace){.run = &merge.run,
                                    .blocks = hp_import_blocks(&merge.import),
                                    .gpu_chunks = hp_import_gpu_chunks(&merge.import)};
    int status = -1;
    if (hp_depot_init(&merge.depot, folder, hp_readers_count(location, request->threads), err) ==
            0 &&
        hp_allreduce_status(hp_spill_file_init(&merge.flights.spool, folder, err), err) == 0)
        status = run_passes(&merge, location, err);
    hp_progress_clear(&merge.progress);
    hp_align_destroy(merge.clocks, merge.run.hosts.count);
    hp_costs_destroy(merge.costs, merge.run.ranks.count);
    hp_import_deinit(&merge.import);
    hp_spill_file_deinit(&merge.flights.spool);
    hp_depot_deinit(&merge.depot);
    hp_run_deinit(&merge.run);
    return status;
}
