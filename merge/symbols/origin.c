#include "merge/symbols/origin.h"

#include "merge/symbols/demangle.h"
#include "merge/symbols/system.h"
#include "runtime/base/map.h"
#include "runtime/base/memory.h"

#include <ctype.h>
#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_REFERENCES = 8, /* in a chain, which a damaged file may close to a loop */
    MAX_NESTING = 64,
    FIRST_VERSION_WITH_CALL_SITES = 5
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static Dwarf_Die follow(Dwarf_Die die, unsigned reference)
{
    Dwarf_Attribute attribute;
    Dwarf_Die next;
    for (int i = 0; i < MAX_REFERENCES; i++) {
        if (!dwarf_formref_die(dwarf_attr(&die, reference, &attribute), &next))
            break;
        die = next;
    }
    return die;
}

Dwarf_Die hp_origin_die(Dwarf_Die die)
{
    return follow(die, DW_AT_abstract_origin);
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

char *hp_unit_path(Dwarf_Die *unit, const char *file)
{
    const char *folder = text_of(unit, DW_AT_comp_dir);
    bool relative = file[0] != '/' && folder && folder[0] == '/';
    return relative ? hp_format("%s/%s", folder, file) : hp_strdup(file);
}

/* dwarf_decl_file takes number 0 for "none", but from DWARF 5 on it is the unit's own file. */
char *hp_die_path(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Die unit;
    Dwarf_Half version;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) != 0 ||
        !dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
        (number == 0 && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    const char *file = dwarf_filesrc(files, number, NULL, NULL);
    return file ? hp_unit_path(&unit, file) : NULL;
}

uint32_t hp_die_line(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word line;
    bool found = dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &line) == 0;
    return found && line <= INT32_MAX ? (uint32_t)line : 0;
}

bool hp_unit_is_fortran(Dwarf_Die *unit)
{
    enum {
        FORTRAN_18 = 0x2d,
        FORTRAN_23 = 0x3e
    };
    int language = dwarf_srclang(unit);
    return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 ||
           language == DW_LANG_Fortran95 || language == DW_LANG_Fortran03 ||
           language == DW_LANG_Fortran08 || language == FORTRAN_18 || language == FORTRAN_23;
}

/* Moves `parent` to its child that is `target` or holds it. Entries lie in the order of a walk. */
static bool step_towards(Dwarf_Die *parent, Dwarf_Die *target)
{
    Dwarf_Die child, next;
    if (dwarf_child(parent, &child) != 0)
        return false;
    while (dwarf_siblingof(&child, &next) == 0 && next.addr <= target->addr)
        child = next;
    *parent = child;
    return true;
}

/* What an enclosing entry adds in front of a name, or NULL. The caller frees it. */
static char *qualifier_of(Dwarf_Die *die, uint32_t line, bool *is_lambda)
{
    const char *name = text_of(die, DW_AT_name);
    switch (dwarf_tag(die)) {
    case DW_TAG_namespace:
        return hp_strdup(name ? name : "(anonymous namespace)");
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
        *is_lambda = !name || starts_with(name, "<lambda");
        return *is_lambda ? hp_format("{lambda at line %u}", line) : hp_strdup(name);
    case DW_TAG_module:
    case DW_TAG_subprogram:
        return name ? hp_strdup(name) : NULL;
    default:
        return NULL;
    }
}

/* For a function without a linker's name. GCC gives none to those that are local to a file. */
static char *qualify(Dwarf_Die *entry, Dwarf_Die at, const char *name, bool *is_lambda)
{
    Dwarf_Die declaration = follow(*entry, DW_AT_specification);
    char *prefix = hp_strdup("");
    if (!dwarf_diecu(&declaration, &at, NULL, NULL))
        declaration = at;
    for (int depth = 0; depth < MAX_NESTING && at.addr < declaration.addr; depth++) {
        if (!step_towards(&at, &declaration) || at.addr == declaration.addr)
            break;
        uint32_t line = hp_die_line(&at, DW_AT_decl_line);
        char *qualifier = qualifier_of(&at, line, is_lambda);
        if (qualifier) {
            char *longer = hp_format("%s%s::", prefix, qualifier);
            free(prefix);
            prefix = longer;
        }
        free(qualifier);
    }
    char *qualified = hp_format("%s%s", prefix, name);
    free(prefix);
    return qualified;
}

