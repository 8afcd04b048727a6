#include "merge/gpu/survey.h"
#include "merge/parallel/pool.h"

#include <inttypes.h>
#include <stdlib.h>

struct surveys {
    const struct hp_activity_job *job;
    struct hp_rank_survey *ranks;
    struct hp_gpu_survey *gpus;
};

static void extend(struct hp_row_range *span, size_t row)
{
    if (!span->count)
        span->first = row;
    span->count += span->first + span->count == row;
}

static void plan_ranks(struct surveys *all)
{
    const struct hp_run *run = all->job->run;
    for (size_t i = 0; i < run->ranks.count; i++)
        all->ranks[i] = (struct hp_rank_survey){.job = all->job,
                                                .run = run,
                                                .rank = &run->ranks.items[i],
                                                .window = all->job->costs[i].window};
    for (size_t i = 0; i < run->activity.gpu_chunks.count; i++)
        extend(&all->ranks[hp_run_find_rank(run, run->activity.gpu_chunks.items[i].rank)].chunks,
               i);
    for (size_t i = 0; i < run->activity.devices.count; i++) {
        const struct hp_run_device_row *device = &run->activity.devices.items[i];
        struct hp_rank_survey *user = &all->ranks[hp_run_find_rank(run, device->rank)];
        struct hp_gpu_survey *gpu = &all->gpus[device->gpu];
        extend(&user->devices, i);
        if (!gpu->users.count || gpu->users.items[gpu->users.count - 1] != user)
            *HP_PUSH(gpu->users) = user;
    }
}

/* The span that the timeline shows. Queued work may outlast the rank that launched it. */
static struct hp_tick_range find_extent(const struct surveys *all)
{
    const struct hp_run *run = all->job->run;
    struct hp_tick_range extent = {.begin = HP_NEVER};
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_survey *survey = &all->ranks[i];
        const struct hp_rank_row *rank = survey->rank;
        const struct hp_tick_ranges *only = survey->window.only;
        uint64_t begin = (uint64_t)HP_MAX(rank->begin_ns, 0),
                 end = (uint64_t)HP_MAX(rank->end_ns, 0);
        for (size_t j = 0; j < survey->chunks.count; j++) {
            uint64_t ticks = run->activity.gpu_chunks.items[survey->chunks.first + j].end;
            end = ticks ? HP_MAX(end, (uint64_t)hp_run_instant(run, rank, ticks)) : end;
        }
        if (only && !only->count)
            continue;
        if (only) {
            begin = hp_run_instant(run, rank, only->items[0].begin);
            end =
                HP_MIN(end, (uint64_t)hp_run_instant(run, rank, only->items[only->count - 1].end));
        }
        extent.begin = HP_MIN(extent.begin, begin);
        extent.end = HP_MAX(extent.end, end);
    }
    extent.end = HP_MIN(extent.end, (uint64_t)all->job->to_ns);
    extent.begin = HP_MIN(HP_MAX(extent.begin, (uint64_t)all->job->from_ns), extent.end);
    return extent;
}

static void plan_lanes(struct surveys *all)
{
    const struct hp_run *run = all->job->run;
    struct hp_tick_range extent = find_extent(all);
    struct hp_lane_row lane = {
        .begin_ns = (int64_t)extent.begin, .end_ns = (int64_t)extent.end, .gpu = HP_NONE};
    for (size_t i = 0; i < run->ranks.count; i++) {
        lane.rank = run->ranks.items[i].rank;
        all->ranks[i].lane = lane;
    }
    lane.rank = -1;
    for (lane.gpu = 0; lane.gpu < run->activity.gpus.count; lane.gpu++) {
        struct hp_gpu_survey *gpu = &all->gpus[lane.gpu];
        gpu->job = all->job;
        gpu->gpu = lane.gpu;
        gpu->lane = lane;
        gpu->use.device = run->activity.gpus.items[lane.gpu].device;
    }
}

static bool is_wanted(const struct surveys *all, const struct hp_gpu_survey *gpu)
{
    for (size_t i = 0; i < gpu->users.count; i++)
        if (all->job->costs[gpu->users.items[i] - all->ranks].wanted)
            return true;
    return false;
}

/* A rank that is not wanted still matters if it shares a GPU with one that is. */
static bool is_needed(const struct surveys *all, size_t rank)
{
    const struct hp_run_device_row *devices = all->job->run->activity.devices.items;
    struct hp_row_range own = all->ranks[rank].devices;
    bool needed = all->job->costs[rank].wanted;
    for (size_t i = 0; !needed && i < own.count; i++)
        needed = is_wanted(all, &all->gpus[devices[own.first + i].gpu]);
    return needed;
}

static void survey_ranks(struct hp_worker *worker, void *context)
{
    struct surveys *all = context;
    const struct hp_run *run = all->job->run;
    struct hp_block_reader reader;
    hp_block_reader_init(&reader, run, all->job->source);
    for (uint32_t i = 0; i < run->ranks.count; i++) {
        if (hp_worker_owner(worker, i) != worker->index || !is_needed(all, i))
            continue;
        if (worker->index == 0)
            hp_progress_show(all->job->progress, "drawing the timeline", i,
                             (double)run->ranks.count);
        hp_survey_cpu(&all->ranks[i], &reader);
        hp_survey_work(&all->ranks[i]);
        hp_map_deinit(&all->ranks[i].timing_index);
    }
    hp_block_reader_deinit(&reader);
}

