#include "merge/parallel/background_task.h"

#include "merge/parallel/barrier.h"
#include "runtime/base/memory.h"

#include <pthread.h>
#include <stdlib.h>

struct hp_background_task {
    void (*run)(void *context); /* NULL tells the thread to end */
    void *context;
    bool has_thread;
    pthread_t thread;
    uint32_t runs; /* that were asked for */
    struct hp_barrier asked, done;
};

static void *serve(void *argument)
{
    struct hp_background_task *errand = argument;
    for (uint32_t runs = 1;; runs++) {
        hp_barrier_sleep_until(&errand->asked, runs);
        if (!errand->run)
            return NULL;
        errand->run(errand->context);
        hp_barrier_turn(&errand->done);
    }
}

struct hp_background_task *hp_background_task_create(const struct hp_worker *worker,
                                                     void (*run)(void *context), void *context)
{
    struct hp_background_task *errand = hp_alloc(1, sizeof *errand);
    errand->run = run;
    errand->context = context;
    errand->has_thread =
        worker->count > 1 && pthread_create(&errand->thread, NULL, serve, errand) == 0;
    return errand;
}

void hp_background_task_start(struct hp_background_task *errand)
{
    if (!errand->has_thread) {
        errand->run(errand->context);
        return;
    }
    errand->runs++;
    hp_barrier_turn(&errand->asked);
}

void hp_background_task_wait(struct hp_background_task *errand)
{
    if (errand)
        hp_barrier_await(&errand->done, errand->runs);
}

void hp_background_task_destroy(struct hp_background_task *errand)
{
    hp_background_task_wait(errand);
    if (errand && errand->has_thread) {
        errand->run = NULL;
        hp_barrier_turn(&errand->asked);
        pthread_join(errand->thread, NULL);
    }
    free(errand);
}
