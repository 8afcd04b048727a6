#include "analysis/system/usage.h"

#include "analysis/profile/order.h"

#include <stdlib.h>

/* Rows come in order of rank, so `*at` only moves on. NULL if it is not a chosen rank. */
static const struct hp_rank_row *rank_of(const struct hp_query *query, size_t *at, int32_t rank)
{
    while (*at + 1 < query->run.ranks.count && query->run.ranks.items[*at].rank < rank)
        ++*at;
    return query->run.ranks.items[*at].rank == rank ? &query->run.ranks.items[*at] : NULL;
}

static struct hp_core_use *core_of(struct hp_usage *usage, struct hp_map *index, uint32_t host,
                                   int32_t core)
{
    uint64_t *number = hp_map_at(index, hp_key_of(host, (uint32_t)core));
    if (!*number) {
        *HP_PUSH(usage->cores) =
            (struct hp_core_use){.host = host, .sum = {.core = core, .physical = -1}};
        *number = usage->cores.count;
    }
    return &usage->cores.items[*number - 1];
}

static void add_threads(struct hp_usage *usage, struct hp_map *cores)
{
    const struct hp_rows *side = &usage->query->run.collector_rows[HP_THREAD_USE_TABLE];
    const struct hp_thread_use_row *rows = side->items;
    struct hp_map index = {0};
    for (size_t i = 0, at = 0; i < side->count; i++) {
        const struct hp_thread_use_row *row = &rows[i];
        const struct hp_rank_row *rank = rank_of(usage->query, &at, row->head.rank);
        if (!rank)
            continue;
        uint64_t *number = hp_map_at(&index, hp_key_of((uint32_t)row->head.rank, row->head.thread));
        if (*number) {
            hp_thread_use_fold(&usage->threads.items[*number - 1].sum, row);
        } else {
            *HP_PUSH(usage->threads) = (struct hp_thread_use){rank, *row};
            *number = usage->threads.count;
        }
        if (row->core < 0)
            continue;
        struct hp_core_use *core = core_of(usage, cores, rank->host, row->core);
        core->running_ns = HP_MIN(core->running_ns + hp_thread_running_ns(row), HP_MAX_SUMMED_NS);
        if (core->runnable_ns >= 0)
            core->runnable_ns = row->runnable_ns < 0 ? -1
                                                     : HP_MIN(core->runnable_ns + row->runnable_ns,
                                                              HP_MAX_SUMMED_NS);
        hp_rank_set_add(&core->ranks, rank->rank, rank->rank);
    }
    hp_map_deinit(&index);
}

static void add_cores(struct hp_usage *usage, struct hp_map *cores)
{
    const struct hp_rows *side = &usage->query->run.collector_rows[HP_CORE_USE_TABLE];
    const struct hp_core_use_row *rows = side->items;
    for (size_t i = 0, at = 0; i < side->count; i++) {
        const struct hp_rank_row *rank = rank_of(usage->query, &at, rows[i].head.rank);
        if (!rank)
            continue;
        struct hp_core_use *core = core_of(usage, cores, rank->host, rows[i].core);
        hp_core_use_fold(&core->sum, &rows[i]);
        core->sum.physical = rows[i].physical;
    }
}

static int by_thread(const void *left, const void *right)
{
    const struct hp_row_head *a = &((const struct hp_thread_use *)left)->sum.head;
    const struct hp_row_head *b = &((const struct hp_thread_use *)right)->sum.head;
    return a->rank != b->rank ? HP_COMPARE(a->rank, b->rank) : HP_COMPARE(a->thread, b->thread);
}

static int by_core(const void *left, const void *right)
{
    const struct hp_core_use *a = left, *b = right;
    return a->host != b->host ? HP_COMPARE(a->host, b->host) : HP_COMPARE(a->sum.core, b->sum.core);
}

void hp_usage_init(struct hp_usage *usage, const struct hp_query *query)
{
    *usage = (struct hp_usage){.query = query};
    if (query->is_of_region)
        return;
    struct hp_map cores = {0};
    add_threads(usage, &cores);
    add_cores(usage, &cores);
    hp_map_deinit(&cores);
    hp_sort(usage->threads.items, usage->threads.count, sizeof *usage->threads.items, by_thread);
    hp_sort(usage->cores.items, usage->cores.count, sizeof *usage->cores.items, by_core);
}

void hp_usage_deinit(struct hp_usage *usage)
{
    for (size_t i = 0; i < usage->cores.count; i++)
        hp_rank_set_deinit(&usage->cores.items[i].ranks);
    free(usage->cores.items);
    free(usage->threads.items);
}

const struct hp_thread_use *hp_usage_find_thread(const struct hp_usage *usage, int32_t rank,
                                                 uint32_t thread)
{
    struct hp_thread_use key = {.sum.head = {.rank = rank, .thread = thread}};
    return usage->threads.count
               ? bsearch(&key, usage->threads.items, usage->threads.count, sizeof key, by_thread)
               : NULL;
}

struct hp_rank_set hp_cores_parse(const char *list)
{
    struct hp_rank_set cores = {0};
    struct hp_error err;
    if (*list && hp_parse_rank_set(list, &cores, &err) < 0)
        hp_rank_set_deinit(&cores);
    return cores;
}
