#include "merge/run/tables.h"

#include "merge/counters/counters.h"
#include "merge/gpu/tables.h"
#include "merge/symbols/code_fields.h"
#include "merge/timeline/summary.h"
#include "merge/waits/waits.h"
#include "runtime/format/collector_table.h"

#include <stdlib.h>
#include <string.h>

static const struct hp_field summary[] = {
    HP_FIELD(hp_summary_row, inputs, HP_U64),
    HP_FIELD(hp_summary_row, collectives_matched, HP_U64),
    HP_FIELD(hp_summary_row, collectives_unmatched, HP_U64),
    HP_FIELD(hp_summary_row, command, HP_U32),
    HP_FIELD(hp_summary_row, program, HP_U32),
    HP_FIELD(hp_summary_row, launch, HP_U32),
    HP_FIELD(hp_summary_row, label, HP_U32),
    HP_FIELD(hp_summary_row, started, HP_U32),
    HP_FIELD(hp_summary_row, mpi_library, HP_U32),
    HP_FIELD(hp_summary_row, debug_path, HP_U32),
    HP_FIELD(hp_summary_row, sample_rate, HP_U32),
    HP_FIELD(hp_summary_row, world_size, HP_I32),
    HP_FIELD(hp_summary_row, complete, HP_U32),
    {0},
};

static const struct hp_field notes[] = {
    HP_FIELD(hp_note_row, text, HP_U32),
    {0},
};

static const struct hp_field pauses[] = {
    HP_FIELD(hp_pause_row, ns, HP_I64),
    {0},
};

static const struct hp_field builds[] = {
    HP_FIELD(hp_build_row, module, HP_U32),
    HP_FIELD(hp_build_row, id, HP_U32),
    {0},
};

static const struct hp_field functions[] = {
    HP_FIELD(hp_function_row, name, HP_U32),
    HP_FIELD(hp_function_row, full_name, HP_U32),
    HP_FIELD(hp_function_row, module, HP_U32),
    HP_FIELD(hp_function_row, kind, HP_U32),
    {0},
};

static const struct hp_field nodes[] = {
    HP_FIELD(hp_node_row, parent, HP_U32),
    HP_FIELD(hp_node_row, function, HP_U32),
    HP_FIELD(hp_node_row, file, HP_U32),
    HP_FIELD(hp_node_row, line, HP_U32),
    {0},
};

static const struct hp_field ranks[] = {
    HP_FIELD(hp_rank_row, begin_ns, HP_I64),      HP_FIELD(hp_rank_row, end_ns, HP_I64),
    HP_FIELD(hp_rank_row, wall_ns, HP_I64),       HP_FIELD(hp_rank_row, compute_ns, HP_I64),
    HP_FIELD(hp_rank_row, mpi_ns, HP_I64),        HP_FIELD(hp_rank_row, off_cpu_ns, HP_I64),
    HP_FIELD(hp_rank_row, since_call_ns, HP_I64), HP_FIELD(hp_rank_row, events_lost, HP_U64),
    HP_FIELD(hp_rank_row, state_ticks, HP_U64),   HP_FIELD(hp_rank_row, profile_since, HP_U64),
    HP_FIELD(hp_rank_row, costs, HP_U64),         HP_FIELD(hp_rank_row, object_costs, HP_U64),
    HP_FIELD(hp_rank_row, sizes, HP_U64),         HP_FIELD(hp_rank_row, open_calls, HP_U64),
    HP_FIELD(hp_rank_row, pending, HP_U64),       HP_FIELD(hp_rank_row, threads, HP_U64),
    HP_FIELD(hp_rank_row, paths, HP_U64),         HP_FIELD(hp_rank_row, object_numbers, HP_U64),
    HP_FIELD(hp_rank_row, blocks, HP_U64),        HP_FIELD(hp_rank_row, totals, HP_U64),
    HP_FIELD(hp_rank_row, knots, HP_U64),         HP_FIELD(hp_rank_row, rank, HP_I32),
    HP_FIELD(hp_rank_row, code, HP_I32),          HP_FIELD(hp_rank_row, host, HP_U32),
    HP_FIELD(hp_rank_row, thread_count, HP_U32),  HP_FIELD(hp_rank_row, ending, HP_U32),
    HP_FIELD(hp_rank_row, mpi_phase, HP_U32),     HP_FIELD(hp_rank_row, complete, HP_U32),
    HP_FIELD(hp_rank_row, last_node, HP_U32),     HP_FIELD(hp_rank_row, cpus, HP_U32),
    HP_FIELD(hp_rank_row, rank_process, HP_U32),  HP_FIELD(hp_rank_row, main_thread, HP_U32),
    HP_FIELD(hp_rank_row, sample_rate, HP_U32),   HP_FIELD(hp_rank_row, closed, HP_U32),
    HP_FIELD(hp_rank_row, damaged, HP_U32),       {0},
};

