#include "merge/query/profile.h"

#include <stdlib.h>

static void *allocate(struct hp_query *loaded, size_t count, size_t size)
{
    void *items = hp_alloc(count, size);
    *HP_PUSH(loaded->allocations) = items;
    return items;
}

static void present_code(struct hp_query *loaded)
{
    const struct hp_run *run = &loaded->run;
    struct hp_function *functions = allocate(loaded, run->functions.count, sizeof *functions);
    for (size_t i = 0; i < run->functions.count; i++) {
        const struct hp_function_row *row = &run->functions.items[i];
        functions[i] =
            (struct hp_function){hp_run_text(run, row->name), hp_run_text(run, row->full_name),
                                 hp_run_text(run, row->module), row->kind};
    }
    struct hp_node *nodes = allocate(loaded, run->nodes.count, sizeof *nodes);
    for (size_t i = 0; i < run->nodes.count; i++) {
        const struct hp_node_row *row = &run->nodes.items[i];
        nodes[i] =
            (struct hp_node){row->parent, row->function, hp_run_text(run, row->file), row->line};
    }
    loaded->functions = functions;
    loaded->function_count = run->functions.count;
    loaded->nodes = nodes;
    loaded->node_count = run->nodes.count;
}

static void present_hosts(struct hp_query *loaded)
{
    const struct hp_run *run = &loaded->run;
    struct hp_host *hosts = allocate(loaded, run->hosts.count, sizeof *hosts);
    for (size_t i = 0; i < run->hosts.count; i++) {
        const struct hp_host_row *row = &run->hosts.items[i];
        hosts[i] = (struct hp_host){.name = hp_run_text(run, row->name),
                                    .offset_ns = row->offset_ns,
                                    .drift_ppm = row->drift_ppm,
                                    .drift_error_ppm = row->drift_error_ppm,
                                    .error_ns = row->error_ns,
                                    .method = hp_run_text(run, row->method)};
    }
    loaded->hosts = hosts;
    loaded->host_count = run->hosts.count;
}

static void present_objects(struct hp_query *loaded)
{
    const struct hp_run *run = &loaded->run;
    struct hp_object *objects = allocate(loaded, run->objects.count, sizeof *objects);
    for (size_t i = 0; i < run->objects.count; i++) {
        const struct hp_run_object_row *row = &run->objects.items[i];
        objects[i] = (struct hp_object){.id = row->id,
                                        .kind = row->kind,
                                        .name = hp_run_text(run, row->name),
                                        .creator = hp_run_text(run, row->creator),
                                        .size = row->size,
                                        .members = run->members.items + row->members.first,
                                        .member_row_count = row->members.count};
    }
    loaded->objects = objects;
    loaded->object_count = run->objects.count;
}

static const struct hp_unfinished *
present_unfinished(struct hp_query *loaded, const struct hp_unfinished_row *rows, size_t count)
{
    struct hp_unfinished *all = allocate(loaded, count, sizeof *all);
    for (size_t i = 0; i < count; i++)
        all[i] = (struct hp_unfinished){.thread = rows[i].thread,
                                        .node = rows[i].node,
                                        .object = rows[i].object,
                                        .peer = rows[i].peer,
                                        .tag = rows[i].tag,
                                        .op = rows[i].op,
                                        .begin_ns = rows[i].begin_ns,
                                        .duration_ns = rows[i].duration_ns,
                                        .absent = loaded->run.members.items + rows[i].absent.first,
                                        .absent_row_count = rows[i].absent.count};
    return all;
}

static struct hp_rank rank_of(const struct hp_run *run, const struct hp_rank_row *row)
{
    return (struct hp_rank){
        .rank = row->rank,
        .host = row->host,
        .threads = row->thread_count,
        .begin_ns = row->begin_ns,
        .end_ns = row->end_ns,
        .wall_ns = row->wall_ns,
        .compute_ns = row->compute_ns,
        .mpi_ns = row->mpi_ns,
        .off_cpu_ns = row->off_cpu_ns,
        .paused_ns = run->pauses.count ? run->pauses.items[row - run->ranks.items].ns : HP_UNKNOWN,
        .ending = row->ending,
        .code = row->code,
        .mpi_phase = row->mpi_phase,
        .complete = row->complete,
        .has_totals = row->profile_since != 0,
        .last_node = row->last_node,
        .since_call_ns = row->since_call_ns,
        .events_lost = row->events_lost,
        .cpus = hp_run_text(run, row->cpus),
        .costs = run->costs.items + row->costs.first,
        .cost_count = row->costs.count,
        .object_costs = run->object_costs.items + row->object_costs.first,
        .object_cost_count = row->object_costs.count,
        .sizes = run->sizes.items + row->sizes.first,
        .size_count = row->sizes.count,
        .open_call_count = row->open_calls.count,
        .pending_count = row->pending.count};
}

static void present_ranks(struct hp_query *loaded)
{
    const struct hp_run *run = &loaded->run;
    struct hp_profile *profile = loaded;
    const struct hp_unfinished *open_calls =
        present_unfinished(loaded, run->open_calls.items, run->open_calls.count);
    const struct hp_unfinished *pending =
        present_unfinished(loaded, run->pending.items, run->pending.count);
    struct hp_rank *ranks = allocate(loaded, run->ranks.count, sizeof *ranks);
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *row = &run->ranks.items[i];
        struct hp_rank *rank = &ranks[profile->rank_count++];
        *rank = rank_of(run, row);
        rank->open_calls = open_calls + row->open_calls.first;
        rank->pending = pending + row->pending.first;
    }
    profile->ranks = ranks;
}

void hp_profile_present(struct hp_query *query)
{
    const struct hp_run *run = &query->run;
    const char **notes = allocate(query, run->notes.count, sizeof *notes);
    for (size_t i = 0; i < run->notes.count; i++)
        notes[i] = hp_query_note(query, i);
    query->notes = notes;
    query->note_count = run->notes.count;
    query->command = hp_query_text(query, hp_summary(query)->command);
    query->program = hp_query_text(query, hp_summary(query)->program);
    query->launch = hp_query_text(query, hp_summary(query)->launch);
    query->label = hp_query_text(query, hp_summary(query)->label);
    query->started = hp_query_text(query, hp_summary(query)->started);
    query->mpi_library = hp_query_text(query, hp_summary(query)->mpi_library);
    query->sample_rate = hp_summary(query)->sample_rate;
    query->world_size = hp_summary(query)->world_size;
    query->complete = hp_summary(query)->complete;
    query->collectives_matched = hp_summary(query)->collectives_matched;
    query->collectives_unmatched = hp_summary(query)->collectives_unmatched;
    query->waiting = run->waiting;
    query->code = run->code;
    query->activity = run->activity;
    query->counting = run->counting;
    query->side = run->side;
    query->strings = run->strings.items;
    query->pairs = run->pairs.items;
    query->pair_count = run->pairs.count;
    query->accesses = run->accesses.items;
    query->access_count = run->accesses.count;
    query->rank_count = 0;
    present_code(query);
    present_hosts(query);
    present_objects(query);
    present_ranks(query);
}

void hp_profile_release(struct hp_query *query)
{
    for (size_t i = 0; i < query->allocations.count; i++)
        free(query->allocations.items[i]);
    free(query->allocations.items);
}
