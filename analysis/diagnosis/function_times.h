/* The functions of several sides, such as runs or sets of ranks, matched by name: their self time
 * on each rank, and how far sampling may have moved it. */
#ifndef HP_ANALYSIS_DIAGNOSIS_FUNCTION_TIMES_H
#define HP_ANALYSIS_DIAGNOSIS_FUNCTION_TIMES_H

#include "analysis/profile/call_tree.h"

/* A time, with the variance that sampling gives it, in square nanoseconds. */
struct hp_estimate {
    int64_t ns;
    double variance;
};

struct hp_rank_estimate {
    struct hp_estimate time;
    uint64_t samples;
    int32_t rank;
};

/* One function on one side. Where it did not run, the times are 0. */
struct hp_side_time {
    HP_ARRAY(struct hp_rank_estimate) ranks; /* those that ran it, ascending */
    struct hp_estimate mean, max;            /* over all of the side's ranks */
    int32_t max_rank;
    int64_t calls; /* of all ranks, or HP_UNKNOWN */
    bool has_calls;
};

struct hp_function_time {
    char *name;
    enum hp_frame_kind kind;
    bool has_samples; /* on any side; otherwise its times are measured */
    bool starts_or_ends_mpi;
    struct hp_side_time *sides;
};

struct hp_function_times {
    size_t side_count;
    HP_ARRAY(struct hp_function_time) functions;
    struct hp_map index; /* the hash of a full name to 1 + its place */
};

void hp_function_times_init(struct hp_function_times *times, size_t side_count);
void hp_function_times_deinit(struct hp_function_times *times);

/* Once for each side. Keeps no pointer into the tree or its query. */
void hp_function_times_add(struct hp_function_times *times, size_t side,
                           const struct hp_call_tree *tree);

/* Whether `b` differs from `a` times `scale` by more than that many standard deviations. */
bool hp_estimates_differ(struct hp_estimate a, double scale, struct hp_estimate b,
                         double deviations);

/* The standard deviations by which the slowest of that many ranks may stand out by chance. */
double hp_deviations_of_max(double ranks);

#endif
