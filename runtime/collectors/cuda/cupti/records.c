/* Records are read through the structs of CUPTI 12.1, whose fields have kept their places since. */
#include "runtime/collectors/cuda/cupti/records.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/cuda/cupti/metrics.h"
#include "runtime/collectors/cuda/cupti/tracer.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_NAME_BYTES = HP_RECORD_MAX_BYTES / 2,
    CONTEXT_SLOTS = 256,
};

/* A context's number above its device's. Records of waits name only the context. */
static _Atomic uint64_t contexts[CONTEXT_SLOTS];

static void note_context(uint32_t context, uint32_t device)
{
    atomic_store_explicit(&contexts[context % CONTEXT_SLOTS], (uint64_t)context << 32 | device,
                          memory_order_relaxed);
}

static uint32_t device_of(uint32_t context)
{
    uint64_t slot = atomic_load_explicit(&contexts[context % CONTEXT_SLOTS], memory_order_relaxed);
    return context && slot >> 32 == context ? (uint32_t)slot : HP_NONE;
}

static struct iovec name_part(const char *name)
{
    return (struct iovec){(void *)name, strnlen(name, MAX_NAME_BYTES)};
}

static void append_work(struct hp_thread *thread, struct hp_gpu_body *body, const char *name)
{
    struct hp_gpu_row *row = &body->row;
    if (row->kind != HP_GPU_LOST && (!row->begin || row->end < row->begin)) {
        row->begin = row->end = 0;
        row->flags |= HP_GPU_UNTIMED;
    }
    row->path = row->region = HP_NONE;
    struct iovec parts[] = {{body, sizeof *body}, name_part(name), {"", 1}};
    hp_api->append(thread, HP_RECORD_GPU, parts, HP_COUNT_OF(parts));
}

/* The fields that kernels, copies and memsets share, though at different offsets. */
#define STREAM_WORK(record, work_kind)                                                             \
    (note_context((record)->contextId, (record)->deviceId),                                        \
     (struct hp_gpu_body){.row = {.kind = (work_kind),                                             \
                                  .begin = (record)->start,                                        \
                                  .end = (record)->end,                                            \
                                  .device = (record)->deviceId,                                    \
                                  .context = (record)->contextId,                                  \
                                  .stream = (record)->streamId,                                    \
                                  .graph = (record)->graphId},                                     \
                          .correlation = (record)->correlationId})

static uint16_t memory_flag(uint32_t kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE:
        return HP_GPU_PAGEABLE;
    case CUPTI_ACTIVITY_MEMORY_KIND_PINNED:
        return HP_GPU_PINNED;
    case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED:
    case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC:
        return HP_GPU_MANAGED;
    default:
        return 0;
    }
}

/* Where the two ends differ, the slower kind of memory describes the copy. */
static uint16_t copy_flags(uint8_t source_kind, uint8_t destination_kind, uint8_t flags)
{
    uint16_t ends = memory_flag(source_kind) | memory_flag(destination_kind);
    uint16_t memory = ends & HP_GPU_PAGEABLE  ? HP_GPU_PAGEABLE
                      : ends & HP_GPU_MANAGED ? HP_GPU_MANAGED
                                              : ends;
    return memory | (flags & CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC ? HP_GPU_ASYNC : 0);
}

static enum hp_gpu_direction copy_direction(uint8_t kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
        return HP_GPU_TO_DEVICE;
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
        return HP_GPU_TO_HOST;
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOA:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOA:
        return HP_GPU_WITHIN_DEVICE;
    case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP:
        return HP_GPU_BETWEEN_DEVICES;
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
        return HP_GPU_WITHIN_HOST;
    default:
        return HP_GPU_NO_DIRECTION;
    }
}

static void append_kernel(struct hp_thread *thread, const CUpti_ActivityKernel9 *kernel)
{
    struct hp_gpu_body body = STREAM_WORK(kernel, HP_GPU_KERNEL);
    struct hp_gpu_row *row = &body.row;
    const char *name = kernel->name && *kernel->name ? kernel->name : "[unnamed kernel]";
    enum hp_measured measured = hp_gpu_metrics_match(kernel->correlationId, name);
    if (measured == HP_MEASURED_AGAIN)
        return;
    row->flags = measured == HP_MEASURED ? HP_GPU_DISTURBED : 0;
    memcpy(row->grid, (uint32_t[]){kernel->gridX, kernel->gridY, kernel->gridZ}, sizeof row->grid);
    memcpy(row->block, (uint32_t[]){kernel->blockX, kernel->blockY, kernel->blockZ},
           sizeof row->block);
    row->static_shared_bytes = kernel->staticSharedMemory;
    row->dynamic_shared_bytes = kernel->dynamicSharedMemory;
    row->local_bytes_per_thread = kernel->localMemoryPerThread;
    row->registers = kernel->registersPerThread;
    append_work(thread, &body, name);
}

static void append_copy(struct hp_thread *thread, const CUpti_ActivityMemcpy5 *copy)
{
    struct hp_gpu_body body = STREAM_WORK(copy, HP_GPU_COPY);
    body.other_correlation = copy->runtimeCorrelationId;
    body.row.bytes = copy->bytes;
    body.row.direction = copy_direction(copy->copyKind);
    body.row.flags = copy_flags(copy->srcKind, copy->dstKind, copy->flags);
    append_work(thread, &body, "");
}

static void append_peer_copy(struct hp_thread *thread, const CUpti_ActivityMemcpyPtoP4 *copy)
{
    struct hp_gpu_body body = STREAM_WORK(copy, HP_GPU_COPY);
    body.row.bytes = copy->bytes;
    body.row.direction = HP_GPU_BETWEEN_DEVICES;
    body.row.flags = copy_flags(copy->srcKind, copy->dstKind, copy->flags);
    append_work(thread, &body, "");
}

