#include "runtime/collectors/cupti/api_calls.h"

#include "runtime/collectors/cupti/activity.h"
#include "runtime/collectors/cupti/capture.h"
#include "runtime/collectors/cupti/collector.h"
#include "runtime/collectors/cupti/flusher.h"
#include "runtime/collectors/cupti/functions.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STOP_PATIENCE_MS = 200
};

struct caller {
    uint32_t depth;           /* the runtime calls the driver, and both are reported */
    uint32_t launched;        /* the last correlation id passed on: nested calls often share it */
    struct hp_thread *thread; /* of the outermost call, unless that is inside an MPI call */
};

static __thread struct caller this_caller;
static atomic_bool stopped;
static atomic_uint open_calls;

static void note_launch(struct caller *caller, uint32_t correlation)
{
    if (correlation != caller->launched)
        hp_api->launch(correlation);
    caller->launched = correlation;
}

static bool obeys_range(void)
{
    return hp_api->setup->flags & HP_SETUP_PROFILER_RANGE;
}

static void enter(const struct hp_function *function, uint32_t correlation,
                  struct hp_call_site site)
{
    struct caller *caller = &this_caller;
    bool outermost = caller->depth++ == 0;
    if (!function || stopped)
        return;
    if ((function->roles & HP_FUNCTION_STARTS_RANGE) && obeys_range())
        hp_api->pause(false);
    if (outermost && (caller->thread = hp_api->enter(&function->callee, site)))
        open_calls++;
    if (function->roles & HP_FUNCTION_LAUNCHES)
        note_launch(caller, correlation);
    /* Within another call the runtime may hold locks that the flush needs. */
    if (outermost && (function->roles & HP_FUNCTION_DESTROYS))
        hp_flusher_flush(true);
}

/* The call that starts the driver began before the subscription, so it may exit without having
 * entered. */
static void leave(uint32_t roles, uint32_t correlation, bool failed)
{
    struct caller *caller = &this_caller;
    /* MPI polls events by the million, and only the last query of each leaves a record. */
    if ((roles & HP_FUNCTION_QUERIES) && !failed)
        note_launch(caller, correlation);
    if (caller->depth && --caller->depth == 0 && caller->thread) {
        hp_api->leave(caller->thread);
        caller->thread = NULL;
        open_calls--;
    }
    if ((roles & HP_FUNCTION_STOPS_RANGE) && obeys_range())
        hp_api->pause(true);
    if (roles & HP_FUNCTION_MANAGES)
        hp_activity_expect_unified_memory();
}

static void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const CUpti_CallbackData *call, struct hp_call_site site)
{
    const struct hp_function *function = hp_function_find(domain, id, call->functionName);
    uint32_t roles = function && !stopped ? function->roles : 0;
    bool entering = call->callbackSite == CUPTI_API_ENTER;
    /* Queries return a CUresult or a cudaError_t, and 0 is success in both. */
    bool failed = !entering && (roles & HP_FUNCTION_QUERIES) && call->functionReturnValue &&
                  *(const int *)call->functionReturnValue != 0;
    hp_capture_call(domain, id, call, failed);
    if (entering)
        enter(function, call->correlationId, site);
    else
        leave(roles, call->correlationId, failed);
}

void CUPTIAPI hp_api_calls_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                    const void *data)
{
    (void)unused;
    if (hp_collector_forked)
        return;
    int saved_errno = errno;
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API || domain == CUPTI_CB_DOMAIN_DRIVER_API)
        on_call(domain, id, data, HP_CALL_SITE());
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED &&
             !stopped)
        hp_activity_start_unified_memory();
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
    for (int waited_ms = 0; open_calls && waited_ms < STOP_PATIENCE_MS; waited_ms++)
        syscall(SYS_nanosleep, &(struct timespec){0, HP_MILLISECOND}, NULL);
    if (!open_calls)
        hp_cupti.Unsubscribe(hp_cupti.subscriber);
}
