#include "merge/query/unseen_mpi.h"

#include "merge/run/run.h"
#include "runtime/format/mpi_library.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* C spelling only: the Fortran bindings' own frames are mpi_send_, MPI_SEND or MPI_Send_f08. */
#define MPI_FUNCTIONS "?(P)MPI?(X)_[A-Z][a-z_]*"
/* Those, the conversions of mpiwrap/unwrapped.txt, and what hprof asks while it binds. */
#define NOT_WRAPPED "*_@(f|f08*|c2f*|f2c|f2f08|toint|fromint|Get_library_version)"

enum {
    MAX_NAMED = 3
};

struct call {
    uint32_t function, caller; /* the caller may be HP_NONE */
    int64_t ns;
};

struct calls {
    HP_ARRAY(struct call) list;
    struct hp_map index_by_key;
    struct hp_rank_set ranks;
    int64_t ns;
};

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* By function, whether it is a public one of MPI. A static MPI has no module of its own, and shows
 * by the lack of any recorded call. With one rank, a serial imitation of MPI looks the same. */
static bool *find_mpi_functions(const struct hp_query *query)
{
    bool may_be_static = hp_summary(query)->world_size > 1;
    for (size_t f = 0; f < query->run.functions.count; f++)
        may_be_static &= hp_function_kind(query, f) != HP_FRAME_MPI;
    bool *is_mpi = hp_alloc(query->run.functions.count, sizeof *is_mpi);
    for (size_t f = 0; f < query->run.functions.count; f++) {
        const struct hp_function_row *function = &query->run.functions.items[f];
        is_mpi[f] = function->kind == HP_FRAME_CODE &&
                    matches(MPI_FUNCTIONS, hp_query_text(query, function->name)) &&
                    !matches(NOT_WRAPPED, hp_query_text(query, function->name)) &&
                    (may_be_static || hp_is_mpi_library(hp_query_text(query, function->module)));
    }
    return is_mpi;
}

/* As in a progress thread, which the program has not called. */
static bool library_calls_itself(const struct hp_query *query, const struct hp_node_row *node)
{
    const char *module = hp_function_module(query, node->function);
    return node->parent != HP_NONE && hp_is_mpi_library(module) &&
           strcmp(module, hp_function_module(query, hp_node_function(query, node->parent))) == 0;
}

/* By node, the outermost node of an MPI function on its path, or HP_NONE. */
static uint32_t *find_entries(const struct hp_query *query)
{
    bool *is_mpi = find_mpi_functions(query);
    uint32_t *entries = hp_alloc(query->run.nodes.count, sizeof *entries);
    for (uint32_t n = 0; n < query->run.nodes.count; n++) {
        const struct hp_node_row *node = &query->run.nodes.items[n];
        entries[n] = node->parent == HP_NONE ? HP_NONE : entries[node->parent];
        if (entries[n] == HP_NONE && is_mpi[node->function] && !library_calls_itself(query, node))
            entries[n] = n;
    }
    free(is_mpi);
    return entries;
}

static void add_time(struct calls *calls, const struct hp_query *query,
                     const struct hp_node_row *entry, int64_t ns)
{
    uint32_t caller = entry->parent == HP_NONE ? HP_NONE : hp_node_function(query, entry->parent);
    uint64_t *place = hp_map_at(&calls->index_by_key, hp_key_of(entry->function, caller));
    if (!*place) {
        *HP_PUSH(calls->list) = (struct call){.function = entry->function, .caller = caller};
        *place = calls->list.count;
    }
    calls->list.items[*place - 1].ns += ns;
    calls->ns += ns;
}

static int by_time(const void *left, const void *right)
{
    const struct call *a = left, *b = right;
    return a->ns != b->ns
               ? HP_COMPARE(b->ns, a->ns)
               : HP_COMPARE(hp_key_of(a->function, a->caller), hp_key_of(b->function, b->caller));
}

static char *describe(struct calls *calls, const struct hp_query *query)
{
    hp_sort(calls->list.items, calls->list.count, sizeof *calls->list.items, by_time);
    char *names = hp_strdup("");
    for (size_t i = 0; i < HP_MIN(calls->list.count, MAX_NAMED); i++) {
        const struct call *call = &calls->list.items[i];
        const char *name = hp_function_name(query, call->function);
        char *longer = hp_format("%s%s%s from %.100s", names, i ? ", " : "", name + (*name == 'P'),
                                 call->caller == HP_NONE ? HP_LABEL_TRUNCATED
                                                         : hp_function_name(query, call->caller));
        free(names);
        names = longer;
    }
    char *ranks = hp_rank_set_format(&calls->ranks, 8);
    char *text = hp_format(
        "Rank%s %s: samples show %.3f s in MPI calls that were not recorded: %s%s. That time "
        "counts as computation, so there is no efficiency. Unless another warning gives the cause, "
        "link the program to a shared MPI library, and look functions up with RTLD_DEFAULT instead "
        "of that library's handle.",
        hp_rank_set_size(&calls->ranks) > 1 ? "s" : "", ranks, (double)calls->ns / 1e9, names,
        calls->list.count > MAX_NAMED ? ", and others" : "");
    free(ranks);
    free(names);
    return text;
}

char *hp_unseen_mpi_describe(const struct hp_query *query)
{
    if (query->leaves_out_mpi)
        return NULL;
    uint32_t *entries = find_entries(query);
    struct calls calls = {0};
    for (size_t r = 0; r < query->run.ranks.count; r++) {
        const struct hp_rank_row *rank = &query->run.ranks.items[r];
        for (size_t i = 0; i < rank->profile.count; i++) {
            const struct hp_profile_row *spent = &hp_profile_rows_of(query, rank)[i];
            if (!spent->samples || entries[spent->node] == HP_NONE)
                continue;
            add_time(&calls, query, &query->run.nodes.items[entries[spent->node]], spent->self_ns);
            hp_rank_set_add(&calls.ranks, rank->rank, rank->rank);
        }
    }
    char *text = calls.list.count ? describe(&calls, query) : NULL;
    hp_rank_set_deinit(&calls.ranks);
    hp_map_deinit(&calls.index_by_key);
    free(calls.list.items);
    free(entries);
    return text;
}
