/* The alternate signal stack that hprof lends each thread, because the kernel's frame for a sample
 * can overflow a small stack. The program does not see it: sigaltstack shows what the program has
 * set, and its handlers get the room that they would have had. */
#ifndef HP_PROBE_SIGNAL_STACK_H
#define HP_PROBE_SIGNAL_STACK_H

#include "runtime/probe/probe.h"

/* A thread keeps an alternate stack of its own, unless a sample could overflow it. */
void hp_signal_stack_lend(struct hp_thread *thread);

/* False while a handler is running on it. */
bool hp_signal_stack_take_back(struct hp_thread *thread);

/* From a handler of hprof's that was installed with SA_ONSTACK and a full mask, calls the program's
 * handler with the stack and the mask that the kernel would have given it. */
void hp_signal_deliver(const struct sigaction *action, int number, siginfo_t *info, void *context);

#endif
