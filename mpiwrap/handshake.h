/* Finds out whether every rank of the job runs under hprof. Only then may hprof make collective
 * calls, and it must never send to a rank that would take the message for the program's.
 *
 * Ranks form a binary tree, and the two ends of each edge meet in the run's folder. Before MPI_Init
 * both try to make the edge's directory; the second marks it. After MPI_Init the first tries to
 * remove it, and fails if it is marked. Either way both ends reach the same answer, with no listing
 * and no timeout. A folder that the two do not share only makes the answer no. */
#ifndef HP_MPIWRAP_HANDSHAKE_H
#define HP_MPIWRAP_HANDSHAKE_H

#include <stdbool.h>

/* Before MPI_Init. */
void hp_handshake_offer(void);

/* After MPI_Init, before the program can send anything. If it returns true, *vote has become true
 * only if it was true on every rank. */
bool hp_handshake_conclude(bool *vote);

#endif
