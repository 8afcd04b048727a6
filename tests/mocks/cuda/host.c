/* CUPTI's host API. The real library answers everything except the values of metrics. */
#include "tests/mocks/cuda/profiler.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ELAPSED ".avg.pct_of_peak_sustained_elapsed"
#define ACTIVE ".avg.pct_of_peak_sustained_active"
#define STALL(reason) "smsp__average_warps_issue_stalled_" reason "_per_issue_active.ratio"

/* By enum mock_workload. A metric that ends in .sum is given for each nanosecond, and one that is
 * not here is 0. */
static const struct {
    const char *name;
    double values[MOCK_WORKLOADS];
} table[] = {
    {"sm__cycles_elapsed.avg.per_second", {2e9, 2e9, 2e9}},
    {"dram__throughput" ELAPSED, {80, 2, 10}},
    {"sm__warps_active" ACTIVE, {72, 45, 20}},
    {"sm__inst_executed.avg.per_cycle_active", {0.4, 2, 0.2}},
    {"dram__bytes_read.sum", {1600, 40, 300, 1000}},
    {"dram__bytes_write.sum", {800, 20, 0, 500}},
    {"sm__pipe_fp64_cycles_active" ELAPSED, {1, 90, 0}},
    {"sm__pipe_tensor_cycles_active" ELAPSED, {0, 0, 0}},
    {"sm__throughput" ELAPSED, {12, 90, 8}},
    {"gpu__compute_memory_throughput" ELAPSED, {80, 3, 25}},
    {"l1tex__throughput" ELAPSED, {20, 3, 25}},
    {"lts__throughput" ELAPSED, {55, 2, 15}},
    {"sm__pipe_fma_cycles_active" ELAPSED, {4, 1, 3}},
    {"sm__pipe_alu_cycles_active" ELAPSED, {5, 4, 6}},
    {"sm__inst_executed_pipe_lsu" ELAPSED, {12, 1, 8}},
    {"l1tex__t_bytes.sum", {2400, 60, 1200}},
    {"lts__t_bytes.sum", {3600, 90, 600}},
    {"l1tex__t_sector_hit_rate.pct", {0, 0, 50}},
    {"lts__t_sector_hit_rate.pct", {33, 33, 50}},
    {"smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct", {100, 100, 25}},
    {"smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct", {100, 100, 0}},
    {"l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum", {0, 0, 3}},
    {"l1tex__data_pipe_lsu_wavefronts_mem_shared.sum", {0, 0, 4}},
    {"smsp__warps_active.avg.per_cycle_active", {11.5, 7.2, 3.2}},
    {"smsp__warps_eligible.avg.per_cycle_active", {0.15, 3, 0.06}},
    {"smsp__issue_active" ACTIVE, {10, 50, 5}},
    {"smsp__thread_inst_executed_per_inst_executed.ratio", {32, 32, 16}},
    {"smsp__sass_thread_inst_executed_op_dadd_pred_on.sum", {0, 200, 0}},
    {"smsp__sass_thread_inst_executed_op_dmul_pred_on.sum", {0, 400, 0}},
    {"smsp__sass_thread_inst_executed_op_dfma_pred_on.sum", {100, 14100, 0}},
    {"smsp__sass_thread_inst_executed_op_fadd_pred_on.sum", {0, 0, 75}},
    {"sm__sass_thread_inst_executed_op_dfma_pred_on.sum.peak_sustained", {8000, 8000, 8000}},
    {"sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained", {16000, 16000, 16000}},
    {"dram__bytes.sum.peak_sustained", {1200, 1200, 1200}},
    {"dram__cycles_elapsed.avg.per_second", {2.5e9, 2.5e9, 2.5e9}},
    {"gpu__time_duration.sum", {1, 1, 1}},
    {"sm__cycles_active" ELAPSED, {0, 0, 0, 75}},
    {"sm__inst_executed_realtime" ELAPSED, {0, 0, 0, 25}},
    {"pcie__read_bytes.sum", {0, 0, 0, 20}},
    {"nvltx__bytes.sum", {0, 0, 0, 100}},
    {STALL("long_scoreboard"), {18, 0, 12}},
    {STALL("math_pipe_throttle"), {0, 6, 0}},
    {STALL("barrier"), {0, 0, 2}},
    {STALL("wait"), {1, 3, 1}},
    {STALL("selected"), {1, 1, 1}},
};

static atomic_bool initialised, torn_down;

static void tear_down(void)
{
    torn_down = true;
}

void mock_tear_down_at_exit(void)
{
    atexit(tear_down);
}

CUptiResult mock_check_call(const char *function, bool in_order)
{
    mock_check_process();
    if (torn_down)
        mock_fail("the profiler was used after its exit handler");
    const char *failing = getenv("MOCK_FAIL");
    if (failing && strcmp(failing, function) == 0)
        return mock_setting("FAIL_WITH");
    if (in_order)
        return CUPTI_SUCCESS;
    fprintf(stderr, "CUDA mock: %s is out of order, or has wrong parameters\n", function);
    return CUPTI_ERROR_INVALID_OPERATION;
}

/* The collector loads it from beside libcupti, but this one lies elsewhere. */
static void load_host_library(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/libnvperf_host.so",
             (int)(strrchr(REAL_CUPTI, '/') - &REAL_CUPTI[0]), REAL_CUPTI);
    dlopen(path, RTLD_LAZY);
}

