/* Who holds up a hung, killed or crashed run: deadlock detection on a wait-for graph.
 *
 * 1. Each rank's last known state comes from its open calls, its pending requests and its last
 *    finished call. Ranks in the same state at the same call site form a group, which is a row.
 * 2. The wait-for graph has an edge from each rank to each rank that its operations wait for.
 * 3. Waiting ends either at an awaited rank, which waits for no one, or in a strongly connected
 *    component that no edge leaves, which is a deadlock. A cycle with a way out is none, since an
 *    MPI_Waitall keeps all its requests pending until the last completes.
 *
 * For example, ranks 0-2 are in MPI_Allreduce, and rank 3 is in MPI_Recv from rank 1. The edges
 * are 0, 1, 2 -> 3 and 3 -> 1. No edge leaves {1, 3}, so those two are deadlocked. */
#include "analysis/diagnosis/wait_graph.h"

#include "analysis/profile/rank_list.h"
#include "analysis/system/endings.h"
#include "merge/run/digraph.h"
#include "runtime/base/map.h"

#include <stdlib.h>
#include <string.h>

/* ---- Last known states ---------------------------------------------------------------------- */

enum {
    /* A rank that has not tested for longer is stuck somewhere else. */
    LONGEST_POLL_PAUSE_NS = 1000000000
};

uint64_t hp_absent_key(const struct hp_query *query, const struct hp_unfinished_row *operation)
{
    return hp_hash_bytes(hp_member_rows(query, operation->absent),
                         operation->absent.count * sizeof(struct hp_member_row));
}

int32_t hp_operation_peer(const struct hp_unfinished_row *operation)
{
    return operation->op == HP_OP_COLLECTIVE ? HP_PEER_NONE : operation->peer;
}

const struct hp_final_polls_row *hp_final_polls_of(const struct hp_query *query,
                                                   const struct hp_rank_row *rank)
{
    const struct hp_final_polls_row *rows = query->run.final_polls.items, *longest = NULL;
    size_t count = query->run.final_polls.count;
    for (size_t i = HP_PARTITION_POINT(at, 0, count, rows[at].rank < rank->rank);
         i < count && rows[i].rank == rank->rank; i++) {
        if (rows[i].thread == rank->main_thread)
            return &rows[i];
        if (!longest || rows[i].length_ns > longest->length_ns)
            longest = &rows[i];
    }
    return longest;
}

int64_t hp_since_progress_ns(const struct hp_query *query, const struct hp_rank_row *rank)
{
    const struct hp_final_polls_row *polls = hp_final_polls_of(query, rank);
    return polls && polls->thread != rank->main_thread
               ? HP_MAX(rank->since_call_ns, HP_MIN(polls->quiet_ns, polls->length_ns))
               : rank->since_call_ns;
}

static bool is_named(const struct hp_query *query, uint32_t node, const char *prefix)
{
    return strncmp(hp_node_name(query, node), prefix, strlen(prefix)) == 0;
}

static void wait_on_pending(const struct hp_query *query, struct hp_last_state *state)
{
    state->operations = hp_pending_of(query, state->rank);
    state->operation_count = state->rank->pending.count;
    state->pending = true;
}

/* Turns a state at a test or a probe into a polling one. A probe does not say for whom it looks. */
static bool mark_polling(const struct hp_query *query, struct hp_last_state *state)
{
    bool tests =
        state->rank->pending.count && (is_named(query, state->node, "MPI_Test") ||
                                       is_named(query, state->node, "MPI_Request_get_status"));
    if (!tests && !is_named(query, state->node, "MPI_Iprobe") &&
        !is_named(query, state->node, "MPI_Improbe"))
        return false;
    state->activity = HP_POLLING;
    if (tests)
        wait_on_pending(query, state);
    return true;
}

/* A loop of polls may be caught in any of its calls, such as MPI_Wtime. Returns the poll's node in
 * place of such a `node`. `thread` is HP_NONE if it is not known. */
static uint32_t poll_around(const struct hp_query *query, const struct hp_rank_row *rank,
                            uint32_t thread, uint32_t node)
{
    const struct hp_final_polls_row *polls = hp_final_polls_of(query, rank);
    bool is_inside = polls && polls->length_ns >= HP_LASTING_NS &&
                     polls->thread == (thread == HP_NONE ? rank->main_thread : thread);
    return is_inside ? polls->node : node;
}

