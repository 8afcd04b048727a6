/* What scripts/gpu-check.sh needs beyond the Jacobi example: a graph, unified memory, allocations
 * and a leak. It prints what it did, for comparison with the profile. */
#include <cstdio>
#include <cstdlib>

#define CUDA(call) check(call, #call)

enum {
    THREADS = 256,
    NODES = 3,
    GRAPH_LAUNCHES = 10,
    MANAGED_BYTES = 8 << 20,
    FREED_BYTES = 64 << 20,
    LEAKED_BYTES = 4 << 20,
};

static void check(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
    exit(1);
}

__global__ void graph_node()
{
}

__global__ void touch(char *bytes)
{
    bytes[blockIdx.x * (size_t)blockDim.x + threadIdx.x]++;
}

static __noinline__ void run_graph()
{
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    for (int i = 0; i < NODES; i++)
        graph_node<<<1, 1, 0, stream>>>();
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&instance, graph, 0));
    for (int i = 0; i < GRAPH_LAUNCHES; i++)
        CUDA(cudaGraphLaunch(instance, stream));
    CUDA(cudaStreamSynchronize(stream));
}

static __noinline__ void migrate()
{
    char *managed;
    CUDA(cudaMallocManaged(&managed, MANAGED_BYTES));
    for (size_t i = 0; i < MANAGED_BYTES; i++)
        managed[i] = 1;
    touch<<<MANAGED_BYTES / THREADS, THREADS>>>(managed);
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaFree(managed));
}

static __noinline__ void allocate()
{
    void *freed, *leaked;
    CUDA(cudaMalloc(&freed, FREED_BYTES));
    CUDA(cudaMalloc(&leaked, LEAKED_BYTES));
    CUDA(cudaFree(freed));
}

int main()
{
    CUDA(cudaSetDevice(0));
    run_graph();
    migrate();
    allocate();
    printf("graph_kernels %d\nmanaged_bytes %d\npeak_bytes %d\nleaked_bytes %d\n",
           NODES * GRAPH_LAUNCHES, MANAGED_BYTES, FREED_BYTES + LEAKED_BYTES, LEAKED_BYTES);
    return 0;
}
