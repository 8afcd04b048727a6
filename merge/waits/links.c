#include "merge/waits/links.h"

#include <stdlib.h>

enum {
    LOOK_AHEAD = 8 /* operations, which are given out in order */
};

enum state {
    FREE,
    OPEN,
    DONE,
    DONE_AND_FOUND, /* it has a `found` to let go of */
    RESOLVED,
    /* In these the other half is of no use, whatever it turns out to be. */
    DONE_UNSEEN,
    NEEDS_NOTHING,
};

/* That a step waited for a lane. */
struct offer {
    int64_t time, due; /* when the lane came, and that cut to the end of the call */
    uint32_t lane;     /* HP_NONE: there is no offer */
    uint8_t pattern;
    bool doubtful;
};

/* It is reserved when an operation completes, and stays empty if that needed nothing. Offers rest
 * here too, so that the tape is changed in order. */
struct hp_bound_slot {
    int64_t end;
    struct hp_bound bound; /* its `step` is always set */
    struct offer offer;
};

void hp_links_init(struct hp_links *links, struct hp_old_trace *trace)
{
    *links = (struct hp_links){.trace = trace};
    links->queues = hp_alloc(trace->lanes.count, sizeof *links->queues);
    (void)HP_PUSH(links->operations);
    *HP_PUSH(links->states) = OPEN;
}

void hp_links_deinit(struct hp_links *links)
{
    for (size_t i = 0; i < links->trace->lanes.count; i++) {
        free(links->queues[i].slots.items);
        free(links->queues[i].late.items);
    }
    free(links->queues);
    free(links->queued.items);
    free(links->operations.items);
    free(links->states.items);
}

static bool is_uncertain(const struct hp_old_trace *trace, const struct hp_lane *lane,
                         const struct offer *offer, int64_t begin)
{
    const struct hp_run *run = trace->run;
    if (offer->doubtful)
        return true;
    uint32_t ours = trace->plan->lanes.items[lane->number].host;
    uint32_t theirs = trace->plan->lanes.items[offer->lane].host;
    if (ours == theirs)
        return false;
    int64_t our_error = run->hosts.items[ours].error_ns;
    int64_t their_error = run->hosts.items[theirs].error_ns;
    return our_error < 0 || their_error < 0 || offer->time - begin - our_error <= their_error;
}

/* Of several waits in one call only the longest counts, and of equals the wait for a sender. The
 * outcome must not depend on the order of the offers. */
static void make_offer(const struct hp_old_trace *trace, struct hp_lane *lane, uint64_t index,
                       const struct offer *offer)
{
    const struct hp_tape_step *seen = hp_tape_get(&lane->tape, index);
    if (offer->due <= seen->begin || offer->due < seen->due)
        return;
    bool uncertain = is_uncertain(trace, lane, offer, seen->begin);
    if (offer->due == seen->due && hp_key_of(offer->pattern, 2 * offer->lane + uncertain) >=
                                       hp_key_of(seen->pattern, 2U * seen->cause + seen->uncertain))
        return;
    struct hp_tape_step *step = hp_tape_edit(&lane->tape, index);
    step->due = offer->due;
    step->cause = offer->lane;
    step->pattern = offer->pattern;
    step->uncertain = uncertain;
}

/* The polls that lead up to a call waited for the same thing. So did the sleeps among them, if the
 * loop went on until a test succeeded; otherwise they were what the rank had to do. */
static void offer_to_polls(const struct hp_old_trace *trace, const struct hp_operation *operation,
                           const struct hp_moment *call, const struct offer *offer)
{
    struct hp_lane *lane = &trace->lanes.items[call->entry.place];
    uint64_t last = call->entry.step, run = last - call->polls.run;
    uint64_t first = HP_MIN(run, last - call->polls.series);
    if (operation->start.lane == lane->number && operation->start.step < last)
        first = HP_MAX(first, operation->start.step);
    uint32_t site = hp_tape_get(&lane->tape, last)->node;
    bool counts = false; /* the latest poll does */
    for (uint64_t i = first; i < last; i++) {
        const struct hp_tape_step *step = hp_tape_get(&lane->tape, i);
        if (step->kind <= HP_TAPE_NAP && step->begin >= offer->due)
            break;
        if (step->kind == HP_TAPE_POLL)
            counts = i >= run || step->node == site;
        bool naps = step->kind == HP_TAPE_NAP && call->polls.series;
        if (counts && (step->kind == HP_TAPE_POLL || naps))
            make_offer(trace, lane, i, offer);
    }
}

