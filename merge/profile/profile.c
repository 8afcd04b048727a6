/* Decides which of a rank's threads count, and for what. thread_profile.c does each thread. */
#include "merge/profile/profile.h"

#include "merge/parallel/pool.h"
#include "merge/profile/thread_profile.h"
#include "merge/trace/cursor.h"
#include "runtime/base/sort.h"

#include <math.h>
#include <stdlib.h>

/* From the end of a process's threads until its recorder notices, on a busy machine. */
static const double MAX_EXIT_NS = 100e6;
/* Of the rank's usual share of a thread's life on the CPU, for one to count as working. */
static const double MIN_UTILISATION = 0.1;

/* What a rank's owner finds out about it. */
struct rank_result {
    struct hp_accumulator accumulator;
    struct rank_values {
        struct hp_rank_extent extent;
        double wall_ns;
        double paused_ns;  /* the rest of the main thread's life */
        double blocked_ns; /* the part of the accumulator's OS calls that was off the CPU */
        double other_threads_ns, busiest_thread_ns; /* as in hp_thread_cpu_row */
        double other_function_ns;
        uint32_t other_function; /* where the processes that do not count computed most */
        uint32_t main_thread, thread_count, concurrent_threads, last_node;
        bool is_damaged, totals_left_out;
    } values;
    bool is_wanted;
};

#define SUMS_PART(member) HP_ARRAY_PART(struct rank_result, accumulator.member.list)
static const struct hp_part result_parts[] = {HP_PART(struct rank_result, values),
                                              SUMS_PART(nodes),
                                              SUMS_PART(objects),
                                              SUMS_PART(sizes),
                                              SUMS_PART(peers),
                                              SUMS_PART(targets),
                                              {0}};

struct analysis {
    struct hp_scan *scan;
    struct rank_result *ranks;
};

struct rank {
    const struct hp_rank_trace *trace;
    const struct hp_rank_row *row;
    struct hp_time_filter filter;
    struct hp_accumulator *accumulator;
    struct hp_accumulator discarded; /* takes the processes that do not count */
    struct hp_gaps short_threads;    /* their pool; see gaps.h */
    struct rank_values *values;
    struct hp_thread_sums *threads; /* by number */
    struct hp_total_row *totals;    /* by thread and process */
    struct hp_map cpu_ns_by_process;
};

struct thread {
    struct rank *rank;
    struct hp_thread_trace trace;
    struct hp_thread_profile *profile;
    size_t next_block;
};

/* ---- Threads -------------------------------------------------------------------------------- */

