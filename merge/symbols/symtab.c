#include "merge/symbols/symtab.h"

#include "merge/run/run.h"
#include "merge/symbols/ranges.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct symbol {
    const char *name; /* in the image; may be followed by "@VERSION" */
    uint64_t start;
    uint32_t length; /* of the name without its version */
    uint32_t scope;  /* the source file of a static function, counted from 1; else 0 */
    bool local, indirect;
};

struct hp_symtab {
    HP_ARRAY(struct symbol) symbols;
    struct hp_ranges ranges; /* values are numbers of symbols */
    struct hp_map by_name;   /* key_of() to the number of a symbol */
    bool fortran;
};

static uint64_t key_of(const char *name, size_t length, uint32_t scope)
{
    return hp_hash_mix(hp_hash_bytes(name, length), scope);
}

static const struct symbol *find_name(const struct hp_symtab *symtab, const char *name,
                                      size_t length, uint32_t scope)
{
    const uint64_t *number = hp_map_find(&symtab->by_name, key_of(name, length, scope));
    return number ? &symtab->symbols.items[*number] : NULL;
}

static void add_symbol(struct hp_symtab *symtab, const GElf_Sym *entry, const char *name,
                       uint32_t file)
{
    bool local = GELF_ST_BIND(entry->st_info) == STB_LOCAL;
    struct symbol symbol = {.name = name,
                            .start = entry->st_value,
                            .length = (uint32_t)strcspn(name, "@"),
                            .scope = local ? file : 0,
                            .local = local,
                            .indirect = GELF_ST_TYPE(entry->st_info) == STT_GNU_IFUNC};
    if (!symbol.length)
        return;
    hp_ranges_add(&symtab->ranges, entry->st_value, entry->st_size, symtab->symbols.count);
    /* A function with versions has several symbols of one name; an indirect one says the most. */
    const struct symbol *earlier = find_name(symtab, name, symbol.length, symbol.scope);
    if (!earlier || !earlier->indirect)
        *hp_map_at(&symtab->by_name, key_of(name, symbol.length, symbol.scope)) =
            symtab->symbols.count;
    *HP_PUSH(symtab->symbols) = symbol;
}

static bool add_table(struct hp_symtab *symtab, Elf *elf, const char *section)
{
    GElf_Shdr header;
    GElf_Sym entry;
    Elf_Data *data = hp_elf_contents(elf, section, &header);
    uint32_t files = 0, file = 0;
    for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
        const char *name = elf_strptr(elf, header.sh_link, entry.st_name);
        int type = GELF_ST_TYPE(entry.st_info);
        if (!name)
            continue;
        /* The linker lists hidden functions, which were global, under a file with no name. */
        if (type == STT_FILE)
            file = *name ? ++files : 0;
        else if (entry.st_shndx == SHN_UNDEF)
            symtab->fortran |= strncmp(name, "_gfortran_", strlen("_gfortran_")) == 0 ||
                               strncmp(name, "for_write_", strlen("for_write_")) == 0 ||
                               strcmp(name, "for_set_reentrancy") == 0;
        else if (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE)
            add_symbol(symtab, &entry, name, file);
    }
    return data != NULL;
}

struct hp_symtab *hp_symtab_create(const struct hp_image *image)
{
    struct hp_symtab *symtab = hp_alloc(1, sizeof *symtab);
    if (!add_table(symtab, image->debug, ".symtab"))
        add_table(symtab, image->elf, ".symtab");
    add_table(symtab, image->elf, ".dynsym");
    hp_ranges_sort(&symtab->ranges);
    return symtab;
}

void hp_symtab_destroy(struct hp_symtab *symtab)
{
    free(symtab->symbols.items);
    free(symtab->ranges.items);
    hp_map_deinit(&symtab->by_name);
    free(symtab);
}

bool hp_symtab_uses_fortran(const struct hp_symtab *symtab)
{
    return symtab->fortran;
}

/* The name that a programmer would have written: exported, undecorated and short. */
static bool is_better_alias(const struct symbol *a, const struct symbol *b)
{
    size_t a_marks = strspn(a->name, "_"), b_marks = strspn(b->name, "_");
    if (a->local != b->local)
        return b->local;
    if (a_marks != b_marks)
        return a_marks < b_marks;
    if (a->length != b->length)
        return a->length < b->length;
    return strncmp(a->name, b->name, a->length) < 0;
}

static const struct symbol *find_address(const struct hp_symtab *symtab, uint64_t address)
{
    const struct hp_range *last = hp_ranges_find(&symtab->ranges, address);
    if (!last)
        return NULL;
    const struct symbol *best = &symtab->symbols.items[last->value];
    for (size_t i = (size_t)(last - symtab->ranges.items);
         i-- > 0 && symtab->ranges.items[i].start == last->start;) {
        const struct symbol *alias = &symtab->symbols.items[symtab->ranges.items[i].value];
        if (is_better_alias(alias, best))
            best = alias;
    }
    return best;
}

static bool is_word(const char *word, size_t length, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == length && strncmp(word, *words, length) == 0)
            return true;
    return false;
}

/* Takes the marks of clones off a name: "f.isra.0.cold" becomes "f". Other suffixes stay with
 * their numbers, for they are functions of their own:
 * "f._omp_fn.1", or Fortran's internal "f.0". */
