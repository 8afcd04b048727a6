#include "runtime/collectors/cuda/cupti/metrics/profiler.h"

#include "runtime/base/memory.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

struct hp_profiler hp_profiler;

/* CUPTI opens these by their bare names, which fails where its folder is off the loader's path. */
static void load_companions(void)
{
    static const char *const names[] = {"libnvperf_host.so", "libnvperf_target.so"};
    Dl_info info;
    const char *slash =
        dladdr((void *)hp_cupti.GetVersion, &info) ? strrchr(info.dli_fname, '/') : NULL;
    for (size_t i = 0; slash && i < HP_COUNT_OF(names); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s", (int)(slash - info.dli_fname), info.dli_fname,
                 names[i]);
        dlopen(path, RTLD_LAZY);
    }
}

int hp_profiler_bind(struct hp_error *err)
{
    const char *missing = NULL;
#define BIND(name)                                                                                 \
    hp_profiler.name = (__typeof__(hp_profiler.name))dlsym(hp_cupti.library, "cupti" #name);       \
    missing = hp_profiler.name ? missing : "cupti" #name;
    HP_PROFILER_FUNCTIONS(BIND)
#undef BIND
    if (missing)
        return hp_fail(err, "libcupti has no %s; set HPROF_CUPTI to that of CUDA 12.6 or later",
                       missing);
    load_companions();
    return 0;
}

int hp_profiler_check(CUptiResult result, const char *function, struct hp_error *err)
{
    switch (result) {
    case CUPTI_SUCCESS:
        return 0;
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
    case CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES:
        return hp_fail(err, "the GPU's counters are for root alone; ask an administrator to load "
                            "the nvidia module with NVreg_RestrictProfilingToAdminUsers=0");
    case CUPTI_ERROR_HARDWARE_BUSY:
        return hp_fail(err, "another tool holds the GPU's counters; end it, or if it is DCGM, run "
                            "'dcgmi profile --pause'");
    case CUPTI_ERROR_NOT_SUPPORTED:
        return hp_fail(err,
                       "cupti%s does not support this GPU or these metrics together; MPS must be "
                       "off, and NVLink's metrics need --gpu-metrics device",
                       function);
    default:
        return hp_fail(err, "cupti%s failed with %s", function, hp_cupti_describe(result));
    }
}
