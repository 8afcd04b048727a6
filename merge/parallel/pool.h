/* Workers that divide a run's ranks among them: threads, in one process or in several.
 *
 * Under hprof-merge-mpi every process calls every pass, and the workers are the threads of all of
 * them. A pass that keeps to these rules serves both commands:
 *
 * - On entry each process has its own copy of the run and of the pass's job. A worker may read all
 *   of them, and may fetch any block or GPU chunk, though it should decode only its own.
 * - Item i (a row of the run's ranks, a GPU, a collective) belongs to hp_worker_owner(). A worker
 *   changes only its own items, and learns about other items only through the collective calls.
 *   Whatever the size of a team, an item stays with the same process.
 * - Afterwards hp_gather_items() brings the items' results to the leader, the one process whose run
 *   is kept. Only the leader need publish them. The others' runs are replaced between passes.
 * - Results must not depend on the number of workers: sum integers, or sum by item and then in the
 *   order of the items.
 * - All make the same collective calls in the same order, so nobody leaves early. A failure is
 *   kept until the pass ends, or until hp_allreduce_status(). */
#ifndef HP_MERGE_PARALLEL_POOL_H
#define HP_MERGE_PARALLEL_POOL_H

#include "runtime/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* What a worker has posted to one other. The padding keeps workers off each other's cache lines. */
struct hp_send_buffer {
    char *bytes;
    size_t size, capacity;
    char padding[40];
};

struct hp_worker {
    unsigned index, count; /* over all processes */
    struct hp_pool *team;
    struct hp_send_buffer *outboxes; /* by receiver */
};

/* The threads for this process: `wanted`, or if that is 0 as many as suit this machine; but no
 * more than it has items. */
unsigned hp_pool_size(unsigned wanted, size_t items);

/* Collective over processes. Runs `work` on up to `threads` workers in each, and waits for them.
 * Worker 0 is the leader's calling thread. */
void hp_pool_run(unsigned threads, void (*work)(struct hp_worker *worker, void *context),
                 void *context);

static inline unsigned hp_worker_owner(const struct hp_worker *worker, uint32_t item)
{
    return item % worker->count;
}

/* Takes the next of `count` items that this process owns and no worker has taken. False once there
 * is none. All workers of a pool must ask with the same `count`. */
bool hp_worker_next_owned(struct hp_worker *worker, size_t count, size_t *item);

/* The worker that the calling thread is; NULL outside hp_pool_run(). */
const struct hp_worker *hp_worker_self(void);

void hp_send_buffer_grow(struct hp_send_buffer *box, size_t more);

/* Queues a record for worker `to`, who may be the caller, and returns its place for the caller to
 * fill at once. Records are aligned for any integer if all sizes are multiples of 8. */
static inline void *hp_worker_reserve(struct hp_worker *worker, unsigned to, size_t size)
{
    struct hp_send_buffer *box = &worker->outboxes[to];
    if (box->size + size > box->capacity)
        hp_send_buffer_grow(box, size);
    box->size += size;
    return box->bytes + box->size - size;
}

static inline void hp_worker_post(struct hp_worker *worker, unsigned to, const void *record,
                                  size_t size)
{
    if (size)
        memcpy(hp_worker_reserve(worker, to, size), record, size);
}

/* Collective over workers. Hands `deliver` what each worker has posted to this one, by ascending
 * sender and in the order of posting. The records stay where they are until the next exchange, with
 * which goes what `deliver` posts. */
void hp_worker_exchange(struct hp_worker *worker,
                        void (*deliver)(void *context, const void *records, size_t size),
                        void *context);

enum {
    HP_ALLREDUCE_MAX_VALUES = 8
};

/* Collective over workers. These replace each value with its minimum, or sum, over all of them. */
void hp_worker_allreduce_min(struct hp_worker *worker, int64_t *values, size_t count);
void hp_worker_allreduce_sum(struct hp_worker *worker, int64_t *values, size_t count);

/* ---- Between passes: one thread in each process. With one process these cost nothing. ------- */

bool hp_is_root(void);

/* Whether the item's owner is a thread of this process. */
bool hp_process_owns(uint32_t item);

/* A member of an item's struct that travels between processes. A list ends with {0}. */
struct hp_part {
    size_t offset, size;
    bool is_array; /* an HP_ARRAY, whose rows have that size */
};

#define HP_PART(type, member)                                                                      \
    {                                                                                              \
        offsetof(type, member), sizeof(((type *)0)->member), false                                 \
    }
#define HP_ARRAY_PART(type, member)                                                                \
    {                                                                                              \
        offsetof(type, member), sizeof(*((type *)0)->member.items), true                           \
    }

/* Collective. `items` are `count` structs of `size` bytes, each filled in by its owner. Copies
 * their `parts` to the leader, or to every process. An array there is freed and replaced. */
void hp_gather_items(void *items, size_t count, size_t size, const struct hp_part *parts);
void hp_allgather_items(void *items, size_t count, size_t size, const struct hp_part *parts);

/* Collective. The same for items that the leader has filled in, to every process. */
void hp_broadcast_items(void *items, size_t count, size_t size, const struct hp_part *parts);

/* Collective. `array` is the address of an HP_ARRAY. Appends the other processes' rows to the
 * leader's, who must then put them in an order that does not depend on who found them. */
void hp_gather_rows(void *array, size_t row_size);

/* Collective. Replaces any number of values with their minimum, or sum, over the processes. */
void hp_allreduce_min(int64_t *values, size_t count);
void hp_allreduce_sum(int64_t *values, size_t count);

/* Collective. These replace bytes, or the HP_ARRAY at `array`, with the leader's. */
void hp_broadcast(void *bytes, size_t size);
void hp_broadcast_array(void *array, size_t row_size);

/* Collective. If any `status` is negative, gives all the first such process's error and -1. */
int hp_allreduce_status(int status, struct hp_error *err);

#endif