static char *without_clone_marks(const struct symbol *symbol, bool *fragment)
{
    static const char *const pieces[] = {"cold", "part", NULL};
    static const char *const copies[] = {"isra",     "constprop",   "clone",  "localalias", "llvm",
                                         "lto_priv", "specialized", "__uniq", NULL};
    char *name = hp_format("%.*s", (int)symbol->length, symbol->name);
    char *kept = name + 1 + strcspn(name + 1, ".");
    bool dropping = false;
    for (const char *at = kept; *at;) {
        size_t length = strcspn(at + 1, ".");
        bool piece = is_word(at + 1, length, pieces);
        *fragment |= piece;
        if (!isdigit((unsigned char)at[1]))
            dropping = piece || is_word(at + 1, length, copies);
        if (!dropping) {
            memmove(kept, at, length + 1);
            kept += length + 1;
        }
        at += length + 1;
    }
    *kept = '\0';
    return name;
}

/* glibc's `sin` only chooses among __sin_fma, __sin_avx and so on, which do the work. */
static const struct symbol *find_ifunc(const struct hp_symtab *symtab, const char *name)
{
    if (strncmp(name, "__", 2) != 0)
        return NULL;
    name += 2;
    for (size_t length = strlen(name); length-- > 1;) {
        const struct symbol *symbol =
            name[length] == '_' ? find_name(symtab, name, length, 0) : NULL;
        if (symbol && symbol->indirect)
            return symbol;
    }
    return NULL;
}

/* Each file has its own clones of a C++ inline function, but they are one function. */
static bool may_be_static(const char *name)
{
    return strncmp(name, "_Z", 2) != 0 || strncmp(name, "_ZL", 3) == 0 ||
           strstr(name, "_GLOBAL__N");
}

/* Link-time optimisation puts all in one file, and numbers the static functions that clash. */
static uint64_t scope_of(const struct symbol *symbol)
{
    const char *mark = strstr(symbol->name, ".lto_priv.");
    if (!mark)
        return symbol->scope;
    return hp_key_of((uint32_t)strtoul(mark + strlen(".lto_priv."), NULL, 10) + 1, 0);
}

struct hp_linker_name hp_symtab_find(const struct hp_symtab *symtab, uint64_t address)
{
    struct hp_linker_name found = {0};
    const struct symbol *symbol = find_address(symtab, address);
    if (!symbol)
        return found;
    found.text = without_clone_marks(symbol, &found.fragment);
    size_t length = strlen(found.text);
    const struct symbol *origin = NULL;
    bool clone = length != symbol->length;
    if (clone && !strstr(symbol->name, ".lto_priv.")) {
        origin = find_name(symtab, found.text, length, symbol->scope);
        origin = origin ? origin : find_name(symtab, found.text, length, 0);
        origin = origin ? find_address(symtab, origin->start) : NULL;
    }
    if (!origin && symbol->local)
        origin = find_ifunc(symtab, found.text);
    if (origin) {
        bool ignored = false;
        free(found.text);
        found.text = without_clone_marks(origin, &ignored);
        symbol = origin;
    }
    found.scope = clone && !origin && !may_be_static(found.text) ? 0 : scope_of(symbol);
    return found;
}

/* ---- The stubs through which a module calls others, which have no symbols ------------------- */

enum {
    STUB_BYTES = 16,
    SLOT_BYTES = 8
};

/* Stub n jumps through the n-th slot that .rela.plt fills, whatever the order of its rows. */
static const char *target_of(Elf *elf, uint64_t stub)
{
    GElf_Shdr header;
    GElf_Rela relocation;
    Elf_Data *relocations = hp_elf_contents(elf, ".rela.plt", &header);
    Elf_Data *symbols = hp_elf_contents(elf, ".dynsym", &header);
    if (!relocations || !symbols)
        return NULL;
    uint64_t first_slot = UINT64_MAX;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++)
        first_slot = HP_MIN(first_slot, relocation.r_offset);
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        GElf_Sym symbol;
        if (relocation.r_offset == first_slot + stub * SLOT_BYTES &&
            gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            return elf_strptr(elf, header.sh_link, symbol.st_name);
    }
    return NULL;
}

static bool holds(Elf *elf, const char *section, uint64_t address, GElf_Shdr *header)
{
    return hp_elf_section(elf, section, header) && address - header->sh_addr < header->sh_size;
}

char *hp_plt_name(const struct hp_image *image, const char *module, uint64_t address)
{
    Elf *elf = image->original ? image->original : image->elf;
    GElf_Shdr header;
    GElf_Ehdr file;
    uint64_t lead = 0; /* code before the first stub */
    if (holds(elf, ".plt.got", address, &header))
        return hp_format("%s@plt", module);
    if (holds(elf, ".plt", address, &header))
        lead = STUB_BYTES;
    else if (!holds(elf, ".plt.sec", address, &header))
        return NULL;
    uint64_t offset = address - header.sh_addr;
    bool known_layout = gelf_getehdr(elf, &file) && file.e_machine == EM_X86_64;
    const char *target =
        known_layout && offset >= lead ? target_of(elf, (offset - lead) / STUB_BYTES) : NULL;
    return hp_format("%s@plt", target && *target ? target : module);
}
