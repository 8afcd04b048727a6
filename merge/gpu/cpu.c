/* A rank's lane of the timeline, its CUDA calls and its regions. */
#include "merge/gpu/survey.h"
#include "merge/gpu/trail.h"
#include "merge/trace/regions.h"

#include <stdlib.h>

/* Most steps lie in the same bin as the one before, and are only summed until the bin ends. */
struct painter {
    struct hp_time_filter window; /* in nanoseconds */
    int64_t *bin;
    uint64_t begin, end; /* ticks, of the steps in `sums` */
    uint64_t bin_end;    /* ticks; 0 while steps must be placed one by one */
    uint64_t sums[HP_LANE_STATES];
};

static void flush(const struct hp_rank_survey *survey, struct painter *painter)
{
    if (!painter->bin_end || painter->end <= painter->begin)
        return;
    uint64_t ns = hp_run_instant(survey->run, survey->rank, painter->end) -
                  hp_run_instant(survey->run, survey->rank, painter->begin);
    double scale = (double)ns / (double)(painter->end - painter->begin);
    for (size_t state = 0; state < HP_LANE_STATES; state++)
        painter->bin[state] += hp_time_round((double)painter->sums[state] * scale);
}

static void place(struct hp_rank_survey *survey, struct painter *painter,
                  const struct hp_step *step, enum hp_state state)
{
    struct hp_lane_row *lane = &survey->lane;
    flush(survey, painter);
    uint64_t end_ns = hp_run_instant(survey->run, survey->rank, step->end);
    hp_lane_add(lane, state, painter->window,
                hp_run_instant(survey->run, survey->rank, step->begin), end_ns);
    *painter = (struct painter){.window = painter->window, .begin = step->end, .end = step->end};
    if (painter->window.only || (int64_t)end_ns < lane->begin_ns || (int64_t)end_ns >= lane->end_ns)
        return;
    int64_t width = (int64_t)hp_lane_bin_ns(lane), bin = ((int64_t)end_ns - lane->begin_ns) / width;
    painter->bin = &lane->ns[bin * HP_LANE_STATES];
    painter->bin_end = hp_run_ticks_of(survey->run, survey->rank,
                                       HP_MIN(lane->begin_ns + (bin + 1) * width, lane->end_ns));
}

static void paint(struct hp_rank_survey *survey, struct painter *painter,
                  const struct hp_step *step, enum hp_state state)
{
    if (step->end >= painter->bin_end) {
        place(survey, painter, step, state);
        return;
    }
    painter->sums[state] += step->end - step->begin;
    painter->end = step->end;
}

static void paint_call(struct hp_rank_survey *survey, struct painter *painter,
                       const struct hp_trail *trail, const struct hp_step *call,
                       enum hp_frame_kind kind)
{
    if (kind != HP_FRAME_OS) {
        paint(survey, painter, call, hp_state_of_call(kind));
        return;
    }
    uint64_t wakes = call->begin + hp_trail_blocked_ticks(trail, call);
    paint(survey, painter, &(struct hp_step){.begin = call->begin, .end = wakes}, HP_STATE_OFF_CPU);
    paint(survey, painter, &(struct hp_step){.begin = wakes, .end = call->end}, HP_STATE_COMPUTE);
}

static void skim(struct painter *painter, struct hp_trail *trail)
{
    uint64_t begin = trail->covered, in_calls = hp_trail_skim(trail, painter->bin_end);
    painter->sums[hp_state_of_call(HP_FRAME_MPI)] += in_calls;
    painter->sums[HP_STATE_COMPUTE] += trail->covered - begin - in_calls;
    painter->end += trail->covered - begin;
}

/* Returns the number of its CUDA calls. `painter` is NULL unless it is the main thread. */
static uint64_t follow(struct hp_rank_survey *survey, struct hp_trail *trail,
                       struct painter *painter)
{
    uint64_t calls = 0;
    for (const struct hp_step *step; (step = hp_trail_next(trail));) {
        if (painter && step->kind == HP_STEP_COMPUTE)
            paint(survey, painter, step, HP_STATE_COMPUTE);
        else if (painter && step->kind == HP_STEP_OFF_CPU)
            paint(survey, painter, step, HP_STATE_OFF_CPU);
        if (step->kind != HP_STEP_CALL)
            continue;
        enum hp_frame_kind kind = hp_run_node_kind(survey->run, step->node);
        if (painter)
            paint_call(survey, painter, trail, step, kind);
        if (painter && kind == HP_FRAME_MPI)
            skim(painter, trail);
        if (kind != HP_FRAME_CUDA)
            continue;
        calls++;
        struct hp_tally time = hp_survey_tally(survey, survey->window, step->begin, step->end);
        if (time.count || time.ns)
            hp_tally_add(&hp_survey_timing(survey, step->node)->time, &time);
    }
    return calls;
}

