/* The loops of a flow graph nest as in Steensgaard's and Havlak's loop nesting forests. A loop is a
 * strongly connected component, and its header is the site by which it is entered. Without the
 * edges back to the header, it falls apart into its inner loops. Where loops share a header, only
 * the outermost one's edges are removed at a time. This file follows the inner loop with the most
 * time, from the outside in, and stops at the first loop whose turns are steps.
 *
 *     for (step = 1; step <= 200; step++) {        Sendrecv -> Allreduce      200
 *         MPI_Sendrecv(...);                       Allreduce -> Allreduce   1,530
 *         do MPI_Allreduce(...); while (...);      Allreduce -> Sendrecv      196
 *         if (step % 50 == 0) MPI_Gather(...);     Allreduce -> Gather          4
 *     }                                            Gather -> Sendrecv           3
 *
 * The outermost component has all three sites, and 4 turns. Without the edge from Gather there is a
 * loop of 200 turns, and without the edge to Sendrecv one of 1,730. The order of calls alone cannot
 * tell an occasional call from an outer loop: is_occasional() weighs the evidence. Here Gather
 * comes after every 50 turns, so it is occasional. The loop of Allreduce varies in length, so it is
 * an inner loop, and the program has 200 steps.
 *
 * A loop that makes no call outside its inner loop is not in the graph at all. It shows in the work
 * between the turns of that one: see merge/steps/empty_turns.h. */
#include "merge/steps/main_loop.h"

#include "merge/match/roles.h"
#include "merge/run/digraph.h"
#include "merge/steps/empty_turns.h"

#include <stdlib.h>

enum {
    MAX_LEVELS = 32,
    MIN_STEPS = 3,
    MANY_SITES = 6,   /* a loop with as many is more than a solver's iteration in a small program */
    SET_UP_SITES = 10 /* that were passed only once */
};

static const double MIN_SHARE = 0.1;         /* of the thread's time, in a main loop */
static const double MIN_QUIET_TURN_NS = 2e3; /* quicker turns without operations read a clock */

struct loop {
    uint32_t level; /* from 1; 0 for the whole graph */
    uint32_t header, sites, frames;
    uint64_t entries, turns, calls, ticks, gap_ticks;
};

struct search {
    const struct hp_flow_graph *graph;
    const struct hp_flow_site *sites;
    const struct hp_flow_edge *edges;
    bool is_whole; /* nothing is missing, at either end or between */
    /* Only one loop of each level is looked at. */
    uint8_t *site_levels; /* of the innermost that holds the site */
    uint8_t *back_levels; /* by edge: of the loop whose next turn it begins, or 0 */
};

static bool holds(const struct search *search, const struct loop *loop, uint32_t site)
{
    return search->site_levels[site] >= loop->level;
}

/* Whether the edge is part of the loop, and not of one around it. */
static bool holds_edge(const struct search *search, const struct loop *loop, size_t edge)
{
    uint8_t back_level = search->back_levels[edge];
    return edge && holds(search, loop, search->edges[edge].from) &&
           holds(search, loop, search->edges[edge].to) &&
           (!back_level || back_level >= loop->level);
}

static bool enters(const struct search *search, const struct loop *loop, size_t edge)
{
    return edge && holds(search, loop, search->edges[edge].to) && !holds_edge(search, loop, edge);
}

/* ---- The nest of loops ---------------------------------------------------------------------- */

/* Of the loop without its back edges so far, and without any edge to `cut`, which may be HP_NONE.
 */
static struct hp_digraph find_components(const struct search *search, const struct loop *loop,
                                         uint32_t cut)
{
    struct hp_digraph graph = {0};
    for (size_t i = 0; i < search->graph->sites.count; i++)
        hp_digraph_add_vertex(&graph);
    for (size_t i = 0; i < search->graph->edges.count; i++)
        if (holds_edge(search, loop, i) && !search->back_levels[i] && search->edges[i].to != cut)
            hp_digraph_add_edge(&graph, search->edges[i].from, search->edges[i].to);
    hp_digraph_find_components(&graph);
    return graph;
}

