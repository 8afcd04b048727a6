#include "merge/clocks/flights.h"

#include "runtime/base/memory.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    BATCH = 4096
};

struct scanning {
    struct hp_spill_file *spool;
    const struct hp_flight_scan *scan;
    _Atomic uint64_t next;
    pthread_mutex_t lock;
};

static void work(struct hp_worker *worker, void *context)
{
    (void)worker;
    struct scanning *scanning = context;
    const struct hp_flight_scan *scan = scanning->scan;
    struct hp_flight *batch = hp_alloc(BATCH, sizeof *batch);
    void *state = hp_alloc(1, scan->state_size);
    uint64_t total = scanning->spool->size / sizeof *batch;
    for (uint64_t first; (first = atomic_fetch_add(&scanning->next, BATCH)) < total;) {
        size_t count = HP_MIN(total - first, BATCH);
        if (!hp_spill_file_read(scanning->spool, first * sizeof *batch, batch,
                                count * sizeof *batch))
            break;
        scan->visit(scan->context, state, batch, count);
    }
    pthread_mutex_lock(&scanning->lock);
    scan->finish(scan->context, state);
    pthread_mutex_unlock(&scanning->lock);
    free(state);
    free(batch);
}

void hp_flights_scan(struct hp_flights *flights, const struct hp_flight_scan *scan)
{
    struct scanning scanning = {&flights->spool, scan, .lock = PTHREAD_MUTEX_INITIALIZER};
    int64_t batches = (int64_t)(flights->spool.size / sizeof(struct hp_flight) / BATCH);
    hp_allreduce_sum(&batches, 1);
    hp_pool_run(hp_pool_size(flights->threads, (size_t)batches), work, &scanning);
}
