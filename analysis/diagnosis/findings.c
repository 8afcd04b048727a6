/* From delay costs to the findings of the verdict.
 *
 * The merge has charged each wait to the rank and function that caused it (the delay costs of
 * Boehme et al.). Here:
 *
 * 1. Those costs are summed by function. The most expensive function starts a root cause, and
 *    further functions that make the same ranks late join it.
 * 2. A root cause's saving is its cost divided by the number of ranks, since evenly spread work
 *    would shorten the run by the mean wait; but no more than the elapsed time less the mean
 *    useful time. One that saves enough becomes a finding.
 * 3. Findings are added for what keeps no rank waiting: imbalance that other delays mask,
 *    transfer, file I/O and uneven OpenMP threads. Five are kept, in the order of by_saving().
 *
 * For example, one of four ranks spends 2 s more in solve, so three ranks wait for 2 s each. The
 * cost is 6 s, and the saving 1.5 s. */
#include "analysis/diagnosis/findings.h"

#include "analysis/diagnosis/differences.h"
#include "analysis/mpi/wait_states.h"
#include "analysis/profile/distribution.h"
#include "analysis/profile/imbalance.h"
#include "analysis/system/host_diagnosis.h"
#include "analysis/system/openmp.h"
#include "analysis/text/format.h"
#include "analysis/text/layout.h"
#include "analysis/text/strbuf.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Root causes ---------------------------------------------------------------------------- */

enum {
    FUNCTIONS_PER_CAUSE = 3
};

/* One function that makes ranks late, or several that make the same ranks late. */
struct root_cause {
    struct {
        uint32_t function;
        double extra_ns; /* its mean time on the late ranks less that on the others */
    } functions[FUNCTIONS_PER_CAUSE];
    size_t function_count;
    size_t further_count; /* functions beyond those, as when code is made of many inlined ones */
    double further_extra_ns;
    uint32_t caller; /* of the first function, if most of its cost comes through one; or HP_NONE */
    struct hp_rank_set late;
    bool takes_turns; /* the ranks take turns, so their totals explain little of the cost */
    bool serial;      /* one rank alone runs the first function */
    int64_t cost_ns;
    int64_t indirect_ns;  /* the part of the cost that reached its waiters through other waits */
    int64_t off_cpu_ns;   /* the part of the cost that is off-CPU time that came with them */
    uint64_t samples;     /* behind the first function */
    struct hp_sums sites; /* cost by the node that stands for a call site */
};

struct root_causes {
    struct root_cause *items; /* by the cost of their first functions */
    size_t count, capacity;
    int64_t rest_ns; /* the cost of code and calls too small to be among them */
};

static const double MAJORITY = 0.75;         /* of a function's cost */
static const double MIN_FURTHER_COST = 0.04; /* a further function's cost, against the first's */
static const double MIN_STANDARD_DEVIATIONS = 1.5; /* less extra time may be sampling noise */
static const double MAX_OTHER_RANKS_PART = 0.02;   /* of a function that still counts as serial */

/* A function that may be a root cause: the waiting that it caused, and its own time. */
struct candidate {
    struct hp_sums costs;            /* by rank: the waiting that it caused */
    struct hp_sums own_costs;        /* the same, less off-CPU time that came with it */
    struct hp_sums busy;             /* by rank: its time, less waits */
    struct hp_sums sites, callers;   /* its cost by where others waited, and by its caller */
    int64_t indirect_ns, off_cpu_ns; /* as in struct root_cause */
    uint64_t samples;
    bool assigned; /* to a root cause */
};

static void collect_costs(struct candidate *candidates, struct hp_sums *order,
                          const struct hp_query *query, const uint32_t *sites)
{
    const struct hp_wait_results *all = &query->run.wait_results;
    for (size_t i = 0; i < all->causes.count; i++) {
        const struct hp_cause_row *row = &all->causes.items[i];
        uint32_t node = row->beside == HP_NONE ? row->node : row->beside;
        uint32_t function = hp_node_function(query, node);
        if (hp_time_category_of(query, function) == HP_TIME_IN_TRANSFER)
            continue;
        struct candidate *candidate = &candidates[function];
        hp_sums_add(order, function, row->cost_ns);
        hp_sums_add(&candidate->costs, (uint64_t)row->rank, row->cost_ns);
        hp_sums_add(&candidate->own_costs, (uint64_t)row->rank,
                    row->beside == HP_NONE ? row->cost_ns : 0);
        hp_sums_add(&candidate->sites, sites[row->site], row->cost_ns);
        hp_sums_add(&candidate->callers, hp_caller_of_node(query, node), row->cost_ns);
        candidate->indirect_ns += row->indirect_ns;
        candidate->off_cpu_ns += row->beside == HP_NONE ? 0 : row->cost_ns;
        candidate->samples += row->samples;
    }
    for (size_t i = 0; i < all->critical.count; i++) {
        const struct hp_critical_row *row = &all->critical.items[i];
        struct candidate *candidate = &candidates[hp_node_function(query, row->node)];
        if (candidate->costs.total)
            hp_sums_add(&candidate->busy, (uint64_t)row->rank, row->busy_ns);
    }
}

static double sum_over(const struct hp_sums *by_rank, const struct hp_rank_set *ranks)
{
    double sum = 0;
    for (size_t i = 0; i < by_rank->list.count; i++)
        if (hp_rank_set_has(ranks, (int32_t)by_rank->list.items[i].index))
            sum += (double)by_rank->list.items[i].weight;
    return sum;
}

