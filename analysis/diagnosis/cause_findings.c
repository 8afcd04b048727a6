/* Findings about what keeps ranks waiting. The replays tell the shapes apart.
 *
 * For example, four ranks spend 1 s each in sweep, and each waits 3 s for the others. If balancing
 * sweep saves 3 s, they took turns to have all of it: a moving imbalance. If that saves nothing,
 * but running it on all at once does, they form a chain: serialisation. */
#include "analysis/diagnosis/verdict_builder.h"
#include "analysis/diagnosis/window_waits.h"
#include "analysis/profile/other_processes.h"
#include "analysis/text/format.h"

#include <math.h>
#include <stdlib.h>

static const double MIN_CAUSE_FRACTION = 0.025; /* of the baseline, for a cause to be replayed */
/* The same for a finding where cores are shared, and CPU times differ more by chance. */
static const double MIN_SHARED_FRACTION = 0.05;
/* Of the largest saving, for one with too few samples. */
static const double MIN_UNDERSAMPLED_FRACTION = 0.25;
static const double MAX_OTHER_RANKS_PART = 0.02; /* of a function that still counts as serial */
static const double MIN_EXPLAINED_PART = 0.75;   /* of a cause's cost, by its uneven totals */
static const double BUSIEST_WITHIN = 0.9;        /* of the most work on any rank */
static const double MIN_TURN_PART = 0.25;  /* of the slowest rank's time, that another lacks */
static const double MAX_EVEN_EXCESS = 0.1; /* the same, by which it exceeds the mean */
static const double MIN_PROGRESS_ADVANTAGE = 1.5; /* its saving over that of balancing */

enum {
    MAX_CAUSES = 4 /* from waits; totals may add one */
};

/* The first four are replays. */
struct cause_plan {
    int balanced;             /* or for other shapes than imbalance, their remedy */
    int overlapped;           /* or HP_NO_REPLAY */
    int removed;              /* the function takes no time, or HP_NO_REPLAY */
    int unmasked;             /* balanced on a network that costs nothing, or HP_NO_REPLAY */
    struct hp_rank_set ranks; /* that are late, or that wait */
    bool may_be_chain;        /* its remedy is balancing or overlapping */
    uint32_t slow_host;       /* or HP_NONE */
};

struct state {
    struct hp_root_causes causes;
    struct cause_plan plans[MAX_CAUSES + 1];
    int all_balanced;      /* a replay */
    int64_t max_saving_ns; /* of the causes judged so far */
};

/* ---- Planning ------------------------------------------------------------------------------- */

static double mean_cost_ns(const struct hp_verdict_builder *builder,
                           const struct hp_root_cause *cause)
{
    return (double)cause->costs.total / (double)builder->query->run.ranks.count;
}

/* A wait for threads is a cause of its own only where no thread worked meanwhile. */
static bool is_idle_time(const struct hp_verdict_builder *builder,
                         const struct hp_root_cause *cause)
{
    return cause->category == HP_TIME_OFF_CPU || cause->category == HP_TIME_BLOCKED ||
           hp_function_waits_for_threads(builder->query, cause->function);
}

static bool is_serial(const struct hp_root_cause *cause)
{
    return cause->busy.total > 0 && (double)hp_sums_top(&cause->busy).weight >=
                                        (1 - MAX_OTHER_RANKS_PART) * (double)cause->busy.total;
}

static struct hp_rank_set copy_of(const struct hp_rank_set *ranks)
{
    struct hp_rank_set copy = {0};
    for (size_t i = 0; i < ranks->count; i++)
        hp_rank_set_add(&copy, ranks->ranges[i].first, ranks->ranges[i].last);
    return copy;
}

/* A wait is charged to the last rank alone, but all that are nearly as slow need fixing too. So the
 * late ranks are those whose total times stand out, if they also caused the cost. */
static struct hp_rank_set late_ranks(const struct hp_verdict_builder *builder,
                                     const struct hp_root_cause *cause)
{
    if (!cause->costs.total || hp_slow_ranks_caused_cost(cause, builder->query->run.ranks.count))
        return copy_of(&cause->distribution.slow);
    return hp_sums_leading_ranks(&cause->costs);
}

