/* Two ranks with planted page faults and software-defined events; see test_counters.py. */
#include "counters.h"

#include <mpi.h>
#include <pthread.h>

#ifdef WITH_NVTX
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) (void)0
#define nvtxRangePop() (void)0
#endif

static int rank;

static NOINLINE void fault(void)
{
    TOUCH_SLOWLY(10000 * (rank + 1), 0.3);
}

static NOINLINE void spin(void)
{
    SPIN(0.3);
}

static NOINLINE void *fault_on_thread(void *unused)
{
    TOUCH_SLOWLY(4000, 0.1);
    return unused;
}

/* MPI calls this, so all of it is inside MPI_Reduce_local. */
static void faulting_operation(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)count, (void)type;
    TOUCH(10);
    items += 7;
}

static NOINLINE void around_mpi(void)
{
    MPI_Op operation;
    int in = 0, inout = 0;
    MPI_Op_create(faulting_operation, 1, &operation);
    for (int i = 0; i < 500; i++) {
        MPI_Reduce_local(&in, &inout, 1, MPI_INT, operation);
        SPIN(0.0001);
    }
}

/* These two take turns far more quickly than samples come. */
static NOINLINE void short_fault(void)
{
    TOUCH(10);
    items += 3;
    SPIN(0.0001);
}

static NOINLINE void short_spin(void)
{
    SPIN(0.0001);
}

static NOINLINE void take_turns(void)
{
    for (int i = 0; i < 500; i++) {
        short_fault();
        MPI_Barrier(MPI_COMM_SELF);
        short_spin();
        MPI_Barrier(MPI_COMM_SELF);
    }
}

static NOINLINE void in_regions(void)
{
    for (int i = 0; i < 100; i++) {
        nvtxRangePushA("faults");
        TOUCH(30);
        items += 5;
        nvtxRangePop();
        nvtxRangePushA("none");
        ARITHMETIC(10000);
        nvtxRangePop();
    }
}

#define PROCESS(count, seconds)                                                                    \
    do {                                                                                           \
        double start_ = cpu_time();                                                                \
        for (int item_ = 1; item_ <= (count); item_++, items++)                                    \
            while (cpu_time() < start_ + (seconds)*item_ / (count))                                \
                ARITHMETIC(20000);                                                                 \
    } while (0)

static NOINLINE void more_work(void)
{
    PROCESS(rank ? 3000 : 1000, rank ? 0.45 : 0.15);
}

static NOINLINE void slower_work(void)
{
    PROCESS(1000, rank ? 0.45 : 0.15);
}

static int pause_and_end(void)
{
    items += 1;
    MPI_Pcontrol(0);
    items += 10;
    spin();
    items += 20;
    MPI_Pcontrol(1);
    items += 100;
    return MPI_Finalize();
}

int main(int argc, char **argv)
{
    register_items();
    MPI_Init(&argc, &argv);
    if (argc > 1)
        return pause_and_end();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    double wall_begin = wall_time(), cpu_begin = cpu_time();
    fault();
    spin(); /* with no call between the two, only samples tell them apart */
    MPI_Barrier(MPI_COMM_SELF);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fault_on_thread, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    around_mpi();
    MPI_Barrier(MPI_COMM_SELF);
    take_turns();
    in_regions();
    MPI_Barrier(MPI_COMM_SELF);
    more_work();
    MPI_Barrier(MPI_COMM_SELF);
    slower_work();
    if (rank == 1) /* it waits for nobody, so only a busy machine keeps it from running */
        printf("running_share %f\n", (cpu_time() - cpu_begin) / (wall_time() - wall_begin));
    MPI_Finalize();
    return 0;
}
