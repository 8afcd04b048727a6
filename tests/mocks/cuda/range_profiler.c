/* The mock's range profiler. Like the real one it takes in every kernel that is launched while
 * it runs. Where that would hang or corrupt a job, it ends the process. */
#include "tests/mocks/cuda/profiler.h"

#include <stdatomic.h>
#include <string.h>

enum {
    BLOCK_NS = 1000
};

enum state {
    DISABLED,
    ENABLED,
    CONFIGURED,
    STARTED,
    STOPPED
};

static _Atomic enum state state;
static struct mock_image *image;
static size_t passes;
static struct mock_range taken;
static atomic_size_t taken_count;
static size_t decodes;
static atomic_bool is_pushed, was_used;

/* Moves to the state `next` if the call was in order. */
static CUptiResult step(CUptiResult result, enum state next)
{
    if (result == CUPTI_SUCCESS)
        state = next;
    return result;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params *parameters)
{
    parameters->pRangeProfilerObject = (CUpti_RangeProfiler_Object *)&state;
    return step(CHECK_CALL(mock_has_profiler() && parameters->ctx && state == DISABLED), ENABLED);
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params *parameters)
{
    return step(CHECK_CALL(parameters->pRangeProfilerObject && state != DISABLED), DISABLED);
}

CUptiResult
cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params *parameters)
{
    parameters->counterDataSize = mock_image_size(parameters->maxNumOfRanges);
    return CHECK_CALL(state != DISABLED && parameters->numMetrics &&
                      parameters->maxNumRangeTreeNodes >= parameters->maxNumOfRanges);
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params *parameters)
{
    CUptiResult result =
        CHECK_CALL(state != DISABLED && state != STARTED && parameters->pCounterData);
    if (result == CUPTI_SUCCESS)
        mock_clear_image(parameters->pCounterData, parameters->counterDataSize);
    return result;
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params *parameters)
{
    image = (struct mock_image *)parameters->pCounterDataImage;
    passes = mock_passes(parameters->pConfig, parameters->configSize);
    bool nests = parameters->numNestingLevels == 1 && parameters->minNestingLevel == 1 &&
                 parameters->targetNestingLevel == 1;
    return step(CHECK_CALL(state != DISABLED && state != STARTED && passes && nests &&
                           mock_is_image(parameters->pCounterDataImage) &&
                           parameters->range == CUPTI_AutoRange && parameters->passIndex == 0 &&
                           parameters->replayMode == CUPTI_KernelReplay),
                CONFIGURED);
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params *parameters)
{
    taken_count = 0;
    return step(CHECK_CALL(parameters->pRangeProfilerObject && state == CONFIGURED), STARTED);
}

CUptiResult cuptiRangeProfilerPushRange(CUpti_RangeProfiler_PushRange_Params *parameters)
{
    CUptiResult result = CHECK_CALL(state == STARTED && !is_pushed && parameters->pRangeName);
    is_pushed = result == CUPTI_SUCCESS;
    return result;
}

CUptiResult cuptiRangeProfilerPopRange(CUpti_RangeProfiler_PopRange_Params *parameters)
{
    return CHECK_CALL(parameters->pRangeProfilerObject && atomic_exchange(&is_pushed, false));
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params *parameters)
{
    parameters->isAllPassSubmitted = 1;
    return step(CHECK_CALL(state == STARTED && !is_pushed), STOPPED);
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params *parameters)
{
    CUptiResult result = step(CHECK_CALL(state == STOPPED), CONFIGURED);
    if (result != CUPTI_SUCCESS)
        return result;
    bool dropped = mock_setting("DROP_RANGES") && ++decodes % 2 == 0;
    parameters->numOfRangeDropped = dropped;
    if (taken_count && !dropped && image->count < image->room)
        image->ranges[image->count++] = taken;
    return CUPTI_SUCCESS;
}

CUptiResult
cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params *parameters)
{
    CUptiResult result = CHECK_CALL(mock_is_image(parameters->pCounterDataImage));
    if (result == CUPTI_SUCCESS)
        parameters->numTotalRanges =
            ((const struct mock_image *)parameters->pCounterDataImage)->count;
    return result;
}

struct mock_measurement mock_profile(const char *kernel, uint32_t blocks, bool in_graph)
{
    mock_sample_kernel(kernel);
    if (state != STARTED)
        return (struct mock_measurement){1, .untraced = was_used && mock_setting("UNTRACED") == 2};
    was_used = true;
    if (in_graph || strstr(kernel, "nccl"))
        mock_fail("a graph or a communication kernel was replayed");
    if (taken_count++)
        mock_fail("another launch fell into a measured range");
    enum mock_workload workload = strstr(kernel, "triad") ? MOCK_MEMORY_BOUND
                                  : strstr(kernel, "fma") ? MOCK_COMPUTE_BOUND
                                                          : MOCK_LATENCY_BOUND;
    taken = (struct mock_range){0, (uint64_t)blocks * BLOCK_NS, workload};
    mock_sleep_until(mock_now() + 1000000); /* time for other threads to get in the way */
    return (struct mock_measurement){(uint32_t)passes, true, mock_setting("UNTRACED")};
}