/* The host that has all of those ranks and is the likelier reason, or HP_NONE. */
static uint32_t slow_host_of(const struct hp_verdict_builder *builder,
                             const struct hp_rank_set *ranks)
{
    uint32_t host = HP_NONE;
    HP_FOR_EACH_RANK (rank, builder->query) {
        if (!hp_rank_set_has(ranks, rank->rank))
            continue;
        if (builder->context.hosts[rank->host].condition != HP_HOST_SLOW)
            return HP_NONE;
        host = HP_MIN(host, rank->host);
    }
    return host;
}

static bool is_dispatchers_own(const struct hp_verdict_builder *builder,
                               const struct hp_root_cause *cause)
{
    const struct hp_dispatcher *dispatcher = &builder->context.dispatcher;
    return dispatcher->rank >= 0 && !cause->is_of_dispatcher &&
           2 * hp_sums_get(&cause->costs, (uint64_t)dispatcher->rank) > cause->costs.total;
}

/* Whether the totals leave little doubt that it is a plain imbalance. */
static bool is_uneven(const struct hp_verdict_builder *builder, const struct hp_root_cause *cause)
{
    return !hp_cause_is_under_lock(cause) && hp_distribution_excess(&cause->distribution) >=
                                                 MIN_EXPLAINED_PART * mean_cost_ns(builder, cause);
}

static void plan_cause(struct hp_verdict_builder *builder, const struct hp_root_cause *cause,
                       struct cause_plan *plan)
{
    const struct hp_dispatcher *dispatcher = &builder->context.dispatcher;
    *plan = (struct cause_plan){.balanced = HP_NO_REPLAY,
                                .overlapped = HP_NO_REPLAY,
                                .removed = HP_NO_REPLAY,
                                .unmasked = HP_NO_REPLAY,
                                .ranks = late_ranks(builder, cause),
                                .slow_host = HP_NONE};
    if (cause->category == HP_TIME_IN_CODE && !cause->is_of_dispatcher)
        plan->slow_host = slow_host_of(builder, &plan->ranks);
    if (cause->is_of_dispatcher && !dispatcher->is_idle)
        return;
    if (cause->is_of_dispatcher) {
        double workers = (double)hp_rank_set_size(&dispatcher->workers);
        plan->balanced =
            hp_verdict_plan_shortening(builder, HP_NONE, 1 / (workers + 1), &dispatcher->workers);
    } else if (is_idle_time(builder, cause)) {
        plan->balanced = hp_verdict_plan_shortening(builder, cause->function, 1, &plan->ranks);
    } else if (plan->slow_host != HP_NONE) {
        double ratio = builder->context.hosts[plan->slow_host].ratio;
        plan->balanced = hp_verdict_plan_shortening(builder, HP_NONE, 1 - 1 / ratio, &plan->ranks);
    } else if (is_dispatchers_own(builder, cause)) {
        plan->balanced = hp_verdict_plan_change(builder, HP_OVERLAP, cause->function, NULL);
    } else if (dispatcher->rank >= 0) {
        /* A farm gives a worker that lacks a core fewer tasks, which a replay cannot undo. Yet its
         * workers still end together, unless the tasks are to blame. */
        if (!builder->shares_cores ||
            mean_cost_ns(builder, cause) >=
                HP_MIN_BACKGROUND_FRACTION * (double)builder->context.efficiency.elapsed_ns / 2)
            plan->balanced =
                hp_verdict_plan_change(builder, HP_OVERLAP, cause->function, &dispatcher->workers);
    } else if (hp_cause_is_under_lock(cause) &&
               hp_distribution_excess(&cause->distribution) >
                   MAX_EVEN_EXCESS * (double)cause->distribution.max_ns) {
        /* Overlapping would also move work between the ranks, which leaving the lock does not. */
        plan->removed = hp_verdict_plan_shortening(builder, cause->function, 1, NULL);
    } else {
        plan->balanced = hp_verdict_plan_change(builder, HP_BALANCE, cause->function, NULL);
        plan->may_be_chain = true;
        if (hp_cause_is_at_target(cause))
            plan->removed = hp_verdict_plan_shortening(builder, cause->function, 1, NULL);
        if (!is_uneven(builder, cause))
            plan->overlapped = hp_verdict_plan_change(builder, HP_OVERLAP, cause->function, NULL);
    }
    if (cause->is_from_totals && !builder->shares_cores && builder->context.efficiency.has_ideal) {
        plan->unmasked = hp_verdict_plan_change(builder, HP_BALANCE, cause->function, NULL);
        builder->scenarios[plan->unmasked].has_free_network = true;
    }
}

