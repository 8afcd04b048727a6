/* hprof-run and the recorder inherit the job's `ulimit -s`, and cannot raise it: it may be a hard
 * limit, and the program must get it unchanged. Include this in the file of `main` only. */
#ifndef HP_BASE_LARGE_STACK_H
#define HP_BASE_LARGE_STACK_H

#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    HP_MIN_STACK_BYTES = 1 << 20
};

static struct hp_main_call {
    int (*function)(int argc, char **argv);
    int argc, status;
    char **argv;
} hp_main_call;

static inline void hp_main_call_make(void)
{
    hp_main_call.status = hp_main_call.function(hp_main_call.argc, hp_main_call.argv);
}

/* Calls `function`, on a stack of its own if the process's is too small. */
static inline int hp_main_on_large_stack(int (*function)(int, char **), int argc, char **argv)
{
    static ucontext_t outer, inner;
    struct rlimit limit;
    char *stack = MAP_FAILED;
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur < HP_MIN_STACK_BYTES)
        stack = mmap(NULL, HP_MIN_STACK_BYTES, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
        return function(argc, argv);
    mprotect(stack, (size_t)getpagesize(), PROT_NONE);
    hp_main_call = (struct hp_main_call){.function = function, .argc = argc, .argv = argv};
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = HP_MIN_STACK_BYTES};
    inner.uc_link = &outer;
    makecontext(&inner, hp_main_call_make, 0);
    swapcontext(&outer, &inner);
    return hp_main_call.status;
}

#endif
