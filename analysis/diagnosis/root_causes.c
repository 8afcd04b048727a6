/* The merge has charged each wait to the ranks and call paths that caused it: the delay costs of
 * Boehme et al. Here the phase that holds most of those costs is taken out, with all that lies
 * below its function on any path, and so on for what is left. File calls, work on a GPU and time
 * off the CPU need other remedies than code does, and are searched apart. */
#include "analysis/diagnosis/root_causes.h"

#include <math.h>
#include <stdlib.h>

static const double MAJORITY = 0.75; /* of a cause's cost */
/* See hp_phase_find. Where all ranks are late in turn, their totals do not show the contrast. */
static const double MIN_CONTRAST = 0.2, UNKNOWN_CONTRAST = 0.5;

/* Rows are searched class by class. Any other class is a function. */
#define OF_CODE (HP_NONE - 1)
#define OF_DISPATCHER (HP_NONE - 2)
#define OF_FILES (HP_NONE - 3)

struct collector {
    struct hp_phase_finder *finder;
    const struct hp_query *query;
    const uint32_t *sites;
    bool shares_cores;
    uint8_t *categories;                     /* by function */
    bool *waits_for_lock, *waits_for_target; /* by node */
    uint32_t *classes;                       /* by row of `causes`; HP_NONE once it is taken */
};

static uint8_t *find_categories(const struct hp_query *query)
{
    uint8_t *categories = hp_alloc(query->run.functions.count, sizeof *categories);
    for (uint32_t f = 0; f < query->run.functions.count; f++)
        categories[f] = (uint8_t)hp_time_category_of(query, f);
    return categories;
}

/* Time off the CPU that came with extra work is part of that if cores are shared. Otherwise the
 * thread slept or was blocked, which less code or fewer file calls would not fix. */
static uint32_t blamed_node(const struct collector *collector, const struct hp_cause_row *row)
{
    if (row->beside == HP_NONE)
        return row->node;
    uint8_t category = collector->categories[hp_node_function(collector->query, row->beside)];
    bool is_blocked = row->node == HP_NODE_OFF_CPU && !collector->shares_cores &&
                      (category == HP_TIME_IN_CODE || category == HP_TIME_IN_FILE_IO);
    return is_blocked ? row->node : row->beside;
}

/* ---- Time by rank --------------------------------------------------------------------------- */

struct hp_sums hp_busy_by_rank(const struct hp_query *query, uint32_t function)
{
    bool *is_within = function == HP_NONE ? NULL : hp_nodes_within(query, function);
    uint8_t *categories = find_categories(query);
    struct hp_sums busy = {0};
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        uint32_t own = hp_node_function(query, row->node);
        /* A wait for threads that had nothing to do is no work of its caller's. */
        if (is_within && own != function && hp_function_waits_for_threads(query, own))
            continue;
        if ((!is_within || is_within[row->node]) && categories[own] != HP_TIME_IN_TRANSFER)
            hp_sums_add(&busy, (uint64_t)row->rank, row->busy_ns);
    }
    /* Another thread's samples stand in those rows by their weights, which may exceed its time. */
    bool is_code = function != HP_NONE && hp_function_kind(query, function) == HP_FRAME_CODE;
    for (size_t i = 0; is_code && i < query->run.thread_cpu.count; i++) {
        int32_t rank = query->run.thread_cpu.items[i].rank;
        int64_t ns = 0;
        HP_FOR_EACH_PROFILE_ROW (spent, query,
                                 &query->run.ranks.items[hp_run_find_rank(&query->run, rank)])
            ns += is_within[spent->node] ? spent->self_ns : 0;
        hp_sums_add(&busy, (uint64_t)rank, HP_MIN(ns - hp_sums_get(&busy, (uint64_t)rank), 0));
    }
    free(categories);
    free(is_within);
    return busy;
}

struct hp_sums hp_work_of_ranks(const struct hp_query *query)
{
    uint8_t *categories = find_categories(query);
    struct hp_sums work = {0};
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        enum hp_time_category category = categories[hp_node_function(query, row->node)];
        if (category == HP_TIME_IN_CODE || category == HP_TIME_IN_FILE_IO ||
            category == HP_TIME_ON_GPU)
            hp_sums_add(&work, (uint64_t)row->rank, row->busy_ns);
    }
    free(categories);
    return work;
}

static void distribute(struct hp_distribution *distribution, const struct hp_query *query,
                       const struct hp_sums *by_rank)
{
    struct hp_order times = {0};
    for (size_t r = 0; r < query->run.ranks.count; r++)
        hp_order_add(&times, r, hp_sums_get(by_rank, (uint64_t)query->run.ranks.items[r].rank), 0);
    hp_distribution_init(distribution, query, &times);
    free(times.items);
}

