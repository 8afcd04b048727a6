#include "merge/clocks/flights.h"

#include "runtime/base/memory.h"

#include <stdlib.h>

enum {
    BATCH = 4096
};

void hp_flights_scan(struct hp_spool *flights,
                     void (*visit)(void *context, const struct hp_flight *flight), void *context)
{
    struct hp_flight *batch = hp_alloc(BATCH, sizeof *batch);
    uint64_t total = flights->size / sizeof *batch;
    for (uint64_t first = 0; first < total; first += BATCH) {
        size_t count = HP_MIN(total - first, BATCH);
        if (!hp_spool_read(flights, first * sizeof *batch, batch, count * sizeof *batch))
            break;
        for (size_t i = 0; i < count; i++)
            visit(context, &batch[i]);
    }
    free(batch);
}
