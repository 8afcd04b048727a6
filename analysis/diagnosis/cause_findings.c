/* Findings about what keeps ranks waiting. The replays tell the shapes apart.
 *
 * For example, four ranks spend 1 s each in sweep, and each waits 3 s for the others. If balancing
 * sweep saves 3 s, they took turns to have all of it: a moving imbalance. If that saves nothing,
 * but running it on all at once does, they form a chain: serialisation. */
#include "analysis/diagnosis/verdict_builder.h"
#include "analysis/text/format.h"

#include <math.h>
#include <stdlib.h>

static const double MIN_CAUSE_FRACTION = 0.02; /* of the baseline, for a cause to be replayed */
/* The same for a finding where cores are shared, and CPU times differ more by chance. */
static const double MIN_SHARED_FRACTION = 0.05;
/* Of the largest saving, for one with too few samples. */
static const double MIN_UNDERSAMPLED_FRACTION = 0.25;
static const double MAX_OTHER_RANKS_PART = 0.02; /* of a function that still counts as serial */
static const double MIN_TURN_PART = 0.25; /* of the slowest rank's time, that another lacks */
static const double MIN_LOCK_PART = 0.25; /* of a cause's cost */

enum {
    MAX_CAUSES = 4 /* from waits; totals may add one */
};

/* The first three are replays. */
struct cause_plan {
    int balanced;             /* or for other shapes than imbalance, their remedy */
    int overlapped;           /* or HP_NO_REPLAY */
    int unmasked;             /* balanced on a network that costs nothing, or HP_NO_REPLAY */
    struct hp_rank_set ranks; /* that are late, or that wait */
    uint32_t slow_host;       /* or HP_NONE */
};

