#include "merge/gpu/allocations.h"

#include "runtime/base/sort.h"

#include <stdlib.h>

enum {
    PAGE_SHIFT = 21 /* the driver maps device memory 2 MiB at a time */
};

#define NEVER_FREED ((uint64_t)HP_TIME_LIMIT)

/* The allocations that one memory row describes. */
struct hp_allocation_group {
    struct hp_memory_row row;
    uint64_t live_bytes, live_pages;
};

/* Each allocation is in two groups: that of its call path, and that of its whole GPU. */
enum {
    OF_NODE,
    OF_GPU,
    GROUPS
};

struct hp_live_allocation {
    struct hp_allocation_row row;
    size_t groups[GROUPS];
};

static size_t group_of(struct hp_allocations *all, uint32_t node, uint32_t gpu, uint32_t flags)
{
    uint64_t *known =
        hp_map_at(&all->group_index, hp_hash_mix(hp_hash_mix(0, flags), hp_key_of(node, gpu)));
    if (!*known) {
        *HP_PUSH(all->groups) = (struct hp_allocation_group){
            .row = {.rank = all->summary->rank->rank, .node = node, .gpu = gpu, .flags = flags}};
        *known = all->groups.count;
    }
    return (size_t)(*known - 1);
}

static struct hp_live_allocation with_groups(struct hp_allocations *all,
                                             const struct hp_allocation_row *row)
{
    struct hp_live_allocation one = {.row = *row};
    one.groups[OF_NODE] = group_of(all, row->node, row->gpu, row->flags);
    one.groups[OF_GPU] = group_of(all, HP_NONE, row->gpu, row->flags);
    return one;
}

/* Returns whether the page came into use, or went out of it. */
static bool change_page_users(struct hp_allocations *all, uint64_t page, bool adding)
{
    uint64_t *users = hp_map_at(&all->page_users, page);
    if (adding)
        return ++*users == 1;
    if (--*users)
        return false;
    hp_map_remove(&all->page_users, page);
    return true;
}

static void change_live_size(struct hp_allocations *all, const struct hp_live_allocation *one,
                             bool adding)
{
    uint64_t bytes = one->row.bytes, first_page = one->row.address >> PAGE_SHIFT, pages = 0;
    if (bytes) {
        uint64_t offset = one->row.address - (first_page << PAGE_SHIFT);
        uint64_t further_pages = (offset + bytes - 1) >> PAGE_SHIFT;
        pages = change_page_users(all, first_page, adding);
        if (further_pages)
            pages += further_pages - 1 + change_page_users(all, first_page + further_pages, adding);
    }
    all->groups.items[one->groups[OF_GPU]].live_pages += adding ? pages : -pages;
    for (size_t i = 0; i < GROUPS; i++)
        all->groups.items[one->groups[i]].live_bytes += adding ? bytes : -bytes;
}

static void update_peak(struct hp_allocation_group *group)
{
    if (group->live_bytes > group->row.peak_bytes) {
        group->row.peak_bytes = group->live_bytes;
        group->row.peak_page_bytes = group->live_pages << PAGE_SHIFT;
    }
}

static void count_allocations(struct hp_allocation_group *group, uint64_t count, uint64_t bytes)
{
    group->row.allocations += count;
    group->row.bytes += bytes;
    update_peak(group);
}

/* What was allocated before the time filter is in use inside it too. */
static void enter_filter(struct hp_allocations *all)
{
    for (size_t i = 0; !all->has_entered_filter && i < all->groups.count; i++)
        update_peak(&all->groups.items[i]);
    all->has_entered_filter = true;
}

/* How many checkpoints lie at or before `ticks`. */
static size_t checkpoints_until(const struct hp_allocations *all, uint64_t ticks)
{
    return HP_PARTITION_POINT(i, 0, all->checkpoints.count, all->checkpoints.items[i] <= ticks);
}

static void release(struct hp_allocations *all, uint64_t address, uint64_t ticks, bool counts)
{
    const uint64_t *known = hp_map_find(&all->live_index, address);
    if (!known)
        return;
    size_t at = (size_t)*known;
    struct hp_live_allocation *one = &all->live.items[at];
    change_live_size(all, one, false);
    for (size_t i = 0; i < GROUPS; i++)
        all->groups.items[one->groups[i]].row.frees += counts;
    one->row.end = ticks;
    if (all->summary->scan->is_merge &&
        checkpoints_until(all, ticks) > checkpoints_until(all, one->row.begin))
        *HP_PUSH(all->summary->long_allocations) = one->row;
    *one = all->live.items[--all->live.count];
    *hp_map_at(&all->live_index, one->row.address) = at;
    hp_map_remove(&all->live_index, address);
}

static void allocate(struct hp_allocations *all, const struct hp_allocation_row *row, bool counts)
{
    /* An address that is handed out again was freed, if only by a reset of the device. */
    release(all, row->address, row->begin, false);
    struct hp_live_allocation one = with_groups(all, row);
    *hp_map_at(&all->live_index, row->address) = all->live.count;
    *HP_PUSH(all->live) = one;
    change_live_size(all, &one, true);
    for (size_t i = 0; counts && i < GROUPS; i++)
        count_allocations(&all->groups.items[one.groups[i]], 1, row->bytes);
}

