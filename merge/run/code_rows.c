#include "merge/run/code_rows.h"

#include "merge/run/run.h"
#include "merge/symbols/code_fields.h"

const struct hp_field hp_definitions_fields[] = {
    HP_FIELD(hp_definition_row, source_hash, HP_U64), HP_FIELD(hp_definition_row, built_ns, HP_I64),
    HP_FIELD(hp_definition_row, file, HP_U32),        HP_FIELD(hp_definition_row, line, HP_U32),
    HP_FIELD(hp_definition_row, flags, HP_U32),       {0},
};

const struct hp_field hp_call_counts_fields[] = {
    HP_FIELD(hp_call_count_row, calls, HP_U64),
    HP_FIELD(hp_call_count_row, rank, HP_I32),
    HP_FIELD(hp_call_count_row, caller, HP_U32),
    HP_FIELD(hp_call_count_row, callee, HP_U32),
    {0},
};

static bool is_code_or_none(const struct hp_run *run, uint32_t function)
{
    return function == HP_NONE || (function < run->functions.count &&
                                   run->functions.items[function].kind <= HP_FRAME_LABEL);
}

bool hp_code_is_valid(const struct hp_run *run)
{
    const struct hp_code_tables *code = &run->code;
    for (size_t i = 0; i < code->definitions.count; i++)
        if (code->definitions.items[i].file >= run->strings.count)
            return false;
    uint64_t all = 0;
    for (size_t i = 0; i < code->call_counts.count; i++) {
        const struct hp_call_count_row *row = &code->call_counts.items[i];
        if (!is_code_or_none(run, row->caller) || !is_code_or_none(run, row->callee) ||
            row->calls > INT64_MAX - all || hp_run_find_rank(run, row->rank) == HP_NONE ||
            (i && row->rank < row[-1].rank))
            return false;
        all += row->calls;
    }
    return code->definitions.count <= run->functions.count;
}

void hp_code_select(struct hp_code_tables *code, const struct hp_selection *selection)
{
    size_t kept = 0;
    for (size_t i = 0; i < code->call_counts.count; i++)
        if (hp_selection_has(selection, code->call_counts.items[i].rank))
            code->call_counts.items[kept++] = code->call_counts.items[i];
    code->counts_cut =
        kept && (selection->from_ns > 0 || selection->to_ns < INT64_MAX || selection->region);
    code->call_counts.count = code->counts_cut ? 0 : kept;
}

struct hp_definition_row *hp_code_define(struct hp_code_tables *code, uint32_t function)
{
    while (code->definitions.count <= function)
        *HP_PUSH(code->definitions) = (struct hp_definition_row){0};
    return &code->definitions.items[function];
}
