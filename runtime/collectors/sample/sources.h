/* The two things that send a thread HP_SAMPLE_SIGNAL as it uses CPU time: a perf event and a POSIX
 * timer. All functions act on the calling thread and may change errno. All but the first are safe
 * in a signal handler. */
#ifndef HP_COLLECTORS_SAMPLE_SOURCES_H
#define HP_COLLECTORS_SAMPLE_SOURCES_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

enum hp_sample_source {
    HP_SOURCE_NONE, /* the signal is the program's */
    HP_SOURCE_PERF,
    HP_SOURCE_TIMER
};

/* All zeros is none of the two. */
struct hp_sample_sources {
    int timer; /* the kernel's id + 1, or 0 */
    /* Where its perf event is mapped, or NULL. The address stays the thread's until the end: a new
     * one, taken in a signal handler, could lie where the program is about to map with MAP_FIXED.
     */
    void *perf_page;
    bool has_perf;
};

/* Whether this kernel may send the timer's signal in the middle of a system call, which then ends a
 * sleep with EINTR. */
bool hp_sample_timer_interrupts_sleeps(void);

enum hp_sample_source hp_sample_source_of(const siginfo_t *info);

/* Opens the thread's first perf event, which expires every `period_ns` from now. */
bool hp_sample_perf_open(struct hp_sample_sources *sources, int64_t period_ns);
/* Opens a later one, if the first could be opened. On failure the old one may or may not remain. */
bool hp_sample_perf_reopen(struct hp_sample_sources *sources, int64_t period_ns);
void hp_sample_perf_close(struct hp_sample_sources *sources);

bool hp_sample_timer_create(struct hp_sample_sources *sources);
/* It fires on the first of the kernel's ticks after that much CPU time. No effect without one. */
void hp_sample_timer_set(const struct hp_sample_sources *sources, int64_t first_ns,
                         int64_t period_ns);
void hp_sample_timer_delete(struct hp_sample_sources *sources);

void hp_sample_sources_deinit(struct hp_sample_sources *sources);

/* In a forked child, which inherits neither. */
void hp_sample_sources_forget(struct hp_sample_sources *sources);

#endif
