/* The life of the CUDA collector: it starts inside the driver's initialisation, and ends at exit or
 * when the program wants CUPTI for itself. */
#include "runtime/collectors/cupti/collector.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/cuda.h"
#include "runtime/collectors/cupti/activity.h"
#include "runtime/collectors/cupti/api_calls.h"
#include "runtime/collectors/cupti/capture.h"
#include "runtime/collectors/cupti/flusher.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LINE_BYTES = 1024
};

const struct hp_probe_api *hp_api;
bool hp_collector_forked;

static atomic_bool running, yielded;

void hp_collector_warn(const char *format, ...)
{
    char text[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    hp_api->warn(text);
}

static void note_version(void)
{
    char value[16];
    int length = snprintf(value, sizeof value, "%u", hp_cupti.version);
    struct iovec parts[] = {{"cupti_version", sizeof "cupti_version"}, {value, length + 1}};
    struct hp_thread *thread = hp_api->hold();
    if (!thread)
        return;
    hp_api->append(thread, HP_RECORD_FACT, parts, HP_COUNT_OF(parts));
    hp_api->release(thread);
}

/* True for the one caller that is to end the recording. */
static bool claim_end(void)
{
    return !hp_collector_forked && atomic_exchange(&running, false);
}

static void flush_finally(void)
{
    if (!hp_flusher_stop())
        hp_collector_warn("CUPTI did not hand over its last records in time, so the last GPU work "
                          "is missing; synchronise the device before the program ends");
}

static void at_exit(void)
{
    int saved_errno = errno;
    if (claim_end())
        flush_finally();
    errno = saved_errno;
}

static void in_child(void)
{
    hp_collector_forked = true;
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
    CUptiResult result = hp_activity_start();
    if (result == CUPTI_SUCCESS)
        result = hp_api_calls_start();
    int error = result == CUPTI_SUCCESS ? hp_flusher_start() : 0;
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

static void start(const struct hp_probe_api *api)
{
    static atomic_flag started = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&started))
        return;
    int saved_errno = errno;
    hp_api = api;
    char problem[LINE_BYTES];
    if (attach(problem, sizeof problem)) {
        running = true;
        note_version();
        pthread_atfork(NULL, NULL, in_child);
        atexit(at_exit);
    } else if (api->setup->flags & HP_SETUP_PROFILER_RANGE) {
        api->pause(false); /* cudaProfilerStart will never be seen */
        hp_collector_warn("CUDA is not recorded, and --capture-range is ignored: %s", problem);
    } else {
        hp_collector_warn("CUDA is not recorded: %s", problem);
    }
    dlerror(); /* the program must not find an error of hprof's there */
    errno = saved_errno;
}

static void flush(bool forced)
{
    int saved_errno = errno;
    if (running && !hp_collector_forked)
        hp_flusher_flush(forced);
    errno = saved_errno;
}

static void yield(void)
{
    yielded = true;
    if (!claim_end())
        return;
    int saved_errno = errno;
    hp_activity_stop();
    flush_finally();
    hp_api_calls_stop();
    hp_collector_warn("CUDA is recorded only up to where the program began to use CUPTI itself; "
                      "turn its own profiler off, such as torch.profiler");
    errno = saved_errno;
}

__attribute__((visibility("default"))) const struct hp_cuda_collector hp_cuda_collector = {
    .start = start,
    .flush = flush,
    .yield = yield,
};
