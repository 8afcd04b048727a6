/* Samples that are fair to a thread's CPU time, from two sources that each have a fault.
 *
 * A POSIX timer fires only on the kernel's tick. A loop that is paced by the clock meets every tick
 * at the same place, and a thread that shares its core may meet none. A perf event expires at any
 * instant, but sends no signal if that instant is in kernel mode. So:
 *
 * 1. The perf event takes the samples, and each weighs one period. Its period is drawn at random,
 *    and anew from time to time, so that no loop stays in step with it (period.h).
 * 2. An expiry that passes without a signal was in kernel mode, and one period is then "owed". The
 *    timer is set to fire just after the next expiry, and while anything is owed, on every tick.
 * 3. A tick that finds the thread in kernel mode is a sample that weighs all that is owed. Its
 *    signal comes on the way back to user mode, and so in the function that entered the kernel.
 * 4. If no such tick comes, or the thread runs in lock step with the ticks, further kernel time is
 *    recorded as <kernel>.
 *
 * With a period of 5 ms and a tick of 4 ms:
 *
 *     CPU time    0    4  5     8   10  12    15 16
 *     mode        |solve....|read, in the kernel..|solve..
 *     perf event          5 ms      owed      owed
 *     timer                                       10 ms, on the return from read
 *
 * The recorder holds the perf event, and grants a thread's request when it next wakes. Until then,
 * or if it cannot, the thread has only the timer. So has a thread that sleeps very often, for as
 * long as the ticks seem fair, since a perf event adds to the cost of each context switch. Each
 * sample then weighs the CPU time since the one before, and time that the ticks have missed, or met
 * in lock step, is recorded as <unsampled>.
 *
 * Of a thread that sleeps every few ticks, that would favour the code which the first tick after
 * some missed ones meets. Its timer therefore counts ticks, and a sample weighs those.
 *
 * A lock step shows in the number of ticks if the thread sleeps between them, and otherwise in how
 * it reads the clock (pacing.h), or in when its calls end (call_ages.h). */
#include "runtime/collectors/sample/schedule.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/base/perf_clock.h"
#include "runtime/collectors/sample/pacing.h"
#include "runtime/collectors/sample/period.h"
#include "runtime/collectors/sample/timer.h"
#include "runtime/probe/recorder_socket.h"
#include "runtime/probe/shortage.h"
#include "runtime/probe/signals.h"

#include <sys/resource.h>

/* The calling thread's CPU time as the ticks have counted it: all of it, and that in user mode. The
 * kernel encodes these clocks as in MAKE_THREAD_CPUCLOCK(0, CPUCLOCK_PROF and CPUCLOCK_VIRT). */
#define CLOCK_TICKS_IN_ANY_MODE ((clockid_t)-4)
#define CLOCK_TICKS_IN_USER_MODE ((clockid_t)-3)

enum {
    /* In a virtual machine a perf event adds up to 8 us to a switch. It is closed below the first
     * amount of CPU time between two switches, and opened again above the second. */
    CLOSE_BELOW_NS_PER_SWITCH = 100000,
    OPEN_ABOVE_NS_PER_SWITCH = 200000,
    /* For this long a new thread is sampled on every tick, so that all parts of a short one have
     * the same chance. Only then does it ask for a perf event. */
    YOUNG_THREAD_NS = 20000000,
    SWITCHES_WINDOW_NS = YOUNG_THREAD_NS,
    /* These count in `spacing_ns`. Ticks that fall at random leave a longer interval than the first
     * once in several hundred times. */
    MAX_INHERITED = 6,
    MAX_OWED_AGE = 64,     /* since the last expiry in kernel mode; then the rest is forgotten */
    LOCK_STEP_WINDOW = 48, /* of ticks, which then vary by about 13% if they fall at random */
    /* With a perf event, pacing is watched while this part of the recent ticks is in the kernel. */
    MIN_KERNEL_PART = 8,
    /* The user is warned once a lock step has taken this long, and this part of a thread's time. */
    MIN_WARNED_NS = 250000000,
    MIN_WARNED_PART = 10,
    UNFAIR_TICKS_MEMORY = 1024, /* once ticks have misled, a perf event stays for this long */
    BLOCKING_MEMORY = 64, /* once the signal was blocked, the thread does without for this long */
    /* The timer counts ticks if the thread sleeps at this interval, and then for this long. */
    MAX_SLEEP_INTERVAL = 3,
    SLEEPING_MEMORY = 64,
    SPREAD_SAMPLES = 16, /* over these it spreads the difference between ticks and CPU time */
};

