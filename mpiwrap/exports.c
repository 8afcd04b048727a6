/* Makes libhprof export the functions of the loaded MPI, and no others.
 *
 * libhprof has a trampoline for each function of every MPI that it was built for. But programs ask
 * with weak references or dlsym whether a function exists, or MPI at all. So a trampoline with
 * nothing behind it gets a hidden version, which no lookup asks for, and references that have
 * reached it already get what they would have got without it. When dlopen brings an MPI, its
 * functions appear, and the references of the objects that came with it are turned to them. */
#include "mpiwrap/exports.h"

#include "runtime/probe/relink.h"
#include "runtime/probe/tools.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Any version but the first will do; see versions.map. */
#define HIDDEN (HP_VERSION_IS_HIDDEN | (VER_NDX_GLOBAL + 2))

struct hp_mpi_library hp_mpi_library;

static bool was_opened; /* the library, by dlopen */
static bool has_tool_first;
static atomic_bool is_pinned;

bool hp_exports_is_mpi(const char *name)
{
    name += name[0] == 'P';
    return name[0] == 'M' && name[1] == 'P' && name[2] == 'I';
}

static int compare_with_pair(const void *name, const void *pair)
{
    return strcmp(name, *(const char *const *)pair);
}

struct hp_mpi_export *hp_mpi_export_find(const char *name)
{
    bool is_profiling = name[0] == 'P';
    const char *const *pair = bsearch(name + is_profiling, hp_mpi_symbols, hp_mpi_symbol_count / 2,
                                      2 * sizeof *hp_mpi_symbols, compare_with_pair);
    return pair ? &hp_mpi_exports[pair - hp_mpi_symbols + is_profiling] : NULL;
}

static struct hp_mpi_export *profiling_twin(const struct hp_mpi_export *export)
{
    return &hp_mpi_exports[(export - hp_mpi_exports) | 1];
}

static bool defines(const struct hp_loaded *object, const char *name)
{
    return hp_dynsym_find(&object->table, name, NULL);
}

/* A tool such as Darshan defines PMPI_Init too, but not the functions that take no time. An object
 * that has even those is an MPI, or a layer between two ABIs that the program calls as one.
 * Without either, a linked imitation will do. One that dlopen has brought will not, since its
 * callers would follow the trampolines to a real MPI that comes later. */
static struct hp_loaded *find_library(void)
{
    struct hp_loaded *partial = NULL;
    for (struct hp_loaded *object = hp_loaded.hprof + 1; object < hp_loaded.end; object++) {
        if (!defines(object, "PMPI_Init"))
            continue;
        if (defines(object, "PMPI_Group_translate_ranks"))
            return object;
        if (!partial && !object->was_opened && !hp_tool_looks_up_symbols(&object->table))
            partial = object;
    }
    return partial;
}

/* Whether an object before `real` answers such calls by itself, as a serial imitation of MPI (a
 * stub library) does. No wrapper may lead there:
 * it would give the imitation's handles to the real library. */
static bool is_imitated(const char *name, const struct hp_loaded *real)
{
    for (const struct hp_loaded *object = hp_loaded.begin + 1; object < real; object++)
        if (object != hp_loaded.hprof && defines(object, name) && !hp_tool_wraps_mpi(object, name))
            return true;
    return false;
}

/* Returns whether to export the name.
 *
 * A name is left to the loader if it is imitated, and only references that mean the library's
 * function are turned to the trampoline. So it is with a tool before a library that dlopen has
 * brought, since it may be in another scope, unless it defines the profiling function too. A tool
 * that does not will call that, and the call is recorded there.
 *
 * The wrapper of MPI_x also goes in front of a tool that is preloaded before libhprof, so that the
 * tool's own calls do not count as the program's. The name is then hidden, or that tool could find
 * the wrapper as the next function. */
static bool find_next(struct hp_loaded *library, struct hp_mpi_export *export)
{
    const char *name = hp_mpi_symbols[export - hp_mpi_exports];
    const char *twin = hp_mpi_symbols[profiling_twin(export) - hp_mpi_exports];
    struct hp_definition real = hp_loaded_find_below(library, name, NULL);
    if (!real.object)
        return false;
    export->real = real.address;
    struct hp_definition next = hp_loaded_find(hp_loaded.begin + 1, name, NULL);
    if (next.object == hp_loaded.hprof || name == twin)
        next = hp_loaded_find(hp_loaded.hprof + 1, name, NULL);
    if (!next.object)
        return false;
    export->is_left_to_loader =
        is_imitated(name, real.object) || is_imitated(twin, real.object) ||
        (next.object != real.object && library->was_opened && !defines(next.object, twin));
    if (export->is_left_to_loader)
        next = real;
    export->next = next.address;
    export->next_path = next.object->path;
    export->next_is_for_all = next.object == real.object || !next.object->was_opened;
    has_tool_first |= next.object < hp_loaded.hprof;
    return next.object > hp_loaded.hprof && !export->is_left_to_loader;
}

