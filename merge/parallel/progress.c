#include "merge/parallel/progress.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    INTERVAL_NS = 200 * 1000 * 1000
};

int64_t hp_progress_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

void hp_progress_init(struct hp_progress *progress, const char *command)
{
    *progress = (struct hp_progress){.command = command,
                                     .enabled = isatty(STDERR_FILENO),
                                     .next_ns = hp_progress_now() + INTERVAL_NS};
}

void hp_progress_show(struct hp_progress *progress, const char *step, double done, double total)
{
    if (!progress->enabled || hp_progress_now() < progress->next_ns)
        return;
    double percent = done <= 0 ? 0 : done >= total ? 100 : 100 * done / total;
    fprintf(stderr, "\r%s: %s, %.0f%%\033[K", progress->command, step, percent);
    progress->shown = true;
    progress->next_ns = hp_progress_now() + INTERVAL_NS;
}

void hp_progress_clear(struct hp_progress *progress)
{
    if (progress->shown)
        fputs("\r\033[K", stderr);
    progress->shown = false;
}
