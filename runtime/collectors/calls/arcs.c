#include "runtime/collectors/calls/arcs.h"

#include "runtime/base/memory.h"
#include "runtime/probe/heap.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ARCS_AT_ONCE = 64,
    MAX_ARCS = 1 << 20, /* of one table */
    MAX_RETRIES = 500,
    RETRY_NS = 1000000
};

__thread struct hp_arc_table *hp_own_arcs;

static struct hp_arc_table *_Atomic tables;
static atomic_bool missed_some;

/* Takes over the table of a thread that has ended, or makes one. It asks the kernel which threads
 * have ended, because destructors still count calls after any hook of hprof's has run. */
static struct hp_arc_table *take_table(void)
{
    pid_t process = getpid(), self = (pid_t)syscall(SYS_gettid);
    struct hp_arc_table *table;
    for (table = tables; table; table = table->next) {
        pid_t owner = table->owner;
        bool ended =
            owner == self || (syscall(SYS_tgkill, process, owner, 0) < 0 && errno == ESRCH);
        if (ended && atomic_compare_exchange_strong(&table->owner, &owner, self))
            return table;
    }
    table = hp_heap_alloc_permanent(sizeof *table);
    if (!table)
        return NULL;
    table->owner = self;
    table->next = tables;
    while (!atomic_compare_exchange_weak(&tables, &table->next, table)) {
    }
    return table;
}

static struct hp_thread_arc *take_arc(struct hp_arc_table *table)
{
    if (!table->spare_count && table->arc_count < MAX_ARCS) {
        table->spare = hp_heap_alloc_permanent(ARCS_AT_ONCE * sizeof *table->spare);
        table->spare_count = table->spare ? ARCS_AT_ONCE : 0;
    }
    if (!table->spare_count)
        return NULL;
    table->spare_count--;
    table->arc_count++;
    return table->spare++;
}

/* The search gives up if another thread holds its lock for long, as on an oversubscribed core. */
static const struct hp_mapped_module *find_again(uintptr_t address)
{
    const struct hp_mapped_module *module = NULL;
    for (int i = 0; !module && i < MAX_RETRIES; i++) {
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = RETRY_NS}, NULL);
        module = hp_module_find_running(address);
    }
    return module;
}

/* Modules are found now, because a library may be gone when the counts are written. */
static bool locate(struct hp_thread_arc *arc, const uintptr_t addresses[HP_ARC_PLACES])
{
    arc->generation = hp_module_generation;
    memcpy(arc->addresses, addresses, sizeof arc->addresses);
    for (size_t i = 0; i < HP_ARC_PLACES; i++) {
        if (!addresses[i])
            continue;
        const struct hp_mapped_module *module = hp_module_find_running(addresses[i]);
        /* The first function of a coroutine has nowhere to return to. */
        if (!module && i == HP_ARC_FROM && !hp_memory_readable(addresses[i], 1))
            continue;
        module = module ? module : find_again(addresses[i]);
        if (!module)
            return false;
        arc->modules[i] = module->is_hprof ? 0 : module->number;
    }
    return true;
}

static bool are_same(const struct hp_thread_arc *a, const struct hp_thread_arc *b)
{
    return memcmp(a->addresses, b->addresses, sizeof a->addresses) == 0 &&
           memcmp(a->modules, b->modules, sizeof a->modules) == 0;
}

static struct hp_thread_arc *find_or_add(struct hp_arc_table *table,
                                         const struct hp_thread_arc *wanted)
{
    struct hp_thread_arc *_Atomic *bucket =
        &table
             ->buckets[hp_arc_bucket(wanted->addresses[HP_ARC_FROM], wanted->addresses[HP_ARC_AT])];
    struct hp_thread_arc *arc = *bucket;
    while (arc && !are_same(arc, wanted))
        arc = arc->next;
    if (arc)
        return arc;
    arc = take_arc(table);
    if (arc) {
        memcpy(arc, wanted, sizeof *arc);
        arc->next = *bucket;
        atomic_store_explicit(bucket, arc, memory_order_release);
    }
    return arc;
}

void hp_arcs_count(const uintptr_t addresses[HP_ARC_PLACES])
{
    if (missed_some)
        return;
    if (!hp_own_arcs)
        hp_own_arcs = take_table();
    struct hp_thread_arc wanted = {0};
    struct hp_thread_arc *arc =
        hp_own_arcs && locate(&wanted, addresses) ? find_or_add(hp_own_arcs, &wanted) : NULL;
    if (!arc) {
        missed_some = true;
        return;
    }
    arc->generation = wanted.generation;
    arc->calls++;
}

void hp_arcs_visit(void (*visit)(const struct hp_thread_arc *arc, void *context), void *context)
{
    for (struct hp_arc_table *table = tables; table; table = table->next)
        for (size_t i = 0; i < HP_COUNT_OF(table->buckets); i++)
            for (const struct hp_thread_arc *arc = table->buckets[i]; arc; arc = arc->next)
                visit(arc, context);
}

bool hp_arcs_exist(void)
{
    return tables || missed_some;
}

bool hp_arcs_missed_some(void)
{
    return missed_some;
}

/* The memory stays mapped: a fork may have come from a handler that interrupted a count. */
void hp_arcs_forget(void)
{
    tables = NULL;
    hp_own_arcs = NULL;
    missed_some = hp_unwind_lock_is_held(); /* by a thread that the fork left behind */
}
