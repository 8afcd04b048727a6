/* This runs before the constructors of allocators and tools, so it makes its own system calls. */
#include "runtime/probe/loaded.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FIRST_CAPACITY = 128
};

struct hp_loaded_list hp_loaded;

static size_t capacity, count_at_start;
static size_t last_count;
static unsigned long long last_unloads;
static const struct hp_loaded *scope_owner; /* whose scope `next_in_scope` now lists */

static bool grow(void)
{
    size_t count = capacity ? 2 * capacity : FIRST_CAPACITY, size = sizeof *hp_loaded.begin;
    long memory = capacity ? syscall(SYS_mremap, hp_loaded.begin, capacity * size, count * size,
                                     MREMAP_MAYMOVE)
                           : syscall(SYS_mmap, NULL, count * size, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    if (memory == -1)
        return false;
    hp_loaded.begin = (struct hp_loaded *)memory;
    hp_loaded.end = hp_loaded.begin + capacity;
    capacity = count;
    return true;
}

static const Elf64_Phdr *segment_of_type(const struct hp_loaded *object, Elf64_Word type)
{
    for (int i = 0; i < object->segment_count; i++)
        if (object->segments[i].p_type == type)
            return &object->segments[i];
    return NULL;
}

static int add_object(struct dl_phdr_info *info, size_t size, void *unloads)
{
    (void)size;
    *(unsigned long long *)unloads = info->dlpi_subs;
    size_t count = hp_loaded.end - hp_loaded.begin;
    if (count == capacity && !grow())
        return -1;
    struct hp_loaded *object = hp_loaded.end++;
    object->root = NULL; /* the list may have moved */
    if (count < (info->dlpi_subs == last_unloads ? last_count : count_at_start))
        return 0;
    *object = (struct hp_loaded){.path = info->dlpi_name,
                                 .segments = info->dlpi_phdr,
                                 .segment_count = info->dlpi_phnum,
                                 .was_opened = count_at_start && count >= count_at_start};
    for (int i = 0; i < object->segment_count; i++) { /* they are in order */
        const Elf64_Phdr *segment = &object->segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        if (!object->end)
            object->begin = info->dlpi_addr + segment->p_vaddr;
        object->end = info->dlpi_addr + segment->p_vaddr + segment->p_memsz;
    }
    const Elf64_Phdr *dynamic = segment_of_type(object, PT_DYNAMIC);
    hp_dynsym_init(&object->table, info->dlpi_addr,
                   dynamic ? (void *)(info->dlpi_addr + dynamic->p_vaddr) : NULL);
    uint64_t soname = hp_dynsym_value(&object->table, DT_SONAME);
    object->soname = soname ? object->table.names + soname : "";
    return 0;
}

bool hp_loaded_refresh(void)
{
    hp_loaded.end = hp_loaded.begin;
    hp_loaded.hprof = NULL;
    scope_owner = NULL;
    unsigned long long unloads = 0;
    bool is_whole = dl_iterate_phdr(add_object, &unloads) == 0;
    last_unloads = unloads;
    last_count = hp_loaded.end - hp_loaded.begin;
    if (!is_whole)
        return false;
    if (!count_at_start)
        count_at_start = last_count;
    for (struct hp_loaded *object = hp_loaded.begin; object < hp_loaded.end; object++)
        if (object->table.dynamic == _DYNAMIC)
            hp_loaded.hprof = object;
    return hp_loaded.hprof;
}

static const Elf64_Phdr *segment_at(const struct hp_loaded *object, const void *address)
{
    uintptr_t offset = (uintptr_t)address - object->table.base;
    for (int i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

static inline struct hp_definition find_in(struct hp_loaded *object, const char *name,
                                           uint32_t hash, const char *version)
{
    uint32_t index = hp_dynsym_find_hashed(&object->table, name, hash, version);
    if (!index)
        return (struct hp_definition){0};
    return (struct hp_definition){.object = object,
                                  .address = hp_dynsym_address(&object->table, index),
                                  .version = hp_dynsym_version(&object->table, index)};
}

struct hp_definition hp_loaded_find(struct hp_loaded *first, const char *name, const char *version)
{
    uint32_t hash = hp_dynsym_hash(name);
    struct hp_definition found = {0};
    for (struct hp_loaded *object = first; object < hp_loaded.end && !found.object; object++)
        found = find_in(object, name, hash, version);
    return found;
}

struct hp_definition hp_loaded_find_other(const char *name, const char *version)
{
    struct hp_definition first = hp_loaded_find(hp_loaded.begin, name, version);
    return first.object == hp_loaded.hprof && first.object
               ? hp_loaded_find(first.object + 1, name, version)
               : first;
}

/* The next DT_NEEDED entry from `*entry` on, or NULL. */
static const char *next_needed(const struct hp_loaded *object, const Elf64_Dyn **entry)
{
    while (*entry && (*entry)->d_tag != DT_NULL) {
        const Elf64_Dyn *current = (*entry)++;
        if (current->d_tag == DT_NEEDED)
            return object->table.names + current->d_un.d_val;
    }
    return NULL;
}

static bool is_named(const struct hp_loaded *object, const char *needed)
{
    return strcmp(object->soname, needed) == 0 ||
           strcmp(basename(object->path), basename(needed)) == 0;
}

/* Files in different folders may have one name, so a whole path comes first. */
static struct hp_loaded *object_named(const char *needed)
{
    if (strchr(needed, '/'))
        for (struct hp_loaded *object = hp_loaded.begin; object < hp_loaded.end; object++)
            if (strcmp(object->path, needed) == 0)
                return object;
    for (struct hp_loaded *object = hp_loaded.begin; object < hp_loaded.end; object++)
        if (is_named(object, needed))
            return object;
    return NULL;
}

/* The loader searches dependencies breadth first. */
static void list_scope(struct hp_loaded *owner)
{
    for (struct hp_loaded *object = hp_loaded.begin; object < hp_loaded.end; object++) {
        object->scope_owner = NULL;
        object->next_in_scope = NULL;
    }
    scope_owner = owner->scope_owner = owner;
    struct hp_loaded *last = owner;
    for (const struct hp_loaded *object = owner; object; object = object->next_in_scope) {
        const Elf64_Dyn *entry = object->table.dynamic;
        for (const char *name; (name = next_needed(object, &entry));) {
            struct hp_loaded *needed = object_named(name);
            if (!needed || needed->scope_owner)
                continue;
            needed->scope_owner = owner;
            last->next_in_scope = needed;
            last = needed;
        }
    }
}

struct hp_definition hp_loaded_find_below(struct hp_loaded *object, const char *name,
                                          const char *version)
{
    if (scope_owner != object)
        list_scope(object);
    uint32_t hash = hp_dynsym_hash(name);
    struct hp_definition found = {0};
    for (; object && !found.object; object = object->next_in_scope)
        found = find_in(object, name, hash, version);
    return found;
}

static bool needs(const struct hp_loaded *object, const struct hp_loaded *other)
{
    const Elf64_Dyn *entry = object->table.dynamic;
    for (const char *name; (name = next_needed(object, &entry));)
        if (is_named(other, name))
            return true;
    return false;
}

/* A dependency is loaded after an object that needs it, so one pass backward finds the root. */
struct hp_loaded *hp_loaded_root(struct hp_loaded *object)
{
    if (object->root)
        return object->root;
    object->root = object;
    for (struct hp_loaded *earlier = object - 1; earlier->was_opened; earlier--)
        if (needs(earlier, object->root))
            object->root = earlier;
    return object->root;
}

/* The loader protects only the whole pages of the RELRO segment, and leaves its last part alone. */
static bool protect(const struct hp_loaded *object, const Elf64_Phdr *segment, int protection)
{
    uintptr_t page = getauxval(AT_PAGESZ), begin = object->table.base + segment->p_vaddr;
    uintptr_t end = begin + segment->p_memsz + (segment->p_type == PT_LOAD ? page - 1 : 0);
    if (segment->p_flags & PF_X)
        protection |= PROT_EXEC;
    return syscall(SYS_mprotect, begin & -page, (end & -page) - (begin & -page), protection) == 0;
}

bool hp_loaded_unlock(struct hp_loaded *object, const void *address)
{
    const Elf64_Phdr *segment = segment_at(object, address);
    const Elf64_Phdr *relro = segment_of_type(object, PT_GNU_RELRO);
    if (relro && (uintptr_t)address - object->table.base - relro->p_vaddr < relro->p_memsz)
        segment = relro;
    else if (!segment || (segment->p_flags & PF_W))
        return segment;
    if (segment == object->unlocked)
        return true;
    hp_loaded_lock(object);
    if (protect(object, segment, PROT_READ | PROT_WRITE))
        object->unlocked = segment;
    return object->unlocked;
}

void hp_loaded_lock(struct hp_loaded *object)
{
    if (object->unlocked)
        protect(object, object->unlocked, PROT_READ);
    object->unlocked = NULL;
}

void hp_loaded_set_own_version(uint32_t index, Elf64_Half version)
{
    Elf64_Half *entry = (Elf64_Half *)&hp_loaded.hprof->table.versions[index];
    if (*entry != version && hp_loaded_unlock(hp_loaded.hprof, entry))
        __atomic_store_n(entry, version, __ATOMIC_RELEASE);
}