static int64_t mean_period_ns, tick_ns;
static int64_t spacing_ns; /* the mean period or the tick, whichever is longer */
static bool is_fast;       /* the rate is beyond what a timer can give */
static bool uses_timers;

struct tick_counts {
    int64_t user_ns, kernel_ns;
};

static __thread struct schedule {
    struct hp_ring *ring; /* NULL while the thread is not sampled */
    int32_t tid;
    int timer;
    bool timer_counts_ticks; /* and not CPU time */
    int64_t unweighed_ns;    /* then, the CPU time less the weights so far; may be negative */
    bool wants_perf;
    int64_t next_request_ns;
    int64_t period_ns; /* of the perf event; 0 with only the timer */
    /* Until a new period has expired once: it began at most this long after `last_ns`. Else 0. */
    int64_t unknown_start_ns;
    int64_t last_ns; /* the last expiry; with only the timer, what samples have accounted for */
    int64_t owed_ns, last_owed_ns;
    int64_t young_until_ns;             /* or 0 */
    struct tick_counts ticks;           /* at the last signal */
    int64_t timer_set_ns, timer_due_ns; /* while there is a perf event */

    int64_t window_begin_ns, window_begin_ticks_ns; /* of count_excess_ticks */
    long window_begin_sleeps;
    bool has_excess_ticks, is_in_lock_step;
    struct hp_call_ages call_ages;
    int64_t last_signal_ns;
    int64_t recent_kernel_ns; /* in about the last LOCK_STEP_WINDOW ticks */
    int64_t lock_step_ns;     /* left without samples for that reason */

    int64_t switches_counted_ns;
    long sleeps, preemptions; /* then */
    int64_t unfair_ticks_until_ns, blocking_until_ns, sleeping_until_ns;
} own __attribute__((tls_model("initial-exec")));

/* Returns the ticks since it was last called. */
static struct tick_counts read_ticks(void)
{
    struct tick_counts before = own.ticks;
    own.ticks.user_ns = hp_clock_ns(CLOCK_TICKS_IN_USER_MODE);
    own.ticks.kernel_ns = hp_clock_ns(CLOCK_TICKS_IN_ANY_MODE) - own.ticks.user_ns;
    return (struct tick_counts){.user_ns = own.ticks.user_ns - before.user_ns,
                                .kernel_ns = own.ticks.kernel_ns - before.kernel_ns};
}

/* A thread that wakes in time for each tick is charged far more ticks than it has CPU time. So may
 * one be that shares its core, but that one need not sleep. */
static void count_excess_ticks(int64_t now_ns)
{
    int64_t total_ns = own.ticks.user_ns + own.ticks.kernel_ns;
    int64_t ticks_ns = total_ns - own.window_begin_ticks_ns;
    if (ticks_ns < LOCK_STEP_WINDOW * spacing_ns)
        return;
    own.has_excess_ticks = 2 * ticks_ns > 3 * (now_ns - own.window_begin_ns) &&
                           4 * (own.sleeps - own.window_begin_sleeps) * tick_ns > ticks_ns;
    own.window_begin_sleeps = own.sleeps;
    own.window_begin_ns = now_ns;
    own.window_begin_ticks_ns = total_ns;
}

/* Watching costs two more stacks a tick, so it is done only where ticks place much of the time. */
static void detect_lock_step(enum hp_sample_source source, int64_t now_ns, struct tick_counts ticks,
                             int64_t call_age_ns)
{
    int64_t cpu_ns = now_ns - own.last_signal_ns, window_ns = LOCK_STEP_WINDOW * spacing_ns;
    own.last_signal_ns = now_ns;
    own.recent_kernel_ns -=
        own.recent_kernel_ns / LOCK_STEP_WINDOW * HP_MIN(cpu_ns, window_ns) / spacing_ns;
    own.recent_kernel_ns = HP_MIN(own.recent_kernel_ns + ticks.kernel_ns, window_ns);
    if (own.timer && (!own.period_ns || own.recent_kernel_ns > window_ns / MIN_KERNEL_PART))
        hp_pacing_watch(tick_ns);
    else
        hp_pacing_stop();
    bool is_on_time = source == HP_SOURCE_TIMER && hp_pacing_note_tick(), follows_ticks = false;
    if (own.period_ns) /* the timer then fires on chosen ticks only */
        own.call_ages = (struct hp_call_ages){0};
    else
        follows_ticks =
            hp_call_ages_add(&own.call_ages, is_on_time ? call_age_ns : HP_NO_CALL_AGE, tick_ns);
    count_excess_ticks(now_ns);
    own.is_in_lock_step = hp_pacing_advance(cpu_ns) || own.has_excess_ticks || follows_ticks;
}