static void *plan_causes(struct hp_verdict_builder *builder)
{
    struct state *state = hp_alloc(1, sizeof *state);
    state->all_balanced = HP_NO_REPLAY;
    double baseline_ns = hp_verdict_least_baseline_ns(builder),
           ranks = (double)builder->query->run.ranks.count;
    double min_ns = fmax(MIN_CAUSE_FRACTION * baseline_ns, HP_MIN_SAVING_NS / 2);
    hp_root_causes_init(&state->causes, &builder->context.finder, builder->context.sites,
                        &builder->context.dispatcher, builder->shares_cores,
                        llround(min_ns * ranks), MAX_CAUSES);
    if (builder->context.dispatcher.rank < 0)
        hp_root_causes_add_from_totals(&state->causes, &builder->context.finder, min_ns);
    double workers_ns = (double)hp_rank_set_size(&builder->context.dispatcher.workers) *
                        (double)builder->context.efficiency.elapsed_ns;
    for (size_t i = 0; i < state->causes.count; i++) {
        struct hp_root_cause *cause = &state->causes.items[i];
        /* Workers that wait for the dispatcher while it waits for another are uneven after all. */
        cause->is_of_dispatcher &=
            (double)cause->indirect_ns < HP_MIN_BACKGROUND_FRACTION * workers_ns;
        plan_cause(builder, cause, &state->plans[i]);
    }
    return state;
}

/* Where balancing the causes one by one leaves much of the waiting, further replays show why. */
static void replay_further(struct hp_verdict_builder *builder, struct state *state)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    int planned = builder->replay_count;
    double left_ns = (double)state->causes.rest_ns / (double)builder->query->run.ranks.count;
    for (size_t i = 0; i < state->causes.count; i++) {
        const struct hp_root_cause *cause = &state->causes.items[i];
        struct cause_plan *plan = &state->plans[i];
        double saving_ns = (double)HP_MAX(hp_verdict_saving_of(builder, plan->balanced), 0);
        double expected_ns =
            fmin(mean_cost_ns(builder, cause), hp_distribution_excess(&cause->distribution));
        if (cause->is_from_totals)
            expected_ns = (double)efficiency->max_working_ns - efficiency->mean_working_ns;
        if (plan->may_be_chain && plan->overlapped == HP_NO_REPLAY && !cause->is_from_totals &&
            2 * saving_ns < expected_ns)
            plan->overlapped = hp_verdict_plan_change(builder, HP_OVERLAP, cause->function, NULL);
        left_ns += plan->may_be_chain ? fmax(expected_ns - saving_ns, 0) : 0;
    }
    if (builder->context.dispatcher.rank < 0 && efficiency->uses_mpi &&
        hp_verdict_saves_enough(builder, llround(left_ns), HP_MIN_BACKGROUND_FRACTION))
        state->all_balanced = hp_verdict_plan_change(builder, HP_BALANCE, HP_NONE, NULL);
    if (builder->replay_count > planned)
        hp_verdict_run_replays(builder);
}

/* ---- Judging -------------------------------------------------------------------------------- */

/* What the replays make of a cause. */
struct judgement {
    int64_t saving_ns;
    enum hp_shape shape;
    bool is_masked; /* the saving is that on a network that costs nothing */
    bool is_finding;
    bool is_joint; /* the saving is its share of that of several causes */
};

/* Where cores are shared, chance decides much of who causes a wait. So a rank is left out only if
 * it also has little extra time. */
static struct hp_rank_set ranks_taking_turns(const struct hp_query *query,
                                             const struct hp_root_cause *cause)
{
    struct hp_rank_set ranks = {0};
    const struct hp_distribution *times = &cause->distribution;
    int64_t top_cost_ns = hp_sums_top(&cause->costs).weight;
    bool all_have_turns = (times->max_ns - times->min_ns) < MIN_TURN_PART * (double)times->max_ns;
    HP_FOR_EACH_RANK (rank, query) {
        int64_t extra_ns = hp_sums_get(&cause->busy, (uint64_t)rank->rank) - times->min_ns;
        if (all_have_turns || 2 * extra_ns >= times->max_ns - times->min_ns ||
            2 * hp_sums_get(&cause->costs, (uint64_t)rank->rank) > top_cost_ns)
            hp_rank_set_add(&ranks, rank->rank, rank->rank);
    }
    return ranks;
}

