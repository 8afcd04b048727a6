/* How the probe calls the collectors, of which it knows nothing else. runtime/collectors/list.h
 * names them, and docs/internals/extending.md shows how to add one. */
#ifndef HP_PROBE_HOOKS_H
#define HP_PROBE_HOOKS_H

#include "runtime/probe/api.h"
#include "runtime/probe/probe.h"

/* The half of a collector that runs inside the program, under the rules of probe.h. Any hook may be
 * NULL. A hook that takes a thread runs on that thread, while it is busy and has a thread buffer,
 * and so may append records. Hooks run in the order of the list, but `stop` in reverse. */
struct hp_collector {
    /* Once in each program image, before the first thread starts. If it returns false, no other
     * hook of this collector runs. One that cannot work says why with hp_probe_warn. */
    bool (*start)(void);
    void (*start_thread)(struct hp_thread *thread);
    void (*stop_thread)(struct hp_thread *thread);

    /* In a forked child, whose one thread has its parent's state. If the child is recorded,
     * `start_thread` follows. */
    void (*fork_child)(void);

    /* In a signal handler: a sample has been appended under HP_SCRATCH_PATH, at the ticks
     * `thread->gap_begin`. Its stack is still in the thread buffer. */
    void (*sample)(struct hp_thread *thread);

    /* Around a traced call (MPI or CUDA), whose path is `thread->call_path`. The first two lie
     * within the call's time; `call_recorded` follows its last event. After an exception or a
     * longjmp out of the call, only the first has run. These three and the next must keep errno. */
    void (*call_enter)(struct hp_thread *thread);
    void (*call_exit)(struct hp_thread *thread);
    void (*call_recorded)(struct hp_thread *thread);

    /* A named region begins or ends at `ticks`. Its record follows. */
    void (*region)(struct hp_thread *thread, uint64_t ticks);

    /* For summed calls (OS and OpenMP); see call_statistics.h. `sample_deferred` runs in a signal
     * handler, for a sample that fell into one. `summed_call` follows the event of one that was
     * long or had such a sample. `long_summed_call` comes before a long one's event, with the gap
     * that it ended and a lower bound on the thread's CPU time at the end of that gap. */
    void (*sample_deferred)(struct hp_thread *thread);
    void (*summed_call)(struct hp_thread *thread, uint32_t path);
    void (*long_summed_call)(struct hp_thread *thread, uint64_t gap_begin, uint64_t gap_end,
                             int64_t cpu_ns);

    /* The program is about to pause or resume the recording. The thread may be in any state. */
    void (*pause)(bool paused);

    /* Hands over what the collector holds back, within a bounded time. */
    void (*flush)(enum hp_flush_reason reason);

    /* The process is about to end. It may run twice, in a signal handler, or inside a call. */
    void (*stop)(void);
};

/* All collectors, then NULL. runtime/collectors/list.c defines it. */
extern const struct hp_collector *const hp_collectors[];

/* Those that have started, then NULL. */
extern const struct hp_collector *_Atomic hp_started_collectors[];

#define HP_RUN_HOOKS(hook, ...)                                                                    \
    do {                                                                                           \
        const struct hp_collector *collector_;                                                     \
        for (size_t number_ = 0; (collector_ = hp_started_collectors[number_]); number_++)         \
            if (collector_->hook)                                                                  \
                collector_->hook(__VA_ARGS__);                                                     \
    } while (0)

/* Points hp_api to the entry points that run the hooks around calls, if a collector that has
 * started has any. Otherwise a call does not even test for them. */
void hp_api_choose(void);

#endif
