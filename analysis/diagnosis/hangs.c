/* Tells a crash from a hang, and both from a run that was stopped or still runs.
 *
 * A crash comes first, since it leaves the other ranks waiting. Of several, the earliest is the
 * cause. A cycle of blocking calls that has lasted is a hang. Any other wait is one only if it is
 * long for this run (see unusual_wait_ns), and the rank that could end it does not compute. Nothing
 * tells a long computation from an endless one, so that wait is only described. */
#include "analysis/diagnosis/hangs.h"

#include "analysis/diagnosis/wait_graph.h"
#include "analysis/profile/call_statistics.h"
#include "analysis/profile/rank_list.h"
#include "analysis/system/endings.h"
#include "analysis/system/usage.h"
#include "analysis/text/format.h"
#include "merge/match/roles.h"
#include "merge/symbols/system.h"
#include "merge/trace/trace.h"
#include "runtime/base/clock.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* A launcher's signals reach all ranks within this time. */
static const int64_t TOGETHER_NS = 500 * HP_MILLISECOND;

/* No shorter wait is unusual, and the run's length alone never asks for a longer one. */
static const int64_t MIN_UNUSUAL_NS = 2 * HP_SECOND, MAX_FOR_LENGTH_NS = 600 * HP_SECOND;

enum {
    TIMES_USUAL_WAIT = 4,
    PARTS_OF_RUN = 10,
    MAX_WAKE_UP_NS = 5000000,
    MIN_AWAKE_PART = 10,        /* of a wait, for which a rank that works is not asleep */
    SHELL_SIGNAL_STATUS = 128,  /* plus the signal: how a handler of it commonly exits */
    LOST_LAUNCHER_STATUS = 195, /* with which Open MPI ends a rank whose mpirun has been killed */
};

struct evidence {
    const struct hp_call_tree *tree;
    const struct hp_query *query;
    struct hp_last_states states;
    struct hp_wait_chains chains;
    int64_t end_ns; /* of the rank that was recorded longest */
    bool is_running;
    /* By rank: the share of its time in which its main thread did not wait for a core. */
    double *core_shares;
    struct hp_row_range *thread_uses; /* by rank: from the first to the last of its rows */
};

static double *find_core_shares(const struct hp_query *query)
{
    double *shares = hp_alloc(query->run.ranks.count, sizeof *shares);
    struct hp_usage usage;
    hp_usage_init(&usage, query);
    for (size_t r = 0; r < query->run.ranks.count; r++) {
        const struct hp_rank_row *rank = &query->run.ranks.items[r];
        const struct hp_thread_use *use =
            hp_usage_find_thread(&usage, rank->rank, rank->main_thread);
        bool is_known = use && use->sum.runnable_ns >= 0 && use->sum.runnable_ns < rank->wall_ns;
        shares[r] = is_known ? 1 - (double)use->sum.runnable_ns / (double)rank->wall_ns : 1;
    }
    hp_usage_deinit(&usage);
    return shares;
}

static struct hp_row_range *find_thread_uses(const struct hp_query *query)
{
    struct hp_row_range *ranges = hp_alloc(query->run.ranks.count, sizeof *ranges);
    const struct hp_rows *table = &query->run.collector_rows[HP_THREAD_USE_TABLE];
    const struct hp_thread_use_row *rows = table->items;
    for (size_t i = 0; i < table->count; i++) {
        uint32_t r = hp_run_find_rank(&query->run, rows[i].head.rank);
        if (r == HP_NONE)
            continue;
        if (!ranges[r].count)
            ranges[r].first = i;
        ranges[r].count = i + 1 - ranges[r].first;
    }
    return ranges;
}

/* Where a signal caught a rank in the C library, as in abort, the program's call of that says more.
 */
static uint32_t own_node(const struct hp_query *query, const struct hp_last_state *state)
{
    if (state->activity != HP_IN_CODE ||
        !hp_module_is_system(hp_function_module(query, hp_node_function(query, state->node))))
        return state->node;
    uint32_t caller = hp_node_own_caller(query, state->node);
    return caller == HP_NONE ? state->node : caller;
}

/* Sets the node from the first of the outcome's ranks whose place is known, and returns its state;
 * failing that any state of those ranks, or NULL. */
