#include "merge/causes/causes.h"

#include "merge/causes/excess.h"
#include "merge/causes/helper_threads.h"
#include "merge/parallel/pool.h"
#include "merge/symbols/system.h"

#include <stdlib.h>

static const struct hp_part rank_parts[] = {HP_ARRAY_PART(struct hp_rank_causes, wait_sums),
                                            HP_ARRAY_PART(struct hp_rank_causes, helper_waits),
                                            HP_ARRAY_PART(struct hp_rank_causes, critical),
                                            HP_ARRAY_PART(struct hp_rank_causes, entries),
                                            HP_ARRAY_PART(struct hp_rank_causes, threads),
                                            HP_PART(struct hp_rank_causes, wait_periods),
                                            HP_PART(struct hp_rank_causes, is_damaged),
                                            {0}};

static void clear_results(struct hp_wait_results *results)
{
    results->scope.count = results->wait_sums.count = results->causes.count = 0;
    results->critical.count = results->replays.count = results->periods.count = 0;
    results->helper_waits.count = results->predictions.count = 0;
}

int64_t hp_thread_time(const struct hp_causes *causes, uint32_t thread, uint64_t ticks)
{
    const struct hp_run *run = causes->run;
    struct hp_time_cursor time =
        hp_time_cursor_of(run, &run->ranks.items[causes->rank_of_thread[thread]]);
    return hp_time_at(&time, ticks);
}

void hp_add_to_periods(const struct hp_causes *causes, int64_t periods[HP_WAIT_PERIODS],
                       int64_t begin_ns, int64_t end_ns, int64_t ns)
{
    double from = (double)(begin_ns - causes->begin_ns) * causes->periods_per_ns;
    double to = (double)(end_ns - causes->begin_ns) * causes->periods_per_ns;
    int first = HP_MIN((int)from, HP_WAIT_PERIODS - 1), last = HP_MIN((int)to, HP_WAIT_PERIODS - 1);
    struct hp_apportioner parts = {.total = ns, .whole = to - from};
    for (int period = first; period <= last; period++)
        periods[period] +=
            hp_apportion(&parts, period == first ? period + 1 - from : 1, period == last);
}

/* ---- What is analysed ----------------------------------------------------------------------- */

static bool is_main_or_communicates(const struct hp_causes *causes, uint32_t thread)
{
    const struct hp_thread_extent_row *extent = &causes->run->thread_extents.items[thread];
    return extent->has_events && (extent->communicates || hp_is_main_thread(causes, thread));
}

/* A rank is represented by its main thread, or without one by the first that communicates. The
 * analysed interval ends where the last of either kind does. */
static void add_rank(struct hp_causes *causes, uint32_t rank)
{
    const struct hp_rank_row *row = &causes->run->ranks.items[rank];
    int64_t to_ns = causes->scan->interval.to_ns;
    causes->representatives[rank] = HP_NONE;
    for (uint32_t i = (uint32_t)row->threads.first; i < row->threads.first + row->threads.count;
         i++) {
        if (causes->rank_of_thread[i] != rank || !is_main_or_communicates(causes, i))
            continue;
        if (causes->representatives[rank] == HP_NONE || hp_is_main_thread(causes, i))
            causes->representatives[rank] = i;
        int64_t end_ns = hp_thread_time(causes, i, causes->run->thread_extents.items[i].end);
        end_ns = HP_MIN(end_ns, to_ns);
        if (end_ns > causes->end_ns) {
            causes->end_ns = end_ns;
            causes->last_thread = i;
        }
    }
    int64_t last_ns = hp_events_end_early_at(causes->run, rank);
    causes->common_end_ns = HP_MIN(causes->common_end_ns, last_ns);
    causes->scope.cut_short += last_ns != INT64_MAX;
}

/* Time in memcpy or exp is blamed on the function of the program that called it. Nodes with
 * the same functions above them, which differ only in their lines, are blamed as one. */
static uint32_t *find_blamed_nodes(const struct hp_run *run)
{
    uint32_t *blamed = hp_alloc(run->nodes.count, sizeof *blamed);
    bool *has_program_frame = hp_alloc(run->nodes.count, sizeof *has_program_frame);
    struct hp_map first_nodes = {0};
    for (uint32_t n = 0; n < run->nodes.count; n++) {
        const struct hp_node_row *node = &run->nodes.items[n];
        const struct hp_function_row *function = &run->functions.items[node->function];
        bool is_system = hp_function_is_system(hp_run_text(run, function->module),
                                               hp_run_text(run, function->name));
        bool has_parent = node->parent != HP_NONE;
        has_program_frame[n] = is_system ? has_parent && has_program_frame[node->parent]
                                         : has_parent || function->kind == HP_FRAME_CODE;
        if (is_system && has_program_frame[n]) {
            blamed[n] = blamed[node->parent];
            continue;
        }
        uint32_t caller = has_parent ? blamed[node->parent] : HP_NONE;
        uint64_t *first = hp_map_at(&first_nodes, hp_key_of(node->function, caller));
        if (!*first)
            *first = (uint64_t)n + 1;
        blamed[n] = (uint32_t)(*first - 1);
    }
    hp_map_deinit(&first_nodes);
    free(has_program_frame);
    return blamed;
}