/* ---- Choosing the source -------------------------------------------------------------------- */

/* For how long the timer's signal has been held up, if that is clear; else 0. */
static int64_t overdue_ns(int64_t now_ns)
{
    int64_t late_ns = now_ns - own.timer_due_ns;
    return own.period_ns && late_ns > 2 * tick_ns ? late_ns : 0;
}

/* The CPU clock and the perf event's own clock differ a little, so an expiry counts as passed only
 * after this. */
static int64_t margin_ns(void)
{
    return own.period_ns / 8;
}

/* Returns whether there is a new timer, which is not set. Failing that, the old one serves. */
static bool change_timer(bool counts_ticks)
{
    if (!own.timer || counts_ticks == own.timer_counts_ticks)
        return false;
    clockid_t clock = counts_ticks ? CLOCK_TICKS_IN_ANY_MODE : CLOCK_THREAD_CPUTIME_ID;
    int timer = hp_sample_timer_create(own.tid, clock);
    if (!timer)
        return false;
    hp_sample_timer_destroy(own.timer);
    own.timer = timer;
    own.timer_counts_ticks = counts_ticks;
    own.unweighed_ns = 0;
    return true;
}

static void set_timer(int64_t now_ns)
{
    change_timer(false);
    int64_t first_ns = own.last_ns + own.unknown_start_ns + own.period_ns + margin_ns() - now_ns;
    first_ns = own.owed_ns ? 1 : HP_MAX(first_ns, 1);
    own.timer_set_ns = now_ns;
    own.timer_due_ns = now_ns + first_ns;
    hp_sample_timer_set(own.timer, first_ns, own.period_ns);
}

static void use_only_timer(int64_t now_ns)
{
    own.ring->perf_request = 0;
    own.wants_perf = false;
    own.period_ns = own.owed_ns = 0;
    own.last_ns = now_ns;
    hp_sample_timer_set(own.timer, 1, own.young_until_ns ? 1 : mean_period_ns);
}

static void request_period(int64_t now_ns)
{
    int64_t period_ns = hp_period_draw_ns(mean_period_ns, hp_hash_mix((uint64_t)own.tid, hp_now()));
    own.ring->perf_request = hp_perf_request(own.tid, period_ns);
    own.wants_perf = true;
    own.next_request_ns = now_ns + hp_period_samples(now_ns / spacing_ns) * spacing_ns;
}

/* The event's period, or 0. The ring may still hold what its last thread was granted. */
static int64_t granted_period_ns(void)
{
    uint64_t grant = own.ring->perf_grant;
    bool is_own = own.wants_perf && hp_perf_request_tid(grant) == own.tid;
    return is_own ? hp_perf_request_period_ns(grant) : 0;
}

/* Takes over a period that the recorder has set since the last signal. It may have done so at any
 * time up to the old one's expiry. */
static void follow_grant(int64_t now_ns)
{
    int64_t period_ns = granted_period_ns();
    if (!period_ns || period_ns == own.period_ns)
        return;
    if (!own.period_ns)
        own.last_ns = now_ns;
    own.unknown_start_ns = HP_MAX(own.period_ns, 1);
    own.period_ns = period_ns;
    own.young_until_ns = 0;
}

/* Counts sleeps, and the preemptions that waking another thread may have caused. Any further ones
 * show a shared core, where ticks miss threads. */
static int64_t count_switches(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    int64_t sleeps = usage.ru_nvcsw - own.sleeps, preemptions = usage.ru_nivcsw - own.preemptions;
    own.sleeps = usage.ru_nvcsw;
    own.preemptions = usage.ru_nivcsw;
    return sleeps + HP_MIN(preemptions, sleeps);
}

/* Changes between the two sources by how often the thread has slept of late. `unsampled_ns` is the
 * CPU time since the timer's last sample. */