static const struct hp_field costs[] = {
    HP_FIELD(hp_cost, node, HP_U32),
    HP_FIELD(hp_cost, self_ns, HP_I64),
    HP_FIELD(hp_cost, calls, HP_U64),
    HP_FIELD(hp_cost, sent, HP_U64),
    HP_FIELD(hp_cost, received, HP_U64),
    HP_FIELD(hp_cost, samples, HP_U64),
    {0},
};

static const struct hp_field object_costs[] = {
    HP_FIELD(hp_object_cost, object, HP_U32),
    HP_FIELD(hp_object_cost, self_ns, HP_I64),
    HP_FIELD(hp_object_cost, calls, HP_U64),
    HP_FIELD(hp_object_cost, sent, HP_U64),
    HP_FIELD(hp_object_cost, received, HP_U64),
    HP_FIELD(hp_object_cost, collectives, HP_U64),
    {0},
};

static const struct hp_field sizes[] = {
    HP_FIELD(hp_size_bin, function, HP_U32),
    HP_FIELD(hp_size_bin, bin, HP_U32),
    HP_FIELD(hp_size_bin, count, HP_U64),
    {0},
};

static const struct hp_field unfinished[] = {
    HP_FIELD(hp_unfinished_row, begin, HP_U64),
    HP_FIELD(hp_unfinished_row, begin_ns, HP_I64),
    HP_FIELD(hp_unfinished_row, duration_ns, HP_I64),
    HP_FIELD(hp_unfinished_row, ordinal, HP_U64),
    HP_FIELD(hp_unfinished_row, absent, HP_U64),
    HP_FIELD(hp_unfinished_row, thread, HP_U32),
    HP_FIELD(hp_unfinished_row, path, HP_U32),
    HP_FIELD(hp_unfinished_row, node, HP_U32),
    HP_FIELD(hp_unfinished_row, object, HP_U32),
    HP_FIELD(hp_unfinished_row, peer, HP_I32),
    HP_FIELD(hp_unfinished_row, tag, HP_I32),
    HP_FIELD(hp_unfinished_row, op, HP_U32),
    {0},
};

static const struct hp_field hosts[] = {
    HP_FIELD(hp_host_row, offset_ns, HP_I64), HP_FIELD(hp_host_row, error_ns, HP_I64),
    HP_FIELD(hp_host_row, drift_ppm, HP_F64), HP_FIELD(hp_host_row, drift_error_ppm, HP_F64),
    HP_FIELD(hp_host_row, knots, HP_U64),     HP_FIELD(hp_host_row, name, HP_U32),
    HP_FIELD(hp_host_row, method, HP_U32),    {0},
};

static const struct hp_field accesses[] = {
    HP_FIELD(hp_access, origin, HP_I32),   HP_FIELD(hp_access, target, HP_I32),
    HP_FIELD(hp_access, calls, HP_U64),    HP_FIELD(hp_access, sent, HP_U64),
    HP_FIELD(hp_access, received, HP_U64), {0},
};

