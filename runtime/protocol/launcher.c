/* Launchers are known by their variables. One launcher often runs inside another and passes the
 * outer one's variables on, where they mean something else. The innermost is then found by going up
 * through the process's ancestors, until one is a launcher's daemon or lacks a launcher's rank. */
#include "runtime/protocol/launcher.h"

#include "runtime/base/clock.h"
#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/protocol/ancestors.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_ANCESTORS = 64,
};

struct process {
    int pid;
    char **environment;
};

enum purpose {
    FOR_MPI,
    FOR_ANY,
    FOR_MPI_WITH_PMI, /* for MPI if it was asked for a PMI server, and otherwise not */
    NOT_FOR_MPI,
};

struct kind {
    const char *name;
    const char *rank, *sizes[2], *local_size, *host_count; /* variables */
    const char *marker;                                    /* a further one that must be set */
    const char *keys[4];                                   /* those that tell launches apart */
    const char *daemons[6];                                /* the processes that start ranks */
    enum purpose purpose;
    /* Whether every rank is told the id of the batch job. Under ssh, some would not be. */
    bool sees_batch_job;
    bool may_be_hydra; /* whose key is in no variable */
};

static const char *text_of(char **environment, const char *variable)
{
    size_t length = variable ? strlen(variable) : 0;
    for (; length && environment && *environment; environment++)
        if (strncmp(*environment, variable, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

/* -1 unless it holds a number that could be a rank. */
static int32_t number_of(char **environment, const char *variable)
{
    const char *text = text_of(environment, variable);
    char *end = NULL;
    long number = text ? strtol(text, &end, 10) : -1;
    return number >= 0 && number < INT32_MAX && end > text && !*end ? (int32_t)number : -1;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return hp_hash_mix(hash, text ? hp_hash_bytes(text, strlen(text)) : 0);
}

/* Every proxy of a launch is given the address of its mpiexec, and the number of the group of ranks
 * that it starts. 0 under any other launcher. Asking through PMI_FD is no alternative: Hydra then
 * expects an MPI_Finalize, and kills the job when a rank ends without one. */
static uint64_t find_hydra_port(const struct process *process)
{
    struct hp_ancestor ancestor = {.pid = process->pid};
    for (int i = 0; i < MAX_ANCESTORS && hp_ancestor_next(&ancestor); i++) {
        if (strcmp(ancestor.name, "hydra_pmi_proxy") != 0)
            continue;
        char **words = hp_ancestor_texts(ancestor.pid, "cmdline");
        uint64_t hash = 0;
        for (char **word = words; word && *word; word++)
            if (strcmp(*word, "--control-port") == 0 || strcmp(*word, "--pgid") == 0)
                hash = hash_text(hash, word[1]);
        free(words);
        return hash;
    }
    return 0;
}

/* Where the ancestors do not decide, the first that fits is taken, so those that usually run inside
 * others come first. The last ones stand for any launcher that speaks their protocol. */
static const struct kind kinds[] = {
    {.name = "torchrun",
     .rank = "RANK",
     .sizes = {"WORLD_SIZE"},
     .local_size = "LOCAL_WORLD_SIZE",
     .marker = "TORCHELASTIC_RUN_ID",
     .keys = {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"},
     .purpose = NOT_FOR_MPI},
    {.name = "Open MPI's mpirun",
     .rank = "OMPI_COMM_WORLD_RANK",
     .sizes = {"OMPI_COMM_WORLD_SIZE"},
     .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
     .keys = {"OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE", "SLURM_JOB_ID"},
     .daemons = {"mpirun", "mpirun.openmpi", "orterun", "orted", "prte*", "mpiexec.openmpi"}},
    {.name = "MVAPICH's mpirun_rsh",
     .rank = "MV2_COMM_WORLD_RANK",
     .sizes = {"MV2_COMM_WORLD_SIZE"},
     .local_size = "MV2_COMM_WORLD_LOCAL_SIZE",
     .keys = {"MPIRUN_ID", "MPISPAWN_MPIRUN_ID", "MPDMAN_KVS_TEMPLATE"},
     .daemons = {"mpispawn"}},
    /* Intel MPI's proxies are not given a port, but its ranks get a UUID. */
    {.name = "Hydra",
     .rank = "PMI_RANK",
     .sizes = {"PMI_SIZE"},
     .local_size = "MPI_LOCALNRANKS",
     .marker = "MPI_LOCALRANKID",
     .keys = {"PMI_KVSNAME", "I_MPI_HYDRA_UUID", "HYDRA_BSTRAP_PGID"},
     .sees_batch_job = true,
     .daemons = {"hydra_pmi_proxy"},
     .may_be_hydra = true},
    {.name = "Hydra with -pmi-port",
     .rank = "PMI_ID",
     .marker = "MPI_LOCALRANKID",
     .keys = {"I_MPI_HYDRA_UUID"},
     .sees_batch_job = true,
     .daemons = {"hydra_pmi_proxy"},
     .may_be_hydra = true},
    /* A job id is unique only within its Flux instance. */
    {.name = "Flux",
     .rank = "FLUX_TASK_RANK",
     .sizes = {"FLUX_JOB_SIZE"},
     .host_count = "FLUX_JOB_NNODES",
     .keys = {"FLUX_JOB_ID", "FLUX_JOB_ID_PATH"},
     .sees_batch_job = true,
     .daemons = {"flux-shell"},
     .purpose = FOR_ANY},
    {.name = "jsrun",
     .rank = "JSM_NAMESPACE_RANK",
     .sizes = {"JSM_NAMESPACE_SIZE"},
     .local_size = "JSM_NAMESPACE_LOCAL_SIZE",
     .keys = {"PMIX_NAMESPACE"},
     .sees_batch_job = true,
     .daemons = {"jsm*"},
     .purpose = FOR_ANY},
    /* On Crays, srun sets the variables of the next two as well. */
    {.name = "srun",
     .rank = "SLURM_PROCID",
     .sizes = {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"},
     .host_count = "SLURM_STEP_NUM_NODES",
     .marker = "SLURM_STEP_ID",
     .daemons = {"slurmstepd"},
     .purpose = FOR_MPI_WITH_PMI},
    {.name = "PALS",
     .rank = "PALS_RANKID",
     .sizes = {"PMI_SIZE"},
     .local_size = "PALS_LOCAL_SIZE",
     .keys = {"PALS_APID"},
     .daemons = {"palsd"},
     .purpose = FOR_ANY},
    {.name = "ALPS",
     .rank = "ALPS_APP_PE",
     .keys = {"ALPS_APP_ID"},
     .sees_batch_job = true,
     .daemons = {"apinit"},
     .purpose = FOR_ANY},
    {.name = "a PMIx launcher",
     .rank = "PMIX_RANK",
     .marker = "PMIX_NAMESPACE",
     .keys = {"PMIX_NAMESPACE"}},
    {.name = "a PMI launcher",
     .rank = "PMI_RANK",
     .sizes = {"PMI_SIZE"},
     .marker = "PMI_JOBID",
     .keys = {"PMI_JOBID"}},
    {.name = "a PMI launcher without job ids",
     .rank = "PMI_RANK",
     .sizes = {"PMI_SIZE"},
     .marker = "PMI_FD",
     .keys = {"PMI_KVSNAME"},
     .sees_batch_job = true,
     .may_be_hydra = true},
    {.name = "a PMI launcher without job ids",
     .rank = "PMI_ID",
     .marker = "PMI_PORT",
     .sees_batch_job = true,
     .may_be_hydra = true},
};

static bool is_srun(const struct kind *kind)
{
    return kind->purpose == FOR_MPI_WITH_PMI;
}

/* A batch script has SLURM_PROCID but no step, and Slurm numbers its interactive shell as a step
 * above 2^31. */
static bool fits(const struct kind *kind, char **environment)
{
    bool marked = is_srun(kind) ? number_of(environment, kind->marker) >= 0
                                : !kind->marker || text_of(environment, kind->marker);
    return marked && number_of(environment, kind->rank) >= 0;
}

static bool is_daemon(const struct kind *kind, const char *name)
{
    for (size_t i = 0; i < HP_COUNT_OF(kind->daemons) && kind->daemons[i]; i++)
        if (fnmatch(kind->daemons[i], name, 0) == 0)
            return true;
    return false;
}

/* Whether the launcher has set its variables somewhere below the process that has `above`. */
static bool is_new(const struct kind *kind, char **environment, char **above)
{
    if (!fits(kind, above) || number_of(above, kind->rank) != number_of(environment, kind->rank))
        return true;
    return kind->keys[0] && hash_text(0, text_of(above, kind->keys[0])) !=
                                hash_text(0, text_of(environment, kind->keys[0]));
}

static const struct kind *find_kind(const struct process *process)
{
    const struct kind *fitting[HP_COUNT_OF(kinds)], *found = NULL;
    size_t count = 0;
    for (const struct kind *kind = kinds; kind < kinds + HP_COUNT_OF(kinds); kind++)
        if (fits(kind, process->environment))
            fitting[count++] = kind;
    struct hp_ancestor ancestor = {.pid = process->pid};
    for (int depth = 0; count > 1 && !found && depth < MAX_ANCESTORS; depth++) {
        if (!hp_ancestor_next(&ancestor))
            break;
        char **above = hp_ancestor_texts(ancestor.pid, "environ");
        for (size_t i = 0; i < count && !found; i++)
            if (is_daemon(fitting[i], ancestor.name))
                found = fitting[i];
        for (size_t i = 0; i < count && !found && above; i++)
            if (is_new(fitting[i], process->environment, above))
                found = fitting[i];
        free(above);
    }
    return found ? found : count ? fitting[0] : NULL;
}

bool hp_launcher_is_above(void)
{
    struct hp_ancestor ancestor = {.pid = getpid()};
    for (int depth = 0; depth < MAX_ANCESTORS && hp_ancestor_next(&ancestor); depth++)
        for (size_t i = 0; i < HP_COUNT_OF(kinds); i++)
            if (is_daemon(&kinds[i], ancestor.name))
                return true;
    return false;
}

static uint64_t hash_batch_job(uint64_t hash, char **environment)
{
    static const char *const keys[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",  "LSB_JOBINDEX",
                                       "FLUX_JOB_ID",  "JOB_ID",    "SGE_TASK_ID"};
    for (size_t i = 0; i < HP_COUNT_OF(keys); i++)
        hash = hash_text(hash, text_of(environment, keys[i]));
    return hash;
}

static void write_digest(struct hp_launcher *launcher, uint64_t hash)
{
    snprintf(launcher->id, sizeof launcher->id, "%08x", (unsigned)(hash >> 32));
}

static void name_launch(const struct kind *kind, const struct process *process,
                        struct hp_launcher *launcher)
{
    char **environment = process->environment;
    int32_t job = number_of(environment, "SLURM_JOB_ID");
    uint64_t hash =
        hp_hash_mix((uint64_t)launcher->size, kind->may_be_hydra ? find_hydra_port(process) : 0);
    for (size_t i = 0; i < HP_COUNT_OF(kind->keys); i++)
        hash = hash_text(hash, text_of(environment, kind->keys[i]));
    if (is_srun(kind) && job >= 0)
        snprintf(launcher->id, sizeof launcher->id, "%d.%d", job,
                 number_of(environment, "SLURM_STEP_ID"));
    else
        write_digest(launcher, kind->sees_batch_job ? hash_batch_job(hash, environment) : hash);
    size_t length = strlen(launcher->id);
    int32_t restarts = number_of(environment, "SLURM_RESTART_COUNT");
    if (restarts > 0)
        snprintf(launcher->id + length, sizeof launcher->id - length, "r%d", restarts);
}

static void detect(const struct process *process, struct hp_launcher *launcher)
{
    char **environment = process->environment;
    const struct kind *kind = find_kind(process);
    *launcher = (struct hp_launcher){.size = 1, .one_host = true, .may_start_mpi = true};
    if (!kind)
        return;
    launcher->name = kind->name;
    launcher->rank = number_of(environment, kind->rank);
    launcher->size = 0;
    for (size_t i = 0; i < HP_COUNT_OF(kind->sizes) && !launcher->size; i++)
        launcher->size = HP_MAX(number_of(environment, kind->sizes[i]), 0);
    launcher->one_host = launcher->size == 1 || number_of(environment, kind->host_count) == 1 ||
                         number_of(environment, kind->local_size) == launcher->size;
    bool has_pmi = text_of(environment, "PMIX_RANK") || text_of(environment, "PMI_RANK");
    bool is_cray = text_of(environment, "PALS_RANKID") || text_of(environment, "ALPS_APP_PE");
    launcher->is_for_mpi = kind->purpose == FOR_MPI || (is_srun(kind) && has_pmi);
    launcher->may_start_mpi = is_srun(kind) ? has_pmi || is_cray : kind->purpose != NOT_FOR_MPI;
    launcher->several_programs = strcmp(kind->rank, "OMPI_COMM_WORLD_RANK") == 0 &&
                                 number_of(environment, "OMPI_NUM_APP_CTX") > 1;
    name_launch(kind, process, launcher);
}

void hp_launcher_detect(struct hp_launcher *launcher)
{
    detect(&(struct process){getpid(), environ}, launcher);
    if (launcher->name)
        return;
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    uint64_t hash = hp_hash_mix((uint64_t)getpid(), (uint64_t)hp_clock_ns(CLOCK_REALTIME));
    write_digest(launcher, hash_text(hash, host));
}

void hp_launcher_detect_in(int pid, struct hp_launcher *launcher)
{
    struct process process = {pid, hp_ancestor_texts(pid, "environ")};
    detect(&process, launcher);
    if (!launcher->name)
        write_digest(launcher, hash_batch_job(find_hydra_port(&process), environ));
    free(process.environment);
}
