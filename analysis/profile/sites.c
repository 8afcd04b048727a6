#include "analysis/profile/sites.h"

#include "analysis/text/format.h"
#include "analysis/text/layout.h"

#include <stdlib.h>
#include <string.h>

/* A node with its site, for sorting. */
struct placed_node {
    struct hp_site site;
    uint32_t node;
};

struct hp_site hp_site_of_node(const struct hp_query *query, uint32_t node)
{
    const struct hp_node_row *own = &query->run.nodes.items[node];
    struct hp_site site = {.function = own->function,
                           .caller = HP_NONE,
                           .file = hp_query_text(query, own->file),
                           .line = own->line};
    if (hp_function_kind(query, own->function) != HP_FRAME_CODE && own->parent != HP_NONE) {
        const struct hp_node_row *parent =
            &query->run.nodes.items[hp_node_site_caller(query, node)];
        site.caller = parent->function;
        site.file = hp_query_text(query, parent->file);
        site.line = parent->line;
    }
    return site;
}

int hp_site_compare(const struct hp_site *a, const struct hp_site *b)
{
    if (a->function != b->function)
        return HP_COMPARE(a->function, b->function);
    if (a->caller != b->caller)
        return HP_COMPARE(a->caller, b->caller);
    return a->line != b->line ? HP_COMPARE(a->line, b->line) : strcmp(a->file, b->file);
}

static int compare_nodes(const void *left, const void *right)
{
    return hp_site_compare(&((const struct placed_node *)left)->site,
                           &((const struct placed_node *)right)->site);
}

static void add_node(struct hp_sites *sites, const struct placed_node *placed,
                     const struct hp_profile_row *sum)
{
    size_t count = sites->all.count;
    if (!count || hp_site_compare(&sites->all.items[count - 1], &placed->site) != 0)
        *HP_PUSH(sites->all) = placed->site;
    struct hp_site *site = &sites->all.items[sites->all.count - 1];
    site->self_ns += sum->self_ns;
    site->calls += sum->calls;
    site->samples += sum->samples;
    site->sent += sum->sent;
    site->received += sum->received;
    sites->site_of_node[placed->node] = (uint32_t)sites->all.count - 1;
}

static void group_nodes(struct hp_sites *sites, const struct hp_call_tree *tree,
                        enum hp_frame_kind kind)
{
    const struct hp_query *query = tree->query;
    *sites = (struct hp_sites){.site_of_node = hp_alloc(query->run.nodes.count, sizeof(uint32_t))};
    struct placed_node *nodes = hp_alloc(query->run.nodes.count, sizeof *nodes);
    size_t count = 0;
    for (uint32_t n = 0; n < query->run.nodes.count; n++) {
        const struct hp_profile_row *sum = &tree->node_sums[n];
        sites->site_of_node[n] = HP_NONE;
        if (hp_node_kind(query, n) == kind &&
            (sum->self_ns || sum->calls || sum->sent || sum->received))
            nodes[count++] = (struct placed_node){hp_site_of_node(query, n), n};
    }
    qsort(nodes, count, sizeof *nodes, compare_nodes);
    for (size_t i = 0; i < count; i++)
        add_node(sites, &nodes[i], &tree->node_sums[nodes[i].node]);
    free(nodes);
    for (size_t i = 0; i < sites->all.count; i++)
        hp_order_add(&sites->by_time, i, sites->all.items[i].self_ns, 0);
    hp_order_sort(&sites->by_time);
}

void hp_sites_init_mpi(struct hp_sites *sites, const struct hp_call_tree *tree)
{
    group_nodes(sites, tree, HP_FRAME_MPI);
}

void hp_sites_init_code(struct hp_sites *sites, const struct hp_call_tree *tree)
{
    group_nodes(sites, tree, HP_FRAME_CODE);
}

void hp_sites_deinit(struct hp_sites *sites)
{
    free(sites->all.items);
    free(sites->by_time.items);
    free(sites->site_of_node);
}

char *hp_site_describe(const struct hp_site *site, const struct hp_call_tree *tree)
{
    char *name = hp_text_fit(tree->functions[site->function].name, HP_NAME_WIDTH);
    char *caller = NULL, *text;
    if (site->caller != HP_NONE)
        caller = hp_text_fit(tree->functions[site->caller].name, HP_NAME_WIDTH);
    const char *file = hp_base_name(site->file);
    if (site->line && caller)
        text = hp_format("%s at %s:%u (%s)", name, file, site->line, caller);
    else if (site->line)
        text = hp_format("%s at %s:%u", name, file, site->line);
    else
        text = caller ? hp_format("%s (called from %s)", name, caller) : hp_strdup(name);
    free(caller);
    free(name);
    return text;
}
