#include "merge/whatif/predict.h"

#include "merge/parallel/pool.h"
#include "merge/run/output.h"
#include "merge/trace/regions.h"
#include "merge/whatif/changes.h"
#include "merge/whatif/network.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_RANKS_AT_ONCE = 4096 /* over all replays that run side by side; each rank holds buffers */
};

struct job {
    const struct hp_scan *scan;
    const struct hp_scenario *scenarios;
    size_t count;
    unsigned workers_per_replay;
    struct hp_time_changes changes;
    int64_t *savings_ns;
    _Atomic bool is_damaged;
};

/* ---- One replay ----------------------------------------------------------------------------- */

static uint32_t main_thread_of(const struct hp_run *run, const struct hp_rank_row *rank)
{
    size_t thread = rank->threads.first + rank->main_thread;
    bool exists =
        rank->main_thread < rank->threads.count && hp_thread_is_replayed(run, rank, thread);
    return exists ? (uint32_t)thread : HP_NONE;
}

static int by_time(const void *left, const void *right)
{
    const struct hp_thread_link *a = left, *b = right;
    return a->ns != b->ns ? HP_COMPARE(a->ns, b->ns) : HP_COMPARE(a->other, b->other);
}

/* A thread is taken to have been started by its rank's main thread. `links` has room for two for
 * each thread: the starts, and then the ends. */
static struct hp_replay_thread *list_threads(const struct job *job, struct hp_thread_link *links)
{
    const struct hp_run *run = job->scan->run;
    struct hp_replay_thread *threads = hp_alloc(run->threads.count, sizeof *threads);
    for (const struct hp_rank_row *rank = run->ranks.items;
         rank < run->ranks.items + run->ranks.count; rank++) {
        uint32_t creator = main_thread_of(run, rank);
        struct hp_thread_link *ends = links + run->threads.count + rank->threads.first;
        size_t joined = 0;
        for (size_t i = rank->threads.first; i < rank->threads.first + rank->threads.count; i++) {
            const struct hp_thread_extent_row *extent = &run->thread_extents.items[i];
            links[i] = (struct hp_thread_link){
                .ns = hp_run_time_of(run, rank, extent->begin), .other = creator, .is_start = true};
            bool is_created =
                creator != HP_NONE && i != creator && links[i].ns > job->scan->interval.from_ns;
            threads[i] =
                (struct hp_replay_thread){.is_replayed = hp_thread_is_replayed(run, rank, i),
                                          .links = &links[i],
                                          .link_count = is_created};
            if (job->changes.is_joined[i])
                ends[joined++] = (struct hp_thread_link){
                    .ns = hp_run_time_of(run, rank, extent->end), .other = (uint32_t)i};
        }
        if (creator != HP_NONE) {
            hp_sort(ends, joined, sizeof *ends, by_time);
            threads[creator].links = ends;
            threads[creator].link_count = joined;
        }
    }
    return threads;
}

/* The latest end of some threads, in the run and in the replay. */
struct ending {
    int64_t recorded_ns, replayed_ns;
};

#define NO_ENDING ((struct ending){.recorded_ns = INT64_MIN, .replayed_ns = INT64_MIN})

static void add_ending(struct ending *latest, struct ending ending)
{
    latest->recorded_ns = HP_MAX(latest->recorded_ns, ending.recorded_ns);
    latest->replayed_ns = HP_MAX(latest->replayed_ns, ending.replayed_ns);
}

/* A main thread that leaves communication to others that live on waits for them in calls that are
 * no dependencies. So it moves with the last of them, unless its own changes are larger. */
static struct ending end_of_rank(const struct job *job, const struct hp_replay *replay,
                                 const struct hp_rank_row *rank)
{
    const struct hp_run *run = job->scan->run;
    uint32_t main_thread = main_thread_of(run, rank);
    struct ending own = NO_ENDING, others = NO_ENDING;
    for (size_t i = rank->threads.first; i < rank->threads.first + rank->threads.count; i++) {
        const struct hp_thread_extent_row *extent = &run->thread_extents.items[i];
        if (i != main_thread &&
            (!extent->communicates || job->changes.is_helper[i] || job->changes.is_joined[i]))
            continue;
        int64_t end_ns = HP_MIN(hp_run_time_of(run, rank, extent->end), replay->end_ns);
        add_ending(i == main_thread ? &own : &others,
                   (struct ending){.recorded_ns = end_ns,
                                   .replayed_ns = end_ns + replay->threads[i].lag_ns});
    }
    if (main_thread == HP_NONE || others.recorded_ns == INT64_MIN)
        return main_thread == HP_NONE ? others : own;
    int64_t shift_ns = others.replayed_ns - others.recorded_ns;
    if (run->thread_extents.items[main_thread].communicates)
        add_ending(&own, others);
    else if (llabs(shift_ns) > llabs(own.replayed_ns - own.recorded_ns))
        own.replayed_ns = own.recorded_ns + shift_ns;
    return own;
}

