/* Detects a loop that is paced by the clock and meets every tick of the kernel at the same place.
 *
 * The samples cannot show that: they look like those of a program with one hot function. Nor can a
 * second timer look between the ticks, since its signal could interrupt a sleep. But such a loop
 * has to read the clock, and so the wrappers of those functions can look.
 *
 * Each tick is paired with a random instant since the tick before. The thread's next reading of
 * the clock tells three things about an instant:
 *
 * - the call stack of that reading;
 * - how long after the instant it came, in quarters of a tick; and
 * - how long it came after the reading before.
 *
 * If the code is independent of the tick, neither instant of a pair is more likely than the other
 * to show some feature, such as a certain stack. That is McNemar's test: where only one shows it,
 * the feature gets a vote, +1 for the tick and -1 for the random instant. Of n fair votes the sum
 * stays within a few times the root of n. Votes fade with the thread's CPU time.
 *
 *     loop        |a.....|b.....|a.....|b.....|a.....|b.....|
 *     tick           T             T             T
 *     random       R       R                  R
 *     vote for a     0             +1            0
 *
 * Both instants are fixed in advance on the wall clock, so sleeps and system calls treat them
 * alike. Preemption does not, as it comes on a tick. So after one only stacks count, and
 * the ticks that passed meanwhile get no pair. */
#include "runtime/collectors/sample/pacing.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/probe/signals.h"
#include "runtime/probe/stack.h"
#include "runtime/probe/thread_buffer.h"
#include "runtime/probe/versions.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
    /* A vote fades to 1/e in this many ticks of CPU time. */
    MEMORY_TICKS = 512,
    /* A feature shows a lock step if the square of its sum is this many times its votes, which is
     * 4.5 standard deviations or more; if the sum is this part of its votes; and if it is this part
     * of all ticks. That last is about the share of the time that samples would misplace. */
    MIN_SQUARED_DEVIATIONS = 20,
    MIN_PART_OF_VOTES = 4,
    MIN_PART_OF_TICKS = 10,
    MAX_SILENT_TICKS = 24, /* without a vote that agrees; then the loop has ended */
    CONTENDED_TICKS = 4,   /* after a preemption */

    /* A tick's instant lies this far behind its signal, so that looking does not delay that. */
    AFTER_SIGNAL_NS = 40000,
    /* Signals within this of each other, modulo a tick, tell when the ticks come. */
    SAME_PHASE_NS = 50000,
    PHASE_CONFIRMATIONS = 3,
    /* Lengths differ if they do by a random margin in this range. It covers the tick's interrupt,
     * which lengthens only one of the two. */
    MIN_MARGIN_NS = 50000,
    MAX_MARGIN_NS = 450000,

    STACKS = 6,
    DELAYS = 4,
    ONE = 1 << 12, /* a vote. Floating point could raise the program's exceptions. */
    MAX_VOTES = 1 << 30,
};

struct feature {
    int32_t sum, votes;
    int32_t silent_ticks; /* times ONE */
    uint32_t stack;       /* a hash, for the features that are stacks */
    bool is_in_step;
};

/* The features that are not stacks follow those that are. */
enum {
    FIRST_DELAY = STACKS,
    LONGER = FIRST_DELAY + DELAYS,
    FEATURES
};

struct instant {
    int64_t ns;
    /* Of the next reading. The length is -1 until then. */
    int64_t length_ns;
    uint32_t stack, delay;
};

static __thread struct pacing {
    int64_t tick_ns; /* 0 while the thread is not watched */
    uint64_t last_reading_ticks, due_ticks;
    struct instant tick, random;
    long preemptions;
    int64_t contended_until_ns;
    int32_t phase_ns, candidate_phase_ns, confirmations;
    int32_t ticks; /* of CPU time, times ONE; they fade like votes */
    struct feature features[FEATURES];
} own __attribute__((tls_model("initial-exec")));

/* ---- Votes ---------------------------------------------------------------------------------- */

static void vote(struct feature *feature, int sign)
{
    if (feature->votes >= MAX_VOTES)
        return;
    feature->sum += sign * ONE;
    feature->votes += ONE;
    if ((feature->sum > 0) == (sign > 0))
        feature->silent_ticks = 0;
}

/* The stacks that ticks meet most stay in the table. */
static void vote_on_stacks(void)
{
    struct feature *at_tick = NULL, *weakest = own.features;
    for (struct feature *feature = own.features; feature < own.features + STACKS; feature++) {
        if (feature->stack == own.random.stack)
            vote(feature, -1);
        if (feature->stack == own.tick.stack)
            at_tick = feature;
        if (feature->sum < weakest->sum)
            weakest = feature;
    }
    if (!at_tick) {
        at_tick = weakest;
        *at_tick = (struct feature){.stack = own.tick.stack};
    }
    vote(at_tick, +1);
}