static double extra_time_of(const struct candidate *candidate, const struct hp_rank_set *late,
                            size_t ranks)
{
    double sum = sum_over(&candidate->busy, late), count = (double)hp_rank_set_size(late);
    if (count == 0 || count >= (double)ranks)
        return 0;
    return sum / count - ((double)candidate->busy.total - sum) / ((double)ranks - count);
}

/* Whether the late ranks' extra time exceeds sampling noise, which falls with the root of the
 * samples. */
static bool extra_time_is_clear(const struct candidate *candidate, const struct hp_rank_set *late,
                                size_t ranks)
{
    double mean_ns = sum_over(&candidate->busy, late) / (double)hp_rank_set_size(late);
    return extra_time_of(candidate, late, ranks) * sqrt((double)candidate->samples) >
           MIN_STANDARD_DEVIATIONS * mean_ns;
}

/* Whether the `slow` ranks caused most of the cost. A large group would do so by its size alone, so
 * each of its ranks must also cause twice as much as each other rank. */
static bool caused_most_of_cost(const struct candidate *candidate, const struct hp_rank_set *slow,
                                size_t ranks)
{
    double cost = sum_over(&candidate->costs, slow), rest = (double)candidate->costs.total - cost;
    double count = (double)hp_rank_set_size(slow);
    return cost >= MAJORITY * (cost + rest) && cost * ((double)ranks - count) >= 2 * rest * count;
}

/* A wait is charged to the last rank alone, but all that are nearly as slow need fixing too. So
 * the late ranks are those whose total times stand out, if they also caused the cost. */
static void find_late(struct root_cause *cause, const struct candidate *candidate,
                      const struct hp_query *query)
{
    struct hp_order times = {0};
    for (size_t r = 0; r < query->run.ranks.count; r++)
        hp_order_add(&times, r,
                     hp_sums_get(&candidate->busy, (uint64_t)query->run.ranks.items[r].rank), 0);
    struct hp_distribution distribution;
    hp_distribution_init(&distribution, query, &times);
    if (caused_most_of_cost(candidate, &distribution.slow, query->run.ranks.count)) {
        cause->late = distribution.slow;
        distribution.slow = (struct hp_rank_set){0};
    } else {
        cause->late = hp_sums_leading_ranks(&candidate->own_costs);
    }
    double mean_cost_ns = (double)candidate->own_costs.total / (double)query->run.ranks.count;
    size_t count = hp_rank_set_size(&cause->late);
    cause->takes_turns = count == query->run.ranks.count ||
                         (count > 1 && hp_distribution_excess(&distribution) < mean_cost_ns / 2);
    cause->serial = count == 1 && candidate->busy.total > 0 &&
                    sum_over(&candidate->busy, &cause->late) >=
                        (1 - MAX_OTHER_RANKS_PART) * (double)candidate->busy.total;
    hp_distribution_deinit(&distribution);
    free(times.items);
}

static void add_function_to_cause(struct root_cause *cause, struct candidate *candidates,
                                  uint32_t function, size_t ranks)
{
    struct candidate *candidate = &candidates[function];
    double extra_ns = extra_time_of(candidate, &cause->late, ranks);
    if (cause->function_count < FUNCTIONS_PER_CAUSE) {
        cause->functions[cause->function_count].function = function;
        cause->functions[cause->function_count++].extra_ns = extra_ns;
    } else {
        cause->further_count++;
        cause->further_extra_ns += extra_ns;
    }
    cause->cost_ns += candidate->costs.total;
    cause->indirect_ns += candidate->indirect_ns;
    cause->off_cpu_ns += candidate->off_cpu_ns;
    for (size_t i = 0; i < candidate->sites.list.count; i++)
        hp_sums_add(&cause->sites, candidate->sites.list.items[i].index,
                    candidate->sites.list.items[i].weight);
    candidate->assigned = true;
}

static struct root_cause build_root_cause(struct candidate *candidates,
                                          const struct hp_order_entry *order, size_t count,
                                          const struct hp_query *query)
{
    const struct candidate *first = &candidates[order->index];
    struct hp_order_entry caller = hp_sums_top(&first->callers);
    struct root_cause cause = {.caller = HP_NONE, .samples = first->samples};
    if ((double)caller.weight >= MAJORITY * (double)first->costs.total)
        cause.caller = (uint32_t)caller.index;
    find_late(&cause, first, query);
    add_function_to_cause(&cause, candidates, (uint32_t)order->index, query->run.ranks.count);
    enum hp_time_category category = hp_time_category_of(query, order->index);
    if (cause.takes_turns || category == HP_TIME_OFF_CPU || category == HP_TIME_IN_OTHER_CALL)
        return cause;
    for (size_t i = 1;
         i < count && (double)order[i].weight >= MIN_FURTHER_COST * (double)order->weight; i++) {
        const struct candidate *candidate = &candidates[order[i].index];
        if (!candidate->assigned && hp_time_category_of(query, order[i].index) == category &&
            sum_over(&candidate->costs, &cause.late) >= MAJORITY * (double)order[i].weight &&
            (category == HP_TIME_IN_CODE
                 ? extra_time_is_clear(candidate, &cause.late, query->run.ranks.count)
                 : extra_time_of(candidate, &cause.late, query->run.ranks.count) > 0))
            add_function_to_cause(&cause, candidates, (uint32_t)order[i].index,
                                  query->run.ranks.count);
    }
    return cause;
}

/* `sites` is from hp_site_nodes. A function that costs under `min_ns` starts no root cause.
 * Transfer in MPI calls is left out. */
