/* signal_stacks SCENARIO [BYTES]: small stacks, alternate stacks and the handlers that use them.
 * Each scenario spends 0.1 s or more in `work`, and prints what must be as without hprof. */
#include "../common.h"

#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    GUARD_BYTES = 64 * 1024,
    FILL_BYTE = 0xa5
};

static size_t bytes;
static volatile sig_atomic_t caught;
static char *volatile handler_frame;

/* The CPU clock also runs during interrupts and a virtual machine's stalls, where a perf event
 * takes no sample. So each step counts only for as long as the quickest one took. */
static NOINLINE void *work(void *result)
{
    double quickest = 0.001;
    for (int steps = 0; steps * quickest < 0.1; steps++) {
        double begin = wall_time();
        ARITHMETIC(100000);
        double length = wall_time() - begin;
        quickest = length < quickest ? length : quickest;
    }
    return result;
}

static char *guarded_stack(size_t size)
{
    char *guard = mmap(NULL, GUARD_BYTES + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(guard + GUARD_BYTES, size, PROT_READ | PROT_WRITE) == 0);
    return guard + GUARD_BYTES;
}

static void print_alternate(const void *own)
{
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack) == 0);
    printf("own %d, size %zu, flags %d\n", stack.ss_sp == own, stack.ss_size, stack.ss_flags);
}

static char *set_alternate(void)
{
    char *own = guarded_stack(bytes);
    CHECK(sigaltstack(&(stack_t){.ss_sp = own, .ss_size = bytes}, NULL) == 0);
    return own;
}

static void handle(int number, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    sigaddset(&action.sa_mask, SIGHUP);
    CHECK(sigaction(number, &action, NULL) == 0);
}

static void own_alternate(void)
{
    print_alternate(NULL);
    char *own = set_alternate();
    print_alternate(own);
    work(NULL);
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    print_alternate(NULL);
}

static void note_frame(int number)
{
    handler_frame = __builtin_frame_address(0);
    caught = number;
}

/* Some libraries of coroutines get onto a new stack this way. */
static void handler_on_alternate(void)
{
    char *own = set_alternate();
    handle(SIGUSR1, note_frame, SA_ONSTACK);
    CHECK(raise(SIGUSR1) == 0 && handler_frame > own && handler_frame < own + bytes);
    work(NULL);
}

static void leave_on_overflow(int number)
{
    _exit(number);
}

static NOINLINE int overflow(int depth) /* NOLINT(misc-no-recursion) */
{
    volatile char frame[1024] = {1};
    return depth < 0 ? 0 : overflow(depth + 1) + frame[0];
}

static void catches_overflow(void)
{
    set_alternate();
    handle(SIGSEGV, leave_on_overflow, SA_ONSTACK);
    work(NULL);
    caught = overflow(0);
}

static void print_mask(const char *where)
{
    sigset_t mask;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
    printf("%s:", where);
    for (int number = 1; number < 32; number++)
        if (sigismember(&mask, number))
            printf(" %d", number);
    puts("");
}

static void inner_handler(int number)
{
    volatile char frame[512 * 1024];
    memset((char *)frame, number, sizeof frame);
    print_mask("inner");
}

static void outer_handler(int number)
{
    volatile char frame[512 * 1024];
    memset((char *)frame, number, sizeof frame);
    print_mask("outer");
    print_alternate(NULL);
    raise(SIGUSR2);
    work(NULL);
    CHECK(frame[0] == number && frame[sizeof frame - 1] == number);
}

/* With SA_ONSTACK but no alternate stack, handlers have all the room of the usual one. */
static void nested_handlers(void)
{
    struct sigaction seen;
    handle(SIGUSR1, outer_handler, SA_ONSTACK | SA_RESETHAND);
    handle(SIGUSR2, inner_handler, SA_ONSTACK | SA_NODEFER);
    CHECK(sigaction(SIGUSR1, NULL, &seen) == 0 && seen.sa_handler == outer_handler);
    printf("flags %x, masks %d %d\n", (unsigned)seen.sa_flags, sigismember(&seen.sa_mask, SIGHUP),
           sigismember(&seen.sa_mask, SIGINT));
    raise(SIGUSR1);
    print_mask("after");
    CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL && signal(SIGUSR2, SIG_DFL) == inner_handler);
}

static sigjmp_buf target;

static void jump(int number)
{
    siglongjmp(target, number);
}

