#include "merge/waits/tally.h"

#include "merge/waits/turns.h"

#include <stdlib.h>

void hp_stretch_tally_init(struct hp_stretch_tally *tally, const struct hp_plan *plan)
{
    *tally = (struct hp_stretch_tally){.plan = plan};
    tally->places = hp_alloc(plan->run->nodes.count * HP_ITEM_KINDS, sizeof *tally->places);
}

void hp_stretch_tally_deinit(struct hp_stretch_tally *tally)
{
    free(tally->items.items);
    free(tally->waits.items);
    free(tally->places);
}

void hp_stretch_tally_clear(struct hp_stretch_tally *tally)
{
    for (size_t i = 0; i < tally->items.count; i++)
        tally->places[tally->items.items[i].item] = 0;
    tally->items.count = tally->waits.count = 0;
    tally->cpu_ns = tally->off_ns = tally->samples = 0;
}

static inline void add_item(struct hp_stretch_tally *tally, uint32_t item, int64_t ns,
                            uint32_t samples)
{
    uint32_t *place = &tally->places[item];
    if (*place) {
        tally->items.items[*place - 1].ns += ns;
        tally->items.items[*place - 1].samples += samples;
        return;
    }
    *HP_PUSH(tally->items) = (struct hp_tally_item){ns, item, samples};
    *place = (uint32_t)tally->items.count;
}

static inline void add(struct hp_stretch_tally *tally, uint32_t node, enum hp_item_kind kind,
                       int64_t ns)
{
    add_item(tally, hp_item_of(tally->plan->owners[node], kind), ns, kind != HP_ITEM_CALL);
}

void hp_stretch_tally_add(struct hp_stretch_tally *sum, const struct hp_stretch_tally *part)
{
    sum->cpu_ns += part->cpu_ns;
    sum->off_ns += part->off_ns;
    sum->samples += part->samples;
    for (size_t i = 0; i < part->items.count; i++) {
        const struct hp_tally_item *item = &part->items.items[i];
        add_item(sum, item->item, item->ns, item->samples);
    }
}

void hp_stretch_tally_add_with_waits(struct hp_stretch_tally *sum,
                                     const struct hp_stretch_tally *part)
{
    hp_stretch_tally_add(sum, part);
    for (size_t i = 0; i < part->waits.count; i++) {
        struct hp_tally_item wait = part->waits.items[i];
        if (wait.item == HP_NODE_OFF_CPU)
            sum->off_ns += wait.ns;
        else
            add(sum, wait.item, HP_ITEM_CALL, wait.ns);
    }
}

/* ---- Other threads -------------------------------------------------------------------------- */

/* Moves `next` to the lane's next sample of work or file call, and sets `turn`. False if there is
 * none. */
static bool find_effort(const struct hp_plan *plan, struct hp_lane *lane, uint64_t *next,
                        struct hp_turn *turn)
{
    for (; *next < lane->tape.count; ++*next) {
        const struct hp_tape_step *step = hp_tape_get(&lane->tape, *next);
        if ((step->kind == HP_TAPE_SAMPLE && plan->roles[step->node] != HP_ROLE_IDLE) ||
            (step->kind == HP_TAPE_CALL && hp_role_is_file_io(plan->roles[step->node]))) {
            turn->key = step->end;
            return true;
        }
    }
    hp_tape_put_away(&lane->tape);
    return false;
}

struct hp_tape *hp_helpers_collect(struct hp_old_trace *trace, uint32_t rank)
{
    uint32_t count = trace->plan->rosters[rank].lane_count, askers = 0;
    if (count < 2)
        return NULL;
    struct hp_lane *lanes =
        &trace->lanes.items[trace->first_lanes[hp_old_trace_place(trace, rank)]];
    for (uint32_t i = 0; i < count; i++)
        askers += lanes[i].leads || lanes[i].communicates;
    uint64_t *next = hp_alloc(count, sizeof *next), efforts = 0;
    struct hp_turns heap = {0};
    for (uint32_t i = 0; i < count; i++) {
        struct hp_turn turn = {.item = i};
        bool is_asked_for = askers > (lanes[i].leads || lanes[i].communicates);
        if (is_asked_for && lanes[i].efforts &&
            find_effort(trace->plan, &lanes[i], &next[i], &turn))
            hp_turns_push(&heap, turn);
        efforts += is_asked_for ? lanes[i].efforts : 0;
    }
    struct hp_tape *tape = heap.count ? hp_alloc(1, sizeof *tape) : NULL;
    if (tape)
        hp_tape_init(tape, &trace->tapes,
                     HP_MIN(efforts, trace->plan->rosters[rank].round_events / 2));
    while (tape && heap.count) {
        struct hp_turn turn = heap.items[0];
        struct hp_lane *lane = &lanes[turn.item];
        struct hp_tape_step effort = *hp_tape_get(&lane->tape, next[turn.item]++);
        effort.cause = lane->number;
        *hp_tape_append(tape) = effort;
        if (find_effort(trace->plan, lane, &next[turn.item], &turn))
            hp_turns_replace_first(&heap, turn);
        else
            hp_turns_pop(&heap);
    }
    free(heap.items);
    free(next);
    return tape;
}