struct hp_last_state state_outside_calls(const struct hp_query *query,
                                         const struct hp_rank_row *rank)
{
    struct hp_last_state state = {
        .rank = rank,
        .activity = hp_rank_has_finished(rank) ? HP_FINISHED : HP_OUTSIDE_MPI,
        .node = hp_rank_has_finished(rank) ? HP_NONE : rank->last_node,
        .duration_ns = HP_UNKNOWN,
    };
    if (state.node == HP_NONE || rank->since_call_ns >= LONGEST_POLL_PAUSE_NS)
        return state;
    state.node = poll_around(query, rank, HP_NONE, state.node);
    mark_polling(query, &state);
    return state;
}

struct hp_last_state state_in_call(const struct hp_query *query, const struct hp_rank_row *rank,
                                   const struct hp_unfinished_row *call)
{
    struct hp_last_state state = {.rank = rank, .node = call->node, .duration_ns = HP_UNKNOWN};
    enum hp_frame_kind kind = hp_node_kind(query, call->node);
    if (kind == HP_FRAME_CODE || kind == HP_FRAME_LABEL) {
        /* A launcher's signal finds a polling rank between two tests as often as in one. */
        struct hp_last_state outside = state_outside_calls(query, rank);
        state.activity = HP_IN_CODE;
        return outside.activity == HP_POLLING && !hp_rank_crashed(rank) ? outside : state;
    }
    if (call->duration_ns < LONGEST_POLL_PAUSE_NS && !hp_rank_crashed(rank))
        state.node = poll_around(query, rank, call->thread, call->node);
    if (mark_polling(query, &state))
        return state;
    state.node = call->node;
    state.activity = HP_IN_CALL;
    state.duration_ns = call->duration_ns;
    state.operations = call;
    state.operation_count = 1;
    /* A wait on many requests names at most one of them. */
    bool names_its_peer = call->peer != HP_PEER_NONE && call->op != HP_OP_COLLECTIVE &&
                          strcmp(hp_node_name(query, call->node), "MPI_Wait") == 0;
    if (is_named(query, call->node, "MPI_Wait") && !names_its_peer && rank->pending.count)
        wait_on_pending(query, &state);
    return state;
}

/* A launcher ends some ranks with SIGTERM and others with SIGKILL, which says nothing of them. */
static int64_t own_ending(const struct hp_rank_row *rank)
{
    return hp_rank_ended_itself(rank) ? hp_ending_key(rank) : -1;
}

static int compare_sites(const struct hp_last_state *a, const struct hp_last_state *b)
{
    if (a->activity != b->activity)
        return HP_COMPARE(a->activity, b->activity);
    int order = HP_COMPARE(own_ending(a->rank), own_ending(b->rank));
    return order ? order : hp_site_compare(&a->site, &b->site);
}

static int compare_states(const void *left, const void *right)
{
    const struct hp_last_state *a = left, *b = right;
    int order = compare_sites(a, b);
    return order ? order : HP_COMPARE(a->rank->rank, b->rank->rank);
}

static int compare_groups(const void *left, const void *right)
{
    const struct hp_state_group *a = left, *b = right;
    int order = hp_rank_crashed(b->states->rank) - hp_rank_crashed(a->states->rank);
    if (!order)
        order = HP_COMPARE(a->count, b->count);
    if (!order)
        order = HP_COMPARE(a->states->rank->rank, b->states->rank->rank);
    return order ? order : compare_sites(a->states, b->states);
}

void hp_last_states_init(struct hp_last_states *states, const struct hp_query *query)
{
    *states = (struct hp_last_states){0};
    HP_FOR_EACH_RANK (rank, query) {
        size_t before = states->all.count;
        for (size_t i = 0; i < rank->open_calls.count && !hp_rank_has_finished(rank); i++)
            if (hp_open_calls_of(query, rank)[i].node != HP_NONE)
                *HP_PUSH(states->all) =
                    state_in_call(query, rank, &hp_open_calls_of(query, rank)[i]);
        if (states->all.count == before)
            *HP_PUSH(states->all) = state_outside_calls(query, rank);
    }
    struct hp_last_state *all = states->all.items;
    if (!all)
        return;
    for (size_t i = 0; i < states->all.count; i++)
        all[i].site = all[i].node == HP_NONE ? HP_NO_SITE : hp_site_of_node(query, all[i].node);
    qsort(all, states->all.count, sizeof *all, compare_states);
    for (size_t i = 0; i < states->all.count; i++) {
        if (!states->groups.count || compare_sites(&all[i - 1], &all[i]) != 0)
            *HP_PUSH(states->groups) = (struct hp_state_group){.states = &all[i]};
        states->groups.items[states->groups.count - 1].count++;
    }
    hp_sort(states->groups.items, states->groups.count, sizeof *states->groups.items,
            compare_groups);
}

