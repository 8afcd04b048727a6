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
#include "analysis/diagnosis/sections.h"
#include "analysis/profile/digraph.h"
#include "analysis/profile/rank_list.h"
#include "analysis/profile/sites.h"
#include "analysis/profile/view.h"
#include "analysis/system/endings.h"
#include "analysis/text/layout.h"
#include "analysis/text/strbuf.h"
#include "runtime/base/map.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* ---- Last known states ---------------------------------------------------------------------- */

enum rank_activity {
    IN_CODE,     /* a signal caught it there */
    OUTSIDE_MPI, /* somewhere after the call at `node`, or before any if that is HP_NONE */
    POLLING,     /* its last call was a test, and operations are pending */
    IN_CALL,
    FINISHED,
};

/* A rank has one for each thread that is in a call, and otherwise just one. */
struct last_state {
    const struct hp_rank_row *rank;
    enum rank_activity activity;
    uint32_t node;
    struct hp_site site;
    int64_t duration_ns; /* in the call, or HP_UNKNOWN */
    /* What it waits on: the call itself, or for a wait or test, all of the rank's pending ones. */
    const struct hp_unfinished_row *operations;
    size_t operation_count;
    bool pending; /* the operations are pending requests */
};

/* States at one site, by ascending rank. Ranks that ended themselves did so alike. */
struct state_group {
    const struct last_state *states;
    size_t count;
};

struct last_states {
    HP_ARRAY(struct last_state) all;
    HP_ARRAY(struct state_group) groups; /* crashes first, then the smallest */
};

enum {
    /* A rank that has not tested for longer is stuck somewhere else. */
    LONGEST_POLL_PAUSE_NS = 1000000000
};

static bool has_finished(const struct hp_rank_row *rank)
{
    return rank->ending == HP_ENDING_EXIT && rank->mpi_phase != HP_MPI_STARTED;
}

bool hp_query_is_unfinished(const struct hp_query *query)
{
    HP_FOR_EACH_RANK (rank, query)
        if (!has_finished(rank))
            return true;
    return false;
}

/* True if the rank ended by a fault of its own or MPI_Abort, rather than being told to. */
static bool rank_crashed(const struct hp_rank_row *rank)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
    for (size_t i = 0; i < HP_COUNT_OF(faults); i++)
        if (rank->ending == HP_ENDING_SIGNAL && rank->code == faults[i])
            return true;
    return rank->ending == HP_ENDING_ABORT;
}

/* True if it crashed or exited. */
static bool rank_ended_itself(const struct hp_rank_row *rank)
{
    return rank_crashed(rank) || rank->ending == HP_ENDING_EXIT;
}

/* Equal for operations that miss the same members. */
static uint64_t absent_key(const struct hp_query *query, const struct hp_unfinished_row *operation)
{
    return hp_hash_bytes(hp_member_rows(query, operation->absent),
                         operation->absent.count * sizeof(struct hp_member_row));
}

/* The rank that a point-to-point operation waits for, or a negative HP_PEER_*. */
static int32_t operation_peer(const struct hp_unfinished_row *operation)
{
    return operation->op == HP_OP_COLLECTIVE ? HP_PEER_NONE : operation->peer;
}

static bool is_named(const struct hp_query *query, uint32_t node, const char *prefix)
{
    return strncmp(hp_node_name(query, node), prefix, strlen(prefix)) == 0;
}

static void wait_on_pending(const struct hp_query *query, struct last_state *state)
{
    state->operations = hp_pending_of(query, state->rank);
    state->operation_count = state->rank->pending.count;
    state->pending = true;
}

/* Turns a state at a test or a probe into a polling one. A probe does not say for whom it looks. */
static bool mark_polling(const struct hp_query *query, struct last_state *state)
{
    bool tests = state->rank->pending.count && is_named(query, state->node, "MPI_Test");
    if (!tests && !is_named(query, state->node, "MPI_Iprobe") &&
        !is_named(query, state->node, "MPI_Improbe"))
        return false;
    state->activity = POLLING;
    if (tests)
        wait_on_pending(query, state);
    return true;
}

