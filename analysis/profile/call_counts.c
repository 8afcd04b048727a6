#include "analysis/profile/call_counts.h"

#include <stdlib.h>

static const char *why_unknown(const struct hp_code_tables *code)
{
    if (code->counts_cut)
        return "Calls of the program's own functions are counted for the whole run, so they are "
               "unknown for a span of time or a region.";
    size_t missing = 0;
    for (size_t i = 0; i < code->call_counts.count; i++)
        missing += code->call_counts.items[i].callee == HP_NONE;
    if (!missing)
        return NULL;
    return missing < code->call_counts.count
               ? "Some of these ranks have no call counts, so the sums are unknown; --ranks can "
                 "choose the others."
               : "These ranks have no call counts.";
}

static void add_row(struct hp_call_counts *counts, const struct hp_call_count_row *row)
{
    uint64_t *number = hp_map_at(&counts->index, hp_key_of(row->caller, row->callee));
    if (!*number) {
        *HP_PUSH(counts->arcs) = (struct hp_counted_arc){row->caller, row->callee, 0};
        *number = counts->arcs.count;
    }
    counts->arcs.items[*number - 1].calls += (int64_t)row->calls;
    struct hp_counted_function *callee = &counts->functions[row->callee];
    if (row->caller == row->callee)
        callee->recursions += (int64_t)row->calls;
    else
        callee->calls += (int64_t)row->calls;
    callee->has_arc = true;
    if (row->caller != HP_NONE)
        counts->functions[row->caller].has_arc = true;
}

/* Returns, by function, whether it took time on a rank that counted no call of it. Such a rank ran
 * another build, or entered the function before recording began. The caller frees it. */
static bool *add_ranks(struct hp_call_counts *counts, const struct hp_query *query)
{
    const struct hp_call_count_row *rows = query->run.code.call_counts.items;
    size_t *last_called_on = hp_alloc(query->run.functions.count, sizeof *last_called_on);
    bool *uncounted = hp_alloc(query->run.functions.count, sizeof *uncounted);
    for (size_t r = 0, next = 0; r < query->run.ranks.count; r++) {
        const struct hp_rank_row *rank = &query->run.ranks.items[r];
        for (; next < query->run.code.call_counts.count && rows[next].rank == rank->rank; next++) {
            add_row(counts, &rows[next]);
            last_called_on[rows[next].callee] = r + 1;
        }
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank) {
            uint32_t function = hp_node_function(query, spent->node);
            uncounted[function] |= spent->samples && last_called_on[function] != r + 1;
        }
    }
    free(last_called_on);
    return uncounted;
}

void hp_call_counts_init(struct hp_call_counts *counts, const struct hp_query *query)
{
    *counts = (struct hp_call_counts){
        .functions = hp_alloc(query->run.functions.count, sizeof *counts->functions),
        .note = why_unknown(&query->run.code),
    };
    bool usable = !counts->note && query->run.code.call_counts.count;
    bool *uncounted = usable ? add_ranks(counts, query) : NULL;
    for (uint32_t f = 0; f < query->run.functions.count; f++) {
        struct hp_counted_function *function = &counts->functions[f];
        bool counted = hp_code_definition(&query->run.code, f).flags & HP_DEFINITION_COUNTED;
        if (!uncounted || uncounted[f] || !counted || !(function->calls || function->recursions))
            function->calls = function->recursions = HP_UNKNOWN;
    }
    free(uncounted);
}

void hp_call_counts_deinit(struct hp_call_counts *counts)
{
    free(counts->arcs.items);
    free(counts->functions);
    hp_map_deinit(&counts->index);
}

/* An arc that only stacks show is unknown, not 0: an OpenMP worker's caller made no such call. */
int64_t hp_call_counts_of_arc(const struct hp_call_counts *counts, uint32_t caller, uint32_t callee)
{
    if (counts->functions[callee].calls == HP_UNKNOWN)
        return HP_UNKNOWN;
    const uint64_t *number = hp_map_find(&counts->index, hp_key_of(caller, callee));
    return number ? counts->arcs.items[*number - 1].calls : HP_UNKNOWN;
}
