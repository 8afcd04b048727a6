/* The life of the CUDA collector: it starts inside the driver's initialisation, and ends at exit or
 * when the program wants CUPTI for itself. */
#include "runtime/collectors/cuda/cupti/tracer.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/cuda/cupti/activity.h"
#include "runtime/collectors/cuda/cupti/api_calls.h"
#include "runtime/collectors/cuda/cupti/capture.h"
#include "runtime/collectors/cuda/cupti/flusher.h"
#include "runtime/collectors/cuda/cupti/metrics.h"
#include "runtime/collectors/cuda/cupti/records.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LINE_BYTES = 1024,
    /* Open MPI's launcher follows SIGTERM with SIGKILL after a second. */
    SIGNAL_TIMEOUT_MS = 500,
};

const struct hp_probe_api *hp_api;
bool hp_tracer_forked;
atomic_bool hp_tracer_exiting;

static atomic_bool running, yielded;
static bool (*is_paused)(void);

void hp_tracer_warn(const char *format, ...)
{
    char text[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    hp_api->warn(text);
}

bool hp_tracer_is_recording(void)
{
    const struct hp_setup *setup = hp_api->setup;
    int64_t ns = hp_ticks_to_ns(&setup->clock, hp_ticks_now(&setup->clock) - setup->start_ticks);
    return !is_paused() && ns >= setup->delay_ns &&
           (!setup->duration_ns || ns < setup->delay_ns + setup->duration_ns);
}

void hp_tracer_add_metadata(const char *key, const char *value)
{
    struct iovec parts[] = {{(void *)key, strlen(key) + 1}, {(void *)value, strlen(value) + 1}};
    struct hp_thread *thread = hp_api->begin_append();
    if (!thread)
        return;
    hp_api->append(thread, HP_RECORD_METADATA, parts, HP_COUNT_OF(parts));
    hp_api->end_append(thread);
}

static void note_version(void)
{
    char value[16];
    snprintf(value, sizeof value, "%u", hp_cupti.version);
    hp_tracer_add_metadata("cupti_version", value);
}

static bool is_flushable(void)
{
    return running && !hp_tracer_forked && !hp_tracer_exiting && hp_tracer_traces();
}

static void flush_finally(void)
{
    hp_flusher_stop_periodic();
    if (!hp_flusher_flush(true, HP_FLUSH_TIMEOUT_MS))
        hp_tracer_warn("CUPTI did not hand over its last records in time, so the last GPU work "
                       "is missing; synchronise the device before the program ends");
}

/* Later, CUPTI may have been torn down, so it is used again only when it calls back. */
static void at_exit(void)
{
    int saved_errno = errno;
    if (is_flushable())
        flush_finally();
    hp_tracer_exiting = true;
    errno = saved_errno;
}

void hp_tracer_register_exit_handler(atomic_flag *done)
{
    if (!hp_tracer_exiting && (!done || !atomic_flag_test_and_set(done)))
        atexit(at_exit);
}

static void in_child(void)
{
    hp_tracer_forked = true;
}

static bool attach(char *problem, size_t room)
{
    if (yielded) {
        snprintf(problem, room, "the program uses CUPTI itself; turn its own profiler off");
        return false;
    }
    if (!hp_cupti_subscribe(hp_api_calls_callback, problem, room))
        return false;
    hp_capture_start();
    CUptiResult result = hp_tracer_traces() ? hp_activity_start() : CUPTI_SUCCESS;
    if (result == CUPTI_SUCCESS)
        result = hp_api_calls_start();
    int error = result == CUPTI_SUCCESS && hp_tracer_traces() ? hp_flusher_start() : 0;
    if (result == CUPTI_SUCCESS && !error)
        return true;
    if (error)
        snprintf(problem, room, "cannot start a thread: %s; raise ulimit -u", strerror(error));
    else
        snprintf(problem, room,
                 "CUPTI refuses to trace (%s); end other profilers, and check that this GPU and "
                 "driver allow tracing",
                 hp_cupti_describe(result));
    hp_activity_stop();
    hp_api_calls_stop();
    return false;
}

static void start(const struct hp_probe_api *api, bool (*paused)(void))
{
    static atomic_flag started = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&started))
        return;
    int saved_errno = errno;
    hp_api = api;
    is_paused = paused;
    char problem[LINE_BYTES];
    if (attach(problem, sizeof problem)) {
        running = true;
        note_version();
        if (hp_tracer_traces())
            hp_gpu_metrics_start();
        pthread_atfork(NULL, NULL, in_child);
        atexit(at_exit);
    } else if (api->setup->flags & HP_SETUP_PROFILER_RANGE) {
        api->pause(false); /* cudaProfilerStart will never be seen */
        hp_tracer_warn("CUDA is not recorded, and --capture-range is ignored: %s", problem);
    } else {
        hp_tracer_warn("CUDA is not recorded: %s", problem);
    }
    dlerror(); /* the program must not find an error of hprof's there */
    errno = saved_errno;
}

static void flush(enum hp_flush_reason reason)
{
    int saved_errno = errno;
    if (is_flushable())
        hp_flusher_flush(reason != HP_FLUSH_FINALIZE,
                         reason == HP_FLUSH_SIGNAL ? SIGNAL_TIMEOUT_MS : HP_FLUSH_TIMEOUT_MS);
    errno = saved_errno;
}

static void note_cut(void)
{
    struct hp_thread *thread = hp_api->begin_append();
    if (!thread)
        return;
    hp_records_append_loss(thread, 0, HP_GPU_CUT_OFF);
    hp_api->end_append(thread);
}

static void yield(void)
{
    yielded = true;
    if (hp_tracer_forked || !atomic_exchange(&running, false))
        return;
    int saved_errno = errno;
    if (hp_tracer_traces()) {
        hp_activity_stop();
        flush_finally();
        note_cut();
    }
    hp_api_calls_stop();
    hp_tracer_warn("CUDA is recorded only up to where the program began to use CUPTI itself; "
                   "turn its own profiler off, such as torch.profiler");
    errno = saved_errno;
}

__attribute__((visibility("default"))) const struct hp_cuda_plugin hp_cuda_plugin = {
    .start = start,
    .flush = flush,
    .yield = yield,
    .list_metrics = hp_gpu_metrics_print_list,
};
