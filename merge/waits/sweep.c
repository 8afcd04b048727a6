/* Goes forward through the calls of a worker's ranks, in rounds.
 *
 * Each round takes every rank to about the same time, so only what was in flight then is held.
 * Where the rounds end depends on the events alone, never on the number of workers. */
#include "merge/parallel/background_task.h"
#include "merge/waits/traffic.h"
#include "merge/waits/turns.h"

#include <stdlib.h>

enum {
    FIRST_STRIDE_NS = 1000 * 1000,
    SLACK_PERCENT = 45, /* of the budget; below it, the stride can double */
    EXTRA_STEPS = 2     /* of a lane, beyond one for each event: its first and its last */
};

struct runner {
    struct hp_reader reader;
    struct hp_visit visit;
    bool awake;  /* its events are decoded only once the sweep has reached them */
    bool inside; /* its call */
};

/* One rank's threads. */
struct party {
    int64_t next_ns; /* of its next turn; INT64_MAX once there is none */
    size_t budget;   /* of operations in a round */
    struct hp_turns heap;
    struct hp_station *station;
    struct hp_block_order order;
    struct hp_kernels *kernels;
    bool started;
};

struct sweep {
    struct hp_old_trace *trace;
    struct hp_block_reader blocks;
    struct hp_traffic traffic;
    struct hp_replay *replay;          /* on the HP_CHAIN_WORKER */
    struct hp_background_task *errand; /* that runs it */
    struct runner *runners;            /* by the places of lanes */
    struct party *parties;             /* by the places of ranks */
    size_t party_count;
};

/* At equal times calls are entered before others are left, so that no message is reversed. */
static inline int64_t key_of(const struct runner *runner)
{
    return runner->inside ? 2 * runner->reader.end + 1 : 2 * runner->reader.begin;
}

static void add_runner(struct sweep *sweep, struct party *party, uint32_t place)
{
    struct hp_old_trace *trace = sweep->trace;
    const struct hp_run *run = trace->run;
    struct hp_lane *lane = &trace->lanes.items[place];
    const struct hp_rank_row *rank = &run->ranks.items[lane->rank];
    uint32_t thread = trace->plan->lanes.items[lane->number].thread;
    struct hp_reader *reader = &sweep->runners[place].reader;
    *reader =
        (struct hp_reader){.trace = trace,
                           .lane = lane,
                           .rank = rank,
                           .started = &party->started,
                           .kernels = party->kernels,
                           .next_block = party->order.numbers + party->order.starts[thread],
                           .end_block = party->order.numbers + party->order.starts[thread + 1],
                           .horizon = trace->plan->rosters[lane->rank].horizon};
    uint64_t steps = EXTRA_STEPS;
    for (const uint64_t *block = reader->next_block; block < reader->end_block; block++)
        steps += run->blocks.items[*block].event_count;
    hp_tape_init(&lane->tape, &trace->tapes, HP_MIN(steps, party->budget / 2));
    hp_reader_start(reader, HP_MIN(run->threads.items[rank->threads.first + thread].begin,
                                   run->blocks.items[*reader->next_block].begin));
    hp_turns_push(&party->heap,
                  (struct hp_turn){.key = key_of(&sweep->runners[place]), .item = place});
}

static void update(struct party *party)
{
    party->next_ns = party->heap.count ? party->heap.items[0].key >> 1 : INT64_MAX;
    if (party->heap.count)
        return;
    hp_station_close(party->station);
    hp_block_order_deinit(&party->order);
    hp_kernels_destroy(party->kernels);
    free(party->heap.items);
}

