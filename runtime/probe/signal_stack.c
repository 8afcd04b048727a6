#include "runtime/probe/signal_stack.h"

#include "runtime/base/memory.h"
#include "runtime/probe/lane.h"
#include "runtime/probe/signals.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    AUXILIARY_FRAME_BYTES = 51, /* AT_MINSIGSTKSZ: the size of the kernel's signal frame */
    MIN_FRAME_BYTES = 8192,     /* also where the kernel does not say */
    HANDLER_BYTES = 4096,       /* that hprof's handlers use before they switch stacks */
    ROOMY_STACK_BYTES = 32 * 1024,
    RED_ZONE_BYTES = 128, /* below the stack pointer, which a function may use */
};

static const stack_t no_stack = {.ss_flags = SS_DISABLE};

static int kernel_sigaltstack(const stack_t *stack, stack_t *old)
{
    return (int)syscall(SYS_sigaltstack, stack, old);
}

static bool takes_samples(const stack_t *stack)
{
    size_t frame = HP_MAX(getauxval(AUXILIARY_FRAME_BYTES), MIN_FRAME_BYTES);
    return !(stack->ss_flags & SS_DISABLE) && stack->ss_size >= frame + HANDLER_BYTES;
}

static void replace_if_needed(struct hp_thread *thread)
{
    stack_t own, lent = {.ss_sp = thread->signal_stack.lent, .ss_size = HP_SIGNAL_STACK_BYTES};
    if (!thread->signal_stack.holds_frame && kernel_sigaltstack(NULL, &own) == 0 &&
        own.ss_sp != lent.ss_sp && !takes_samples(&own) && kernel_sigaltstack(&lent, NULL) == 0)
        thread->signal_stack.replaced = own;
}

void hp_signal_stack_lend(struct hp_thread *thread)
{
    /* A forked child keeps its parent's, which it may be running on. */
    if (!thread->signal_stack.lent)
        thread->signal_stack.lent = thread->lane->signal_stack;
    replace_if_needed(thread);
}

bool hp_signal_stack_take_back(struct hp_thread *thread)
{
    stack_t current;
    if (kernel_sigaltstack(NULL, &current) != 0 ||
        (current.ss_sp == thread->signal_stack.lent &&
         kernel_sigaltstack(&thread->signal_stack.replaced, NULL) != 0))
        return false;
    thread->signal_stack = (struct hp_signal_stack){0};
    return true;
}

HP_EXPORT int sigaltstack(const stack_t *stack, stack_t *old)
{
    struct hp_thread *thread = &hp_self;
    if (!thread->signal_stack.lent)
        return HP_NEXT(sigaltstack)(stack, old);
    uint64_t mask = hp_signals_mask(SIG_BLOCK, HP_SIGNAL_BIT(HP_SAMPLE_SIGNAL));
    int status = HP_NEXT(sigaltstack)(stack, old);
    if (status == 0 && old && old->ss_sp == thread->signal_stack.lent) {
        int in_use = old->ss_flags & SS_ONSTACK;
        *old = thread->signal_stack.replaced;
        old->ss_flags |= old->ss_flags & SS_DISABLE ? 0 : in_use;
    }
    if (status == 0 && stack && hp_probe_owns_process())
        replace_if_needed(thread);
    hp_signals_mask(SIG_SETMASK, mask);
    return status;
}

struct delivery {
    void (*handler)(int, siginfo_t *, void *); /* which may take only the first */
    int number;
    siginfo_t *info;
    void *context;
    uint64_t mask;
};

static void call_handler(const struct delivery *delivery)
{
    hp_signals_mask(SIG_SETMASK, delivery->mask);
    delivery->handler(delivery->number, delivery->info, delivery->context);
}

/* The kernel's frame stays on the lent stack, where a further signal would overwrite it. So that
 * stack is off until the return from the handler, which turns it on again. If the handler jumps
 * away instead, it stays off: the jump may be to a coroutine that comes back. */
static void call_handler_off_lent_stack(void *delivery)
{
    struct hp_signal_stack *stack = &hp_self.signal_stack;
    kernel_sigaltstack(&no_stack, NULL);
    stack->holds_frame = true;
    call_handler(delivery);
    hp_signals_mask(SIG_SETMASK, UINT64_MAX);
    stack->holds_frame = false;
}

static bool is_within(const void *address, const void *low, size_t size)
{
    return (uintptr_t)address - (uintptr_t)low < size;
}

void hp_signal_deliver(const struct sigaction *action, int number, siginfo_t *info, void *context)
{
    const struct hp_thread *thread = &hp_self;
    const ucontext_t *interrupted = context;
    struct delivery delivery = {
        .handler = action->sa_sigaction,
        .number = number,
        .info = info,
        .context = context,
        .mask = *(const hp_word *)&interrupted->uc_sigmask | *(const hp_word *)&action->sa_mask |
                (action->sa_flags & SA_NODEFER ? 0 : HP_SIGNAL_BIT(number)),
    };
    const stack_t *alternate = &interrupted->uc_stack;
    bool on_alternate = is_within(&delivery, alternate->ss_sp, alternate->ss_size);
    bool on_lent = on_alternate && alternate->ss_sp == thread->signal_stack.lent;
    bool expects_alternate =
        (action->sa_flags & SA_ONSTACK) && !(thread->signal_stack.replaced.ss_flags & SS_DISABLE);
    uintptr_t sp = hp_arch_interrupted(interrupted).sp;
    /* A coroutine's stack may be tiny, and Go's handlers must not run on one. */
    if (on_lent && !expects_alternate && hp_thread_owns_address(thread, sp)) {
        hp_call_on_stack(&delivery, call_handler_off_lent_stack,
                         (void *)((sp - RED_ZONE_BYTES) & ~(uintptr_t)15));
        return;
    }
    /* The program chose the size of its stack for one handler, not for a sample on top of it. */
    if (on_alternate && alternate->ss_size < ROOMY_STACK_BYTES)
        delivery.mask |= HP_SIGNAL_BIT(HP_SAMPLE_SIGNAL);
    call_handler(&delivery);
}