struct state {
    struct hp_root_causes causes;
    struct cause_plan plans[MAX_CAUSES + 1];
    int all_balanced;      /* a replay */
    int64_t balanced_ns;   /* what the findings so far save */
    int64_t max_saving_ns; /* of one of those */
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

static bool is_under_lock(const struct hp_root_cause *cause)
{
    return (double)cause->lock_costs.total > MIN_LOCK_PART * (double)cause->cost_ns;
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
    return builder->context.dispatcher.rank >= 0 && is_serial(cause) &&
           hp_sums_top(&cause->busy).index == (uint64_t)builder->context.dispatcher.rank;
}

static void plan_cause(struct hp_verdict_builder *builder, const struct hp_root_cause *cause,
                       struct cause_plan *plan)
{
    const struct hp_dispatcher *dispatcher = &builder->context.dispatcher;
    *plan = (struct cause_plan){.balanced = HP_NO_REPLAY,
                                .overlapped = HP_NO_REPLAY,
                                .unmasked = HP_NO_REPLAY,
                                .ranks = late_ranks(builder, cause),
                                .slow_host = HP_NONE};
    if (cause->category == HP_TIME_IN_CODE && !cause->is_of_dispatcher)
        plan->slow_host = slow_host_of(builder, &plan->ranks);
    if (cause->is_of_dispatcher) {
        double workers = (double)hp_rank_set_size(&dispatcher->workers);
        plan->balanced =
            hp_verdict_plan_shortening(builder, HP_NONE, 1 / (workers + 1), &dispatcher->workers);
    } else if (is_idle_time(builder, cause)) {
        plan->balanced = hp_verdict_plan_shortening(builder, cause->function, 1, &plan->ranks);
    } else if (plan->slow_host != HP_NONE) {
        double ratio = builder->context.hosts[plan->slow_host].ratio;
        plan->balanced = hp_verdict_plan_shortening(builder, HP_NONE, 1 - 1 / ratio, &plan->ranks);
    } else if (dispatcher->rank >= 0 && !is_dispatchers_own(builder, cause)) {
        /* A farm gives a worker that lacks a core fewer tasks, which a replay cannot undo. */
        if (!builder->shares_cores)
            plan->balanced =
                hp_verdict_plan_change(builder, HP_OVERLAP, cause->function, &dispatcher->workers);
    } else {
        plan->balanced = hp_verdict_plan_change(builder, HP_BALANCE, cause->function, NULL);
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
    double cost_ns = (double)state->causes.rest_ns;
    for (size_t i = 0; i < state->causes.count; i++) {
        const struct hp_root_cause *cause = &state->causes.items[i];
        plan_cause(builder, cause, &state->plans[i]);
        cost_ns += i && cause->category == HP_TIME_IN_CODE ? (double)cause->cost_ns : 0;
    }
    if (builder->context.dispatcher.rank < 0 &&
        cost_ns / ranks >= HP_MIN_BACKGROUND_FRACTION / 2 * baseline_ns)
        state->all_balanced = hp_verdict_plan_change(builder, HP_BALANCE, HP_NONE, NULL);
    return state;
}

/* ---- Judging -------------------------------------------------------------------------------- */

/* What the replays make of a cause. */
struct judgement {
    enum hp_shape shape;
    int64_t saving_ns;
    bool is_masked; /* the saving is that on a network that costs nothing */
    bool is_joint;  /* the saving is its share of that of several causes */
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

/* Those that held the lock while another waited, and those that waited for it. */
static struct hp_rank_set contending_ranks(const struct hp_query *query,
                                           const struct hp_root_cause *cause)
{
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < cause->lock_costs.list.count; i++)
        hp_sums_add(&by_rank, cause->lock_costs.list.items[i].index,
                    cause->lock_costs.list.items[i].weight);
    for (size_t i = 0; i < query->run.wait_results.wait_sums.count; i++) {
        const struct hp_wait_sum_row *row = &query->run.wait_results.wait_sums.items[i];
        if (row->pattern == HP_WAIT_FOR_LOCK)
            hp_sums_add(&by_rank, (uint64_t)row->rank, row->wait_ns);
    }
    struct hp_rank_set ranks = hp_sums_leading_ranks(&by_rank);
    hp_sums_deinit(&by_rank);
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
                                        .saving_ns = overlapped_ns};
    }
    bool is_chain = overlapped_ns > 2 * HP_MAX(balanced_ns, 0);
    if (plan->overlapped != HP_NO_REPLAY && !is_serial(cause) &&
        (is_under_lock(cause) || is_chain)) {
        hp_rank_set_deinit(&plan->ranks);
        plan->ranks = is_under_lock(cause) ? contending_ranks(builder->query, cause)
                                           : hp_sums_leading_ranks(&cause->busy);
        return (struct judgement){.shape = is_under_lock(cause) ? HP_SHAPE_LOCK_CONTENTION
                                                                : HP_SHAPE_SERIALISATION,
                                  .saving_ns = overlapped_ns};
    }
    struct judgement judgement = {.saving_ns = is_chain ? overlapped_ns : balanced_ns};
    if (waits_outside_mpi(builder, cause)) {
        /* No dependency is known, so the ranks are taken to wait for the slowest. */
        judgement.saving_ns = HP_MIN(llround(hp_distribution_excess(&cause->distribution)),
                                     efficiency->max_useful_ns - efficiency->mean_useful_ns);
    } else if (plan->unmasked != HP_NO_REPLAY &&
               !hp_verdict_saves_enough(builder, judgement.saving_ns, HP_MIN_FINDING_FRACTION)) {
        judgement.is_masked = true;
        judgement.saving_ns = hp_verdict_saving_of(builder, plan->unmasked) -
                              (efficiency->elapsed_ns - efficiency->ideal_ns);
    }
    judgement.shape = shape_of_imbalance(builder, cause, plan, judgement.saving_ns);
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
        [HP_SHAPE_SERIALISATION] = "serialisation",
        [HP_SHAPE_LOCK_CONTENTION] = "lock contention",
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
    if (judgement.shape == HP_SHAPE_SERIALISATION)
        return "Running it on all of them at once, as a full pipeline does,";
    if (judgement.is_masked)
        return "Communication masks this for now; without its cost, balancing this";
    if (judgement.is_joint)
        return "Other ranks would be the last if only this were balanced. Together with their "
               "work, "
               "balancing it";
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
    double part = HP_MIN_FINDING_FRACTION;
    if (is_idle_time(builder, cause))
        part = HP_MIN_BACKGROUND_FRACTION;
    else if (builder->shares_cores)
        part = MIN_SHARED_FRACTION;
    return hp_verdict_saves_enough(builder, judgement.saving_ns, part);
}