static void root_causes_init(struct root_causes *causes, const struct hp_query *query,
                             const uint32_t *sites, int64_t min_ns)
{
    struct candidate *candidates = hp_alloc(query->run.functions.count, sizeof *candidates);
    struct hp_sums by_function = {0};
    collect_costs(candidates, &by_function, query, sites);
    struct hp_order order = hp_sums_sorted(&by_function);
    *causes = (struct root_causes){0};
    for (size_t i = 0; i < order.count; i++) {
        struct hp_order_entry entry = order.items[i];
        struct candidate *candidate = &candidates[entry.index];
        if (!candidate->assigned && entry.weight >= min_ns) {
            struct root_cause cause =
                build_root_cause(candidates, &order.items[i], order.count - i, query);
            *HP_PUSH(*causes) = cause;
        } else if (!candidate->assigned && !hp_function_is_off_cpu(query, entry.index)) {
            causes->rest_ns += entry.weight;
        }
        hp_sums_deinit(&candidate->costs);
        hp_sums_deinit(&candidate->own_costs);
        hp_sums_deinit(&candidate->busy);
        hp_sums_deinit(&candidate->sites);
        hp_sums_deinit(&candidate->callers);
    }
    hp_sums_deinit(&by_function);
    free(order.items);
    free(candidates);
}

static void root_causes_deinit(struct root_causes *causes)
{
    for (size_t i = 0; i < causes->count; i++) {
        hp_rank_set_deinit(&causes->items[i].late);
        hp_sums_deinit(&causes->items[i].sites);
    }
    free(causes->items);
}

/* ---- A root cause in words ------------------------------------------------------------------ */

/* What the text of every finding about one run needs. */
struct verdict_context {
    const struct hp_call_tree *tree;
    const struct hp_host_diagnosis *hosts;
    const uint32_t *sites; /* from hp_site_nodes */
    struct hp_efficiency efficiency;
};

static const double MIN_PART_MENTIONED = 0.2; /* of a root cause's cost */

static bool is_unsampled(const struct hp_query *query, uint32_t function)
{
    return hp_function_kind(query, function) == HP_FRAME_LABEL &&
           strcmp(hp_function_name(query, function), HP_LABEL_UNSAMPLED) == 0;
}

static void add_location(struct hp_strbuf *buffer, const struct hp_call_tree *tree,
                         uint32_t function, uint32_t caller)
{
    if (hp_function_is_off_cpu(tree->query, function)) {
        hp_strbuf_add(buffer, "off the CPU (asleep, blocked or waiting for a core)");
    } else if (is_unsampled(tree->query, function)) {
        hp_strbuf_add(buffer, "in code that was not sampled");
    } else {
        bool on_gpu = hp_time_category_of(tree->query, function) == HP_TIME_ON_GPU;
        hp_strbuf_add(buffer, on_gpu ? "waiting for the GPU to run " : "in ");
        hp_strbuf_add_function(buffer, tree, function);
        if (caller != HP_NONE) {
            hp_strbuf_add(buffer, on_gpu ? " (launched from " : " (called from ");
            hp_strbuf_add_function(buffer, tree, caller);
            hp_strbuf_add(buffer, ")");
        }
    }
}

static void add_lateness(struct hp_strbuf *buffer, const struct hp_call_tree *tree,
                         const struct root_cause *cause)
{
    const struct hp_rank_set *late = &cause->late;
    hp_strbuf_begin_sentence(buffer, hp_format_ranks(late).text);
    if (cause->takes_turns)
        hp_strbuf_add(buffer, " take turns to be late, by time spent ");
    else if (cause->functions[0].extra_ns <= 0)
        hp_strbuf_add(buffer, " %s late at times, by time spent ",
                      hp_verb_for_ranks(late, "is", "are"));
    else
        hp_strbuf_add(buffer, cause->serial ? " alone %s %s " : " %s %s more than the others ",
                      hp_verb_for_ranks(late, "spends", "spend on average"),
                      hp_format_time(cause->functions[0].extra_ns).text);
    add_location(buffer, tree, cause->functions[0].function, cause->caller);
    for (size_t i = 1; i < cause->function_count; i++) {
        bool last = i + 1 == cause->function_count && !cause->further_count;
        hp_strbuf_add(buffer, ", %s%s more ", last ? "and " : "",
                      hp_format_time(cause->functions[i].extra_ns).text);
        add_location(buffer, tree, cause->functions[i].function, HP_NONE);
    }
    if (cause->further_count)
        hp_strbuf_add(buffer, ", and %s more in %s", hp_format_time(cause->further_extra_ns).text,
                      hp_format_count(cause->further_count, "other function").text);
    hp_strbuf_add(buffer, cause->takes_turns ? "; whole-run totals hide this." : ".");
}

/* Whether other causes account for much of the waiting at the cause's main call site. */
static bool shares_site(const struct verdict_context *context, const struct root_cause *cause)
{
    const struct hp_wait_results *results = &context->tree->query->run.wait_results;
    uint64_t node = hp_sums_top(&cause->sites).index;
    int64_t cost_ns = 0;
    for (size_t i = 0; i < results->causes.count; i++)
        if (context->sites[results->causes.items[i].site] == node)
            cost_ns += results->causes.items[i].cost_ns;
    return (double)hp_sums_top(&cause->sites).weight < MAJORITY * (double)cost_ns;
}

/* The ranks that a late rank sends to or receives from. The caller deinitialises the map. */
static struct hp_map peers_of_late_ranks(const struct hp_run *run, const struct root_cause *cause)
{
    struct hp_map peers = {0};
    for (size_t i = 0; i < run->pairs.count; i++) {
        const struct hp_pair *pair = &run->pairs.items[i];
        if (hp_rank_set_has(&cause->late, pair->src))
            hp_map_at(&peers, (uint64_t)pair->dst);
        if (hp_rank_set_has(&cause->late, pair->dst))
            hp_map_at(&peers, (uint64_t)pair->src);
    }
    return peers;
}