static enum hp_shape shape_of_imbalance(const struct hp_verdict_builder *builder,
                                        const struct hp_root_cause *cause, struct cause_plan *plan,
                                        int64_t saving_ns)
{
    size_t count = hp_rank_set_size(&plan->ranks);
    double excess_ns = hp_distribution_excess(&cause->distribution);
    bool totals_explain = 2 * excess_ns >= mean_cost_ns(builder, cause);
    if (builder->shares_cores && !is_idle_time(builder, cause)) {
        totals_explain = 2 * excess_ns >= (double)saving_ns && cause->distribution.slow.count;
        hp_rank_set_deinit(&plan->ranks);
        plan->ranks = totals_explain ? copy_of(&cause->distribution.slow)
                                     : ranks_taking_turns(builder->query, cause);
        count = hp_rank_set_size(&plan->ranks);
    }
    if (count == builder->query->run.ranks.count || (count > 1 && !totals_explain))
        return HP_SHAPE_MOVING_IMBALANCE;
    return is_serial(cause) ? HP_SHAPE_SERIAL_SECTION : HP_SHAPE_IMBALANCE;
}

/* Whether the other ranks may wait for the cause in calls whose partners are unknown. */
static bool waits_outside_mpi(const struct hp_verdict_builder *builder,
                              const struct hp_root_cause *cause)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    return cause->is_from_totals &&
           (!efficiency->uses_mpi ||
            2 * efficiency->mean_idle_ns >= hp_distribution_excess(&cause->distribution));
}

/* The most time that any rank's communication takes apart from waiting. It can mask no more. */
static int64_t most_transfer_on_a_rank_ns(const struct hp_query *query)
{
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        if (hp_time_category_of(query, hp_node_function(query, row->node)) == HP_TIME_IN_TRANSFER)
            hp_sums_add(&by_rank, (uint64_t)row->rank, row->busy_ns);
    }
    int64_t ns = hp_sums_top(&by_rank).weight;
    hp_sums_deinit(&by_rank);
    return ns;
}

/* The cause stays on its ranks, but keeps nobody waiting in that pattern. */
static int64_t saving_without_waits(const struct hp_verdict_builder *builder,
                                    const struct hp_root_cause *cause,
                                    const struct cause_plan *plan, enum hp_pattern pattern)
{
    int64_t ns = HP_MIN(hp_verdict_saving_of(builder, plan->removed),
                        hp_gain_of_busiest_rank_ns(builder->query, cause, pattern));
    return HP_MIN(ns, builder->baseline_ns - builder->context.efficiency.max_working_ns);
}

/* That of a target that serves its window while it computes; 0 where another remedy does as well.
 * Tasks from a counter balance themselves, so there is no other for them. */
static int64_t saving_of_progress(const struct hp_verdict_builder *builder,
                                  const struct hp_root_cause *cause, const struct cause_plan *plan)
{
    if (plan->removed == HP_NO_REPLAY)
        return 0;
    int64_t ns = saving_without_waits(builder, cause, plan, HP_WAIT_FOR_TARGET);
    int64_t counter_ns =
        HP_MIN(hp_loss_at_task_counter_ns(builder->query, builder->context.sites, cause),
               builder->baseline_ns - llround(builder->context.efficiency.mean_working_ns));
    if (counter_ns > 0)
        return HP_MAX(counter_ns, ns);
    bool is_best = (double)ns > MIN_PROGRESS_ADVANTAGE *
                                    (double)hp_verdict_saving_of(builder, plan->balanced) &&
                   2 * ns > hp_verdict_saving_of(builder, plan->overlapped);
    return is_best ? ns : 0;
}

/* Ranks that form a chain together wait for at least as long as overlapping them saves. */
static bool ranks_wait(const struct hp_query *query, const struct hp_rank_set *ranks,
                       int64_t saving_ns)
{
    int64_t waited_ns = 0;
    for (size_t i = 0; i < query->run.wait_results.wait_sums.count; i++) {
        const struct hp_wait_sum_row *row = &query->run.wait_results.wait_sums.items[i];
        waited_ns += hp_rank_set_has(ranks, row->rank) ? row->wait_ns : 0;
    }
    return 2 * waited_ns >= saving_ns;
}

