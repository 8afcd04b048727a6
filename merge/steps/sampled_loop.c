#include "merge/steps/sampled_loop.h"

#include <stdlib.h>

enum {
    MIN_VISITS = 5,
    MIN_PHASE_VISITS = 10, /* fewer may have a period by chance */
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
    hp_rhythm_add(&visits->calls_at_end, visits->count - 1, order->calls);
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

/* In how many turns of `calls` calls the function runs once, always in the same one. Visits that no
 * sample has seen do not change that. 0 if it is not known. */
static uint64_t period_of(const struct hp_node_visits *visits, uint64_t calls)
{
    uint64_t period = visits->calls.period;
    bool is_regular = visits->count >= MIN_PHASE_VISITS && period && period % calls == 0 &&
                      visits->calls_at_end.period % period == 0 &&
                      (visits->calls_at_end.first - visits->calls.first) % period < calls;
    return is_regular ? period / calls : 0;
}

/* Calls on one line may be a compiler's copies of one, or the ends of a step's phases. In the
 * second case most samples are in functions that run in only one of every so many turns. */
static void join_phases(const struct hp_sample_order *order, uint64_t all_samples,
                        struct hp_main_loop *loop)
{
    if (!loop->calls_per_shared_turn || loop->row.frame == HP_NONE)
        return;
    const uint32_t *depths = order->index->depths;
    uint64_t samples[HP_PHASES_LIMIT] = {0}, phases = 0;
    for (size_t i = 0; i < order->visits.count; i++) {
        const struct hp_node_visits *visits = &order->visits.items[i];
        uint64_t period = period_of(visits, loop->calls_per_shared_turn);
        if (depths[visits->node] != depths[loop->row.frame] + 1 || !period ||
            period >= HP_PHASES_LIMIT)
            continue;
        samples[period] += visits->samples;
        phases = samples[period] > samples[phases] ? period : phases;
    }
    if (phases < 2 || 2 * samples[phases] < all_samples || 4 * samples[1] > samples[phases] ||
        loop->row.steps % phases)
        return;
    loop->row.other_node = loop->row.header;
    loop->row.other_count = loop->row.steps;
    loop->row.steps /= phases;
    for (size_t i = 0; i < loop->sites.count; i++)
        if (loop->sites.items[i].flags & HP_SITE_IS_HEADER)
            loop->sites.items[i].flags |= (uint32_t)phases << HP_SITE_PHASES_SHIFT;
}

void hp_sampled_loop_find(struct hp_sample_order *order, struct hp_main_loop *loop)
{
    uint64_t all_samples = order->samples;
    hp_sample_order_add(order, HP_NONE, order->time, 0);
    join_phases(order, all_samples, loop);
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