static int64_t replay_scenario(struct job *job, size_t number)
{
    const struct hp_run *run = job->scan->run;
    struct hp_network excess =
        hp_network_excess(job->scenarios[number].network, job->changes.measured);
    struct hp_thread_link *links = hp_alloc(2 * run->threads.count, sizeof *links);
    struct hp_replay replay = {.trace = job->scan->trace,
                               .begin_ns = job->scan->interval.from_ns,
                               .end_ns = job->scan->interval.to_ns,
                               .threads = list_threads(job, links),
                               .workers = job->workers_per_replay,
                               .changes = &job->changes.records,
                               .changes_part = (uint32_t)number,
                               .extra_latency_ns = excess.latency_ns,
                               .extra_ns_per_byte = excess.ns_per_byte};
    hp_replay_run(&replay);
    /* A thread that still waits at the end gets no further than its partner does. */
    for (size_t i = 0; i < replay.open_waits.count; i++) {
        struct hp_open_wait wait = replay.open_waits.items[i];
        int64_t *lag_ns = &replay.threads[wait.thread].lag_ns;
        *lag_ns = HP_MAX(*lag_ns, replay.threads[wait.partner].lag_ns);
    }
    struct ending end = NO_ENDING;
    for (size_t r = 0; r < run->ranks.count; r++)
        add_ending(&end, end_of_rank(job, &replay, &run->ranks.items[r]));
    if (replay.is_damaged)
        job->is_damaged = true;
    hp_replay_deinit(&replay);
    free(links);
    if (end.recorded_ns == INT64_MIN)
        return 0;
    int64_t saving_ns = end.recorded_ns - end.replayed_ns - job->changes.shared_ns[number];
    return hp_time_clamp(HP_MIN(saving_ns, end.recorded_ns - replay.begin_ns));
}

static void replay_scenarios(struct hp_worker *worker, void *context)
{
    struct job *job = context;
    for (size_t number; hp_worker_next(worker, job->count, &number);)
        job->savings_ns[number] = replay_scenario(job, number);
}

/* ---- All that are not yet known ------------------------------------------------------------- */

/* The query's analysed interval, as far as every rank has events. */
static struct hp_interval interval_of(const struct hp_query *query, const struct hp_run *run)
{
    const struct hp_wait_scope_row *scope = query->run.wait_results.scope.items;
    struct hp_interval interval = {.from_ns = scope->begin_ns, .to_ns = scope->end_ns};
    for (size_t r = 0; r < run->ranks.count; r++)
        interval.to_ns = HP_MIN(interval.to_ns, hp_events_end_early_at(run, r));
    interval.to_ns = HP_MAX(interval.to_ns, interval.from_ns);
    return interval;
}

static int run_job(struct job *job, struct hp_trace *trace, const struct hp_query *query,
                   struct hp_error *err)
{
    const struct hp_run *run = trace->run;
    struct hp_interval interval = interval_of(query, run);
    struct hp_tick_ranges *regions = NULL;
    if (query->region && !(regions = hp_region_ranges_create(trace, query->region, interval, err)))
        return -1;
    struct hp_scan scan;
    struct hp_progress quiet = {0};
    hp_scan_init(&scan, trace, hp_temporary_folder(), 0, &quiet);
    scan.interval = interval;
    for (size_t i = 0; i < run->ranks.count; i++) {
        scan.ranks[i].filter = hp_time_filter_of(run, &run->ranks.items[i], interval);
        scan.ranks[i].filter.only = regions ? &regions[i] : NULL;
    }
    job->scan = &scan;
    int status = hp_time_changes_init(&job->changes, &scan, job->scenarios, job->count, err);
    if (status == 0) {
        size_t at_once = HP_MIN(job->count, HP_MAX(MAX_RANKS_AT_ONCE / run->ranks.count, 1));
        unsigned replays = hp_pool_size(scan.workers, at_once);
        job->workers_per_replay = scan.workers / replays;
        hp_pool_run(replays, replay_scenarios, job);
        status = hp_spill_space_check(&scan.spill_space, err);
    }
    if (status == 0 && (job->is_damaged || scan.met_damage))
        status = hp_fail(err, "some events are damaged, so the run cannot be replayed; merge it "
                              "again with hprof-merge");
    hp_time_changes_deinit(&job->changes);
    job->scan = NULL;
    hp_scan_deinit(&scan);
    hp_region_ranges_destroy(regions, run->ranks.count);
    return status;
}

