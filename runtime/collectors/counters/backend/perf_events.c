#include "runtime/collectors/counters/backend/perf_events.h"

#include "runtime/base/clock.h"
#include "runtime/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* Descriptors go into the last quarter of those allowed, but need not start above this: the
     * kernel's table grows to the highest number. */
    HIGHEST_FIRST_FD = 4096,
};

/* What reading a group's leader gives. */
struct group_reading {
    uint64_t count, enabled_ns, running_ns;
    uint64_t values[HP_MAX_PERF_EVENTS];
};

static bool is_software(const struct hp_perf_event *event)
{
    return event->attributes.type == PERF_TYPE_SOFTWARE;
}

static bool is_software_event(const struct hp_perf_event *event, uint64_t config)
{
    return is_software(event) && event->attributes.config == config;
}

/* False if the kernel's accounting has nothing like the event. */
static bool read_usage(const struct hp_perf_event *event, uint64_t *value)
{
    struct rusage usage;
    if (!is_software(event) || syscall(SYS_getrusage, RUSAGE_THREAD, &usage) != 0)
        return false;
    switch (event->attributes.config) {
    case PERF_COUNT_SW_TASK_CLOCK:
        *value = (uint64_t)hp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        return true;
    case PERF_COUNT_SW_PAGE_FAULTS:
        *value = (uint64_t)(usage.ru_minflt + usage.ru_majflt);
        return true;
    case PERF_COUNT_SW_PAGE_FAULTS_MIN:
        *value = (uint64_t)usage.ru_minflt;
        return true;
    case PERF_COUNT_SW_PAGE_FAULTS_MAJ:
        *value = (uint64_t)usage.ru_majflt;
        return true;
    case PERF_COUNT_SW_CONTEXT_SWITCHES:
        *value = (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
        return true;
    default:
        return false;
    }
}

/* System calls throughout, since libhprof intercepts the functions. */
static int open_descriptor(const struct hp_perf_event *event, int leader_fd)
{
    struct perf_event_attr attributes = event->attributes;
    attributes.disabled = leader_fd < 0;
    return (int)syscall(SYS_perf_event_open, &attributes, event->pid, event->cpu, leader_fd,
                        PERF_FLAG_FD_CLOEXEC);
}

/* Makes it a plain counter, whatever PAPI meant to do with it. */
static struct hp_perf_event plain_event(const struct perf_event_attr *attributes, int pid, int cpu)
{
    struct hp_perf_event event = {.pid = pid, .cpu = cpu};
    size_t size = attributes->size ? attributes->size : PERF_ATTR_SIZE_VER0;
    memcpy(&event.attributes, attributes, HP_MIN(size, sizeof event.attributes));
    event.attributes.size = sizeof event.attributes;
    event.attributes.read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    event.attributes.sample_period = 0;
    event.attributes.disabled = 0;
    event.attributes.inherit = 0;
    event.attributes.pinned = 0;
    event.attributes.exclusive = 0;
    /* These two happen in the kernel, so user mode alone would show 0 of them. */
    if (is_software_event(&event, PERF_COUNT_SW_CPU_MIGRATIONS))
        event.attributes.exclude_kernel = 0;
    event.from_usage = is_software_event(&event, PERF_COUNT_SW_CONTEXT_SWITCHES);
    return event;
}

static bool are_equal(const struct hp_perf_event *a, const struct hp_perf_event *b)
{
    return a->pid == b->pid && a->cpu == b->cpu &&
           memcmp(&a->attributes, &b->attributes, sizeof a->attributes) == 0;
}

int hp_perf_events_add(struct hp_perf_events *events, const struct perf_event_attr *attributes,
                       int pid, int cpu)
{
    struct hp_perf_event event = plain_event(attributes, pid, cpu);
    for (unsigned i = 0; i < events->count; i++)
        if (are_equal(&events->items[i], &event))
            return (int)i;
    if (events->count == HP_MAX_PERF_EVENTS)
        return -ENOSPC;
    if (!event.from_usage) {
        int fd = open_descriptor(&event, -1), error = errno;
        if (fd >= 0)
            syscall(SYS_close, fd);
        else if (read_usage(&event, &event.raw_value))
            event.from_usage = true;
        else
            return -error;
    }
    events->items[events->count] = event;
    return (int)events->count++;
}

static int move_high(int fd)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    long first = (long)HP_MIN(limit.rlim_cur - limit.rlim_cur / 4, HIGHEST_FIRST_FD);
    int moved = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, first), error = errno;
    syscall(SYS_close, fd);
    errno = error;
    return moved;
}

static bool control(int fd, unsigned long request)
{
    return syscall(SYS_ioctl, fd, request, 0) == 0;
}

/* A group that the kernel accepts may still never run, as when its watchdog holds a counter. */
static bool can_run(int leader_fd)
{
    struct group_reading before, after;
    if (syscall(SYS_read, leader_fd, &before, sizeof before) <= 0 ||
        !control(leader_fd, PERF_EVENT_IOC_ENABLE) || !control(leader_fd, PERF_EVENT_IOC_DISABLE))
        return false;
    return syscall(SYS_read, leader_fd, &after, sizeof after) > 0 &&
           after.running_ns > before.running_ns;
}

