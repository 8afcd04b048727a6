#include "merge/symbols/scopes.h"

#include "merge/run/run.h"
#include "merge/symbols/ranges.h"

#include <dwarf.h>
#include <stdlib.h>

enum {
    MAX_NESTING = 512 /* of entries, which bounds the recursion in a damaged file */
};

struct entry {
    Dwarf_Die die;
    uint64_t bytes;
    uint32_t parent; /* the copy that this one is inlined into, or HP_NONE */
};

struct hp_scopes {
    HP_ARRAY(struct entry) entries;
    /* The functions of a unit, or the copies in a function. Values are numbers of entries. */
    HP_ARRAY(struct hp_ranges) indexes;
    struct hp_map index_of;  /* the address of a unit's or function's entry, to its index + 1 */
    struct hp_map origin_of; /* the address of an entry, to its struct hp_origin */
};

struct hp_scopes *hp_scopes_create(void)
{
    return hp_alloc(1, sizeof(struct hp_scopes));
}

void hp_scopes_destroy(struct hp_scopes *scopes)
{
    for (size_t i = 0; i < scopes->indexes.count; i++)
        free(scopes->indexes.items[i].items);
    for (size_t i = 0; i < scopes->origin_of.capacity; i++)
        if (scopes->origin_of.slots[i].used)
            hp_origin_destroy((struct hp_origin *)(uintptr_t)scopes->origin_of.slots[i].value);
    free(scopes->indexes.items);
    free(scopes->entries.items);
    hp_map_deinit(&scopes->index_of);
    hp_map_deinit(&scopes->origin_of);
    free(scopes);
}

/* Returns the new entry's number, or `parent` if the entry has no code. */
static uint32_t add_entry(struct hp_scopes *scopes, struct hp_ranges *index, Dwarf_Die *die,
                          uint32_t parent)
{
    struct entry entry = {.die = *die, .parent = parent};
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        /* Code that the linker discarded is left at address 0. */
        if (start > 1 && end > start) {
            hp_ranges_add(index, start, end - start, scopes->entries.count);
            entry.bytes += end - start;
        }
    }
    if (!entry.bytes)
        return parent;
    *HP_PUSH(scopes->entries) = entry;
    return (uint32_t)scopes->entries.count - 1;
}

static bool may_hold_functions(Dwarf_Die *die, bool in_function)
{
    switch (dwarf_tag(die)) {
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_lexical_block:
        return true;
    case DW_TAG_subprogram:
        return !dwarf_hasattr(die, DW_AT_declaration);
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
        return in_function; /* others only declare their members */
    default:
        return false;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING */
static void index_functions(struct hp_scopes *scopes, struct hp_ranges *index, Dwarf_Die *parent,
                            bool in_function, int depth)
{
    Dwarf_Die die;
    if (depth > MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        if (!may_hold_functions(&die, in_function))
            continue;
        bool is_function = dwarf_tag(&die) == DW_TAG_subprogram;
        if (is_function)
            add_entry(scopes, index, &die, HP_NONE);
        index_functions(scopes, index, &die, in_function || is_function, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING */
static void index_copies(struct hp_scopes *scopes, struct hp_ranges *index, Dwarf_Die *parent,
                         uint32_t within, int depth)
{
    Dwarf_Die die;
    if (depth > MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_inlined_subroutine)
            index_copies(scopes, index, &die, add_entry(scopes, index, &die, within), depth + 1);
        else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                 tag == DW_TAG_catch_block)
            index_copies(scopes, index, &die, within, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

/* The innermost entry at `address` within a unit or a function, or HP_NONE. */
static uint32_t find_within(struct hp_scopes *scopes, Dwarf_Die die, uint64_t address)
{
    uint64_t *known = hp_map_at(&scopes->index_of, (uintptr_t)die.addr);
    if (!*known) {
        struct hp_ranges index = {0};
        if (dwarf_tag(&die) == DW_TAG_subprogram)
            index_copies(scopes, &index, &die, HP_NONE, 0);
        else
            index_functions(scopes, &index, &die, false, 0);
        hp_ranges_sort(&index);
        *HP_PUSH(scopes->indexes) = index;
        *known = scopes->indexes.count;
    }
    const struct hp_range *range = hp_ranges_find(&scopes->indexes.items[*known - 1], address);
    return range ? (uint32_t)range->value : HP_NONE;
}

static struct hp_scope scope_of(struct hp_scopes *scopes, uint32_t number)
{
    const struct entry *entry = &scopes->entries.items[number];
    Dwarf_Die origin = hp_origin_die(entry->die);
    uint64_t *known = hp_map_find(&scopes->origin_of, (uintptr_t)origin.addr);
    if (!known) {
        known = hp_map_at(&scopes->origin_of, (uintptr_t)origin.addr);
        *known = (uintptr_t)hp_origin_create(&origin);
    }
    return (struct hp_scope){entry->die, (struct hp_origin *)(uintptr_t)*known, entry->bytes};
}

void hp_scopes_find(struct hp_scopes *scopes, Dwarf_Die *unit, uint64_t address, bool with_inlined,
                    struct hp_scope_chain *chain)
{
    chain->count = 0;
    uint32_t function = find_within(scopes, *unit, address), innermost = HP_NONE;
    if (function == HP_NONE)
        return;
    if (with_inlined)
        innermost = find_within(scopes, scopes->entries.items[function].die, address);
    size_t count = 1;
    for (uint32_t at = innermost; at != HP_NONE; at = scopes->entries.items[at].parent)
        count++;
    chain->items = hp_grow(chain->items, &chain->capacity, count, sizeof *chain->items);
    chain->count = count;
    for (uint32_t at = innermost; at != HP_NONE; at = scopes->entries.items[at].parent)
        chain->items[--count] = scope_of(scopes, at);
    chain->items[0] = scope_of(scopes, function);
}

uint32_t hp_scope_call_site(struct hp_scope *scope, char **file)
{
    *file = hp_die_path(&scope->die, DW_AT_call_file);
    return *file ? hp_die_line(&scope->die, DW_AT_call_line) : 0;
}
