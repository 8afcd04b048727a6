/* The counters of the chosen ranks, and the rates that can be derived from them. */
#ifndef HP_ANALYSIS_COUNTERS_COUNTERS_H
#define HP_ANALYSIS_COUNTERS_COUNTERS_H

#include "analysis/profile/call_tree.h"
#include "analysis/table/table.h"

struct hp_counter_sum {
    const char *name, *meaning;
    const char *source, *remark; /* of the first rank that has one, or "" */
    const char *failure;         /* why the first rank that lacks it does so */
    enum hp_counter_scope scope;
    struct hp_rank_set measured, unmeasured;
    double coverage; /* the least part of any rank's time in which it had a hardware counter */
    uint64_t missed_threads, interruptions;
    /* A query and its tree with counts in the place of nanoseconds, so that a count adds up over
     * paths, recursion and ranks exactly as a time does. The query owns its ranks and profile, and
     * borrows the strings, functions and nodes. */
    struct hp_query query;
    struct hp_call_tree tree;
    int64_t *rough; /* by function: the part of its count that may be a neighbour's in time */
};

/* `scale` times one counter over another, or over nanoseconds if `denominator` is HP_NONE. */
struct hp_rate {
    const char *name;
    uint32_t numerator, denominator;
    double scale;
};

struct hp_counter_sums {
    const struct hp_call_tree *times;
    struct hp_counter_sum
        *counters; /* by row of the run's `counters`; some may have no chosen rank */
    size_t count, measured_count;
    HP_ARRAY(struct hp_rate) rates;
    bool has_totals; /* some rank was in profile mode, where `rough` is unknown */
};

void hp_counter_sums_init(struct hp_counter_sums *counts, const struct hp_call_tree *times);
void hp_counter_sums_deinit(struct hp_counter_sums *counts);

static inline bool hp_counter_is_measured(const struct hp_counter_sum *counter)
{
    return counter->measured.count;
}

static inline bool hp_counter_is_multiplexed(const struct hp_counter_sum *counter)
{
    return counter->coverage < 0.999;
}

static inline bool hp_rate_is_multiplexed(const struct hp_counter_sums *counts,
                                          const struct hp_rate *rate)
{
    return hp_counter_is_multiplexed(&counts->counters[rate->numerator]) ||
           (rate->denominator != HP_NONE &&
            hp_counter_is_multiplexed(&counts->counters[rate->denominator]));
}

/* Whether more of it means that more was done, as opposed to done more slowly. */
bool hp_counter_is_work(const struct hp_counter_sum *counter);

/* By its name or the kernel's, in any case. HP_NONE if there is none. */
uint32_t hp_counter_lookup(const struct hp_query *query, const char *name);

/* From `values` by counter, in which unknown is NaN, and the time that they took. Counters that
 * were measured on different ranks give no rate of a sum over ranks. */
double hp_rate_of(const struct hp_counter_sums *counts, const struct hp_rate *rate,
                  const double *values, double ns, bool of_one_rank);

/* Adds what a reader must know about each counter: not measured, multiplexed, shared or partial. */
void hp_counter_sums_note(const struct hp_counter_sums *counts, struct hp_table *table);

#endif
