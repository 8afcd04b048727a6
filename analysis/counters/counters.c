#include "analysis/counters/counters.h"

#include "analysis/text/format.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NEVER_COUNTED_SDE "the program never registered it"
#define NEVER_COUNTED "it never got a hardware counter"

static const struct {
    const char *name, *numerator, *denominator; /* meanings; NULL is time */
    double scale;
} known_rates[] = {
    {"ipc", "instructions", "cycles", 1},
    {"gflops", "PAPI_FP_OPS", NULL, 1},
    {"dp_gflops", "PAPI_DP_OPS", NULL, 1},
    {"sp_gflops", "PAPI_SP_OPS", NULL, 1},
    {"flops_per_cycle", "PAPI_FP_OPS", "cycles", 1},
    {"dp_flops_per_cycle", "PAPI_DP_OPS", "cycles", 1},
    {"sp_flops_per_cycle", "PAPI_SP_OPS", "cycles", 1},
    {"branch_miss_percent", "branch-misses", "branches", 100},
    {"branch_mpki", "branch-misses", "instructions", 1000},
    {"l1_miss_percent", "PAPI_L1_DCM", "PAPI_L1_DCA", 100},
    {"l2_miss_percent", "PAPI_L2_DCM", "PAPI_L2_DCA", 100},
    {"l3_miss_percent", "PAPI_L3_TCM", "PAPI_L3_TCA", 100},
    {"cache_miss_percent", "cache-misses", "cache-references", 100},
    {"l1_load_miss_percent", "L1-dcache-load-misses", "L1-dcache-loads", 100},
    {"llc_load_miss_percent", "LLC-load-misses", "LLC-loads", 100},
    {"l1_mpki", "PAPI_L1_DCM", "instructions", 1000},
    {"l2_mpki", "PAPI_L2_DCM", "instructions", 1000},
    {"l3_mpki", "PAPI_L3_TCM", "instructions", 1000},
    {"cache_mpki", "cache-misses", "instructions", 1000},
    {"tlb_mpki", "PAPI_TLB_DM", "instructions", 1000},
};

static void add_state(struct hp_counter_sum *counter, const struct hp_counter_state_row *state,
                      const char *strings)
{
    const char *remark = strings + state->remark;
    hp_rank_set_add(state->counted ? &counter->measured : &counter->unmeasured, state->rank,
                    state->rank);
    if (!state->counted) {
        const char *fallback =
            counter->scope == HP_SCOPE_PROCESS ? NEVER_COUNTED_SDE : NEVER_COUNTED;
        if (!counter->failure)
            counter->failure = *remark ? remark : fallback;
        return;
    }
    if (!*counter->source)
        counter->source = strings + state->source;
    if (!*counter->remark)
        counter->remark = remark;
    if (state->enabled_ns)
        counter->coverage =
            fmin(counter->coverage, (double)state->running_ns / (double)state->enabled_ns);
    counter->missed_threads += state->missed_threads;
    counter->interruptions += state->interruptions;
}

static void build_tree(struct hp_counter_sum *counter, uint32_t number,
                       const struct hp_query *query)
{
    const struct hp_counter_profile_row *rows = query->run.counter_tables.counter_profile.items;
    size_t row_count = query->run.counter_tables.counter_profile.count, next = 0;
    counter->rough = hp_alloc(query->run.functions.count, sizeof *counter->rough);
    struct hp_run *run = &counter->query.run;
    run->strings = query->run.strings;
    run->summary = query->run.summary;
    run->functions = query->run.functions;
    run->nodes = query->run.nodes;
    run->profile.items = hp_grow(NULL, &run->profile.capacity, 0, sizeof *run->profile.items);
    HP_FOR_EACH_RANK (rank, query) {
        size_t first = run->profile.count;
        for (; next < row_count && rows[next].rank == rank->rank; next++) {
            const struct hp_counter_profile_row *row = &rows[next];
            if (row->counter != number)
                continue;
            *HP_PUSH(run->profile) =
                (struct hp_profile_row){.node = row->node, .self_ns = row->count};
            counter->rough[hp_node_function(query, row->node)] += row->rough;
        }
        *HP_PUSH(run->ranks) = (struct hp_rank_row){
            .rank = rank->rank, .profile = {.first = first, .count = run->profile.count - first}};
    }
    hp_call_tree_init(&counter->tree, &counter->query);
}

