#include "analysis/diagnosis/totals_text.h"

#include "analysis/diagnosis/finding_text.h"
#include "analysis/profile/imbalance.h"
#include "analysis/system/endings.h"
#include "analysis/text/format.h"

#include <math.h>
#include <stdlib.h>

static const double MIN_PART_MENTIONED = 1.0 / 3; /* a second item's size, against the first's */
static const double MIN_WAIT = 0.1;               /* of the slow ranks' extra time */
static const double BALANCED_WITHIN = 0.1;        /* of the run */
static const double MIN_EXCESS_NS = 10e6;

enum {
    MAX_FINDINGS_NAMED = 3,
    MAX_SITES_NAMED = 2
};

static void add_extra_time(struct hp_strbuf *buffer, const struct hp_distribution *times)
{
    hp_strbuf_begin_sentence(buffer, hp_format_ranks(&times->slow).text);
    hp_strbuf_add(buffer, " %s %s more than the others ",
                  hp_verb_for_ranks(&times->slow, "spends", "spend on average"),
                  hp_format_time(times->extra_ns).text);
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
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank) {
            uint32_t site = sites->site_of_node[spent->node];
            if (site != HP_NONE && is_slow)
                means[site].slow_ns += (double)spent->self_ns / slow_count;
            else if (site != HP_NONE)
                means[site].others_ns += (double)spent->self_ns / other_count;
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
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
            if (sites->site_of_node[spent->node] == site)
                extra += (double)spent->self_ns;
        if (!hp_rank_set_has(slow, rank->rank) && extra >= (means.others_ns - means.slow_ns) / 4) {
            hp_rank_set_add(waiters, rank->rank, rank->rank);
            sum += extra;
        }
    }
    return sum / (double)hp_rank_set_size(waiters);
}

static void add_waiters(struct hp_strbuf *buffer, const struct hp_call_tree *tree,
                        const struct hp_distribution *work)
{
    struct hp_sites sites;
    hp_sites_init_mpi(&sites, tree);
    struct site_means *means = measure_sites(&sites, tree->query, &work->slow);
    struct hp_order order = {0};
    for (size_t s = 0; s < sites.all.count; s++)
        if (means[s].others_ns - means[s].slow_ns >= fmax(MIN_WAIT * work->extra_ns, 1))
            hp_order_add(&order, s, llround(means[s].others_ns - means[s].slow_ns), 0);
    hp_order_sort(&order);
    if (sites.all.count && !order.count)
        hp_strbuf_begin_sentence(buffer,
                                 "No MPI call takes correspondingly longer on the other ranks.");
    for (size_t i = 0; i < HP_MIN(order.count, MAX_SITES_NAMED); i++) {
        if ((double)order.items[i].weight < MIN_PART_MENTIONED * (double)order.items[0].weight)
            break;
        size_t s = order.items[i].index;
        struct hp_rank_set waiters = {0};
        double extra = find_waiters(&waiters, tree->query, &work->slow, &sites, s, means[s]);
        hp_strbuf_begin_sentence(buffer, hp_format_ranks(&waiters).text);
        hp_strbuf_add(buffer, " %s %s more",
                      hp_verb_for_ranks(&waiters, "spends", "spend on average"),
                      hp_format_time(extra).text);
        if (i == 0)
            hp_strbuf_add(buffer, " than %s", hp_format_ranks(&work->slow).text);
        hp_strbuf_add(buffer, " in ");
        hp_strbuf_add_owned(buffer, hp_site_describe(&sites.all.items[s], tree));
        hp_strbuf_add(buffer, ".");
        hp_rank_set_deinit(&waiters);
    }
    free(order.items);
    free(means);
    hp_sites_deinit(&sites);
}

static void add_slow_functions(struct hp_strbuf *buffer, const struct hp_imbalance *imbalance,
                               const struct hp_call_tree *tree)
{
    const struct hp_imbalance_row *rows = imbalance->rows;
    for (size_t i = 0; i < HP_MIN(imbalance->count, MAX_FINDINGS_NAMED) && rows[i].finding; i++) {
        if (rows[i].own_ns < MIN_PART_MENTIONED * rows[0].own_ns)
            continue;
        add_extra_time(buffer, &rows[i].work);
        hp_describe_location(buffer, tree, rows[i].function, HP_NONE);
        if (i == 0 && rows[i].caller != HP_NONE) {
            hp_strbuf_add(buffer, ", called from ");
            hp_strbuf_add_function(buffer, tree, rows[i].caller);
        }
        hp_strbuf_add(buffer, ".");
        if (i == 0)
            add_waiters(buffer, tree, &rows[i].work);
    }
}

