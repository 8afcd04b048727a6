/* The dynamic symbol table of a loaded object, read in place.
 *
 * Unlike dlsym, nothing here allocates, locks or changes dlerror. It calls no function of the C
 * library either, so it is safe in a signal handler, and before a sanitizer has started. A symbol
 * is known by its index, and 0 is none. */
#ifndef HP_PROBE_DYNSYM_H
#define HP_PROBE_DYNSYM_H

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/auxv.h>

/* As a version: any at all, even a hidden one. */
#define HP_ANY_VERSION ""
/* As a version: the default, unless it is some other library's version of a namesake. */
#define HP_ANY_GLIBC "GLIBC_"

enum {
    HP_VERSION_IS_HIDDEN = 0x8000 /* a bit of an entry of `versions` */
};

struct hp_dynsym {
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    const Elf64_Sym *symbols;
    const char *names;
    const uint32_t *gnu_hash, *old_hash;
    const Elf64_Half *versions; /* one for each symbol, or NULL */
    const char *defined_versions, *needed_versions;
};

void hp_dynsym_init(struct hp_dynsym *table, uintptr_t base, const Elf64_Dyn *dynamic);

/* The entry of the dynamic section with that tag, or 0. */
uint64_t hp_dynsym_value(const struct hp_dynsym *table, Elf64_Sxword tag);
const void *hp_dynsym_pointer(const struct hp_dynsym *table, Elf64_Sxword tag);

uint32_t hp_dynsym_count(const struct hp_dynsym *table);

uint32_t hp_dynsym_hash(const char *name);

/* The definition of `name` in that version, or with NULL in its default version. */
uint32_t hp_dynsym_find_hashed(const struct hp_dynsym *table, const char *name, uint32_t hash,
                               const char *version);

static inline uint32_t hp_dynsym_find(const struct hp_dynsym *table, const char *name,
                                      const char *version)
{
    return hp_dynsym_find_hashed(table, name, hp_dynsym_hash(name), version);
}

/* The version that a symbol is defined in or asks for, or NULL. */
const char *hp_dynsym_version(const struct hp_dynsym *table, uint32_t index);

bool hp_dynsym_imports(const struct hp_dynsym *table, const char *name);

static inline const char *hp_dynsym_name(const struct hp_dynsym *table, uint32_t index)
{
    return table->names + table->symbols[index].st_name;
}

/* NULL for index 0. */
static inline void *hp_dynsym_address(const struct hp_dynsym *table, uint32_t index)
{
    return index ? (void *)(table->base + table->symbols[index].st_value) : NULL;
}

/* The same for a function, which may be one that a resolver chooses (STT_GNU_IFUNC). */
static inline void *hp_dynsym_function(const struct hp_dynsym *table, uint32_t index)
{
    void *address = hp_dynsym_address(table, index);
    if (index && ELF64_ST_TYPE(table->symbols[index].st_info) == STT_GNU_IFUNC)
        return ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return address;
}

#endif
