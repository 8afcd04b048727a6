#include "analysis/export/names.h"

#include "analysis/text/clean.h"
#include "runtime/format/collector_table.h"
#include "runtime/format/gpu_rows.h"
#include "runtime/format/tables/usage.h"

#include <string.h>
#include <strings.h>

#define REPLACEMENT "\xef\xbf\xbd"
#define MPI_PREFIX "MPI_"

static uint64_t count_rows_before(const struct hp_run *run, enum hp_collector_table_id table,
                                  int64_t rank)
{
    const struct hp_rows *list = &run->collector_rows[table];
    uint64_t low = 0, high = list->count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (hp_collector_table_row(hp_collector_tables[table], list->items, middle)->rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct hp_row_range hp_export_collector_rows(const struct hp_run *run,
                                             enum hp_collector_table_id table, int32_t rank)
{
    uint64_t first = count_rows_before(run, table, rank);
    uint64_t end = count_rows_before(run, table, (int64_t)rank + 1);
    return (struct hp_row_range){first, HP_MAX(end, first) - first};
}

static const char *os_thread_name(const struct hp_run *run, int32_t rank, uint32_t thread)
{
    const struct hp_thread_use_row *rows = run->collector_rows[HP_THREAD_USE_TABLE].items;
    struct hp_row_range own = hp_export_collector_rows(run, HP_THREAD_USE_TABLE, rank);
    for (uint64_t i = own.first + own.count; i-- > own.first;)
        if (rows[i].head.thread == thread && *hp_run_text(run, rows[i].name))
            return hp_run_text(run, rows[i].name);
    return "thread";
}

char *hp_export_thread_name(const struct hp_run *run, const struct hp_rank_row *rank,
                            uint32_t thread)
{
    const char *given =
        hp_thread_name(&run->activity, run->strings.bytes.items, rank->rank, thread);
    if (given || thread == rank->main_thread)
        return hp_strdup(given ? given : "main");
    return hp_format("%s %d", os_thread_name(run, rank->rank, thread),
                     run->threads.items[rank->threads.first + thread].tid);
}

char *hp_export_object_name(const struct hp_run *run, uint32_t object)
{
    const struct hp_run_object_row *row = &run->objects.items[object];
    if (*hp_run_text(run, row->name))
        return hp_strdup(hp_run_text(run, row->name));
    const char *creator = hp_run_text(run, row->creator);
    return hp_format("%s #%u", *creator ? creator : "unnamed", object);
}

const char *hp_export_op_name(enum hp_op op)
{
    static const char *const names[] = {
        [HP_OP_NONE] = "none",
        [HP_OP_SEND] = "send",
        [HP_OP_RECV_POST] = "post",
        [HP_OP_RECV] = "receive",
        [HP_OP_COLLECTIVE] = "collective",
        [HP_OP_DONE] = "complete",
        [HP_OP_CANCELLED] = "cancelled",
        [HP_OP_ABANDONED] = "freed",
        [HP_OP_PROBE] = "probe",
        [HP_OP_POLL] = "poll",
        [HP_OP_ONE_SIDED] = "one-sided",
        [HP_OP_FILE] = "file",
    };
    return op < HP_COUNT_OF(names) ? names[op] : "other";
}

const char *hp_export_gpu_kind_name(uint32_t kind)
{
    static const char *const names[] = {
        [HP_GPU_KERNEL] = "kernel",       [HP_GPU_COPY] = "copy",
        [HP_GPU_MEMSET] = "memset",       [HP_GPU_SYNC] = "sync",
        [HP_GPU_MIGRATION] = "migration", [HP_GPU_FAULT] = "fault",
        [HP_GPU_ALLOCATE] = "allocation", [HP_GPU_FREE] = "free",
    };
    return kind < HP_COUNT_OF(names) && names[kind] ? names[kind] : "gpu";
}

char *hp_export_valid_text(const char *text)
{
    char *valid = hp_alloc(strlen(text) * strlen(REPLACEMENT) + 1, 1), *end = valid;
    while (*text) {
        const char *start = text;
        if (hp_utf8_next(&text) == HP_UTF8_INVALID)
            end = stpcpy(end, REPLACEMENT);
        else
            end = mempcpy(end, start, (size_t)(text - start));
    }
    return valid;
}

static bool begins_with(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_form_of(const char *name, const char *base)
{
    static const char *const suffixes[] = {"", "_c", "_init", "_init_c"};
    for (size_t i = 0; begins_with(name, base) && i < HP_COUNT_OF(suffixes); i++)
        if (strcmp(name + strlen(base), suffixes[i]) == 0)
            return true;
    return false;
}

/* `name` lacks its "MPI_". */
static enum hp_mpi_role role_of(const char *name)
{
    static const char *const bases[HP_MPI_ROLES] = {
        [HP_MPI_PUT] = "put",
        [HP_MPI_GET] = "get",
        [HP_MPI_ACCUMULATE] = "accumulate",
        [HP_MPI_FETCH_AND_ACCUMULATE] = "get_accumulate",
        [HP_MPI_COMPARE_AND_SWAP] = "compare_and_swap",
        [HP_MPI_BARRIER] = "barrier",
        [HP_MPI_BCAST] = "bcast",
        [HP_MPI_GATHER] = "gather",
        [HP_MPI_GATHERV] = "gatherv",
        [HP_MPI_SCATTER] = "scatter",
        [HP_MPI_SCATTERV] = "scatterv",
        [HP_MPI_ALLGATHER] = "allgather",
        [HP_MPI_ALLGATHERV] = "allgatherv",
        [HP_MPI_ALLTOALL] = "alltoall",
        [HP_MPI_ALLTOALLV] = "alltoallv",
        [HP_MPI_ALLTOALLW] = "alltoallw",
        [HP_MPI_ALLREDUCE] = "allreduce",
        [HP_MPI_REDUCE] = "reduce",
        [HP_MPI_REDUCE_SCATTER] = "reduce_scatter",
        [HP_MPI_REDUCE_SCATTER_BLOCK] = "reduce_scatter_block",
        [HP_MPI_SCAN] = "scan",
        [HP_MPI_EXSCAN] = "exscan",
    };
    const char *blocking = name + (*name == 'I');
    for (enum hp_mpi_role role = HP_MPI_BARRIER; role < HP_MPI_ROLES; role++)
        if (is_form_of(blocking, bases[role]))
            return role;
    for (enum hp_mpi_role role = HP_MPI_PUT; role <= HP_MPI_COMPARE_AND_SWAP; role++)
        if (is_form_of(name + (*name == 'R'), bases[role]))
            return role;
    if (is_form_of(name, "fetch_and_op"))
        return HP_MPI_FETCH_AND_ACCUMULATE;
    if (begins_with(name, "File_") && (strstr(name, "read") || strstr(name, "write")))
        return HP_MPI_FILE;
    if (begins_with(blocking, "neighbor_"))
        return HP_MPI_NEIGHBOUR;
    if (begins_with(name, "Wait") || begins_with(name, "Start") ||
        (begins_with(name, "Test") && !begins_with(name, "Test_")))
        return HP_MPI_START_OR_WAIT;
    if (strcasestr(name, "send") || strcasestr(name, "recv") || strcasestr(name, "probe"))
        return HP_MPI_POINT_TO_POINT;
    return HP_MPI_OTHER;
}

enum hp_mpi_role *hp_export_mpi_roles(const struct hp_run *run)
{
    enum hp_mpi_role *roles = hp_alloc(run->functions.count, sizeof *roles);
    for (uint32_t i = 0; i < run->functions.count; i++) {
        const char *name = hp_export_function_name(run, i);
        if (run->functions.items[i].kind == HP_FRAME_MPI && begins_with(name, MPI_PREFIX))
            roles[i] = role_of(name + strlen(MPI_PREFIX));
    }
    return roles;
}
