/* Brings the records of many threads, each of which has its own in order, into one order of time.
 *
 * With a min-heap alone, each record would come from another thread's buffers, and cost several
 * cache misses. So a few records at a time are read from the thread that lags, and many are then
 * sorted at once. Those before the earliest unread record are given out; the others stay for the
 * next round. Records of equal times keep the order in which they were read. */
#ifndef HP_MERGE_CAUSES_TIME_ORDER_H
#define HP_MERGE_CAUSES_TIME_ORDER_H

#include "runtime/base/min_heap.h"
#include "runtime/base/sort.h"

enum {
    HP_RECORDS_PER_READ = 8,  /* that `read` should add, if the thread has so many */
    HP_PREFETCH_DISTANCE = 8, /* in records */
};

/* Start it with nothing but `read` and `context` set. */
struct hp_time_order {
    /* Adds a thread's next records. False once it has no more. */
    bool (*read)(void *context, uint32_t thread);
    void *context;

    struct hp_min_heap threads;          /* by the time of the last record that each has added */
    int64_t read_to;                     /* the same for the thread that is being read */
    HP_ARRAY(uint64_t) words, old_words; /* of the records, each after its number of words */
    struct hp_radix sorted;              /* its numbers are places in `words` */
    size_t next, end; /* the part of `sorted` that has yet to be given out in this round */
};

void hp_time_order_add_thread(struct hp_time_order *order, uint32_t thread);
void hp_time_order_deinit(struct hp_time_order *order);

/* For `read`. Returns the place of a record, valid until the next is added. A record that is
 * earlier than the thread's last counts as being at that one's time. `size` is a multiple of 8. */
static inline void *hp_time_order_add(struct hp_time_order *order, int64_t time, size_t size)
{
    size_t at = order->words.count;
    order->words.count += 1 + size / sizeof(uint64_t);
    if (order->words.count > order->words.capacity)
        order->words.items = hp_grow(order->words.items, &order->words.capacity, order->words.count,
                                     sizeof(uint64_t));
    order->read_to = HP_MAX(order->read_to, time);
    *HP_PUSH(order->sorted.all) = (struct hp_keyed){.key = order->read_to, .number = at};
    order->words.items[at] = 1 + size / sizeof(uint64_t);
    return &order->words.items[at + 1];
}

bool hp_time_order_next_round(struct hp_time_order *order);

/* NULL at the end. The record is valid until the next. */
static inline const void *hp_time_order_next(struct hp_time_order *order)
{
    if (order->next == order->end && !hp_time_order_next_round(order))
        return NULL;
    const struct hp_keyed *keyed = &order->sorted.all.items[order->next++];
    if (order->next + HP_PREFETCH_DISTANCE < order->end) {
        const char *ahead = (const char *)&order->words.items[keyed[HP_PREFETCH_DISTANCE].number];
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + 64);
    }
    return &order->words.items[keyed->number + 1];
}

#endif