static const struct hp_last_state *locate(struct hp_outcome *outcome,
                                          const struct evidence *evidence)
{
    const struct hp_last_state *best = NULL;
    for (size_t i = 0; i < evidence->states.all.count; i++) {
        const struct hp_last_state *state = &evidence->states.all.items[i];
        if (!hp_rank_set_has(&outcome->ranks, state->rank->rank))
            continue;
        bool is_placed = state->activity != HP_OUTSIDE_MPI && state->node != HP_NONE;
        if (is_placed &&
            (!best || outcome->node == HP_NONE || state->rank->rank < best->rank->rank)) {
            outcome->node = own_node(evidence->query, state);
            best = state;
        } else if (!best) {
            best = state;
        }
    }
    return best;
}

static void add_place(struct hp_strbuf *buffer, const struct evidence *evidence,
                      const struct hp_last_state *state)
{
    if (!state || state->node == HP_NONE)
        return;
    hp_strbuf_add(buffer, state->activity == HP_OUTSIDE_MPI ? " after " : " in ");
    struct hp_site site = hp_site_of_node(evidence->query, own_node(evidence->query, state));
    hp_strbuf_add_owned(buffer, hp_site_describe(&site, evidence->tree));
}

/* For how long the rank's threads ran, or wanted a core, in the last `ns` of the run. Those of
 * libraries do not count, nor does the `waiter` if there is one. OpenMP's workers spin while they
 * wait, and count only if asked for. */
static double awake_ns(const struct evidence *evidence, const struct hp_rank_row *rank, int64_t ns,
                       uint32_t waiter, bool with_openmp)
{
    const struct hp_query *query = evidence->query;
    const struct hp_thread_use_row *rows = query->run.collector_rows[HP_THREAD_USE_TABLE].items;
    const struct hp_final_polls_row *polls = hp_final_polls_of(query, rank);
    struct hp_row_range own = evidence->thread_uses[rank - query->run.ranks.items];
    double sum_ns = 0;
    for (size_t i = own.first; i < own.first + own.count; i++) {
        const struct hp_thread_use_row *row = &rows[i];
        bool waits = row->head.thread == waiter ||
                     (polls && polls->thread == row->head.thread && polls->length_ns >= ns);
        for (size_t j = 0; waiter != HP_NONE && j < rank->open_calls.count; j++) {
            const struct hp_unfinished_row *call = &hp_open_calls_of(query, rank)[j];
            waits |= call->thread == row->head.thread && call->duration_ns >= ns;
        }
        if (row->head.rank != rank->rank || waits || row->role == HP_THREAD_LIBRARY ||
            (row->role == HP_THREAD_OPENMP && !with_openmp))
            continue;
        int64_t inside_ns =
            hp_overlap(row->head.begin, row->head.end, evidence->end_ns - ns, evidence->end_ns);
        if (inside_ns)
            sum_ns += (double)(hp_thread_running_ns(row) + HP_MAX(row->runnable_ns, 0)) *
                      (double)inside_ns / (double)(row->head.end - row->head.begin);
    }
    return sum_ns;
}

/* How long the rank has done nothing but wait in this state; 0 if it does not wait. */
static int64_t stalled_ns(const struct evidence *evidence, const struct hp_last_state *state)
{
    const struct hp_query *query = evidence->query;
    const struct hp_rank_row *rank = state->rank;
    bool is_in_call = state->activity == HP_IN_CALL;
    if ((!is_in_call && state->activity != HP_POLLING) ||
        hp_node_kind(query, state->node) != HP_FRAME_MPI ||
        hp_record_breaks_off(rank, evidence->end_ns))
        return 0;
    const struct hp_final_polls_row *polls = hp_final_polls_of(query, rank);
    bool is_of_main_thread = !is_in_call && polls && polls->thread == rank->main_thread;
    int64_t ns = state->duration_ns;
    if (!is_in_call && hp_rank_has_totals(rank)) /* the age of the latest request must do */
        ns = state->operation_count ? state->operations[state->operation_count - 1].duration_ns : 0;
    else if (!is_in_call)
        ns = polls ? HP_MIN(polls->length_ns, polls->quiet_ns) : 0;
    else if (rank->since_call_ns != HP_UNKNOWN)
        ns = HP_MIN(ns, hp_since_progress_ns(query, rank));
    for (size_t i = 0; i < rank->open_calls.count && is_in_call; i++)
        is_of_main_thread |= hp_open_calls_of(query, rank)[i].node == state->node &&
                             hp_open_calls_of(query, rank)[i].thread == rank->main_thread;
    /* A main thread may wait for messages while other threads compute. */
    if (is_of_main_thread)
        return awake_ns(evidence, rank, ns / 2, rank->main_thread, !is_in_call) * MIN_AWAKE_PART >
                       (double)ns / 2
                   ? 0
                   : ns;
    /* So may the main thread, between polls that were only counted, or beside a helper. */
    double core_share = evidence->core_shares[rank - query->run.ranks.items];
    int64_t needed_ns = rank->wall_ns - ns / 2;
    return (double)rank->compute_ns > core_share * (double)needed_ns ? 0 : ns;
}

