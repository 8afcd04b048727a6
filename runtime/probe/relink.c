/* Corrects references to the functions that libhprof wraps, after the loader has bound them.
 *
 * Preloading alone goes wrong in three ways. A plug-in that is opened with RTLD_DEEPBIND binds to
 * its own dependencies, and passes libhprof by. So does a program that is linked with another tool
 * (tools.c). And libhprof's MPI functions seem to exist where the MPI has none (mpiwrap/exports.c).
 * hprof's own libraries have a rule of their own (own_imports.h), and the wrappers of OpenMP's
 * locks are reached only from here (collectors/openmp/locks.c).
 *
 * The rule is that a call must end up where it would without hprof. A reference is therefore turned
 * to a wrapper only if the wrapper goes on to the very function that the reference meant.
 *
 * The time for this is after an object's relocation and before its constructors. A wrapper of
 * dlopen would come too late, and would change whose search path applies. But the `_init` that
 * compilers link into every object calls `__gmon_start__` just then, if anything defines it. The
 * first such call covers all objects of the start. In a dlopen, the first covers all that it has
 * loaded, and the loader's lock keeps other threads from loading more meanwhile. */
#include "runtime/probe/relink.h"

#include "runtime/base/arch.h"
#include "runtime/base/memory.h"
#include "runtime/probe/own_imports.h"
#include "runtime/probe/probe.h"
#include "runtime/probe/tools.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MARKER_SYMBOL "__cxa_finalize"

enum {
    TIMEOUT_MS = 200
};

/* Only packed data is not aligned, and no other thread can see that yet. */
typedef void *unaligned_pointer __attribute__((aligned(1)));

/* How the loader searches the two scopes for an object. */
enum search_order {
    GLOBAL_FIRST,
    LOCAL_FIRST, /* RTLD_DEEPBIND */
    UNKNOWN_ORDER
};

/* Which references of an object to look at, beside those that have reached libhprof. */
struct plan {
    bool mpi, omp_locks, unversioned;
    bool is_own;             /* all, and by own_imports.h */
    enum search_order order; /* all, unless it is GLOBAL_FIRST */
};

/* A child that is forked while a thread holds dl_iterate_phdr's lock could never load a library. So
 * a fork waits until no thread is at work here, and such work waits for a fork. */
static atomic_int working, forking;

/* The loader's counts of loads and unloads, as of the list in hp_loaded. The first counts only
 * those that have been covered. */
static unsigned long long loads, unloads;

struct relocations {
    const Elf64_Rela *begin, *end;
};

static struct relocations plt_relocations(const struct hp_dynsym *table)
{
    const Elf64_Rela *begin = hp_dynsym_pointer(table, DT_JMPREL);
    return (struct relocations){begin, begin + hp_dynsym_value(table, DT_PLTRELSZ) / sizeof *begin};
}

/* Without those at the front, which name no symbol and are most. */
static struct relocations data_relocations(const struct hp_dynsym *table)
{
    const Elf64_Rela *begin = hp_dynsym_pointer(table, DT_RELA);
    return (struct relocations){begin + hp_dynsym_value(table, DT_RELACOUNT),
                                begin + hp_dynsym_value(table, DT_RELASZ) / sizeof *begin};
}

static unaligned_pointer *place_of(const struct hp_dynsym *table, const Elf64_Rela *relocation)
{
    return (unaligned_pointer *)(table->base + relocation->r_offset);
}

/* The loader does not tell which objects are deeply bound. But compilers give each a reference to
 * this function that is bound at once, and only theirs miss this definition. */
HP_EXPORT void __cxa_finalize(void *object)
{
    HP_NEXT(__cxa_finalize)(object);
}

/* Unknown if there is no such reference, or if the local scope could not have answered it. */
static enum search_order order_of(struct hp_loaded *object)
{
    const struct hp_dynsym *table = &object->table;
    struct relocations list = data_relocations(table);
    for (const Elf64_Rela *each = list.begin; each < list.end; each++) {
        uint32_t index = ELF64_R_SYM(each->r_info);
        if (ELF64_R_TYPE(each->r_info) != HP_ARCH_RELOCATION_GOT ||
            strcmp(hp_dynsym_name(table, index), MARKER_SYMBOL) != 0)
            continue;
        if (*place_of(table, each) != hp_loaded_find(hp_loaded.begin, MARKER_SYMBOL, NULL).address)
            return LOCAL_FIRST;
        if (hp_dynsym_version(table, index) ||
            hp_loaded_find_below(hp_loaded_root(object), MARKER_SYMBOL, NULL).object)
            return GLOBAL_FIRST;
    }
    return UNKNOWN_ORDER;
}

