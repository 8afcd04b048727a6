#include "merge/clocks/constraints.h"

#include "runtime/base/memory.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    BATCH_SIZE = 4096
};

struct visit {
    struct hp_spill_file *spill;
    const struct hp_constraint_visitor *visitor;
    _Atomic uint64_t next;
    pthread_mutex_t lock;
};

static void visit_batches(struct hp_worker *worker, void *context)
{
    (void)worker;
    struct visit *visit = context;
    const struct hp_constraint_visitor *visitor = visit->visitor;
    struct hp_clock_constraint *batch = hp_alloc(BATCH_SIZE, sizeof *batch);
    void *state = hp_alloc(1, visitor->state_size);
    uint64_t total = visit->spill->size / sizeof *batch;
    for (uint64_t first; (first = atomic_fetch_add(&visit->next, BATCH_SIZE)) < total;) {
        size_t count = HP_MIN(total - first, BATCH_SIZE);
        if (!hp_spill_file_read(visit->spill, first * sizeof *batch, batch, count * sizeof *batch))
            break;
        visitor->visit(visitor->context, state, batch, count);
    }
    pthread_mutex_lock(&visit->lock);
    visitor->finish(visitor->context, state);
    pthread_mutex_unlock(&visit->lock);
    free(state);
    free(batch);
}

void hp_constraints_visit(struct hp_clock_constraints *constraints,
                          const struct hp_constraint_visitor *visitor)
{
    struct visit visit = {
        .spill = &constraints->spill, .visitor = visitor, .lock = PTHREAD_MUTEX_INITIALIZER};
    int64_t batches =
        (int64_t)(constraints->spill.size / sizeof(struct hp_clock_constraint) / BATCH_SIZE);
    hp_allreduce_sum(&batches, 1);
    hp_pool_run(hp_pool_size(constraints->threads, (size_t)batches), visit_batches, &visit);
}