static const struct hp_run_thread_row *thread_row(const struct rank *rank, size_t thread)
{
    return &rank->trace->run->threads.items[rank->row->threads.first + thread];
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
static void add_time_off_cpu(struct rank *rank, const struct hp_thread_sums *sums)
{
    hp_accumulate_time(rank->accumulator, HP_NODE_OFF_CPU, sums->off_cpu_ns, 0);
    for (size_t i = 0; i < sums->blocked.list.count; i++) {
        const struct hp_profile_sum *sum = &sums->blocked.list.items[i];
        hp_accumulate_time(rank->accumulator, (uint32_t)sum->key, sum->ns, 0);
        rank->values->blocked_ns += sum->ns;
    }
}

static struct hp_thread_profile *begin_profile(struct rank *rank, uint32_t process, uint64_t begin)
{
    bool counts = hp_process_counts(rank->row, process);
    return hp_thread_profile_begin(counts ? rank->accumulator : &rank->discarded, rank->trace,
                                   rank->filter, begin);
}

/* All zeros for a thread that does not count. */
static struct hp_thread_sums end_profile(struct rank *rank, uint32_t process,
                                         struct hp_thread_profile *profile, bool may_pool)
{
    struct rank_values *values = rank->values;
    bool counts = hp_process_counts(rank->row, process);
    struct hp_thread_sums sums =
        hp_thread_profile_end(profile, counts && may_pool ? &rank->short_threads : NULL);
    if (!counts) {
        values->extent.other_cpu_ns += own_cpu_ns(&sums);
        hp_sum_table_deinit(&sums.blocked);
        return (struct hp_thread_sums){0};
    }
    *hp_map_at(&rank->cpu_ns_by_process, process) += (uint64_t)hp_time_round(own_cpu_ns(&sums));
    values->is_damaged |= sums.is_damaged;
    values->totals_left_out |= sums.totals_left_out;
    values->extent.first_collective_end =
        HP_MIN(values->extent.first_collective_end, sums.first_collective_end);
    if (sums.has_operations)
        add_time_off_cpu(rank, &sums);
    return sums;
}

static int by_thread(const void *left, const void *right)
{
    const struct hp_total_row *a = left, *b = right;
    return HP_COMPARE(hp_key_of(a->thread, a->process), hp_key_of(b->thread, b->process));
}

/* The first of the rank's totals that belongs to `thread` or a later one. */
static size_t first_total_of(const struct rank *rank, uint64_t thread)
{
    return HP_PARTITION_POINT(i, 0, rank->row->totals.count, rank->totals[i].thread < thread);
}

static void *begin_thread(void *rank_state, const struct hp_thread_trace *trace)
{
    struct rank *rank = rank_state;
    struct thread *thread = hp_alloc(1, sizeof *thread);
    *thread = (struct thread){
        .rank = rank,
        .trace = *trace,
        .profile = begin_profile(rank, thread_row(rank, trace->number)->process, trace->begin),
        .next_block = hp_thread_skipped_blocks(rank->trace, trace, rank->filter)};
    if (thread->next_block)
        hp_thread_profile_skip_to(thread->profile,
                                  hp_thread_time_before(rank->trace, trace, thread->next_block));
    return thread;
}

static void take_batch(void *thread_state, const struct hp_batch *batch)
{
    struct thread *thread = thread_state;
    hp_thread_profile_add_batch(thread->profile, batch);
    thread->next_block++;
}

static void end_thread(void *thread_state)
{
    struct thread *thread = thread_state;
    struct rank *rank = thread->rank;
    const struct hp_thread_trace *trace = &thread->trace;
    if (thread->next_block < trace->block_count)
        hp_thread_profile_skip_to(thread->profile,
                                  hp_thread_time_before(rank->trace, trace, trace->block_count));
    size_t first = first_total_of(rank, trace->number);
    size_t end = first_total_of(rank, (uint64_t)trace->number + 1);
    if (end > first)
        hp_thread_profile_add_totals(thread->profile, rank->totals + first, end - first);
    const struct hp_unfinished_row *open_call = hp_thread_open_call(rank->trace, trace->number);
    if (open_call)
        hp_thread_profile_add_open_call(thread->profile, open_call);
    const struct hp_run_thread_row *row = thread_row(rank, trace->number);
    rank->threads[trace->number] =
        end_profile(rank, row->process, thread->profile, row->tid != row->pid);
    free(thread);
}

/* In profile mode, a process's short-lived threads have totals in common, and no row. */
static void add_pooled_threads(struct rank *rank)
{
    const struct hp_total_row *totals = rank->totals;
    size_t count = rank->row->totals.count;
    for (size_t first = first_total_of(rank, rank->row->threads.count), end = first; first < count;
         first = end) {
        while (end < count && by_thread(&totals[first], &totals[end]) == 0)
            end++;
        struct hp_thread_profile *profile =
            begin_profile(rank, totals[first].process, rank->row->profile_since);
        hp_thread_profile_add_totals(profile, totals + first, end - first);
        struct hp_thread_sums sums = end_profile(rank, totals[first].process, profile, true);
        hp_sum_table_deinit(&sums.blocked);
    }
}

/* ---- Ranks ---------------------------------------------------------------------------------- */

/* The first thread of the busiest process that counts; later processes win a tie. */
static uint32_t choose_main_thread(const struct rank *rank)
{
    uint32_t best = HP_NONE;
    uint64_t best_score = 0;
    for (uint32_t i = 0; i < rank->row->threads.count; i++) {
        const struct hp_run_thread_row *thread = thread_row(rank, i);
        const uint64_t *cpu_ns = hp_map_find(&rank->cpu_ns_by_process, thread->process);
        if (!cpu_ns)
            continue;
        uint64_t score = *cpu_ns * 2 + (thread->tid == thread->pid);
        if (best == HP_NONE || score > best_score ||
            (score == best_score && thread->process != thread_row(rank, best)->process)) {
            best = i;
            best_score = score;
        }
    }
    return best;
}

/* The call that the rank ended in, or else its last MPI call. */
static void find_last_call(struct rank *rank)
{
    const struct hp_run *run = rank->trace->run;
    struct rank_values *values = rank->values;
    values->last_node = HP_NONE;
    /* Totals do not say which call came last. */
    for (size_t i = 0; i < rank->row->threads.count && !rank->row->totals.count; i++) {
        if (rank->threads[i].last_call_end > values->extent.last_call_end) {
            values->extent.last_call_end = rank->threads[i].last_call_end;
            values->last_node = rank->threads[i].last_call_node;
        }
    }
    bool has_open_call = false;
    for (size_t i = 0; i < rank->row->open_calls.count; i++) {
        const struct hp_unfinished_row *call =
            &run->open_calls.items[rank->row->open_calls.first + i];
        uint32_t node = hp_node_of_path(rank->trace, call->path);
        if (hp_frame_is_call(hp_run_node_kind(run, node)) &&
            hp_thread_counts(run, rank->row, call->thread) &&
            (!has_open_call || call->thread == values->main_thread)) {
            has_open_call = true;
            values->last_node = node;
        }
    }
}

/* Totals have no pauses: threads seem to end early by that much. The rank's own end shows it,
 * unless that is the end of a wrapper script. */
static double life_of_main_thread(const struct rank *rank)
{
    const struct rank_values *values = rank->values;
    const struct hp_thread_sums *sums = &rank->threads[values->main_thread];
    uint64_t end = rank->row->state_ticks;
    if (!rank->row->totals.count || thread_row(rank, values->main_thread)->process != 0 ||
        end <= values->extent.end || sums->end <= sums->begin)
        return sums->life_ns;
    double rest_ns =
        sums->life_ns * (double)(end - values->extent.end) / (double)(sums->end - sums->begin);
    return sums->life_ns + (rest_ns > MAX_EXIT_NS ? rest_ns : 0);
}

static int by_begin(const void *left, const void *right)
{
    const struct hp_thread_sums *a = left, *b = right;
    return HP_COMPARE(a->begin, b->begin);
}

/* After pthread_exit, a process outlives its main thread. Each later moment is then taken from one
 * of the threads that were alive, and counts as recorded in the same share as that thread does. */
static void add_time_after_main_thread(struct rank *rank)
{
    struct rank_values *values = rank->values;
    const struct hp_thread_sums *main = &rank->threads[values->main_thread];
    uint64_t covered = main->end;
    double ns_per_tick =
        hp_clock_map_slope(hp_run_clock_map(rank->trace->run, rank->row->breakpoints),
                           (int64_t)main->begin, (int64_t)values->extent.end);
    double usual_ticks = fmin(MAX_EXIT_NS / ns_per_tick, (double)(covered - main->begin));
    if ((double)values->extent.end <= (double)covered + usual_ticks)
        return;
    HP_ARRAY(struct hp_thread_sums) later = {0};
    for (size_t i = 0; i < rank->row->threads.count; i++)
        if (thread_row(rank, i)->process == thread_row(rank, values->main_thread)->process &&
            rank->threads[i].end > covered)
            *HP_PUSH(later) = rank->threads[i];
    hp_sort(later.items, later.count, sizeof *later.items, by_begin);
    for (size_t i = 0; i < later.count; i++) {
        const struct hp_thread_sums *sums = &later.items[i];
        uint64_t life = hp_time_filter_overlap(rank->filter, sums->begin, sums->end);
        if (sums->end <= covered || !life)
            continue;
        uint64_t added =
            hp_time_filter_overlap(rank->filter, HP_MAX(covered, sums->begin), sums->end);
        double share = (double)added / (double)life;
        values->wall_ns += share * recorded_ns(sums);
        values->paused_ns += share * fmax(sums->life_ns - recorded_ns(sums), 0);
        covered = sums->end;
    }
    free(later.items);
}

static void find_extent(struct rank *rank)
{
    struct hp_rank_extent *extent = &rank->values->extent;
    extent->begin = HP_NEVER;
    for (uint32_t i = 0; i < rank->row->threads.count; i++) {
        if (!hp_thread_counts(rank->trace->run, rank->row, i))
            continue;
        rank->values->thread_count++;
        extent->begin = HP_MIN(extent->begin, rank->threads[i].begin);
        extent->end = HP_MAX(extent->end, rank->threads[i].end);
    }
    if (!rank->values->thread_count)
        extent->begin = extent->end = rank->row->state_ticks;
    if (!rank->row->closed)
        extent->end = HP_MAX(extent->end, rank->row->state_ticks);
}

static void measure_wall_time(struct rank *rank)
{
    struct rank_values *values = rank->values;
    const struct hp_thread_sums *main = &rank->threads[values->main_thread];
    values->wall_ns = recorded_ns(main);
    values->paused_ns = fmax(life_of_main_thread(rank) - values->wall_ns, 0);
    add_time_after_main_thread(rank);
    if (!main->has_operations)
        add_time_off_cpu(rank, main);
}

static double utilisation_of(const struct hp_thread_sums *sums)
{
    return sums->life_ns > 0 ? sums->cpu_ns / sums->life_ns : 0;
}

static void compare_threads(struct rank *rank)
{
    struct rank_values *values = rank->values;
    double cpu_ns = 0, weighted = 0;
    for (size_t i = 0; i < rank->row->threads.count; i++) {
        double ns = i == values->main_thread ? 0 : rank->threads[i].cpu_ns;
        values->other_threads_ns += ns;
        values->busiest_thread_ns = fmax(values->busiest_thread_ns, ns);
        cpu_ns += rank->threads[i].cpu_ns;
        weighted += rank->threads[i].cpu_ns * utilisation_of(&rank->threads[i]);
    }
    struct hp_radix edges = {0};
    for (size_t i = 0; i < rank->row->threads.count && values->other_threads_ns > 0; i++) {
        const struct hp_thread_sums *sums = &rank->threads[i];
        if (utilisation_of(sums) * cpu_ns <= MIN_UTILISATION * weighted)
            continue;
        *HP_PUSH(edges.all) = (struct hp_keyed){.key = (int64_t)sums->begin, .number = 1};
        *HP_PUSH(edges.all) = (struct hp_keyed){.key = (int64_t)sums->end, .number = 0};
    }
    hp_radix_sort(&edges);
    for (uint32_t i = 0, alive = 0; i < edges.all.count; i++) {
        alive = edges.all.items[i].number ? alive + 1 : alive - 1;
        values->concurrent_threads = HP_MAX(values->concurrent_threads, alive);
    }
    hp_radix_deinit(&edges);
}

static void find_work_of_other_processes(struct rank *rank)
{
    const struct hp_run *run = rank->trace->run;
    struct rank_values *values = rank->values;
    struct hp_sum_table functions = {0};
    for (size_t i = 0; i < rank->discarded.nodes.list.count; i++) {
        const struct hp_profile_sum *sum = &rank->discarded.nodes.list.items[i];
        if (hp_run_node_kind(run, (uint32_t)sum->key) != HP_FRAME_CODE)
            continue;
        uint32_t function = run->nodes.items[sum->key].function;
        double ns = hp_sum_table_at(&functions, function)->ns += sum->ns;
        if (ns > values->other_function_ns) {
            values->other_function_ns = ns;
            values->other_function = function;
        }
    }
    hp_sum_table_deinit(&functions);
}

static void *begin_rank(void *state, const struct hp_rank_trace *trace)
{
    struct analysis *analysis = state;
    struct rank_result *result = &analysis->ranks[trace->index];
    if (!result->is_wanted)
        return NULL;
    const struct hp_rank_row *row = trace->row;
    struct rank *rank = hp_alloc(1, sizeof *rank);
    *rank = (struct rank){.trace = trace,
                          .row = row,
                          .filter = analysis->scan->ranks[trace->index].filter,
                          .accumulator = &result->accumulator,
                          .values = &result->values,
                          .threads = hp_alloc(row->threads.count, sizeof *rank->threads),
                          .totals = hp_alloc(row->totals.count, sizeof *rank->totals)};
    for (size_t i = 0; i < row->totals.count; i++)
        rank->totals[i] = trace->run->totals.items[row->totals.first + i];
    hp_sort(rank->totals, row->totals.count, sizeof *rank->totals, by_thread);
    result->values.extent.first_collective_end = HP_NEVER;
    return rank;
}

static void end_rank(void *rank_state)
{
    struct rank *rank = rank_state;
    struct rank_values *values = rank->values;
    add_pooled_threads(rank);
    hp_accumulate_gaps(rank->accumulator, rank->trace, &rank->short_threads);
    hp_gaps_deinit(&rank->short_threads);
    find_extent(rank);
    values->main_thread =
        rank->row->main_thread == HP_NONE ? choose_main_thread(rank) : rank->row->main_thread;
    if (values->main_thread != HP_NONE)
        measure_wall_time(rank);
    compare_threads(rank);
    find_last_call(rank);
    find_work_of_other_processes(rank);
    hp_accumulator_finish(rank->accumulator);

    hp_accumulator_deinit(&rank->discarded);
    hp_map_deinit(&rank->cpu_ns_by_process);
    for (size_t i = 0; i < rank->row->threads.count; i++)
        hp_sum_table_deinit(&rank->threads[i].blocked);
    free(rank->threads);
    free(rank->totals);
    free(rank);
}

/* ---- The run -------------------------------------------------------------------------------- */

/* Messages count where they were sent, so the ranks that send to a chosen one are read too. */
static void *begin(struct hp_scan *scan)
{
    const struct hp_run *run = scan->run;
    if (hp_scan_is_migration(scan))
        return NULL; /* every release has stored this profile */
    struct analysis *analysis = hp_alloc(1, sizeof *analysis);
    analysis->scan = scan;
    analysis->ranks = hp_alloc(run->ranks.count, sizeof *analysis->ranks);
    for (size_t i = 0; i < run->ranks.count; i++)
        analysis->ranks[i].is_wanted = scan->ranks[i].chosen;
    for (size_t i = 0; i < run->pairs.count; i++) {
        uint32_t sender = hp_run_find_rank(run, run->pairs.items[i].src);
        uint32_t receiver = hp_run_find_rank(run, run->pairs.items[i].dst);
        if (sender != HP_NONE && receiver != HP_NONE && scan->ranks[receiver].chosen)
            analysis->ranks[sender].is_wanted = true;
    }
    return analysis;
}

static int by_ends(const void *left, const void *right)
{
    const struct hp_pair *a = left, *b = right;
    return a->src != b->src ? HP_COMPARE(a->src, b->src) : HP_COMPARE(a->dst, b->dst);
}

/* Unites the new rows of each pair, and keeps the outcome of matching from the `old` run. */
static void unite_pairs(struct hp_run *run, const struct hp_run *old)
{
    struct hp_pair *pairs = run->pairs.items;
    size_t kept = 0;
    hp_sort(pairs, run->pairs.count, sizeof *pairs, by_ends);
    for (size_t i = 0; i < run->pairs.count; i++) {
        struct hp_pair pair = pairs[i];
        if (!kept || by_ends(&pairs[kept - 1], &pair) != 0) {
            uint32_t earlier = hp_run_find_pair(old, pair.src, pair.dst);
            pairs[kept] = earlier == HP_NONE ? pair : old->pairs.items[earlier];
            pairs[kept].messages = pairs[kept].bytes = 0;
            kept++;
        }
        pairs[kept - 1].messages += pair.messages;
        pairs[kept - 1].bytes += pair.bytes;
    }
    run->pairs.count = kept;
}

static void store_profiles(struct hp_run *run, struct rank_result *results)
{
    struct hp_run old = {.pairs = run->pairs};
    run->pairs.items = NULL;
    run->pairs.count = run->pairs.capacity = 0;
    run->profile.count = run->object_profile.count = run->sizes.count = run->accesses.count = 0;
    run->pauses.count = run->other_processes.count = run->thread_cpu.count = 0;
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct rank_values *values = &results[i].values;
        run->ranks.items[i].wall_ns = hp_time_round(values->wall_ns);
        HP_PUSH(run->pauses)->ns = hp_time_round(values->paused_ns);
        if (values->other_threads_ns > 0)
            *HP_PUSH(run->thread_cpu) =
                (struct hp_thread_cpu_row){.others_ns = hp_time_round(values->other_threads_ns),
                                           .busiest_ns = hp_time_round(values->busiest_thread_ns),
                                           .concurrent = values->concurrent_threads,
                                           .rank = run->ranks.items[i].rank};
        if (values->extent.other_cpu_ns > 0)
            *HP_PUSH(run->other_processes) = (struct hp_other_processes_row){
                .cpu_ns = hp_time_round(values->extent.other_cpu_ns),
                .function_ns = hp_time_round(values->other_function_ns),
                .rank = run->ranks.items[i].rank,
                .function = values->other_function_ns > 0 ? values->other_function : HP_NONE};
        hp_accumulator_store(&results[i].accumulator, values->blocked_ns, run,
                             &run->ranks.items[i]);
        hp_accumulator_deinit(&results[i].accumulator);
    }
    unite_pairs(run, &old);
    free(old.pairs.items);
}