static struct last_state state_outside_calls(const struct hp_query *query,
                                             const struct hp_rank_row *rank)
{
    struct last_state state = {
        .rank = rank,
        .activity = has_finished(rank) ? FINISHED : OUTSIDE_MPI,
        .node = has_finished(rank) ? HP_NONE : rank->last_node,
        .duration_ns = HP_UNKNOWN,
    };
    if (state.node != HP_NONE && rank->since_call_ns < LONGEST_POLL_PAUSE_NS)
        mark_polling(query, &state);
    return state;
}

static struct last_state state_in_call(const struct hp_query *query, const struct hp_rank_row *rank,
                                       const struct hp_unfinished_row *call)
{
    struct last_state state = {.rank = rank, .node = call->node, .duration_ns = HP_UNKNOWN};
    enum hp_frame_kind kind = hp_node_kind(query, call->node);
    if (kind == HP_FRAME_CODE || kind == HP_FRAME_LABEL) {
        /* A launcher's signal finds a polling rank between two tests as often as in one. */
        struct last_state outside = state_outside_calls(query, rank);
        state.activity = IN_CODE;
        return outside.activity == POLLING && !rank_crashed(rank) ? outside : state;
    }
    if (mark_polling(query, &state))
        return state;
    state.activity = IN_CALL;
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
    return rank_ended_itself(rank) ? hp_ending_key(rank) : -1;
}

static int compare_sites(const struct last_state *a, const struct last_state *b)
{
    if (a->activity != b->activity)
        return HP_COMPARE(a->activity, b->activity);
    int order = HP_COMPARE(own_ending(a->rank), own_ending(b->rank));
    return order ? order : hp_site_compare(&a->site, &b->site);
}

static int compare_states(const void *left, const void *right)
{
    const struct last_state *a = left, *b = right;
    int order = compare_sites(a, b);
    return order ? order : HP_COMPARE(a->rank->rank, b->rank->rank);
}

static int compare_groups(const void *left, const void *right)
{
    const struct state_group *a = left, *b = right;
    int order = rank_crashed(b->states->rank) - rank_crashed(a->states->rank);
    if (!order)
        order = HP_COMPARE(a->count, b->count);
    if (!order)
        order = HP_COMPARE(a->states->rank->rank, b->states->rank->rank);
    return order ? order : compare_sites(a->states, b->states);
}

static void last_states_init(struct last_states *states, const struct hp_query *query)
{
    *states = (struct last_states){0};
    HP_FOR_EACH_RANK (rank, query) {
        size_t before = states->all.count;
        for (size_t i = 0; i < rank->open_calls.count && !has_finished(rank); i++)
            if (hp_open_calls_of(query, rank)[i].node != HP_NONE)
                *HP_PUSH(states->all) =
                    state_in_call(query, rank, &hp_open_calls_of(query, rank)[i]);
        if (states->all.count == before)
            *HP_PUSH(states->all) = state_outside_calls(query, rank);
    }
    struct last_state *all = states->all.items;
    if (!all)
        return;
    for (size_t i = 0; i < states->all.count; i++)
        all[i].site = all[i].node == HP_NONE ? HP_NO_SITE : hp_site_of_node(query, all[i].node);
    qsort(all, states->all.count, sizeof *all, compare_states);
    for (size_t i = 0; i < states->all.count; i++) {
        if (!states->groups.count || compare_sites(&all[i - 1], &all[i]) != 0)
            *HP_PUSH(states->groups) = (struct state_group){.states = &all[i]};
        states->groups.items[states->groups.count - 1].count++;
    }
    hp_sort(states->groups.items, states->groups.count, sizeof *states->groups.items,
            compare_groups);
}

static void last_states_deinit(struct last_states *states)
{
    free(states->all.items);
    free(states->groups.items);
}

/* ---- The wait-for graph --------------------------------------------------------------------- */

/* Where the waiting ends. */
struct wait_chains {
    struct hp_rank_set awaited;    /* waited for, and waiting for no known rank */
    struct hp_rank_set waiting;    /* those that wait for them, directly or through others */
    struct hp_rank_set deadlocked; /* the members of all cycles with no way out */
    HP_ARRAY(int32_t) cycle;       /* one of them: each rank waits for the next */
    int64_t cycle_ns;              /* the shortest of its members' waits, or HP_UNKNOWN */
};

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
    uint32_t to =
        intern_vertex(waits, &waits->of_absent, absent_key(waits->query, operation), HP_PEER_NONE);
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

