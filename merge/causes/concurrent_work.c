#include "merge/causes/concurrent_work.h"

#include "merge/match/roles.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_LISTED = 1 << 14,
    MAX_NS_BETWEEN_JOINS = 1000000,
};

static const double MIN_BUSY_PART = 0.9; /* of its time, for a thread that works all the while */

enum wait_kind {
    FOR_ANY = 1,
    FOR_LOCK,
    FOR_TEAM,
    FOR_END
};

void hp_concurrent_work_deinit(struct hp_concurrent_work *work)
{
    hp_other_threads_destroy(work->reader);
    hp_map_deinit(&work->wait_kinds);
    free(work->new_threads.items);
    free(work->own.items);
    free(work->others.items);
}

static enum wait_kind kind_of_wait(struct hp_concurrent_work *work, uint32_t node)
{
    uint64_t *kind = hp_map_at(&work->wait_kinds, node);
    if (*kind)
        return (enum wait_kind) * kind;
    const struct hp_run *run = work->rank->run;
    const struct hp_function_row *function = &run->functions.items[run->nodes.items[node].function];
    const char *name = hp_run_text(run, function->name);
    if (hp_name_is_of_lock(name))
        *kind = FOR_LOCK;
    else if (function->kind == HP_FRAME_OPENMP)
        *kind = FOR_TEAM;
    else
        *kind = strstr(name, "join") ? FOR_END : FOR_ANY;
    return (enum wait_kind) * kind;
}

/* ---- The lists ------------------------------------------------------------------------------ */

/* Of each two, one stays with the weight of both. Drawing it by weight keeps the sums unbiased. */
static void thin(struct hp_awaited_list *list)
{
    list->count /= 2;
    for (size_t i = 0; i < list->count; i++) {
        const struct hp_awaited_work *pair = &list->items[2 * i];
        int64_t ns = pair[0].ns + pair[1].ns;
        uint64_t draw = hp_hash_mix(i, (uint64_t)ns) % (uint64_t)HP_MAX(ns, 1);
        list->items[i] = pair[(int64_t)draw >= pair[0].ns];
        list->items[i].ns = ns;
    }
}

static void add_to_list(struct hp_awaited_list *list, struct hp_awaited_work item)
{
    if (list->count == MAX_LISTED)
        thin(list);
    *HP_PUSH(*list) = item;
}

static void drop_until(struct hp_awaited_list *list, int64_t ns)
{
    size_t first = 0;
    while (first < list->count && list->items[first].end_ns <= ns)
        first++;
    list->count -= first;
    if (first)
        memmove(list->items, list->items + first, list->count * sizeof *list->items);
}

static void forget_until(struct hp_concurrent_work *work, int64_t ns)
{
    work->from_ns = HP_MAX(work->from_ns, ns);
    drop_until(&work->own, ns);
    drop_until(&work->others, ns);
}

/* A sample has its weight, and no length. */
static struct hp_awaited_work part_after(struct hp_awaited_work item, int64_t ns)
{
    item.begin_ns = HP_MAX(item.begin_ns, ns);
    item.ns += item.end_ns - item.begin_ns;
    return item;
}

static bool read_next(struct hp_concurrent_work *work, int64_t from_ns, int64_t to_ns,
                      struct hp_awaited_work *next)
{
    int64_t first_ns = HP_MIN(work->from_ns, from_ns);
    if (!work->reader)
        work->reader = hp_other_threads_create(work->rank, work->waiter, work->roles, first_ns);
    for (struct hp_awaited_work item;
         hp_other_threads_next(work->reader, first_ns, to_ns, &item);) {
        if (item.is_wake && item.node != HP_NONE && kind_of_wait(work, item.node) == FOR_LOCK)
            continue;
        if (item.node == HP_NONE)
            *HP_PUSH(work->new_threads) = item.thread;
        if (item.is_wake && !work->is_waiting)
            forget_until(work, item.end_ns);
        else if (item.end_ns > work->from_ns)
            add_to_list(&work->others, part_after(item, work->from_ns));
        if (!item.is_wake && item.end_ns > from_ns) {
            *next = part_after(item, from_ns);
            return true;
        }
    }
    return false;
}

static void read_until(struct hp_concurrent_work *work, int64_t ns)
{
    struct hp_awaited_work none;
    read_next(work, ns, ns, &none);
}

/* ---- Waits ---------------------------------------------------------------------------------- */

static bool is_within(const struct hp_run *run, uint32_t node, uint32_t function)
{
    while (node != HP_NONE && run->nodes.items[node].function != function)
        node = run->nodes.items[node].parent;
    return node != HP_NONE;
}

static uint32_t outermost_function(const struct hp_run *run, uint32_t node)
{
    while (run->nodes.items[node].parent != HP_NONE)
        node = run->nodes.items[node].parent;
    return run->nodes.items[node].function;
}

static void begin_wait(struct hp_concurrent_work *work, struct hp_thread_wait wait)
{
    read_until(work, wait.begin_ns);
    const struct hp_run *run = work->rank->run;
    uint32_t region =
        kind_of_wait(work, wait.node) == FOR_TEAM ? run->nodes.items[wait.node].parent : HP_NONE;
    size_t serial = region == HP_NONE ? 0 : work->own.count;
    while (serial &&
           is_within(run, work->own.items[serial - 1].node, run->nodes.items[region].function))
        serial--;
    if (serial) {
        /* The region began somewhere between two samples. */
        int64_t before_ns = work->own.items[serial - 1].end_ns;
        int64_t after_ns =
            serial < work->own.count ? work->own.items[serial].end_ns : wait.begin_ns;
        forget_until(work, before_ns + (after_ns - before_ns) / 2);
    }
    work->from_ns = HP_MIN(work->from_ns, wait.begin_ns);
    work->wait = wait;
    work->is_waiting = true;
}

