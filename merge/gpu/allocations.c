#include "merge/gpu/allocations.h"

#include "merge/gpu/import.h"

#include <stdlib.h>

enum {
    PAGE_SHIFT = 21 /* the driver maps device memory 2 MiB at a time */
};

struct hp_interval_profile {
    struct hp_memory_row row;
    uint64_t live_bytes, live_pages;
};

struct hp_allocation {
    uint64_t address, bytes;
    size_t site, whole; /* pools */
    bool counted;       /* it was made inside the window */
};

static size_t pool_of(struct hp_allocations *all, uint32_t node, uint32_t gpu, uint32_t flags)
{
    uint64_t *known =
        hp_map_at(&all->pool_index, hp_hash_mix(hp_hash_mix(0, flags), hp_key_of(node, gpu)));
    if (!*known) {
        *HP_PUSH(all->pools) = (struct hp_interval_profile){
            .row = {.rank = all->survey->rank->rank, .node = node, .gpu = gpu, .flags = flags}};
        *known = all->pools.count;
    }
    return (size_t)(*known - 1);
}

/* Returns whether the page came into use, or went out of it. */
static bool touch_page(struct hp_allocations *all, uint64_t page, bool adding)
{
    uint64_t *users = hp_map_at(&all->pages, page);
    if (adding)
        return ++*users == 1;
    if (--*users)
        return false;
    hp_map_remove(&all->pages, page);
    return true;
}

static void change(struct hp_allocations *all, const struct hp_allocation *one, bool adding)
{
    uint64_t pages = 0, first = one->address >> PAGE_SHIFT;
    if (one->bytes) {
        uint64_t within = one->address - (first << PAGE_SHIFT);
        uint64_t more = (within + one->bytes - 1) >> PAGE_SHIFT;
        pages = touch_page(all, first, adding);
        if (more)
            pages += more - 1 + touch_page(all, first + more, adding);
    }
    all->pools.items[one->whole].live_pages += adding ? pages : -pages;
    all->pools.items[one->whole].live_bytes += adding ? one->bytes : -one->bytes;
    all->pools.items[one->site].live_bytes += adding ? one->bytes : -one->bytes;
}

static void note_peak(struct hp_interval_profile *pool)
{
    if (pool->live_bytes > pool->row.peak_bytes) {
        pool->row.peak_bytes = pool->live_bytes;
        pool->row.peak_page_bytes = pool->live_pages << PAGE_SHIFT;
    }
}

/* What was allocated before the window is in use inside it too. */
static void enter_window(struct hp_allocations *all)
{
    for (size_t i = 0; !all->entered && i < all->pools.count; i++)
        note_peak(&all->pools.items[i]);
    all->entered = true;
}

static void release(struct hp_allocations *all, uint64_t address, bool counts)
{
    const uint64_t *known = hp_map_find(&all->live_index, address);
    if (!known)
        return;
    size_t at = (size_t)*known;
    struct hp_allocation *one = &all->live.items[at];
    change(all, one, false);
    all->pools.items[one->site].row.frees += counts;
    all->pools.items[one->whole].row.frees += counts;
    *one = all->live.items[--all->live.count];
    *hp_map_at(&all->live_index, one->address) = at;
    hp_map_remove(&all->live_index, address);
}

static void count(struct hp_interval_profile *pool, uint64_t allocations, uint64_t bytes)
{
    pool->row.allocations += allocations;
    pool->row.bytes += bytes;
    note_peak(pool);
}

void hp_allocations_take(struct hp_allocations *all, const struct hp_gpu_event *event)
{
    const struct hp_gpu_row *row = &event->row;
    struct hp_time_filter window = all->survey->window;
    uint64_t time = hp_gpu_row_time(row), first = window.from;
    if (window.only)
        first = window.only->count ? HP_MAX(first, window.only->items[0].begin) : HP_NEVER;
    if (time >= first)
        enter_window(all);
    all->incomplete |= !time;
    bool inside = hp_time_filter_contains(window, time);
    /* An address that is handed out again was freed, if only by a reset of the device. */
    release(all, row->address, inside && row->kind == HP_GPU_FREE);
    if (row->kind == HP_GPU_FREE)
        return;
    uint32_t flags = row->flags & HP_GPU_MEMORY_FLAGS;
    uint32_t gpu = flags & HP_GPU_PINNED ? HP_NONE : hp_survey_gpu_of(all->survey, row->device);
    struct hp_allocation one = {row->address, row->bytes, pool_of(all, event->node, gpu, flags),
                                pool_of(all, HP_NONE, gpu, flags), inside};
    *hp_map_at(&all->live_index, one.address) = all->live.count;
    *HP_PUSH(all->live) = one;
    change(all, &one, true);
    if (inside) {
        count(&all->pools.items[one.site], 1, one.bytes);
        count(&all->pools.items[one.whole], 1, one.bytes);
    }
}

void hp_allocations_take_total(struct hp_allocations *all, const struct hp_total_row *total,
                               uint32_t node)
{
    all->incomplete = true;
    if (!hp_survey_holds_totals(all->survey))
        return;
    uint32_t gpu = hp_survey_gpu_of(all->survey, (uint32_t)total->signature.peer);
    size_t whole = pool_of(all, HP_NONE, gpu, HP_WORK_SUMMED);
    if (total->signature.op == HP_GPU_FREE) {
        all->pools.items[whole].row.frees += total->count;
        return;
    }
    size_t site = pool_of(all, node, gpu, HP_WORK_SUMMED);
    count(&all->pools.items[whole], total->count, total->signature.sent);
    count(&all->pools.items[site], total->count, total->signature.sent);
}

void hp_allocations_finish(struct hp_allocations *all)
{
    struct hp_rank_survey *survey = all->survey;
    if (!survey->window.only || survey->window.only->count)
        enter_window(all);
    for (size_t i = 0; i < all->live.count; i++) {
        const struct hp_allocation *one = &all->live.items[i];
        const size_t pools[] = {one->site, one->whole};
        for (size_t j = 0; one->counted && j < HP_COUNT_OF(pools); j++) {
            all->pools.items[pools[j]].row.leaks++;
            all->pools.items[pools[j]].row.leaked_bytes += one->bytes;
        }
    }
    for (size_t i = 0; i < all->pools.count; i++) {
        struct hp_memory_row row = all->pools.items[i].row;
        row.has_peak = !all->incomplete && !survey->damaged && !survey->rank->damaged &&
                       !survey->rank->events_lost;
        row.has_leaks = row.has_peak && survey->rank->ending == HP_ENDING_EXIT;
        if (row.allocations || row.frees || row.peak_bytes)
            *HP_PUSH(survey->found.gpu_memory) = row;
    }
    free(all->pools.items);
    free(all->live.items);
    hp_map_deinit(&all->pool_index);
    hp_map_deinit(&all->live_index);
    hp_map_deinit(&all->pages);
}
