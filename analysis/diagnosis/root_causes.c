#include "analysis/diagnosis/root_causes.h"

#include "analysis/profile/distribution.h"

#include <math.h>
#include <stdlib.h>

static const double MOST = 0.75;        /* of a function's cost */
static const double MIN_PARTNER = 0.04; /* a further function's cost, against the first's */
static const double CLEAR_DEVIATIONS = 1.5;
static const double NEXT_TO_NOTHING = 0.02;

/* All that is known about one function. */
struct file {
    struct hp_sums costs, busy; /* by rank */
    struct hp_sums own_costs;   /* the same without time off the CPU beside it */
    struct hp_sums sites, callers;
    int64_t indirect_ns, off_cpu_ns;
    uint64_t samples;
    bool told;
};

static void collect(struct file *files, struct hp_sums *order, const struct hp_query *query,
                    const uint32_t *sites)
{
    const struct hp_wait_results *all = &query->run.waiting;
    for (size_t i = 0; i < all->causes.count; i++) {
        const struct hp_cause_row *row = &all->causes.items[i];
        uint32_t node = row->beside == HP_NONE ? row->node : row->beside;
        uint32_t function = hp_node_function(query, node);
        if (hp_use_of(query, function) == HP_USE_TRANSFER)
            continue;
        struct file *file = &files[function];
        hp_sums_add(order, function, row->cost_ns);
        hp_sums_add(&file->costs, (uint64_t)row->rank, row->cost_ns);
        hp_sums_add(&file->own_costs, (uint64_t)row->rank,
                    row->beside == HP_NONE ? row->cost_ns : 0);
        hp_sums_add(&file->sites, sites[row->site], row->cost_ns);
        hp_sums_add(&file->callers, hp_caller_of_node(query, node), row->cost_ns);
        file->indirect_ns += row->indirect_ns;
        file->off_cpu_ns += row->beside == HP_NONE ? 0 : row->cost_ns;
        file->samples += row->samples;
    }
    for (size_t i = 0; i < all->critical.count; i++) {
        const struct hp_critical_row *row = &all->critical.items[i];
        struct file *file = &files[hp_node_function(query, row->node)];
        if (file->costs.total)
            hp_sums_add(&file->busy, (uint64_t)row->rank, row->busy_ns);
    }
}

static double sum_over(const struct hp_sums *by_rank, const struct hp_rank_set *ranks)
{
    double sum = 0;
    for (size_t i = 0; i < by_rank->sums.count; i++)
        if (hp_rank_set_has(ranks, (int32_t)by_rank->sums.items[i].index))
            sum += (double)by_rank->sums.items[i].weight;
    return sum;
}

static double lead_of(const struct file *file, const struct hp_rank_set *late, size_t ranks)
{
    double sum = sum_over(&file->busy, late), count = (double)hp_rank_set_size(late);
    if (count == 0 || count >= (double)ranks)
        return 0;
    return sum / count - ((double)file->busy.total - sum) / ((double)ranks - count);
}

/* By more than a count of samples varies, which is its root. */
static bool leads_clearly(const struct file *file, const struct hp_rank_set *late, size_t ranks)
{
    double mean_ns = sum_over(&file->busy, late) / (double)hp_rank_set_size(late);
    return lead_of(file, late, ranks) * sqrt((double)file->samples) > CLEAR_DEVIATIONS * mean_ns;
}

/* Many ranks cause most of the cost by their number alone, so each must also outweigh two others.
 */
static bool cause_the_cost(const struct file *file, const struct hp_rank_set *slow, size_t ranks)
{
    double cost = sum_over(&file->costs, slow), rest = (double)file->costs.total - cost;
    double count = (double)hp_rank_set_size(slow);
    return cost >= MOST * (cost + rest) && cost * ((double)ranks - count) >= 2 * rest * count;
}

/* A wait is charged to the last rank alone, but all that are nearly as slow need mending too. So
 * the late ranks are those that the totals single out, if these are the ones who caused the cost.
 */
