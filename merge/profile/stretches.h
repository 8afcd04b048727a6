/* The part of a run that a report is about. */
#ifndef HP_MERGE_PROFILE_STRETCHES_H
#define HP_MERGE_PROFILE_STRETCHES_H

#include "merge/run/run.h"

#define HP_NEVER UINT64_MAX /* in place of ticks */

struct hp_stretch {
    uint64_t begin, end;
    uint64_t before; /* the length of all earlier stretches */
};

/* All zeros is empty; free(items) releases it. */
struct hp_stretches {
    struct hp_stretch *items;
    size_t count, capacity;
};

/* Ticks from `from` up to but not including `to`. A call counts where it begins, and its time
 * wherever it falls. */
struct hp_window {
    uint64_t from, to;
    const struct hp_stretches *only; /* if not NULL, tidy ones that limit it further */
};

/* Sorts the stretches, joins those that touch, and sets `before`. */
void hp_stretches_tidy(struct hp_stretches *stretches);

/* How much of the tidy stretches lies before `time`. */
uint64_t hp_stretches_until(const struct hp_stretches *stretches, uint64_t time);

static inline uint64_t hp_window_clamp(struct hp_window window, uint64_t time)
{
    return HP_MIN(HP_MAX(time, window.from), window.to);
}

/* A clock that runs only inside the window. */
static inline uint64_t hp_window_elapsed(struct hp_window window, uint64_t time)
{
    time = hp_window_clamp(window, time);
    return window.only ? hp_stretches_until(window.only, time) : time;
}

static inline uint64_t hp_window_overlap(struct hp_window window, uint64_t begin, uint64_t end)
{
    return end > begin ? hp_window_elapsed(window, end) - hp_window_elapsed(window, begin) : 0;
}

static inline bool hp_window_has(struct hp_window window, uint64_t time)
{
    return time >= window.from && time < window.to &&
           (!window.only || hp_window_overlap(window, time, time + 1));
}

#endif
