#include "merge/run/selection.h"

#include "merge/run/run.h"

void hp_code_select(struct hp_code_tables *code, const struct hp_selection *selection)
{
    HP_KEEP_SELECTED_RANKS(code->call_counts, selection);
    bool filters_time = selection->from_ns > 0 || selection->to_ns < INT64_MAX || selection->region;
    code->counts_cut = filters_time && code->call_counts.count;
    if (filters_time)
        code->call_counts.count = 0;
}

void hp_counter_tables_select(struct hp_counter_tables *tables,
                              const struct hp_selection *selection)
{
    HP_KEEP_SELECTED_RANKS(tables->counter_states, selection);
    HP_KEEP_SELECTED_RANKS(tables->counter_profile, selection);
    HP_KEEP_SELECTED_RANKS(tables->counter_regions, selection);
    HP_KEEP_SELECTED_RANKS(tables->counter_bins, selection);
}
