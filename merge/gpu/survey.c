#include "merge/gpu/survey.h"

struct hp_timing_row *hp_survey_timing(struct hp_rank_survey *survey, uint32_t node)
{
    uint64_t *known = hp_map_at(&survey->timing_index, node);
    if (!*known) {
        *HP_PUSH(survey->found.timings) =
            (struct hp_timing_row){.rank = survey->rank->rank, .node = node};
        *known = survey->found.timings.count;
    }
    return &survey->found.timings.items[*known - 1];
}

uint32_t hp_survey_gpu_of(const struct hp_rank_survey *survey, uint32_t number)
{
    for (size_t i = 0; i < survey->devices.count; i++) {
        const struct hp_run_device_row *device =
            &survey->run->activity.devices.items[survey->devices.first + i];
        if (device->number == number)
            return device->gpu;
    }
    return HP_NONE;
}

int64_t hp_survey_ns(const struct hp_rank_survey *survey, uint64_t at, uint64_t ticks)
{
    struct hp_clock_map clock = hp_run_clock_map(survey->run, survey->rank->knots);
    int64_t end = (int64_t)HP_MIN(at + ticks, (uint64_t)HP_TIME_LIMIT);
    return hp_time_round((double)ticks * hp_clock_map_slope(clock, (int64_t)at, end));
}

struct hp_tally hp_survey_tally(const struct hp_rank_survey *survey, struct hp_time_filter window,
                                uint64_t begin, uint64_t end)
{
    uint64_t inside = hp_time_filter_overlap(window, begin, end);
    struct hp_tally tally = {.ns = inside ? hp_survey_ns(survey, begin, inside) : 0};
    if (hp_time_filter_contains(window, begin)) {
        tally.count = tally.timed = 1;
        tally.whole_ns = tally.min_ns = tally.max_ns =
            inside == end - begin ? tally.ns : hp_survey_ns(survey, begin, end - begin);
    }
    return tally;
}

struct hp_tally hp_survey_total(const struct hp_rank_survey *survey,
                                const struct hp_total_row *total)
{
    int64_t ns = hp_survey_ns(survey, survey->rank->profile_since, total->length);
    uint64_t timed = total->signature.kind == HP_EVENT_GPU && !total->length ? 0 : total->count;
    return (struct hp_tally){
        .count = total->count, .timed = timed, .summed = timed, .ns = ns, .whole_ns = ns};
}

bool hp_survey_holds_totals(const struct hp_rank_survey *survey)
{
    return !survey->window.only && survey->window.from <= survey->rank->profile_since &&
           survey->window.to >= survey->rank->state_ticks;
}

bool hp_survey_launched_inside(const struct hp_rank_survey *survey, const struct hp_gpu_row *row)
{
    struct hp_time_filter region = {0, HP_NEVER, survey->window.only};
    return hp_time_filter_contains(region, row->launched ? row->launched : row->begin);
}

void hp_lane_add(struct hp_lane_row *lane, enum hp_state state, struct hp_time_filter window,
                 uint64_t begin_ns, uint64_t end_ns)
{
    uint64_t origin = (uint64_t)lane->begin_ns, last = (uint64_t)lane->end_ns;
    uint64_t width = hp_lane_bin_ns(lane);
    begin_ns = HP_MAX(begin_ns, origin);
    end_ns = HP_MIN(end_ns, last);
    while (begin_ns < end_ns) {
        uint64_t bin = (begin_ns - origin) / width;
        uint64_t until = HP_MIN(end_ns, origin + (bin + 1) * width);
        lane->ns[bin * HP_LANE_STATES + state % HP_LANE_STATES] +=
            (int64_t)hp_time_filter_overlap(window, begin_ns, until);
        begin_ns = until;
    }
}

void hp_survey_add_stretches(const struct hp_rank_survey *survey, struct hp_tick_ranges *to)
{
    const struct hp_tick_ranges *own = survey->window.only;
    for (size_t i = 0; own && i < own->count; i++)
        *HP_PUSH(*to) = (struct hp_tick_range){
            .begin = hp_run_instant(survey->run, survey->rank, own->items[i].begin),
            .end = hp_run_instant(survey->run, survey->rank, own->items[i].end)};
}
