#include "runtime/collectors/cuda/cupti/metrics/device.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/cuda/cupti/metrics/session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    INTERVAL_NS = 2000000,
    INTERVAL_CYCLES = 2000000, /* for chips that have no trigger by time */
    HARDWARE_BUFFER_BYTES = 64 << 20,
    IMAGE_SAMPLES = 256,
    MAX_DECODES = 64, /* in one poll */
};

/* A sample further than this outside the time of sampling is not on CUPTI's clock. */
static const int64_t CLOCK_SLACK_NS = 100 * HP_MILLISECOND;

struct sampler {
    const struct hp_measured_device *device;
    CUpti_PmSampling_Object *object;
    uint8_t *image;
    size_t image_size;
    int64_t started_ns; /* CLOCK_REALTIME */
    atomic_bool begun, runs;
};

static struct sampler samplers[HP_MAX_MEASURED_DEVICES];

static void release(struct sampler *sampler)
{
    sampler->runs = false;
    if (sampler->object)
        hp_profiler.PmSamplingDisable(
            &HP_PARAMS(PmSampling_Disable, .pPmSamplingObject = sampler->object));
    free(sampler->image);
}

static int clear_image(struct sampler *sampler, struct hp_error *err)
{
    CUpti_PmSampling_CounterDataImage_Initialize_Params image =
        HP_PARAMS(PmSampling_CounterDataImage_Initialize, .pPmSamplingObject = sampler->object,
                  .counterDataSize = sampler->image_size, .pCounterData = sampler->image);
    return HP_PROFILE(PmSamplingCounterDataImageInitialize, &image, err);
}

static int configure(struct sampler *sampler, struct hp_error *err)
{
    const struct hp_metric_plan *plan = sampler->device->plan;
    CUpti_PmSampling_SetConfig_Params config =
        HP_PARAMS(PmSampling_SetConfig, .pPmSamplingObject = sampler->object,
                  .configSize = plan->config_size, .pConfig = plan->config,
                  .hardwareBufferSize = HARDWARE_BUFFER_BYTES, .samplingInterval = INTERVAL_NS,
                  .triggerMode = CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL);
    if (hp_profiler.PmSamplingSetConfig(&config) == CUPTI_SUCCESS)
        return 0;
    config.samplingInterval = INTERVAL_CYCLES;
    config.triggerMode = CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL;
    return HP_PROFILE(PmSamplingSetConfig, &config, err);
}

static int start(struct sampler *sampler, struct hp_error *err)
{
    struct hp_metric_plan *plan = sampler->device->plan;
    CUpti_PmSampling_Enable_Params enable =
        HP_PARAMS(PmSampling_Enable, .deviceIndex = sampler->device->number);
    if (HP_PROFILE(PmSamplingEnable, &enable, err) < 0)
        return -1;
    sampler->object = enable.pPmSamplingObject;
    CUpti_PmSampling_GetCounterDataSize_Params size = HP_PARAMS(
        PmSampling_GetCounterDataSize, .pPmSamplingObject = sampler->object,
        .pMetricNames = plan->names, .numMetrics = plan->count, .maxSamples = IMAGE_SAMPLES);
    if (configure(sampler, err) < 0 || HP_PROFILE(PmSamplingGetCounterDataSize, &size, err) < 0)
        return -1;
    sampler->image_size = size.counterDataSize;
    if (!(sampler->image = calloc(1, sampler->image_size)))
        return hp_fail(err, "out of memory");
    sampler->started_ns = hp_clock_ns(CLOCK_REALTIME);
    if (clear_image(sampler, err) < 0)
        return -1;
    return HP_PROFILE(PmSamplingStart,
                      &HP_PARAMS(PmSampling_Start, .pPmSamplingObject = sampler->object), err);
}

void hp_device_sampling_start(uint32_t number)
{
    const struct hp_measured_device *device = hp_session_device(number);
    if (!device || atomic_exchange(&samplers[device->number].begun, true))
        return;
    struct sampler *sampler = &samplers[device->number];
    sampler->device = device;
    struct hp_error err;
    if (start(sampler, &err) == 0) {
        hp_tracer_register_exit_handler(NULL);
        sampler->runs = true;
        return;
    }
    release(sampler);
    hp_session_fail(&err);
}

static double value_of(const struct hp_metric_plan *plan, const double *values, size_t track)
{
    const struct hp_metric_name *name = &hp_track_metrics[track];
    for (size_t i = 0; i < plan->count; i++)
        if (strcmp(plan->names[i], name->usual) == 0 ||
            (name->other && strcmp(plan->names[i], name->other) == 0))
            return isfinite(values[i]) && values[i] >= 0 ? values[i] : NAN;
    return NAN;
}

