#include "merge/steps/flow_graph.h"

#include <stdlib.h>

enum {
    /* Calls in random order would need an edge for each pair of sites. Further ones are left out.
     */
    MAX_EDGES = 1 << 16,
    UNSEEN_SITE = HP_SITE_UNRECORDED, /* in `signature_sites`, until its first event */
};

void hp_flow_graph_init(struct hp_flow_graph *graph, const struct hp_site_index *index,
                        uint64_t begin, double ns_per_tick)
{
    *graph = (struct hp_flow_graph){.index = index,
                                    .time = begin,
                                    .ticks_per_ns = ns_per_tick > 1e-3 ? 1 / ns_per_tick : 1,
                                    .gap_frames = HP_NONE};
    for (int i = HP_SITE_START; i <= HP_SITE_UNRECORDED; i++)
        *HP_PUSH(graph->sites) = (struct hp_flow_site){.key = HP_NONE, .node = HP_NONE};
    *HP_PUSH(graph->edges) = (struct hp_flow_edge){.frames = HP_NONE};
}

void hp_flow_graph_deinit(struct hp_flow_graph *graph)
{
    for (size_t i = 0; i < graph->sites.count; i++)
        free(graph->sites.items[i].turns);
    free(graph->sites.items);
    free(graph->edges.items);
    free(graph->signature_sites.items);
    hp_map_deinit(&graph->site_numbers);
    hp_map_deinit(&graph->edge_numbers);
}

static uint8_t traits_of(const struct hp_signature *signature, enum hp_frame_kind kind)
{
    enum hp_op op = signature->op;
    uint8_t traits = op != HP_OP_NONE || kind != HP_FRAME_MPI ? HP_SITE_ACTS : 0;
    if (op == HP_OP_SEND || op == HP_OP_RECV)
        traits |= HP_SITE_HAS_MESSAGES;
    if (signature->request && op != HP_OP_NONE)
        traits |=
            op == HP_OP_RECV || op == HP_OP_DONE ? HP_SITE_ENDS_REQUESTS : HP_SITE_STARTS_REQUESTS;
    if (op == HP_OP_FILE || (op == HP_OP_COLLECTIVE && signature->tag == HP_COLLECTIVE_ALL_TO_ONE))
        traits |= HP_SITE_IS_OUTPUT;
    return traits;
}

static uint32_t find_site(struct hp_flow_graph *graph, const struct hp_batch *batch,
                          size_t signature, uint64_t ticks)
{
    const struct hp_resolved_signature *event = &batch->resolved[signature];
    uint32_t key = hp_site_key(graph->index, batch, signature);
    uint32_t path = batch->signatures[signature].path;
    uint64_t *number = hp_map_at(&graph->site_numbers, key);
    if (!*number) {
        *number = graph->sites.count;
        *HP_PUSH(graph->sites) = (struct hp_flow_site){
            .key = key, .node = event->node, .path = path, .kind = event->kind, .first = ticks};
    }
    struct hp_flow_site *site = &graph->sites.items[*number];
    site->has_other_paths |= path != site->path;
    site->traits |= traits_of(&batch->signatures[signature], event->frame_kind);
    return (uint32_t)*number;
}

static bool has_stack(const struct hp_flow_site *site)
{
    return site->node != HP_NONE && site->kind == HP_EVENT_CALL;
}

/* Stacks with no frame in common have been truncated, and say nothing. */
static uint32_t frames_in_common(const struct hp_flow_graph *graph, uint32_t a, uint32_t b)
{
    uint32_t frames = hp_common_frames(graph->index, a, b);
    return frames ? frames : HP_NONE;
}

static uint32_t find_edge(struct hp_flow_graph *graph, uint32_t from, uint32_t to)
{
    const uint64_t *known = hp_map_find(&graph->edge_numbers, hp_key_of(from, to));
    if (known)
        return (uint32_t)*known;
    if (graph->edges.count == MAX_EDGES)
        return 0;
    const struct hp_flow_site *a = &graph->sites.items[from], *b = &graph->sites.items[to];
    uint32_t frames =
        has_stack(a) && has_stack(b) ? frames_in_common(graph, a->node, b->node) : HP_NONE;
    *hp_map_at(&graph->edge_numbers, hp_key_of(from, to)) = graph->edges.count;
    *HP_PUSH(graph->edges) = (struct hp_flow_edge){.from = from, .to = to, .frames = frames};
    return (uint32_t)graph->edges.count - 1;
}

static inline size_t octave_of(uint64_t ticks)
{
    return (size_t)HP_MIN(63 - HP_MIN_TURN_BITS - __builtin_clzll(ticks), HP_TURN_OCTAVES - 1);
}

static void add_turn(struct hp_flow_site *site, uint64_t ticks, uint64_t work_ticks)
{
    if (!site->turns)
        site->turns = hp_alloc(HP_TURN_OCTAVES, sizeof *site->turns);
    site->turns[octave_of(ticks)].count_by_length++;
    if (work_ticks >> HP_MIN_TURN_BITS) {
        struct hp_turn_octave *octave = &site->turns[octave_of(work_ticks)];
        octave->count++;
        octave->work_ticks += work_ticks;
    }
}

