#include "merge/parallel/barrier.h"

#include "runtime/base/clock.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    AWAKE_NS = 200 * 1000
};

void hp_barrier_turn(struct hp_barrier *turnstile)
{
    turnstile->turns++;
    if (turnstile->sleepers)
        syscall(SYS_futex, &turnstile->turns, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void hp_barrier_sleep_until(struct hp_barrier *turnstile, uint32_t turns)
{
    for (uint32_t seen; (seen = turnstile->turns) != turns;) {
        turnstile->sleepers++;
        syscall(SYS_futex, &turnstile->turns, FUTEX_WAIT_PRIVATE, seen, NULL);
        turnstile->sleepers--;
    }
}

/* Yielding leaves a shared core to whoever has work. */
void hp_barrier_await(struct hp_barrier *turnstile, uint32_t turns)
{
    int64_t end = hp_clock_ns(CLOCK_MONOTONIC) + AWAKE_NS;
    while (turnstile->turns != turns && hp_clock_ns(CLOCK_MONOTONIC) < end)
        sched_yield();
    hp_barrier_sleep_until(turnstile, turns);
}
