#include "merge/steps/sampled_loop.h"

#include <stdlib.h>

enum {
    MIN_VISITS = 5
};

void hp_sample_order_init(struct hp_sample_order *order, const struct hp_site_index *index)
{
    *order = (struct hp_sample_order){.index = index, .node = HP_NONE};
}

void hp_sample_order_deinit(struct hp_sample_order *order)
{
    free(order->visits.items);
    hp_map_deinit(&order->numbers);
}

static struct hp_node_visits *visits_of(struct hp_sample_order *order, uint32_t node)
{
    const struct hp_node_row *row = &order->index->run->nodes.items[node];
    uint64_t *number = hp_map_at(&order->numbers, hp_key_of(row->parent, row->function));
    if (!*number) {
        *HP_PUSH(order->visits) = (struct hp_node_visits){.node = node};
        *number = order->visits.count;
    }
    return &order->visits.items[*number - 1];
}

static void enter(struct hp_sample_order *order, uint32_t node, uint64_t ticks, uint64_t calls)
{
    struct hp_node_visits *visits = visits_of(order, node);
    if (visits->count)
        visits->brief += order->samples - visits->changed_at == 1;
    else
        visits->first = ticks;
    hp_rhythm_add(&visits->calls, visits->count++, calls);
    visits->changed_at = order->samples;
}

static void leave(struct hp_sample_order *order, uint32_t node)
{
    struct hp_node_visits *visits = visits_of(order, node);
    visits->samples += order->samples - visits->changed_at;
    visits->brief += order->samples - visits->changed_at == 1;
    visits->changed_at = order->samples;
    visits->last = order->time;
    visits->calls_within += order->calls - visits->calls.last;
}

/* `node` is HP_NONE after the last. */
void hp_sample_order_add(struct hp_sample_order *order, uint32_t node, uint64_t ticks,
                         uint64_t calls)
{
    const struct hp_node_row *nodes = order->index->run->nodes.items;
    const uint32_t *depths = order->index->depths;
    uint32_t common = node == HP_NONE || order->node == HP_NONE
                          ? 0
                          : hp_common_frames(order->index, node, order->node);
    for (uint32_t at = order->node; at != HP_NONE && depths[at] > common; at = nodes[at].parent)
        leave(order, at);
    for (uint32_t at = node; at != HP_NONE && depths[at] > common; at = nodes[at].parent)
        enter(order, at, ticks, calls);
    order->node = node;
    order->time = ticks;
    order->calls = calls;
    order->samples++;
}

static bool can_be_counted(const struct hp_node_visits *visits)
{
    return visits->count >= MIN_VISITS && 4 * visits->brief <= visits->count;
}

/* Beside a loop of calls, only work between that loop's turns can show an outer one. */
static bool is_candidate(const struct hp_sample_order *order, const struct hp_node_visits *visits,
                         const struct hp_main_loop *calls)
{
    return can_be_counted(visits) && order->index->depths[visits->node] > 1 &&
           !(calls->row.steps && visits->calls_within);
}

/* Of the outermost functions, some may run twice in a step and others rarely. So this takes the
 * count that most of them have, or the highest such, and the first function with it. */
static const struct hp_node_visits *find_header(const struct hp_sample_order *order,
                                                const struct hp_main_loop *calls)
{
    const uint32_t *depths = order->index->depths;
    uint32_t depth = HP_NONE;
    for (size_t i = 0; i < order->visits.count; i++)
        if (is_candidate(order, &order->visits.items[i], calls))
            depth = HP_MIN(depth, depths[order->visits.items[i].node]);
    struct hp_map votes = {0}; /* by count */
    const struct hp_node_visits *best = NULL;
    uint64_t most = 0;
    for (size_t i = order->visits.count; i-- > 0;) {
        const struct hp_node_visits *visits = &order->visits.items[i];
        if (depths[visits->node] != depth || !is_candidate(order, visits, calls))
            continue;
        uint64_t count = ++*hp_map_at(&votes, visits->count);
        if (!best || count > most || (count == most && visits->count > best->count)) {
            best = visits;
            most = count;
        }
    }
    hp_map_deinit(&votes);
    return best;
}

/* Whether the loop of calls is in a function that each step calls for a varying time. Work that
 * only some of that loop's turns do would hardly come before its first or after its last. */
static bool is_solver(const struct hp_sample_order *order, const struct hp_node_visits *header,
                      uint32_t frames, const struct hp_main_loop *calls)
{
    return hp_run_node_kind(order->index->run, calls->row.header) != HP_FRAME_REGION &&
           order->index->depths[calls->row.header] > frames + 1 &&
           2 * header->count <= calls->row.steps && calls->row.other_count < calls->row.steps &&
           !hp_rhythm_is_even(&header->calls, header->count) &&
           (header->first < calls->begin || header->last > calls->row.end);
}

void hp_sampled_loop_find(struct hp_sample_order *order, struct hp_main_loop *loop)
{
    uint64_t all_samples = order->samples;
    hp_sample_order_add(order, HP_NONE, order->time, 0);
    const struct hp_node_visits *header = find_header(order, loop);
    if (!header)
        return;
    const struct hp_site_index *index = order->index;
    uint32_t frame = index->run->nodes.items[header->node].parent,
             depth = index->depths[header->node];
    struct hp_main_loop found = {.row = {.steps = header->count,
                                         .header = header->node,
                                         .frame = frame,
                                         .other_node = HP_NONE},
                                 .begin = header->first};
    uint64_t samples = 0;
    for (size_t i = 0; i < order->visits.count; i++) {
        const struct hp_node_visits *visits = &order->visits.items[i];
        if (index->depths[visits->node] != depth ||
            hp_common_frames(index, visits->node, header->node) + 1 < depth ||
            2 * visits->count < header->count)
            continue;
        if (visits->count > 2 * header->count && 10 * visits->samples > all_samples)
            return; /* the header is occasional, among steps that are too quick to count */
        samples += visits->samples;
        found.row.end = HP_MAX(found.row.end, visits->last);
    }
    if (2 * samples < all_samples ||
        (loop->row.steps && !is_solver(order, header, index->depths[frame], loop)))
        return;
    if (loop->row.steps) {
        found.row.other_node = loop->row.header;
        found.row.other_count = loop->row.steps;
        found.row.end = HP_MAX(found.row.end, loop->row.end);
    }
    found.ticks = found.row.end - HP_MIN(found.begin, found.row.end);
    free(loop->sites.items);
    *loop = found;
}