static bool open_in_group(struct hp_perf_events *events, unsigned index, unsigned leader)
{
    struct hp_perf_event *event = &events->items[index];
    int leader_fd = leader == index ? -1 : events->items[leader].fd;
    int fd = open_descriptor(event, leader_fd);
    if (fd < 0 || (fd = move_high(fd)) < 0)
        return false;
    bool fits = leader == index || is_software(event) || can_run(leader_fd);
    if (!fits || syscall(SYS_ioctl, fd, PERF_EVENT_IOC_ID, &event->id) != 0) {
        syscall(SYS_close, fd);
        return false;
    }
    event->is_open = true;
    event->fd = fd;
    event->leader = leader;
    event->raw_value = event->raw_enabled_ns = event->raw_running_ns = 0;
    return true;
}

static bool leads(const struct hp_perf_events *events, unsigned index)
{
    const struct hp_perf_event *event = &events->items[index];
    return event->is_open && !event->from_usage && event->leader == index;
}

/* Software events stay apart, so that they are never multiplexed. */
static bool open_event(struct hp_perf_events *events, unsigned index)
{
    struct hp_perf_event *event = &events->items[index];
    if (event->from_usage)
        return event->is_open = read_usage(event, &event->raw_value);
    for (unsigned i = 0; i < index; i++) {
        const struct hp_perf_event *other = &events->items[i];
        if (leads(events, i) && is_software(other) == is_software(event) &&
            other->pid == event->pid && other->cpu == event->cpu && open_in_group(events, index, i))
            return true;
    }
    return open_in_group(events, index, index);
}

int hp_perf_events_start(struct hp_perf_events *events)
{
    int error = 0;
    for (unsigned i = 0; i < events->count; i++)
        if ((events->wanted >> i & 1) && !open_event(events, i))
            error = errno;
    for (unsigned i = 0; i < events->count; i++)
        if (leads(events, i))
            control(events->items[i].fd, PERF_EVENT_IOC_ENABLE);
    return error;
}

/* The request is perf's alone, and no two events have the same id. */
static bool is_still_ours(const struct hp_perf_event *event)
{
    uint64_t id = 0;
    return syscall(SYS_ioctl, event->fd, PERF_EVENT_IOC_ID, &id) == 0 && id == event->id;
}

void hp_perf_events_stop(struct hp_perf_events *events)
{
    for (unsigned i = events->count; i-- > 0;) {
        struct hp_perf_event *event = &events->items[i];
        if (event->is_open && !event->from_usage && is_still_ours(event))
            syscall(SYS_close, event->fd);
        event->is_open = false;
    }
}

/* Each step is scaled by the share of time so far, since a single step may have had no counter at
 * all. Scaling the total instead, as PAPI does, would give steps that can be negative. */
static void advance(struct hp_perf_event *event, const struct group_reading *reading,
                    uint64_t raw_value)
{
    uint64_t step = raw_value - event->raw_value;
    event->enabled_ns += reading->enabled_ns - event->raw_enabled_ns;
    event->running_ns += reading->running_ns - event->raw_running_ns;
    if (event->running_ns && event->running_ns < event->enabled_ns)
        step =
            (uint64_t)((double)step * (double)event->enabled_ns / (double)event->running_ns + 0.5);
    event->value += step;
    event->raw_value = raw_value;
    event->raw_enabled_ns = reading->enabled_ns;
    event->raw_running_ns = reading->running_ns;
}

static bool is_member(const struct hp_perf_event *event, unsigned leader)
{
    return event->is_open && !event->from_usage && event->leader == leader;
}

/* False if the program has closed any of the group's descriptors. */
static bool read_group(struct hp_perf_events *events, unsigned leader)
{
    struct group_reading reading;
    uint64_t members = 0;
    for (unsigned i = leader; i < events->count; i++)
        members += is_member(&events->items[i], leader);
    if (!is_still_ours(&events->items[leader]) ||
        syscall(SYS_read, events->items[leader].fd, &reading, sizeof reading) <= 0 ||
        reading.count != members)
        return false;
    const uint64_t *value = reading.values;
    for (unsigned i = leader; i < events->count; i++)
        if (is_member(&events->items[i], leader))
            advance(&events->items[i], &reading, *value++);
    return true;
}

void hp_perf_events_read(struct hp_perf_events *events)
{
    bool whole = true;
    for (unsigned i = 0; i < events->count; i++) {
        struct hp_perf_event *event = &events->items[i];
        uint64_t raw_value;
        if (leads(events, i)) {
            whole &= read_group(events, i);
        } else if (event->is_open && event->from_usage && read_usage(event, &raw_value)) {
            event->value += raw_value - event->raw_value;
            event->raw_value = raw_value;
        }
    }
    if (!whole) {
        events->interruptions++;
        hp_perf_events_stop(events);
        hp_perf_events_start(events);
    }
}
