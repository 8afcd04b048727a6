/* GCC's OpenMP runtime, which has no tool interface: libhprof intercepts the functions that
 * compiled code calls. */
#include "runtime/collectors/openmp/gomp_runtime.h"
#include "runtime/collectors/openmp/team.h"
#include "runtime/probe/versions.h"

#define GOMP_FUNCTION(type, name, parameters) HP_VERSIONED(HP_GOMP_VERSIONS, type, name, parameters)
#define REAL(runtime, name) ((__typeof__(&hp_wrap_##name))(runtime)->name)

typedef void body_function(void *data);

/* Of the innermost team that this thread is in. */
static __thread const struct hp_gomp *team_runtime __attribute__((tls_model("initial-exec")));

/* The region that this thread has begun and is about to join, or NULL. */
static __thread const struct region *begun __attribute__((tls_model("initial-exec")));

static bool is_timed(const struct hp_gomp *runtime)
{
    return runtime->is_timed && (hp_setup.flags & HP_SETUP_TRACES_OPENMP);
}

/* ---- Parallel regions ---------------------------------------------------------------------- */

/* The team gets this in place of the body's data, and run_body in place of the body. */
struct region {
    void *reductions; /* GOMP_parallel_reductions reads the data's first word */
    body_function *body;
    void *data;
    const struct hp_gomp *runtime, *outer_runtime;
    struct hp_team *team;
    bool is_timed;
};

static void run_body(void *argument)
{
    const struct region *region = argument;
    bool is_worker = begun != region;
    begun = NULL;
    team_runtime = region->runtime;
    if (region->is_timed)
        hp_team_join(region->team, is_worker);
    region->body(region->data);
    if (region->team)
        hp_omp_begin_wait(HP_OMP_JOIN);
}

static void begin_region(struct region *region, body_function *body, void *data,
                         struct hp_call_site site)
{
    hp_probe_start();
    *region = (struct region){.body = body, .data = data, .outer_runtime = team_runtime};
    region->runtime = hp_gomp_of((const void *)body, team_runtime);
    region->is_timed = is_timed(region->runtime);
    region->team = region->is_timed ? hp_team_begin((const void *)body, site) : NULL;
    begun = region;
}

static void end_region(const struct region *region)
{
    hp_team_end(region->team);
    team_runtime = region->outer_runtime;
}

#define LIST(...) __VA_ARGS__

#define PARALLEL(name, parameters, arguments)                                                      \
    GOMP_FUNCTION(void, name,                                                                      \
                  (body_function * body, void *data, unsigned threads, LIST parameters))           \
    {                                                                                              \
        struct region region;                                                                      \
        begin_region(&region, body, data, HP_CALL_SITE());                                         \
        REAL(region.runtime, name)(run_body, &region, threads, LIST arguments);                    \
        end_region(&region);                                                                       \
    }
#define CHUNKED_LOOP(name)                                                                         \
    PARALLEL(name, (long first, long end, long step, long chunk, unsigned flags),                  \
             (first, end, step, chunk, flags))
#define RUNTIME_LOOP(name)                                                                         \
    PARALLEL(name, (long first, long end, long step, unsigned flags), (first, end, step, flags))

/* clang-format off */
PARALLEL(GOMP_parallel, (unsigned flags), (flags))
PARALLEL(GOMP_parallel_sections, (unsigned count, unsigned flags), (count, flags))
CHUNKED_LOOP(GOMP_parallel_loop_static)
CHUNKED_LOOP(GOMP_parallel_loop_dynamic)
CHUNKED_LOOP(GOMP_parallel_loop_guided)
CHUNKED_LOOP(GOMP_parallel_loop_nonmonotonic_dynamic)
CHUNKED_LOOP(GOMP_parallel_loop_nonmonotonic_guided)
RUNTIME_LOOP(GOMP_parallel_loop_runtime)
RUNTIME_LOOP(GOMP_parallel_loop_nonmonotonic_runtime)
RUNTIME_LOOP(GOMP_parallel_loop_maybe_nonmonotonic_runtime)
/* clang-format on */

GOMP_FUNCTION(unsigned, GOMP_parallel_reductions,
              (body_function * body, void *data, unsigned threads, unsigned flags))
{
    struct region region;
    begin_region(&region, body, data, HP_CALL_SITE());
    region.reductions = *(void **)data;
    unsigned size =
        REAL(region.runtime, GOMP_parallel_reductions)(run_body, &region, threads, flags);
    end_region(&region);
    return size;
}

/* ---- Waits --------------------------------------------------------------------------------- */

/* Those without a result or an argument get and pass a register that means nothing. */
#define WAITS(name, wait)                                                                          \
    GOMP_FUNCTION(uintptr_t, name, (void *argument))                                               \
    {                                                                                              \
        const struct hp_gomp *runtime = hp_gomp_of(__builtin_return_address(0), team_runtime);     \
        if (!is_timed(runtime))                                                                    \
            return REAL(runtime, name)(argument);                                                  \
        hp_omp_begin_wait(wait);                                                                   \
        uintptr_t result = REAL(runtime, name)(argument);                                          \
        hp_omp_end_wait(HP_CALL_SITE());                                                           \
        return result;                                                                             \
    }

