#include "runtime/collectors/openmp/team.h"

#include "runtime/base/memory.h"
#include "runtime/probe/call_statistics.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/heap.h"
#include "runtime/probe/hooks.h"
#include "runtime/probe/parallel_origin.h"
#include "runtime/probe/path_cache.h"

#include <errno.h>

enum {
    MAX_MEMBERS = 1024
};

/* Each thread writes its own until the team has arrived; then the first thread reads them all. */
struct member {
    _Alignas(64) struct hp_thread_statistics
        *thread_statistics; /* NULL for a thread that is not recorded */
    uint64_t joined, waited;
    uint64_t arrived; /* at the region's end; 0 while it works */
};

struct hp_team {
    const struct hp_parallel_origin *origin;
    uint64_t begin;
    struct member *outer_member; /* of the thread that began it */
    const struct hp_parallel_origin *outer_origin;
    _Atomic uint32_t member_count;
    struct member members[MAX_MEMBERS];
};

static __thread struct {
    struct member *member; /* in its innermost team, or NULL */
    const struct hp_parallel_origin *origin;
    uint32_t depth; /* of the teams that it has begun */
    enum hp_omp_wait wait;
    uint64_t wait_begin;
} self __attribute__((tls_model("initial-exec")));

static struct hp_summed_function waits[HP_OMP_WAITS] = {
    [HP_OMP_BARRIER].callee = {.name = HP_LABEL_OMP_BARRIER, .kind = HP_FRAME_OPENMP},
    [HP_OMP_JOIN].callee = {.name = HP_LABEL_OMP_JOIN, .kind = HP_FRAME_OPENMP},
    [HP_OMP_TASKWAIT].callee = {.name = HP_LABEL_OMP_TASKWAIT, .kind = HP_FRAME_OPENMP},
    [HP_OMP_CRITICAL].callee = {.name = HP_LABEL_OMP_CRITICAL, .kind = HP_FRAME_OPENMP},
    [HP_OMP_LOCK].callee = {.name = HP_LABEL_OMP_LOCK, .kind = HP_FRAME_OPENMP},
};
static const struct hp_callee parallel = {.name = HP_LABEL_OMP_PARALLEL, .kind = HP_FRAME_OPENMP};

static bool is_recorded(const struct hp_thread *thread)
{
    return thread->buffer && !thread->busy && (hp_setup.flags & HP_SETUP_TRACES_OPENMP);
}

static uint32_t path_of(struct hp_thread *thread, const struct hp_callee *callee,
                        const struct hp_parallel_origin *origin)
{
    const struct hp_path_entry *entry =
        hp_path_cache_find(thread, callee, hp_parallel_origin_site(origin));
    return entry ? entry->number : HP_NONE;
}

/* ---- Waits --------------------------------------------------------------------------------- */

static void open_wait(enum hp_omp_wait wait, uint64_t calls)
{
    struct hp_thread *thread = &hp_self;
    if (!wait || self.wait || !is_recorded(thread) || (wait == HP_OMP_JOIN && !self.member))
        return;
    struct hp_call_statistics *statistics = hp_statistics_of_function(thread, &waits[wait]);
    uint64_t now = hp_summed_call_begin_ticks(thread);
    if (!statistics || !hp_is_in_recorded_time(now))
        return;
    statistics->calls += calls;
    self.wait = wait;
    self.wait_begin = now;
    thread->sums_os_calls = false; /* the runtime sleeps on a condition of its own */
    if (wait == HP_OMP_JOIN) {
        hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
        atomic_store_explicit(&hp_thread_statistics_of(thread)->path,
                              path_of(thread, &waits[wait].callee, self.origin),
                              memory_order_relaxed);
        hp_thread_set_busy(thread, 0);
        self.member->arrived = now;
    }
    hp_summed_call_open(thread, &waits[wait], (const void *)open_wait, now);
}

void hp_omp_begin_wait(enum hp_omp_wait wait)
{
    open_wait(wait, 1);
}

void hp_omp_resume_wait(enum hp_omp_wait wait)
{
    open_wait(wait, 0);
}

