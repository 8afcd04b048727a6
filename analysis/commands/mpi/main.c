/* hprof-merge-mpi for one MPI library. The root process runs hprof-merge's own main, and alone
 * reads the command line, prints, and reports errors. The others serve it. */
#include "analysis/commands/mpi/transport.h"
#include "merge/merge.h"
#include "merge/parallel/pool.h"
#include "runtime/base/memory.h"

#include <hdf5.h>
#include <stdlib.h>

int hp_merge_main(int argc, char **argv);

/* The root process may exit before a merge, as after --help,
 * and anyone during one for lack of memory. */
static void on_exit_early(void)
{
    if (hp_transport_is_busy())
        hp_transport_abort();
    hp_merge_dismiss();
}

/* Under another MPI's launcher each process is alone in its world, and would merge the whole run.
 * Returns the launcher's number for this process if so, else -1. */
static long number_if_isolated(void)
{
    static const char *const variables[][2] = {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                               {"PMI_SIZE", "PMI_RANK"},
                                               {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}};
    for (size_t i = 0; hp_transport()->count == 1 && i < HP_COUNT_OF(variables); i++) {
        const char *size = getenv(variables[i][0]), *rank = getenv(variables[i][1]);
        if (size && rank)
            return strtol(size, NULL, 10) > 1 ? strtol(rank, NULL, 10) : -1;
    }
    return -1;
}

int main(int argc, char **argv)
{
    /* A parallel HDF5 that starts after MPI ends with it, and may belong to another MPI. */
    H5open();
    hp_transport_join(hp_transport_start(&argc, &argv));
    atexit(on_exit_early);
    long number = number_if_isolated();
    if (number == 0)
        hp_say("hprof-merge-mpi",
               "the launcher's processes did not find each other; name its MPI with "
               "HPROF_MPI=openmpi or mpich, or give srun the --mpi that this MPI needs");
    if (number >= 0)
        return number == 0 ? HP_EXIT_FAILURE : 0;
    if (hp_is_root())
        return hp_merge_main(argc, argv);
    hp_merge_serve();
    return 0;
}