/* Sets the plan's ranks to those that the finding names. */
static struct judgement judge(const struct hp_verdict_builder *builder,
                              const struct hp_root_cause *cause, struct cause_plan *plan)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    int64_t balanced_ns = hp_verdict_saving_of(builder, plan->balanced);
    int64_t overlapped_ns = hp_verdict_saving_of(builder, plan->overlapped);
    if (cause->is_of_dispatcher || is_dispatchers_own(builder, cause)) {
        hp_rank_set_deinit(&plan->ranks);
        hp_rank_set_add(&plan->ranks, builder->context.dispatcher.rank,
                        builder->context.dispatcher.rank);
        return cause->is_of_dispatcher
                   ? (struct judgement){.shape = HP_SHAPE_IDLE_DISPATCHER, .saving_ns = balanced_ns}
                   : (struct judgement){.shape = HP_SHAPE_BUSY_DISPATCHER,
                                        .saving_ns = balanced_ns};
    }
    if (hp_cause_is_under_lock(cause) &&
        (plan->overlapped != HP_NO_REPLAY || plan->removed != HP_NO_REPLAY)) {
        hp_rank_set_deinit(&plan->ranks);
        plan->ranks = hp_contending_ranks(builder->query, builder->context.sites, cause);
        return (struct judgement){
            .shape = HP_SHAPE_LOCK_CONTENTION,
            .saving_ns = plan->removed == HP_NO_REPLAY
                             ? overlapped_ns
                             : saving_without_waits(builder, cause, plan, HP_WAIT_FOR_LOCK)};
    }
    int64_t progress_ns = saving_of_progress(builder, cause, plan);
    if (progress_ns > 0) {
        hp_rank_set_deinit(&plan->ranks);
        plan->ranks = hp_sums_leading_ranks(&cause->costs);
        return (struct judgement){.shape = HP_SHAPE_BUSY_TARGET, .saving_ns = progress_ns};
    }
    if (overlapped_ns > 2 * HP_MAX(balanced_ns, 0) && !is_serial(cause)) {
        struct hp_rank_set chain = hp_sums_leading_ranks(&cause->busy);
        if (ranks_wait(builder->query, &chain, overlapped_ns)) {
            hp_rank_set_deinit(&plan->ranks);
            plan->ranks = chain;
            return (struct judgement){.shape = HP_SHAPE_SERIALISATION, .saving_ns = overlapped_ns};
        }
        /* Ranks that have no part in the work wait for it, and would take their shares at once. */
        hp_rank_set_deinit(&chain);
        balanced_ns = overlapped_ns;
    }
    struct judgement judgement = {.saving_ns = balanced_ns};
    if (waits_outside_mpi(builder, cause)) {
        /* No dependency is known, so the ranks are taken to wait for the slowest. */
        judgement.saving_ns = HP_MIN(llround(hp_distribution_excess(&cause->distribution)),
                                     efficiency->max_useful_ns - efficiency->mean_useful_ns);
    } else if (plan->unmasked != HP_NO_REPLAY &&
               !hp_verdict_saves_enough(builder, judgement.saving_ns, HP_MIN_FINDING_FRACTION)) {
        judgement.is_masked = true;
        judgement.saving_ns = HP_MIN(hp_verdict_saving_of(builder, plan->unmasked) -
                                         (efficiency->elapsed_ns - efficiency->ideal_ns),
                                     balanced_ns + most_transfer_on_a_rank_ns(builder->query));
    }
    judgement.shape = shape_of_imbalance(builder, cause, plan, judgement.saving_ns);
    if (judgement.shape == HP_SHAPE_SERIAL_SECTION && !judgement.is_masked && plan->may_be_chain &&
        4 * (efficiency->max_working_ns - llround(efficiency->mean_working_ns)) <
            judgement.saving_ns)
        judgement.shape = HP_SHAPE_ALTERNATION;
    return judgement;
}

