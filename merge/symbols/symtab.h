/* A module's function symbols, with aliases and compiler-made clones resolved. */
#ifndef HP_MERGE_SYMBOLS_SYMTAB_H
#define HP_MERGE_SYMBOLS_SYMTAB_H

#include "merge/symbols/image.h"

#include <stdbool.h>

struct hp_symtab;

/* The image must outlive the table. */
struct hp_symtab *hp_symtab_create(const struct hp_image *image);
void hp_symtab_destroy(struct hp_symtab *symtab);

struct hp_linker_name {
    char *text;     /* still mangled; the caller frees it. NULL if no symbol holds the address */
    uint64_t scope; /* differs between static functions of one name; 0 for others */
    bool fragment;  /* the address is in a piece that the compiler split off the function */
};

struct hp_linker_name hp_symtab_find(const struct hp_symtab *symtab, uint64_t address);

/* Whether the module calls a Fortran run-time library. */
bool hp_symtab_uses_fortran(const struct hp_symtab *symtab);

/* "sin@plt", or "module@plt" where the target is unknown; NULL if the address is in no stub. The
 * caller frees it. */
char *hp_plt_name(const struct hp_image *image, const char *module, uint64_t address);

#endif
