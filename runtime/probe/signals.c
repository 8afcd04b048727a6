#include "runtime/probe/signals.h"

#include "runtime/probe/call_statistics.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/signal_stack.h"
#include "runtime/probe/stack.h"
#include "runtime/probe/thread_buffer.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, 0};
static const int other_fatal_signals[] = {SIGABRT, SIGTRAP, SIGSYS,  SIGTERM, SIGINT,
                                          SIGHUP,  SIGQUIT, SIGPIPE, SIGALRM, SIGUSR1,
                                          SIGUSR2, SIGXCPU, SIGXFSZ, 0};

__thread bool hp_sample_seems_blocked, hp_sample_was_blocked;

static sigset_t watched;
static _Atomic pid_t dying_pid; /* which a child that is forked meanwhile does not have */
static bool (*sample_handler)(const siginfo_t *, void *);

/* What the program set, for HP_SAMPLE_SIGNAL and wherever hp_on_program_signal is installed. */
static struct sigaction program_actions[NSIG];
static struct sigaction *const program_sample_action = &program_actions[HP_SAMPLE_SIGNAL];

/* The second is in the place of each handler that the program installs with SA_ONSTACK. */
__attribute__((visibility("hidden"))) void hp_on_sample_signal(int, siginfo_t *, void *);
__attribute__((visibility("hidden"))) void hp_on_program_signal(int, siginfo_t *, void *);

/* libc's own, for hprof's handlers. The program's go to the next sigaction, which may be that of a
 * sanitizer that delays them. */
int own_sigaction(int number, const struct sigaction *action,
                  struct sigaction *old) __asm__("__sigaction");

static int real_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    return HP_NEXT(pthread_sigmask)(how, set, old);
}

uint64_t hp_signals_mask(int how, uint64_t signals)
{
    uint64_t old = 0;
    syscall(SYS_rt_sigprocmask, how, &signals, &old, sizeof signals);
    return old;
}