static void add_waits_of(struct wait_graph *waits, const struct last_state *state)
{
    uint32_t from = vertex_of_rank(waits, state->rank->rank);
    struct vertex *vertex = &waits->vertices.items[from];
    vertex->waited_ns = HP_MAX(vertex->waited_ns, state->duration_ns);
    /* Another of its threads may be making progress. */
    if (state->rank->since_call_ns != HP_UNKNOWN)
        vertex->waited_ns = HP_MIN(vertex->waited_ns, state->rank->since_call_ns);
    if (rank_crashed(state->rank)) /* whatever it was in, it waits no more */
        return;
    for (size_t i = 0; i < state->operation_count; i++) {
        const struct hp_unfinished_row *operation = &state->operations[i];
        if (operation->absent.count)
            wait_for_absent(waits, from, operation);
        else if (operation_peer(operation) >= 0)
            wait_for_rank(waits, from, operation->peer);
    }
}

/* Any walk inside a component that has no way out must come back to a vertex it has seen. */
static void trace_cycle(struct wait_chains *chains, const struct wait_graph *waits, uint32_t at)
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

static void classify(struct wait_chains *chains, const struct wait_graph *waits)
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

static void wait_chains_init(struct wait_chains *chains, const struct last_states *states,
                             const struct hp_query *query)
{
    *chains = (struct wait_chains){.cycle_ns = HP_UNKNOWN};
    struct wait_graph waits = {.query = query};
    waits.vertices.items = hp_grow(NULL, &waits.vertices.capacity, 0, sizeof(struct vertex));
    for (size_t i = 0; i < states->all.count; i++)
        add_waits_of(&waits, &states->all.items[i]);
    hp_digraph_find_components(&waits.graph);
    classify(chains, &waits);
    hp_digraph_deinit(&waits.graph);
    free(waits.vertices.items);
    hp_map_deinit(&waits.of_rank);
    hp_map_deinit(&waits.of_absent);
}

static void wait_chains_deinit(struct wait_chains *chains)
{
    hp_rank_set_deinit(&chains->awaited);
    hp_rank_set_deinit(&chains->waiting);
    hp_rank_set_deinit(&chains->deadlocked);
    free(chains->cycle.items);
}

/* ---- In words, which the caller frees ------------------------------------------------------- */

/* What the states of a group have in common. */
struct group_summary {
    const struct last_state *first;
    struct hp_rank_set ranks;
    struct hp_rank_set peers, absent; /* those that they wait for: point to point, collectively */
    bool any_source, endings_differ;
    int64_t tag;                            /* HP_UNKNOWN unless all have the same */
    const struct hp_run_object_row *object; /* NULL unless all have the same */
    const char *operation;           /* the function that began them; NULL unless all the same */
    int64_t shortest_ns, longest_ns; /* HP_UNKNOWN outside a call */
};

/* Ranks write their state about once a second, each at its own moment, so shorter waits need not
 * have existed together. */
static const int64_t LASTING_NS = 1000000000;

enum {
    MAX_CYCLE_RANKS_NAMED = 5
};

static void keep_common(struct group_summary *summary, const struct hp_unfinished_row *operation,
                        bool first, const struct hp_query *query)
{
    int32_t peer = operation_peer(operation);
    int64_t tag = peer == HP_PEER_NONE ? HP_UNKNOWN : operation->tag;
    const struct hp_run_object_row *object =
        operation->object == HP_NONE ? NULL : &query->run.objects.items[operation->object];
    const char *name = operation->node == HP_NONE ? NULL : hp_node_name(query, operation->node);
    summary->tag = first || summary->tag == tag ? tag : HP_UNKNOWN;
    summary->object = first || summary->object == object ? object : NULL;
    summary->operation = first || summary->operation == name ? name : NULL;
    summary->any_source |= peer == HP_PEER_ANY;
}

static void add_absent(struct hp_rank_list *absent, struct hp_map *seen,
                       const struct hp_unfinished_row *operation, const struct hp_query *query)
{
    uint64_t *times = hp_map_at(seen, absent_key(query, operation));
    if ((*times)++ == 0)
        hp_rank_list_add_members(absent, operation->absent, query);
}

