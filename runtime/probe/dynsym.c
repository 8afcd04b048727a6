#include "runtime/probe/dynsym.h"

struct gnu_hash {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    uint64_t filter[]; /* a Bloom filter, followed by the buckets and the chains */
};

struct sysv_hash {
    uint32_t bucket_count, symbol_count;
    uint32_t buckets[]; /* followed by the chains */
};

/* What follows `prefix` in `text`, or NULL. A sanitizer would intercept strcmp. */
static const char *after(const char *text, const char *prefix)
{
    while (*prefix)
        if (*text++ != *prefix++)
            return NULL;
    return text;
}

static bool same(const char *one, const char *other)
{
    const char *rest = after(one, other);
    return rest && !*rest;
}

uint64_t hp_dynsym_value(const struct hp_dynsym *table, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = table->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader has relocated some entries in place, and not others. */
const void *hp_dynsym_pointer(const struct hp_dynsym *table, Elf64_Sxword tag)
{
    uintptr_t address = hp_dynsym_value(table, tag);
    return (void *)(address && address < table->base ? address + table->base : address);
}

void hp_dynsym_init(struct hp_dynsym *table, uintptr_t base, const Elf64_Dyn *dynamic)
{
    table->base = base;
    table->dynamic = dynamic;
    table->symbols = hp_dynsym_pointer(table, DT_SYMTAB);
    table->names = hp_dynsym_pointer(table, DT_STRTAB);
    table->gnu_hash = hp_dynsym_pointer(table, DT_GNU_HASH);
    table->old_hash = hp_dynsym_pointer(table, DT_HASH);
    table->versions = hp_dynsym_pointer(table, DT_VERSYM);
    table->defined_versions = hp_dynsym_pointer(table, DT_VERDEF);
    table->needed_versions = hp_dynsym_pointer(table, DT_VERNEED);
}

static const char *defined_version(const struct hp_dynsym *table, Elf64_Half number)
{
    for (const char *at = table->defined_versions; at;) {
        const Elf64_Verdef *version = (const void *)at;
        if (version->vd_ndx == number)
            return table->names + ((const Elf64_Verdaux *)(at + version->vd_aux))->vda_name;
        at = version->vd_next ? at + version->vd_next : NULL;
    }
    return NULL;
}

static const char *needed_version(const struct hp_dynsym *table, Elf64_Half number)
{
    for (const char *at = table->needed_versions; at;) {
        const Elf64_Verneed *library = (const void *)at;
        const char *entry = at + library->vn_aux;
        for (int i = 0; i < library->vn_cnt; i++) {
            const Elf64_Vernaux *version = (const void *)entry;
            if (version->vna_other == number)
                return table->names + version->vna_name;
            entry += version->vna_next;
        }
        at = library->vn_next ? at + library->vn_next : NULL;
    }
    return NULL;
}

const char *hp_dynsym_version(const struct hp_dynsym *table, uint32_t index)
{
    Elf64_Half number = table->versions ? table->versions[index] & ~HP_VERSION_IS_HIDDEN : 0;
    if (number <= VER_NDX_GLOBAL)
        return NULL;
    const char *defined = defined_version(table, number);
    return defined ? defined : needed_version(table, number);
}

/* A symbol without a version serves for any, as it does for the loader. */
static bool has_version(const struct hp_dynsym *table, uint32_t index, const char *wanted)
{
    if (wanted && same(wanted, HP_ANY_VERSION))
        return true;
    bool is_default = !table->versions || !(table->versions[index] & HP_VERSION_IS_HIDDEN);
    const char *version = wanted ? hp_dynsym_version(table, index) : NULL;
    if (!version)
        return is_default;
    return same(wanted, HP_ANY_GLIBC) ? is_default && after(version, wanted)
                                      : same(version, wanted);
}

static bool matches(const struct hp_dynsym *table, uint32_t index, const char *name,
                    const char *version)
{
    const Elf64_Sym *symbol = &table->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL &&
           same(hp_dynsym_name(table, index), name) && has_version(table, index, version);
}

static const uint32_t *buckets_of(const struct gnu_hash *hashes)
{
    return (const uint32_t *)(hashes->filter + hashes->filter_words);
}

/* The symbol's hash, whose lowest bit is set at the end of a chain. */
static uint32_t chain_entry(const struct gnu_hash *hashes, uint32_t index)
{
    return buckets_of(hashes)[hashes->bucket_count + index - hashes->first_symbol];
}

/* The constants of both hash functions are the formats'. */
uint32_t hp_dynsym_hash(const char *name)
{
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    return hash;
}

static uint32_t find_by_gnu_hash(const struct hp_dynsym *table, const char *name, uint32_t hash,
                                 const char *version)
{
    const struct gnu_hash *hashes = (const void *)table->gnu_hash;
    if (!hashes->bucket_count ||
        !(hashes->filter[hash / 64 & (hashes->filter_words - 1)] >> hash % 64 & 1))
        return 0;
    for (uint32_t index = buckets_of(hashes)[hash % hashes->bucket_count]; index; index++) {
        uint32_t entry = chain_entry(hashes, index);
        if ((entry | 1) == (hash | 1) && matches(table, index, name, version))
            return index;
        if (entry & 1)
            break;
    }
    return 0;
}

static uint32_t find_by_old_hash(const struct hp_dynsym *table, const char *name,
                                 const char *version)
{
    const struct sysv_hash *hashes = (const void *)table->old_hash;
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (unsigned char)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t index = hashes->bucket_count ? hashes->buckets[hash % hashes->bucket_count] : 0;
    while (index && !matches(table, index, name, version))
        index = hashes->buckets[hashes->bucket_count + index];
    return index;
}

uint32_t hp_dynsym_find_hashed(const struct hp_dynsym *table, const char *name, uint32_t hash,
                               const char *version)
{
    if (table->gnu_hash)
        return find_by_gnu_hash(table, name, hash, version);
    return table->old_hash ? find_by_old_hash(table, name, version) : 0;
}

/* A GNU hash table has no field for it, but its last chain ends at the last symbol. */
uint32_t hp_dynsym_count(const struct hp_dynsym *table)
{
    if (table->old_hash)
        return ((const struct sysv_hash *)table->old_hash)->symbol_count;
    const struct gnu_hash *hashes = (const void *)table->gnu_hash;
    if (!hashes)
        return 0;
    uint32_t last = 0;
    for (uint32_t i = hashes->bucket_count; i > 0 && !last; i--)
        last = buckets_of(hashes)[i - 1];
    if (!last)
        return hashes->first_symbol;
    while (!(chain_entry(hashes, last) & 1))
        last++;
    return last + 1;
}

bool hp_dynsym_imports(const struct hp_dynsym *table, const char *name)
{
    for (uint32_t index = 1, count = hp_dynsym_count(table); index < count; index++)
        if (table->symbols[index].st_shndx == SHN_UNDEF && same(hp_dynsym_name(table, index), name))
            return true;
    return false;
}
