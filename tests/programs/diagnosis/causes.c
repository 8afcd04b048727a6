/* causes CASE: programs whose waiting has one known cause, and balanced ones with none. */
#include "../common_mpi.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#ifdef _OPENMP
#include <omp.h>
#endif

enum {
    STEPS = 8,
    BLOCK_BYTES = 8 << 20 /* so that a write is long enough to be traced */
};

static char block[BLOCK_BYTES];

static NOINLINE void common_work(double seconds)
{
    SPIN(seconds);
}

static NOINLINE void culprit(double seconds)
{
    SPIN(seconds);
}

static NOINLINE void decoy(double seconds)
{
    SPIN(seconds);
}

static NOINLINE void global_sum(MPI_Comm comm)
{
    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
}

static void one_rank(void)
{
    for (int step = 0; step < STEPS; step++) {
        common_work(0.01);
        culprit(rank == 2 ? 0.05 : 0.005);
        global_sum(WORLD);
    }
}

/* Only rank 1 waits for rank 0 itself. */
static void chain(void)
{
    for (int step = 0, token = 0; step < STEPS; step++) {
        common_work(0.005);
        if (rank == 0)
            culprit(0.04);
        else
            MPI_Recv(&token, 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
        if (right)
            MPI_Send(&token, 1, MPI_INT, right, 0, WORLD);
    }
}

/* The decoy is on one rank alone, but the others have as much to do meanwhile. */
static void rotating(void)
{
    for (int step = 0; step < STEPS; step++) {
        (rank == 0 ? decoy : common_work)(0.02);
        MPI_Barrier(WORLD);
        if (step % size == rank)
            culprit(0.06);
        global_sum(WORLD);
    }
}

static void serial(void)
{
    if (rank == 0)
        culprit(0.3);
    MPI_Bcast(block, 1, MPI_CHAR, 0, WORLD);
    common_work(0.05);
}

static NOINLINE void write_checkpoint(void)
{
    int file = open("checkpoint", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (double end = cpu_time() + 0.04; cpu_time() < end;)
        CHECK(pwrite(file, block, sizeof block, 0) == sizeof block);
    close(file);
}

static void writer(void)
{
    for (int step = 0; step < STEPS; step++) {
        common_work(0.005);
        if (rank == 3)
            write_checkpoint();
        global_sum(WORLD);
    }
}

static void mpi_writer(void)
{
    MPI_File file = MPI_FILE_NULL;
    if (rank == 1)
        MPI_File_open(MPI_COMM_SELF, "checkpoint", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                      &file);
    for (int step = 0; step < STEPS; step++) {
        common_work(0.002);
        for (double end = cpu_time() + 0.04; rank == 1 && cpu_time() < end;)
            MPI_File_write_at(file, 0, block, sizeof block, MPI_CHAR, MPI_STATUS_IGNORE);
        global_sum(WORLD);
    }
    if (rank == 1)
        MPI_File_close(&file);
}

/* The even ranks are as busy as rank 3, but evenly so. */
static void subgroup(void)
{
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    for (int step = 0; step < STEPS; step++) {
        if (rank % 2 == 0)
            decoy(0.03);
        if (rank == 3)
            culprit(0.05);
        global_sum(half);
    }
}

static NOINLINE void brief_work(void)
{
    ARITHMETIC(10000);
}

static NOINLINE void brief_culprit(void)
{
    ARITHMETIC(100000);
}

/* So many that the two functions are told apart by hundreds of samples, not by a handful. */
static void short_steps(void)
{
    for (int step = 0; step < 4000; step++) {
        brief_work();
        if (rank == 1)
            brief_culprit();
        global_sum(WORLD);
    }
}

static void sleeper(void)
{
    for (int step = 0; step < STEPS; step++) {
        common_work(0.002);
        sleep_for(rank == 1 ? 0.1 : 0);
        global_sum(WORLD);
    }
}

static void in_a_thread(void *(*work)(void *))
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void *work_unevenly(void *unused)
{
    common_work(0.01);
    if (rank == 1)
        culprit(0.04);
    return unused;
}

static void late_thread(void)
{
    for (int step = 0; step < STEPS; step++) {
        in_a_thread(work_unevenly);
        global_sum(WORLD);
    }
}

static void *work_and_sum(void *unused)
{
    for (int step = 0; step < STEPS; step++) {
        work_unevenly(NULL);
        global_sum(WORLD);
    }
    return unused;
}

/* The main thread communicates too, but is idle for most of the run. */
static void communicating_thread(void)
{
    MPI_Barrier(WORLD);
    in_a_thread(work_and_sum);
    MPI_Barrier(WORLD);
}

static void epochs(void)
{
    int *base;
    MPI_Win window;
    MPI_Group all, others;
    MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Comm_group(WORLD, &all);
    MPI_Group_excl(all, 1, &rank, &others);
    for (int step = 0; step < STEPS; step++) {
        work_unevenly(NULL);
        MPI_Win_post(others, 0, window);
        MPI_Win_start(others, 0, window);
        MPI_Put(&step, 1, MPI_INT, right, 0, 1, MPI_INT, window);
        MPI_Win_complete(window);
        MPI_Win_wait(window);
    }
    MPI_Win_free(&window);
}

/* Rank 1 tests for an answer that cannot come before it has sent the question. */
static void sleeps_between_tests(void)
{
    for (int step = 0, token = 0, answer, done; step < STEPS; step++) {
        MPI_Request request;
        common_work(0.002);
        MPI_Irecv(&answer, 1, MPI_INT, left, 0, WORLD, &request);
        for (int poll = 0; rank == 1 && poll < 10; poll++) {
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            usleep(8000);
        }
        if (rank == 0)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Send(&token, 1, MPI_INT, right, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

#ifdef _OPENMP
static void work_in_a_team(int extra_on_worker)
{
#pragma omp parallel num_threads(2)
    {
        common_work(0.002);
        if (extra_on_worker && omp_get_thread_num() == 1)
            culprit(0.03);
    }
}

static void late_worker(void)
{
    for (int step = 0; step < STEPS; step++) {
        work_in_a_team(rank == 1);
        global_sum(WORLD);
    }
}

static void even_teams(void)
{
    for (int step = 0; step < 5 * STEPS; step++)
        work_in_a_team(0);
}

static void uneven_teams(void)
{
    for (int step = 0; step < STEPS; step++) {
        work_in_a_team(1);
        global_sum(WORLD);
    }
}

/* Rank 0's team stands at the barrier only because its master waits in MPI. */
static void waiting_master(void)
{
#pragma omp parallel num_threads(2)
    for (int step = 0; step < STEPS; step++) {
#pragma omp master
        {
            culprit(rank == 1 ? 0.03 : 0);
            global_sum(WORLD);
        }
#pragma omp barrier
    }
}
#endif

static void even_sums(void)
{
    for (int step = 0; step < STEPS; step++) {
        common_work(0.03);
        global_sum(WORLD);
    }
}

static void even_ring(void)
{
    for (int step = 0, token; step < 5 * STEPS; step++) {
        common_work(0.005);
        MPI_Sendrecv(&step, 1, MPI_INT, right, 0, &token, 1, MPI_INT, left, 0, WORLD,
                     MPI_STATUS_IGNORE);
    }
}

static void even_roles(void)
{
    for (int step = 0; step < STEPS; step++) {
        (rank % 2 ? decoy : common_work)(0.03);
        MPI_Barrier(WORLD);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario cases[] = {
        {"one_rank", one_rank},
        {"chain", chain},
        {"rotating", rotating},
        {"serial", serial},
        {"writer", writer},
        {"mpi_writer", mpi_writer},
        {"subgroup", subgroup},
        {"short_steps", short_steps},
        {"sleeper", sleeper},
        {"late_thread", late_thread},
        {"communicating_thread", communicating_thread},
        {"epochs", epochs},
        {"sleeps_between_tests", sleeps_between_tests},
#ifdef _OPENMP
        {"late_worker", late_worker},
        {"even_teams", even_teams},
        {"uneven_teams", uneven_teams},
        {"waiting_master", waiting_master},
#endif
        {"even_sums", even_sums},
        {"even_ring", even_ring},
        {"even_roles", even_roles},
        {0},
    };
    const struct scenario *scenario = find_scenario(cases, argc, argv);
    if (scenario->run == late_thread || scenario->run == communicating_thread)
        start_threaded_mpi();
    else
        start_mpi();
    scenario->run();
    int status = MPI_Finalize();
    if (argc > 2 && rank == 1) /* seconds of work after the end */
        SPIN(atof(argv[2]));
    return status;
}