double hp_root_cause_extra_ns(const struct hp_root_cause *cause, const struct hp_rank_set *ranks,
                              size_t rank_count)
{
    double sum = hp_sums_over(&cause->busy, ranks), count = (double)hp_rank_set_size(ranks);
    if (count == 0 || count >= (double)rank_count)
        return 0;
    double others = 0;
    for (size_t i = 0; i < cause->busy.list.count; i++)
        others += cause->busy.list.items[i].weight > 0 &&
                  !hp_rank_set_has(ranks, (int32_t)cause->busy.list.items[i].index);
    return sum / count - ((double)cause->busy.total - sum) / fmax(others, 1);
}

/* A large group would cause most of it by its size alone, so each of its ranks must also cause
 * twice as much as each other rank. */
bool hp_slow_ranks_caused_cost(const struct hp_root_cause *cause, size_t rank_count)
{
    const struct hp_rank_set *slow = &cause->distribution.slow;
    double cost = hp_sums_over(&cause->costs, slow), rest = (double)cause->costs.total - cost;
    double count = (double)hp_rank_set_size(slow);
    return count > 0 && cost >= MAJORITY * (cost + rest) &&
           cost * ((double)rank_count - count) >= 2 * rest * count;
}

/* By node, the part of the `late` ranks' time at and below it that the others lack. Along a chain
 * they lack none of it, but wait for all, so `delays` count too unless that is NULL. The caller
 * frees the result. */
static double *find_contrast(const struct hp_phase_finder *finder, const struct hp_rank_set *late,
                             const struct hp_costs *delays)
{
    const struct hp_query *query = finder->tree->query;
    size_t count = query->run.nodes.count;
    double *contrast = hp_alloc(count, sizeof *contrast), *others = hp_alloc(count, sizeof *others);
    double late_ranks = (double)hp_rank_set_size(late);
    double other_ranks = (double)query->run.ranks.count - late_ranks;
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        (hp_rank_set_has(late, row->rank) ? contrast : others)[row->node] += (double)row->busy_ns;
    }
    hp_phase_sum_upward(finder, contrast);
    hp_phase_sum_upward(finder, others);
    double *awaited = hp_alloc(count, sizeof *awaited); /* by the mean other rank */
    for (size_t i = 0; delays && i < delays->count; i++)
        awaited[delays->items[i].node] +=
            delays->items[i].ns / fmax(late_ranks + other_ranks - 1, 1);
    hp_phase_sum_upward(finder, awaited);
    for (size_t n = 0; n < count; n++) {
        if (other_ranks <= 0 || contrast[n] <= 0) {
            contrast[n] = UNKNOWN_CONTRAST;
            continue;
        }
        double of_totals = 1 - others[n] / other_ranks * late_ranks / contrast[n];
        double of_delays = fmin(awaited[n] / contrast[n], UNKNOWN_CONTRAST);
        contrast[n] = fmax(fmax(of_totals, of_delays), MIN_CONTRAST);
    }
    free(awaited);
    free(others);
    return contrast;
}

/* ---- From delay costs ----------------------------------------------------------------------- */

/* By node, whether that pattern is most of the waiting there. The caller frees the result. */
static bool *find_sites_of(const struct hp_query *query, enum hp_pattern pattern)
{
    bool *is_site = hp_alloc(query->run.nodes.count, sizeof *is_site);
    int64_t *lead_ns = hp_alloc(query->run.nodes.count, sizeof *lead_ns);
    for (size_t i = 0; i < query->run.wait_results.wait_sums.count; i++) {
        const struct hp_wait_sum_row *row = &query->run.wait_results.wait_sums.items[i];
        lead_ns[row->node] += row->pattern == pattern ? row->wait_ns : -row->wait_ns;
        is_site[row->node] = lead_ns[row->node] > 0;
    }
    free(lead_ns);
    return is_site;
}

