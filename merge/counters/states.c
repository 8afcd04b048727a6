/* Which counters the ranks were asked for, and which of them worked. */
#include "merge/counters/counters.h"

static uint32_t counter_of(struct hp_counter_tables *tables, const struct hp_counter_use_row *use)
{
    uint32_t counter = 0;
    while (counter < tables->counters.count && tables->counters.items[counter].name != use->name)
        counter++;
    if (counter == HP_MAX_RUN_COUNTERS)
        return HP_NONE;
    if (counter == tables->counters.count)
        *HP_PUSH(tables->counters) = (struct hp_counter_row){
            .name = use->name, .meaning = use->meaning, .scope = use->scope};
    struct hp_counter_row *row = &tables->counters.items[counter];
    row->scope = HP_MAX(row->scope, use->scope);
    return counter;
}

/* A script that starts the rank is asked for counters too. */
static bool is_of_rank(const struct hp_run *run, const struct hp_rank_row *rank,
                       const struct hp_counter_use_row *use)
{
    return use->head.thread >= rank->threads.count ||
           hp_process_counts(rank,
                             run->threads.items[rank->threads.first + use->head.thread].process);
}

/* Rows come in order of time, so the source and the remark are those of the last program. */
static void add_use(struct hp_counter_state_row *state, const struct hp_counter_use_row *use)
{
    if (state->counted && !use->counted && !use->source && !use->missed_threads)
        return; /* another process, which lacks a software-defined event */
    if (use->source && !state->source)
        state->remark = 0; /* it was such a process's */
    state->enabled_ns += use->enabled_ns;
    state->running_ns += use->running_ns;
    state->counted |= use->counted != 0;
    state->missed_threads += use->missed_threads;
    state->interruptions += use->interruptions;
    if (use->source)
        state->source = use->source;
    if (use->remark)
        state->remark = use->remark;
}

static void list_rank(struct hp_run *run, const struct hp_counter_use_row *uses, size_t count)
{
    const struct hp_rank_row *rank = &run->ranks.items[hp_run_find_rank(run, uses->head.rank)];
    bool listed[HP_MAX_RUN_COUNTERS] = {0};
    for (uint32_t number = 0; number < HP_MAX_COUNTERS; number++) {
        struct hp_counter_state_row state = {
            .rank = rank->rank, .counter = HP_NONE, .number = number};
        for (const struct hp_counter_use_row *use = uses; use < uses + count; use++) {
            if (use->number != number || !is_of_rank(run, rank, use))
                continue;
            uint32_t counter = counter_of(&run->counter_tables, use);
            if (state.counter == HP_NONE)
                state.counter = counter;
            if (counter == state.counter)
                add_use(&state, use);
        }
        if (state.counter != HP_NONE && !listed[state.counter]) {
            listed[state.counter] = true;
            *HP_PUSH(run->counter_tables.counter_states) = state;
        }
    }
}

void hp_counters_gather(struct hp_run *run)
{
    const struct hp_rows *table = &run->collector_rows[HP_COUNTER_USE_TABLE];
    const struct hp_counter_use_row *uses = table->items;
    for (size_t first = 0, end = 0; first < table->count; first = end) {
        while (end < table->count && uses[end].head.rank == uses[first].head.rank)
            end++;
        list_rank(run, uses + first, end - first);
    }
}