/* The number of helpers' efforts that end by `time`. */
static uint64_t helpers_until(struct hp_tape *helpers, int64_t time)
{
    uint64_t low = 0, high = helpers->count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (hp_tape_get(helpers, middle)->end <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The lane is idle from `from` until `to`. A call that outlasts that was not waited for. */
static void add_helpers(struct hp_rewinder *rewinder, int64_t from, int64_t to,
                        struct hp_stretch_tally *tally)
{
    if (rewinder->helpers_left == HP_NO_STEP)
        rewinder->helpers_left = helpers_until(rewinder->helpers, to);
    for (; rewinder->helpers_left; rewinder->helpers_left--) {
        const struct hp_tape_step *effort =
            hp_tape_get(rewinder->helpers, rewinder->helpers_left - 1);
        if (effort->end <= from)
            return;
        int64_t ns =
            effort->kind == HP_TAPE_SAMPLE ? effort->ns : effort->end - HP_MAX(effort->begin, from);
        if (effort->end <= to && effort->cause != rewinder->lane->number)
            add(tally, effort->node, HP_ITEM_HELPER, ns);
    }
}

/* ---- The lane itself ------------------------------------------------------------------------ */

void hp_rewinder_init(struct hp_rewinder *rewinder, struct hp_lane *lane, struct hp_tape *helpers)
{
    *rewinder = (struct hp_rewinder){.lane = lane,
                                     .steps_left = lane->tape.count,
                                     .now = INT64_MIN,
                                     .helpers = helpers,
                                     .helpers_left = HP_NO_STEP};
    for (uint64_t i = lane->tape.count; i-- > 0 && rewinder->now == INT64_MIN;)
        if (hp_tape_get(&lane->tape, i)->kind <= HP_TAPE_BLANK)
            rewinder->now = hp_tape_get(&lane->tape, i)->end;
}

/* Time off the CPU is taken to be spread evenly over its gap. */
static inline void cross_gap(struct hp_rewinder *rewinder, int64_t from,
                             struct hp_stretch_tally *tally)
{
    int64_t ns = rewinder->now - from, off = 0;
    if (rewinder->gap_off_ns) {
        double part = (double)ns / (double)HP_MAX(rewinder->now - rewinder->gap_begin, ns);
        off = HP_MIN(hp_time_round((double)rewinder->gap_off_ns * part), ns);
        rewinder->gap_off_ns -= off;
    }
    tally->cpu_ns += ns - off;
    tally->off_ns += off;
    if (rewinder->gap_is_idle && rewinder->helpers)
        add_helpers(rewinder, from, rewinder->now, tally);
    rewinder->now = from;
}

static inline void cross_step(struct hp_rewinder *rewinder, const struct hp_tape_step *step,
                              int64_t from, struct hp_stretch_tally *tally)
{
    int64_t now = rewinder->now;
    rewinder->now = from;
    if (step->kind == HP_TAPE_BLANK)
        return;
    int64_t until = HP_MIN(HP_MAX(step->due, from), now);
    if (until > from)
        *HP_PUSH(tally->waits) = (struct hp_tally_item){until - from, step->node, 0};
    if (step->node == HP_NODE_OFF_CPU)
        tally->off_ns += now - until;
    else if (now > until)
        add(tally, step->node, HP_ITEM_CALL, now - until);
    if (rewinder->helpers && tally->plan->roles[step->node] == HP_ROLE_IDLE)
        add_helpers(rewinder, from, now, tally);
}

static void pass_instant(struct hp_rewinder *rewinder, const struct hp_tape_step *step,
                         struct hp_stretch_tally *tally)
{
    if (step->kind == HP_TAPE_OFF_CPU) {
        rewinder->gap_begin = step->begin;
        rewinder->gap_off_ns = step->ns;
        rewinder->gap_is_idle = 2 * step->ns > step->end - step->begin;
    } else if (step->kind == HP_TAPE_SAMPLE) {
        add(tally, step->node, HP_ITEM_SAMPLE, step->ns);
        tally->samples++;
        /* A thread that spins is idle for as long as its samples say so. */
        if (!rewinder->gap_off_ns)
            rewinder->gap_is_idle = tally->plan->roles[step->node] == HP_ROLE_IDLE;
    }
}

void hp_rewinder_move(struct hp_rewinder *rewinder, int64_t time, struct hp_stretch_tally *tally)
{
    struct hp_tape *tape = &rewinder->lane->tape;
    for (; rewinder->steps_left && rewinder->now > time; rewinder->steps_left--) {
        const struct hp_tape_step *step = hp_tape_get(tape, rewinder->steps_left - 1);
        if (step->kind > HP_TAPE_SAMPLE) {
            pass_instant(rewinder, step, tally);
            continue;
        }
        int64_t gap_from = HP_MAX(step->end, time);
        if (rewinder->now > gap_from)
            cross_gap(rewinder, gap_from, tally);
        if (step->end <= time)
            return;
        if (step->kind == HP_TAPE_SAMPLE) {
            pass_instant(rewinder, step, tally);
            continue;
        }
        rewinder->gap_off_ns = 0;
        rewinder->gap_is_idle = false;
        int64_t from = HP_MAX(step->begin, time);
        if (rewinder->now > from)
            cross_step(rewinder, step, from, tally);
        if (step->begin < time)
            return;
    }
}