static void add_party(struct sweep *sweep, size_t place)
{
    struct hp_old_trace *trace = sweep->trace;
    uint32_t rank = hp_old_trace_rank_at(trace, place);
    struct party *party = &sweep->parties[place];
    *party = (struct party){.budget = trace->plan->rosters[rank].round_events,
                            .station = &sweep->traffic.stations[place],
                            .kernels = hp_kernels_create(trace->plan, rank),
                            .started = !trace->plan->calls_init[rank]};
    hp_block_order_init(&party->order, trace->run, &trace->run->ranks.items[rank]);
    for (uint32_t i = 0; i < trace->plan->rosters[rank].lane_count; i++)
        add_runner(sweep, party, trace->first_lanes[place] + i);
}

static inline bool find_call(struct sweep *sweep, struct runner *runner)
{
    if (hp_reader_next(&runner->reader, &sweep->blocks))
        return true;
    hp_reader_finish(&runner->reader);
    return false;
}

/* MPI_Init is recorded on its return, once it is known where the span begins. */
static inline bool is_starting(const struct party *party, const struct runner *runner)
{
    return !party->started && runner->awake && runner->reader.role == HP_ROLE_INIT;
}

/* Returns whether the lane has more to do. */
static inline bool take_turn(struct sweep *sweep, struct party *party, struct runner *runner)
{
    struct hp_reader *reader = &runner->reader;
    if (!runner->awake) {
        runner->awake = true;
        return find_call(sweep, runner);
    }
    bool starts = is_starting(party, runner);
    runner->inside = !runner->inside;
    if (runner->inside != starts) {
        party->started |= starts;
        hp_reader_record(reader);
        hp_station_enter(party->station, reader, &runner->visit);
    }
    if (runner->inside)
        return true;
    hp_station_leave(party->station, reader, &runner->visit);
    return reader->role != HP_ROLE_FINALIZE && find_call(sweep, runner);
}

static void retire(struct runner *runner)
{
    hp_reader_deinit(&runner->reader);
    free(runner->visit.items);
    hp_tape_put_away(&runner->reader.lane->tape);
}

/* Lets the thread whose turn it is go on until another's turn comes, `last_key` has passed or
 * `budget` operations are done. Returns their number. */
static size_t run_first(struct sweep *sweep, struct party *party, int64_t last_key, size_t budget)
{
    struct hp_turns *heap = &party->heap;
    struct hp_turn turn = heap->items[0];
    struct runner *runner = &sweep->runners[turn.item];
    for (size_t child = 1; child <= 2 && child < heap->count; child++)
        last_key = HP_MIN(last_key, heap->items[child].key);
    size_t done = 0;
    do {
        done += runner->inside ? runner->reader.operations.count : 0;
        if (!take_turn(sweep, party, runner)) {
            hp_turns_pop(heap);
            retire(runner);
            return done;
        }
        turn.key = key_of(runner);
    } while (turn.key <= last_key && done < budget);
    hp_turns_replace_first(heap, turn);
    return done;
}

/* Returns the percentage of its budget that the rank has used. */
static int64_t advance(struct sweep *sweep, struct party *party, int64_t until)
{
    size_t budget = party->budget;
    int64_t last_key = 2 * until + 1;
    size_t done = 0;
    while (party->heap.count && party->heap.items[0].key <= last_key && done < budget)
        done += run_first(sweep, party, last_key, budget - done);
    update(party);
    return done < budget ? (int64_t)(100 * done / budget) : 100;
}

/* Takes a rank to the return of its MPI_Init, and returns that time. */
static int64_t find_start(struct sweep *sweep, struct party *party)
{
    if (party->started)
        return -HP_TIME_LIMIT;
    while (party->heap.count) {
        const struct runner *runner = &sweep->runners[party->heap.items[0].item];
        if (is_starting(party, runner) && runner->inside)
            return runner->reader.end;
        run_first(sweep, party, INT64_MIN, 0);
    }
    return INT64_MAX;
}

