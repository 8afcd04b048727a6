/* The rows of `thread_use` and `core_use`. The recorder reads the kernel's figures from outside,
 * and folds them over ever longer intervals, so that a run of any length has a few
 * hundred of those. */
#ifndef HP_RECORDER_USAGE_H
#define HP_RECORDER_USAGE_H

#include "runtime/recorder/proc.h"

struct hp_recorder;
struct hp_process;
struct hp_ring_reader;

/* One thread's figures, as far as they have gone into rows. */
struct hp_thread_usage {
    struct hp_usage_body seen;
    int32_t tid;
    bool is_listed, has_ended;
};

/* All zeros is the start. */
struct hp_node_usage {
    uint64_t interval_end_ticks;
    uint64_t earliest_ticks; /* of the next reading, which bounds their cost */
    bool reads_cores;        /* this recorder does that for the node */
    uint64_t core_ticks;
    struct hp_core_readings cores;
};

/* Takes what the reader's thread said of itself as it began or ended. */
void hp_usage_take(struct hp_recorder *recorder, const struct hp_process *process,
                   struct hp_ring_reader *reader, struct hp_usage_body *usage);

/* Reads all threads and cores if an interval is due to end. */
void hp_usage_poll(struct hp_recorder *recorder);

/* Reads them for a snapshot, within the interval. */
void hp_usage_refresh(struct hp_recorder *recorder);

/* The last readings: of the threads that are left, and of the cores. */
void hp_usage_end_process(struct hp_recorder *recorder, const struct hp_process *process);
void hp_usage_end(struct hp_recorder *recorder);

#endif
