/* Samples never touch a stack of the program's, and its handlers never run on hprof's.
 *
 * The kernel's frame for a sample takes up to 12 KiB, which can overflow a small stack. And an
 * alternate stack that the program has set may be too small as well, or freed since. So the kernel
 * is given a stack of hprof's, the lent one, and sigaltstack shows the program what it has set.
 *
 * The program's handlers with SA_ONSTACK then arrive on the lent stack too. Each is entered through
 * a handler of hprof's, which copies the kernel's frame to where the kernel would have built it:
 * the program's alternate stack, or else below the interrupted code. The handler runs there and
 * returns to the kernel through the copy. It may use any room, jump away or switch coroutines,
 * since nothing of it remains on the lent stack.
 *
 * While a handler runs on the program's alternate stack, the kernel has that one, because glibc's
 * fortified longjmp asks for it directly. The return from the handler brings the lent one back. */
#include "runtime/probe/signal_stack.h"

#include "runtime/base/memory.h"
#include "runtime/probe/signals.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#define AUTODISARM (1U << 31) /* SS_AUTODISARM, which is only in the kernel's headers */

enum {
    AUXILIARY_FRAME_BYTES = 51, /* AT_MINSIGSTKSZ: the size of the kernel's signal frame */
    MIN_FRAME_BYTES = 8192,     /* also where the kernel does not say */
    HANDLER_BYTES = 4096,       /* that hprof's handlers use before they switch stacks */
    ROOMY_STACK_BYTES = 32 * 1024,
};

static atomic_bool is_shared;

static int kernel_sigaltstack(const stack_t *stack, stack_t *old)
{
    return (int)syscall(SYS_sigaltstack, stack, old);
}

static stack_t lent_stack(const struct hp_thread *thread)
{
    return (stack_t){.ss_sp = thread->signal_stack.lent, .ss_size = HP_SIGNAL_STACK_BYTES};
}

static bool holds(stack_t stack, uintptr_t address)
{
    return address - (uintptr_t)stack.ss_sp < stack.ss_size;
}

static bool has_room_for_sample(stack_t stack)
{
    size_t frame = HP_MAX(getauxval(AUXILIARY_FRAME_BYTES), MIN_FRAME_BYTES);
    return !(stack.ss_flags & SS_DISABLE) && stack.ss_size >= frame + HANDLER_BYTES;
}

/* A stack with room stays with the kernel if its owner may bypass sigaltstack below, as a sanitizer
 * that came first does, or if it disarms itself. */
static void replace(struct hp_thread *thread, bool is_from_wrapper)
{
    stack_t own, lent = lent_stack(thread);
    if (kernel_sigaltstack(NULL, &own) != 0 || own.ss_sp == lent.ss_sp)
        return;
    bool may_stay = !is_from_wrapper || is_shared || (own.ss_flags & AUTODISARM);
    if (!(may_stay && has_room_for_sample(own)) && kernel_sigaltstack(&lent, NULL) == 0)
        thread->signal_stack.replaced = own;
}

void hp_signal_stack_lend(struct hp_thread *thread)
{
    /* A forked child keeps its parent's, which it may be running on. */
    if (!thread->signal_stack.lent)
        thread->signal_stack.lent = thread->buffer->signal_stack;
    replace(thread, false);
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

void hp_signal_stack_share(void)
{
    is_shared = true;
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
    if (status == 0 && stack && hp_probe_owns_process()) {
        thread->signal_stack.is_swapped = false;
        replace(thread, true);
    }
    hp_signals_mask(SIG_SETMASK, mask);
    return status;
}

/* The program chose the size of its stack for one handler, not for a sample on top of it. */
static void keep_samples_off(stack_t stack)
{
    if (stack.ss_size < ROOMY_STACK_BYTES)
        hp_signals_mask(SIG_BLOCK, HP_SIGNAL_BIT(HP_SAMPLE_SIGNAL));
}

/* The kernel does not change the stack that a thread is running on, so this must come after the
 * move. The program's handler travels in `uc_link`, which a signal frame does not use. */
static void swap_and_handle(int number, siginfo_t *info, void *context)
{
    struct hp_signal_stack *stack = &hp_self.signal_stack;
    ucontext_t *frame = context;
    void (*handler)(int, siginfo_t *, void *) = (void *)frame->uc_link;
    frame->uc_link = NULL;
    stack->is_swapped = true;
    kernel_sigaltstack(&stack->replaced, NULL);
    handler(number, info, context);
}

struct hp_signal_jump hp_signal_stack_leave(const struct sigaction *action, siginfo_t *info,
                                            ucontext_t *context, char *sp)
{
    const struct hp_thread *thread = &hp_self;
    struct hp_signal_jump jump = {.handler = action->sa_sigaction};
    if (!hp_arch_is_kernel_frame(sp, info, context) || !holds(context->uc_stack, (uintptr_t)sp))
        return jump;
    stack_t lent = lent_stack(thread), own = thread->signal_stack.replaced;
    if (context->uc_stack.ss_sp != lent.ss_sp) {
        keep_samples_off(context->uc_stack);
        return jump;
    }
    uintptr_t interrupted = hp_arch_interrupted(context).sp;
    uintptr_t top = interrupted - HP_ARCH_RED_ZONE_BYTES;
    bool wants_own = (action->sa_flags & SA_ONSTACK) && !(own.ss_flags & SS_DISABLE);
    if (is_shared || holds(lent, interrupted) || (wants_own && !has_room_for_sample(own)))
        return jump;
    if (wants_own) {
        keep_samples_off(own);
        top = holds(own, interrupted) ? top : (uintptr_t)own.ss_sp + own.ss_size;
        context->uc_link = (void *)jump.handler;
        jump.handler = swap_and_handle;
    }
    char *frame_end = (char *)lent.ss_sp + lent.ss_size;
    jump.shift =
        (intptr_t)(top / HP_ARCH_FRAME_ALIGNMENT * HP_ARCH_FRAME_ALIGNMENT - (uintptr_t)frame_end);
    memcpy(sp + jump.shift, sp, (size_t)(frame_end - sp));
    hp_arch_shift_context((ucontext_t *)((char *)context + jump.shift), jump.shift);
    return jump;
}

void hp_signal_stack_restore(ucontext_t *context)
{
    const struct hp_thread *thread = &hp_self;
    stack_t own = thread->signal_stack.replaced;
    if (thread->signal_stack.is_swapped && context->uc_stack.ss_sp == own.ss_sp &&
        !holds(own, hp_arch_interrupted(context).sp))
        context->uc_stack = lent_stack(thread);
}
