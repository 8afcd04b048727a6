/* This uses libdw without libdwfl, which would ask debuginfod servers for missing files. */
#include "merge/symbols/symbolizer.h"

#include "merge/symbols/demangle.h"
#include "merge/symbols/ranges.h"
#include "merge/symbols/symtab.h"
#include "runtime/base/memory.h"

#include <elfutils/libdw.h>
#include <stdlib.h>
#include <string.h>

struct hp_symbolizer {
    const struct hp_image *image;
    const char *module;
    struct hp_symtab *symtab;
    struct hp_ranges functions; /* from the unwind tables */
    uint64_t entry;
    Dwarf *dwarf;
    struct hp_ranges units; /* values are offsets of DIEs */
    struct hp_scopes *scopes;
};

/* The units are asked one by one, because Clang writes no .debug_aranges. */
static void index_units(struct hp_symbolizer *symbolizer)
{
    Dwarf_Off next;
    size_t header_size;
    for (Dwarf_Off offset = 0;
         dwarf_nextcu(symbolizer->dwarf, offset, &next, &header_size, NULL, NULL, NULL) == 0;
         offset = next) {
        Dwarf_Die unit;
        Dwarf_Addr base, start, end;
        if (!dwarf_offdie(symbolizer->dwarf, offset + header_size, &unit))
            continue;
        /* Code that the linker discarded is left at address 0. */
        for (ptrdiff_t at = 0; (at = dwarf_ranges(&unit, at, &base, &start, &end)) > 0;)
            if (start > 1 && end > start)
                hp_ranges_add(&symbolizer->units, start, end - start, offset + header_size);
    }
    hp_ranges_sort(&symbolizer->units);
}

struct hp_symbolizer *hp_symbolizer_create(const struct hp_image *image, const char *module)
{
    struct hp_symbolizer *symbolizer = hp_alloc(1, sizeof *symbolizer);
    *symbolizer =
        (struct hp_symbolizer){.image = image, .module = module, .symtab = hp_symtab_create(image)};
    symbolizer->scopes = hp_scopes_create();
    GElf_Ehdr header;
    if (image->elf && gelf_getehdr(image->elf, &header))
        symbolizer->entry = header.e_entry;
    hp_ranges_add_unwind_entries(&symbolizer->functions, image->elf);
    hp_ranges_sort(&symbolizer->functions);

    Elf *const sources[] = {image->debug, image->elf, image->original};
    for (size_t i = 0; i < HP_COUNT_OF(sources) && !symbolizer->dwarf; i++)
        if (sources[i])
            symbolizer->dwarf = dwarf_begin_elf(sources[i], DWARF_C_READ, NULL);
    if (symbolizer->dwarf)
        index_units(symbolizer);
    return symbolizer;
}

void hp_symbolizer_destroy(struct hp_symbolizer *symbolizer)
{
    hp_scopes_destroy(symbolizer->scopes);
    dwarf_end(symbolizer->dwarf);
    hp_symtab_destroy(symbolizer->symtab);
    free(symbolizer->functions.items);
    free(symbolizer->units.items);
    free(symbolizer);
}

void hp_symbol_deinit(struct hp_symbol *symbol)
{
    free(symbol->name);
    free(symbol->full_name);
    free(symbol->file);
}

static void find_line(Dwarf_Die *unit, uint64_t address, struct hp_symbol *symbol)
{
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    const char *file = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
    int number = 0;
    if (!file || dwarf_lineno(line, &number) < 0 || number <= 0)
        return;
    symbol->file = hp_unit_path(unit, file);
    symbol->line = (uint32_t)number;
}

static bool find_unit(struct hp_symbolizer *symbolizer, uint64_t address, Dwarf_Die *unit)
{
    const struct hp_range *range = hp_ranges_find(&symbolizer->units, address);
    return range && dwarf_offdie(symbolizer->dwarf, range->value, unit);
}

void hp_symbolizer_find_scopes(struct hp_symbolizer *symbolizer, uint64_t address,
                               bool with_inlined, struct hp_scope_chain *chain)
{
    Dwarf_Die unit;
    chain->count = 0;
    if (find_unit(symbolizer, address, &unit))
        hp_scopes_find(symbolizer->scopes, &unit, address, with_inlined, chain);
}

struct hp_symbol hp_symbolizer_find(struct hp_symbolizer *symbolizer, uint64_t address)
{
    const struct hp_range *function = hp_ranges_find(&symbolizer->functions, address);
    struct hp_symbol symbol = {.start = function ? function->start : address,
                               .entry = function && function->start == symbolizer->entry};
    bool fortran = hp_symtab_uses_fortran(symbolizer->symtab);
    Dwarf_Die unit;
    if (find_unit(symbolizer, address, &unit)) {
        find_line(&unit, address, &symbol);
        fortran = hp_unit_is_fortran(&unit);
    }
    struct hp_linker_name found = hp_symtab_find(symbolizer->symtab, address);
    if (!found.text)
        found.text = hp_plt_name(symbolizer->image, symbolizer->module, address);
    if (found.text)
        hp_demangle(found.text, fortran, &symbol.name, &symbol.full_name);
    symbol.scope = found.scope;
    symbol.fragment = found.fragment;
    free(found.text);
    return symbol;
}
