/* The collectors' tables, from rank files to the run; see runtime/format/tables/list.h. */
#ifndef HP_MERGE_INPUT_COLLECTOR_TABLES_H
#define HP_MERGE_INPUT_COLLECTOR_TABLES_H

#include "merge/run/run.h"

struct hp_rank_file;

/* Reads and checks the rows of an open rank file, and keeps them in `file`. Where they are more
 * than a fair share among the run's ranks, it folds them over longer intervals. */
void hp_collector_rows_read(struct hp_rank_file *file);

/* Appends those rows to the run's. */
void hp_collector_rows_import(struct hp_run *run, const struct hp_rank_file *file);

/* Once paths have nodes and clocks are aligned: translates each row's times and paths, and
 * sorts the rows. */
void hp_collector_rows_place(struct hp_run *run);

/* Drops the rows of other ranks and times. Views must apply `selection->region` themselves. */
void hp_collector_rows_select(struct hp_run *run, const struct hp_selection *selection);

#endif