/* Returns how long it lasted. */
static uint64_t close_wait(struct hp_thread *thread, struct hp_call_site site, uint64_t end)
{
    enum hp_omp_wait wait = self.wait;
    self.wait = HP_OMP_WORKING;
    if (!thread->buffer)
        return 0;
    end = HP_MAX(end, self.wait_begin);
    hp_summed_call_close(thread, &waits[wait],
                         wait == HP_OMP_JOIN ? hp_parallel_origin_site(self.origin) : site,
                         self.wait_begin, end, -1);
    atomic_store_explicit(&hp_thread_statistics_of(thread)->path, HP_NONE, memory_order_relaxed);
    atomic_store_explicit(&hp_thread_statistics_of(thread)->until, 0, memory_order_relaxed);
    thread->sums_os_calls = hp_thread_traces_os(thread);
    return end - self.wait_begin;
}

enum hp_omp_wait hp_omp_end_wait(struct hp_call_site site)
{
    enum hp_omp_wait wait = self.wait;
    if (!wait)
        return wait;
    uint64_t ticks = close_wait(&hp_self, site, hp_now());
    if (self.member) {
        self.member->waited += ticks;
        self.member->arrived = 0;
    }
    return wait;
}

/* Records a worker's last wait. The time since then was idle, even if the thread was spinning. Its
 * old team may be in use again, and is not touched. */
static void wake(struct hp_thread *thread)
{
    if (!self.wait)
        return;
    uint64_t now = hp_now(), until = thread->buffer ? hp_thread_statistics_of(thread)->until : 0;
    if (until < self.wait_begin || until > now)
        until = now;
    uint64_t last_event = HP_MAX(thread->gap_begin, thread->cpu_read_ticks);
    close_wait(thread, hp_parallel_origin_site(self.origin), until);
    thread->summed_end = now;
    thread->idle_ticks += now - HP_MIN(HP_MAX(until, last_event), now);
    if (now - until > hp_long_gap_ticks)
        hp_summed_call_account_gap(thread);
}

/* ---- Teams --------------------------------------------------------------------------------- */

static uint64_t frame_of(const void *code)
{
    const struct hp_mapped_module *module = code ? hp_module_find((uintptr_t)code) : NULL;
    return module && module->number ? hp_module_frame(module, (uintptr_t)code) : 0;
}

static const struct hp_parallel_origin *find_origin(struct hp_thread *thread, const void *body,
                                                    struct hp_call_site site)
{
    if (body) /* after a tail call, two regions may have the same stack */
        site.return_address = body;
    const struct hp_path_entry *entry = hp_path_cache_find(thread, &parallel, site);
    if (!entry)
        return NULL;
    const struct hp_parallel_origin **origin = &((struct hp_path_entry *)entry)->origin;
    if (!*origin) /* the entry is new, so the thread buffer still holds its stack */
        *origin = hp_parallel_origin_intern(&thread->buffer->stack, frame_of(body));
    return *origin;
}

/* They stay with the thread buffer for good, since a late worker may still hold their address. */
static struct hp_team *team_at(struct hp_thread_buffer *buffer, uint32_t depth)
{
    if (!buffer->teams[depth])
        buffer->teams[depth] = hp_heap_alloc_permanent(sizeof(struct hp_team));
    return buffer->teams[depth];
}

struct hp_team *hp_team_begin(const void *body, struct hp_call_site site)
{
    struct hp_thread *thread = &hp_self;
    if (!is_recorded(thread) || self.depth == HP_MAX_NESTED_TEAMS)
        return NULL;
    int saved_errno = errno;
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    const struct hp_parallel_origin *origin = find_origin(thread, body, site);
    struct hp_team *team = origin ? team_at(thread->buffer, self.depth) : NULL;
    hp_thread_set_busy(thread, 0);
    errno = saved_errno;
    if (!team)
        return NULL;
    self.depth++;
    team->origin = origin;
    team->outer_member = self.member;
    team->outer_origin = self.origin;
    atomic_store_explicit(&team->member_count, 1, memory_order_relaxed);
    team->begin = hp_now();
    team->members[0] = (struct member){.thread_statistics = hp_thread_statistics_of(thread),
                                       .joined = team->begin};
    self.member = team->members;
    self.origin = origin;
    return team;
}

