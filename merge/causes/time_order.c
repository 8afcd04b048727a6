#include "merge/causes/time_order.h"

#include <stdlib.h>
#include <string.h>

enum {
    MIN_RECORDS_PER_ROUND = 1024
};

void hp_time_order_add_thread(struct hp_time_order *order, uint32_t thread)
{
    hp_min_heap_push(&order->threads, INT64_MIN, thread);
}

void hp_time_order_deinit(struct hp_time_order *order)
{
    free(order->threads.items);
    free(order->records.items);
    free(order->old_records.items);
    hp_radix_deinit(&order->sorted);
}

static void keep_leftovers(struct hp_time_order *order)
{
    __typeof__(order->records) to = order->old_records;
    size_t size = order->record_size, kept = order->sorted.all.count - order->end;
    to.count = kept * size;
    to.items = hp_grow(to.items, &to.capacity, to.count, 1);
    struct hp_keyed *sorted = order->sorted.all.items;
    for (size_t i = 0; i < kept; i++) {
        hp_prefetch(hp_time_order_at(order, order->end + i + HP_PREFETCH_DISTANCE));
        memcpy(to.items + i * size, hp_time_order_at(order, order->end + i), size);
        sorted[i] = (struct hp_keyed){.key = sorted[order->end + i].key, .number = i * size};
    }
    order->old_records = order->records;
    order->records = to;
    order->sorted.all.count = kept;
}

static void read_threads(struct hp_time_order *order)
{
    struct hp_min_heap *threads = &order->threads;
    size_t wanted = HP_MAX(3 * order->sorted.all.count, MIN_RECORDS_PER_ROUND);
    while (threads->count &&
           (order->sorted.all.count < wanted || threads->items[0].key == INT64_MIN)) {
        struct hp_min_heap_entry first = threads->items[0];
        order->read_to = first.key;
        if (order->read(order->context, (uint32_t)first.item))
            hp_min_heap_replace_first(threads, order->read_to, first.item);
        else
            hp_min_heap_pop(threads);
    }
}

bool hp_time_order_next_round(struct hp_time_order *order)
{
    while (order->threads.count || order->end < order->sorted.all.count) {
        keep_leftovers(order);
        read_threads(order);
        hp_radix_sort(&order->sorted);
        int64_t unread_from = order->threads.count ? order->threads.items[0].key : INT64_MAX;
        order->next = 0;
        order->end = order->sorted.all.count;
        while (order->end && order->sorted.all.items[order->end - 1].key > unread_from)
            order->end--;
        if (order->end)
            return true;
    }
    return false;
}
