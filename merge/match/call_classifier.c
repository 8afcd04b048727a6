#include "merge/match/call_classifier.h"

enum {
    /* CPU time between two polls that is the loop's own, and no work. */
    SPINNING_LOOP_NS = 2000,
    /* The same for a loop that sleeps, and is off the CPU several times as long. */
    SLEEPING_LOOP_NS = 100000,
    MIN_SLEEP_RATIO = 4,
};

void hp_call_classifier_init(struct hp_call_classifier *classifier,
                             const struct hp_rank_trace *rank, uint64_t ticks,
                             const struct hp_classifier_state_row *state)
{
    *classifier =
        (struct hp_call_classifier){.state = {.gap_begin = ticks},
                                    .last_event = ticks,
                                    .ns_per_tick = hp_host_ns_per_tick(rank->run, rank->row)};
    if (state)
        classifier->state = *state;
    classifier->state.gap_begin = HP_MIN(classifier->state.gap_begin, ticks);
}

/* The node's place among the poll sites; else the first free one, or HP_POLL_SITES. */
static size_t find_site(const struct hp_classifier_state_row *state, uint32_t node)
{
    size_t at = 0;
    while (at < HP_POLL_SITES && state->poll_sites[at] && state->poll_sites[at] != node + 1)
        at++;
    return at;
}

static void remove_site(struct hp_call_classifier *classifier, size_t at)
{
    for (; at + 1 < HP_POLL_SITES; at++) {
        classifier->state.poll_sites[at] = classifier->state.poll_sites[at + 1];
        classifier->site_since[at] = classifier->site_since[at + 1];
    }
    classifier->state.poll_sites[at] = 0;
}

/* Where all places are taken, the site that has polled for longest is forgotten. */
static void add_site(struct hp_call_classifier *classifier, size_t at, uint32_t node,
                     uint64_t since)
{
    if (at == HP_POLL_SITES) {
        remove_site(classifier, 0);
        at--;
    }
    classifier->state.poll_sites[at] = node + 1;
    classifier->site_since[at] = since;
}

/* Whether a call only asks something, as MPI_Wtime does, which a polling loop may. */
static bool is_query(const struct hp_signature *signature, enum hp_role role)
{
    return signature->op == HP_OP_NONE && !signature->object &&
           (role == HP_ROLE_MPI || role == HP_ROLE_REQUEST_STATUS);
}

/* Whether the gap before a call is the overhead of a polling loop, and no work. */
static bool gap_is_overhead(const struct hp_call_classifier *classifier,
                            const struct hp_signature *signature, enum hp_role role, uint64_t begin,
                            uint64_t end)
{
    const struct hp_classifier_state_row *state = &classifier->state;
    double polls = signature->op == HP_OP_POLL ? HP_MAX(signature->request, 1) : 1;
    double cpu_ns =
        (double)(begin - state->gap_begin) * classifier->ns_per_tick - (double)state->off_cpu_ns;
    uint64_t sleep = (role == HP_ROLE_SLEEP ? end - begin : 0) +
                     (state->last_class == HP_CLASS_POLLING_SLEEP ? state->sleep : 0);
    double sleep_ns = (double)state->off_cpu_ns + (double)sleep * classifier->ns_per_tick;
    return cpu_ns <= polls * SPINNING_LOOP_NS ||
           (cpu_ns <= polls * SLEEPING_LOOP_NS && sleep_ns >= MIN_SLEEP_RATIO * cpu_ns);
}

/* A sleep is the rank's own time unless it proves to be waiting, so it joins no MPI call. */
static enum hp_gap_kind classify_overhead(const struct hp_classifier_state_row *state,
                                          enum hp_role role)
{
    bool slept = state->off_cpu_ns || state->last_class == HP_CLASS_POLLING_SLEEP;
    return role == HP_ROLE_SLEEP || !slept ? HP_GAP_JOINS_CALL : HP_GAP_IS_POLLING_SLEEP;
}

struct hp_classified_call hp_classify_call(struct hp_call_classifier *classifier,
                                           const struct hp_batch *batch, size_t event,
                                           enum hp_role role)
{
    struct hp_classifier_state_row *state = &classifier->state;
    const struct hp_signature *signature = hp_batch_signature(batch, event);
    uint32_t node = hp_batch_resolved(batch, event)->node;
    uint64_t begin = batch->begins[event], end = batch->ends[event];

    size_t site = find_site(state, node);
    bool has_polled = site < HP_POLL_SITES && state->poll_sites[site];
    bool is_poll = signature->op == HP_OP_POLL, asks = is_query(signature, role);
    bool in_loop =
        state->last_class == HP_CLASS_POLL || state->last_class == HP_CLASS_POLLING_SLEEP;
    bool may_join = has_polled || (in_loop && (is_poll || asks || role == HP_ROLE_SLEEP));
    bool joins = may_join && gap_is_overhead(classifier, signature, role, begin, end);

    struct hp_classified_call call = {
        .class = HP_CLASS_CALL,
        .gap = joins ? classify_overhead(state, role) : HP_GAP_IS_WORK,
        .gap_begin = state->gap_begin,
        .node = node,
        .polls = {.any_site = state->is_polling ? classifier->polling_since : HP_NEVER,
                  .same_site = has_polled ? classifier->site_since[site] : HP_NEVER}};
    if (call.gap == HP_GAP_JOINS_CALL) {
        begin = call.gap_begin;
        call.continues_poll =
            state->last_class == HP_CLASS_POLL && (asks || (is_poll && state->poll_node == node));
    }
    if (is_poll || (joins && asks))
        call.class = HP_CLASS_POLL;
    else if (joins && role == HP_ROLE_SLEEP)
        call.class = HP_CLASS_POLLING_SLEEP;

    if (call.continues_poll)
        call.node = state->poll_node;
    else if (call.class == HP_CLASS_POLL)
        state->poll_node = node;
    if (is_poll && !state->is_polling)
        classifier->polling_since = begin;
    if (is_poll && !has_polled)
        add_site(classifier, site, node, begin);
    if (!is_poll && has_polled && signature->op != HP_OP_NONE)
        remove_site(classifier, site);
    if (signature->op != HP_OP_NONE)
        state->is_polling = is_poll;

    hp_classify_plain_call(classifier, role, begin, end);
    state->last_class = (uint8_t)call.class;
    state->sleep = end - begin;
    return call;
}

void hp_classify_unrecorded(struct hp_call_classifier *classifier, uint64_t ticks)
{
    classifier->state = (struct hp_classifier_state_row){
        .excluded = classifier->state.excluded + (ticks - classifier->last_event),
        .gap_begin = ticks,
        .last_class = HP_CLASS_UNRECORDED};
    classifier->last_event = ticks;
}
