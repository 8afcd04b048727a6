/* What each rank was still waiting for, and for whom. */
#include "merge/match/join.h"

#include <stdlib.h>
#include <string.h>

struct search {
    struct hp_run *run;
    struct hp_map absence_index; /* by collective: 1 + its place in `absences` */
    HP_ARRAY(struct hp_row_range) absences;
};

/* An open call has no operation, so only its name shows that it is a collective. */
static bool is_collective(const char *name)
{
    static const char *const prefixes[] = {
        "Allgather",   "Allreduce",    "Alltoall",     "Barrier",         "Bcast",
        "Exscan",      "Gather",       "Neighbor_",    "Reduce",          "Scan",
        "Scatter",     "Comm_dup",     "Comm_split",   "Comm_disconnect", "Comm_spawn",
        "Cart_create", "Cart_sub",     "Graph_create", "Intercomm_merge", "Dist_graph_create",
        "Win_create",  "Win_allocate", "Win_fence",    "File_open",       "File_close",
        "File_sync",   "Finalize",     "File_set_view"};
    if (strncmp(name, "MPI_", strlen("MPI_")) != 0 || strstr(name, "_init"))
        return false;
    name += strlen("MPI_");
    if (strcmp(name, "Comm_create") == 0 || strcmp(name, "Win_free") == 0)
        return true;
    if (strncmp(name, "File_read", strlen("File_read")) == 0 ||
        strncmp(name, "File_write", strlen("File_write")) == 0)
        return (strstr(name, "_all") || strstr(name, "_ordered")) && !strstr(name, "_end");
    for (size_t i = 0; i < HP_COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return !strstr(name, "_local") && !strstr(name, "_keyval") &&
                   !strstr(name, "_errhandler") && strcmp(name, "Finalized") != 0;
    return false;
}

static int by_object(const void *key, const void *spent)
{
    return HP_COMPARE(*(const uint32_t *)key,
                      ((const struct hp_object_profile_row *)spent)->object);
}

/* How many collectives on the object the rank has events or totals of. */
static uint64_t count_recorded(const struct hp_run *run, const struct hp_rank_row *rank,
                               uint32_t object)
{
    if (!rank->object_profile.count)
        return 0;
    const struct hp_object_profile_row *spent =
        bsearch(&object, run->object_profile.items + rank->object_profile.first,
                rank->object_profile.count, sizeof *spent, by_object);
    return spent ? spent->collectives : 0;
}

static bool counts_are_exact(const struct search *search, size_t index)
{
    return !search->run->ranks.items[index].damaged &&
           !search->run->coverage.items[index].lost_events &&
           !(search->run->ranks.items[index].events_lost &&
             search->run->ranks.items[index].profile_since);
}

static bool is_absent(const struct search *search, int32_t member, uint32_t object,
                      uint64_t ordinal)
{
    const struct hp_run *run = search->run;
    uint32_t index = hp_run_find_rank(run, member);
    if (index == HP_NONE || !counts_are_exact(search, index))
        return false;
    const struct hp_rank_row *rank = &run->ranks.items[index];
    uint64_t entered = count_recorded(run, rank, object);
    for (size_t i = 0; i < rank->open_calls.count; i++) {
        const struct hp_unfinished_row *call = &run->open_calls.items[rank->open_calls.first + i];
        entered += call->op == HP_OP_COLLECTIVE && call->object == object;
    }
    return entered <= ordinal;
}

static struct hp_row_range find_absent(const struct search *search, uint32_t object,
                                       uint64_t ordinal)
{
    struct hp_run *run = search->run;
    struct hp_row_range members = run->objects.items[object].members;
    struct hp_rank_set absent = {0};
    for (size_t i = 0; i < members.count; i++) {
        struct hp_member_row row = run->members.items[members.first + i];
        for (int32_t j = 0; row.first >= 0 && j < row.count; j++) {
            int32_t member = row.first + j * row.stride;
            if (is_absent(search, member, object, ordinal))
                hp_rank_set_add(&absent, member, member);
        }
    }
    struct hp_row_range rows = {run->members.count, absent.count};
    for (size_t i = 0; i < absent.count; i++) {
        struct hp_rank_range range = absent.ranges[i];
        *HP_PUSH(run->members) =
            (struct hp_member_row){range.first, 1, range.last - range.first + 1};
    }
    hp_rank_set_deinit(&absent);
    return rows;
}

/* All who wait in one collective share one answer. */
static void add_absent(struct search *search, size_t index, struct hp_unfinished_row *row)
{
    if (row->op != HP_OP_COLLECTIVE || row->object == HP_NONE || !counts_are_exact(search, index))
        return;
    uint64_t *known =
        hp_map_at(&search->absence_index, hp_hash_mix(hp_hash_mix(0, row->object), row->ordinal));
    if (!*known) {
        struct hp_row_range absent = find_absent(search, row->object, row->ordinal);
        *HP_PUSH(search->absences) = absent;
        *known = search->absences.count;
    }
    row->absent = search->absences.items[*known - 1];
}

static void set_node_and_times(const struct hp_run *run, const struct hp_rank_row *rank,
                               struct hp_unfinished_row *row)
{
    row->node = run->paths.items[rank->paths.first + row->path].node;
    row->begin_ns = hp_run_time_of(run, rank, row->begin);
    int64_t end_ns = hp_run_time_of(run, rank, rank->state_ticks);
    row->duration_ns = hp_time_clamp(HP_MAX(end_ns - row->begin_ns, 0));
}

void hp_explain_unfinished(struct hp_run *run)
{
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        for (size_t j = 0; j < rank->pending.count; j++)
            set_node_and_times(run, rank, &run->pending.items[rank->pending.first + j]);
        for (size_t j = 0; j < rank->open_calls.count; j++) {
            struct hp_unfinished_row *call = &run->open_calls.items[rank->open_calls.first + j];
            set_node_and_times(run, rank, call);
            const struct hp_function_row *function =
                &run->functions.items[run->nodes.items[call->node].function];
            if (function->kind == HP_FRAME_MPI && is_collective(hp_run_text(run, function->name))) {
                call->op = HP_OP_COLLECTIVE;
                call->ordinal = count_recorded(run, rank, call->object);
            }
        }
    }
    struct search search = {.run = run};
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        for (size_t j = 0; j < rank->pending.count; j++)
            add_absent(&search, i, &run->pending.items[rank->pending.first + j]);
        for (size_t j = 0; j < rank->open_calls.count; j++)
            add_absent(&search, i, &run->open_calls.items[rank->open_calls.first + j]);
    }
    hp_map_deinit(&search.absence_index);
    free(search.absences.items);
}
