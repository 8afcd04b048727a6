#include "analysis/diagnosis/hang_text.h"

#include "analysis/profile/members.h"
#include "analysis/system/endings.h"
#include "analysis/text/layout.h"
#include "analysis/text/prose.h"
#include "runtime/base/map.h"

#include <stdlib.h>
#include <string.h>

/* Ranks write their state about once a second, each at its own moment, so shorter waits need not
 * have existed together. */
static const int64_t LASTING_NS = 1000000000;

enum {
    HOPS_SPELT_OUT = 5
};

static void keep_common(struct hp_stop_summary *summary, const struct hp_unfinished_row *operation,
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

static void add_absent(struct hp_members *absent, struct hp_map *seen,
                       const struct hp_unfinished_row *operation, const struct hp_query *query)
{
    uint64_t *times = hp_map_at(seen, hp_absent_key(query, operation));
    if ((*times)++ == 0)
        hp_members_add_rows(absent, operation->absent, query);
}

void hp_stop_summary_init(struct hp_stop_summary *summary, const struct hp_stop_group *group,
                          const struct hp_query *query)
{
    *summary = (struct hp_stop_summary){.first = group->stops,
                                        .tag = HP_UNKNOWN,
                                        .shortest_ns = group->stops->duration_ns,
                                        .longest_ns = HP_UNKNOWN};
    struct hp_members peers = {0}, absent = {0};
    struct hp_map seen = {0};
    size_t operations = 0;
    for (const struct hp_stop *stop = group->stops; stop < group->stops + group->count; stop++) {
        hp_rank_set_add(&summary->ranks, stop->rank->rank, stop->rank->rank);
        summary->endings_differ |= hp_ending_key(stop->rank) != hp_ending_key(group->stops->rank);
        summary->shortest_ns = HP_MIN(summary->shortest_ns, stop->duration_ns);
        summary->longest_ns = HP_MAX(summary->longest_ns, stop->duration_ns);
        for (size_t i = 0; i < stop->operation_count; i++) {
            const struct hp_unfinished_row *operation = &stop->operations[i];
            keep_common(summary, operation, operations++ == 0, query);
            if (operation->absent.count)
                add_absent(&absent, &seen, operation, query);
            else if (hp_operation_peer(operation) >= 0)
                hp_members_add(&peers, operation->peer);
        }
    }
    summary->peers = hp_members_take(&peers);
    summary->absent = hp_members_take(&absent);
    hp_map_deinit(&seen);
}

void hp_stop_summary_deinit(struct hp_stop_summary *summary)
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

static void add_partners(struct hp_prose *prose, const struct hp_query *query,
                         const struct hp_stop_summary *summary)
{
    if (summary->first->pending)
        hp_prose_add(prose, ", with pending %s",
                     summary->operation ? summary->operation : "requests");
    if (summary->peers.count || summary->any_source) {
        hp_prose_add(prose, " %s %s%s%s", direction_of(summary->operation),
                     summary->peers.count ? hp_phrase_ranks(&summary->peers).text : "",
                     summary->peers.count && summary->any_source ? " and " : "",
                     summary->any_source ? "any rank" : "");
        if (summary->tag == HP_TAG_ANY)
            hp_prose_add(prose, ", any tag");
        else if (summary->tag != HP_UNKNOWN)
            hp_prose_add(prose, ", tag %d", (int)summary->tag);
    }
    const char *object = summary->object ? hp_query_text(query, summary->object->name) : "";
    if (*object && strcmp(object, "MPI_COMM_WORLD") != 0) {
        hp_prose_add(prose, ", on ");
        hp_prose_absorb(prose, hp_text_fit(object, HP_NAME_WIDTH));
    }
}

static void add_duration(struct hp_prose *prose, const struct hp_stop_summary *summary)
{
    if (summary->shortest_ns == HP_UNKNOWN || hp_rank_crashed(summary->first->rank))
        return;
    struct hp_phrase shortest = hp_phrase_time((double)summary->shortest_ns);
    struct hp_phrase longest = hp_phrase_time((double)summary->longest_ns);
    hp_prose_add(prose, ", for %s", shortest.text);
    if (summary->longest_ns - summary->shortest_ns > summary->longest_ns / 10)
        hp_prose_add(prose, " to %s", longest.text);
}

char *hp_stop_summary_describe(const struct hp_stop_summary *summary,
                               const struct hp_call_tree *tree)
{
    static const char *const states[] = {
        [HP_STOP_IN_CODE] = "in ",
        [HP_STOP_OUTSIDE] = "outside MPI, after ",
        [HP_STOP_POLLING] = "polling with ",
        [HP_STOP_IN_CALL] = "in ",
    };
    const struct hp_stop *first = summary->first;
    struct hp_prose prose = {0};
    hp_prose_add(&prose, "%s ", hp_phrase_ranks(&summary->ranks).text);
    if (first->node == HP_NONE) {
        hp_prose_add(&prose, first->state == HP_STOP_FINISHED ? "finished" : "outside MPI");
    } else {
        hp_prose_add(&prose, "%s", states[first->state]);
        hp_prose_absorb(&prose, hp_site_describe(&first->site, tree));
    }
    add_partners(&prose, tree->query, summary);
    add_duration(&prose, summary);
    if (summary->absent.count)
        hp_prose_add(&prose, "; %s %s not entered it", hp_phrase_ranks(&summary->absent).text,
                     hp_phrase_verb(&summary->absent, "has", "have"));
    if (hp_rank_ended_itself(first->rank))
        hp_prose_add(&prose, "; %s", hp_ending_text(first->rank).text);
    return hp_prose_take(&prose);
}

static const char *name_of(const struct hp_query *query, const struct hp_stop *stop)
{
    return hp_node_name(query, stop->node);
}

/* Only the source of an MPI_Sendrecv is known while it runs, yet its send may be what blocks. */
static bool is_doubtful(const struct hp_holdup *holdup, const struct hp_stops *stops,
                        const struct hp_query *query)
{
    for (size_t i = 0; i < stops->all.count; i++) {
        const struct hp_stop *stop = &stops->all.items[i];
        if (stop->state == HP_STOP_IN_CALL && strstr(name_of(query, stop), "Sendrecv") &&
            hp_rank_set_has(&holdup->deadlocked, stop->rank->rank))
            return true;
    }
    return false;
}

static void add_doubt(struct hp_prose *prose, const struct hp_stops *stops)
{
    struct hp_members members = {0};
    for (size_t i = 0; i < stops->all.count; i++)
        if (stops->all.items[i].state == HP_STOP_OUTSIDE ||
            stops->all.items[i].state == HP_STOP_IN_CODE)
            hp_members_add(&members, stops->all.items[i].rank->rank);
    struct hp_rank_set outside = hp_members_take(&members);
    hp_prose_add(prose, " But an MPI_Sendrecv may have its message already, and wait to send");
    if (outside.count)
        hp_prose_add(prose, ", perhaps to %s, outside MPI", hp_phrase_ranks(&outside).text);
    hp_prose_add(prose, ".");
    hp_rank_set_deinit(&outside);
}

static bool is_in_full_collective(const struct hp_stop *stop)
{
    return stop->state == HP_STOP_IN_CALL && !stop->pending && stop->duration_ns >= LASTING_NS &&
           !stop->rank->events_lost && stop->operations->op == HP_OP_COLLECTIVE &&
           stop->operations->object != HP_NONE && !stop->operations->absent.count;
}

/* If no member is behind in either, two collectives on one communicator are the same call. */
static void add_mismatch(struct hp_prose *prose, const struct hp_stops *stops,
                         const struct hp_query *query)
{
    const struct hp_stop **first =
        hp_alloc(query->run.objects.count, sizeof(const struct hp_stop *));
    for (size_t i = 0; i < stops->all.count; i++) {
        const struct hp_stop *stop = &stops->all.items[i];
        if (!is_in_full_collective(stop))
            continue;
        const struct hp_stop **other = &first[stop->operations->object];
        if (*other && strcmp(name_of(query, *other), name_of(query, stop)) != 0) {
            hp_prose_begin(prose, "The collectives do not match:");
            hp_prose_add(prose, " rank %d called %s where rank %d called %s.", (*other)->rank->rank,
                         name_of(query, *other), stop->rank->rank, name_of(query, stop));
            break;
        }
        *other = *other ? *other : stop;
    }
    free(first);
}

static void add_cycle(struct hp_prose *prose, const struct hp_holdup *holdup, bool doubtful)
{
    const int32_t *cycle = holdup->cycle.items;
    size_t count = holdup->cycle.count;
    hp_prose_begin(prose, doubtful ? "These waits may form a cycle:"
                          : holdup->cycle_ns >= LASTING_NS
                              ? "This looks like a deadlock:"
                              : "These waits form a cycle, though not one known to have lasted:");
    hp_prose_add(prose, " rank %d waits for", cycle[0]);
    for (size_t i = 1; i < HP_MIN(count, HOPS_SPELT_OUT); i++)
        hp_prose_add(prose, " rank %d, which waits for", cycle[i]);
    if (count > HOPS_SPELT_OUT)
        hp_prose_add(prose, " the next, and so on round %zu ranks, back to", count);
    hp_prose_add(prose, count == 1 ? " itself." : " rank %d.", cycle[0]);
    if (hp_rank_set_size(&holdup->deadlocked) > count)
        hp_prose_add(prose, " In all, %s are in such cycles.",
                     hp_phrase_ranks(&holdup->deadlocked).text);
}

/* What the awaited ranks are doing instead, if that is the same for all. */
static const char *reason_for(const struct hp_rank_set *awaited, const struct hp_stops *stops)
{
    const char *common = NULL;
    struct hp_members recorded = {0};
    for (size_t i = 0; i < stops->all.count; i++) {
        const struct hp_stop *stop = &stops->all.items[i];
        if (!hp_rank_set_has(awaited, stop->rank->rank))
            continue;
        hp_members_add(&recorded, stop->rank->rank);
        const char *reason =
            hp_phrase_verb(awaited, ", which is outside MPI", ", which are outside MPI");
        if (hp_rank_crashed(stop->rank))
            reason = stop->rank->ending == HP_ENDING_ABORT ? ", which aborted" : ", which crashed";
        else if (stop->rank->ending == HP_ENDING_EXIT)
            reason = ", which exited";
        else if (stop->operation_count || stop->state == HP_STOP_POLLING)
            reason = ", whose own call waits for no known rank";
        common = !common || strcmp(common, reason) == 0 ? reason : "";
    }
    struct hp_rank_set known = hp_members_take(&recorded);
    if (hp_rank_set_size(&known) < hp_rank_set_size(awaited))
        common = common ? "" : ", of which this report has no record";
    hp_rank_set_deinit(&known);
    return common ? common : "";
}

static bool guesses_requests(const struct hp_stops *stops)
{
    for (size_t i = 0; i < stops->all.count; i++)
        if (stops->all.items[i].pending && stops->all.items[i].operation_count > 1)
            return true;
    return false;
}

char *hp_holdup_describe(const struct hp_holdup *holdup, const struct hp_stops *stops,
                         const struct hp_query *query)
{
    struct hp_prose prose = {0};
    add_mismatch(&prose, stops, query);
    bool doubtful = is_doubtful(holdup, stops, query);
    if (holdup->cycle.count)
        add_cycle(&prose, holdup, doubtful);
    if (doubtful)
        add_doubt(&prose, stops);
    if (holdup->awaited.count) {
        hp_prose_begin(&prose, hp_phrase_ranks(&holdup->waiting).text);
        hp_prose_add(&prose, " %s for %s%s.", hp_phrase_verb(&holdup->waiting, "waits", "wait"),
                     hp_phrase_ranks(&holdup->awaited).text, reason_for(&holdup->awaited, stops));
    }
    if ((holdup->cycle.count || holdup->awaited.count) && guesses_requests(stops))
        hp_prose_add(&prose, " This counts every pending request of a waiting rank, though its "
                             "call may be for only some.");
    return hp_prose_take(&prose);
}
