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
    [HP_SHORTAGE_TIMERS] = "some threads had no timer, and may lack samples; raise the limit of "
                           "'ulimit -i', or use fewer threads",
    [HP_SHORTAGE_FAIR_TICKS] =
        "a loop ran in step with the kernel's tick, so samples could not divide its time, which "
        "shows as " HP_LABEL_UNSAMPLED "; allow perf events, as 'hprof-run --status' explains",
};

static void add_rings(struct hp_process *process, uint32_t first, struct hp_ring *ring, size_t size)
{
    for (uint32_t i = 0; i < size / HP_RING_BYTES; i++, ring = hp_ring_after(ring)) {
        struct hp_ring_reader *reader = hp_alloc(1, sizeof *reader);
        reader->ring = ring;
        reader->mapped_bytes = i ? 0 : size;
        reader->number = first + i;
        *HP_PUSH(process->readers) = reader;
    }
}

static struct hp_ring_reader *find_reader(const struct hp_process *process, uint32_t number)
{
    for (size_t i = 0; i < process->readers.count; i++)
        if (process->readers.items[i]->number == number)
            return process->readers.items[i];
    return NULL;
}

void hp_ring_reader_add(struct hp_recorder *recorder, struct hp_process *process,
                        const struct hp_socket_message *message, int fd)
{
    struct hp_ring_reader *owner =
        message->is_large_storage ? find_reader(process, message->ring) : NULL;
    struct stat file;
    size_t size = fstat(fd, &file) == 0 ? (size_t)file.st_size : 0;
    bool is_valid = message->is_large_storage
                        ? owner && !owner->large_storage && size == HP_RING_LARGE_STORAGE_BYTES
                        : size && size % HP_RING_BYTES == 0;
    void *memory = is_valid && hp_sink_has_memory(&recorder->sink, size)
                       ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                       : MAP_FAILED;
    if (memory == MAP_FAILED) {
        recorder->state.events_lost++; /* at least */
        hp_output_warn(recorder, shortage_texts[HP_SHORTAGE_RINGS]);
        if (owner)
            owner->lacks_large_storage = true;
    } else if (owner) {
        owner->large_storage = memory;
    } else {
        add_rings(process, message->ring, memory, size);
    }
}

void hp_ring_reader_destroy(struct hp_ring_reader *reader)
{
    if (reader->thread_writer.sink)
        hp_thread_writer_close(&reader->thread_writer);
    hp_sample_event_close(&reader->sample_event);
    if (reader->mapped_bytes)
        munmap(reader->ring, reader->mapped_bytes);
    if (reader->large_storage)
        munmap(reader->large_storage, HP_RING_LARGE_STORAGE_BYTES);
    free(reader->paths.items);
    free(reader->members.items);
    free(reader->slot_states.items);
    free(reader->pushed.list.items);
    free(reader);
}

uint32_t hp_ring_reader_path(const struct hp_ring_reader *reader, uint32_t number)
{
    return number < reader->paths.capacity ? reader->paths.items[number] - 1 : HP_NONE;
}

void hp_ring_reader_mark_loss(struct hp_ring_reader *reader)
{
    struct hp_event_body mark = {
        .signature = {.kind = HP_EVENT_RESUME, .path = HP_NONE, .peer = HP_PEER_NONE}};
    if (reader->thread_writer.sink)
        hp_thread_writer_add(&reader->thread_writer, &mark);
}

/* A loss of the whole process belongs to no thread, so it is marked on the first ring, ahead of the
 * unread records, which is no later than the loss. */
static void note_shortages(struct hp_recorder *recorder, struct hp_ring_reader *reader)
{
    uint32_t new_shortages = reader->ring->shortages & ~reader->shortages;
    for (int shortage = 0; shortage < HP_SHORTAGES; shortage++)
        if (new_shortages >> shortage & 1)
            hp_output_warn(recorder, shortage_texts[shortage]);
    reader->shortages |= new_shortages;
    uint64_t lost = reader->ring->lost_by_process;
    if (lost && !reader->has_marked_process_loss && reader->thread_writer.sink) {
        hp_ring_reader_mark_loss(reader);
        reader->has_marked_process_loss = true;
    }
    recorder->state.events_lost += lost - reader->lost_by_process;
    reader->lost_by_process = lost;
}

/* Reads the records up to the position `end`, which all lie in `storage`. */
static void read_storage(struct hp_recorder *recorder, struct hp_process *process,
                         struct hp_ring_reader *reader, struct hp_ring_storage storage,
                         uint64_t end)
{
    uint64_t released = reader->tail;
    while (reader->tail != end) {
        size_t offset = reader->tail & (storage.capacity - 1), ready = end - reader->tail, used = 0;
        /* Only records that begin before the storage's end may be read in one go. */
        size_t room = HP_MIN(storage.capacity - offset, RELEASE_BYTES);
        if (storage.bytes && ready <= storage.capacity) {
            const struct hp_record *first = hp_ring_at(storage, reader->tail);
            room = HP_MAX(room, HP_MIN(first->size, HP_RECORD_MAX_BYTES));
            used = hp_records_read(recorder, process, reader, (const char *)first,
                                   HP_MIN(ready, room));
        }
        if (!used) {
            recorder->state.events_lost++;
            hp_ring_reader_mark_loss(reader);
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

void hp_ring_reader_drain(struct hp_recorder *recorder, struct hp_process *process,
                          struct hp_ring_reader *reader)
{
    struct hp_ring *ring = reader->ring;
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_acquire);
    uint64_t moved_at = atomic_load_explicit(&ring->moved_at, memory_order_acquire);
    if (reader->number == 0)
        note_shortages(recorder, reader);
    reader->draining = true;
    if (!moved_at || reader->tail < moved_at)
        read_storage(recorder, process, reader, hp_ring_small_storage(ring),
                     moved_at ? HP_MIN(head, moved_at) : head);
    /* The thread has moved to a larger ring, which can be read once its descriptor has arrived. */
    if (moved_at && (reader->large_storage || reader->lacks_large_storage))
        read_storage(recorder, process, reader,
                     (struct hp_ring_storage){reader->large_storage, HP_RING_LARGE_CAPACITY}, head);
    reader->draining = false;
    bool suspended = !hp_sink_in_recorded_time(&recorder->sink, hp_recorder_now(recorder));
    if (ring->thread_statistics.suspended != suspended)
        ring->thread_statistics.suspended = suspended;
    uint64_t lost = ring->lost;
    recorder->state.events_lost += lost - reader->lost;
    reader->lost = lost;
}

bool hp_ring_reader_open_call(struct hp_recorder *recorder, struct hp_process *process,
                              struct hp_ring_reader *reader, struct hp_open_call_row *call)
{
    struct hp_ring *ring = reader->ring;
    uint64_t begin = ring->call_begin;
    uint32_t number = ring->call_path, object = ring->call_object;
    int32_t peer = ring->call_peer, tag = ring->call_tag;
    hp_ring_reader_drain(recorder, process, reader);
    const struct hp_thread_writer *thread_writer = &reader->thread_writer;
    if (!begin || begin != ring->call_begin || !thread_writer->sink || begin < thread_writer->end)
        return false;
    *call = (struct hp_open_call_row){
        .begin = begin,
        .thread = thread_writer->thread,
        .path = hp_ring_reader_path(reader, number),
        .object = object,
        .peer = object ? peer : HP_PEER_NONE,
        .tag = object ? tag : 0,
    };
    return call->path != HP_NONE;
}
