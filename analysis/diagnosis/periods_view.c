#include "analysis/diagnosis/efficiency.h"
#include "analysis/mpi/wait_states.h"
#include "analysis/profile/view.h"

#include <math.h>
#include <stdlib.h>

static const double MIN_WAITING = 0.02; /* of the ranks' time, for a note */
static const double STEADY_PART = 0.8;  /* of the cost */

static const struct hp_column columns[] = {
    {.name = "from_s", .type = HP_SECONDS},    {.name = "to_s", .type = HP_SECONDS},
    {.name = "wait_s", .type = HP_SECONDS},    {.name = "wait_percent", .type = HP_REAL},
    {.name = "late_rank", .type = HP_INTEGER}, {.name = "cost_s", .type = HP_SECONDS},
    {.name = "late_ranks", .type = HP_RANKS},  {0},
};

/* With a fixed slow rank the busiest one is ahead by as much as the others wait. */
static void note_steadiness(const struct hp_query *query, const struct hp_sums *overall,
                            struct hp_table *table)
{
    struct hp_efficiency efficiency;
    if (!hp_efficiency_of(query, &efficiency) ||
        query->run.wait_results.replays.count < query->run.wait_results.scope.items->ranks)
        return;
    double mean_wait = (double)overall->total / (double)query->run.wait_results.replays.count;
    if (mean_wait < MIN_WAITING * (double)efficiency.elapsed_ns)
        return;
    double steady = (double)(efficiency.max_useful_ns - efficiency.mean_useful_ns) / mean_wait;
    struct hp_rank_set late = hp_sums_leading_ranks(overall);
    if (steady >= STEADY_PART)
        hp_table_note(table, "The imbalance stays in one place: %s %s most of the waiting.",
                      hp_format_ranks(&late).text, hp_verb_for_ranks(&late, "causes", "cause"));
    else
        hp_table_note(table,
                      "The ranks' totals explain %.0f%% of the waiting. The rest comes from "
                      "slowness that moves between ranks, which totals hide.",
                      100 * steady);
    hp_rank_set_deinit(&late);
}

static void add_row(const struct hp_query *query, int period, int64_t wait_ns,
                    const struct hp_sums *costs, struct hp_table *table)
{
    const struct hp_wait_scope_row *scope = query->run.wait_results.scope.items;
    double length = (double)(scope->end_ns - scope->begin_ns) / HP_WAIT_PERIODS;
    struct hp_rank_set late = hp_sums_leading_ranks(costs);
    struct hp_order_entry top = hp_sums_top(costs);
    char *ranks = hp_rank_set_format(&late, 0);
    HP_TABLE_ADD(table, {.integer = scope->begin_ns + llround(period * length)},
                 {.integer = scope->begin_ns + llround((period + 1) * length)},
                 {.integer = wait_ns},
                 {.real = 100 * (double)wait_ns / (length * (double)query->run.ranks.count)},
                 {.integer = top.weight ? (int64_t)top.index : HP_UNKNOWN}, {.integer = top.weight},
                 {.text = ranks});
    free(ranks);
    hp_rank_set_deinit(&late);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    if (!hp_note_wait_coverage(query, table))
        return;
    struct hp_sums costs[HP_WAIT_PERIODS] = {0}, overall = {0};
    int64_t waits[HP_WAIT_PERIODS] = {0};
    for (size_t i = 0; i < query->run.wait_results.periods.count; i++) {
        const struct hp_period_row *row = &query->run.wait_results.periods.items[i];
        waits[row->period] += row->wait_ns;
        hp_sums_add(&costs[row->period], (uint64_t)row->rank, row->cost_ns);
        hp_sums_add(&overall, (uint64_t)row->rank, row->cost_ns);
    }
    for (int p = 0; p < HP_WAIT_PERIODS; p++) {
        add_row(query, p, waits[p], &costs[p], table);
        hp_sums_deinit(&costs[p]);
    }
    note_steadiness(query, &overall, table);
    hp_sums_deinit(&overall);
}

const struct hp_view hp_periods_view = {
    .name = "periods",
    .summary = "Waiting over time, and which ranks are late in each period",
    .columns = columns,
    .fill = fill,
    .reads_waits = true,
};
