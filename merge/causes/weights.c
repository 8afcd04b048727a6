/* An interval's end is written at once. Its beginning waits in a heap until the thread's changes
 * have gone back that far. Intervals are taken in batches, thread by thread, since each would
 * otherwise find its thread's heap and buffer out of the cache. */
#include "merge/causes/weights.h"

#include "runtime/base/min_heap.h"

#include <stdlib.h>

enum {
    INTERVALS_PER_THREAD = 24, /* in a batch */
    MIN_BATCH = 1024,
    MAX_BATCH = 1 << 18,
};

struct interval {
    int64_t from_ns, to_ns;
    double weight;
    uint32_t profile;
    int32_t count; /* of equal intervals, whose weights are summed; or the change of the path */
};

struct thread {
    struct hp_min_heap beginnings; /* places in `open`, by their negated times */
    HP_ARRAY(struct interval) open;
    HP_ARRAY(uint32_t) free_places;
    struct hp_weight_change last_change; /* not yet written, since more may fall on its time */
    bool has_change;
    uint64_t bucket;
};

struct hp_weight_writer {
    struct thread *threads;
    size_t thread_count;
    struct interval *batch;
    size_t batch_size;
    struct hp_radix by_thread;  /* of the batch so far */
    struct interval *latest[2]; /* in the batch, by side; or NULL */
    struct hp_shuffle_writer changes;
};

struct hp_weight_writer *hp_weight_writer_create(struct hp_causes *causes)
{
    struct hp_weight_writer *writer = hp_alloc(1, sizeof *writer);
    writer->thread_count = causes->run->threads.count;
    writer->threads = hp_alloc(writer->thread_count, sizeof *writer->threads);
    for (uint32_t i = 0; i < writer->thread_count; i++)
        writer->threads[i].bucket = hp_bucket(causes->rank_of_thread[i], i);
    size_t wanted = INTERVALS_PER_THREAD * causes->run->ranks.count;
    writer->batch_size = HP_MIN(HP_MAX(wanted, MIN_BATCH), MAX_BATCH);
    writer->batch = hp_alloc(writer->batch_size, sizeof *writer->batch);
    writer->changes.shuffle = &causes->weight_changes;
    return writer;
}

static inline void write_last_change(struct hp_weight_writer *writer, const struct thread *thread)
{
    if (thread->has_change)
        *(struct hp_weight_change *)hp_shuffle_put(
            &writer->changes, thread->bucket, sizeof thread->last_change) = thread->last_change;
}

static inline void add_change(struct hp_weight_writer *writer, struct thread *thread, int64_t ns,
                              const struct interval *interval, int32_t sign)
{
    struct hp_weight_change *last = &thread->last_change;
    if (!thread->has_change || last->ns != ns || last->profile != interval->profile) {
        write_last_change(writer, thread);
        *last = (struct hp_weight_change){.ns = ns, .profile = interval->profile};
        thread->has_change = true;
    }
    last->intervals += sign * interval->count;
    last->weight += sign * interval->weight;
}

static inline void write_beginnings_back_to(struct hp_weight_writer *writer, struct thread *thread,
                                            int64_t ns)
{
    while (thread->beginnings.count && -thread->beginnings.items[0].key >= ns) {
        size_t place = hp_min_heap_pop(&thread->beginnings).item;
        const struct interval *interval = &thread->open.items[place];
        add_change(writer, thread, interval->from_ns, interval, 1);
        *HP_PUSH(thread->free_places) = (uint32_t)place;
    }
}

/* Threads that never synchronised all look back to the start, so such beginnings become one. */
static inline void keep_beginning(struct thread *thread, const struct interval *interval)
{
    const struct hp_min_heap_entry *equal =
        hp_min_heap_guess(&thread->beginnings, -interval->from_ns);
    if (equal && thread->open.items[equal->item].profile == interval->profile) {
        thread->open.items[equal->item].count += interval->count;
        thread->open.items[equal->item].weight += interval->weight;
        return;
    }
    size_t place = thread->open.count;
    if (thread->free_places.count)
        place = thread->free_places.items[--thread->free_places.count];
    else
        (void)HP_PUSH(thread->open);
    thread->open.items[place] = *interval;
    hp_min_heap_push(&thread->beginnings, -interval->from_ns, place);
}

static void write_batch(struct hp_weight_writer *writer)
{
    hp_radix_sort(&writer->by_thread);
    const struct hp_keyed *sorted = writer->by_thread.all.items;
    for (size_t i = 0, count = writer->by_thread.all.count; i < count; i++) {
        hp_prefetch(sorted[HP_MIN(i + 8, count - 1)].item);
        struct thread *thread = &writer->threads[sorted[i].key];
        const struct interval *interval = sorted[i].item;
        write_beginnings_back_to(writer, thread, interval->to_ns);
        if (interval->profile == HP_PROFILE_OF_CRITICAL_PATH) {
            add_change(writer, thread, interval->to_ns, interval, 1);
        } else {
            add_change(writer, thread, interval->to_ns, interval, -1);
            keep_beginning(thread, interval);
        }
    }
    writer->by_thread.all.count = 0;
    writer->latest[HP_LATE] = writer->latest[HP_EARLY] = NULL;
}

static inline struct interval *add_to_batch(struct hp_weight_writer *writer, uint32_t thread,
                                            struct interval interval)
{
    if (writer->by_thread.all.count == writer->batch_size)
        write_batch(writer);
    struct interval *place = &writer->batch[writer->by_thread.all.count];
    *place = interval;
    *HP_PUSH(writer->by_thread.all) = (struct hp_keyed){.key = thread, .item = place};
    return place;
}

void hp_weights_add_interval(struct hp_weight_writer *writer, uint32_t thread, uint32_t profile,
                             int64_t from_ns, int64_t to_ns, double weight)
{
    if (from_ns >= to_ns)
        return;
    /* The waiters of one collective all charge the same interval to its last member. */
    struct interval **latest = &writer->latest[profile % 2];
    if (*latest && writer->by_thread.all.items[*latest - writer->batch].key == thread &&
        (*latest)->from_ns == from_ns && (*latest)->to_ns == to_ns &&
        (*latest)->profile == profile) {
        (*latest)->weight += weight;
        return;
    }
    *latest = add_to_batch(
        writer, thread,
        (struct interval){
            .from_ns = from_ns, .to_ns = to_ns, .weight = weight, .profile = profile, .count = 1});
}

void hp_weights_mark_critical_path(struct hp_weight_writer *writer, uint32_t thread, int64_t ns,
                                   int32_t change)
{
    add_to_batch(
        writer, thread,
        (struct interval){.to_ns = ns, .profile = HP_PROFILE_OF_CRITICAL_PATH, .count = change});
}

void hp_weight_writer_close(struct hp_weight_writer *writer)
{
    write_batch(writer);
    for (struct thread *thread = writer->threads; thread < writer->threads + writer->thread_count;
         thread++) {
        write_beginnings_back_to(writer, thread, INT64_MIN);
        write_last_change(writer, thread);
        free(thread->beginnings.items);
        free(thread->open.items);
        free(thread->free_places.items);
    }
    hp_shuffle_writer_close(&writer->changes);
    hp_radix_deinit(&writer->by_thread);
    free(writer->batch);
    free(writer->threads);
    free(writer);
}
