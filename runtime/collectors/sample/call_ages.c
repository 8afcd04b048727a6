/* Detects a loop that reads no clock, but whose calls end in step with the kernel's tick.
 *
 * A tick's *age* is the CPU time since the thread's last call ended. Whatever the code does, it
 * passes through every younger age to reach an older one. So if it is independent of the tick, the
 * density of ages never rises, and at most 2w / (x + w) of all ticks have an age within w of x.
 *
 * Some ticks' ages become *references*, and later ticks within w of one are its *hits*. Far more
 * hits than that bound allows show a lock step, unless their ages drift: a loop whose period is
 * only close to the tick's meets it everywhere in the end.
 *
 *     loop      |wait|a.....|b.....|wait|a.....|b.....|wait|a.....|b.....|
 *     tick               T                  T                  T
 *     age            |---|              |---|              |---|
 */
#include "runtime/collectors/sample/call_ages.h"

#include "runtime/base/memory.h"

#include <stdlib.h>

enum {
    /* A signal comes at most this long after its tick, which adds to every age. */
    MAX_LATENCY_NS = 100000,
    MIN_AGE_NS = MAX_LATENCY_NS * 3 / 2,
    MAX_AGE_NS = 100000000,
    /* w is the lesser of these parts. */
    WIDTH_PART_OF_AGE = 6,
    WIDTH_PART_OF_TICK = 32,

    /* A lock step needs this many ticks and hits. Its hits beyond the bound are this many standard
     * deviations, and this part of the ticks. */
    MIN_TICKS = 40,
    MIN_HITS = 12,
    MIN_DEVIATIONS = 5,
    MIN_PART_OF_TICKS = 10,
    /* From tick to tick its age moves by at most this part of one. */
    MAX_DRIFT_PART = 8000,
    AVERAGED_HITS = 8,

    MAX_TICKS = 160,       /* then a reference is dropped or, if in step, its counts are halved */
    MAX_SILENT_TICKS = 24, /* without a hit */
    ONE = 1 << 10,         /* a share. Floating point could raise the program's exceptions. */
};

static int64_t width_ns(const struct hp_reference_age *reference, int64_t tick_ns)
{
    return HP_MIN((reference->ns - MAX_LATENCY_NS) / WIDTH_PART_OF_AGE,
                  tick_ns / WIDTH_PART_OF_TICK);
}

static void add_hit(struct hp_reference_age *reference, int32_t age_ns)
{
    reference->hits++;
    reference->silent_ticks = 0;
    reference->recent_ns +=
        (age_ns - reference->recent_ns) / HP_MIN(reference->hits, AVERAGED_HITS);
    if (reference->hits <= AVERAGED_HITS)
        reference->first_ns = reference->recent_ns;
}

static bool shows_lock_step(const struct hp_reference_age *reference, int64_t tick_ns)
{
    int64_t ticks = reference->ticks, width = width_ns(reference, tick_ns);
    int64_t bound = 2 * width * ONE / (reference->ns - MAX_LATENCY_NS + width) + 1;
    int64_t excess = (int64_t)reference->hits * ONE - ticks * bound;
    if (reference->is_in_step) /* it ends only at half the share */
        return 2 * excess * MIN_PART_OF_TICKS > ticks * ONE;
    int64_t variance = ticks * bound * (ONE - bound);
    return ticks >= MIN_TICKS && reference->hits >= MIN_HITS && !reference->silent_ticks &&
           excess * MIN_PART_OF_TICKS > ticks * ONE &&
           excess * excess > variance * MIN_DEVIATIONS * MIN_DEVIATIONS &&
           abs(reference->recent_ns - reference->first_ns) <= ticks * tick_ns / MAX_DRIFT_PART;
}

/* Returns whether the tick is a hit. */
static bool add_tick(struct hp_reference_age *reference, int64_t age_ns, int64_t tick_ns)
{
    bool is_hit = llabs(age_ns - reference->ns) <= width_ns(reference, tick_ns);
    reference->ticks++;
    reference->silent_ticks++;
    if (is_hit)
        add_hit(reference, (int32_t)age_ns);
    reference->is_in_step = shows_lock_step(reference, tick_ns);
    if (reference->is_in_step && reference->ticks >= MAX_TICKS) {
        reference->ticks /= 2;
        reference->hits /= 2;
    }
    if (reference->ticks >= MAX_TICKS || reference->silent_ticks >= MAX_SILENT_TICKS)
        *reference = (struct hp_reference_age){0};
    return is_hit;
}

bool hp_call_ages_add(struct hp_call_ages *ages, int64_t age_ns, int64_t tick_ns)
{
    struct hp_reference_age *unused = NULL;
    bool is_hit = false, is_in_step = false;
    for (size_t i = 0; i < HP_REFERENCE_AGES; i++) {
        struct hp_reference_age *reference = &ages->references[i];
        if (reference->ns)
            is_hit |= add_tick(reference, age_ns, tick_ns);
        else
            unused = reference;
        is_in_step |= reference->is_in_step;
    }
    if (unused && !is_hit && age_ns >= MIN_AGE_NS && age_ns <= MAX_AGE_NS)
        unused->ns = (int32_t)age_ns;
    return is_in_step;
}