/* False if its times are impossible. */
static bool append(const struct sampler *sampler, int64_t begin_ns, int64_t end_ns,
                   const double *values)
{
    const struct hp_tick_clock *clock = &hp_api->setup->clock;
    struct hp_gpu_activity_row row = {
        .head = hp_tracer_head_since(0), .device = sampler->device->number, .samples = 1};
    int64_t now_ns = hp_clock_ns(CLOCK_REALTIME), now = row.head.end;
    if (begin_ns < sampler->started_ns - CLOCK_SLACK_NS || end_ns > now_ns + CLOCK_SLACK_NS ||
        end_ns <= begin_ns)
        return false;
    row.sampled_ns = (double)(end_ns - begin_ns);
    row.head.begin = now - (int64_t)hp_ticks_from_ns(clock, HP_MAX(now_ns - begin_ns, 0));
    row.head.end = now - (int64_t)hp_ticks_from_ns(clock, HP_MAX(now_ns - end_ns, 0));
    for (size_t track = 0; track < HP_GPU_TRACKS; track++)
        row.amounts[track] = value_of(sampler->device->plan, values, track) *
                             (track < HP_TRACK_DRAM_READ ? row.sampled_ns / 100 : 1);
    hp_session_append(HP_GPU_ACTIVITY_TABLE, &row, sizeof row, NULL);
    return true;
}

static int read_image(struct sampler *sampler, struct hp_error *err)
{
    CUpti_PmSampling_GetCounterDataInfo_Params info =
        HP_PARAMS(PmSampling_GetCounterDataInfo, .pCounterDataImage = sampler->image,
                  .counterDataImageSize = sampler->image_size);
    if (HP_PROFILE(PmSamplingGetCounterDataInfo, &info, err) < 0)
        return -1;
    size_t placed = 0;
    for (size_t i = 0; i < info.numCompletedSamples; i++) {
        CUpti_PmSampling_CounterData_GetSampleInfo_Params sample =
            HP_PARAMS(PmSampling_CounterData_GetSampleInfo, .pPmSamplingObject = sampler->object,
                      .pCounterDataImage = sampler->image,
                      .counterDataImageSize = sampler->image_size, .sampleIndex = i);
        double values[HP_MAX_METRICS];
        if (HP_PROFILE(PmSamplingCounterDataGetSampleInfo, &sample, err) < 0 ||
            hp_metric_plan_evaluate(sampler->device->plan, sampler->image, sampler->image_size, i,
                                    values, err) < 0)
            return -1;
        placed +=
            append(sampler, (int64_t)sample.startTimestamp, (int64_t)sample.endTimestamp, values);
    }
    if (info.numCompletedSamples > 1 && !placed) /* the very first may lack its start */
        return hp_fail(err, "the device's samples are not dated by CUPTI's clock; set HPROF_CUPTI "
                            "to a newer libcupti");
    return clear_image(sampler, err);
}

static int drain(struct sampler *sampler, struct hp_error *err)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT, first = ATOMIC_FLAG_INIT;
    for (int round = 0; round < MAX_DECODES; round++) {
        CUpti_PmSampling_DecodeData_Params decode = HP_PARAMS(
            PmSampling_DecodeData, .pPmSamplingObject = sampler->object,
            .pCounterDataImage = sampler->image, .counterDataImageSize = sampler->image_size);
        CUptiResult result = hp_profiler.PmSamplingDecodeData(&decode);
        bool overflowed = decode.overflow || result == CUPTI_ERROR_OUT_OF_MEMORY;
        if ((!overflowed && hp_profiler_check(result, "PmSamplingDecodeData", err) < 0) ||
            read_image(sampler, err) < 0)
            return -1;
        hp_tracer_register_exit_handler(&first);
        if (overflowed && !atomic_flag_test_and_set(&warned))
            hp_session_warn("the GPU's buffer of samples overflowed, so its activity has gaps");
        if (decode.decodeStopReason != CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL)
            break;
    }
    return 0;
}

void hp_device_sampling_poll(bool last)
{
    for (struct sampler *sampler = samplers; sampler < samplers + HP_COUNT_OF(samplers);
         sampler++) {
        if (!sampler->runs)
            continue;
        CUpti_PmSampling_Stop_Params stop =
            HP_PARAMS(PmSampling_Stop, .pPmSamplingObject = sampler->object);
        bool ends = last || hp_gpu_metrics_mode == HP_GPU_METRICS_OFF;
        if (ends)
            hp_profiler.PmSamplingStop(&stop);
        struct hp_error err;
        if (drain(sampler, &err) < 0) {
            hp_session_fail(&err);
            if (!ends)
                hp_profiler.PmSamplingStop(&stop);
            ends = true;
        }
        if (ends)
            release(sampler);
    }
}
