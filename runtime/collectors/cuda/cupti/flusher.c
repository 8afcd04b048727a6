#include "runtime/collectors/cuda/cupti/flusher.h"

#include "runtime/collectors/cuda/cupti/activity.h"
#include "runtime/collectors/cuda/cupti/metrics.h"
#include "runtime/collectors/cuda/cupti/tracer.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PERIOD_MS = 500
};

/* Requests are numbered, and one flush answers all that came before it. These are futexes because
 * a condition variable needs a lock and is a cancellation point. */
static _Atomic uint32_t requested, answered;
static atomic_bool forcing, only_on_request, overdue;

static void await_change(_Atomic uint32_t *word, uint32_t seen, int64_t ns)
{
    struct timespec length = {ns / (1000 * HP_MILLISECOND), ns % (1000 * HP_MILLISECOND)};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, &length, NULL, 0);
}

static void wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void *run(void *unused)
{
    pthread_setname_np(pthread_self(), "hprof-flush");
    for (;;) {
        await_change(&requested, answered, PERIOD_MS * HP_MILLISECOND);
        uint32_t request = requested;
        if (only_on_request && request == answered)
            continue;
        hp_gpu_metrics_poll(only_on_request);
        hp_activity_flush(atomic_exchange(&forcing, false));
        overdue = false;
        answered = request;
        wake(&answered);
    }
    return unused;
}

int hp_flusher_start(void)
{
    sigset_t all, before;
    sigfillset(&all); /* the program's signals are for its own threads */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    struct hp_thread *held =
        hp_api->begin_append(); /* so that the new thread is not the program's */
    int error = pthread_create(&thread, NULL, run, NULL);
    if (held)
        hp_api->end_append(held);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        pthread_detach(thread);
    return error;
}

bool hp_flusher_flush(bool forced, int timeout_ms)
{
    if (overdue)
        return false;
    if (forced)
        forcing = true;
    uint32_t request = ++requested;
    wake(&requested);
    int64_t deadline = hp_clock_ns(CLOCK_MONOTONIC) + timeout_ms * HP_MILLISECOND;
    for (uint32_t seen = answered; (int32_t)(seen - request) < 0; seen = answered) {
        int64_t left = deadline - hp_clock_ns(CLOCK_MONOTONIC);
        if (left <= 0) {
            overdue = true;
            return false;
        }
        await_change(&answered, seen, left);
    }
    return true;
}

void hp_flusher_stop_periodic(void)
{
    only_on_request = true;
}
