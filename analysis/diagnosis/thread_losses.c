#include "analysis/diagnosis/thread_losses.h"

#include "analysis/profile/call_statistics.h"
#include "analysis/system/openmp.h"
#include "analysis/system/usage.h"
#include "merge/match/roles.h"
#include "merge/symbols/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double MIN_TEAM = 1.5;            /* the mean size of teams, for them to count */
static const double MAX_SERIAL_THREADS = 1.15; /* that run a phase at once, on average */
static const double MAX_OVERSTATEMENT = 1.5;
/* Of the run. A thread that is at barriers for longer only starts and stops the others. */
static const double MAX_WAITING_PART = 0.97;
static const double MIN_PART_AT_ONE_SITE = 0.75; /* of the waits for semaphores */

/* ---- OpenMP --------------------------------------------------------------------------------- */

static struct hp_rank_set ranks_with_teams(const struct hp_query *query)
{
    struct hp_rank_set ranks = {0};
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    for (size_t i = 0; i < count; i++)
        if (rows[i].kind == HP_STATISTICS_PARALLEL && rows[i].team_ns > rows[i].ns)
            hp_rank_set_add(&ranks, rows[i].head.rank, rows[i].head.rank);
    return ranks;
}

static bool is_program_code(const struct hp_query *query, uint32_t node)
{
    return hp_node_kind(query, node) == HP_FRAME_CODE &&
           !hp_module_is_openmp(hp_function_module(query, hp_node_function(query, node)));
}

/* The code that those ranks run outside parallel regions. */
static struct hp_costs serial_code(const struct hp_query *query, const struct hp_rank_set *ranks)
{
    struct hp_costs costs = {0};
    bool *is_parallel = hp_nodes_in_parallel_regions(query);
    HP_FOR_EACH_RANK (rank, query)
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
            if (!is_parallel[spent->node] && is_program_code(query, spent->node) &&
                hp_rank_set_has(ranks, rank->rank))
                *HP_PUSH(costs) = (struct hp_cost){.ns = (double)spent->self_ns,
                                                   .samples = (double)spent->samples,
                                                   .node = spent->node,
                                                   .rank = rank->rank};
    free(is_parallel);
    return costs;
}

struct hp_thread_loss hp_find_serial_share(const struct hp_phase_finder *finder)
{
    const struct hp_query *query = finder->tree->query;
    struct hp_parallel_share share = hp_parallel_share_of(query);
    if (share.team_ns <= 0 || isnan(share.serial_ns) ||
        share.team_ns < MIN_TEAM * share.parallel_ns)
        return (struct hp_thread_loss){0};
    struct hp_thread_loss loss = {.ranks = ranks_with_teams(query),
                                  .site = HP_NONE,
                                  .threads = share.team_ns / share.parallel_ns};
    struct hp_costs costs = serial_code(query, &loss.ranks);
    loss.node = hp_phase_find(finder, &costs, NULL);
    if (loss.node == HP_NONE) {
        hp_rank_set_deinit(&loss.ranks);
        loss = (struct hp_thread_loss){0};
    } else {
        /* Threads of the program's own may run such code while the regions do. */
        loss.ns = fmin(hp_costs_within(query, &costs, loss.node),
                       fmax(share.serial_ns - share.start_ns, 0)) /
                  (double)hp_rank_set_size(&loss.ranks);
        loss.lost_ns = loss.ns * (1 - 1 / loss.threads);
    }
    free(costs.items);
    return loss;
}

/* ---- Barriers ------------------------------------------------------------------------------- */

/* The threads of each rank that meet at barriers, of OpenMP or of pthreads. */
struct teams {
    bool is_openmp;
    double threads;
    bool *is_parallel;    /* by node */
    struct hp_sums waits; /* by rank */
    uint32_t site;        /* the node with most of them, or HP_NONE */
};

static bool is_barrier(const struct hp_query *query, uint32_t node, bool is_openmp)
{
    const char *name = hp_node_name(query, node);
    if (is_openmp)
        return strcmp(name, HP_LABEL_OMP_BARRIER) == 0 || strcmp(name, HP_LABEL_OMP_JOIN) == 0;
    return strcmp(name, "pthread_barrier_wait") == 0;
}

