/* Tells whether a thread's calls end in step with the kernel's tick, as they do if it waits for a
 * thread or rank that is paced. call_ages.c explains how. Safe in a signal handler. */
#ifndef HP_COLLECTORS_SAMPLE_CALL_AGES_H
#define HP_COLLECTORS_SAMPLE_CALL_AGES_H

#include <stdbool.h>
#include <stdint.h>

enum {
    HP_NO_CALL_AGE = -1,
    HP_REFERENCE_AGES = 4
};

struct hp_reference_age {
    int32_t ns; /* 0 if there is none */
    int32_t ticks, hits, silent_ticks;
    int32_t first_ns, recent_ns; /* the mean ages of the first hits and of the latest */
    bool is_in_step;
};

/* All zeros has seen nothing. */
struct hp_call_ages {
    struct hp_reference_age references[HP_REFERENCE_AGES];
};

/* Takes a tick that came `age_ns` of CPU time after the end of the thread's last call. One that
 * fell into a call, or whose signal was held up, must be given with HP_NO_CALL_AGE. Returns whether
 * the thread is in lock step. */
bool hp_call_ages_add(struct hp_call_ages *ages, int64_t age_ns, int64_t tick_ns);

#endif
