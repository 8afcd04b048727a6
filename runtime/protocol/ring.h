/* How a profiled process talks to its recorder. Both come from one build, so none of this is a
 * stable format.
 *
 * Each thread appends records to a ring of its own, in a memfd: it has no name, needs no room in
 * /dev/shm and vanishes with its last user. A ring begins with small storage, and moves to large
 * storage when the small one is first half full. The process hands memory over, and asks for
 * flushes, on short connections to the recorder's socket, so it keeps no descriptor open. */
#ifndef HP_PROTOCOL_RING_H
#define HP_PROTOCOL_RING_H

#include "runtime/base/build_id.h"
#include "runtime/format/gpu_rows.h"
#include "runtime/format/rows.h"
#include "runtime/format/tables/list.h"
#include "runtime/format/tables/usage.h"
#include "runtime/protocol/call_statistics.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

enum {
    HP_RECORD_MAX_BYTES = 32 * 1024,
    HP_RING_HEADER_BYTES = 48 * 1024,
    HP_RING_SMALL_CAPACITY = 64 * 1024,
    HP_RING_LARGE_CAPACITY = 1024 * 1024,
    /* No record wraps: one that begins near the end of the storage runs on into spare room. */
    HP_RING_BYTES = HP_RING_HEADER_BYTES + HP_RING_SMALL_CAPACITY + HP_RECORD_MAX_BYTES,
    HP_RING_LARGE_STORAGE_BYTES = HP_RING_LARGE_CAPACITY + HP_RECORD_MAX_BYTES,
    HP_MAX_FRAMES = 512,
    HP_MAX_MODULES = 4096,
    HP_MAX_PATH_NUMBERS = 8192,
};

/* Why a process records less than it should. */
enum hp_shortage {
    HP_SHORTAGE_MEMORY,
    HP_SHORTAGE_RINGS,
    HP_SHORTAGE_TIMERS,
    HP_SHORTAGE_FAIR_TICKS,
    HP_SHORTAGES
};

/* Samples arrive as SIGURG rather than SIGPROF, which belongs to programs built with -pg. It is
 * ignored by default, so a stray one, after exec or a reset of all handlers, kills nothing. */
#define HP_SAMPLE_SIGNAL SIGURG

/* A thread's wish for a perf event that sends it that signal, in one word. 0 is none. */
static inline uint64_t hp_perf_request(int32_t tid, int64_t period_ns)
{
    return (uint64_t)tid << 32 | (uint32_t)period_ns;
}

static inline int32_t hp_perf_request_tid(uint64_t request)
{
    return (int32_t)(request >> 32);
}

static inline int64_t hp_perf_request_period_ns(uint64_t request)
{
    return (uint32_t)request;
}

/* The header, which its small storage follows. */
struct hp_ring {
    /* Written by the thread. */
    _Alignas(128) _Atomic uint64_t head; /* bytes ever appended */
    _Atomic uint64_t lost;               /* records dropped */
    /* The call in progress. `call_begin` is 0 outside one, and is stored after `call_path`. */
    _Atomic uint64_t call_begin;
    _Atomic uint32_t call_path, call_object;
    _Atomic int32_t call_peer, call_tag;
    _Atomic uint64_t moved_at; /* records from here on are in the large storage; 0 until then */
    _Atomic uint64_t perf_request;
    /* Written by any thread, in the first ring of a process only. */
    _Atomic uint64_t lost_by_process;
    _Atomic uint32_t shortages; /* a bit for each enum hp_shortage */
    /* Written by the recorder. */
    _Alignas(128) _Atomic uint64_t tail; /* bytes ever consumed */
    _Atomic uint64_t perf_grant;         /* the request that is in force, or 0 */
    _Atomic uint32_t
        recorder_has_finished; /* the recorder has ended in order, before this process */

    _Alignas(128) struct hp_thread_statistics thread_statistics;
};

_Static_assert(sizeof(struct hp_ring) <= HP_RING_HEADER_BYTES,
               "the statistics must fit the header");

struct hp_ring_storage {
    char *bytes;
    size_t capacity; /* a power of two */
};

/* The next ring of the same memfd. */
static inline struct hp_ring *hp_ring_after(struct hp_ring *ring)
{
    return (struct hp_ring *)((char *)ring + HP_RING_BYTES);
}
static inline struct hp_ring_storage hp_ring_small_storage(struct hp_ring *ring)
{
    return (struct hp_ring_storage){(char *)ring + HP_RING_HEADER_BYTES, HP_RING_SMALL_CAPACITY};
}

static inline void *hp_ring_at(struct hp_ring_storage storage, uint64_t position)
{
    return storage.bytes + (position & (storage.capacity - 1));
}

/* ---- Records ------------------------------------------------------------------------------- */

enum hp_record_type {
    HP_RECORD_EVENT,
    HP_RECORD_THREAD, /* the ring now belongs to this thread, and has no path numbers */
    HP_RECORD_MODULE,
    HP_RECORD_PATH,
    HP_RECORD_OBJECT,
    HP_RECORD_MEMBERS,  /* for the next HP_RECORD_OBJECT */
    HP_RECORD_METADATA, /* key, NUL, value, NUL */
    HP_RECORD_MPI,
    HP_RECORD_REGION,
    HP_RECORD_LAUNCH,
    HP_RECORD_PENDING,
    HP_RECORD_GPU,
    HP_RECORD_DEVICE,
    HP_RECORD_COLLECTOR_ROW,
    HP_RECORD_STATISTICS_SLOT,
    HP_RECORD_LONG_CALL,
    HP_RECORD_USAGE,
    HP_RECORD_TYPES
};