/* Where a reference to a function of the C library leads, or will. */
static void *intended_target(const struct hp_reference *reference)
{
    const char *name = reference->name, *version = reference->version;
    if (!reference->is_lazy)
        return reference->target;
    if (reference->is_deep)
        return hp_loaded_find_below(hp_loaded_root(reference->object), name, version).address;
    struct hp_definition first = hp_loaded_find_other(name, version);
    return first.object && !first.object->was_opened ? first.address : NULL;
}

/* Before glibc 2.34, libc and libpthread each define many a function, and either will do. */
static bool is_glibc(const void *function, const char *name, const char *version)
{
    struct hp_loaded *object = hp_loaded.begin;
    while (object < hp_loaded.end && !hp_loaded_holds(object, function))
        object++;
    struct hp_definition found = hp_loaded_find(object, name, version);
    return found.address == function && found.version &&
           strncmp(found.version, HP_ANY_GLIBC, strlen(HP_ANY_GLIBC)) == 0;
}

/* For a function that is not MPI's. A tool behind the wrapper gets a deep plug-in's calls too. */
static void *correct(const struct hp_reference *reference)
{
    const char *name = reference->name;
    const struct hp_dynsym *own = &hp_loaded.hprof->table;
    if (hp_loaded_holds(hp_loaded.hprof, reference->target) || strcmp(name, MARKER_SYMBOL) == 0 ||
        !hp_dynsym_find(own, name, HP_ANY_VERSION))
        return reference->target;
    struct hp_definition next = hp_loaded_find(hp_loaded.hprof + 1, name, reference->version);
    const char *version = reference->version ? reference->version : next.version;
    void *wrapper = hp_dynsym_address(own, hp_dynsym_find(own, name, version));
    void *intended = wrapper && next.object ? intended_target(reference) : NULL;
    if (!intended)
        return reference->target;
    if (intended == next.address)
        return wrapper;
    bool leads_to_glibc = is_glibc(next.address, name, version) ||
                          (reference->is_deep && hp_tool_wraps(next.object, name));
    return leads_to_glibc && is_glibc(intended, name, version) ? wrapper : reference->target;
}

/* Most references are told apart without reading their names. */
static bool is_planned(const struct hp_dynsym *table, uint32_t index, const void *target,
                       struct plan plan)
{
    if (plan.order != GLOBAL_FIRST || plan.is_own || hp_loaded_holds(hp_loaded.hprof, target))
        return true;
    if (plan.unversioned && (!table->versions || table->versions[index] <= VER_NDX_GLOBAL) &&
        hp_dynsym_name(table, index)[1] != 'Z') /* as C++'s names begin */
        return true;
    return (plan.mpi && hp_exports_is_mpi(hp_dynsym_name(table, index))) ||
           (plan.omp_locks && hp_omp_sets_lock(hp_dynsym_name(table, index)));
}

static void *choose_target(const struct hp_reference *reference, struct plan plan)
{
    return plan.is_own                          ? hp_own_imports_correct(reference)
           : hp_exports_is_mpi(reference->name) ? hp_exports_correct(reference)
           : hp_omp_sets_lock(reference->name)  ? hp_omp_locks_correct(reference)
                                                : correct(reference);
}

static void relink_one(struct hp_loaded *object, const Elf64_Rela *relocation, struct plan plan)
{
    const struct hp_dynsym *table = &object->table;
    uint32_t type = ELF64_R_TYPE(relocation->r_info), index = ELF64_R_SYM(relocation->r_info);
    if ((type != HP_ARCH_RELOCATION_PLT && type != HP_ARCH_RELOCATION_GOT &&
         type != HP_ARCH_RELOCATION_DATA) ||
        relocation->r_addend != 0)
        return;
    unaligned_pointer *place = place_of(table, relocation);
    if (!is_planned(table, index, *place, plan))
        return;
    struct hp_reference reference = {
        .object = object,
        .name = hp_dynsym_name(table, index),
        .version = hp_dynsym_version(table, index),
        .target = *place,
        .is_lazy = type == HP_ARCH_RELOCATION_PLT && hp_loaded_holds(object, *place),
        .is_weak = ELF64_ST_BIND(table->symbols[index].st_info) == STB_WEAK,
        .is_deep = plan.order == LOCAL_FIRST,
    };
    void *target = choose_target(&reference, plan);
    /* Where the order matters and is not known, only the loader can choose. */
    if (reference.is_lazy && plan.order == UNKNOWN_ORDER) {
        reference.is_deep = true;
        if (choose_target(&reference, plan) != target)
            return;
    }
    if (target != reference.target && hp_loaded_unlock(object, place))
        *place = target;
}

static void relink(struct hp_loaded *object, struct plan plan)
{
    struct relocations lists[] = {data_relocations(&object->table),
                                  plt_relocations(&object->table)};
    for (size_t i = 0; i < HP_COUNT_OF(lists); i++)
        for (const Elf64_Rela *each = lists[i].begin; each < lists[i].end; each++)
            relink_one(object, each, plan);
    hp_loaded_lock(object);
}

