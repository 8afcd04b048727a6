/* One thread's perf events, whether PAPI or hprof itself asked for them.
 *
 * The descriptors lie among the program's, so they are kept from harming it. They have high numbers
 * and close on exec. Each is checked before it is read or closed, since the program may have closed
 * it or put a file of its own there; the events are then opened again. None is pinned, so a program
 * that counts for itself gets the hardware first.
 *
 * Events share a group as far as the hardware lets them, and the kernel multiplexes the groups.
 *
 * All of this makes only system calls, is safe in a signal handler, and may change errno. */
#ifndef HP_COLLECTORS_COUNTERS_BACKEND_PERF_EVENTS_H
#define HP_COLLECTORS_COUNTERS_BACKEND_PERF_EVENTS_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    HP_MAX_PERF_EVENTS = 64 /* a mask has a bit for each */
};

struct hp_perf_event {
    struct perf_event_attr attributes;
    int pid, cpu;
    bool from_usage; /* the kernel's own accounting (getrusage) replaces it */
    /* These never fall, and go on when the event is opened again. The value is scaled up for the
     * time in which the event had no hardware counter. */
    uint64_t value, enabled_ns, running_ns;
    /* Since it was last opened. */
    bool is_open;
    int fd;
    unsigned leader;
    uint64_t id, raw_value, raw_enabled_ns, raw_running_ns;
};

/* All zeros is empty. */
struct hp_perf_events {
    struct hp_perf_event items[HP_MAX_PERF_EVENTS];
    unsigned count;
    uint64_t wanted; /* a mask of the items that hp_perf_events_start opens */
    uint32_t interruptions;
};

/* Tries the event, and returns its place, which equal events share; or minus an errno. */
int hp_perf_events_add(struct hp_perf_events *events, const struct perf_event_attr *attributes,
                       int pid, int cpu);

/* Begins to count the wanted events on the calling thread. Returns 0, or the errno of one that
 * could not be opened. */
int hp_perf_events_start(struct hp_perf_events *events);

/* Brings the values up to date. */
void hp_perf_events_read(struct hp_perf_events *events);

/* Closes the descriptors that are still its own. A forked child may do so with its parent's. */
void hp_perf_events_stop(struct hp_perf_events *events);

#endif