/* The other ranks' waits at the cause's main call site. With `peers`, waits for messages count only
 * on those ranks. */
static struct hp_sums sum_waits_by_rank(const struct verdict_context *context,
                                        const struct root_cause *cause, const struct hp_map *peers)
{
    const struct hp_wait_results *results = &context->tree->query->run.wait_results;
    uint64_t node = hp_sums_top(&cause->sites).index;
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < results->wait_sums.count && !cause->takes_turns; i++) {
        const struct hp_wait_sum_row *row = &results->wait_sums.items[i];
        bool is_for_message = row->pattern == HP_LATE_SENDER || row->pattern == HP_LATE_RECEIVER;
        if (peers && is_for_message && !hp_map_find(peers, (uint64_t)row->rank))
            continue;
        if (context->sites[row->node] == node && !hp_rank_set_has(&cause->late, row->rank))
            hp_sums_add(&by_rank, (uint64_t)row->rank, row->wait_ns);
    }
    return by_rank;
}

/* The sums of waits do not say for whom they were. So at a call site that has several causes, only
 * the late ranks' own peers are named, if any is known: an interval may hold none of the sends. */
static void add_waiters(struct hp_strbuf *buffer, const struct verdict_context *context,
                        const struct root_cause *cause)
{
    const struct hp_query *query = context->tree->query;
    uint32_t node = (uint32_t)hp_sums_top(&cause->sites).index;
    struct hp_map peers = peers_of_late_ranks(&query->run, cause);
    struct hp_sums by_rank =
        sum_waits_by_rank(context, cause, shares_site(context, cause) ? &peers : NULL);
    hp_map_deinit(&peers);
    if (!hp_sums_top(&by_rank).weight) {
        hp_sums_deinit(&by_rank);
        by_rank = sum_waits_by_rank(context, cause, NULL);
    }
    struct hp_rank_set waiters = hp_sums_leading_ranks(&by_rank);
    hp_strbuf_begin_sentence(buffer, waiters.count ? hp_format_ranks(&waiters).text : "The others");
    hp_strbuf_add(buffer, " %s in ", hp_verb_for_ranks(&waiters, "waits", "wait"));
    struct hp_site site = hp_site_of_node(query, node);
    hp_strbuf_add_owned(buffer, hp_site_describe(&site, context->tree));
    if ((double)hp_sums_top(&cause->sites).weight <
        (1 - MIN_PART_MENTIONED) * (double)cause->cost_ns)
        hp_strbuf_add(buffer, ", among other calls");
    if ((double)cause->indirect_ns >= MIN_PART_MENTIONED * (double)cause->cost_ns)
        hp_strbuf_add(buffer, "; %.0f%% of the cost is delay passed on from rank to rank",
                      100 * (double)cause->indirect_ns / (double)cause->cost_ns);
    hp_strbuf_add(buffer, ".");
    hp_rank_set_deinit(&waiters);
    hp_sums_deinit(&by_rank);
}

/* The host that has the cause's late ranks and is the likelier reason, or HP_NONE. */
static uint32_t host_at_fault(const struct verdict_context *context, const struct root_cause *cause)
{
    const struct hp_query *query = context->tree->query;
    enum hp_time_category category = hp_time_category_of(query, cause->functions[0].function);
    if (category != HP_TIME_IN_CODE && category != HP_TIME_OFF_CPU)
        return HP_NONE;
    enum hp_host_condition wanted =
        category == HP_TIME_IN_CODE ? HP_HOST_SLOW : HP_HOST_OVERSUBSCRIBED;
    uint32_t host = HP_NONE;
    HP_FOR_EACH_RANK (rank, query) {
        if (!hp_rank_set_has(&cause->late, rank->rank))
            continue;
        if (context->hosts[rank->host].condition != wanted)
            return HP_NONE;
        host = HP_MIN(host, rank->host);
    }
    return host;
}

static void add_host(struct hp_strbuf *buffer, const struct verdict_context *context, uint32_t host)
{
    const struct hp_host_diagnosis *diagnosis = &context->hosts[host];
    hp_strbuf_begin_sentence(buffer, "On host ");
    hp_strbuf_add_owned(buffer,
                        hp_text_fit(hp_hostname(context->tree->query, host), HP_NAME_WIDTH));
    if (diagnosis->condition == HP_HOST_OVERSUBSCRIBED)
        hp_strbuf_add(buffer, ", %s share %s.",
                      hp_format_count(diagnosis->fullest_ranks, "rank").text,
                      hp_format_count(diagnosis->fullest_cores, "core").text);
    else
        hp_strbuf_add(buffer,
                      " every main function takes about %.1f times as long as elsewhere, which "
                      "points to a slow host rather than to more work.",
                      diagnosis->ratio);
}

