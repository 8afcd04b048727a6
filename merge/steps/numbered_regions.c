#include "merge/steps/numbered_regions.h"

#include <ctype.h>
#include <stdlib.h>

/* An FNV-1a hash of the names of the region and those around it. Where `repeated` is NULL or lacks
 * the hash without any digits, a name's digits are left out. */
static uint64_t hash_names(const struct hp_run *run, uint32_t node, const struct hp_map *repeated)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; node != HP_NONE; node = run->nodes.items[node].parent) {
        bool keeps_digits = repeated && hp_map_find(repeated, hash_names(run, node, NULL));
        const char *name =
            hp_run_text(run, run->functions.items[run->nodes.items[node].function].name);
        do {
            if (keeps_digits || !isdigit((unsigned char)*name))
                hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
        } while (*name++);
    }
    return hash >> 1;
}

static bool is_region(const struct hp_flow_site *site)
{
    return site->node != HP_NONE && site->kind != HP_EVENT_CALL;
}

/* Returns whether there were any. */
static bool join_sites(struct hp_flow_graph *graph)
{
    const struct hp_run *run = graph->index->run;
    struct hp_flow_site *sites = graph->sites.items;
    struct hp_map repeated = {0}, firsts = {0};
    for (size_t i = 0; i < graph->sites.count; i++)
        if (is_region(&sites[i]) && sites[i].count > 1)
            *hp_map_at(&repeated, hash_names(run, sites[i].node, NULL)) = 1;
    bool has_joined = false;
    for (size_t i = 0; i < graph->sites.count; i++) {
        if (!is_region(&sites[i]))
            continue;
        uint64_t hash = hash_names(run, sites[i].node, &repeated);
        uint64_t *first = hp_map_at(&firsts, hash ^ (sites[i].kind == HP_EVENT_REGION_END));
        if (!*first) {
            *first = i;
            continue;
        }
        sites[i].joined_to = (uint32_t)*first;
        sites[*first].count += sites[i].count;
        sites[*first].last = HP_MAX(sites[*first].last, sites[i].last);
        has_joined = true;
    }
    hp_map_deinit(&repeated);
    hp_map_deinit(&firsts);
    return has_joined;
}

/* The arrivals at a joined site were counted for each part, so they show no rhythm. */
static void join_edges(struct hp_flow_graph *graph)
{
    const struct hp_flow_site *sites = graph->sites.items;
    struct hp_map numbers = {0};
    size_t kept = 1;
    for (size_t i = 1; i < graph->edges.count; i++) {
        struct hp_flow_edge edge = graph->edges.items[i];
        edge.from = sites[edge.from].joined_to ? sites[edge.from].joined_to : edge.from;
        edge.to = sites[edge.to].joined_to ? sites[edge.to].joined_to : edge.to;
        uint64_t *number = hp_map_at(&numbers, hp_key_of(edge.from, edge.to));
        if (!*number) {
            *number = kept;
            graph->edges.items[kept++] = edge;
            continue;
        }
        struct hp_flow_edge *sum = &graph->edges.items[*number];
        sum->count += edge.count;
        sum->gap_ticks += edge.gap_ticks;
        sum->call_ticks += edge.call_ticks;
        sum->idle_ticks += edge.idle_ticks;
        sum->frames = HP_MIN(sum->frames, edge.frames);
        sum->arrivals = (struct hp_rhythm){.period = 1};
    }
    graph->edges.count = kept;
    hp_map_deinit(&numbers);
}

void hp_join_numbered_regions(struct hp_flow_graph *graph)
{
    if (join_sites(graph))
        join_edges(graph);
}
