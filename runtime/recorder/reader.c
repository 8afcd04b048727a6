/* The recorder's end of a ring. */
#include "runtime/recorder/recorder.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    /* The thread may be waiting for room, so it gets some back before the ring is empty. */
    RELEASE_BYTES = 64 * 1024,
};

static const char *const shortage_texts[HP_SHORTAGES] = {
    [HP_SHORTAGE_MEMORY] =
        "hprof could not get memory in the program, and recorded less; raise the "
        "limits of 'ulimit -v' and 'ulimit -d', or use fewer ranks on a node",
    [HP_SHORTAGE_RINGS] =
        "some threads were not recorded, for lack of memory or descriptors; raise "
        "the limits of 'ulimit -v', '-d', '-l' and '-n', or use fewer threads",
    [HP_SHORTAGE_TIMERS] = "some threads were not sampled, for lack of timers; raise the limit of "
                           "'ulimit -i', or use fewer threads",
};

static void add_rings(struct hp_process *process, uint32_t first, struct hp_ring *ring, size_t size)
{
    for (uint32_t i = 0; i < size / HP_RING_BYTES; i++, ring = hp_ring_after(ring)) {
        struct hp_reader *reader = hp_alloc(1, sizeof *reader);
        reader->ring = ring;
        reader->mapped_bytes = i ? 0 : size;
        reader->number = first + i;
        *HP_PUSH(process->readers) = reader;
    }
}

static struct hp_reader *find_reader(const struct hp_process *process, uint32_t number)
{
    for (size_t i = 0; i < process->readers.count; i++)
        if (process->readers.items[i]->number == number)
            return process->readers.items[i];
    return NULL;
}

void hp_reader_add(struct hp_recorder *recorder, struct hp_process *process,
                   const struct hp_message *message, int fd)
{
    struct hp_reader *owner = message->is_buffer ? find_reader(process, message->ring) : NULL;
    struct stat file;
    size_t size = fstat(fd, &file) == 0 ? (size_t)file.st_size : 0;
    bool is_valid = message->is_buffer
                        ? owner && !owner->large_buffer && size == HP_RING_LARGE_BUFFER_BYTES
                        : size && size % HP_RING_BYTES == 0;
    void *memory = is_valid && hp_sink_has_memory(&recorder->sink, size)
                       ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                       : MAP_FAILED;
    if (memory == MAP_FAILED) {
        recorder->state.events_lost++; /* at least */
        hp_output_warn(recorder, shortage_texts[HP_SHORTAGE_RINGS]);
        if (owner)
            owner->lacks_large_buffer = true;
    } else if (owner) {
        owner->large_buffer = memory;
    } else {
        add_rings(process, message->ring, memory, size);
    }
}

void hp_reader_destroy(struct hp_reader *reader)
{
    if (reader->timeline.sink)
        hp_timeline_close(&reader->timeline);
    if (reader->mapped_bytes)
        munmap(reader->ring, reader->mapped_bytes);
    if (reader->large_buffer)
        munmap(reader->large_buffer, HP_RING_LARGE_BUFFER_BYTES);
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

/* The merge matches no messages after a loss. This one belongs to no ring, so the first ring marks
 * it, at a time no later than the loss: before the records that have come since the last look. */
static void note_shortages(struct hp_recorder *recorder, struct hp_reader *reader)
{
    uint32_t fresh = reader->ring->shortages & ~reader->shortages;
    for (int shortage = 0; shortage < HP_SHORTAGES; shortage++)
        if (fresh >> shortage & 1)
            hp_output_warn(recorder, shortage_texts[shortage]);
    reader->shortages |= fresh;
    uint64_t lost = reader->ring->lost_by_process;
    struct hp_event_body mark = {
        .signature = {.kind = HP_EVENT_RESUME, .path = HP_NONE, .peer = HP_PEER_NONE}};
    if (lost && !reader->is_loss_marked && reader->timeline.sink) {
        hp_timeline_add(&reader->timeline, &mark);
        reader->is_loss_marked = true;
    }
    recorder->state.events_lost += lost - reader->lost_by_process;
    reader->lost_by_process = lost;
}

/* Reads the records up to the position `end`, which all lie in `buffer`. */
static void read_buffer(struct hp_recorder *recorder, struct hp_process *process,
                        struct hp_reader *reader, struct hp_ring_buffer buffer, uint64_t end)
{
    uint64_t released = reader->tail;
    while (reader->tail != end) {
        size_t offset = reader->tail & (buffer.capacity - 1), ready = end - reader->tail, used = 0;
        /* Only records that begin before the buffer's end may be read in one go. */
        size_t room = HP_MIN(buffer.capacity - offset, RELEASE_BYTES);
        if (buffer.bytes && ready <= buffer.capacity) {
            const struct hp_record *first = hp_ring_at(buffer, reader->tail);
            room = HP_MAX(room, HP_MIN(first->size, HP_RECORD_MAX_BYTES));
            used = hp_records_read(recorder, process, reader, (const char *)first,
                                   HP_MIN(ready, room));
        }
        if (!used) {
            recorder->state.events_lost++;
            reader->tail = end & ~(uint64_t)7;
            break;
        }
        reader->tail += used;
        if (reader->tail - released >= RELEASE_BYTES)
            atomic_store_explicit(&reader->ring->tail, released = reader->tail,
                                  memory_order_release);
    }
    if (reader->tail != released)
        atomic_store_explicit(&reader->ring->tail, reader->tail, memory_order_release);
}

void hp_reader_drain(struct hp_recorder *recorder, struct hp_process *process,
                     struct hp_reader *reader)
{
    struct hp_ring *ring = reader->ring;
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_acquire);
    uint64_t moved_at = atomic_load_explicit(&ring->moved_at, memory_order_acquire);
    if (reader->number == 0)
        note_shortages(recorder, reader);
    reader->draining = true;
    if (!moved_at || reader->tail < moved_at)
        read_buffer(recorder, process, reader, hp_ring_small_buffer(ring),
                    moved_at ? HP_MIN(head, moved_at) : head);
    /* Otherwise the message with the large buffer has yet to be heard. */
    if (moved_at && (reader->large_buffer || reader->lacks_large_buffer))
        read_buffer(recorder, process, reader,
                    (struct hp_ring_buffer){reader->large_buffer, HP_RING_LARGE_CAPACITY}, head);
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
