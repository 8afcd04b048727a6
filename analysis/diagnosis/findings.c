/* Decides the findings, in three steps:
 *
 * 1. Plan. Each candidate adds the replay of its remedy to a list. Candidates are the root causes
 * of waits, losses among threads, slow steps, and what all ranks pay for alike.
 * 2. Replay. The whole list takes one pass over the events, which the merge makes and stores.
 * 3. Judge. A candidate whose remedy saves enough is a finding. The replays also tell shapes apart.
 *
 * For example, four ranks spend 1 s each in sweep, and each waits 3 s for the others. If balancing
 * sweep saves 3 s, they took turns to have all of it: a moving imbalance. If that saves nothing,
 * but running it on all at once does, they form a chain: serialisation.
 *
 * Where threads wait for cores, who waits for whom is much a matter of chance. The program is then
 * judged on a baseline, its replay with a core for each thread and a network that costs nothing,
 * and the way from the run to that is a finding of its own. */
#include "analysis/diagnosis/findings.h"

#include "analysis/diagnosis/differences.h"
#include "analysis/diagnosis/finding_text.h"
#include "analysis/diagnosis/hangs.h"
#include "analysis/diagnosis/slow_steps.h"
#include "analysis/diagnosis/totals_text.h"
#include "analysis/profile/other_processes.h"
#include "analysis/system/endings.h"
#include "analysis/text/format.h"
#include "analysis/text/layout.h"
#include "merge/whatif/predict.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Fractions of the baseline: for a cause to be replayed, for a finding, and for one of background
 * noise. Any shared machine takes ranks off the CPU unevenly, and any program spends some time in
 * transfer, so those need more to be mentioned. */
static const double MIN_CAUSE_FRACTION = 0.02, MIN_FINDING_FRACTION = 0.03,
                    MIN_BACKGROUND_FRACTION = 0.1;
static const double MIN_BLOCKED_FRACTION = 0.25; /* of the run, on every rank */
/* CPU times that nobody was seen to wait for also differ by chance. */
static const double MIN_MASKED_FRACTION = 0.05;
static const double MIN_SAVING_NS = 5e6;
/* Of the largest saving, for one with too few samples. */
static const double MIN_UNDERSAMPLED_FRACTION = 0.25;
/* A run that was cut short gets findings only if the analysed time is at least this part of a
 * rank's mean time between MPI_Init and MPI_Finalize. */
static const double MIN_COVERAGE = 0.5;
static const double HEALTHY_EFFICIENCY = 0.85;
static const double MAX_OTHER_RANKS_PART = 0.02; /* of a function that still counts as serial */
static const double MIN_TURN_PART = 0.25; /* of the slowest rank's time, that another lacks */
static const double MIN_LOCK_PART = 0.25; /* of a cause's cost */
/* Of the run: waiting for cores then comes before even a large finding about the program. */
static const double DOMINANT_FRACTION = 2.0 / 3;

enum {
    MAX_CAUSES = 4,
    MAX_CHANGES = 4, /* in one replay */
    MAX_REPLAYS = 2 * (MAX_CAUSES + 1) + 10,
    NO_REPLAY = -1,
};

enum thread_loss_kind {
    SERIAL_SHARE,
    UNEVEN_THREADS,
    THREAD_LOCK,
    THREAD_LOSS_KINDS
};

struct cause_plan {
    int balanced;             /* or for other shapes than imbalance, their remedy */
    int overlapped;           /* or NO_REPLAY */
    int unmasked;             /* balanced on a network that costs nothing, or NO_REPLAY */
    struct hp_rank_set ranks; /* that are late, or that wait */
    uint32_t slow_host;       /* or HP_NONE */
};

struct builder {
    struct hp_verdict_context context;
    const struct hp_query *query;
    struct hp_findings *findings;
    struct hp_phase_finder finder;
    bool shares_cores;
    bool has_failed; /* it hung or crashed */

    struct hp_scenario scenarios[MAX_REPLAYS];
    struct hp_change changes[MAX_REPLAYS][MAX_CHANGES];
    int64_t savings_ns[MAX_REPLAYS]; /* over the run as it was */
    int replay_count;
    char *failure; /* why there are no replays, or NULL */

    struct hp_root_causes causes;
    struct cause_plan plans[MAX_CAUSES + 1];
    struct hp_thread_loss losses[THREAD_LOSS_KINDS];
    struct hp_slow_steps steps;
    bool has_slow_steps;
    /* Numbers of replays, or NO_REPLAY. */
    int baseline, all_balanced, without_files, even_steps, loss_replays[THREAD_LOSS_KINDS];

    int64_t baseline_ns;     /* its length */
    int64_t balanced_ns;     /* what the findings about imbalance so far save */
    int64_t max_saving_ns;   /* of one of those */
    size_t program_findings; /* those about the program's own work */
};

/* ---- Replays -------------------------------------------------------------------------------- */

/* On the baseline. `ranks` must last until the replay. */
static int plan_replay(struct builder *builder, const struct hp_change *changes, size_t count,
                       const struct hp_rank_set *ranks)
{
    int number = builder->replay_count++;
    for (size_t i = 0; i < count; i++)
        builder->changes[number][i] = changes[i];
    builder->scenarios[number] = (struct hp_scenario){.changes = builder->changes[number],
                                                      .change_count = count,
                                                      .ranks = ranks,
                                                      .has_free_network = builder->shares_cores,
                                                      .has_own_cores = builder->shares_cores};
    return number;
}

static int plan_change(struct builder *builder, enum hp_change_kind kind, uint32_t function,
                       const struct hp_rank_set *ranks)
{
    return plan_replay(builder, &(struct hp_change){.kind = kind, .function = function}, 1, ranks);
}

