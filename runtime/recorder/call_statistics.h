/* Turns the call statistics in a ring's header into rows of the table `tallies`. The program can
 * overwrite that memory, so nothing in it is trusted. */
#ifndef HP_RECORDER_CALL_STATISTICS_H
#define HP_RECORDER_CALL_STATISTICS_H

#include "runtime/base/memory.h"
#include "runtime/protocol/ring.h"

struct hp_recorder;
struct hp_ring_reader;

/* What a slot means, and how much of it has gone into rows. */
struct hp_slot_state {
    uint32_t slot, kind, name, path;
    uint64_t since; /* ticks */
    struct hp_call_statistics seen;
    int64_t off_cpu_ns; /* that is in no row yet */
};

/* All zeros is empty; free(items) releases it. */
struct hp_slot_states {
    struct hp_slot_state *items;
    size_t count, capacity;
};

/* In all of these the reader has a thread, and paths are rows of the file. */
void hp_statistics_slot_changed(struct hp_recorder *recorder, struct hp_ring_reader *reader,
                                const struct hp_statistics_slot_body *body, const char *name);
void hp_statistics_add_long_call(struct hp_recorder *recorder, struct hp_ring_reader *reader,
                                 const struct hp_long_call_body *call);

/* Makes rows of what the thread has added since the last reading. Its ring must be drained. */
void hp_statistics_read(struct hp_recorder *recorder, struct hp_ring_reader *reader);

/* For a thread whose process ends under it: adds the event of an OpenMP wait that it slept past. */
void hp_statistics_end(struct hp_recorder *recorder, struct hp_ring_reader *reader, uint64_t now);

#endif
