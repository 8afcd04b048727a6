#include "runtime/collectors/cuda/cupti/metrics/session.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/collectors/cuda/cupti/metrics/choice.h"
#include "runtime/collectors/cuda/cupti/metrics/device.h"
#include "runtime/collectors/cuda/cupti/metrics/pc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PC_BESIDE_TRACING = 26, /* the version of CUPTI 12.8 */
    NAME_BYTES = 64,
};

_Atomic enum hp_gpu_metrics_mode hp_gpu_metrics_mode;

static char *chosen;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hp_measured_device devices[HP_MAX_MEASURED_DEVICES];
static _Atomic uint64_t to_be_sampled; /* a bit for each device */

/* Whether this rank is the first of the run to ask for `name`. Ranks that share a GPU share a node,
 * and so the run's folder. */
static bool claim(const char *name)
{
    char path[PATH_MAX + NAME_BYTES], own[NAME_BYTES], holder[NAME_BYTES] = "";
    snprintf(path, sizeof path, "%s/.%s", hp_api->setup->folder, name);
    snprintf(own, sizeof own, "%d", hp_api->setup->rank);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool is_first = fd >= 0 || errno != EEXIST;
    if (!is_first)
        fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return is_first;
    ssize_t length = is_first ? write(fd, own, strlen(own)) : read(fd, holder, sizeof holder - 1);
    close(fd);
    return is_first || (length > 0 && strcmp(holder, own) == 0);
}

/* The rank that measures need not be the one that prints the job's warnings. */
void hp_session_warn(const char *format, ...)
{
    char text[sizeof(struct hp_error)], name[NAME_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    hp_tracer_add_metadata("note", text);
    snprintf(name, sizeof name, "said-%016" PRIx64, hp_hash_bytes(text, strlen(text)));
    if (claim(name))
        hp_say("hprof-run", "%s", text);
}

void hp_session_fail(const struct hp_error *err)
{
    if (atomic_exchange(&hp_gpu_metrics_mode, HP_GPU_METRICS_OFF) != HP_GPU_METRICS_OFF)
        hp_session_warn("tracing goes on without GPU metrics: %s", err->text);
}

void hp_session_append(enum hp_collector_table_id table, const void *row, size_t size,
                       const char *const *texts)
{
    struct hp_thread *thread = hp_api->begin_append();
    if (!thread)
        return;
    hp_api->append_row(thread, table, row, size, texts);
    hp_api->end_append(thread);
}

/* Without a UUID the device counts as this rank's own, and CUPTI says if it is taken. */
static bool claim_device(uint32_t number)
{
    CUresult (*get_uuid)(CUuuid *, CUdevice) = hp_driver_function("cuDeviceGetUuid_v2");
    CUuuid uuid;
    if (!get_uuid || get_uuid(&uuid, (CUdevice)number) != CUDA_SUCCESS)
        return true;
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "gpu-%016" PRIx64, hp_hash_bytes(uuid.bytes, sizeof uuid.bytes));
    return claim(name);
}

static int check_support(uint32_t number, struct hp_error *err)
{
    CUpti_Profiler_DeviceSupported_Params support =
        HP_PARAMS(Profiler_DeviceSupported, .cuDevice = (CUdevice)number,
                  .api = CUPTI_PROFILER_RANGE_PROFILING);
    if (HP_PROFILE(ProfilerDeviceSupported, &support, err) < 0)
        return -1;
    if (support.isSupported == CUPTI_PROFILER_CONFIGURATION_SUPPORTED)
        return 0;
    const struct {
        CUpti_Profiler_Support_Level level;
        const char *what;
    } obstacles[] = {{support.architecture, "its architecture"},
                     {support.vGpu, "the settings of this virtual GPU"},
                     {support.confidentialCompute, "confidential computing"},
                     {support.sli, "SLI"},
                     {support.wsl, "WSL"}};
    for (size_t i = 0; i < HP_COUNT_OF(obstacles); i++)
        if (obstacles[i].level == CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED ||
            obstacles[i].level == CUPTI_PROFILER_CONFIGURATION_DISABLED)
            return hp_fail(err, "CUPTI cannot measure this GPU because of %s", obstacles[i].what);
    return hp_fail(err, "CUPTI cannot measure this GPU");
}

static int make_plan(struct hp_measured_device *device, struct hp_error *err)
{
    CUpti_Device_GetChipName_Params chip =
        HP_PARAMS(Device_GetChipName, .deviceIndex = device->number);
    if (HP_PROFILE(ProfilerInitialize, &HP_PARAMS(Profiler_Initialize), err) < 0 ||
        (hp_gpu_metrics_mode == HP_GPU_METRICS_RANGES && check_support(device->number, err) < 0) ||
        HP_PROFILE(DeviceGetChipName, &chip, err) < 0 ||
        !(device->plan = hp_metric_plan_create(chip.pChipName, chosen, err)))
        return -1;
    if (*device->plan->refusal.text)
        hp_session_warn("a GPU metric is left out: %s", device->plan->refusal.text);
    return 0;
}