static bool is_of_main_thread(const struct hp_query *query, int32_t rank, uint32_t thread)
{
    return query->run.ranks.items[hp_run_find_rank(&query->run, rank)].main_thread == thread;
}

/* A program may start new threads for each step, so no more count than were alive at once. */
static double concurrent_threads(const struct hp_query *query, double threads)
{
    uint32_t concurrent = 2;
    for (size_t i = 0; i < query->run.thread_cpu.count; i++)
        concurrent = HP_MAX(concurrent, query->run.thread_cpu.items[i].concurrent);
    return fmin(threads, concurrent);
}

/* Only waits that were long enough to be events count. The rest is the cost of a barrier itself. */
static void sum_barrier_waits(struct teams *teams, const struct hp_query *query)
{
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    struct hp_sums by_thread = {0}, by_node = {0};
    for (const struct hp_call_statistics_row *row = rows; row < rows + count; row++) {
        if (row->kind != HP_STATISTICS_TRACED || row->head.path == HP_NONE ||
            !is_barrier(query, row->head.path, teams->is_openmp))
            continue;
        hp_sums_add(&by_node, row->head.path, row->ns);
        hp_sums_add(&by_thread, hp_key_of((uint32_t)row->head.rank, row->head.thread), row->ns);
    }
    double elapsed_ns = (double)query->run.wait_results.scope.items->elapsed_ns;
    for (size_t i = 0; i < by_thread.list.count; i++) {
        struct hp_order_entry thread = by_thread.list.items[i];
        int32_t rank = (int32_t)(thread.index >> 32);
        if (!teams->is_openmp && (double)thread.weight > MAX_WAITING_PART * elapsed_ns)
            continue;
        hp_sums_add(&teams->waits, (uint64_t)rank, thread.weight);
    }
    teams->site = by_node.total ? (uint32_t)hp_sums_top(&by_node).index : HP_NONE;
    hp_sums_deinit(&by_thread);
    hp_sums_deinit(&by_node);
}

/* The mean number of a rank's threads that call pthread_barrier_wait, less those that only direct
 * the others. Sets `has_main` if main threads are among them. */
static double count_barrier_threads(const struct hp_query *query, bool *has_main)
{
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    struct hp_sums by_thread = {0};
    for (const struct hp_call_statistics_row *row = rows; row < rows + count; row++)
        if (row->kind == HP_STATISTICS_OS &&
            strcmp(hp_query_text(query, row->name), "pthread_barrier_wait") == 0)
            hp_sums_add(&by_thread, hp_key_of((uint32_t)row->head.rank, row->head.thread), row->ns);
    double elapsed_ns = (double)query->run.wait_results.scope.items->elapsed_ns, threads = 0;
    *has_main = false;
    for (size_t i = 0; i < by_thread.list.count; i++) {
        struct hp_order_entry thread = by_thread.list.items[i];
        if ((double)thread.weight > MAX_WAITING_PART * elapsed_ns)
            continue;
        threads++;
        *has_main |=
            is_of_main_thread(query, (int32_t)(thread.index >> 32), (uint32_t)thread.index);
    }
    hp_sums_deinit(&by_thread);
    return concurrent_threads(query, threads / (double)query->run.ranks.count);
}

/* OpenMP's threads share the call paths of their first. Other threads have roots of their own. Time
 * in a language's runtime counts for its caller. */
static uint64_t key_of_code(const struct hp_phase_finder *finder, const struct teams *teams,
                            uint32_t node)
{
    const struct hp_query *query = finder->tree->query;
    while (hp_node_parent(query, node) != HP_NONE &&
           hp_function_is_system(hp_function_module(query, hp_node_function(query, node)),
                                 hp_node_name(query, node)))
        node = hp_node_parent(query, node);
    return teams->is_openmp ? finder->path_nodes[node] : hp_node_function(query, node);
}

/* The rows of the critical path divide the main thread's time among what it ran and what it waited
 * for, and the profile has the time of all threads. Code that 2 threads share is in the latter
 * twice as long; code that one runs while the other waits, equally long. So the costs are by how
 * much the former exceeds an equal share of the latter. Sets `spans` to the former. */