static void group_summary_init(struct group_summary *summary, const struct state_group *group,
                               const struct hp_query *query)
{
    *summary = (struct group_summary){.first = group->states,
                                      .tag = HP_UNKNOWN,
                                      .shortest_ns = group->states->duration_ns,
                                      .longest_ns = HP_UNKNOWN};
    struct hp_rank_list peers = {0}, absent = {0};
    struct hp_map seen = {0};
    size_t operations = 0;
    for (const struct last_state *state = group->states; state < group->states + group->count;
         state++) {
        hp_rank_set_add(&summary->ranks, state->rank->rank, state->rank->rank);
        summary->endings_differ |= hp_ending_key(state->rank) != hp_ending_key(group->states->rank);
        summary->shortest_ns = HP_MIN(summary->shortest_ns, state->duration_ns);
        summary->longest_ns = HP_MAX(summary->longest_ns, state->duration_ns);
        for (size_t i = 0; i < state->operation_count; i++) {
            const struct hp_unfinished_row *operation = &state->operations[i];
            keep_common(summary, operation, operations++ == 0, query);
            if (operation->absent.count)
                add_absent(&absent, &seen, operation, query);
            else if (operation_peer(operation) >= 0)
                hp_rank_list_add(&peers, operation->peer);
        }
    }
    summary->peers = hp_rank_list_take(&peers);
    summary->absent = hp_rank_list_take(&absent);
    hp_map_deinit(&seen);
}

static void group_summary_deinit(struct group_summary *summary)
{
    hp_rank_set_deinit(&summary->ranks);
    hp_rank_set_deinit(&summary->peers);
    hp_rank_set_deinit(&summary->absent);
}

static const char *direction_of(const char *operation)
{
    bool sends = operation && strcasestr(operation, "send");
    bool receives = operation && (strcasestr(operation, "recv") || strcasestr(operation, "probe"));
    if (sends == receives)
        return operation && strcmp(operation, "MPI_Wait") == 0 ? "for" : "involving";
    return sends ? "to" : "from";
}

static void add_partners(struct hp_strbuf *buffer, const struct hp_query *query,
                         const struct group_summary *summary)
{
    if (summary->first->pending)
        hp_strbuf_add(buffer, ", with pending %s",
                      summary->operation ? summary->operation : "requests");
    if (summary->peers.count || summary->any_source) {
        hp_strbuf_add(buffer, " %s %s%s%s", direction_of(summary->operation),
                      summary->peers.count ? hp_format_ranks(&summary->peers).text : "",
                      summary->peers.count && summary->any_source ? " and " : "",
                      summary->any_source ? "any rank" : "");
        if (summary->tag == HP_TAG_ANY)
            hp_strbuf_add(buffer, ", any tag");
        else if (summary->tag != HP_UNKNOWN)
            hp_strbuf_add(buffer, ", tag %d", (int)summary->tag);
    }
    const char *object = summary->object ? hp_query_text(query, summary->object->name) : "";
    if (*object && strcmp(object, "MPI_COMM_WORLD") != 0) {
        hp_strbuf_add(buffer, ", on ");
        hp_strbuf_add_owned(buffer, hp_text_fit(object, HP_NAME_WIDTH));
    }
}

static void add_duration(struct hp_strbuf *buffer, const struct group_summary *summary)
{
    if (summary->shortest_ns == HP_UNKNOWN || rank_crashed(summary->first->rank))
        return;
    struct hp_short_text shortest = hp_format_time((double)summary->shortest_ns);
    struct hp_short_text longest = hp_format_time((double)summary->longest_ns);
    hp_strbuf_add(buffer, ", for %s", shortest.text);
    if (summary->longest_ns - summary->shortest_ns > summary->longest_ns / 10)
        hp_strbuf_add(buffer, " to %s", longest.text);
}

