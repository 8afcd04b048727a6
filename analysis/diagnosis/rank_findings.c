/* Findings about time that is lost within each rank: among its threads, and in slow steps. */
#include "analysis/diagnosis/slow_steps.h"
#include "analysis/diagnosis/verdict_builder.h"
#include "analysis/system/openmp.h"
#include "analysis/text/format.h"

#include <math.h>
#include <stdlib.h>

/* ---- Losses among threads ------------------------------------------------------------------- */

enum thread_loss_kind {
    SERIAL_SHARE,
    UNEVEN_THREADS,
    THREAD_LOCK,
    THREAD_LOSS_KINDS
};

struct thread_plan {
    struct hp_thread_loss losses[THREAD_LOSS_KINDS];
    int replays[THREAD_LOSS_KINDS];
};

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
static void *plan_thread_losses(struct hp_verdict_builder *builder)
{
    struct thread_plan *state = hp_alloc(1, sizeof *state);
    state->losses[SERIAL_SHARE] = hp_find_serial_share(&builder->context.finder);
    state->losses[UNEVEN_THREADS] =
        hp_find_uneven_threads(&builder->context.finder, &builder->context.core_waits);
    state->losses[THREAD_LOCK] = hp_find_thread_lock(&builder->context.finder);
    for (int kind = 0; kind < THREAD_LOSS_KINDS; kind++) {
        const struct hp_thread_loss *loss = &state->losses[kind];
        state->replays[kind] = HP_NO_REPLAY;
        double baseline_ns = loss->ranks.count ? hp_verdict_least_baseline_ns(builder) : 0;
        if (!loss->ranks.count || loss->lost_ns < HP_MIN_BACKGROUND_FRACTION / 2 * baseline_ns)
            continue;
        uint32_t function =
            kind == SERIAL_SHARE ? hp_node_function(builder->query, loss->node) : HP_NONE;
        struct hp_sums busy = hp_busy_by_rank(builder->query, function);
        double busy_ns = (double)busy.total / (double)HP_MAX(busy.list.count, 1);
        /* What lies outside the analysed interval, such as reading the input, does not count. */
        double max_part = 1 - 1 / fmax(loss->threads, 2);
        if (busy_ns > 0)
            state->replays[kind] = hp_verdict_plan_shortening(
                builder, function, fmin(loss->lost_ns / fmin(busy_ns, baseline_ns), max_part),
                &loss->ranks);
        hp_sums_deinit(&busy);
    }
    return state;
}

static void add_thread_losses(struct hp_verdict_builder *builder, void *planned)
{
    struct thread_plan *state = planned;
    for (int kind = 0; kind < THREAD_LOSS_KINDS; kind++) {
        const struct hp_thread_loss *loss = &state->losses[kind];
        int64_t saving_ns = HP_MIN(hp_verdict_saving_of(builder, state->replays[kind]),
                                   llround(fmax(loss->ns, loss->lost_ns)));
        if (!hp_verdict_saves_enough(builder, saving_ns, HP_MIN_BACKGROUND_FRACTION))
            continue;
        int shown = loss->is_serial ? SERIAL_SHARE : kind;
        bool is_in_os_call =
            loss->site != HP_NONE && hp_node_kind(builder->query, loss->site) == HP_FRAME_OS;
        struct hp_strbuf buffer = {0};
        thread_findings[shown].describe(&buffer, &builder->context, loss);
        hp_verdict_add_saving(&buffer, builder, thread_findings[shown].remedy, saving_ns);
        builder->program_findings++;
        hp_verdict_add_finding(
            builder,
            (struct hp_finding){.kind = thread_findings[shown].kind,
                                .view = is_in_os_call ? "osrt-sites" : thread_findings[kind].view,
                                .node = loss->node,
                                .lock = kind == THREAD_LOCK ? loss->site : 0,
                                .saving_ns = saving_ns,
                                .precedence = HP_OF_PROGRAM},
            &loss->ranks, &buffer);
    }
    for (int kind = 0; kind < THREAD_LOSS_KINDS; kind++)
        hp_rank_set_deinit(&state->losses[kind].ranks);
    free(state);
}

const struct hp_finding_source hp_thread_findings = {.plan = plan_thread_losses,
                                                     .judge = add_thread_losses};

/* ---- Slow steps ----------------------------------------------------------------------------- */

struct step_plan {
    struct hp_slow_steps steps;
    bool is_found;
    int replay;
};

/* Steps are judged by one thread's work. In a parallel region that may only be its share of the
 * same work, unless the steps are longer too, and not by waiting for cores. Steps that come from
 * that thread's samples also run together where another thread took the part that divides them. */
static bool is_share_of_team(const struct hp_verdict_builder *builder,
                             const struct hp_slow_steps *steps)
{
    bool *is_parallel = hp_nodes_in_parallel_regions(builder->query);
    bool is_in_region = is_parallel[steps->node];
    bool may_run_together = false;
    for (size_t i = 0; i < builder->query->run.steps.loops.count; i++) {
        const struct hp_loop_row *loop = &builder->query->run.steps.loops.items[i];
        may_run_together |= !loop->sites.count && is_parallel[loop->header];
    }
    free(is_parallel);
    return is_in_region &&
           (builder->shares_cores || may_run_together || 2 * steps->extra_ns < steps->function_ns);
}

/* The replay takes the extra work evenly off the function's time. */
static void *plan_slow_steps(struct hp_verdict_builder *builder)
{
    struct step_plan *state = hp_alloc(1, sizeof *state);
    const struct hp_slow_steps *steps = &state->steps;
    state->replay = HP_NO_REPLAY;
    state->is_found = hp_slow_steps_find(builder->context.tree, &state->steps);
    if (!state->is_found || !steps->is_work || steps->function == HP_NONE ||
        is_share_of_team(builder, steps))
        return state;
    struct hp_sums busy = hp_busy_by_rank(builder->query, steps->function);
    double busy_ns = hp_sums_over(&busy, &steps->ranks) / (double)hp_rank_set_size(&steps->ranks);
    if (busy_ns > 0)
        state->replay = hp_verdict_plan_shortening(
            builder, steps->function, (double)steps->function_ns / busy_ns, &steps->ranks);
    hp_sums_deinit(&busy);
    return state;
}

/* Extra work on only some ranks may be a finding already, as an imbalance. */
static void add_slow_steps(struct hp_verdict_builder *builder, const struct step_plan *state)
{
    const struct hp_slow_steps *steps = &state->steps;
    if (state->replay == HP_NO_REPLAY)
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
    int64_t saving_ns = HP_MIN(hp_verdict_saving_of(builder, state->replay), steps->function_ns);
    if (!hp_verdict_saves_enough(builder, saving_ns, HP_MIN_BACKGROUND_FRACTION))
        return;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "%s", steps->text);
    hp_verdict_add_saving(&buffer, builder, "Doing without that extra work", saving_ns);
    builder->program_findings++;
    hp_verdict_add_finding(builder,
                           (struct hp_finding){.kind = "slow steps",
                                               .view = "steps",
                                               .node = steps->node,
                                               .saving_ns = saving_ns,
                                               .precedence = HP_OF_PROGRAM},
                           &steps->ranks, &buffer);
}

static void judge_slow_steps(struct hp_verdict_builder *builder, void *planned)
{
    struct step_plan *state = planned;
    add_slow_steps(builder, state);
    if (state->is_found)
        hp_slow_steps_deinit(&state->steps);
    free(state);
}

const struct hp_finding_source hp_step_findings = {.plan = plan_slow_steps,
                                                   .judge = judge_slow_steps};
