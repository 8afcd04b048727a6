/* One self-erasing line on standard error, shown only on a terminal and once a merge is slow. */
#ifndef HP_MERGE_PARALLEL_PROGRESS_H
#define HP_MERGE_PARALLEL_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* All zeros shows nothing. For one thread at a time. */
struct hp_progress {
    const char *command;
    bool enabled, shown;
    int64_t next_ns;
};

void hp_progress_init(struct hp_progress *progress, const char *command);
void hp_progress_show(struct hp_progress *progress, const char *step, double done, double total);
void hp_progress_clear(struct hp_progress *progress);

/* CLOCK_MONOTONIC. */
int64_t hp_progress_now(void);

#endif