/* "rank 63 in MPI_Recv at solver.c:40 (exchange) from rank 5, tag 7, for 41.0 s" */
static char *describe_group(const struct group_summary *summary, const struct hp_call_tree *tree)
{
    static const char *const prefixes[] = {
        [IN_CODE] = "in ",
        [OUTSIDE_MPI] = "outside MPI, after ",
        [POLLING] = "polling with ",
        [IN_CALL] = "in ",
    };
    const struct last_state *first = summary->first;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "%s ", hp_format_ranks(&summary->ranks).text);
    if (first->node == HP_NONE) {
        hp_strbuf_add(&buffer, first->activity == FINISHED ? "finished" : "outside MPI");
    } else {
        hp_strbuf_add(&buffer, "%s", prefixes[first->activity]);
        hp_strbuf_add_owned(&buffer, hp_site_describe(&first->site, tree));
    }
    add_partners(&buffer, tree->query, summary);
    add_duration(&buffer, summary);
    if (summary->absent.count)
        hp_strbuf_add(&buffer, "; %s %s not entered it", hp_format_ranks(&summary->absent).text,
                      hp_verb_for_ranks(&summary->absent, "has", "have"));
    if (rank_ended_itself(first->rank))
        hp_strbuf_add(&buffer, "; %s", hp_ending_text(first->rank).text);
    return hp_strbuf_take(&buffer);
}

static const char *name_of(const struct hp_query *query, const struct last_state *state)
{
    return hp_node_name(query, state->node);
}

/* Only the source of an MPI_Sendrecv is known while it runs, yet its send may be what blocks. */
static bool cycle_is_uncertain(const struct wait_chains *chains, const struct last_states *states,
                               const struct hp_query *query)
{
    for (size_t i = 0; i < states->all.count; i++) {
        const struct last_state *state = &states->all.items[i];
        if (state->activity == IN_CALL && strstr(name_of(query, state), "Sendrecv") &&
            hp_rank_set_has(&chains->deadlocked, state->rank->rank))
            return true;
    }
    return false;
}

static void add_sendrecv_caveat(struct hp_strbuf *buffer, const struct last_states *states)
{
    struct hp_rank_list members = {0};
    for (size_t i = 0; i < states->all.count; i++)
        if (states->all.items[i].activity == OUTSIDE_MPI ||
            states->all.items[i].activity == IN_CODE)
            hp_rank_list_add(&members, states->all.items[i].rank->rank);
    struct hp_rank_set outside = hp_rank_list_take(&members);
    hp_strbuf_add(buffer, " But an MPI_Sendrecv may have its message already, and wait to send");
    if (outside.count)
        hp_strbuf_add(buffer, ", perhaps to %s, outside MPI", hp_format_ranks(&outside).text);
    hp_strbuf_add(buffer, ".");
    hp_rank_set_deinit(&outside);
}

static bool is_in_full_collective(const struct last_state *state)
{
    return state->activity == IN_CALL && !state->pending && state->duration_ns >= LASTING_NS &&
           !state->rank->events_lost && state->operations->op == HP_OP_COLLECTIVE &&
           state->operations->object != HP_NONE && !state->operations->absent.count;
}

/* If no member is behind in either, two collectives on one communicator are the same call. */
static void add_mismatch(struct hp_strbuf *buffer, const struct last_states *states,
                         const struct hp_query *query)
{
    const struct last_state **first =
        hp_alloc(query->run.objects.count, sizeof(const struct last_state *));
    for (size_t i = 0; i < states->all.count; i++) {
        const struct last_state *state = &states->all.items[i];
        if (!is_in_full_collective(state))
            continue;
        const struct last_state **other = &first[state->operations->object];
        if (*other && strcmp(name_of(query, *other), name_of(query, state)) != 0) {
            hp_strbuf_begin_sentence(buffer, "The collectives do not match:");
            hp_strbuf_add(buffer, " rank %d called %s where rank %d called %s.",
                          (*other)->rank->rank, name_of(query, *other), state->rank->rank,
                          name_of(query, state));
            break;
        }
        *other = *other ? *other : state;
    }
    free(first);
}

