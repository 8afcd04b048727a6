/* A function as its debug information describes it, whichever copy of its code is meant: DWARF's
 * abstract origin. A DIE is one entry of that information. */
#ifndef HP_MERGE_SYMBOLS_ORIGIN_H
#define HP_MERGE_SYMBOLS_ORIGIN_H

#include <elfutils/libdw.h>
#include <stdbool.h>

struct hp_origin {
    char *name, *full_name;
    const char *plain_name; /* as declared, with no class or namespace; in the image */
    char *file;             /* of its definition; NULL if unknown */
    uint32_t line;
    uint64_t scope;   /* tells static functions of one name apart; 0 for others */
    bool is_library;  /* of a system header, such as the C++ library's */
    bool is_accessor; /* a C++ operator that returns something, and is no lambda */
};

/* The entry that all copies of the function `die` refer to; often `die` itself. */
Dwarf_Die hp_origin_die(Dwarf_Die die);

/* NULL if the function has no name. */
struct hp_origin *hp_origin_create(Dwarf_Die *entry);
void hp_origin_destroy(struct hp_origin *origin);

/* Equal for all copies of one function, in every unit. */
uint64_t hp_origin_identity(const struct hp_origin *origin);

/* `file` of that unit, as an absolute path if possible. The caller frees it. */
char *hp_unit_path(Dwarf_Die *unit, const char *file);

/* The path that the attribute DW_AT_decl_file or DW_AT_call_file names, likewise; or NULL. */
char *hp_die_path(Dwarf_Die *die, unsigned name);

/* The attribute as a line number, or 0. */
uint32_t hp_die_line(Dwarf_Die *die, unsigned name);

bool hp_unit_is_fortran(Dwarf_Die *unit);

/* True only if the debug information shows it. */
bool hp_die_is_unoptimised(Dwarf_Die *function);

#endif
