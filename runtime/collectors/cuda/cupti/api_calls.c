#include "runtime/collectors/cuda/cupti/api_calls.h"

#include "runtime/collectors/cuda/cupti/activity.h"
#include "runtime/collectors/cuda/cupti/capture.h"
#include "runtime/collectors/cuda/cupti/flusher.h"
#include "runtime/collectors/cuda/cupti/functions.h"
#include "runtime/collectors/cuda/cupti/metrics.h"
#include "runtime/collectors/cuda/cupti/pending_records.h"
#include "runtime/collectors/cuda/cupti/tracer.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STOP_TIMEOUT_MS = 200,
    COUNTED_DEVICES = 64,
};

struct caller {
    uint32_t depth;           /* the runtime calls the driver, and both are reported */
    uint32_t launched;        /* the last correlation id passed on: nested calls often share it */
    struct hp_thread *thread; /* of the outermost call, unless that is inside an MPI call */
};

static __thread struct caller this_caller;
static atomic_bool stopped, uses_runtime;
static atomic_int references[COUNTED_DEVICES]; /* the program's own, to primary contexts */
static atomic_uint open_calls;

static void note_launch(struct caller *caller, uint32_t correlation)
{
    if (correlation != caller->launched)
        hp_api->note_gpu_launch(correlation);
    caller->launched = correlation;
}

static bool obeys_range(void)
{
    return hp_api->setup->flags & HP_SETUP_PROFILER_RANGE;
}

static atomic_int *references_of(CUdevice device)
{
    return &references[(unsigned)device % COUNTED_DEVICES];
}

/* Libraries retain and release a primary context all the time, and only the last release destroys
 * it. The runtime holds a reference of its own, which it may take unseen. */
static bool is_last_release(const CUpti_CallbackData *call)
{
    if (!call->functionParams)
        return true;
    atomic_int *count = references_of(*(const CUdevice *)call->functionParams);
    if (*count <= 0)
        return true;
    return --*count == 0 && !uses_runtime;
}

static void enter(const struct hp_cuda_function *function, const CUpti_CallbackData *call,
                  struct hp_call_site site)
{
    struct caller *caller = &this_caller;
    bool outermost = caller->depth++ == 0;
    if (!function || stopped)
        return;
    uint32_t roles = function->roles;
    if (outermost && (caller->thread = hp_api->enter(&function->callee, site)))
        open_calls++;
    if (roles & HP_FUNCTION_LAUNCHES)
        note_launch(caller, call->correlationId);
    if (outermost && (roles & HP_FUNCTION_BEGINS_CAPTURE)) {
        hp_stream_capture_begin();
        hp_gpu_metrics_await(); /* a measurement synchronises, which would spoil the capture */
    }
    /* Within another call the runtime may hold locks that the flush needs. */
    if (outermost && ((roles & HP_FUNCTION_DESTROYS) ||
                      ((roles & HP_FUNCTION_RELEASES) && is_last_release(call))))
        hp_flusher_flush(true, HP_FLUSH_TIMEOUT_MS);
}

static void leave_outermost(uint32_t roles, const CUpti_CallbackData *call, bool failed)
{
    struct caller *caller = &this_caller;
    hp_pending_records_note_call(roles, call, failed);
    if (caller->thread) {
        hp_api->leave(caller->thread);
        caller->thread = NULL;
        open_calls--;
    }
    if ((roles & HP_FUNCTION_RETAINS) && !failed && call->functionParams)
        ++*references_of(((const cuDevicePrimaryCtxRetain_params *)call->functionParams)->dev);
    if ((roles & HP_FUNCTION_WAITS) && !failed)
        hp_gpu_metrics_note_wait();
    hp_gpu_metrics_note_return();
    if (roles & HP_FUNCTION_MANAGES)
        hp_activity_expect_unified_memory();
    /* Any call of an exit handler may be the last. */
    if ((roles & HP_FUNCTION_COMPLETES) && !failed && hp_tracer_exiting)
        hp_flusher_flush(false, HP_FLUSH_TIMEOUT_MS);
}

/* The call that starts the driver began before the subscription,
 * so it may exit without having entered. */
static void leave(uint32_t roles, const CUpti_CallbackData *call, bool failed)
{
    struct caller *caller = &this_caller;
    /* MPI polls events by the million, and only the last query of each leaves a record. */
    if ((roles & HP_FUNCTION_QUERIES) && !failed)
        note_launch(caller, call->correlationId);
    if (!caller->depth || --caller->depth == 0)
        leave_outermost(roles, call, failed);
}

static void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const CUpti_CallbackData *call, struct hp_call_site site)
{
    const struct hp_cuda_function *function = hp_cuda_function_find(domain, id, call->functionName);
    uint32_t roles = function && !stopped ? function->roles : 0;
    bool entering = call->callbackSite == CUPTI_API_ENTER;
    /* Functions with roles return a CUresult or a cudaError_t, and 0 is success in both. */
    bool failed = !entering && roles && call->functionReturnValue &&
                  *(const int *)call->functionReturnValue != 0;
    hp_capture_call(domain, id, call, failed);
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && !uses_runtime)
        uses_runtime = true;
    if (entering && (roles & HP_FUNCTION_STARTS_RANGE) && obeys_range())
        hp_api->pause(false);
    bool runs = domain == CUPTI_CB_DOMAIN_DRIVER_API && function &&
                (function->roles & (HP_FUNCTION_RUNS_KERNEL | HP_FUNCTION_RUNS_GRAPH));
    if (entering && hp_tracer_traces()) {
        enter(function, call, site);
        if (runs) /* what is launched inside MPI is communication */
            hp_gpu_metrics_before_launch(call,
                                         roles & HP_FUNCTION_RUNS_KERNEL ? call->symbolName : NULL,
                                         this_caller.thread != NULL);
    } else if (hp_tracer_traces()) {
        if (runs)
            hp_gpu_metrics_after_launch(failed);
        leave(roles, call, failed);
    }
    if (!entering && (roles & HP_FUNCTION_STOPS_RANGE) && obeys_range())
        hp_api->pause(true);
}

static void on_resource(CUpti_CallbackId id, const CUpti_ResourceData *resource)
{
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED)
        hp_activity_note_context();
    hp_gpu_metrics_note_resource(id, resource);
}

void CUPTIAPI hp_api_calls_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                    const void *data)
{
    (void)unused;
    if (hp_tracer_forked)
        return;
    int saved_errno = errno;
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API || domain == CUPTI_CB_DOMAIN_DRIVER_API)
        on_call(domain, id, data, HP_CALL_SITE());
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE && !stopped && hp_tracer_traces())
        on_resource(id, data);
    errno = saved_errno;
}

CUptiResult hp_api_calls_start(void)
{
    CUpti_SubscriberHandle subscriber = hp_cupti.subscriber;
    CUptiResult result = hp_cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                                                 CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
    if (result == CUPTI_SUCCESS)
        result = hp_cupti.EnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    if (result == CUPTI_SUCCESS)
        result = hp_cupti.EnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
    return result;
}

void hp_api_calls_stop(void)
{
    stopped = true;
    for (int waited_ms = 0; open_calls && waited_ms < STOP_TIMEOUT_MS; waited_ms++)
        syscall(SYS_nanosleep, &(struct timespec){0, HP_MILLISECOND}, NULL);
    if (!open_calls)
        hp_cupti.Unsubscribe(hp_cupti.subscriber);
}