static void choose_source(int64_t now_ns, int64_t unsampled_ns)
{
    if (!own.wants_perf && (own.is_in_lock_step || unsampled_ns > 2 * MAX_INHERITED * spacing_ns))
        own.unfair_ticks_until_ns = now_ns + UNFAIR_TICKS_MEMORY * spacing_ns;
    int64_t window_ns = now_ns - own.switches_counted_ns;
    if (window_ns < SWITCHES_WINDOW_NS || now_ns < own.blocking_until_ns)
        return;
    own.switches_counted_ns = now_ns;
    int64_t switches = count_switches();
    if (window_ns < switches * MAX_SLEEP_INTERVAL * spacing_ns &&
        window_ns > switches * OPEN_ABOVE_NS_PER_SWITCH)
        own.sleeping_until_ns = now_ns + SLEEPING_MEMORY * spacing_ns;
    bool needs_perf = !own.timer || now_ns < own.unfair_ticks_until_ns;
    if (!needs_perf && window_ns < switches * CLOSE_BELOW_NS_PER_SWITCH) {
        if (own.wants_perf)
            use_only_timer(now_ns);
    } else if (own.wants_perf ? own.period_ns && now_ns >= own.next_request_ns
                              : needs_perf || window_ns > switches * OPEN_ABOVE_NS_PER_SWITCH) {
        request_period(now_ns);
    }
}

/* Expiries that pass while the program blocks the signal would be taken for kernel time. */
static bool notice_blocking(int64_t now_ns, struct tick_counts ticks)
{
    bool came_late = overdue_ns(now_ns) && ticks.user_ns > now_ns - own.timer_set_ns - tick_ns;
    bool was_blocked = own.timer && (hp_sample_was_blocked || came_late);
    hp_sample_was_blocked = false;
    if (was_blocked)
        own.blocking_until_ns = now_ns + BLOCKING_MEMORY * spacing_ns;
    return was_blocked;
}

/* ---- With a perf event ---------------------------------------------------------------------- */

/* Owes `count` expiries, of which the last was `age_ns` ago. Returns what cannot be owed, as far as
 * it lies in the gap: anything earlier may have been in a call, which counts with its own time. */
static int64_t owe(int64_t count, int64_t age_ns, int64_t gap_ns, int64_t max_owed_ns)
{
    if (count <= 0)
        return 0;
    own.owed_ns += count * own.period_ns;
    bool has_fair_ticks = own.timer && !own.is_in_lock_step;
    int64_t excess_ns = HP_MAX(own.owed_ns - (has_fair_ticks ? max_owed_ns : 0), 0);
    own.owed_ns -= excess_ns;
    own.last_owed_ns = own.last_ns;
    int64_t in_gap = gap_ns < age_ns ? 0 : 1 + (gap_ns - age_ns) / own.period_ns;
    return HP_MIN(excess_ns, HP_MIN(in_gap, count) * own.period_ns);
}

/* Owes the expiries up to `until_ns`. The gap, and the result, are as for owe(). */
static int64_t owe_until(int64_t until_ns, int64_t now_ns, int64_t gap_ns, int64_t max_owed_ns)
{
    int64_t count = HP_MAX(until_ns - own.last_ns - own.unknown_start_ns, 0) / own.period_ns;
    if (count) { /* the old period was cut short halfway, on average */
        own.last_ns += own.unknown_start_ns / 2;
        own.owed_ns += own.unknown_start_ns / 2;
        own.unknown_start_ns = 0;
    }
    own.last_ns += count * own.period_ns;
    return owe(count, now_ns - own.last_ns, gap_ns, max_owed_ns);
}

static struct hp_sample_weights weigh_expiry(int64_t now_ns, int64_t gap_ns)
{
    int64_t elapsed_ns = now_ns - own.last_ns, stack_ns = own.period_ns;
    int64_t expiries = (elapsed_ns + own.period_ns / 2) / own.period_ns;
    if (own.unknown_start_ns) { /* the first expiry also weighs what it has cut short */
        expiries = (elapsed_ns + margin_ns()) / own.period_ns;
        if (expiries > 1)
            own.owed_ns += HP_MAX(elapsed_ns - expiries * own.period_ns, 0);
        else
            stack_ns = HP_MAX(elapsed_ns, 1);
    } else if (expiries <= 0) { /* it came late, and was taken for one in kernel mode */
        own.owed_ns -= HP_MIN(own.owed_ns, own.period_ns);
    }
    own.unknown_start_ns = 0;
    own.last_ns = now_ns;
    return (struct hp_sample_weights){
        .stack_ns = stack_ns,
        .unplaced_ns = owe(expiries - 1, own.period_ns, gap_ns, MAX_INHERITED * spacing_ns),
        .label = HP_LABEL_KERNEL};
}

