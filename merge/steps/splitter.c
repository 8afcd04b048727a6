#include "merge/steps/splitter.h"

#include "merge/match/roles.h"

#include <stdlib.h>

enum {
    TAIL,
    HEAD
};

enum {
    IS_SITE = 8, /* beside the flags of enum hp_site_flag below it */
    SAMPLES_TO_SPLIT = 4,
};

/* A shorter sleep or file call may be blocked only for want of a core. */
static const double MIN_BLOCKED_WORK_NS = 20e6;

void hp_step_splitter_init(struct hp_step_splitter *splitter, const struct hp_site_index *index,
                           const struct hp_rank_row *rank, const struct hp_loop_row *loop,
                           uint64_t ticks, void (*take)(void *context, const struct hp_step *step),
                           void *context)
{
    const struct hp_run *run = index->run;
    double ns_per_tick = hp_run_ns_per_tick(run, rank);
    *splitter = (struct hp_step_splitter){.index = index,
                                          .loop = loop,
                                          .take = take,
                                          .context = context,
                                          .ticks_per_ns = ns_per_tick > 1e-3 ? 1 / ns_per_tick : 1,
                                          .time = ticks,
                                          .default_side = HEAD,
                                          .tail_share = hp_run_node_kind(run, loop->header) ==
                                                        HP_FRAME_REGION};
    for (size_t i = 0; i < loop->sites.count; i++) {
        const struct hp_loop_site_row *site = &run->steps.loop_sites.items[loop->sites.first + i];
        *hp_map_at(&splitter->site_flags, site->key) = site->flags % IS_SITE;
        if (site->flags & HP_SITE_FOLLOWS_TAIL) {
            splitter->default_side = TAIL;
            splitter->tail_share = 1;
        }
        uint32_t work_bits = (site->flags >> HP_SITE_WORK_SHIFT) % HP_SITE_WORK_LIMIT;
        if (work_bits)
            splitter->min_turn_work = UINT64_C(1) << work_bits;
        splitter->phases |= site->flags >> HP_SITE_PHASES_SHIFT;
        splitter->unknown_flags |= site->flags & HP_SITE_IN_FIRST_INNER_LOOP;
    }
    if (loop->thread < rank->threads.count &&
        ticks > run->threads.items[rank->threads.first + loop->thread].begin) {
        splitter->previous = splitter->unknown_flags;
        splitter->is_in_header = true;
    }
}

void hp_step_splitter_deinit(struct hp_step_splitter *splitter)
{
    hp_map_deinit(&splitter->site_flags);
    free(splitter->signature_flags.items);
    free(splitter->step.times.items);
    free(splitter->gap.times[TAIL].items);
    free(splitter->gap.times[HEAD].items);
}

bool hp_step_splitter_save(const struct hp_step_splitter *splitter,
                           struct hp_step_checkpoint_row *row)
{
    *row = (struct hp_step_checkpoint_row){.time = splitter->time,
                                           .step_begin = splitter->step.begin,
                                           .tail = splitter->parts[TAIL],
                                           .head = splitter->parts[HEAD],
                                           .short_tails = splitter->short_gap_ticks[TAIL],
                                           .short_heads = splitter->short_gap_ticks[HEAD],
                                           .previous = splitter->previous + 16 * splitter->phase};
    uint64_t turn_work = splitter->step.work - splitter->work_before_turn;
    if (splitter->min_turn_work && turn_work > splitter->min_turn_work / 16)
        return false;
    return splitter->loop->sites.count && splitter->is_in_step && !splitter->step.is_first &&
           !splitter->gap.has_events;
}

static void add_short_gap(struct hp_step_splitter *splitter, uint64_t tail, uint64_t head)
{
    uint64_t *sums = splitter->short_gap_ticks;
    sums[TAIL] += tail;
    sums[HEAD] += head;
    if (sums[TAIL] + sums[HEAD])
        splitter->tail_share = (double)sums[TAIL] / (double)(sums[TAIL] + sums[HEAD]);
}

void hp_step_splitter_restore(struct hp_step_splitter *splitter,
                              const struct hp_step_checkpoint_row *row)
{
    splitter->time = row->time;
    splitter->step.begin = row->step_begin;
    splitter->parts[TAIL] = row->tail;
    splitter->parts[HEAD] = row->head;
    splitter->previous = row->previous % 16;
    splitter->phase = row->previous / 16;
    splitter->is_in_step = true;
    add_short_gap(splitter, row->short_tails, row->short_heads);
}

/* ---- Gaps ----------------------------------------------------------------------------------- */

