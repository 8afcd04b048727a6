#include "analysis/diagnosis/totals_verdict.h"

#include "analysis/mpi/wait_states.h"
#include "analysis/profile/sites.h"
#include "analysis/text/layout.h"
#include "analysis/text/phrase.h"
#include "analysis/text/prose.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double WORTH_A_WORD = 1.0 / 3; /* a second item's size, against the first's */
static const double MIN_WAIT = 0.1;         /* of the slow ranks' lead */
static const double BALANCED_WITHIN = 0.1;  /* of the run */
static const double MIN_EXCESS_NS = 10e6;

enum {
    FINDINGS_TOLD = 3,
    SITES_TOLD = 2
};

static void add_name(struct hp_prose *prose, const struct hp_call_tree *tree, uint32_t function)
{
    char *label = hp_call_tree_label(tree, function);
    hp_prose_absorb(prose, hp_text_fit(label, HP_NAME_WIDTH));
    free(label);
}

static void add_place(struct hp_prose *prose, const struct hp_call_tree *tree, uint32_t function)
{
    if (hp_function_is_off_cpu(tree->query, function)) {
        hp_prose_add(prose, "off the CPU (asleep, blocked or waiting for a core)");
    } else if (hp_function_kind(tree->query, function) == HP_FRAME_LABEL &&
               strcmp(hp_function_name(tree->query, function), HP_LABEL_UNSAMPLED) == 0) {
        hp_prose_add(prose, "in code that was not sampled");
    } else {
        hp_prose_add(prose, "in ");
        add_name(prose, tree, function);
    }
}

static void add_lead(struct hp_prose *prose, const struct hp_spread *spread)
{
    hp_prose_begin(prose, hp_phrase_ranks(&spread->slow).text);
    hp_prose_add(prose, " %s %s more than the others ",
                 hp_phrase_verb(&spread->slow, "spends", "spend on average"),
                 hp_phrase_time(spread->lead_ns).text);
}

/* Mean time at each MPI call site, on the slow ranks and on the others. */
struct site_means {
    double slow_ns, others_ns;
};

static struct site_means *measure_sites(const struct hp_sites *sites, const struct hp_query *query,
                                        const struct hp_rank_set *slow)
{
    struct site_means *means = hp_alloc(sites->all.count, sizeof *means);
    double slow_count = (double)hp_rank_set_size(slow);
    double other_count = (double)query->run.ranks.count - slow_count;
    HP_FOR_EACH_RANK (rank, query) {
        bool is_slow = hp_rank_set_has(slow, rank->rank);
        HP_FOR_EACH_COST (cost, query, rank) {
            uint32_t site = sites->site_of_node[cost->node];
            if (site != HP_NONE && is_slow)
                means[site].slow_ns += (double)cost->self_ns / slow_count;
            else if (site != HP_NONE)
                means[site].others_ns += (double)cost->self_ns / other_count;
        }
    }
    return means;
}

/* Collects the ranks that hold the extra time at `site`, and returns their mean extra time. */
static double find_waiters(struct hp_rank_set *waiters, const struct hp_query *query,
                           const struct hp_rank_set *slow, const struct hp_sites *sites,
                           size_t site, struct site_means means)
{
    double sum = 0;
    HP_FOR_EACH_RANK (rank, query) {
        double extra = -means.slow_ns;
        HP_FOR_EACH_COST (cost, query, rank)
            if (sites->site_of_node[cost->node] == site)
                extra += (double)cost->self_ns;
        if (!hp_rank_set_has(slow, rank->rank) && extra >= (means.others_ns - means.slow_ns) / 4) {
            hp_rank_set_add(waiters, rank->rank, rank->rank);
            sum += extra;
        }
    }
    return sum / (double)hp_rank_set_size(waiters);
}

