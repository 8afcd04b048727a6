/* Waits in omp_set_lock and omp_set_nest_lock, with GCC's runtime and LLVM's.
 *
 * OMPT cannot serve: it does not tell a free lock from a held one, nor a failed omp_test_lock from
 * a wait. Nor can exported wrappers, since a process may hold several runtimes whose locks differ,
 * and after a tail call nothing tells which one the caller meant. So each function of each runtime
 * gets a wrapper of its own, and relink.c turns that function's references to it. */
#include "runtime/base/memory.h"
#include "runtime/collectors/openmp/team.h"
#include "runtime/probe/modules.h"
#include "runtime/probe/probe.h"
#include "runtime/probe/relink.h"

#include <string.h>

enum {
    WRAPPERS = 32
};

/* With an underscore, they are Fortran's. */
static const struct lock_names {
    const char *set, *test;
} names[] = {
    {"omp_set_lock", "omp_test_lock"},
    {"omp_set_lock_", "omp_test_lock_"},
    {"omp_set_nest_lock", "omp_test_nest_lock"},
    {"omp_set_nest_lock_", "omp_test_nest_lock_"},
};

/* By wrapper. An entry is filled before any reference leads to its wrapper, and never changes. */
static struct lock_functions {
    void (*set)(void *lock);
    int (*test)(void *lock);
} functions[WRAPPERS];

bool hp_omp_has_other_tool;

static __attribute__((noinline)) void wait_for(const struct lock_functions *real, void *lock,
                                               struct hp_call_site site)
{
    hp_omp_begin_wait(HP_OMP_LOCK);
    real->set(lock);
    hp_omp_end_wait(site);
}

/* A lock that is free is neither timed nor counted. But to a tool, a test is not the same. */
#define DEFINE_WRAPPER(n)                                                                          \
    static void set_lock_##n(void *lock)                                                           \
    {                                                                                              \
        if (!(hp_setup.flags & HP_SETUP_TRACES_OPENMP) || hp_omp_has_other_tool)                   \
            functions[n].set(lock);                                                                \
        else if (!functions[n].test(lock))                                                         \
            wait_for(&functions[n], lock, HP_CALL_SITE());                                         \
    }
#define LIST_WRAPPER(n) set_lock_##n,

/* Applies X to the octal numbers 000 to 037. */
#define EACH_OF_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define EACH_WRAPPER(X) EACH_OF_8(X, 00) EACH_OF_8(X, 01) EACH_OF_8(X, 02) EACH_OF_8(X, 03)

EACH_WRAPPER(DEFINE_WRAPPER)
static void (*const wrappers[WRAPPERS])(void *lock) = {EACH_WRAPPER(LIST_WRAPPER)};

/* NULL if none is left. */
static void *wrapper_for(struct lock_functions real)
{
    for (size_t i = 0; i < WRAPPERS; i++) {
        if (!functions[i].set)
            functions[i] = real;
        if (functions[i].set == real.set && functions[i].test == real.test)
            return wrappers[i];
    }
    return NULL;
}

static const struct lock_names *names_of(const char *set)
{
    for (size_t i = 0; *set == 'o' && i < HP_COUNT_OF(names); i++)
        if (strcmp(set, names[i].set) == 0)
            return &names[i];
    return NULL;
}

/* The definition that a reference leads to, or will. It has no object if only the loader knows. */
static struct hp_definition definition_of(const struct hp_reference *reference)
{
    const char *name = reference->name, *version = reference->version;
    if (reference->is_lazy && reference->is_deep)
        return hp_loaded_find_below(hp_loaded_root(reference->object), name, version);
    struct hp_definition found = hp_loaded_find(hp_loaded.begin, name, version);
    if (!reference->is_lazy) {
        while (found.object && found.address != reference->target)
            found = hp_loaded_find(found.object + 1, name, version);
        return found;
    }
    if (!found.object || !found.object->was_opened)
        return found;
    /* The object must depend on it, or it could be closed first. */
    bool is_certain = !hp_loaded_find(found.object + 1, name, version).object &&
                      hp_loaded_find_below(reference->object, name, version).object;
    return is_certain ? found : (struct hp_definition){0};
}

bool hp_omp_locks_need_relinking(void)
{
    for (const struct hp_loaded *object = hp_loaded.begin; object < hp_loaded.end; object++)
        if (hp_path_is_openmp(object->path))
            return true;
    return false;
}

bool hp_omp_sets_lock(const char *name)
{
    return names_of(name) != NULL;
}

void *hp_omp_locks_correct(const struct hp_reference *reference)
{
    struct hp_definition set = definition_of(reference);
    if (!set.object || set.object == reference->object || !hp_path_is_openmp(set.object->path))
        return reference->target;
    struct hp_definition test =
        hp_loaded_find(set.object, names_of(reference->name)->test, set.version);
    void *wrapper = test.object == set.object
                        ? wrapper_for((struct lock_functions){set.address, test.address})
                        : NULL;
    return wrapper ? wrapper : reference->target;
}