static void find_late(struct hp_suspect *suspect, const struct file *file,
                      const struct hp_query *query)
{
    struct hp_order times = {0};
    for (size_t r = 0; r < query->run.ranks.count; r++)
        hp_order_add(&times, r, hp_sums_get(&file->busy, (uint64_t)query->run.ranks.items[r].rank),
                     0);
    struct hp_spread spread;
    hp_spread_init(&spread, query, &times);
    if (cause_the_cost(file, &spread.slow, query->run.ranks.count)) {
        suspect->late = spread.slow;
        spread.slow = (struct hp_rank_set){0};
    } else {
        suspect->late = hp_sums_leading_ranks(&file->own_costs);
    }
    double own_ns = (double)file->own_costs.total / (double)query->run.ranks.count;
    size_t count = hp_rank_set_size(&suspect->late);
    suspect->moves =
        count == query->run.ranks.count || (count > 1 && hp_spread_excess(&spread) < own_ns / 2);
    suspect->serial =
        count == 1 && file->busy.total > 0 &&
        sum_over(&file->busy, &suspect->late) >= (1 - NEXT_TO_NOTHING) * (double)file->busy.total;
    hp_spread_deinit(&spread);
    free(times.items);
}

static void add_part(struct hp_suspect *suspect, struct file *files, uint32_t function,
                     size_t ranks)
{
    struct file *file = &files[function];
    double lead_ns = lead_of(file, &suspect->late, ranks);
    if (suspect->part_count < HP_FUNCTIONS_PER_SUSPECT) {
        suspect->parts[suspect->part_count].function = function;
        suspect->parts[suspect->part_count++].lead_ns = lead_ns;
    } else {
        suspect->further_count++;
        suspect->further_lead_ns += lead_ns;
    }
    suspect->cost_ns += file->costs.total;
    suspect->indirect_ns += file->indirect_ns;
    suspect->off_cpu_ns += file->off_cpu_ns;
    for (size_t i = 0; i < file->sites.sums.count; i++)
        hp_sums_add(&suspect->sites, file->sites.sums.items[i].index,
                    file->sites.sums.items[i].weight);
    file->told = true;
}

static struct hp_suspect build(struct file *files, const struct hp_ranked *order, size_t count,
                               const struct hp_query *query)
{
    const struct file *first = &files[order->index];
    struct hp_ranked caller = hp_sums_top(&first->callers);
    struct hp_suspect suspect = {.caller = HP_NONE, .samples = first->samples};
    if ((double)caller.weight >= MOST * (double)first->costs.total)
        suspect.caller = (uint32_t)caller.index;
    find_late(&suspect, first, query);
    add_part(&suspect, files, (uint32_t)order->index, query->run.ranks.count);
    enum hp_use use = hp_use_of(query, order->index);
    if (suspect.moves || use == HP_USE_OFF_CPU || use == HP_USE_CALL)
        return suspect;
    for (size_t i = 1; i < count && (double)order[i].weight >= MIN_PARTNER * (double)order->weight;
         i++) {
        const struct file *file = &files[order[i].index];
        if (!file->told && hp_use_of(query, order[i].index) == use &&
            sum_over(&file->costs, &suspect.late) >= MOST * (double)order[i].weight &&
            (use == HP_USE_CODE ? leads_clearly(file, &suspect.late, query->run.ranks.count)
                                : lead_of(file, &suspect.late, query->run.ranks.count) > 0))
            add_part(&suspect, files, (uint32_t)order[i].index, query->run.ranks.count);
    }
    return suspect;
}

void hp_suspects_init(struct hp_suspects *suspects, const struct hp_query *query,
                      const uint32_t *sites, int64_t least_ns)
{
    struct file *files = hp_alloc(query->run.functions.count, sizeof *files);
    struct hp_sums tally = {0};
    collect(files, &tally, query, sites);
    struct hp_order order = hp_sums_sorted(&tally);
    *suspects = (struct hp_suspects){0};
    for (size_t i = 0; i < order.count; i++) {
        struct hp_ranked entry = order.items[i];
        struct file *file = &files[entry.index];
        if (!file->told && entry.weight >= least_ns) {
            struct hp_suspect suspect = build(files, &order.items[i], order.count - i, query);
            *HP_PUSH(*suspects) = suspect;
        } else if (!file->told && !hp_function_is_off_cpu(query, entry.index)) {
            suspects->rest_ns += entry.weight;
        }
        hp_sums_deinit(&file->costs);
        hp_sums_deinit(&file->own_costs);
        hp_sums_deinit(&file->busy);
        hp_sums_deinit(&file->sites);
        hp_sums_deinit(&file->callers);
    }
    hp_sums_deinit(&tally);
    free(order.items);
    free(files);
}

void hp_suspects_deinit(struct hp_suspects *suspects)
{
    for (size_t i = 0; i < suspects->count; i++) {
        hp_rank_set_deinit(&suspects->items[i].late);
        hp_sums_deinit(&suspects->items[i].sites);
    }
    free(suspects->items);
}