static uint64_t mix_real(uint64_t hash, double value)
{
    return hp_hash_mix(hash, hp_hash_bytes(&value, sizeof value));
}

static uint64_t hash_of(const struct hp_query *query, const struct hp_scenario *scenario)
{
    uint64_t hash = query->region ? hp_hash_bytes(query->region, strlen(query->region)) : 0;
    hash = hp_hash_mix(hp_hash_mix(hash, (uint64_t)query->from_ns), (uint64_t)query->to_ns);
    hash = hp_hash_mix(hash, hp_key_of(scenario->has_free_network, scenario->has_own_cores));
    if (scenario->changes_machine_everywhere)
        hash = hp_hash_mix(hash, 1);
    for (size_t i = 0; i < scenario->change_count; i++) {
        const struct hp_change *change = &scenario->changes[i];
        hash =
            mix_real(hp_hash_mix(hash, hp_key_of(change->kind, change->function)), change->factor);
    }
    for (size_t i = 0; scenario->ranks && i < scenario->ranks->count; i++)
        hash = hp_hash_mix(hash, hp_key_of((uint32_t)scenario->ranks->ranges[i].first,
                                           (uint32_t)scenario->ranks->ranges[i].last));
    if (scenario->network)
        hash =
            mix_real(mix_real(hash, scenario->network->latency_ns), scenario->network->ns_per_byte);
    return hash;
}

static const struct hp_prediction_row *find_prediction(const struct hp_query *query,
                                                       const struct hp_scenario *scenario)
{
    uint64_t hash = hash_of(query, scenario);
    for (size_t i = 0; i < query->predictions->count; i++)
        if (query->predictions->items[i].scenario == hash)
            return &query->predictions->items[i];
    return NULL;
}

int hp_predict(const struct hp_query *query, const struct hp_scenario *scenarios, size_t count,
               int64_t *savings_ns, struct hp_network *measured, struct hp_error *err)
{
    struct hp_scenario *missing = hp_alloc(count, sizeof *missing);
    struct job job = {.scenarios = missing, .savings_ns = savings_ns};
    for (size_t i = 0; i < count; i++)
        if (scenarios[i].network || !find_prediction(query, &scenarios[i]))
            missing[job.count++] = scenarios[i];
    int status = 0;
    if (job.count) {
        struct hp_trace *trace = hp_trace_open(query->path, err);
        status = trace ? run_job(&job, trace, query, err) : -1;
        hp_trace_close(trace);
    }
    for (size_t i = 0; status == 0 && i < job.count; i++)
        *HP_PUSH(*query->predictions) = (struct hp_prediction_row){
            .scenario = hash_of(query, &missing[i]), .saving_ns = savings_ns[i]};
    for (size_t i = 0; status == 0 && i < count; i++)
        savings_ns[i] = find_prediction(query, &scenarios[i])->saving_ns;
    if (measured)
        *measured = job.changes.measured;
    free(missing);
    return status;
}

int hp_predictions_store(const char *path, void (*predict)(const struct hp_query *query))
{
    struct hp_error ignored; /* whoever reads the file meets the same fault, and reports it */
    struct hp_selection whole = {.to_ns = INT64_MAX};
    struct hp_query *query = predict ? hp_query_load(path, &whole, &ignored) : NULL;
    int status = 0;
    if (query)
        predict(query);
    if (query && query->predictions->count) {
        errno = 0;
        struct hp_merged_file *file = hp_merged_file_update(path);
        size_t table = offsetof(struct hp_run, wait_results.predictions);
        status = file ? hp_merged_file_write_table(file, &query->run, table) : -1;
        if (hp_merged_file_close(file) < 0)
            status = -1;
    }
    int cause = errno;
    hp_query_destroy(query);
    errno = cause;
    return status;
}
