/* What is known about the addresses of one module. */
#ifndef HP_MERGE_SYMBOLS_SYMBOLIZER_H
#define HP_MERGE_SYMBOLS_SYMBOLIZER_H

#include "merge/symbols/image.h"
#include "merge/symbols/scopes.h"

#include <stdbool.h>

struct hp_symbol {
    char *name, *full_name; /* demangled; NULL if no symbol holds the address */
    uint64_t scope;         /* tells static functions of one name apart */
    uint64_t start;         /* without a name: where the function begins, or else the address */
    char *file;             /* NULL if unknown */
    uint32_t line;
    bool fragment; /* in a piece that the compiler split off the function */
    bool entry;    /* in the function at the module's entry point */
};

void hp_symbol_deinit(struct hp_symbol *symbol);

struct hp_symbolizer;

/* The image and the module's name must outlive the symbolizer. */
struct hp_symbolizer *hp_symbolizer_create(const struct hp_image *image, const char *module);
void hp_symbolizer_destroy(struct hp_symbolizer *symbolizer);

/* `address` is an ELF virtual address. */
struct hp_symbol hp_symbolizer_find(struct hp_symbolizer *symbolizer, uint64_t address);

/* As hp_scopes_find, in whichever unit holds the address.
 * The origins last as long as the symbolizer. */
void hp_symbolizer_find_scopes(struct hp_symbolizer *symbolizer, uint64_t address,
                               bool with_inlined, struct hp_scope_chain *chain);

#endif