/* Before each body. `size` includes this header and is a multiple of 8. */
struct hp_record {
    uint32_t size, type;
};

/* In a signature's flags, in rings only: the program has paused the recording. */
#define HP_FLAG_PAUSED 0x8000

/* The signature's `path` is a path number of this ring. */
struct hp_event_body {
    uint64_t begin, length;
    struct hp_signature signature;
};

struct hp_thread_body {
    uint64_t begin;
    int32_t tid;
};

/* Comes before the first path in this ring that uses the module. Its path follows. */
struct hp_module_body {
    uint32_t number;
    uint32_t deleted; /* whatever is at its path now is another file */
    char build_id[HP_BUILD_ID_ROOM];
};

/* A frame is a module's number above the address in that module. Module 0 is "none". */
#define HP_FRAME_MODULE_SHIFT 48

/* Defines or redefines a path number. `frame_count` frames follow, innermost first, and then the
 * name of a leaf to hang below them, which is empty if `leaf_kind` is HP_FRAME_CODE. */
struct hp_path_body {
    uint32_t number, frame_count, leaf_kind, truncated;
};

/* The name and the creator follow, each with its NUL. */
struct hp_object_body {
    uint64_t id;
    uint32_t number, kind, size, remote_size;
};

struct hp_mpi_body {
    uint32_t phase;
    int32_t rank, size;
};

/* The name follows, for a beginning or a mark. */
struct hp_region_body {
    uint64_t ticks, bytes;
    uint32_t domain; /* pushes and pops nest within one */
    uint32_t range;  /* pairs a start with its end; 0 in a push or pop */
    uint32_t kind;   /* HP_EVENT_REGION_BEGIN, HP_EVENT_REGION_END or HP_EVENT_MARK */
    uint32_t flags;  /* HP_FLAG_PAUSED or 0 */
};

/* The call in progress, which has path number `path`, launches GPU work under `correlation`. */
struct hp_launch_body {
    uint64_t ticks;
    uint32_t correlation, path, flags;
};

/* Announces that CUPTI will deliver activity records under `correlation`. With a `correlation` of
 * 0, it has instead delivered all that it had for the first `number` of those announcements. */
struct hp_pending_record_body {
    uint64_t number; /* from 1 */
    uint64_t graph;  /* the handle of the graph that was launched, or 0 */
    uint32_t correlation;
    uint32_t is_kernel; /* which always has a record, whereas an empty copy has none */
};

/* `row.begin` and `row.end` are CLOCK_REALTIME nanoseconds, as CUPTI gives them; the recorder fills
 * in `launched`, `path`, `region` and HP_GPU_SHIFTED.
 * The name follows, empty unless it is a kernel. */
struct hp_gpu_body {
    struct hp_gpu_row row;
    uint32_t correlation, other_correlation; /* either may be the launch's; 0 is none */
};

/* The name and the UUID follow, each with its NUL; the row's own two fields are ignored. */
struct hp_device_body {
    struct hp_device_row row;
};

/* A row of that collector table follows, and then `text_count` texts, each with its NUL. */
struct hp_collector_row_body {
    uint16_t table, text_count;
    uint32_t flags; /* HP_FLAG_PAUSED or 0 */
};

/* The slot's assignment has ended with the sums `last`. Unless `serial` is 0 it has a new one,
 * whose name follows. */
struct hp_statistics_slot_body {
    struct hp_call_statistics last;
    uint64_t serial, ticks;
    uint32_t slot, kind, path;
};

/* A summed call that reached the threshold. It took `ticks` in all; `begin` is later than its own
 * if a signal handler made events meanwhile. */
struct hp_long_call_body {
    uint64_t begin, end, ticks;
    int64_t blocked_ns;
    uint32_t path, slot, flags;
};

enum {
    HP_USAGE_CORES = 2048
};

/* The kernel's figures for a thread, since it began. */
struct hp_usage_body {
    uint64_t ticks;
    int64_t running_ns, system_ns; /* the first includes the second */
    int64_t runnable_ns;           /* or -1 */
    uint64_t preemptions;
    uint64_t cpus[HP_USAGE_CORES / 64];
    int32_t core;
    uint16_t role;
    uint16_t is_baseline; /* these are from before the recording; otherwise the thread ends */
    char name[16];
};

/* ---- Messages on the socket ---------------------------------------------------------------- */

enum hp_socket_message_type {
    HP_MESSAGE_WAKE,  /* a ring is filling */
    HP_MESSAGE_RING,  /* comes with a memfd: of new rings, or of large storage */
    HP_MESSAGE_ABORT, /* about to call MPI_Abort */
    HP_MESSAGE_END,   /* the process is ending */
};

/* After ABORT and END the recorder flushes, and closes the connection. Before that it may send
 * a warning for the user, and to the process that is to print --stats, the run's absolute path. */
struct hp_socket_message {
    uint32_t type, ending;
    int32_t code, pid; /* the pid as the process itself sees it */
    uint64_t image;    /* tells the programs apart that one pid runs in turn */
    uint32_t ring;     /* the number of the first new ring, or of the one that gets large storage */
    uint32_t is_large_storage;
    char program[256];
};

#endif
