#include "merge/steps/sites.h"

#include "merge/match/roles.h"
#include "merge/symbols/system.h"

#include <stdlib.h>

void hp_site_index_init(struct hp_site_index *index, const struct hp_run *run)
{
    *index = (struct hp_site_index){.run = run,
                                    .depths = hp_alloc(run->nodes.count, sizeof *index->depths),
                                    .has_lines = hp_alloc(run->nodes.count, sizeof(bool)),
                                    .roles = hp_roles_of_nodes(run)};
    for (size_t i = 0; i < run->nodes.count; i++) {
        const struct hp_node_row *node = &run->nodes.items[i];
        const struct hp_function_row *function = &run->functions.items[node->function];
        bool is_root = node->parent == HP_NONE;
        index->depths[i] = is_root ? 1 : index->depths[node->parent] + 1;
        index->has_lines[i] = (is_root || index->has_lines[node->parent]) &&
                              (node->line || function->kind != HP_FRAME_CODE ||
                               hp_module_is_system(hp_run_text(run, function->module)));
    }
}

void hp_site_index_deinit(struct hp_site_index *index)
{
    free(index->depths);
    free(index->has_lines);
    free(index->roles);
}

uint32_t hp_site_key(const struct hp_site_index *index, const struct hp_batch *batch,
                     size_t signature)
{
    const struct hp_resolved_signature *event = &batch->resolved[signature];
    bool is_call = event->kind == HP_EVENT_CALL && event->op != HP_OP_POLL &&
                   (event->frame_kind == HP_FRAME_MPI || event->frame_kind == HP_FRAME_CUDA);
    bool is_region = (event->kind == HP_EVENT_REGION_BEGIN || event->kind == HP_EVENT_REGION_END) &&
                     event->frame_kind == HP_FRAME_REGION;
    if (!is_call && !is_region)
        return HP_NONE;
    uint32_t place = index->has_lines[event->node]
                         ? event->node
                         : (uint32_t)index->run->nodes.count + batch->signatures[signature].path;
    return 2 * place + (event->kind == HP_EVENT_REGION_END);
}

uint32_t hp_node_at_depth(const struct hp_site_index *index, uint32_t node, uint32_t depth)
{
    while (node != HP_NONE && index->depths[node] > depth)
        node = index->run->nodes.items[node].parent;
    return node;
}

uint32_t hp_common_frames(const struct hp_site_index *index, uint32_t a, uint32_t b)
{
    const struct hp_node_row *nodes = index->run->nodes.items;
    uint32_t depth = HP_MIN(index->depths[a], index->depths[b]);
    a = hp_node_at_depth(index, a, depth);
    b = hp_node_at_depth(index, b, depth);
    for (; nodes[a].parent != nodes[b].parent; depth--) {
        a = nodes[a].parent;
        b = nodes[b].parent;
    }
    return nodes[a].function == nodes[b].function ? depth : depth - 1;
}

int hp_compare_lines(const struct hp_site_index *index, uint32_t a, uint32_t b)
{
    uint32_t frames = hp_common_frames(index, a, b);
    if (!frames)
        return 0;
    const struct hp_node_row *x = &index->run->nodes.items[hp_node_at_depth(index, a, frames)];
    const struct hp_node_row *y = &index->run->nodes.items[hp_node_at_depth(index, b, frames)];
    return x->line && y->line && x->file == y->file ? HP_COMPARE(x->line, y->line) : 0;
}
