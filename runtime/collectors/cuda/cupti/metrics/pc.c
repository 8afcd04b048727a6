#include "runtime/collectors/cuda/cupti/metrics/pc.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/cuda/cupti/metrics/cubins.h"
#include "runtime/collectors/cuda/cupti/metrics/session.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define REASON_PREFIX "smsp__pcsamp_warps_issue_stalled_"

enum {
    MAX_REASONS = 128,
    BUFFER_PCS = 4096,
    MAX_READS = 256, /* in one poll */
    HARDWARE_BUFFER_BYTES = 128 << 20,
    LOCK_TIMEOUT_MS = 5000,
};

struct buffer {
    CUpti_PCSamplingData data;
    CUpti_PCSamplingPCData pcs[BUFFER_PCS];
    CUpti_PCSamplingStallReason reasons[BUFFER_PCS * MAX_REASONS];
};

struct sampler {
    CUcontext context;
    uint64_t read_at; /* ticks */
    size_t offered_reasons, reason_count;
    uint32_t reason_ids[MAX_REASONS];
    char reason_names[MAX_REASONS][CUPTI_STALL_REASON_STRING_SIZE];
    /* CUPTI keeps the first, and leaves in it what is unread at the end. */
    struct buffer lent, own;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sampler *samplers[HP_MAX_MEASURED_DEVICES]; /* CUPTI allows one context on each */
static atomic_bool was_started;

/* The holder may be inside CUPTI, waiting for a lock that this thread's caller has. */
static bool take_lock(void)
{
    int64_t deadline = hp_clock_ns(CLOCK_REALTIME) + LOCK_TIMEOUT_MS * HP_MILLISECOND;
    return pthread_mutex_timedlock(
               &lock, &(struct timespec){deadline / HP_SECOND, deadline % HP_SECOND}) == 0;
}

static void prepare_buffer(struct buffer *buffer, size_t reason_count)
{
    buffer->data = (CUpti_PCSamplingData){
        .size = sizeof buffer->data, .collectNumPcs = BUFFER_PCS, .pPcData = buffer->pcs};
    for (size_t i = 0; i < BUFFER_PCS; i++)
        buffer->pcs[i] = (CUpti_PCSamplingPCData){
            .size = sizeof *buffer->pcs, .stallReason = buffer->reasons + i * reason_count};
}

/* The _not_issued variants count some of the same samples again, and so do the totals. */
static int find_reasons(struct sampler *sampler, struct hp_error *err)
{
    size_t count = 0;
    CUpti_PCSamplingGetNumStallReasonsParams number = {
        .size = CUpti_PCSamplingGetNumStallReasonsParamsSize,
        .ctx = sampler->context,
        .numStallReasons = &count};
    if (HP_PROFILE(PCSamplingGetNumStallReasons, &number, err) < 0)
        return -1;
    if (count > MAX_REASONS)
        return hp_fail(err, "the GPU has more than %d reasons for stalls", MAX_REASONS);
    char *names[MAX_REASONS];
    for (size_t i = 0; i < count; i++)
        names[i] = sampler->reason_names[i];
    CUpti_PCSamplingGetStallReasonsParams reasons = {.size =
                                                         CUpti_PCSamplingGetStallReasonsParamsSize,
                                                     .ctx = sampler->context,
                                                     .numStallReasons = count,
                                                     .stallReasonIndex = sampler->reason_ids,
                                                     .stallReasons = names};
    if (HP_PROFILE(PCSamplingGetStallReasons, &reasons, err) < 0)
        return -1;
    sampler->offered_reasons = count;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(names[i], REASON_PREFIX, strlen(REASON_PREFIX)) != 0 ||
            strstr(names[i], "_not_issued"))
            continue;
        const char *reason = names[i] + strlen(REASON_PREFIX);
        memmove(sampler->reason_names[sampler->reason_count], reason, strlen(reason) + 1);
        sampler->reason_ids[sampler->reason_count++] = sampler->reason_ids[i];
    }
    return 0;
}

static int configure(struct sampler *sampler, struct hp_error *err)
{
    if (find_reasons(sampler, err) < 0)
        return -1;
    prepare_buffer(&sampler->lent, sampler->offered_reasons);
    CUpti_PCSamplingConfigurationInfo settings[] = {
        {.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE,
         .attributeData.collectionModeData = {CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS}},
        {.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON,
         .attributeData.stallReasonData = {sampler->reason_count, sampler->reason_ids}},
        {.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE,
         .attributeData.hardwareBufferSizeData = {HARDWARE_BUFFER_BYTES}},
        {.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER,
         .attributeData.samplingDataBufferData = {&sampler->lent.data}},
    };
    CUpti_PCSamplingConfigurationInfoParams all = {.size =
                                                       CUpti_PCSamplingConfigurationInfoParamsSize,
                                                   .ctx = sampler->context,
                                                   .numAttributes = HP_COUNT_OF(settings),
                                                   .pPCSamplingConfigurationInfo = settings};
    if (HP_PROFILE(PCSamplingSetConfigurationAttribute, &all, err) < 0)
        return -1;
    for (size_t i = 0; i < HP_COUNT_OF(settings); i++)
        if (hp_profiler_check(settings[i].attributeStatus, "PCSamplingSetConfigurationAttribute",
                              err) < 0)
            return -1;
    return 0;
}

