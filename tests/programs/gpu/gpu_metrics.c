/* Kernels for the mock's counters, which know them by "triad" and "fma" in their names. A
 * kernel lasts 1 us for each block. Usage:
 * gpu_metrics SCENARIO, or gpu_metrics NAME BLOCKS THREADS BYTES */
#include "../common_mpi.h"

#include "../../mocks/cuda/mock.h"

#include <cuda_profiler_api.h>
#include <pthread.h>

#define CUDA(call) CHECK((call) == cudaSuccess)

#define TRIAD "_Z5triadPdPKdS1_"
#define FMA "_Z9fma_chainIdLi8EEvPT_"
#define GATHER "_Z6gatherPf"
#define NCCL "_Z39ncclDevKernel_AllReduce_Sum_f32_RING_LLv"
#define NODE "_Z4nodev"

enum {
    STEPS = 8,
    THREADS = 256
};

static cudaGraphExec_t graph;

static void launch(const char *kernel, unsigned blocks)
{
    CUDA(cudaLaunchKernel(kernel, (dim3){blocks, 1, 1}, (dim3){THREADS, 1, 1}, NULL, 0, NULL));
}

static void make_graph(const char *kernel)
{
    cudaGraph_t captured;
    CUDA(cudaStreamBeginCapture(NULL, cudaStreamCaptureModeThreadLocal));
    launch(kernel, 10);
    CUDA(cudaStreamEndCapture(NULL, &captured));
    CUDA(cudaGraphInstantiate(&graph, captured, 0));
}

/* Ranks 0 and 1 share a GPU. Rank 2 has its own, and twice the triad. */
static void solver(void)
{
    start_mpi();
    CUDA(cudaSetDevice(rank / 2));
    make_graph(NODE);
    for (int step = 0; step < STEPS; step++) {
        launch(TRIAD, 1584 * (1 + rank / 2));
        launch(FMA, 1000);
        launch(GATHER, 100);
        CUDA(cudaGraphLaunch(graph, NULL));
        launch(NCCL, 8);
        CUDA(cudaDeviceSynchronize());
    }
    MPI_Finalize();
}

static void few(void)
{
    for (int step = 0; step < STEPS; step++) {
        launch(TRIAD, 100);
        launch(FMA, 100);
    }
    CUDA(cudaDeviceSynchronize());
}

static void resets(void)
{
    few();
    CUDA(cudaDeviceReset());
    few();
}

static void lingers(void)
{
    few();
    sleep_for(0.7);
}

static void beside_nccl(void)
{
    launch(NCCL, 8);
    few();
}

static void *poll_other_stream(void *unused)
{
    cudaStream_t idle;
    CUDA(cudaStreamCreate(&idle));
    CUDA(cudaStreamQuery(idle));
    return unused;
}

static void beside_watchdog(void)
{
    launch(NCCL, 8);
    pthread_t other;
    CHECK(pthread_create(&other, NULL, poll_other_stream, NULL) == 0);
    pthread_join(other, NULL);
    few();
}

static void beside_graph(void)
{
    make_graph(NCCL);
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaGraphLaunch(graph, NULL));
    few();
}

static void in_range(void)
{
    launch(TRIAD, 100);
    CUDA(cudaProfilerStart());
    launch(TRIAD, 200);
    launch(TRIAD, 400);
    CUDA(cudaProfilerStop());
    launch(TRIAD, 800);
    CUDA(cudaDeviceSynchronize());
}

static void *communicate(void *unused)
{
    for (int i = 0; i < 100; i++) {
        launch(NCCL, 1);
        CUDA(cudaGraphLaunch(graph, NULL));
        sleep_for(0.002);
    }
    return unused;
}

static void threads(void)
{
    make_graph(NODE);
    launch(FMA, 1); /* which prepares the counters */
    pthread_t other;
    CHECK(pthread_create(&other, NULL, communicate, NULL) == 0);
    for (int i = 0; i < 10; i++)
        few();
    pthread_join(other, NULL);
    CUDA(cudaDeviceSynchronize());
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"solver", solver},
        {"few", few},
        {"resets", resets},
        {"lingers", lingers},
        {"beside_nccl", beside_nccl},
        {"in_range", in_range},
        {"threads", threads},
        {"beside_watchdog", beside_watchdog},
        {"beside_graph", beside_graph},
        {0},
    };
    CUDA(cudaSetDevice(0));
    if (argc == 5) {
        CUDA(cudaLaunchKernel(argv[1], (dim3){atoi(argv[2]), 1, 1}, (dim3){atoi(argv[3]), 1, 1},
                              NULL, atoi(argv[4]), NULL));
        CUDA(cudaDeviceSynchronize());
    } else {
        find_scenario(scenarios, argc, argv)->run();
    }
    puts("done");
    return 0;
}