static void survey_gpus(struct hp_worker *worker, void *context)
{
    struct surveys *all = context;
    const struct hp_run *run = all->job->run;
    struct hp_block_reader reader;
    hp_block_reader_init(&reader, run, all->job->source);
    for (uint32_t i = 0; i < run->activity.gpus.count; i++) {
        if (hp_worker_owner(worker, i) != worker->index || !is_wanted(all, &all->gpus[i]))
            continue;
        if (worker->index == 0)
            hp_progress_show(all->job->progress, "finding idle GPUs", i,
                             (double)run->activity.gpus.count);
        hp_survey_gpu(&all->gpus[i], &reader);
    }
    hp_block_reader_deinit(&reader);
}

#define MOVE_ROWS(to, from) (HP_APPEND(to, (from).items, (from).count), free((from).items))

static void publish(struct surveys *all)
{
    struct hp_run *run = all->job->run;
    struct hp_activity *to = &run->activity;
    struct hp_rank_set damaged = {0};
    to->gpu_work.count = to->timings.count = to->gpu_memory.count = 0;
    to->gpu_idle.count = to->lanes.count = 0;
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_rank_survey *rank = &all->ranks[i];
        MOVE_ROWS(to->gpu_work, rank->found.gpu_work);
        MOVE_ROWS(to->timings, rank->found.timings);
        MOVE_ROWS(to->gpu_memory, rank->found.gpu_memory);
        *HP_PUSH(to->lanes) = rank->lane;
        if (rank->damaged)
            hp_rank_set_add(&damaged, rank->rank->rank, rank->rank->rank);
    }
    for (size_t i = 0; i < to->gpus.count; i++) {
        to->gpus.items[i] = all->gpus[i].use;
        MOVE_ROWS(to->gpu_idle, all->gpus[i].idle);
        *HP_PUSH(to->lanes) = all->gpus[i].lane;
        free(all->gpus[i].users.items);
    }
    hp_run_note_ranks(run, &damaged,
                      "some GPU events in the merged file are damaged, and are left out.");
}

/* What travels between the processes of hprof-merge-mpi: to those that survey GPUs, and then to
 * the leader. */
static const struct hp_part user_parts[] = {HP_PART(struct hp_rank_survey, lane),
                                            HP_PART(struct hp_rank_survey, launcher),
                                            HP_PART(struct hp_rank_survey, partial),
                                            {0}};
static const struct hp_part rank_parts[] = {HP_ARRAY_PART(struct hp_rank_survey, found.gpu_work),
                                            HP_ARRAY_PART(struct hp_rank_survey, found.timings),
                                            HP_ARRAY_PART(struct hp_rank_survey, found.gpu_memory),
                                            HP_PART(struct hp_rank_survey, lane),
                                            HP_PART(struct hp_rank_survey, damaged),
                                            {0}};
static const struct hp_part gpu_parts[] = {HP_PART(struct hp_gpu_survey, use),
                                           HP_PART(struct hp_gpu_survey, lane),
                                           HP_ARRAY_PART(struct hp_gpu_survey, idle),
                                           {0}};

void hp_activity_measure(const struct hp_activity_job *job)
{
    size_t ranks = job->run->ranks.count, gpus = job->run->activity.gpus.count;
    struct surveys all = {job, hp_alloc(ranks, sizeof *all.ranks),
                          hp_alloc(gpus, sizeof *all.gpus)};
    plan_ranks(&all);
    plan_lanes(&all);
    hp_pool_run(hp_pool_size(job->threads, ranks), survey_ranks, &all);
    hp_gather_items(all.ranks, ranks, sizeof *all.ranks, rank_parts);
    if (gpus) {
        hp_allgather_items(all.ranks, ranks, sizeof *all.ranks, user_parts);
        hp_pool_run(hp_pool_size(job->threads, gpus), survey_gpus, &all);
        hp_gather_items(all.gpus, gpus, sizeof *all.gpus, gpu_parts);
    }
    publish(&all);
    free(all.ranks);
    free(all.gpus);
}

void hp_activity_note(struct hp_run *run)
{
    static const char *const texts[] = {
        "lost, so GPU counts and times are too low.",
        "had no valid times; such work is counted, but adds no time.",
        "began before the launch by CUPTI's clock; such work is moved to begin there."};
    for (size_t which = 0; which < HP_COUNT_OF(texts); which++) {
        struct hp_rank_set ranks = {0};
        uint64_t sum = 0;
        for (size_t i = 0; i < run->activity.gpu_work.count; i++) {
            const struct hp_work_row *work = &run->activity.gpu_work.items[i];
            const uint64_t counts[] = {hp_work_lost(work), hp_work_untimed(work), work->shifted};
            if (counts[which])
                hp_rank_set_add(&ranks, work->rank, work->rank);
            sum += counts[which];
        }
        const char *verb = which ? "" : sum == 1 ? "was " : "were ";
        char *text = hp_format("%" PRIu64 " GPU record%s %s%s", sum, sum == 1 ? "" : "s", verb,
                               texts[which]);
        hp_run_note_ranks(run, &ranks, text);
        free(text);
    }
}
