/* Measures single launches with CUPTI's range profiler. That takes in whatever is launched while it
 * runs, so it is enabled for one launch at a time, and other threads' launches wait meanwhile. */
#include "runtime/collectors/cuda/cupti/metrics/choice.h"
#include "runtime/collectors/cuda/cupti/metrics/measured.h"
#include "runtime/collectors/cuda/cupti/metrics/session.h"
#include "runtime/collectors/cuda/cupti/pending_records.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A launch goes unmeasured if others hold the launch lock for longer,
     * as when they wait for room. */
    LOCK_TIMEOUT_MS = 200
};

struct measurement {
    struct hp_metric_plan *plan;
    CUpti_RangeProfiler_Object *profiler;
    uint8_t *image;
    size_t image_size;
    uint64_t begin;
    char *kernel;
    struct hp_measured_launch launch;
    bool is_pushed;
};

static pthread_rwlock_t launch_lock = PTHREAD_RWLOCK_INITIALIZER;
static struct measurement current; /* of the thread that holds the launch lock alone */

static __thread struct {
    uint32_t depth; /* CUPTI may launch kernels of its own */
    bool holds_lock, measures;
} self;

static void release_current(void)
{
    if (current.profiler)
        hp_profiler.RangeProfilerDisable(
            &HP_PARAMS(RangeProfiler_Disable, .pRangeProfilerObject = current.profiler));
    free(current.image);
    free(current.kernel);
    current = (struct measurement){0};
}

static int start(CUcontext context, struct hp_error *err)
{
    struct hp_metric_plan *plan = current.plan;
    CUpti_RangeProfiler_Enable_Params enable = HP_PARAMS(RangeProfiler_Enable, .ctx = context);
    if (HP_PROFILE(RangeProfilerEnable, &enable, err) < 0)
        return -1;
    current.profiler = enable.pRangeProfilerObject;
    CUpti_RangeProfiler_GetCounterDataSize_Params size =
        HP_PARAMS(RangeProfiler_GetCounterDataSize, .pRangeProfilerObject = current.profiler,
                  .pMetricNames = plan->names, .numMetrics = plan->count, .maxNumOfRanges = 1,
                  .maxNumRangeTreeNodes = 1);
    if (HP_PROFILE(RangeProfilerGetCounterDataSize, &size, err) < 0)
        return -1;
    current.image_size = size.counterDataSize;
    if (!current.kernel || !(current.image = calloc(1, current.image_size)))
        return hp_fail(err, "out of memory");
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params image = HP_PARAMS(
        RangeProfiler_CounterDataImage_Initialize, .pRangeProfilerObject = current.profiler,
        .counterDataSize = current.image_size, .pCounterData = current.image);
    CUpti_RangeProfiler_SetConfig_Params config =
        HP_PARAMS(RangeProfiler_SetConfig, .pRangeProfilerObject = current.profiler,
                  .configSize = plan->config_size, .pConfig = plan->config,
                  .counterDataImageSize = current.image_size, .pCounterDataImage = current.image,
                  .range = CUPTI_AutoRange, .replayMode = CUPTI_KernelReplay, .maxRangesPerPass = 1,
                  .numNestingLevels = 1, .minNestingLevel = 1, .targetNestingLevel = 1);
    if (HP_PROFILE(RangeProfilerCounterDataImageInitialize, &image, err) < 0 ||
        HP_PROFILE(RangeProfilerSetConfig, &config, err) < 0)
        return -1;
    if (HP_PROFILE(RangeProfilerStart,
                   &HP_PARAMS(RangeProfiler_Start, .pRangeProfilerObject = current.profiler),
                   err) < 0)
        return -1;
    /* The header says that automatic ranges need none around them, but users report otherwise. */
    current.is_pushed = hp_profiler.RangeProfilerPushRange(&HP_PARAMS(
                            RangeProfiler_PushRange, .pRangeProfilerObject = current.profiler,
                            .pRangeName = "hprof")) == CUPTI_SUCCESS;
    return 0;
}

/* A count over the chip's units, with no further suffix that makes it a rate. */
static bool is_total(const char *name)
{
    const char *suffix = strchr(name, '.');
    return suffix && (strcmp(suffix, ".sum") == 0 || strcmp(suffix, ".avg") == 0 ||
                      strcmp(suffix, ".min") == 0 || strcmp(suffix, ".max") == 0);
}

/* Totals are averaged over launches, and rates and shares over time. The first is the duration. */
static void append(const double *values)
{
    const struct hp_metric_plan *plan = current.plan;
    double ns = isfinite(values[0]) && values[0] > 1 ? values[0] : 1;
    for (size_t i = 0; i < plan->count; i++) {
        double weight = is_total(plan->names[i]) ? 1 : ns;
        struct hp_kernel_value_row row = {.head = hp_tracer_head_since(current.begin),
                                          .kind = HP_VALUE_METRIC,
                                          .count = 1,
                                          .sum = values[i] * weight,
                                          .weight = weight};
        if (isfinite(row.sum))
            hp_session_append(
                HP_KERNEL_VALUE_TABLE, &row, sizeof row,
                (const char *[]){current.kernel, plan->names[i], plan->units[i], NULL});
    }
}