/* ---- Crashes -------------------------------------------------------------------------------- */

static bool exited_on_request(const struct hp_rank_row *rank)
{
    return rank->code == SHELL_SIGNAL_STATUS + SIGTERM ||
           rank->code == SHELL_SIGNAL_STATUS + SIGINT ||
           (rank->code == LOST_LAUNCHER_STATUS && rank->mpi_phase == HP_MPI_STARTED);
}

/* A signal that launchers and batch systems send to end a job, or to warn of that. */
static bool was_told_to_stop(const struct hp_rank_row *rank)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU};
    for (size_t i = 0; i < HP_COUNT_OF(signals); i++)
        if (rank->ending == HP_ENDING_SIGNAL && rank->code == signals[i])
            return true;
    return rank->ending == HP_ENDING_EXIT && exited_on_request(rank);
}

static bool was_killed(const struct hp_rank_row *rank)
{
    return rank->ending == HP_ENDING_KILLED ||
           (rank->ending == HP_ENDING_SIGNAL && rank->code == SIGKILL);
}

/* What tells a rank's own failure from the end of the whole job. */
struct endings {
    int64_t first_stop_ns; /* when the first rank was told to stop, or INT64_MAX */
    bool some_went_on;     /* some rank did not exit by itself */
    bool some_not_killed;
    struct hp_rank_set stalled; /* had long been waiting in a call */
};

static bool has_failed(const struct hp_rank_row *rank, const struct endings *endings,
                       const struct evidence *evidence)
{
    if (hp_rank_crashed(rank))
        return rank->end_ns - TOGETHER_NS <= endings->first_stop_ns;
    if (rank->ending == HP_ENDING_UNKNOWN || was_told_to_stop(rank) ||
        rank->end_ns > endings->first_stop_ns)
        return false;
    bool was_outlived = rank->end_ns < evidence->end_ns - TOGETHER_NS;
    if (was_killed(rank))
        return was_outlived && endings->some_not_killed;
    if (rank->ending == HP_ENDING_SIGNAL)
        return true;
    if (hp_rank_set_has(&endings->stalled, rank->rank)) /* the MPI library gave up on another */
        return false;
    /* Without MPI, only the status tells an error. */
    if (rank->mpi_phase != HP_MPI_STARTED)
        return rank->mpi_phase != HP_MPI_FINALIZED && rank->code && endings->some_went_on;
    return rank->code || endings->some_went_on;
}

static const struct hp_rank_row *find_failed(const struct evidence *evidence,
                                             struct hp_rank_set *ranks)
{
    struct endings endings = {.first_stop_ns = INT64_MAX};
    HP_FOR_EACH_RANK (rank, evidence->query) {
        if (was_told_to_stop(rank))
            endings.first_stop_ns = HP_MIN(endings.first_stop_ns, rank->end_ns);
        endings.some_went_on |= rank->ending != HP_ENDING_EXIT;
        endings.some_not_killed |= !was_killed(rank);
    }
    struct hp_rank_list stalled = {0};
    for (size_t i = 0; i < evidence->states.all.count; i++) {
        const struct hp_last_state *state = &evidence->states.all.items[i];
        if (state->activity == HP_IN_CALL && stalled_ns(evidence, state) >= HP_LASTING_NS)
            hp_rank_list_add(&stalled, state->rank->rank);
    }
    endings.stalled = hp_rank_list_take(&stalled);
    /* A peer's MPI library may notice a fault and exit before the fault's record is complete. */
    const struct hp_rank_row *first = NULL;
    int64_t first_ns = INT64_MAX;
    HP_FOR_EACH_RANK (rank, evidence->query) {
        int64_t ns = rank->end_ns - (hp_rank_crashed(rank) ? TOGETHER_NS : 0);
        if (has_failed(rank, &endings, evidence) && ns < first_ns) {
            first = rank;
            first_ns = ns;
        }
    }
    HP_FOR_EACH_RANK (rank, evidence->query)
        if (first && hp_ending_key(rank) == hp_ending_key(first) &&
            rank->end_ns - first->end_ns < TOGETHER_NS && has_failed(rank, &endings, evidence))
            hp_rank_set_add(ranks, rank->rank, rank->rank);
    hp_rank_set_deinit(&endings.stalled);
    return first;
}

