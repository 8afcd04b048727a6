/* gpu SCENARIO: CUDA programs for the mock, which takes a mangled name for a kernel. A kernel lasts
 * 1 us for each block along x. */
#include "../common_mpi.h"

#include "../../mocks/cuda/mock.h"

#include <cuda_profiler_api.h>
#include <errno.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define CUDA(call) CHECK((call) == cudaSuccess)
/* A macro, so that the launch belongs to the function that uses it. */
#define LAUNCH(name, us, stream)                                                                   \
    CUDA(cudaLaunchKernel(name, (dim3){us, 2, 3}, (dim3){64, 4, 1}, NULL, 1024, stream))

#define STENCIL "_Z7stencilPdi"
#define PACK "_Z4packPd"
#define NODE "_Z4nodev"

enum {
    STEPS = 60,
    GRAPH_NODES = 5,
    HALO_BYTES = 64000,
    MIB = 1 << 20,
};

static cudaStream_t stream;
static void *on_device, *pinned;
static char pageable[HALO_BYTES];

static void set_up(void)
{
    CUDA(cudaSetDevice(0));
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaMalloc(&on_device, MIB));
    CUDA(cudaMallocHost(&pinned, HALO_BYTES));
}

static NOINLINE void launch_some(int count)
{
    for (int i = 0; i < count; i++)
        LAUNCH(STENCIL, 10, stream);
    CUDA(cudaDeviceSynchronize());
}

static cudaGraphExec_t make_graph(int nodes, int us)
{
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    for (int i = 0; i < nodes; i++)
        LAUNCH(NODE, us, stream);
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&instance, graph, 0));
    return instance;
}

static NOINLINE void compute(void)
{
    LAUNCH(STENCIL, 1000 * (rank + 1), NULL);
}

static NOINLINE void exchange(void)
{
    LAUNCH(PACK, 50, stream);
    CUDA(cudaMemcpyAsync(pinned, on_device, HALO_BYTES, cudaMemcpyDeviceToHost, stream));
    CUDA(cudaStreamSynchronize(stream));
    MPI_Sendrecv(pinned, HALO_BYTES, MPI_CHAR, right, 0, pageable, HALO_BYTES, MPI_CHAR, left, 0,
                 WORLD, MPI_STATUS_IGNORE);
    CUDA(cudaMemcpy(on_device, pageable, HALO_BYTES, cudaMemcpyHostToDevice));
}

static NOINLINE void smooth(cudaGraphExec_t graph)
{
    CUDA(cudaGraphLaunch(graph, stream));
}

static void solver(void)
{
    start_mpi();
    cudaGraphExec_t graph = make_graph(GRAPH_NODES, 20);
    for (int step = 0; step < STEPS; step++) {
        compute();
        exchange();
        smooth(graph);
    }
    CUDA(cudaDeviceSynchronize());
    MPI_Finalize();
}

static void everything(void)
{
    void *managed, *leaked;
    CUDA(cudaMallocManaged(&managed, MIB, cudaMemAttachGlobal));
    CUDA(cudaMalloc(&leaked, 3 * MIB));
    CUDA(cudaMemset(on_device, 0, MIB));
    CUDA(cudaMemcpyAsync(leaked, on_device, 4096, cudaMemcpyDeviceToDevice, stream));
    CUDA(cudaMemcpyPeerAsync(leaked, 1, on_device, 0, 8192, stream));
    mock_touch_managed(managed, 65536);
    CHECK(cuLaunchKernel((CUfunction)PACK, 3000, 1, 1, 32, 1, 1, 0, stream, NULL, NULL) == 0);
    while (cudaStreamQuery(stream) == cudaErrorNotReady)
        sleep_for(0.0005);
    CUDA(cudaSetDevice(1));
    errno = EDOM;
    LAUNCH(STENCIL, 70, stream);
    CHECK(errno == EDOM);
    CUDA(cudaSetDevice(0));
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaFree(managed));
    CUDA(cudaFree(on_device));
    CUDA(cudaFreeHost(pinned));
}