#define FORWARD(function, type)                                                                    \
    CUptiResult function(type *parameters) /* NOLINT(bugprone-macro-parentheses) */                \
    {                                                                                              \
        load_host_library();                                                                       \
        return REAL(function)(parameters);                                                         \
    }

FORWARD(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params)
FORWARD(cuptiProfilerHostDeinitialize, CUpti_Profiler_Host_Deinitialize_Params)
FORWARD(cuptiProfilerHostGetSupportedChips, CUpti_Profiler_Host_GetSupportedChips_Params)
FORWARD(cuptiProfilerHostGetBaseMetrics, CUpti_Profiler_Host_GetBaseMetrics_Params)
FORWARD(cuptiProfilerHostGetConfigImageSize, CUpti_Profiler_Host_GetConfigImageSize_Params)
FORWARD(cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params)
FORWARD(cuptiProfilerHostGetNumOfPasses, CUpti_Profiler_Host_GetNumOfPasses_Params)
FORWARD(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params)
FORWARD(cuptiGetCubinCrc, CUpti_GetCubinCrcParams)
FORWARD(cuptiGetSassToSourceCorrelation, CUpti_GetSassToSourceCorrelationParams)

/* Releases 12.6 to 12.9 refuse a name without a suffix. */
CUptiResult cuptiProfilerHostGetSubMetrics(CUpti_Profiler_Host_GetSubMetrics_Params *parameters)
{
    return strchr(parameters->pMetricName, '.') ? REAL(cuptiProfilerHostGetSubMetrics)(parameters)
                                                : CUPTI_ERROR_INVALID_METRIC_NAME;
}

/* Likewise; and 13.1 gives the unit of the count, also for its rates and percentages. */
CUptiResult
cuptiProfilerHostGetMetricProperties(CUpti_Profiler_Host_GetMetricProperties_Params *parameters)
{
    const char *name = parameters->pMetricName, *suffix = strchr(name, '.');
    if (!suffix)
        return CUPTI_ERROR_INVALID_METRIC_NAME;
    char count[PATH_MAX];
    snprintf(count, sizeof count, "%.*s.sum", (int)(suffix - name), name);
    parameters->pMetricName = count;
    CUptiResult result = REAL(cuptiProfilerHostGetMetricProperties)(parameters);
    parameters->pMetricName = name;
    return result == CUPTI_SUCCESS ? result
                                   : REAL(cuptiProfilerHostGetMetricProperties)(parameters);
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *parameters)
{
    CUptiResult result = CHECK_CALL(parameters->structSize);
    initialised = result == CUPTI_SUCCESS;
    return result;
}

bool mock_has_profiler(void)
{
    return initialised;
}

CUptiResult cuptiProfilerDeviceSupported(CUpti_Profiler_DeviceSupported_Params *parameters)
{
    parameters->isSupported = parameters->confidentialCompute =
        mock_setting("CONFIDENTIAL") ? CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED
                                     : CUPTI_PROFILER_CONFIGURATION_SUPPORTED;
    return CHECK_CALL(initialised);
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *parameters)
{
    const char *chip = getenv("MOCK_CHIP");
    parameters->pChipName = chip ? chip : "GH100";
    return CHECK_CALL(initialised);
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device)
{
    *device = (uint32_t)((uintptr_t)context - 1);
    return CHECK_CALL(context);
}

size_t mock_image_size(size_t ranges)
{
    return sizeof(struct mock_image) + ranges * sizeof(struct mock_range);
}

void mock_clear_image(uint8_t *bytes, size_t size)
{
    *(struct mock_image *)bytes =
        (struct mock_image){.magic = MOCK_IMAGE_MAGIC,
                            .room = (size - sizeof(struct mock_image)) / sizeof(struct mock_range)};
}

bool mock_is_image(const uint8_t *bytes)
{
    return bytes && ((const struct mock_image *)bytes)->magic == MOCK_IMAGE_MAGIC;
}

size_t mock_passes(const uint8_t *config, size_t size)
{
    CUpti_Profiler_Host_GetNumOfPasses_Params passes = {
        .structSize = CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE,
        .configImageSize = size,
        .pConfigImage = (uint8_t *)config};
    return config && cuptiProfilerHostGetNumOfPasses(&passes) == CUPTI_SUCCESS ? passes.numOfPasses
                                                                               : 0;
}

static double value_of(const char *name, const struct mock_range *range)
{
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        if (strcmp(table[i].name, name) == 0)
            return table[i].values[range->workload] * (strcmp(strchr(name, '.'), ".sum") == 0
                                                           ? (double)(range->end - range->begin)
                                                           : 1);
    return 0;
}

CUptiResult
cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params *parameters)
{
    const struct mock_image *image = (const void *)parameters->pCounterDataImage;
    CUptiResult result =
        CHECK_CALL(parameters->pHostObject && mock_is_image(parameters->pCounterDataImage) &&
                   parameters->rangeIndex < image->count);
    for (size_t i = 0; result == CUPTI_SUCCESS && i < parameters->numMetrics; i++)
        parameters->pMetricValues[i] =
            value_of(parameters->ppMetricNames[i], &image->ranges[parameters->rangeIndex]);
    return result;
}
