/* Sweeps over one GPU's work, finds its gaps, and asks its ranks what they did in them. */
#include "merge/gpu/survey.h"
#include "merge/gpu/trail.h"
#include "merge/symbols/cuda.h"

#include <stdlib.h>

/* Follows the thread with which one rank drives the GPU. */
struct witness {
    const struct hp_rank_survey *user;
    struct hp_block_order order;
    struct hp_trail trail;
    const struct hp_step *step; /* NULL after the last */
    uint64_t begin_ns, end_ns;  /* of that step */
    struct hp_map ns, weights;  /* by node: measured time, and samples */
    uint64_t compute_ns, weight;
};

/* Level 0 is the union of kernels, 1 adds communication, and 2 adds copies. */
enum {
    LEVELS = 3
};

struct sweep {
    struct hp_gpu_survey *survey;
    const struct hp_run *run;
    struct hp_time_filter window; /* in nanoseconds */
    struct witness *witnesses;
    uint64_t until[LEVELS], busy_ns[LEVELS];
    bool started;
};

static void advance(struct witness *witness)
{
    do
        witness->step = hp_trail_next(&witness->trail);
    while (witness->step && witness->step->kind == HP_STEP_REGION);
    if (!witness->step)
        return;
    const struct hp_rank_survey *user = witness->user;
    witness->begin_ns = hp_run_instant(user->run, user->rank, witness->step->begin);
    witness->end_ns = hp_run_instant(user->run, user->rank, witness->step->end);
}

/* Returns how much of the gap the rank did not record. */
static uint64_t question(struct witness *witness, struct hp_time_filter gap)
{
    uint64_t unrecorded = 0;
    for (; witness->step && witness->begin_ns < gap.to; advance(witness)) {
        const struct hp_step *step = witness->step;
        uint64_t ns = hp_time_filter_overlap(gap, witness->begin_ns, witness->end_ns);
        if (step->kind == HP_STEP_SAMPLE && hp_time_filter_contains(gap, witness->begin_ns)) {
            *hp_map_at(&witness->weights, step->node) += HP_MAX(step->weight_ns, 1);
            witness->weight += HP_MAX(step->weight_ns, 1);
        } else if (step->kind == HP_STEP_COMPUTE) {
            witness->compute_ns += ns;
        } else if (step->kind == HP_STEP_UNRECORDED) {
            unrecorded += ns;
        } else if (ns) {
            *hp_map_at(&witness->ns, step->kind == HP_STEP_CALL ? step->node : HP_NODE_OFF_CPU) +=
                ns;
        }
        if (witness->end_ns > gap.to)
            break;
    }
    return unrecorded;
}

static void take_gap(struct sweep *sweep, uint64_t begin, uint64_t end)
{
    struct hp_time_filter gap = {hp_time_filter_clamp(sweep->window, begin),
                                 hp_time_filter_clamp(sweep->window, end), sweep->window.only};
    uint64_t length = hp_time_filter_overlap(gap, begin, end), unrecorded = length;
    if (!length)
        return;
    for (size_t i = 0; i < sweep->survey->users.count; i++) {
        uint64_t own = question(&sweep->witnesses[i], gap);
        unrecorded = HP_MIN(unrecorded, own);
    }
    int64_t ns = (int64_t)(length - unrecorded);
    struct hp_gpu_use_row *use = &sweep->survey->use;
    use->gaps += ns > 0;
    use->idle_ns += ns;
    use->long_gaps_ns += ns >= HP_LONG_GAP_NS ? ns : 0;
    if (ns > use->longest_gap_ns) {
        use->longest_gap_ns = ns;
        use->longest_gap_at_ns = (int64_t)gap.from;
    }
}

static void take_work(struct sweep *sweep, const struct hp_gpu_event *event)
{
    uint64_t begin = event->begin_ns, end = hp_run_instant(sweep->run, event->rank, event->row.end);
    if (sweep->started && begin > sweep->until[LEVELS - 1])
        take_gap(sweep, sweep->until[LEVELS - 1], begin);
    sweep->started = true;
    int level =
        event->row.kind == HP_GPU_KERNEL ? hp_cuda_communicates(sweep->run, event->node) : 2;
    for (; level < LEVELS; level++) {
        uint64_t from = HP_MAX(begin, sweep->until[level]);
        sweep->busy_ns[level] += hp_time_filter_overlap(sweep->window, from, end);
        hp_lane_add(&sweep->survey->lane, (enum hp_state)(HP_STATE_KERNEL + level), sweep->window,
                    from, end);
        sweep->until[level] = HP_MAX(from, end);
    }
}

static const struct hp_rank_survey *user_of(const struct hp_gpu_survey *survey,
                                            const struct hp_rank_row *rank)
{
    size_t i = 0;
    while (survey->users.items[i]->rank != rank)
        i++;
    return survey->users.items[i];
}

