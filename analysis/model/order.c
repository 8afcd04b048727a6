#include "analysis/model/order.h"

#include <stdlib.h>

void hp_order_add(struct hp_order *order, size_t index, int64_t weight, int64_t tie)
{
    *HP_PUSH(*order) = (struct hp_ranked){.index = index, .weight = weight, .tie = tie};
}

static int compare_ranked(const void *left, const void *right)
{
    const struct hp_ranked *a = left, *b = right;
    if (a->weight != b->weight)
        return HP_COMPARE(b->weight, a->weight);
    return a->tie != b->tie ? HP_COMPARE(b->tie, a->tie) : HP_COMPARE(a->index, b->index);
}

void hp_order_sort(struct hp_order *order)
{
    if (order->count)
        qsort(order->items, order->count, sizeof *order->items, compare_ranked);
}
