#include "merge/match/roles.h"

#include "runtime/format/tables/call_statistics.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* The first row that fits a function's kind and name wins. */
static const struct {
    enum hp_frame_kind kind;
    enum hp_role role;
    const char *pattern;
} rules[] = {
    {HP_FRAME_MPI, HP_ROLE_INIT, "MPI_Init?(_thread)"},
    {HP_FRAME_MPI, HP_ROLE_FINALIZE, "MPI_Finalize"},
    {HP_FRAME_MPI, HP_ROLE_MATCHED_PROBE, "MPI_@(Mprobe|Improbe)"},
    {HP_FRAME_MPI, HP_ROLE_REQUEST_STATUS, "MPI_@(Request_get_status*|Parrived)"},
    {HP_FRAME_MPI, HP_ROLE_MPI_FILE, "MPI_File_*"},
    {HP_FRAME_MPI, HP_ROLE_LOCAL_WORK, "MPI_@(Pack|Unpack|Reduce_local)*"},
    {HP_FRAME_MPI, HP_ROLE_MPI, "*"},
    {HP_FRAME_HPROF, HP_ROLE_LOCAL_WORK, "*"},
    {HP_FRAME_CUDA, HP_ROLE_GPU_WAIT, "*@(Synchronize|Memcpy|Free)*"},
    {HP_FRAME_OS, HP_ROLE_SLEEP, HP_OS_SLEEPS},
    {HP_FRAME_OS, HP_ROLE_THREAD_WAIT, HP_OS_THREAD_WAITS},
    {HP_FRAME_OS, HP_ROLE_OS_FILE, HP_OS_FILE_CALLS},
    {HP_FRAME_OPENMP, HP_ROLE_THREAD_WAIT, "*"},
};

/* Code in these, when it takes long enough to be sampled, spins while other threads work. */
static const char OPENMP_RUNTIMES[] = "lib@(gomp|omp|iomp5)[.-]*";

static bool is_on_pipe(const struct hp_run *run, const struct hp_function_row *function)
{
    return function->kind == HP_FRAME_OS &&
           strcmp(hp_run_text(run, function->module), HP_MODULE_PIPE) == 0;
}

bool hp_function_blocks(const struct hp_run *run, uint32_t function)
{
    const struct hp_function_row *row = &run->functions.items[function];
    return is_on_pipe(run, row) ||
           (row->kind == HP_FRAME_OS &&
            fnmatch(HP_OS_PROCESS_WAITS, hp_run_text(run, row->name), FNM_EXTMATCH) == 0);
}

static enum hp_role role_of(const struct hp_run *run, const struct hp_function_row *function)
{
    if (is_on_pipe(run, function))
        return HP_ROLE_OTHER;
    for (size_t i = 0; i < HP_COUNT_OF(rules); i++)
        if (rules[i].kind == function->kind &&
            fnmatch(rules[i].pattern, hp_run_text(run, function->name), FNM_EXTMATCH) == 0)
            return rules[i].role;
    bool spins = fnmatch(OPENMP_RUNTIMES, hp_run_text(run, function->module), FNM_EXTMATCH) == 0;
    return spins ? HP_ROLE_THREAD_WAIT : HP_ROLE_OTHER;
}

bool hp_name_is_of_lock(const char *name)
{
    return fnmatch("@(pthread_@(mutex|rwlock|spin)|mtx)_*lock", name, FNM_EXTMATCH) == 0 ||
           strcmp(name, HP_LABEL_OMP_CRITICAL) == 0 || strcmp(name, HP_LABEL_OMP_LOCK) == 0;
}

uint8_t *hp_roles_of_nodes(const struct hp_run *run)
{
    uint8_t *by_function = hp_alloc(run->functions.count, sizeof *by_function);
    for (size_t i = 0; i < run->functions.count; i++)
        by_function[i] = (uint8_t)role_of(run, &run->functions.items[i]);
    uint8_t *roles = hp_alloc(run->nodes.count, sizeof *roles);
    for (size_t i = 0; i < run->nodes.count; i++)
        roles[i] = by_function[run->nodes.items[i].function];
    free(by_function);
    return roles;
}
