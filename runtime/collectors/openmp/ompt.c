/* LLVM's and Intel's OpenMP runtimes, through the standard's tool interface. Its few types and
 * numbers are fixed by OpenMP 5.0, and are repeated here so that the build needs no omp-tools.h. */
#include "runtime/collectors/openmp/team.h"
#include "runtime/probe/probe.h"

#include <dlfcn.h>
#include <stdlib.h>

enum {
    ON_PARALLEL_BEGIN = 3,
    ON_PARALLEL_END = 4,
    ON_TASK_SCHEDULE = 6,
    ON_IMPLICIT_TASK = 7,
    ON_SYNC_REGION_WAIT = 16,
    ON_MUTEX_ACQUIRE = 26,
    ON_MUTEX_ACQUIRED = 27,

    SCOPE_BEGIN = 1,
    TASK_IS_INITIAL = 1,
    TASK_FULFILLED_EARLY = 5,
    TASK_FULFILLED_LATE = 6,
    MUTEX_CRITICAL = 5,
    MUTEX_ORDERED = 7,
};

enum sync_kind {
    SYNC_IMPLICIT_BARRIER = 2,
    SYNC_TASKWAIT = 5,
    SYNC_TASKGROUP = 6,
    SYNC_PARALLEL_BARRIER = 9,
    SYNC_TEAMS_BARRIER = 10,
};

/* A region's holds its team. A task's holds the wait that it was in when it was last left. */
union data {
    uint64_t value;
    void *pointer;
};

struct tool {
    int (*initialize)(void *(*look_up)(const char *), int device, union data *own);
    void (*finalize)(union data *own);
    union data own;
};

/* Of the innermost region that this thread has begun. */
static __thread const void *region_caller __attribute__((tls_model("initial-exec")));

static void on_parallel_begin(union data *task, const void *frame, union data *region,
                              unsigned threads, int flags, const void *caller)
{
    (void)frame, (void)threads, (void)flags;
    task->pointer = (void *)region_caller;
    region_caller = caller;
    region->pointer = hp_team_begin(NULL, HP_CALL_SITE());
}

static void on_parallel_end(union data *region, union data *task, int flags, const void *caller)
{
    (void)flags, (void)caller;
    hp_team_end(region->pointer);
    region_caller = task->pointer;
    task->value = HP_OMP_WORKING;
}

static void on_implicit_task(int scope, union data *region, union data *task, unsigned threads,
                             unsigned index, int flags)
{
    (void)threads;
    if (scope != SCOPE_BEGIN || (flags & TASK_IS_INITIAL))
        return;
    task->value = HP_OMP_WORKING;
    hp_team_join(region ? region->pointer : NULL, index != 0);
}

/* Before OpenMP 5.1, the barrier at a region's end shows only in its caller: workers have none, and
 * the first thread has the region's. */
static enum hp_omp_wait wait_of(enum sync_kind kind, const void *caller)
{
    if (kind == SYNC_TASKWAIT || kind == SYNC_TASKGROUP)
        return HP_OMP_TASKWAIT;
    bool ends_region = kind == SYNC_PARALLEL_BARRIER || kind == SYNC_TEAMS_BARRIER ||
                       (kind == SYNC_IMPLICIT_BARRIER && (!caller || caller == region_caller));
    return ends_region ? HP_OMP_JOIN : HP_OMP_BARRIER;
}

/* The end of a region's last barrier comes without the region, and on a worker only much later. */
static void on_sync_wait(enum sync_kind kind, int scope, union data *region, union data *task,
                         const void *caller)
{
    (void)task;
    if (scope == SCOPE_BEGIN)
        hp_omp_begin_wait(wait_of(kind, caller));
    else if (region && kind != SYNC_PARALLEL_BARRIER && kind != SYNC_TEAMS_BARRIER)
        hp_omp_end_wait(HP_CALL_SITE());
}

static void on_task_schedule(union data *left, int status, union data *entered)
{
    if (!left || !entered || status == TASK_FULFILLED_EARLY || status == TASK_FULFILLED_LATE)
        return;
    left->value = hp_omp_end_wait(HP_CALL_SITE());
    if (entered->value < HP_OMP_WAITS)
        hp_omp_resume_wait((enum hp_omp_wait)entered->value);
}

/* Locks are left to locks.c. */
static void on_mutex_acquire(int kind)
{
    if (kind == MUTEX_CRITICAL || kind == MUTEX_ORDERED)
        hp_omp_begin_wait(HP_OMP_CRITICAL);
}

static void on_mutex_acquired(int kind)
{
    if (kind == MUTEX_CRITICAL || kind == MUTEX_ORDERED)
        hp_omp_end_wait(HP_CALL_SITE());
}

static int initialize(void *(*look_up)(const char *), int device, union data *own)
{
    (void)device, (void)own;
    int (*set_callback)(int event, void *callback) = look_up("ompt_set_callback");
    if (!set_callback)
        return 0;
    set_callback(ON_PARALLEL_BEGIN, on_parallel_begin);
    set_callback(ON_PARALLEL_END, on_parallel_end);
    set_callback(ON_IMPLICIT_TASK, on_implicit_task);
    set_callback(ON_SYNC_REGION_WAIT, on_sync_wait);
    set_callback(ON_TASK_SCHEDULE, on_task_schedule);
    set_callback(ON_MUTEX_ACQUIRE, on_mutex_acquire);
    set_callback(ON_MUTEX_ACQUIRED, on_mutex_acquired);
    return 1;
}

static void finalize(union data *own)
{
    (void)own;
}

/* A runtime takes only one tool, and one that the user brought comes first. */
HP_EXPORT struct tool *ompt_start_tool(unsigned version, const char *runtime)
{
    static struct tool tool = {.initialize = initialize, .finalize = finalize};
    hp_probe_start();
    __typeof__(&ompt_start_tool) next = dlsym(RTLD_NEXT, "ompt_start_tool");
    dlerror();
    struct tool *other = next ? next(version, runtime) : NULL;
    if (!hp_recording || !(hp_setup.flags & HP_SETUP_TRACES_OPENMP))
        return other;
    const char *libraries = getenv("OMP_TOOL_LIBRARIES");
    if (!other && !(libraries && *libraries))
        return &tool;
    hp_omp_has_other_tool = true;
    hp_probe_warn("the OpenMP runtime has another tool, so its regions and waits are not recorded; "
                  "run without that tool or OMP_TOOL_LIBRARIES to have them");
    return other;
}
