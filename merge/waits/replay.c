#include "merge/waits/replay.h"

#include <stdlib.h>

enum {
    /* Rises of a lane's lag that outlast a round. A message sent before all of them is taken to
     * have had none, since it can hardly be what its receiver is waiting for. */
    RISES_KEPT = 32,
    LOOK_AHEAD = 6 /* bounds of one lane */
};

struct rise {
    uint64_t step;
    int64_t lag_ns;
};

/* It answers most questions about its lane without a look at the bounds or rises, which among
 * thousands of lanes are not in the cache. */
struct player {
    int64_t lag_ns;
    uint64_t lag_since; /* the step of its last rise */
    uint64_t next_step; /* of its next bound; HP_NO_STEP if it has none, or is on the stack */
    size_t next, end;   /* its bounds in this round */
    HP_ARRAY(struct rise) rises;
};

struct junction {
    HP_ARRAY(struct hp_bound) members; /* those that `ns` does not cover yet */
    int64_t ns, readers;
};

/* A lane that must be played up to a step. */
struct goal {
    uint64_t step;
    uint32_t lane;
};

struct hp_replay {
    struct player *players;
    size_t lane_count;
    HP_ARRAY(struct hp_bound) bounds;
    HP_ARRAY(uint32_t) due; /* the lanes that have some */
    HP_ARRAY(struct goal) stack;
    HP_ARRAY(struct junction) junctions;
    HP_ARRAY(uint32_t) unused;
    struct hp_map junction_index; /* a key to its place */
    uint32_t filling;             /* the place of the junction whose members are coming in */
};

struct hp_replay *hp_replay_create(size_t lanes)
{
    struct hp_replay *replay = hp_alloc(1, sizeof *replay);
    replay->players = hp_alloc(lanes, sizeof *replay->players);
    replay->lane_count = lanes;
    for (size_t i = 0; i < lanes; i++)
        replay->players[i].next_step = HP_NO_STEP;
    return replay;
}

int64_t *hp_replay_finish(struct hp_replay *replay)
{
    int64_t *lags = hp_alloc(replay->lane_count, sizeof *lags);
    for (size_t i = 0; i < replay->lane_count; i++) {
        lags[i] = replay->players[i].lag_ns;
        free(replay->players[i].rises.items);
    }
    for (size_t i = 0; i < replay->junctions.count; i++)
        free(replay->junctions.items[i].members.items);
    free(replay->players);
    free(replay->bounds.items);
    free(replay->due.items);
    free(replay->stack.items);
    free(replay->junctions.items);
    free(replay->unused.items);
    hp_map_deinit(&replay->junction_index);
    free(replay);
    return lags;
}

static void open_junction(struct hp_replay *replay, const struct hp_bound *head)
{
    if (replay->unused.count) {
        replay->filling = replay->unused.items[--replay->unused.count];
    } else {
        replay->filling = (uint32_t)replay->junctions.count;
        (void)HP_PUSH(replay->junctions);
    }
    struct junction *junction = &replay->junctions.items[replay->filling];
    junction->members.count = 0;
    junction->ns = 0;
    junction->readers = head->ns;
    *hp_map_at(&replay->junction_index, head->step) = replay->filling;
}

void hp_replay_take(void *context, const void *records, size_t size)
{
    struct hp_replay *replay = context;
    const struct hp_bound *bound = records, *end = bound + size / sizeof *bound;
    while (bound < end) {
        if (bound->lane == HP_JUNCTION && bound->from_lane == HP_NONE) {
            open_junction(replay, bound++);
        } else if (bound->lane == HP_JUNCTION) {
            *HP_PUSH(replay->junctions.items[replay->filling].members) = *bound++;
        } else {
            const struct hp_bound *first = bound;
            while (bound < end && bound->lane == first->lane)
                bound++;
            struct hp_row_range span = HP_APPEND(replay->bounds, first, (size_t)(bound - first));
            replay->players[first->lane].next_step = first->step;
            replay->players[first->lane].next = span.first;
            replay->players[first->lane].end = span.first + span.count;
            *HP_PUSH(replay->due) = first->lane;
        }
    }
}

