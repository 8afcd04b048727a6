/* The mock's allocations, copies and memsets. All memory is the host's, and no bytes move. */
#include "tests/mocks/cuda/mock.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MAX_BLOCKS = 256,
    SETUP_NS = 1000,
    BYTES_PER_NS = 16,
    FAULT_GROUPS = 3,
};

struct block {
    char *address;
    size_t bytes;
    CUpti_ActivityMemoryKind kind;
    bool touched;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block blocks[MAX_BLOCKS];
static bool untouched; /* some block may not have been touched by a kernel yet */

static uint64_t transfer_ns(size_t bytes)
{
    return SETUP_NS + bytes / BYTES_PER_NS;
}

static CUpti_ActivityMemoryKind kind_at(const void *address)
{
    CUpti_ActivityMemoryKind kind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MAX_BLOCKS; i++)
        if ((uintptr_t)address - (uintptr_t)blocks[i].address < blocks[i].bytes)
            kind = blocks[i].kind;
    pthread_mutex_unlock(&lock);
    return kind;
}

/* Puts `with` in the place of the block at `address`, and returns that. NULL is a vacant place. */
static struct block exchange(const void *address, struct block with)
{
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < MAX_BLOCKS && blocks[i].address != address)
        i++;
    if (i == MAX_BLOCKS)
        mock_fail("too many allocations, or a free of something else");
    struct block old = blocks[i];
    blocks[i] = with;
    untouched = true;
    pthread_mutex_unlock(&lock);
    return old;
}

static void report(const struct mock_call *call, CUpti_ActivityMemoryOperationType operation,
                   struct block block)
{
    CUpti_ActivityMemory3 record = {
        .kind = CUPTI_ACTIVITY_KIND_MEMORY2,
        .memoryOperationType = operation,
        .memoryKind = block.kind,
        .correlationId = call->correlation,
        .address = (uintptr_t)block.address,
        .bytes = block.bytes,
        .timestamp = mock_now(),
        .deviceId = mock_device(),
        .contextId = MOCK_CONTEXT + mock_device(),
        .streamId = UINT32_MAX,
    };
    mock_submit(&record, sizeof record, 0);
}

static cudaError_t allocate(struct mock_call *call, void **address, size_t bytes,
                            CUpti_ActivityMemoryKind kind)
{
    if (!(*address = calloc(1, bytes)))
        return call->result = cudaErrorMemoryAllocation;
    struct block block = {*address, bytes, kind, false};
    exchange(NULL, block);
    report(call, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, block);
    return cudaSuccess;
}

