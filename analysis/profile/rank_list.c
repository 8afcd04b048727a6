#include "analysis/profile/rank_list.h"

#include "analysis/profile/order.h"

#include <stdlib.h>

void hp_rank_list_add(struct hp_rank_list *list, int32_t rank)
{
    *HP_PUSH(*list) = (struct hp_rank_range){rank, rank};
}

void hp_rank_list_add_members(struct hp_rank_list *list, struct hp_row_range range,
                              const struct hp_query *query)
{
    const struct hp_member_row *rows = hp_member_rows(query, range);
    for (size_t i = 0; i < range.count; i++) {
        int64_t first = rows[i].first, stride = rows[i].stride;
        int64_t count = stride ? rows[i].count : HP_MIN(rows[i].count, 1);
        int64_t last = first + (count - 1) * stride;
        if (count < 1 || HP_MIN(first, last) < 0 ||
            HP_MAX(first, last) >= hp_summary(query)->world_size)
            continue;
        if (stride == 1)
            *HP_PUSH(*list) = (struct hp_rank_range){(int32_t)first, (int32_t)last};
        for (int64_t n = 0; stride != 1 && n < count; n++)
            hp_rank_list_add(list, (int32_t)(first + n * stride));
    }
}

static int compare_ranges(const void *left, const void *right)
{
    const struct hp_rank_range *a = left, *b = right;
    return HP_COMPARE(a->first, b->first);
}

struct hp_rank_set hp_rank_list_take(struct hp_rank_list *list)
{
    struct hp_rank_set set = {0};
    hp_sort(list->items, list->count, sizeof *list->items, compare_ranges);
    for (size_t i = 0; i < list->count; i++)
        hp_rank_set_add(&set, list->items[i].first, list->items[i].last);
    free(list->items);
    *list = (struct hp_rank_list){0};
    return set;
}