static void classify_rows(struct collector *collector, const struct hp_dispatcher *dispatcher)
{
    const struct hp_query *query = collector->query;
    const struct hp_wait_results *results = &query->run.wait_results;
    for (size_t i = 0; i < results->causes.count; i++) {
        const struct hp_cause_row *row = &results->causes.items[i];
        uint32_t function = hp_node_function(query, blamed_node(collector, row));
        enum hp_time_category category = collector->categories[function];
        if (category == HP_TIME_IN_TRANSFER)
            collector->classes[i] = HP_NONE;
        else if (dispatcher->rank >= 0 && dispatcher->waits_at[row->site] &&
                 row->rank != dispatcher->rank)
            collector->classes[i] = category == HP_TIME_OFF_CPU ? HP_NONE : OF_DISPATCHER;
        else if (hp_function_waits_for_threads(query, function))
            collector->classes[i] = collector->shares_cores ? HP_NONE : function;
        else if (category == HP_TIME_IN_FILE_IO)
            collector->classes[i] = OF_FILES;
        else if (category == HP_TIME_IN_CODE || category == HP_TIME_IN_OTHER_CALL)
            collector->classes[i] = OF_CODE;
        else
            collector->classes[i] = function;
    }
}

/* The class that costs the most, and that cost. */
static struct hp_order_entry costliest_class(const struct collector *collector)
{
    const struct hp_wait_results *results = &collector->query->run.wait_results;
    struct hp_sums by_class = {0};
    for (size_t i = 0; i < results->causes.count; i++)
        if (collector->classes[i] != HP_NONE)
            hp_sums_add(&by_class, collector->classes[i], results->causes.items[i].cost_ns);
    struct hp_order_entry top = hp_sums_top(&by_class);
    hp_sums_deinit(&by_class);
    return top;
}

static bool is_mostly_file_io(const struct collector *collector, uint32_t function)
{
    const struct hp_query *query = collector->query;
    bool *is_within = hp_nodes_within(query, function);
    int64_t lead_ns = 0;
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        bool is_file_io =
            collector->categories[hp_node_function(query, row->node)] == HP_TIME_IN_FILE_IO;
        if (is_within[row->node] && row->node != HP_NODE_OFF_CPU)
            lead_ns += is_file_io ? row->busy_ns : -row->busy_ns;
    }
    free(is_within);
    return lead_ns > 0;
}

/* Writing a file takes several calls, and one remedy covers them. So the costliest call gives way
 * to a caller that holds the others too, and does little else. */
static uint32_t widen_to_file_calls(const struct collector *collector, const struct hp_costs *costs,
                                    uint32_t call, double total_ns)
{
    const struct hp_query *query = collector->query;
    for (uint32_t node = call;
         node != HP_NONE && is_mostly_file_io(collector, hp_node_function(query, node));
         node = hp_node_parent(query, node))
        if (hp_costs_within(query, costs, node) >= MAJORITY * total_ns)
            return node;
    return call;
}

static uint32_t find_node(const struct collector *collector, uint32_t class)
{
    const struct hp_wait_results *results = &collector->query->run.wait_results;
    struct hp_costs costs = {0};
    struct hp_sums by_rank = {0}, by_node = {0};
    for (size_t i = 0; i < results->causes.count; i++) {
        const struct hp_cause_row *row = &results->causes.items[i];
        if (collector->classes[i] != class)
            continue;
        *HP_PUSH(costs) = (struct hp_cost){.ns = (double)row->cost_ns,
                                           .samples = (double)row->samples,
                                           .node = blamed_node(collector, row),
                                           .rank = row->rank};
        hp_sums_add(&by_rank, (uint64_t)row->rank, row->cost_ns);
        hp_sums_add(&by_node, blamed_node(collector, row), row->cost_ns);
    }
    uint32_t node = (uint32_t)hp_sums_top(&by_node).index;
    if (class == OF_FILES)
        node = widen_to_file_calls(collector, &costs, node, (double)by_node.total);
    if (class == OF_CODE || class == OF_DISPATCHER) {
        struct hp_rank_set late = hp_sums_leading_ranks(&by_rank);
        double *contrast = find_contrast(collector->finder, &late, &costs);
        uint32_t phase = hp_phase_find(collector->finder, &costs, contrast);
        node = phase == HP_NONE ? node : phase;
        free(contrast);
        hp_rank_set_deinit(&late);
    }
    hp_sums_deinit(&by_rank);
    hp_sums_deinit(&by_node);
    free(costs.items);
    return node;
}

