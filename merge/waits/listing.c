/* Reads a worker's tapes forward: sums their waits, and sends them to the journal in the rounds of
 * the sweep, which bound how many there are at a time. */
#include "merge/parallel/background_task.h"
#include "merge/waits/journal.h"

#include <stdlib.h>

struct lister {
    int64_t next_ns; /* before which it has nothing to send; INT64_MAX at its end */
    uint64_t next_step;
    uint32_t poll_node;                     /* of its latest poll, which a nap counts for */
    size_t last_row;                        /* 1 + the place of the row of its latest wait */
    int64_t last_due, last_ns;              /* and that wait's sum in that row */
    HP_ARRAY(struct hp_listed_wait) unsent; /* by `due` */
};

struct listing {
    struct hp_old_trace *trace;
    struct hp_map row_index; /* rank, pattern and node to 1 + a row of the rank's waits */
};

void hp_old_trace_add_to_periods(const struct hp_old_trace *trace, uint32_t rank, int64_t begin,
                                 int64_t end, int64_t ns, bool is_cost)
{
    struct hp_rank_waits *results = &trace->ranks[rank];
    for (uint32_t p = (uint32_t)results->periods.count; p < HP_WAIT_PERIODS; p++)
        *HP_PUSH(results->periods) =
            (struct hp_period_row){.rank = hp_old_trace_world_rank(trace, rank), .period = p};
    double from = (double)(hp_old_trace_clip(trace, begin) - trace->begin) * trace->periods_per_ns;
    double to = (double)(hp_old_trace_clip(trace, end) - trace->begin) * trace->periods_per_ns;
    int first = HP_MIN((int)from, HP_WAIT_PERIODS - 1), last = HP_MIN((int)to, HP_WAIT_PERIODS - 1);
    struct hp_dealer dealer = {.total = ns, .whole = to - from};
    for (int p = first; p <= last; p++) {
        struct hp_period_row *row = &results->periods.items[p];
        *(is_cost ? &row->cost_ns : &row->wait_ns) +=
            hp_dealer_next(&dealer, p == first ? p + 1 - from : 1, p == last);
    }
}

/* The steps of one polling loop are one wait. */
static void count_wait(struct listing *listing, struct lister *lister, const struct hp_lane *lane,
                       const struct hp_tape_step *step, uint32_t node)
{
    struct hp_old_trace *trace = listing->trace;
    struct hp_rank_waits *results = &trace->ranks[lane->rank];
    uint64_t key = hp_key_of(lane->rank * HP_PATTERN_COUNT + step->pattern, node);
    uint64_t *known = hp_map_at(&listing->row_index, key);
    if (!*known) {
        *HP_PUSH(results->waits) =
            (struct hp_wait_row){.rank = hp_old_trace_world_rank(trace, lane->rank),
                                 .node = node,
                                 .pattern = step->pattern};
        *known = results->waits.count;
    }
    struct hp_wait_row *row = &results->waits.items[*known - 1];
    int64_t until = hp_step_until(step), ns = until - step->begin;
    bool goes_on = lister->last_row == *known && lister->last_due == step->due;
    lister->last_ns = (goes_on ? lister->last_ns : 0) + ns;
    lister->last_row = *known;
    lister->last_due = step->due;
    row->count += !goes_on;
    row->wait_ns += ns;
    row->uncertain_ns += step->uncertain ? ns : 0;
    row->longest_ns = HP_MAX(row->longest_ns, lister->last_ns);
    hp_old_trace_add_to_periods(trace, lane->rank, step->begin, until, ns, false);
}

/* The unsent wait that ends at `due`, for `cause` unless that is HP_NONE. Adds one if need be. */
static inline struct hp_listed_wait *find_unsent(struct lister *lister, const struct hp_lane *lane,
                                                 int64_t due, uint32_t cause)
{
    size_t at = lister->unsent.count;
    while (at && lister->unsent.items[at - 1].wait.due > due)
        at--;
    struct hp_listed_wait *before = at ? &lister->unsent.items[at - 1] : NULL;
    if (before && before->wait.due == due && before->wait.ns && before->met == HP_NONE &&
        (cause == HP_NONE || before->wait.cause == cause))
        return before;
    for (struct hp_listed_wait *to = HP_PUSH(lister->unsent); to > lister->unsent.items + at; to--)
        to[0] = to[-1];
    lister->unsent.items[at] = (struct hp_listed_wait){
        .wait = {.due = due, .lane = lane->number, .cause = cause}, .met = HP_NONE};
    return &lister->unsent.items[at];
}

