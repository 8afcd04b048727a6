/* What things are called in an export. Results that are not const belong to the caller. */
#ifndef HP_ANALYSIS_EXPORT_NAMES_H
#define HP_ANALYSIS_EXPORT_NAMES_H

#include "merge/run/run.h"

static inline const char *hp_export_function_name(const struct hp_run *run, uint32_t function)
{
    return hp_run_text(run, run->functions.items[function].name);
}

/* A rank's rows of a collector's table. */
struct hp_row_range hp_export_collector_rows(const struct hp_run *run,
                                             enum hp_collector_table_id table, int32_t rank);

/* By NVTX, or else "main", or else the kernel's name for it with its tid. */
char *hp_export_thread_name(const struct hp_run *run, const struct hp_rank_row *rank,
                            uint32_t thread);

/* The name that the program gave it, or else its creator and its row. */
char *hp_export_object_name(const struct hp_run *run, uint32_t object);

const char *hp_export_op_name(enum hp_op op);
const char *hp_export_gpu_kind_name(uint32_t kind);

/* With U+FFFD for each byte that is not UTF-8, as in the JSON of hprof-report. */
char *hp_export_valid_text(const char *text);

/* What an MPI function is for, in its blocking, non-blocking or persistent form. */
enum hp_mpi_role {
    HP_MPI_OTHER,
    HP_MPI_FILE, /* reads or writes */
    HP_MPI_PUT,
    HP_MPI_GET,
    HP_MPI_ACCUMULATE,
    HP_MPI_FETCH_AND_ACCUMULATE,
    HP_MPI_COMPARE_AND_SWAP,
    HP_MPI_POINT_TO_POINT,
    HP_MPI_START_OR_WAIT,
    /* From here on, the collectives that move data or synchronise. */
    HP_MPI_NEIGHBOUR,
    HP_MPI_BARRIER,
    HP_MPI_BCAST,
    HP_MPI_GATHER,
    HP_MPI_GATHERV,
    HP_MPI_SCATTER,
    HP_MPI_SCATTERV,
    HP_MPI_ALLGATHER,
    HP_MPI_ALLGATHERV,
    HP_MPI_ALLTOALL,
    HP_MPI_ALLTOALLV,
    HP_MPI_ALLTOALLW,
    HP_MPI_ALLREDUCE,
    HP_MPI_REDUCE,
    HP_MPI_REDUCE_SCATTER,
    HP_MPI_REDUCE_SCATTER_BLOCK,
    HP_MPI_SCAN,
    HP_MPI_EXSCAN,
    HP_MPI_ROLES
};

/* By function. */
enum hp_mpi_role *hp_export_mpi_roles(const struct hp_run *run);

#endif