static bool find_crash(struct hp_outcome *outcome, const struct evidence *evidence,
                       struct hp_strbuf *buffer)
{
    const struct hp_rank_row *first = find_failed(evidence, &outcome->ranks);
    if (!first)
        return false;
    outcome->kind = HP_OUTCOME_CRASH;
    hp_strbuf_begin_sentence(buffer, hp_format_ranks(&outcome->ranks).text);
    if (was_killed(first))
        hp_strbuf_add(buffer, " %s killed", hp_verb_for_ranks(&outcome->ranks, "was", "were"));
    else if (first->ending == HP_ENDING_EXIT)
        hp_strbuf_add(buffer, " exited with status %d%s", first->code,
                      first->mpi_phase == HP_MPI_STARTED ? " and without MPI_Finalize" : "");
    else if (first->ending == HP_ENDING_ABORT)
        hp_strbuf_add(buffer, " aborted with code %d", first->code);
    else
        hp_strbuf_add(buffer, " crashed with %s", hp_ending_text(first).text);
    add_place(buffer, evidence, locate(outcome, evidence));
    hp_strbuf_add(buffer, ", %s into the run.", hp_format_time((double)first->end_ns).text);
    if (was_killed(first))
        hp_strbuf_add(buffer, " Other ranks went on, so see whether memory ran out.");
    return true;
}

/* ---- Hangs ---------------------------------------------------------------------------------- */

/* The shortest wait that stands out from the `before_ns` of the run that preceded it: from the
 * longest wait that ended, from the mean time between MPI calls, and from the run's length, since
 * a long run may well pause for its first checkpoint. */
static int64_t unusual_wait_ns(const struct hp_query *query, int64_t before_ns)
{
    int64_t usual_ns = 0;
    for (size_t i = 0; i < query->run.wait_results.wait_sums.count; i++)
        usual_ns = HP_MAX(usual_ns, query->run.wait_results.wait_sums.items[i].longest_ns);
    double calls = 0;
    HP_FOR_EACH_RANK (rank, query)
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
            if (hp_node_kind(query, spent->node) == HP_FRAME_MPI)
                calls += (double)spent->calls / (double)query->run.ranks.count;
    usual_ns = HP_MAX(usual_ns, (int64_t)((double)before_ns / (calls + 1)));
    return HP_MAX(HP_MAX(MIN_UNUSUAL_NS, TIMES_USUAL_WAIT * HP_MIN(usual_ns, HP_TIME_LIMIT)),
                  HP_MIN(before_ns / PARTS_OF_RUN, MAX_FOR_LENGTH_NS));
}

static bool is_unusual(const struct evidence *evidence, int64_t ns)
{
    return ns >= unusual_wait_ns(evidence->query, HP_MAX(evidence->end_ns - ns, 0));
}

/* The stalls of some ranks, each of which counts with the longest of its threads. */
struct stalls {
    int64_t shortest_ns, longest_ns;
    const struct hp_last_state *longest;
    bool all_block; /* none polls */
};

static struct stalls stalls_of(const struct evidence *evidence, const struct hp_rank_set *ranks)
{
    const struct hp_query *query = evidence->query;
    struct stalls stalls = {.shortest_ns = INT64_MAX, .all_block = true};
    int64_t *by_rank = hp_alloc(query->run.ranks.count, sizeof *by_rank);
    for (size_t i = 0; i < evidence->states.all.count; i++) {
        const struct hp_last_state *state = &evidence->states.all.items[i];
        if (!hp_rank_set_has(ranks, state->rank->rank))
            continue;
        int64_t ns = stalled_ns(evidence, state),
                *own = &by_rank[state->rank - query->run.ranks.items];
        *own = HP_MAX(*own, ns);
        stalls.all_block &= state->activity != HP_POLLING;
        if (ns > stalls.longest_ns) {
            stalls.longest_ns = ns;
            stalls.longest = state;
        }
    }
    for (size_t r = 0; r < query->run.ranks.count; r++)
        if (hp_rank_set_has(ranks, query->run.ranks.items[r].rank))
            stalls.shortest_ns = HP_MIN(stalls.shortest_ns, by_rank[r]);
    free(by_rank);
    stalls.shortest_ns = HP_MIN(stalls.shortest_ns, stalls.longest_ns);
    return stalls;
}

