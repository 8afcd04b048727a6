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
    free(order->words.items);
    free(order->old_words.items);
    hp_radix_deinit(&order->sorted);
}

static void keep_leftovers(struct hp_time_order *order)
{
    __typeof__(order->words) emptied = order->old_words;
    order->old_words = order->words;
    order->words = emptied;
    order->words.count = 0;
    order->words.items = hp_grow(order->words.items, &order->words.capacity, order->old_words.count,
                                 sizeof(uint64_t));
    struct hp_keyed *records = order->sorted.all.items;
    size_t kept = 0, count = order->sorted.all.count;
    for (size_t i = order->end; i < count; i++) {
        __builtin_prefetch(
            &order->old_words.items[records[HP_MIN(i + HP_PREFETCH_DISTANCE, count - 1)].number]);
        const uint64_t *record = &order->old_words.items[records[i].number];
        records[kept++] = (struct hp_keyed){.key = records[i].key, .number = order->words.count};
        memcpy(order->words.items + order->words.count, record, *record * sizeof *record);
        order->words.count += *record;
    }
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