static void follow_threads(struct hp_rank_survey *survey, struct hp_block_reader *reader)
{
    const struct hp_run *run = survey->run;
    const struct hp_rank_row *rank = survey->rank;
    struct hp_tick_ranges stretches = {0};
    hp_survey_add_stretches(survey, &stretches);
    hp_tick_ranges_normalise(&stretches);
    struct painter painter = {.window = {0, HP_NEVER, survey->window.only ? &stretches : NULL}};
    struct hp_block_order order;
    hp_block_order_init(&order, run, rank);
    bool uses_cuda = hp_rank_has_frames(run, rank, HP_FRAME_CUDA);
    uint64_t most = 0;
    survey->launcher = rank->main_thread;
    for (uint32_t i = 0; i < rank->threads.count; i++) {
        if (!hp_process_counts(rank, run->threads.items[rank->threads.first + i].process) ||
            (i != rank->main_thread && !uses_cuda))
            continue;
        struct hp_trail trail;
        hp_trail_init(&trail, reader, rank, &order, i);
        uint64_t calls = follow(survey, &trail, i == rank->main_thread ? &painter : NULL);
        hp_trail_deinit(&trail);
        if (calls > most) {
            most = calls;
            survey->launcher = i;
        }
    }
    flush(survey, &painter);
    hp_block_order_deinit(&order);
    free(stretches.items);
}

static bool ends_in_totals(const struct hp_rank_survey *survey, uint32_t node)
{
    const struct hp_rank_row *rank = survey->rank;
    for (size_t i = 0; i < rank->totals.count; i++) {
        const struct hp_signature *total =
            &survey->run->totals.items[rank->totals.first + i].signature;
        if (total->kind == HP_EVENT_REGION_END &&
            hp_run_node_of(survey->run, rank, total->path, HP_FRAME_REGION) == node)
            return true;
    }
    return false;
}

static void take_region(void *context, const struct hp_region *region)
{
    struct hp_rank_survey *survey = context;
    struct hp_tally time =
        hp_survey_tally(survey, survey->window, region->begin_ticks, region->end_ticks);
    if (region->shape == HP_REGION_NO_END && hp_survey_holds_totals(survey) &&
        ends_in_totals(survey, region->node))
        return;
    /* A rank that was stopped was still inside. Otherwise the missing end could be anywhere. */
    bool cut_short = region->shape == HP_REGION_NO_END && survey->rank->ending != HP_ENDING_EXIT &&
                     !survey->rank->events_lost;
    if (region->shape == HP_REGION_NO_BEGINNING)
        time =
            (struct hp_tally){.count = hp_time_filter_contains(survey->window, region->end_ticks)};
    else if (region->shape == HP_REGION_NO_END && !cut_short)
        time = (struct hp_tally){.count = time.count};
    if (!time.count && !time.ns)
        return;
    struct hp_timing_row *row = hp_survey_timing(survey, region->node);
    row->bytes += time.count * region->bytes;
    if (region->shape == HP_REGION_MARK)
        row->marks++;
    else
        hp_tally_add(&row->time, &time);
}

static void take_total(struct hp_rank_survey *survey, const struct hp_total_row *total)
{
    enum hp_event_kind kind = total->signature.kind;
    bool of_region = kind == HP_EVENT_REGION_END || kind == HP_EVENT_MARK;
    uint32_t node = hp_run_node_of(survey->run, survey->rank, total->signature.path,
                                   of_region ? HP_FRAME_REGION : HP_FRAME_CUDA);
    if (node == HP_NONE || (!of_region && kind != HP_EVENT_CALL) ||
        !hp_process_counts(survey->rank, total->process))
        return;
    struct hp_timing_row *row = hp_survey_timing(survey, node);
    struct hp_tally time = hp_survey_total(survey, total);
    row->bytes += total->signature.sent;
    if (kind == HP_EVENT_MARK)
        row->marks += total->count;
    else
        hp_tally_add(&row->time, &time);
}

void hp_survey_cpu(struct hp_rank_survey *survey, struct hp_block_reader *reader)
{
    const struct hp_rank_row *rank = survey->rank;
    follow_threads(survey, reader);
    struct hp_trace_reader trace_reader;
    struct hp_rank_trace rank_trace;
    hp_trace_reader_init(&trace_reader, survey->job->trace);
    hp_rank_trace_init(&rank_trace, &trace_reader, (uint32_t)(rank - reader->run->ranks.items));
    hp_regions_visit(&rank_trace, HP_WHOLE_RUN, take_region, survey);
    hp_rank_trace_deinit(&rank_trace);
    hp_trace_reader_deinit(&trace_reader);
    for (size_t i = 0; hp_survey_holds_totals(survey) && i < rank->totals.count; i++)
        take_total(survey, &survey->run->totals.items[rank->totals.first + i]);
}
