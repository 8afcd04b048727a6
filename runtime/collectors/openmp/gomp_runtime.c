#include "runtime/collectors/openmp/gomp_runtime.h"

#include "runtime/base/error.h"
#include "runtime/base/memory.h"
#include "runtime/probe/modules.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_RUNTIMES = 32,
    REMEMBERED_CALLERS = 16,
    LOADER_FAILURE = 127, /* the exit status for a missing symbol */
};

/* Every version has it. */
#define MARKER_SYMBOL "GOMP_barrier"

static struct hp_gomp runtimes[MAX_RUNTIMES];
static _Atomic(struct hp_gomp *) ready[MAX_RUNTIMES];
static _Atomic uint32_t runtime_count;

/* One that was there at the start, which every caller reaches. */
static _Atomic(const struct hp_gomp *) global;

static __thread struct caller {
    const void *code;
    const struct hp_gomp *current, *runtime;
    uint32_t generation;
} callers[REMEMBERED_CALLERS] __attribute__((tls_model("initial-exec")));

static struct link_map *object_of(const void *address)
{
    Dl_info info;
    struct link_map *object = NULL;
    return address && dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

static void *open_again(const struct link_map *object)
{
    return object && *object->l_name ? dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

/* The library is never closed, so that its functions stay. `is_next` says that it was found in the
 * global scope, where another tool may define only some of them. */
static const struct hp_gomp *describe(void *marker, bool is_next)
{
    for (size_t i = 0; i < MAX_RUNTIMES; i++)
        if (ready[i] && ready[i]->GOMP_barrier == marker)
            return ready[i];
    void *handle = open_again(object_of(marker));
    uint32_t number = runtime_count++;
    struct hp_gomp *runtime = number < MAX_RUNTIMES ? &runtimes[number] : malloc(sizeof *runtime);
    if (!runtime)
        return NULL;
    void *scope = is_next || !handle ? RTLD_NEXT : handle;
#define FIND(name) runtime->name = dlsym(scope, #name);
    HP_GOMP_FUNCTIONS(FIND)
    runtime->is_timed = !handle || !dlsym(handle, "__kmpc_fork_call");
    if (number < MAX_RUNTIMES)
        ready[number] = runtime;
    return runtime;
}

static bool is_loaded_before(const struct link_map *first, const struct link_map *second)
{
    while (first && first != second)
        first = first->l_next;
    return first;
}

/* The loader looks in the global scope as it was when it loaded the caller, and then among the
 * libraries that came with it. */
static const struct hp_gomp *search(const void *code, const struct hp_gomp *current)
{
    struct link_map *caller = object_of(code);
    void *next = dlsym(RTLD_NEXT, MARKER_SYMBOL);
    void *handle = open_again(caller);
    void *own = handle ? dlsym(handle, MARKER_SYMBOL) : NULL;
    if (handle)
        dlclose(handle);
    if (next && (!own || is_loaded_before(object_of(next), caller)))
        return describe(next, true);
    if (!own && current)
        return current;
    own = own ? own : hp_symbol_find(MARKER_SYMBOL);
    return own ? describe(own, false) : NULL;
}

static int count_runtime(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    *(int *)count += hp_path_is_openmp(object->dlpi_name);
    return 0;
}

/* A worker must not need the loader's lock if it can help it: the first thread holds that for as
 * long as a region runs in a library's constructor. */
static const struct hp_gomp *resolve(const void *code, const struct hp_gomp *current)
{
    int count = 0;
    if (current && dl_iterate_phdr(count_runtime, &count) == 0 && count <= 1)
        return current;
    const struct hp_gomp *runtime = search(code, current);
    dlerror();
    if (runtime)
        return runtime;
    hp_say("hprof-run", "the program calls libgomp, which is not loaded; link it with -fopenmp");
    _exit(LOADER_FAILURE);
}

/* The answer is kept with the caller's module, which all threads share. */
static const struct hp_gomp *look_up(const void *code, const struct hp_gomp *current)
{
    static _Atomic(const struct hp_gomp *) by_module[HP_MAX_MODULES];
    struct hp_thread *thread = &hp_self;
    uintptr_t was_busy = thread->busy;
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    const struct hp_mapped_module *module = hp_module_find((uintptr_t)code);
    uint32_t number = module && !module->is_hprof ? module->number : 0;
    const struct hp_gomp *runtime = number ? by_module[number] : NULL;
    if (module && module->is_hprof) /* a region's or a task's body ended in a tail call */
        runtime = current;
    if (!runtime)
        by_module[number] = runtime = resolve(code, current);
    hp_thread_set_busy(thread, was_busy);
    return runtime;
}

const struct hp_gomp *hp_gomp_of(const void *code, const struct hp_gomp *current)
{
    const struct hp_gomp *runtime = atomic_load_explicit(&global, memory_order_acquire);
    if (runtime)
        return runtime;
    struct caller *known = &callers[(uintptr_t)code / sizeof code % REMEMBERED_CALLERS];
    if (known->code != code || known->current != current ||
        known->generation != hp_module_generation) {
        int saved_errno = errno;
        runtime = look_up(code, current);
        *known = (struct caller){code, current, runtime, hp_module_generation};
        errno = saved_errno;
    }
    return known->runtime;
}

/* Also on a rank that is not recorded. Another library's constructor may have opened a runtime
 * already, and then callers differ. */
__attribute__((constructor)) static void find_global(void)
{
    int saved_errno = errno, count = 0;
    dl_iterate_phdr(count_runtime, &count);
    void *marker = count == 1 ? dlsym(RTLD_NEXT, MARKER_SYMBOL) : NULL;
    if (marker)
        global = describe(marker, true);
    dlerror();
    errno = saved_errno;
}