/* Takes the fraction `part` off a function's time. */
static struct hp_change shortening(uint32_t function, double part)
{
    return (struct hp_change){.kind = HP_MAKE_FASTER,
                              .function = function,
                              .factor = part < 1 ? 1 / (1 - part) : INFINITY};
}

static int plan_shortening(struct builder *builder, uint32_t function, double part,
                           const struct hp_rank_set *ranks)
{
    struct hp_change change = shortening(function, part);
    return plan_replay(builder, &change, 1, ranks);
}

static void run_replays(struct builder *builder)
{
    struct hp_error err;
    if (hp_predict(builder->query, builder->scenarios, (size_t)builder->replay_count,
                   builder->savings_ns, NULL, &err) < 0) {
        builder->failure = hp_strdup(err.text);
        memset(builder->savings_ns, 0, sizeof builder->savings_ns);
    }
    builder->baseline_ns = builder->context.efficiency.elapsed_ns;
    if (builder->baseline != NO_REPLAY)
        builder->baseline_ns =
            HP_MAX(builder->baseline_ns - builder->savings_ns[builder->baseline], 0);
}

/* Over the baseline. */
static int64_t saving_of(const struct builder *builder, int replay)
{
    if (replay == NO_REPLAY)
        return 0;
    int64_t baseline_ns = builder->shares_cores ? builder->savings_ns[builder->baseline] : 0;
    return HP_MIN(builder->savings_ns[replay] - baseline_ns, builder->baseline_ns);
}

/* Before the replays, the baseline is known only roughly. */
static double least_baseline_ns(const struct builder *builder)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    return (double)(builder->shares_cores ? efficiency->max_working_ns : efficiency->elapsed_ns);
}

static bool saves_enough(const struct builder *builder, int64_t saving_ns, double part)
{
    return (double)saving_ns >= fmax(part * (double)builder->baseline_ns, MIN_SAVING_NS);
}

/* ---- Adding a finding ----------------------------------------------------------------------- */

static void add_saving(struct hp_strbuf *buffer, const struct builder *builder, const char *remedy,
                       int64_t saving_ns)
{
    hp_strbuf_begin_sentence(buffer, remedy);
    hp_strbuf_add(buffer, " would save %s of %s.", hp_format_time((double)saving_ns).text,
                  hp_format_time((double)builder->baseline_ns).text);
}

/* Takes the text from `buffer`. `ranks` may be NULL. */
static void add_finding(struct builder *builder, struct hp_finding finding,
                        const struct hp_rank_set *ranks, struct hp_strbuf *buffer)
{
    finding.ranks = ranks ? hp_rank_set_format(ranks, 0) : NULL;
    finding.text = hp_strbuf_take(buffer);
    if (!finding.name && finding.node != HP_NONE) {
        uint32_t function = hp_node_function(builder->query, finding.node);
        finding.name = hp_call_tree_name(builder->context.tree, function);
    }
    *HP_PUSH(builder->findings->list) = finding;
}

/* ---- Root causes ---------------------------------------------------------------------------- */

static double mean_cost_ns(const struct builder *builder, const struct hp_root_cause *cause)
{
    return (double)cause->costs.total / (double)builder->query->run.ranks.count;
}

/* A wait for threads is a cause of its own only where no thread worked meanwhile. */
static bool is_idle_time(const struct builder *builder, const struct hp_root_cause *cause)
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
static struct hp_rank_set late_ranks(const struct builder *builder,
                                     const struct hp_root_cause *cause)
{
    if (!cause->costs.total || hp_slow_ranks_caused_cost(cause, builder->query->run.ranks.count))
        return copy_of(&cause->distribution.slow);
    return hp_sums_leading_ranks(&cause->costs);
}

/* The host that has all of those ranks and is the likelier reason, or HP_NONE. */
static uint32_t slow_host_of(const struct builder *builder, const struct hp_rank_set *ranks)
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

static bool is_dispatchers_own(const struct builder *builder, const struct hp_root_cause *cause)
{
    return builder->context.dispatcher.rank >= 0 && is_serial(cause) &&
           hp_sums_top(&cause->busy).index == (uint64_t)builder->context.dispatcher.rank;
}

static void plan_cause(struct builder *builder, const struct hp_root_cause *cause,
                       struct cause_plan *plan)
{
    const struct hp_dispatcher *dispatcher = &builder->context.dispatcher;
    *plan = (struct cause_plan){.balanced = NO_REPLAY,
                                .overlapped = NO_REPLAY,
                                .unmasked = NO_REPLAY,
                                .ranks = late_ranks(builder, cause),
                                .slow_host = HP_NONE};
    if (cause->category == HP_TIME_IN_CODE && !cause->is_of_dispatcher)
        plan->slow_host = slow_host_of(builder, &plan->ranks);
    if (cause->is_of_dispatcher) {
        double workers = (double)hp_rank_set_size(&dispatcher->workers);
        plan->balanced = plan_shortening(builder, HP_NONE, 1 / (workers + 1), &dispatcher->workers);
    } else if (is_idle_time(builder, cause)) {
        plan->balanced = plan_shortening(builder, cause->function, 1, &plan->ranks);
    } else if (plan->slow_host != HP_NONE) {
        double ratio = builder->context.hosts[plan->slow_host].ratio;
        plan->balanced = plan_shortening(builder, HP_NONE, 1 - 1 / ratio, &plan->ranks);
    } else if (dispatcher->rank >= 0 && !is_dispatchers_own(builder, cause)) {
        /* A farm gives a worker that lacks a core fewer tasks, which a replay cannot undo. */
        if (!builder->shares_cores)
            plan->balanced =
                plan_change(builder, HP_OVERLAP, cause->function, &dispatcher->workers);
    } else {
        plan->balanced = plan_change(builder, HP_BALANCE, cause->function, NULL);
        plan->overlapped = plan_change(builder, HP_OVERLAP, cause->function, NULL);
    }
    if (cause->is_from_totals && !builder->shares_cores && builder->context.efficiency.has_ideal) {
        plan->unmasked = plan_change(builder, HP_BALANCE, cause->function, NULL);
        builder->scenarios[plan->unmasked].has_free_network = true;
    }
}