static void jumps_out(void)
{
    handle(SIGUSR1, jump, SA_ONSTACK);
    for (caught = 0; caught < 1000; caught++)
        if (!sigsetjmp(target, 1))
            CHECK(raise(SIGUSR1) != 0);
    work(NULL);
}

static void jump_from_alternate(void)
{
    char *own = set_alternate();
    jumps_out();
    print_alternate(own);
}

static void *jump_and_fill_stack(void *result)
{
    if (!sigsetjmp(target, 1))
        raise(SIGUSR1);
    char *low;
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&low, &(size_t){0});
    volatile char *filler = __builtin_alloca((size_t)((char *)&low - low) - 1024);
    *filler = 1;
    return work(result);
}

static void small_stack_after_jump(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    handle(SIGUSR1, jump, SA_ONSTACK);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 32768);
    CHECK(pthread_create(&thread, &attributes, jump_and_fill_stack, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

/* No handler uses the alternate stack, so its memory may serve for something else. */
static void reuses_alternate(void)
{
    char *own = memset(set_alternate(), FILL_BYTE, bytes);
    work(NULL);
    for (size_t i = 0; i < bytes; i++)
        CHECK((unsigned char)own[i] == FILL_BYTE);
}

static void suspends(void)
{
    sigset_t mask;
    handle(SIGUSR2, inner_handler, SA_ONSTACK);
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    raise(SIGUSR2);
    sigemptyset(&mask);
    sigaddset(&mask, SIGTERM);
    sigsuspend(&mask);
    work(NULL);
}

static ucontext_t outer, coroutines[2];

static void switch_coroutines(int number)
{
    int from = caught;
    caught = !from;
    swapcontext(&coroutines[from], &coroutines[!from]);
    CHECK(number == SIGUSR1 && caught == from);
}

static void take_turns(void)
{
    for (volatile int turn = 0; turn < 10; turn++) {
        printf("%d: %d\n", caught, turn);
        raise(SIGUSR1);
    }
}

/* As a scheduler of user-level threads does, with handlers that stay in progress meanwhile. */
static void preempts_coroutines(void)
{
    handle(SIGUSR1, switch_coroutines, SA_ONSTACK);
    for (int i = 0; i < 2; i++) {
        getcontext(&coroutines[i]);
        coroutines[i].uc_stack = (stack_t){.ss_sp = guarded_stack(1 << 17), .ss_size = 1 << 17};
        coroutines[i].uc_link = &outer;
        makecontext(&coroutines[i], take_turns, 0);
    }
    swapcontext(&outer, &coroutines[0]);
    work(NULL);
}

/* This runs before any library's constructor, and so before hprof's. */
static void handle_early(void)
{
    handle(SIGWINCH, inner_handler, SA_ONSTACK);
}

__attribute__((section(".preinit_array"), used)) static void (*const early)(void) = handle_early;

static void early_handler(void)
{
    raise(SIGWINCH);
    work(NULL);
}

static void *do_everything(void *result)
{
    work(NULL);
    for (int i = 0; i < 2000; i++) { /* enough to fill a ring */
        int fd = open("/dev/null", O_WRONLY);
        CHECK(write(fd, "x", 1) == 1 && close(fd) == 0);
    }
    sleep_for(0.002);
    return result;
}

/* Prints how many bytes of its stack a thread has used. Build it with -z now, or the loader's
 * first binding of a function uses more than anything else. */
static void stack_use(void)
{
    size_t size = 64 * 1024, untouched = 0;
    char *stack = memset(guarded_stack(size), FILL_BYTE, size);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, size);
    CHECK(pthread_create(&thread, &attributes, do_everything, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    while ((unsigned char)stack[untouched] == FILL_BYTE)
        untouched++;
    printf("%zu\n", size - untouched);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"own_alternate", own_alternate},
        {"handler_on_alternate", handler_on_alternate},
        {"catches_overflow", catches_overflow},
        {"nested_handlers", nested_handlers},
        {"jumps_out", jumps_out},
        {"jump_from_alternate", jump_from_alternate},
        {"small_stack_after_jump", small_stack_after_jump},
        {"reuses_alternate", reuses_alternate},
        {"suspends", suspends},
        {"preempts_coroutines", preempts_coroutines},
        {"early_handler", early_handler},
        {"stack_use", stack_use},
        {0},
    };
    bytes = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    find_scenario(scenarios, argc, argv)->run();
    return 0;
}