static void begin_hang(struct hp_outcome *outcome, const struct evidence *evidence, int64_t ns,
                       struct hp_strbuf *buffer)
{
    outcome->kind = HP_OUTCOME_HANG;
    outcome->stalled_ns = ns;
    hp_strbuf_add(buffer,
                  evidence->is_running ? "The job is running, but has hung for %s: "
                                       : "The run hung for its last %s: ",
                  hp_format_time((double)ns).text);
}

static void copy_ranks(struct hp_rank_set *to, const struct hp_rank_set *from)
{
    for (size_t i = 0; i < from->count; i++)
        hp_rank_set_add(to, from->ranges[i].first, from->ranges[i].last);
}

/* Whether the rank has finished no MPI call for half of `ns`. One that has is serving others. */
static bool is_silent(const struct hp_query *query, const struct hp_rank_row *rank, int64_t ns)
{
    return rank->ending == HP_ENDING_EXIT || rank->since_call_ns == HP_UNKNOWN ||
           hp_since_progress_ns(query, rank) >= ns / 2;
}

/* The CPU time of the rank's children, if it was last seen waiting for one, as in system(). */
static int64_t awaited_children_ns(const struct hp_query *query, const struct hp_last_state *state)
{
    if (state->node == HP_NONE || fnmatch("*(_)@(wait?(3|4|pid|id)|system|pclose)",
                                          hp_node_name(query, state->node), FNM_EXTMATCH))
        return 0;
    for (size_t i = 0; i < query->run.other_processes.count; i++)
        if (query->run.other_processes.items[i].rank == state->rank->rank)
            return query->run.other_processes.items[i].cpu_ns;
    return 0;
}

/* Whether each of the ranks kept running, or wanted a core, in the second half of the last `ns`. */
static bool all_compute(const struct evidence *evidence, const struct hp_rank_set *ranks,
                        int64_t ns)
{
    const struct hp_query *query = evidence->query;
    double *children_ns = hp_alloc(query->run.ranks.count, sizeof *children_ns);
    for (size_t i = 0; i < evidence->states.all.count; i++) {
        const struct hp_last_state *state = &evidence->states.all.items[i];
        children_ns[state->rank - query->run.ranks.items] +=
            (double)awaited_children_ns(query, state);
    }
    size_t computing = 0;
    for (size_t r = 0; r < query->run.ranks.count; r++) {
        const struct hp_rank_row *rank = &query->run.ranks.items[r];
        if (hp_rank_set_has(ranks, rank->rank))
            computing += (children_ns[r] + awake_ns(evidence, rank, ns / 2, HP_NONE, false)) *
                             MIN_AWAKE_PART >
                         (double)ns / 2;
    }
    free(children_ns);
    return computing && computing == hp_rank_set_size(ranks);
}

/* For the outcome's ranks, which it then forgets, as they are not to blame for anything. */
static void describe_computation(struct hp_outcome *outcome, const struct evidence *evidence,
                                 const struct hp_rank_set *waiting, int64_t ns,
                                 struct hp_strbuf *buffer)
{
    hp_strbuf_add(buffer, "For the last %s, %s waited while %s computed",
                  hp_format_time((double)ns).text, hp_format_ranks(waiting).text,
                  hp_format_ranks(&outcome->ranks).text);
    const struct hp_last_state *state = locate(outcome, evidence);
    if (state && state->node != HP_NONE) {
        hp_strbuf_add(buffer, ", last seen");
        add_place(buffer, evidence, state);
    }
    hp_strbuf_add(buffer, ": a long computation, or an endless loop.");
    hp_rank_set_deinit(&outcome->ranks);
    *outcome = (struct hp_outcome){.node = HP_NONE, .stalled_ns = HP_UNKNOWN};
}

