/* The declarations that wrappers are generated from. Open MPI 4 has persistent collectives only as
 * an extension. */
#ifndef HP_MPIWRAP_MPI_HEADERS_H
#define HP_MPIWRAP_MPI_HEADERS_H

/* Open MPI still exports the functions that MPI 3 removed, and old programs call them. */
#define OMPI_OMIT_MPI1_COMPAT_DECLS 0

#include <mpi.h>

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION == 4
#include <mpi-ext.h>

/* Open MPI 5 has the same ABI and these too. Unseen, their requests would seem to move nothing. */
int PMPI_Isendrecv(const void *, int, MPI_Datatype, int, int, void *, int, MPI_Datatype, int, int,
                   MPI_Comm, MPI_Request *);
int PMPI_Isendrecv_replace(void *, int, MPI_Datatype, int, int, int, int, MPI_Comm, MPI_Request *);
int PMPI_Psend_init(const void *, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info,
                    MPI_Request *);
int PMPI_Precv_init(void *, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info,
                    MPI_Request *);
int PMPI_Pready(int, MPI_Request);
int PMPI_Pready_range(int, int, MPI_Request);
int PMPI_Pready_list(int, int *, MPI_Request);
int PMPI_Parrived(MPI_Request, int, int *);
int PMPI_Comm_idup_with_info(MPI_Comm, MPI_Info, MPI_Comm *, MPI_Request *);
#endif

/* The library that runs may be newer than this header, and must not make thread communicators
 * unseen: their threads call MPI at once, whatever the thread level. */
#if defined(MPICH_NAME) || defined(MPICH_VERSION)
int PMPIX_Threadcomm_init(MPI_Comm comm, int threads, MPI_Comm *made);
#endif

#endif
