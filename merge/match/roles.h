/* What the function of each node means to the analysis of waits. */
#ifndef HP_MERGE_MATCH_ROLES_H
#define HP_MERGE_MATCH_ROLES_H

#include "merge/run/run.h"

/* The OS calls that have a role, as patterns for fnmatch with FNM_EXTMATCH. Programs also sleep by
 * polling no descriptor for a while. */
#define HP_OS_SLEEPS "@(*sleep|sched_yield|?(p)poll|?(p)select|epoll_*)"
#define HP_OS_THREAD_WAITS "@(pthread|sem|thrd|cnd|mtx)_*@(wait|join|lock)*"
#define HP_OS_PROCESS_WAITS                                                                        \
    "@(recv?(from|msg)|send?(to|msg)|connect|accept?(4)|?(p)poll|?(p)select|epoll_*|"              \
    "wait?(pid|4|id)|system|pclose)"
#define HP_OS_FILE_CALLS                                                                           \
    "@(?(f|fre)open?(at)|creat|?(f)close|?(p)@(read|write)?(v*)|*f@(read|write|gets)*|sendfile|"   \
    "copy_file_range|?seek|@(f|fdata|m)sync|fflush|ftruncate|posix_fallocate|flock|lockf|"         \
    "?(l)stat|unlink|rename|mkdir|?(f)@(getc|putc|puts)|getline|getdelim|*printf|*scanf)"

enum hp_role {
    /* The rank's own time. */
    HP_ROLE_OTHER,
    HP_ROLE_SLEEP,
    HP_ROLE_OS_FILE,
    HP_ROLE_THREAD_WAIT, /* waits for other threads of the rank */
    HP_ROLE_GPU_WAIT,    /* may wait for work on a GPU */
    /* The roles from here on are MPI time. A perfect network would shorten all but the first. */
    HP_ROLE_MPI_FILE,
    HP_ROLE_MPI,
    HP_ROLE_LOCAL_WORK,     /* has no operation, yet is no mere query: packing, for one */
    HP_ROLE_MATCHED_PROBE,  /* takes the message that it finds out of matching */
    HP_ROLE_REQUEST_STATUS, /* tests a request without completing it */
    HP_ROLE_INIT,
    HP_ROLE_FINALIZE,
};

static inline bool hp_role_is_mpi(enum hp_role role)
{
    return role >= HP_ROLE_MPI_FILE;
}

static inline bool hp_role_is_communication(enum hp_role role)
{
    return role > HP_ROLE_MPI_FILE;
}

static inline bool hp_role_is_file_io(enum hp_role role)
{
    return role == HP_ROLE_OS_FILE || role == HP_ROLE_MPI_FILE;
}

/* Whether it is an OS call that waits for another process: on a pipe, socket or terminal, for
 * descriptors to become ready, or for a child. */
bool hp_function_blocks(const struct hp_run *run, uint32_t function);

/* Whether it names an OS call or an OpenMP wait that takes a lock among threads. */
bool hp_name_is_of_lock(const char *name);

/* An enum hp_role for each node. The caller frees them. */
uint8_t *hp_roles_of_nodes(const struct hp_run *run);

#endif
