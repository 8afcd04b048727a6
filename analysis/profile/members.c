#include "analysis/profile/members.h"

#include "analysis/profile/order.h"

#include <stdlib.h>

void hp_members_add(struct hp_members *members, int32_t rank)
{
    *HP_PUSH(*members) = (struct hp_rank_range){rank, rank};
}

void hp_members_add_rows(struct hp_members *members, struct hp_row_range range,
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
            *HP_PUSH(*members) = (struct hp_rank_range){(int32_t)first, (int32_t)last};
        for (int64_t n = 0; stride != 1 && n < count; n++)
            hp_members_add(members, (int32_t)(first + n * stride));
    }
}

static int compare_ranges(const void *left, const void *right)
{
    const struct hp_rank_range *a = left, *b = right;
    return HP_COMPARE(a->first, b->first);
}

struct hp_rank_set hp_members_take(struct hp_members *members)
{
    struct hp_rank_set set = {0};
    if (members->count)
        qsort(members->items, members->count, sizeof *members->items, compare_ranges);
    for (size_t i = 0; i < members->count; i++)
        hp_rank_set_add(&set, members->items[i].first, members->items[i].last);
    free(members->items);
    *members = (struct hp_members){0};
    return set;
}
