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
    /* Until a thread has its event, its samples may all meet one place of a loop. It asks after 20
     * ms of CPU time, so for a while after each new ring, updates come sooner. */
    NEW_RING_MS = 60,
    NEW_RING_WAKE_MS = 25,
    MIN_PERIOD_NS = 50000, /* a ring may hold anything */
    /* Rings fill meanwhile, and finding a thread in an inner PID namespace takes long. So an update
     * stops after this time, and is followed by a pause of so many times its length. */
    MAX_UPDATE_NS = 5000000,
    PAUSE_FACTOR = 10,
    MAX_EVENTS = 1024,
    DESCRIPTOR_SHARE = 4, /* the rest is for processes, clients and files */
};

static uint64_t open_count;
static int64_t next_update_ns, last_new_ring_ns; /* on CLOCK_MONOTONIC */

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

/* Leaves the event disabled, or on failure sets errno. */
static void open_event(struct hp_sample_event *event, const struct hp_process *process,
                       int32_t inner_tid, int64_t period_ns)
{
    errno = ESRCH;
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

static void serve_request(struct hp_recorder *recorder, const struct hp_process *process,
                          struct hp_ring_reader *reader)
{
    struct hp_sample_event *event = &reader->sample_event;
    uint64_t request = reader->ring->perf_request;
    int32_t tid = hp_perf_request_tid(request);
    int64_t period_ns = hp_perf_request_period_ns(request);
    if (tid != hp_perf_request_tid(event->request) || period_ns < MIN_PERIOD_NS)
        hp_sample_event_close(event);
    bool was_open = event->is_open, must_open = !was_open && period_ns >= MIN_PERIOD_NS;
    if (must_open && !has_room())
        return;
    event->request = request;
    if (must_open)
        open_event(event, process, tid, period_ns);
    if (must_open && !event->is_open && errno == EACCES &&
        recorder->setup.sample_rate > HP_TIMER_MAX_RATE)
        hp_output_warn(recorder, "a process could not be given perf events, as when it is not "
                                 "dumpable, so its samples came no faster than the kernel's tick");
    /* First, so that the thread knows the period of every signal that it gets. */
    reader->ring->perf_grant = event->is_open ? request : 0;
    if (was_open)
        ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &period_ns);
    else if (event->is_open)
        ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0);
}

/* Not positive once events may be opened. */
static int64_t ns_until_first_update(struct hp_recorder *recorder)
{
    const struct hp_setup *setup = &recorder->setup;
    int64_t run_ns = hp_ticks_to_ns(&setup->clock, hp_recorder_now(recorder) - setup->start_ticks);
    return setup->sample_rate > HP_TIMER_MAX_RATE ? 0 : MIN_RUN_MS * HP_MILLISECOND - run_ns;
}

int hp_sample_events_limit_sleep(struct hp_recorder *recorder, int sleep_ms)
{
    if (!(recorder->setup.flags & HP_SETUP_MAY_USE_PERF))
        return sleep_ms;
    int64_t left_ns = ns_until_first_update(recorder);
    if (left_ns > 0)
        return (int)HP_MIN(left_ns / HP_MILLISECOND + 1, sleep_ms);
    int64_t since_ns = hp_clock_ns(CLOCK_MONOTONIC) - last_new_ring_ns;
    return since_ns < NEW_RING_MS * HP_MILLISECOND ? HP_MIN(NEW_RING_WAKE_MS, sleep_ms) : sleep_ms;
}

void hp_sample_events_update(struct hp_recorder *recorder)
{
    if (!(recorder->setup.flags & HP_SETUP_MAY_USE_PERF) || ns_until_first_update(recorder) > 0)
        return;
    int64_t begin_ns = hp_clock_ns(CLOCK_MONOTONIC);
    if (begin_ns < next_update_ns)
        return;
    for (size_t i = 0; i < recorder->processes.count; i++) {
        const struct hp_process *process = recorder->processes.items[i];
        for (size_t j = 0; j < process->readers.count; j++) {
            struct hp_ring_reader *reader = process->readers.items[j];
            if (!reader->sample_event.is_known)
                last_new_ring_ns = begin_ns;
            reader->sample_event.is_known = true;
            if (reader->ring->perf_request == reader->sample_event.request)
                continue;
            serve_request(recorder, process, reader);
            int64_t length_ns = hp_clock_ns(CLOCK_MONOTONIC) - begin_ns;
            if (length_ns > MAX_UPDATE_NS) {
                next_update_ns = begin_ns + PAUSE_FACTOR * HP_MIN(length_ns, 4 * MAX_UPDATE_NS);
                return;
            }
        }
    }
}