static void add_hottest(struct hp_strbuf *buffer, const struct hp_call_tree *tree)
{
    struct hp_order order = hp_call_tree_by_self(tree);
    if (order.count && tree->total_ns > 0) {
        hp_strbuf_begin_sentence(buffer, "The largest share of the time, ");
        hp_strbuf_add(buffer, "%.0f%%, is spent ",
                      100.0 * (double)order.items[0].weight / (double)tree->total_ns);
        hp_describe_location(buffer, tree, (uint32_t)order.items[0].index, HP_NONE);
        hp_strbuf_add(buffer, ".");
    }
    free(order.items);
}

/* Without a finding the ranks may still differ, by too little in each function to tell where. */
static void add_balance(struct hp_strbuf *buffer, const struct hp_imbalance *imbalance,
                        const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct hp_order times = {0};
    for (size_t r = 0; r < query->run.ranks.count; r++)
        hp_order_add(&times, r,
                     query->run.ranks.items[r].compute_ns + query->run.ranks.items[r].off_cpu_ns,
                     0);
    struct hp_distribution busy;
    hp_distribution_init(&busy, query, &times);
    double excess = hp_distribution_excess(&busy);
    if (!busy.slow.count || excess < fmax(BALANCED_WITHIN * imbalance->active_ns, MIN_EXCESS_NS)) {
        hp_strbuf_begin_sentence(buffer, "The load is balanced:");
        hp_strbuf_add(buffer, " no rank spends more than %s over the mean of %s outside MPI.",
                      hp_format_time(excess).text, hp_format_time(busy.mean_ns).text);
        add_hottest(buffer, tree);
    } else {
        add_extra_time(buffer, &busy);
        hp_strbuf_add(buffer, "outside MPI, but no one function stands out from sampling noise; a "
                              "longer run or a higher --sample-rate would tell more.");
        add_waiters(buffer, tree, &busy);
    }
    hp_distribution_deinit(&busy);
    free(times.items);
}

static char *describe(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree)
{
    struct hp_strbuf buffer = {0};
    if (imbalance->count && !hp_summary(tree->query)->complete && !hp_query_is_running(tree->query))
        hp_strbuf_add(&buffer, "This covers only what was recorded of an incomplete run.");
    size_t ranks = tree->query->run.ranks.count;
    if (imbalance->count && (int64_t)ranks < hp_summary(tree->query)->world_size) {
        hp_strbuf_begin_sentence(&buffer, "This covers only ");
        hp_strbuf_add(&buffer, "%s of the job's %s.", hp_format_number(ranks).text,
                      hp_format_count((uint64_t)hp_summary(tree->query)->world_size, "rank").text);
    }
    if (!imbalance->count) {
        hp_strbuf_add(&buffer, "No time was recorded, so there is nothing to compare.");
    } else if (tree->query->run.ranks.count == 1) {
        hp_strbuf_begin_sentence(&buffer, "With one rank there is no balance to judge.");
        add_hottest(&buffer, tree);
    } else if (tree->query->has_unseen_mpi) {
        hp_strbuf_begin_sentence(&buffer, HP_NOTE_UNSEEN_MPI);
    } else if (hp_waits_are_unseen(tree->query)) {
        hp_strbuf_begin_sentence(
            &buffer, "No MPI call was recorded between the start and the end, so waiting "
                     "cannot be told from work; compare the ranks by function.");
    } else if (imbalance->rows[0].finding) {
        add_slow_functions(&buffer, imbalance, tree);
    } else {
        add_balance(&buffer, imbalance, tree);
    }
    return hp_strbuf_take(&buffer);
}

char *hp_describe_totals(const struct hp_call_tree *tree)
{
    struct hp_imbalance imbalance;
    hp_imbalance_init(&imbalance, tree);
    char *text = describe(&imbalance, tree);
    hp_imbalance_deinit(&imbalance);
    return text;
}
