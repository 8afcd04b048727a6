/* Which function, and which inlined copies within it, hold an address. Units and functions are
 * indexed when an address first falls into them, so the cost follows the code that ran. */
#ifndef HP_MERGE_SYMBOLS_SCOPES_H
#define HP_MERGE_SYMBOLS_SCOPES_H

#include "merge/symbols/origin.h"
#include "runtime/base/memory.h"

/* A function's own code, or a copy of it inside another. */
struct hp_scope {
    Dwarf_Die die;
    const struct hp_origin *origin; /* NULL if it has no name */
    uint64_t bytes;                 /* of code */
};

/* Outermost first. All zeros is empty; free(items) releases it. */
struct hp_scope_chain {
    struct hp_scope *items;
    size_t count, capacity;
};

struct hp_scopes;

/* It must be destroyed before the debug information is closed, and owns the origins. */
struct hp_scopes *hp_scopes_create(void);
void hp_scopes_destroy(struct hp_scopes *scopes);

/* Replaces the chain's contents: with nothing if no function of `unit` holds the address, and with
 * the function alone unless `with_inlined`. */
void hp_scopes_find(struct hp_scopes *scopes, Dwarf_Die *unit, uint64_t address, bool with_inlined,
                    struct hp_scope_chain *chain);

/* The line of the call that was inlined here, or 0. The caller frees *file, which may be NULL. */
uint32_t hp_scope_call_site(struct hp_scope *scope, char **file);

#endif