/* ---- Before the scan ------------------------------------------------------------------------ */

/* For the whole run, the only excluded time before the analysed interval is MPI_Init. */
static void replay_whole_run(void *context)
{
    struct hp_causes *causes = context;
    const struct hp_run *run = causes->run;
    int64_t *excluded_ns = hp_alloc(run->threads.count, sizeof *excluded_ns);
    for (uint32_t i = 0; i < run->threads.count; i++) {
        const struct hp_thread_extent_row *extent = &run->thread_extents.items[i];
        if (extent->init_end)
            excluded_ns[i] =
                hp_overlap(hp_thread_time(causes, i, extent->init_begin),
                           hp_thread_time(causes, i, extent->init_end), 0, causes->begin_ns);
    }
    hp_replay_on_ideal_network(causes, excluded_ns);
    free(excluded_ns);
}

static void destroy(struct hp_causes *causes)
{
    hp_free_items(causes->ranks, causes->run->ranks.count, sizeof *causes->ranks, rank_parts);
    hp_shuffle_deinit(&causes->weight_changes);
    hp_shuffle_deinit(&causes->wait_log);
    free(causes->rank_of_thread);
    free(causes->representatives);
    free(causes->roles);
    free(causes->blamed_nodes);
    free(causes->groups.items);
    free(causes->cost_periods);
    free(causes->is_helper);
    hp_replay_deinit(&causes->ideal);
    free(causes);
}

/* Takes `begin_ns` and `unmeasured` from the stored scope, and computes the rest again. */
static void *begin(struct hp_scan *scan)
{
    struct hp_run *run = scan->run;
    bool has_scope = run->wait_results.scope.count > 0;
    struct hp_wait_scope_row whole =
        has_scope ? *run->wait_results.scope.items : (struct hp_wait_scope_row){0};
    clear_results(&run->wait_results);
    if (!scan->with_waits || !has_scope)
        return NULL;

    int64_t begin_ns = HP_MAX(whole.begin_ns, scan->interval.from_ns);
    struct hp_causes *causes = hp_alloc(1, sizeof *causes);
    *causes = (struct hp_causes){.scan = scan,
                                 .run = run,
                                 .begin_ns = begin_ns,
                                 .end_ns = begin_ns,
                                 .common_end_ns = hp_time_clamp(scan->interval.to_ns),
                                 .rank_of_thread = hp_ranks_of_threads(run),
                                 .representatives =
                                     hp_alloc(run->ranks.count, sizeof *causes->representatives),
                                 .ranks = hp_alloc(run->ranks.count, sizeof *causes->ranks),
                                 .scope = {.begin_ns = begin_ns,
                                           .unmeasured = whole.unmeasured,
                                           .ranks = (uint32_t)run->ranks.count}};
    for (uint32_t rank = 0; rank < run->ranks.count; rank++)
        add_rank(causes, rank);
    if (causes->end_ns == causes->begin_ns) {
        destroy(causes);
        return NULL;
    }
    causes->scope.end_ns = causes->end_ns;
    causes->periods_per_ns = HP_WAIT_PERIODS / (double)(causes->end_ns - causes->begin_ns);
    causes->roles = hp_roles_of_nodes(run);
    causes->blamed_nodes = find_blamed_nodes(run);
    /* Only the root has the profile. */
    causes->is_helper = hp_is_root() ? hp_find_helper_threads(run, causes->roles)
                                     : hp_alloc(run->threads.count, sizeof *causes->is_helper);
    hp_broadcast(causes->is_helper, run->threads.count * sizeof *causes->is_helper);

    hp_shuffle_init(&causes->weight_changes, &scan->spill_space, sizeof(struct hp_weight_change),
                    run->ranks.count);
    if (hp_is_root()) {
        hp_progress_show(scan->progress, "following chains of waits", 0, 1);
        causes->cost_periods = hp_alloc(run->ranks.count, sizeof *causes->cost_periods);
        /* The replay of an interval needs the scan's results. */
        if (scan->is_merge)
            hp_background_task_start(&causes->replay, scan->workers, replay_whole_run, causes);
        hp_propagate_delays(causes);
    }
    hp_shuffle_finish(&causes->weight_changes, HP_MOVE_TO_OWNER);
    hp_broadcast_array(&causes->groups, sizeof *causes->groups.items);
    return causes;
}

/* ---- After the scan ------------------------------------------------------------------------- */

static void replay_interval(struct hp_causes *causes)
{
    int64_t *excluded_ns = hp_alloc(causes->run->threads.count, sizeof *excluded_ns);
    for (size_t rank = 0; rank < causes->run->ranks.count; rank++) {
        const struct hp_rank_causes *results = &causes->ranks[rank];
        for (size_t i = 0; i < results->threads.count; i++)
            excluded_ns[results->threads.items[i].thread] =
                results->threads.items[i].excluded_before_ns;
    }
    hp_replay_on_ideal_network(causes, excluded_ns);
    free(excluded_ns);
}

