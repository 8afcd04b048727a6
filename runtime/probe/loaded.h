/* The list of loaded objects, the loader's search order among them, and writing to their tables.
 * All of it is for relink.c and what that calls, while it keeps the loader's list from changing. */
#ifndef HP_PROBE_LOADED_H
#define HP_PROBE_LOADED_H

#include "runtime/probe/dynsym.h"

struct hp_loaded {
    struct hp_dynsym table;
    const char *path, *soname; /* "" if there is none */
    uintptr_t begin, end;
    const Elf64_Phdr *segments;
    int segment_count;
    bool was_opened; /* by dlopen, rather than loaded at the start */

    /* loaded.c's own. */
    struct hp_loaded *root, *next_in_scope;
    const struct hp_loaded *scope_owner;
    const Elf64_Phdr *unlocked;
};

/* In the order of loading, which for those of the start is also the order of search. */
extern struct hp_loaded_list {
    struct hp_loaded *begin, *end;
    struct hp_loaded *hprof;
} hp_loaded;

struct hp_definition {
    struct hp_loaded *object; /* NULL if there is no definition */
    void *address;
    const char *version; /* or NULL */
};

/* Brings the list up to date. False if there is no memory for it. */
bool hp_loaded_refresh(void);

static inline bool hp_loaded_holds(const struct hp_loaded *object, const void *address)
{
    return (uintptr_t)address >= object->begin && (uintptr_t)address < object->end;
}

/* The first definition in the order of loading, from `first` on. */
struct hp_definition hp_loaded_find(struct hp_loaded *first, const char *name, const char *version);

/* The same without libhprof's, from the program on. */
struct hp_definition hp_loaded_find_other(const char *name, const char *version);

/* The first definition in `object` and all that it depends on, as dlsym would find it. */
struct hp_definition hp_loaded_find_below(struct hp_loaded *object, const char *name,
                                          const char *version);

/* The object whose dlopen loaded this one. It and its dependencies are this one's local scope. */
struct hp_loaded *hp_loaded_root(struct hp_loaded *object);

/* Makes the address writable until hp_loaded_lock. False if it cannot be. */
bool hp_loaded_unlock(struct hp_loaded *object, const void *address);
void hp_loaded_lock(struct hp_loaded *object);

/* Sets the entry of one of libhprof's own symbols in its table of versions. */
void hp_loaded_set_own_version(uint32_t index, Elf64_Half version);

#endif