static void plan_causes(struct builder *builder)
{
    double baseline_ns = least_baseline_ns(builder),
           ranks = (double)builder->query->run.ranks.count;
    double min_ns = fmax(MIN_CAUSE_FRACTION * baseline_ns, MIN_SAVING_NS / 2);
    hp_root_causes_init(&builder->causes, &builder->finder, builder->context.sites,
                        &builder->context.dispatcher, builder->shares_cores,
                        llround(min_ns * ranks), MAX_CAUSES);
    if (builder->context.dispatcher.rank < 0)
        hp_root_causes_add_from_totals(&builder->causes, &builder->finder, min_ns);
    double cost_ns = (double)builder->causes.rest_ns;
    for (size_t i = 0; i < builder->causes.count; i++) {
        const struct hp_root_cause *cause = &builder->causes.items[i];
        plan_cause(builder, cause, &builder->plans[i]);
        cost_ns += i && cause->category == HP_TIME_IN_CODE ? (double)cause->cost_ns : 0;
    }
    if (builder->context.dispatcher.rank < 0 &&
        cost_ns / ranks >= MIN_BACKGROUND_FRACTION / 2 * baseline_ns)
        builder->all_balanced = plan_change(builder, HP_BALANCE, HP_NONE, NULL);
}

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

static enum hp_shape shape_of_imbalance(const struct builder *builder,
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
static bool waits_outside_mpi(const struct builder *builder, const struct hp_root_cause *cause)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    return cause->is_from_totals &&
           (!efficiency->uses_mpi ||
            2 * efficiency->mean_idle_ns >= hp_distribution_excess(&cause->distribution));
}

/* Sets the plan's ranks to those that the finding names. */
static struct judgement judge(const struct builder *builder, const struct hp_root_cause *cause,
                              struct cause_plan *plan)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    int64_t balanced_ns = saving_of(builder, plan->balanced);
    int64_t overlapped_ns = saving_of(builder, plan->overlapped);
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
    if (plan->overlapped != NO_REPLAY && !is_serial(cause) && (is_under_lock(cause) || is_chain)) {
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
    } else if (plan->unmasked != NO_REPLAY &&
               !saves_enough(builder, judgement.saving_ns, MIN_FINDING_FRACTION)) {
        judgement.is_masked = true;
        judgement.saving_ns =
            saving_of(builder, plan->unmasked) - (efficiency->elapsed_ns - efficiency->ideal_ns);
    }
    judgement.shape = shape_of_imbalance(builder, cause, plan, judgement.saving_ns);
    return judgement;
}

static const char *kind_of(const struct builder *builder, const struct hp_root_cause *cause,
                           const struct cause_plan *plan, struct judgement judgement)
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

static const char *view_of(const struct builder *builder, const struct hp_root_cause *cause,
                           const struct cause_plan *plan)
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

static const char *remedy_of(const struct builder *builder, const struct hp_root_cause *cause,
                             const struct cause_plan *plan, struct judgement judgement)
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

static bool is_worth_naming(const struct builder *builder, const struct hp_root_cause *cause,
                            struct judgement judgement)
{
    if (is_undersampled(cause) &&
        (double)judgement.saving_ns < MIN_UNDERSAMPLED_FRACTION * (double)builder->max_saving_ns)
        return false;
    double part = MIN_FINDING_FRACTION;
    if (is_idle_time(builder, cause))
        part = MIN_BACKGROUND_FRACTION;
    else if (builder->shares_cores)
        part = MIN_MASKED_FRACTION;
    return saves_enough(builder, judgement.saving_ns, part);
}

