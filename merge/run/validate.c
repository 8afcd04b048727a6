/* Checks a run that was read from a file, so that no other code has to. */
#include "merge/gpu/tables.h"
#include "merge/input/collector_tables.h"
#include "merge/profile/overhead.h"
#include "merge/run/packed_block.h"
#include "merge/run/tables.h"
#include "merge/waits/waits.h"

static bool fits(struct hp_row_range span, size_t rows)
{
    return span.first <= rows && span.count <= rows - span.first;
}

static bool is_row_or_none(uint32_t number, size_t rows)
{
    return number == HP_NONE || number < rows;
}

static bool is_string(const struct hp_run *run, uint32_t offset)
{
    return offset < run->strings.count;
}

static bool is_instant(int64_t ns)
{
    return hp_time_clamp(ns) == ns;
}

static bool is_duration(int64_t ns)
{
    return ns >= 0 && ns <= HP_TIME_LIMIT;
}

bool hp_run_summary_is_valid(const struct hp_run *run)
{
    if (run->summary.count != 1 || !run->strings.count ||
        run->strings.items[run->strings.count - 1])
        return false;
    const struct hp_summary_row *row = run->summary.items;
    const uint32_t strings[] = {row->command, row->program,     row->launch,    row->label,
                                row->started, row->mpi_library, row->debug_path};
    for (size_t i = 0; i < HP_COUNT_OF(strings); i++)
        if (!is_string(run, strings[i]))
            return false;
    return row->world_size > 0;
}

static bool are_texts(const struct hp_run *run, const struct hp_note_row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!is_string(run, rows[i].text))
            return false;
    return true;
}

static bool check_notes(const struct hp_run *run)
{
    return are_texts(run, run->notes.items, run->notes.count);
}

static bool check_options(const struct hp_run *run)
{
    return are_texts(run, run->options.items, run->options.count);
}

static bool check_builds(const struct hp_run *run)
{
    for (size_t i = 0; i < run->builds.count; i++)
        if (!is_string(run, run->builds.items[i].module) ||
            !is_string(run, run->builds.items[i].id))
            return false;
    return true;
}

static bool check_pauses(const struct hp_run *run)
{
    for (size_t i = 0; i < run->pauses.count; i++)
        if (run->pauses.items[i].ns < 0 || !is_duration(run->pauses.items[i].ns))
            return false;
    return !run->pauses.count || run->pauses.count == run->ranks.count;
}

static bool check_functions(const struct hp_run *run)
{
    for (size_t i = 0; i < run->functions.count; i++) {
        const struct hp_function_row *row = &run->functions.items[i];
        if (!is_string(run, row->name) || !is_string(run, row->full_name) ||
            !is_string(run, row->module) || row->kind >= HP_FRAME_KINDS)
            return false;
    }
    return true;
}

static bool check_nodes(const struct hp_run *run)
{
    for (size_t i = 0; i < run->nodes.count; i++) {
        const struct hp_node_row *row = &run->nodes.items[i];
        if (!is_row_or_none(row->parent, i) || row->function >= run->functions.count ||
            !is_string(run, row->file))
            return false;
    }
    return run->nodes.count > HP_NODE_UNSAMPLED;
}

static bool check_rank(const struct hp_run *run, const struct hp_rank_row *row)
{
    return row->host < run->hosts.count && row->ending <= HP_ENDING_KILLED &&
           row->mpi_phase <= HP_MPI_FINALIZED && is_string(run, row->cpus) &&
           is_row_or_none(row->last_node, run->nodes.count) && is_instant(row->begin_ns) &&
           is_instant(row->end_ns) && is_duration(row->wall_ns) && is_duration(row->compute_ns) &&
           is_duration(row->mpi_ns) && is_duration(row->off_cpu_ns) &&
           fits(row->costs, run->costs.count) && fits(row->object_costs, run->object_costs.count) &&
           fits(row->sizes, run->sizes.count) && fits(row->open_calls, run->open_calls.count) &&
           fits(row->pending, run->pending.count);
}

static bool check_ranks(const struct hp_run *run)
{
    int32_t last = -1;
    for (size_t i = 0; i < run->ranks.count; i++) {
        if (run->ranks.items[i].rank <= last || !check_rank(run, &run->ranks.items[i]))
            return false;
        last = run->ranks.items[i].rank;
    }
    return last >= 0 && last < run->summary.items->world_size;
}

static bool check_costs(const struct hp_run *run)
{
    for (size_t i = 0; i < run->costs.count; i++)
        if (run->costs.items[i].node >= run->nodes.count ||
            !is_duration(run->costs.items[i].self_ns))
            return false;
    for (size_t i = 0; i < run->object_costs.count; i++)
        if (run->object_costs.items[i].object >= run->objects.count ||
            !is_duration(run->object_costs.items[i].self_ns))
            return false;
    for (size_t i = 0; i < run->sizes.count; i++)
        if (run->sizes.items[i].function >= run->functions.count || run->sizes.items[i].bin > 64)
            return false;
    return true;
}

static bool check_unfinished_rows(const struct hp_run *run, const struct hp_unfinished_row *rows,
                                  size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (rows[i].node >= run->nodes.count ||
            !is_row_or_none(rows[i].object, run->objects.count) || rows[i].op > HP_OP_FILE ||
            !fits(rows[i].absent, run->members.count) || rows[i].begin > (uint64_t)HP_TIME_LIMIT ||
            !is_instant(rows[i].begin_ns) || !is_duration(rows[i].duration_ns))
            return false;
    return true;
}

