/* The mock's sampling of a device, whose activity is the same at all times. */
#include "tests/mocks/cuda/profiler.h"

#include <stdlib.h>
#include <string.h>

enum {
    CYCLES_PER_NS = 2
};

enum state {
    DISABLED,
    ENABLED,
    CONFIGURED,
    STARTED,
    STOPPED
};

static _Atomic enum state state;
static uint64_t interval_ns, started, decoded_to, stopped;

static CUptiResult step(CUptiResult result, enum state next)
{
    if (result == CUPTI_SUCCESS)
        state = next;
    return result;
}

CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params *parameters)
{
    parameters->pPmSamplingObject = (CUpti_PmSampling_Object *)&state;
    return step(CHECK_CALL(mock_has_profiler() && state == DISABLED && !mock_creates_context),
                ENABLED);
}

CUptiResult cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params *parameters)
{
    return step(CHECK_CALL(parameters->pPmSamplingObject && state != DISABLED && state != STARTED),
                DISABLED);
}

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *parameters)
{
    if (state == ENABLED &&
        parameters->structSize !=
            CUPTI_PROFILER_STRUCT_SIZE(CUpti_PmSampling_SetConfig_Params, triggerMode))
        return CUPTI_ERROR_INVALID_PARAMETER; /* as 12.6 answers to any later size */
    const char *chip = getenv("MOCK_CHIP");
    bool by_time = parameters->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
    if (by_time && chip && strcmp(chip, "GA100") == 0)
        return CUPTI_ERROR_NOT_SUPPORTED;
    interval_ns = parameters->samplingInterval / (by_time ? 1 : CYCLES_PER_NS);
    return step(CHECK_CALL(state == ENABLED && interval_ns && parameters->hardwareBufferSize &&
                           mock_passes(parameters->pConfig, parameters->configSize) == 1),
                CONFIGURED);
}

CUptiResult
cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params *parameters)
{
    parameters->counterDataSize = mock_image_size(parameters->maxSamples);
    return CHECK_CALL(state >= CONFIGURED && parameters->numMetrics);
}

CUptiResult cuptiPmSamplingCounterDataImageInitialize(
    CUpti_PmSampling_CounterDataImage_Initialize_Params *parameters)
{
    CUptiResult result = CHECK_CALL(state >= CONFIGURED && parameters->pCounterData);
    if (result == CUPTI_SUCCESS)
        mock_clear_image(parameters->pCounterData, parameters->counterDataSize);
    return result;
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params *parameters)
{
    mock_tear_down_at_exit();
    started = decoded_to = mock_now();
    return step(CHECK_CALL(parameters->pPmSamplingObject && state == CONFIGURED), STARTED);
}

CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params *parameters)
{
    stopped = mock_now();
    return step(CHECK_CALL(parameters->pPmSamplingObject && state == STARTED), STOPPED);
}

CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *parameters)
{
    CUptiResult result =
        CHECK_CALL(state >= STARTED && mock_is_image(parameters->pCounterDataImage));
    if (result != CUPTI_SUCCESS)
        return result;
    struct mock_image *image = (struct mock_image *)parameters->pCounterDataImage;
    uint64_t until = state == STOPPED ? stopped : mock_now();
    for (; decoded_to + interval_ns <= until && image->count < image->room;
         decoded_to += interval_ns)
        image->ranges[image->count++] =
            (struct mock_range){decoded_to, decoded_to + interval_ns, MOCK_DEVICE};
    parameters->decodeStopReason = image->count == image->room
                                       ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                                       : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
    parameters->overflow = mock_setting("OVERFLOW");
    return parameters->overflow ? CUPTI_ERROR_OUT_OF_MEMORY : CUPTI_SUCCESS;
}

CUptiResult
cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params *parameters)
{
    CUptiResult result = CHECK_CALL(mock_is_image(parameters->pCounterDataImage));
    if (result != CUPTI_SUCCESS)
        return result;
    const struct mock_image *image = (const void *)parameters->pCounterDataImage;
    parameters->numTotalSamples = image->room;
    parameters->numPopulatedSamples = parameters->numCompletedSamples = image->count;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataGetSampleInfo(
    CUpti_PmSampling_CounterData_GetSampleInfo_Params *parameters)
{
    const struct mock_image *image = (const void *)parameters->pCounterDataImage;
    CUptiResult result =
        CHECK_CALL(state != DISABLED && mock_is_image(parameters->pCounterDataImage) &&
                   parameters->sampleIndex < image->count);
    if (result != CUPTI_SUCCESS)
        return result;
    uint64_t origin = mock_setting("GPU_CLOCK") ? started : 0;
    parameters->startTimestamp = image->ranges[parameters->sampleIndex].begin - origin;
    parameters->endTimestamp = image->ranges[parameters->sampleIndex].end - origin;
    return CUPTI_SUCCESS;
}