uint32_t hp_session_number_of(CUcontext context)
{
    uint32_t number;
    return context && hp_profiler.GetDeviceId(context, &number) == CUPTI_SUCCESS ? number : HP_NONE;
}

struct hp_measured_device *hp_session_device(uint32_t number)
{
    if (number >= HP_MAX_MEASURED_DEVICES)
        return NULL;
    struct hp_measured_device *device = &devices[number];
    pthread_mutex_lock(&lock);
    if (!device->tried) {
        *device = (struct hp_measured_device){.number = number, .tried = true};
        device->is_ours = claim_device(number);
        struct hp_error err;
        if (device->is_ours && hp_gpu_metrics_mode != HP_GPU_METRICS_PC &&
            make_plan(device, &err) < 0) {
            device->is_ours = false;
            hp_session_fail(&err);
        }
    }
    pthread_mutex_unlock(&lock);
    return device->is_ours ? device : NULL;
}

static int prepare(struct hp_error *err)
{
    static const CUpti_CallbackId wanted[] = {CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
                                              CUPTI_CBID_RESOURCE_MODULE_LOADED,
                                              CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING};
    if (hp_profiler_bind(err) < 0)
        return -1;
    if (hp_gpu_metrics_mode == HP_GPU_METRICS_RANGES)
        return hp_launch_filter_start(err);
    if (hp_gpu_metrics_mode != HP_GPU_METRICS_PC)
        return 0;
    if (hp_cupti.version < PC_BESIDE_TRACING)
        return hp_fail(err, "PC sampling beside tracing needs a newer libcupti; set HPROF_CUPTI to "
                            "that of CUDA 12.8 Update 1 or later");
    for (size_t i = 0; i < HP_COUNT_OF(wanted); i++) {
        CUptiResult result =
            hp_cupti.EnableCallback(1, hp_cupti.subscriber, CUPTI_CB_DOMAIN_RESOURCE, wanted[i]);
        if (hp_profiler_check(result, "EnableCallback", err) < 0)
            return -1;
    }
    return 0;
}

void hp_gpu_metrics_start(void)
{
    const char *text = getenv(HP_GPU_METRICS_VARIABLE);
    if (!text || !(chosen = strdup(text)))
        return;
    hp_gpu_metrics_mode = strcmp(chosen, "pc") == 0       ? HP_GPU_METRICS_PC
                          : strcmp(chosen, "device") == 0 ? HP_GPU_METRICS_DEVICE
                                                          : HP_GPU_METRICS_RANGES;
    struct hp_error err;
    if (prepare(&err) < 0)
        hp_session_fail(&err);
}

/* Sampling needs the driver, which is still in the middle of creating the context. */
static void sample_later(uint32_t number)
{
    if (number < HP_MAX_MEASURED_DEVICES)
        atomic_fetch_or(&to_be_sampled, (uint64_t)1 << number);
}

void hp_gpu_metrics_note_return(void)
{
    if (!atomic_load_explicit(&to_be_sampled, memory_order_relaxed))
        return;
    for (uint64_t left = atomic_exchange(&to_be_sampled, 0); left; left &= left - 1)
        if (hp_gpu_metrics_mode == HP_GPU_METRICS_DEVICE)
            hp_device_sampling_start((uint32_t)__builtin_ctzll(left));
}

void hp_gpu_metrics_note_resource(CUpti_CallbackId id, const CUpti_ResourceData *resource)
{
    enum hp_gpu_metrics_mode mode = hp_gpu_metrics_mode;
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED && mode == HP_GPU_METRICS_DEVICE)
        sample_later(hp_session_number_of(resource->context));
    else if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED && mode == HP_GPU_METRICS_PC)
        hp_pc_start(resource->context);
    else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED && mode == HP_GPU_METRICS_PC)
        hp_pc_note_module(resource->resourceDescriptor);
    else if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING && mode == HP_GPU_METRICS_PC)
        hp_pc_poll(false); /* another module may take its addresses */
    else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
        hp_pc_stop(resource->context);
}

/* So too if it has not asked for one yet. */
static bool measures_all_its_devices(void)
{
    bool all = true;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < HP_COUNT_OF(devices); i++)
        all &= devices[i].is_ours || !devices[i].tried;
    pthread_mutex_unlock(&lock);
    return all;
}

void hp_gpu_metrics_poll(bool last)
{
    hp_pc_poll(last);
    hp_device_sampling_poll(last);
    if (last &&
        atomic_exchange(&hp_gpu_metrics_mode, HP_GPU_METRICS_OFF) == HP_GPU_METRICS_RANGES &&
        measures_all_its_devices())
        hp_launch_filter_finish();
}
