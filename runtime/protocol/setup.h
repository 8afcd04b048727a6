/* What hprof-run decided, as it reaches the recorder and every profiled process: in one
 * environment variable, since descendants inherit no descriptors. */
#ifndef HP_PROTOCOL_SETUP_H
#define HP_PROTOCOL_SETUP_H

#include "runtime/base/clock.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#define HP_SETUP_VARIABLE "HPROF_INTERNAL_SETUP"

/* The list of --ranks, as "0,8-15". It is unset for all. */
#define HP_RANKS_VARIABLE "HPROF_INTERNAL_RANKS"

/* The recorder finds its listening socket here. */
#define HP_RECORDER_SOCKET_FD 3

enum hp_setup_flag {
    HP_SETUP_RECORDS = 1 << 0,         /* unset on a rank that --ranks is sure to leave out */
    HP_SETUP_TRACES_MPI = 1 << 1,      /* --trace */
    HP_SETUP_SYNCS = 1 << 2,           /* clock sync is on, and the job may span hosts */
    HP_SETUP_PRINTS_WARNINGS = 1 << 3, /* the one rank that prints the job's warnings */
    HP_SETUP_STATS = 1 << 4,           /* --stats; the rank that prints warnings merges the run */
    HP_SETUP_PROFILE = 1 << 5,         /* --mode profile */
    HP_SETUP_OPEN_MPI = 1 << 6,        /* --mpi */
    HP_SETUP_MPICH = 1 << 7,
    HP_SETUP_EXPECTS_MPI = 1 << 8, /* an MPI launcher started several ranks */
    HP_SETUP_TRACES_CUDA = 1 << 9,
    HP_SETUP_TRACES_NVTX = 1 << 10,
    HP_SETUP_CUDA_MEMORY = 1 << 11,    /* --cuda-memory-usage */
    HP_SETUP_PROFILER_RANGE = 1 << 12, /* --capture-range cudaProfilerApi */
    HP_SETUP_TRACES_CALLS = 1 << 13,
    HP_SETUP_MAY_SYNC = 1 << 14,       /* --clock-sync */
    HP_SETUP_DEFAULT_FOLDER = 1 << 15, /* there is no -o */
    HP_SETUP_MAY_USE_PERF = 1 << 16,   /* the recorder may try to open perf events */
    HP_SETUP_TRACES_OS = 1 << 20,
    HP_SETUP_TRACES_OPENMP = 1 << 21,
};

struct hp_setup {
    uint64_t socket; /* a random number that names the recorder's socket */
    struct hp_tick_clock clock;
    uint64_t start_ticks;
    uint32_t flags, sample_rate;
    int32_t rank, size;      /* the launcher's; `size` is 0 if it does not say */
    int32_t top_pid;         /* the process that hprof-run became */
    uint64_t max_size;       /* bytes of a rank file */
    uint64_t max_run_size;   /* bytes of the run's folder */
    int64_t delay_ns;        /* after the start */
    int64_t duration_ns;     /* 0: to the end */
    int64_t threshold_ns;    /* from which an OS call or an OpenMP wait is an event */
    char capture_range[128]; /* the region that alone is recorded, or "" */
    char folder[PATH_MAX];   /* of the run, absolute */
};

bool hp_setup_export(const struct hp_setup *setup);

/* False if the variable is absent or malformed. */
bool hp_setup_import(struct hp_setup *setup);

/* Whether --ranks chooses this rank. The MPI wrappers use this and the next,
 * and link no library. */
static inline bool hp_setup_selects_rank(int32_t rank)
{
    char *at = getenv(HP_RANKS_VARIABLE);
    if (!at)
        return true;
    do {
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        if (rank >= first && rank <= last)
            return true;
    } while (*at++ == ',');
    return false;
}

/* Sets HP_SETUP_PRINTS_WARNINGS if `rank` is the first that is chosen, and otherwise clears it. */
static inline void hp_setup_choose_printing_rank(struct hp_setup *setup, int32_t rank)
{
    const char *list = getenv(HP_RANKS_VARIABLE);
    setup->flags &= ~HP_SETUP_PRINTS_WARNINGS;
    if (rank == (list ? strtol(list, NULL, 10) : 0))
        setup->flags |= HP_SETUP_PRINTS_WARNINGS;
}

/* The abstract address named by `number`. Returns its length. Safe in a signal handler. */
socklen_t hp_setup_address(uint64_t number, struct sockaddr_un *address);

/* Takes the name `number` on this node, for as long as the returned descriptor stays open. Returns
 * -1 if that fails, with EADDRINUSE if another process has it. It changes no file. */
int hp_node_lock_try(uint64_t number);

/* True for one process of the job: the first to create the file `mark` in the run's folder. Where
 * that cannot be created, it is true on the rank that prints warnings. Safe in a signal handler. */
bool hp_setup_first_to_warn(const struct hp_setup *setup, const char *mark);

#endif