static inline int64_t lag_before(const struct player *player, uint64_t step)
{
    const struct rise *rises = player->rises.items;
    size_t low = 0, high = player->rises.count;
    if (!high || player->lag_since < step)
        return player->lag_ns;
    /* Most messages are recent, so the search gallops back from the end. */
    for (size_t stride = 1; stride < high; stride *= 2) {
        if (rises[high - 1 - stride].step < step) {
            low = high - stride;
            break;
        }
        high -= stride;
    }
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (rises[middle].step < step)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? rises[low - 1].lag_ns : 0;
}

/* Whether the lane that a bound comes from has to be played on first, which is then the next goal.
 * One that is on the stack would close a circle, which only a wrong clock can make. */
static inline bool must_wait(struct hp_replay *replay, const struct hp_bound *bound)
{
    struct player *from = &replay->players[bound->from_lane];
    if (from->next_step >= bound->from_step)
        return false;
    from->next_step = HP_NO_STEP;
    *HP_PUSH(replay->stack) = (struct goal){bound->from_step, bound->from_lane};
    return true;
}

static inline int64_t value_of(const struct hp_replay *replay, const struct hp_bound *bound)
{
    return hp_time_clamp(lag_before(&replay->players[bound->from_lane], bound->from_step) +
                         bound->ns);
}

/* Sets `ns` to the bound's value, unless another goal must be reached first. */
static bool read_junction(struct hp_replay *replay, const struct hp_bound *bound, int64_t *ns)
{
    const uint64_t *place = hp_map_find(&replay->junction_index, bound->from_step);
    if (!place)
        return true;
    struct junction *junction = &replay->junctions.items[*place];
    for (; junction->members.count; junction->members.count--) {
        const struct hp_bound *member = &junction->members.items[junction->members.count - 1];
        if (must_wait(replay, member))
            return false;
        int64_t arrival = value_of(replay, member);
        junction->ns = HP_MAX(junction->ns, arrival);
    }
    *ns = junction->ns + bound->ns;
    if (--junction->readers == 0) {
        *HP_PUSH(replay->unused) = (uint32_t)*place;
        hp_map_remove(&replay->junction_index, bound->from_step);
    }
    return true;
}

/* Returns whether the goal was reached. If not, another lies on top of it. */
static bool pursue(struct hp_replay *replay, struct goal goal)
{
    struct player *player = &replay->players[goal.lane];
    for (; player->next < player->end; player->next++) {
        const struct hp_bound *bound = &replay->bounds.items[player->next];
        int64_t ns = 0;
        if (bound->step >= goal.step) {
            player->next_step = bound->step;
            break;
        }
        __builtin_prefetch(bound + HP_MIN(LOOK_AHEAD, player->end - player->next));
        if (bound->from_lane == HP_JUNCTION ? !read_junction(replay, bound, &ns)
                                            : must_wait(replay, bound))
            return false;
        if (bound->from_lane != HP_JUNCTION)
            ns = value_of(replay, bound);
        if (ns <= player->lag_ns)
            continue;
        /* A bound that was found late takes effect late. */
        player->lag_since = HP_MAX(bound->step, player->lag_since);
        *HP_PUSH(player->rises) = (struct rise){player->lag_since, ns};
        player->lag_ns = ns;
    }
    return true;
}

static int ascending(const void *left, const void *right)
{
    return HP_COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static void forget_old_rises(struct player *player)
{
    if (player->rises.count <= RISES_KEPT)
        return;
    memmove(player->rises.items, player->rises.items + player->rises.count - RISES_KEPT,
            RISES_KEPT * sizeof(struct rise));
    player->rises.count = RISES_KEPT;
}

/* The order of the lanes decides where a circle is cut, so it must not follow the workers. */
void hp_replay_run(void *context)
{
    struct hp_replay *replay = context;
    hp_sort(replay->due.items, replay->due.count, sizeof *replay->due.items, ascending);
    for (size_t i = 0; i < replay->due.count; i++) {
        replay->players[replay->due.items[i]].next_step = HP_NO_STEP;
        *HP_PUSH(replay->stack) = (struct goal){HP_NO_STEP, replay->due.items[i]};
        while (replay->stack.count)
            if (pursue(replay, replay->stack.items[replay->stack.count - 1]))
                replay->stack.count--;
    }
    for (size_t i = 0; i < replay->due.count; i++)
        forget_old_rises(&replay->players[replay->due.items[i]]);
    replay->due.count = replay->bounds.count = 0;
}
