/* Which of a rank's threads count, and for what. */
#include "merge/profile/costs.h"

#include "merge/parallel/pool.h"

#include <math.h>
#include <stdlib.h>

struct job {
    const struct hp_run *run;
    struct hp_block_source source;
    struct hp_rank_costs *costs;
    struct hp_progress *progress;
};

struct tally {
    const struct hp_run *run;
    const struct hp_rank_row *rank;
    struct hp_rank_costs *costs;
    struct hp_accountant *accountant;
    struct hp_ledger others;      /* takes what does not count */
    struct hp_thread_sums *sums;  /* by thread */
    struct hp_map cpu_by_process; /* nanoseconds */
};

static const struct hp_run_thread_row *thread_of(const struct tally *tally, size_t thread)
{
    return &tally->run->threads.items[tally->rank->threads.first + thread];
}

/* On the CPU, outside MPI and CUDA. */
static double own_cpu_ns(const struct hp_thread_sums *sums)
{
    double ns = sums->cpu_ns + sums->os_ns;
    for (size_t i = 0; i < sums->blocked.list.count; i++)
        ns -= sums->blocked.list.items[i].ns;
    return HP_MAX(ns, 0);
}

static double recorded_ns(const struct hp_thread_sums *sums)
{
    return sums->call_ns + sums->cpu_ns + sums->off_cpu_ns;
}

/* Makes the thread's rows add up to its wall time. */
static void add_time_off_cpu(struct hp_rank_costs *costs, const struct hp_thread_sums *sums)
{
    hp_ledger_add_time(&costs->ledger, HP_NODE_OFF_CPU, sums->off_cpu_ns, 0);
    for (size_t i = 0; i < sums->blocked.list.count; i++) {
        const struct hp_entry *entry = &sums->blocked.list.items[i];
        hp_ledger_add_time(&costs->ledger, (uint32_t)entry->key, entry->ns, 0);
        costs->blocked_ns += entry->ns;
    }
}

static struct hp_thread_sums account_for(struct tally *tally,
                                         const struct hp_old_thread_trace *trace, uint32_t process)
{
    struct hp_rank_costs *costs = tally->costs;
    bool counts = hp_process_counts(tally->rank, process);
    struct hp_thread_sums sums = hp_account_thread(
        tally->accountant, counts ? &costs->ledger : &tally->others, trace, costs->window);
    if (!counts) {
        costs->other_cpu_ns += own_cpu_ns(&sums);
        hp_entries_deinit(&sums.blocked);
        return (struct hp_thread_sums){0};
    }
    *hp_map_at(&tally->cpu_by_process, process) += (uint64_t)hp_time_round(own_cpu_ns(&sums));
    costs->damaged_blocks += sums.damaged_blocks;
    costs->totals_left_out |= sums.totals_left_out;
    costs->first_meeting = HP_MIN(costs->first_meeting, sums.first_meeting);
    if (sums.has_calls || sums.damaged_blocks)
        costs->first_loss = HP_MIN(costs->first_loss, sums.first_loss);
    if (sums.has_calls)
        add_time_off_cpu(costs, &sums);
    return sums;
}

static int by_thread(const void *left, const void *right)
{
    const struct hp_total_row *a = left, *b = right;
    return HP_COMPARE(hp_key_of(a->thread, a->process), hp_key_of(b->thread, b->process));
}

static void account_for_pools(struct tally *tally, const struct hp_total_row *totals, size_t count)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && by_thread(&totals[first], &totals[end]) == 0)
            end++;
        struct hp_old_thread_trace trace = {.totals = totals + first,
                                            .total_count = end - first,
                                            .begin = tally->rank->profile_since};
        struct hp_thread_sums sums = account_for(tally, &trace, totals[first].process);
        hp_entries_deinit(&sums.blocked);
    }
}

