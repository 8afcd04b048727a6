#include "merge/parallel/pool.h"

#include "merge/parallel/transport.h"
#include "runtime/base/memory.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

enum {
    DEFAULT_MAX_THREADS = 16, /* a login node is shared */
    MAX_THREADS = 256,
};

struct hp_pool {
    void (*work)(struct hp_worker *worker, void *context);
    void *context;
    _Atomic size_t items_taken;
};

static _Thread_local unsigned current_worker;

unsigned hp_pool_size(unsigned wanted, size_t items)
{
    unsigned processes = hp_transport()->count;
    if (!wanted)
        wanted = HP_MIN(hp_transport()->cores, DEFAULT_MAX_THREADS);
    if (!wanted) {
        cpu_set_t cpus;
        int allowed = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : INT32_MAX;
        wanted = (unsigned)HP_MIN(allowed, DEFAULT_MAX_THREADS);
    }
    wanted = HP_MIN(wanted, MAX_THREADS);
    return (unsigned)HP_MAX(HP_MIN(wanted, (items + processes - 1) / processes), 1);
}

static void *run_worker(void *argument)
{
    struct hp_worker *worker = argument;
    unsigned outer = current_worker; /* a worker may run a pool of its own */
    current_worker = worker->index;
    worker->pool->work(worker, worker->pool->context);
    current_worker = outer;
    return NULL;
}

/* Threads that cannot be started leave their items to the others. */
void hp_pool_run(unsigned threads, void (*work)(struct hp_worker *worker, void *context),
                 void *context)
{
    struct hp_pool pool = {.work = work, .context = context};
    struct hp_worker *workers = hp_alloc(threads, sizeof *workers);
    pthread_t *ids = hp_alloc(threads, sizeof *ids);
    for (unsigned i = 0; i < threads; i++)
        workers[i] = (struct hp_worker){.index = i, .pool = &pool};
    unsigned started = 1;
    while (started < threads &&
           pthread_create(&ids[started], NULL, run_worker, &workers[started]) == 0)
        started++;
    run_worker(&workers[0]);
    for (unsigned i = 1; i < started; i++)
        pthread_join(ids[i], NULL);
    free(workers);
    free(ids);
}

bool hp_worker_next(struct hp_worker *worker, size_t count, size_t *item)
{
    *item = worker->pool->items_taken++;
    return *item < count;
}

bool hp_worker_next_owned(struct hp_worker *worker, size_t count, size_t *item)
{
    *item = worker->pool->items_taken++ * hp_transport()->count + hp_transport()->index;
    return *item < count;
}

unsigned hp_worker_thread(void)
{
    return current_worker;
}

static void *run_task(void *argument)
{
    struct hp_background_task *task = argument;
    task->work(task->context);
    return NULL;
}

void hp_background_task_start(struct hp_background_task *task, unsigned wanted,
                              void (*work)(void *context), void *context)
{
    *task = (struct hp_background_task){.work = work, .context = context};
    task->is_running = hp_pool_size(wanted, SIZE_MAX / 2) > 1 &&
                       pthread_create(&task->thread, NULL, run_task, task) == 0;
    if (!task->is_running)
        work(context);
}

void hp_background_task_wait(struct hp_background_task *task)
{
    if (task->is_running)
        pthread_join(task->thread, NULL);
    task->is_running = false;
}