static void clear_gap(struct hp_step_gap *gap)
{
    gap->times[TAIL].count = gap->times[HEAD].count = 0;
    *gap = (struct hp_step_gap){.times = {gap->times[TAIL], gap->times[HEAD]}};
}

static int side_of(const struct hp_step_splitter *splitter, uint32_t node)
{
    const struct hp_site_index *index = splitter->index;
    uint32_t header = splitter->loop->header;
    if (hp_run_node_kind(index->run, header) == HP_FRAME_REGION)
        return TAIL;
    int order = hp_compare_lines(index, node, header);
    if (!order)
        return splitter->default_side;
    return order > 0 ? TAIL : HEAD;
}

static void add_work(struct hp_step_splitter *splitter, struct hp_node_time time)
{
    int side = side_of(splitter, time.node);
    hp_node_times_add(&splitter->gap.times[side], time);
    splitter->gap.ticks[side] += time.ticks;
    splitter->gap.samples += time.samples;
}

/* Gives the step `share` of the gap, which is `ticks` in all, and the samples from `side` up to
 * `end_side`. */
static void take_gap(struct hp_step_splitter *splitter, uint64_t ticks, double share, int side,
                     int end_side)
{
    const struct hp_step_gap *gap = &splitter->gap;
    splitter->step.work += (uint64_t)(share * (double)(ticks - HP_MIN(gap->idle, ticks)));
    splitter->step.off_cpu += (uint64_t)(share * (double)HP_MIN(gap->off_cpu, ticks));
    for (; side < end_side; side++)
        hp_node_times_add_all(&splitter->step.times, &gap->times[side]);
}

/* `work` is the gap's. */
static double find_tail_share(struct hp_step_splitter *splitter, uint64_t work)
{
    const uint64_t *ticks = splitter->gap.ticks;
    if (!ticks[TAIL] && !ticks[HEAD])
        return splitter->tail_share;
    if (splitter->gap.samples >= SAMPLES_TO_SPLIT) {
        /* Where only one part has grown, the last gap measures the other better than samples do. */
        const uint64_t *usual = splitter->parts;
        int small = ticks[TAIL] < ticks[HEAD] ? TAIL : HEAD;
        bool is_usual =
            ticks[small] <= usual[small] + 2 * (ticks[TAIL] + ticks[HEAD]) / splitter->gap.samples;
        if (!is_usual || work <= 2 * (usual[TAIL] + usual[HEAD]) || !(usual[TAIL] + usual[HEAD]))
            return (double)ticks[TAIL] / (double)(ticks[TAIL] + ticks[HEAD]);
        double share = (double)usual[small] / (double)work;
        return small == TAIL ? share : 1 - share;
    }
    add_short_gap(splitter, ticks[TAIL], ticks[HEAD]);
    return splitter->tail_share;
}

/* ---- Steps ---------------------------------------------------------------------------------- */

static inline void begin_step(struct hp_step_splitter *splitter, uint64_t ticks, bool is_first)
{
    struct hp_step *step = &splitter->step;
    step->begin = ticks;
    step->work = step->off_cpu = step->times.count = 0;
    splitter->work_before_turn = splitter->phase = 0;
    step->is_first = is_first;
    splitter->is_in_step = true;
}

/* Set-up may lie just before the first step, which is taken to begin as the second does. */
static inline void end_step(struct hp_step_splitter *splitter, uint64_t ticks)
{
    struct hp_step *step = &splitter->step;
    if (!splitter->is_in_step)
        return;
    if (step->is_first) {
        uint64_t head = HP_MIN(splitter->room_before, splitter->parts[HEAD]);
        step->begin -= head;
        step->work += head;
        splitter->room_before = 0;
    }
    step->end = ticks;
    splitter->is_in_step = false;
    splitter->take(splitter->context, step);
}

/* The header begins after a gap of `ticks`, which follows a site of the loop. */
static void begin_next_step(struct hp_step_splitter *splitter, uint64_t ticks)
{
    uint64_t work = ticks - HP_MIN(splitter->gap.idle, ticks);
    double share = find_tail_share(splitter, work);
    uint64_t cut = splitter->time + HP_MIN((uint64_t)(share * (double)ticks), ticks);
    splitter->parts[TAIL] = HP_MIN((uint64_t)(share * (double)work), work);
    splitter->parts[HEAD] = work - splitter->parts[TAIL];
    take_gap(splitter, ticks, share, TAIL, HEAD);
    bool is_first = !splitter->is_in_step;
    end_step(splitter, cut);
    begin_step(splitter, cut, is_first);
    take_gap(splitter, ticks, 1 - share, HEAD, HEAD + 1);
    splitter->work_before_turn = splitter->step.work;
}