void hp_team_join(struct hp_team *team, bool is_worker)
{
    struct hp_thread *thread = &hp_self;
    if (!is_worker)
        return;
    wake(thread);
    if (thread->buffer && thread->role == HP_THREAD_PLAIN)
        hp_thread_statistics_of(thread)->role = thread->role = HP_THREAD_OPENMP;
    thread->origin = self.origin = team ? team->origin : NULL;
    uint32_t number = team ? team->member_count++ : MAX_MEMBERS;
    self.member = number < MAX_MEMBERS ? &team->members[number] : NULL;
    if (self.member)
        *self.member = (struct member){.thread_statistics =
                                           thread->buffer ? hp_thread_statistics_of(thread) : NULL,
                                       .joined = hp_now()};
}

/* Ends the workers' waits, and returns the region's sums. */
static struct hp_call_statistics release(const struct hp_team *team, uint64_t end)
{
    uint32_t joined = team->member_count, count = HP_MIN(HP_MAX(joined, 1), MAX_MEMBERS);
    uint64_t all_work = 0, max_work = 0, waits_ticks = 0;
    for (const struct member *member = team->members; member < team->members + count; member++) {
        uint64_t last = member->arrived ? HP_MIN(member->arrived, end) : end;
        uint64_t work = last - HP_MIN(member->joined + member->waited, last);
        all_work += work;
        max_work = HP_MAX(max_work, work);
        waits_ticks += member->waited + (end - last);
        if (member > team->members && member->arrived && member->thread_statistics &&
            member->thread_statistics->begin == member->arrived)
            atomic_store_explicit(&member->thread_statistics->until, end, memory_order_relaxed);
    }
    return (struct hp_call_statistics){.team_ticks = (end - team->begin) * count,
                                       .wait_ticks = waits_ticks,
                                       .imbalance_ticks = max_work - all_work / count};
}

static struct hp_call_statistics *statistics_of(struct hp_thread *thread,
                                                const struct hp_team *team)
{
    uint32_t slot = HP_FIRST_PARALLEL_SLOT + team->origin->number % HP_PARALLEL_SLOTS;
    bool nested = team->outer_origin;
    uint64_t key = (uintptr_t)team->origin + nested;
    if (thread->buffer->slot_keys[slot] != key) {
        hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
        uint32_t path = path_of(thread, &parallel, team->origin);
        bool is_assigned =
            path != HP_NONE && hp_statistics_assign_slot(thread, slot, key, HP_STATISTICS_PARALLEL,
                                                         nested ? HP_NAME_NESTED : "", path);
        hp_thread_set_busy(thread, 0);
        if (!is_assigned)
            return NULL;
    }
    return &hp_thread_statistics_of(thread)->slots[slot];
}

void hp_team_end(struct hp_team *team)
{
    struct hp_thread *thread = &hp_self;
    if (!team || !self.depth || !thread->buffer || team != thread->buffer->teams[self.depth - 1])
        return; /* the process has forked in the region */
    uint64_t end = hp_now();
    end = HP_MAX(end, team->begin);
    struct hp_call_statistics sums = release(team, end);
    if (self.wait)
        close_wait(thread, hp_parallel_origin_site(team->origin), end);
    bool counts = is_recorded(thread) && !hp_event_flags && hp_is_in_recorded_time(team->begin);
    struct hp_call_statistics *statistics = counts ? statistics_of(thread, team) : NULL;
    if (statistics) {
        statistics->calls++;
        hp_statistics_add_time(statistics, end - team->begin);
        statistics->team_ticks += sums.team_ticks;
        statistics->wait_ticks += sums.wait_ticks;
        statistics->imbalance_ticks += sums.imbalance_ticks;
    }
    self.member = team->outer_member;
    self.origin = team->outer_origin;
    self.depth--;
}

/* In a forked child, the thread's state is of its parent's teams. */
static void start_thread(struct hp_thread *thread)
{
    (void)thread;
    memset(&self, 0, sizeof self);
}

static void stop_thread(struct hp_thread *thread)
{
    uintptr_t busy = thread->busy;
    if (self.wait != HP_OMP_JOIN)
        return;
    hp_thread_set_busy(thread, 0);
    wake(thread);
    hp_thread_set_busy(thread, busy);
}

const struct hp_collector hp_openmp_collector = {
    .start_thread = start_thread,
    .stop_thread = stop_thread,
};