static void reduce_on_gpu(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    (void)in, (void)in_out, (void)count, (void)type;
    launch_some(1);
    puts("launched"); /* MPI chooses the ranks that apply the operation */
}

/* As a CUDA-aware MPI does. */
static void inside_mpi(void)
{
    start_mpi();
    MPI_Op operation;
    MPI_Op_create(reduce_on_gpu, 1, &operation);
    int mine = 0, all;
    MPI_Allreduce(&mine, &all, 1, MPI_INT, operation, WORLD);
    MPI_Finalize();
}

static void *launch_from_thread(void *unused)
{
    launch_some(3000);
    return unused;
}

static void threads(void)
{
    pthread_t each[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&each[i], NULL, launch_from_thread, NULL) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(each[i], NULL);
}

/* 10^6 kernels, half of them in graphs, and no wait at the end. */
static void flood(void)
{
    cudaGraphExec_t graph = make_graph(50, 1);
    for (int round = 0; round < 10000; round++) {
        for (int i = 0; i < 50; i++)
            LAUNCH(STENCIL, 1, NULL);
        smooth(graph);
    }
}

static void few(void)
{
    launch_some(10);
}

static void unfinished(void)
{
    launch_some(10);
    sleep_for(0.01);
    LAUNCH(PACK, 100000000, stream);
}

/* A flush that forced the buffer out while this kernel ran would cost it its times. */
static void long_kernel(void)
{
    LAUNCH(PACK, 1200000, stream);
    CUDA(cudaCtxResetPersistingL2Cache()); /* despite its name, this ends no context */
    CUDA(cudaDeviceSynchronize());
}

static void killed(void)
{
    launch_some(10);
    sleep_for(2);
    raise(SIGKILL);
}

/* The first kernel never ends, so CUPTI withholds all that follows it. */
static void keep_busy(void)
{
    cudaGraphExec_t graph = make_graph(GRAPH_NODES, 1);
    smooth(graph);
    launch_some(10);
    CHECK(cuptiActivityFlushAll(0) == CUPTI_SUCCESS);
    LAUNCH(PACK, 100000000, stream);
    for (int i = 0; i < 100; i++)
        LAUNCH(STENCIL, 1, NULL);
    smooth(graph);
    CUDA(cudaMemcpy(on_device, pageable, HALO_BYTES, cudaMemcpyHostToDevice));
    /* Neither of these is work. */
    make_graph(GRAPH_NODES, 1);
    CHECK(cudaLaunchKernel(PACK, (dim3){0}, (dim3){1, 1, 1}, NULL, 0, NULL) != cudaSuccess);
}

static void killed_busy(void)
{
    keep_busy();
    raise(SIGKILL);
}

static void terminated_busy(void)
{
    keep_busy();
    raise(SIGTERM);
}

static void leaves_busy(void)
{
    keep_busy();
    _exit(0);
}

static void aborts_busy(void)
{
    start_mpi();
    keep_busy();
    MPI_Abort(WORLD, 3);
}

static void resets_busy(void)
{
    keep_busy();
    CUDA(cudaDeviceReset());
}

/* Only the second release destroys the context. */
static void driver_only(void)
{
    CUcontext context;
    for (int i = 0; i < 2; i++)
        CHECK(cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS);
    CHECK(cuLaunchKernel((CUfunction)STENCIL, 100000, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL) == 0);
    CHECK(cuDevicePrimaryCtxRelease(0) == CUDA_SUCCESS);
    sleep_for(0.11);
    CHECK(cuLaunchKernel((CUfunction)PACK, 100000000, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL) == 0);
    CHECK(cuDevicePrimaryCtxRelease(0) == CUDA_SUCCESS);
}

static void clean_up(void)
{
    launch_some(5);
    CUDA(cudaFree(on_device));
    CUDA(cudaFreeHost(pinned));
}

/* Its handler was registered before hprof's, as the destructor of a static object is. */
static void late_work(void)
{
    launch_some(10);
}

static void managed_variable(void)
{
    mock_touch_managed(pageable, 4096);
    launch_some(1);
}

static void reset(void)
{
    launch_some(10);
    CUDA(cudaDeviceReset());
    launch_some(5);
}

