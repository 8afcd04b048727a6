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

/* Start it with nothing but the first three members set. */
struct hp_time_order {
    size_t record_size;
    /* Adds a thread's next records. False once it has no more. */
    bool (*read)(void *context, uint32_t thread);
    void *context;

    struct hp_min_heap threads; /* by the time of the last record that each has added */
    int64_t read_to;            /* the same for the thread that is being read */
    HP_ARRAY(char) records, old_records;
    struct hp_radix sorted; /* its numbers are offsets in `records` */
    size_t next, end;       /* the part of `sorted` that has yet to be given out in this round */
};

void hp_time_order_add_thread(struct hp_time_order *order, uint32_t thread);
void hp_time_order_deinit(struct hp_time_order *order);

/* For `read`. Returns the place of a record, valid until the next is added. A record that is
 * earlier than the thread's last counts as being at that one's time. */
static inline void *hp_time_order_add(struct hp_time_order *order, int64_t time)
{
    size_t at = order->records.count;
    order->records.count += order->record_size;
    if (order->records.count > order->records.capacity)
        order->records.items =
            hp_grow(order->records.items, &order->records.capacity, order->records.count, 1);
    order->read_to = HP_MAX(order->read_to, time);
    *HP_PUSH(order->sorted.all) = (struct hp_keyed){.key = order->read_to, .number = at};
    return order->records.items + at;
}

/* The record at that place of `sorted`, or its last. */
static inline const char *hp_time_order_at(const struct hp_time_order *order, size_t place)
{
    place = HP_MIN(place, order->sorted.all.count - 1);
    return order->records.items + order->sorted.all.items[place].number;
}

bool hp_time_order_next_round(struct hp_time_order *order);

/* NULL at the end. The record is valid until the next. */
static inline const void *hp_time_order_next(struct hp_time_order *order)
{
    if (order->next == order->end && !hp_time_order_next_round(order))
        return NULL;
    const char *ahead = hp_time_order_at(order, order->next + 2 * HP_PREFETCH_DISTANCE);
    hp_prefetch(ahead);
    hp_prefetch(ahead + order->record_size - 1);
    return hp_time_order_at(order, order->next++);
}

/* A record that comes soon after the one that was just given out, for the caller to prefetch what
 * it will need. */
static inline const void *hp_time_order_ahead(const struct hp_time_order *order)
{
    return hp_time_order_at(order, order->next + HP_PREFETCH_DISTANCE);
}

#endif
