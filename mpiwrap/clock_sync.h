/* Measures the clock offsets between hosts. One rank of each host, its leader, plays ping-pong with
 * its parent in a binomial tree, so the time grows with the logarithm of the number of hosts.
 *
 * That happens inside MPI_Init and MPI_Finalize, and in between just after a blocking Barrier or
 * Allreduce of all ranks, when the leaders are together anyway. Which of those calls it follows was
 * agreed in the exchange before: leaders that each decided by their own clock would deadlock. */
#ifndef HP_MPIWRAP_CLOCK_SYNC_H
#define HP_MPIWRAP_CLOCK_SYNC_H

#include "mpiwrap/call.h"

void hp_sync_prepare(void); /* before MPI_Init */
void hp_sync_start(struct hp_call *call);
void hp_sync_before_finalize(struct hp_call *call);

/* Between calls. The exchange is timed as a call of hprof's own, from the same site. */
void hp_sync_after_collective(MPI_Comm comm, struct hp_call_site site);

#endif