/* clang-format off */
WAITS(GOMP_barrier, HP_OMP_BARRIER)
WAITS(GOMP_barrier_cancel, HP_OMP_BARRIER)
WAITS(GOMP_loop_end, HP_OMP_BARRIER)
WAITS(GOMP_loop_end_cancel, HP_OMP_BARRIER)
WAITS(GOMP_sections_end, HP_OMP_BARRIER)
WAITS(GOMP_sections_end_cancel, HP_OMP_BARRIER)
WAITS(GOMP_single_copy_start, HP_OMP_BARRIER)
WAITS(GOMP_single_copy_end, HP_OMP_BARRIER)
WAITS(GOMP_taskwait, HP_OMP_TASKWAIT)
WAITS(GOMP_taskwait_depend, HP_OMP_TASKWAIT)
WAITS(GOMP_taskgroup_end, HP_OMP_TASKWAIT)
WAITS(GOMP_critical_start, HP_OMP_CRITICAL)
WAITS(GOMP_critical_name_start, HP_OMP_CRITICAL)
WAITS(GOMP_ordered_start, HP_OMP_CRITICAL)
/* clang-format on */

/* ---- Tasks --------------------------------------------------------------------------------- */

/* Tasks run inside waits, and are work. The runtime copies and edits a task's data, so that cannot
 * be wrapped as a region's is. Instead each task function gets a trampoline of its own. */
enum {
    TRAMPOLINES = 512
};

static _Atomic(body_function *) task_bodies[TRAMPOLINES];

static __attribute__((noinline)) void run_task(void *data, size_t number)
{
    enum hp_omp_wait wait = hp_omp_end_wait(HP_CALL_SITE());
    task_bodies[number](data);
    hp_omp_resume_wait(wait);
}

/* Applies X to the octal numbers 0000 to 0777. */
#define EACH_OF_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
/* clang-format off */
#define EACH_OF_64(X, n)                                                                           \
    EACH_OF_8(X, n##0) EACH_OF_8(X, n##1) EACH_OF_8(X, n##2) EACH_OF_8(X, n##3)                    \
    EACH_OF_8(X, n##4) EACH_OF_8(X, n##5) EACH_OF_8(X, n##6) EACH_OF_8(X, n##7)
#define EACH_TRAMPOLINE(X)                                                                           \
    EACH_OF_64(X, 00) EACH_OF_64(X, 01) EACH_OF_64(X, 02) EACH_OF_64(X, 03)                        \
    EACH_OF_64(X, 04) EACH_OF_64(X, 05) EACH_OF_64(X, 06) EACH_OF_64(X, 07)
#define DEFINE_TRAMPOLINE(n) static void trampoline_##n(void *data) { run_task(data, n); }
#define LIST_TRAMPOLINE(n) trampoline_##n,

EACH_TRAMPOLINE(DEFINE_TRAMPOLINE)
static body_function *const trampolines[TRAMPOLINES] = {EACH_TRAMPOLINE(LIST_TRAMPOLINE)};
/* clang-format on */

/* With none left, the task runs unseen. */
static body_function *trampoline_for(body_function *body, const struct hp_gomp *runtime)
{
    size_t first = (uintptr_t)body / sizeof body;
    for (size_t step = 0; is_timed(runtime) && step < TRAMPOLINES; step++) {
        size_t number = (first + step) % TRAMPOLINES;
        body_function *owner = task_bodies[number];
        if (owner == body ||
            (!owner && atomic_compare_exchange_strong(&task_bodies[number], &owner, body)))
            return trampolines[number];
    }
    return body;
}

/* Later versions of GCC pass more arguments, and set a flag for each that they pass. */
GOMP_FUNCTION(void, GOMP_task,
              (body_function * body, void *data, void *copy, long size, long alignment,
               uintptr_t deferrable, unsigned flags, void *depend, int priority, void *detach))
{
    const struct hp_gomp *runtime = hp_gomp_of((const void *)body, team_runtime);
    REAL(runtime, GOMP_task)
    (trampoline_for(body, runtime), data, copy, size, alignment, deferrable, flags, depend,
     priority, detach);
}

#define TASK_LOOP(name)                                                                            \
    GOMP_FUNCTION(void, name,                                                                      \
                  (body_function * body, void *data, void *copy, long size, long alignment,        \
                   unsigned flags, unsigned long tasks, int priority, long first, long end,        \
                   long step))                                                                     \
    {                                                                                              \
        const struct hp_gomp *runtime = hp_gomp_of((const void *)body, team_runtime);              \
        REAL(runtime, name)                                                                        \
        (trampoline_for(body, runtime), data, copy, size, alignment, flags, tasks, priority,       \
         first, end, step);                                                                        \
    }

TASK_LOOP(GOMP_taskloop)
TASK_LOOP(GOMP_taskloop_ull)
