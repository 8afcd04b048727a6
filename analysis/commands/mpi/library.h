/* The MPI library of the parallel merge. It is opened at run time, since the libraries that share
 * an ABI do not share a name. */
#ifndef HP_ANALYSIS_COMMANDS_MPI_LIBRARY_H
#define HP_ANALYSIS_COMMANDS_MPI_LIBRARY_H

#include <mpi.h>

/* Opens the library at its first call. Exits if there is none, or it lacks the function. */
void *hp_mpi_function(const char *name);

#define HP_MPI(name) ((__typeof__(&MPI_##name))hp_mpi_function("MPI_" #name))

#endif
