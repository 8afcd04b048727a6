/* The stand-in's range profiler. Like the real one it takes in every kernel that is launched while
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
static struct stand_in_image *image;
static size_t passes;
static struct stand_in_range taken;
static atomic_size_t taken_count;
static size_t decodes;
static atomic_bool is_pushed, was_used;

/* Passes to the state `next` if the call is admitted. */
static CUptiResult step(CUptiResult result, enum state next)
{
    if (result == CUPTI_SUCCESS)
        state = next;
    return result;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params *parameters)
{
    parameters->pRangeProfilerObject = (CUpti_RangeProfiler_Object *)&state;
    return step(ADMIT(stand_in_has_profiler() && parameters->ctx && state == DISABLED), ENABLED);
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params *parameters)
{
    return step(ADMIT(parameters->pRangeProfilerObject && state != DISABLED), DISABLED);
}

CUptiResult
cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params *parameters)
{
    parameters->counterDataSize = stand_in_image_size(parameters->maxNumOfRanges);
    return ADMIT(state != DISABLED && parameters->numMetrics &&
                 parameters->maxNumRangeTreeNodes >= parameters->maxNumOfRanges);
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params *parameters)
{
    CUptiResult result = ADMIT(state != DISABLED && state != STARTED && parameters->pCounterData);
    if (result == CUPTI_SUCCESS)
        stand_in_clear_image(parameters->pCounterData, parameters->counterDataSize);
    return result;
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params *parameters)
{
    image = (struct stand_in_image *)parameters->pCounterDataImage;
    passes = stand_in_passes(parameters->pConfig, parameters->configSize);
    bool nests = parameters->numNestingLevels == 1 && parameters->minNestingLevel == 1 &&
                 parameters->targetNestingLevel == 1;
    return step(ADMIT(state != DISABLED && state != STARTED && passes && nests &&
                      stand_in_is_image(parameters->pCounterDataImage) &&
                      parameters->range == CUPTI_AutoRange && parameters->passIndex == 0 &&
                      parameters->replayMode == CUPTI_KernelReplay),
                CONFIGURED);
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params *parameters)
{
    taken_count = 0;
    return step(ADMIT(parameters->pRangeProfilerObject && state == CONFIGURED), STARTED);
}

CUptiResult cuptiRangeProfilerPushRange(CUpti_RangeProfiler_PushRange_Params *parameters)
{
    CUptiResult result = ADMIT(state == STARTED && !is_pushed && parameters->pRangeName);
    is_pushed = result == CUPTI_SUCCESS;
    return result;
}

CUptiResult cuptiRangeProfilerPopRange(CUpti_RangeProfiler_PopRange_Params *parameters)
{
    return ADMIT(parameters->pRangeProfilerObject && atomic_exchange(&is_pushed, false));
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params *parameters)
{
    parameters->isAllPassSubmitted = 1;
    return step(ADMIT(state == STARTED && !is_pushed), STOPPED);
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params *parameters)
{
    CUptiResult result = step(ADMIT(state == STOPPED), CONFIGURED);
    if (result != CUPTI_SUCCESS)
        return result;
    bool dropped = stand_in_setting("DROP_RANGES") && ++decodes % 2 == 0;
    parameters->numOfRangeDropped = dropped;
    if (taken_count && !dropped && image->count < image->room)
        image->ranges[image->count++] = taken;
    return CUPTI_SUCCESS;
}

CUptiResult
cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params *parameters)
{
    CUptiResult result = ADMIT(stand_in_is_image(parameters->pCounterDataImage));
    if (result == CUPTI_SUCCESS)
        parameters->numTotalRanges =
            ((const struct stand_in_image *)parameters->pCounterDataImage)->count;
    return result;
}

struct stand_in_run stand_in_profile(const char *kernel, uint32_t blocks, bool in_graph)
{
    stand_in_sample_kernel(kernel);
    if (state != STARTED)
        return (struct stand_in_run){1, .untraced = was_used && stand_in_setting("UNTRACED") == 2};
    was_used = true;
    if (in_graph || strstr(kernel, "nccl"))
        stand_in_fail("a graph or a communication kernel was replayed");
    if (taken_count++)
        stand_in_fail("another launch fell into a measured range");
    enum stand_in_load load = strstr(kernel, "triad") ? STAND_IN_STREAMS
                              : strstr(kernel, "fma") ? STAND_IN_COMPUTES
                                                      : STAND_IN_WAITS;
    taken = (struct stand_in_range){0, (uint64_t)blocks * BLOCK_NS, load};
    stand_in_sleep_until(stand_in_now() + 1000000); /* time for other threads to get in the way */
    return (struct stand_in_run){(uint32_t)passes, true, stand_in_setting("UNTRACED")};
}