static void account_for_threads(struct tally *tally)
{
    const struct hp_rank_row *rank = tally->rank;
    struct hp_block_order order;
    hp_block_order_init(&order, tally->run, rank);
    struct hp_total_row *totals = hp_alloc(rank->totals.count, sizeof *totals);
    for (size_t i = 0; i < rank->totals.count; i++)
        totals[i] = tally->run->totals.items[rank->totals.first + i];
    hp_sort(totals, rank->totals.count, sizeof *totals, by_thread);

    size_t next_total = 0;
    for (size_t thread = 0; thread < rank->threads.count; thread++) {
        struct hp_old_thread_trace trace = {.blocks = order.numbers + order.starts[thread],
                                            .block_count =
                                                order.starts[thread + 1] - order.starts[thread],
                                            .totals = totals + next_total,
                                            .begin = thread_of(tally, thread)->begin};
        for (; next_total < rank->totals.count && totals[next_total].thread == thread; next_total++)
            trace.total_count++;
        for (size_t i = 0; i < rank->open_calls.count; i++)
            if (tally->run->open_calls.items[rank->open_calls.first + i].thread == thread &&
                !trace.open_call)
                trace.open_call = &tally->run->open_calls.items[rank->open_calls.first + i];
        tally->sums[thread] = account_for(tally, &trace, thread_of(tally, thread)->process);
    }
    account_for_pools(tally, totals + next_total, rank->totals.count - next_total);
    free(totals);
    hp_block_order_deinit(&order);
}

/* The first thread of the busiest process that counts; later processes win a tie. */
static uint32_t choose_main_thread(const struct tally *tally)
{
    uint32_t best = HP_NONE;
    uint64_t best_score = 0;
    for (uint32_t i = 0; i < tally->rank->threads.count; i++) {
        const struct hp_run_thread_row *thread = thread_of(tally, i);
        const uint64_t *cpu_ns = hp_map_find(&tally->cpu_by_process, thread->process);
        if (!cpu_ns)
            continue;
        uint64_t score = *cpu_ns * 2 + (thread->tid == thread->pid);
        if (best == HP_NONE || score > best_score ||
            (score == best_score && thread->process != thread_of(tally, best)->process)) {
            best = i;
            best_score = score;
        }
    }
    return best;
}

static uint32_t find_last_node(const struct tally *tally)
{
    const struct hp_ledger *ledger = &tally->costs->ledger;
    uint32_t node = HP_NONE;
    for (size_t i = 0; i < tally->rank->open_calls.count; i++) {
        const struct hp_unfinished_row *call =
            &tally->run->open_calls.items[tally->rank->open_calls.first + i];
        uint32_t own = hp_ledger_node(ledger, call->path);
        enum hp_frame_kind kind = hp_run_node_kind(tally->run, own);
        if (hp_frame_is_call(kind) &&
            hp_process_counts(tally->rank, thread_of(tally, call->thread)->process) &&
            (node == HP_NONE || call->thread == tally->costs->main_thread))
            node = own;
    }
    /* Totals do not say which call came last. */
    if (node != HP_NONE || tally->rank->totals.count)
        return node;
    uint64_t latest = 0;
    for (size_t i = 0; i < tally->rank->threads.count; i++) {
        if (tally->sums[i].last_call_end > latest) {
            latest = tally->sums[i].last_call_end;
            node = hp_ledger_node(ledger, tally->sums[i].last_call_path);
        }
    }
    return node;
}

/* From the end of a process's threads until its recorder notices, on a busy machine. */
static const double LONGEST_EXIT_NS = 100e6;

/* Totals have no pauses: threads seem to end early by that much. The rank's own end shows it,
 * unless that is the end of a wrapper script. */
static double life_of_main_thread(const struct tally *tally)
{
    const struct hp_rank_costs *costs = tally->costs;
    const struct hp_thread_sums *sums = &tally->sums[costs->main_thread];
    uint64_t end = tally->rank->state_ticks;
    if (!tally->rank->totals.count || thread_of(tally, costs->main_thread)->process != 0 ||
        end <= costs->end || sums->end <= sums->begin)
        return sums->life_ns;
    double rest_ns = sums->life_ns * (double)(end - costs->end) / (double)(sums->end - sums->begin);
    return sums->life_ns + (rest_ns > LONGEST_EXIT_NS ? rest_ns : 0);
}

static int by_begin(const void *left, const void *right)
{
    const struct hp_thread_sums *a = left, *b = right;
    return HP_COMPARE(a->begin, b->begin);
}

/* After pthread_exit, a process outlives its main thread. Each later moment is then taken from one
 * of the threads that were alive, and counts as recorded in the same share as that thread does. */
