#include "analysis/profile/line_times.h"

#include <stdlib.h>
#include <string.h>

/* By node. The caller frees it. */
static int64_t *total_nodes(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    int64_t *totals = hp_alloc(query->run.nodes.count, sizeof *totals);
    for (size_t n = query->run.nodes.count; n-- > 0;) {
        totals[n] += tree->node_sums[n].self_ns;
        if (hp_node_parent(query, n) != HP_NONE)
            totals[hp_node_parent(query, n)] += totals[n];
    }
    return totals;
}

static bool is_below_itself(const struct hp_query *query, const struct hp_node_row *node)
{
    for (uint32_t up = node->parent; up != HP_NONE; up = hp_node_parent(query, up)) {
        const struct hp_node_row *other = &query->run.nodes.items[up];
        if (other->function == node->function && other->line == node->line &&
            strcmp(hp_query_text(query, other->file), hp_query_text(query, node->file)) == 0)
            return true;
    }
    return false;
}

static int by_place(const void *left, const void *right)
{
    const struct hp_line_time *a = left, *b = right;
    int order = strcmp(a->file, b->file);
    return order ? order : HP_COMPARE(a->line, b->line);
}

static void join_lines(struct hp_line_times *times)
{
    qsort(times->items, times->count, sizeof *times->items, by_place);
    struct hp_line_time *last = times->items;
    for (const struct hp_line_time *next = last + 1; next < times->items + times->count; next++) {
        if (by_place(last, next) != 0) {
            *++last = *next;
            continue;
        }
        last->self_ns += next->self_ns;
        last->total_ns += next->total_ns;
        last->samples += next->samples;
    }
    times->count = (size_t)(last - times->items) + 1;
}

struct hp_line_times hp_line_times_of(const struct hp_call_tree *tree, uint32_t function)
{
    const struct hp_query *query = tree->query;
    struct hp_line_times times = {0};
    int64_t *totals = total_nodes(tree);
    for (size_t n = 0; n < query->run.nodes.count; n++) {
        const struct hp_node_row *node = &query->run.nodes.items[n];
        if (node->function != function || !totals[n])
            continue;
        bool placed = node->line && *hp_query_text(query, node->file);
        *HP_PUSH(times) = (struct hp_line_time){
            .file = placed ? hp_query_text(query, node->file) : "",
            .line = placed ? node->line : 0,
            .self_ns = tree->node_sums[n].self_ns,
            .total_ns = is_below_itself(query, node) ? 0 : totals[n],
            .samples = tree->node_sums[n].samples,
        };
    }
    if (times.count)
        join_lines(&times);
    free(totals);
    return times;
}