static int finish(bool failed, struct hp_error *err)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    CUpti_RangeProfiler_Stop_Params stop =
        HP_PARAMS(RangeProfiler_Stop, .pRangeProfilerObject = current.profiler);
    if (current.is_pushed)
        hp_profiler.RangeProfilerPopRange(
            &HP_PARAMS(RangeProfiler_PopRange, .pRangeProfilerObject = current.profiler));
    if (HP_PROFILE(RangeProfilerStop, &stop, err) < 0)
        return -1;
    if (failed)
        return 0;
    CUpti_RangeProfiler_DecodeData_Params decode =
        HP_PARAMS(RangeProfiler_DecodeData, .pRangeProfilerObject = current.profiler);
    CUpti_RangeProfiler_GetCounterDataInfo_Params info =
        HP_PARAMS(RangeProfiler_GetCounterDataInfo, .pCounterDataImage = current.image,
                  .counterDataImageSize = current.image_size);
    if (HP_PROFILE(RangeProfilerDecodeData, &decode, err) < 0 ||
        HP_PROFILE(RangeProfilerGetCounterDataInfo, &info, err) < 0)
        return -1;
    int64_t decoded_ns = hp_clock_ns(CLOCK_REALTIME); /* decoding waits for the kernel */
    if (decode.numOfRangeDropped || info.numTotalRanges != 1) {
        if (!atomic_flag_test_and_set(&warned))
            hp_session_warn("CUPTI dropped the counters of some launches, which have no metrics");
        return 0;
    }
    double values[HP_MAX_METRICS];
    if (hp_metric_plan_evaluate(current.plan, current.image, current.image_size, 0, values, err) <
        0)
        return -1;
    append(values);
    if (values[0] >= 0 && values[0] < (double)decoded_ns) {
        current.launch.record.start = (uint64_t)decoded_ns - (uint64_t)values[0];
        current.launch.record.end = (uint64_t)decoded_ns;
    }
    return 0;
}

static bool lock_exclusively(void)
{
    int64_t deadline = hp_clock_ns(CLOCK_REALTIME) + LOCK_TIMEOUT_MS * HP_MILLISECOND;
    return pthread_rwlock_timedwrlock(
               &launch_lock, &(struct timespec){deadline / HP_SECOND, deadline % HP_SECOND}) == 0;
}

static void note_disturbance(const struct hp_metric_plan *plan)
{
    static atomic_flag noted = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&noted))
        return;
    hp_tracer_add_metadata(
        "note", plan->passes > 1 ? "--gpu-metrics replayed some kernels, so they, their launches "
                                   "and the waits for them took longer than they would."
                                 : "--gpu-metrics ran some kernels alone, so their launches and "
                                   "the waits for them took longer than they would.");
}

static bool measure(const CUpti_CallbackData *call, const char *kernel)
{
    uint32_t number = hp_session_number_of(call->context);
    const struct hp_measured_device *device = hp_session_device(number);
    if (!device || !(self.holds_lock = lock_exclusively()))
        return false;
    if (hp_gpu_metrics_mode != HP_GPU_METRICS_RANGES || hp_stream_capture_is_open() ||
        !hp_launch_filter_take(kernel))
        return false;
    current = (struct measurement){.plan = device->plan,
                                   .begin = hp_ticks_now(&hp_api->setup->clock),
                                   .kernel = strdup(kernel)};
    struct hp_error err;
    if (start(call->context, &err) < 0) {
        release_current();
        hp_session_fail(&err);
        return false;
    }
    current.launch = hp_measured_begin(call, current.kernel, number);
    note_disturbance(device->plan);
    return true;
}

void hp_gpu_metrics_before_launch(const CUpti_CallbackData *call, const char *kernel,
                                  bool may_measure)
{
    if (self.depth++ || hp_gpu_metrics_mode != HP_GPU_METRICS_RANGES)
        return;
    bool captured = hp_stream_capture_is_open();
    if (hp_launch_filter_wants(kernel, captured) && may_measure && !captured &&
        hp_tracer_is_recording())
        self.measures = measure(call, kernel);
    if (!self.holds_lock)
        self.holds_lock = pthread_rwlock_rdlock(&launch_lock) == 0;
}

void hp_gpu_metrics_after_launch(bool failed)
{
    static atomic_flag first = ATOMIC_FLAG_INIT;
    if (self.depth == 1 && self.measures) {
        struct hp_error err;
        if (finish(failed, &err) < 0)
            hp_session_fail(&err);
        if (!failed)
            hp_measured_end(&current.launch);
        release_current();
        hp_tracer_register_exit_handler(&first);
    }
    if (!self.depth || --self.depth)
        return;
    if (self.holds_lock)
        pthread_rwlock_unlock(&launch_lock);
    self.holds_lock = self.measures = false;
}

void hp_gpu_metrics_await(void)
{
    if (hp_gpu_metrics_mode == HP_GPU_METRICS_RANGES && pthread_rwlock_rdlock(&launch_lock) == 0)
        pthread_rwlock_unlock(&launch_lock);
}