/* A program that is built with -pg has a `__gmon_start__` of its own, which only its own `_init`
 * needs. The loader skips a symbol whose value is 0. */
static void hide_programs_hook(void)
{
    struct hp_loaded *program = hp_loaded.begin;
    uint32_t index = hp_dynsym_find(&program->table, "__gmon_start__", NULL);
    Elf64_Sym *symbol = (Elf64_Sym *)&program->table.symbols[index];
    if (index && hp_loaded_unlock(program, symbol))
        symbol->st_value = 0;
    hp_loaded_lock(program);
}

static void relink_start(void)
{
    relink(hp_loaded.hprof, (struct plan){.is_own = true});
    hide_programs_hook();
    hp_exports_update();
    struct plan plan = {.mpi = hp_exports_need_relinking(),
                        .omp_locks = hp_omp_locks_need_relinking(),
                        .unversioned = hp_tools_join()};
    for (struct hp_loaded *object = hp_loaded.begin; object < hp_loaded.end; object++)
        if (object != hp_loaded.hprof)
            relink(object, plan);
}

/* New objects are at the end of the list. `count` includes those that are gone again, so this may
 * cover some for a second time, which changes nothing. */
static void relink_opened(unsigned long long count)
{
    hp_exports_update();
    struct plan plan = {.mpi = hp_exports_need_relinking(),
                        .omp_locks = hp_omp_locks_need_relinking(),
                        .unversioned = true};
    for (struct hp_loaded *object = hp_loaded.end - 1; object->was_opened && count--; object--) {
        plan.order = order_of(object);
        plan.is_own = hp_own_imports_apply(object);
        relink(object, plan);
    }
}

/* Whether that code was loaded at the start. Those objects stay where they are in the list. */
static bool is_from_start(const void *code)
{
    for (struct hp_loaded *object = hp_loaded.begin; object < hp_loaded.end && !object->was_opened;
         object++)
        if (hp_loaded_holds(object, code))
            return true;
    return false;
}

/* dl_iterate_phdr calls this with a lock that keeps the list as it is, and other threads out. */
static int relink_new_objects(struct dl_phdr_info *info, size_t size, void *caller)
{
    (void)size;
    /* An object of the start calls without the loader's lock, so whatever is new may be another
     * thread's, and only half relocated. */
    if (loads && (info->dlpi_adds == loads || is_from_start(caller)))
        return 1;
    if (!hp_loaded_refresh())
        return 1;
    if (loads)
        relink_opened(info->dlpi_adds - loads);
    else
        relink_start();
    hp_loaded_lock(hp_loaded.hprof);
    loads = info->dlpi_adds;
    unloads = info->dlpi_subs;
    return 1;
}

static int forget_closed(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (loads && info->dlpi_subs != unloads && hp_loaded_refresh()) {
        hp_exports_update();
        hp_loaded_lock(hp_loaded.hprof);
        unloads = info->dlpi_subs;
    }
    return 1;
}

static int relink_own_library(struct dl_phdr_info *info, size_t size, void *address)
{
    (void)info, (void)size;
    if (hp_loaded_refresh())
        for (struct hp_loaded *object = hp_loaded.begin; object < hp_loaded.end; object++)
            if (hp_loaded_holds(object, address))
                relink(object, (struct plan){.is_own = true});
    return 1;
}

static void sleep_a_millisecond(void)
{
    syscall(SYS_nanosleep, &(struct timespec){0, HP_MILLISECOND}, NULL);
}

/* Both waits are bounded, since either side may hold a lock that the other needs. */
static void with_list_locked(int (*function)(struct dl_phdr_info *, size_t, void *), void *argument)
{
    int saved_errno = errno;
    working++;
    for (int waited_ms = 0; forking && waited_ms < TIMEOUT_MS; waited_ms++) {
        working--;
        sleep_a_millisecond();
        working++;
    }
    dl_iterate_phdr(function, argument);
    working--;
    errno = saved_errno;
}

static void before_fork(void)
{
    forking++;
    for (int waited_ms = 0; working && waited_ms < TIMEOUT_MS; waited_ms++)
        sleep_a_millisecond();
}

static void after_fork(void)
{
    forking--;
}

static void after_fork_in_child(void)
{
    working = forking = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

HP_EXPORT void __gmon_start__(void)
{
    with_list_locked(relink_new_objects, __builtin_return_address(0));
}

/* A program that is built with -pg takes the calls of the start for itself. */
void hp_relink_start(void)
{
    with_list_locked(relink_new_objects, (void *)hp_relink_start);
}

void hp_relink_own_library(void *address)
{
    with_list_locked(relink_own_library, address);
}

void hp_relink_after_close(void)
{
    if (!hp_exports_are_final())
        with_list_locked(forget_closed, NULL);
}
