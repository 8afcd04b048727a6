/* The declarations that wrappers are generated from. Open MPI 4 has persistent collectives only as
 * an extension. */
#ifndef HP_MPIWRAP_MPI_HEADERS_H
#define HP_MPIWRAP_MPI_HEADERS_H

/* Open MPI still exports the functions that MPI 3 removed, and old programs call them. */
#define OMPI_OMIT_MPI1_COMPAT_DECLS 0

#include <mpi.h>

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION == 4
#include <mpi-ext.h>
#endif

/* The library that runs may be newer than this header, and must not make thread communicators
 * unseen: their threads call MPI at once, whatever the thread level. */
#if defined(MPICH_NAME) || defined(MPICH_VERSION)
int PMPIX_Threadcomm_init(MPI_Comm comm, int threads, MPI_Comm *made);
#endif

#endif