/* This and the next two return whether they have explained the wait, as a hang or not. */
static bool find_absent_ranks(struct hp_outcome *outcome, const struct evidence *evidence,
                              struct hp_strbuf *buffer)
{
    const struct hp_query *query = evidence->query;
    const struct hp_wait_chains *chains = &evidence->chains;
    struct stalls stalls = stalls_of(evidence, &chains->waiting);
    if (!is_unusual(evidence, stalls.longest_ns))
        return false;
    for (size_t i = 0; i < chains->awaited.count; i++) {
        for (int64_t r = chains->awaited.ranges[i].first; r <= chains->awaited.ranges[i].last;
             r++) {
            uint32_t index = hp_run_find_rank(&query->run, (int32_t)r);
            if (index == HP_NONE ||
                is_silent(query, &query->run.ranks.items[index], stalls.longest_ns) ||
                hp_record_breaks_off(&query->run.ranks.items[index], evidence->end_ns))
                hp_rank_set_add(&outcome->ranks, (int32_t)r, (int32_t)r);
        }
    }
    if (!outcome->ranks.count)
        return false;
    if (all_compute(evidence, &outcome->ranks, stalls.longest_ns)) {
        describe_computation(outcome, evidence, &chains->waiting, stalls.longest_ns, buffer);
        return true;
    }
    begin_hang(outcome, evidence, stalls.longest_ns, buffer);
    hp_strbuf_add(buffer, "rank %d waits", stalls.longest->rank->rank);
    add_place(buffer, evidence, stalls.longest);
    if (hp_rank_set_size(&chains->waiting) > 1)
        hp_strbuf_add(buffer, ", and with it %s,",
                      hp_format_count(hp_rank_set_size(&chains->waiting) - 1, "other rank").text);
    hp_strbuf_add(buffer, " for %s.", hp_format_ranks(&outcome->ranks).text);
    const struct hp_last_state *state = locate(outcome, evidence);
    if (state && state->activity == HP_FINISHED) {
        hp_strbuf_add(buffer, " Rank %d has finished.", state->rank->rank);
    } else if (state && state->node != HP_NONE) {
        hp_strbuf_add(buffer, " Rank %d was last seen%s", state->rank->rank,
                      state->activity == HP_OUTSIDE_MPI ? " outside MPI," : "");
        add_place(buffer, evidence, state);
        hp_strbuf_add(buffer, ".");
    }
    return true;
}

/* Those of the `stalled` ranks that do not merely wait for another of them; failing that, all. */
static void find_ends_of_chains(struct hp_rank_set *ends, const struct evidence *evidence,
                                const struct hp_rank_set *stalled)
{
    HP_FOR_EACH_RANK (rank, evidence->query)
        if (hp_rank_set_has(stalled, rank->rank) &&
            !hp_rank_set_has(&evidence->chains.waiting, rank->rank))
            hp_rank_set_add(ends, rank->rank, rank->rank);
    if (!ends->count)
        copy_ranks(ends, stalled);
}

/* Probes, receives from any source and collectives that do not match name nobody. They hang if no
 * rank is left that could end them: each one waits, or has long been silent. */
static bool find_standstill(struct hp_outcome *outcome, const struct evidence *evidence,
                            struct hp_strbuf *buffer)
{
    struct hp_rank_list waiting = {0}, elsewhere = {0};
    bool does_file_io = false;
    for (size_t i = 0; i < evidence->states.all.count; i++) {
        const struct hp_last_state *state = &evidence->states.all.items[i];
        if (stalled_ns(evidence, state)) {
            hp_rank_list_add(&waiting, state->rank->rank);
            does_file_io |= strstr(hp_node_name(evidence->query, state->node), "MPI_File_") != NULL;
        }
    }
    struct hp_rank_set stalled = hp_rank_list_take(&waiting);
    struct stalls stalls = stalls_of(evidence, &stalled);
    bool hangs =
        !does_file_io && is_unusual(evidence, stalls.shortest_ns) &&
        (int64_t)evidence->query->run.ranks.count == hp_summary(evidence->query)->world_size;
    HP_FOR_EACH_RANK (rank, evidence->query) {
        if (hp_rank_set_has(&stalled, rank->rank) || hp_rank_has_finished(rank))
            continue;
        hangs &= is_silent(evidence->query, rank, stalls.shortest_ns);
        hp_rank_list_add(&elsewhere, rank->rank);
    }
    struct hp_rank_set silent = hp_rank_list_take(&elsewhere);
    if (hangs && all_compute(evidence, &silent, stalls.shortest_ns)) {
        copy_ranks(&outcome->ranks, &silent);
        describe_computation(outcome, evidence, &stalled, stalls.shortest_ns, buffer);
    } else if (hangs) {
        begin_hang(outcome, evidence, stalls.shortest_ns, buffer);
        if (silent.count)
            copy_ranks(&outcome->ranks, &silent);
        else
            find_ends_of_chains(&outcome->ranks, evidence, &stalled);
        hp_strbuf_add(buffer, "%s %s in MPI, ", hp_format_ranks(&stalled).text,
                      hp_verb_for_ranks(&stalled, "waits", "wait"));
        if (silent.count)
            hp_strbuf_add(buffer, "which %s no longer %s.", hp_format_ranks(&silent).text,
                          hp_verb_for_ranks(&silent, "calls", "call"));
        else
            hp_strbuf_add(buffer, "and no rank is left to end that.");
        const struct hp_last_state *state = locate(outcome, evidence);
        if (state->node != HP_NONE) {
            hp_strbuf_add(buffer, " Rank %d was last seen", state->rank->rank);
            add_place(buffer, evidence, state);
            hp_strbuf_add(buffer, ".");
        }
    }
    hp_rank_set_deinit(&silent);
    hp_rank_set_deinit(&stalled);
    return hangs;
}