static int by_ticks(const void *left, const void *right)
{
    return HP_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void start_at_checkpoint(struct hp_allocations *all)
{
    const struct hp_run *run = all->summary->run;
    int32_t rank = all->summary->rank->rank;
    size_t before = checkpoints_until(all, all->summary->filter.from);
    size_t after = checkpoints_until(all, all->summary->filter.to);
    all->from = before ? all->checkpoints.items[before - 1] : 0;
    all->to = after < all->checkpoints.count ? all->checkpoints.items[after] : HP_NEVER;
    struct hp_row_range stored = HP_ROWS_OF_RANK(run->long_allocations, rank);
    for (size_t i = stored.first; i < stored.first + stored.count; i++) {
        const struct hp_allocation_row *row = &run->long_allocations.items[i];
        if (row->begin < all->from && row->end >= all->from)
            allocate(all, row, false);
    }
    stored = HP_ROWS_OF_RANK(run->activity.gpu_memory, rank);
    for (size_t i = stored.first; i < stored.first + stored.count; i++)
        all->incomplete |= !run->activity.gpu_memory.items[i].has_peak;
}

void hp_allocations_init(struct hp_allocations *all, struct hp_gpu_rank_summary *summary)
{
    *all = (struct hp_allocations){.to = HP_NEVER, .summary = summary};
    struct hp_row_range chunks = hp_gpu_chunks_of(summary->run, summary->rank);
    for (size_t i = chunks.first; i < chunks.first + chunks.count; i++)
        *HP_PUSH(all->checkpoints) = summary->run->activity.gpu_chunks.items[i].begin;
    hp_sort(all->checkpoints.items, all->checkpoints.count, sizeof *all->checkpoints.items,
            by_ticks);
    if (!summary->scan->is_merge)
        start_at_checkpoint(all);
}

void hp_allocations_add_event(struct hp_allocations *all, const struct hp_gpu_event *event)
{
    const struct hp_gpu_row *row = &event->row;
    struct hp_time_filter filter = all->summary->filter;
    uint64_t ticks = hp_gpu_row_time(row), filter_begin = filter.from;
    if (ticks < all->from || ticks >= all->to)
        return;
    if (filter.only)
        filter_begin =
            filter.only->count ? HP_MAX(filter.from, filter.only->items[0].begin) : HP_NEVER;
    if (ticks >= filter_begin)
        enter_filter(all);
    all->incomplete |= !ticks;
    bool counts = hp_time_filter_contains(filter, ticks);
    if (row->kind == HP_GPU_FREE) {
        release(all, row->address, ticks, counts);
        return;
    }
    bool is_on_host = row->flags & HP_GPU_PINNED;
    struct hp_allocation_row allocation = {
        .begin = ticks,
        .end = NEVER_FREED,
        .address = row->address,
        .bytes = row->bytes,
        .rank = event->rank->rank,
        .node = event->node,
        .gpu = is_on_host ? HP_NONE : hp_gpu_of_device(all->summary->run, event->device),
        .flags = row->flags & HP_GPU_MEMORY_FLAGS};
    allocate(all, &allocation, counts);
}

void hp_allocations_add_total(struct hp_allocations *all, const struct hp_total_row *total,
                              uint32_t node)
{
    const struct hp_gpu_rank_summary *summary = all->summary;
    all->incomplete = true;
    if (!hp_filter_holds_totals(summary->filter, summary->rank))
        return;
    uint32_t device =
        hp_gpu_find_device(summary->run, hp_gpu_devices_of(summary->run, summary->rank),
                           (uint32_t)total->signature.peer);
    uint32_t gpu = hp_gpu_of_device(summary->run, device);
    size_t of_gpu = group_of(all, HP_NONE, gpu, HP_WORK_SUMMED);
    if (total->signature.op == HP_GPU_FREE) {
        all->groups.items[of_gpu].row.frees += total->count;
        return;
    }
    size_t of_node = group_of(all, node, gpu, HP_WORK_SUMMED);
    count_allocations(&all->groups.items[of_gpu], total->count, total->signature.sent);
    count_allocations(&all->groups.items[of_node], total->count, total->signature.sent);
}

static void count_leak(struct hp_allocations *all, const struct hp_allocation_row *row)
{
    if (row->end != NEVER_FREED || !hp_time_filter_contains(all->summary->filter, row->begin))
        return;
    struct hp_live_allocation one = with_groups(all, row);
    for (size_t i = 0; i < GROUPS; i++) {
        all->groups.items[one.groups[i]].row.leaks++;
        all->groups.items[one.groups[i]].row.leaked_bytes += row->bytes;
    }
}

/* Only the merge reads to the end, and so finds what is never freed. */
static void count_leaks(struct hp_allocations *all)
{
    struct hp_gpu_rank_summary *summary = all->summary;
    if (summary->scan->is_merge) {
        for (size_t i = 0; i < all->live.count; i++) {
            count_leak(all, &all->live.items[i].row);
            *HP_PUSH(summary->long_allocations) = all->live.items[i].row;
        }
        return;
    }
    struct hp_row_range stored =
        HP_ROWS_OF_RANK(summary->run->long_allocations, summary->rank->rank);
    for (size_t i = stored.first; i < stored.first + stored.count; i++)
        count_leak(all, &summary->run->long_allocations.items[i]);
}

void hp_allocations_finish(struct hp_allocations *all)
{
    struct hp_gpu_rank_summary *summary = all->summary;
    if (!summary->filter.only || summary->filter.only->count)
        enter_filter(all);
    count_leaks(all);
    for (size_t i = 0; i < all->groups.count; i++) {
        struct hp_memory_row row = all->groups.items[i].row;
        row.has_peak = !all->incomplete && !summary->damaged && !summary->rank->damaged &&
                       !summary->rank->events_lost;
        row.has_leaks = row.has_peak && summary->rank->ending == HP_ENDING_EXIT;
        if (row.allocations || row.frees || row.peak_bytes)
            *HP_PUSH(summary->memory) = row;
    }
    free(all->checkpoints.items);
    free(all->groups.items);
    free(all->live.items);
    hp_map_deinit(&all->group_index);
    hp_map_deinit(&all->live_index);
    hp_map_deinit(&all->page_users);
}
