#include "merge/waits/journal.h"

#include <stdlib.h>

enum {
    /* Writers of one file take turns, but descriptors may be scarce. */
    MAX_TAPE_FILES = 8
};

struct analysis {
    struct hp_plan plan;
    struct hp_spill_file spools[1 + MAX_TAPE_FILES]; /* the journal's comes first */
    size_t spool_count;
    _Atomic size_t workers; /* that have started in this process */
    struct hp_rank_waits *ranks;
    /* The HP_CHAIN_WORKER, who is the leader's calling thread, sets these. */
    struct hp_wait_scope_row scope;
    int64_t *lags;
};

static void add_lanes(struct hp_old_trace *trace)
{
    const struct hp_plan *plan = trace->plan;
    size_t ranks = hp_old_trace_rank_count(trace);
    trace->first_lanes = hp_alloc(ranks, sizeof *trace->first_lanes);
    for (size_t place = 0; place < ranks; place++) {
        uint32_t rank = hp_old_trace_rank_at(trace, place);
        const struct hp_roster *roster = &plan->rosters[rank];
        trace->first_lanes[place] = (uint32_t)trace->lanes.count;
        for (uint32_t i = 0, number = roster->first_lane; i < roster->lane_count; i++, number++)
            *HP_PUSH(trace->lanes) = (struct hp_lane){
                .number = number, .rank = rank, .is_main = number == roster->main_lane};
    }
}

static bool counts(const struct hp_lane *lane)
{
    return lane->tape.count && (lane->is_main || lane->communicates);
}

/* A rank is led by its main thread, or without one by the first that communicates. */
static void choose_leads(struct hp_old_trace *trace)
{
    struct hp_lane *lead = NULL;
    for (size_t i = 0; i < trace->lanes.count; i++) {
        struct hp_lane *lane = &trace->lanes.items[i];
        bool has_lead = lead && lead->rank == lane->rank;
        if (!counts(lane) || (has_lead && !lane->is_main))
            continue;
        if (has_lead)
            lead->leads = false;
        lead = lane;
        lead->leads = true;
    }
}

/* Sets where the span ends, and returns the first lane that ends there. */
static uint32_t find_end(struct hp_old_trace *trace)
{
    int64_t negated = -trace->begin, last = HP_NONE;
    for (size_t i = 0; i < trace->lanes.count; i++)
        if (counts(&trace->lanes.items[i]))
            negated = HP_MIN(negated, -trace->lanes.items[i].end);
    hp_worker_allreduce_min(trace->worker, &negated, 1);
    trace->end = -negated;
    trace->periods_per_ns = HP_WAIT_PERIODS / (double)HP_MAX(trace->end - trace->begin, 1);
    for (size_t i = 0; i < trace->lanes.count; i++)
        if (counts(&trace->lanes.items[i]) && trace->lanes.items[i].end == trace->end)
            last = HP_MIN(last, (int64_t)trace->lanes.items[i].number);
    hp_worker_allreduce_min(trace->worker, &last, 1);
    return (uint32_t)last;
}

static void sum_up_lanes(const struct hp_old_trace *trace)
{
    for (size_t i = 0; i < trace->lanes.count; i++) {
        const struct hp_lane *lane = &trace->lanes.items[i];
        if (counts(lane))
            *HP_PUSH(trace->ranks[lane->rank].lanes) =
                (struct hp_lane_sums){.begin = lane->begin,
                                      .end = lane->end,
                                      .mpi_ns = lane->mpi_ns,
                                      .blank_ns = lane->blank_ns,
                                      .overhang_ns = lane->overhang_ns,
                                      .idle_ns = lane->idle_ns,
                                      .work_ns = lane->work_ns,
                                      .number = lane->number,
                                      .leads = lane->leads,
                                      .communicates = lane->communicates,
                                      .paused = lane->paused};
    }
}

static void follow_waits(struct hp_old_trace *trace, struct hp_spill_file *spool,
                         uint32_t last_lane)
{
    bool keeps_journal = trace->worker->index == HP_CHAIN_WORKER;
    struct hp_journal *journal = keeps_journal ? hp_journal_create(trace, spool) : NULL;
    hp_old_trace_list_waits(trace, journal);
    sum_up_lanes(trace);
    hp_old_trace_charge_waits(trace, journal, last_lane);
    hp_journal_destroy(journal);
}

/* A temporary file keeps its failure, so that no worker need leave the others early. */
static void work(struct hp_worker *worker, void *context)
{
    struct analysis *analysis = context;
    size_t tape_files = analysis->spool_count - 1;
    struct hp_old_trace trace = {.plan = &analysis->plan,
                                 .run = analysis->plan.run,
                                 .worker = worker,
                                 .tapes.spool =
                                     &analysis->spools[1 + analysis->workers++ % tape_files],
                                 .ranks = analysis->ranks};
    add_lanes(&trace);
    hp_old_trace_sweep(&trace);
    choose_leads(&trace);
    uint32_t last_lane = find_end(&trace);
    if (trace.end > trace.begin)
        follow_waits(&trace, &analysis->spools[0], last_lane);
    hp_worker_allreduce_sum(worker, &trace.unmeasured, 1);
    if (worker->index == HP_CHAIN_WORKER) {
        analysis->scope = (struct hp_wait_scope_row){.begin_ns = trace.begin,
                                                     .end_ns = trace.end,
                                                     .unmeasured = (uint64_t)trace.unmeasured,
                                                     .cut_short = analysis->plan.cut_short,
                                                     .ranks = (uint32_t)trace.run->ranks.count};
        analysis->lags = trace.lags;
    }
    for (size_t i = 0; i < trace.lanes.count; i++)
        hp_tape_deinit(&trace.lanes.items[i].tape);
    free(trace.lanes.items);
    free(trace.first_lanes);
    free(trace.rounds.items);
    free(trace.tapes.packed.items);
}

