/* The CUDA collector's part of libhprof: it opens libhprof-cuda.so when the driver starts, and
 * closes it down if the program wants CUPTI for itself. */
#include "runtime/collectors/cuda/plugin.h"

#include "runtime/probe/hooks.h"
#include "runtime/probe/thread_buffer.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

enum {
    CUPTI_NOT_INITIALISED = 15
};

static const struct hp_cuda_plugin *_Atomic collector;
static atomic_bool program_uses_cupti;

static bool is_paused(void)
{
    return hp_event_flags & HP_FLAG_PAUSED;
}

static void open_library(void)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/libhprof-cuda.so", hp_probe_library_folder());
    void *library = program_uses_cupti ? NULL : dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct hp_cuda_plugin *found = library ? dlsym(library, HP_CUDA_PLUGIN_SYMBOL) : NULL;
    if (found)
        found->start(hp_api, is_paused);
    else if (program_uses_cupti)
        hp_probe_warn(
            "GPU work is not recorded, because the program uses CUPTI itself; turn its own "
            "profiler off");
    else
        hp_probe_warn(
            "GPU work is not recorded, because this hprof was built without CUPTI; build it "
            "again where the CUDA toolkit is installed");
    collector = found;
}

static void flush(enum hp_flush_reason reason)
{
    const struct hp_cuda_plugin *running = collector;
    if (running)
        running->flush(reason);
}

const struct hp_collector hp_cuda_collector = {
    .flush = flush,
};

/* The driver calls this in the library that CUDA_INJECTION64_PATH names. */
HP_EXPORT int InitializeInjection(void)
{
    static atomic_flag started = ATOMIC_FLAG_INIT;
    int saved_errno = errno;
    hp_probe_start();
    if (hp_recording && (hp_setup.flags & (HP_SETUP_TRACES_CUDA | HP_SETUP_PROFILER_RANGE)) &&
        !atomic_flag_test_and_set(&started))
        open_library();
    dlerror();
    errno = saved_errno;
    return 1;
}

static void yield(void)
{
    const struct hp_cuda_plugin *running = atomic_exchange(&collector, NULL);
    if (running)
        running->yield();
}

/* A process has one pair of these callbacks. torch.profiler sets its own without subscribing first,
 * which would leave hprof's buffers in its hands. */
HP_EXPORT int cuptiActivityRegisterCallbacks(void *request_buffer, void *complete_buffer)
{
    program_uses_cupti = true;
    yield();
    int (*real)(void *, void *) = hp_symbol_find("cuptiActivityRegisterCallbacks");
    return real ? real(request_buffer, complete_buffer) : CUPTI_NOT_INITIALISED;
}

/* It also has one subscriber, and the program's call must not fail because hprof came first. */
HP_EXPORT int cuptiSubscribe(void *subscriber, void *callback, void *data)
{
    yield();
    int (*real)(void *, void *, void *) = hp_symbol_find("cuptiSubscribe");
    return real ? real(subscriber, callback, data) : CUPTI_NOT_INITIALISED;
}

HP_EXPORT int cuptiSubscribe_v2(void *subscriber, void *callback, void *data, void *parameters)
{
    yield();
    int (*real)(void *, void *, void *, void *) = hp_symbol_find("cuptiSubscribe_v2");
    return real ? real(subscriber, callback, data, parameters) : CUPTI_NOT_INITIALISED;
}