void hp_last_states_deinit(struct hp_last_states *states)
{
    free(states->all.items);
    free(states->groups.items);
}

/* ---- The wait-for graph --------------------------------------------------------------------- */

/* A rank, or the set of members that a collective misses. Such a set saves an edge from each rank
 * that is in the collective to each that is not. */
struct vertex {
    int32_t rank; /* negative for a set */
    int64_t waited_ns;
    bool awaited;
};

struct wait_graph {
    const struct hp_query *query;
    struct hp_digraph graph;
    HP_ARRAY(struct vertex) vertices;
    struct hp_map of_rank, of_absent;
};

/* Returns the vertex of `key` in `known`, which is the last one if it is new. */
static uint32_t intern_vertex(struct wait_graph *waits, struct hp_map *known, uint64_t key,
                              int32_t rank)
{
    uint64_t *number = hp_map_at(known, key);
    if (!*number) {
        *number = hp_digraph_add_vertex(&waits->graph) + 1;
        *HP_PUSH(waits->vertices) = (struct vertex){.rank = rank, .waited_ns = HP_UNKNOWN};
    }
    return (uint32_t)(*number - 1);
}

static uint32_t vertex_of_rank(struct wait_graph *waits, int32_t rank)
{
    return intern_vertex(waits, &waits->of_rank, (uint64_t)rank, rank);
}

static void wait_for_rank(struct wait_graph *waits, uint32_t from, int32_t rank)
{
    uint32_t to = vertex_of_rank(waits, rank);
    waits->vertices.items[to].awaited = true;
    hp_digraph_add_edge(&waits->graph, from, to);
}

static void wait_for_absent(struct wait_graph *waits, uint32_t from,
                            const struct hp_unfinished_row *operation)
{
    size_t known = waits->vertices.count;
    uint32_t to = intern_vertex(waits, &waits->of_absent, hp_absent_key(waits->query, operation),
                                HP_PEER_NONE);
    hp_digraph_add_edge(&waits->graph, from, to);
    if (to < known)
        return;
    struct hp_rank_list members = {0};
    hp_rank_list_add_members(&members, operation->absent, waits->query);
    struct hp_rank_set absent = hp_rank_list_take(&members);
    for (size_t i = 0; i < absent.count; i++)
        for (int32_t rank = absent.ranges[i].first; rank <= absent.ranges[i].last; rank++)
            wait_for_rank(waits, to, rank);
    hp_rank_set_deinit(&absent);
}

static void add_waits_of(struct wait_graph *waits, const struct hp_last_state *state)
{
    uint32_t from = vertex_of_rank(waits, state->rank->rank);
    struct vertex *vertex = &waits->vertices.items[from];
    vertex->waited_ns = HP_MAX(vertex->waited_ns, state->duration_ns);
    /* Another of its threads may be making progress. */
    if (state->rank->since_call_ns != HP_UNKNOWN)
        vertex->waited_ns =
            HP_MIN(vertex->waited_ns, hp_since_progress_ns(waits->query, state->rank));
    if (hp_rank_crashed(state->rank)) /* whatever it was in, it waits no more */
        return;
    for (size_t i = 0; i < state->operation_count; i++) {
        const struct hp_unfinished_row *operation = &state->operations[i];
        if (operation->absent.count)
            wait_for_absent(waits, from, operation);
        else if (hp_operation_peer(operation) >= 0)
            wait_for_rank(waits, from, operation->peer);
    }
}