/* Among those that were measured. */
static uint32_t find_meaning(const struct hp_counter_sums *counts, const char *meaning)
{
    for (uint32_t i = 0; meaning && i < counts->count; i++)
        if (hp_counter_is_measured(&counts->counters[i]) &&
            strcmp(counts->counters[i].meaning, meaning) == 0)
            return i;
    return HP_NONE;
}

static void find_rates(struct hp_counter_sums *counts)
{
    for (size_t i = 0; i < HP_COUNT_OF(known_rates); i++) {
        struct hp_rate rate = {known_rates[i].name, find_meaning(counts, known_rates[i].numerator),
                               find_meaning(counts, known_rates[i].denominator),
                               known_rates[i].scale};
        if (rate.numerator != HP_NONE &&
            (rate.denominator != HP_NONE || !known_rates[i].denominator))
            *HP_PUSH(counts->rates) = rate;
    }
}

void hp_counter_sums_init(struct hp_counter_sums *counts, const struct hp_call_tree *times)
{
    const struct hp_query *query = times->query;
    const struct hp_counter_tables *tables = &query->run.counter_tables;
    *counts = (struct hp_counter_sums){.times = times, .count = tables->counters.count};
    counts->counters = hp_alloc(counts->count, sizeof *counts->counters);
    for (size_t i = 0; i < counts->count; i++) {
        const struct hp_counter_row *row = &tables->counters.items[i];
        counts->counters[i] = (struct hp_counter_sum){.name = hp_query_text(query, row->name),
                                                      .meaning = hp_query_text(query, row->meaning),
                                                      .source = "",
                                                      .remark = "",
                                                      .scope = row->scope,
                                                      .coverage = 1};
    }
    for (size_t i = 0; i < tables->counter_states.count; i++) {
        const struct hp_counter_state_row *state = &tables->counter_states.items[i];
        add_state(&counts->counters[state->counter], state, query->run.strings.bytes.items);
    }
    for (uint32_t i = 0; i < counts->count; i++) {
        build_tree(&counts->counters[i], i, query);
        counts->measured_count += hp_counter_is_measured(&counts->counters[i]);
    }
    HP_FOR_EACH_RANK (rank, query)
        counts->has_totals |= hp_rank_has_totals(rank);
    find_rates(counts);
}

