/* Finds the libgomp that a caller would have reached without libhprof.
 *
 * A process may hold several, as when Python loads extensions that each bring their own. A region
 * that ran on the wrong one would give wrong results. */
#ifndef HP_COLLECTORS_OPENMP_GOMP_RUNTIME_H
#define HP_COLLECTORS_OPENMP_GOMP_RUNTIME_H

#include <stdbool.h>

#define HP_GOMP_FUNCTIONS(X)                                                                       \
    X(GOMP_parallel)                                                                               \
    X(GOMP_parallel_reductions)                                                                    \
    X(GOMP_parallel_sections)                                                                      \
    X(GOMP_parallel_loop_static)                                                                   \
    X(GOMP_parallel_loop_dynamic)                                                                  \
    X(GOMP_parallel_loop_guided)                                                                   \
    X(GOMP_parallel_loop_nonmonotonic_dynamic)                                                     \
    X(GOMP_parallel_loop_nonmonotonic_guided)                                                      \
    X(GOMP_parallel_loop_runtime)                                                                  \
    X(GOMP_parallel_loop_nonmonotonic_runtime)                                                     \
    X(GOMP_parallel_loop_maybe_nonmonotonic_runtime)                                               \
    X(GOMP_barrier)                                                                                \
    X(GOMP_barrier_cancel)                                                                         \
    X(GOMP_loop_end)                                                                               \
    X(GOMP_loop_end_cancel)                                                                        \
    X(GOMP_sections_end)                                                                           \
    X(GOMP_sections_end_cancel)                                                                    \
    X(GOMP_single_copy_start)                                                                      \
    X(GOMP_single_copy_end)                                                                        \
    X(GOMP_taskwait)                                                                               \
    X(GOMP_taskwait_depend)                                                                        \
    X(GOMP_taskgroup_end)                                                                          \
    X(GOMP_critical_start)                                                                         \
    X(GOMP_critical_name_start)                                                                    \
    X(GOMP_ordered_start)                                                                          \
    X(GOMP_task)                                                                                   \
    X(GOMP_taskloop)                                                                               \
    X(GOMP_taskloop_ull)

struct hp_gomp {
#define HP_GOMP_FIELD(name) void *(name);
    HP_GOMP_FUNCTIONS(HP_GOMP_FIELD)
    bool is_timed; /* not if it is LLVM's in disguise, which reports through OMPT */
};

/* `code` is an address in the caller, and `current` the runtime of the thread's team, or NULL.
 * Keeps errno. A process without any runtime ends, as it would have in the loader. */
const struct hp_gomp *hp_gomp_of(const void *code, const struct hp_gomp *current);

#endif
