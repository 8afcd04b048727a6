/* A mock of Darshan. Like it, this defines the PMPI_ names as well as the plain ones, defines the C
 * library's without a version, finds the real functions with dlsym, and reports in MPI_Finalize. */
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum {
    STARTS,
    BARRIERS,
    BYTES,
    COUNTS
};

static int counts[COUNTS], watched = -1;

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    counts[STARTS]++;
    return NEXT(PMPI_Init_thread)(argc, argv, required, provided);
}

int MPI_Init(int *argc, char ***argv)
{
    counts[STARTS]++;
    return NEXT(PMPI_Init)(argc, argv);
}

int MPI_Barrier(MPI_Comm comm)
{
    counts[BARRIERS]++;
    return NEXT(PMPI_Barrier)(comm);
}

int MPI_Finalize(void)
{
    int rank, sums[COUNTS];
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Reduce(counts, sums, COUNTS, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("the tool saw %d starts, %d barriers, %d bytes\n", sums[STARTS], sums[BARRIERS],
               sums[BYTES]);
    return NEXT(PMPI_Finalize)();
}

extern __typeof__(MPI_Init_thread) PMPI_Init_thread __attribute__((alias("MPI_Init_thread")));
extern __typeof__(MPI_Init) PMPI_Init __attribute__((alias("MPI_Init")));
extern __typeof__(MPI_Barrier) PMPI_Barrier __attribute__((alias("MPI_Barrier")));
extern __typeof__(MPI_Finalize) PMPI_Finalize __attribute__((alias("MPI_Finalize")));

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = NEXT(open)(path, flags, va_arg(rest, int));
    va_end(rest);
    if (strncmp(path, "part-", strlen("part-")) == 0)
        watched = fd;
    return fd;
}

ssize_t write(int fd, const void *bytes, size_t size)
{
    if (fd == watched)
        counts[BYTES] += (int)size;
    return NEXT(write)(fd, bytes, size);
}

int close(int fd)
{
    if (fd == watched)
        watched = -1;
    return NEXT(close)(fd);
}
