/* The recorder's end of a ring. */
#ifndef HP_RECORDER_RING_READER_H
#define HP_RECORDER_RING_READER_H

#include "runtime/recorder/call_statistics.h"
#include "runtime/recorder/regions.h"
#include "runtime/recorder/sample_events.h"
#include "runtime/recorder/usage.h"

struct hp_recorder;
struct hp_process;

/* One ring, and the thread that now writes to it. The program can scribble over a ring like over
 * any of its memory, so nothing read from one is trusted. */
struct hp_ring_reader {
    struct hp_ring *ring;
    size_t mapped_bytes; /* in the first ring of a memfd: those of all its rings; else 0 */
    uint32_t number;
    char *large_storage;      /* or NULL */
    bool lacks_large_storage; /* it came, but could not be mapped */
    uint32_t shortages;       /* that the user has been told of */
    bool has_marked_process_loss;
    uint64_t tail;
    uint64_t lost, lost_by_process;        /* the ring's counts of lost events, as last read */
    struct hp_thread_writer thread_writer; /* its `sink` is NULL between threads */
    HP_ARRAY(uint32_t) paths;              /* path number to row + 1 */
    HP_ARRAY(struct hp_member_row) members;
    /* Recent signatures, each with its hp_stream_repeat_id(), for read_repeats(). */
    struct hp_repeat_cache_entry {
        struct hp_signature signature; /* as in the ring */
        uint64_t repeat_id;
    } repeat_cache[64];
    struct hp_open_regions pushed;
    struct hp_slot_states slot_states;
    struct hp_thread_usage usage;
    struct hp_sample_event sample_event;
    uint32_t listed_thread; /* under which its call statistics and usage go */
    bool is_pooled;         /* that thread stands for many */
    bool draining;
};

/* Takes new rings, or a ring's large storage, from the descriptor, which stays the caller's. It
 * is -1 if it was dropped on the way. */
void hp_ring_reader_add(struct hp_recorder *recorder, struct hp_process *process,
                        const struct hp_socket_message *message, int fd);
void hp_ring_reader_drain(struct hp_recorder *recorder, struct hp_process *process,
                          struct hp_ring_reader *reader);

/* Says in the thread's events that some are missing here. The merge matches no messages after it.
 */
void hp_ring_reader_mark_loss(struct hp_ring_reader *reader);

/* The row for one of the ring's path numbers, or HP_NONE. */
uint32_t hp_ring_reader_path(const struct hp_ring_reader *reader, uint32_t number);

/* Drains the ring, and then says whether its thread is inside a call, and which. */
bool hp_ring_reader_open_call(struct hp_recorder *recorder, struct hp_process *process,
                              struct hp_ring_reader *reader, struct hp_open_call_row *call);
void hp_ring_reader_destroy(struct hp_ring_reader *reader);

#endif