static void add_cause(struct hp_verdict_builder *builder, struct state *state,
                      const struct hp_root_cause *cause, const struct cause_plan *plan,
                      struct judgement judgement)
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
    if (!is_idle_time(builder, cause)) {
        builder->program_findings++;
        state->balanced_ns += judgement.saving_ns;
        state->max_saving_ns = HP_MAX(state->max_saving_ns, judgement.saving_ns);
    }
    hp_verdict_add_finding(builder,
                           (struct hp_finding){.kind = kind_of(builder, cause, plan, judgement),
                                               .view = view_of(builder, cause, plan),
                                               .node = cause->node,
                                               .saving_ns = judgement.saving_ns,
                                               .precedence = HP_OF_PROGRAM},
                           &plan->ranks, &buffer);
}

/* Causes that make different ranks late at the same time save little one by one. They share what
 * balancing everything would save beyond the findings so far, as do the causes too small to name.
 */
static void add_joint_causes(struct hp_verdict_builder *builder, struct state *state,
                             struct judgement *judgements, const bool *is_added)
{
    int64_t left_ns = hp_verdict_saving_of(builder, state->all_balanced) - state->balanced_ns;
    if (!hp_verdict_saves_enough(builder, left_ns, HP_MIN_BACKGROUND_FRACTION))
        return;
    double cost_ns = (double)state->causes.rest_ns, whole_ns = (double)left_ns;
    for (size_t i = 0; i < state->causes.count; i++)
        if (!is_added[i] && state->causes.items[i].category == HP_TIME_IN_CODE)
            cost_ns += (double)state->causes.items[i].cost_ns;
    for (size_t i = 0; i < state->causes.count && cost_ns > 0; i++) {
        const struct hp_root_cause *cause = &state->causes.items[i];
        double excess_ns = hp_distribution_excess(&cause->distribution);
        judgements[i].is_joint = true;
        judgements[i].saving_ns =
            llround(fmin(whole_ns * (double)cause->cost_ns / cost_ns, excess_ns));
        if (is_added[i] || cause->category != HP_TIME_IN_CODE || is_undersampled(cause) ||
            judgements[i].shape > HP_SHAPE_SERIAL_SECTION ||
            !hp_verdict_saves_enough(builder, judgements[i].saving_ns, HP_MIN_BACKGROUND_FRACTION))
            continue;
        add_cause(builder, state, cause, &state->plans[i], judgements[i]);
        left_ns -= judgements[i].saving_ns;
    }
    if (!hp_verdict_saves_enough(builder, left_ns, HP_MIN_BACKGROUND_FRACTION))
        return;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "Small imbalances in many functions keep ranks waiting.");
    hp_verdict_add_saving(&buffer, builder, "Balancing them all", left_ns);
    builder->program_findings++;
    hp_verdict_add_finding(builder,
                           (struct hp_finding){.kind = "scattered imbalance",
                                               .view = "causes",
                                               .node = HP_NONE,
                                               .saving_ns = left_ns,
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

static void add_causes(struct hp_verdict_builder *builder, void *planned)
{
    struct state *state = planned;
    struct judgement judgements[MAX_CAUSES + 1];
    bool is_added[MAX_CAUSES + 1] = {0}, has_slow_host = false;
    for (size_t i = 0; i < state->causes.count; i++) {
        const struct hp_root_cause *cause = &state->causes.items[i];
        struct cause_plan *plan = &state->plans[i];
        judgements[i] = judge(builder, cause, plan);
        if ((has_slow_host && plan->slow_host != HP_NONE) ||
            is_effect_of_thread_lock(builder, cause)) {
            is_added[i] = true;
        } else if (is_worth_naming(builder, state, cause, judgements[i])) {
            add_cause(builder, state, cause, plan, judgements[i]);
            is_added[i] = true;
            has_slow_host |= plan->slow_host != HP_NONE;
        }
    }
    add_joint_causes(builder, state, judgements, is_added);
    for (size_t i = 0; i < state->causes.count; i++)
        hp_rank_set_deinit(&state->plans[i].ranks);
    hp_root_causes_deinit(&state->causes);
    free(state);
}

const struct hp_finding_source hp_cause_findings = {.plan = plan_causes, .judge = add_causes};