static void forks(void)
{
    launch_some(10);
    pid_t child = fork();
    if (child == 0)
        exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    launch_some(5);
}

static void profiler_range(void)
{
    for (int round = 0; round < 2; round++) {
        LAUNCH(PACK, 10, stream);
        CUDA(cudaProfilerStart());
        launch_some(10);
        CUDA(cudaProfilerStop());
    }
    LAUNCH(PACK, 10, stream);
    CUDA(cudaDeviceSynchronize());
}

/* Started ranges need not nest: `outer` ends while `inner` is open. */
static void started_ranges(void)
{
    nvtxRangeId_t outer = nvtxRangeStartA("outer");
    launch_some(1);
    nvtxRangeId_t inner = nvtxRangeStartA("inner");
    launch_some(2);
    nvtxRangePushA("pushed");
    launch_some(4);
    nvtxRangePop();
    nvtxRangeEnd(outer);
    launch_some(8);
    nvtxRangeEnd(inner);
    launch_some(16);
}

static void range_around_mpi(void)
{
    start_mpi();
    MPI_Barrier(WORLD);
    CUDA(cudaProfilerStart());
    launch_some(10);
    MPI_Barrier(WORLD);
    CUDA(cudaProfilerStop());
    MPI_Barrier(WORLD);
    MPI_Finalize();
}

static int own_callbacks, own_records;

static void count_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                           const void *data)
{
    (void)unused, (void)domain, (void)id, (void)data;
    own_callbacks++;
}

static void subscribe(void)
{
    CUpti_SubscriberHandle subscriber;
    CHECK(cuptiSubscribe(&subscriber, count_callback, NULL) == CUPTI_SUCCESS);
    CHECK(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API) == CUPTI_SUCCESS);
}

static void subscribed(void)
{
    launch_some(10);
    CHECK(own_callbacks > 20);
}

static void provide_buffer(uint8_t **buffer, size_t *room, size_t *max_records)
{
    *buffer = malloc(*room = MIB);
    *max_records = 0;
}

static void count_records(CUcontext context, uint32_t id, uint8_t *buffer, size_t room, size_t used)
{
    (void)context, (void)id, (void)room;
    for (CUpti_Activity *record = NULL; !cuptiActivityGetNextRecord(buffer, used, &record);)
        own_records++;
    free(buffer);
}

/* As torch.profiler does: buffers first, and the subscription later. */
static void takes_over(void)
{
    launch_some(10);
    CHECK(cuptiActivityRegisterCallbacks(provide_buffer, count_records) == CUPTI_SUCCESS);
    CHECK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS);
    subscribe();
    launch_some(7);
    CHECK(cuptiActivityFlushAll(0) == CUPTI_SUCCESS);
    CHECK(own_records == 7);
}

static void subscribes_late(void)
{
    launch_some(10);
    subscribe();
    subscribed();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"solver", solver},
        {"everything", everything},
        {"inside_mpi", inside_mpi},
        {"threads", threads},
        {"flood", flood},
        {"few", few},
        {"unfinished", unfinished},
        {"long_kernel", long_kernel},
        {"killed", killed},
        {"reset", reset},
        {"forks", forks},
        {"profiler_range", profiler_range},
        {"subscribed", subscribed},
        {"subscribes_late", subscribes_late},
        {"takes_over", takes_over},
        {"killed_busy", killed_busy},
        {"terminated_busy", terminated_busy},
        {"leaves_busy", leaves_busy},
        {"aborts_busy", aborts_busy},
        {"resets_busy", resets_busy},
        {"driver_only", driver_only},
        {"late_work", late_work},
        {"started_ranges", started_ranges},
        {"managed_variable", managed_variable},
        {"range_around_mpi", range_around_mpi},
        {0},
    };
    const struct scenario *scenario = find_scenario(scenarios, argc, argv);
    if (scenario->run == subscribed)
        subscribe();
    if (scenario->run == late_work)
        atexit(clean_up);
    if (scenario->run != driver_only)
        set_up();
    scenario->run();
    puts("done");
    return 0;
}
