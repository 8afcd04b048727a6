/* Follows each rank's operations from their start to their end, and pairs up messages. */
#ifndef HP_MERGE_WAITS_TRAFFIC_H
#define HP_MERGE_WAITS_TRAFFIC_H

#include "merge/waits/gatherings.h"

struct hp_traffic {
    struct hp_trace *trace;
    struct hp_links links;
    struct hp_gatherings gatherings;
    struct hp_station *stations; /* by rank */
    const int64_t *last_ns;
    int64_t now;
};

/* A thread's call between its entry and its return. All zeros is ready for use. */
struct hp_visit {
    struct hp_moment moment;
    HP_ARRAY(uint32_t) started; /* the operations that began on entry, in order */
    /* The thread's latest probe whose message has yet to be received. */
    struct hp_signature probe;
    hp_step_id probe_step;
};

/* `last_ns` has, by rank, the time after which it has no events, and must outlive the traffic,
 * which must not move. */
void hp_traffic_init(struct hp_traffic *traffic, struct hp_trace *trace, const int64_t *last_ns);

/* Settles what is left, and frees all. */
void hp_traffic_deinit(struct hp_traffic *traffic);

/* Entries and returns of all threads must come in the order of time, with `now` set. */
void hp_traffic_enter(struct hp_traffic *traffic, const struct hp_reader *call,
                      struct hp_visit *visit);
void hp_traffic_leave(struct hp_traffic *traffic, const struct hp_reader *call,
                      struct hp_visit *visit);

/* No thread of the rank will make another call. */
void hp_traffic_close(struct hp_traffic *traffic, uint32_t rank);

#endif
