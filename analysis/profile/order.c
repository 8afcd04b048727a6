#include "analysis/profile/order.h"

#include "runtime/base/sort.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_ITEMS_FOR_RADIX = 512
};

void hp_order_add(struct hp_order *order, size_t index, int64_t weight, int64_t tie)
{
    *HP_PUSH(*order) = (struct hp_order_entry){.index = index, .weight = weight, .tie = tie};
}

static int compare_entries(const void *left, const void *right)
{
    const struct hp_order_entry *a = left, *b = right;
    if (a->weight != b->weight)
        return HP_COMPARE(b->weight, a->weight);
    return a->tie != b->tie ? HP_COMPARE(b->tie, a->tie) : HP_COMPARE(a->index, b->index);
}

static bool ties_are_in_order(const struct hp_order *order)
{
    for (size_t i = 1; i < order->count; i++)
        if (order->items[i].tie != order->items[0].tie ||
            order->items[i].index < order->items[i - 1].index)
            return false;
    return true;
}

/* A radix sort. Each function's times on all ranks get sorted, and with qsort that would take most
 * of the time of a large run's report. */
static void sort_by_weight(struct hp_order *order)
{
    struct hp_radix radix = {0};
    for (size_t i = 0; i < order->count; i++)
        *HP_PUSH(radix.all) =
            (struct hp_keyed){.key = ~order->items[i].weight, .item = &order->items[i]};
    hp_radix_sort(&radix);
    struct hp_order_entry *sorted = hp_alloc(order->count, sizeof *sorted);
    for (size_t i = 0; i < order->count; i++)
        sorted[i] = *(const struct hp_order_entry *)radix.all.items[i].item;
    memcpy(order->items, sorted, order->count * sizeof *sorted);
    free(sorted);
    hp_radix_deinit(&radix);
}

void hp_order_sort(struct hp_order *order)
{
    if (order->count >= MIN_ITEMS_FOR_RADIX && ties_are_in_order(order))
        sort_by_weight(order);
    else
        hp_sort(order->items, order->count, sizeof *order->items, compare_entries);
}
