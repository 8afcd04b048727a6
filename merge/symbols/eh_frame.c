/* Where functions begin and end, from the unwind tables that even stripped files keep. */
#include "merge/run/run.h"
#include "merge/symbols/image.h"
#include "merge/symbols/ranges.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

enum {
    FORMAT_MASK = 0x0f,
    BASE_MASK = 0xf0
};

/* Linkers write only the encodings of fixed size. 0 for the others. */
static size_t size_of(uint8_t encoding)
{
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_udata4:
    case DW_EH_PE_sdata4:
        return 4;
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return 8;
    default:
        return 0;
    }
}

static uint64_t read_value(const uint8_t *bytes, uint8_t encoding)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size_of(encoding));
    return (encoding & FORMAT_MASK) == DW_EH_PE_sdata4 ? (uint64_t)(int32_t)value : value;
}

/* How the entries under this CIE store their addresses, or DW_EH_PE_omit if that is unknown. */
static uint8_t address_encoding(const Dwarf_CIE *cie)
{
    if (cie->augmentation[0] != 'z')
        return cie->augmentation[0] ? DW_EH_PE_omit : DW_EH_PE_absptr;
    size_t at = 0;
    for (const char *letter = cie->augmentation + 1; *letter; letter++) {
        if (!strchr("RLP", *letter))
            continue;
        if (at >= cie->augmentation_data_size)
            return DW_EH_PE_omit;
        uint8_t encoding = cie->augmentation_data[at++];
        if (*letter == 'R')
            return encoding;
        if (*letter == 'P' && !size_of(encoding))
            return DW_EH_PE_omit;
        if (*letter == 'P')
            at += size_of(encoding);
    }
    return DW_EH_PE_absptr;
}

/* `place` is the address at which the entry's first field is loaded. */
static void add_entry(struct hp_ranges *ranges, const Dwarf_FDE *fde, uint8_t encoding,
                      uint64_t place)
{
    size_t size = size_of(encoding);
    uint8_t base = encoding & BASE_MASK;
    if (!size || fde->end - fde->start < (ptrdiff_t)(2 * size) || (base && base != DW_EH_PE_pcrel))
        return;
    uint64_t start = read_value(fde->start, encoding) + (base ? place : 0);
    hp_ranges_add(ranges, start, read_value(fde->start + size, encoding), 0);
}

void hp_ranges_add_unwind_entries(struct hp_ranges *ranges, Elf *elf)
{
    GElf_Shdr header;
    Elf_Data *data = hp_elf_contents(elf, ".eh_frame", &header);
    const unsigned char *ident = data ? (const unsigned char *)elf_getident(elf, NULL) : NULL;
    if (!ident || ident[EI_CLASS] != ELFCLASS64 || ident[EI_DATA] != ELFDATA2LSB)
        return;
    struct hp_map encodings = {0};
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off offset = 0, next = 0;; offset = next) {
        int status = dwarf_next_cfi(ident, data, true, offset, &next, &entry);
        if (status > 0 || next <= offset || next > data->d_size)
            break;
        if (status < 0)
            continue;
        if (dwarf_cfi_cie_p(&entry)) {
            *hp_map_at(&encodings, offset) = address_encoding(&entry.cie);
            continue;
        }
        const uint64_t *encoding = hp_map_find(&encodings, entry.fde.CIE_pointer);
        if (encoding)
            add_entry(ranges, &entry.fde, (uint8_t)*encoding,
                      header.sh_addr + (uint64_t)(entry.fde.start - (const uint8_t *)data->d_buf));
    }
    hp_map_deinit(&encodings);
}
