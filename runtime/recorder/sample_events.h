/* Holds the perf events that the program's threads ask for (`perf_request` in ring.h), to be
 * sampled by. In the program they would take descriptors or locked memory, leak into forked
 * children, and meet its seccomp filters. */
#ifndef HP_RECORDER_SAMPLE_EVENTS_H
#define HP_RECORDER_SAMPLE_EVENTS_H

#include <stdbool.h>
#include <stdint.h>

struct hp_recorder;

/* One ring's. All zeros is none. */
struct hp_sample_event {
    uint64_t request; /* the last that was answered, with a grant or not */
    int fd;
    bool is_open;
    bool is_known; /* an update has seen the ring */
};

/* Opens, changes and closes events as the threads have asked. */
void hp_sample_events_update(struct hp_recorder *recorder);
void hp_sample_event_close(struct hp_sample_event *event);

/* Returns `sleep_ms`, or less if the next update should come sooner. */
int hp_sample_events_limit_sleep(struct hp_recorder *recorder, int sleep_ms);

#endif