static void add_cause(struct builder *builder, const struct hp_root_cause *cause,
                      const struct cause_plan *plan, struct judgement judgement)
{
    /* The code that a slow host or a dispatcher's workers run is more than the one function. */
    if (plan->slow_host == HP_NONE && !cause->is_of_dispatcher)
        judgement.saving_ns = HP_MIN(judgement.saving_ns, cause->busy.total);
    struct hp_strbuf buffer = {0};
    hp_describe_cause(&buffer, &builder->context, cause, judgement.shape, &plan->ranks,
                      plan->slow_host);
    add_saving(&buffer, builder, remedy_of(builder, cause, plan, judgement), judgement.saving_ns);
    if (is_undersampled(cause) && cause->node != HP_NODE_UNSAMPLED)
        hp_strbuf_add(&buffer,
                      " There are too few samples (%.0f) to be sure of the function; run for "
                      "longer or raise --sample-rate.",
                      cause->samples);
    if (!is_idle_time(builder, cause)) {
        builder->program_findings++;
        builder->balanced_ns += judgement.saving_ns;
        builder->max_saving_ns = HP_MAX(builder->max_saving_ns, judgement.saving_ns);
    }
    add_finding(builder,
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
static void add_joint_causes(struct builder *builder, struct judgement *judgements,
                             const bool *is_added)
{
    int64_t left_ns = saving_of(builder, builder->all_balanced) - builder->balanced_ns;
    if (!saves_enough(builder, left_ns, MIN_BACKGROUND_FRACTION))
        return;
    double cost_ns = (double)builder->causes.rest_ns, whole_ns = (double)left_ns;
    for (size_t i = 0; i < builder->causes.count; i++)
        if (!is_added[i] && builder->causes.items[i].category == HP_TIME_IN_CODE)
            cost_ns += (double)builder->causes.items[i].cost_ns;
    for (size_t i = 0; i < builder->causes.count && cost_ns > 0; i++) {
        const struct hp_root_cause *cause = &builder->causes.items[i];
        double excess_ns = hp_distribution_excess(&cause->distribution);
        judgements[i].is_joint = true;
        judgements[i].saving_ns =
            llround(fmin(whole_ns * (double)cause->cost_ns / cost_ns, excess_ns));
        if (is_added[i] || cause->category != HP_TIME_IN_CODE || is_undersampled(cause) ||
            judgements[i].shape > HP_SHAPE_SERIAL_SECTION ||
            !saves_enough(builder, judgements[i].saving_ns, MIN_BACKGROUND_FRACTION))
            continue;
        add_cause(builder, cause, &builder->plans[i], judgements[i]);
        left_ns -= judgements[i].saving_ns;
    }
    if (!saves_enough(builder, left_ns, MIN_BACKGROUND_FRACTION))
        return;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "Small imbalances in many functions keep ranks waiting.");
    add_saving(&buffer, builder, "Balancing them all", left_ns);
    builder->program_findings++;
    add_finding(builder,
                (struct hp_finding){.kind = "scattered imbalance",
                                    .view = "causes",
                                    .node = HP_NONE,
                                    .saving_ns = left_ns,
                                    .precedence = HP_OF_PROGRAM},
                NULL, &buffer);
}

/* Threads that take turns with a lock and with the cores make their ranks late by chance. */
static bool is_effect_of_thread_lock(const struct builder *builder,
                                     const struct hp_root_cause *cause)
{
    return builder->shares_cores &&
           saves_enough(builder, saving_of(builder, builder->loss_replays[THREAD_LOCK]),
                        MIN_BACKGROUND_FRACTION) &&
           (hp_phases_overlap(builder->query, cause->node, builder->losses[THREAD_LOCK].node) ||
            hp_node_is_within(builder->query, builder->losses[THREAD_LOCK].site, cause->function));
}

static void add_causes(struct builder *builder)
{
    struct judgement judgements[MAX_CAUSES + 1];
    bool is_added[MAX_CAUSES + 1] = {0}, has_slow_host = false;
    for (size_t i = 0; i < builder->causes.count; i++) {
        const struct hp_root_cause *cause = &builder->causes.items[i];
        struct cause_plan *plan = &builder->plans[i];
        judgements[i] = judge(builder, cause, plan);
        if ((has_slow_host && plan->slow_host != HP_NONE) ||
            is_effect_of_thread_lock(builder, cause)) {
            is_added[i] = true;
        } else if (is_worth_naming(builder, cause, judgements[i])) {
            add_cause(builder, cause, plan, judgements[i]);
            is_added[i] = true;
            has_slow_host |= plan->slow_host != HP_NONE;
        }
    }
    add_joint_causes(builder, judgements, is_added);
}

/* ---- Losses among threads ------------------------------------------------------------------- */

static const struct {
    const char *kind, *view, *remedy;
    void (*describe)(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                     const struct hp_thread_loss *loss);
} thread_findings[THREAD_LOSS_KINDS] = {
    [SERIAL_SHARE] = {"serial share", "openmp", "Sharing it among the threads",
                      hp_describe_serial_share},
    [UNEVEN_THREADS] = {"thread imbalance", "openmp", "Equal work for them",
                        hp_describe_uneven_threads},
    [THREAD_LOCK] = {"lock contention", "osrt-sites", "Doing that work outside the lock",
                     hp_describe_thread_lock},
};

/* The loss is known only as a sum, so the replay takes it evenly off the time in which it arises.
 */
static void plan_thread_losses(struct builder *builder)
{
    builder->losses[SERIAL_SHARE] = hp_find_serial_share(&builder->finder);
    builder->losses[UNEVEN_THREADS] =
        hp_find_uneven_threads(&builder->finder, &builder->context.core_waits);
    builder->losses[THREAD_LOCK] = hp_find_thread_lock(&builder->finder);
    for (int kind = 0; kind < THREAD_LOSS_KINDS; kind++) {
        const struct hp_thread_loss *loss = &builder->losses[kind];
        builder->loss_replays[kind] = NO_REPLAY;
        double baseline_ns = loss->ranks.count ? least_baseline_ns(builder) : 0;
        if (!loss->ranks.count || loss->lost_ns < MIN_BACKGROUND_FRACTION / 2 * baseline_ns)
            continue;
        uint32_t function =
            kind == SERIAL_SHARE ? hp_node_function(builder->query, loss->node) : HP_NONE;
        struct hp_sums busy = hp_busy_by_rank(builder->query, function);
        double busy_ns = (double)busy.total / (double)HP_MAX(busy.list.count, 1);
        /* What lies outside the analysed interval, such as reading the input, does not count. */
        double max_part = 1 - 1 / fmax(loss->threads, 2);
        if (busy_ns > 0)
            builder->loss_replays[kind] = plan_shortening(
                builder, function, fmin(loss->lost_ns / fmin(busy_ns, baseline_ns), max_part),
                &loss->ranks);
        hp_sums_deinit(&busy);
    }
}

static void add_thread_losses(struct builder *builder)
{
    for (int kind = 0; kind < THREAD_LOSS_KINDS; kind++) {
        const struct hp_thread_loss *loss = &builder->losses[kind];
        int64_t saving_ns =
            HP_MIN(saving_of(builder, builder->loss_replays[kind]), llround(loss->ns));
        if (!saves_enough(builder, saving_ns, MIN_BACKGROUND_FRACTION))
            continue;
        struct hp_strbuf buffer = {0};
        thread_findings[kind].describe(&buffer, &builder->context, loss);
        add_saving(&buffer, builder, thread_findings[kind].remedy, saving_ns);
        builder->program_findings++;
        add_finding(builder,
                    (struct hp_finding){.kind = thread_findings[kind].kind,
                                        .view = thread_findings[kind].view,
                                        .node = loss->node,
                                        .saving_ns = saving_ns,
                                        .precedence = HP_OF_PROGRAM},
                    &loss->ranks, &buffer);
    }
}

/* ---- Slow steps ----------------------------------------------------------------------------- */

/* The replay takes the extra work evenly off the function's time. */
static void plan_slow_steps(struct builder *builder)
{
    const struct hp_slow_steps *steps = &builder->steps;
    builder->even_steps = NO_REPLAY;
    builder->has_slow_steps = hp_slow_steps_find(builder->context.tree, &builder->steps);
    if (!builder->has_slow_steps || !steps->is_work || steps->function == HP_NONE)
        return;
    struct hp_sums busy = hp_busy_by_rank(builder->query, steps->function);
    double busy_ns = hp_sums_over(&busy, &steps->ranks) / (double)hp_rank_set_size(&steps->ranks);
    if (busy_ns > 0)
        builder->even_steps = plan_shortening(builder, steps->function,
                                              (double)steps->function_ns / busy_ns, &steps->ranks);
    hp_sums_deinit(&busy);
}

/* Extra work on only some ranks may be a finding already, as an imbalance. */
static void add_slow_steps(struct builder *builder)
{
    const struct hp_slow_steps *steps = &builder->steps;
    if (builder->even_steps == NO_REPLAY)
        return;
    bool is_on_all = hp_rank_set_size(&steps->ranks) == builder->query->run.ranks.count;
    for (size_t i = 0; i < builder->findings->list.count && !is_on_all; i++) {
        struct hp_finding *known = &builder->findings->list.items[i];
        if (known->node != HP_NONE && hp_phases_overlap(builder->query, known->node, steps->node)) {
            char *text = hp_format("%s %s", known->text, steps->text);
            free(known->text);
            known->text = text;
            return;
        }
    }
    int64_t saving_ns = HP_MIN(saving_of(builder, builder->even_steps), steps->function_ns);
    if (!saves_enough(builder, saving_ns, MIN_BACKGROUND_FRACTION))
        return;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "%s", steps->text);
    add_saving(&buffer, builder, "Doing without that extra work", saving_ns);
    builder->program_findings++;
    add_finding(builder,
                (struct hp_finding){.kind = "slow steps",
                                    .view = "steps",
                                    .node = steps->node,
                                    .saving_ns = saving_ns,
                                    .precedence = HP_OF_PROGRAM},
                &steps->ranks, &buffer);
}