static bool is_library(const struct hp_origin *origin)
{
    static const char *const folders[] = {"/usr/include/", "/usr/lib/", "/usr/lib64/",
                                          "/include/c++/", "/lib/gcc/", "/lib/clang/"};
    for (size_t i = 0; origin->file && i < HP_COUNT_OF(folders); i++)
        if (strstr(origin->file, folders[i]))
            return true;
    return hp_name_is_system(origin->name);
}

static bool is_operator(const char *name)
{
    const char *rest = starts_with(name, "operator") ? name + strlen("operator") : "";
    return *rest && *rest != '_' && !isalnum((unsigned char)*rest);
}

static bool is_c(Dwarf_Die *unit)
{
    int language = dwarf_srclang(unit);
    return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

/* Returns true for a lambda. */
static bool find_names(struct hp_origin *origin, Dwarf_Die *entry, Dwarf_Die *unit)
{
    const char *mangled = text_of(entry, DW_AT_linkage_name);
    if (!mangled)
        mangled = text_of(entry, DW_AT_MIPS_linkage_name);
    if (mangled) {
        hp_demangle(mangled, hp_unit_is_fortran(unit), &origin->name, &origin->full_name);
        return strstr(origin->name, "}::operator()") || strstr(origin->name, "::$_");
    }
    bool is_lambda = false;
    origin->name = is_c(unit) ? hp_strdup(origin->plain_name)
                              : qualify(entry, *unit, origin->plain_name, &is_lambda);
    origin->full_name = hp_strdup(origin->name);
    return is_lambda;
}

struct hp_origin *hp_origin_create(Dwarf_Die *entry)
{
    const char *name = text_of(entry, DW_AT_name);
    Dwarf_Die unit;
    if (!name || !*name || !dwarf_diecu(entry, &unit, NULL, NULL))
        return NULL;
    struct hp_origin *origin = hp_alloc(1, sizeof *origin);
    origin->plain_name = name;
    origin->file = hp_die_path(entry, DW_AT_decl_file);
    origin->line = hp_die_line(entry, DW_AT_decl_line);
    bool is_lambda = find_names(origin, entry, &unit);
    origin->is_library = is_library(origin);
    origin->is_accessor =
        is_operator(name) && !is_lambda && dwarf_hasattr_integrate(entry, DW_AT_type);
    if (!dwarf_hasattr_integrate(entry, DW_AT_external)) {
        /* The base name, since each unit may reach a header by another path. */
        const char *file = origin->file ? basename(origin->file) : "";
        origin->scope = hp_hash_mix(hp_hash_bytes(file, strlen(file)), origin->line);
    }
    return origin;
}

void hp_origin_destroy(struct hp_origin *origin)
{
    if (!origin)
        return;
    free(origin->name);
    free(origin->full_name);
    free(origin->file);
    free(origin);
}

uint64_t hp_origin_identity(const struct hp_origin *origin)
{
    return hp_hash_mix(hp_hash_bytes(origin->full_name, strlen(origin->full_name)), origin->scope);
}

/* GCC lists its options after its version, and the last -O holds. Clang lists none unless it is
 * asked to, but describes a function's calls only when it optimises. */
bool hp_die_is_unoptimised(Dwarf_Die *function)
{
    Dwarf_Die unit;
    Dwarf_Half version;
    if (!dwarf_cu_die(function->cu, &unit, &version, NULL, NULL, NULL, NULL, NULL))
        return false;
    const char *producer = text_of(&unit, DW_AT_producer), *level = NULL;
    if (!producer)
        return false;
    for (const char *at = producer; (at = strstr(at, " -O")); at++)
        level = at + strlen(" -O");
    if (level)
        return *level == '0';
    if (starts_with(producer, "GNU "))
        return strstr(producer, " -g") && !starts_with(producer, "GNU GIMPLE");
    return strstr(producer, "clang version") && version >= FIRST_VERSION_WITH_CALL_SITES &&
           dwarf_hasattr(function, DW_AT_frame_base) &&
           !dwarf_hasattr(function, DW_AT_call_all_calls);
}
