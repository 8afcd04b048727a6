/* Goes forward through the entries and returns of all threads' calls, in the order of time. */
#include "merge/waits/traffic.h"
#include "merge/waits/turns.h"

#include <stdlib.h>

enum {
    TURNS_PER_REPORT = 1 << 16,
    EXTRA_STEPS = 2 /* of a lane, beyond one for each event: its first and its last */
};

struct runner {
    struct hp_reader reader;
    struct hp_visit visit;
    bool awake;  /* its events are decoded only once the sweep has reached them */
    bool inside; /* its call */
};

struct party {
    struct hp_block_order order;
    uint32_t running; /* lanes */
    bool started;
};

struct sweep {
    struct hp_trace *trace;
    struct hp_block_reader blocks;
    struct hp_traffic traffic;
    struct hp_turns heap;
    HP_ARRAY(struct runner) runners; /* by lane */
    struct party *parties;           /* by rank */
    int64_t *last_ns;                /* by rank */
    uint64_t tape_bytes;
    bool any_started;
};

static bool calls_init(const struct hp_trace *trace, const struct hp_rank_row *rank)
{
    for (size_t i = 0; i < rank->costs.count; i++)
        if (trace->roles[trace->run->costs.items[rank->costs.first + i].node] == HP_ROLE_INIT)
            return true;
    return false;
}

static void add_lane(struct sweep *sweep, uint32_t index, uint32_t thread, uint64_t horizon)
{
    struct hp_trace *trace = sweep->trace;
    const struct hp_rank_row *rank = &trace->run->ranks.items[index];
    const struct hp_run_thread_row *row = &trace->run->threads.items[rank->threads.first + thread];
    struct party *party = &sweep->parties[index];
    struct hp_reader reader = {.trace = trace,
                               .rank = rank,
                               .started = &party->started,
                               .number = (uint32_t)trace->lanes.count,
                               .next_block = party->order.numbers + party->order.starts[thread],
                               .end_block = party->order.numbers + party->order.starts[thread + 1],
                               .horizon = horizon};
    if (reader.next_block == reader.end_block || !hp_process_counts(rank, row->process))
        return;
    *HP_PUSH(trace->lanes) =
        (struct hp_lane){.tape = {.spool = &trace->spool, .offset = sweep->tape_bytes},
                         .rank = index,
                         .is_main = thread == rank->main_thread};
    uint64_t steps = EXTRA_STEPS;
    for (const uint64_t *block = reader.next_block; block < reader.end_block; block++)
        steps += trace->run->blocks.items[*block].event_count;
    sweep->tape_bytes += steps * sizeof(struct hp_tape_step);
    hp_reader_start(&reader,
                    HP_MIN(row->begin, trace->run->blocks.items[*reader.next_block].begin));
    *HP_PUSH(sweep->runners) = (struct runner){.reader = reader};
    party->running++;
}

/* After a lost send or receive, every later one on its channel would get the wrong partner. */
static void add_rank(struct sweep *sweep, uint32_t index)
{
    struct hp_trace *trace = sweep->trace;
    const struct hp_rank_row *rank = &trace->run->ranks.items[index];
    uint64_t first_loss = trace->job->costs[index].first_loss, horizon = 0;
    for (size_t i = 0; i < rank->blocks.count; i++)
        horizon = HP_MAX(horizon, trace->run->blocks.items[rank->blocks.first + i].end);
    horizon = HP_MIN(horizon, first_loss);
    sweep->last_ns[index] = hp_run_time_of(trace->run, rank, horizon);
    if (!rank->complete || rank->profile_since || first_loss != HP_NEVER) {
        trace->common_end = HP_MIN(trace->common_end, sweep->last_ns[index]);
        trace->cut_short++;
    }
    struct party *party = &sweep->parties[index];
    party->started = !calls_init(trace, rank);
    sweep->any_started |= party->started;
    hp_block_order_init(&party->order, trace->run, rank);
    for (uint32_t thread = 0; thread < rank->threads.count; thread++)
        add_lane(sweep, index, thread, horizon);
}

/* The span opens when the first rank leaves MPI_Init; the others' time in it counts from then. */
static void start_rank(struct sweep *sweep, struct runner *runner)
{
    struct hp_trace *trace = sweep->trace;
    if (!sweep->any_started)
        trace->begin = HP_MIN(HP_MAX(runner->reader.end, trace->begin), trace->job->to_ns);
    sweep->any_started = sweep->parties[runner->reader.lane->rank].started = true;
    runner->visit.moment = hp_reader_record(&runner->reader);
    hp_traffic_enter(&sweep->traffic, &runner->reader, &runner->visit);
}

