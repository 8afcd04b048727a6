/* exported [abort|pause]: a little of all that an export holds, under names that need escaping. */
#include "../common_mpi.h"

#include <pthread.h>
#include <stdbool.h>
#include <unistd.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) (void)0
#define nvtxRangePop() (void)0
#endif

#define ODD_NAME "=1+1\";'); DROP TABLE StringIds;--\\\n\033[2J\xff\xc3\xa9"
#define ODD_THREAD_NAME "@\"\033[2J\xff"

enum {
    STEPS = 40,
    HALO = 100,
    HELPER_TAG = 9,
    SLEEP_US = 20000,
    UNSENT_TAG = 77,
    DISTURBED_STEP = 10,
    PAUSED_STEPS = 5
};

static NOINLINE void oddly_named(void) __asm__("\"odd;name\xff 12\"");
static NOINLINE void oddly_named(void)
{
    SPIN(0.003);
}

static NOINLINE void compute(void)
{
    SPIN(0.005);
}

/* The second message is received a step late, so one is under way at any time. */
static NOINLINE void exchange(int step)
{
    static int out[STEPS + HALO], in[STEPS + HALO];
    MPI_Request requests[2];
    MPI_Irecv(in, HALO, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
    MPI_Isend(out, HALO, MPI_INT, right, 1, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    if (step < STEPS - 1)
        MPI_Send(out, step + 1, MPI_INT, left, 2, WORLD);
    if (step > 0)
        MPI_Recv(in, STEPS, MPI_INT, right, 2, WORLD, MPI_STATUS_IGNORE);
}

static void *helper_thread(void *unused)
{
    int value = rank;
    pthread_setname_np(pthread_self(), ODD_THREAD_NAME);
    FILE *file = fopen(ODD_NAME, "w");
    CHECK(file && fputs("text", file) >= 0 && fclose(file) == 0);
    usleep(SLEEP_US);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, right, HELPER_TAG, left, HELPER_TAG, WORLD,
                         MPI_STATUS_IGNORE);
    return unused;
}

/* With "abort" rank 0 ends the job while the others wait for it. With "pause" each rank stops
 * recording for a few steps of its own. */
static void disturb(const char *how, int step)
{
    bool pauses = strcmp(how, "pause") == 0;
    if (pauses && (step == DISTURBED_STEP + rank || step == DISTURBED_STEP + rank + PAUSED_STEPS))
        MPI_Pcontrol(step > DISTURBED_STEP + rank);
    if (strcmp(how, "abort") != 0 || step != DISTURBED_STEP)
        return;
    if (rank != 0)
        MPI_Recv(NULL, 0, MPI_INT, 0, UNSENT_TAG, WORLD, MPI_STATUS_IGNORE);
    sleep_for(1.5);
    MPI_Abort(WORLD, 1);
}

int main(int argc, char **argv)
{
    start_threaded_mpi();
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Comm_set_name(half, ODD_NAME);
    for (int step = 0; step < STEPS; step++) {
        disturb(argc > 1 ? argv[1] : "", step);
        nvtxRangePushA(ODD_NAME);
        compute();
        oddly_named();
        exchange(step);
        nvtxRangePop();
        MPI_Bcast(&(int){step}, 1, MPI_INT, 0, half);
    }
    pthread_t helper;
    CHECK(pthread_create(&helper, NULL, helper_thread, NULL) == 0 &&
          pthread_join(helper, NULL) == 0);

    MPI_Request request;
    double sum = 1;
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Comm_free(&half);
    return MPI_Finalize();
}
