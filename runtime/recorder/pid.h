/* Watching processes that are not the recorder's children. */
#ifndef HP_RECORDER_PID_H
#define HP_RECORDER_PID_H

#include <stdbool.h>

/* A descriptor that becomes readable when `pid` ends, or -1 on a kernel without them. */
int hp_pid_watch(int pid);
bool hp_pid_has_ended(int pid, int pidfd);

/* The status of a process that has ended, as wait() gives it, or -1. It can be had until the parent
 * has collected it, and from Linux 6.15 also afterwards. */
int hp_pid_status(int pid, int pidfd);

#endif
