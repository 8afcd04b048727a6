#include "merge/match/call_classifier.h"

#include "merge/symbols/system.h"

#include <fnmatch.h>

enum {
    /* CPU time between two polls that is the loop's own, if it sleeps several times as long. */
    SLEEPING_LOOP_NS = 100000,
    MIN_SLEEP_RATIO = 4,
    SMALL_WORK_NS = 100000, /* beside more, the polls' own time does not matter */
    EVIDENCE_COUNTERS = 32,
    MIN_SPINS =
        32, /* brief gaps in a row that show a loop without work, wherever its samples lie */
};

/* What a site's samples say of the code between its polls. */
enum evidence {
    SURELY_WAITS,
    LIKELY_WAITS, /* at first; it is stored as 0 */
    LIKELY_WORKS,
    SURELY_WORKS,
};

/* What a loop that only waits may run: clocks, sleeps and locks; MPI's bindings; interpreters. */
static const char WAITING_FUNCTIONS[] =
    "*(_)@(" HP_OS_SLEEPS "|clock?(_gettime*)|gettimeofday|time?(s)|getrusage|omp_get_wtime|"
    "pthread_*|sem_*|gfortran_@(system_clock|cpu_time)*|std::chrono::*)";
static const char WAITING_MODULES[] =
    "@(\\[vdso]|libmpi@(.|_|ch|fort|cxx)*|MPI.*|?(lib)@(python|pypy|perl|ruby)*)";

void hp_call_classifier_init(struct hp_call_classifier *classifier,
                             const struct hp_rank_trace *rank, uint64_t ticks,
                             const struct hp_classifier_state_row *state)
{
    *classifier =
        (struct hp_call_classifier){.state = {.gap_begin = ticks},
                                    .run = rank->run,
                                    .last_event = ticks,
                                    .ns_per_tick = hp_host_ns_per_tick(rank->run, rank->row)};
    if (state) {
        classifier->state = *state;
        classifier->evidence =
            rank->run->poll_evidence.items[state - rank->run->classifier_states.items];
    }
    classifier->state.gap_begin = HP_MIN(classifier->state.gap_begin, ticks);
}

/* ---- Samples between polls ------------------------------------------------------------------ */

static unsigned evidence_shift(const struct hp_call_classifier *classifier)
{
    return 2 * (classifier->state.poll_node % EVIDENCE_COUNTERS);
}

/* For the site of the latest poll. */
static enum evidence evidence_of(const struct hp_call_classifier *classifier)
{
    return (enum evidence)((classifier->evidence.counters >> evidence_shift(classifier) & 3) ^
                           LIKELY_WAITS);
}

/* A routine of the language's runtime, such as memcpy, is what its caller is. */
static bool may_be_waiting(const struct hp_run *run, uint32_t node)
{
    for (; node != HP_NONE; node = run->nodes.items[node].parent) {
        const struct hp_function_row *function =
            &run->functions.items[run->nodes.items[node].function];
        const char *name = hp_run_text(run, function->name);
        const char *module = hp_run_text(run, function->module);
        if (fnmatch(WAITING_FUNCTIONS, name, FNM_EXTMATCH) == 0 ||
            fnmatch(WAITING_MODULES, module, FNM_EXTMATCH) == 0)
            return true;
        if (!hp_function_is_system(module, name))
            break;
    }
    return false;
}

static double gap_cpu_ns(const struct hp_call_classifier *classifier, uint64_t until)
{
    return (double)(until - classifier->state.gap_begin) * classifier->ns_per_tick -
           (double)classifier->state.off_cpu_ns;
}

void hp_classify_sample(struct hp_call_classifier *classifier, uint32_t node, uint64_t ticks)
{
    const struct hp_run *run = classifier->run;
    const char *name = hp_run_text(run, run->functions.items[run->nodes.items[node].function].name);
    /* Later in the gap, the thread may have left the loop. */
    if (!classifier->state.is_polling || gap_cpu_ns(classifier, ticks) > SMALL_WORK_NS ||
        strcmp(name, HP_LABEL_KERNEL) == 0 || strcmp(name, HP_LABEL_UNSAMPLED) == 0)
        return;
    unsigned before = evidence_of(classifier), after = before;
    if (may_be_waiting(run, node))
        after -= before > SURELY_WAITS;
    else
        after += before < SURELY_WORKS;
    classifier->evidence.counters ^= (uint64_t)(before ^ after) << evidence_shift(classifier);
}