static const char *kind_of(const struct hp_verdict_builder *builder,
                           const struct hp_root_cause *cause, const struct cause_plan *plan,
                           struct judgement judgement)
{
    static const char *const kinds[] = {
        [HP_SHAPE_IMBALANCE] = "imbalance",
        [HP_SHAPE_SERIAL_SECTION] = "serial section",
        [HP_SHAPE_MOVING_IMBALANCE] = "moving imbalance",
        [HP_SHAPE_ALTERNATION] = "serialisation",
        [HP_SHAPE_SERIALISATION] = "serialisation",
        [HP_SHAPE_LOCK_CONTENTION] = "lock contention",
        [HP_SHAPE_BUSY_TARGET] = "busy target",
        [HP_SHAPE_IDLE_DISPATCHER] = "dispatcher",
        [HP_SHAPE_BUSY_DISPATCHER] = "dispatcher",
    };
    if (judgement.shape >= HP_SHAPE_LOCK_CONTENTION)
        return kinds[judgement.shape];
    if (is_idle_time(builder, cause))
        return "off-cpu";
    if (plan->slow_host != HP_NONE)
        return "slow host";
    if (cause->category == HP_TIME_IN_FILE_IO)
        return "file I/O";
    if (cause->category == HP_TIME_ON_GPU && judgement.shape != HP_SHAPE_SERIALISATION)
        return "gpu imbalance";
    return judgement.is_masked ? "masked imbalance" : kinds[judgement.shape];
}

static const char *view_of(const struct hp_verdict_builder *builder,
                           const struct hp_root_cause *cause, const struct cause_plan *plan)
{
    if (cause->category == HP_TIME_IN_FILE_IO)
        return "io";
    if (cause->is_from_totals)
        return "imbalance";
    if (cause->category != HP_TIME_ON_GPU)
        return plan->slow_host != HP_NONE ? "hosts" : "causes";
    /* Copies and other work that is no kernel have a description in brackets for a name. */
    return hp_function_name(builder->query, cause->function)[0] == '[' ? "gpu-copies"
                                                                       : "gpu-kernels";
}

static const char *remedy_of(const struct hp_verdict_builder *builder,
                             const struct hp_root_cause *cause, const struct cause_plan *plan,
                             struct judgement judgement)
{
    if (judgement.shape == HP_SHAPE_IDLE_DISPATCHER)
        return "Giving it a worker's share";
    if (judgement.shape == HP_SHAPE_BUSY_DISPATCHER)
        return "Sharing that work among all ranks";
    if (judgement.shape == HP_SHAPE_LOCK_CONTENTION)
        return "Doing that work outside the lock";
    if (judgement.shape == HP_SHAPE_BUSY_TARGET)
        return "Progress on the target, by the library's asynchronous progress or by frequent "
               "calls such as MPI_Iprobe in that work,";
    if (judgement.shape == HP_SHAPE_SERIALISATION)
        return "Running it on all of them at once, as a full pipeline does,";
    if (judgement.shape == HP_SHAPE_ALTERNATION)
        return "Sharing it among all ranks";
    if (judgement.is_masked)
        return "Communication masks this for now; without its cost, balancing this";
    if (judgement.is_joint)
        return "Equal shares of this alone would make other ranks the last. As part of evening out "
               "all work, this";
    if (waits_outside_mpi(builder, cause))
        return "If the others wait for that, balancing it";
    return plan->slow_host != HP_NONE || is_idle_time(builder, cause) ? "Fixing this"
                                                                      : "Balancing this";
}

static bool is_undersampled(const struct hp_root_cause *cause)
{
    return cause->category == HP_TIME_IN_CODE && cause->samples < HP_ENOUGH_SAMPLES &&
           2 * cause->measured_ns <= cause->cost_ns;
}

