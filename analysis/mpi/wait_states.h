/* What the views of waits, causes and the critical path have in common. */
#ifndef HP_ANALYSIS_MPI_WAIT_STATES_H
#define HP_ANALYSIS_MPI_WAIT_STATES_H

#include "analysis/profile/sites.h"
#include "analysis/profile/sums.h"
#include "analysis/table/table.h"

#define HP_NOTE_UNSEEN_MPI                                                                         \
    "Some MPI calls were not recorded, so waiting in them cannot be told from work."

enum {
    HP_ENOUGH_SAMPLES = 10 /* to trust the name of a sampled function */
};

/* What the time in a function is spent on: the `kind` column of causes and critical-path. */
enum hp_time_category {
    HP_TIME_IN_CODE, /* sampled, or CPU time that no sample stands for */
    HP_TIME_OFF_CPU,
    HP_TIME_IN_TRANSFER,   /* a call of MPI or of HP_FRAME_HPROF, less any wait in it */
    HP_TIME_IN_FILE_IO,    /* MPI-IO, or an OS call on a file */
    HP_TIME_ON_GPU,        /* work on a GPU, for as long as a call waited for it */
    HP_TIME_IN_OTHER_CALL, /* any other intercepted call */
    HP_TIME_BLOCKED,       /* an OS call that waits for another process: see hp_function_blocks */
};

enum hp_time_category hp_time_category_of(const struct hp_query *query, uint32_t function);
/* Whether it is a join, a lock, a condition or the like, or a wait in OpenMP. */
bool hp_function_waits_for_threads(const struct hp_query *query, uint32_t function);

/* Whether it is an OS call that waits for another process, or for a thread. */
bool hp_function_is_idle(const struct hp_query *query, uint32_t function);

const char *hp_time_category_name(enum hp_time_category category);
const char *hp_pattern_name(enum hp_pattern pattern);

/* HP_NONE for an outermost frame. That of work on a GPU is the function that launched it, and that
 * of an OS call the nearest outside the system's libraries. */
uint32_t hp_caller_of_node(const struct hp_query *query, uint32_t node);

/* By node, one node that stands for all calls from the same line. The caller frees it. */
uint32_t *hp_site_nodes(const struct hp_query *query);

/* If waits were analysed, adds notes on what the analysis could not see and returns true.
 * Otherwise adds one note that says why not. */
bool hp_note_wait_coverage(const struct hp_query *query, struct hp_table *table);

#endif
