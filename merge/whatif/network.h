/* The network as a latency and a bandwidth: what a run had, and what others would do to a call. */
#ifndef HP_MERGE_WHATIF_NETWORK_H
#define HP_MERGE_WHATIF_NETWORK_H

#include "merge/trace/scan.h"
#include "merge/whatif/time_division.h"

enum {
    HP_SLOW_CALL_NS = 20000
};

/* What a call needs of the network. */
struct hp_traffic {
    uint64_t bytes;
    unsigned rounds; /* of latency: 1 for a message, and a tree's depth for a collective */
    bool is_collective, is_started; /* the latter if it goes on after the call */
    bool completes;                 /* some non-blocking operation */
};

/* The workers of a scan add to these at once. */
struct hp_network_timings {
    _Atomic uint64_t latencies[HP_TIME_BINS];             /* counts of small messages */
    _Atomic uint64_t large_bytes, large_ns, large_rounds; /* sums over the others */
};

struct hp_traffic hp_traffic_of(const struct hp_run *run, const struct hp_batch *batch,
                                size_t event);

/* Time off the CPU is not measured inside calls. Where cores are shared, a call is taken to have
 * waited for one for as long as it exceeds this. */
double hp_longest_transfer_ns(struct hp_traffic traffic);

/* Only a call that had to wait shows the whole time from its partner's entry. */
void hp_measure_network(struct hp_network_timings *timings, struct hp_traffic traffic,
                        int64_t transfer_ns, bool has_waited);

struct hp_network hp_fit_network(const struct hp_network_timings *timings);

/* By how much `network` exceeds the run's own: 0 for what it does not give, and for NULL. */
struct hp_network hp_network_excess(const struct hp_network *network, struct hp_network measured);

/* A slower network delays a message's arrival, which the replay sees to, and no call by itself. */
double hp_change_of_transfer(struct hp_network excess, struct hp_traffic traffic,
                             double transfer_ns);

#endif
