/* The state of libhprof, the library that is preloaded into the program.
 *
 * Four words recur. A thread is "busy" while it is in a wrapper or in hprof's own code. A "gap" is
 * the time between two traced calls of a thread. A "path number" is a thread's short name for a
 * call stack that it has sent to the recorder once (path_cache.h). A "signature" is all that an
 * event says apart from its times: call path, operation, communicator, peer, tag and bytes.
 *
 * Rules for all code that runs there: never exit, print only through hp_probe_warn, leave errno and
 * the descriptors as they were, and wait only for a bounded time. A function that a signal handler
 * may call says so, and then neither allocates nor takes a lock that it can wait on. */
#ifndef HP_PROBE_PROBE_H
#define HP_PROBE_PROBE_H

#include "runtime/protocol/ring.h"
#include "runtime/protocol/setup.h"

#include <signal.h>

#define HP_EXPORT __attribute__((visibility("default")))
#define HP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

enum {
    HP_WORK_STACK_BYTES = 64 * 1024,
    HP_SIGNAL_STACK_BYTES = 64 * 1024,
    HP_MAX_NESTED_TEAMS = 8,
    HP_PATH_BUCKETS = 1024,
    HP_PATH_CACHE_SMALL_WORDS = 4 * 1024,
    HP_PATH_CACHE_LARGE_WORDS = 144 * 1024,
};

/* A call stack, innermost frame first. */
struct hp_captured_stack {
    uint64_t frames[HP_MAX_FRAMES];
    /* Where the return addresses were read from, those of hprof's own frames included. */
    const uintptr_t *sources[2 * HP_MAX_FRAMES];
    uint32_t frame_count, source_count;
    bool truncated;
};

struct hp_path_cache {
    uint32_t generation;     /* hp_module_generation when the cache was last emptied */
    uint32_t used, capacity; /* words */
    uint32_t next_number;
    uint64_t *words; /* `small_words`, until those have been filled once */
    uint32_t buckets[HP_PATH_BUCKETS];
    uint64_t small_words[HP_PATH_CACHE_SMALL_WORDS];
};

/* A ring, and the memory that its thread works in. When the thread ends, the next takes it over. */
struct hp_thread_buffer {
    /* The stacks grow down, towards the guard page. */
    _Alignas(4096) char guard[4096];
    char signal_stack[HP_SIGNAL_STACK_BYTES];
    char work_stack[HP_WORK_STACK_BYTES];
    char *work_top; /* of `work_stack`, unless a collector needs a larger one */
    struct hp_thread_buffer *next_free;
    struct hp_ring *ring;
    struct hp_ring_storage storage;
    uint64_t head;
    uint64_t limit;      /* up to here, appending needs no look at the recorder */
    uint64_t stalled_at; /* the tail + 1 at which waiting for the recorder was given up, or 0 */
    bool lost_some;      /* since the last event that was kept */
    bool is_working;     /* the work stack is in use */
    uint32_t number;     /* of its ring, in the process */
    uint8_t defined_modules[HP_MAX_MODULES / 8];
    uint64_t slot_keys[HP_STATISTICS_SLOTS]; /* what each slot stands for; 0 is nothing */
    uint64_t last_slot_serial;
    struct hp_team *teams[HP_MAX_NESTED_TEAMS]; /* for the OpenMP regions that it begins, or NULL */
    struct hp_captured_stack stack;
    struct hp_path_cache paths;
};

/* See signal_stack.h. */
struct hp_signal_stack {
    char *lent;       /* or NULL */
    stack_t replaced; /* what the program has set, while the kernel has `lent` in its place */
    bool is_swapped; /* the kernel has been given `replaced` for a handler, and may still have it */
};

struct hp_thread {
    /* Non-zero while the thread is busy: the wrapper's frame address, or HP_BUSY_*. Signal handlers
     * then leave the buffer alone, so it has one writer at a time. */
    volatile uintptr_t busy;
    struct hp_thread_buffer *buffer; /* NULL: nothing is recorded for this thread */
    uint64_t next_attach; /* after a failure, the ticks before which it is not tried again */
    bool in_handler, is_exiting;
    bool holds_signals; /* between hp_critical_section_enter and hp_critical_section_leave */
    bool sums_os_calls; /* calls of the C library count now; implies a `buffer` */
    uint8_t role;       /* enum hp_thread_role */
    uintptr_t busy_before_append;
    uintptr_t stack_low, stack_high;
    struct hp_signal_stack signal_stack;

    /* The call in progress. */
    uint64_t call_begin;
    const struct hp_path_entry *path_entry;
    uint32_t call_path;
    enum {
        HP_CALL_OPEN,    /* entered; its event is not in the ring yet */
        HP_CALL_WRITTEN, /* its event is in the ring; further operations may follow */
        HP_CALL_DROPPED  /* not recorded, or no call is in progress */
    } call_state;