static bool has_role(const struct hp_reader *reader, enum hp_role role)
{
    return reader->node != HP_NONE && reader->trace->roles[reader->node] == role;
}

/* At equal times calls are entered before others are left, so that no message is reversed. */
static struct hp_turn turn_of(const struct runner *runner)
{
    const struct hp_reader *reader = &runner->reader;
    return (struct hp_turn){2 * (runner->inside ? reader->end : reader->begin) + runner->inside,
                            reader->number};
}

static void retire(struct sweep *sweep, struct runner *runner)
{
    uint32_t rank = runner->reader.lane->rank;
    hp_reader_deinit(&runner->reader);
    hp_tape_put_away(&runner->reader.lane->tape);
    free(runner->visit.started.items);
    if (--sweep->parties[rank].running == 0)
        hp_traffic_close(&sweep->traffic, rank);
}

static bool find_call(struct sweep *sweep, struct runner *runner)
{
    if (hp_reader_next(&runner->reader, &sweep->blocks))
        return true;
    hp_reader_finish(&runner->reader);
    return false;
}

/* Returns whether the lane has more to do. */
static bool take_turn(struct sweep *sweep, struct runner *runner)
{
    struct hp_reader *reader = &runner->reader;
    if (!runner->awake) {
        runner->awake = true;
        return find_call(sweep, runner);
    }
    bool starts = !*reader->started && has_role(reader, HP_ROLE_INIT);
    runner->inside = !runner->inside;
    if (runner->inside && !starts) {
        runner->visit.moment = hp_reader_record(reader);
        hp_traffic_enter(&sweep->traffic, reader, &runner->visit);
    }
    if (runner->inside)
        return true;
    if (starts)
        start_rank(sweep, runner);
    hp_traffic_leave(&sweep->traffic, reader, &runner->visit);
    return !has_role(reader, HP_ROLE_FINALIZE) && find_call(sweep, runner);
}

static void run_turns(struct sweep *sweep)
{
    int64_t last = 0;
    for (size_t i = 0; i < sweep->trace->run->ranks.count; i++)
        last = HP_MAX(last, sweep->last_ns[i]);
    for (uint64_t turns = 0; sweep->heap.count; turns++) {
        struct runner *runner = &sweep->runners.items[sweep->heap.items[0].lane];
        sweep->traffic.now = sweep->heap.items[0].key / 2;
        if (turns % TURNS_PER_REPORT == 0)
            hp_progress_show(sweep->trace->job->progress, "finding waits",
                             (double)sweep->traffic.now, (double)last);
        if (take_turn(sweep, runner)) {
            hp_turns_replace_first(&sweep->heap, turn_of(runner));
        } else {
            hp_turns_pop(&sweep->heap);
            retire(sweep, runner);
        }
    }
}

void hp_trace_sweep(struct hp_trace *trace)
{
    size_t ranks = trace->run->ranks.count;
    struct sweep sweep = {.trace = trace,
                          .parties = hp_alloc(ranks, sizeof *sweep.parties),
                          .last_ns = hp_alloc(ranks, sizeof *sweep.last_ns)};
    trace->begin = trace->job->from_ns;
    trace->common_end = trace->job->to_ns;
    for (uint32_t i = 0; i < ranks; i++)
        add_rank(&sweep, i);
    hp_block_reader_init(&sweep.blocks, trace->run, trace->job->source);
    hp_traffic_init(&sweep.traffic, trace, sweep.last_ns);
    for (uint32_t i = 0; i < ranks; i++)
        if (!sweep.parties[i].running)
            hp_traffic_close(&sweep.traffic, i);
    for (size_t i = 0; i < sweep.runners.count; i++) {
        struct runner *runner = &sweep.runners.items[i];
        runner->reader.lane = &trace->lanes.items[i];
        hp_turns_push(&sweep.heap, turn_of(runner));
    }
    run_turns(&sweep);
    hp_traffic_deinit(&sweep.traffic);
    hp_block_reader_deinit(&sweep.blocks);
    for (size_t i = 0; i < ranks; i++)
        hp_block_order_deinit(&sweep.parties[i].order);
    free(sweep.heap.items);
    free(sweep.runners.items);
    free(sweep.parties);
    free(sweep.last_ns);
}