static struct hp_costs unshared_code(const struct hp_phase_finder *finder,
                                     const struct teams *teams, struct hp_costs *spans)
{
    const struct hp_query *query = finder->tree->query;
    struct hp_sums spent = {0}, spanned = {0};
    for (uint32_t n = 0; n < query->run.nodes.count; n++)
        if (teams->is_parallel[n] && hp_node_kind(query, n) == HP_FRAME_CODE)
            hp_sums_add(&spent, key_of_code(finder, teams, n), finder->tree->node_sums[n].self_ns);
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        if (!teams->is_parallel[row->node] || !is_program_code(query, row->node) ||
            row->busy_ns <= 0)
            continue;
        hp_sums_add(&spanned, key_of_code(finder, teams, row->node), row->busy_ns);
        *HP_PUSH(*spans) = (struct hp_cost){.ns = (double)row->busy_ns,
                                            .samples = (double)row->samples,
                                            .node = row->node,
                                            .rank = row->rank};
    }
    struct hp_costs costs = {0};
    for (size_t i = 0; i < spans->count; i++) {
        struct hp_cost cost = spans->items[i];
        uint64_t key = key_of_code(finder, teams, cost.node);
        double running = (double)hp_sums_get(&spent, key) / (double)hp_sums_get(&spanned, key);
        cost.ns *= 1 - running / teams->threads;
        *HP_PUSH(costs) = cost;
    }
    hp_sums_deinit(&spent);
    hp_sums_deinit(&spanned);
    return costs;
}

struct unshared_phase {
    uint32_t node;           /* HP_NONE unless one has most of the loss */
    double span_ns, lost_ns; /* means over the ranks */
    double least_lost_ns;    /* in any code, on the rank that loses the least */
};

static struct unshared_phase find_unshared_phase(const struct hp_phase_finder *finder,
                                                 const struct teams *teams)
{
    const struct hp_query *query = finder->tree->query;
    struct hp_costs spans = {0}, costs = unshared_code(finder, teams, &spans);
    struct unshared_phase phase = {.node = hp_phase_find(finder, &costs, NULL)};
    double ranks = (double)query->run.ranks.count;
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < costs.count; i++)
        hp_sums_add(&by_rank, (uint64_t)costs.items[i].rank, llround(costs.items[i].ns));
    phase.least_lost_ns = INFINITY;
    HP_FOR_EACH_RANK (rank, query)
        phase.least_lost_ns =
            fmin(phase.least_lost_ns, (double)hp_sums_get(&by_rank, (uint64_t)rank->rank));
    if (phase.node != HP_NONE && teams->is_parallel[phase.node]) {
        phase.lost_ns = hp_costs_within(query, &costs, phase.node) / ranks;
        phase.span_ns = hp_costs_within(query, &spans, phase.node) / ranks;
    }
    if (phase.lost_ns <= 0 || 2 * phase.lost_ns * ranks < (double)by_rank.total)
        phase.node = HP_NONE;
    hp_sums_deinit(&by_rank);
    free(spans.items);
    free(costs.items);
    return phase;
}

/* Threads that take turns with a core seem to run any code one at a time. So where cores are
 * shared, the phase must not claim much more than is lost. */
static void name_phase(struct hp_thread_loss *loss, const struct hp_phase_finder *finder,
                       const struct teams *teams, struct unshared_phase phase, bool shares_cores)
{
    if (phase.node == HP_NONE || 2 * phase.lost_ns < loss->lost_ns ||
        (shares_cores && phase.lost_ns > MAX_OVERSTATEMENT * loss->lost_ns))
        return;
    loss->node = phase.node;
    loss->ns = phase.span_ns;
    loss->is_serial = teams->is_openmp && !finder->spans_run[phase.node] &&
                      (1 - phase.lost_ns / phase.span_ns) * teams->threads < MAX_SERIAL_THREADS;
    loss->lost_ns = fmin(loss->lost_ns, phase.span_ns * (1 - 1 / teams->threads));
}

/* The threads' totals show the imbalance that stays with one thread, as `totals` by rank. Their
 * waits show that which moves too, as a single construct's does. But those count only as far as
 * code explains them, `explained_ns`, and not a thread that lacks a core and keeps the others. */
