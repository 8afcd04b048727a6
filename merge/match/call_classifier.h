/* Tells which of a thread's calls, and which gaps between them, belong to a polling loop.
 *
 * A test or probe that finds nothing is a poll. The short gap before the next poll is the loop's
 * own overhead, and becomes part of that poll; a sleep between polls is a polling sleep; anything
 * longer is the program's work:
 *
 *     MPI_Test  0.3 us  MPI_Wtime  0.2 us  MPI_Test   usleep   MPI_Test  40 us  MPI_Test (true)
 *     |------------------ poll -------------------|-- sleep --|-- poll --| work |---- call ----|
 *
 * Length alone cannot tell 0.5 us of work from a call of sched_yield, or from a turn of a loop in
 * Python. So the samples between each site's polls move a two-bit counter, as in a branch
 * predictor. While it says that they fall in the program's code, only the briefest gaps are
 * overhead. Polls amid such work wait for nothing.
 *
 * Whether the other polls were waiting is decided later, from the call that ends them. The
 * classifier also sums the thread's time in communication or unrecorded, which the replay takes
 * out. It works in ticks, so that the scans before and after the clocks are aligned agree. */
#ifndef HP_MERGE_MATCH_CALL_CLASSIFIER_H
#define HP_MERGE_MATCH_CALL_CLASSIFIER_H

#include "merge/match/roles.h"
#include "merge/trace/batch.h"

enum hp_call_class {
    HP_CLASS_CALL,
    HP_CLASS_POLL,
    HP_CLASS_POLLING_SLEEP,
    HP_CLASS_UNRECORDED,
};

enum hp_gap_kind {
    HP_GAP_IS_WORK,
    HP_GAP_JOINS_CALL,
    HP_GAP_IS_POLLING_SLEEP,
};

/* The polls that lead up to a call, by where they begin; HP_NEVER for none. */
struct hp_preceding_polls {
    uint64_t any_site;  /* the first since the thread last communicated */
    uint64_t same_site; /* the first of the call's own node since that last succeeded */
};

struct hp_classified_call {
    enum hp_call_class class;
    enum hp_gap_kind gap;
    uint64_t gap_begin;
    bool continues_poll; /* it is part of the poll before it, and `node` is that one's */
    bool is_amid_work;   /* it is a poll between small pieces of work */
    uint32_t node;
    struct hp_preceding_polls polls;
};

struct hp_call_classifier {
    struct hp_classifier_state_row state;
    struct hp_poll_evidence_row evidence;
    const struct hp_run *run;
    uint64_t last_event; /* its end */
    double ns_per_tick;
    /* These go with `state`, but are not restored with it. */
    uint64_t polling_since, site_since[HP_POLL_SITES];
    /* The sum of the small pieces of work between polls: so far, and at each site's latest poll. */
    double work_ns, site_work_ns[HP_POLL_SITES];
    bool is_amid_work; /* the latest poll was */
};

/* Starts at `ticks`: the thread's beginning, or that of the block whose row of the run's
 * `classifier_states` is given. */
void hp_call_classifier_init(struct hp_call_classifier *classifier,
                             const struct hp_rank_trace *rank, uint64_t ticks,
                             const struct hp_classifier_state_row *state);

/* Whether a call has nothing to do with polling, so that hp_classify_plain_call will do. */
static inline bool hp_call_is_plain(const struct hp_call_classifier *classifier, enum hp_op op)
{
    return op != HP_OP_POLL && !classifier->state.is_polling && !classifier->state.poll_sites[0];
}

static inline void hp_classify_plain_call(struct hp_call_classifier *classifier, enum hp_role role,
                                          uint64_t begin, uint64_t end)
{
    struct hp_classifier_state_row *state = &classifier->state;
    if (hp_role_is_communication(role))
        state->excluded = (role == HP_ROLE_INIT ? 0 : state->excluded) + (end - begin);
    state->gap_begin = classifier->last_event = end;
    state->off_cpu_ns = 0;
    state->last_class = HP_CLASS_CALL;
}

/* Takes any event of kind HP_EVENT_CALL. */
struct hp_classified_call hp_classify_call(struct hp_call_classifier *classifier,
                                           const struct hp_batch *batch, size_t event,
                                           enum hp_role role);

/* Takes the time from the last event until `ticks` as not recorded. */
void hp_classify_unrecorded(struct hp_call_classifier *classifier, uint64_t ticks);

/* Takes a sample at `node` that follows a poll. */
void hp_classify_sample(struct hp_call_classifier *classifier, uint32_t node, uint64_t ticks);

/* Takes an event that is neither a call, nor a further operation, nor the end of a pause. */
static inline void hp_classify_instant(struct hp_call_classifier *classifier,
                                       const struct hp_batch *batch, size_t event)
{
    const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
    if (resolved->kind == HP_EVENT_OFF_CPU)
        classifier->state.off_cpu_ns += batch->events[event].length;
    if (resolved->kind == HP_EVENT_SAMPLE && classifier->state.poll_sites[0])
        hp_classify_sample(classifier, resolved->node, batch->begins[event]);
    classifier->last_event = batch->ends[event];
}

/* As hp_classify_call, but quick for a plain call. */
static inline struct hp_classified_call hp_classify_any_call(struct hp_call_classifier *classifier,
                                                             const struct hp_batch *batch,
                                                             size_t event, enum hp_role role)
{
    const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
    if (!hp_call_is_plain(classifier, resolved->op))
        return hp_classify_call(classifier, batch, event, role);
    struct hp_classified_call call = {.gap_begin = classifier->state.gap_begin,
                                      .node = resolved->node};
    hp_classify_plain_call(classifier, role, batch->begins[event], batch->ends[event]);
    return call;
}

#endif
