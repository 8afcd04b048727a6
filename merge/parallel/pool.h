/* The merge's workers: threads, in one process or, under hprof-merge-mpi, in several.
 *
 * Every process goes through every stage. A stage that keeps to these rules serves both commands:
 *
 * - Each process has a copy of the run, and can read any block.
 * - An item, such as a row of the run's ranks or a GPU, is owned by one process, whose threads take
 *   its items one at a time. Records for other items go through a shuffle (shuffle.h).
 * - Afterwards the items' results are gathered on the root, the one process whose run is kept.
 * - Results must not depend on the number of workers: sum integers, or sum by item and then in the
 *   order of the items.
 * - All processes make the same collective calls in the same order, so none may leave early. A
 *   failure is kept until hp_allreduce_status(). */
#ifndef HP_MERGE_PARALLEL_POOL_H
#define HP_MERGE_PARALLEL_POOL_H

#include "runtime/base/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hp_worker {
    unsigned index; /* within its process; worker 0 is the calling thread */
    struct hp_pool *pool;
};

/* The threads for this process: `wanted`, or if that is 0 as many as suit this machine; but no
 * more than it owns of `items`. */
unsigned hp_pool_size(unsigned wanted, size_t items);

/* Runs `work` on up to `threads` workers of this process, and waits for them. */
void hp_pool_run(unsigned threads, void (*work)(struct hp_worker *worker, void *context),
                 void *context);

/* Take the next of `count` items that no worker has taken: any, or one that this process owns.
 * False once there is none. All workers of a pool must ask in the same way. */
bool hp_worker_next(struct hp_worker *worker, size_t count, size_t *item);
bool hp_worker_next_owned(struct hp_worker *worker, size_t count, size_t *item);

/* The index of the worker that the calling thread is; 0 outside hp_pool_run(). */
unsigned hp_worker_thread(void);

/* Work that goes on beside the stages, on a thread of its own. All zeros is idle. */
struct hp_background_task {
    void (*work)(void *context);
    void *context;
    pthread_t thread;
    bool is_running;
};

/* The task must be idle. If only one thread is `wanted`, this does the work itself. */
void hp_background_task_start(struct hp_background_task *task, unsigned wanted,
                              void (*work)(void *context), void *context);
void hp_background_task_wait(struct hp_background_task *task);

/* ---- Between processes: for the first thread of each. With one process these cost nothing. -- */

bool hp_is_root(void);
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
 * their `parts` to the root, or to every process. An array there is freed and replaced. */
void hp_gather_items(void *items, size_t count, size_t size, const struct hp_part *parts);
void hp_allgather_items(void *items, size_t count, size_t size, const struct hp_part *parts);

/* Frees the items' arrays among `parts`, and then the items. */
void hp_free_items(void *items, size_t count, size_t size, const struct hp_part *parts);

/* Collective. Copies the `parts` of items that the root has filled in to every process. */
void hp_broadcast_items(void *items, size_t count, size_t size, const struct hp_part *parts);

/* Collective. `array` is the address of an HP_ARRAY. Appends the other processes' rows to the
 * root's, who must then put them in an order that does not depend on who found them. */
void hp_gather_rows(void *array, size_t row_size);

/* Collective. Replaces any number of values with their minimum, or sum, over the processes. */
void hp_allreduce_min(int64_t *values, size_t count);
void hp_allreduce_sum(int64_t *values, size_t count);

/* Collective. These replace bytes, or the HP_ARRAY at `array`, with the root's. */
void hp_broadcast(void *bytes, size_t size);
void hp_broadcast_array(void *array, size_t row_size);

/* Collective. If any `status` is negative, gives all the first such process's error and -1. */
int hp_allreduce_status(int status, struct hp_error *err);

#endif