static bool find_deadlock(struct hp_outcome *outcome, const struct evidence *evidence,
                          struct hp_strbuf *buffer)
{
    const struct hp_wait_chains *chains = &evidence->chains;
    /* The send of an MPI_Sendrecv may wait for a rank outside the cycle. */
    if (chains->cycle_is_uncertain && find_standstill(outcome, evidence, buffer))
        return true;
    struct stalls stalls = stalls_of(evidence, &chains->deadlocked);
    bool is_certain = stalls.all_block && !chains->cycle_is_uncertain;
    if (is_certain ? stalls.shortest_ns < HP_LASTING_NS : !is_unusual(evidence, stalls.shortest_ns))
        return false;
    begin_hang(outcome, evidence, stalls.shortest_ns, buffer);
    copy_ranks(&outcome->ranks, &chains->deadlocked);
    hp_strbuf_add(buffer, "%s %s%s.", hp_format_ranks(&outcome->ranks).text,
                  hp_verb_for_ranks(&outcome->ranks, "waits for itself", "wait for each other"),
                  chains->cycle_is_uncertain ? ", as far as MPI_Sendrecv shows" : " in a deadlock");
    const struct hp_last_state *state = locate(outcome, evidence);
    hp_strbuf_add(buffer, " Rank %d is", state->rank->rank);
    add_place(buffer, evidence, state);
    hp_strbuf_add(buffer, ".");
    return true;
}

/* Whether the state lies in a wait for another thread, or in the C library below one. */
static bool waits_for_thread(const struct hp_query *query, const struct hp_last_state *state)
{
    uint32_t node =
        state->activity == HP_IN_CODE || state->activity == HP_IN_CALL ? state->node : HP_NONE;
    for (; node != HP_NONE; node = hp_node_parent(query, node)) {
        if (fnmatch("*(_)" HP_OS_THREAD_WAITS, hp_node_name(query, node), FNM_EXTMATCH) == 0)
            return true;
        if (!hp_module_is_system(hp_function_module(query, hp_node_function(query, node))))
            break;
    }
    return false;
}

/* How long ago any thread of the run last used more than a little CPU time. */
static int64_t asleep_ns(const struct evidence *evidence)
{
    const struct hp_rows *table = &evidence->query->run.collector_rows[HP_THREAD_USE_TABLE];
    const struct hp_thread_use_row *rows = table->items;
    int64_t last_ns = table->count ? 0 : evidence->end_ns;
    for (size_t i = 0; i < table->count; i++) {
        int64_t ns = hp_thread_running_ns(&rows[i]);
        /* The last reading has the handling of the signal that ended the run. */
        if (rows[i].role != HP_THREAD_LIBRARY && ns > MAX_WAKE_UP_NS &&
            ns * MIN_AWAKE_PART > rows[i].head.end - rows[i].head.begin)
            last_ns = HP_MAX(last_ns, rows[i].head.end);
    }
    return evidence->end_ns - last_ns;
}

/* Without MPI nothing names a partner. The run hangs if some rank waits for a thread, and no thread
 * of any rank has run for unusually long. */
