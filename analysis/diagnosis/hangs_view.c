/* The last known states of an unfinished run's ranks, and who holds them up, in words and rows. */
#include "analysis/diagnosis/hangs.h"
#include "analysis/diagnosis/sections.h"
#include "analysis/diagnosis/wait_graph.h"
#include "analysis/profile/rank_list.h"
#include "analysis/profile/sites.h"
#include "analysis/profile/view.h"
#include "analysis/system/endings.h"
#include "analysis/text/layout.h"
#include "analysis/text/strbuf.h"
#include "runtime/base/map.h"

#include <stdlib.h>
#include <string.h>

/* ---- In words, which the caller frees ------------------------------------------------------- */

/* What the states of a group have in common. */
struct group_summary {
    const struct hp_last_state *first;
    struct hp_rank_set ranks;
    struct hp_rank_set peers, absent; /* those that they wait for: point to point, collectively */
    bool any_source, endings_differ;
    int64_t tag;                            /* HP_UNKNOWN unless all have the same */
    const struct hp_run_object_row *object; /* NULL unless all have the same */
    const char *operation;           /* the function that began them; NULL unless all the same */
    int64_t shortest_ns, longest_ns; /* HP_UNKNOWN outside a call */
};

enum {
    MAX_CYCLE_RANKS_NAMED = 5
};

static void keep_common(struct group_summary *summary, const struct hp_unfinished_row *operation,
                        bool first, const struct hp_query *query)
{
    int32_t peer = hp_operation_peer(operation);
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
    uint64_t *times = hp_map_at(seen, hp_absent_key(query, operation));
    if ((*times)++ == 0)
        hp_rank_list_add_members(absent, operation->absent, query);
}

static void group_summary_init(struct group_summary *summary, const struct hp_state_group *group,
                               const struct hp_query *query)
{
    *summary = (struct group_summary){.first = group->states,
                                      .tag = HP_UNKNOWN,
                                      .shortest_ns = group->states->duration_ns,
                                      .longest_ns = HP_UNKNOWN};
    struct hp_rank_list peers = {0}, absent = {0};
    struct hp_map seen = {0};
    size_t operations = 0;
    for (const struct hp_last_state *state = group->states; state < group->states + group->count;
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
            else if (hp_operation_peer(operation) >= 0)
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
    if (summary->shortest_ns == HP_UNKNOWN || hp_rank_crashed(summary->first->rank))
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
        [HP_IN_CODE] = "in ",
        [HP_OUTSIDE_MPI] = "outside MPI, after ",
        [HP_POLLING] = "polling with ",
        [HP_IN_CALL] = "in ",
    };
    const struct hp_last_state *first = summary->first;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "%s ", hp_format_ranks(&summary->ranks).text);
    if (first->node == HP_NONE) {
        hp_strbuf_add(&buffer, first->activity == HP_FINISHED ? "finished" : "outside MPI");
    } else {
        hp_strbuf_add(&buffer, "%s", prefixes[first->activity]);
        hp_strbuf_add_owned(&buffer, hp_site_describe(&first->site, tree));
    }
    add_partners(&buffer, tree->query, summary);
    add_duration(&buffer, summary);
    if (summary->absent.count)
        hp_strbuf_add(&buffer, "; %s %s not entered it", hp_format_ranks(&summary->absent).text,
                      hp_verb_for_ranks(&summary->absent, "has", "have"));
    if (hp_rank_ended_itself(first->rank))
        hp_strbuf_add(&buffer, "; %s", hp_ending_text(first->rank).text);
    return hp_strbuf_take(&buffer);
}

static const char *name_of(const struct hp_query *query, const struct hp_last_state *state)
{
    return hp_node_name(query, state->node);
}

