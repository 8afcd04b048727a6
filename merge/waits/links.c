#include "merge/waits/links.h"

#include <stdlib.h>

void hp_links_init(struct hp_links *links, struct hp_trace *trace)
{
    *links = (struct hp_links){.trace = trace};
    links->meetings = hp_alloc(trace->run->ranks.count, sizeof *links->meetings);
    (void)HP_PUSH(links->operations);
}

void hp_links_deinit(struct hp_links *links)
{
    free(links->operations.items);
    free(links->meetings);
    free(links->contacts.items);
    hp_map_deinit(&links->contact_index);
}

/* The list is kept latest first, and ends at a time of 0. */
void hp_links_meet(struct hp_links *links, uint32_t rank, uint32_t object, int64_t time)
{
    struct hp_meeting *recent = links->meetings[rank].recent;
    size_t at = 0;
    while (at + 1 < HP_MEETINGS_KEPT && recent[at].time && recent[at].object != object)
        at++;
    int64_t previous = recent[at].object == object ? recent[at].time : 0;
    for (; at; at--)
        recent[at] = recent[at - 1];
    recent[0] = (struct hp_meeting){time, previous, object};
}

/* Both ranks are members of an object that both have met on, so one's record of it will do. */
static int64_t last_meeting(const struct hp_links *links, uint32_t a, uint32_t b, int64_t before)
{
    const struct hp_meeting *ours = links->meetings[a].recent, *theirs = links->meetings[b].recent;
    int64_t last = 0;
    for (size_t i = 0; i < HP_MEETINGS_KEPT && ours[i].time > last; i++) {
        int64_t time = ours[i].time <= before ? ours[i].time : ours[i].previous;
        for (size_t j = 0; time <= before && j < HP_MEETINGS_KEPT && theirs[j].time; j++)
            if (ours[i].object == theirs[j].object)
                last = HP_MAX(last, time);
    }
    return last;
}

/* When the two ranks last synchronised before the wait that begins at `begin`, which becomes their
 * latest contact. Only a wait shows that two ranks were in step: a message that lay ready does
 * not. Meetings add no contacts, or these would grow with the square of the ranks. */
static int64_t synchronise(struct hp_links *links, uint32_t a, uint32_t b, int64_t begin,
                           const struct hp_need *need)
{
    int64_t since = HP_MAX(last_meeting(links, a, b, begin), links->trace->begin);
    uint64_t key = hp_key_of(HP_MIN(a, b), HP_MAX(a, b));
    uint64_t *known = hp_map_find(&links->contact_index, key);
    if (!known && need->meeting)
        return since;
    if (!known) {
        *HP_PUSH(links->contacts) = (struct hp_contact){0};
        known = hp_map_at(&links->contact_index, key);
        *known = links->contacts.count;
    }
    struct hp_contact *contact = &links->contacts.items[*known - 1];
    if (contact->last <= begin)
        contact->previous = contact->last;
    contact->last = HP_MAX(contact->last, need->time);
    return contact->previous <= begin ? HP_MAX(since, contact->previous) : since;
}

static bool within_clock_error(const struct hp_run *run, uint32_t a, uint32_t b, int64_t ns)
{
    uint32_t host_a = run->ranks.items[a].host, host_b = run->ranks.items[b].host;
    if (host_a == host_b)
        return false;
    int64_t error_a = run->hosts.items[host_a].error_ns,
            error_b = run->hosts.items[host_b].error_ns;
    return error_a < 0 || error_b < 0 || ns - error_a <= error_b;
}

/* Of several waits in one call only the longest counts, and of equals the wait for a sender. */
static void offer(struct hp_links *links, struct hp_lane *lane, uint64_t index,
                  const struct hp_need *need)
{
    const struct hp_tape_step *seen = hp_tape_get(&lane->tape, index);
    int64_t until = HP_MIN(need->time, seen->end);
    if (until <= seen->begin || until < seen->until ||
        (until == seen->until && need->pattern >= seen->pattern))
        return;
    uint32_t late = hp_trace_lane(links->trace, need->step)->rank;
    struct hp_tape_step *step = hp_tape_edit(&lane->tape, index);
    step->until = until;
    step->cause = need->step;
    step->pattern = need->pattern;
    step->since = synchronise(links, lane->rank, late, step->begin, need);
    step->uncertain = need->partial || within_clock_error(links->trace->run, lane->rank, late,
                                                          need->time - step->begin);
}

/* The polls that lead up to a step waited for the same thing. */
static void offer_with_polls(struct hp_links *links, hp_step_id id, const struct hp_need *need)
{
    struct hp_lane *lane = hp_trace_lane(links->trace, id);
    uint64_t index = hp_step_index(id);
    if (hp_step_lane(id) == hp_step_lane(need->step))
        return;
    offer(links, lane, index, need);
    while (index-- > 0) {
        enum hp_tape_kind kind = hp_tape_get(&lane->tape, index)->kind;
        if (kind == HP_TAPE_POLL)
            offer(links, lane, index, need);
        else if (kind != HP_TAPE_SAMPLE)
            break;
    }
}

static void tie(struct hp_links *links, const struct hp_operation *operation)
{
    const struct hp_need *need = &operation->need;
    hp_step_id done = operation->done.step;
    if (need->step == HP_NO_STEP || done == HP_NO_STEP)
        return;
    struct hp_lane *lane = hp_trace_lane(links->trace, done);
    /* A send or a management call that returned before the other came did not need it. */
    if ((need->pattern == HP_LATE_RECEIVER || need->pattern == HP_WAIT_AT_MANAGEMENT) &&
        need->time > hp_tape_get(&lane->tape, hp_step_index(done))->end)
        return;
    if (operation->found != HP_NO_STEP)
        offer_with_polls(links, operation->found, need);
    offer_with_polls(links, done, need);
    /* A receive posted before the send completed may not have held it up: most sends are eager. */
    if (need->pattern == HP_LATE_RECEIVER && need->time <= operation->done.time)
        return;
    if (operation->done.time < links->trace->common_end)
        lane->lag_ns = HP_MAX(lane->lag_ns, need->ideal_ns - operation->done.work_ns);
}

uint32_t hp_links_start(struct hp_links *links, struct hp_moment start)
{
    uint32_t number = links->first_free;
    if (number) {
        links->first_free = links->operations.items[number].next;
    } else {
        number = (uint32_t)links->operations.count;
        (void)HP_PUSH(links->operations);
    }
    struct hp_operation *operation = &links->operations.items[number];
    operation->start = start;
    operation->found = HP_NO_STEP;
    operation->is_done = operation->is_resolved = false;
    return number;
}

static void finish_if_known(struct hp_links *links, uint32_t number)
{
    struct hp_operation *operation = &links->operations.items[number];
    if (!operation->is_done || !operation->is_resolved)
        return;
    tie(links, operation);
    operation->next = links->first_free;
    links->first_free = number;
}

void hp_links_complete(struct hp_links *links, uint32_t operation, struct hp_moment done)
{
    links->operations.items[operation].done = done;
    links->operations.items[operation].is_done = true;
    finish_if_known(links, operation);
}

void hp_links_resolve(struct hp_links *links, uint32_t operation, struct hp_need need)
{
    links->operations.items[operation].need = need;
    links->operations.items[operation].is_resolved = true;
    finish_if_known(links, operation);
}