static void add_cycle(struct hp_strbuf *buffer, const struct wait_chains *chains, bool uncertain)
{
    const int32_t *cycle = chains->cycle.items;
    size_t count = chains->cycle.count;
    hp_strbuf_begin_sentence(
        buffer, uncertain ? "These waits may form a cycle:"
                : chains->cycle_ns >= LASTING_NS
                    ? "This looks like a deadlock:"
                    : "These waits form a cycle, though not one known to have lasted:");
    hp_strbuf_add(buffer, " rank %d waits for", cycle[0]);
    for (size_t i = 1; i < HP_MIN(count, MAX_CYCLE_RANKS_NAMED); i++)
        hp_strbuf_add(buffer, " rank %d, which waits for", cycle[i]);
    if (count > MAX_CYCLE_RANKS_NAMED)
        hp_strbuf_add(buffer, " the next, and so on round %zu ranks, back to", count);
    hp_strbuf_add(buffer, count == 1 ? " itself." : " rank %d.", cycle[0]);
    if (hp_rank_set_size(&chains->deadlocked) > count)
        hp_strbuf_add(buffer, " In all, %s are in such cycles.",
                      hp_format_ranks(&chains->deadlocked).text);
}

/* What the awaited ranks are doing instead, if that is the same for all. */
static const char *reason_for(const struct hp_rank_set *awaited, const struct last_states *states)
{
    const char *common = NULL;
    struct hp_rank_list recorded = {0};
    for (size_t i = 0; i < states->all.count; i++) {
        const struct last_state *state = &states->all.items[i];
        if (!hp_rank_set_has(awaited, state->rank->rank))
            continue;
        hp_rank_list_add(&recorded, state->rank->rank);
        const char *reason =
            hp_verb_for_ranks(awaited, ", which is outside MPI", ", which are outside MPI");
        if (rank_crashed(state->rank))
            reason = state->rank->ending == HP_ENDING_ABORT ? ", which aborted" : ", which crashed";
        else if (state->rank->ending == HP_ENDING_EXIT)
            reason = ", which exited";
        else if (state->operation_count || state->activity == POLLING)
            reason = ", whose own call waits for no known rank";
        common = !common || strcmp(common, reason) == 0 ? reason : "";
    }
    struct hp_rank_set known = hp_rank_list_take(&recorded);
    if (hp_rank_set_size(&known) < hp_rank_set_size(awaited))
        common = common ? "" : ", of which this report has no record";
    hp_rank_set_deinit(&known);
    return common ? common : "";
}

static bool guesses_requests(const struct last_states *states)
{
    for (size_t i = 0; i < states->all.count; i++)
        if (states->all.items[i].pending && states->all.items[i].operation_count > 1)
            return true;
    return false;
}

/* Names the ranks that the others wait for, or the cycle. Empty if there is nothing to say. */
static char *describe_wait_chains(const struct wait_chains *chains,
                                  const struct last_states *states, const struct hp_query *query)
{
    struct hp_strbuf buffer = {0};
    add_mismatch(&buffer, states, query);
    bool uncertain = cycle_is_uncertain(chains, states, query);
    if (chains->cycle.count)
        add_cycle(&buffer, chains, uncertain);
    if (uncertain)
        add_sendrecv_caveat(&buffer, states);
    if (chains->awaited.count) {
        hp_strbuf_begin_sentence(&buffer, hp_format_ranks(&chains->waiting).text);
        hp_strbuf_add(&buffer, " %s for %s%s.",
                      hp_verb_for_ranks(&chains->waiting, "waits", "wait"),
                      hp_format_ranks(&chains->awaited).text, reason_for(&chains->awaited, states));
    }
    if ((chains->cycle.count || chains->awaited.count) && guesses_requests(states))
        hp_strbuf_add(&buffer, " This counts every pending request of a waiting rank, though its "
                               "call may be for only some.");
    return hp_strbuf_take(&buffer);
}

/* ---- The view ------------------------------------------------------------------------------- */

enum {
    GROUPS_LISTED = 20,
    FRAMES_LISTED = 12
};

static const char all_finished[] = "Every one of these ranks ran to its end, so none hangs.";

static const struct hp_column columns[] = {
    {.name = "ranks", .type = HP_RANKS},
    {.name = "count", .type = HP_INTEGER},
    {.name = "state", .type = HP_TEXT},
    {.name = "name", .type = HP_TEXT},
    {.name = "caller", .type = HP_TEXT},
    {.name = "file", .type = HP_PATH},
    {.name = "line", .type = HP_INTEGER},
    {.name = "min_s", .type = HP_SECONDS},
    {.name = "max_s", .type = HP_SECONDS},
    {.name = "waits_for", .type = HP_RANKS},
    {.name = "tag", .type = HP_INTEGER},
    {.name = "communicator", .type = HP_TEXT},
    {.name = "awaited", .type = HP_RANKS},
    {.name = "deadlocked", .type = HP_RANKS},
    {.name = "ended", .type = HP_TEXT},
    {.name = "stack", .type = HP_TEXT},
    {0},
};