static bool check_unfinished(const struct hp_run *run)
{
    return check_unfinished_rows(run, run->open_calls.items, run->open_calls.count) &&
           check_unfinished_rows(run, run->pending.items, run->pending.count);
}

static bool check_hosts(const struct hp_run *run)
{
    for (size_t i = 0; i < run->hosts.count; i++)
        if (!is_string(run, run->hosts.items[i].name) ||
            !is_string(run, run->hosts.items[i].method))
            return false;
    return true;
}

static bool check_pairs(const struct hp_run *run)
{
    for (size_t i = 0; i < run->pairs.count; i++) {
        const struct hp_pair *row = &run->pairs.items[i];
        if (HP_MIN(row->src, row->dst) < 0 ||
            HP_MAX(row->src, row->dst) >= run->summary.items->world_size)
            return false;
    }
    return true;
}

static bool check_objects(const struct hp_run *run)
{
    for (size_t i = 0; i < run->objects.count; i++) {
        const struct hp_run_object_row *row = &run->objects.items[i];
        if (row->kind > HP_OBJECT_FILE || !is_string(run, row->name) ||
            !is_string(run, row->creator) || !fits(row->members, run->members.count))
            return false;
    }
    for (size_t i = 0; i < run->members.count; i++)
        if (!hp_member_row_is_valid(&run->members.items[i], run->summary.items->world_size))
            return false;
    return true;
}

static bool check_curve(const struct hp_run *run, struct hp_row_range knots)
{
    return fits(knots, run->knots.count) && hp_clock_map_is_valid(hp_run_clock_map(run, knots));
}

static bool check_trace(const struct hp_run *run, const struct hp_rank_row *rank)
{
    if (!fits(rank->threads, run->threads.count) || !fits(rank->paths, run->paths.count) ||
        !fits(rank->object_numbers, run->object_numbers.count) ||
        !fits(rank->blocks, run->blocks.count) || !fits(rank->totals, run->totals.count) ||
        !check_curve(run, rank->knots) || !is_row_or_none(rank->main_thread, rank->threads.count) ||
        HP_MAX(rank->state_ticks, rank->profile_since) > (uint64_t)HP_TIME_LIMIT)
        return false;
    for (size_t i = 0; i < rank->blocks.count; i++) {
        const struct hp_block_row *row = &run->blocks.items[rank->blocks.first + i];
        if (!hp_block_row_is_valid(row) || row->thread >= rank->threads.count)
            return false;
    }
    for (size_t i = 0; i < rank->totals.count; i++)
        if (!hp_total_row_is_valid(&run->totals.items[rank->totals.first + i], rank))
            return false;
    for (size_t i = 0; i < rank->open_calls.count; i++) {
        const struct hp_unfinished_row *row = &run->open_calls.items[rank->open_calls.first + i];
        if (row->path >= rank->paths.count || row->thread >= rank->threads.count)
            return false;
    }
    return true;
}

static bool check_traces(const struct hp_run *run)
{
    for (size_t i = 0; i < run->hosts.count; i++)
        if (!check_curve(run, run->hosts.items[i].knots))
            return false;
    for (size_t i = 0; i < run->threads.count; i++)
        if (run->threads.items[i].begin > (uint64_t)HP_TIME_LIMIT)
            return false;
    for (size_t i = 0; i < run->paths.count; i++)
        if (run->paths.items[i].node >= run->nodes.count)
            return false;
    for (size_t i = 0; i < run->object_numbers.count; i++)
        if (run->object_numbers.items[i].object >= run->objects.count)
            return false;
    for (size_t i = 0; i < run->ranks.count; i++)
        if (!check_trace(run, &run->ranks.items[i]))
            return false;
    return true;
}

const char *hp_run_find_damage(const struct hp_run *run, bool with_events)
{
    static const struct {
        const char *name;
        bool (*holds)(const struct hp_run *run);
    } checks[] = {
        {"summary", hp_run_summary_is_valid},
        {"notes", check_notes},
        {"builds", check_builds},
        {"options", check_options},
        {"overheads", hp_overhead_is_valid},
        {"functions", check_functions},
        {"nodes", check_nodes},
        {"ranks", check_ranks},
        {"pauses", check_pauses},
        {"waits", hp_waits_are_valid},
        {"costs", check_costs},
        {"definitions and call counts", hp_code_is_valid},
        {"open calls", check_unfinished},
        {"GPU and timeline tables", hp_activity_is_valid},
        {"tables of counters", hp_counting_is_valid},
        {"side tables", hp_side_is_valid},
        {"hosts", check_hosts},
        {"pairs", check_pairs},
        {"objects", check_objects},
    };
    for (size_t i = 0; i < HP_COUNT_OF(checks); i++)
        if (!checks[i].holds(run))
            return checks[i].name;
    return with_events && !check_traces(run) ? "blocks" : NULL;
}

bool hp_member_row_is_valid(const struct hp_member_row *row, int32_t world_size)
{
    if (row->count <= 0)
        return false;
    if (row->first == HP_PEER_FOREIGN)
        return row->stride == 0 || row->count == 1;
    int64_t last = row->first + (int64_t)row->stride * (row->count - 1);
    return HP_MIN(row->first, last) >= 0 && HP_MAX(row->first, last) < world_size &&
           (row->stride != 0 || row->count == 1);
}

bool hp_total_row_is_valid(const struct hp_total_row *row, const struct hp_rank_row *rank)
{
    return hp_signature_is_valid(&row->signature, rank->paths.count) &&
           row->length <= (uint64_t)HP_TIME_LIMIT &&
           (row->thread < rank->threads.count || row->thread == HP_THREADS_WITH_CALLS ||
            row->thread == HP_THREADS_WITHOUT_CALLS);
}