static void add_time_after_main_thread(struct tally *tally)
{
    struct hp_rank_costs *costs = tally->costs;
    const struct hp_thread_sums *first = &tally->sums[costs->main_thread];
    uint64_t covered = first->end;
    double ns_per_tick = hp_clock_map_slope(hp_run_clock_map(tally->run, tally->rank->knots),
                                            (int64_t)first->begin, (int64_t)costs->end);
    double usual_ticks = fmin(LONGEST_EXIT_NS / ns_per_tick, (double)(covered - first->begin));
    if ((double)costs->end <= (double)covered + usual_ticks)
        return;
    HP_ARRAY(struct hp_thread_sums) later = {0};
    for (size_t i = 0; i < tally->rank->threads.count; i++)
        if (thread_of(tally, i)->process == thread_of(tally, costs->main_thread)->process &&
            tally->sums[i].end > covered)
            *HP_PUSH(later) = tally->sums[i];
    hp_sort(later.items, later.count, sizeof *later.items, by_begin);
    for (size_t i = 0; i < later.count; i++) {
        const struct hp_thread_sums *sums = &later.items[i];
        uint64_t life = hp_time_filter_overlap(costs->window, sums->begin, sums->end);
        if (sums->end <= covered || !life)
            continue;
        uint64_t added =
            hp_time_filter_overlap(costs->window, HP_MAX(covered, sums->begin), sums->end);
        double share = (double)added / (double)life;
        costs->wall_ns += share * recorded_ns(sums);
        costs->paused_ns += share * fmax(sums->life_ns - recorded_ns(sums), 0);
        covered = sums->end;
    }
    free(later.items);
}

static void conclude(struct tally *tally)
{
    const struct hp_rank_row *rank = tally->rank;
    struct hp_rank_costs *costs = tally->costs;
    costs->begin = HP_NEVER;
    for (size_t i = 0; i < rank->threads.count; i++) {
        if (!hp_process_counts(rank, thread_of(tally, i)->process))
            continue;
        costs->thread_count++;
        costs->begin = HP_MIN(costs->begin, tally->sums[i].begin);
        costs->end = HP_MAX(costs->end, tally->sums[i].end);
    }
    if (!costs->thread_count)
        costs->begin = costs->end = rank->state_ticks;
    if (!rank->closed)
        costs->end = HP_MAX(costs->end, rank->state_ticks);

    costs->main_thread =
        rank->main_thread == HP_NONE ? choose_main_thread(tally) : rank->main_thread;
    if (costs->main_thread != HP_NONE) {
        const struct hp_thread_sums *sums = &tally->sums[costs->main_thread];
        costs->wall_ns = recorded_ns(sums);
        costs->paused_ns = fmax(life_of_main_thread(tally) - costs->wall_ns, 0);
        add_time_after_main_thread(tally);
        if (!sums->has_calls)
            add_time_off_cpu(costs, sums);
    }
    costs->last_node = find_last_node(tally);
    for (size_t i = 0; i < rank->threads.count && !rank->totals.count; i++)
        costs->last_call_end = HP_MAX(costs->last_call_end, tally->sums[i].last_call_end);
}

static void compute_rank(struct job *job, struct hp_accountant *accountant, size_t index)
{
    struct tally tally = {.run = job->run,
                          .rank = &job->run->ranks.items[index],
                          .costs = &job->costs[index],
                          .accountant = accountant};
    tally.costs->first_loss = tally.costs->first_meeting = HP_NEVER;
    tally.sums = hp_alloc(tally.rank->threads.count, sizeof *tally.sums);
    tally.others = (struct hp_ledger){.run = tally.run, .rank = tally.rank};
    hp_ledger_init(&tally.costs->ledger, tally.run, tally.rank);
    account_for_threads(&tally);
    conclude(&tally);
    hp_ledger_close(&tally.costs->ledger);
    hp_ledger_close(&tally.others);
    hp_ledger_deinit(&tally.others);
    hp_map_deinit(&tally.cpu_by_process);
    for (size_t i = 0; i < tally.rank->threads.count; i++)
        hp_entries_deinit(&tally.sums[i].blocked);
    free(tally.sums);
}

static void work(struct hp_worker *worker, void *context)
{
    struct job *job = context;
    struct hp_accountant accountant = {0};
    hp_block_reader_init(&accountant.reader, job->run, job->source);
    for (uint32_t i = 0; i < job->run->ranks.count; i++) {
        if (hp_worker_owner(worker, i) != worker->index || !job->costs[i].wanted)
            continue;
        if (worker->index == 0)
            hp_progress_show(job->progress, "adding up calls and samples", i,
                             (double)job->run->ranks.count);
        compute_rank(job, &accountant, i);
    }
    hp_accountant_deinit(&accountant);
}

void hp_costs_compute(const struct hp_run *run, struct hp_block_source source, unsigned threads,
                      struct hp_rank_costs *costs, struct hp_progress *progress)
{
    struct job job = {run, source, costs, progress};
    hp_pool_run(hp_pool_size(threads, run->ranks.count), work, &job);
}
