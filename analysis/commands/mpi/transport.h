/* The merge's transport, on MPI_COMM_WORLD. */
#ifndef HP_ANALYSIS_COMMANDS_MPI_TRANSPORT_H
#define HP_ANALYSIS_COMMANDS_MPI_TRANSPORT_H

#include "merge/parallel/transport.h"

#include <stdbool.h>

/* Starts MPI. The transport finalises it when this process leaves. */
const struct hp_transport *hp_transport_start(int *argc, char ***argv);

/* Whether the processes have begun to work together and have not left. Others may then be waiting
 * for this one anywhere. */
bool hp_transport_is_busy(void);

/* Ends all processes. */
_Noreturn void hp_transport_abort(void);

#endif
