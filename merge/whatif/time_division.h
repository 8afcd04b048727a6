/* A call's time is measured, so a change to it is known at once. The time between two calls, a gap,
 * is measured too, but only samples tell which functions ran in it, and most gaps hold none. So
 * gaps are put into classes, by the calls at their two ends and by their length, and the samples of
 * a class divide each of its gaps.
 *
 *     class                      gaps        samples        with `refine` twice as fast
 *     MPI_Wait to MPI_Allreduce  90 x 10 ms  225 in solve   no change
 *     the same, but longer       10 x 30 ms   25 in solve,  each is 10 ms shorter
 *                                             50 in refine
 *
 * Two phases of a step may share their calls and their length. So gaps that are followed by a wait
 * are told from those that are not, if their samples differ by more than chance. And as far as the
 * samples of one gap agree more than those of its class do, they divide that gap.
 *
 * A wait for the rank's other threads is a class too, which thread_waits.h describes.
 */
#ifndef HP_MERGE_WHATIF_TIME_DIVISION_H
#define HP_MERGE_WHATIF_TIME_DIVISION_H

#include "merge/run/run.h"
#include "merge/trace/trace.h"
#include "merge/whatif/scenario.h"

enum {
    HP_THREAD_WAIT_BIN = 1, /* bin 0 is a class of all lengths, and lengths begin at 2 */
    HP_TIME_BINS = 256,
};

#define HP_SIGNIFICANT_DEVIATIONS 3.0

/* What a scenario does to some time, as fractions or as sums of time. */
struct hp_effect {
    double removed;
    double shared; /* the part of that which all ranks share */
};

struct hp_gap_sample {
    uint32_t node, weight_ns;
};

/* One class in one scenario. */
struct hp_class_effect {
    struct hp_effect sampled,
        others;                    /* sums of the weights of its samples, and of other threads' */
    double squares;                /* like `sampled.removed`, with each fraction squared */
    double scatter;                /* the squared deviations of samples from their own gap's mean */
    double likeness;               /* the correlation of two samples in one gap, or 0 */
    double off_cpu_by_code;        /* the part of the time off the CPU that follows the code */
    double cpu_rate, off_cpu_rate; /* the fractions that are removed */
    double shared_ns;              /* of all its gaps */
    double given_ns;               /* in each gap, to balance */
    double even_ns; /* the length that each wait for threads gets, besides what is left of it */
};

struct hp_class_key {
    uint32_t previous, next; /* the nodes of the calls; both are the call of a wait for threads */
    uint32_t bin;
    bool precedes_wait;
    bool is_outside; /* of the --region, where no function changes */
};

struct hp_time_class {
    struct hp_class_key key;
    uint32_t whole; /* the class of all lengths */
    double count, cpu_ns, off_cpu_ns, sampled_ns;
    double samples, sampled_gaps, pairs; /* the last is of samples that share a gap */
    double filled_ns;          /* of waits for threads: the work of the busiest other one in each */
    double others_ns;          /* the work of the rank's other threads while this one was idle */
    struct hp_wait_sums *sums; /* of waits for threads, or NULL */
};

/* What the first scan finds out about a thread. */
struct hp_thread_classes {
    HP_ARRAY(struct hp_time_class) all;
    HP_ARRAY(struct hp_class_effect) effects; /* by class and then scenario */
    struct hp_map index;                      /* to 1 + a place */
    double *shared_ns;                        /* by scenario */
    double running_ns, runnable_ns;           /* as the kernel says; the latter may be -1 */
    double lock_wait_ns;
    bool rank_takes_turns; /* its rank's threads wait much for locks, so that their work adds up */
};

struct hp_time_division {
    const struct hp_run *run;
    struct hp_interval interval;
    const struct hp_scenario *scenarios;
    size_t count;
    uint8_t *roles;                    /* by node */
    bool *is_changed;                  /* by node: some scenario has an effect on it */
    struct hp_effect *node_effects;    /* by node and then scenario */
    struct hp_effect *machine_effects; /* the same, without the changes to functions */
    struct hp_thread_classes *threads; /* by row of the run's */
};

void hp_time_division_init(struct hp_time_division *division, const struct hp_run *run,
                           struct hp_interval interval, const struct hp_scenario *scenarios,
                           size_t count);
void hp_time_division_deinit(struct hp_time_division *division);

/* The place of a class among the thread's. A new one is added. */
uint32_t hp_find_time_class(const struct hp_time_division *division,
                            struct hp_thread_classes *classes, struct hp_class_key key);

/* Counts the samples of one gap in its class. */
void hp_add_gap_samples(const struct hp_time_division *division, const struct hp_rank_row *rank,
                        struct hp_thread_classes *classes, uint32_t number,
                        const struct hp_gap_sample *samples, size_t count);

/* What one gap's own samples add to the `cpu_rate` of its class. */
double hp_own_rate_of_gap(const struct hp_time_division *division, const struct hp_rank_row *rank,
                          const struct hp_thread_classes *classes, uint32_t number, size_t scenario,
                          const struct hp_gap_sample *samples, size_t count);

/* Counts the work of another thread of the rank in one of the classes. */
void hp_add_others_work(const struct hp_time_division *division, const struct hp_rank_row *rank,
                        struct hp_thread_classes *classes, uint32_t number, uint32_t node,
                        double weight_ns);

/* The fractions of the other threads' work. */
struct hp_effect hp_effect_on_others(const struct hp_time_class *class,
                                     const struct hp_class_effect *effect);

/* Turns the counted samples of a row of the run's `threads` into its classes' rates. */
void hp_set_class_rates(struct hp_time_division *division, const struct hp_rank_row *rank,
                        size_t thread);

static inline bool hp_scenario_applies_to(const struct hp_scenario *scenario,
                                          const struct hp_rank_row *rank)
{
    return !scenario->ranks || hp_rank_set_has(scenario->ranks, rank->rank);
}

static inline struct hp_effect hp_effect_on(const struct hp_time_division *division,
                                            const struct hp_rank_row *rank, uint32_t node,
                                            size_t scenario, bool is_outside)
{
    bool applies = !is_outside && hp_scenario_applies_to(&division->scenarios[scenario], rank);
    return (applies ? division->node_effects
                    : division->machine_effects)[node * division->count + scenario];
}

/* Four bins for each doubling. */
static inline uint32_t hp_time_bin_of(int64_t ns)
{
    unsigned top = 63 - (unsigned)__builtin_clzll((uint64_t)HP_MAX(ns, 4));
    return 4 * top + (uint32_t)(HP_MAX(ns, 4) >> (top - 2) & 3);
}

#endif
