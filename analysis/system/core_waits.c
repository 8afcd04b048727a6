#include "analysis/system/core_waits.h"

#include "analysis/system/usage.h"
#include "merge/trace/trace.h"

#include <math.h>
#include <stdlib.h>

/* Parts of the interval: that a rank waits, to be named; and that a thread wants a core, to be
 * busy. A thread that runs for less than the last, of its life, only wakes now and then, and its
 * delays are nobody's. */
static const double MIN_WAITING_PART = 0.1, MIN_BUSY_PART = 0.25, MIN_RUNNING_PART = 0.05;

struct thread_time {
    const struct hp_rank_row *rank;
    const struct hp_thread_use_row *row; /* any of its rows */
    double running_ns, runnable_ns, alive_ns;
};

struct thread_times {
    struct thread_time *items;
    size_t count, capacity;
};

/* A reading is taken to be spread evenly over its time. */
static double part_in_scope(const struct hp_query *query, const struct hp_row_head *head)
{
    const struct hp_wait_scope_row *scope = query->run.wait_results.scope.items;
    int64_t ns = hp_overlap(head->begin, head->end, scope->begin_ns, scope->end_ns);
    /* Readings cannot be cut to a region, so it gets its share of each. */
    double share = query->is_of_region
                       ? (double)scope->elapsed_ns / (double)(scope->end_ns - scope->begin_ns)
                       : 1;
    return ns ? share * (double)ns / (double)(head->end - head->begin) : 0;
}

static struct thread_times sum_threads(const struct hp_query *query)
{
    const struct hp_rows *table = &query->run.collector_rows[HP_THREAD_USE_TABLE];
    struct thread_times threads = {0};
    struct hp_map index = {0};
    for (size_t i = 0; i < table->count; i++) {
        const struct hp_thread_use_row *row = (const struct hp_thread_use_row *)table->items + i;
        uint32_t rank = hp_run_find_rank(&query->run, row->head.rank);
        if (rank == HP_NONE || row->runnable_ns < 0)
            continue;
        uint64_t *place = hp_map_at(&index, hp_key_of(rank, row->head.thread));
        if (!*place || !threads.items) {
            *HP_PUSH(threads) = (struct thread_time){&query->run.ranks.items[rank], row, 0, 0, 0};
            *place = threads.count;
        }
        double part = part_in_scope(query, &row->head);
        threads.items[*place - 1].running_ns += part * (double)hp_thread_running_ns(row);
        threads.items[*place - 1].alive_ns += part * (double)row->alive_ns;
        threads.items[*place - 1].runnable_ns += part * (double)row->runnable_ns;
    }
    hp_map_deinit(&index);
    return threads;
}

/* A rank's recorder may run on the rank's core. That is hprof's cost, which `overhead` shows. */
static double recorder_ns(const struct hp_query *query, const struct hp_rank_row *rank,
                          double length_ns)
{
    for (size_t i = 0; i < query->run.overheads.count; i++) {
        const struct hp_overhead_row *row = &query->run.overheads.items[i];
        if (row->rank == rank->rank && row->wall_ns > 0)
            return (double)row->recorder_ns * fmin(length_ns / (double)row->wall_ns, 1);
    }
    return 0;
}

static bool does_work(const struct thread_time *thread)
{
    return thread->row->role == HP_THREAD_MAIN || thread->row->role == HP_THREAD_OPENMP ||
           thread->running_ns > MIN_RUNNING_PART * thread->alive_ns;
}

static void keep_fullest(struct hp_core_waits *waits, size_t threads, size_t cores, bool are_ranks)
{
    if (cores && (!waits->cores || threads * waits->cores > waits->threads * cores)) {
        waits->threads = threads;
        waits->cores = cores;
        waits->counts_ranks = are_ranks;
    }
}

