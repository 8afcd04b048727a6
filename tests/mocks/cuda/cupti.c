/* The mock's subscription, and its switches for kinds of activity. */
#include "tests/mocks/cuda/mock.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000u

static _Atomic CUpti_CallbackFunc callback;
static void *callback_argument;
static atomic_bool domains[CUPTI_CB_DOMAIN_SIZE], resources[CUPTI_CBID_RESOURCE_SIZE],
    kinds[CUPTI_ACTIVITY_KIND_COUNT];
static bool has_context, unified_memory_configured;
static pid_t owner;

__thread bool mock_creates_context;

long mock_setting(const char *name)
{
    char variable[64];
    snprintf(variable, sizeof variable, "MOCK_%s", name);
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

uint64_t mock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * SECOND + now.tv_nsec;
}

void mock_sleep_until(uint64_t time)
{
    for (uint64_t now = mock_now(); now < time; now = mock_now())
        nanosleep(&(struct timespec){(time - now) / SECOND, (time - now) % SECOND}, NULL);
}

void mock_fail(const char *what)
{
    fprintf(stderr, "CUDA mock: %s\n", what);
    abort();
}

void *mock_real(const char *function)
{
    void *library = dlopen(REAL_CUPTI, RTLD_LAZY | RTLD_LOCAL);
    void *found = library ? dlsym(library, function) : NULL;
    if (!found)
        mock_fail(dlerror());
    return found;
}

void mock_check_process(void)
{
    if (owner && owner != getpid())
        mock_fail("CUPTI was called in a forked child");
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = mock_setting("VERSION");
    return *version ? CUPTI_SUCCESS : REAL(cuptiGetVersion)(version);
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
    return REAL(cuptiGetResultString)(result, text);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc function,
                           void *argument)
{
    CUptiResult result = mock_setting("SUBSCRIBE_ERROR");
    if (result != CUPTI_SUCCESS)
        return result;
    if (callback)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    owner = getpid();
    callback_argument = argument;
    callback = function;
    *subscriber = (CUpti_SubscriberHandle)&callback;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    mock_check_process();
    if (!subscriber)
        return CUPTI_ERROR_INVALID_PARAMETER;
    for (int i = 0; i < CUPTI_CB_DOMAIN_SIZE; i++)
        domains[i] = false;
    for (int i = 0; i < CUPTI_CBID_RESOURCE_SIZE; i++)
        resources[i] = false;
    callback = NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain)
{
    if (!subscriber || domain >= CUPTI_CB_DOMAIN_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;
    domains[domain] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (!subscriber)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (domain != CUPTI_CB_DOMAIN_RESOURCE || id >= CUPTI_CBID_RESOURCE_SIZE)
        mock_fail("the only single callbacks that it knows are for resources");
    resources[id] = enable;
    return CUPTI_SUCCESS;
}

void mock_call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    bool is_resource = domain == CUPTI_CB_DOMAIN_RESOURCE;
    if (is_resource)
        has_context = true;
    CUpti_CallbackFunc function = callback;
    mock_creates_context = is_resource && id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED;
    if (function && (domains[domain] || (is_resource && resources[id])))
        function(callback_argument, domain, id, data);
    mock_creates_context = false;
}

CUptiResult
cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *settings,
                                           uint32_t count)
{
    if (!settings || !count)
        return CUPTI_ERROR_INVALID_PARAMETER;
    CUptiResult result = has_context ? mock_setting("UNIFIED_ERROR") : CUPTI_ERROR_NOT_INITIALIZED;
    unified_memory_configured = result == CUPTI_SUCCESS;
    return result;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    CUptiResult result = mock_setting("ENABLE_ERROR");
    if (kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER && !unified_memory_configured)
        result = CUPTI_ERROR_NOT_READY;
    kinds[kind] = result == CUPTI_SUCCESS;
    return result;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    mock_check_process();
    kinds[kind] = false;
    return CUPTI_SUCCESS;
}

bool mock_is_enabled(CUpti_ActivityKind kind)
{
    return kind < CUPTI_ACTIVITY_KIND_COUNT && kinds[kind];
}
