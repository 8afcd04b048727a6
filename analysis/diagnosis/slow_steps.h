/* Whether a few steps of the main loop stand out, or the steps drift. This reads only the stored
 * summaries of merge/run/step_rows.h. */
#ifndef HP_ANALYSIS_DIAGNOSIS_SLOW_STEPS_H
#define HP_ANALYSIS_DIAGNOSIS_SLOW_STEPS_H

#include "analysis/profile/call_tree.h"

enum hp_step_pattern {
    HP_STEPS_STAND_OUT,
    HP_STEPS_SLOW_DOWN,
    HP_STEPS_SPEED_UP,
};

struct hp_slow_steps {
    enum hp_step_pattern pattern;
    int64_t steps, slow_steps; /* in a drift all steps count as slow */
    /* The median step and the mean slow one; in a drift, steps at its quick and slow ends. */
    int64_t typical_ns, slow_ns;
    int64_t extra_ns; /* elapsed, beyond what the steps would take if all were typical */
    int64_t period;   /* if the slow steps come at a fixed interval, that many steps; else 0 */

    /* The ranks did more work in the slow steps. Otherwise they were only longer off the CPU or in
     * MPI, as on a busy machine, and `ranks` is empty. */
    bool is_work;
    /* That work recurs, and is most of the run's. It is what the program is there to do. */
    bool is_main_work;
    /* The deepest of the program's own functions with most of the extra work, and a node of it for
     * its call path. Both are HP_NONE without extra work, or if the samples do not show where. */
    uint32_t function, node;
    struct hp_rank_set ranks; /* on which that function, or else the work, took longer */
    int64_t function_ns;      /* its extra time, as a mean over those ranks; 0 without it */

    char *text; /* whole sentences for the user, without advice */
};

/* False if there is no main loop, if its steps are even or differ only by the main work, or under
 * --region, of which they know nothing: then there is nothing to release. Of both kinds, gives the
 * one with more extra time, and any with extra work before one without. */
bool hp_slow_steps_find(const struct hp_call_tree *tree, struct hp_slow_steps *slow);
void hp_slow_steps_deinit(struct hp_slow_steps *slow);

/* Each kind by itself. */
bool hp_slow_steps_find_outliers(const struct hp_call_tree *tree, struct hp_slow_steps *slow);
bool hp_slow_steps_find_drift(const struct hp_call_tree *tree, struct hp_slow_steps *slow);

/* The rank whose steps stand for all: of those that have the same number of steps, and together
 * the most work, the one whose function makes steps stand out, or else the lowest. NULL if no
 * chosen rank has a whole step. */
const struct hp_step_summary_row *hp_leading_steps(const struct hp_query *query);

#endif