/* Where a recording begins inside the loop, the site that is passed least often is taken: that one
 * is in no inner loop. */
static void find_header(const struct search *search, struct loop *loop)
{
    size_t count = search->graph->sites.count;
    uint64_t *arrivals = hp_alloc(count, sizeof *arrivals);
    for (size_t i = 0; i < search->graph->edges.count; i++)
        if (enters(search, loop, i) && search->edges[i].from != HP_SITE_UNRECORDED)
            arrivals[search->edges[i].to] += search->edges[i].count;
    uint32_t entered = HP_NONE, rarest = HP_NONE;
    for (uint32_t i = 0; i < count; i++) {
        if (!holds(search, loop, i))
            continue;
        if (entered == HP_NONE || arrivals[i] > arrivals[entered])
            entered = i;
        if (rarest == HP_NONE || search->sites[i].count + 1 < search->sites[rarest].count)
            rarest = i;
    }
    loop->header = arrivals[entered] ? entered : rarest;
    free(arrivals);
}

/* Sites with the same node count together, since they may be a compiler's copies of one call. */
static uint64_t *count_of_node(const struct search *search, struct hp_map *counts, size_t edge)
{
    return hp_map_at(counts, search->sites[search->edges[edge].from].node);
}

/* Whether the edge stays within a function, as in a recursion, and is passed at least as often as
 * one of the `others` that leaves it. A rarer edge may only have had no sample outside. */
static bool stays_in_callee(const struct search *search, size_t edge, const size_t *others,
                            size_t count)
{
    const struct hp_flow_edge *own = &search->edges[edge];
    for (size_t i = 0; i < count && own->frames != HP_NONE; i++) {
        const struct hp_flow_edge *other = &search->edges[others[i]];
        if (other->frames < own->frames && other->count <= own->count &&
            hp_rhythm_is_even(&other->arrivals, other->count))
            return true;
    }
    return false;
}

/* The loop's own back edges are those from which no other can be reached without passing the
 * header. If only some of those are rare, the others may be those of a `while` inside it. */
static void mark_back_edges(struct search *search, const struct loop *loop)
{
    struct hp_digraph graph = find_components(search, loop, loop->header);
    bool *leads_on = hp_alloc(search->graph->sites.count, sizeof *leads_on);
    for (size_t i = 0; i < graph.edges.count; i++) {
        uint32_t from = graph.component[graph.edges.items[i].from];
        leads_on[from] |= from != graph.component[graph.edges.items[i].to];
    }
    HP_ARRAY(size_t) last = {0};
    struct hp_map counts = {0};
    uint64_t all = 0, rarest = UINT64_MAX;
    for (size_t i = 0; i < search->graph->edges.count; i++) {
        const struct hp_flow_edge *edge = &search->edges[i];
        if (edge->to != loop->header || !holds_edge(search, loop, i) ||
            leads_on[graph.component[edge->from]])
            continue;
        *HP_PUSH(last) = i;
        all += edge->count;
        *count_of_node(search, &counts, i) += edge->count;
    }
    for (size_t i = 0; i < last.count; i++)
        rarest = HP_MIN(rarest, *count_of_node(search, &counts, last.items[i]));
    for (size_t i = 0; i < last.count; i++)
        if (3 * rarest > all ? !stays_in_callee(search, last.items[i], last.items, last.count)
                             : 3 * *count_of_node(search, &counts, last.items[i]) <= all)
            search->back_levels[last.items[i]] = (uint8_t)loop->level;
    free(last.items);
    hp_map_deinit(&counts);
    free(leads_on);
    hp_digraph_deinit(&graph);
}