static const char *const activity_names[] = {
    [IN_CODE] = "in code", [OUTSIDE_MPI] = "outside MPI", [POLLING] = "polling",
    [IN_CALL] = "in call", [FINISHED] = "finished",
};

/* "solve at solver.c:88". The caller frees it. */
static char *describe_frame(const struct hp_call_tree *tree, uint32_t node)
{
    const struct hp_node_row *frame = &tree->query->run.nodes.items[node];
    const char *name = tree->functions[frame->function].name;
    return frame->line
               ? hp_format("%s at %s:%u", name,
                           hp_base_name(hp_query_text(tree->query, frame->file)), frame->line)
               : hp_strdup(name);
}

/* Outermost first and joined by ';', as the tree view's paths are. The caller frees it. */
static char *describe_stack(const struct hp_call_tree *tree, uint32_t node)
{
    HP_ARRAY(uint32_t) nodes = {0};
    for (; node != HP_NONE; node = hp_node_parent(tree->query, node))
        *HP_PUSH(nodes) = node;
    struct hp_strbuf buffer = {0};
    while (nodes.count--) {
        hp_strbuf_add_owned(&buffer, describe_frame(tree, nodes.items[nodes.count]));
        hp_strbuf_add(&buffer, "%s", nodes.count ? ";" : "");
    }
    free(nodes.items);
    return hp_strbuf_take(&buffer);
}

/* The group's ranks that are in `set`. The caller frees the text. */
static char *list_among(const struct state_group *group, const struct hp_rank_set *set)
{
    struct hp_rank_set both = {0};
    for (const struct last_state *state = group->states; state < group->states + group->count;
         state++)
        if (hp_rank_set_has(set, state->rank->rank))
            hp_rank_set_add(&both, state->rank->rank, state->rank->rank);
    char *list = hp_rank_set_format(&both, 0);
    hp_rank_set_deinit(&both);
    return list;
}

static void add_row(const struct hp_call_tree *tree, const struct state_group *group,
                    const struct wait_chains *chains, struct hp_table *table)
{
    struct group_summary summary;
    group_summary_init(&summary, group, tree->query);
    for (size_t i = 0; i < summary.absent.count; i++)
        hp_rank_set_add(&summary.peers, summary.absent.ranges[i].first,
                        summary.absent.ranges[i].last);
    const struct hp_site *site = &summary.first->site;
    struct hp_short_text ending = hp_ending_text(summary.first->rank);
    char *ranks = hp_rank_set_format(&summary.ranks, 0);
    char *waits_for = hp_rank_set_format(&summary.peers, 0);
    char *awaited = list_among(group, &chains->awaited);
    char *deadlocked = list_among(group, &chains->deadlocked);
    char *stack = describe_stack(tree, summary.first->node);
    HP_TABLE_ADD(table, {.text = ranks}, {.integer = hp_rank_set_size(&summary.ranks)},
                 {.text = activity_names[summary.first->activity]},
                 {.text = hp_call_tree_name(tree, site->function)},
                 {.text = hp_call_tree_name(tree, site->caller)}, {.text = site->file},
                 {.integer = hp_site_line(site)}, {.integer = summary.shortest_ns},
                 {.integer = summary.longest_ns}, {.text = waits_for},
                 {.integer = summary.tag == HP_TAG_ANY ? HP_UNKNOWN : summary.tag},
                 {.text = summary.object ? hp_query_text(tree->query, summary.object->name) : NULL},
                 {.text = awaited}, {.text = deadlocked},
                 {.text = summary.endings_differ ? NULL : ending.text}, {.text = stack});
    free(stack);
    free(deadlocked);
    free(awaited);
    free(waits_for);
    free(ranks);
    group_summary_deinit(&summary);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    if (!hp_query_is_unfinished(context->query)) {
        hp_table_note(table, "%s", all_finished);
        return;
    }
    struct last_states states;
    struct wait_chains chains;
    last_states_init(&states, context->query);
    wait_chains_init(&chains, &states, context->query);
    for (size_t i = 0; i < states.groups.count; i++)
        add_row(context->tree, &states.groups.items[i], &chains, table);
    char *cause = describe_wait_chains(&chains, &states, context->query);
    if (*cause)
        hp_table_note(table, "%s", cause);
    free(cause);
    wait_chains_deinit(&chains);
    last_states_deinit(&states);
}

