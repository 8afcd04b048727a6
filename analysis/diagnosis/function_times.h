/* The functions of several sides, such as runs or sets of ranks, matched by name: their time on
 * each rank, and how far sampling may have moved it. */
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
    uint64_t key; /* in `index` */
    enum hp_frame_kind kind;
    bool has_samples; /* on any side; otherwise its times are measured */
    bool starts_or_ends_mpi;
    struct hp_side_time *sides;
    HP_ARRAY(uint32_t) callees; /* places of those that it calls on any side; for HP_TOTAL_WORK */
};

enum hp_time_measure {
    HP_SELF_TIME,
    HP_TOTAL_WORK, /* with its callees, apart from calls that wait for other ranks */
};

struct hp_function_times {
    size_t side_count;
    enum hp_time_measure measure;
    HP_ARRAY(struct hp_function_time) functions;
    struct hp_map index; /* the hash of a full name to 1 + its place */
    struct hp_map arcs;  /* the pairs of places that are in `callees` */
};

void hp_function_times_init(struct hp_function_times *times, size_t side_count,
                            enum hp_time_measure measure);
void hp_function_times_deinit(struct hp_function_times *times);

/* Once for each side. Keeps no pointer into the tree or its query. */
void hp_function_times_add(struct hp_function_times *times, size_t side,
                           const struct hp_call_tree *tree);

/* The same function as one of another measure; or NULL. */
const struct hp_function_time *hp_function_times_find(const struct hp_function_times *times,
                                                      const struct hp_function_time *other);

/* Whether `b` differs from `a` times `scale` by more than that many standard deviations. */
bool hp_estimates_differ(struct hp_estimate a, double scale, struct hp_estimate b,
                         double deviations);

/* The standard deviations by which the slowest of that many ranks may stand out by chance. */
double hp_deviations_of_max(double ranks);

#endif