static void add_waiters(struct hp_prose *prose, const struct hp_call_tree *tree,
                        const struct hp_spread *work)
{
    struct hp_sites sites;
    hp_sites_init_mpi(&sites, tree);
    struct site_means *means = measure_sites(&sites, tree->query, &work->slow);
    struct hp_order order = {0};
    for (size_t s = 0; s < sites.all.count; s++)
        if (means[s].others_ns - means[s].slow_ns >= fmax(MIN_WAIT * work->lead_ns, 1))
            hp_order_add(&order, s, llround(means[s].others_ns - means[s].slow_ns), 0);
    hp_order_sort(&order);
    if (sites.all.count && !order.count)
        hp_prose_begin(prose, "No MPI call takes correspondingly longer on the other ranks.");
    for (size_t i = 0; i < HP_MIN(order.count, SITES_TOLD); i++) {
        if ((double)order.items[i].weight < WORTH_A_WORD * (double)order.items[0].weight)
            break;
        size_t s = order.items[i].index;
        struct hp_rank_set waiters = {0};
        double extra = find_waiters(&waiters, tree->query, &work->slow, &sites, s, means[s]);
        hp_prose_begin(prose, hp_phrase_ranks(&waiters).text);
        hp_prose_add(prose, " %s %s more", hp_phrase_verb(&waiters, "spends", "spend on average"),
                     hp_phrase_time(extra).text);
        if (i == 0)
            hp_prose_add(prose, " than %s", hp_phrase_ranks(&work->slow).text);
        hp_prose_add(prose, " in ");
        hp_prose_absorb(prose, hp_site_describe(&sites.all.items[s], tree));
        hp_prose_add(prose, ".");
        hp_rank_set_deinit(&waiters);
    }
    free(order.items);
    free(means);
    hp_sites_deinit(&sites);
}

static void add_findings(struct hp_prose *prose, const struct hp_imbalance *imbalance,
                         const struct hp_call_tree *tree)
{
    const struct hp_imbalance_row *rows = imbalance->rows;
    for (size_t i = 0; i < HP_MIN(imbalance->count, FINDINGS_TOLD) && rows[i].finding; i++) {
        if (rows[i].own_ns < WORTH_A_WORD * rows[0].own_ns)
            continue;
        add_lead(prose, &rows[i].work);
        add_place(prose, tree, rows[i].function);
        if (i == 0 && rows[i].caller != HP_NONE) {
            hp_prose_add(prose, ", called from ");
            add_name(prose, tree, rows[i].caller);
        }
        hp_prose_add(prose, ".");
        if (i == 0)
            add_waiters(prose, tree, &rows[i].work);
    }
}

static void add_hottest(struct hp_prose *prose, const struct hp_call_tree *tree)
{
    struct hp_order order = hp_call_tree_by_self(tree);
    if (order.count && tree->total_ns > 0) {
        hp_prose_begin(prose, "The largest share of the time, ");
        hp_prose_add(prose, "%.0f%%, is spent ",
                     100.0 * (double)order.items[0].weight / (double)tree->total_ns);
        add_place(prose, tree, (uint32_t)order.items[0].index);
        hp_prose_add(prose, ".");
    }
    free(order.items);
}

/* Without a finding the ranks may still differ, by too little in each function to tell where. */
static void add_balance(struct hp_prose *prose, const struct hp_imbalance *imbalance,
                        const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct hp_order times = {0};
    for (size_t r = 0; r < query->run.ranks.count; r++)
        hp_order_add(&times, r,
                     query->run.ranks.items[r].compute_ns + query->run.ranks.items[r].off_cpu_ns,
                     0);
    struct hp_spread busy;
    hp_spread_init(&busy, query, &times);
    double excess = hp_spread_excess(&busy);
    if (!busy.slow.count || excess < fmax(BALANCED_WITHIN * imbalance->active_ns, MIN_EXCESS_NS)) {
        hp_prose_begin(prose, "The load is balanced:");
        hp_prose_add(prose, " no rank spends more than %s over the mean of %s outside MPI.",
                     hp_phrase_time(excess).text, hp_phrase_time(busy.mean_ns).text);
        add_hottest(prose, tree);
    } else {
        add_lead(prose, &busy);
        hp_prose_add(prose, "outside MPI, but no one function stands out from sampling noise; a "
                            "longer run or a higher --sample-rate would tell more.");
        add_waiters(prose, tree, &busy);
    }
    hp_spread_deinit(&busy);
    free(times.items);
}

char *hp_verdict_describe(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree)
{
    struct hp_prose prose = {0};
    if (imbalance->count && !hp_summary(tree->query)->complete)
        hp_prose_add(&prose, "This covers only what was recorded of an incomplete run.");
    if (!imbalance->count) {
        hp_prose_add(&prose, "No time was recorded, so there is nothing to compare.");
    } else if (tree->query->run.ranks.count == 1) {
        hp_prose_begin(&prose, "With one rank there is no balance to judge.");
        add_hottest(&prose, tree);
    } else if (tree->query->has_unseen_mpi) {
        hp_prose_begin(&prose, HP_NOTE_UNSEEN_MPI);
    } else if (hp_waits_are_unseen(tree->query)) {
        hp_prose_begin(&prose, "No MPI call was recorded between the start and the end, so waiting "
                               "cannot be told from work; compare the ranks by function.");
    } else if (imbalance->rows[0].finding) {
        add_findings(&prose, imbalance, tree);
    } else {
        add_balance(&prose, imbalance, tree);
    }
    return hp_prose_take(&prose);
}