static void export_only(struct hp_loaded *library)
{
    const struct hp_dynsym *own = &hp_loaded.hprof->table;
    for (size_t i = 0; i < hp_mpi_symbol_count; i++) {
        uint32_t index = hp_dynsym_find(own, hp_mpi_symbols[i], HP_ANY_VERSION);
        struct hp_mpi_export *export = &hp_mpi_exports[i];
        if (library || hp_mpi_library.path) /* most processes never touch the table */
            *export = (struct hp_mpi_export){.trampoline = hp_dynsym_address(own, index)};
        hp_loaded_set_own_version(index,
                                  library && find_next(library, export) ? VER_NDX_GLOBAL : HIDDEN);
    }
}

static bool is_loaded(const char *path)
{
    for (const struct hp_loaded *object = hp_loaded.begin; object < hp_loaded.end; object++)
        if (object->path == path)
            return true;
    return false;
}

/* Whether the objects that the table names are all there still. */
static bool is_current(const struct hp_loaded *library)
{
    if (!library)
        return !hp_mpi_library.path;
    if (library->path != hp_mpi_library.path || library->soname != hp_mpi_library.soname)
        return false;
    for (size_t i = 0; i < hp_mpi_symbol_count; i++) {
        const struct hp_mpi_export *export = &hp_mpi_exports[i];
        if (export->next && export->next != export->real && !is_loaded(export->next_path))
            return false;
    }
    return true;
}

bool hp_exports_are_final(void)
{
    return is_pinned || (hp_mpi_library.path && !was_opened);
}

void hp_exports_update(void)
{
    static bool has_begun;
    if (hp_exports_are_final())
        return;
    struct hp_loaded *library = find_library();
    if (has_begun && is_current(library))
        return;
    has_begun = true;
    export_only(library);
    was_opened = library && library->was_opened;
    hp_mpi_library = (struct hp_mpi_library){0};
    if (library)
        hp_mpi_library = (struct hp_mpi_library){
            .path = library->path,
            .soname = library->soname,
            .has_open_mpi_symbols =
                hp_loaded_find_below(library, "ompi_mpi_comm_world", NULL).object,
            .has_mpich_symbols = hp_loaded_find_below(library, "MPIR_Dup_fn", NULL).object,
        };
}

bool hp_exports_need_relinking(void)
{
    return was_opened || has_tool_first;
}

bool hp_mpi_library_pin(void)
{
    if (!hp_mpi_library.path)
        return false;
    is_pinned = true;
    if (!was_opened)
        return true;
    dlopen(hp_mpi_library.path, RTLD_LAZY | RTLD_NOLOAD);
    for (size_t i = 0; i < hp_mpi_symbol_count; i++) {
        const char *path = hp_mpi_exports[i].next_path;
        if (path && path != hp_mpi_library.path)
            dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    }
    return true;
}

/* What the loader would choose if libhprof had no definition. `expected` is the likely one. */
static void *without_hprof(const struct hp_reference *reference, const void *expected)
{
    const char *name = reference->name;
    struct hp_definition first = hp_loaded_find_other(name, NULL);
    if (!reference->object->was_opened || !first.object)
        return first.address;
    void *local = hp_loaded_find_below(hp_loaded_root(reference->object), name, NULL).address;
    if (local && reference->is_deep)
        return local;
    if (!first.object->was_opened || (local && local == expected && local == first.address))
        return first.address;
    /* Only the loader knows what was opened with RTLD_GLOBAL. This thread is in dlopen already. */
    void *global = dlsym(RTLD_NEXT, name);
    dlerror();
    return global ? global : local;
}

void *hp_exports_correct(const struct hp_reference *reference)
{
    const struct hp_mpi_export *export = hp_mpi_export_find(reference->name);
    bool is_ours = !reference->is_lazy && hp_loaded_holds(hp_loaded.hprof, reference->target);
    if (!export || (!is_ours && !reference->is_deep && !hp_exports_need_relinking()))
        return reference->target;
    bool is_claimed = export->next && !export->is_left_to_loader;
    /* At the start there is one scope, so a function that exists is the right one. And the loader
     * binds no name to another name's function: that reference has been covered before. */
    if (is_ours && (reference->object->was_opened
                        ? export->trampoline && reference->target != export->trampoline
                        : is_claimed))
        return reference->target;
    void *intended =
        is_ours || reference->is_lazy ? without_hprof(reference, export->next) : reference->target;
    if (!intended)
        return is_ours && reference->is_weak ? NULL : reference->target;
    if (intended == export->next)
        return export->trampoline;
    /* It passes a tool by, as the profiling function does. */
    const struct hp_mpi_export *twin = profiling_twin(export);
    if (intended == export->real && reference->object->was_opened && twin->next_is_for_all)
        return twin->trampoline;
    return reference->is_lazy && !is_claimed ? reference->target : intended;
}