static void measure(const struct search *search, struct loop *loop)
{
    for (uint32_t i = 0; i < search->graph->sites.count; i++) {
        loop->sites += holds(search, loop, i);
        loop->calls += holds(search, loop, i) ? search->sites[i].count : 0;
    }
    for (size_t i = 0; i < search->graph->edges.count; i++) {
        const struct hp_flow_edge *edge = &search->edges[i];
        if (holds_edge(search, loop, i)) {
            loop->ticks += edge->gap_ticks + edge->call_ticks;
            loop->gap_ticks += edge->gap_ticks;
            loop->frames = HP_MIN(loop->frames, edge->frames);
            loop->turns += search->back_levels[i] == loop->level ? edge->count : 0;
        } else if (enters(search, loop, i)) {
            loop->entries += edge->count;
            loop->turns += edge->to == loop->header ? edge->count : 0;
        }
    }
}

/* Finds the loop with the most time directly inside `outer`. False if there is none. */
static bool find_inner(struct search *search, const struct loop *outer, struct loop *inner)
{
    if (outer->level == MAX_LEVELS)
        return false;
    size_t count = search->graph->sites.count;
    struct hp_digraph graph = find_components(search, outer, HP_NONE);
    uint64_t *weights = hp_alloc(count, sizeof *weights);
    uint32_t best = 0;
    for (size_t i = 0; i < search->graph->edges.count; i++) {
        const struct hp_flow_edge *edge = &search->edges[i];
        uint32_t component = graph.component[edge->from];
        if (!holds_edge(search, outer, i) || search->back_levels[i] ||
            component != graph.component[edge->to])
            continue;
        weights[component] += edge->gap_ticks + edge->call_ticks + 1;
        best = weights[component] > weights[best] ? component : best;
    }
    bool found = weights[best] > 0;
    if (found) {
        *inner = (struct loop){.level = outer->level + 1, .frames = HP_NONE};
        for (size_t i = 0; i < count; i++)
            if (graph.component[i] == best)
                search->site_levels[i] = (uint8_t)inner->level;
        find_header(search, inner);
        mark_back_edges(search, inner);
        measure(search, inner);
    }
    free(weights);
    hp_digraph_deinit(&graph);
    return found;
}

/* ---- Which of two loops has the steps ------------------------------------------------------- */

/* The sites of a loop, or of the part of one that is outside its inner loop. */
struct part {
    uint8_t traits;
    uint32_t passed_once;
    uint32_t newest; /* the site that was first passed last */
    uint64_t first, last;
};

static struct part part_of(const struct search *search, uint32_t level, uint32_t max_level)
{
    struct part part = {.first = HP_NEVER};
    for (uint32_t i = 0; i < search->graph->sites.count; i++) {
        const struct hp_flow_site *site = &search->sites[i];
        if (search->site_levels[i] < level || search->site_levels[i] > max_level)
            continue;
        part.traits |= site->traits;
        part.passed_once += site->count == 1;
        part.newest = i;
        part.first = HP_MIN(part.first, site->first);
        part.last = HP_MAX(part.last, site->last);
    }
    return part;
}

/* A wait that spins on MPI_Wtime is a loop too. */
static bool does_something(const struct search *search, const struct loop *loop)
{
    return (part_of(search, loop->level, MAX_LEVELS).traits & HP_SITE_ACTS) ||
           (loop->sites > 1 && (double)loop->ticks >= MIN_QUIET_TURN_NS *
                                                          search->graph->ticks_per_ns *
                                                          (double)loop->turns);
}

/* Whether each turn is one visit to a region, which holds the inner loop if there is one. */
static bool is_region(const struct search *search, const struct loop *loop,
                      const struct loop *inner)
{
    const struct hp_flow_site *header = &search->sites[loop->header];
    const uint64_t *end = hp_map_find(&search->graph->site_numbers, header->key + 1);
    if (header->kind != HP_EVENT_REGION_BEGIN || !end || header->count != loop->turns)
        return false;
    return !inner || (!holds(search, inner, (uint32_t)*end) &&
                      search->sites[*end].first >= search->sites[inner->header].first);
}