/* `work_ticks` is the graph's, up to `begin`. */
static inline void pass_edge(struct hp_flow_edge *edge, struct hp_flow_site *to, uint64_t time,
                             uint64_t begin, uint64_t end, uint64_t work_ticks)
{
    if ((end - to->last) >> HP_MIN_TURN_BITS && to->count)
        add_turn(to, end - to->last, work_ticks - to->work_ticks);
    to->work_ticks = work_ticks;
    hp_rhythm_add(&edge->arrivals, edge->count++, to->count++);
    edge->gap_ticks += begin - time;
    edge->call_ticks += end - begin;
    to->last = end;
}

/* Nearly every event passes through this loop. It takes sites as long as each follows the one that
 * it followed the last time, and returns the first event that it leaves. */
static size_t add_repeated_sites(struct hp_flow_graph *graph, const struct hp_batch *batch,
                                 size_t event)
{
    const uint32_t *numbers = graph->signature_sites.items;
    struct hp_flow_site *sites = graph->sites.items;
    struct hp_flow_edge *edges = graph->edges.items;
    uint32_t current = graph->current;
    uint64_t time = graph->time, work_ticks = graph->work_ticks, calls = 0;
    for (size_t count = batch->count; event < count; event++) {
        uint32_t next = numbers[batch->events[event].signature];
        if (!next && hp_batch_resolved(batch, event)->kind == HP_EVENT_MORE)
            continue;
        struct hp_flow_edge *edge = &edges[sites[current].latest_edge];
        if (!next || edge->to != next)
            break;
        uint64_t end = batch->ends[event];
        work_ticks += batch->begins[event] - time;
        pass_edge(edge, &sites[next], time, batch->begins[event], end, work_ticks);
        current = next;
        time = end;
        calls++;
    }
    graph->current = current;
    graph->time = time;
    graph->work_ticks = work_ticks;
    graph->calls += calls;
    return event;
}

static void add_site(struct hp_flow_graph *graph, const struct hp_batch *batch, size_t event)
{
    size_t signature = batch->events[event].signature;
    uint32_t *next = &graph->signature_sites.items[signature];
    if (*next == UNSEEN_SITE)
        *next = find_site(graph, batch, signature, batch->begins[event]);
    uint32_t number = find_edge(graph, graph->current, *next);
    struct hp_flow_edge *edge = &graph->edges.items[number];
    uint64_t gap_ticks = batch->begins[event] - graph->time;
    uint64_t idle_ticks = HP_MIN(graph->gap_idle_ticks, gap_ticks);
    graph->work_ticks += gap_ticks - idle_ticks;
    graph->gap_idle_ticks = 0;
    edge->idle_ticks += idle_ticks;
    pass_edge(edge, &graph->sites.items[*next], graph->time, batch->begins[event],
              batch->ends[event], graph->work_ticks);
    edge->frames = HP_MIN(edge->frames, graph->gap_frames);
    graph->sites.items[graph->current].latest_edge = number;
    graph->gap_frames = HP_NONE;
    graph->current = *next;
    graph->time = batch->ends[event];
    graph->calls++;
}

static void skip_unrecorded(struct hp_flow_graph *graph, uint64_t to)
{
    graph->sites.items[HP_SITE_UNRECORDED].count++;
    graph->current = HP_SITE_UNRECORDED;
    graph->gap_frames = HP_NONE;
    graph->gap_idle_ticks = 0;
    graph->time = to;
}

static void begin_batch(struct hp_flow_graph *graph, const struct hp_batch *batch)
{
    if (batch->damaged) {
        skip_unrecorded(graph, batch->block->end);
        return;
    }
    graph->time = HP_MIN(graph->time, batch->block->begin);
    HP_RESIZE(graph->signature_sites, batch->signature_count);
    for (size_t i = 0; i < batch->signature_count; i++)
        graph->signature_sites.items[i] =
            hp_site_key(graph->index, batch, i) == HP_NONE ? 0 : UNSEEN_SITE;
}

size_t hp_flow_graph_add(struct hp_flow_graph *graph, const struct hp_batch *batch, size_t first)
{
    if (!first)
        begin_batch(graph, batch);
    for (size_t event = first; event < batch->count; event++) {
        if (graph->gap_frames == HP_NONE && !graph->gap_idle_ticks &&
            (event = add_repeated_sites(graph, batch, event)) == batch->count)
            break;
        const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
        const struct hp_flow_site *current = &graph->sites.items[graph->current];
        if (graph->signature_sites.items[batch->events[event].signature]) {
            add_site(graph, batch, event);
        } else if (resolved->kind == HP_EVENT_RESUME || resolved->kind == HP_EVENT_PAUSED) {
            skip_unrecorded(graph, batch->ends[event]);
        } else if (resolved->kind == HP_EVENT_OFF_CPU || resolved->kind == HP_EVENT_BLOCKED) {
            graph->gap_idle_ticks += (uint64_t)(batch->events[event].length * graph->ticks_per_ns);
        } else if (resolved->kind == HP_EVENT_CALL && resolved->frame_kind != HP_FRAME_OS) {
            graph->gap_idle_ticks += batch->ends[event] - batch->begins[event];
        } else if (resolved->kind == HP_EVENT_SAMPLE) {
            if (has_stack(current)) {
                uint32_t frames = frames_in_common(graph, current->node, resolved->node);
                graph->gap_frames = HP_MIN(graph->gap_frames, frames);
            }
            return event;
        }
    }
    return batch->count;
}
