/* The mock's PC sampling. In each launch, instruction i of a kernel, from 0, has i + 1 samples
 * of long_scoreboard and one of wait. A read gives only a few addresses, and the last one comes
 * only when the sampling is disabled. */
#include "tests/mocks/cuda/profiler.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define STALLED "smsp__pcsamp_warps_issue_stalled_"

enum {
    INSTRUCTION_BYTES = 16,
    USUAL_INSTRUCTIONS = 4,
    PCS_PER_READ = 64,
    MAX_LAUNCHES = 4096,
    FIRST_REASON = 100, /* indices are not places in the list */
};

enum reason {
    ALL_SAMPLES,
    LONG_SCOREBOARD,
    NOT_ISSUED,
    WAIT,
    REASONS
};

static const char *const names[REASONS] = {"smsp__pcsamp_sample_count", STALLED "long_scoreboard",
                                           STALLED "long_scoreboard_not_issued", STALLED "wait"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic CUcontext sampled;
static CUpti_PCSamplingData *_Atomic client_buffer;
static bool chosen[REASONS];
static uint64_t crc;
static const char *launches[MAX_LAUNCHES];
static size_t launch_count, read_pcs;

void mock_load_module(void)
{
    const char *path = getenv("MOCK_CUBIN");
    if (!path)
        return;
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    void *cubin = file < 0 || fstat(file, &status) != 0
                      ? MAP_FAILED
                      : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (cubin == MAP_FAILED)
        mock_fail("cannot read the cubin");
    CUpti_GetCubinCrcParams checksum = {CUpti_GetCubinCrcParamsSize, status.st_size, cubin, 0};
    cuptiGetCubinCrc(&checksum);
    crc = checksum.cubinCrc;
    CUpti_ModuleResourceData module = {.cubinSize = status.st_size, .pCubin = cubin};
    mock_call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED,
                   &(CUpti_ResourceData){.resourceDescriptor = &module});
    munmap(cubin, status.st_size); /* it is valid only in the callback */
}

void mock_sample_kernel(const char *kernel)
{
    if (!client_buffer)
        return;
    pthread_mutex_lock(&lock);
    if (launch_count < MAX_LAUNCHES)
        launches[launch_count++] = kernel;
    pthread_mutex_unlock(&lock);
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams *parameters)
{
    CUptiResult result = CHECK_CALL(parameters->ctx && !sampled);
    if (result == CUPTI_SUCCESS)
        sampled = parameters->ctx;
    mock_tear_down_at_exit();
    return result;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams *parameters)
{
    *parameters->numStallReasons = REASONS;
    return CHECK_CALL(sampled && parameters->ctx == sampled);
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *parameters)
{
    CUptiResult result = CHECK_CALL(sampled && parameters->numStallReasons == REASONS);
    for (size_t i = 0; result == CUPTI_SUCCESS && i < REASONS; i++) {
        parameters->stallReasonIndex[i] = FIRST_REASON + i;
        snprintf(parameters->stallReasons[i], CUPTI_STALL_REASON_STRING_SIZE, "%s", names[i]);
    }
    return result;
}

CUptiResult
cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *parameters)
{
    CUptiResult result = CHECK_CALL(sampled && parameters->ctx == sampled);
    for (size_t i = 0; result == CUPTI_SUCCESS && i < parameters->numAttributes; i++) {
        const CUpti_PCSamplingConfigurationInfo *info =
            &parameters->pPCSamplingConfigurationInfo[i];
        if (info->attributeType == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER)
            client_buffer = info->attributeData.samplingDataBufferData.samplingDataBuffer;
        if (info->attributeType != CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON)
            continue;
        for (size_t j = 0; j < info->attributeData.stallReasonData.stallReasonCount; j++)
            chosen[(info->attributeData.stallReasonData.pStallReasonIndex[j] - FIRST_REASON) %
                   REASONS] = true;
    }
    return result;
}

static void fill_pc(CUpti_PCSamplingPCData *pc, const char *kernel, uint32_t instruction)
{
    const uint32_t samples[REASONS] = {instruction + 2, instruction + 1, instruction, 1};
    if (!pc->stallReason)
        mock_fail("a PC has no room for its reasons");
    pc->cubinCrc = crc;
    pc->pcOffset = (uint64_t)instruction * INSTRUCTION_BYTES;
    pc->functionName = (char *)kernel;
    pc->stallReasonCount = 0;
    for (uint32_t i = 0; i < REASONS; i++)
        if (chosen[i])
            pc->stallReason[pc->stallReasonCount++] =
                (CUpti_PCSamplingStallReason){FIRST_REASON + i, samples[i]};
}

static void read_into(CUpti_PCSamplingData *data, size_t withheld)
{
    size_t each = getenv("MOCK_INSTRUCTIONS") ? mock_setting("INSTRUCTIONS") : USUAL_INSTRUCTIONS;
    pthread_mutex_lock(&lock);
    size_t end = launch_count ? launch_count * each - withheld : 0;
    for (data->totalNumPcs = 0; read_pcs < end && data->totalNumPcs < PCS_PER_READ; read_pcs++)
        fill_pc(&data->pPcData[data->totalNumPcs++], launches[read_pcs / each], read_pcs % each);
    data->remainingNumPcs = end > read_pcs ? end - read_pcs : 0;
    data->droppedSamples = mock_setting("OVERFLOW");
    pthread_mutex_unlock(&lock);
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *parameters)
{
    CUpti_PCSamplingData *data = parameters->pcSamplingData;
    CUptiResult result = CHECK_CALL(client_buffer && parameters->ctx == sampled && data &&
                                    data != client_buffer && data->collectNumPcs >= PCS_PER_READ);
    if (result == CUPTI_SUCCESS)
        read_into(data, 1);
    return result;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams *parameters)
{
    CUptiResult result = CHECK_CALL(sampled && parameters->ctx == sampled);
    if (result != CUPTI_SUCCESS)
        return result;
    if (client_buffer)
        read_into(client_buffer, 0);
    client_buffer = NULL;
    sampled = NULL;
    return CUPTI_SUCCESS;
}