/* The caller frees the text. */
static char *describe_cause(const struct verdict_context *context, const struct root_cause *cause,
                            int64_t saving_ns)
{
    const struct hp_query *query = context->tree->query;
    uint32_t function = cause->functions[0].function;
    enum hp_time_category category = hp_time_category_of(query, function);
    uint32_t host = host_at_fault(context, cause);
    struct hp_strbuf buffer = {0};
    add_lateness(&buffer, context->tree, cause);
    if (host != HP_NONE)
        add_host(&buffer, context, host);
    if (hp_function_kind(query, function) == HP_FRAME_OPENMP)
        hp_strbuf_add(&buffer,
                      " No extra work of other threads explains this, so they were asleep, "
                      "blocked or waiting for a core.");
    if ((double)cause->off_cpu_ns >= MIN_PART_MENTIONED * (double)cause->cost_ns)
        hp_strbuf_add(
            &buffer,
            " Time off the CPU around this work (blocked, or waiting for a core) makes up "
            "%.0f%% of the delay.",
            100 * (double)cause->off_cpu_ns / (double)cause->cost_ns);
    add_waiters(&buffer, context, cause);
    bool is_idle =
        category == HP_TIME_OFF_CPU || hp_function_kind(query, function) == HP_FRAME_OPENMP;
    hp_strbuf_begin_sentence(&buffer, host != HP_NONE || is_idle ? "Fixing" : "Balancing");
    hp_strbuf_add(&buffer, " this would save up to %s of %s.",
                  hp_format_time((double)saving_ns).text,
                  hp_format_time((double)context->efficiency.elapsed_ns).text);
    if (category == HP_TIME_IN_CODE && cause->samples < HP_ENOUGH_SAMPLES)
        hp_strbuf_add(&buffer,
                      " There are too few samples (%s) to be sure of the function; run for longer "
                      "or raise --sample-rate.",
                      hp_format_number(cause->samples).text);
    return hp_strbuf_take(&buffer);
}

/* ---- Findings ------------------------------------------------------------------------------- */

/* Fractions of the elapsed time: to start a root cause, to print a finding, and to print one of
 * background noise. Any shared machine takes ranks off the CPU unevenly, and any program spends
 * some time in transfer, so those need more to be mentioned. */
static const double MIN_CAUSE_FRACTION = 0.01, MIN_FINDING_FRACTION = 0.03,
                    MIN_BACKGROUND_FRACTION = 0.1;
static const double MIN_SAVING_NS = 5e6;
/* Of the largest saving, for one with too few samples. */
static const double MIN_UNDERSAMPLED_FRACTION = 0.25;
/* Of a function's imbalance, which some finding must save to have explained it. */
static const double MIN_EXPLAINED_FRACTION = 0.25;
/* A run that was cut short gets findings only if the analysed time is at least this part of a
 * rank's mean time between MPI_Init and MPI_Finalize. */
static const double MIN_COVERAGE = 0.5;
static const double HEALTHY_EFFICIENCY = 0.85; /* parallel efficiency */
static const double SHARED_CORES_OFF_CPU_FRACTION =
    0.1; /* off the CPU, of most ranks' time outside MPI */

static const char SHARED_CORES_CAVEAT[] =
    " Cores seem to be shared, so much of this may be time spent waiting for a core.";

/* The findings so far. */
struct builder {
    struct verdict_context context;
    struct hp_findings *findings;
    const struct hp_query *query;
    bool cores_are_shared;
    size_t work_findings;         /* those about the program's own work */
    size_t undersampled_findings; /* those of them with too few samples */
    int64_t max_saving_ns;        /* of a finding about that work */
};

static bool waits_support_verdict(const struct hp_call_tree *tree, struct hp_efficiency *efficiency)
{
    const struct hp_query *query = tree->query;
    if (query->run.ranks.count < 2 || !hp_efficiency_of(query, efficiency) ||
        query->run.wait_results.replays.count != query->run.wait_results.scope.items->ranks)
        return false;
    const struct hp_wait_scope_row *scope = query->run.wait_results.scope.items;
    /* A wait for a rank that was not recorded would look like transfer, and the efficiency follows
     * one thread of each rank. */
    if ((int64_t)query->run.ranks.count < hp_summary(query)->world_size ||
        (scope->threaded && efficiency->parallel >= HEALTHY_EFFICIENCY))
        return false;
    double active_ns = (double)query->wall_ns, waited_ns = 0;
    for (size_t f = 0; f < query->run.functions.count; f++)
        if (hp_function_starts_or_ends_mpi(query, f))
            active_ns -= (double)tree->functions[f].self_ns / (double)query->run.ranks.count;
    if (scope->cut_short && (double)efficiency->elapsed_ns < MIN_COVERAGE * active_ns)
        return false;
    /* Where ranks wait in operations that cannot be measured, totals say more. */
    for (size_t i = 0; i < query->run.wait_results.wait_sums.count; i++)
        waited_ns += (double)query->run.wait_results.wait_sums.items[i].wait_ns /
                     (double)query->run.ranks.count;
    double imbalance_ns = (double)(efficiency->max_useful_ns - efficiency->mean_useful_ns);
    return !scope->unmeasured || waited_ns >= imbalance_ns / 2 ||
           imbalance_ns < MIN_FINDING_FRACTION * (double)efficiency->elapsed_ns;
}

static bool are_cores_shared(const struct hp_query *query, const struct hp_host_diagnosis *hosts)
{
    size_t waiting_for_cores = 0;
    HP_FOR_EACH_RANK (rank, query) {
        waiting_for_cores +=
            hosts[rank->host].condition == HP_HOST_OVERSUBSCRIBED ||
            (double)rank->off_cpu_ns >
                SHARED_CORES_OFF_CPU_FRACTION * (double)(rank->off_cpu_ns + rank->compute_ns);
    }
    return 2 * waiting_for_cores > query->run.ranks.count;
}

static bool saves_enough(const struct builder *builder, int64_t saving_ns, double part)
{
    return (double)saving_ns >=
           fmax(part * (double)builder->context.efficiency.elapsed_ns, MIN_SAVING_NS);
}

/* Balancing the work would shorten the run by the mean wait, cost / ranks. That is capped, because
 * the waits of idle threads can exceed what the run could gain. */