static void disable(const struct sampler *sampler)
{
    hp_profiler.PCSamplingDisable(&(CUpti_PCSamplingDisableParams){
        .size = CUpti_PCSamplingDisableParamsSize, .ctx = sampler->context});
}

static struct sampler *create(CUcontext context, struct hp_error *err)
{
    struct sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler) {
        hp_fail(err, "out of memory");
        return NULL;
    }
    sampler->context = context;
    sampler->read_at = hp_ticks_now(&hp_api->setup->clock);
    CUpti_PCSamplingEnableParams enable = {.size = CUpti_PCSamplingEnableParamsSize,
                                           .ctx = context};
    if (HP_PROFILE(PCSamplingEnable, &enable, err) == 0) {
        if (configure(sampler, err) == 0)
            return sampler;
        disable(sampler);
    }
    free(sampler);
    return NULL;
}

void hp_pc_start(CUcontext context)
{
    const struct hp_measured_device *device = hp_session_device(hp_session_number_of(context));
    if (!device || !take_lock())
        return;
    was_started = true;
    struct hp_error err;
    if (samplers[device->number])
        hp_session_warn("only one context of each GPU has PC samples");
    else if (!(samplers[device->number] = create(context, &err)))
        hp_session_fail(&err);
    pthread_mutex_unlock(&lock);
    hp_tracer_register_exit_handler(NULL);
}

void hp_pc_note_module(const CUpti_ModuleResourceData *module)
{
    if (module)
        hp_cubins_keep(module->pCubin, module->cubinSize);
}

static const char *name_of(const struct sampler *sampler, uint32_t id)
{
    for (size_t i = 0; i < sampler->reason_count; i++)
        if (sampler->reason_ids[i] == id)
            return sampler->reason_names[i];
    return NULL;
}

static void append_pc(const struct sampler *sampler, const CUpti_PCSamplingPCData *pc)
{
    struct hp_source_line source = hp_cubins_locate(pc->cubinCrc, pc->functionName, pc->pcOffset);
    for (size_t i = 0; i < HP_MIN(pc->stallReasonCount, sampler->offered_reasons); i++) {
        const char *reason = name_of(sampler, pc->stallReason[i].pcSamplingStallReasonIndex);
        struct hp_kernel_value_row row = {.head = hp_tracer_head_since(sampler->read_at),
                                          .kind = HP_VALUE_STALL,
                                          .line = source.line,
                                          .count = pc->stallReason[i].samples};
        if (reason && row.count)
            hp_session_append(HP_KERNEL_VALUE_TABLE, &row, sizeof row,
                              (const char *[]){pc->functionName, reason, "", source.file, NULL});
    }
}

static void note_loss(void)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&warned))
        hp_session_warn("the GPU dropped some PC samples, so their counts are too low");
}

/* Functions' names are shared with other records, and are never freed. */
static void append(const struct sampler *sampler, const CUpti_PCSamplingData *data)
{
    for (size_t i = 0; i < HP_MIN(data->totalNumPcs, BUFFER_PCS); i++)
        if (data->pPcData[i].functionName)
            append_pc(sampler, &data->pPcData[i]);
    if (data->droppedSamples || data->hardwareBufferFull)
        note_loss();
}

/* CUPTI stops sampling for good if what it has gathered is left unread. */
static int drain(struct sampler *sampler, struct hp_error *err)
{
    static atomic_flag first = ATOMIC_FLAG_INIT;
    CUpti_PCSamplingData *data = &sampler->own.data;
    CUpti_PCSamplingGetDataParams request = {
        .size = CUpti_PCSamplingGetDataParamsSize, .ctx = sampler->context, .pcSamplingData = data};
    for (int read = 0; read < MAX_READS; read++) {
        prepare_buffer(&sampler->own, sampler->offered_reasons);
        CUptiResult result = hp_profiler.PCSamplingGetData(&request);
        if (result == CUPTI_ERROR_OUT_OF_MEMORY)
            note_loss();
        else if (hp_profiler_check(result, "PCSamplingGetData", err) < 0)
            return -1;
        append(sampler, data);
        if (data->totalNumPcs)
            hp_tracer_register_exit_handler(&first);
        if (!data->remainingNumPcs)
            break;
    }
    sampler->read_at = hp_ticks_now(&hp_api->setup->clock);
    return 0;
}

static void poll_one(struct sampler **place, bool last)
{
    struct sampler *sampler = *place;
    struct hp_error err;
    if (drain(sampler, &err) < 0)
        hp_session_fail(&err);
    if (!last && hp_gpu_metrics_mode == HP_GPU_METRICS_PC)
        return;
    disable(sampler);
    append(sampler, &sampler->lent.data);
    free(sampler);
    *place = NULL;
}

void hp_pc_stop(CUcontext context)
{
    if (!was_started || !take_lock())
        return;
    for (size_t i = 0; i < HP_COUNT_OF(samplers); i++)
        if (samplers[i] && samplers[i]->context == context)
            poll_one(&samplers[i], true);
    pthread_mutex_unlock(&lock);
}

void hp_pc_poll(bool last)
{
    if (!was_started || !take_lock())
        return;
    for (size_t i = 0; i < HP_COUNT_OF(samplers); i++)
        if (samplers[i])
            poll_one(&samplers[i], last);
    pthread_mutex_unlock(&lock);
}