static bool is_worth_naming(const struct hp_verdict_builder *builder, const struct state *state,
                            const struct hp_root_cause *cause, struct judgement judgement)
{
    if (is_undersampled(cause) &&
        (double)judgement.saving_ns < MIN_UNDERSAMPLED_FRACTION * (double)state->max_saving_ns)
        return false;
    /* A rank that waits for its worker processes is late by their work, which is another finding.
     */
    if (is_idle_time(builder, cause) && cause->category != HP_TIME_OFF_CPU &&
        2 * hp_other_processes_of(builder->query).cpu_ns >= cause->busy.total &&
        2 * cause->distribution.min_ns >= cause->distribution.max_ns)
        return false;
    /* Where cores are shared, equal sleeps end at different times. */
    if (builder->shares_cores && judgement.shape == HP_SHAPE_MOVING_IMBALANCE &&
        2 * cause->measured_ns > cause->cost_ns)
        return false;
    /* There a rank also falls behind by chance, and the replay keeps it behind. Ranks that form a
     * chain wait throughout the run. */
    if (builder->shares_cores && judgement.shape == HP_SHAPE_SERIALISATION &&
        !hp_verdict_saves_enough(builder, llround(mean_cost_ns(builder, cause)),
                                 HP_MIN_BACKGROUND_FRACTION))
        return false;
    double part = HP_MIN_FINDING_FRACTION;
    if (is_idle_time(builder, cause))
        part = HP_MIN_BACKGROUND_FRACTION;
    else if (builder->shares_cores)
        part = MIN_SHARED_FRACTION;
    return hp_verdict_saves_enough(builder, judgement.saving_ns, part);
}

static void add_cause(struct hp_verdict_builder *builder, const struct hp_root_cause *cause,
                      const struct cause_plan *plan, struct judgement judgement)
{
    /* The code that a slow host or a dispatcher's workers run is more than the one function. */
    if (plan->slow_host == HP_NONE && !cause->is_of_dispatcher)
        judgement.saving_ns = HP_MIN(judgement.saving_ns, cause->busy.total);
    struct hp_strbuf buffer = {0};
    hp_describe_cause(&buffer, &builder->context, cause, judgement.shape, &plan->ranks,
                      plan->slow_host);
    hp_verdict_add_saving(&buffer, builder, remedy_of(builder, cause, plan, judgement),
                          judgement.saving_ns);
    if (is_undersampled(cause) && cause->node != HP_NODE_UNSAMPLED)
        hp_strbuf_add(&buffer,
                      " There are too few samples (%.0f) to be sure of the function; run for "
                      "longer or raise --sample-rate.",
                      cause->samples);
    builder->program_findings += !is_idle_time(builder, cause);
    hp_verdict_add_finding(builder,
                           (struct hp_finding){.kind = kind_of(builder, cause, plan, judgement),
                                               .view = view_of(builder, cause, plan),
                                               .node = cause->node,
                                               .saving_ns = judgement.saving_ns,
                                               .precedence = HP_OF_PROGRAM},
                           &plan->ranks, &buffer);
}

static bool may_share_saving(const struct hp_verdict_builder *builder,
                             const struct hp_root_cause *cause, const struct cause_plan *plan,
                             const struct judgement *judgement, const struct hp_sums *work)
{
    double late_ns =
        hp_sums_over(work, &plan->ranks) / (double)HP_MAX(hp_rank_set_size(&plan->ranks), 1);
    return plan->may_be_chain && judgement->shape <= HP_SHAPE_SERIAL_SECTION &&
           !judgement->is_masked && !is_undersampled(cause) && !waits_outside_mpi(builder, cause) &&
           late_ns >= BUSIEST_WITHIN * (double)hp_sums_top(work).weight;
}

/* Equal shares of one function save little where other ranks are nearly as busy with another. What
 * balancing all code would save beyond the findings is then divided among the busiest ranks'
 * causes, and those too small to name. Returns the part of the latter. */
static int64_t share_joint_saving(const struct hp_verdict_builder *builder,
                                  const struct state *state, struct judgement *judgements)
{
    int64_t left_ns = hp_verdict_saving_of(builder, state->all_balanced);
    for (size_t i = 0; i < state->causes.count; i++)
        left_ns -= judgements[i].is_finding ? judgements[i].saving_ns : 0;
    if (!hp_verdict_saves_enough(builder, left_ns, HP_MIN_BACKGROUND_FRACTION))
        return 0;
    struct hp_sums work = hp_work_of_ranks(builder->query);
    double weights[MAX_CAUSES + 1] = {0};
    double rest = (double)state->causes.rest_ns / (double)builder->query->run.ranks.count;
    /* Where cores are shared, most small costs are chance. */
    rest = builder->shares_cores ? 0 : rest;
    double whole = rest;
    for (size_t i = 0; i < state->causes.count; i++) {
        const struct hp_root_cause *cause = &state->causes.items[i];
        if (may_share_saving(builder, cause, &state->plans[i], &judgements[i], &work))
            whole += weights[i] = hp_distribution_excess(&cause->distribution);
    }
    hp_sums_deinit(&work);
    for (size_t i = 0; i < state->causes.count; i++) {
        int64_t own_ns = judgements[i].is_finding ? judgements[i].saving_ns : 0;
        int64_t share_ns =
            weights[i] > 0 ? llround(fmin((double)left_ns * weights[i] / whole, weights[i])) : 0;
        if (2 * share_ns > own_ns &&
            hp_verdict_saves_enough(builder, own_ns + share_ns, HP_MIN_BACKGROUND_FRACTION))
            judgements[i] = (struct judgement){.shape = judgements[i].shape,
                                               .saving_ns = own_ns + share_ns,
                                               .is_finding = true,
                                               .is_joint = true};
    }
    return rest > 0 ? llround(fmin((double)left_ns * rest / whole, rest)) : 0;
}