void hp_counter_sums_deinit(struct hp_counter_sums *counts)
{
    for (struct hp_counter_sum *each = counts->counters; each < counts->counters + counts->count;
         each++) {
        hp_call_tree_deinit(&each->tree);
        hp_rank_set_deinit(&each->measured);
        hp_rank_set_deinit(&each->unmeasured);
        free(each->rough);
        free(each->query.run.ranks.items);
        free(each->query.run.profile.items);
    }
    free(counts->counters);
    free(counts->rates.items);
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

bool hp_counter_is_work(const struct hp_counter_sum *counter)
{
    const char *meaning = counter->meaning;
    bool is_preset = strncmp(meaning, "PAPI_", strlen("PAPI_")) == 0;
    return counter->scope == HP_SCOPE_PROCESS || strcmp(meaning, "instructions") == 0 ||
           strcmp(meaning, "branches") == 0 ||
           (is_preset && (ends_with(meaning, "_INS") || ends_with(meaning, "_OPS")));
}

uint32_t hp_counter_lookup(const struct hp_query *query, const char *name)
{
    const struct hp_counter_row *rows = query->run.counter_tables.counters.items;
    uint32_t found = HP_NONE;
    for (uint32_t i = 0; i < query->run.counter_tables.counters.count; i++) {
        if (strcasecmp(hp_query_text(query, rows[i].name), name) == 0)
            return i;
        if (strcasecmp(hp_query_text(query, rows[i].meaning), name) == 0)
            found = i;
    }
    return found;
}

static bool have_same_ranks(const struct hp_rank_set *a, const struct hp_rank_set *b)
{
    return a->count == b->count && memcmp(a->ranges, b->ranges, a->count * sizeof *a->ranges) == 0;
}

double hp_rate_of(const struct hp_counter_sums *counts, const struct hp_rate *rate,
                  const double *values, double ns, bool of_one_rank)
{
    const struct hp_rank_set *ranks = &counts->counters[rate->numerator].measured;
    bool by_time = rate->denominator == HP_NONE;
    bool comparable = by_time
                          ? hp_rank_set_size(ranks) == counts->times->query->run.ranks.count
                          : have_same_ranks(ranks, &counts->counters[rate->denominator].measured);
    double denominator = by_time ? ns : values[rate->denominator];
    return (comparable || of_one_rank) && denominator > 0
               ? rate->scale * values[rate->numerator] / denominator
               : NAN;
}

static void note_measured(const struct hp_counter_sum *counter, size_t rank_count,
                          struct hp_table *table)
{
    size_t lacking = rank_count - HP_MIN(hp_rank_set_size(&counter->measured), rank_count);
    if (counter->unmeasured.count)
        hp_table_note(table, "%s was not measured on %s, so its sums are of the others: %s.",
                      counter->name, hp_format_ranks(&counter->unmeasured).text, counter->failure);
    if (lacking > hp_rank_set_size(&counter->unmeasured))
        hp_table_note(table, "%s was counted only on %s.", counter->name,
                      hp_format_ranks(&counter->measured).text);
    if (hp_counter_is_multiplexed(counter))
        hp_table_note(table,
                      "%s is multiplexed: it had a hardware counter for %.0f%% of the time, and "
                      "its counts are scaled estimates.",
                      counter->name, floor(100 * counter->coverage));
    if (counter->missed_threads)
        hp_table_note(table, "%s lacks the counts of %s: %s.", counter->name,
                      hp_format_count(counter->missed_threads, "thread").text, counter->remark);
    else if (*counter->remark)
        hp_table_note(table, "%s stopped counting before the end: %s.", counter->name,
                      counter->remark);
    if (counter->interruptions)
        hp_table_note(table,
                      "The program closed the descriptor of %s, which lost its counts of up to one "
                      "sample each time (%s).",
                      counter->name, hp_format_count(counter->interruptions, "time").text);
    if (counter->scope == HP_SCOPE_PROCESS)
        hp_table_note(
            table,
            "%s counts for the whole process, and is charged to what the main thread was doing.",
            counter->name);
    if (counter->scope == HP_SCOPE_NODE)
        hp_table_note(table,
                      "%s counts for a whole node or device, so each rank there has all of it, and "
                      "sums over ranks repeat it.",
                      counter->name);
}

static bool failed_with(const struct hp_counter_sum *counter, const char *failure)
{
    return !hp_counter_is_measured(counter) && counter->failure &&
           strcmp(counter->failure, failure) == 0;
}

/* One sentence for all that failed for the same reason, given with the first of them. */
static void note_unmeasured(const struct hp_counter_sums *counts,
                            const struct hp_counter_sum *counter, struct hp_table *table)
{
    struct hp_strbuf names = {0};
    for (const struct hp_counter_sum *each = counts->counters;
         each < counts->counters + counts->count; each++) {
        if (!failed_with(each, counter->failure))
            continue;
        if (each < counter)
            return;
        hp_strbuf_add(&names, "%s%s", each == counter ? "" : ", ", each->name);
    }
    hp_table_note(table, "%s: not measured, because %s.", names.text, counter->failure);
    free(names.text);
}

void hp_counter_sums_note(const struct hp_counter_sums *counts, struct hp_table *table)
{
    bool any_asked = false;
    for (const struct hp_counter_sum *each = counts->counters;
         each < counts->counters + counts->count; each++) {
        any_asked |= each->measured.count || each->unmeasured.count;
        if (hp_counter_is_measured(each))
            note_measured(each, counts->times->query->run.ranks.count, table);
        else if (each->unmeasured.count)
            note_unmeasured(counts, each, table);
    }
    if (!any_asked)
        hp_table_note(table, "No counter was recorded for these ranks; record with, for example, "
                             "'hprof-run --counters ipc'.");
    else if (counts->has_totals && counts->measured_count)
        hp_table_note(table,
                      "Some of the run has only totals. Its counts have no times or regions, and "
                      "those of short gaps between calls are shared among functions by time.");
}