static void compose_group(const struct hp_call_tree *tree, const struct state_group *group,
                          struct hp_document *document)
{
    struct group_summary summary;
    group_summary_init(&summary, group, tree->query);
    char *text = describe_group(&summary, tree);
    hp_document_paragraph(document, "  - ", text);
    free(text);
    group_summary_deinit(&summary);
}

/* Of too many groups, the largest says what most ranks do and the smallest who differs. */
static void compose_groups(const struct hp_call_tree *tree, const struct last_states *states,
                           size_t limit, struct hp_document *document)
{
    size_t count = states->groups.count, shown = HP_MIN(count, limit);
    for (size_t i = 0; i < shown; i++)
        compose_group(tree, &states->groups.items[i && i + 1 == shown ? count - 1 : i], document);
    if (shown < count)
        hp_document_line(document, "  - and %s; 'hprof-report hangs --top all' lists them",
                         hp_format_count(count - shown, "more group").text);
}

/* A crash if there was one, else a rank that holds the others up, if its stack is known. */
static const struct last_state *state_to_show(const struct last_states *states,
                                              const struct wait_chains *chains)
{
    const struct last_state *awaited = NULL;
    for (size_t i = 0; i < states->all.count; i++) {
        const struct last_state *state = &states->all.items[i];
        if (state->activity != IN_CODE && state->activity != IN_CALL)
            continue;
        if (rank_crashed(state->rank))
            return state;
        if (!awaited && state->activity == IN_CODE &&
            hp_rank_set_has(&chains->awaited, state->rank->rank))
            awaited = state;
    }
    return awaited;
}

static void compose_stack(const struct hp_call_tree *tree, const struct last_state *state,
                          struct hp_document *document)
{
    hp_document_line(document, "Stack of rank %d at %s:", state->rank->rank,
                     hp_ending_text(state->rank).text);
    size_t depth = 0;
    for (uint32_t n = state->node; n != HP_NONE; n = hp_node_parent(tree->query, n), depth++) {
        if (depth >= FRAMES_LISTED)
            continue;
        char *frame = describe_frame(tree, n), *fitted = hp_text_fit(frame, HP_PAGE_WIDTH - 6);
        hp_document_line(document, "  #%-2zu %s", depth, fitted);
        free(fitted);
        free(frame);
    }
    if (depth > FRAMES_LISTED)
        hp_document_line(document, "  and %s; 'hprof-report hangs --format json' has them",
                         hp_format_count(depth - FRAMES_LISTED, "outer frame").text);
}

void hp_hangs_compose(const struct hp_call_tree *tree, size_t limit, struct hp_document *document)
{
    struct last_states states;
    struct wait_chains chains;
    last_states_init(&states, tree->query);
    wait_chains_init(&chains, &states, tree->query);
    hp_document_line(document,
                     "The run has not finished normally. Where its ranks were last recorded:");
    compose_groups(tree, &states, limit, document);
    char *cause = describe_wait_chains(&chains, &states, tree->query);
    if (*cause)
        hp_document_paragraph(document, "", cause);
    free(cause);
    const struct last_state *state = state_to_show(&states, &chains);
    if (state)
        compose_stack(tree, state, document);
    wait_chains_deinit(&chains);
    last_states_deinit(&states);
}

static void compose(const struct hp_view_context *context, struct hp_document *document)
{
    if (hp_query_is_unfinished(context->query))
        hp_hangs_compose(context->tree, hp_view_row_limit(context, GROUPS_LISTED), document);
    else
        hp_document_line(document, "%s", all_finished);
}

const struct hp_view hp_hangs_view = {
    .name = "hangs",
    .summary = "Where the ranks of a hung, killed or crashed run are, and who holds them up",
    .columns = columns,
    .fill = fill,
    .compose = compose,
};
