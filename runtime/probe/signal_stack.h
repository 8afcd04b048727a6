/* The alternate signal stack that hprof lends each thread; see signal_stack.c. */
#ifndef HP_PROBE_SIGNAL_STACK_H
#define HP_PROBE_SIGNAL_STACK_H

#include "runtime/base/arch_signal.h"
#include "runtime/probe/probe.h"

void hp_signal_stack_lend(struct hp_thread *thread);

/* False while a handler is running on it. */
bool hp_signal_stack_take_back(struct hp_thread *thread);

/* From now on, handlers stay on the lent stack where the kernel has put them. Go's runtime finds
 * that stack by a raw system call, and its goroutines' stacks are too small for a handler. */
void hp_signal_stack_share(void);

/* For a handler of hprof's that began with the stack pointer `sp`: moves the kernel's frame to the
 * stack on which the program's `action` would have run, and returns how to go on there. */
struct hp_signal_jump hp_signal_stack_leave(const struct sigaction *action, siginfo_t *info,
                                            ucontext_t *context, char *sp);

/* From a sample's handler: lends the stack again, if a jump out of a handler has left the
 * program's in its place. */
void hp_signal_stack_restore(ucontext_t *context);

#endif