static void vote_on_times(void)
{
    if (own.tick.delay != own.random.delay) {
        if (own.tick.delay < DELAYS)
            vote(&own.features[FIRST_DELAY + own.tick.delay], +1);
        if (own.random.delay < DELAYS)
            vote(&own.features[FIRST_DELAY + own.random.delay], -1);
    }
    uint64_t random = hp_hash_mix((uint64_t)own.random.ns, own.last_reading_ticks);
    int64_t margin_ns = MIN_MARGIN_NS + (int64_t)(random % (MAX_MARGIN_NS - MIN_MARGIN_NS));
    int64_t longer_ns = own.tick.length_ns - own.random.length_ns;
    if (llabs(longer_ns) > margin_ns)
        vote(&own.features[LONGER], longer_ns > 0 ? +1 : -1);
}

static bool shows_lock_step(const struct feature *feature)
{
    /* A lock step that has been found ends only at half the evidence. */
    int64_t sum = (int64_t)abs(feature->sum) * (feature->is_in_step ? 2 : 1);
    return feature->silent_ticks < MAX_SILENT_TICKS * ONE &&
           sum * sum > (int64_t)MIN_SQUARED_DEVIATIONS * ONE * HP_MAX(feature->votes, ONE) &&
           sum * MIN_PART_OF_VOTES > feature->votes && sum * MIN_PART_OF_TICKS > own.ticks;
}

static void fade(int32_t *count, int64_t ticks)
{
    *count -= (int32_t)(*count * ticks / ((int64_t)MEMORY_TICKS * ONE + ticks));
}

/* ---- Pairs of instants ---------------------------------------------------------------------- */

/* Begins the pair of the first tick after `ns`. */
static void begin_pair(int64_t ns)
{
    int64_t tick_ns = ns + own.tick_ns - (ns + own.tick_ns - own.phase_ns) % own.tick_ns;
    uint64_t random = hp_hash_mix((uint64_t)tick_ns, (uintptr_t)&own);
    int64_t before_ns = (int64_t)(random % (uint64_t)own.tick_ns);
    own.tick = (struct instant){.ns = tick_ns + AFTER_SIGNAL_NS, .length_ns = -1};
    own.random = (struct instant){.ns = own.tick.ns - before_ns, .length_ns = -1};
}

/* Returns whether the instant has had its reading, which may be this one. */
static bool observe(struct instant *instant, struct instant reading)
{
    if (instant->length_ns < 0 && instant->ns <= reading.ns) {
        instant->length_ns = reading.length_ns;
        instant->stack = reading.stack;
        instant->delay =
            (uint32_t)HP_MIN((reading.ns - instant->ns) * DELAYS / own.tick_ns, DELAYS);
    }
    return instant->length_ns >= 0;
}

static bool observe_pair(struct instant reading)
{
    bool has_tick = observe(&own.tick, reading), has_random = observe(&own.random, reading);
    return has_tick && has_random;
}

static void schedule_next_look(int64_t now_ns, uint64_t now_ticks)
{
    int64_t next_ns = HP_MIN(own.tick.length_ns < 0 ? own.tick.ns : INT64_MAX,
                             own.random.length_ns < 0 ? own.random.ns : INT64_MAX);
    own.due_ticks = now_ticks + hp_ticks_from_ns(&hp_setup.clock, HP_MAX(next_ns - now_ns, 0));
}

/* Returns whether there was one since the last look. */
static bool note_preemptions(int64_t now_ns)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    if (usage.ru_nivcsw == own.preemptions)
        return false;
    own.contended_until_ns = now_ns + CONTENDED_TICKS * own.tick_ns;
    own.preemptions = usage.ru_nivcsw;
    return true;
}

static uint32_t hash_stack(struct hp_registers registers)
{
    const struct hp_captured_stack *stack = &hp_self.buffer->stack;
    hp_stack_capture(&hp_self, registers);
    return (uint32_t)hp_hash_bytes(stack->frames, stack->frame_count * sizeof *stack->frames);
}

static void look(void *registers)
{
    uint64_t now_ticks = hp_now(), length = now_ticks - HP_MIN(own.last_reading_ticks, now_ticks);
    struct instant reading = {.ns = hp_clock_ns(CLOCK_MONOTONIC),
                              .length_ns = hp_ticks_to_ns(&hp_setup.clock, length)};
    reading.stack = hash_stack(*(struct hp_registers *)registers);
    /* Without preemption, the instants of the pairs before this are alike in every feature. */
    int64_t resume_ns =
        note_preemptions(reading.ns) ? reading.ns + own.tick_ns / 4 : reading.ns - 2 * own.tick_ns;
    while (observe_pair(reading)) {
        if (own.tick.stack != own.random.stack)
            vote_on_stacks();
        if (reading.ns >= own.contended_until_ns)
            vote_on_times();
        begin_pair(HP_MAX(own.tick.ns, resume_ns));
    }
    schedule_next_look(reading.ns, now_ticks);
}

