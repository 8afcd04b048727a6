#include "analysis/profile/rank_times.h"

#include <stdlib.h>

void hp_rank_times_init(struct hp_rank_times *times, const struct hp_call_tree *tree)
{
    *times = (struct hp_rank_times){
        .tree = tree,
        .of_path = hp_alloc(tree->paths.count, sizeof *times->of_path),
        .paths = hp_alloc(tree->paths.count, sizeof *times->paths),
    };
}

void hp_rank_times_deinit(struct hp_rank_times *times)
{
    free(times->of_path);
    free(times->paths);
}

/* Lists `path` and its ancestors, each after its parent. */
static void list_path(struct hp_rank_times *times, uint32_t path)
{
    const struct hp_path *paths = times->tree->paths.items;
    for (uint32_t p = path; p != HP_NONE && !times->of_path[p].listed; p = paths[p].parent)
        times->path_count++;
    size_t at = times->path_count;
    for (uint32_t p = path; p != HP_NONE && !times->of_path[p].listed; p = paths[p].parent) {
        times->of_path[p].listed = true;
        times->paths[--at] = p;
    }
}

void hp_rank_times_load(struct hp_rank_times *times, const struct hp_rank_row *rank)
{
    const struct hp_call_tree *tree = times->tree;
    while (times->path_count)
        times->of_path[times->paths[--times->path_count]] = (struct hp_path_time){0};
    HP_FOR_EACH_COST (cost, tree->query, rank) {
        uint32_t path = tree->path_of_node[cost->node];
        if (path == HP_NONE)
            continue;
        list_path(times, path);
        times->of_path[path].total_ns += cost->self_ns;
        times->of_path[path].samples += cost->samples;
        if (!hp_frame_waits(hp_function_kind(tree->query, tree->paths.items[path].function)))
            times->of_path[path].work_ns += cost->self_ns;
    }
    for (size_t i = times->path_count; i-- > 0;) {
        const struct hp_path_time *child = &times->of_path[times->paths[i]];
        uint32_t parent = tree->paths.items[times->paths[i]].parent;
        if (parent == HP_NONE)
            continue;
        times->of_path[parent].total_ns += child->total_ns;
        times->of_path[parent].work_ns += child->work_ns;
        times->of_path[parent].samples += child->samples;
    }
}