static void install(int number, void (*handler)(int, siginfo_t *, void *), struct sigaction *old)
{
    struct sigaction action = {.sa_sigaction = handler,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigfillset(&action.sa_mask);
    own_sigaction(number, &action, old);
}

static void record_last_stack(void *context)
{
    struct hp_thread *thread = &hp_self;
    uint64_t now = hp_cpu_time_account_gap(thread);
    hp_stack_capture(thread, hp_arch_interrupted(context));
    if (!hp_stack_define_path(thread, HP_SCRATCH_PATH, HP_FRAME_CODE, ""))
        return;
    thread->buffer->ring->call_path = HP_SCRATCH_PATH;
    thread->buffer->ring->call_object = 0;
    thread->buffer->ring->call_begin = now;
}

/* A signal from outside may land on any thread, such as a library's idle helper. */
static bool stack_shows_cause(int number, const siginfo_t *info)
{
    for (const int *fault = faults; *fault; fault++)
        if (number == *fault)
            return true;
    return number == SIGTRAP || number == SIGSYS || number == SIGPIPE ||
           (info->si_code == SI_TKILL && info->si_pid == getpid()) ||
           syscall(SYS_gettid) == getpid();
}

/* Records the signal, and then lets its default action happen. */
static void on_fatal(int number, siginfo_t *info, void *context)
{
    if (getpid() == 1 && info->si_code <= 0) /* it was sent, and process 1 is spared those */
        return;
    struct hp_thread *thread = &hp_self;
    bool reports = hp_probe_reports_end();
    if (reports)
        dying_pid = getpid();
    if (reports && thread->buffer && !thread->busy && stack_shows_cause(number, info)) {
        hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
        thread->in_handler = true;
        hp_call_on_work_stack(thread->buffer, record_last_stack, context);
    }
    hp_probe_report_end(HP_ENDING_SIGNAL, number);
    own_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(number); /* delivered on return, so a core file shows the program's own frame */
}

void hp_signals_yield_to_fatal(int timeout_ms)
{
    for (int waited_ms = 0; dying_pid == getpid() && waited_ms < timeout_ms; waited_ms += 10)
        syscall(SYS_nanosleep, &(struct timespec){0, 10 * HP_MILLISECOND}, NULL);
}

/* Puts on_fatal in the place of the default action. */
static void watch(int number)
{
    struct sigaction current;
    if (sigismember(&watched, number) == 1 && own_sigaction(number, NULL, &current) == 0 &&
        current.sa_handler == SIG_DFL)
        install(number, on_fatal, NULL);
}

static void start_watching(const int *numbers)
{
    for (; *numbers; numbers++) {
        sigaddset(&watched, *numbers);
        watch(*numbers);
    }
}

static bool is_handled(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

/* Go's runtime is known by how it handles SIGURG, with which it preempts. */
static void detect_go_runtime(int number, const struct sigaction *action)
{
    const int flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    if (number == SIGURG && (action->sa_flags & flags) == flags &&
        sigismember(&action->sa_mask, SIGTERM) && sigismember(&action->sa_mask, SIGSEGV))
        hp_signal_stack_share();
}

/* Puts hp_on_program_signal in the place of a handler with SA_ONSTACK. False for any other. */
static bool wrap(int number, struct sigaction *action)
{
    if (!is_handled(action) || !(action->sa_flags & SA_ONSTACK) ||
        action->sa_sigaction == hp_on_program_signal)
        return false;
    program_actions[number] = *action;
    action->sa_sigaction = hp_on_program_signal;
    action->sa_flags |= SA_SIGINFO;
    return true;
}

void hp_signals_start(void)
{
    /* The constructors of other libraries may have run already. */
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (own_sigaction(number, NULL, &action) != 0)
            continue;
        detect_go_runtime(number, &action);
        if (wrap(number, &action))
            own_sigaction(number, &action, NULL);
    }
    start_watching(faults);
    if (getpid() != 1) /* a container's first process does not get signals that it does not catch */
        start_watching(other_fatal_signals);
}

__attribute__((used)) static struct hp_signal_jump decide_sample(int number, siginfo_t *info,
                                                                 ucontext_t *context, char *sp)
{
    int saved_errno = errno;
    bool ours = hp_summed_call_defer_sample(sample_handler, info, context);
    errno = saved_errno;
    struct sigaction action = *program_sample_action;
    if (ours)
        hp_signal_stack_restore(context);
    if (ours || !is_handled(&action))
        return (struct hp_signal_jump){0};
    if (action.sa_flags & SA_RESETHAND)
        *program_sample_action = (struct sigaction){.sa_handler = SIG_DFL};
    uint64_t own_bit = action.sa_flags & SA_NODEFER ? 0 : HP_SIGNAL_BIT(number);
    hp_signals_mask(SIG_SETMASK,
                    *(hp_word *)&context->uc_sigmask | *(hp_word *)&action.sa_mask | own_bit);
    return hp_signal_stack_leave(&action, info, context, sp);
}

__attribute__((used)) static struct hp_signal_jump decide_program(int number, siginfo_t *info,
                                                                  ucontext_t *context, char *sp)
{
    return hp_signal_stack_leave(&program_actions[number], info, context, sp);
}

/* clang-format off */
__asm__(".globl hp_on_sample_signal\n.hidden hp_on_sample_signal\n"
        HP_ASM_FUNCTION("hp_on_sample_signal") HP_ASM_SIGNAL_ENTRY("decide_sample")
        ".globl hp_on_program_signal\n.hidden hp_on_program_signal\n"
        HP_ASM_FUNCTION("hp_on_program_signal") HP_ASM_SIGNAL_ENTRY("decide_program"));
/* clang-format on */

void hp_signals_claim_sample(bool (*handler)(const siginfo_t *, void *))
{
    struct sigaction before;
    sample_handler = handler;
    install(HP_SAMPLE_SIGNAL, hp_on_sample_signal, &before);
    if (before.sa_sigaction != hp_on_program_signal)
        *program_sample_action = before;
}

/* Returns whether it was blocked before. */
static bool mask_sample(int how)
{
    return hp_signals_mask(how, HP_SIGNAL_BIT(HP_SAMPLE_SIGNAL)) & HP_SIGNAL_BIT(HP_SAMPLE_SIGNAL);
}

void hp_signals_unblock_sample(void)
{
    if (!is_handled(program_sample_action))
        hp_sample_seems_blocked |= mask_sample(SIG_UNBLOCK);
}

/* A program may block the signal first and handle it afterwards. */
static void set_sample_action(struct sigaction action)
{
    if (is_handled(&action) && hp_sample_seems_blocked) {
        mask_sample(SIG_BLOCK);
        hp_sample_seems_blocked = false;
    }
    *program_sample_action = action;
}

static bool is_shared(int number)
{
    return number == HP_SAMPLE_SIGNAL && sample_handler && hp_probe_owns_process();
}

/* `wrapped` is the action that hp_on_program_signal stood for. */
static void hide_own_handler(struct sigaction *old, const struct sigaction *wrapped)
{
    if (old->sa_sigaction == on_fatal) {
        *old = (struct sigaction){.sa_handler = SIG_DFL};
    } else if (old->sa_sigaction == hp_on_program_signal) {
        old->sa_sigaction = wrapped->sa_sigaction;
        old->sa_flags &= wrapped->sa_flags | ~SA_SIGINFO;
    }
}

HP_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (action)
        detect_go_runtime(number, action);
    if (is_shared(number)) {
        struct sigaction before = *program_sample_action;
        if (action)
            set_sample_action(*action);
        if (old)
            *old = before;
        return 0;
    }
    if (number <= 0 || number >= NSIG)
        return HP_NEXT(sigaction)(number, action, old);
    struct sigaction before = program_actions[number], wrapped;
    if (action && hp_recording && hp_probe_owns_process()) {
        wrapped = *action;
        action = wrap(number, &wrapped) ? &wrapped : action;
    }
    int status = HP_NEXT(sigaction)(number, action, old);
    if (status == 0 && old)
        hide_own_handler(old, &before);
    if (status == 0 && action)
        watch(number);
    return status;
}