static int64_t saving_of(const struct builder *builder, int64_t cost_ns)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    return HP_MIN(cost_ns / (int64_t)builder->query->run.ranks.count,
                  efficiency->elapsed_ns - efficiency->mean_useful_ns);
}

static const char *kind_of(const struct root_cause *cause, enum hp_time_category category,
                           bool by_host)
{
    if (category == HP_TIME_OFF_CPU)
        return by_host ? "oversubscribed" : "off-cpu";
    if (by_host)
        return "slow host";
    if (category == HP_TIME_IN_FILE_IO)
        return "file I/O";
    if (category == HP_TIME_ON_GPU)
        return "gpu imbalance";
    return cause->takes_turns ? "moving imbalance" : cause->serial ? "serial section" : "imbalance";
}

static const char *view_of(const struct hp_query *query, uint32_t function, bool by_host)
{
    if (hp_time_category_of(query, function) == HP_TIME_IN_FILE_IO)
        return "io";
    if (hp_function_kind(query, function) != HP_FRAME_GPU)
        return by_host ? "hosts" : "causes";
    /* Copies and other work that is no kernel have a description in brackets for a name. */
    return hp_function_name(query, function)[0] == '[' ? "gpu-copies" : "gpu-kernels";
}

/* Returns false if its cost should count among the scattered small imbalances instead. */
static bool add_root_cause(struct builder *builder, const struct root_cause *cause)
{
    uint32_t function = cause->functions[0].function;
    enum hp_time_category category = hp_time_category_of(builder->query, function);
    /* An OpenMP wait is a cause of its own only where no thread worked meanwhile. */
    bool off_cpu = category == HP_TIME_OFF_CPU ||
                   hp_function_kind(builder->query, function) == HP_FRAME_OPENMP;
    int64_t saving_ns = saving_of(builder, cause->cost_ns);
    if (!saves_enough(builder, saving_ns, off_cpu ? MIN_BACKGROUND_FRACTION : MIN_FINDING_FRACTION))
        return off_cpu;
    bool is_undersampled = category == HP_TIME_IN_CODE && cause->samples < HP_ENOUGH_SAMPLES;
    if (is_undersampled &&
        (double)saving_ns < MIN_UNDERSAMPLED_FRACTION * (double)builder->max_saving_ns)
        return false;
    builder->max_saving_ns = HP_MAX(builder->max_saving_ns, off_cpu ? 0 : saving_ns);
    category = off_cpu ? HP_TIME_OFF_CPU : category;
    bool by_host = host_at_fault(&builder->context, cause) != HP_NONE;
    builder->work_findings += !off_cpu;
    builder->undersampled_findings += !off_cpu && is_undersampled;
    *HP_PUSH(builder->findings->list) =
        (struct hp_finding){.kind = kind_of(cause, category, by_host),
                            .view = view_of(builder->query, function, by_host),
                            .function = function,
                            .ranks = hp_rank_set_format(&cause->late, 0),
                            .saving_ns = saving_ns,
                            .text = describe_cause(&builder->context, cause, saving_ns),
                            .is_secondary = off_cpu && builder->cores_are_shared};
    return true;
}

static void add_root_causes(struct builder *builder)
{
    double min_ns = MIN_CAUSE_FRACTION * (double)builder->context.efficiency.elapsed_ns *
                    (double)builder->query->run.ranks.count;
    struct root_causes causes;
    root_causes_init(&causes, builder->query, builder->context.sites, llround(min_ns));
    int64_t rest_ns = causes.rest_ns;
    for (size_t i = 0; i < causes.count; i++)
        if (!add_root_cause(builder, &causes.items[i]))
            rest_ns += causes.items[i].cost_ns;
    root_causes_deinit(&causes);
    int64_t saving_ns = saving_of(builder, rest_ns);
    if (!saves_enough(builder, saving_ns, MIN_BACKGROUND_FRACTION))
        return;
    builder->work_findings++;
    *HP_PUSH(builder->findings->list) = (struct hp_finding){
        .kind = "scattered imbalance",
        .view = "causes",
        .function = HP_NONE,
        .saving_ns = saving_ns,
        .text = hp_format("Small imbalances in many functions keep ranks waiting. Balancing them "
                          "all would save up to %s of %s.",
                          hp_format_time((double)saving_ns).text,
                          hp_format_time((double)builder->context.efficiency.elapsed_ns).text)};
}

/* Whether the findings so far leave this function's extra time in the totals unexplained. */
static bool is_unexplained(const struct builder *builder, const struct hp_imbalance_row *row)
{
    for (size_t i = 0; i < builder->findings->list.count; i++)
        if (builder->findings->list.items[i].function == row->function)
            return false;
    return (double)builder->max_saving_ns < MIN_EXPLAINED_FRACTION * row->own_ns;
}

/* Waiting for cores can make a run any number of times longer than it would be, so an imbalance is
 * then also measured against the run without that time in MPI calls. */
static bool matters_when_unmasked(const struct builder *builder, double saving_ns)
{
    double ideal_ns = (double)builder->context.efficiency.ideal_ns;
    return saves_enough(builder, llround(saving_ns), MIN_FINDING_FRACTION) ||
           (builder->cores_are_shared &&
            saving_ns >= fmax(MIN_BACKGROUND_FRACTION * ideal_ns, MIN_SAVING_NS));
}

/* Extra work costs no waiting while the other ranks are held up for as long by something else, such
 * as a slow network or shared cores. It would once that is fixed. */
