/* A solver with a slow rank, whose names would run a script in a page that did not escape them. */
#include "../common_mpi.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) (void)0
#define nvtxRangePop() (void)0
#endif

#define MARKUP "</script><img src=x onerror=alert(1)>"

enum {
    STEPS = 10,
    SLOW_RANK = 2,
    HALO = 125,
    HALO_TAG = 7,
    PAGE = 4096,
    TOUCHED_BYTES = 32 << 20
};

static NOINLINE void marked_up(void) __asm__("\"<b>bold</b><!--\"");
static NOINLINE void marked_up(void)
{
    SPIN(0.008);
}

static NOINLINE void slow_function(void)
{
    SPIN(0.04);
}

static NOINLINE void exchange_halo(void)
{
    static double out[HALO], in[HALO];
    MPI_Request request;
    MPI_Irecv(in, HALO, MPI_DOUBLE, left, HALO_TAG, WORLD, &request);
    MPI_Send(out, HALO, MPI_DOUBLE, right, HALO_TAG, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Each rank makes this call once, so its totals are those of one event. */
static NOINLINE void share_result(MPI_Comm comm)
{
    static int result[300];
    if (rank == SLOW_RANK)
        sleep_for(0.1);
    MPI_Bcast(result, sizeof result / sizeof *result, MPI_INT, SLOW_RANK, comm);
}

int main(void)
{
    start_mpi();
    MPI_Comm named;
    MPI_Comm_dup(WORLD, &named);
    MPI_Comm_set_name(named, MARKUP);
    volatile char *memory = malloc(TOUCHED_BYTES);
    for (size_t i = 0; i < TOUCHED_BYTES; i += PAGE)
        memory[i] = 1;
    MPI_Barrier(WORLD);
    for (int step = 0; step < STEPS; step++) {
        nvtxRangePushA(MARKUP);
        marked_up();
        nvtxRangePop();
        if (rank == SLOW_RANK)
            slow_function();
        exchange_halo();
        MPI_Allreduce(MPI_IN_PLACE, &(int){1}, 1, MPI_INT, MPI_SUM, WORLD);
    }
    share_result(named);
    MPI_Comm_free(&named);
    MPI_Finalize();
    free((void *)memory);
    return 0;
}
