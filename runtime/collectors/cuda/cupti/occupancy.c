#include "runtime/collectors/cuda/cupti/occupancy.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/collectors/cuda/cupti/tracer.h"
#include "runtime/format/tables/gpu.h"

#include <cuda_occupancy.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    MAX_DEVICES = 64,
    MAX_SHAPES = 8192, /* more than a buffer has kernels */
    /* Of each block's shared memory, from compute capability 8.0 on. The device's record lacks it,
     * and CUPTI's callbacks may not ask the driver. */
    RESERVED_SHARED_BYTES = 1024,
    FIRST_TO_RESERVE = 8,
};

/* The longest launch of one shape, which waits for the end of its buffer or for its device. */
struct shape {
    CUpti_ActivityKernel9 kernel;
    char *name; /* which the shape owns */
};

/* No launch of the program waits for it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cudaOccDeviceProp devices[MAX_DEVICES];
static struct shape *shapes;
static size_t shape_count;
static struct hp_map index_by_key; /* a shape's key to its place + 1 */

static void take_device(const CUpti_ActivityDevice4 *device)
{
    if (!device->isCudaVisible || device->id >= MAX_DEVICES)
        return;
    size_t reserved =
        device->computeCapabilityMajor >= FIRST_TO_RESERVE ? RESERVED_SHARED_BYTES : 0;
    devices[device->id] = (cudaOccDeviceProp){
        .computeMajor = (int)device->computeCapabilityMajor,
        .computeMinor = (int)device->computeCapabilityMinor,
        .maxThreadsPerBlock = (int)device->maxThreadsPerBlock,
        .maxThreadsPerMultiprocessor = (int)(device->maxWarpsPerMultiprocessor * HP_WARP_THREADS),
        .regsPerBlock = (int)device->maxRegistersPerBlock,
        .regsPerMultiprocessor = (int)device->maxRegistersPerMultiprocessor,
        .warpSize = HP_WARP_THREADS,
        .sharedMemPerBlock = device->maxSharedMemoryPerBlock,
        .sharedMemPerMultiprocessor = device->maxSharedMemoryPerMultiprocessor,
        .numSms = (int)device->numMultiprocessors,
        .sharedMemPerBlockOptin = device->maxSharedMemoryPerMultiprocessor - reserved,
        .reservedSharedMemPerBlock = reserved,
    };
}

static uint32_t threads_of(const CUpti_ActivityKernel9 *kernel)
{
    return (uint32_t)kernel->blockX * (uint32_t)kernel->blockY * (uint32_t)kernel->blockZ;
}

static uint64_t length_of(const CUpti_ActivityKernel9 *kernel)
{
    return kernel->start && kernel->end > kernel->start ? kernel->end - kernel->start : 0;
}

/* All records of a kernel share the address of its name. */
static uint64_t key_of(const CUpti_ActivityKernel9 *kernel)
{
    uint64_t key = hp_hash_mix((uintptr_t)kernel->name, kernel->deviceId);
    key = hp_hash_mix(key, (uint64_t)threads_of(kernel) << 32 | kernel->registersPerThread);
    return hp_hash_mix(key, (uint64_t)kernel->staticSharedMemory << 32 |
                                (uint32_t)kernel->dynamicSharedMemory);
}

static void take_kernel(const CUpti_ActivityKernel9 *kernel)
{
    if (!kernel->name || kernel->deviceId >= MAX_DEVICES || shape_count == MAX_SHAPES)
        return;
    if (!shapes && !(shapes = calloc(MAX_SHAPES, sizeof *shapes)))
        return;
    uint64_t *place = hp_map_insert(&index_by_key, key_of(kernel));
    if (!place)
        return;
    if (*place) {
        struct shape *known = &shapes[*place - 1];
        if (length_of(kernel) > length_of(&known->kernel))
            known->kernel = *kernel;
        return;
    }
    char *name = strdup(kernel->name);
    if (name) {
        shapes[shape_count++] = (struct shape){*kernel, name};
        *place = shape_count;
    }
}