/* The busiest edge by which `loop` is entered again, or with `is_back`, begins another turn. */
static const struct hp_flow_edge *busiest_edge(const struct search *search, const struct loop *loop,
                                               bool is_back)
{
    const struct hp_flow_edge *best = &search->edges[0];
    for (size_t i = 1; i < search->graph->edges.count; i++) {
        const struct hp_flow_edge *edge = &search->edges[i];
        bool fits = is_back ? search->back_levels[i] == loop->level
                            : enters(search, loop, i) && edge->from != HP_SITE_UNRECORDED &&
                                  search->site_levels[edge->from] + 1u >= loop->level;
        if (fits && (best == &search->edges[0] || edge->count > best->count))
            best = edge;
    }
    return best;
}

/* The time outside calls that `outer` spends in what most of its turns do. */
static uint64_t steady_ticks(const struct search *search, const struct loop *outer,
                             const struct loop *inner)
{
    uint64_t ticks = 0;
    for (size_t i = 0; i < search->graph->edges.count; i++)
        if (holds_edge(search, outer, i) && !holds(search, inner, search->edges[i].to) &&
            !holds(search, inner, search->edges[i].from) &&
            2 * search->edges[i].count >= outer->turns)
            ticks += search->edges[i].gap_ticks;
    return ticks;
}

static bool is_in_most_turns(const struct loop *outer, const struct loop *inner)
{
    return 5 * inner->entries >= 4 * outer->turns;
}

/* Whether `outer` merely starts the real loop: a few times, or as the reader of an input script
 * does, in a few of its turns. */
static bool is_driver(const struct search *search, const struct loop *outer,
                      const struct loop *inner)
{
    if (outer->turns < MIN_STEPS)
        return true;
    if (outer->turns == MIN_STEPS)
        return 2 * inner->ticks >= outer->ticks && inner->turns >= 10 * outer->turns;
    if (is_in_most_turns(outer, inner))
        return false;
    uint64_t steady = steady_ticks(search, outer, inner);
    if (part_of(search, outer->level, outer->level).passed_once >= SET_UP_SITES)
        return 10 * inner->gap_ticks > steady;
    return 2 * inner->entries < outer->turns && inner->turns > outer->turns &&
           inner->gap_ticks > 4 * steady;
}

/* Whether the header of `outer` is one branch of a choice, whose other branch is taken at a fixed
 * interval. The "inner loop" then only leads through that branch, and its header is in each step.
 */
static bool has_optional_header(const struct search *search, const struct loop *outer,
                                const struct loop *inner)
{
    const struct hp_flow_edge *back = busiest_edge(search, inner, true);
    return !holds(search, inner, outer->header) && back->from != back->to &&
           inner->turns > outer->turns && 2 * inner->turns <= 3 * inner->entries &&
           (back->count == 1 || hp_rhythm_is_even(&back->arrivals, back->count));
}

/* Whether all repeats of `inner` come in one series. Then the steps go without the other calls for
 * a while, as they do before a simulation begins to measure. */
static bool repeats_in_one_series(const struct search *search, const struct loop *inner)
{
    const struct hp_flow_edge *back = busiest_edge(search, inner, true);
    return back->count >= MIN_STEPS && inner->entries >= MIN_STEPS &&
           back->count + inner->entries >= inner->turns &&
           hp_rhythm_is_even(&back->arrivals, back->count) &&
           back->arrivals.period * inner->turns == search->sites[back->to].count;
}

/* The work in a turn of `inner` that goes round `loop`, which is that one or the next around it. */
static double work_of_turn(const struct search *search, const struct loop *loop,
                           const struct loop *inner)
{
    double within = 0, between = 0, rounds = 0;
    for (size_t i = 0; i < search->graph->edges.count; i++) {
        const struct hp_flow_edge *edge = &search->edges[i];
        double work = (double)(edge->gap_ticks - edge->idle_ticks);
        bool is_inner = holds_edge(search, inner, i);
        if (is_inner && search->back_levels[i] != inner->level)
            within += work;
        else if (loop == inner ? is_inner : holds_edge(search, loop, i) && !is_inner)
            between += work;
        rounds += search->back_levels[i] == loop->level ? (double)edge->count : 0;
    }
    return within / (double)inner->turns + between / HP_MAX(rounds, 1);
}

/* Whether the sites outside `inner` are messages whose number varies, and is sometimes none, as
 * when particles migrate. The turns without them are then few, and have the work of any other. */
