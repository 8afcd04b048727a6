/* A rank's lane of the timeline, its CUDA calls and its regions. */
#include "merge/gpu/regions.h"
#include "merge/gpu/survey.h"
#include "merge/gpu/trail.h"

#include <stdlib.h>

struct painter {
    struct hp_curve_cursor ticks, host;
    struct hp_window window; /* in nanoseconds */
};

static uint64_t instant_of(struct painter *painter, uint64_t ticks)
{
    int64_t ns = hp_curve_follow(&painter->host, hp_curve_follow(&painter->ticks, (int64_t)ticks));
    return ns > 0 ? (uint64_t)ns : 0;
}

static void paint(struct hp_rank_survey *survey, struct painter *painter,
                  const struct hp_step *step)
{
    enum hp_state state = step->kind == HP_STEP_OFF_CPU ? HP_STATE_OFF_CPU : HP_STATE_COMPUTE;
    if (step->kind == HP_STEP_CALL)
        state = hp_run_node_kind(survey->run, step->node) == HP_FRAME_CUDA ? HP_STATE_CUDA
                                                                           : HP_STATE_MPI;
    uint64_t begin = instant_of(painter, step->begin);
    hp_lane_add(&survey->lane, state, painter->window, begin, instant_of(painter, step->end));
}

/* Returns the number of its CUDA calls. `painter` is NULL unless it is the main thread. */
static uint64_t follow(struct hp_rank_survey *survey, struct hp_trail *trail,
                       struct painter *painter)
{
    uint64_t calls = 0;
    for (const struct hp_step *step; (step = hp_trail_next(trail));) {
        if (painter && step->kind <= HP_STEP_OFF_CPU)
            paint(survey, painter, step);
        if (step->kind != HP_STEP_CALL ||
            hp_run_node_kind(survey->run, step->node) != HP_FRAME_CUDA)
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
    struct hp_stretches stretches = {0};
    hp_survey_add_stretches(survey, &stretches);
    hp_stretches_tidy(&stretches);
    struct painter painter = {.ticks.curve = hp_run_curve(run, rank->knots),
                              .host.curve = hp_run_curve(run, run->hosts.items[rank->host].knots),
                              .window = {0, HP_NEVER, survey->window.only ? &stretches : NULL}};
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
    struct hp_tally time = hp_survey_tally(survey, survey->window, region->begin, region->end);
    if (region->shape == HP_REGION_NO_END && hp_survey_holds_totals(survey) &&
        ends_in_totals(survey, region->node))
        return;
    /* A rank that was stopped was still inside. Otherwise the missing end could be anywhere. */
    bool cut_short = region->shape == HP_REGION_NO_END && survey->rank->ending != HP_ENDING_EXIT &&
                     !survey->rank->events_lost;
    if (region->shape == HP_REGION_NO_BEGINNING)
        time = (struct hp_tally){.count = hp_window_has(survey->window, region->end)};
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
    hp_regions_walk(reader, rank, take_region, survey);
    for (size_t i = 0; hp_survey_holds_totals(survey) && i < rank->totals.count; i++)
        take_total(survey, &survey->run->totals.items[rank->totals.first + i]);
}
