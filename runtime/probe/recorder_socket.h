/* Messages to the recorder. Safe in a signal handler; they may change errno. */
#ifndef HP_PROBE_RECORDER_SOCKET_H
#define HP_PROBE_RECORDER_SOCKET_H

#include "runtime/probe/probe.h"

/* Sets the pid and image by which the recorder knows this process:
 * at the start, and in a forked child. */
void hp_recorder_socket_set_identity(void);

/* Both return false if the message did not go. If the recorder is gone they end the recording. */
bool hp_recorder_socket_send_memory(int fd, uint32_t ring, bool is_large_storage);
bool hp_recorder_socket_wake(void);

/* Waits at most `timeout_ms` for the flush, and prints the recorder's warning if it has one.
 * Returns true if this process is to print the report of --stats, on hp_setup.folder. */
bool hp_recorder_socket_report_end(enum hp_ending ending, int code, int timeout_ms);

#endif