static bool has_optional_messages(const struct search *search, const struct loop *outer,
                                  const struct loop *inner)
{
    const struct hp_flow_edge *back = busiest_edge(search, inner, true);
    if (inner->turns <= inner->entries || inner->frames > outer->frames ||
        !(part_of(search, outer->level, outer->level).traits & HP_SITE_HAS_MESSAGES) ||
        hp_rhythm_is_even(&back->arrivals, back->count))
        return false;
    bool varies = false;
    for (size_t i = 0; i < search->graph->sites.count; i++)
        varies |= search->site_levels[i] == outer->level && search->sites[i].count > outer->turns &&
                  search->sites[i].count % outer->turns;
    return 2 * inner->turns <= (varies ? 5 : 3) * inner->entries &&
           work_of_turn(search, outer, inner) <= 1.25 * work_of_turn(search, inner, inner);
}

/* The order is the same for a call after every `period` steps and for an inner loop of that many
 * turns. Short loops are over stages, directions or neighbours, and long periods are of output. */
static bool suits_occasional_calls(uint64_t period, struct part outside, struct part inside)
{
    /* An exchange with neighbours, and then a fixed number of reductions, is a solver. */
    bool is_solver = outside.traits & ~inside.traits & HP_SITE_HAS_MESSAGES;
    if (period >= (is_solver ? 25 : 10))
        return true;
    return period >= 5 && (outside.traits & HP_SITE_IS_OUTPUT);
}

/* Whether the inner loop only starts requests that end outside it, or the reverse. */
static bool shares_requests(struct part outside, struct part inside)
{
    uint8_t both = HP_SITE_STARTS_REQUESTS | HP_SITE_ENDS_REQUESTS;
    return (inside.traits & both) && (outside.traits & ~inside.traits & both);
}

/* Whether the sites outside `inner` are calls that some of its turns make. */
static bool is_occasional(const struct search *search, const struct loop *outer,
                          const struct loop *inner)
{
    if (10 * inner->gap_ticks < outer->gap_ticks || inner->turns <= outer->turns ||
        !is_in_most_turns(outer, inner))
        return false;
    struct part outside = part_of(search, outer->level, outer->level);
    struct part inside = part_of(search, inner->level, MAX_LEVELS);
    /* A real outer loop makes its own calls in its first turn and its last too. */
    if (search->is_whole && inside.first < outside.first && inside.last > outside.last)
        return true;
    bool only_writes =
        (outside.traits & (HP_SITE_IS_OUTPUT | HP_SITE_HAS_MESSAGES)) == HP_SITE_IS_OUTPUT;
    if (shares_requests(outside, inside) || (2 * inner->calls <= outer->calls && !only_writes))
        return false;
    uint64_t mean = inner->turns / HP_MAX(inner->entries, 1);
    if (inner->entries <= MIN_STEPS)
        return mean >= 10;

    /* The header may be passed several times in a turn, in a loop of its own. */
    const struct hp_flow_edge *entry = busiest_edge(search, inner, false);
    uint64_t passes = search->sites[entry->to].count;
    uint64_t per_turn = HP_MAX((passes + inner->turns / 2) / inner->turns, 1);
    uint64_t period = entry->arrivals.period / per_turn;
    bool is_even = hp_rhythm_is_even(&entry->arrivals, entry->count);
    if (is_even && period > 1 && search->is_whole &&
        (entry->arrivals.first % entry->arrivals.period || passes % entry->arrivals.period))
        return true; /* the first or last series is cut short */
    if (mean >= 5 && hp_rhythm_ends_early(&entry->arrivals, entry->count))
        return true; /* the last step makes the calls too */

    bool is_rich = inner->sites >= MANY_SITES && inner->frames <= outer->frames;
    if (is_rich && (period >= 5 || (!search->is_whole && mean >= 5)))
        return true;
    if (outer->header != inner->header && outside.newest > inner->header &&
        !(outside.traits & HP_SITE_IS_OUTPUT))
        return false; /* there are calls before the inner loop and after it */
    if (is_even)
        return (period >= 5 && is_region(search, inner, NULL)) ||
               suits_occasional_calls(period, outside, inside);
    /* If that loop of the header varies, its passes show no period even where there is one. */
    bool header_varies =
        passes > inner->turns &&
        busiest_edge(search, inner, true)->arrivals.period * inner->turns != passes;
    return header_varies && mean >= 10 && suits_occasional_calls(mean, outside, inside);
}