/* ---- What all ranks pay for alike ----------------------------------------------------------- */

/* The time in one category of calls. */
struct common_cost {
    struct hp_sums by_function; /* on the critical path */
    uint32_t node;              /* that has most of it there, or HP_NONE */
    int64_t min_ns, max_ns;     /* of any rank; what some have beyond the least is an imbalance */
};

static struct common_cost common_cost_of(const struct hp_query *query,
                                         enum hp_time_category category)
{
    struct common_cost cost = {.node = HP_NONE, .min_ns = INT64_MAX};
    struct hp_sums by_rank = {0}, by_node = {0};
    bool *counts = hp_alloc(query->run.functions.count, sizeof *counts);
    for (uint32_t f = 0; f < query->run.functions.count; f++)
        counts[f] = category == HP_TIME_BLOCKED ? hp_function_is_idle(query, f)
                                                : hp_time_category_of(query, f) == category;
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        if (!counts[hp_node_function(query, row->node)])
            continue;
        hp_sums_add(&cost.by_function, hp_node_function(query, row->node), row->path_ns);
        hp_sums_add(&by_node, row->node, row->path_ns);
        hp_sums_add(&by_rank, (uint64_t)row->rank, row->busy_ns);
    }
    HP_FOR_EACH_RANK (rank, query)
        cost.min_ns = HP_MIN(cost.min_ns, hp_sums_get(&by_rank, (uint64_t)rank->rank));
    cost.max_ns = hp_sums_top(&by_rank).weight;
    uint32_t top = (uint32_t)hp_sums_top(&cost.by_function).index;
    struct hp_order order = hp_sums_sorted(&by_node);
    for (size_t i = 0; by_node.total && i < order.count && cost.node == HP_NONE; i++)
        if (hp_node_function(query, (uint32_t)order.items[i].index) == top)
            cost.node = (uint32_t)order.items[i].index;
    free(order.items);
    free(counts);
    hp_sums_deinit(&by_rank);
    hp_sums_deinit(&by_node);
    return cost;
}

static void plan_file_io(struct builder *builder)
{
    struct common_cost cost = common_cost_of(builder->query, HP_TIME_IN_FILE_IO);
    if (cost.node != HP_NONE &&
        (double)cost.min_ns >= MIN_BACKGROUND_FRACTION * least_baseline_ns(builder)) {
        struct hp_order order = hp_sums_sorted(&cost.by_function);
        struct hp_change changes[MAX_CHANGES];
        size_t count = HP_MIN(order.count, MAX_CHANGES);
        for (size_t i = 0; i < count; i++)
            changes[i] = shortening((uint32_t)order.items[i].index,
                                    (double)cost.min_ns / (double)cost.max_ns);
        builder->without_files = plan_replay(builder, changes, count, NULL);
        free(order.items);
    }
    hp_sums_deinit(&cost.by_function);
}

static void describe_common_cost(struct hp_strbuf *buffer, const struct builder *builder,
                                 const char *subject, const struct common_cost *cost)
{
    struct hp_order_entry top = hp_sums_top(&cost->by_function);
    hp_strbuf_add(buffer, "%s takes %s of the critical path's %s, with %s in ", subject,
                  hp_format_time((double)cost->by_function.total).text,
                  hp_format_time((double)builder->context.efficiency.elapsed_ns).text,
                  hp_format_time((double)top.weight).text);
    hp_strbuf_add_function(buffer, builder->context.tree, (uint32_t)top.index);
    hp_strbuf_add(buffer, ".");
}

