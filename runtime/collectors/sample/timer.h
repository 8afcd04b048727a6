/* A POSIX timer that sends the calling thread HP_SAMPLE_SIGNAL as it uses CPU time. A timer is the
 * kernel's id + 1, or 0 for none, on which nothing has an effect. Functions may change errno, and
 * all but the first are safe in a signal handler. */
#ifndef HP_COLLECTORS_SAMPLE_TIMER_H
#define HP_COLLECTORS_SAMPLE_TIMER_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Whether this kernel may send the signal in the middle of a system call, which then ends a sleep
 * with EINTR. */
bool hp_sample_timer_interrupts_sleeps(void);

bool hp_sample_timer_has_sent(const siginfo_t *info);

int hp_sample_timer_create(int32_t tid, clockid_t clock);
/* It fires on the first of the kernel's ticks after that much time on its clock. */
void hp_sample_timer_set(int timer, int64_t first_ns, int64_t period_ns);
void hp_sample_timer_destroy(int timer);

/* In a forked child, which inherits none. */
void hp_sample_timers_forget(void);

#endif