static double least_loss_ns(const struct hp_query *query, const struct teams *teams,
                            const struct hp_sums *totals, double explained_ns,
                            const struct hp_core_waits *core_waits)
{
    double least_ns = INFINITY;
    HP_FOR_EACH_RANK (rank, query) {
        uint64_t key = (uint64_t)rank->rank;
        double waited_ns = (double)hp_sums_get(&teams->waits, key) / teams->threads;
        double ns = totals ? (double)hp_sums_get(totals, key) : waited_ns;
        if (core_waits->ranks.count || !totals)
            ns =
                fmin(ns, hp_team_cpu_imbalance_ns(query, rank, teams->is_parallel, teams->threads));
        if (core_waits->ranks.count && !core_waits->by_rank.list.count)
            waited_ns = 0;
        waited_ns -= (double)hp_sums_get(&core_waits->by_rank, key) * (1 - 1 / teams->threads);
        least_ns = fmin(least_ns, fmax(ns, fmin(waited_ns, explained_ns)));
    }
    return least_ns;
}

static struct hp_thread_loss find_loss_in_teams(const struct hp_phase_finder *finder,
                                                const struct hp_core_waits *core_waits,
                                                bool is_openmp)
{
    const struct hp_query *query = finder->tree->query;
    struct teams teams = {.is_openmp = is_openmp};
    struct hp_thread_imbalance imbalance = {.worst_region = HP_NONE};
    bool has_main = true;
    if (is_openmp) {
        struct hp_parallel_share share = hp_parallel_share_of(query);
        teams.threads = share.parallel_ns > 0 ? share.team_ns / share.parallel_ns : 1;
        imbalance = hp_thread_imbalance_of(query);
    } else {
        teams.threads = count_barrier_threads(query, &has_main);
    }
    sum_barrier_waits(&teams, query);
    struct hp_thread_loss loss = {.site = teams.site, .threads = teams.threads};
    if (imbalance.worst_region != HP_NONE && !teams.waits.total)
        loss.site = imbalance.worst_region;
    if (teams.threads > 1 && loss.site != HP_NONE && hp_node_parent(query, loss.site) != HP_NONE) {
        teams.is_parallel = hp_nodes_in_parallel_regions(query);
        for (size_t n = 0; !is_openmp && n < query->run.nodes.count; n++)
            teams.is_parallel[n] = true;
        loss.node =
            is_openmp ? hp_node_parent(query, loss.site) : hp_node_own_caller(query, loss.site);
        struct unshared_phase phase = has_main ? find_unshared_phase(finder, &teams)
                                               : (struct unshared_phase){.node = HP_NONE};
        loss.lost_ns = least_loss_ns(query, &teams, is_openmp ? &imbalance.by_rank : NULL,
                                     phase.least_lost_ns, core_waits);
        name_phase(&loss, finder, &teams, phase, core_waits->ranks.count > 0);
    }
    free(teams.is_parallel);
    hp_sums_deinit(&teams.waits);
    hp_sums_deinit(&imbalance.by_rank);
    return loss;
}

struct hp_thread_loss hp_find_uneven_threads(const struct hp_phase_finder *finder,
                                             const struct hp_core_waits *core_waits)
{
    const struct hp_query *query = finder->tree->query;
    if (query->is_of_interval)
        return (struct hp_thread_loss){0};
    struct hp_thread_loss loss = find_loss_in_teams(finder, core_waits, true);
    struct hp_thread_loss other = find_loss_in_teams(finder, core_waits, false);
    if (other.lost_ns > loss.lost_ns)
        loss = other;
    /* Where cores are shared the loss comes from samples, and a few of those differ by chance. */
    double sample_ns = 1e9 / fmax(hp_summary(query)->sample_rate, 1);
    if (loss.lost_ns <= (core_waits->ranks.count ? HP_ENOUGH_SAMPLES * sample_ns : 0))
        return (struct hp_thread_loss){0};
    HP_FOR_EACH_RANK (rank, query)
        hp_rank_set_add(&loss.ranks, rank->rank, rank->rank);
    return loss;
}

/* ---- Locks ---------------------------------------------------------------------------------- */

static bool is_semaphore_wait(const char *name)
{
    return strncmp(name, "sem_", strlen("sem_")) == 0;
}