static sighandler_t set_handler(sighandler_t (*real)(int, sighandler_t), int number,
                                sighandler_t handler)
{
    if (is_shared(number)) {
        sighandler_t before = program_sample_action->sa_handler;
        set_sample_action((struct sigaction){.sa_handler = handler});
        return before;
    }
    struct sigaction old = {.sa_handler = real(number, handler)};
    if (old.sa_handler != SIG_ERR) {
        watch(number);
        hide_own_handler(&old, &program_actions[number]);
    }
    return old.sa_handler;
}

HP_EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    return set_handler(HP_NEXT(signal), number, handler);
}

/* What `signal` becomes in a program compiled as strict ISO C. */
HP_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return set_handler(HP_NEXT(__sysv_signal), number, handler);
}

/* A thread that blocks everything is still sampled, and so never finds a sample with sigwait. A
 * program that handles the signal itself may block it, at the price of its samples. */
HP_EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    if (!sample_handler)
        return real_sigmask(how, set, old);
    bool seemed_blocked = hp_sample_seems_blocked, pretends = false;
    bool decides = set && (how == SIG_SETMASK || sigismember(set, HP_SAMPLE_SIGNAL));
    sigset_t copy;
    if (decides && how != SIG_UNBLOCK && !is_handled(program_sample_action)) {
        pretends = sigismember(set, HP_SAMPLE_SIGNAL);
        copy = *set;
        sigdelset(&copy, HP_SAMPLE_SIGNAL);
        set = &copy;
    }
    int error = real_sigmask(how, set, old);
    if (!error && decides && how != SIG_UNBLOCK && sigismember(set, HP_SAMPLE_SIGNAL))
        hp_sample_was_blocked = true;
    if (!error && decides && pretends != seemed_blocked && hp_probe_owns_process())
        hp_sample_seems_blocked = pretends;
    if (!error && old && seemed_blocked)
        sigaddset(old, HP_SAMPLE_SIGNAL);
    return error;
}

HP_EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    int error = pthread_sigmask(how, set, old);
    if (error)
        errno = error;
    return error ? -1 : 0;
}