/* A join is for threads that have ended, and an OpenMP wait for its team, whose stacks hang under
 * the caller of the region. */
static void end_wait(struct hp_concurrent_work *work)
{
    if (!work->is_waiting)
        return;
    struct hp_thread_wait wait = work->wait;
    read_until(work, wait.end_ns);
    const struct hp_run *run = work->rank->run;
    const struct hp_rank_row *rank = work->rank->row;
    enum wait_kind kind = kind_of_wait(work, wait.node);
    for (size_t i = 0; i < work->others.count; i++) {
        struct hp_awaited_work *item = &work->others.items[i];
        uint64_t end = run->thread_extents.items[rank->threads.first + item->thread].end;
        if (kind == FOR_END)
            item->is_unrelated = hp_run_time_of(run, rank, end) > wait.end_ns;
        else if (kind == FOR_TEAM && !item->is_wake)
            item->is_unrelated =
                outermost_function(run, item->node) != outermost_function(run, wait.node);
    }
    work->take_wait(work->context, work);
    work->own.count = work->others.count = 0;
    work->from_ns = wait.end_ns;
    work->new_threads.count = 0;
    work->is_waiting = false;
}

bool hp_thread_waits_are_one(struct hp_concurrent_work *work, struct hp_thread_wait first,
                             struct hp_thread_wait second)
{
    return second.begin_ns - first.end_ns < MAX_NS_BETWEEN_JOINS &&
           kind_of_wait(work, first.node) == FOR_END && kind_of_wait(work, second.node) == FOR_END;
}

void hp_concurrent_work_add_wait(struct hp_concurrent_work *work, struct hp_thread_wait wait)
{
    if (work->is_waiting && hp_thread_waits_are_one(work, work->wait, wait)) {
        work->wait.end_ns = wait.end_ns;
        return;
    }
    end_wait(work);
    if (work->rank->row->threads.count > 1 && kind_of_wait(work, wait.node) != FOR_LOCK)
        begin_wait(work, wait);
}

void hp_concurrent_work_restart(struct hp_concurrent_work *work, int64_t ns)
{
    end_wait(work);
    forget_until(work, ns);
}

void hp_concurrent_work_add(struct hp_concurrent_work *work, uint32_t node, int64_t end_ns,
                            int64_t ns)
{
    end_wait(work);
    if (work->rank->row->threads.count > 1 && end_ns > work->from_ns &&
        work->roles[node] != HP_ROLE_THREAD_WAIT)
        add_to_list(&work->own, (struct hp_awaited_work){.begin_ns = end_ns,
                                                         .end_ns = end_ns,
                                                         .ns = ns,
                                                         .node = node,
                                                         .thread = work->waiter});
}

bool hp_concurrent_work_next(struct hp_concurrent_work *work, int64_t from_ns, int64_t to_ns,
                             struct hp_awaited_work *next)
{
    if (to_ns > work->wait.end_ns)
        end_wait(work);
    return work->rank->row->threads.count > 1 && read_next(work, from_ns, to_ns, next);
}

/* ---- The critical thread -------------------------------------------------------------------- */

/* The number of the thread that did most of the related work, or HP_NONE. */
static uint32_t busiest_thread(const struct hp_awaited_list *list)
{
    struct hp_map by_thread = {0};
    uint32_t busiest = HP_NONE;
    uint64_t most_ns = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].is_unrelated)
            continue;
        uint64_t ns = *hp_map_at(&by_thread, list->items[i].thread) += (uint64_t)list->items[i].ns;
        busiest = ns > most_ns ? list->items[i].thread : busiest;
        most_ns = HP_MAX(most_ns, ns);
    }
    hp_map_deinit(&by_thread);
    return busiest;
}

uint32_t hp_concurrent_work_critical_thread(const struct hp_concurrent_work *work, bool *woke_late)
{
    int64_t begin_ns = work->wait.begin_ns, end_ns = work->wait.end_ns;
    uint32_t busiest = busiest_thread(&work->others);
    double own_ns = 0, other_ns = 0, sample_ns = 0;
    bool has_woken = *woke_late = false;
    for (size_t i = 0; i < work->others.count; i++) {
        const struct hp_awaited_work *item = &work->others.items[i];
        has_woken |= item->thread == busiest && item->is_wake;
        if (item->thread != busiest || !hp_work_is_sample(item))
            continue;
        *woke_late = has_woken;
        other_ns += (double)item->ns;
        sample_ns = HP_MAX(sample_ns, (double)item->ns);
    }
    for (size_t i = 0; i < work->own.count && !*woke_late; i++)
        own_ns += (double)work->own.items[i].ns;
    /* On shared cores the other thread runs for as little of its time as the waiter did. */
    double running_part =
        own_ns > 0 ? HP_MIN(own_ns / (double)HP_MAX(begin_ns - work->from_ns, 1), 1) : 1;
    double whole_ns = own_ns + running_part * (double)(end_ns - begin_ns);
    return other_ns > 0 && other_ns + sample_ns >= MIN_BUSY_PART * whole_ns ? busiest : HP_NONE;
}
