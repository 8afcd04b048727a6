/* What a merged run knows of its functions beyond their names: where they are written, how they
 * were built, and how often they were called. */
#ifndef HP_MERGE_RUN_CODE_ROWS_H
#define HP_MERGE_RUN_CODE_ROWS_H

#include "runtime/base/memory.h"
#include "runtime/format/row_macros.h"

#include <stdbool.h>
#include <stdint.h>

struct hp_selection;

enum hp_definition_flag {
    HP_DEFINITION_INLINED = 1 << 0,     /* some of its frames are copies inside other functions */
    HP_DEFINITION_UNOPTIMISED = 1 << 1, /* known to be built with -O0, or with no -O */
    HP_DEFINITION_COUNTED = 1 << 2,     /* `call_counts` has every call of it */
};

#define HP_DEFINITION_FIELDS(FIELD, row)                                                           \
    /* of the file as it was built, or 0 if the merge did not find that */                         \
    FIELD(row, uint64_t, source_hash, HP_IS_ANY)                                                   \
    /* when its module was last written, since 1970; or 0 */                                       \
    FIELD(row, int64_t, built_ns, HP_IS_ANY)                                                       \
    FIELD(row, uint32_t, file, HP_IS_STRING) /* "" if unknown */                                   \
    FIELD(row, uint32_t, line, HP_IS_ANY)                                                          \
    FIELD(row, uint32_t, flags, HP_IS_ANY) /* enum hp_definition_flag */
HP_DECLARE_ROW(hp_definition_row, HP_DEFINITION_FIELDS);

/* A `callee` of HP_NONE says that the rank counted calls, but that its counts are missing. */
#define HP_CALL_COUNT_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint64_t, calls, HP_IS_SUMMAND)                                                     \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    /* HP_NONE where a stack would begin with the callee. */                                       \
    FIELD(row, uint32_t, caller, HP_IS_NONE_OR_ROW_OF(functions))                                  \
    FIELD(row, uint32_t, callee, HP_IS_NONE_OR_ROW_OF(functions))
HP_DECLARE_ROW(hp_call_count_row, HP_CALL_COUNT_FIELDS);

struct hp_code_tables {
    HP_ARRAY(struct hp_definition_row) definitions; /* by function; later ones may have none */
    HP_ARRAY(struct hp_call_count_row) call_counts; /* by rank */
    bool counts_cut; /* not stored: they were dropped, because only part of the time was chosen */
};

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
