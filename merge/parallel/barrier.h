/* A count that threads of one process wait for. What a thread did before it turned it is visible to
 * those that this lets through. */
#ifndef HP_MERGE_PARALLEL_BARRIER_H
#define HP_MERGE_PARALLEL_BARRIER_H

#include <stdint.h>

/* All zeros is ready for use. It must outlive the threads that use it. */
struct hp_barrier {
    _Atomic uint32_t turns, sleepers;
};

void hp_barrier_turn(struct hp_barrier *turnstile);

/* Both return once it has turned exactly that often, modulo 2^32; it must not go further meanwhile.
 * The first stays awake for a moment, since waking takes longer than most waits between rounds. */
void hp_barrier_await(struct hp_barrier *turnstile, uint32_t turns);
void hp_barrier_sleep_until(struct hp_barrier *turnstile, uint32_t turns);

#endif