static void add_file_io(struct builder *builder)
{
    int64_t saving_ns = saving_of(builder, builder->without_files);
    if (!saves_enough(builder, saving_ns, MIN_BACKGROUND_FRACTION))
        return;
    struct common_cost cost = common_cost_of(builder->query, HP_TIME_IN_FILE_IO);
    struct hp_strbuf buffer = {0};
    describe_common_cost(&buffer, builder, "File I/O on all ranks", &cost);
    add_saving(&buffer, builder, "Doing without what every rank spends on it", saving_ns);
    add_finding(builder,
                (struct hp_finding){.kind = "file I/O",
                                    .view = "io",
                                    .node = cost.node,
                                    .saving_ns = saving_ns,
                                    .precedence = HP_OF_PROGRAM},
                NULL, &buffer);
    hp_sums_deinit(&cost.by_function);
}

/* What the ranks wait for is outside the run, so nothing can be said of a saving. */
static void add_blocking(struct builder *builder)
{
    struct common_cost cost = common_cost_of(builder->query, HP_TIME_BLOCKED);
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    /* The thread or rank that it waits for may itself be waiting for a core. */
    int64_t for_core_ns = hp_sums_top(&builder->context.core_waits.by_rank).weight;
    if (cost.node != HP_NONE && !builder->query->run.wait_results.scope.items->threaded &&
        (double)(cost.min_ns - for_core_ns) >=
            fmax(MIN_BLOCKED_FRACTION * (double)efficiency->elapsed_ns, MIN_SAVING_NS)) {
        struct hp_strbuf buffer = {0};
        describe_common_cost(&buffer, builder, "Waiting for other processes or threads", &cost);
        struct hp_other_processes others = hp_other_processes_of(builder->query);
        const char *name = NULL;
        if (others.function != HP_NONE && 2 * others.cpu_ns >= cost.min_ns) {
            name = hp_function_name(builder->query, others.function);
            hp_strbuf_add(&buffer,
                          " Meanwhile other processes of the ranks, such as workers, compute for "
                          "%s, most of all in ",
                          hp_format_time((double)others.cpu_ns).text);
            hp_strbuf_add_owned(&buffer, hp_text_fit(name, HP_NAME_WIDTH));
            hp_strbuf_add(&buffer, ".");
        }
        add_finding(builder,
                    (struct hp_finding){.kind = "off-cpu",
                                        .view = "osrt-sites",
                                        .name = name,
                                        .node = cost.node,
                                        .saving_ns = HP_UNKNOWN,
                                        .precedence = HP_OF_PROGRAM},
                    NULL, &buffer);
    }
    hp_sums_deinit(&cost.by_function);
}

/* `explained_ns` of the time in calls is waiting for cores. */
static void add_transfer(struct builder *builder, int64_t explained_ns)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    int64_t saving_ns = efficiency->elapsed_ns - efficiency->ideal_ns - explained_ns;
    struct common_cost cost = common_cost_of(builder->query, HP_TIME_IN_TRANSFER);
    if (cost.node != HP_NONE &&
        (double)saving_ns >=
            fmax(MIN_BACKGROUND_FRACTION * (double)efficiency->elapsed_ns, MIN_SAVING_NS)) {
        struct hp_strbuf buffer = {0};
        describe_common_cost(&buffer, builder, "Communication itself, apart from waiting,", &cost);
        hp_strbuf_add(&buffer, " An ideal network would save %s.",
                      hp_format_time((double)saving_ns).text);
        add_finding(builder,
                    (struct hp_finding){.kind = "transfer",
                                        .view = "critical-path",
                                        .node = cost.node,
                                        .saving_ns = saving_ns,
                                        .precedence =
                                            builder->shares_cores ? HP_OF_MACHINE : HP_OF_PROGRAM},
                    NULL, &buffer);
    }
    hp_sums_deinit(&cost.by_function);
}

/* Inside a call, waiting for a core cannot be told from transfer. It is taken to be the former for
 * as long as the kernel says that threads were ready. Returns the saving. */
static int64_t add_core_waits(struct builder *builder)
{
    const struct hp_core_waits *waits = &builder->context.core_waits;
    int64_t elapsed_ns = builder->context.efficiency.elapsed_ns;
    int64_t saving_ns = elapsed_ns - builder->baseline_ns, largest_ns = 0;
    if (waits->by_rank.list.count)
        saving_ns = HP_MIN(saving_ns, waits->by_rank.total);
    if ((double)saving_ns < fmax(MIN_BACKGROUND_FRACTION * (double)elapsed_ns, MIN_SAVING_NS))
        return saving_ns;
    for (size_t i = 0; i < builder->findings->list.count; i++)
        largest_ns = HP_MAX(largest_ns, builder->findings->list.items[i].saving_ns);
    /* Whoever starts more ranks than there are cores asks about the program. */
    bool is_by_choice = hp_job_oversubscribes(waits) &&
                        2 * hp_rank_set_size(&waits->ranks) > builder->query->run.ranks.count;
    bool dominates = !is_by_choice && saving_ns > largest_ns &&
                     (!saves_enough(builder, largest_ns, MIN_BACKGROUND_FRACTION) ||
                      (double)saving_ns >= DOMINANT_FRACTION * (double)elapsed_ns);
    struct hp_strbuf buffer = {0};
    hp_describe_core_waits(&buffer, &builder->context);
    hp_strbuf_add(&buffer, " A free core for each thread would save up to %s of %s.",
                  hp_format_time((double)saving_ns).text, hp_format_time((double)elapsed_ns).text);
    add_finding(
        builder,
        (struct hp_finding){.kind = hp_job_oversubscribes(waits) ? "oversubscribed" : "off-cpu",
                            .view = "threads",
                            .node = HP_NODE_OFF_CPU,
                            .saving_ns = saving_ns,
                            .precedence = dominates ? HP_DOMINATES : HP_OF_MACHINE},
        &waits->ranks, &buffer);
    return saving_ns;
}