static uint64_t key_of_site(const struct hp_query *query, uint32_t call)
{
    uint32_t caller = hp_node_own_caller(query, call);
    return caller == HP_NONE
               ? 0
               : hp_key_of(hp_node_function(query, caller), query->run.nodes.items[caller].line);
}

/* A semaphore may also count the items of a queue. It is a lock if several threads wait at one call
 * site, work for as long as each of them waits, and have no other thread that could feed them. */
static bool semaphore_is_lock(const struct hp_query *query)
{
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    struct hp_sums by_site = {0}, waiters = {0};
    for (const struct hp_call_statistics_row *row = rows; row < rows + count; row++)
        if (row->kind == HP_STATISTICS_TRACED && row->head.path != HP_NONE &&
            is_semaphore_wait(hp_node_name(query, row->head.path)))
            hp_sums_add(&by_site, key_of_site(query, row->head.path), row->ns);
    uint64_t site = hp_sums_top(&by_site).index;
    for (const struct hp_call_statistics_row *row = rows; by_site.total && row < rows + count;
         row++)
        if (row->kind == HP_STATISTICS_TRACED && row->head.path != HP_NONE &&
            is_semaphore_wait(hp_node_name(query, row->head.path)) &&
            key_of_site(query, row->head.path) == site)
            hp_sums_add(&waiters, hp_key_of((uint32_t)row->head.rank, row->head.thread), row->ns);
    /* The other threads' computing and calls, apart from joins. */
    double work_ns = 0, others_ns = 0;
    for (const struct hp_call_statistics_row *row = rows; waiters.total && row < rows + count;
         row++)
        if (row->kind == HP_STATISTICS_OS && !strstr(hp_query_text(query, row->name), "join") &&
            !hp_sums_get(&waiters, hp_key_of((uint32_t)row->head.rank, row->head.thread)))
            others_ns += (double)row->ns;
    const struct hp_rows *table = &query->run.collector_rows[HP_THREAD_USE_TABLE];
    for (size_t i = 0; waiters.total && i < table->count; i++) {
        const struct hp_thread_use_row *row = (const struct hp_thread_use_row *)table->items + i;
        bool waits = hp_sums_get(&waiters, hp_key_of((uint32_t)row->head.rank, row->head.thread));
        *(waits ? &work_ns : &others_ns) += (double)hp_thread_running_ns(row);
    }
    double threads =
        concurrent_threads(query, (double)waiters.list.count / (double)query->run.ranks.count);
    double wait_ns = threads >= 2 ? (double)waiters.total / threads : 0;
    bool is_lock = wait_ns > 0 && work_ns >= wait_ns && 2 * others_ns < wait_ns &&
                   (double)waiters.total >= MIN_PART_AT_ONE_SITE * (double)by_site.total;
    hp_sums_deinit(&by_site);
    hp_sums_deinit(&waiters);
    return is_lock;
}

static bool takes_lock(const char *name, bool has_semaphores)
{
    return hp_name_is_of_lock(name) || (has_semaphores && is_semaphore_wait(name));
}

/* Sets `ranks`, `threads`, `ns` and `lost_ns` as a thread's mean and longest wait, and `site`. */
static void sum_lock_waits(struct hp_thread_loss *loss, const struct hp_query *query)
{
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    struct hp_sums by_rank = {0}, by_thread = {0}, by_node = {0};
    bool has_semaphores = semaphore_is_lock(query);
    for (const struct hp_call_statistics_row *row = rows; row < rows + count; row++) {
        if (row->kind == HP_STATISTICS_TRACED && row->head.path != HP_NONE &&
            takes_lock(hp_node_name(query, row->head.path), has_semaphores))
            hp_sums_add(&by_node, row->head.path, row->ns);
        if ((row->kind != HP_STATISTICS_OS && row->kind != HP_STATISTICS_OPENMP) ||
            !takes_lock(hp_query_text(query, row->name), has_semaphores))
            continue;
        hp_sums_add(&by_rank, (uint64_t)row->head.rank, row->ns);
        hp_sums_add(&by_thread, hp_key_of((uint32_t)row->head.rank, row->head.thread), row->ns);
    }
    if (by_node.total && by_rank.total) {
        loss->ranks = hp_sums_leading_ranks(&by_rank);
        loss->site = (uint32_t)hp_sums_top(&by_node).index;
    }
    for (size_t i = 0; i < by_thread.list.count; i++) {
        if (hp_rank_set_has(&loss->ranks, (int32_t)(by_thread.list.items[i].index >> 32))) {
            loss->ns += (double)by_thread.list.items[i].weight;
            loss->threads++;
        }
    }
    if (loss->threads > 0) {
        loss->threads =
            concurrent_threads(query, loss->threads / (double)hp_rank_set_size(&loss->ranks));
        loss->ns /= (double)hp_rank_set_size(&loss->ranks) * loss->threads;
        loss->lost_ns = fmax(loss->ns, (double)hp_sums_top(&by_thread).weight);
    }
    hp_sums_deinit(&by_rank);
    hp_sums_deinit(&by_thread);
    hp_sums_deinit(&by_node);
}

