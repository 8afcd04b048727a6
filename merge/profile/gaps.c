#include "merge/profile/gaps.h"

#include "runtime/base/perf_clock.h"

#include <stdlib.h>

/* CPU time in sampling periods. */
enum {
    RELIABLE_PERIODS = 4,     /* a class with less owes its samples to chance */
    SHORT_THREAD_PERIODS = 6, /* a thread with more has had a sample, even on a shared core */
};

/* At any rate, a thread's first tick is a sample. One that shares its core can miss a few. */
static const double MAX_FIRST_SAMPLE_NS = 30e6;

void hp_gaps_deinit(struct hp_gaps *gaps)
{
    free(gaps->classes.items);
    free(gaps->samples.items);
    free(gaps->open.items);
    hp_map_deinit(&gaps->class_index);
    hp_map_deinit(&gaps->sample_index);
    hp_map_deinit(&gaps->open_index);
    *gaps = (struct hp_gaps){0};
}

static uint32_t class_of(struct hp_gaps *gaps, uint32_t before, uint32_t after)
{
    uint64_t *known = hp_map_at(&gaps->class_index, hp_key_of(before, after));
    if (!*known) {
        *HP_PUSH(gaps->classes) = (struct hp_gap_class){0};
        *known = gaps->classes.count;
    }
    return (uint32_t)(*known - 1);
}

void hp_gaps_add(struct hp_gaps *gaps, uint32_t before, uint32_t after, double cpu_ns)
{
    uint32_t class = class_of(gaps, before, after);
    gaps->classes.items[class].cpu_ns += cpu_ns;
}

void hp_gaps_sample(struct hp_gaps *gaps, uint32_t path, double weight, uint64_t count)
{
    uint64_t *known = hp_map_at(&gaps->open_index, path);
    if (!*known) {
        *HP_PUSH(gaps->open) = (struct hp_gap_samples){.path = path};
        *known = gaps->open.count;
    }
    gaps->open.items[*known - 1].weight += HP_MAX(weight, 1);
    gaps->open.items[*known - 1].count += count;
}

void hp_gaps_close(struct hp_gaps *gaps, uint32_t before, uint32_t after, double cpu_ns)
{
    uint32_t class = class_of(gaps, before, after);
    gaps->classes.items[class].cpu_ns += cpu_ns;
    for (size_t i = 0; i < gaps->open.count; i++) {
        const struct hp_gap_samples *open = &gaps->open.items[i];
        uint64_t *known = hp_map_at(&gaps->sample_index, hp_key_of(class, open->path));
        if (!*known) {
            *HP_PUSH(gaps->samples) = (struct hp_gap_samples){.class = class, .path = open->path};
            *known = gaps->samples.count;
        }
        gaps->samples.items[*known - 1].weight += open->weight;
        gaps->samples.items[*known - 1].count += open->count;
        gaps->classes.items[class].weight += open->weight;
        hp_map_remove(&gaps->open_index, open->path);
    }
    gaps->open.count = 0;
}

double hp_gaps_cpu_ns(const struct hp_gaps *gaps)
{
    double ns = 0;
    for (size_t i = 0; i < gaps->classes.count; i++)
        ns += gaps->classes.items[i].cpu_ns;
    return ns;
}

bool hp_gaps_are_short(const struct hp_gaps *gaps, uint32_t sample_rate)
{
    double ns = hp_gaps_cpu_ns(gaps);
    return ns < MAX_FIRST_SAMPLE_NS && ns * sample_rate < SHORT_THREAD_PERIODS * 1e9;
}

/* In rank files of the first release, a thread's first sample weighs only its time so far. But any
 * moment of a short thread was as likely to be sampled as any other, so each weighs a tick or more.
 */
void hp_gaps_add_to_pool(struct hp_gaps *pool, const struct hp_gaps *gaps, uint32_t sample_rate)
{
    double min_weight = 1e9 / HP_MAX(sample_rate, HP_TIMER_MAX_RATE);
    for (size_t i = 0; i < gaps->samples.count; i++) {
        const struct hp_gap_samples *samples = &gaps->samples.items[i];
        hp_gaps_sample(pool, samples->path,
                       HP_MAX(samples->weight, min_weight * (double)samples->count),
                       samples->count);
    }
    hp_gaps_close(pool, HP_NONE, HP_NONE, hp_gaps_cpu_ns(gaps));
}

static bool is_reliable(const struct hp_gap_class *class, uint32_t sample_rate)
{
    return class->weight > 0 && class->cpu_ns * sample_rate >= RELIABLE_PERIODS * 1e9;
}

void hp_gaps_share(const struct hp_gaps *gaps, uint32_t sample_rate,
                   void (*add_time)(void *context, uint32_t path, double ns, uint64_t samples),
                   void *context)
{
    struct hp_gap_class shared = {0};
    for (size_t i = 0; i < gaps->classes.count; i++) {
        const struct hp_gap_class *class = &gaps->classes.items[i];
        if (!is_reliable(class, sample_rate)) {
            shared.cpu_ns += class->cpu_ns;
            shared.weight += class->weight;
        }
    }
    for (size_t i = 0; i < gaps->samples.count; i++) {
        const struct hp_gap_samples *samples = &gaps->samples.items[i];
        const struct hp_gap_class *class = &gaps->classes.items[samples->class];
        if (!is_reliable(class, sample_rate))
            class = &shared;
        add_time(context, samples->path, class->cpu_ns * samples->weight / class->weight,
                 samples->count);
    }
    if (shared.weight == 0)
        add_time(context, HP_NONE, shared.cpu_ns, 0);
}
