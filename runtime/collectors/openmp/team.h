/* OpenMP's parallel regions and waits, whichever runtime reports them. All of it keeps errno.
 *
 * hprof adds no synchronisation of its own. So a worker cannot see its wait at a region's end come
 * to an end: it goes on to idle in the runtime. The thread that began the region writes that time
 * into the worker's call statistics, and the worker records the wait when it is next woken. If it
 * never is, the recorder does. */
#ifndef HP_COLLECTORS_OPENMP_TEAM_H
#define HP_COLLECTORS_OPENMP_TEAM_H

#include "runtime/probe/api.h"

enum hp_omp_wait {
    HP_OMP_WORKING,
    HP_OMP_BARRIER,
    HP_OMP_JOIN,
    HP_OMP_TASKWAIT,
    HP_OMP_CRITICAL,
    HP_OMP_LOCK,
    HP_OMP_WAITS
};

struct hp_team;

/* LLVM's runtime reports to a tool that the user brought. Set before the first lock is made. */
extern bool hp_omp_has_other_tool;

/* On the thread that meets a parallel region. `body` is the function that the team will run, or
 * NULL. Returns NULL if the region is not recorded; the other functions take that too. */
struct hp_team *hp_team_begin(const void *body, struct hp_call_site site);
void hp_team_end(struct hp_team *team);

/* On each thread of the team, before it runs the body. */
void hp_team_join(struct hp_team *team, bool is_worker);

/* A thread that runs a task while it waits ends its wait, and then resumes it. */
void hp_omp_begin_wait(enum hp_omp_wait wait);
void hp_omp_resume_wait(enum hp_omp_wait wait);

/* Returns the wait that it ended. Not for HP_OMP_JOIN, once the whole team has arrived. */
enum hp_omp_wait hp_omp_end_wait(struct hp_call_site site);

#endif