/* The node of `caller`'s function that a node lies at or below, or HP_NONE. */
static uint32_t frame_of(const struct hp_query *query, uint32_t node, uint32_t caller)
{
    while (node != HP_NONE && hp_node_function(query, node) != hp_node_function(query, caller))
        node = hp_node_parent(query, node);
    return node;
}

/* The code that the function of `caller` runs from that line on, up to the line by which it has
 * taken `ns`. */
static struct hp_costs code_after(const struct hp_call_tree *tree, uint32_t caller, double ns)
{
    const struct hp_query *query = tree->query;
    const struct hp_node_row *nodes = query->run.nodes.items;
    struct hp_order by_line = {0};
    for (uint32_t n = 0; n < query->run.nodes.count; n++) {
        /* A call can have a sample too, but its time is a wait. */
        bool is_code = tree->node_sums[n].samples && !hp_frame_is_call(hp_node_kind(query, n));
        uint32_t frame = is_code ? frame_of(query, n, caller) : HP_NONE;
        if (frame != HP_NONE && nodes[frame].line >= nodes[caller].line)
            hp_order_add(&by_line, n, -(int64_t)nodes[frame].line, 0);
    }
    hp_order_sort(&by_line);
    struct hp_costs costs = {0};
    for (size_t i = 0; i < by_line.count; i++) {
        if (ns <= 0 && by_line.items[i].weight != by_line.items[i - 1].weight)
            break;
        const struct hp_profile_row *sum = &tree->node_sums[by_line.items[i].index];
        *HP_PUSH(costs) = (struct hp_cost){.ns = (double)sum->self_ns,
                                           .samples = (double)sum->samples,
                                           .node = (uint32_t)by_line.items[i].index};
        ns -= (double)sum->self_ns;
    }
    free(by_line.items);
    return costs;
}

/* Releases are not recorded. But a lock is held for at least as long as each thread waits for it,
 * so that much of the code after the locking call runs under it; half is asked for, since a holder
 * may also wait for a core. A function with too little after its call only takes the lock for its
 * own caller. */
struct hp_thread_loss hp_find_thread_lock(const struct hp_phase_finder *finder)
{
    const struct hp_query *query = finder->tree->query;
    struct hp_thread_loss loss = {.site = HP_NONE};
    sum_lock_waits(&loss, query);
    if (!loss.ranks.count)
        return loss;
    double ranks = (double)hp_rank_set_size(&loss.ranks), held_ns = 0;
    double wanted_ns = fmax(loss.ns * ranks / 2, 1);
    loss.node = hp_node_own_caller(query, loss.site);
    for (uint32_t caller = loss.node; caller != HP_NONE && held_ns < wanted_ns / 2;
         caller = hp_node_parent(query, caller)) {
        struct hp_costs costs = code_after(finder->tree, caller, wanted_ns);
        uint32_t phase = hp_phase_find(finder, &costs, NULL);
        double ns = phase == HP_NONE ? 0 : hp_costs_within(query, &costs, phase);
        if (ns > held_ns) {
            held_ns = ns;
            loss.node = query->run.nodes.items[caller].line ? phase : caller;
        }
        free(costs.items);
    }
    loss.lost_ns = fmin(loss.lost_ns, held_ns / ranks * (1 - 1 / fmax(loss.threads, 2)));
    if (loss.node == HP_NONE)
        hp_rank_set_deinit(&loss.ranks);
    return loss;
}
