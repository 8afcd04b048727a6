/* The recorder's end of a ring. */
#include "runtime/recorder/recorder.h"

#include <stdlib.h>
#include <sys/stat.h>

enum {
    /* The thread may be waiting for room, so it gets some back before the ring is empty. */
    RELEASE_BYTES = 64 * 1024,
};

void hp_reader_add(struct hp_process *process, const struct hp_message *message, int fd)
{
    (void)message;
    struct stat file;
    if (fstat(fd, &file) != 0)
        return;
    size_t capacity = (size_t)file.st_size - HP_RING_HEADER_BYTES;
    bool sized = capacity == HP_RING_MIN_BYTES || capacity == HP_RING_MAX_BYTES;
    struct hp_ring *ring = sized ? hp_ring_map(fd, capacity) : NULL;
    if (!ring)
        return;
    struct hp_reader *reader = hp_alloc(1, sizeof *reader);
    reader->ring = ring;
    reader->capacity = capacity;
    *HP_PUSH(process->readers) = reader;
}

void hp_reader_destroy(struct hp_reader *reader)
{
    if (reader->timeline.sink)
        hp_timeline_close(&reader->timeline);
    hp_ring_unmap(reader->ring, reader->capacity);
    free(reader->paths.items);
    free(reader->members.items);
    free(reader->accounts.items);
    free(reader->pushed.list.items);
    free(reader);
}

uint32_t hp_reader_path(const struct hp_reader *reader, uint32_t number)
{
    return number < reader->paths.capacity ? reader->paths.items[number] - 1 : HP_NONE;
}

void hp_reader_drain(struct hp_recorder *recorder, struct hp_process *process,
                     struct hp_reader *reader)
{
    struct hp_ring *ring = reader->ring;
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_acquire);
    uint64_t tail = reader->tail, released = tail;
    reader->draining = true;
    while (tail != head) {
        const char *start = hp_ring_at(ring, reader->capacity, tail);
        size_t used = head - tail > reader->capacity
                          ? 0
                          : hp_records_read(recorder, process, reader, start,
                                            HP_MIN(head - tail, RELEASE_BYTES));
        if (!used) {
            recorder->state.events_lost++;
            tail = head & ~(uint64_t)7;
            break;
        }
        tail += used;
        if (tail - released >= RELEASE_BYTES)
            atomic_store_explicit(&ring->tail, released = tail, memory_order_release);
    }
    if (tail != released)
        atomic_store_explicit(&ring->tail, tail, memory_order_release);
    reader->tail = tail;
    reader->draining = false;
    bool closed = !hp_sink_in_window(&recorder->sink, hp_recorder_now(recorder));
    if (ring->meters.closed != closed)
        ring->meters.closed = closed;
    uint64_t lost = ring->lost;
    recorder->state.events_lost += lost - reader->lost;
    reader->lost = lost;
}

bool hp_reader_open_call(struct hp_recorder *recorder, struct hp_process *process,
                         struct hp_reader *reader, struct hp_open_call_row *call)
{
    struct hp_ring *ring = reader->ring;
    uint64_t begin = ring->call_begin;
    uint32_t number = ring->call_path, object = ring->call_object;
    int32_t peer = ring->call_peer, tag = ring->call_tag;
    hp_reader_drain(recorder, process, reader);
    const struct hp_timeline *timeline = &reader->timeline;
    if (!begin || begin != ring->call_begin || !timeline->sink || begin < timeline->end)
        return false;
    *call = (struct hp_open_call_row){
        .begin = begin,
        .thread = timeline->thread,
        .path = hp_reader_path(reader, number),
        .object = object,
        .peer = object ? peer : HP_PEER_NONE,
        .tag = object ? tag : 0,
    };
    return call->path != HP_NONE;
}
