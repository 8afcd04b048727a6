/* The flame graph: the call paths with the most time, and each rank's own time in them. */
#include "analysis/viewer/charts.h"

#include <stdlib.h>

/* Writes the paths that are kept. Returns for every path its number among them, or that of its
 * nearest ancestor that is kept, or HP_NONE. */
static uint32_t *write_paths(const struct hp_call_tree *tree, size_t kept, struct hp_json *json)
{
    uint32_t *numbers = hp_alloc(tree->paths.count, sizeof *numbers);
    hp_json_array(json, "paths");
    for (size_t i = 0; i < tree->by_total.count; i++) {
        size_t index = tree->by_total.items[i].index;
        const struct hp_path *path = &tree->paths.items[index];
        uint32_t parent = path->parent == HP_NONE ? HP_NONE : numbers[path->parent];
        numbers[index] = i < kept ? (uint32_t)i : parent;
        if (i >= kept)
            continue;
        hp_json_array(json, NULL);
        hp_json_index(json, NULL, parent);
        hp_json_text(json, NULL, hp_call_tree_name(tree, path->function));
        hp_json_text(json, NULL, hp_frame_kind_name(hp_function_kind(tree->query, path->function)));
        hp_json_end_array(json);
    }
    hp_json_end_array(json);
    return numbers;
}

static void add_rank(const struct hp_call_tree *tree, const struct hp_rank_row *rank,
                     const uint32_t *numbers, int64_t *times)
{
    HP_FOR_EACH_COST (cost, tree->query, rank) {
        uint32_t path = tree->path_of_node[cost->node];
        if (path != HP_NONE && numbers[path] != HP_NONE)
            hp_ns_add(&times[numbers[path]], cost->self_ns);
    }
}

/* Leaves the times at 0. */
static void write_times(int64_t *times, size_t count, struct hp_json *json)
{
    hp_json_array(json, NULL);
    for (size_t i = 0; i < count; i++) {
        if (!times[i])
            continue;
        hp_json_integer(json, NULL, (int64_t)i);
        hp_json_integer(json, NULL, times[i]);
        times[i] = 0;
    }
    hp_json_end_array(json);
}

void hp_chart_write_flame(const struct hp_study *study, struct hp_part_limits limits,
                          struct hp_json *json)
{
    const struct hp_call_tree *tree = study->tree;
    const struct hp_query *query = study->query;
    size_t kept = HP_MIN(tree->by_total.count, limits.rows), costs = 0;
    for (size_t i = 0; i < query->run.ranks.count; i++)
        costs += HP_MIN(query->run.ranks.items[i].costs.count, kept);
    size_t group =
        costs <= limits.cells ? 1 : hp_chart_group(query->run.ranks.count, kept, limits.cells);
    uint32_t *numbers = write_paths(tree, kept, json);
    int64_t *times = hp_alloc(kept, sizeof *times);
    hp_json_integer(json, "pathsLeftOut", (int64_t)(tree->by_total.count - kept));
    hp_chart_write_groups(query, group, json);
    hp_json_array(json, "times");
    for (size_t i = 0; i < query->run.ranks.count; i++) {
        add_rank(tree, &query->run.ranks.items[i], numbers, times);
        if ((i + 1) % group == 0 || i + 1 == query->run.ranks.count)
            write_times(times, kept, json);
    }
    hp_json_end_array(json);
    free(times);
    free(numbers);
}
