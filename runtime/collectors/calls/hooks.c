/* What code built with -pg or -finstrument-functions calls. Under --trace calls this replaces
 * gprof's run-time library, which then sets no timer and writes no gmon.out. */
#include "runtime/base/arch.h"
#include "runtime/base/arch_mcount.h"
#include "runtime/base/memory.h"
#include "runtime/collectors/calls/arcs.h"
#include "runtime/collectors/calls/collector.h"
#include "runtime/probe/thread_buffer.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <sys/gmon.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef void function_hook(void *function, void *call_site);

static const char *const mcount_names[] = HP_ARCH_MCOUNT_NAMES;

/* gprof's own entry points, while calls are left to it. */
__attribute__((used)) static void *gprof_mcounts[HP_COUNT_OF(mcount_names)];

/* False at first, so that the calls of constructors which run before libhprof's are counted. */
__attribute__((used)) static volatile bool idle;

/* The program's own functions that hprof calls meanwhile, such as a malloc, must not recurse. */
static __thread bool in_hook __attribute__((tls_model("initial-exec")));

/* Returns false if the call is still to be counted. Safe in a signal handler. */
static inline bool count_known(uintptr_t from, uintptr_t at, uintptr_t function)
{
    struct hp_arc_table *table = hp_own_arcs;
    if (HP_UNLIKELY(idle || hp_event_flags))
        return true;
    if (HP_UNLIKELY(!table))
        return false;
    for (struct hp_thread_arc *arc = table->buckets[hp_arc_bucket(from, at)]; arc;
         arc = arc->next) {
        if (arc->addresses[HP_ARC_FROM] == from && arc->addresses[HP_ARC_AT] == at &&
            arc->addresses[HP_ARC_FUNCTION] == function &&
            arc->generation == hp_module_generation) {
            hp_arch_increment(&arc->calls);
            return true;
        }
    }
    return false;
}

__attribute__((used)) static bool count_mcount(uintptr_t from, uintptr_t at)
{
    return count_known(from, at, 0);
}

/* Signals wait, so that a handler's own calls find the table whole. */
__attribute__((used)) static void count_new(uintptr_t from, uintptr_t at, uintptr_t function)
{
    if (in_hook)
        return;
    int saved_errno = errno;
    uint64_t all = UINT64_MAX, mask;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof mask);
    in_hook = true;
    hp_arcs_count((const uintptr_t[]){from, at, function});
    hp_calls_announce();
    if (hp_arcs_missed_some())
        idle = true;
    in_hook = false;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    errno = saved_errno;
}

_Static_assert(offsetof(struct hp_thread_arc, addresses) == 8 &&
                   offsetof(struct hp_thread_arc, calls) == 32 &&
                   offsetof(struct hp_thread_arc, generation) == 40 &&
                   HP_ARC_BUCKET_BITS == 32 - 19,
               "HP_ASM_COUNT_KNOWN must be changed to suit");

__asm__(HP_ASM_MCOUNT("count_mcount", "count_new", "gprof_mcounts"));

static function_hook find_other_hook;

/* Another tool's hook, or NULL. */
static function_hook *_Atomic other_hook = find_other_hook;

/* libc's own is empty, and not worth a call. */
static void find_other_hook(void *function, void *call_site)
{
    if (in_hook)
        return;
    int saved_errno = errno;
    in_hook = true;
    void *next = dlsym(RTLD_NEXT, "__cyg_profile_func_enter");
    Dl_info info;
    if (next && dladdr(next, &info) && strcmp(basename(info.dli_fname), LIBC_SO) == 0)
        next = NULL;
    other_hook = (function_hook *)next;
    in_hook = false;
    errno = saved_errno;
    if (next)
        ((function_hook *)next)(function, call_site);
}

static inline void call_other_hook(void *function, void *call_site)
{
    function_hook *other = atomic_load_explicit(&other_hook, memory_order_relaxed);
    if (HP_UNLIKELY(other))
        other(function, call_site);
}

/* Apart, so that the usual way through the hook saves no register. */
__attribute__((noinline)) static void enter_new(void *function, void *call_site, uintptr_t at)
{
    count_new(hp_arch_strip_return((uintptr_t)call_site), at, (uintptr_t)function);
    call_other_hook(function, call_site);
}

HP_EXPORT void __cyg_profile_func_enter(void *function, void *call_site)
{
    uintptr_t at = hp_arch_strip_return((uintptr_t)__builtin_return_address(0));
    if (count_known(hp_arch_strip_return((uintptr_t)call_site), at, (uintptr_t)function))
        call_other_hook(function, call_site);
    else
        enter_new(function, call_site, at);
}

/* Also on a rank that --ranks leaves out, which would otherwise still write a gmon.out. */
static bool replaces_gprof(void)
{
    hp_probe_start();
    return hp_setup.flags & HP_SETUP_TRACES_CALLS;
}

__attribute__((constructor)) static void choose_whether_to_count(void)
{
    if (!replaces_gprof() || !(hp_setup.flags & HP_SETUP_RECORDS))
        idle = true;
}

HP_EXPORT void __monstartup(unsigned long low, unsigned long high)
{
    if (replaces_gprof())
        return;
    for (size_t i = 0; i < HP_COUNT_OF(mcount_names); i++)
        gprof_mcounts[i] = dlsym(RTLD_NEXT, mcount_names[i]);
    HP_NEXT(__monstartup)(low, high);
}

HP_EXPORT void monstartup(unsigned long low, unsigned long high)
{
    __monstartup(low, high);
}

/* Counts cover the same time as samples do, so this pauses neither. */
HP_EXPORT void moncontrol(int mode)
{
    if (!replaces_gprof())
        HP_NEXT(moncontrol)(mode);
}

HP_EXPORT void _mcleanup(void)
{
    if (!replaces_gprof())
        HP_NEXT(_mcleanup)();
}