static void find_stuck_threads(struct hp_outcome *outcome, const struct evidence *evidence,
                               struct hp_strbuf *buffer)
{
    const struct hp_query *query = evidence->query;
    int64_t ns = asleep_ns(evidence);
    /* With no calls to go by, a pause must be longer than all that came before it. */
    if (ns < HP_MAX(MIN_UNUSUAL_NS, HP_MIN(evidence->end_ns - ns, MAX_FOR_LENGTH_NS)) ||
        (int64_t)query->run.ranks.count != hp_summary(query)->world_size)
        return;
    struct hp_rank_list waiting = {0};
    for (size_t i = 0; i < evidence->states.all.count; i++)
        if (waits_for_thread(query, &evidence->states.all.items[i]))
            hp_rank_list_add(&waiting, evidence->states.all.items[i].rank->rank);
    outcome->ranks = hp_rank_list_take(&waiting);
    if (!outcome->ranks.count)
        return;
    begin_hang(outcome, evidence, ns, buffer);
    const struct hp_last_state *state = locate(outcome, evidence);
    hp_strbuf_add(buffer, "no thread runs, and rank %d waits for another of its threads",
                  state->rank->rank);
    add_place(buffer, evidence, state);
    hp_strbuf_add(buffer, ".");
}

/* ---- Neither -------------------------------------------------------------------------------- */

static void describe_end(struct hp_outcome *outcome, const struct evidence *evidence,
                         struct hp_strbuf *buffer)
{
    const struct hp_rank_row *stopped = NULL;
    HP_FOR_EACH_RANK (rank, evidence->query)
        if ((was_told_to_stop(rank) && !hp_rank_has_finished(rank)) || was_killed(rank))
            stopped = stopped && !was_killed(stopped) ? stopped : rank;
    struct hp_short_text length = hp_format_time((double)evidence->end_ns);
    if (evidence->is_running) {
        outcome->kind = HP_OUTCOME_RUNNING;
        hp_strbuf_add(buffer, "The job is running; this covers its first %s.", length.text);
        return;
    }
    if (stopped) {
        outcome->kind = HP_OUTCOME_STOPPED;
        hp_strbuf_add(buffer, "The run was stopped from outside after %s (%s), as at a time limit.",
                      length.text, hp_ending_text(stopped).text);
        return;
    }
    int64_t first_ns = INT64_MAX;
    HP_FOR_EACH_RANK (rank, evidence->query) {
        if (rank->ending == HP_ENDING_UNKNOWN) {
            hp_rank_set_add(&outcome->ranks, rank->rank, rank->rank);
            first_ns = HP_MIN(first_ns, rank->end_ns);
        }
    }
    if (outcome->ranks.count) {
        outcome->kind = HP_OUTCOME_UNKNOWN;
        hp_strbuf_add(buffer, "The record of %s breaks off after %s, as when a recorder is killed.",
                      hp_format_ranks(&outcome->ranks).text, hp_format_time((double)first_ns).text);
    }
}

void hp_outcome_init(struct hp_outcome *outcome, const struct hp_call_tree *tree)
{
    *outcome = (struct hp_outcome){.node = HP_NONE, .stalled_ns = HP_UNKNOWN};
    if (!hp_query_is_unfinished(tree->query))
        return;
    struct evidence evidence = {
        .tree = tree, .query = tree->query, .is_running = hp_query_is_running(tree->query)};
    HP_FOR_EACH_RANK (rank, tree->query)
        evidence.end_ns = HP_MAX(evidence.end_ns, rank->end_ns);
    hp_last_states_init(&evidence.states, tree->query);
    hp_wait_chains_init(&evidence.chains, &evidence.states, tree->query);
    evidence.core_shares = find_core_shares(tree->query);
    evidence.thread_uses = find_thread_uses(tree->query);
    struct hp_strbuf buffer = {0}, wait = {0};
    if (!find_crash(outcome, &evidence, &buffer) && !find_deadlock(outcome, &evidence, &wait) &&
        !find_absent_ranks(outcome, &evidence, &wait) &&
        !find_standstill(outcome, &evidence, &wait))
        find_stuck_threads(outcome, &evidence, &wait);
    if (outcome->kind == HP_OUTCOME_FINISHED)
        describe_end(outcome, &evidence, &buffer);
    if (buffer.length && wait.length)
        hp_strbuf_add(&buffer, " ");
    hp_strbuf_add_owned(&buffer, hp_strbuf_take(&wait));
    char *text = hp_strbuf_take(&buffer);
    if (outcome->kind != HP_OUTCOME_FINISHED)
        outcome->text = text;
    else
        free(text);
    free(evidence.core_shares);
    free(evidence.thread_uses);
    hp_wait_chains_deinit(&evidence.chains);
    hp_last_states_deinit(&evidence.states);
}

void hp_outcome_deinit(struct hp_outcome *outcome)
{
    hp_rank_set_deinit(&outcome->ranks);
    free(outcome->text);
}
