#include "runtime/probe/own_imports.h"

#include "runtime/base/memory.h"

#include <string.h>

/* See linked/malloc.c. */
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *block, size_t size);
void __wrap_free(void *block);

/* The CUDA collector shares threads and memory with CUDA's libraries, which a sanitizer sees. */
bool hp_own_imports_apply(const struct hp_loaded *object)
{
    const char *name = basename(object->path);
    return object == hp_loaded.hprof || (strncmp(name, "libhprof-", strlen("libhprof-")) == 0 &&
                                         strcmp(name, "libhprof-cuda.so") != 0);
}

/* The copy of libunwind is not linked anew, so only this can give it hprof's heap. */
static void *own_allocator(const char *name)
{
    static const struct {
        const char *name;
        void *function;
    } allocators[] = {{"malloc", __wrap_malloc},
                      {"calloc", __wrap_calloc},
                      {"realloc", __wrap_realloc},
                      {"free", __wrap_free}};
    for (size_t i = 0; i < HP_COUNT_OF(allocators); i++)
        if (strcmp(allocators[i].name, name) == 0)
            return allocators[i].function;
    return NULL;
}

/* Every sanitizer's shared library defines that function. */
static bool is_avoided(const struct hp_loaded *object)
{
    return object == hp_loaded.begin || object == hp_loaded.hprof ||
           hp_dynsym_find(&object->table, "__sanitizer_set_report_path", NULL);
}

static bool lies_in_avoided(const void *address)
{
    for (const struct hp_loaded *object = hp_loaded.begin; object < hp_loaded.end; object++)
        if (hp_loaded_holds(object, address))
            return is_avoided(object);
    return false;
}

/* The function that `object` defines by that name, or NULL. A variable must stay as it is bound,
 * since the program may hold the copy that counts. */
static void *function_in(const struct hp_loaded *object, const char *name, const char *version)
{
    uint32_t index = hp_dynsym_find(&object->table, name, version);
    int type = index ? ELF64_ST_TYPE(object->table.symbols[index].st_info) : STT_NOTYPE;
    bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
    return is_function ? hp_dynsym_function(&object->table, index) : NULL;
}

void *hp_own_imports_correct(const struct hp_reference *reference)
{
    const char *name = reference->name;
    void *function = own_allocator(name);
    if (!function && !reference->version) /* such as one wrapper that calls another */
        function = function_in(reference->object, name, NULL);
    if (!function && !lies_in_avoided(reference->target))
        return reference->target;
    for (const struct hp_loaded *object = hp_loaded.begin; !function && object < hp_loaded.end;
         object++)
        if (!is_avoided(object))
            function = function_in(object, name, reference->version);
    return function ? function : reference->target;
}