static void add_masked_imbalance(struct builder *builder)
{
    const struct hp_call_tree *tree = builder->context.tree;
    struct hp_imbalance imbalance;
    hp_imbalance_init(&imbalance, tree);
    const struct hp_imbalance_row *row = imbalance.rows;
    if (imbalance.count && row->finding && is_unexplained(builder, row) &&
        !hp_function_is_off_cpu(tree->query, row->function) &&
        matters_when_unmasked(builder, row->own_ns)) {
        struct hp_strbuf buffer = {0};
        hp_strbuf_begin_sentence(&buffer, hp_format_ranks(&row->work.slow).text);
        hp_strbuf_add(&buffer, " %s %s more than the others in ",
                      hp_verb_for_ranks(&row->work.slow, "spends", "spend on average"),
                      hp_format_time(row->work.extra_ns).text);
        hp_strbuf_add_function(&buffer, tree, row->function);
        hp_strbuf_add(&buffer,
                      ". Other delays mask this for now; without them, balancing it would save up "
                      "to %s.",
                      hp_format_time(row->own_ns).text);
        builder->work_findings++;
        *HP_PUSH(builder->findings->list) =
            (struct hp_finding){.kind = "masked imbalance",
                                .view = "imbalance",
                                .function = row->function,
                                .ranks = hp_rank_set_format(&row->work.slow, 0),
                                .saving_ns = llround(row->own_ns),
                                .text = hp_strbuf_take(&buffer)};
    }
    hp_imbalance_deinit(&imbalance);
}

/* The critical path's time in one category, by function. */
static struct hp_sums sum_critical_path(const struct hp_query *query,
                                        enum hp_time_category category)
{
    struct hp_sums path = {0};
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        uint32_t function = hp_node_function(query, row->node);
        if (hp_time_category_of(query, function) == category)
            hp_sums_add(&path, function, row->path_ns);
    }
    return path;
}

/* What some ranks have beyond this is an imbalance, and a finding of its own. */
static int64_t min_over_ranks(const struct hp_sums *by_rank, const struct hp_query *query)
{
    int64_t min_ns = INT64_MAX;
    HP_FOR_EACH_RANK (rank, query)
        min_ns = HP_MIN(min_ns, hp_sums_get(by_rank, (uint64_t)rank->rank));
    return min_ns;
}

static int64_t file_time_of_every_rank(const struct hp_query *query)
{
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        uint32_t function = hp_node_function(query, row->node);
        if (hp_time_category_of(query, function) == HP_TIME_IN_FILE_IO)
            hp_sums_add(&by_rank, (uint64_t)row->rank, row->busy_ns);
    }
    int64_t min_ns = min_over_ranks(&by_rank, query);
    hp_sums_deinit(&by_rank);
    return min_ns;
}

/* Transfer or file I/O, which all ranks pay for alike. */
static void add_cost_of_all_ranks(struct builder *builder, enum hp_time_category category)
{
    bool is_file_io = category == HP_TIME_IN_FILE_IO;
    struct hp_sums path = sum_critical_path(builder->query, category);
    struct hp_order_entry top = hp_sums_top(&path);
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    /* Without its transfers the path would take another course, which the replay knows. */
    int64_t saving_ns = is_file_io ? file_time_of_every_rank(builder->query)
                                   : efficiency->elapsed_ns - efficiency->ideal_ns;
    if (top.weight && saves_enough(builder, saving_ns, MIN_BACKGROUND_FRACTION)) {
        struct hp_strbuf buffer = {0};
        hp_strbuf_add(&buffer, "%s takes %s of the critical path's %s, with %s in ",
                      is_file_io ? "File I/O on all ranks"
                                 : "Communication itself, apart from waiting,",
                      hp_format_time((double)path.total).text,
                      hp_format_time((double)builder->context.efficiency.elapsed_ns).text,
                      hp_format_time((double)top.weight).text);
        hp_strbuf_add_function(&buffer, builder->context.tree, (uint32_t)top.index);
        hp_strbuf_add(&buffer, ".");
        hp_strbuf_add(&buffer,
                      is_file_io ? " No rank spends less than %s on it."
                                 : " An ideal network would save %s.",
                      hp_format_time((double)saving_ns).text);
        bool is_secondary = !is_file_io && builder->cores_are_shared;
        if (is_secondary)
            hp_strbuf_add(&buffer, "%s", SHARED_CORES_CAVEAT);
        *HP_PUSH(builder->findings->list) =
            (struct hp_finding){.kind = hp_time_category_name(category),
                                .view = is_file_io ? "io" : "critical-path",
                                .function = (uint32_t)top.index,
                                .saving_ns = saving_ns,
                                .text = hp_strbuf_take(&buffer),
                                .is_secondary = is_secondary};
    }
    hp_sums_deinit(&path);
}

/* Threads that are equally uneven on all ranks keep no rank waiting, and look like useful time. */
static void add_uneven_threads(struct builder *builder)
{
    const struct hp_query *query = builder->query;
    struct hp_thread_imbalance threads = hp_thread_imbalance_of(query);
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    int64_t saving_ns = HP_MIN(min_over_ranks(&threads.by_rank, query), efficiency->max_useful_ns);
    if (saves_enough(builder, saving_ns, MIN_BACKGROUND_FRACTION)) {
        struct hp_site site = hp_site_of_node(query, threads.worst_region);
        struct hp_strbuf buffer = {0};
        hp_strbuf_add(&buffer,
                      "On every rank OpenMP's threads wait for each other, most of all in ");
        hp_strbuf_add_owned(&buffer, hp_site_describe(&site, builder->context.tree));
        hp_strbuf_add(&buffer, ". Equal work for them would save up to %s of %s.",
                      hp_format_time((double)saving_ns).text,
                      hp_format_time((double)efficiency->elapsed_ns).text);
        if (builder->cores_are_shared)
            hp_strbuf_add(&buffer, "%s", SHARED_CORES_CAVEAT);
        builder->work_findings++;
        *HP_PUSH(builder->findings->list) =
            (struct hp_finding){.kind = "thread imbalance",
                                .view = "openmp",
                                .function = site.caller,
                                .saving_ns = saving_ns,
                                .text = hp_strbuf_take(&buffer),
                                .is_secondary = builder->cores_are_shared};
    }
    hp_sums_deinit(&threads.by_rank);
}

