/* Names for the stubs through which a module calls others. They have no symbols. */
#include "merge/symbols/symtab.h"
#include "runtime/base/memory.h"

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
