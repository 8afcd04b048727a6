/* The lanes of the run, and how far each rank's events can be used. */
#include "merge/waits/trace.h"

#include <stdlib.h>

enum {
    /* Events of a round: enough to outweigh its exchanges, few enough to stay in the cache. */
    ROUND_EVENTS = 256 * 1024,
    /* With many ranks no round fits the cache, and each turn of a rank begins by fetching its
     * state. A turn is then made worth that, as far as memory allows. */
    WORTHWHILE_EVENTS = 1024,
    MAX_ROUND_EVENTS = 4 * 1024 * 1024,
    MIN_RANK_EVENTS = 256,
    MAX_RANK_EVENTS = 8192,
};

static void add_lanes(struct hp_plan *plan, uint32_t index)
{
    const struct hp_run *run = plan->run;
    const struct hp_rank_row *rank = &run->ranks.items[index];
    struct hp_roster *roster = &plan->rosters[index];
    bool *has_events = hp_alloc(rank->threads.count, sizeof *has_events);
    for (size_t i = 0; i < rank->blocks.count; i++) {
        const struct hp_block_row *block = &run->blocks.items[rank->blocks.first + i];
        has_events[block->thread] = true;
        roster->horizon = HP_MAX(roster->horizon, block->end);
    }
    roster->first_lane = (uint32_t)plan->lanes.count;
    roster->main_lane = HP_NONE;
    for (uint32_t thread = 0; thread < rank->threads.count; thread++) {
        uint32_t process = run->threads.items[rank->threads.first + thread].process;
        if (!has_events[thread] || !hp_process_counts(rank, process))
            continue;
        if (thread == rank->main_thread)
            roster->main_lane = (uint32_t)plan->lanes.count;
        *HP_PUSH(plan->lanes) = (struct hp_lane_name){index, thread, rank->host};
        roster->lane_count++;
    }
    free(has_events);
}

/* After a lost send or receive, every later one on its channel would get the wrong partner. */
static void find_horizon(struct hp_plan *plan, uint32_t index)
{
    const struct hp_rank_row *rank = &plan->run->ranks.items[index];
    struct hp_roster *roster = &plan->rosters[index];
    uint64_t first_loss = plan->job->costs[index].first_loss;
    roster->horizon = HP_MIN(roster->horizon, first_loss);
    roster->last_ns = hp_run_time_of(plan->run, rank, roster->horizon);
    if (!rank->complete || rank->profile_since || first_loss != HP_NEVER) {
        plan->common_end = HP_MIN(plan->common_end, roster->last_ns);
        plan->cut_short++;
    }
}

static double events_in(const struct hp_run *run, struct hp_row_range blocks)
{
    uint64_t events = 0;
    for (size_t i = blocks.first; i < blocks.first + blocks.count; i++)
        events += run->blocks.items[i].event_count;
    return (double)events;
}

/* With equal shares, a master that makes half of all calls would need many rounds that are nearly
 * empty. */
static void share_rounds(struct hp_plan *plan)
{
    const struct hp_run *run = plan->run;
    double total = events_in(run, (struct hp_row_range){0, run->blocks.count});
    size_t least = HP_MIN(WORTHWHILE_EVENTS, MAX_ROUND_EVENTS / HP_MAX(run->ranks.count, 1));
    for (size_t i = 0; i < run->ranks.count; i++) {
        double share = ROUND_EVENTS * events_in(run, run->ranks.items[i].blocks) / HP_MAX(total, 1);
        size_t events = MIN_RANK_EVENTS;
        while (events < MAX_RANK_EVENTS && 2 * (double)events <= HP_MAX(share, (double)least))
            events *= 2;
        plan->rosters[i].round_events = events;
    }
}

static void find_gpu_chunks(struct hp_plan *plan)
{
    const struct hp_run *run = plan->run;
    for (size_t i = 0; i < run->activity.gpu_chunks.count; i++) {
        uint32_t rank = hp_run_find_rank(run, run->activity.gpu_chunks.items[i].rank);
        if (rank == HP_NONE)
            continue;
        struct hp_row_range *chunks = &plan->rosters[rank].gpu_chunks;
        chunks->first = chunks->count ? chunks->first : i;
        chunks->count++;
    }
}

/* Only the leader has the ranks' costs. */
static void find_init_calls(struct hp_plan *plan)
{
    const struct hp_run *run = plan->run;
    plan->calls_init = hp_alloc(run->ranks.count, sizeof *plan->calls_init);
    for (size_t r = 0; r < run->ranks.count && hp_is_root(); r++) {
        struct hp_row_range costs = run->ranks.items[r].costs;
        for (size_t i = costs.first; i < costs.first + costs.count; i++)
            plan->calls_init[r] |= plan->roles[run->costs.items[i].node] == HP_ROLE_INIT;
    }
    hp_broadcast(plan->calls_init, run->ranks.count * sizeof *plan->calls_init);
}

void hp_plan_init(struct hp_plan *plan, const struct hp_waits_job *job)
{
    size_t ranks = job->run->ranks.count;
    *plan = (struct hp_plan){.job = job,
                             .run = job->run,
                             .rosters = hp_alloc(ranks, sizeof *plan->rosters),
                             .common_end = job->to_ns};
    for (uint32_t i = 0; i < ranks; i++) {
        add_lanes(plan, i);
        find_horizon(plan, i);
    }
    share_rounds(plan);
    find_gpu_chunks(plan);
    hp_plan_classify_nodes(plan);
    find_init_calls(plan);
}

void hp_plan_deinit(struct hp_plan *plan)
{
    free(plan->lanes.items);
    free(plan->rosters);
    free(plan->calls_init);
    free(plan->roles);
    free(plan->owners);
}