/* ---- The headline --------------------------------------------------------------------------- */

static void add_hottest(struct hp_strbuf *buffer, const struct builder *builder)
{
    const struct hp_query *query = builder->query;
    struct hp_sums path = {0};
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        if (row->path_ns && row->node != HP_NODE_OFF_CPU &&
            !hp_frame_waits(hp_node_kind(query, row->node)))
            hp_sums_add(&path, hp_node_function(query, row->node), row->path_ns);
    }
    struct hp_order_entry top = hp_sums_top(&path);
    if (saves_enough(builder, top.weight, MIN_FINDING_FRACTION) &&
        hp_function_kind(query, top.index) != HP_FRAME_LABEL) {
        hp_strbuf_begin_sentence(buffer, "To go faster, start with ");
        hp_strbuf_add_function(buffer, builder->context.tree, (uint32_t)top.index);
        hp_strbuf_add(buffer, ", which takes %s of %s.", hp_format_time((double)top.weight).text,
                      hp_format_time((double)builder->context.efficiency.elapsed_ns).text);
    }
    hp_sums_deinit(&path);
}

static void add_efficiency(struct hp_strbuf *buffer, const struct hp_efficiency *efficiency)
{
    if (isnan(efficiency->parallel)) {
        hp_strbuf_add(buffer, HP_NOTE_NO_WAITS_SEEN);
        return;
    }
    hp_strbuf_add(buffer, "Parallel efficiency %.0f%%", 100 * efficiency->parallel);
    if (!isnan(efficiency->load_balance))
        hp_strbuf_add(buffer, " (load balance %.0f%%, communication %.0f%%)",
                      100 * efficiency->load_balance, 100 * efficiency->communication);
    if (!isnan(efficiency->hybrid))
        hp_strbuf_add(buffer, "; with OpenMP's threads, %.0f%%", 100 * efficiency->hybrid);
    hp_strbuf_add(buffer, ".");
}

static void add_coverage(struct hp_strbuf *buffer, const struct hp_query *query)
{
    if (hp_query_is_running(query))
        hp_strbuf_begin_sentence(buffer, "This covers what has been recorded so far.");
    else if (!hp_summary(query)->complete)
        hp_strbuf_begin_sentence(buffer,
                                 "This covers only what was recorded of an incomplete run.");
    else if (query->run.wait_results.scope.items->cut_short)
        hp_strbuf_begin_sentence(buffer, "This covers only the part of the run that was traced.");
    else if (!query->is_of_interval && hp_query_has_pauses(query))
        hp_strbuf_begin_sentence(buffer, "This covers only the time in which recording was on.");
}

/* For a run with no finding about the program's own work. */
static void add_health(struct hp_strbuf *buffer, const struct builder *builder)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    size_t of_machine = 0, count = builder->findings->list.count;
    for (size_t i = 0; i < count; i++)
        of_machine +=
            builder->findings->list.items[i].node == HP_NODE_OFF_CPU && builder->shares_cores;
    double parallel = efficiency->parallel;
    if (builder->shares_cores && !isnan(parallel))
        parallel = efficiency->mean_working_ns / (double)builder->baseline_ns;
    bool is_healthy = parallel >= HEALTHY_EFFICIENCY && hp_summary(builder->query)->complete &&
                      !(efficiency->openmp < HEALTHY_EFFICIENCY && !builder->shares_cores);
    if (builder->has_failed)
        return;
    if (count > of_machine || (count && !is_healthy)) {
        hp_strbuf_begin_sentence(buffer, "No imbalance in the code keeps ranks waiting for long.");
        return;
    }
    if (is_healthy)
        hp_strbuf_begin_sentence(buffer,
                                 count ? "The program itself is healthy: its work is balanced."
                                       : "The run is healthy: the work is balanced, and ranks "
                                         "seldom wait for each other.");
    else if (MIN_BACKGROUND_FRACTION * (double)efficiency->elapsed_ns < MIN_SAVING_NS)
        hp_strbuf_add(buffer, " With only %s to go by, the run is too short to name a cause.",
                      hp_format_time((double)efficiency->elapsed_ns).text);
    else if (!isnan(parallel))
        hp_strbuf_begin_sentence(buffer, "No one cause costs enough time to name.");
    add_hottest(buffer, builder);
}

static char *write_headline(const struct builder *builder)
{
    struct hp_strbuf buffer = {0};
    if (builder->query->run.ranks.count == 1) {
        hp_strbuf_add_owned(&buffer, hp_describe_totals(builder->context.tree));
    } else {
        add_efficiency(&buffer, &builder->context.efficiency);
        add_coverage(&buffer, builder->query);
    }
    if (builder->failure)
        hp_strbuf_add(&buffer, " No cause can be weighed: %s.", builder->failure);
    else if (builder->program_findings && builder->shares_cores)
        hp_strbuf_add(&buffer,
                      " Threads waited for cores, so the program's savings are of the %s that it "
                      "would take without that%s.",
                      hp_format_time((double)builder->baseline_ns).text,
                      builder->context.efficiency.uses_mpi ? ", on an ideal network" : "");
    else if (!builder->program_findings && builder->query->run.ranks.count > 1)
        add_health(&buffer, builder);
    return hp_strbuf_take(&buffer);
}

/* ---- All findings --------------------------------------------------------------------------- */

