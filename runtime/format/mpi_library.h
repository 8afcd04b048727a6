/* Tells the modules of MPI itself from those of other PMPI tools, such as libmpiP.so, which define
 * the same functions. */
#ifndef HP_FORMAT_MPI_LIBRARY_H
#define HP_FORMAT_MPI_LIBRARY_H

#include <fnmatch.h>
#include <stdbool.h>

static inline bool hp_is_mpi_library(const char *base_name)
{
    return fnmatch("libmpi@(.so|ch.so|ch_|_)*", base_name, FNM_EXTMATCH) == 0;
}

#endif
