#include "analysis/mpi/wait_states.h"

#include "analysis/profile/call_statistics.h"
#include "analysis/text/format.h"
#include "merge/match/roles.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum hp_time_category hp_time_category_of(const struct hp_query *query, uint32_t function)
{
    if (hp_function_kind(query, function) == HP_FRAME_CODE ||
        hp_function_kind(query, function) == HP_FRAME_LABEL)
        return hp_function_is_off_cpu(query, function) ? HP_TIME_OFF_CPU : HP_TIME_IN_CODE;
    if (hp_function_kind(query, function) == HP_FRAME_GPU)
        return HP_TIME_ON_GPU;
    if (hp_function_blocks(&query->run, function))
        return HP_TIME_BLOCKED;
    if (hp_function_kind(query, function) == HP_FRAME_OS &&
        fnmatch(HP_OS_FILE_CALLS, hp_function_name(query, function), FNM_EXTMATCH) == 0)
        return HP_TIME_IN_FILE_IO;
    if (hp_function_kind(query, function) != HP_FRAME_MPI &&
        hp_function_kind(query, function) != HP_FRAME_HPROF)
        return HP_TIME_IN_OTHER_CALL;
    return strncmp(hp_function_name(query, function), "MPI_File_", strlen("MPI_File_")) == 0
               ? HP_TIME_IN_FILE_IO
               : HP_TIME_IN_TRANSFER;
}

bool hp_function_waits_for_threads(const struct hp_query *query, uint32_t function)
{
    return hp_function_kind(query, function) == HP_FRAME_OPENMP ||
           (hp_function_kind(query, function) == HP_FRAME_OS &&
            fnmatch(HP_OS_THREAD_WAITS, hp_function_name(query, function), FNM_EXTMATCH) == 0);
}

bool hp_function_is_idle(const struct hp_query *query, uint32_t function)
{
    return hp_function_kind(query, function) == HP_FRAME_OS &&
           (hp_function_blocks(&query->run, function) ||
            hp_function_waits_for_threads(query, function));
}

const char *hp_time_category_name(enum hp_time_category category)
{
    static const char *const names[] = {"code", "off-cpu", "transfer", "file I/O",
                                        "gpu",  "call",    "blocked"};
    return names[category];
}

const char *hp_pattern_name(enum hp_pattern pattern)
{
    static const char *const names[HP_PATTERN_COUNT] = {
        [HP_LATE_SENDER] = "late sender",
        [HP_LATE_RECEIVER] = "late receiver",
        [HP_WAIT_AT_BARRIER] = "wait at barrier",
        [HP_WAIT_AT_ALL_TO_ALL] = "wait at all-to-all",
        [HP_LATE_BROADCAST] = "late broadcast",
        [HP_EARLY_REDUCE] = "early reduce",
        [HP_EARLY_SCAN] = "early scan",
        [HP_WAIT_AT_MANAGEMENT] = "wait at management",
        [HP_WAIT_FOR_NEIGHBOURS] = "wait for neighbours",
        [HP_WAIT_AT_FILE] = "wait at collective I/O",
        [HP_LATE_POST] = "late post",
        [HP_EARLY_WAIT] = "early wait",
        [HP_WAIT_FOR_LOCK] = "wait for lock",
        [HP_WAIT_FOR_TARGET] = "wait for target",
    };
    return names[pattern];
}

uint32_t hp_caller_of_node(const struct hp_query *query, uint32_t node)
{
    uint32_t parent = hp_node_kind(query, node) == HP_FRAME_OS ? hp_node_own_caller(query, node)
                                                               : hp_node_site_caller(query, node);
    while (parent != HP_NONE && hp_node_kind(query, node) == HP_FRAME_GPU &&
           hp_node_kind(query, parent) == HP_FRAME_CUDA)
        parent = hp_node_parent(query, parent);
    return parent == HP_NONE ? HP_NONE : hp_node_function(query, parent);
}

static int by_site(const void *left, const void *right, void *query)
{
    struct hp_site a = hp_site_of_node(query, *(const uint32_t *)left);
    struct hp_site b = hp_site_of_node(query, *(const uint32_t *)right);
    return hp_site_compare(&a, &b);
}

uint32_t *hp_site_nodes(const struct hp_query *query)
{
    uint32_t *sites = hp_alloc(query->run.nodes.count, sizeof *sites);
    uint32_t *calls = hp_alloc(query->run.nodes.count, sizeof *calls);
    size_t count = 0;
    for (uint32_t n = 0; n < query->run.nodes.count; n++) {
        sites[n] = n;
        if (hp_node_kind(query, n) == HP_FRAME_MPI)
            calls[count++] = n;
    }
    qsort_r(calls, count, sizeof *calls, by_site, (void *)query);
    for (size_t i = 1; i < count; i++)
        if (by_site(&calls[i - 1], &calls[i], (void *)query) == 0)
            sites[calls[i]] = sites[calls[i - 1]];
    free(calls);
    return sites;
}

bool hp_note_wait_coverage(const struct hp_query *query, struct hp_table *table)
{
    if (query->has_unseen_mpi)
        hp_table_note(table, HP_NOTE_UNSEEN_MPI);
    if (!query->run.wait_results.scope.count) {
        hp_table_note(table,
                      "No traced MPI calls were analysed in this span. Profile mode keeps none.");
        return false;
    }
    const struct hp_wait_scope_row *scope = query->run.wait_results.scope.items;
    if (scope->cut_short)
        hp_table_note(table,
                      "The events of %s end early. Waits after that, and in calls that never "
                      "returned, are left out; 'hprof-report hangs' lists such calls.",
                      hp_format_count(scope->cut_short, "rank").text);
    if (scope->unmeasured)
        hp_table_note(
            table, "For %s the other end was not recorded, so a wait there may count as transfer.",
            hp_format_count(scope->unmeasured, "operation").text);
    if (scope->threaded)
        hp_table_note(table,
                      "On %s several threads communicate. Waits are summed over them all, while "
                      "efficiency follows one thread of each rank.",
                      hp_format_count(scope->threaded, "rank").text);
    return true;
}