/* ---- Calls ---------------------------------------------------------------------------------- */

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
        classifier->site_work_ns[at] = classifier->site_work_ns[at + 1];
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
    classifier->site_work_ns[at] = classifier->work_ns;
}

/* Whether a call only asks something, as MPI_Wtime does, which a polling loop may. */
static bool is_query(const struct hp_signature *signature, enum hp_role role)
{
    return signature->op == HP_OP_NONE && !signature->object &&
           (role == HP_ROLE_MPI || role == HP_ROLE_REQUEST_STATUS);
}

/* The calls that an event stands for, each with a gap before it. */
static double calls_in(const struct hp_signature *signature)
{
    return signature->op == HP_OP_POLL ? HP_MAX(signature->request, 1) : 1;
}

/* Whether the gap before a call is the overhead of a polling loop, and no work. */
static bool gap_is_overhead(const struct hp_call_classifier *classifier,
                            const struct hp_signature *signature, enum hp_role role, uint64_t begin,
                            uint64_t end)
{
    const struct hp_classifier_state_row *state = &classifier->state;
    double polls = calls_in(signature), cpu_ns = gap_cpu_ns(classifier, begin);
    enum evidence evidence = evidence_of(classifier);
    if (cpu_ns <= polls * (evidence >= LIKELY_WORKS ? HP_BRIEF_GAP_NS : HP_SHORT_GAP_NS))
        return true;
    uint64_t sleep = (role == HP_ROLE_SLEEP ? end - begin : 0) +
                     (state->last_class == HP_CLASS_POLLING_SLEEP ? state->sleep : 0);
    /* A loop that works and never calls for a sleep has only lost its core. */
    if (evidence == SURELY_WORKS && !sleep && classifier->evidence.brief_gaps < MIN_SPINS)
        return false;
    double sleep_ns = (double)state->off_cpu_ns + (double)sleep * classifier->ns_per_tick;
    /* The shortest sleeps cost nearly as much CPU time as they last. */
    double ratio = evidence == SURELY_WAITS ? 1 : MIN_SLEEP_RATIO;
    return cpu_ns <= polls * SLEEPING_LOOP_NS && sleep_ns >= ratio * cpu_ns;
}

static void note_gap(struct hp_call_classifier *classifier, double calls, double cpu_ns,
                     bool is_overhead)
{
    uint64_t *brief_gaps = &classifier->evidence.brief_gaps;
    bool is_interruption = calls == 1 && *brief_gaps >= MIN_SPINS;
    if (!is_overhead && !is_interruption && cpu_ns <= calls * SMALL_WORK_NS)
        classifier->work_ns += cpu_ns;
    *brief_gaps = cpu_ns <= calls * HP_BRIEF_GAP_NS ? *brief_gaps + (uint64_t)calls : 0;
}

/* Takes polls of a known site. Whether there was work for each since that site last polled. */
static bool follows_work(struct hp_call_classifier *classifier, size_t site, double polls)
{
    double ns = classifier->work_ns - classifier->site_work_ns[site];
    classifier->site_work_ns[site] = classifier->work_ns;
    return ns > polls * HP_BRIEF_GAP_NS;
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
    bool is_overhead = gap_is_overhead(classifier, signature, role, begin, end);
    bool joins = may_join && is_overhead;
    /* Some scans never bring a plain call here, and all must agree. */
    if (!hp_call_is_plain(classifier, signature->op))
        note_gap(classifier, calls_in(signature), gap_cpu_ns(classifier, begin), is_overhead);
    if (is_poll)
        classifier->is_amid_work =
            has_polled && follows_work(classifier, site, calls_in(signature));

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
    call.is_amid_work = call.class == HP_CLASS_POLL && classifier->is_amid_work;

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
