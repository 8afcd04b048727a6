/* What hprof-run finds out about this node. Callers free all text. */
#ifndef HP_LAUNCH_NODE_H
#define HP_LAUNCH_NODE_H

#include "runtime/base/clock.h"

/* The first line of a file, or "". */
char *hp_node_read_line(const char *path);

char *hp_node_clock_source(void);

/* True if the kernel itself keeps time with the cycle counter, having checked that it is steady and
 * the same on all cores. */
bool hp_node_trusts_cycles(void);

/* Takes half a millisecond if it counts cycles. */
struct hp_tick_clock hp_node_calibrate(bool counts_cycles);

/* Whether a seccomp filter limits this process's system calls. */
bool hp_node_has_seccomp(void);

/* 0 if samples between the kernel's ticks can be had, else the errno. */
int hp_node_perf_error(void);

/* The CPUs that this process may run on, as "0-3". */
char *hp_node_cpus(void);

#endif
