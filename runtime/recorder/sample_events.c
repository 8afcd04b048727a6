#include "runtime/recorder/sample_events.h"

#include "runtime/base/perf_clock.h"
#include "runtime/recorder/recorder.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

enum {
    /* A node's first event takes some 10 ms to open, for which a short program's exit would wait. A
     * fast rate needs its events at once. */
    MIN_RUN_MS = 50,
    MIN_PERIOD_NS = 50000, /* a ring may hold anything */
    MAX_EVENTS = 1024,
    DESCRIPTOR_SHARE = 4, /* the rest is for processes, clients and files */
};

static uint64_t open_count;

void hp_sample_event_close(struct hp_sample_event *event)
{
    if (!event->is_open)
        return;
    close(event->fd);
    event->is_open = false;
    open_count--;
}

static bool has_room(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    return open_count < HP_MIN(files.rlim_cur / DESCRIPTOR_SHARE, MAX_EVENTS);
}

/* Leaves the event disabled. */
static void open_event(struct hp_sample_event *event, const struct hp_process *process,
                       int32_t inner_tid, int64_t period_ns)
{
    if (!has_room())
        return;
    int tid = process->pid == process->inner_pid ? inner_tid
                                                 : hp_proc_find_thread(process->pid, inner_tid);
    event->fd = tid > 0 ? hp_perf_clock_open(tid, period_ns) : -1;
    if (event->fd < 0)
        return;
    event->is_open = true;
    open_count++;
    /* Signal 0 only tests that the id is still that of one of the process's threads. */
    if (syscall(SYS_tgkill, process->pid, tid, 0) < 0 ||
        fcntl(event->fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) < 0 ||
        fcntl(event->fd, F_SETSIG, HP_SAMPLE_SIGNAL) < 0 || fcntl(event->fd, F_SETFL, O_ASYNC) < 0)
        hp_sample_event_close(event);
}

static void serve_request(const struct hp_process *process, struct hp_ring_reader *reader)
{
    struct hp_sample_event *event = &reader->sample_event;
    uint64_t request = reader->ring->perf_request;
    if (request == event->request)
        return;
    int32_t tid = hp_perf_request_tid(request);
    int64_t period_ns = hp_perf_request_period_ns(request);
    if (tid != hp_perf_request_tid(event->request) || period_ns < MIN_PERIOD_NS)
        hp_sample_event_close(event);
    event->request = request;
    bool was_open = event->is_open;
    if (!was_open && period_ns >= MIN_PERIOD_NS)
        open_event(event, process, tid, period_ns);
    /* First, so that the thread knows the period of every signal that it gets. */
    reader->ring->perf_grant = event->is_open ? request : 0;
    if (was_open)
        ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &period_ns);
    else if (event->is_open)
        ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void hp_sample_events_update(struct hp_recorder *recorder)
{
    const struct hp_setup *setup = &recorder->setup;
    int64_t run_ns = hp_ticks_to_ns(&setup->clock, hp_recorder_now(recorder) - setup->start_ticks);
    if (!(setup->flags & HP_SETUP_MAY_USE_PERF) ||
        (setup->sample_rate <= HP_TIMER_MAX_RATE && run_ns < MIN_RUN_MS * HP_MILLISECOND))
        return;
    for (size_t i = 0; i < recorder->processes.count; i++) {
        const struct hp_process *process = recorder->processes.items[i];
        for (size_t j = 0; j < process->readers.count; j++)
            serve_request(process, process->readers.items[j]);
    }
}
