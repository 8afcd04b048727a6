/* A program that is linked with a tool asks for `open` without a version, and so does a tool that
 * comes before libhprof when it looks for the next `open`. Both would pass libhprof's wrapper by.
 *
 * But a library with a `select` of its own looks much the same, and a wrapper in front of that
 * would corrupt its arguments. So a definition counts as a tool's only if its object uses dlsym,
 * holds the function's name as a string, and does the same for one of a few functions
 * that tools wrap. */
#include "runtime/probe/tools.h"

#include "runtime/base/memory.h"

#include <string.h>

bool hp_tool_watches_locks;

bool hp_tool_looks_up_symbols(const struct hp_dynsym *table)
{
    return hp_dynsym_imports(table, "dlsym") || hp_dynsym_imports(table, "dlvsym");
}

/* The names of the symbols themselves do not count. They come before all constants. */
static bool holds_string(const struct hp_loaded *object, const char *text)
{
    const struct hp_dynsym *table = &object->table;
    const char *names_end = table->names + hp_dynsym_value(table, DT_STRSZ);
    for (int i = object->segment_count - 1; i >= 0; i--) {
        const Elf64_Phdr *segment = &object->segments[i];
        const char *begin = (const char *)(table->base + segment->p_vaddr);
        const char *end = begin + segment->p_filesz;
        if (table->names >= begin && names_end <= end)
            begin = names_end;
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R &&
            memmem(begin, end - begin, text, strlen(text) + 1))
            return true;
    }
    return false;
}

static bool wraps(const struct hp_loaded *object, const char *name)
{
    uint32_t index = hp_dynsym_find(&object->table, name, NULL);
    return index && ELF64_ST_TYPE(object->table.symbols[index].st_info) == STT_FUNC &&
           !hp_dynsym_version(&object->table, index) && holds_string(object, name);
}

static bool is_tool(const struct hp_loaded *object)
{
    static const char *const usual[] = {"open",
                                        "open64",
                                        "openat",
                                        "read",
                                        "write",
                                        "pwrite",
                                        "close",
                                        "fopen",
                                        "fwrite",
                                        "nanosleep",
                                        "pthread_mutex_lock",
                                        "pthread_create",
                                        "sigaction"};
    for (size_t i = 0; i < HP_COUNT_OF(usual); i++)
        if (wraps(object, usual[i]))
            return hp_tool_looks_up_symbols(&object->table);
    return false;
}

bool hp_tool_wraps(const struct hp_loaded *object, const char *name)
{
    return wraps(object, name) && is_tool(object);
}

/* A library with an imitation in it may use dlsym for its plug-ins, so that alone is too little. */
bool hp_tool_wraps_mpi(const struct hp_loaded *object, const char *name)
{
    const struct hp_dynsym *table = &object->table;
    for (uint32_t index = 1, count = hp_dynsym_count(table); index < count; index++)
        if (table->symbols[index].st_shndx == SHN_UNDEF &&
            strncmp(hp_dynsym_name(table, index), "PMPI", strlen("PMPI")) == 0)
            return true;
    return hp_tool_looks_up_symbols(table) && holds_string(object, name + (name[0] == 'P'));
}

/* Libhprof's symbol for the C library's default version of `name`, or 0. */
static uint32_t own_symbol(const char *name)
{
    const struct hp_dynsym *own = &hp_loaded.hprof->table;
    if (!hp_dynsym_find(own, name, HP_ANY_VERSION))
        return 0;
    struct hp_definition found = hp_loaded_find(hp_loaded.hprof + 1, name, HP_ANY_GLIBC);
    while (found.object && !found.version)
        found = hp_loaded_find(found.object + 1, name, HP_ANY_GLIBC);
    return found.object ? hp_dynsym_find(own, name, found.version) : 0;
}

static bool join(struct hp_loaded *tool)
{
    bool joined = false;
    for (uint32_t index = 1, count = hp_dynsym_count(&tool->table); index < count; index++) {
        const char *name = hp_dynsym_name(&tool->table, index);
        uint32_t own = own_symbol(name);
        if (!own || !wraps(tool, name))
            continue;
        /* A namesake may come first. */
        if (tool > hp_loaded.hprof &&
            hp_loaded_find(hp_loaded.hprof + 1, name, NULL).object != tool)
            continue;
        hp_loaded_set_own_version(own,
                                  hp_loaded.hprof->table.versions[own] & ~HP_VERSION_IS_HIDDEN);
        hp_tool_watches_locks |= tool > hp_loaded.hprof && strcmp(name, "pthread_mutex_lock") == 0;
        joined = true;
    }
    return joined;
}

bool hp_tools_join(void)
{
    bool joined = false;
    for (struct hp_loaded *object = hp_loaded.begin; object < hp_loaded.end; object++)
        if (object != hp_loaded.hprof && is_tool(object))
            joined |= join(object);
    return joined;
}