    /* CPU time outside calls; see cpu_time.h. */
    uint64_t gap_begin, cpu_read_ticks, long_call_ticks;
    int64_t cpu_read_ns;
    uint32_t calls_on_cpu; /* long calls in a row that did not lose the CPU */
    uint64_t idle_ticks;   /* of an OpenMP worker in this gap; they count as off the CPU */

    /* The summed call in progress; see call_statistics.h. */
    const void *summed_code;
    uint64_t summed_end; /* the ticks at which the last one ended, or an OpenMP worker woke */
    int64_t deferred_sample_ns;
    long sleeps; /* the kernel's count of voluntary switches, after the last long call */

    /* Where the parallel region that this thread is a worker of was begun, or NULL. */
    const struct hp_parallel_origin *origin;

    int64_t dropped_sample_ns; /* the weight of the last sample that found the thread busy */
};

/* Values of `busy` for hprof's own work outside a wrapped call, and for a thread inside fork. */
#define HP_BUSY_OUTSIDE_CALL UINTPTR_MAX
#define HP_BUSY_IN_FORK (UINTPTR_MAX - 1)

/* Initial-exec, because the other models may allocate when first used in a signal handler. */
extern __thread struct hp_thread hp_self __attribute__((tls_model("initial-exec")));

extern struct hp_setup hp_setup;

/* False before the start, on a rank that is left out, and once the recorder has gone. */
extern atomic_bool hp_recording;

static inline uint64_t hp_now(void)
{
    return hp_ticks_now(&hp_setup.clock);
}

static inline void hp_thread_set_busy(struct hp_thread *thread, uintptr_t busy)
{
    atomic_signal_fence(memory_order_seq_cst);
    thread->busy = busy;
    atomic_signal_fence(memory_order_seq_cst);
}

static inline bool hp_thread_owns_address(const struct hp_thread *thread, uintptr_t address)
{
    return address >= thread->stack_low && address < thread->stack_high;
}

/* The OS calls of MPI's and CUDA's own threads are not the program's, and are left out. */
static inline bool hp_thread_traces_os(const struct hp_thread *thread)
{
    return (hp_setup.flags & HP_SETUP_TRACES_OS) && thread->role != HP_THREAD_LIBRARY;
}

/* Ends the call in progress if an exception or a longjmp out of an error handler has left it.
 * Returns true if the thread is then no longer busy. Safe in a signal handler. */
bool hp_call_end_if_abandoned(struct hp_thread *thread);

/* Starts the probe unless that has been done. Another library's constructor may make a thread or
 * call MPI before libhprof's has run. */
void hp_probe_start(void);

/* From now on this process, like the one that hprof-run started, reports how it ends. */
void hp_probe_become_rank(void);
bool hp_probe_reports_end(void);

/* Ends the recording of this process silently. */
void hp_probe_stop(void);

/* Ends the recording because the recorder has gone; one process of the job prints a warning. Safe
 * in a signal handler. */
void hp_probe_lose_recorder(void);

/* False in a child of vfork, which shares this memory and must leave it alone. */
bool hp_probe_owns_process(void);

/* Tells the recorder how the process ends, and waits for its flush. Safe in a signal handler. */
void hp_probe_report_end(enum hp_ending ending, int code);

/* Leaves a sentence in the rank's file, and prints it on the one rank that prints
 * the job's warnings. */
void hp_probe_warn(const char *text);

/* Writes to standard error, if that is still the file that it was at the start. Safe in a signal
 * handler; may change errno. */
void hp_probe_print(const char *line, size_t length);

/* The folder that libhprof.so was loaded from, or "". */
const char *hp_probe_library_folder(void);

/* A definition other than libhprof's in any loaded library, or NULL. */
void *hp_symbol_find(const char *symbol);

/* The next definition of a function of the C library, with that symbol `version`, or if that is
 * NULL the default one. Safe in a signal handler, and before the probe has started. */
void *hp_probe_find_next(const char *name, const char *version);

static inline void *hp_probe_next(void *_Atomic *cache, const char *name, const char *version)
{
    void *function = atomic_load_explicit(cache, memory_order_relaxed);
    if (HP_UNLIKELY(!function))
        *cache = function = hp_probe_find_next(name, version);
    return function;
}

#define HP_NEXT(function)                                                                          \
    __extension__({                                                                                \
        static void *_Atomic next_;                                                                \
        (__typeof__(&(function)))hp_probe_next(&next_, #function, NULL);                           \
    })

#endif
