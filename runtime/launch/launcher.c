#include "runtime/launch/launcher.h"

#include "runtime/base/clock.h"
#include "runtime/base/map.h"
#include "runtime/base/memory.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct kind {
    const char *name;
    const char *rank, *size, *local_size; /* variables */
    const char *marker;                   /* a further variable that must be set */
    bool is_for_mpi;
    const char *keys[5];                /* variables that tell launches apart */
    bool (*ask)(char *id, size_t room); /* for a launcher that sets none */
};

static const char *text_of(const char *variable)
{
    const char *text = variable ? getenv(variable) : NULL;
    return text ? text : "";
}

/* -1 unless it holds a number that could be a rank. */
static int32_t number_of(const char *variable)
{
    const char *text = text_of(variable);
    char *end;
    long number = strtol(text, &end, 10);
    return end > text && !*end && number >= 0 && number < INT32_MAX ? (int32_t)number : -1;
}

static void write_digest(char *id, size_t room, uint64_t hash)
{
    snprintf(id, room, "%08x", (unsigned)(hash >> 32));
}

/* Hydra names each launch's key-value space, and answers this before MPI_Init without harm. The
 * same request kills a job under srun, where Hydra's own variables are not set. */
static bool ask_hydra(char *id, size_t room)
{
    static const char question[] = "cmd=get_my_kvsname\n";
    struct pollfd socket = {.fd = number_of("PMI_FD"), .events = POLLIN};
    if (socket.fd < 0 || write(socket.fd, question, strlen(question)) < 0)
        return false;
    char answer[512];
    size_t length = 0;
    while (length < sizeof answer && !memchr(answer, '\n', length)) {
        ssize_t got = poll(&socket, 1, 10000) > 0
                          ? read(socket.fd, answer + length, sizeof answer - length)
                          : 0;
        if (got <= 0)
            return false;
        length += (size_t)got;
    }
    write_digest(id, room, hp_hash_bytes(answer, length));
    return true;
}

static bool ask_slurm(char *id, size_t room)
{
    int32_t job = number_of("SLURM_JOB_ID"), step = number_of("SLURM_STEP_ID");
    return job >= 0 && snprintf(id, room, "%d.%d", job, step) > 0;
}

/* The innermost launcher comes first: mpirun and torchrun pass Slurm's variables on, where they
 * mean something else. A batch script has SLURM_PROCID but no step. */
static const struct kind kinds[] = {
    {"torchrun",
     "RANK",
     "WORLD_SIZE",
     "LOCAL_WORLD_SIZE",
     "TORCHELASTIC_RUN_ID",
     false,
     {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"},
     NULL},
    {"Open MPI's mpirun",
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     NULL,
     true,
     {"OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE", "SLURM_JOB_ID"},
     NULL},
    {"Hydra",
     "PMI_RANK",
     "PMI_SIZE",
     "MPI_LOCALNRANKS",
     "MPI_LOCALRANKID",
     true,
     {"PMI_KVSNAME", "SLURM_JOB_ID"},
     ask_hydra},
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL, "SLURM_STEP_ID", false, {0}, ask_slurm},
    {"a PMIx launcher", "PMIX_RANK", NULL, NULL, "PMIX_NAMESPACE", true, {"PMIX_NAMESPACE"}, NULL},
    {"a PMI launcher", "PMI_RANK", "PMI_SIZE", NULL, "PMI_JOBID", true, {"PMI_JOBID"}, NULL},
};

static const struct kind *find_kind(void)
{
    for (const struct kind *kind = kinds; kind < kinds + HP_COUNT_OF(kinds); kind++) {
        /* Slurm numbers its interactive shell as a step above 2^31. */
        bool marked = kind->ask == ask_slurm ? number_of(kind->marker) >= 0
                                             : !kind->marker || getenv(kind->marker);
        if (marked && number_of(kind->rank) >= 0)
            return kind;
    }
    return NULL;
}

int32_t hp_launcher_rank(void)
{
    const struct kind *kind = find_kind();
    return kind ? number_of(kind->rank) : 0;
}

static void name_launch(const struct kind *kind, struct hp_launcher *launcher)
{
    if (kind->ask && kind->ask(launcher->id, sizeof launcher->id))
        return;
    uint64_t hash = (uint64_t)launcher->size;
    for (const char *const *key = kind->keys; *key; key++)
        hash = hp_hash_mix(hash, hp_hash_bytes(text_of(*key), strlen(text_of(*key))));
    write_digest(launcher->id, sizeof launcher->id, hash);
}

void hp_launcher_detect(struct hp_launcher *launcher)
{
    const struct kind *kind = find_kind();
    *launcher = (struct hp_launcher){.name = "none", .size = 1, .one_host = true};
    if (!kind) {
        uint64_t hash = hp_hash_mix((uint64_t)getpid(), (uint64_t)hp_clock_ns(CLOCK_REALTIME));
        char host[256] = "";
        gethostname(host, sizeof host - 1);
        write_digest(launcher->id, sizeof launcher->id,
                     hp_hash_mix(hash, hp_hash_bytes(host, strlen(host))));
        return;
    }
    launcher->name = kind->name;
    launcher->rank = number_of(kind->rank);
    launcher->size = HP_MAX(number_of(kind->size), 0);
    if (kind->ask == ask_slurm && !launcher->size)
        launcher->size = HP_MAX(number_of("SLURM_NTASKS"), 0);
    launcher->one_host = kind->ask == ask_slurm ? number_of("SLURM_STEP_NUM_NODES") == 1
                                                : number_of(kind->local_size) == launcher->size;
    launcher->is_for_mpi = kind->is_for_mpi || getenv("PMIX_RANK") || getenv("PMI_RANK");
    launcher->several_programs = number_of("OMPI_NUM_APP_CTX") > 1;
    name_launch(kind, launcher);
    size_t length = strlen(launcher->id);
    int32_t restarts = number_of("SLURM_RESTART_COUNT");
    if (restarts > 0)
        snprintf(launcher->id + length, sizeof launcher->id - length, "r%d", restarts);
}
