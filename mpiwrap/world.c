#include "mpiwrap/world.h"

#include "mpiwrap/objects.h"

const struct hp_probe_api *hp_api;
bool hp_threaded;
/* It is held for far less time than a sleep takes, so waiters spin first. */
pthread_mutex_t hp_mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

static MPI_Group world_group;
static bool has_world_group, initialised, is_left_out;
static int open_sessions;

/* A size of 0 says nothing about the rank. */
static void report_phase(struct hp_mpi_call *call, enum hp_mpi_phase phase, int rank, int size)
{
    struct hp_mpi_body body = {phase, rank, size};
    hp_api->become_rank();
    hp_api->append(call->thread, HP_RECORD_MPI, &(struct iovec){&body, sizeof body}, 1);
}

static void report_library(struct hp_mpi_call *call)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    if (HP_REAL(Get_library_version)(version, &(int){0}) != MPI_SUCCESS)
        return;
    size_t length = strcspn(version, ",\n");
    for (char *tab; (tab = memchr(version, '\t', length));)
        *tab = ' ';
    struct iovec parts[] = {{"mpi_library", sizeof "mpi_library"}, {version, length}, {"", 1}};
    hp_api->append(call->thread, HP_RECORD_METADATA, parts, 3);
}

static void drop_world_group(void)
{
    hp_groups_start(MPI_GROUP_NULL, 0);
    if (has_world_group)
        HP_REAL(Group_free)(&world_group);
    has_world_group = false;
}

/* When MPI and the launcher do not fit, every process is rank 0 of 1. They then keep the launcher's
 * ranks, so that they still form one run. */
static void adopt_world_group(struct hp_mpi_call *call, MPI_Group group)
{
    struct hp_setup *setup = hp_api->setup;
    int rank = 0, size = 0, offset = 0;
    drop_world_group();
    world_group = group;
    has_world_group = true;
    HP_REAL(Group_rank)(group, &rank);
    HP_REAL(Group_size)(group, &size);
    bool is_singleton = size == 1 && (setup->size > 1 || setup->rank > 0);
    if (is_singleton) {
        rank = offset = setup->rank;
        size = setup->size ? setup->size : rank + 1;
    }
    hp_setup_choose_printing_rank(setup, rank);
    if (is_singleton)
        hp_api->warn(
            "every process is MPI rank 0 of 1, so this launcher does not suit the program's "
            "MPI; use its own mpirun, or srun --mpi=pmix for Open MPI and --mpi=pmi2 for "
            "MPICH");
    is_left_out = !hp_setup_selects_rank(rank);
    hp_groups_start(group, offset);
    report_phase(call, HP_MPI_STARTED, rank, size);
    report_library(call);
}

void hp_world_prepare(struct hp_mpi_call *call)
{
    report_phase(call, HP_MPI_STARTED, 0, 0);
}

void hp_world_start(struct hp_mpi_call *call, int result)
{
    MPI_Group group;
    int level = MPI_THREAD_MULTIPLE, is_started = 0;
    if (result != MPI_SUCCESS)
        return;
    /* What looked like a tool was an imitation of MPI. Its functions must get no wrappers. */
    if (HP_REAL(Initialized)(&is_started) != MPI_SUCCESS || !is_started) {
        hp_api->setup->flags &= ~HP_SETUP_TRACES_MPI;
        return;
    }
    if (HP_REAL(Comm_group)(MPI_COMM_WORLD, &group) != MPI_SUCCESS)
        return;
    initialised = true;
    HP_REAL(Query_thread)(&level);
    hp_threaded |= level == MPI_THREAD_MULTIPLE;
    adopt_world_group(call, group);
    struct hp_signature operation = hp_comm_predefined(call, MPI_COMM_WORLD, "MPI_COMM_WORLD");
    hp_comm_predefined(call, MPI_COMM_SELF, "MPI_COMM_SELF");
    hp_call_emit(call, operation);
    if (is_left_out)
        hp_api->stop();
}

void hp_world_before_finalize(struct hp_mpi_call *call)
{
    if (!initialised)
        return;
    initialised = false;
    hp_call_blocks_on(call, hp_object_use(call, HP_COMMS, HP_HANDLE(MPI_COMM_WORLD)), HP_PEER_NONE,
                      0);
    if (!open_sessions)
        drop_world_group();
}

void hp_world_after_finalize(struct hp_mpi_call *call)
{
    if (!open_sessions)
        report_phase(call, HP_MPI_FINALIZED, 0, 0);
    hp_call_emit(call, hp_collective(call->object, HP_COLLECTIVE_MANAGE));
}

#ifdef HP_HAS_SESSIONS

/* The session that the world's group came from, without MPI_Init. */
static MPI_Session world_session;

void hp_session_start(struct hp_mpi_call *call, MPI_Session session)
{
    MPI_Group group;
    hp_threaded = true;
    open_sessions++;
    if (!has_world_group &&
        HP_REAL(Group_from_session_pset)(session, "mpi://WORLD", &group) == MPI_SUCCESS) {
        world_session = session;
        adopt_world_group(call, group);
    }
    if (is_left_out)
        hp_api->stop();
}

void hp_session_before_finalize(const MPI_Session *session)
{
    if (session && !initialised && (*session == world_session || open_sessions == 1))
        drop_world_group();
}

void hp_session_after_finalize(struct hp_mpi_call *call)
{
    if (--open_sessions == 0 && !initialised)
        report_phase(call, HP_MPI_FINALIZED, 0, 0);
}

#endif