/* `slot` is the call's, or NULL. */
static inline void offer_to_call(const struct hp_old_trace *trace,
                                 const struct hp_operation *operation, const struct hp_moment *call,
                                 const struct hp_need *need, int64_t due,
                                 struct hp_bound_slot *slot)
{
    /* The step of a test may begin before its call, with the gap since the last poll. */
    bool polled = call->polls.run || call->polls.series;
    if ((!polled && due <= call->entry.time) || call->entry.lane == need->lane ||
        call->entry.step == HP_NO_STEP)
        return;
    struct offer own, *offer = slot ? &slot->offer : &own;
    *offer = (struct offer){need->time, due, need->lane, need->pattern,
                            need->partial || need->step == HP_NO_STEP};
    if (polled)
        offer_to_polls(trace, operation, call, offer);
    if (!slot)
        make_offer(trace, &trace->lanes.items[call->entry.place], call->entry.step, offer);
}

static inline struct hp_bound_queue *queue_to_fill(struct hp_links *links, uint32_t place)
{
    struct hp_bound_queue *queue = &links->queues[place];
    if (!queue->slots.count && !queue->late.count)
        *HP_PUSH(links->queued) = place;
    return queue;
}

static inline void add_slot(struct hp_links *links, struct hp_operation *operation,
                            const struct hp_moment *done)
{
    struct hp_bound_queue *queue = queue_to_fill(links, done->entry.place);
    operation->slot = queue->sent + (uint32_t)queue->slots.count;
    struct hp_bound_slot *slot = HP_PUSH(queue->slots);
    slot->end = done->end;
    slot->bound.step = done->entry.step;
    slot->bound.lane = slot->offer.lane = HP_NONE;
}

/* NULL once it has been sent. */
static inline struct hp_bound_slot *
slot_of(struct hp_links *links, const struct hp_operation *operation, const struct hp_moment *done)
{
    struct hp_bound_queue *queue = &links->queues[done->entry.place];
    uint32_t place = operation->slot - queue->sent;
    return place < queue->slots.count ? &queue->slots.items[place] : NULL;
}

/* Nothing is known of the work of a rank whose recording was off, so the wait for it stays. */
static inline void add_bound(struct hp_links *links, struct hp_bound_slot *slot,
                             const struct hp_moment *done, const struct hp_need *need)
{
    const struct hp_point *entry = &done->entry;
    struct hp_bound bound = {entry->step, need->step, need->work_ns - entry->work_ns, entry->lane,
                             need->junction ? HP_JUNCTION : need->lane};
    if (need->step == HP_NO_STEP) {
        const struct hp_old_trace *trace = links->trace;
        int64_t ns = hp_overlap(entry->time, HP_MIN(need->time, done->end), trace->begin,
                                trace->plan->common_end);
        bound = (struct hp_bound){entry->step, entry->step, ns, entry->lane, entry->lane};
    }
    if (slot) {
        slot->bound = bound;
    } else {
        struct hp_bound_queue *queue = queue_to_fill(links, entry->place);
        *HP_PUSH(queue->late) = bound;
    }
}

/* Whether a call may well return before the other rank comes, as most sends do. */
static inline bool is_optional(enum hp_pattern pattern)
{
    return pattern == HP_LATE_RECEIVER || pattern == HP_WAIT_AT_MANAGEMENT ||
           pattern == HP_WAIT_AT_FILE || pattern == HP_LATE_POST;
}

static inline void tie(struct hp_links *links, const struct hp_operation *operation,
                       const struct hp_moment *done, const struct hp_need *need)
{
    const struct hp_old_trace *trace = links->trace;
    if (is_optional(need->pattern) && need->time > done->end)
        return;
    int64_t due = HP_MIN(need->time, done->end);
    if (operation->found)
        offer_to_call(trace, operation, &links->operations.items[operation->found].done, need, due,
                      NULL);
    struct hp_bound_slot *slot = slot_of(links, operation, done);
    offer_to_call(trace, operation, done, need, due, slot);
    if (operation->meets)
        hp_tape_edit(&trace->lanes.items[done->entry.place].tape, done->entry.step + 1)->due = due;
    /* The replay keeps all time in file access, and holds a rank back for a receiver or a target
     * only where the run shows that it had to wait. */
    bool unproven = (need->pattern == HP_LATE_RECEIVER || need->pattern == HP_LATE_POST) &&
                    need->time <= done->entry.time;
    if (!unproven && need->pattern != HP_WAIT_AT_FILE && done->entry.time < trace->plan->common_end)
        add_bound(links, slot, done, need);
}

