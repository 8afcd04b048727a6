#include "runtime/probe/cpu_time.h"

#include "runtime/base/memory.h"
#include "runtime/probe/thread_buffer.h"

enum {
    LONG_GAP_NS = 40000, /* below the kernel's timer slack, so shorter than any sleep */
    LONG_CALL_NS = 100000,
    /* Where ranks share a core, a call that yields leaves the CPU for only microseconds. */
    CONTENDED_LONG_CALL_NS = 2000,
    UNCONTENDED_CALLS = 1000,       /* so many in a row on the CPU end the contention */
    MAX_NS_BETWEEN_READS = 1000000, /* limits the error that short intervals can pile up */
    MIN_OFF_CPU_NS = 5000,          /* less than this is noise in reading two clocks */
};

uint64_t hp_long_gap_ticks, hp_max_ticks_between_cpu_reads, hp_working_gap_ticks;
_Atomic uint64_t hp_resumed_ticks;
static uint64_t long_call_ticks, contended_long_call_ticks;

void hp_cpu_time_start(void)
{
    hp_working_gap_ticks = hp_ticks_from_ns(&hp_setup.clock, HP_BRIEF_GAP_NS / 2);
    hp_long_gap_ticks = hp_ticks_from_ns(&hp_setup.clock, LONG_GAP_NS);
    hp_max_ticks_between_cpu_reads = hp_ticks_from_ns(&hp_setup.clock, MAX_NS_BETWEEN_READS);
    long_call_ticks = hp_ticks_from_ns(&hp_setup.clock, LONG_CALL_NS);
    contended_long_call_ticks = hp_ticks_from_ns(&hp_setup.clock, CONTENDED_LONG_CALL_NS);
}

void hp_cpu_time_start_thread(struct hp_thread *thread, uint64_t now)
{
    thread->gap_begin = thread->cpu_read_ticks = now;
    thread->cpu_read_ns = hp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    thread->long_call_ticks = long_call_ticks;
}

static int64_t ns_between(uint64_t earlier, uint64_t later)
{
    return later > earlier ? hp_ticks_to_ns(&hp_setup.clock, later - earlier) : 0;
}

/* Returns the time off the CPU since the CPU clock was last read, and reads it. Reading the CPU
 * clock invites the scheduler to switch on the way out, so the ticks are read after it. */
static int64_t read_cpu_clock(struct hp_thread *thread)
{
    int64_t cpu_ns = hp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t now = hp_now();
    int64_t off_ns = ns_between(thread->cpu_read_ticks, now) - (cpu_ns - thread->cpu_read_ns);
    thread->cpu_read_ticks = now;
    thread->cpu_read_ns = cpu_ns;
    return off_ns;
}

void hp_cpu_time_skip_pause(struct hp_thread *thread)
{
    uint64_t resumed = hp_resumed_ticks;
    if (thread->gap_begin < resumed) {
        thread->gap_begin = resumed;
        hp_ring_append_event(thread, HP_EVENT_RESUME, HP_NONE, resumed, 0);
    }
}

void hp_cpu_time_skip_dropped_call(struct hp_thread *thread)
{
    thread->gap_begin = hp_now();
    if (thread->gap_begin - thread->cpu_read_ticks > hp_max_ticks_between_cpu_reads)
        read_cpu_clock(thread);
}

static void report_off_cpu(struct hp_thread *thread, int64_t off_ns, uint64_t gap_end)
{
    if (thread->idle_ticks)
        off_ns = HP_MAX(off_ns, ns_between(0, thread->idle_ticks));
    thread->idle_ticks = 0;
    off_ns = HP_MIN(off_ns, ns_between(thread->gap_begin, gap_end));
    while (off_ns >= MIN_OFF_CPU_NS) {
        int64_t part = HP_MIN(off_ns, 4 * HP_SECOND); /* an event's length has 32 bits */
        hp_ring_append_event(thread, HP_EVENT_OFF_CPU, HP_NONE, gap_end, (uint32_t)part);
        off_ns -= part;
    }
}

uint64_t hp_cpu_time_account_gap(struct hp_thread *thread)
{
    hp_cpu_time_skip_pause(thread);
    int64_t off_ns = read_cpu_clock(thread);
    uint64_t now = thread->cpu_read_ticks;
    report_off_cpu(thread, off_ns, now);
    thread->gap_begin = now;
    return now;
}

int64_t hp_cpu_time_account_around(struct hp_thread *thread, uint64_t begin, uint64_t end)
{
    int64_t off_ns = read_cpu_clock(thread);
    off_ns = HP_MAX(off_ns - ns_between(end, thread->cpu_read_ticks), 0);
    int64_t own_ns = HP_MIN(off_ns, ns_between(begin, end));
    report_off_cpu(thread, off_ns - own_ns, begin);
    thread->gap_begin = end;
    return own_ns;
}

uint64_t hp_cpu_time_account_call(struct hp_thread *thread)
{
    int64_t off_ns = read_cpu_clock(thread);
    if (off_ns * 4 > ns_between(thread->call_begin, thread->cpu_read_ticks)) {
        thread->long_call_ticks = contended_long_call_ticks;
        thread->calls_on_cpu = 0;
    } else if (++thread->calls_on_cpu == UNCONTENDED_CALLS) {
        thread->long_call_ticks = long_call_ticks;
    }
    return thread->cpu_read_ticks;
}