static void publish(struct analysis *analysis)
{
    struct hp_run *run = analysis->plan.job->run;
    struct hp_wait_results *results = &run->waiting;
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_waits *rank = &analysis->ranks[i];
        HP_APPEND(results->waits, rank->waits.items, rank->waits.count);
        HP_APPEND(results->causes, rank->causes.items, rank->causes.count);
        HP_APPEND(results->critical, rank->critical.items, rank->critical.count);
        for (size_t p = 0; p < rank->periods.count; p++)
            if (rank->periods.items[p].wait_ns || rank->periods.items[p].cost_ns)
                *HP_PUSH(results->periods) = rank->periods.items[p];
    }
    hp_plan_judge_ranks(&analysis->plan, analysis->ranks, analysis->lags, &analysis->scope);
    *HP_PUSH(results->scope) = analysis->scope;
}

static int analyse(struct analysis *analysis, struct hp_error *err)
{
    static const struct hp_part parts[] = {
        HP_ARRAY_PART(struct hp_rank_waits, waits),    HP_ARRAY_PART(struct hp_rank_waits, causes),
        HP_ARRAY_PART(struct hp_rank_waits, critical), HP_ARRAY_PART(struct hp_rank_waits, periods),
        HP_ARRAY_PART(struct hp_rank_waits, lanes),    {0},
    };
    const struct hp_waits_job *job = analysis->plan.job;
    size_t ranks = job->run->ranks.count;
    if (analysis->plan.lanes.count >> HP_LANE_BITS)
        return hp_fail(err,
                       "the run has %zu threads, and waits can be analysed for %d; record "
                       "fewer with --ranks",
                       analysis->plan.lanes.count, (1 << HP_LANE_BITS) - 1);
    unsigned threads = hp_pool_size(job->threads, ranks);
    int status = 0;
    while (status == 0 && analysis->spool_count < 1 + HP_MIN(threads, MAX_TAPE_FILES))
        status = hp_spill_file_init(&analysis->spools[analysis->spool_count++], job->folder, err);
    if (hp_allreduce_status(status, err) < 0)
        return -1;
    hp_pool_run(threads, work, analysis);
    for (size_t i = 0; i < analysis->spool_count && status == 0; i++)
        status = hp_spill_file_check(&analysis->spools[i], err);
    if (hp_allreduce_status(status, err) < 0)
        return -1;
    hp_gather_items(analysis->ranks, ranks, sizeof *analysis->ranks, parts);
    if (analysis->scope.end_ns > analysis->scope.begin_ns)
        publish(analysis);
    return 0;
}

int hp_waits_analyse(const struct hp_waits_job *job, struct hp_error *err)
{
    size_t ranks = job->run->ranks.count;
    struct analysis analysis = {.ranks = hp_alloc(ranks, sizeof *analysis.ranks)};
    hp_waits_clear(&job->run->waiting);
    hp_plan_init(&analysis.plan, job);
    int status = analyse(&analysis, err);
    for (struct hp_rank_waits *rank = analysis.ranks; rank < analysis.ranks + ranks; rank++) {
        free(rank->waits.items);
        free(rank->causes.items);
        free(rank->critical.items);
        free(rank->periods.items);
        free(rank->lanes.items);
    }
    for (size_t i = 0; i < analysis.spool_count; i++)
        hp_spill_file_deinit(&analysis.spools[i]);
    free(analysis.ranks);
    free(analysis.lags);
    hp_plan_deinit(&analysis.plan);
    return status;
}

int hp_waits_analyse_span(struct hp_run *run, struct hp_merged_file *store, int64_t from_ns,
                          int64_t to_ns, const struct hp_wait_visitor *visitor,
                          struct hp_error *err)
{
    struct hp_trace trace;
    hp_trace_init(&trace, run, store);
    struct hp_block_source source = trace.blocks;
    struct hp_progress quiet = {0};
    struct hp_rank_costs *costs = hp_alloc(run->ranks.count, sizeof *costs);
    for (size_t i = 0; i < run->ranks.count; i++)
        costs[i] = (struct hp_rank_costs){.wanted = true, .window = {.to = HP_NEVER}};
    hp_costs_compute(run, source, 0, costs, &quiet);
    const char *folder = getenv("TMPDIR");
    struct hp_waits_job job = {.run = run,
                               .trace = &trace,
                               .source = source,
                               .visitor = visitor,
                               .costs = costs,
                               .from_ns = hp_time_clamp(from_ns),
                               .to_ns = hp_time_clamp(to_ns),
                               .folder = folder && *folder ? folder : "/tmp",
                               .progress = &quiet};
    int status = hp_waits_analyse(&job, err);
    hp_costs_destroy(costs, run->ranks.count);
    return status;
}