/* The span opens when the first rank leaves MPI_Init; the others' time in it counts from then. */
static void open_span(struct sweep *sweep)
{
    struct hp_old_trace *trace = sweep->trace;
    const struct hp_waits_job *job = trace->plan->job;
    int64_t first = INT64_MAX;
    for (size_t i = 0; i < sweep->party_count; i++) {
        add_party(sweep, i);
        int64_t start = find_start(sweep, &sweep->parties[i]);
        first = HP_MIN(first, start);
        update(&sweep->parties[i]);
    }
    hp_worker_allreduce_min(trace->worker, &first, 1);
    trace->begin = HP_MIN(HP_MAX(first, job->from_ns), job->to_ns);
}

static void replay_round(struct sweep *sweep)
{
    hp_gatherings_post_junctions(&sweep->traffic.gatherings);
    hp_links_post_bounds(&sweep->traffic.links, sweep->traffic.watermark);
    hp_background_task_wait(sweep->errand);
    hp_worker_exchange(sweep->trace->worker, hp_replay_take, sweep->replay);
    if (sweep->errand)
        hp_background_task_start(sweep->errand);
}

/* Each round takes the ranks a stride beyond the slowest. The stride follows the rate of events,
 * and the budget holds a round in bounds when that rate jumps. */
static void run_rounds(struct sweep *sweep)
{
    struct hp_old_trace *trace = sweep->trace;
    int64_t stride = FIRST_STRIDE_NS, last = 0;
    for (size_t i = 0; i < trace->run->ranks.count; i++)
        last = HP_MAX(last, trace->plan->rosters[i].last_ns);
    while (sweep->traffic.watermark != INT64_MAX) {
        int64_t until = sweep->traffic.watermark + stride, next = INT64_MAX, busiest = 0;
        for (struct party *party = sweep->parties; party < sweep->parties + sweep->party_count;
             party++) {
            if (party->next_ns <= until) {
                int64_t percent = advance(sweep, party, until);
                busiest = HP_MAX(busiest, percent);
            }
            next = HP_MIN(next, party->next_ns);
        }
        hp_traffic_exchange(&sweep->traffic);
        int64_t agreed[] = {next, -busiest};
        hp_worker_allreduce_min(trace->worker, agreed, HP_COUNT_OF(agreed));
        *HP_PUSH(trace->rounds) = sweep->traffic.watermark = agreed[0];
        replay_round(sweep);
        if (-agreed[1] >= 100)
            stride = HP_MAX(stride / 2, 1);
        else if (-agreed[1] < SLACK_PERCENT)
            stride = HP_MIN(stride * 2, HP_TIME_LIMIT);
        hp_old_trace_show(trace, "finding waits", (double)agreed[0], (double)last);
    }
}

void hp_old_trace_sweep(struct hp_old_trace *trace)
{
    struct sweep sweep = {.trace = trace,
                          .runners = hp_alloc(trace->lanes.count, sizeof *sweep.runners),
                          .party_count = hp_old_trace_rank_count(trace)};
    sweep.parties = hp_alloc(sweep.party_count, sizeof *sweep.parties);
    if (trace->worker->index == HP_CHAIN_WORKER) {
        sweep.replay = hp_replay_create(trace->plan->lanes.count);
        sweep.errand = hp_background_task_create(trace->worker, hp_replay_run, sweep.replay);
    }
    hp_block_reader_init(&sweep.blocks, trace->run, trace->plan->job->source);
    hp_traffic_init(&sweep.traffic, trace);
    open_span(&sweep);
    run_rounds(&sweep);
    hp_traffic_settle(&sweep.traffic);
    hp_traffic_exchange(&sweep.traffic);
    replay_round(&sweep);
    hp_traffic_deinit(&sweep.traffic);
    hp_block_reader_deinit(&sweep.blocks);
    hp_background_task_destroy(sweep.errand);
    if (sweep.replay)
        trace->lags = hp_replay_finish(sweep.replay);
    for (size_t i = 0; i < trace->lanes.count; i++)
        hp_tape_put_away(&trace->lanes.items[i].tape);
    free(sweep.runners);
    free(sweep.parties);
}