static bool calculate(const CUpti_ActivityKernel9 *kernel, cudaOccResult *result)
{
    const cudaOccDeviceProp *device = &devices[kernel->deviceId];
    /* The kernel has run, so whatever shared memory it has was allowed. */
    cudaOccFuncAttributes function = {
        .maxThreadsPerBlock = device->maxThreadsPerBlock,
        .numRegs = kernel->registersPerThread,
        .sharedSizeBytes = (size_t)kernel->staticSharedMemory,
        .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
        .maxDynamicSharedSizeBytes = (size_t)kernel->dynamicSharedMemory,
    };
    cudaOccDeviceState state = {
        .cacheConfig = (cudaOccCacheConfig)kernel->cacheConfig.config.requested,
        .carveoutConfig = kernel->isSharedMemoryCarveoutRequested
                              ? kernel->sharedMemoryCarveoutRequested
                              : SHAREDMEM_CARVEOUT_DEFAULT,
    };
    return cudaOccMaxActiveBlocksPerMultiprocessor(
               result, device, &function, &state, (int)threads_of(kernel),
               (size_t)kernel->dynamicSharedMemory) == CUDA_OCC_SUCCESS &&
           result->activeBlocksPerMultiprocessor > 0;
}

static void append(struct hp_thread *thread, const struct shape *shape)
{
    const CUpti_ActivityKernel9 *kernel = &shape->kernel;
    const cudaOccDeviceProp *device = &devices[kernel->deviceId];
    cudaOccResult result;
    if (!calculate(kernel, &result))
        return;
    struct hp_occupancy_row row = {
        .head = hp_tracer_head_since(hp_api->setup->start_ticks),
        .device = kernel->deviceId,
        .block_threads = threads_of(kernel),
        .registers = kernel->registersPerThread,
        .shared_bytes =
            (uint32_t)kernel->staticSharedMemory + (uint32_t)kernel->dynamicSharedMemory,
        .multiprocessors = (uint32_t)device->numSms,
        .max_warps = (uint32_t)device->maxThreadsPerMultiprocessor / HP_WARP_THREADS,
        .blocks = (uint32_t)result.activeBlocksPerMultiprocessor,
        .limits = {[HP_LIMIT_WARPS] = (uint32_t)result.blockLimitWarps,
                   [HP_LIMIT_REGISTERS] = (uint32_t)result.blockLimitRegs,
                   [HP_LIMIT_SHARED_MEMORY] = (uint32_t)result.blockLimitSharedMem,
                   [HP_LIMIT_BLOCKS] = (uint32_t)result.blockLimitBlocks},
        .longest_ns = length_of(kernel),
        .grid_blocks = (uint64_t)kernel->gridX * (uint64_t)kernel->gridY * (uint64_t)kernel->gridZ,
    };
    hp_api->append_row(thread, HP_OCCUPANCY_TABLE, &row, sizeof row,
                       (const char *[]){shape->name, NULL});
}

void hp_occupancy_begin(void)
{
    pthread_mutex_lock(&lock);
}

void hp_occupancy_take(const CUpti_Activity *record)
{
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        take_kernel((const CUpti_ActivityKernel9 *)record);
    else if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE)
        take_device((const CUpti_ActivityDevice4 *)record);
}

void hp_occupancy_end(struct hp_thread *thread)
{
    size_t waiting = 0;
    for (size_t i = 0; i < shape_count; i++) {
        if (thread && devices[shapes[i].kernel.deviceId].numSms) {
            append(thread, &shapes[i]);
            free(shapes[i].name);
        } else {
            shapes[waiting++] = shapes[i];
        }
    }
    shape_count = waiting;
    hp_map_deinit(&index_by_key);
    index_by_key = (struct hp_map){0};
    pthread_mutex_unlock(&lock);
}