/* Any walk inside a component that has no way out must come back to a vertex it has seen. */
static void trace_cycle(struct hp_wait_chains *chains, const struct wait_graph *waits, uint32_t at)
{
    const struct hp_digraph *graph = &waits->graph;
    bool *seen = hp_alloc(waits->vertices.count, sizeof *seen);
    for (; !seen[at]; at = graph->edges.items[graph->first_edge.items[at]].to)
        seen[at] = true;
    chains->cycle_ns = INT64_MAX;
    for (; seen[at]; at = graph->edges.items[graph->first_edge.items[at]].to) {
        const struct vertex *vertex = &waits->vertices.items[at];
        seen[at] = false;
        if (vertex->rank >= 0) {
            *HP_PUSH(chains->cycle) = vertex->rank;
            chains->cycle_ns = HP_MIN(chains->cycle_ns, vertex->waited_ns);
        }
    }
    free(seen);
}

struct component {
    bool leads_out, leads_to_awaited;
};

static struct component *follow_waits(const struct wait_graph *waits)
{
    const struct hp_digraph *graph = &waits->graph;
    struct component *components = hp_alloc(waits->vertices.count, sizeof *components);
    for (size_t i = 0; i < waits->vertices.count; i++) {
        uint32_t v = graph->order[i];
        struct component *own = &components[graph->component[v]];
        if (graph->first_edge.items[v] == HP_NONE)
            own->leads_to_awaited = waits->vertices.items[v].awaited;
        for (uint32_t e = graph->first_edge.items[v]; e != HP_NONE;
             e = graph->edges.items[e].next) {
            const struct component *other = &components[graph->component[graph->edges.items[e].to]];
            own->leads_out |= other != own;
            own->leads_to_awaited |= other->leads_to_awaited;
        }
    }
    return components;
}

static void classify(struct hp_wait_chains *chains, const struct wait_graph *waits)
{
    struct component *components = follow_waits(waits);
    struct hp_rank_list awaited = {0}, waiting = {0}, deadlocked = {0};
    uint32_t start = HP_NONE;
    for (uint32_t v = 0; v < waits->vertices.count; v++) {
        const struct component *component = &components[waits->graph.component[v]];
        int32_t rank = waits->vertices.items[v].rank;
        bool has_waits = waits->graph.first_edge.items[v] != HP_NONE;
        if (rank >= 0 && component->leads_to_awaited) {
            hp_rank_list_add(has_waits ? &waiting : &awaited, rank);
        } else if (rank >= 0 && has_waits && !component->leads_out) {
            hp_rank_list_add(&deadlocked, rank);
            if (start == HP_NONE || rank < waits->vertices.items[start].rank)
                start = v;
        }
    }
    chains->awaited = hp_rank_list_take(&awaited);
    chains->waiting = hp_rank_list_take(&waiting);
    chains->deadlocked = hp_rank_list_take(&deadlocked);
    if (start != HP_NONE)
        trace_cycle(chains, waits, start);
    free(components);
}

static bool cycle_is_uncertain(const struct hp_wait_chains *chains,
                               const struct hp_last_states *states, const struct hp_query *query)
{
    for (size_t i = 0; i < states->all.count; i++) {
        const struct hp_last_state *state = &states->all.items[i];
        if (state->activity == HP_IN_CALL && strstr(hp_node_name(query, state->node), "Sendrecv") &&
            hp_rank_set_has(&chains->deadlocked, state->rank->rank))
            return true;
    }
    return false;
}

void hp_wait_chains_init(struct hp_wait_chains *chains, const struct hp_last_states *states,
                         const struct hp_query *query)
{
    *chains = (struct hp_wait_chains){.cycle_ns = HP_UNKNOWN};
    struct wait_graph waits = {.query = query};
    waits.vertices.items = hp_grow(NULL, &waits.vertices.capacity, 0, sizeof(struct vertex));
    for (size_t i = 0; i < states->all.count; i++)
        add_waits_of(&waits, &states->all.items[i]);
    hp_digraph_find_components(&waits.graph);
    classify(chains, &waits);
    chains->cycle_is_uncertain = cycle_is_uncertain(chains, states, query);
    hp_digraph_deinit(&waits.graph);
    free(waits.vertices.items);
    hp_map_deinit(&waits.of_rank);
    hp_map_deinit(&waits.of_absent);
}

void hp_wait_chains_deinit(struct hp_wait_chains *chains)
{
    hp_rank_set_deinit(&chains->awaited);
    hp_rank_set_deinit(&chains->waiting);
    hp_rank_set_deinit(&chains->deadlocked);
    free(chains->cycle.items);
}
