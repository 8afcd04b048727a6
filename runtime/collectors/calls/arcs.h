/* The counts of calls, in a hash table for each thread, so that counting takes no lock. A table
 * outlives its thread, and a later thread adds to it. Nothing here needs the probe to have started,
 * since the constructors of libraries may run before libhprof's. */
#ifndef HP_COLLECTORS_CALLS_ARCS_H
#define HP_COLLECTORS_CALLS_ARCS_H

#include "runtime/probe/modules.h"

enum {
    HP_ARC_BUCKET_BITS = 13
};

/* The addresses that tell arcs apart. */
enum hp_arc_place {
    HP_ARC_FROM,     /* the callee's return address */
    HP_ARC_AT,       /* the hook's return address, in the callee */
    HP_ARC_FUNCTION, /* as -finstrument-functions names the callee; 0 under -pg */
    HP_ARC_PLACES
};

struct hp_thread_arc {
    struct hp_thread_arc *next; /* in its bucket */
    uintptr_t addresses[HP_ARC_PLACES];
    _Atomic uint64_t calls;
    uint32_t generation;             /* of the modules, when `modules` last held */
    uint32_t modules[HP_ARC_PLACES]; /* their numbers, or 0 */
};

struct hp_arc_table {
    struct hp_thread_arc *_Atomic buckets[1 << HP_ARC_BUCKET_BITS];
    struct hp_arc_table *next;
    _Atomic pid_t owner; /* a thread */
    struct hp_thread_arc *spare;
    size_t spare_count, arc_count;
};

/* NULL until the thread first counts a call. */
extern __thread struct hp_arc_table *hp_own_arcs __attribute__((tls_model("initial-exec")));

/* HP_ASM_COUNT_KNOWN computes this too. */
static inline size_t hp_arc_bucket(uintptr_t from, uintptr_t at)
{
    return (uint32_t)(from + (at << 8)) * 0x61c88647u >> (32 - HP_ARC_BUCKET_BITS);
}

/* Counts a call that the thread's table lacks, or has not seen since a library was closed. Signals
 * must be blocked. Changes errno. */
void hp_arcs_count(const uintptr_t addresses[HP_ARC_PLACES]);

/* Visits the arcs of all threads, which may still be counting. Safe in a signal handler. */
void hp_arcs_visit(void (*visit)(const struct hp_thread_arc *arc, void *context), void *context);

bool hp_arcs_exist(void);

/* True if a call went uncounted for want of memory, or because its module was not found. */
bool hp_arcs_missed_some(void);

/* Starts anew. The process must have one thread. */
void hp_arcs_forget(void);

#endif