/* Sets what is about the chosen host. */
static void look_at_host(struct hp_core_waits *waits, const struct hp_query *query,
                         const struct thread_times *threads, double length_ns)
{
    struct hp_rank_set cores = {0};
    struct hp_sums busy_by_binding = {0};
    for (const struct thread_time *thread = threads->items;
         thread < threads->items + threads->count; thread++) {
        if (thread->rank->host != waits->host)
            continue;
        waits->others_cpu_ns -= thread->running_ns;
        if (!does_work(thread) ||
            (thread->running_ns + thread->runnable_ns < MIN_BUSY_PART * length_ns &&
             thread->row->role != HP_THREAD_OPENMP))
            continue;
        struct hp_rank_set own = hp_cores_parse(hp_query_text(query, thread->row->cpus));
        keep_fullest(waits, (size_t)hp_sums_add(&busy_by_binding, thread->row->cpus, 1)->weight,
                     hp_rank_set_size(&own), false);
        for (size_t i = 0; i < own.count; i++)
            hp_rank_set_add(&cores, own.ranges[i].first, own.ranges[i].last);
        hp_rank_set_deinit(&own);
    }
    keep_fullest(waits, (size_t)busy_by_binding.total, hp_rank_set_size(&cores), false);
    const struct hp_rows *table = &query->run.collector_rows[HP_CORE_USE_TABLE];
    for (size_t i = 0; i < table->count; i++) {
        const struct hp_core_use_row *row = (const struct hp_core_use_row *)table->items + i;
        uint32_t rank = hp_run_find_rank(&query->run, row->head.rank);
        if (rank != HP_NONE && query->run.ranks.items[rank].host == waits->host &&
            hp_rank_set_has(&cores, row->core))
            waits->others_cpu_ns +=
                part_in_scope(query, &row->head) * (double)(row->user_ns + row->system_ns);
    }
    HP_FOR_EACH_RANK (rank, query)
        if (rank->host == waits->host)
            waits->others_cpu_ns -= recorder_ns(query, rank, length_ns);
    waits->others_cpu_ns = fmax(waits->others_cpu_ns, 0);
    hp_sums_deinit(&busy_by_binding);
    hp_rank_set_deinit(&cores);
}

void hp_core_waits_init(struct hp_core_waits *waits, const struct hp_query *query,
                        const struct hp_host_diagnosis *hosts)
{
    const struct hp_wait_scope_row *scope = query->run.wait_results.scope.items;
    double length_ns =
        (double)(query->is_of_region ? scope->elapsed_ns : scope->end_ns - scope->begin_ns);
    *waits = (struct hp_core_waits){0};
    struct thread_times threads = sum_threads(query);
    double *longest_ns = hp_alloc(query->run.ranks.count, sizeof *longest_ns);
    for (const struct thread_time *thread = threads.items; thread < threads.items + threads.count;
         thread++) {
        if (!does_work(thread))
            continue;
        hp_sums_add(&waits->by_rank, (uint64_t)thread->rank->rank, llround(thread->runnable_ns));
        double *longest = &longest_ns[thread->rank - query->run.ranks.items];
        *longest = fmax(*longest, thread->runnable_ns);
    }
    /* A program may start new threads for each step. */
    for (size_t i = 0; i < query->run.thread_cpu.count; i++) {
        const struct hp_thread_cpu_row *row = &query->run.thread_cpu.items[i];
        double *longest = &longest_ns[hp_run_find_rank(&query->run, row->rank)];
        *longest = fmax(*longest, (double)hp_sums_get(&waits->by_rank, (uint64_t)row->rank) /
                                      (row->concurrent + 1.0));
    }
    struct hp_sums by_host = {0};
    HP_FOR_EACH_RANK (rank, query) {
        double ns = longest_ns[rank - query->run.ranks.items];
        if (ns >= MIN_WAITING_PART * length_ns)
            ns -= recorder_ns(query, rank, length_ns);
        if (threads.count ? ns >= MIN_WAITING_PART * length_ns
                          : hosts[rank->host].condition == HP_HOST_OVERSUBSCRIBED) {
            hp_rank_set_add(&waits->ranks, rank->rank, rank->rank);
            hp_sums_add(&by_host, rank->host, llround(ns) + 1);
        }
    }
    if (waits->ranks.count) {
        waits->host = (uint32_t)hp_sums_top(&by_host).index;
        keep_fullest(waits, hosts[waits->host].fullest_ranks, hosts[waits->host].fullest_cores,
                     true);
        look_at_host(waits, query, &threads, length_ns);
    }
    hp_sums_deinit(&by_host);
    free(longest_ns);
    free(threads.items);
}

void hp_core_waits_deinit(struct hp_core_waits *waits)
{
    hp_rank_set_deinit(&waits->ranks);
    hp_sums_deinit(&waits->by_rank);
}
