/* Attributes one thread's counts to the nodes of the call-path tree.
 *
 * Calls and the ends of regions cut a thread's time into intervals, and each interval's counts are
 * exact. Intervals that end at the same call site or region are a class. A sample gets the counts
 * that led up to it. Intervals that no sample fell into divide theirs among the samples of their
 * class, by time.
 *
 * Counts are rough where the function changed from one sample to the next, since some of them then
 * belong to the function before. */
#ifndef HP_MERGE_COUNTERS_ATTRIBUTION_H
#define HP_MERGE_COUNTERS_ATTRIBUTION_H

#include "merge/run/run.h"

/* By a rank's numbers of its counters. Doubles, since a time filter may cut a reading in two. */
struct hp_counts {
    double of[HP_MAX_COUNTERS];
};

static inline void hp_counts_add(struct hp_counts *sums, const struct hp_counts *counts,
                                 double factor)
{
    for (size_t i = 0; i < HP_MAX_COUNTERS; i++)
        sums->of[i] += counts->of[i] * factor;
}

struct hp_node_counts {
    uint32_t node;
    struct hp_counts all, rough;
};

/* The result, over all threads of a rank. All zeros is empty. */
struct hp_counts_by_node {
    HP_ARRAY(struct hp_node_counts) nodes;
    struct hp_map index; /* from a node to 1 + its place */
};

void hp_counts_by_node_deinit(struct hp_counts_by_node *result);

/* Start it with nothing but `run` and `result` set. */
struct hp_attribution {
    const struct hp_run *run;
    struct hp_counts_by_node *result;

    HP_ARRAY(struct hp_interval_class) classes;
    HP_ARRAY(struct hp_class_sample) samples, open_samples; /* the latter of the present interval */
    struct hp_map class_index, sample_index, open_index;

    /* The present interval. Whether its first sample is rough depends on its class. */
    struct hp_counts unplaced, first_counts;
    bool has_unplaced, latest_is_rough;
    uint32_t first_node, latest_node;
    uint64_t sample_count, change_count;
};

void hp_attribution_add_sample(struct hp_attribution *attribution, uint32_t node, double weight);

/* Counts inside calls, or near the interval's latest sample, if that is at `node`. */
void hp_attribution_count_at_node(struct hp_attribution *attribution, uint32_t node, size_t counter,
                                  double count);

/* Counts that no sample stands for: of the present interval, or of earlier ones of a class. */
void hp_attribution_count_in_interval(struct hp_attribution *attribution, size_t counter,
                                      double count);
void hp_attribution_count_in_class(struct hp_attribution *attribution, uint64_t class_key,
                                   size_t counter, double count);

void hp_attribution_end_interval(struct hp_attribution *attribution, uint64_t class_key);

/* Divides what is still unplaced among the samples, and frees all but the result. */
void hp_attribution_finish(struct hp_attribution *attribution);

#endif
