/* The side tables of a merged run; see runtime/format/tables/list.h. */
#ifndef HP_MERGE_INPUT_COLLECTOR_TABLES_H
#define HP_MERGE_INPUT_COLLECTOR_TABLES_H

#include "merge/run/run.h"

#include <stdbool.h>
#include <stddef.h>

struct hp_rank_file;
struct hp_run;
struct hp_selection;

/* Reads the rows of an open rank file into it, of which nothing is trusted. Where they are more
 * than a fair share among the run's ranks, it folds them over longer spans. */
void hp_side_read(struct hp_rank_file *file);

/* Appends those rows to the run's. */
void hp_side_import(struct hp_run *run, const struct hp_rank_file *file);

/* Once paths have nodes and clocks are aligned: translates the heads, and sorts the rows. */
void hp_side_place(struct hp_run *run);

/* Drops the rows of other ranks and times. Views must apply `selection->region` themselves. */
void hp_side_select(struct hp_run *run, const struct hp_selection *selection);

#endif
