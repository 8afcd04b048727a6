/* The rows of `processes` and `threads`. Those that come too late or have no room are pooled:
 * their figures still count, but under a row that they share. */
#ifndef HP_RECORDER_THREADS_H
#define HP_RECORDER_THREADS_H

#include "runtime/protocol/ring.h"

#include <stdbool.h>

struct hp_process;
struct hp_ring_reader;
struct hp_recorder;

/* The row for a new process. */
uint32_t hp_threads_add_process(struct hp_recorder *recorder,
                                const struct hp_socket_message *message);

/* Gives a pooled process rows of its own, because it is about to become the rank. */
void hp_threads_unpool_process(struct hp_recorder *recorder, struct hp_process *process);

/* Begins the thread writer of the thread that now has the reader's ring. */
void hp_threads_begin(struct hp_recorder *recorder, struct hp_process *process,
                      struct hp_ring_reader *reader, const struct hp_thread_body *body);

/* Closes the thread writer of the reader's thread, which has ended. */
void hp_threads_end(struct hp_process *process, struct hp_ring_reader *reader);

/* The thread under which the reader's call statistics and usage go now. */
uint32_t hp_threads_listed(struct hp_recorder *recorder, struct hp_ring_reader *reader);

#endif