/* Likewise the last step is taken to end as the one before did. */
static void leave_loop(struct hp_step_splitter *splitter, uint64_t gap_ticks)
{
    uint64_t tail = HP_MIN(splitter->parts[TAIL], gap_ticks);
    if (tail)
        take_gap(splitter, gap_ticks, (double)tail / (double)gap_ticks, TAIL, TAIL);
    end_step(splitter, splitter->time + tail);
}

static bool begins_turn(uint8_t flags, uint8_t previous)
{
    return (flags & HP_SITE_IS_HEADER) && !(previous & HP_SITE_IN_FIRST_INNER_LOOP);
}

/* Ends a turn, with `work` in the step so far. Returns whether the step ends too. */
static inline bool end_turn(struct hp_step_splitter *splitter, uint64_t work)
{
    if (splitter->phases && splitter->is_in_step)
        return ++splitter->phase >= splitter->phases;
    uint64_t turn_work = work - splitter->work_before_turn;
    splitter->work_before_turn = work;
    return turn_work >= splitter->min_turn_work || !splitter->is_in_step;
}

static void add_site(struct hp_step_splitter *splitter, uint8_t flags, uint64_t begin, uint64_t end)
{
    uint64_t ticks = begin - splitter->time;
    uint64_t work = splitter->step.work + ticks - HP_MIN(splitter->gap.idle, ticks);
    if (!(flags & HP_SITE_IN_LOOP)) {
        leave_loop(splitter, ticks);
    } else if (!begins_turn(flags, splitter->previous) || !end_turn(splitter, work)) {
        take_gap(splitter, ticks, 1, TAIL, HEAD + 1);
    } else if (splitter->previous & HP_SITE_IN_LOOP) {
        begin_next_step(splitter, ticks);
    } else {
        splitter->room_before = ticks;
        begin_step(splitter, begin, true);
    }
    clear_gap(&splitter->gap);
    splitter->previous = flags;
    splitter->time = end;
}

/* Nearly every event passes through this loop: add_site() for the sites of the loop, as long as the
 * gaps between them hold nothing. Returns the first event that it leaves. */
static size_t add_plain_sites(struct hp_step_splitter *splitter, const struct hp_batch *batch,
                              size_t event)
{
    const uint8_t *signature_flags = splitter->signature_flags.items;
    uint64_t time = splitter->time, work = splitter->step.work;
    uint8_t previous = splitter->previous;
    for (size_t count = batch->count; event < count; event++) {
        uint8_t flags = signature_flags[batch->events[event].signature];
        if (!(flags & HP_SITE_IN_LOOP)) {
            if (hp_batch_resolved(batch, event)->kind == HP_EVENT_MORE)
                continue;
            break;
        }
        uint64_t ticks = batch->begins[event] - time;
        if (begins_turn(flags, previous) && end_turn(splitter, work + ticks)) {
            splitter->parts[TAIL] =
                (uint64_t)(int64_t)(splitter->tail_share * (double)(int64_t)ticks);
            splitter->parts[HEAD] = ticks - HP_MIN(splitter->parts[TAIL], ticks);
            splitter->step.work = work + splitter->parts[TAIL];
            end_step(splitter, time + splitter->parts[TAIL]);
            begin_step(splitter, time + splitter->parts[TAIL], false);
            work = splitter->work_before_turn = splitter->parts[HEAD];
        } else {
            work += ticks;
        }
        previous = flags;
        time = batch->ends[event];
    }
    splitter->time = time;
    splitter->step.work = work;
    splitter->previous = previous;
    return event;
}

/* In a loop that was found from samples, a step ends at `ticks`. */
static void end_sampled_step(struct hp_step_splitter *splitter, uint64_t ticks)
{
    take_gap(splitter, ticks - splitter->time, 1, TAIL, HEAD + 1);
    end_step(splitter, ticks);
    clear_gap(&splitter->gap);
    splitter->time = ticks;
}

/* ---- Events --------------------------------------------------------------------------------- */

static uint64_t ticks_of(const struct hp_step_splitter *splitter, uint64_t ns)
{
    return (uint64_t)((double)ns * splitter->ticks_per_ns);
}

