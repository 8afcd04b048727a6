/* Reading what /proc and /sys say of threads and cores. Any of it may be hidden or gone. */
#ifndef HP_RECORDER_PROC_H
#define HP_RECORDER_PROC_H

#include "runtime/base/memory.h"
#include "runtime/protocol/ring.h"

#include <stdbool.h>

struct hp_memory_reading {
    uint64_t resident_bytes, peak_bytes; /* 0 if unknown */
};

/* Fills all of `usage` but its `ticks`, `role` and `is_baseline`. */
bool hp_proc_read_thread(int pid, int tid, struct hp_usage_body *usage);

/* Whether the thread is known to have run for just this long, at a fraction of that cost. */
bool hp_proc_thread_is_still(int pid, int tid, int64_t running_ns);

/* The id here of the thread that a process in an inner PID namespace calls `inner_tid`, or -1. */
int hp_proc_find_thread(int pid, int inner_tid);

struct hp_memory_reading hp_proc_read_memory(int pid);

struct hp_core_readings {
    struct hp_core_use_row *items; /* times since the node started; the heads are not filled */
    size_t count, capacity;
};

/* Replaces the readings with those of the cores that are online, without `physical`. */
void hp_proc_read_cores(struct hp_core_readings *readings);

/* The lowest core that shares its hardware, or -1. */
int32_t hp_proc_physical_core(int32_t core);

/* ---- The end of a process -------------------------------------------------------------------- */

/* The rest is for processes that are not the recorder's children. */

/* A descriptor that becomes readable when `pid` ends, or -1 on a kernel without them. */
int hp_pid_watch(int pid);
bool hp_pid_has_ended(int pid, int pidfd);

/* The status of a process that has ended, as wait() gives it, or -1. It can be had until the parent
 * has collected it, and from Linux 6.15 also afterwards. */
int hp_pid_status(int pid, int pidfd);

#endif