/* Divides a group's cost in proportion to its excesses. */
static void add_cause_rows(struct hp_run *run, const struct hp_delay_group *group,
                           struct hp_excesses *excesses)
{
    if (!excesses->count)
        *HP_PUSH(*excesses) =
            (struct hp_excess){.ns = 1, .node = HP_NODE_UNSAMPLED, .beside = HP_NONE};
    struct hp_apportioner costs = {.total = group->cost_ns};
    for (size_t i = 0; i < excesses->count; i++)
        costs.whole += excesses->items[i].ns;
    double indirect = (double)group->indirect_ns / (double)group->cost_ns;
    for (size_t i = 0; i < excesses->count; i++) {
        const struct hp_excess *excess = &excesses->items[i];
        int64_t cost_ns = hp_apportion(&costs, excess->ns, i + 1 == excesses->count);
        if (cost_ns)
            *HP_PUSH(run->wait_results.causes) =
                (struct hp_cause_row){.cost_ns = cost_ns,
                                      .indirect_ns = hp_time_round((double)cost_ns * indirect),
                                      .samples = excess->samples,
                                      .rank = run->ranks.items[group->rank].rank,
                                      .node = excess->node,
                                      .site = group->site,
                                      .beside = excess->beside};
    }
}

static void publish_causes(struct hp_causes *causes)
{
    struct hp_run *run = causes->run;
    HP_ARRAY(struct hp_profile_entry) entries = {0};
    HP_RESIZE(entries, 0);
    for (size_t rank = 0; rank < run->ranks.count; rank++)
        HP_APPEND(entries, causes->ranks[rank].entries.items, causes->ranks[rank].entries.count);
    hp_sort_profile_entries(entries.items, entries.count);

    size_t *starts = hp_alloc(causes->groups.count + 1, sizeof *starts);
    struct hp_radix by_rank = {0};
    for (size_t group = 0, at = 0; group < causes->groups.count; group++) {
        while (at < entries.count && entries.items[at].profile / 2 == group)
            at++;
        starts[group + 1] = at;
        const struct hp_delay_group *item = &causes->groups.items[group];
        *HP_PUSH(by_rank.all) =
            (struct hp_keyed){.key = (int64_t)hp_key_of(item->rank, item->site), .item = item};
    }
    hp_radix_sort(&by_rank);

    struct hp_excesses excesses = {0};
    for (size_t i = 0; i < by_rank.all.count; i++) {
        const struct hp_delay_group *group = by_rank.all.items[i].item;
        const size_t *start = &starts[group - causes->groups.items];
        hp_find_excesses(&excesses, entries.items + start[0], start[1] - start[0], causes);
        add_cause_rows(run, group, &excesses);
    }
    free(excesses.items);
    hp_radix_deinit(&by_rank);
    free(starts);
    free(entries.items);
}

static void publish_rank(struct hp_causes *causes, size_t rank)
{
    struct hp_wait_results *to = &causes->run->wait_results;
    const struct hp_rank_causes *results = &causes->ranks[rank];
    HP_APPEND(to->wait_sums, results->wait_sums.items, results->wait_sums.count);
    HP_APPEND(to->wait_sums, results->helper_waits.items, results->helper_waits.count);
    HP_APPEND(to->helper_waits, results->helper_waits.items, results->helper_waits.count);
    HP_APPEND(to->critical, results->critical.items, results->critical.count);
    for (uint32_t period = 0; period < HP_WAIT_PERIODS; period++) {
        struct hp_period_row row = {.wait_ns = results->wait_periods[period],
                                    .cost_ns = causes->cost_periods[rank][period],
                                    .rank = causes->run->ranks.items[rank].rank,
                                    .period = period};
        if (row.wait_ns || row.cost_ns)
            *HP_PUSH(to->periods) = row;
    }
    if (results->is_damaged)
        causes->is_damaged = true;
}

static int publish(void *state, struct hp_error *err)
{
    struct hp_causes *causes = state;
    struct hp_run *run = causes->run;
    hp_background_task_wait(&causes->replay);
    int status = hp_spill_space_check(&causes->scan->spill_space, err);
    if (status == 0)
        hp_gather_items(causes->ranks, run->ranks.count, sizeof *causes->ranks, rank_parts);
    if (status == 0 && hp_is_root()) {
        if (!causes->ideal.threads)
            replay_interval(causes);
        for (size_t rank = 0; rank < run->ranks.count; rank++)
            publish_rank(causes, rank);
        publish_causes(causes);
        hp_measure_efficiency(causes);
        *HP_PUSH(run->wait_results.scope) = causes->scope;
        if (causes->is_damaged)
            hp_run_note(run, "Some messages or waits in the merged file are damaged, and are left "
                             "out; merge the run again with hprof-merge.");
    }
    destroy(causes);
    return status;
}

const struct hp_analysis hp_causes_analysis = {
    .name = "causes",
    .needs_aligned_clocks = true,
    .begin = begin,
    .begin_rank = hp_intervals_begin_rank,
    .begin_thread = hp_intervals_begin_thread,
    .batch = hp_intervals_take_batch,
    .end_thread = hp_intervals_end_thread,
    .end_rank = hp_intervals_end_rank,
    .publish = publish,
};