static void sweep_work(struct sweep *sweep)
{
    struct hp_gpu_survey *survey = sweep->survey;
    struct hp_trace_reader reader;
    struct hp_gpu_cursor cursor;
    hp_trace_reader_init(&reader, survey->job->trace);
    hp_gpu_cursor_init(&cursor, &reader, HP_WHOLE_RUN);
    for (size_t i = 0; i < survey->users.count; i++)
        hp_gpu_cursor_add_rank(&cursor, survey->users.items[i]->rank);
    for (const struct hp_gpu_event *event; (event = hp_gpu_next(&cursor));)
        if (hp_gpu_kind_is_busy(event->row.kind) && event->is_timed &&
            hp_survey_gpu_of(user_of(survey, event->rank), event->row.device) == survey->gpu)
            take_work(sweep, event);
    hp_gpu_cursor_deinit(&cursor);
    hp_trace_reader_deinit(&reader);
    survey->use.kernel_ns = (int64_t)sweep->busy_ns[0];
    survey->use.communication_ns = (int64_t)(sweep->busy_ns[1] - sweep->busy_ns[0]);
    survey->use.copy_ns = (int64_t)(sweep->busy_ns[2] - sweep->busy_ns[1]);
}

/* Turns the levels into states. The GPU is known to be idle only while a rank is being traced. */
static void finish_lane(struct hp_gpu_survey *survey)
{
    for (size_t bin = 0; bin < HP_TIMELINE_BINS; bin++) {
        int64_t *ns = &survey->lane.ns[bin * HP_LANE_STATES];
        ns[LEVELS] = ns[LEVELS - 1];
        for (size_t i = 0; i < survey->users.count; i++) {
            int64_t traced = 0;
            for (size_t state = 0; state < HP_LANE_STATES; state++)
                traced += survey->users.items[i]->lane.ns[bin * HP_LANE_STATES + state];
            ns[LEVELS] = HP_MAX(ns[LEVELS], traced);
        }
        for (size_t level = LEVELS; level > 0; level--)
            ns[level] -= ns[level - 1];
    }
}

static void add_rows(struct hp_gpu_survey *survey, const struct witness *witness,
                     const struct hp_map *amounts, double ns_each)
{
    for (size_t i = 0; i < amounts->capacity; i++) {
        const struct hp_map_slot *slot = &amounts->slots[i];
        double ns = slot->used ? (double)slot->value * ns_each / (double)survey->users.count : 0;
        if (ns > 0)
            *HP_PUSH(survey->idle) = (struct hp_idle_row){.ns = hp_time_round(ns),
                                                          .rank = witness->user->rank->rank,
                                                          .gpu = survey->gpu,
                                                          .node = (uint32_t)slot->key};
    }
}

/* The samples that fell into gaps share the time that was spent computing in all gaps. */
static void dismiss(struct hp_gpu_survey *survey, struct witness *witness)
{
    if (witness->weight)
        add_rows(survey, witness, &witness->weights,
                 (double)witness->compute_ns / (double)witness->weight);
    else
        *hp_map_at(&witness->ns, HP_NODE_UNSAMPLED) += witness->compute_ns;
    add_rows(survey, witness, &witness->ns, 1);
    hp_map_deinit(&witness->ns);
    hp_map_deinit(&witness->weights);
    hp_trail_deinit(&witness->trail);
    hp_block_order_deinit(&witness->order);
}

void hp_survey_gpu(struct hp_gpu_survey *survey, struct hp_block_reader *reader)
{
    const struct hp_activity_job *job = survey->job;
    struct hp_tick_ranges stretches = {0};
    struct sweep sweep = {.survey = survey,
                          .run = job->run,
                          .window = {(uint64_t)job->from_ns, (uint64_t)job->to_ns, NULL},
                          .witnesses = hp_alloc(survey->users.count, sizeof *sweep.witnesses)};
    for (size_t i = 0; i < survey->users.count; i++) {
        struct witness *witness = &sweep.witnesses[i];
        const struct hp_rank_survey *user = witness->user = survey->users.items[i];
        survey->use.partial |= user->partial;
        hp_survey_add_stretches(user, &stretches);
        if (user->window.only)
            sweep.window.only = &stretches;
        if (user->launcher == HP_NONE)
            continue;
        hp_block_order_init(&witness->order, job->run, user->rank);
        hp_trail_init(&witness->trail, reader, user->rank, &witness->order, user->launcher);
        advance(witness);
    }
    hp_tick_ranges_normalise(&stretches);
    sweep_work(&sweep);
    finish_lane(survey);
    for (size_t i = 0; i < survey->users.count; i++)
        dismiss(survey, &sweep.witnesses[i]);
    free(sweep.witnesses);
    free(stretches.items);
}