uint32_t hp_links_start(struct hp_links *links, const struct hp_point *start)
{
    uint32_t number = links->next_free;
    while (number < links->states.count && links->states.items[number] != FREE)
        number++;
    if (number == links->states.count) {
        (void)HP_PUSH(links->operations);
        (void)HP_PUSH(links->states);
    }
    links->next_free = number + 1;
    hp_links_prefetch(links, HP_MIN(number + LOOK_AHEAD, (uint32_t)links->states.count - 1));
    links->states.items[number] = OPEN;
    struct hp_operation *operation = &links->operations.items[number];
    operation->start = *start;
    operation->next = operation->found = 0;
    operation->meets = false;
    return number;
}

uint32_t hp_links_hold(struct hp_links *links, const struct hp_moment *call)
{
    uint32_t number = hp_links_start(links, &call->entry);
    links->operations.items[number].done = *call;
    return number;
}

void hp_links_let_go(struct hp_links *links, uint32_t held)
{
    if (held)
        links->states.items[held] = FREE;
}

void hp_links_complete(struct hp_links *links, uint32_t number, const struct hp_moment *done)
{
    struct hp_operation *operation = &links->operations.items[number];
    uint8_t *state = &links->states.items[number];
    if (*state == NEEDS_NOTHING || done->entry.step == HP_NO_STEP) {
        hp_links_let_go(links, operation->found);
        *state = *state == OPEN ? DONE_UNSEEN : FREE;
        return;
    }
    add_slot(links, operation, done);
    if (*state == RESOLVED) {
        tie(links, operation, done, &operation->need);
        hp_links_let_go(links, operation->found);
        *state = FREE;
        return;
    }
    operation->done = *done;
    *state = operation->found ? DONE_AND_FOUND : DONE;
}

void hp_links_resolve(struct hp_links *links, uint32_t number, const struct hp_need *need)
{
    struct hp_operation *operation = &links->operations.items[number];
    uint8_t *state = &links->states.items[number];
    bool needs = need->lane != HP_NONE;
    if (*state == OPEN) {
        if (needs)
            operation->need = *need;
        *state = needs ? RESOLVED : NEEDS_NOTHING;
        return;
    }
    if (needs && *state != DONE_UNSEEN)
        tie(links, operation, &operation->done, need);
    if (*state == DONE_AND_FOUND)
        hp_links_let_go(links, operation->found);
    *state = FREE;
}

static int by_step(const void *left, const void *right)
{
    const struct hp_bound *a = left, *b = right;
    if (a->step != b->step)
        return HP_COMPARE(a->step, b->step);
    if (a->from_lane != b->from_lane)
        return HP_COMPARE(a->from_lane, b->from_lane);
    return a->from_step != b->from_step ? HP_COMPARE(a->from_step, b->from_step)
                                        : HP_COMPARE(a->ns, b->ns);
}

static void post_queue(struct hp_links *links, uint32_t place, int64_t time)
{
    struct hp_bound_queue *queue = &links->queues[place];
    struct hp_lane *lane = &links->trace->lanes.items[place];
    struct hp_worker *worker = links->trace->worker;
    hp_sort(queue->late.items, queue->late.count, sizeof *queue->late.items, by_step);
    for (size_t i = 0; i < queue->late.count; i++)
        hp_worker_post(worker, HP_CHAIN_WORKER, &queue->late.items[i], sizeof(struct hp_bound));
    queue->late.count = 0;
    struct hp_bound_slot *slots = queue->slots.items;
    size_t count = 0;
    for (; count < queue->slots.count && slots[count].end < time; count++) {
        const struct hp_bound_slot *slot = &slots[count];
        if (slot->offer.lane != HP_NONE)
            make_offer(links->trace, lane, slot->bound.step, &slot->offer);
        if (slot->bound.lane != HP_NONE)
            hp_worker_post(worker, HP_CHAIN_WORKER, &slot->bound, sizeof slot->bound);
    }
    queue->sent += (uint32_t)count;
    queue->slots.count -= count;
    if (count)
        memmove(slots, slots + count, queue->slots.count * sizeof *slots);
}

void hp_links_post_bounds(struct hp_links *links, int64_t time)
{
    size_t kept = 0;
    for (size_t i = 0; i < links->queued.count; i++) {
        struct hp_bound_queue *queue = &links->queues[links->queued.items[i]];
        post_queue(links, links->queued.items[i], time);
        if (queue->slots.count)
            links->queued.items[kept++] = links->queued.items[i];
    }
    links->queued.count = kept;
    links->next_free = 0;
}
