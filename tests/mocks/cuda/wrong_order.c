/* Calls the mock's profilers out of order, and prints what each call returns. */
#include "tests/mocks/cuda/profiler.h"

#include <stdio.h>

#define SHOW(call) printf("%d\n", call)

int main(void)
{
    CUpti_RangeProfiler_Enable_Params enable = {.ctx = MOCK_CONTEXT_OF(0)};
    SHOW(cuptiRangeProfilerEnable(&enable));
    SHOW(cuptiProfilerInitialize(&(CUpti_Profiler_Initialize_Params){.structSize = 1}));
    SHOW(cuptiRangeProfilerEnable(&enable));
    SHOW(cuptiRangeProfilerEnable(&enable));
    SHOW(cuptiRangeProfilerStart(
        &(CUpti_RangeProfiler_Start_Params){.pRangeProfilerObject = enable.pRangeProfilerObject}));
    SHOW(cuptiRangeProfilerDecodeData(&(CUpti_RangeProfiler_DecodeData_Params){0}));
    SHOW(cuptiPmSamplingSetConfig(&(CUpti_PmSampling_SetConfig_Params){0}));
    SHOW(cuptiPCSamplingGetData(&(CUpti_PCSamplingGetDataParams){0}));
    return 0;
}
