/* What a merged run knows of its functions beyond their names: where they are written, how they
 * were built, and how often they were called. */
#ifndef HP_MERGE_RUN_CODE_ROWS_H
#define HP_MERGE_RUN_CODE_ROWS_H

#include "runtime/base/memory.h"

#include <stdbool.h>
#include <stdint.h>

struct hp_run;
struct hp_selection;

enum hp_definition_flag {
    HP_DEFINITION_INLINED = 1 << 0,     /* some of its frames are copies inside other functions */
    HP_DEFINITION_UNOPTIMISED = 1 << 1, /* known to be built with -O0, or with no -O */
    HP_DEFINITION_COUNTED = 1 << 2,     /* `call_counts` has every call of it */
};

struct hp_definition_row {
    uint64_t source_hash; /* of the file as it was built, or 0 if the merge did not find that */
    int64_t built_ns;     /* when its module was last written, since 1970; or 0 */
    uint32_t file;        /* string; "" if unknown */
    uint32_t line;
    uint32_t flags;
};

/* A `callee` of HP_NONE says that the rank counted calls, but that its counts are missing. */
struct hp_call_count_row {
    uint64_t calls;
    int32_t rank;
    uint32_t caller; /* HP_NONE where a stack would begin with the callee */
    uint32_t callee;
};

struct hp_code_tables {
    HP_ARRAY(struct hp_definition_row) definitions; /* by function; later ones may have none */
    HP_ARRAY(struct hp_call_count_row) call_counts; /* by rank */
    bool counts_cut; /* not stored: they were dropped, because only part of the time was chosen */
};

bool hp_code_is_valid(const struct hp_run *run);

/* Drops the counts that do not apply to the selection. */
void hp_code_select(struct hp_code_tables *code, const struct hp_selection *selection);

/* The function's row, added if need be. It is valid until the next call. */
struct hp_definition_row *hp_code_define(struct hp_code_tables *code, uint32_t function);

/* All zeros if nothing is known. */
static inline struct hp_definition_row hp_code_definition(const struct hp_code_tables *code,
                                                          uint32_t function)
{
    bool known = function < code->definitions.count;
    return known ? code->definitions.items[function] : (struct hp_definition_row){0};
}

#endif