/* ---- The wrappers --------------------------------------------------------------------------- */

/* Signals wait, so that a sample is not dropped and no handler runs on the work stack. */
static __attribute__((noinline)) void look_from_program(struct hp_thread *thread)
{
    int saved_errno = errno;
    uint64_t mask = hp_signals_mask(SIG_BLOCK, HP_HELD_SIGNALS | HP_SIGNAL_BIT(HP_SAMPLE_SIGNAL));
    if (own.tick_ns && thread->buffer && hp_recording) {
        struct hp_registers registers = hp_arch_here();
        hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
        hp_call_on_work_stack(thread->buffer, look, &registers);
        hp_thread_set_busy(thread, 0);
    } else {
        hp_pacing_stop();
    }
    hp_signals_mask(SIG_SETMASK, mask);
    errno = saved_errno;
}

/* hprof's own clock can lead here if that is CLOCK_MONOTONIC, so `is_noting` ends the recursion. */
static __attribute__((noinline)) void note_reading(void)
{
    static __thread volatile bool is_noting __attribute__((tls_model("initial-exec")));
    struct hp_thread *thread = &hp_self;
    if (thread->busy || thread->in_handler || is_noting)
        return;
    is_noting = true;
    uint64_t now = hp_now();
    if (now >= own.due_ticks) {
        look_from_program(thread);
        now = hp_now();
    }
    own.last_reading_ticks = now;
    is_noting = false;
}

/* MPI_Wtime, omp_get_wtime and the clocks of C++, Fortran and Python all end in one of these. */
#define READS_CLOCK(type, name, parameters, arguments)                                             \
    HP_VERSIONED(HP_GLIBC_VERSIONS, type, name, parameters)                                        \
    {                                                                                              \
        static void *_Atomic next;                                                                 \
        if (HP_UNLIKELY(own.tick_ns))                                                              \
            note_reading();                                                                        \
        __typeof__(&hp_wrap_##name) real = hp_probe_next(&next, #name, HP_ANY_GLIBC);              \
        return real arguments;                                                                     \
    }

/* clang-format off */
READS_CLOCK(int, clock_gettime, (clockid_t clock, void *time), (clock, time))
READS_CLOCK(int, gettimeofday, (void *time, void *zone), (time, zone))
READS_CLOCK(int, timespec_get, (void *time, int base), (time, base))
READS_CLOCK(clock_t, clock, (void), ())
/* clang-format on */

/* ---- The interface -------------------------------------------------------------------------- */

void hp_pacing_watch(int64_t tick_ns)
{
    if (own.tick_ns || tick_ns <= 0)
        return;
    int64_t now_ns = hp_clock_ns(CLOCK_MONOTONIC);
    own.last_reading_ticks = hp_now();
    own.tick_ns = tick_ns;
    begin_pair(now_ns + tick_ns);
    schedule_next_look(now_ns, own.last_reading_ticks);
}

void hp_pacing_stop(void)
{
    if (own.tick_ns)
        own = (struct pacing){0};
}

/* A signal can be held up by a system call or by preemption, so it takes several that agree. */
bool hp_pacing_note_tick(void)
{
    if (!own.tick_ns)
        return false;
    int32_t phase_ns = (int32_t)(hp_clock_ns(CLOCK_MONOTONIC) % own.tick_ns);
    int64_t apart_ns = abs(phase_ns - own.candidate_phase_ns);
    bool agrees = HP_MIN(apart_ns, own.tick_ns - apart_ns) < SAME_PHASE_NS;
    if (agrees) {
        own.confirmations = HP_MIN(own.confirmations + 1, PHASE_CONFIRMATIONS);
    } else if (--own.confirmations <= 0) {
        own.candidate_phase_ns = phase_ns;
        own.confirmations = 1;
    }
    if (own.confirmations == PHASE_CONFIRMATIONS)
        own.phase_ns = own.candidate_phase_ns;
    return agrees;
}

bool hp_pacing_advance(int64_t cpu_ns)
{
    if (!own.tick_ns)
        return false;
    int64_t ticks = HP_MIN(HP_MAX(cpu_ns, 0), MEMORY_TICKS * own.tick_ns) * ONE / own.tick_ns;
    own.ticks += (int32_t)ticks;
    fade(&own.ticks, ticks);
    bool is_in_step = false;
    for (struct feature *feature = own.features; feature < own.features + FEATURES; feature++) {
        fade(&feature->sum, ticks);
        fade(&feature->votes, ticks);
        feature->silent_ticks =
            (int32_t)HP_MIN(feature->silent_ticks + ticks, (int64_t)MAX_SILENT_TICKS * ONE);
        feature->is_in_step = shows_lock_step(feature);
        is_in_step |= feature->is_in_step;
    }
    return is_in_step;
}

void hp_pacing_skip_since(uint64_t begin_ticks)
{
    if (own.tick_ns)
        own.last_reading_ticks += hp_now() - begin_ticks;
}
