#include "runtime/collectors/nvtx/regions.h"

#include "runtime/probe/api.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/hooks.h"
#include "runtime/probe/thread_buffer.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LONGEST_NAME = 1024,
    COUNTED_DOMAINS = 16 /* further domains share the depths of these */
};

#define CAPTURES ((uint64_t)1 << 32) /* in a range: it is the one that --capture-range names */

static __thread struct {
    uint32_t depth;
    uint32_t capture_depth; /* of the pushed region that captures, + 1; or 0 */
} domains[COUNTED_DOMAINS] __attribute__((tls_model("initial-exec")));

static _Atomic uint32_t last_range, captures_open;

static void record(struct hp_region_body body, const struct hp_nvtx_range *region)
{
    struct hp_thread *thread = hp_self.busy ? NULL : hp_api->begin_append();
    if (!thread)
        return;
    body.ticks = hp_now();
    if (hp_cpu_clock_needs_reading(
            thread, body.ticks)) /* so that time off the CPU falls on the right side */
        body.ticks = hp_cpu_time_account_gap(thread);
    if (body.kind != HP_EVENT_MARK)
        HP_RUN_HOOKS(region, thread, body.ticks);
    body.flags = hp_event_flags;
    const char *domain = region ? region->domain_name : "", *name = region ? region->name : "";
    struct iovec parts[] = {
        {&body, sizeof body},
        {(void *)domain, strnlen(domain, LONGEST_NAME)},
        {":", *domain != '\0'},
        {(void *)name, strnlen(name, LONGEST_NAME)},
        {"", 1},
    };
    hp_ring_append(thread, HP_RECORD_REGION, parts, sizeof parts / sizeof *parts);
    hp_api->end_append(thread);
}

/* --capture-range takes a region's name with or without its domain. */
static bool begin_capture(const struct hp_nvtx_range *region)
{
    const char *wanted = hp_setup.capture_range;
    size_t length = strlen(region->domain_name);
    if (!*wanted)
        return false;
    bool qualified = strncmp(wanted, region->domain_name, length) == 0 && wanted[length] == ':' &&
                     strcmp(wanted + length + 1, region->name) == 0;
    if (!qualified && strcmp(wanted, region->name) != 0)
        return false;
    if (captures_open++ == 0)
        hp_api->pause(false);
    return true;
}

static void end_capture(void)
{
    if (--captures_open == 0)
        hp_api->pause(true);
}

static void begin(const struct hp_nvtx_range *region, enum hp_event_kind kind, uint32_t range)
{
    record(
        (struct hp_region_body){
            .bytes = region->bytes, .domain = region->domain, .range = range, .kind = kind},
        region);
}

void hp_nvtx_mark(const struct hp_nvtx_range *region)
{
    begin(region, HP_EVENT_MARK, 0);
}

int hp_nvtx_push(const struct hp_nvtx_range *region)
{
    __typeof__(&domains[0]) domain = &domains[region->domain % COUNTED_DOMAINS];
    if (!domain->capture_depth && begin_capture(region))
        domain->capture_depth = domain->depth + 1;
    begin(region, HP_EVENT_REGION_BEGIN, 0);
    return (int)domain->depth++;
}

int hp_nvtx_pop(uint32_t number)
{
    __typeof__(&domains[0]) domain = &domains[number % COUNTED_DOMAINS];
    if (!domain->depth)
        return -1;
    record((struct hp_region_body){.domain = number, .kind = HP_EVENT_REGION_END}, NULL);
    if (domain->capture_depth == domain->depth) {
        domain->capture_depth = 0;
        end_capture();
    }
    return (int)--domain->depth;
}

uint64_t hp_nvtx_start(const struct hp_nvtx_range *region)
{
    uint64_t captures = begin_capture(region) ? CAPTURES : 0;
    uint32_t range = ++last_range;
    if (!range)
        range = ++last_range;
    begin(region, HP_EVENT_REGION_BEGIN, range);
    return captures | range;
}

void hp_nvtx_end(uint64_t range)
{
    if (!(uint32_t)range)
        return;
    record((struct hp_region_body){.range = (uint32_t)range, .kind = HP_EVENT_REGION_END}, NULL);
    if ((range & CAPTURES) && captures_open)
        end_capture();
}

void hp_nvtx_name_thread(uint32_t tid, const char *name)
{
    struct hp_thread *thread = hp_api->begin_append();
    if (!thread)
        return;
    if (tid == (uint32_t)pthread_self()) /* which many programs give for want of the system's id */
        tid = (uint32_t)syscall(SYS_gettid);
    char key[32];
    struct iovec parts[] = {
        {key, (size_t)snprintf(key, sizeof key, "thread_name %u", tid) + 1},
        {(void *)name, strnlen(name, LONGEST_NAME)},
        {"", 1},
    };
    hp_ring_append(thread, HP_RECORD_METADATA, parts, sizeof parts / sizeof *parts);
    hp_api->end_append(thread);
}
