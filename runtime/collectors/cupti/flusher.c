#include "runtime/collectors/cupti/flusher.h"

#include "runtime/collectors/cupti/activity.h"
#include "runtime/collectors/cupti/collector.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PERIOD_MS = 500,
    PATIENCE_MS = 5000,
};

/* Requests are numbered, and one flush answers all that came before it. These are futexes because
 * a condition variable needs a lock and is a cancellation point. */
static _Atomic uint32_t requested, answered;
static atomic_bool forcing, stopping, stopped;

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
    while (!stopped) {
        await_change(&requested, answered, PERIOD_MS * HP_MILLISECOND);
        uint32_t request = requested;
        bool last = stopping;
        hp_activity_flush(atomic_exchange(&forcing, false) || last);
        stopped = last;
        answered = last ? requested : request;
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
    int error = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        pthread_detach(thread);
    return error;
}

static bool request_flush(void)
{
    uint32_t request = ++requested;
    wake(&requested);
    int64_t deadline = hp_clock_ns(CLOCK_MONOTONIC) + PATIENCE_MS * HP_MILLISECOND;
    for (uint32_t seen = answered; !stopped && (int32_t)(seen - request) < 0; seen = answered) {
        int64_t left = deadline - hp_clock_ns(CLOCK_MONOTONIC);
        if (left <= 0)
            return false;
        await_change(&answered, seen, left);
    }
    return true;
}

void hp_flusher_flush(bool forced)
{
    if (forced)
        forcing = true;
    if (!stopping)
        request_flush();
}

bool hp_flusher_stop(void)
{
    stopping = true;
    return request_flush();
}