static void add_row(struct hp_root_cause *cause, const struct collector *collector,
                    const struct hp_cause_row *row)
{
    bool is_beside = blamed_node(collector, row) != row->node;
    cause->cost_ns += row->cost_ns;
    cause->path_cost_ns +=
        hp_node_is_on_path(collector->finder, blamed_node(collector, row), cause->node)
            ? row->cost_ns
            : 0;
    cause->indirect_ns += row->indirect_ns;
    cause->off_cpu_ns += is_beside ? row->cost_ns : 0;
    if (collector->waits_for_lock[row->site])
        hp_sums_add(&cause->lock_costs, (uint64_t)row->rank, row->cost_ns);
    cause->target_cost_ns += collector->waits_for_target[row->site] ? row->cost_ns : 0;
    cause->measured_ns +=
        hp_frame_is_call(hp_node_kind(collector->query, blamed_node(collector, row))) ? row->cost_ns
                                                                                      : 0;
    cause->samples += (double)row->samples;
    hp_sums_add(&cause->costs, (uint64_t)row->rank, is_beside ? 0 : row->cost_ns);
    hp_sums_add(&cause->sites, collector->sites[row->site], row->cost_ns);
    hp_sums_add(&cause->leaves, hp_node_function(collector->query, blamed_node(collector, row)),
                row->cost_ns)
        ->tie += (int64_t)row->samples;
}

/* Whether the function also runs within a known phase. */
static bool serves_known_phase(const struct hp_root_causes *causes, const struct hp_query *query,
                               uint32_t function)
{
    for (uint32_t n = 0; n < query->run.nodes.count; n++)
        for (size_t i = 0; hp_node_function(query, n) == function && i < causes->count; i++)
            if (!causes->items[i].is_of_dispatcher &&
                hp_node_is_within(query, n, causes->items[i].function))
                return true;
    return false;
}

static struct hp_root_cause take_cause(struct collector *collector,
                                       const struct hp_root_causes *causes, uint32_t class)
{
    const struct hp_query *query = collector->query;
    struct hp_root_cause cause = {.node = find_node(collector, class),
                                  .is_of_dispatcher = class == OF_DISPATCHER};
    while (class == OF_CODE && hp_node_parent(query, cause.node) != HP_NONE &&
           serves_known_phase(causes, query, hp_node_function(query, cause.node)))
        cause.node = hp_node_parent(query, cause.node);
    cause.function = hp_node_function(query, cause.node);
    cause.category = class == OF_FILES ? HP_TIME_IN_FILE_IO : collector->categories[cause.function];
    bool *is_within = hp_nodes_within(query, cause.function);
    for (size_t i = 0; i < query->run.wait_results.causes.count; i++) {
        const struct hp_cause_row *row = &query->run.wait_results.causes.items[i];
        if (collector->classes[i] == class &&
            (is_within[blamed_node(collector, row)] || class == OF_DISPATCHER)) {
            add_row(&cause, collector, row);
            collector->classes[i] = HP_NONE;
        }
    }
    free(is_within);
    return cause;
}

static void root_cause_deinit(struct hp_root_cause *cause)
{
    hp_sums_deinit(&cause->costs);
    hp_sums_deinit(&cause->lock_costs);
    hp_sums_deinit(&cause->sites);
    hp_sums_deinit(&cause->leaves);
    hp_sums_deinit(&cause->busy);
    hp_distribution_deinit(&cause->distribution);
}

static void keep_cause(struct hp_root_causes *causes, const struct hp_query *query,
                       struct hp_root_cause cause)
{
    cause.busy = hp_busy_by_rank(query, cause.function);
    distribute(&cause.distribution, query, &cause.busy);
    *HP_PUSH(*causes) = cause;
}

/* Whether the time of a phase at that node would include that of a known one. */
static bool includes_known_phase(const struct hp_root_causes *causes, const struct hp_query *query,
                                 uint32_t node)
{
    for (size_t i = 0; i < causes->count; i++)
        if (!causes->items[i].is_of_dispatcher &&
            hp_node_is_within(query, causes->items[i].node, hp_node_function(query, node)))
            return true;
    return false;
}

