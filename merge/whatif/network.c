#include "merge/whatif/network.h"

#include <math.h>

enum {
    SMALL_MESSAGE_BYTES = 4096 /* the time of a smaller one is all latency */
};

static const double SLOW_NS_PER_BYTE = 0.5;

struct hp_traffic hp_traffic_of(const struct hp_run *run, const struct hp_batch *batch,
                                size_t event)
{
    struct hp_traffic traffic = {0};
    do {
        const struct hp_signature *signature = hp_batch_signature(batch, event);
        uint32_t object = hp_batch_resolved(batch, event)->object;
        if (signature->op == HP_OP_COLLECTIVE && object != HP_NONE) {
            traffic.is_collective = true;
            traffic.is_started = signature->request != 0;
            traffic.rounds = (unsigned)ceil(log2(HP_MAX(run->objects.items[object].size, 1)));
        } else if (signature->op == HP_OP_RECV) {
            traffic.rounds = HP_MAX(traffic.rounds, 1);
        }
        traffic.completes |= signature->op == HP_OP_DONE;
        if (signature->op != HP_OP_FILE && signature->op != HP_OP_RECV_POST)
            traffic.bytes = HP_MAX(traffic.bytes, HP_MAX(signature->sent, signature->received));
    } while (++event < batch->count && hp_batch_resolved(batch, event)->kind == HP_EVENT_MORE);
    return traffic;
}

double hp_longest_transfer_ns(struct hp_traffic traffic)
{
    return HP_MAX(traffic.rounds, 1) * (HP_SLOW_CALL_NS + (double)traffic.bytes * SLOW_NS_PER_BYTE);
}

void hp_measure_network(struct hp_network_timings *timings, struct hp_traffic traffic,
                        int64_t transfer_ns, bool has_waited)
{
    if (traffic.rounds && traffic.bytes >= SMALL_MESSAGE_BYTES) {
        timings->large_bytes += traffic.bytes;
        timings->large_ns += (uint64_t)transfer_ns;
        timings->large_rounds += traffic.rounds;
    } else if (traffic.rounds && has_waited) {
        timings->latencies[hp_time_bin_of(transfer_ns / traffic.rounds)]++;
    }
}

struct hp_network hp_fit_network(const struct hp_network_timings *timings)
{
    uint64_t count = 0, seen = 0;
    for (size_t bin = 0; bin < HP_TIME_BINS; bin++)
        count += timings->latencies[bin];
    struct hp_network network = {0};
    for (size_t bin = 0; 2 * seen < count; seen += timings->latencies[bin++])
        network.latency_ns = ldexp(4.5 + (double)(bin % 4), (int)(bin / 4) - 2);
    double bytes_ns =
        (double)timings->large_ns - network.latency_ns * (double)timings->large_rounds;
    if (bytes_ns > 0)
        network.ns_per_byte = bytes_ns / (double)timings->large_bytes;
    return network;
}

struct hp_network hp_network_excess(const struct hp_network *network, struct hp_network measured)
{
    struct hp_network excess = {0};
    if (network && !isnan(network->latency_ns))
        excess.latency_ns = network->latency_ns - measured.latency_ns;
    if (network && !isnan(network->ns_per_byte))
        excess.ns_per_byte = network->ns_per_byte - measured.ns_per_byte;
    return excess;
}

double hp_change_of_transfer(struct hp_network excess, struct hp_traffic traffic,
                             double transfer_ns)
{
    double ns = traffic.rounds * excess.latency_ns + (double)traffic.bytes * excess.ns_per_byte;
    return fmax(traffic.is_collective && traffic.rounds ? ns : fmin(ns, 0), -transfer_ns);
}