static void add_sendrecv_caveat(struct hp_strbuf *buffer, const struct hp_last_states *states)
{
    struct hp_rank_list members = {0};
    for (size_t i = 0; i < states->all.count; i++)
        if (states->all.items[i].activity == HP_OUTSIDE_MPI ||
            states->all.items[i].activity == HP_IN_CODE)
            hp_rank_list_add(&members, states->all.items[i].rank->rank);
    struct hp_rank_set outside = hp_rank_list_take(&members);
    hp_strbuf_add(buffer, " But an MPI_Sendrecv may have its message already, and wait to send");
    if (outside.count)
        hp_strbuf_add(buffer, ", perhaps to %s, outside MPI", hp_format_ranks(&outside).text);
    hp_strbuf_add(buffer, ".");
    hp_rank_set_deinit(&outside);
}

static bool is_in_full_collective(const struct hp_last_state *state)
{
    return state->activity == HP_IN_CALL && !state->pending &&
           state->duration_ns >= HP_LASTING_NS && !state->rank->events_lost &&
           state->operations->op == HP_OP_COLLECTIVE && state->operations->object != HP_NONE &&
           !state->operations->absent.count;
}

/* If no member is behind in either, two collectives on one communicator are the same call. */
static void add_mismatch(struct hp_strbuf *buffer, const struct hp_last_states *states,
                         const struct hp_query *query)
{
    const struct hp_last_state **first =
        hp_alloc(query->run.objects.count, sizeof(const struct hp_last_state *));
    for (size_t i = 0; i < states->all.count; i++) {
        const struct hp_last_state *state = &states->all.items[i];
        if (!is_in_full_collective(state))
            continue;
        const struct hp_last_state **other = &first[state->operations->object];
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

static void add_cycle(struct hp_strbuf *buffer, const struct hp_wait_chains *chains, bool uncertain)
{
    const int32_t *cycle = chains->cycle.items;
    size_t count = chains->cycle.count;
    hp_strbuf_begin_sentence(
        buffer, uncertain ? "These waits may form a cycle:"
                : chains->cycle_ns >= HP_LASTING_NS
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
static const char *reason_for(const struct hp_rank_set *awaited,
                              const struct hp_last_states *states)
{
    const char *common = NULL;
    struct hp_rank_list recorded = {0};
    for (size_t i = 0; i < states->all.count; i++) {
        const struct hp_last_state *state = &states->all.items[i];
        if (!hp_rank_set_has(awaited, state->rank->rank))
            continue;
        hp_rank_list_add(&recorded, state->rank->rank);
        const char *reason =
            hp_verb_for_ranks(awaited, ", which is outside MPI", ", which are outside MPI");
        if (hp_rank_crashed(state->rank))
            reason = state->rank->ending == HP_ENDING_ABORT ? ", which aborted" : ", which crashed";
        else if (state->rank->ending == HP_ENDING_EXIT)
            reason = ", which exited";
        else if (state->operation_count || state->activity == HP_POLLING)
            reason = ", whose own call waits for no known rank";
        common = !common || strcmp(common, reason) == 0 ? reason : "";
    }
    struct hp_rank_set known = hp_rank_list_take(&recorded);
    if (hp_rank_set_size(&known) < hp_rank_set_size(awaited))
        common = common ? "" : ", of which this report has no record";
    hp_rank_set_deinit(&known);
    return common ? common : "";
}

static bool guesses_requests(const struct hp_last_states *states)
{
    for (size_t i = 0; i < states->all.count; i++)
        if (states->all.items[i].pending && states->all.items[i].operation_count > 1)
            return true;
    return false;
}

/* Names the ranks that the others wait for, or the cycle. Empty if there is nothing to say. */
static char *describe_wait_chains(const struct hp_wait_chains *chains,
                                  const struct hp_last_states *states, const struct hp_query *query)
{
    struct hp_strbuf buffer = {0};
    add_mismatch(&buffer, states, query);
    bool uncertain = chains->cycle_is_uncertain;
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
    [HP_IN_CODE] = "in code", [HP_OUTSIDE_MPI] = "outside MPI", [HP_POLLING] = "polling",
    [HP_IN_CALL] = "in call", [HP_FINISHED] = "finished",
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
static char *list_among(const struct hp_state_group *group, const struct hp_rank_set *set)
{
    struct hp_rank_set both = {0};
    for (const struct hp_last_state *state = group->states; state < group->states + group->count;
         state++)
        if (hp_rank_set_has(set, state->rank->rank))
            hp_rank_set_add(&both, state->rank->rank, state->rank->rank);
    char *list = hp_rank_set_format(&both, 0);
    hp_rank_set_deinit(&both);
    return list;
}

static void add_row(const struct hp_call_tree *tree, const struct hp_state_group *group,
                    const struct hp_wait_chains *chains, struct hp_table *table)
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

/* Polls have no duration, so only the outcome can tell that their cycle has lasted. */
static char *describe_cause(struct hp_wait_chains *chains, const struct hp_last_states *states,
                            const struct hp_outcome *outcome, const struct hp_query *query)
{
    if (outcome->ranks.count &&
        hp_rank_set_has(&chains->deadlocked, outcome->ranks.ranges[0].first))
        chains->cycle_ns = HP_MAX(chains->cycle_ns, outcome->stalled_ns);
    return describe_wait_chains(chains, states, query);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    if (!hp_query_is_unfinished(context->query)) {
        hp_table_note(table, "%s", all_finished);
        return;
    }
    struct hp_last_states states;
    struct hp_wait_chains chains;
    hp_last_states_init(&states, context->query);
    hp_wait_chains_init(&chains, &states, context->query);
    for (size_t i = 0; i < states.groups.count; i++)
        add_row(context->tree, &states.groups.items[i], &chains, table);
    struct hp_outcome outcome;
    hp_outcome_init(&outcome, context->tree);
    char *cause = describe_cause(&chains, &states, &outcome, context->query);
    if (*cause)
        hp_table_note(table, "%s", cause);
    free(cause);
    if (outcome.text)
        hp_table_note(table, "%s", outcome.text);
    hp_outcome_deinit(&outcome);
    hp_wait_chains_deinit(&chains);
    hp_last_states_deinit(&states);
}

static void compose_group(const struct hp_call_tree *tree, const struct hp_state_group *group,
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
static void compose_groups(const struct hp_call_tree *tree, const struct hp_last_states *states,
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
static const struct hp_last_state *state_to_show(const struct hp_last_states *states,
                                                 const struct hp_wait_chains *chains)
{
    const struct hp_last_state *awaited = NULL;
    for (size_t i = 0; i < states->all.count; i++) {
        const struct hp_last_state *state = &states->all.items[i];
        if (state->activity != HP_IN_CODE && state->activity != HP_IN_CALL)
            continue;
        if (hp_rank_crashed(state->rank))
            return state;
        if (!awaited && state->activity == HP_IN_CODE &&
            hp_rank_set_has(&chains->awaited, state->rank->rank))
            awaited = state;
    }
    return awaited;
}

static void compose_stack(const struct hp_call_tree *tree, const struct hp_last_state *state,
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
    struct hp_last_states states;
    struct hp_wait_chains chains;
    hp_last_states_init(&states, tree->query);
    hp_wait_chains_init(&chains, &states, tree->query);
    hp_document_line(document, "%s Where its ranks were last recorded:",
                     hp_query_is_running(tree->query) ? "The job is running."
                                                      : "The run has not finished normally.");
    compose_groups(tree, &states, limit, document);
    struct hp_outcome outcome;
    hp_outcome_init(&outcome, tree);
    char *cause = describe_cause(&chains, &states, &outcome, tree->query);
    hp_outcome_deinit(&outcome);
    if (*cause)
        hp_document_paragraph(document, "", cause);
    free(cause);
    const struct hp_last_state *state = state_to_show(&states, &chains);
    if (state)
        compose_stack(tree, state, document);
    hp_wait_chains_deinit(&chains);
    hp_last_states_deinit(&states);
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
