/* Runs of one program at several sizes: speed-up, the POP factors, and the functions that stop
 * scaling. It is no struct hp_view, since those take one query. */
#ifndef HP_ANALYSIS_DIAGNOSIS_SCALING_H
#define HP_ANALYSIS_DIAGNOSIS_SCALING_H

#include "analysis/profile/call_tree.h"
#include "analysis/table/document.h"

#define HP_SCALING_NAME "scaling"
#define HP_SCALING_SUMMARY "Speed-up over several RUNs, and the functions that stop scaling"

enum hp_scaling_kind {
    HP_SCALING_STRONG, /* the problem stays the same */
    HP_SCALING_WEAK,   /* it grows with the ranks */
    HP_SCALING_GUESS,
};

struct hp_scaling *hp_scaling_create(size_t run_count);
void hp_scaling_destroy(struct hp_scaling *scaling);

/* Once for each run, in any order. `name` must outlive `scaling`; the tree need not, so only one
 * run has to be in memory. */
void hp_scaling_add(struct hp_scaling *scaling, const char *name, const struct hp_call_tree *tree);

/* Initialises `table` with a row for each run, by size. Then come up to `max_functions` functions,
 * each with a row for each run. */
void hp_scaling_tabulate(struct hp_scaling *scaling, enum hp_scaling_kind kind,
                         size_t max_functions, struct hp_table *table);

/* The text form of that table. */
void hp_scaling_compose(const struct hp_scaling *scaling, const struct hp_table *table,
                        struct hp_document *document);

#endif