static void add_hottest(struct hp_strbuf *buffer, const struct builder *builder)
{
    const struct hp_query *query = builder->query;
    struct hp_sums path = {0};
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        uint32_t function = hp_node_function(query, row->node);
        enum hp_time_category category = hp_time_category_of(query, function);
        if (category != HP_TIME_OFF_CPU && category != HP_TIME_IN_TRANSFER)
            hp_sums_add(&path, function, row->path_ns);
    }
    struct hp_order_entry top = hp_sums_top(&path);
    if (saves_enough(builder, top.weight, MIN_FINDING_FRACTION) &&
        hp_function_kind(query, top.index) != HP_FRAME_LABEL) {
        hp_strbuf_begin_sentence(buffer, "To go faster, start with ");
        hp_strbuf_add_function(buffer, builder->context.tree, (uint32_t)top.index);
        hp_strbuf_add(buffer, ", which takes %s of %s.", hp_format_time((double)top.weight).text,
                      hp_format_time((double)builder->context.efficiency.elapsed_ns).text);
    }
    hp_sums_deinit(&path);
}

static char *write_headline(const struct builder *builder)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "Parallel efficiency %.0f%%", 100 * efficiency->parallel);
    if (!isnan(efficiency->load_balance))
        hp_strbuf_add(&buffer, " (load balance %.0f%%, communication %.0f%%)",
                      100 * efficiency->load_balance, 100 * efficiency->communication);
    hp_strbuf_add(&buffer, ".");
    if (!hp_summary(builder->query)->complete)
        hp_strbuf_begin_sentence(&buffer,
                                 "This covers only what was recorded of an incomplete run.");
    else if (builder->query->run.wait_results.scope.items->cut_short)
        hp_strbuf_begin_sentence(&buffer, "This covers only the part of the run that was traced.");
    else if (!builder->query->is_of_interval && hp_query_has_pauses(builder->query))
        hp_strbuf_begin_sentence(&buffer, "This covers only the time in which recording was on.");
    if (builder->findings->list.count && !builder->work_findings) {
        hp_strbuf_begin_sentence(&buffer, "No imbalance in the code keeps ranks waiting for long.");
    } else if (!builder->findings->list.count && efficiency->parallel < HEALTHY_EFFICIENCY &&
               MIN_BACKGROUND_FRACTION * (double)efficiency->elapsed_ns < MIN_SAVING_NS) {
        hp_strbuf_add(&buffer, " With only %s to go by, the run is too short to name a cause.",
                      hp_format_time((double)efficiency->elapsed_ns).text);
    } else if (!builder->findings->list.count) {
        bool healthy = efficiency->parallel >= HEALTHY_EFFICIENCY;
        hp_strbuf_begin_sentence(&buffer,
                                 healthy ? "The run is healthy: the work is balanced, and ranks "
                                           "seldom wait for each other."
                                         : "No one cause costs enough time to name.");
        add_hottest(&buffer, builder);
    }
    return hp_strbuf_take(&buffer);
}

static int by_saving(const void *left, const void *right)
{
    const struct hp_finding *a = left, *b = right;
    if (a->is_secondary != b->is_secondary)
        return a->is_secondary - b->is_secondary;
    return a->saving_ns != b->saving_ns ? HP_COMPARE(b->saving_ns, a->saving_ns)
                                        : HP_COMPARE(a->function, b->function);
}

static void keep_first(struct hp_findings *findings, size_t count)
{
    for (; findings->list.count > count; findings->list.count--) {
        free(findings->list.items[findings->list.count - 1].ranks);
        free(findings->list.items[findings->list.count - 1].text);
    }
}

bool hp_findings_init(struct hp_findings *findings, const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct builder builder = {.context.tree = tree, .findings = findings, .query = query};
    *findings = (struct hp_findings){0};
    if (!waits_support_verdict(tree, &builder.context.efficiency))
        return false;
    struct hp_host_diagnosis *hosts = hp_host_diagnoses_create(query);
    uint32_t *sites = hp_site_nodes(query);
    builder.context.hosts = hosts;
    builder.context.sites = sites;
    builder.cores_are_shared = are_cores_shared(query, hosts);
    add_root_causes(&builder);
    bool has_well_sampled_work = builder.work_findings > builder.undersampled_findings;
    if (!has_well_sampled_work)
        add_masked_imbalance(&builder);
    add_cost_of_all_ranks(&builder, HP_TIME_IN_TRANSFER);
    add_cost_of_all_ranks(&builder, HP_TIME_IN_FILE_IO);
    add_uneven_threads(&builder);
    hp_sort(findings->list.items, findings->list.count, sizeof *findings->list.items, by_saving);
    keep_first(findings, HP_MAX_FINDINGS);
    findings->headline = write_headline(&builder);
    hp_host_diagnoses_destroy(hosts, query);
    free(sites);
    return true;
}

void hp_findings_deinit(struct hp_findings *findings)
{
    keep_first(findings, 0);
    free(findings->list.items);
    free(findings->headline);
}