static const struct hp_field pairs[] = {
    HP_FIELD(hp_pair, src, HP_I32),      HP_FIELD(hp_pair, dst, HP_I32),
    HP_FIELD(hp_pair, messages, HP_U64), HP_FIELD(hp_pair, bytes, HP_U64),
    HP_FIELD(hp_pair, matched, HP_U64),  HP_FIELD(hp_pair, unmatched, HP_U64),
    HP_FIELD(hp_pair, reversed, HP_U64), {0},
};

static const struct hp_field objects[] = {
    HP_FIELD(hp_run_object_row, id, HP_U64),
    HP_FIELD(hp_run_object_row, members, HP_U64),
    HP_FIELD(hp_run_object_row, kind, HP_U32),
    HP_FIELD(hp_run_object_row, size, HP_U32),
    HP_FIELD(hp_run_object_row, name, HP_U32),
    HP_FIELD(hp_run_object_row, creator, HP_U32),
    {0},
};

static const struct hp_field knots[] = {
    HP_FIELD(hp_breakpoint, x, HP_I64),
    HP_FIELD(hp_breakpoint, y, HP_I64),
    {0},
};

static const struct hp_field threads[] = {
    HP_FIELD(hp_run_thread_row, begin, HP_U64),
    HP_FIELD(hp_run_thread_row, process, HP_U32),
    HP_FIELD(hp_run_thread_row, pid, HP_I32),
    HP_FIELD(hp_run_thread_row, tid, HP_I32),
    {0},
};

static const struct hp_field paths[] = {
    HP_FIELD(hp_run_path_row, node, HP_U32),
    HP_FIELD(hp_run_path_row, counted, HP_U32),
    {0},
};

static const struct hp_field object_numbers[] = {
    HP_FIELD(hp_object_number_row, number, HP_U32),
    HP_FIELD(hp_object_number_row, object, HP_U32),
    {0},
};

