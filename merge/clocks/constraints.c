#include "merge/clocks/constraints.h"

#include "merge/parallel/transport.h"
#include "runtime/base/memory.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    SEGMENTS_PER_ITEM = 64
};

struct visit {
    struct hp_shuffle *records;
    const struct hp_constraint_visitor *visitor;
    pthread_mutex_t lock;
};

static void visit_batches(struct hp_worker *worker, void *context)
{
    struct visit *visit = context;
    const struct hp_constraint_visitor *visitor = visit->visitor;
    void *state = hp_alloc(1, visitor->state_size);
    size_t segments = visit->records->segments.count;
    for (size_t item;
         hp_worker_next(worker, segments, &item) && item * SEGMENTS_PER_ITEM < segments;) {
        struct hp_row_range share = {.first = item * SEGMENTS_PER_ITEM};
        share.count = HP_MIN(segments - share.first, SEGMENTS_PER_ITEM);
        struct hp_shuffle_reader reader;
        hp_shuffle_reader_init(&reader, visit->records, share, HP_FORWARD);
        while (hp_shuffle_unpack_next(&reader))
            visitor->visit(visitor->context, state, (const void *)reader.next, reader.left);
        hp_shuffle_reader_deinit(&reader);
    }
    pthread_mutex_lock(&visit->lock);
    visitor->finish(visitor->context, state);
    pthread_mutex_unlock(&visit->lock);
    free(state);
}

void hp_constraints_visit(struct hp_clock_constraints *constraints,
                          const struct hp_constraint_visitor *visitor)
{
    struct visit visit = {
        .records = &constraints->records, .visitor = visitor, .lock = PTHREAD_MUTEX_INITIALIZER};
    size_t items = constraints->records.segments.count / SEGMENTS_PER_ITEM * hp_transport()->count;
    hp_pool_run(hp_pool_size(constraints->threads, items), visit_batches, &visit);
}
