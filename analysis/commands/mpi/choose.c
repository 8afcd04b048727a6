/* hprof-merge-mpi: starts the build of the parallel merge that suits the launcher. */
#include "runtime/base/error.h"
#include "runtime/base/memory.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COMMAND "hprof-merge-mpi"

/* Every process meets the same error, so only the first prints it. */
static bool is_first_process(void)
{
    static const char *const ranks[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
                                        "SLURM_PROCID"};
    for (size_t i = 0; i < HP_COUNT_OF(ranks); i++) {
        const char *rank = getenv(ranks[i]);
        if (rank)
            return strcmp(rank, "0") == 0;
    }
    return true;
}

/* Returns only if that build cannot be started, with errno. */
static void start(const char *bin, const char *abi, char **argv)
{
    char *path = hp_format("%s/../" HP_PRIVATE_DIR "/hprof-merge-%s", bin, abi);
    execv(path, argv);
    int cause = errno;
    free(path);
    errno = cause;
}

/* srun's PMIx and PMI-2 can serve either MPI, so they only suggest one. */
static const char *suggested_abi(void)
{
    if (getenv("OMPI_COMM_WORLD_RANK") || getenv("PMIX_RANK"))
        return "openmpi";
    return getenv("PMI_RANK") ? "mpich" : HP_FIRST_ABI;
}

int main(int argc, char **argv)
{
    (void)argc;
    const char *named = getenv("HPROF_MPI");
    bool is_named = named && *named && strcmp(named, "auto") != 0;
    if (is_named && strcmp(named, "openmpi") != 0 && strcmp(named, "mpich") != 0 &&
        strcmp(named, "standard") != 0) {
        if (!is_first_process())
            return 0;
        hp_say(COMMAND, "HPROF_MPI is '%s'; give openmpi, mpich or standard", named);
        return HP_EXIT_USAGE;
    }
    const char *abi = is_named ? named : suggested_abi();
    char *bin = realpath("/proc/self/exe", NULL);
    if (bin) {
        *strrchr(bin, '/') = '\0';
        start(bin, abi, argv);
        if (!is_named && errno == ENOENT)
            start(bin, HP_FIRST_ABI, argv);
    }
    int cause = errno;
    free(bin);
    if (is_first_process() || cause != ENOENT)
        hp_say(COMMAND, "cannot start its build for %s: %s; build hprof with that MPI's mpicc", abi,
               strerror(cause));
    return HP_EXIT_FAILURE;
}