static void describe_ranks(struct hp_scan *scan, const struct rank_result *results)
{
    for (size_t i = 0; i < scan->run->ranks.count; i++) {
        struct hp_rank_row *row = &scan->run->ranks.items[i];
        const struct rank_values *values = &results[i].values;
        scan->ranks[i].extent = values->extent;
        row->main_thread = values->main_thread;
        row->thread_count = values->thread_count;
        row->last_node = values->last_node;
        row->damaged |= values->is_damaged;
        row->complete = row->ending == HP_ENDING_EXIT && row->mpi_phase != HP_MPI_STARTED &&
                        row->closed && !row->damaged;
    }
}

static void note_what_the_filter_lacks(struct hp_scan *scan, const struct rank_result *results)
{
    struct hp_run *run = scan->run;
    struct hp_rank_set with_totals = {0}, damaged = {0};
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *row = &run->ranks.items[i];
        if (results[i].values.totals_left_out && scan->ranks[i].chosen)
            hp_rank_set_add(&with_totals, row->rank, row->rank);
        if (results[i].values.is_damaged && !row->damaged)
            hp_rank_set_add(&damaged, row->rank, row->rank);
    }
    hp_run_note_ranks(run, &with_totals,
                      "totals cannot be cut to a span of time, so what they cover is left out.");
    hp_run_note_ranks(run, &damaged,
                      "some events in the merged file are damaged, and are left out.");
    if (run->pairs.count)
        hp_run_note(run, "Matched, unmatched and reversed messages are counted over the whole run, "
                         "for the pairs that communicate in this span.");
}

static int publish(void *state, struct hp_error *err)
{
    (void)err;
    struct analysis *analysis = state;
    struct hp_scan *scan = analysis->scan;
    size_t ranks = scan->run->ranks.count;
    hp_gather_items(analysis->ranks, ranks, sizeof *analysis->ranks, result_parts);
    if (hp_is_root()) {
        store_profiles(scan->run, analysis->ranks);
        if (scan->is_merge)
            describe_ranks(scan, analysis->ranks);
        else
            note_what_the_filter_lacks(scan, analysis->ranks);
    }
    hp_free_items(analysis->ranks, ranks, sizeof *analysis->ranks, result_parts);
    free(analysis);
    return 0;
}

const struct hp_analysis hp_profile_analysis = {
    .name = "profile",
    .begin = begin,
    .begin_rank = begin_rank,
    .begin_thread = begin_thread,
    .batch = take_batch,
    .end_thread = end_thread,
    .end_rank = end_rank,
    .publish = publish,
};
