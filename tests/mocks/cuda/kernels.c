/* The mock's kernels and graphs. A kernel is a function that nvcc's code has registered, or
 * else, for programs in C, a string: its mangled name. */
#include "tests/mocks/cuda/mock.h"

#include <stdlib.h>

enum {
    MAX_FUNCTIONS = 64,
    MAX_NODES = 64,
    BLOCK_NS = 1000,
    LOCAL_BYTES = 24,
};

struct launch {
    const char *name;
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
};

struct CUgraph_st {
    uint32_t id, count;
    struct launch nodes[MAX_NODES];
};

static struct {
    const void *function;
    const char *name;
} functions[MAX_FUNCTIONS];
static size_t function_count;

static __thread struct CUgraph_st *capturing;
static __thread struct launch configured;

static long registers = 40, static_shared = 512, carveout;

__attribute__((constructor)) static void read_settings(void)
{
    if (getenv("MOCK_REGISTERS"))
        registers = mock_setting("REGISTERS");
    if (getenv("MOCK_SHARED"))
        static_shared = mock_setting("SHARED");
    carveout = mock_setting("CARVEOUT");
}

static const char *name_of(const void *function)
{
    for (size_t i = 0; i < function_count; i++)
        if (functions[i].function == function)
            return functions[i].name;
    return function;
}

static void run(const struct launch *launch, uint32_t correlation, uint32_t graph)
{
    struct mock_measurement how = mock_profile(launch->name, launch->grid.x, graph);
    if (function_count)
        mock_touch_new_memory();
    struct mock_slot slot =
        mock_schedule(launch->stream, (uint64_t)launch->grid.x * BLOCK_NS * how.passes);
    CUpti_ActivityKernel9 kernel = {
        .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        .name = launch->name,
        .start = slot.start,
        .end = slot.end,
        .deviceId = mock_device(),
        .contextId = MOCK_CONTEXT + mock_device(),
        .streamId = slot.stream,
        .correlationId = correlation,
        .graphId = graph,
        .gridX = launch->grid.x,
        .gridY = launch->grid.y,
        .gridZ = launch->grid.z,
        .blockX = launch->block.x,
        .blockY = launch->block.y,
        .blockZ = launch->block.z,
        .registersPerThread = registers,
        .staticSharedMemory = static_shared,
        .isSharedMemoryCarveoutRequested = carveout > 0,
        .sharedMemoryCarveoutRequested = carveout,
        .dynamicSharedMemory = launch->shared_bytes,
        .localMemoryPerThread = LOCAL_BYTES,
    };
    if (how.untraced)
        return;
    /* The documents do not say whether each pass has a record, or the profiler's own kernels. */
    if (how.measured) {
        CUpti_ActivityKernel9 own = kernel;
        own.name = "WaitNs";
        mock_submit(&own, sizeof own, slot.end);
    }
    mock_submit(&kernel, sizeof kernel, slot.end);
    if (how.passes > 1)
        mock_submit(&kernel, sizeof kernel, slot.end);
}

static void launch_in_driver(struct launch launch, uint32_t correlation)
{
    cuLaunchKernel_params parameters = {.f = (CUfunction)launch.name,
                                        .gridDimX = launch.grid.x,
                                        .gridDimY = launch.grid.y,
                                        .gridDimZ = launch.grid.z,
                                        .blockDimX = launch.block.x,
                                        .blockDimY = launch.block.y,
                                        .blockDimZ = launch.block.z,
                                        .sharedMemBytes = launch.shared_bytes};
    MOCK_SCOPED driver_call =
        mock_begin((struct mock_call){.domain = CUPTI_CB_DOMAIN_DRIVER_API,
                                      .id = CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
                                      .correlation = correlation,
                                      .parameters = &parameters,
                                      .symbol = launch.name});
    if (!capturing)
        run(&launch, driver_call.correlation, 0);
    else if (capturing->count < MAX_NODES)
        capturing->nodes[capturing->count++] = launch;
    else
        mock_fail("a graph has too many nodes");
}

cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream)
{
    (void)arguments;
    RUNTIME_CALL(cudaLaunchKernel_ptsz_v7000);
    if (!grid.x)
        return call.result = cudaErrorInvalidConfiguration;
    launch_in_driver((struct launch){name_of(function), grid, block, shared_bytes, stream},
                     call.correlation);
    return cudaSuccess;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra)
{
    (void)arguments, (void)extra;
    dim3 grid = {grid_x, grid_y, grid_z}, block = {block_x, block_y, block_z};
    launch_in_driver((struct launch){name_of(function), grid, block, shared_bytes, stream}, 0);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    const long values[CU_FUNC_ATTRIBUTE_MAX] = {
        [CU_FUNC_ATTRIBUTE_NUM_REGS] = registers,
        [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = static_shared,
        [CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = LOCAL_BYTES,
        [CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = carveout ? carveout : -1};
    *value = (int)values[attribute];
    return function ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

/* By registers alone, which are handed out to warps in units of 256. */
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks,
                                                                   const void *function,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned flags)
{
    (void)function, (void)shared_bytes, (void)flags;
    RUNTIME_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags_v7000);
    *blocks = (int)(65536 / ((registers + 7) / 8 * 256) / ((threads + 31) / 32));
    return cudaSuccess;
}

/* ---- Graphs: an instance is its graph ------------------------------------------------------ */

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    (void)stream, (void)mode;
    static _Atomic uint32_t last_id;
    RUNTIME_CALL(cudaStreamBeginCapture_v10000);
    if (!(capturing = calloc(1, sizeof *capturing)))
        return call.result = cudaErrorMemoryAllocation;
    capturing->id = ++last_id;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    (void)stream;
    RUNTIME_CALL(cudaStreamEndCapture_v10000);
    *graph = capturing;
    capturing = NULL;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *instance, cudaGraph_t graph,
                                 unsigned long long flags)
{
    (void)flags;
    RUNTIME_CALL(cudaGraphInstantiate_v12000);
    *instance = (cudaGraphExec_t)graph;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream)
{
    CALL_WITH(RUNTIME, cudaGraphLaunch_v10000, instance, stream);
    DRIVER_CALL(cuGraphLaunch, call.correlation);
    const struct CUgraph_st *graph = (cudaGraph_t)instance;
    for (uint32_t i = 0; i < graph->count; i++) {
        struct launch node = graph->nodes[i];
        node.stream = stream;
        run(&node, call.correlation, graph->id);
    }
    return cudaSuccess;
}

/* ---- What nvcc's code calls ---------------------------------------------------------------- */

void **__cudaRegisterFatBinary(void *binary)
{
    return binary;
}

void __cudaRegisterFatBinaryEnd(void **module)
{
    (void)module;
}

void __cudaUnregisterFatBinary(void **module)
{
    (void)module;
}

char __cudaInitModule(void **module)
{
    return module != NULL;
}

/* The arguments after these are of no use here. */
void __cudaRegisterFunction(void **module, const void *function, const char *name)
{
    (void)module;
    if (function_count == MAX_FUNCTIONS)
        mock_fail("a program has too many kernels");
    functions[function_count].function = function;
    functions[function_count++].name = name;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream)
{
    configured = (struct launch){NULL, grid, block, shared_bytes, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                                       cudaStream_t *stream)
{
    *grid = configured.grid;
    *block = configured.block;
    *shared_bytes = configured.shared_bytes;
    *stream = configured.stream;
    return cudaSuccess;
}

#if CUDA_VERSION >= 13000
cudaError_t __cudaGetKernel(const void **kernel, const void *function)
{
    *kernel = function;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                               size_t shared_bytes, cudaStream_t stream)
{
    (void)arguments;
    RUNTIME_CALL(__cudaLaunchKernel_v13000);
    launch_in_driver((struct launch){name_of(kernel), grid, block, shared_bytes, stream},
                     call.correlation);
    return cudaSuccess;
}
#endif
