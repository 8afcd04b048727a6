/* The start and the end of MPI in this process. */
#ifndef HP_MPIWRAP_WORLD_H
#define HP_MPIWRAP_WORLD_H

#include "mpiwrap/call.h"

void hp_world_prepare(struct hp_mpi_call *call);
void hp_world_start(struct hp_mpi_call *call, int result);
void hp_world_before_finalize(struct hp_mpi_call *call);
void hp_world_after_finalize(struct hp_mpi_call *call);

#if MPI_VERSION >= 4 || defined(MPI_SESSION_NULL)
#define HP_HAS_SESSIONS 1
void hp_session_start(struct hp_mpi_call *call, MPI_Session session);
void hp_session_before_finalize(const MPI_Session *session);
void hp_session_after_finalize(struct hp_mpi_call *call);
#endif

#endif