static void add_sample(struct hp_step_splitter *splitter, uint32_t node, uint64_t at,
                       uint64_t ticks)
{
    const struct hp_site_index *index = splitter->index;
    if (!splitter->loop->sites.count) {
        uint32_t header = splitter->loop->header;
        bool was_in_header = splitter->is_in_header;
        splitter->is_in_header = hp_common_frames(index, node, header) == index->depths[header];
        if (splitter->is_in_header && !was_in_header) {
            bool is_first = !splitter->is_in_step;
            end_sampled_step(splitter, at - HP_MIN(ticks / 2, at - splitter->time));
            begin_step(splitter, splitter->time, is_first);
        }
    }
    if (index->roles[node] == HP_ROLE_THREAD_WAIT)
        splitter->gap.idle += ticks;
    else
        add_work(splitter, (struct hp_node_time){.node = node, .ticks = ticks, .samples = 1});
}

/* A call that is no site. */
static void add_call(struct hp_step_splitter *splitter, const struct hp_batch *batch, size_t call)
{
    const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, call);
    enum hp_role role = splitter->index->roles[resolved->node];
    uint64_t ticks = batch->ends[call] - batch->begins[call];
    if (resolved->frame_kind != HP_FRAME_OS || role == HP_ROLE_THREAD_WAIT) {
        splitter->gap.idle += ticks;
        return;
    }
    uint64_t blocked_ns = 0;
    for (size_t i = call + 1;
         i < batch->count && hp_batch_resolved(batch, i)->kind == HP_EVENT_BLOCKED; i++)
        blocked_ns += batch->events[i].length;
    bool is_long = (double)ticks >= MIN_BLOCKED_WORK_NS * splitter->ticks_per_ns;
    uint64_t blocked = HP_MIN(ticks_of(splitter, blocked_ns), ticks);
    if (is_long && (role == HP_ROLE_SLEEP || role == HP_ROLE_OS_FILE))
        blocked = 0;
    splitter->gap.idle += blocked;
    splitter->gap.off_cpu += blocked;
    add_work(splitter, (struct hp_node_time){.node = resolved->node,
                                             .ticks = ticks - blocked,
                                             .samples = is_long ? HP_SAMPLES_TO_NAME : 1});
}

static void skip_unrecorded(struct hp_step_splitter *splitter, uint64_t ticks)
{
    clear_gap(&splitter->gap);
    splitter->room_before = 0;
    splitter->is_in_step = false;
    splitter->is_in_header = true;
    splitter->previous = splitter->unknown_flags;
    splitter->time = ticks;
}

static void add_event(struct hp_step_splitter *splitter, const struct hp_batch *batch, size_t event)
{
    const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
    uint8_t flags = splitter->signature_flags.items[batch->events[event].signature];
    uint64_t begin = batch->begins[event], length = batch->events[event].length;
    if (!splitter->loop->sites.count && begin > splitter->loop->end && splitter->is_in_step)
        end_sampled_step(splitter, HP_MAX(splitter->loop->end, splitter->time));
    if (flags) {
        add_site(splitter, flags, begin, batch->ends[event]);
        return;
    }
    splitter->gap.has_events = true;
    if (resolved->kind == HP_EVENT_SAMPLE) {
        add_sample(splitter, resolved->node, begin, ticks_of(splitter, length));
    } else if (resolved->kind == HP_EVENT_CALL) {
        add_call(splitter, batch, event);
    } else if (resolved->kind == HP_EVENT_OFF_CPU) {
        splitter->gap.idle += ticks_of(splitter, length);
        splitter->gap.off_cpu += ticks_of(splitter, length);
    } else if (resolved->kind == HP_EVENT_RESUME || resolved->kind == HP_EVENT_PAUSED) {
        skip_unrecorded(splitter, begin);
    } else if (resolved->kind == HP_EVENT_THREAD_END) {
        leave_loop(splitter, begin - splitter->time);
    }
}

void hp_step_splitter_add(struct hp_step_splitter *splitter, const struct hp_batch *batch)
{
    if (batch->damaged) {
        skip_unrecorded(splitter, batch->block->end);
        return;
    }
    splitter->time = HP_MIN(splitter->time, batch->block->begin);
    HP_RESIZE(splitter->signature_flags, batch->signature_count);
    for (size_t i = 0; i < batch->signature_count; i++) {
        uint32_t key =
            splitter->loop->sites.count ? hp_site_key(splitter->index, batch, i) : HP_NONE;
        const uint64_t *flags = key == HP_NONE ? NULL : hp_map_find(&splitter->site_flags, key);
        splitter->signature_flags.items[i] =
            key == HP_NONE ? 0 : IS_SITE | (flags ? (uint8_t)*flags : 0);
    }
    for (size_t event = 0; event < batch->count; event++) {
        if (!splitter->gap.has_events && splitter->is_in_step)
            event = add_plain_sites(splitter, batch, event);
        if (event < batch->count)
            add_event(splitter, batch, event);
    }
}