void hp_root_causes_init(struct hp_root_causes *causes, struct hp_phase_finder *finder,
                         const uint32_t *sites, const struct hp_dispatcher *dispatcher,
                         bool shares_cores, int64_t min_ns, size_t limit)
{
    const struct hp_query *query = finder->tree->query;
    const struct hp_wait_results *results = &query->run.wait_results;
    struct collector collector = {.finder = finder,
                                  .query = query,
                                  .sites = sites,
                                  .shares_cores = shares_cores,
                                  .categories = find_categories(query),
                                  .waits_for_lock = find_sites_of(query, HP_WAIT_FOR_LOCK),
                                  .waits_for_target = find_sites_of(query, HP_WAIT_FOR_TARGET),
                                  .classes =
                                      hp_alloc(results->causes.count, sizeof *collector.classes)};
    *causes = (struct hp_root_causes){0};
    classify_rows(&collector, dispatcher);
    for (size_t tries = 0; causes->count < limit && tries < 2 * limit; tries++) {
        struct hp_order_entry class = costliest_class(&collector);
        if (class.weight < HP_MAX(min_ns, 1))
            break;
        struct hp_root_cause cause = take_cause(&collector, causes, (uint32_t) class.index);
        if (cause.cost_ns >= min_ns &&
            (class.index != OF_CODE || !includes_known_phase(causes, query, cause.node))) {
            if (!cause.is_of_dispatcher)
                hp_phase_pass_over_callers(finder, cause.node);
            keep_cause(causes, query, cause);
        } else {
            causes->rest_ns += cause.category == HP_TIME_OFF_CPU ? 0 : cause.cost_ns;
            root_cause_deinit(&cause);
        }
    }
    for (size_t i = 0; i < results->causes.count; i++)
        if (collector.classes[i] == OF_CODE)
            causes->rest_ns += results->causes.items[i].cost_ns;
    free(collector.categories);
    free(collector.waits_for_lock);
    free(collector.waits_for_target);
    free(collector.classes);
}

/* ---- From totals ---------------------------------------------------------------------------- */

/* The slow ranks' mean time in code less that of the others, node by node. */
static struct hp_costs compare_totals(const struct hp_query *query, const uint8_t *categories,
                                      const struct hp_rank_set *slow)
{
    struct hp_costs costs = {0};
    double slow_ranks = (double)hp_rank_set_size(slow);
    double other_ranks = (double)query->run.ranks.count - slow_ranks;
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        if (categories[hp_node_function(query, row->node)] != HP_TIME_IN_CODE)
            continue;
        bool is_slow = hp_rank_set_has(slow, row->rank);
        double ns = (double)row->busy_ns;
        *HP_PUSH(costs) =
            (struct hp_cost){.ns = is_slow ? ns / slow_ranks : -ns / other_ranks,
                             .samples = is_slow ? ns * hp_summary(query)->sample_rate / 1e9 : 0,
                             .node = row->node,
                             .rank = row->rank};
    }
    return costs;
}

static bool is_known(const struct hp_root_causes *causes, const struct hp_query *query,
                     uint32_t node)
{
    for (size_t i = 0; i < causes->count; i++)
        if (hp_phases_overlap(query, node, causes->items[i].node))
            return true;
    return false;
}

static void add_phase_of_totals(struct hp_root_causes *causes, const struct hp_phase_finder *finder,
                                const uint8_t *categories, const struct hp_rank_set *slow)
{
    const struct hp_query *query = finder->tree->query;
    struct hp_costs costs = compare_totals(query, categories, slow);
    double *contrast = find_contrast(finder, slow, NULL);
    uint32_t node = hp_phase_find(finder, &costs, contrast);
    if (node != HP_NONE && !is_known(causes, query, node)) {
        struct hp_root_cause cause = {.function = hp_node_function(query, node),
                                      .node = node,
                                      .category = HP_TIME_IN_CODE,
                                      .is_from_totals = true};
        bool *is_within = hp_nodes_within(query, cause.function);
        for (const struct hp_cost *cost = costs.items; cost < costs.items + costs.count; cost++) {
            if (!is_within[cost->node])
                continue;
            cause.samples += cost->samples;
            hp_sums_add(&cause.leaves, hp_node_function(query, cost->node), llround(cost->ns))
                ->tie += llround(cost->samples);
        }
        free(is_within);
        keep_cause(causes, query, cause);
    }
    free(contrast);
    free(costs.items);
}

void hp_root_causes_add_from_totals(struct hp_root_causes *causes,
                                    const struct hp_phase_finder *finder, double min_ns)
{
    const struct hp_query *query = finder->tree->query;
    uint8_t *categories = find_categories(query);
    struct hp_sums cpu = {0};
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        if (categories[hp_node_function(query, row->node)] == HP_TIME_IN_CODE)
            hp_sums_add(&cpu, (uint64_t)row->rank, row->busy_ns);
    }
    struct hp_distribution distribution;
    distribute(&distribution, query, &cpu);
    if (distribution.slow.count && hp_distribution_excess(&distribution) >= min_ns)
        add_phase_of_totals(causes, finder, categories, &distribution.slow);
    hp_distribution_deinit(&distribution);
    hp_sums_deinit(&cpu);
    free(categories);
}

void hp_root_causes_deinit(struct hp_root_causes *causes)
{
    for (size_t i = 0; i < causes->count; i++)
        root_cause_deinit(&causes->items[i]);
    free(causes->items);
}
