/* The profiling functions of libcupti 12.6 and later. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_METRICS_PROFILER_H
#define HP_COLLECTORS_CUDA_CUPTI_METRICS_PROFILER_H

#include "runtime/base/error.h"
#include "runtime/collectors/cuda/cupti/library.h"

#include <cupti_pcsampling.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#define HP_PROFILER_FUNCTIONS(X)                                                                   \
    X(GetDeviceId)                                                                                 \
    X(DeviceGetChipName)                                                                           \
    X(ProfilerInitialize)                                                                          \
    X(ProfilerDeviceSupported)                                                                     \
    X(ProfilerHostInitialize)                                                                      \
    X(ProfilerHostDeinitialize)                                                                    \
    X(ProfilerHostGetSupportedChips)                                                               \
    X(ProfilerHostGetBaseMetrics)                                                                  \
    X(ProfilerHostGetSubMetrics)                                                                   \
    X(ProfilerHostGetMetricProperties)                                                             \
    X(ProfilerHostConfigAddMetrics)                                                                \
    X(ProfilerHostGetConfigImageSize)                                                              \
    X(ProfilerHostGetConfigImage)                                                                  \
    X(ProfilerHostGetNumOfPasses)                                                                  \
    X(ProfilerHostEvaluateToGpuValues)                                                             \
    X(RangeProfilerEnable)                                                                         \
    X(RangeProfilerDisable)                                                                        \
    X(RangeProfilerGetCounterDataSize)                                                             \
    X(RangeProfilerCounterDataImageInitialize)                                                     \
    X(RangeProfilerSetConfig)                                                                      \
    X(RangeProfilerStart)                                                                          \
    X(RangeProfilerPushRange)                                                                      \
    X(RangeProfilerPopRange)                                                                       \
    X(RangeProfilerStop)                                                                           \
    X(RangeProfilerDecodeData)                                                                     \
    X(RangeProfilerGetCounterDataInfo)                                                             \
    X(PmSamplingEnable)                                                                            \
    X(PmSamplingDisable)                                                                           \
    X(PmSamplingSetConfig)                                                                         \
    X(PmSamplingGetCounterDataSize)                                                                \
    X(PmSamplingCounterDataImageInitialize)                                                        \
    X(PmSamplingStart)                                                                             \
    X(PmSamplingStop)                                                                              \
    X(PmSamplingDecodeData)                                                                        \
    X(PmSamplingGetCounterDataInfo)                                                                \
    X(PmSamplingCounterDataGetSampleInfo)                                                          \
    X(PCSamplingEnable)                                                                            \
    X(PCSamplingDisable)                                                                           \
    X(PCSamplingGetNumStallReasons)                                                                \
    X(PCSamplingGetStallReasons)                                                                   \
    X(PCSamplingSetConfigurationAttribute)                                                         \
    X(PCSamplingGetData)                                                                           \
    X(GetCubinCrc)                                                                                 \
    X(GetSassToSourceCorrelation)

struct hp_profiler {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define HP_PROFILER_FIELD(name) __typeof__(&cupti##name) name;
    HP_PROFILER_FUNCTIONS(HP_PROFILER_FIELD)
#undef HP_PROFILER_FIELD
};

extern struct hp_profiler hp_profiler;

/* Fills in `hp_profiler` from the library that `hp_cupti` has. */
int hp_profiler_bind(struct hp_error *err);

/* Returns 0 on success, and else -1 with the cause and the fix. */
int hp_profiler_check(CUptiResult result, const char *function, struct hp_error *err);

#define HP_PROFILE(function, parameters, err)                                                      \
    hp_profiler_check(hp_profiler.function(parameters), #function, err)

/* The sizes of parameters in CUPTI 12.6, by their last fields. A release takes the sizes of earlier
 * ones but refuses those of later ones, so the headers' own would tie hprof to them. */
#define HP_SIZE(name, last) HP_SIZE_##name = CUPTI_PROFILER_STRUCT_SIZE(CUpti_##name##_Params, last)
enum {
    HP_SIZE(Device_GetChipName, pChipName),
    HP_SIZE(PmSampling_CounterDataImage_Initialize, pCounterData),
    HP_SIZE(PmSampling_CounterData_GetSampleInfo, endTimestamp),
    HP_SIZE(PmSampling_DecodeData, overflow),
    HP_SIZE(PmSampling_Disable, pPmSamplingObject),
    HP_SIZE(PmSampling_Enable, pPmSamplingObject),
    HP_SIZE(PmSampling_GetCounterDataInfo, numCompletedSamples),
    HP_SIZE(PmSampling_GetCounterDataSize, counterDataSize),
    HP_SIZE(PmSampling_SetConfig, triggerMode),
    HP_SIZE(PmSampling_Start, pPmSamplingObject),
    HP_SIZE(PmSampling_Stop, pPmSamplingObject),
    HP_SIZE(Profiler_DeviceSupported, api),
    HP_SIZE(Profiler_Host_ConfigAddMetrics, numMetrics),
    HP_SIZE(Profiler_Host_Deinitialize, pHostObject),
    HP_SIZE(Profiler_Host_EvaluateToGpuValues, pMetricValues),
    HP_SIZE(Profiler_Host_GetBaseMetrics, numMetrics),
    HP_SIZE(Profiler_Host_GetConfigImage, pConfigImage),
    HP_SIZE(Profiler_Host_GetConfigImageSize, configImageSize),
    HP_SIZE(Profiler_Host_GetMetricProperties, metricType),
    HP_SIZE(Profiler_Host_GetNumOfPasses, numOfPasses),
    HP_SIZE(Profiler_Host_GetSubMetrics, ppSubMetrics),
    HP_SIZE(Profiler_Host_GetSupportedChips, ppChipNames),
    HP_SIZE(Profiler_Host_Initialize, pHostObject),
    HP_SIZE(Profiler_Initialize, pPriv),
    HP_SIZE(RangeProfiler_CounterDataImage_Initialize, pCounterData),
    HP_SIZE(RangeProfiler_DecodeData, numOfRangeDropped),
    HP_SIZE(RangeProfiler_Disable, pRangeProfilerObject),
    HP_SIZE(RangeProfiler_Enable, pRangeProfilerObject),
    HP_SIZE(RangeProfiler_GetCounterDataInfo, numTotalRanges),
    HP_SIZE(RangeProfiler_GetCounterDataSize, counterDataSize),
    HP_SIZE(RangeProfiler_PopRange, pRangeProfilerObject),
    HP_SIZE(RangeProfiler_PushRange, pRangeName),
    HP_SIZE(RangeProfiler_SetConfig, targetNestingLevel),
    HP_SIZE(RangeProfiler_Start, pRangeProfilerObject),
    HP_SIZE(RangeProfiler_Stop, isAllPassSubmitted),
};
#undef HP_SIZE

/* The parameters CUpti_<name>_Params, with their size. */
#define HP_PARAMS(name, ...) ((CUpti_##name##_Params){.structSize = HP_SIZE_##name, __VA_ARGS__})

#endif
