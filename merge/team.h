/* Workers that divide a run's ranks among them.
 *
 * A worker changes only the state of its own ranks, and learns about the others through the two
 * collective calls below. They are threads here; the calls are those of MPI_Alltoallv and
 * MPI_Allreduce, so that processes could stand in for them. */
#ifndef HP_MERGE_TEAM_H
#define HP_MERGE_TEAM_H

#include <stddef.h>
#include <stdint.h>

struct hp_worker {
    unsigned index, count;
    struct hp_team *team;
};

/* `wanted`, or if that is 0 as many as suit this machine; but no more than there are ranks. */
unsigned hp_team_size(unsigned wanted, size_t ranks);

/* Runs `work` on up to `count` workers and waits for them. Worker 0 is the calling thread. */
void hp_team_run(unsigned count, void (*work)(struct hp_worker *worker, void *context),
                 void *context);

static inline unsigned hp_worker_owner(const struct hp_worker *worker, uint32_t item)
{
    return item % worker->count;
}

/* Queues a copy of a record for worker `to`, who may be the caller. */
void hp_worker_post(struct hp_worker *worker, unsigned to, const void *record, size_t size);

/* Collective. Hands `deliver` what each worker has posted to this one, in the order of posting. */
void hp_worker_exchange(struct hp_worker *worker,
                        void (*deliver)(void *context, const void *records, size_t size),
                        void *context);

enum {
    HP_TEAM_MAX_VALUES = 4
};

/* Collective. Replaces each value with its minimum over all workers. */
void hp_worker_minimum(struct hp_worker *worker, int64_t *values, size_t count);

#endif