static void append_memset(struct hp_thread *thread, const CUpti_ActivityMemset4 *fill)
{
    struct hp_gpu_body body = STREAM_WORK(fill, HP_GPU_MEMSET);
    body.row.bytes = fill->bytes;
    body.row.flags = memory_flag(fill->memoryKind) |
                     (fill->flags & CUPTI_ACTIVITY_FLAG_MEMSET_ASYNC ? HP_GPU_ASYNC : 0);
    append_work(thread, &body, "");
}

static uint32_t valid_stream(uint32_t stream)
{
    return stream == UINT32_MAX ? 0 : stream;
}

static void append_wait(struct hp_thread *thread, const CUpti_ActivitySynchronization *wait)
{
    struct hp_gpu_body body = {
        .row = {.kind = HP_GPU_SYNC,
                .begin = wait->start,
                .end = wait->end,
                .device = device_of(wait->contextId),
                .context = wait->contextId,
                .stream = valid_stream(wait->streamId)},
        .correlation = wait->correlationId,
    };
    append_work(thread, &body, "");
}

static void append_allocation(struct hp_thread *thread, const CUpti_ActivityMemory3 *memory)
{
    /* A module's variables are not the program's to free, and would all pass for leaks. */
    if (memory->memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC ||
        memory->memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC)
        return;
    bool freed = memory->memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
    struct hp_gpu_body body = {
        .row = {.kind = freed ? HP_GPU_FREE : HP_GPU_ALLOCATE,
                .begin = memory->timestamp,
                .end = memory->timestamp,
                .bytes = memory->bytes,
                .address = memory->address,
                .device = memory->deviceId,
                .context = memory->contextId,
                .stream = valid_stream(memory->streamId),
                .flags = memory_flag(memory->memoryKind) | (memory->isAsync ? HP_GPU_ASYNC : 0)},
        .correlation = memory->correlationId,
    };
    append_work(thread, &body, "");
}

static void append_unified_memory(struct hp_thread *thread,
                                  const CUpti_ActivityUnifiedMemoryCounter2 *counter)
{
    struct hp_gpu_body body = {.row = {.kind = HP_GPU_MIGRATION,
                                       .begin = counter->start,
                                       .end = counter->end,
                                       .bytes = counter->value,
                                       .address = counter->address,
                                       .device = counter->srcId,
                                       .flags = HP_GPU_MANAGED}};
    struct hp_gpu_row *row = &body.row;
    switch (counter->counterKind) {
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD:
        row->direction = HP_GPU_TO_DEVICE;
        row->device = counter->dstId;
        break;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH:
        row->direction = HP_GPU_TO_HOST;
        break;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD:
        row->direction = HP_GPU_BETWEEN_DEVICES;
        break;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT:
        row->kind = HP_GPU_FAULT;
        row->direction = HP_GPU_TO_DEVICE;
        break;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT:
        /* One fault, with no end or device; `value` is the address of the instruction. */
        row->kind = HP_GPU_FAULT;
        row->direction = HP_GPU_TO_HOST;
        row->end = row->begin;
        row->bytes = 1;
        row->device = HP_NONE;
        break;
    default:
        return;
    }
    append_work(thread, &body, "");
}

static void append_device(struct hp_thread *thread, const CUpti_ActivityDevice4 *device)
{
    if (!device->isCudaVisible)
        return;
    struct hp_device_body body = {{
        .memory_bytes = device->globalMemorySize,
        .number = device->id,
        .multiprocessors = device->numMultiprocessors,
        .capability_major = device->computeCapabilityMajor,
        .capability_minor = device->computeCapabilityMinor,
    }};
    /* The instances of a partitioned GPU share no multiprocessors, so each is a device. */
    CUuuid uuid = device->isMigEnabled ? device->migUuid : device->uuid;
    char digits[2 * sizeof uuid.bytes + 1];
    for (size_t i = 0; i < sizeof uuid.bytes; i++)
        snprintf(digits + 2 * i, 3, "%02x", (unsigned char)uuid.bytes[i]);
    struct iovec parts[] = {
        {&body, sizeof body},
        name_part(device->name ? device->name : "GPU"),
        {"", 1},
        {digits, sizeof digits},
    };
    hp_api->append(thread, HP_RECORD_DEVICE, parts, HP_COUNT_OF(parts));
}

void hp_records_append(struct hp_thread *thread, const CUpti_Activity *record)
{
    const void *any = record;
    const CUpti_ActivityContext *context = any;
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        append_kernel(thread, any);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        append_copy(thread, any);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        append_peer_copy(thread, any);
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        append_memset(thread, any);
        break;
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
        append_wait(thread, any);
        break;
    case CUPTI_ACTIVITY_KIND_MEMORY2:
        append_allocation(thread, any);
        break;
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
        append_unified_memory(thread, any);
        break;
    case CUPTI_ACTIVITY_KIND_DEVICE:
        append_device(thread, any);
        break;
    case CUPTI_ACTIVITY_KIND_CONTEXT:
        note_context(context->contextId, context->deviceId);
        break;
    default:
        break;
    }
}

void hp_records_append_loss(struct hp_thread *thread, uint64_t count, uint16_t flags)
{
    struct hp_gpu_body body = {
        .row = {.kind = HP_GPU_LOST, .bytes = count, .device = HP_NONE, .flags = flags}};
    append_work(thread, &body, "");
}
