/* Follows the critical path back from the rank that ends last: along a lane until it meets a wait,
 * and then along the lane that was waited for. */
#include "merge/waits/pools.h"

#include <stdlib.h>

/* Each rank has two pools: for its time on the path, and for all of its time. */
static uint32_t pool_of(struct hp_pools *pools, uint32_t rank, bool on_path)
{
    return hp_pools_find(pools, hp_key_of(rank, on_path));
}

/* Moves `index` back to the latest wait that begins before `now`. NULL if there is none. */
static const struct hp_tape_step *find_wait(struct hp_lane *lane, uint64_t *index, int64_t now)
{
    for (;; --*index) {
        const struct hp_tape_step *step = hp_tape_get(&lane->tape, *index);
        if (hp_step_waits(step) && step->begin < now)
            return step;
        if (!*index)
            return NULL;
    }
}

static struct hp_lane *main_lane_of(struct hp_trace *trace, uint32_t rank)
{
    for (size_t i = 0; i < trace->lanes.count; i++) {
        struct hp_lane *lane = &trace->lanes.items[i];
        if (lane->rank == rank && lane->is_main && lane->tape.count)
            return lane;
    }
    return NULL;
}

static void follow(struct hp_pools *pools, struct hp_lane *lane)
{
    struct hp_trace *trace = pools->trace;
    uint64_t index = lane->tape.count - 1;
    size_t jumps = 0; /* since time last moved */
    for (int64_t now = trace->end; now > trace->begin && !trace->spool.failure;) {
        uint32_t pool = pool_of(pools, lane->rank, true);
        struct hp_interval interval = {lane, index, 0, now};
        const struct hp_tape_step *found = find_wait(lane, &index, now);
        struct hp_tape_step step = found ? *found : *hp_tape_get(&lane->tape, 0);
        interval.from = HP_MIN(found ? step.until : step.end, now);
        hp_pools_add(pools, pool, HP_LATE, interval, 1);
        jumps = interval.from < now ? 0 : jumps + 1;
        now = interval.from;
        if (!found) { /* a thread goes back to the one that is taken to have started it */
            if (lane->is_main || !(lane = main_lane_of(trace, lane->rank)))
                return;
            index = lane->tape.count - 1;
        } else if (jumps > trace->lanes.count) { /* clock errors have made a circle of waits */
            hp_pools_add_call(pools, pool, HP_LATE, step.node, (double)(now - step.begin));
            now = step.begin;
            jumps = 0;
        } else {
            lane = hp_trace_lane(trace, step.cause);
            index = hp_step_index(step.cause);
        }
    }
}

static void publish(const struct hp_pools *pools, struct hp_wait_results *results)
{
    struct hp_excesses times = {0};
    struct hp_map rows = {0};
    for (uint32_t p = 0; p < pools->all.count; p++) {
        uint32_t rank = (uint32_t)(pools->all.items[p].key >> 32);
        bool on_path = pools->all.items[p].key & 1;
        hp_pools_compare(pools, p, &times);
        double sum = 0;
        for (size_t i = 0; i < times.count; i++) {
            uint64_t *known = hp_map_at(&rows, hp_key_of(rank, times.items[i].node));
            if (!*known) {
                *HP_PUSH(results->critical) = (struct hp_critical_row){
                    .rank = hp_trace_world_rank(pools->trace, rank), .node = times.items[i].node};
                *known = results->critical.count;
            }
            struct hp_critical_row *row = &results->critical.items[*known - 1];
            /* Rounding the running sum keeps the total exact. */
            int64_t ns = hp_time_round(sum + times.items[i].ns) - hp_time_round(sum);
            sum += times.items[i].ns;
            *(on_path ? &row->path_ns : &row->busy_ns) += ns;
            row->samples += on_path ? times.items[i].samples : 0;
        }
    }
    hp_map_deinit(&rows);
    free(times.items);
}

void hp_trace_follow_critical_path(struct hp_trace *trace, const uint32_t *leads,
                                   struct hp_wait_results *results)
{
    struct hp_pools pools;
    hp_pools_init(&pools, trace);
    struct hp_lane *last = NULL;
    for (size_t i = 0; i < trace->lanes.count; i++) {
        struct hp_lane *lane = &trace->lanes.items[i];
        if (!last && lane->tape.count && lane->end == trace->end &&
            (lane->is_main || lane->communicates))
            last = lane;
    }
    if (last)
        follow(&pools, last);
    for (uint32_t rank = 0; rank < trace->run->ranks.count; rank++) {
        hp_progress_show(trace->job->progress, "following the critical path", rank,
                         (double)trace->run->ranks.count);
        if (leads[rank] == HP_NONE)
            continue;
        struct hp_lane *lane = &trace->lanes.items[leads[rank]];
        struct hp_interval all = {lane, lane->tape.count - 1, trace->begin, trace->end};
        hp_pools_add(&pools, pool_of(&pools, rank, false), HP_LATE, all, 1);
    }
    publish(&pools, results);
    hp_pools_deinit(&pools);
}
