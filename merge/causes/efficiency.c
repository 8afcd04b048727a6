/* Each rank's useful time, and when it would end on a perfect network: the inputs of the POP
 * metrics. */
#include "merge/causes/state.h"

#include <stdlib.h>

/* At the start of the analysed interval every ideal time is 0. For a thread other than the main
 * one, the time before its start counts as work. */
static int64_t initial_lag(const struct hp_causes *causes, uint32_t thread, int64_t excluded_ns)
{
    int64_t zero_ns = causes->begin_ns;
    if (hp_is_main_thread(causes, thread)) {
        int64_t start_ns =
            hp_thread_time(causes, thread, causes->run->thread_extents.items[thread].begin);
        zero_ns = HP_MAX(zero_ns, start_ns);
    }
    return excluded_ns - zero_ns;
}

void hp_replay_on_ideal_network(struct hp_causes *causes, const int64_t *excluded_before_ns)
{
    const struct hp_run *run = causes->run;
    struct hp_replay_thread *threads = hp_alloc(run->threads.count, sizeof *threads);
    for (uint32_t i = 0; i < run->threads.count; i++)
        if (run->thread_extents.items[i].has_operations && causes->rank_of_thread[i] != HP_NONE)
            threads[i] = (struct hp_replay_thread){
                .is_replayed = true, .lag_ns = initial_lag(causes, i, excluded_before_ns[i])};
    causes->ideal = (struct hp_replay){.trace = causes->scan->trace,
                                       .begin_ns = causes->begin_ns,
                                       .end_ns = causes->common_end_ns,
                                       .threads = threads};
    hp_replay_run(&causes->ideal);
    if (causes->ideal.is_damaged)
        causes->is_damaged = true;
}

static const struct hp_thread_times *representative_of(const struct hp_causes *causes, size_t rank)
{
    const struct hp_rank_causes *results = &causes->ranks[rank];
    for (size_t i = 0; i < results->threads.count; i++)
        if (results->threads.items[i].thread == causes->representatives[rank])
            return &results->threads.items[i];
    return NULL;
}

static const struct hp_thread_extent_row *extent_of(const struct hp_causes *causes,
                                                    const struct hp_thread_times *times)
{
    return &causes->run->thread_extents.items[times->thread];
}

/* A thread that still waits at the end gets no further than its partner does. */
static void close_open_waits(struct hp_causes *causes)
{
    int64_t *kept_ns = hp_alloc(causes->run->threads.count, sizeof *kept_ns);
    for (size_t rank = 0; rank < causes->run->ranks.count; rank++) {
        const struct hp_rank_causes *results = &causes->ranks[rank];
        for (size_t i = 0; i < results->threads.count; i++)
            kept_ns[results->threads.items[i].thread] = results->threads.items[i].kept_ns;
    }
    for (size_t i = 0; i < causes->ideal.open_waits.count; i++) {
        struct hp_open_wait wait = causes->ideal.open_waits.items[i];
        int64_t lag_ns = causes->ideal.threads[wait.partner].lag_ns + kept_ns[wait.partner] -
                         kept_ns[wait.thread];
        causes->ideal.threads[wait.thread].lag_ns =
            hp_time_clamp(HP_MAX(causes->ideal.threads[wait.thread].lag_ns, lag_ns));
    }
    free(kept_ns);
}

/* While the representative thread is idle, the rank is what its other communicating threads are: in
 * MPI for their share of the time. The replay keeps as much of that as it keeps of theirs. */
