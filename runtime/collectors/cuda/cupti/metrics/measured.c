#include "runtime/collectors/cuda/cupti/metrics/measured.h"

#include "runtime/base/map.h"
#include "runtime/collectors/cuda/cupti/metrics.h"
#include "runtime/collectors/cuda/cupti/occupancy.h"
#include "runtime/collectors/cuda/cupti/records.h"
#include "runtime/collectors/cuda/cupti/tracer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    SLOTS = 1 << 16
};

/* A slot holds a correlation id, above it this bit, and above that a hash of the kernel's name. */
static const uint64_t RECORDED = (uint64_t)1 << 32;

struct awaited {
    struct awaited *next;
    CUpti_ActivityKernel9 record;
    char name[];
};

static _Atomic uint64_t slots[SLOTS];
static _Atomic uint32_t newest; /* the correlation id of the latest launch that has had a record */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct awaited *awaited;

static uint64_t mark_of(uint32_t correlation, const char *kernel)
{
    return hp_hash_bytes(kernel, strlen(kernel)) << 33 | correlation;
}

/* Ids wrap around. */
static bool is_before(uint32_t one, uint32_t other)
{
    return (int32_t)(one - other) < 0;
}

/* cuLaunchCooperativeKernel's parameters begin as those of cuLaunchKernel do. */
static CUlaunchConfig config_of(const CUpti_CallbackData *call, CUfunction *function)
{
    if (!call->functionParams || strstr(call->functionName, "MultiDevice"))
        return (CUlaunchConfig){0};
    if (strstr(call->functionName, "KernelEx")) {
        const cuLaunchKernelEx_params *extended = call->functionParams;
        *function = extended->f;
        return extended->config ? *extended->config : (CUlaunchConfig){0};
    }
    const cuLaunchKernel_params *plain = call->functionParams;
    *function = plain->f;
    return (CUlaunchConfig){.gridDimX = plain->gridDimX,
                            .gridDimY = plain->gridDimY,
                            .gridDimZ = plain->gridDimZ,
                            .blockDimX = plain->blockDimX,
                            .blockDimY = plain->blockDimY,
                            .blockDimZ = plain->blockDimZ,
                            .sharedMemBytes = plain->sharedMemBytes};
}

struct hp_measured_launch hp_measured_begin(const CUpti_CallbackData *call, const char *kernel,
                                            uint32_t device)
{
    slots[call->correlationId % SLOTS] = mark_of(call->correlationId, kernel);
    struct hp_measured_launch launch = {.record = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                                   .name = kernel,
                                                   .deviceId = device,
                                                   .contextId = call->contextUid,
                                                   .correlationId = call->correlationId}};
    launch.config = config_of(call, &launch.function);
    return launch;
}

/* A launch may name a library's kernel in place of a function. -1 if it is unknown. */
static int attribute_of(const struct hp_measured_launch *launch, CUfunction_attribute attribute)
{
    CUresult (*of_function)(int *, CUfunction_attribute, CUfunction) =
        hp_driver_function("cuFuncGetAttribute");
    int value;
    if (of_function && of_function(&value, attribute, launch->function) == CUDA_SUCCESS)
        return value;
    CUresult (*of_kernel)(int *, CUfunction_attribute, CUkernel, CUdevice) =
        hp_driver_function("cuKernelGetAttribute");
    return of_kernel && of_kernel(&value, attribute, (CUkernel)launch->function,
                                  (CUdevice)launch->record.deviceId) == CUDA_SUCCESS
               ? value
               : -1;
}

/* All of it or none, since reports take a grid to mean that the rest is known. */
static void add_shape(CUpti_ActivityKernel9 *record, const struct hp_measured_launch *launch)
{
    if (!launch->function)
        return;
    int registers = attribute_of(launch, CU_FUNC_ATTRIBUTE_NUM_REGS);
    int shared = attribute_of(launch, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    int local = attribute_of(launch, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
    int carveout = attribute_of(launch, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
    if (registers < 0 || shared < 0 || local < 0)
        return;
    const CUlaunchConfig *config = &launch->config;
    record->gridX = (int32_t)config->gridDimX;
    record->gridY = (int32_t)config->gridDimY;
    record->gridZ = (int32_t)config->gridDimZ;
    record->blockX = (int32_t)config->blockDimX;
    record->blockY = (int32_t)config->blockDimY;
    record->blockZ = (int32_t)config->blockDimZ;
    record->dynamicSharedMemory = (int32_t)config->sharedMemBytes;
    record->registersPerThread = (uint16_t)registers;
    record->staticSharedMemory = shared;
    record->localMemoryPerThread = (uint32_t)local;
    record->isSharedMemoryCarveoutRequested = carveout >= 0;
    record->sharedMemoryCarveoutRequested = (uint8_t)carveout;
}

/* Without memory the launch may count as lost. */
void hp_measured_end(const struct hp_measured_launch *launch)
{
    size_t size = strlen(launch->record.name) + 1;
    struct awaited *entry = malloc(sizeof *entry + size);
    if (!entry)
        return;
    entry->record = launch->record;
    entry->record.name = memcpy(entry->name, launch->record.name, size);
    add_shape(&entry->record, launch);
    pthread_mutex_lock(&lock);
    entry->next = awaited;
    awaited = entry;
    pthread_mutex_unlock(&lock);
}

enum hp_measured hp_gpu_metrics_match(uint32_t correlation, const char *kernel)
{
    if (is_before(atomic_load_explicit(&newest, memory_order_relaxed), correlation))
        atomic_store_explicit(&newest, correlation, memory_order_relaxed);
    _Atomic uint64_t *slot = &slots[correlation % SLOTS];
    if (!correlation || (uint32_t)*slot != correlation)
        return HP_NOT_MEASURED;
    uint64_t mark = mark_of(correlation, kernel);
    return atomic_compare_exchange_strong(slot, &mark, mark | RECORDED) ? HP_MEASURED
                                                                        : HP_MEASURED_AGAIN;
}

static void supply(const CUpti_ActivityKernel9 *record)
{
    if (slots[record->correlationId % SLOTS] != mark_of(record->correlationId, record->name))
        return;
    struct hp_thread *thread = hp_api->begin_append();
    if (!thread)
        return;
    hp_occupancy_begin();
    if (record->gridX)
        hp_occupancy_take((const CUpti_Activity *)record);
    hp_records_append(thread, (const CUpti_Activity *)record);
    hp_occupancy_end(thread);
    hp_api->end_append(thread);
}

/* A record is given up once that of a later launch has come. If it comes all the same it is left
 * out, which costs the launch only its stream. */
void hp_gpu_metrics_supply_records(bool all)
{
    pthread_mutex_lock(&lock);
    for (struct awaited **place = &awaited, *entry; (entry = *place);) {
        if (all || is_before(entry->record.correlationId, newest)) {
            supply(&entry->record);
            *place = entry->next;
            free(entry);
        } else {
            place = &entry->next;
        }
    }
    pthread_mutex_unlock(&lock);
}