/* ---- The result ----------------------------------------------------------------------------- */

/* The thread's recorded time, without MPI_Init and MPI_Finalize. */
static uint64_t busy_ticks(const struct search *search)
{
    uint64_t ticks = 0;
    for (size_t i = 1; i < search->graph->edges.count; i++) {
        const struct hp_flow_edge *edge = &search->edges[i];
        enum hp_role role = search->graph->index->roles[search->sites[edge->to].node];
        if (role != HP_ROLE_INIT)
            ticks += edge->gap_ticks + (role == HP_ROLE_FINALIZE ? 0 : edge->call_ticks);
    }
    return ticks;
}

/* Occasional calls that come just before the header begin its step. They get the flags of an inner
 * loop of headers, unless some other site lies between them and it. */
static void flag_leading_sites(const struct search *search, const struct loop *loop,
                               const struct loop *body, uint32_t *flags)
{
    size_t count = search->graph->sites.count;
    bool *leads = hp_alloc(count, sizeof *leads), is_sound = true;
    for (uint32_t i = 0; i < count; i++)
        leads[i] = holds(search, body, i) && !holds(search, loop, i) &&
                   ((search->is_whole && i < loop->header) ||
                    hp_compare_lines(search->graph->index, search->sites[i].node,
                                     search->sites[loop->header].node) < 0);
    for (size_t i = 1; i < search->graph->edges.count; i++) {
        const struct hp_flow_edge *edge = &search->edges[i];
        if (leads[edge->from])
            is_sound &= leads[edge->to] || edge->to == loop->header;
        else if (leads[edge->to])
            is_sound &= !(flags[edge->from] & HP_SITE_IN_FIRST_INNER_LOOP);
    }
    for (size_t i = 0; i < count && is_sound; i++)
        flags[i] |= leads[i] ? HP_SITE_IS_HEADER | HP_SITE_IN_FIRST_INNER_LOOP : 0;
    free(leads);
}

/* Whether the work that usually comes just before the header comes before the occasional calls in
 * the steps that end with those. It must then count as the end of all steps, or those would have it
 * twice. */
static bool follows_tail(const struct search *search, const struct loop *loop,
                         const struct loop *body, const uint32_t *flags)
{
    double work[2] = {0}, count[2] = {0}; /* before the header: usually, and after such calls */
    for (size_t i = 0; i < search->graph->edges.count; i++) {
        const struct hp_flow_edge *edge = &search->edges[i];
        if (edge->to != loop->header || !holds_edge(search, body, i) ||
            (flags[edge->from] & HP_SITE_IN_FIRST_INNER_LOOP))
            continue;
        bool is_occasional = !holds(search, loop, edge->from);
        work[is_occasional] += (double)(edge->gap_ticks - edge->idle_ticks);
        count[is_occasional] += (double)edge->count;
    }
    return 2 * work[1] * count[0] < work[0] * count[1];
}