static struct hp_replay_row measure_rank(const struct hp_causes *causes, size_t rank,
                                         int64_t end_ns)
{
    const struct hp_rank_causes *results = &causes->ranks[rank];
    const struct hp_thread_times *representative = representative_of(causes, rank);
    double active_ns = 0, mpi_ns = 0, remaining_wait_ns = 0;
    for (size_t i = 0; i < results->threads.count; i++) {
        const struct hp_thread_times *other = &results->threads.items[i];
        if (other == representative || !extent_of(causes, other)->communicates ||
            causes->is_helper[other->thread])
            continue;
        int64_t life_ns = HP_MIN(other->end_ns, end_ns) - other->begin_ns;
        active_ns += (double)HP_MAX(life_ns - other->idle_ns - other->unrecorded_ns, other->mpi_ns);
        mpi_ns += (double)other->mpi_ns;
        remaining_wait_ns +=
            (double)HP_MIN(causes->ideal.threads[other->thread].lag_ns, other->mpi_ns);
    }
    double idle_in_mpi_ns =
        mpi_ns > 0 ? mpi_ns * HP_MIN((double)representative->idle_ns / active_ns, 1) : 0;
    double saved_ns = mpi_ns > 0 ? idle_in_mpi_ns * (1 - remaining_wait_ns / mpi_ns) : 0;
    int64_t useful_ns = HP_MIN(representative->end_ns, end_ns) - causes->begin_ns -
                        representative->mpi_ns - representative->unrecorded_ns;
    return (struct hp_replay_row){.useful_ns = useful_ns - hp_time_round(idle_in_mpi_ns),
                                  .ideal_ns = representative->kept_ns +
                                              causes->ideal.threads[representative->thread].lag_ns -
                                              hp_time_round(saved_ns),
                                  .rank = causes->run->ranks.items[rank].rank};
}

/* The time in which no rank was recorded. A rank that is inside a call when recording stops goes on
 * to the end of that, which the others have nothing to set against. */
static int64_t common_pauses(const struct hp_causes *causes, int64_t end_ns)
{
    int64_t shortest_ns = INT64_MAX, longest_ns = 0;
    for (size_t rank = 0; rank < causes->run->ranks.count; rank++) {
        const struct hp_thread_times *representative = representative_of(causes, rank);
        if (!representative)
            continue;
        int64_t paused_ns = representative->unrecorded_ns;
        if (extent_of(causes, representative)->ends_paused)
            paused_ns += HP_MAX(end_ns - representative->end_ns, 0);
        shortest_ns = HP_MIN(shortest_ns, paused_ns + representative->overhang_ns);
        longest_ns = HP_MAX(longest_ns, paused_ns);
    }
    return shortest_ns == INT64_MAX ? shortest_ns : HP_MIN(shortest_ns, longest_ns);
}

static bool has_several_communicating_threads(const struct hp_causes *causes, size_t rank)
{
    const struct hp_run *run = causes->run;
    struct hp_row_range threads = run->ranks.items[rank].threads;
    size_t count = 0;
    for (size_t i = threads.first; i < threads.first + threads.count; i++)
        count += run->thread_extents.items[i].communicates && !causes->is_helper[i];
    return count > 1;
}

void hp_measure_efficiency(struct hp_causes *causes)
{
    struct hp_run *run = causes->run;
    struct hp_wait_scope_row *scope = &causes->scope;
    close_open_waits(causes);
    int64_t end_ns = HP_MIN(causes->end_ns, causes->common_end_ns);
    int64_t paused_ns = common_pauses(causes, end_ns);
    scope->elapsed_ns = HP_MAX(HP_MAX(end_ns - causes->begin_ns, 0) - paused_ns, 0);
    for (size_t rank = 0; rank < run->ranks.count; rank++) {
        if (!representative_of(causes, rank))
            continue;
        scope->threaded += has_several_communicating_threads(causes, rank);
        struct hp_replay_row row = measure_rank(causes, rank, end_ns);
        row.useful_ns = HP_MIN(HP_MAX(row.useful_ns, 0), scope->elapsed_ns);
        row.ideal_ns = HP_MIN(HP_MAX(row.ideal_ns, row.useful_ns), scope->elapsed_ns);
        *HP_PUSH(run->wait_results.replays) = row;
    }
}
