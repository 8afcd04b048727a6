/* Finds MPI calls that no wrapper saw. A sample inside a recorded call is dropped, so any sample
 * inside one of the MPI library's public functions belongs to a call that was not recorded. */
#ifndef HP_MERGE_QUERY_UNSEEN_MPI_H
#define HP_MERGE_QUERY_UNSEEN_MPI_H

#include "merge/query/query.h"

/* A note that names the functions and their callers, for the caller to free. NULL if the chosen
 * ranks have no such sample, or if MPI calls were not meant to be recorded. */
char *hp_unseen_mpi_describe(const struct hp_query *query);

#endif
