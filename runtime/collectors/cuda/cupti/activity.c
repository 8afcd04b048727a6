#include "runtime/collectors/cuda/cupti/activity.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/cuda/cupti/capture.h"
#include "runtime/collectors/cuda/cupti/metrics.h"
#include "runtime/collectors/cuda/cupti/occupancy.h"
#include "runtime/collectors/cuda/cupti/pending_records.h"
#include "runtime/collectors/cuda/cupti/records.h"
#include "runtime/collectors/cuda/cupti/tracer.h"

#include <errno.h>
#include <stdlib.h>

enum {
    /* The least that NVIDIA advises. CUPTI withholds a buffer while any work in it is unfinished,
     * so this bounds what a killed job loses: about 4,800 kernels for each launching thread. */
    BUFFER_BYTES = 1 << 20
};

/* The kinds besides kernels. */
static const struct kind {
    CUpti_ActivityKind id;
    uint32_t needed_flag;
    const char *what;
} kinds[] = {
    {CUPTI_ACTIVITY_KIND_DEVICE, 0, "devices"},
    {CUPTI_ACTIVITY_KIND_CONTEXT, 0, "contexts"},
    {CUPTI_ACTIVITY_KIND_MEMCPY, 0, "copies"},
    {CUPTI_ACTIVITY_KIND_MEMCPY2, 0, "copies between devices"},
    {CUPTI_ACTIVITY_KIND_MEMSET, 0, "memsets"},
    {CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, 0, "waits"},
    {CUPTI_ACTIVITY_KIND_MEMORY2, HP_SETUP_CUDA_MEMORY, "allocations"},
};

static _Atomic uint64_t unreported_losses;
static atomic_bool has_unread_records;

static bool is_wanted(const struct kind *kind)
{
    return (hp_api->setup->flags & kind->needed_flag) == kind->needed_flag;
}

/* The program's malloc, because a profiler that takes over from hprof may free a buffer of ours.
 * Without memory CUPTI drops records and counts them, but before 12.9 it crashes on
 * a null buffer. */
static void CUPTIAPI lend_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    int saved_errno = errno;
    *size = BUFFER_BYTES;
    while (!(*buffer = hp_program_malloc(*size)) && *size > 1024)
        *size /= 2;
    if (!*buffer)
        *size = 0;
    *max_records = 0;
    errno = saved_errno;
}

static void report_losses(void)
{
    size_t dropped = 0;
    if (hp_cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS && dropped) {
        hp_capture_dropped(dropped);
        unreported_losses += dropped;
    }
    struct hp_thread *thread = unreported_losses ? hp_api->begin_append() : NULL;
    if (!thread)
        return;
    uint64_t count = atomic_exchange(&unreported_losses, 0);
    if (count)
        hp_records_append_loss(thread, count, 0);
    hp_api->end_append(thread);
}

/* Returns what ended the walk. */
static CUptiResult walk(uint8_t *buffer, size_t used)
{
    struct hp_thread *thread = hp_api->begin_append();
    CUpti_Activity *next = NULL;
    hp_occupancy_begin();
    CUptiResult result = hp_cupti.ActivityGetNextRecord(buffer, used, &next);
    while (result == CUPTI_SUCCESS) {
        const CUpti_Activity *record = next;
        result = hp_cupti.ActivityGetNextRecord(buffer, used, &next);
        const uint8_t *end = result == CUPTI_SUCCESS ? (uint8_t *)next : buffer + used;
        hp_capture_record(record, end - (const uint8_t *)record);
        hp_occupancy_take(record);
        if (thread)
            hp_records_append(thread, record);
        else
            unreported_losses++;
    }
    hp_occupancy_end(thread);
    if (thread)
        hp_api->end_append(thread);
    return result;
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                                 size_t used)
{
    (void)context, (void)stream, (void)size;
    if (hp_tracer_forked)
        return;
    int saved_errno = errno;
    CUptiResult result = used ? walk(buffer, used) : CUPTI_ERROR_MAX_LIMIT_REACHED;
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) {
        unreported_losses++;
        if (!atomic_exchange(&has_unread_records, true))
            hp_tracer_warn("CUPTI cannot read the rest of a buffer (%s), so more GPU records "
                           "may be lost than are counted",
                           hp_cupti_describe(result));
    }
    hp_program_free(buffer);
    report_losses();
    errno = saved_errno;
}

CUptiResult hp_activity_start(void)
{
    CUptiResult result = hp_cupti.ActivityRegisterCallbacks(lend_buffer, take_buffer);
    if (result == CUPTI_SUCCESS) /* KIND_KERNEL would make kernels run one at a time */
        result = hp_cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    for (size_t i = 0; result == CUPTI_SUCCESS && i < HP_COUNT_OF(kinds); i++) {
        CUptiResult own = is_wanted(&kinds[i]) ? hp_cupti.ActivityEnable(kinds[i].id) : result;
        if (own != CUPTI_SUCCESS)
            hp_tracer_warn("CUPTI cannot record %s (%s)", kinds[i].what, hp_cupti_describe(own));
    }
    return result;
}

void hp_activity_stop(void)
{
    hp_cupti.ActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    hp_cupti.ActivityDisable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
    for (size_t i = 0; i < HP_COUNT_OF(kinds); i++)
        if (is_wanted(&kinds[i]))
            hp_cupti.ActivityDisable(kinds[i].id);
}

static CUptiResult start_unified_memory(void)
{
    static _Atomic CUptiResult outcome;
    static atomic_flag started = ATOMIC_FLAG_INIT;
    static const CUpti_ActivityUnifiedMemoryCounterKind counters[] = {
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT,
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT,
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD,
    };
    if (atomic_flag_test_and_set(&started))
        return outcome;
    CUpti_ActivityUnifiedMemoryCounterConfig settings[HP_COUNT_OF(counters)];
    for (size_t i = 0; i < HP_COUNT_OF(counters); i++)
        settings[i] = (CUpti_ActivityUnifiedMemoryCounterConfig){
            .scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
            .kind = counters[i],
            .enable = 1,
        };
    uint32_t count = HP_COUNT_OF(counters);
    CUptiResult result = hp_cupti.ActivityConfigureUnifiedMemoryCounter(settings, count);
    if (result != CUPTI_SUCCESS) /* the last counter needs devices that can reach each other */
        result = hp_cupti.ActivityConfigureUnifiedMemoryCounter(settings, count - 1);
    if (result == CUPTI_SUCCESS)
        result = hp_cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
    outcome = result;
    return result;
}

void hp_activity_note_context(void)
{
    if (hp_api->setup->flags & HP_SETUP_CUDA_MEMORY)
        start_unified_memory();
}

void hp_activity_expect_unified_memory(void)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    CUptiResult result = start_unified_memory();
    if (result != CUPTI_SUCCESS && !atomic_flag_test_and_set(&warned))
        hp_tracer_warn("CUPTI cannot record unified memory's migrations and faults here (%s)",
                       hp_cupti_describe(result));
}

void hp_activity_flush(bool forced)
{
    uint64_t pending_count = hp_pending_records_count();
    hp_capture_clocks();
    CUptiResult result = hp_cupti.ActivityFlushAll(forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
    hp_gpu_metrics_supply_records(forced);
    report_losses();
    if (forced && result == CUPTI_SUCCESS && !has_unread_records)
        hp_pending_records_flushed(pending_count);
}
