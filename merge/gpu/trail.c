#include "merge/gpu/trail.h"

void hp_trail_init(struct hp_trail *trail, struct hp_block_reader *reader,
                   const struct hp_rank_row *rank, const struct hp_block_order *order,
                   uint32_t thread)
{
    const struct hp_run *run = reader->run;
    *trail = (struct hp_trail){.reader = reader,
                               .rank = rank,
                               .thread = thread,
                               .blocks = order->numbers + order->starts[thread],
                               .blocks_left = order->starts[thread + 1] - order->starts[thread],
                               .time = run->threads.items[rank->threads.first + thread].begin};
    if (trail->blocks_left)
        trail->time = HP_MIN(trail->time, run->blocks.items[trail->blocks[0]].begin);
    trail->covered = trail->time;
}

void hp_trail_deinit(struct hp_trail *trail)
{
    hp_block_deinit(&trail->block);
}

static uint32_t node_of(const struct hp_trail *trail, uint32_t path)
{
    return trail->reader->run->paths.items[trail->rank->paths.first + path].node;
}

static void extend(struct hp_trail *trail, enum hp_step_kind kind, uint64_t end, uint32_t node)
{
    if (end <= trail->covered && kind != HP_STEP_CALL)
        return;
    trail->queue[trail->queued++] =
        (struct hp_step){.begin = trail->covered, .end = end, .kind = kind, .node = node};
    trail->covered = end;
}

/* At the clock's rate between two readings. */
static uint64_t ticks_in(const struct hp_trail *trail, uint64_t ns, uint64_t from, uint64_t to)
{
    double slope = hp_clock_map_slope(hp_run_clock_map(trail->reader->run, trail->rank->knots),
                                      (int64_t)from, (int64_t)to);
    return (uint64_t)hp_time_round((double)ns / slope);
}

/* An idle thread takes no samples, so its idle time lies just before the event that reports it. */
static void place_idle_time(struct hp_trail *trail)
{
    if (!trail->off_ns)
        return;
    uint64_t ticks = ticks_in(trail, trail->off_ns, trail->covered, trail->off_at);
    extend(trail, HP_STEP_COMPUTE, trail->off_at - HP_MIN(ticks, trail->off_at), HP_NONE);
    extend(trail, HP_STEP_OFF_CPU, trail->off_at, HP_NONE);
    trail->off_ns = 0;
}

static void catch_up(struct hp_trail *trail, uint64_t until)
{
    place_idle_time(trail);
    extend(trail, HP_STEP_COMPUTE, until, HP_NONE);
}

static void take_event(struct hp_trail *trail)
{
    struct hp_event_row event = trail->block.events.items[trail->next_event++];
    const struct hp_signature *signature = &trail->block.signatures.items[event.signature];
    /* A block's first event counts from the block's beginning, not from the event before it. */
    uint64_t before = trail->time;
    uint64_t at = trail->time = HP_MAX(before, trail->row->begin) + event.gap;
    switch (signature->kind) {
    case HP_EVENT_CALL:
        catch_up(trail, at);
        trail->time = hp_block_call_end(trail->row, at, event.length);
        extend(trail, HP_STEP_CALL, trail->time, node_of(trail, signature->path));
        break;
    case HP_EVENT_SAMPLE:
        catch_up(trail, at);
        trail->queue[trail->queued++] = (struct hp_step){
            at, at, HP_STEP_SAMPLE, node_of(trail, signature->path), event.length, NULL};
        break;
    case HP_EVENT_OFF_CPU:
        if (at != trail->off_at)
            place_idle_time(trail);
        trail->off_at = at;
        trail->off_ns += event.length;
        break;
    case HP_EVENT_RESUME:
    case HP_EVENT_MUTED:
        catch_up(trail, before);
        extend(trail, HP_STEP_UNRECORDED, at, HP_NONE);
        break;
    case HP_EVENT_REGION_BEGIN:
    case HP_EVENT_REGION_END:
    case HP_EVENT_MARK:
        trail->queue[trail->queued++] =
            (struct hp_step){at, at, HP_STEP_REGION, HP_NONE, 0, signature};
        break;
    default:
        break;
    }
}

static void take_block(struct hp_trail *trail)
{
    uint64_t number = *trail->blocks++;
    trail->blocks_left--;
    trail->row = &trail->reader->run->blocks.items[number];
    trail->next_event = trail->block.events.count = 0;
    if (trail->row->begin < trail->time)
        return;
    if (hp_block_read(trail->reader, trail->rank, number, &trail->block) == 0)
        return;
    catch_up(trail, trail->time);
    trail->time = trail->row->end;
    extend(trail, HP_STEP_UNRECORDED, trail->time, HP_NONE);
}

static void take_end(struct hp_trail *trail)
{
    const struct hp_run *run = trail->reader->run;
    const struct hp_rank_row *rank = trail->rank;
    trail->ended = true;
    catch_up(trail, trail->time);
    for (size_t i = 0; i < rank->open_calls.count; i++) {
        const struct hp_unfinished_row *call = &run->open_calls.items[rank->open_calls.first + i];
        uint32_t node = node_of(trail, call->path);
        if (call->thread != trail->thread || !hp_frame_is_call(hp_run_node_kind(run, node)))
            continue;
        extend(trail, rank->profile_since ? HP_STEP_UNRECORDED : HP_STEP_COMPUTE, call->begin,
               HP_NONE);
        extend(trail, HP_STEP_CALL, HP_MAX(rank->state_ticks, trail->covered), node);
        return;
    }
}

const struct hp_step *hp_trail_next(struct hp_trail *trail)
{
    while (trail->taken == trail->queued) {
        trail->taken = trail->queued = 0;
        if (trail->next_event < trail->block.events.count)
            take_event(trail);
        else if (trail->blocks_left)
            take_block(trail);
        else if (!trail->ended)
            take_end(trail);
        else
            return NULL;
    }
    return &trail->queue[trail->taken++];
}

uint64_t hp_trail_skim(struct hp_trail *trail, uint64_t until)
{
    size_t next = trail->next_event;
    uint64_t time = trail->time, ticks = 0;
    if (trail->taken < trail->queued || trail->off_ns || trail->covered != time || !next)
        return 0;
    for (; next < trail->block.events.count; next++) {
        struct hp_event_row event = trail->block.events.items[next];
        const struct hp_signature *signature = &trail->block.signatures.items[event.signature];
        if (signature->kind == HP_EVENT_MORE && !event.gap)
            continue;
        if (signature->kind != HP_EVENT_CALL || event.length == HP_LENGTH_TO_END ||
            time + event.gap + event.length >= until ||
            hp_run_node_kind(trail->reader->run, node_of(trail, signature->path)) != HP_FRAME_MPI)
            break;
        time += (uint64_t)event.gap + event.length;
        ticks += event.length;
    }
    trail->next_event = next;
    trail->covered = trail->time = time;
    return ticks;
}

uint64_t hp_trail_blocked_ticks(const struct hp_trail *trail, const struct hp_step *call)
{
    uint64_t length = call->end - call->begin, ns = 0;
    if (trail->ended || !length)
        return length;
    for (size_t i = trail->next_event; i < trail->block.events.count; i++) {
        const struct hp_event_row *event = &trail->block.events.items[i];
        if (trail->block.signatures.items[event->signature].kind != HP_EVENT_BLOCKED)
            break;
        ns += event->length;
    }
    return HP_MIN(ticks_in(trail, ns, call->begin, call->end), length);
}