/* The event began at an unknown time since the timer's last sample. */
static struct hp_sample_weights weigh_first_expiry(int64_t now_ns, int64_t gap_ns,
                                                   struct tick_counts ticks)
{
    int64_t before_ns = now_ns - own.last_ns;
    follow_grant(now_ns);
    own.unknown_start_ns = 0;
    int64_t stack_ns = HP_MIN(HP_MAX(before_ns, 1), own.period_ns + spacing_ns);
    before_ns = HP_MIN(before_ns - stack_ns, gap_ns);
    return (struct hp_sample_weights){
        .stack_ns = stack_ns,
        .unplaced_ns = before_ns > MAX_INHERITED * spacing_ns ? before_ns : 0,
        .label = ticks.kernel_ns > before_ns / 4 * 3 ? HP_LABEL_KERNEL : HP_LABEL_UNSAMPLED};
}

/* Only the sums of the ticks since the last signal are known. While anything is owed that is one
 * tick. A stay in the kernel also shows in that it holds up the signal. */
static bool last_tick_was_in_kernel(int64_t now_ns, struct tick_counts ticks)
{
    bool is_one_tick = 2 * (ticks.user_ns + ticks.kernel_ns) < 3 * tick_ns;
    return ticks.kernel_ns > (is_one_tick ? 1 : 8) * ticks.user_ns ||
           (overdue_ns(now_ns) && ticks.kernel_ns > overdue_ns(now_ns) - tick_ns);
}

static struct hp_sample_weights weigh_tick(int64_t now_ns, int64_t gap_ns, struct tick_counts ticks)
{
    bool was_in_kernel = last_tick_was_in_kernel(now_ns, ticks);
    int64_t max_owed_ns = MAX_INHERITED * spacing_ns + (was_in_kernel ? ticks.kernel_ns : 0);
    struct hp_sample_weights weights = {
        .unplaced_ns = owe_until(now_ns - margin_ns(), now_ns, gap_ns, max_owed_ns),
        .label = HP_LABEL_KERNEL};
    if (was_in_kernel) {
        weights.stack_ns = own.owed_ns;
        own.owed_ns = 0;
    }
    return weights;
}

/* ---- With only the timer -------------------------------------------------------------------- */

/* The weights still add up to the CPU time of each part of the run, if ticks are few there. */
static int64_t weigh_counted_ticks(int64_t ticks_ns, int64_t cpu_ns)
{
    int64_t weight_ns = HP_MAX(ticks_ns + own.unweighed_ns / SPREAD_SAMPLES, ticks_ns / 4);
    own.unweighed_ns += cpu_ns - weight_ns;
    return weight_ns;
}

/* Missed time in earlier gaps needs no sample: the merge finds that those gaps have none. */
static struct hp_sample_weights weigh_interval(int64_t now_ns, int64_t gap_ns,
                                               struct tick_counts ticks)
{
    int64_t interval_ns = HP_MAX(now_ns - own.last_ns, own.young_until_ns ? tick_ns : 1);
    int64_t ticks_ns = ticks.user_ns + ticks.kernel_ns, missed_ns = interval_ns - ticks_ns;
    own.last_ns = now_ns;
    if (own.young_until_ns && now_ns >= own.young_until_ns) {
        own.young_until_ns = 0;
        hp_sample_timer_set(own.timer, mean_period_ns, mean_period_ns);
    }
    if (own.is_in_lock_step) {
        own.lock_step_ns += interval_ns;
        if (own.lock_step_ns > HP_MAX(MIN_WARNED_NS, now_ns / MIN_WARNED_PART))
            hp_shortage_note(HP_SHORTAGE_FAIR_TICKS);
        return (struct hp_sample_weights){.unplaced_ns = interval_ns, .label = HP_LABEL_UNSAMPLED};
    }
    missed_ns = missed_ns > MAX_INHERITED * spacing_ns ? missed_ns - spacing_ns : 0;
    int64_t cpu_ns = interval_ns - missed_ns;
    return (struct hp_sample_weights){
        .stack_ns = own.timer_counts_ticks ? weigh_counted_ticks(ticks_ns, cpu_ns) : cpu_ns,
        .unplaced_ns = HP_MIN(missed_ns, gap_ns),
        .label = HP_LABEL_UNSAMPLED};
}

/* ---- The interface -------------------------------------------------------------------------- */

