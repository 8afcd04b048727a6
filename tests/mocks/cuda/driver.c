/* The mock's start, its two devices, and the callbacks around every call. */
#include "tests/mocks/cuda/mock.h"

#include <cuda_profiler_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEVICES = 2
};

static atomic_uint last_correlation;
static atomic_bool has_started;
static atomic_int references; /* to primary contexts, by the driver's interface */
static __thread uint32_t current_device;
static __typeof__(&cuptiGetCallbackName) get_name;

static void inject(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    if (!path)
        return;
    void *library = dlopen(path, RTLD_NOW);
    int (*initialise)(void) = library ? (int (*)(void))dlsym(library, "InitializeInjection") : NULL;
    if (!initialise || initialise() != 1)
        mock_fail("the injected library did not start");
}

void mock_inject(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, inject);
}

/* A device's UUID follows from its host, so ranks on one host share their devices. */
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    memcpy(uuid->bytes, host, sizeof uuid->bytes - 1);
    uuid->bytes[sizeof uuid->bytes - 1] = (char)(0xa0 + device);
    return CUDA_SUCCESS;
}

void mock_describe_devices(void)
{
    for (uint32_t id = 0; id < DEVICES; id++) {
        CUpti_ActivityDevice4 device = {
            .kind = CUPTI_ACTIVITY_KIND_DEVICE,
            .id = id,
            .name = "Mock GPU",
            .globalMemorySize = 16ull << 30,
            .numMultiprocessors = 132,
            .computeCapabilityMajor = 9, /* and the limits of an H100 */
            .maxWarpsPerMultiprocessor = 64,
            .maxBlocksPerMultiprocessor = 32,
            .maxThreadsPerBlock = 1024,
            .maxRegistersPerBlock = 65536,
            .maxRegistersPerMultiprocessor = 65536,
            .maxSharedMemoryPerBlock = 48 << 10,
            .maxSharedMemoryPerMultiprocessor = 228 << 10,
            .isCudaVisible = 1,
        };
        cuDeviceGetUuid_v2(&device.uuid, (CUdevice)id);
        mock_submit(&device, sizeof device, 0);
    }
}

static void start(void)
{
    get_name = (__typeof__(get_name))mock_real("cuptiGetCallbackName");
    mock_inject();
    mock_describe_devices();
    CUpti_ActivityContext context = {.kind = CUPTI_ACTIVITY_KIND_CONTEXT,
                                     .contextId = MOCK_CONTEXT};
    mock_submit(&context, sizeof context, 0);
    mock_call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
                   &(CUpti_ResourceData){.context = MOCK_CONTEXT_OF(0)});
    mock_load_module();
    has_started = true;
}

static void report(struct mock_call *call, CUpti_ApiCallbackSite site)
{
    uint64_t scratch = 0;
    CUpti_CallbackData data = {
        .callbackSite = site,
        .functionReturnValue = site == CUPTI_API_EXIT ? &call->result : NULL,
        .functionParams = call->parameters,
        .symbolName = call->symbol,
        .context = MOCK_CONTEXT_OF(current_device),
        .contextUid = MOCK_CONTEXT,
        .correlationData = &scratch,
        .correlationId = call->correlation,
    };
    if (get_name(call->domain, call->id, &data.functionName) != CUPTI_SUCCESS)
        mock_fail("the real libcupti does not know a function");
    mock_call_back(call->domain, call->id, &data);
}

/* The first call is under way when the tool arrives, so only its exit is reported. */
struct mock_call mock_begin(struct mock_call call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!call.correlation)
        call.correlation = ++last_correlation;
    if (has_started)
        report(&call, CUPTI_API_ENTER);
    else
        pthread_once(&once, start);
    return call;
}

struct mock_call mock_enter(CUpti_CallbackDomain domain, CUpti_CallbackId id, uint32_t correlation)
{
    return mock_begin((struct mock_call){.domain = domain, .id = id, .correlation = correlation});
}

int mock_leave(struct mock_call *call)
{
    report(call, CUPTI_API_EXIT);
    return call->result;
}

uint32_t mock_device(void)
{
    return current_device;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    RUNTIME_CALL(cudaGetDeviceCount_v3020);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    *count = visible && !strchr(visible, ',') ? 1 : DEVICES;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    RUNTIME_CALL(cudaSetDevice_v3020);
    if (device < 0 || device >= DEVICES)
        return call.result = cudaErrorInvalidDevice;
    current_device = device;
    return cudaSuccess;
}

cudaError_t cudaDeviceReset(void)
{
    RUNTIME_CALL(cudaDeviceReset_v3020);
    DRIVER_CALL(cuDevicePrimaryCtxReset_v2, call.correlation);
    CUpti_ResourceData resource = {.context = MOCK_CONTEXT_OF(current_device)};
    mock_call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
                   &resource);
    mock_call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, &resource);
    mock_discard();
    return cudaSuccess;
}

cudaError_t cudaCtxResetPersistingL2Cache(void)
{
    RUNTIME_CALL(cudaCtxResetPersistingL2Cache_v11000);
    return cudaSuccess;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    CALL_WITH(DRIVER, cuDevicePrimaryCtxRetain, context, device);
    references++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    CALL_WITH(DRIVER, cuDevicePrimaryCtxRelease_v2, device);
    if (--references == 0)
        mock_discard();
    return CUDA_SUCCESS;
}

cudaError_t cudaGetLastError(void)
{
    RUNTIME_CALL(cudaGetLastError_v3020);
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaSuccess ? "no error" : "an error of the mock";
}

cudaError_t cudaProfilerStart(void)
{
    RUNTIME_CALL(cudaProfilerStart_v4000);
    DRIVER_CALL(cuProfilerStart, call.correlation);
    return cudaSuccess;
}

cudaError_t cudaProfilerStop(void)
{
    RUNTIME_CALL(cudaProfilerStop_v4000);
    DRIVER_CALL(cuProfilerStop, call.correlation);
    return cudaSuccess;
}
