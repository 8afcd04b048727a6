/* Places one thread's counts on the nodes of the call-path tree.
 *
 * Calls and the ends of regions cut a thread's time into stretches, and each stretch's counts are
 * exact. Those that end at the same place are a class. A sample gets the counts that led up to it.
 * Stretches that no sample fell into share theirs among the samples of their class, by time.
 *
 * Counts are rough where the function changed from one sample to the next, since some of them then
 * belong to the function before. */
#ifndef HP_MERGE_COUNTERS_SHARES_H
#define HP_MERGE_COUNTERS_SHARES_H

#include "merge/run/run.h"

/* By a rank's numbers of its counters. Doubles, since a span of time may cut a batch. */
struct hp_counts {
    double of[HP_MAX_COUNTERS];
};

struct hp_node_counts {
    uint32_t node;
    struct hp_counts all, rough;
};

struct hp_stretch_class {
    struct hp_counts unplaced;
    double weight, samples, changes; /* the last: samples in another function than the one before */
    uint32_t last_function;
};

struct hp_class_sample {
    uint32_t class, node;
    double weight;
};

/* All zeros but `run` is empty. */
struct hp_shares {
    const struct hp_run *run;
    HP_ARRAY(struct hp_node_counts) nodes; /* the result, of all threads so far */
    struct hp_map node_index;

    HP_ARRAY(struct hp_stretch_class) classes;
    HP_ARRAY(struct hp_class_sample) samples, open_samples;
    struct hp_map class_index, sample_index, open_index;

    /* The stretch in progress. Whether its first sample is rough depends on its class. */
    struct hp_counts unplaced, first_counts;
    bool has_unplaced, latest_is_rough;
    uint32_t first_node, latest_node;
    uint64_t sample_count, change_count;
};

void hp_shares_deinit(struct hp_shares *shares);

void hp_shares_sample(struct hp_shares *shares, uint32_t node, double weight);

/* Counts inside calls, or near the stretch's latest sample, if that is at `node`. */
void hp_shares_count_at(struct hp_shares *shares, uint32_t node, size_t number, double count);

/* Counts of the stretch in progress, or of earlier ones of a class, that no sample stands for. */
void hp_shares_count_here(struct hp_shares *shares, size_t number, double count);
void hp_shares_count_in(struct hp_shares *shares, uint64_t class_key, size_t number, double count);

void hp_shares_end_stretch(struct hp_shares *shares, uint64_t class_key);

/* Shares out what is still unplaced, and gets ready for another thread. */
void hp_shares_end_thread(struct hp_shares *shares);

#endif
