/* Shares a thread's CPU time outside calls among its samples.
 *
 * That time is known exactly for each gap between two calls, but most gaps hold no sample. Gaps
 * between the same two call paths are taken to run the same code, and form a class. */
#ifndef HP_MERGE_PROFILE_GAPS_H
#define HP_MERGE_PROFILE_GAPS_H

#include "merge/run/run.h"

struct hp_gap_class {
    double cpu_ns;
    double weight; /* the nanoseconds of CPU time that its samples stand for, summed */
};

struct hp_gap_samples {
    uint32_t class, path;
    double weight; /* likewise */
    uint64_t count;
};

/* All zeros is empty. */
struct hp_gaps {
    HP_ARRAY(struct hp_gap_class) classes;
    HP_ARRAY(struct hp_gap_samples) samples;
    HP_ARRAY(struct hp_gap_samples) open; /* of the gap whose class is not known yet */
    struct hp_map class_index, sample_index, open_index;
};

void hp_gaps_deinit(struct hp_gaps *gaps);

/* Adds gaps that hold no samples. `before` and `after` are paths, or HP_NONE. */
void hp_gaps_add(struct hp_gaps *gaps, uint32_t before, uint32_t after, double cpu_ns);

void hp_gaps_sample(struct hp_gaps *gaps, uint32_t path, double weight, uint64_t count);

/* Adds the gap that holds the samples given since the last such call. */
void hp_gaps_close(struct hp_gaps *gaps, uint32_t before, uint32_t after, double cpu_ns);

double hp_gaps_cpu_ns(const struct hp_gaps *gaps);

/* A thread this short may have had no sample by chance. Its time goes to a pool of such threads,
 * and is divided by the samples of them all. */
bool hp_gaps_are_short(const struct hp_gaps *gaps, uint32_t sample_rate);
void hp_gaps_add_to_pool(struct hp_gaps *pool, const struct hp_gaps *gaps, uint32_t sample_rate);

/* Hands out all the time. What no sample stands for has the path HP_NONE. */
void hp_gaps_share(const struct hp_gaps *gaps, uint32_t sample_rate,
                   void (*add_time)(void *context, uint32_t path, double ns, uint64_t samples),
                   void *context);

#endif