static cudaError_t release(const struct mock_call *call, void *address)
{
    if (address)
        report(call, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE,
               exchange(address, (struct block){0}));
    free(address);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **address, size_t bytes)
{
    RUNTIME_CALL(cudaMalloc_v3020);
    DRIVER_CALL(cuMemAlloc_v2, call.correlation);
    return allocate(&call, address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
}

cudaError_t cudaMallocHost(void **address, size_t bytes)
{
    RUNTIME_CALL(cudaMallocHost_v3020);
    return allocate(&call, address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
}

cudaError_t cudaHostAlloc(void **address, size_t bytes, unsigned flags)
{
    (void)flags;
    RUNTIME_CALL(cudaHostAlloc_v3020);
    return allocate(&call, address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
}

cudaError_t cudaMallocManaged(void **address, size_t bytes, unsigned flags)
{
    (void)flags;
    RUNTIME_CALL(cudaMallocManaged_v6000);
    return allocate(&call, address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED);
}

cudaError_t cudaFree(void *address)
{
    RUNTIME_CALL(cudaFree_v3020);
    return release(&call, address);
}

cudaError_t cudaFreeHost(void *address)
{
    RUNTIME_CALL(cudaFreeHost_v3020);
    return release(&call, address);
}

/* Unlike a launch, the driver's part of a copy has a correlation id of its own. Returns the end. */
static uint64_t copy(const struct mock_call *call, const void *to, const void *from, size_t bytes,
                     enum cudaMemcpyKind kind, cudaStream_t stream, uint8_t flags)
{
    static const uint8_t kinds[] = {
        [cudaMemcpyHostToHost] = CUPTI_ACTIVITY_MEMCPY_KIND_HTOH,
        [cudaMemcpyHostToDevice] = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
        [cudaMemcpyDeviceToHost] = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
        [cudaMemcpyDeviceToDevice] = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD,
        [cudaMemcpyDefault] = CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN,
    };
    DRIVER_CALL(cuMemcpyAsync, 0);
    struct mock_slot slot = mock_schedule(stream, transfer_ns(bytes));
    CUpti_ActivityMemcpy5 record = {
        .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
        .copyKind = kinds[kind],
        .srcKind = kind_at(from),
        .dstKind = kind_at(to),
        .flags = flags,
        .bytes = bytes,
        .start = slot.start,
        .end = slot.end,
        .deviceId = mock_device(),
        .contextId = MOCK_CONTEXT + mock_device(),
        .streamId = slot.stream,
        .correlationId = driver_call.correlation,
        .runtimeCorrelationId = call->correlation,
    };
    mock_submit(&record, sizeof record, slot.end);
    return slot.end;
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind)
{
    RUNTIME_CALL(cudaMemcpy_v3020);
    mock_sleep_until(copy(&call, to, from, bytes, kind, NULL, 0));
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    RUNTIME_CALL(cudaMemcpyAsync_v3020);
    copy(&call, to, from, bytes, kind, stream, CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC);
    return cudaSuccess;
}

cudaError_t cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device,
                                size_t bytes, cudaStream_t stream)
{
    RUNTIME_CALL(cudaMemcpyPeerAsync_v4000);
    struct mock_slot slot = mock_schedule(stream, transfer_ns(bytes));
    CUpti_ActivityMemcpyPtoP4 record = {
        .kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
        .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
        .srcKind = kind_at(from),
        .dstKind = kind_at(to),
        .flags = CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC,
        .bytes = bytes,
        .start = slot.start,
        .end = slot.end,
        .deviceId = mock_device(),
        .contextId = MOCK_CONTEXT + mock_device(),
        .streamId = slot.stream,
        .srcDeviceId = from_device,
        .dstDeviceId = to_device,
        .correlationId = call.correlation,
    };
    mock_submit(&record, sizeof record, slot.end);
    return cudaSuccess;
}

cudaError_t cudaMemset(void *address, int value, size_t bytes)
{
    RUNTIME_CALL(cudaMemset_v3020);
    struct mock_slot slot = mock_schedule(NULL, transfer_ns(bytes));
    CUpti_ActivityMemset4 record = {
        .kind = CUPTI_ACTIVITY_KIND_MEMSET,
        .value = value,
        .bytes = bytes,
        .start = slot.start,
        .end = slot.end,
        .deviceId = mock_device(),
        .contextId = MOCK_CONTEXT + mock_device(),
        .streamId = slot.stream,
        .correlationId = call.correlation,
        .memoryKind = kind_at(address),
    };
    mock_submit(&record, sizeof record, slot.end);
    return cudaSuccess;
}

void mock_touch_managed(const void *address, size_t bytes)
{
    const struct {
        CUpti_ActivityUnifiedMemoryCounterKind kind;
        uint64_t value;
    } steps[] = {
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT, FAULT_GROUPS},
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, bytes},
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT,
         (uintptr_t)__builtin_return_address(0)},
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, bytes},
    };
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        struct mock_slot slot = mock_schedule(NULL, transfer_ns(bytes));
        bool on_cpu =
            steps[i].kind == CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT;
        CUpti_ActivityUnifiedMemoryCounter2 record = {
            .kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
            .counterKind = steps[i].kind,
            .value = steps[i].value,
            .start = slot.start,
            .end = on_cpu ? 0 : slot.end,
            .address = (uintptr_t)address,
            .srcId = mock_device(),
            .dstId = mock_device(),
        };
        mock_submit(&record, sizeof record, slot.end);
    }
}

void mock_touch_new_memory(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; untouched && i < MAX_BLOCKS; i++) {
        if (blocks[i].kind == CUPTI_ACTIVITY_MEMORY_KIND_MANAGED && !blocks[i].touched)
            mock_touch_managed(blocks[i].address, blocks[i].bytes);
        blocks[i].touched = true;
    }
    untouched = false;
    pthread_mutex_unlock(&lock);
}