static void take_wait(struct listing *listing, struct lister *lister, struct hp_lane *lane,
                      const struct hp_tape_step *step)
{
    int64_t until = hp_step_until(step);
    uint32_t node = step->kind == HP_TAPE_NAP ? lister->poll_node : step->node;
    count_wait(listing, lister, lane, step, node);
    if (step->kind == HP_TAPE_NAP) {
        int64_t ns = hp_overlap(step->begin, until, 0, listing->trace->plan->common_end);
        lane->mpi_ns += ns;
    }
    struct hp_wait *wait = &find_unsent(lister, lane, step->due, step->cause)->wait;
    wait->begin = wait->ns ? wait->begin : step->begin;
    wait->ns += until - step->begin;
    wait->node = node;
    wait->pattern = step->pattern;
    wait->binds = hp_old_trace_clip(listing->trace, step->due) <= step->end;
}

static void read_until(struct listing *listing, struct lister *lister, struct hp_lane *lane,
                       int64_t time)
{
    const struct hp_old_trace *trace = listing->trace;
    for (; lister->next_step < lane->tape.count; lister->next_step++) {
        const struct hp_tape_step *step = hp_tape_get(&lane->tape, lister->next_step);
        if (step->begin >= time) {
            lister->next_ns = step->begin;
            return;
        }
        if (step->kind == HP_TAPE_POLL)
            lister->poll_node = step->node;
        if (step->kind <= HP_TAPE_NAP && step->due > step->begin && step->end > step->begin)
            take_wait(listing, lister, lane, step);
        else if (step->kind == HP_TAPE_MEETING && step->due >= trace->begin &&
                 step->due <= trace->end)
            find_unsent(lister, lane, step->due, HP_NONE)->met = step->node;
    }
    lister->next_ns = INT64_MAX;
    hp_tape_put_away(&lane->tape);
}

static void send_until(struct hp_worker *worker, struct lister *lister, int64_t time)
{
    struct hp_listed_wait *unsent = lister->unsent.items;
    size_t count = 0;
    while (count < lister->unsent.count && unsent[count].wait.due < time)
        count++;
    hp_worker_post(worker, HP_CHAIN_WORKER, unsent, count * sizeof *unsent);
    lister->unsent.count -= count;
    if (!lister->unsent.count)
        return;
    memmove(unsent, unsent + count, lister->unsent.count * sizeof *unsent);
    lister->next_ns = HP_MIN(lister->next_ns, unsent->wait.due);
}

void hp_old_trace_list_waits(struct hp_old_trace *trace, struct hp_journal *journal)
{
    struct listing listing = {.trace = trace};
    struct lister *listers = hp_alloc(trace->lanes.count, sizeof *listers);
    for (size_t i = 0; i < trace->lanes.count; i++) {
        const struct hp_lane *lane = &trace->lanes.items[i];
        listers[i].next_ns = lane->begin;
        if (!lane->is_main && lane->begin > trace->begin)
            find_unsent(&listers[i], lane, lane->begin, HP_NONE)->wait.is_birth = true;
    }
    struct hp_background_task *errand =
        journal ? hp_background_task_create(trace->worker, hp_journal_write, journal) : NULL;
    for (size_t round = 0; round < trace->rounds.count; round++) {
        int64_t time = trace->rounds.items[round];
        for (size_t i = 0; i < trace->lanes.count; i++) {
            if (listers[i].next_ns >= time)
                continue;
            read_until(&listing, &listers[i], &trace->lanes.items[i], time);
            send_until(trace->worker, &listers[i], time);
        }
        hp_background_task_wait(errand);
        hp_worker_exchange(trace->worker, hp_journal_take, journal);
        if (errand)
            hp_background_task_start(errand);
        hp_old_trace_show(trace, "ordering waits", (double)round, (double)trace->rounds.count);
    }
    hp_background_task_destroy(errand);
    for (size_t i = 0; i < trace->lanes.count; i++)
        free(listers[i].unsent.items);
    free(listers);
    hp_map_deinit(&listing.row_index);
}