/* A hang or a crash is a finding. Returns a sentence for the headline, which the caller frees. */
static char *add_outcome(struct builder *builder)
{
    struct hp_outcome outcome;
    hp_outcome_init(&outcome, builder->context.tree);
    builder->has_failed = outcome.kind == HP_OUTCOME_HANG || outcome.kind == HP_OUTCOME_CRASH;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "%s", outcome.text ? outcome.text : "");
    if (builder->has_failed) {
        bool hangs = outcome.kind == HP_OUTCOME_HANG;
        add_finding(builder,
                    (struct hp_finding){.kind = hangs ? "hang" : "crash",
                                        .view = "hangs",
                                        .node = hp_phase_above(&builder->finder, outcome.node),
                                        .saving_ns = HP_UNKNOWN,
                                        .precedence = HP_LEADS},
                    &outcome.ranks, &buffer);
        hp_strbuf_add(&buffer, hangs ? "The run hung." : "The run crashed.");
    }
    hp_outcome_deinit(&outcome);
    return hp_strbuf_take(&buffer);
}

/* False if the events cover too little of the run, or not all of its ranks: a wait for a rank that
 * was not recorded would look like transfer. */
static bool events_support_verdict(const struct hp_call_tree *tree,
                                   struct hp_efficiency *efficiency)
{
    const struct hp_query *query = tree->query;
    if (!hp_efficiency_of(query, efficiency) ||
        query->run.wait_results.replays.count != query->run.wait_results.scope.items->ranks ||
        (int64_t)query->run.ranks.count < hp_summary(query)->world_size)
        return false;
    bool has_totals = false;
    HP_FOR_EACH_RANK (rank, query)
        has_totals |= hp_rank_has_totals(rank) || rank->events_lost;
    double active_ns = (double)query->wall_ns;
    for (size_t f = 0; f < query->run.functions.count; f++)
        if (hp_function_starts_or_ends_mpi(query, f))
            active_ns -= (double)tree->functions[f].self_ns / (double)query->run.ranks.count;
    return !has_totals || (double)efficiency->elapsed_ns >= MIN_COVERAGE * active_ns;
}

/* Adds the findings from the events, and returns their headline for the caller to free. */
static char *analyse(struct builder *builder)
{
    const struct hp_query *query = builder->query;
    struct hp_verdict_context *context = &builder->context;
    context->hosts = hp_host_diagnoses_create(query);
    context->sites = hp_site_nodes(query);
    hp_dispatcher_init(&context->dispatcher, query);
    hp_core_waits_init(&context->core_waits, query, context->hosts);
    builder->shares_cores = context->core_waits.ranks.count > 0;
    builder->all_balanced = builder->without_files = NO_REPLAY;
    builder->baseline = builder->shares_cores ? plan_replay(builder, NULL, 0, NULL) : NO_REPLAY;
    plan_causes(builder);
    plan_thread_losses(builder);
    plan_slow_steps(builder);
    plan_file_io(builder);

    run_replays(builder);

    add_causes(builder);
    add_thread_losses(builder);
    add_slow_steps(builder);
    add_file_io(builder);
    add_blocking(builder);
    add_transfer(builder, builder->shares_cores ? add_core_waits(builder) : 0);
    char *headline = write_headline(builder);

    for (size_t i = 0; i < builder->causes.count; i++)
        hp_rank_set_deinit(&builder->plans[i].ranks);
    for (int kind = 0; kind < THREAD_LOSS_KINDS; kind++)
        hp_rank_set_deinit(&builder->losses[kind].ranks);
    if (builder->has_slow_steps)
        hp_slow_steps_deinit(&builder->steps);
    hp_root_causes_deinit(&builder->causes);
    hp_core_waits_deinit(&context->core_waits);
    hp_dispatcher_deinit(&context->dispatcher);
    hp_host_diagnoses_destroy(context->hosts, query);
    free(context->sites);
    free(builder->failure);
    return headline;
}

static int by_importance(const void *left, const void *right)
{
    const struct hp_finding *a = left, *b = right;
    if (a->precedence != b->precedence)
        return HP_COMPARE(a->precedence, b->precedence);
    return a->saving_ns != b->saving_ns ? HP_COMPARE(b->saving_ns, a->saving_ns)
                                        : HP_COMPARE(a->node, b->node);
}

static void keep_first(struct hp_findings *findings, size_t count)
{
    for (; findings->list.count > count; findings->list.count--) {
        free(findings->list.items[findings->list.count - 1].ranks);
        free(findings->list.items[findings->list.count - 1].text);
    }
}

/* Two remedies may save the same time. The list ends before its savings would exceed the run. */
static size_t count_affordable(const struct hp_findings *findings, int64_t elapsed_ns)
{
    size_t count = 0;
    for (; count < HP_MIN(findings->list.count, HP_MAX_FINDINGS); count++) {
        elapsed_ns -= HP_MAX(findings->list.items[count].saving_ns, 0);
        if (elapsed_ns < 0)
            break;
    }
    return count;
}

void hp_findings_init(struct hp_findings *findings, const struct hp_call_tree *tree)
{
    struct builder builder = {.context.tree = tree, .findings = findings, .query = tree->query};
    *findings = (struct hp_findings){0};
    hp_phase_finder_init(&builder.finder, tree);
    struct hp_strbuf headline = {0};
    hp_strbuf_add_owned(&headline, add_outcome(&builder));
    char *text = events_support_verdict(tree, &builder.context.efficiency)
                     ? analyse(&builder)
                     : hp_describe_totals(tree);
    hp_strbuf_begin_sentence(&headline, text);
    free(text);
    findings->headline = hp_strbuf_take(&headline);
    hp_phase_finder_deinit(&builder.finder);
    hp_sort(findings->list.items, findings->list.count, sizeof *findings->list.items,
            by_importance);
    keep_first(findings, count_affordable(findings, builder.context.efficiency.elapsed_ns));
}

void hp_findings_deinit(struct hp_findings *findings)
{
    keep_first(findings, 0);
    free(findings->list.items);
    free(findings->headline);
}

void hp_findings_predict(const struct hp_query *query)
{
    struct hp_call_tree tree;
    struct hp_findings findings;
    hp_call_tree_init(&tree, query);
    hp_findings_init(&findings, &tree);
    hp_findings_deinit(&findings);
    hp_call_tree_deinit(&tree);
}
