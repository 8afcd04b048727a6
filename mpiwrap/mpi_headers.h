/* The declarations that wrappers are generated from. Open MPI 4 has persistent collectives only as
 * an extension. */
#ifndef HP_MPIWRAP_MPI_HEADERS_H
#define HP_MPIWRAP_MPI_HEADERS_H

#include <mpi.h>

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION == 4
#include <mpi-ext.h>
#endif

#endif