void hp_sample_schedule_start(uint32_t rate)
{
    struct timespec tick = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    mean_period_ns = HP_SECOND / rate;
    tick_ns = tick.tv_nsec;
    spacing_ns = HP_MAX(mean_period_ns, tick_ns);
    is_fast = rate > HP_TIMER_MAX_RATE;
    uses_timers = !is_fast || !hp_sample_timer_interrupts_sleeps();
}

bool hp_sample_schedule_start_thread(struct hp_ring *ring, int64_t now_ns)
{
    own = (struct schedule){.ring = ring,
                            .tid = (int32_t)syscall(SYS_gettid),
                            .young_until_ns = now_ns + YOUNG_THREAD_NS,
                            .window_begin_ns = now_ns,
                            .last_signal_ns = now_ns,
                            .switches_counted_ns = now_ns};
    read_ticks();
    own.window_begin_ticks_ns = own.ticks.user_ns + own.ticks.kernel_ns;
    own.timer = uses_timers ? hp_sample_timer_create(own.tid, CLOCK_THREAD_CPUTIME_ID) : 0;
    use_only_timer(now_ns);
    /* A thread that meets no tick gets no signal in which to ask, so the main thread asks now. */
    if (is_fast || !own.timer || own.tid == getpid())
        request_period(now_ns);
    if (is_fast)
        hp_recorder_socket_wake();
    return own.timer || !uses_timers;
}

void hp_sample_schedule_stop_thread(void)
{
    if (own.ring)
        own.ring->perf_request = 0;
    hp_sample_timer_destroy(own.timer);
    hp_pacing_stop();
    own = (struct schedule){0};
}

void hp_sample_schedule_fork_child(void)
{
    hp_sample_timers_forget();
    hp_pacing_stop();
    own = (struct schedule){0};
}

struct hp_sample_weights hp_sample_schedule_signal(enum hp_sample_source source, int64_t now_ns,
                                                   int64_t gap_ns, int64_t call_age_ns)
{
    /* An event goes on until the recorder has closed it. */
    if (!own.ring || (source == HP_SOURCE_PERF && !granted_period_ns()))
        return (struct hp_sample_weights){0};
    struct tick_counts ticks = read_ticks();
    int64_t interval_ns = now_ns - own.last_ns;
    detect_lock_step(source, now_ns, ticks, call_age_ns);
    struct hp_sample_weights weights;
    if (notice_blocking(now_ns, ticks) && own.wants_perf) {
        weights = weigh_interval(now_ns, gap_ns, ticks);
        use_only_timer(now_ns);
    } else if (source == HP_SOURCE_TIMER && !own.period_ns) {
        weights = weigh_interval(now_ns, gap_ns, ticks);
        follow_grant(now_ns);
    } else if (!own.period_ns) {
        weights = weigh_first_expiry(now_ns, gap_ns, ticks);
    } else {
        follow_grant(now_ns);
        weights = source == HP_SOURCE_PERF ? weigh_expiry(now_ns, gap_ns)
                                           : weigh_tick(now_ns, gap_ns, ticks);
    }
    if (now_ns - own.last_owed_ns > MAX_OWED_AGE * spacing_ns)
        own.owed_ns = 0;
    choose_source(now_ns, interval_ns);
    if (own.period_ns)
        set_timer(now_ns);
    else if (!own.young_until_ns && change_timer(now_ns < own.sleeping_until_ns))
        hp_sample_timer_set(own.timer, mean_period_ns, mean_period_ns);
    return weights;
}

struct hp_sample_weights hp_sample_schedule_long_call(int64_t begin_ns, int64_t now_ns,
                                                      int64_t gap_ns, int64_t deferred_ns)
{
    struct hp_sample_weights weights = {.label = HP_LABEL_KERNEL};
    if (!own.ring)
        return weights;
    if (own.period_ns) {
        follow_grant(now_ns);
        /* No later signal can tell whether an expiry lay before the call. The timer is still set
         * for that expiry, and so fires on the next tick. */
        weights.unplaced_ns =
            owe_until(begin_ns - margin_ns(), begin_ns, gap_ns, MAX_INHERITED * spacing_ns);
    } else {
        /* The next sample inherits the CPU time before the call, even if one fell in the call: the
         * tick that brings a sample also preempts, and so may be what made the call long. */
        own.last_ns = now_ns - HP_MAX(begin_ns - (own.last_ns - deferred_ns), 0);
    }
    choose_source(now_ns, now_ns - own.last_ns);
    return weights;
}