#define TABLE(name, row, fields, for_events)                                                       \
    {                                                                                              \
        {#name, sizeof(row), fields}, offsetof(struct hp_run, name), for_events, false             \
    }

#define ACTIVITY(name, row, for_events)                                                            \
    {                                                                                              \
        {#name, sizeof(struct row), hp_##name##_fields}, offsetof(struct hp_run, activity.name),   \
            for_events, true                                                                       \
    }

#define CODE_TABLE(name, row)                                                                      \
    {                                                                                              \
        {#name, sizeof(struct row), hp_##name##_fields}, offsetof(struct hp_run, code.name),       \
            false, true                                                                            \
    }

#define COUNTING(name, row)                                                                        \
    {                                                                                              \
        {#name, sizeof(struct row), hp_##name##_fields}, offsetof(struct hp_run, counting.name),   \
            false, true                                                                            \
    }

#define WAIT_TABLE(name, member, row, fields)                                                      \
    {                                                                                              \
        {name, sizeof(row), fields}, offsetof(struct hp_run, waiting.member), false, true          \
    }

static const struct hp_run_table own_tables[] = {
    TABLE(strings, char, NULL, false),
    TABLE(summary, struct hp_summary_row, summary, false),
    TABLE(notes, struct hp_note_row, notes, false),
    {{"overheads", sizeof(struct hp_overhead_row), hp_overhead_fields},
     offsetof(struct hp_run, overheads),
     false,
     true},
    {{"builds", sizeof(struct hp_build_row), builds}, offsetof(struct hp_run, builds), false, true},
    {{"options", sizeof(struct hp_note_row), notes}, offsetof(struct hp_run, options), false, true},
    WAIT_TABLE("wait_scope", scope, struct hp_wait_scope_row, hp_wait_scope_fields),
    WAIT_TABLE("wait_states", waits, struct hp_wait_row, hp_wait_fields),
    WAIT_TABLE("wait_causes", causes, struct hp_cause_row, hp_cause_fields),
    WAIT_TABLE("wait_path", critical, struct hp_critical_row, hp_critical_fields),
    WAIT_TABLE("wait_replays", replays, struct hp_replay_row, hp_replay_fields),
    WAIT_TABLE("wait_periods", periods, struct hp_period_row, hp_period_fields),
    WAIT_TABLE("wait_longest", longest, struct hp_long_wait_row, hp_long_wait_fields),
    WAIT_TABLE("wait_route", route, struct hp_route_row, hp_route_fields),
    TABLE(functions, struct hp_function_row, functions, false),
    CODE_TABLE(definitions, hp_definition_row),
    CODE_TABLE(call_counts, hp_call_count_row),
    TABLE(nodes, struct hp_node_row, nodes, false),
    TABLE(ranks, struct hp_rank_row, ranks, false),
    {{"pauses", sizeof(struct hp_pause_row), pauses}, offsetof(struct hp_run, pauses), false, true},
    TABLE(costs, struct hp_cost, costs, false),
    TABLE(object_costs, struct hp_object_cost, object_costs, false),
    TABLE(sizes, struct hp_size_bin, sizes, false),
    TABLE(open_calls, struct hp_unfinished_row, unfinished, false),
    TABLE(pending, struct hp_unfinished_row, unfinished, false),
    TABLE(hosts, struct hp_host_row, hosts, false),
    TABLE(pairs, struct hp_pair, pairs, false),
    TABLE(accesses, struct hp_access, accesses, false),
    TABLE(objects, struct hp_run_object_row, objects, false),
    TABLE(members, struct hp_member_row, hp_member_fields, false),
    TABLE(knots, struct hp_breakpoint, knots, true),
    TABLE(threads, struct hp_run_thread_row, threads, true),
    TABLE(paths, struct hp_run_path_row, paths, true),
    TABLE(object_numbers, struct hp_object_number_row, object_numbers, true),
    TABLE(blocks, struct hp_block_row, hp_block_fields, true),
    TABLE(totals, struct hp_total_row, hp_total_fields, true),
    {{"outlines", sizeof(struct hp_summary_bin), hp_summary_bin_fields},
     offsetof(struct hp_run, outlines),
     true,
     true},
    COUNTING(counters, hp_counter_row),
    COUNTING(counter_states, hp_counter_state_row),
    COUNTING(counter_costs, hp_counter_cost_row),
    COUNTING(counter_regions, hp_counter_region_row),
    COUNTING(counter_bins, hp_counter_bin_row),
    ACTIVITY(devices, hp_run_device_row, false),
    ACTIVITY(gpu_chunks, hp_gpu_chunk_row, true),
    ACTIVITY(thread_names, hp_thread_name_row, false),
    ACTIVITY(gpus, hp_gpu_use_row, false),
    ACTIVITY(gpu_work, hp_work_row, false),
    ACTIVITY(timings, hp_timing_row, false),
    ACTIVITY(gpu_memory, hp_memory_row, false),
    ACTIVITY(gpu_idle, hp_idle_row, false),
    ACTIVITY(lanes, hp_lane_row, false),
};

const size_t hp_run_table_count = HP_COUNT_OF(own_tables) + HP_SIDE_COUNT;

struct hp_run_table hp_run_table_at(size_t number)
{
    if (number < HP_COUNT_OF(own_tables))
        return own_tables[number];
    size_t id = number - HP_COUNT_OF(own_tables);
    return (struct hp_run_table){.schema = hp_side_tables[id]->schema,
                                 .offset = offsetof(struct hp_run, side) +
                                           id * sizeof(struct hp_side_list),
                                 .optional = true};
}

struct hp_rows hp_run_get_rows(const struct hp_run *run, const struct hp_run_table *table)
{
    struct hp_rows rows;
    memcpy(&rows, (const char *)run + table->offset, sizeof rows);
    return rows;
}

void hp_run_set_rows(struct hp_run *run, const struct hp_run_table *table, struct hp_rows rows)
{
    memcpy((char *)run + table->offset, &rows, sizeof rows);
}

void hp_run_deinit(struct hp_run *run)
{
    for (size_t i = 0; i < hp_run_table_count; i++) {
        struct hp_run_table table = hp_run_table_at(i);
        free(hp_run_get_rows(run, &table).items);
    }
    hp_map_deinit(&run->string_index);
    *run = (struct hp_run){0};
}
