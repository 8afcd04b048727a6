/* What the steps of hp_activity_measure share. Ranks are surveyed first, and then GPUs. */
#ifndef HP_MERGE_GPU_SURVEY_H
#define HP_MERGE_GPU_SURVEY_H

#include "merge/gpu/measure.h"
#include "merge/trace/gpu_cursor.h"

struct hp_rank_survey {
    const struct hp_activity_job *job;
    const struct hp_run *run;
    const struct hp_rank_row *rank;
    struct hp_time_filter window;
    struct hp_row_range chunks, devices;

    struct hp_activity found; /* its work, timings and memory */
    struct hp_map timing_index;
    struct hp_lane_row lane;
    uint32_t launcher; /* the thread with the most CUDA calls, else the main one; or HP_NONE */
    bool partial;      /* some of its GPU work is lost or has no times */
    bool damaged;
};

struct hp_gpu_survey {
    const struct hp_activity_job *job;
    uint32_t gpu;
    HP_ARRAY(const struct hp_rank_survey *) users;

    struct hp_gpu_use_row use;
    struct hp_lane_row lane;
    HP_ARRAY(struct hp_idle_row) idle;
};

/* Its lane, CUDA calls and regions. */
void hp_survey_cpu(struct hp_rank_survey *survey, struct hp_block_reader *reader);
/* Its kernels, copies and allocations. */
void hp_survey_work(struct hp_rank_survey *survey);
void hp_survey_gpu(struct hp_gpu_survey *survey, struct hp_block_reader *reader);

/* Valid until the next call. */
struct hp_timing_row *hp_survey_timing(struct hp_rank_survey *survey, uint32_t node);

/* The GPU behind one of the rank's device numbers, or HP_NONE. */
uint32_t hp_survey_gpu_of(const struct hp_rank_survey *survey, uint32_t number);

/* Durations are those of the rank's own host, as in the profile. */
int64_t hp_survey_ns(const struct hp_rank_survey *survey, uint64_t at, uint64_t ticks);

/* The tally of one thing, seen through `window`. */
struct hp_tally hp_survey_tally(const struct hp_rank_survey *survey, struct hp_time_filter window,
                                uint64_t begin, uint64_t end);
struct hp_tally hp_survey_total(const struct hp_rank_survey *survey,
                                const struct hp_total_row *total);

/* Totals have no times, so they count only in a window that holds them all. */
bool hp_survey_holds_totals(const struct hp_rank_survey *survey);

/* Whether GPU work was asked for inside the window's region, if it has one. */
bool hp_survey_launched_inside(const struct hp_rank_survey *survey, const struct hp_gpu_row *row);

static inline uint64_t hp_lane_bin_ns(const struct hp_lane_row *lane)
{
    return (uint64_t)(lane->end_ns - lane->begin_ns + HP_TIMELINE_BINS - 1) / HP_TIMELINE_BINS;
}

/* Adds what `window` holds of a stretch of the run's timeline to the lane's bins. */
void hp_lane_add(struct hp_lane_row *lane, enum hp_state state, struct hp_time_filter window,
                 uint64_t begin_ns, uint64_t end_ns);

/* Appends the rank's stretches, if it has any, as nanoseconds of the run's timeline. */
void hp_survey_add_stretches(const struct hp_rank_survey *survey, struct hp_tick_ranges *to);

#endif
