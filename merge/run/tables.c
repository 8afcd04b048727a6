#include "merge/run/tables.h"

#include "runtime/format/collector_table.h"

#include <stdlib.h>
#include <string.h>

/* A dataset of merged.h5, the array of struct hp_run that holds it, and the fields of its rows. */
#define TABLE(dataset, array, row_fields)                                                          \
    .schema = {.name = (dataset),                                                                  \
               .row_size = sizeof *((struct hp_run *)0)->array.items,                              \
               .fields = (row_fields)},                                                            \
    .offset = offsetof(struct hp_run, array)

static const struct hp_run_table own_tables[] = {
    {TABLE("strings", strings.bytes, NULL)},
    {TABLE("summary", summary, hp_summary_row_fields)},
    {TABLE("notes", notes, hp_note_row_fields)},
    {TABLE("overheads", overheads, hp_overhead_row_fields)},
    {TABLE("builds", builds, hp_build_row_fields)},
    {TABLE("options", options, hp_note_row_fields)},
    {TABLE("functions", functions, hp_function_row_fields)},
    {TABLE("definitions", code.definitions, hp_definition_row_fields)},
    {TABLE("call_counts", code.call_counts, hp_call_count_row_fields)},
    {TABLE("nodes", nodes, hp_node_row_fields)},
    {TABLE("ranks", ranks, hp_rank_row_fields)},
    {TABLE("pauses", pauses, hp_pause_row_fields)},
    {TABLE("costs", profile, hp_profile_row_fields)},
    {TABLE("object_costs", object_profile, hp_object_profile_row_fields)},
    {TABLE("thread_cpu", thread_cpu, hp_thread_cpu_row_fields), .since_version = 3},
    {TABLE("other_processes", other_processes, hp_other_processes_row_fields), .since_version = 3},
    {TABLE("sizes", sizes, hp_size_bin_fields)},
    {TABLE("open_calls", open_calls, hp_unfinished_row_fields)},
    {TABLE("pending", pending, hp_unfinished_row_fields)},
    {TABLE("final_polls", final_polls, hp_final_polls_row_fields), .since_version = 4},
    {TABLE("hosts", hosts, hp_host_row_fields)},
    {TABLE("pairs", pairs, hp_pair_fields)},
    {TABLE("accesses", accesses, hp_access_fields)},
    {TABLE("objects", objects, hp_run_object_row_fields)},
    {TABLE("members", members, hp_member_row_fields)},
    {TABLE("wait_scope", wait_results.scope, hp_wait_scope_row_fields)},
    {TABLE("wait_states", wait_results.wait_sums, hp_wait_sum_row_fields), .for_views = true},
    {TABLE("wait_causes", wait_results.causes, hp_cause_row_fields), .for_views = true},
    {TABLE("wait_path", wait_results.critical, hp_critical_row_fields), .for_views = true},
    {TABLE("wait_replays", wait_results.replays, hp_replay_row_fields)},
    {TABLE("wait_periods", wait_results.periods, hp_period_row_fields), .for_views = true},
    {TABLE("helper_waits", wait_results.helper_waits, hp_wait_sum_row_fields), .since_version = 3},
    {TABLE("predictions", wait_results.predictions, hp_prediction_row_fields), .since_version = 3},
    {TABLE("counters", counter_tables.counters, hp_counter_row_fields)},
    {TABLE("counter_states", counter_tables.counter_states, hp_counter_state_row_fields)},
    {TABLE("counter_costs", counter_tables.counter_profile, hp_counter_profile_row_fields)},
    {TABLE("counter_regions", counter_tables.counter_regions, hp_counter_region_row_fields)},
    {TABLE("counter_bins", counter_tables.counter_bins, hp_counter_bin_row_fields)},
    {TABLE("devices", activity.devices, hp_run_device_row_fields)},
    {TABLE("thread_names", activity.thread_names, hp_thread_name_row_fields)},
    {TABLE("gpus", activity.gpus, hp_gpu_use_row_fields)},
    {TABLE("gpu_work", activity.gpu_work, hp_work_row_fields)},
    {TABLE("timings", activity.timings, hp_timing_row_fields)},
    {TABLE("gpu_memory", activity.gpu_memory, hp_memory_row_fields)},
    {TABLE("gpu_idle", activity.gpu_idle, hp_idle_row_fields)},
    {TABLE("lanes", activity.timelines, hp_state_timeline_row_fields), .for_views = true},
    {TABLE("loops", steps.loops, hp_loop_row_fields), .since_version = 3},
    {TABLE("loop_sites", steps.loop_sites, hp_loop_site_row_fields), .since_version = 3},
    {TABLE("step_summaries", steps.summaries, hp_step_summary_row_fields), .since_version = 3},
    {TABLE("slow_steps", steps.slow_steps, hp_slow_step_row_fields), .since_version = 3},
    {TABLE("knots", breakpoints, hp_breakpoint_fields), .for_events = true},
    {TABLE("threads", threads, hp_run_thread_row_fields), .for_events = true},
    {TABLE("paths", paths, hp_run_path_row_fields), .for_events = true},
    {TABLE("object_numbers", object_numbers, hp_object_number_row_fields), .for_events = true},
    {TABLE("blocks", blocks, hp_block_row_fields), .for_events = true},
    {TABLE("totals", totals, hp_total_row_fields), .for_events = true},
    {TABLE("outlines", block_summary_bins, hp_block_summary_bin_fields), .for_events = true},
    {TABLE("gpu_chunks", activity.gpu_chunks, hp_gpu_chunk_row_fields), .for_events = true},
    {TABLE("message_chunks", chunks[HP_MESSAGES], hp_chunk_row_fields), .for_events = true,
     .since_version = 2},
    {TABLE("dependency_chunks", chunks[HP_DEPENDENCIES], hp_chunk_row_fields), .for_events = true,
     .since_version = 2},
    {TABLE("wait_chunks", chunks[HP_WAIT_STATES], hp_chunk_row_fields), .for_events = true,
     .since_version = 2},
    {TABLE("critical_path_chunks", chunks[HP_CRITICAL_PATH], hp_chunk_row_fields),
     .for_events = true, .since_version = 2},
    {TABLE("coverage", coverage, hp_coverage_row_fields), .for_events = true, .since_version = 2},
    {TABLE("thread_extents", thread_extents, hp_thread_extent_row_fields), .for_events = true,
     .since_version = 2},
    {TABLE("classifier_states", classifier_states, hp_classifier_state_row_fields),
     .for_events = true, .since_version = 2},
    {TABLE("poll_evidence", poll_evidence, hp_poll_evidence_row_fields), .for_events = true,
     .since_version = 3},
    {TABLE("step_checkpoints", steps.checkpoints, hp_step_checkpoint_row_fields),
     .for_events = true, .is_optional = true},
    {TABLE("long_regions", long_regions, hp_region_row_fields), .for_events = true,
     .since_version = 2},
    {TABLE("launching_threads", launching_threads, hp_launching_thread_row_fields),
     .for_events = true, .since_version = 2},
    {TABLE("long_allocations", long_allocations, hp_allocation_row_fields), .for_events = true,
     .since_version = 2},
};

const struct hp_schema hp_indexed_schemas[HP_INDEXED_TABLES] = {
    [HP_MESSAGES] = HP_SCHEMA("messages", hp_message_row),
    [HP_DEPENDENCIES] = HP_SCHEMA("dependencies", hp_dependency_row),
    [HP_WAIT_STATES] = HP_SCHEMA("waits", hp_wait_state_row),
    [HP_CRITICAL_PATH] = HP_SCHEMA("critical_path", hp_path_segment_row),
};

const size_t hp_run_table_count = HP_COUNT_OF(own_tables) + HP_COLLECTOR_TABLE_COUNT;

struct hp_run_table hp_run_table_at(size_t number)
{
    if (number < HP_COUNT_OF(own_tables))
        return own_tables[number];
    size_t id = number - HP_COUNT_OF(own_tables);
    return (struct hp_run_table){.schema = hp_collector_tables[id]->schema,
                                 .offset = offsetof(struct hp_run, collector_rows) +
                                           id * sizeof(struct hp_rows),
                                 .of_collector = true,
                                 .is_optional = true};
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
    hp_map_deinit(&run->strings.index);
    *run = (struct hp_run){0};
}
