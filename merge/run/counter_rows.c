#include "merge/run/counter_rows.h"

#include "merge/counters/counters.h"
#include "merge/run/run.h"

const struct hp_field hp_counters_fields[] = {
    HP_FIELD(hp_counter_row, name, HP_U32),
    HP_FIELD(hp_counter_row, meaning, HP_U32),
    HP_FIELD(hp_counter_row, scope, HP_U32),
    {0},
};

const struct hp_field hp_counter_states_fields[] = {
    HP_FIELD(hp_counter_state_row, rank, HP_I32),
    HP_FIELD(hp_counter_state_row, counter, HP_U32),
    HP_FIELD(hp_counter_state_row, enabled_ns, HP_U64),
    HP_FIELD(hp_counter_state_row, running_ns, HP_U64),
    HP_FIELD(hp_counter_state_row, number, HP_U32),
    HP_FIELD(hp_counter_state_row, counted, HP_U32),
    HP_FIELD(hp_counter_state_row, missed_threads, HP_U32),
    HP_FIELD(hp_counter_state_row, interruptions, HP_U32),
    HP_FIELD(hp_counter_state_row, source, HP_U32),
    HP_FIELD(hp_counter_state_row, remark, HP_U32),
    {0},
};

const struct hp_field hp_counter_costs_fields[] = {
    HP_FIELD(hp_counter_cost_row, rank, HP_I32),  HP_FIELD(hp_counter_cost_row, counter, HP_U32),
    HP_FIELD(hp_counter_cost_row, count, HP_I64), HP_FIELD(hp_counter_cost_row, rough, HP_I64),
    HP_FIELD(hp_counter_cost_row, node, HP_U32),  {0},
};

const struct hp_field hp_counter_regions_fields[] = {
    HP_FIELD(hp_counter_region_row, rank, HP_I32),
    HP_FIELD(hp_counter_region_row, counter, HP_U32),
    HP_FIELD(hp_counter_region_row, count, HP_I64),
    HP_FIELD(hp_counter_region_row, ns, HP_I64),
    HP_FIELD(hp_counter_region_row, function, HP_U32),
    {0},
};

const struct hp_field hp_counter_bins_fields[] = {
    HP_FIELD(hp_counter_bin_row, rank, HP_I32),
    HP_FIELD(hp_counter_bin_row, counter, HP_U32),
    HP_FIELD(hp_counter_bin_row, count, HP_I64),
    HP_FIELD(hp_counter_bin_row, in_calls, HP_I64),
    HP_FIELD(hp_counter_bin_row, begin_ns, HP_I64),
    HP_FIELD(hp_counter_bin_row, end_ns, HP_I64),
    {0},
};

/* Checks how the rows of one table begin. */
struct checker {
    const struct hp_run *run;
    int32_t last_rank;
    int64_t sums[HP_MAX_RUN_COUNTERS];
};

static bool check(struct checker *checker, int32_t rank, uint32_t counter, int64_t count)
{
    if (rank < checker->last_rank || hp_run_find_rank(checker->run, rank) == HP_NONE ||
        counter >= checker->run->counting.counters.count || count < 0 ||
        count > HP_COUNT_LIMIT - checker->sums[counter])
        return false;
    checker->last_rank = rank;
    checker->sums[counter] += count;
    return true;
}

static bool is_string(const struct hp_run *run, uint32_t string)
{
    return string < run->strings.count;
}

static bool is_time(int64_t ns)
{
    return ns >= 0 && ns <= HP_TIME_LIMIT;
}

static bool counters_are_valid(const struct hp_run *run)
{
    for (size_t i = 0; i < run->counting.counters.count; i++) {
        const struct hp_counter_row *row = &run->counting.counters.items[i];
        if (!is_string(run, row->name) || !is_string(run, row->meaning) || row->scope >= HP_SCOPES)
            return false;
    }
    return run->counting.counters.count <= HP_MAX_RUN_COUNTERS;
}

static bool states_are_valid(const struct hp_run *run)
{
    struct checker checker = {.run = run};
    for (size_t i = 0; i < run->counting.counter_states.count; i++) {
        const struct hp_counter_state_row *row = &run->counting.counter_states.items[i];
        if (!check(&checker, row->rank, row->counter, 0) || row->number >= HP_MAX_COUNTERS ||
            !is_string(run, row->source) || !is_string(run, row->remark))
            return false;
    }
    return true;
}

static bool costs_are_valid(const struct hp_run *run)
{
    struct checker checker = {.run = run};
    for (size_t i = 0; i < run->counting.counter_costs.count; i++) {
        const struct hp_counter_cost_row *row = &run->counting.counter_costs.items[i];
        if (!check(&checker, row->rank, row->counter, row->count) || row->rough < 0 ||
            row->rough > row->count || row->node >= run->nodes.count)
            return false;
    }
    return true;
}

/* Regions nest, so their counts have no bounded sum. */
static bool regions_are_valid(const struct hp_run *run)
{
    struct checker checker = {.run = run};
    for (size_t i = 0; i < run->counting.counter_regions.count; i++) {
        const struct hp_counter_region_row *row = &run->counting.counter_regions.items[i];
        if (!check(&checker, row->rank, row->counter, 0) || row->count < 0 || !is_time(row->ns) ||
            row->function >= run->functions.count)
            return false;
    }
    return true;
}

static bool bins_are_valid(const struct hp_run *run)
{
    struct checker checker = {.run = run};
    for (size_t i = 0; i < run->counting.counter_bins.count; i++) {
        const struct hp_counter_bin_row *row = &run->counting.counter_bins.items[i];
        if (!check(&checker, row->rank, row->counter, row->count) || row->in_calls < 0 ||
            row->in_calls > row->count || !is_time(row->begin_ns) || !is_time(row->end_ns) ||
            row->end_ns <= row->begin_ns)
            return false;
    }
    return true;
}

bool hp_counting_is_valid(const struct hp_run *run)
{
    return counters_are_valid(run) && states_are_valid(run) && costs_are_valid(run) &&
           regions_are_valid(run) && bins_are_valid(run);
}

#define SELECT(table, selection)                                                                   \
    do {                                                                                           \
        size_t kept = 0;                                                                           \
        for (size_t i = 0; i < (table).count; i++)                                                 \
            if (hp_selection_has(selection, (table).items[i].rank))                                \
                (table).items[kept++] = (table).items[i];                                          \
        (table).count = kept;                                                                      \
    } while (0)

void hp_counting_select(struct hp_counting *counting, const struct hp_selection *selection)
{
    SELECT(counting->counter_states, selection);
    SELECT(counting->counter_costs, selection);
    SELECT(counting->counter_regions, selection);
    SELECT(counting->counter_bins, selection);
}