/* `body` is `loop`, or the same with its occasional calls. */
static struct hp_main_loop describe(const struct search *search, const struct loop *loop,
                                    const struct loop *body)
{
    const struct hp_site_index *index = search->graph->index;
    const struct hp_flow_site *header = &search->sites[loop->header];
    struct part all = part_of(search, body->level, MAX_LEVELS);
    struct hp_main_loop result = {
        .row = {.steps = loop->turns, .end = all.last, .header = header->node, .frame = HP_NONE},
        .begin = all.first,
        .ticks = body->ticks};
    if (header->kind == HP_EVENT_CALL && body->frames != HP_NONE) {
        uint32_t frames = HP_MIN(body->frames, index->depths[header->node] - 1);
        result.row.frame = hp_node_at_depth(index, header->node, frames);
    }
    uint32_t *flags = hp_alloc(search->graph->sites.count, sizeof *flags);
    struct hp_working_turns working =
        hp_working_turns_find(search->graph, loop->header, loop->turns);
    if (working.count)
        result.row.steps = working.count + 1;
    else if (header->has_other_paths && body->level == loop->level &&
             loop->calls % loop->turns == 0)
        result.calls_per_shared_turn = loop->calls / loop->turns;
    flags[loop->header] = HP_SITE_IS_HEADER | working.min_work_bits << HP_SITE_WORK_SHIFT;
    for (size_t i = 0; i < search->graph->edges.count; i++)
        if (search->edges[i].to == loop->header && holds_edge(search, loop, i) &&
            search->back_levels[i] != loop->level)
            flags[search->edges[i].from] |= HP_SITE_IN_FIRST_INNER_LOOP;
    flag_leading_sites(search, loop, body, flags);
    flags[loop->header] |= follows_tail(search, loop, body, flags) ? HP_SITE_FOLLOWS_TAIL : 0;
    for (uint32_t i = 0; i < search->graph->sites.count; i++) {
        uint32_t site = search->sites[i].joined_to ? search->sites[i].joined_to : i;
        if (holds(search, body, site))
            *HP_PUSH(result.sites) = (struct hp_loop_site_row){
                .key = search->sites[i].key, .flags = flags[site] | HP_SITE_IN_LOOP};
    }
    free(flags);
    return result;
}

/* The site that comes first among those of `outer` that are not in its inner loop. */
static uint32_t first_own_site(const struct search *search, const struct loop *outer)
{
    uint32_t first = HP_NONE;
    for (uint32_t i = (uint32_t)search->graph->sites.count; i-- > 0;)
        if (search->site_levels[i] == outer->level &&
            (first == HP_NONE || (search->sites[i].traits & HP_SITE_ACTS)))
            first = i;
    return first;
}

static struct hp_main_loop choose(struct search *search, struct loop loop)
{
    struct loop body = loop, inner;
    uint32_t other = HP_NONE;
    while (find_inner(search, &loop, &inner) && does_something(search, &inner)) {
        if (is_driver(search, &loop, &inner)) {
            if (inner.frames > loop.frames)
                body = inner;
        } else if (is_region(search, &loop, &inner)) {
            break;
        } else if (is_occasional(search, &loop, &inner) || repeats_in_one_series(search, &inner)) {
            other = first_own_site(search, &loop);
        } else if (!has_optional_header(search, &loop, &inner) &&
                   !has_optional_messages(search, &loop, &inner)) {
            if (4 * inner.gap_ticks >= loop.gap_ticks)
                other = inner.header;
            break;
        }
        loop = inner;
    }
    if (loop.turns < MIN_STEPS || !does_something(search, &loop) ||
        (double)body.ticks < MIN_SHARE * (double)busy_ticks(search))
        return (struct hp_main_loop){0};
    struct hp_main_loop result = describe(search, &loop, &body);
    if (result.row.steps < loop.turns)
        other = loop.header;
    result.row.other_node = other == HP_NONE ? HP_NONE : search->sites[other].node;
    result.row.other_count = other == HP_NONE ? 0 : search->sites[other].count;
    return result;
}

struct hp_main_loop hp_main_loop_find(const struct hp_flow_graph *graph, bool is_whole)
{
    struct search search = {.graph = graph,
                            .sites = graph->sites.items,
                            .edges = graph->edges.items,
                            .is_whole = is_whole && !graph->sites.items[HP_SITE_UNRECORDED].count,
                            .site_levels = hp_alloc(graph->sites.count, 1),
                            .back_levels = hp_alloc(graph->edges.count, 1)};
    struct hp_main_loop result = {0};
    struct loop outermost;
    if (find_inner(&search, &(struct loop){0}, &outermost))
        result = choose(&search, outermost);
    free(search.site_levels);
    free(search.back_levels);
    return result;
}