static void add_scattered(struct hp_verdict_builder *builder, int64_t saving_ns)
{
    if (!hp_verdict_saves_enough(builder, saving_ns, HP_MIN_BACKGROUND_FRACTION))
        return;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "Small imbalances in many functions keep ranks waiting.");
    hp_verdict_add_saving(&buffer, builder, "Balancing them all", saving_ns);
    builder->program_findings++;
    hp_verdict_add_finding(builder,
                           (struct hp_finding){.kind = "scattered imbalance",
                                               .view = "causes",
                                               .node = HP_NONE,
                                               .saving_ns = saving_ns,
                                               .precedence = HP_OF_PROGRAM},
                           NULL, &buffer);
}

/* Threads that take turns with a lock and with the cores make their ranks late by chance. */
static bool is_effect_of_thread_lock(const struct hp_verdict_builder *builder,
                                     const struct hp_root_cause *cause)
{
    for (size_t i = 0; builder->shares_cores && i < builder->findings->list.count; i++) {
        const struct hp_finding *finding = &builder->findings->list.items[i];
        if (finding->lock != 0 &&
            (hp_phases_overlap(builder->query, cause->node, finding->node) ||
             hp_node_is_within(builder->query, finding->lock, cause->function)))
            return true;
    }
    return false;
}

/* One more worker gains nothing while the others wait for the dispatcher, or for a long task. */
static void judge_idle_dispatcher(const struct state *state, struct judgement *judgements)
{
    for (size_t i = 0; i < state->causes.count; i++)
        for (size_t j = 0; state->causes.items[i].is_of_dispatcher && j < state->causes.count; j++)
            if (j != i && judgements[j].is_finding &&
                2 * judgements[j].saving_ns > judgements[i].saving_ns)
                judgements[i].is_finding = false;
}

static void add_causes(struct hp_verdict_builder *builder, void *planned)
{
    struct state *state = planned;
    replay_further(builder, state);
    struct judgement judgements[MAX_CAUSES + 1] = {0};
    bool has_slow_host = false;
    for (size_t i = 0; i < state->causes.count; i++) {
        const struct hp_root_cause *cause = &state->causes.items[i];
        struct cause_plan *plan = &state->plans[i];
        judgements[i] = judge(builder, cause, plan);
        if ((has_slow_host && plan->slow_host != HP_NONE) ||
            is_effect_of_thread_lock(builder, cause))
            plan->may_be_chain = false;
        else
            judgements[i].is_finding = is_worth_naming(builder, state, cause, judgements[i]);
        if (judgements[i].is_finding && !is_idle_time(builder, cause))
            state->max_saving_ns = HP_MAX(state->max_saving_ns, judgements[i].saving_ns);
        has_slow_host |= judgements[i].is_finding && plan->slow_host != HP_NONE;
    }
    judge_idle_dispatcher(state, judgements);
    add_scattered(builder, share_joint_saving(builder, state, judgements));
    for (size_t i = 0; i < state->causes.count; i++) {
        if (judgements[i].is_finding)
            add_cause(builder, &state->causes.items[i], &state->plans[i], judgements[i]);
        hp_rank_set_deinit(&state->plans[i].ranks);
    }
    hp_root_causes_deinit(&state->causes);
    free(state);
}

const struct hp_finding_source hp_cause_findings = {.plan = plan_causes, .judge = add_causes};
