/* Shares signals with the program, which sees and sets its handlers as if hprof were not there. */
#ifndef HP_PROBE_SIGNALS_H
#define HP_PROBE_SIGNALS_H

#include "runtime/probe/probe.h"

#define HP_SIGNAL_BIT(number) ((uint64_t)1 << ((number)-1))

/* What waits while hprof's own code runs. The kernel kills a thread that faults with the fault's
 * signal blocked, so those are left out. */
#define HP_HELD_SIGNALS                                                                            \
    (~(HP_SIGNAL_BIT(HP_SAMPLE_SIGNAL) | HP_SIGNAL_BIT(SIGSEGV) | HP_SIGNAL_BIT(SIGBUS) |          \
       HP_SIGNAL_BIT(SIGSYS) | HP_SIGNAL_BIT(SIGTRAP)))

/* Changes the thread's real mask, and returns the old one. Safe in a signal handler. */
uint64_t hp_signals_mask(int how, uint64_t signals);

/* The program has blocked HP_SAMPLE_SIGNAL on this thread, and is shown a mask that says so, while
 * the kernel still delivers it. A new thread inherits this, like the rest of the mask. */
extern __thread bool hp_sample_seems_blocked __attribute__((tls_model("initial-exec")));

/* The program has really blocked it on this thread since the sampler last cleared this. */
extern __thread bool hp_sample_was_blocked __attribute__((tls_model("initial-exec")));

/* Watches the signals that would kill the process, to record which did, and where. */
void hp_signals_start(void);

/* Waits while another thread is recording a fatal signal. Without hprof that would have ended the
 * process already, so an exit must not overtake it. */
void hp_signals_yield_to_fatal(int timeout_ms);

/* Takes HP_SAMPLE_SIGNAL. `handler` returns false for a signal that is not its own, which then goes
 * to the program's handler. */
void hp_signals_claim_sample(bool (*handler)(const siginfo_t *info, void *context));

/* Threads often start with every signal blocked. */
void hp_signals_unblock_sample(void);

#endif
