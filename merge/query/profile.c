#include "merge/query/profile.h"

#include "merge/gpu/tables.h"
#include "merge/input/collector_tables.h"
#include "merge/profile/unseen_mpi.h"
#include "merge/query/window.h"
#include "merge/run/tables.h"
#include "merge/waits/waits.h"

#include <stdlib.h>
#include <string.h>

/* The profile points into the run wherever the rows are the same. */
struct loaded {
    struct hp_profile profile;
    struct hp_run run;
    HP_ARRAY(void *) allocations;
};

static void *allocate(struct loaded *loaded, size_t count, size_t size)
{
    void *items = hp_alloc(count, size);
    *HP_PUSH(loaded->allocations) = items;
    return items;
}

void hp_profile_destroy(struct hp_profile *profile)
{
    if (!profile)
        return;
    struct loaded *loaded = (struct loaded *)profile;
    for (size_t i = 0; i < loaded->allocations.count; i++)
        free(loaded->allocations.items[i]);
    free(loaded->allocations.items);
    hp_run_deinit(&loaded->run);
    free(loaded);
}

static void present_code(struct loaded *loaded)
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
    loaded->profile.functions = functions;
    loaded->profile.function_count = run->functions.count;
    loaded->profile.nodes = nodes;
    loaded->profile.node_count = run->nodes.count;
}

static void present_builds(struct loaded *loaded)
{
    const struct hp_run *run = &loaded->run;
    struct hp_build *builds = allocate(loaded, run->builds.count, sizeof *builds);
    for (size_t i = 0; i < run->builds.count; i++)
        builds[i] = (struct hp_build){hp_run_text(run, run->builds.items[i].module),
                                      hp_run_text(run, run->builds.items[i].id)};
    loaded->profile.builds = builds;
    loaded->profile.build_count = run->builds.count;
}

/* The options begin with --trace, whose list begins with mpi if it has that. */
static bool leaves_out_mpi(const struct hp_run *run)
{
    for (size_t i = 0; i < run->options.count; i++) {
        const char *options = hp_run_text(run, run->options.items[i].text);
        if (*options && strncmp(options, "--trace mpi", strlen("--trace mpi")) != 0)
            return true;
    }
    return false;
}

static void present_hosts(struct loaded *loaded)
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
    loaded->profile.hosts = hosts;
    loaded->profile.host_count = run->hosts.count;
}

static void present_objects(struct loaded *loaded)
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
    loaded->profile.objects = objects;
    loaded->profile.object_count = run->objects.count;
}

static const struct hp_unfinished *
present_unfinished(struct loaded *loaded, const struct hp_unfinished_row *rows, size_t count)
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

static void present_ranks(struct loaded *loaded, const struct hp_selection *selection)
{
    const struct hp_run *run = &loaded->run;
    struct hp_profile *profile = &loaded->profile;
    const struct hp_unfinished *open_calls =
        present_unfinished(loaded, run->open_calls.items, run->open_calls.count);
    const struct hp_unfinished *pending =
        present_unfinished(loaded, run->pending.items, run->pending.count);
    struct hp_rank *ranks = allocate(loaded, run->ranks.count, sizeof *ranks);
    int64_t begin = HP_TIME_LIMIT, end = -HP_TIME_LIMIT;
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *row = &run->ranks.items[i];
        if (!hp_selection_has(selection, row->rank))
            continue;
        struct hp_rank *rank = &ranks[profile->rank_count++];
        *rank = rank_of(run, row);
        rank->open_calls = open_calls + row->open_calls.first;
        rank->pending = pending + row->pending.first;
        begin = HP_MIN(begin, row->begin_ns);
        end = HP_MAX(end, row->end_ns);
    }
    profile->ranks = ranks;
    profile->wall_ns = HP_MAX(end - begin, 0);
}

static void present_pairs(struct loaded *loaded, const struct hp_selection *selection)
{
    struct hp_run *run = &loaded->run;
    size_t kept = 0;
    for (size_t i = 0; i < run->pairs.count; i++) {
        struct hp_pair pair = run->pairs.items[i];
        if (hp_selection_has(selection, pair.src) || hp_selection_has(selection, pair.dst))
            run->pairs.items[kept++] = pair;
    }
    loaded->profile.pairs = run->pairs.items;
    loaded->profile.pair_count = run->pairs.count = kept;
}

static void present_activity(struct loaded *loaded, const struct hp_selection *selection)
{
    struct hp_profile *profile = &loaded->profile;
    hp_activity_select(&loaded->run.activity, selection);
    profile->activity = loaded->run.activity;
    profile->strings = loaded->run.strings.items;
    /* The time between two visits to a region is no part of it. */
    for (size_t i = 0; selection->region && i < profile->rank_count; i++)
        profile->wall_ns = HP_MAX(i ? profile->wall_ns : 0, profile->ranks[i].wall_ns);
}

static void present_accesses(struct loaded *loaded, const struct hp_selection *selection)
{
    struct hp_access *accesses = loaded->run.accesses.items;
    size_t kept = 0;
    for (size_t i = 0; i < loaded->run.accesses.count; i++)
        if (hp_selection_has(selection, accesses[i].origin))
            accesses[kept++] = accesses[i];
    loaded->profile.accesses = accesses;
    loaded->profile.access_count = kept;
}

static void present_summary(struct loaded *loaded, const char *path)
{
    const struct hp_run *run = &loaded->run;
    const struct hp_summary_row *summary = run->summary.items;
    char *own_path = hp_strdup(path);
    *HP_PUSH(loaded->allocations) = own_path;
    const char **notes = allocate(loaded, run->notes.count, sizeof *notes);
    for (size_t i = 0; i < run->notes.count; i++)
        notes[i] = hp_run_text(run, run->notes.items[i].text);
    loaded->profile = (struct hp_profile){.path = own_path,
                                          .command = hp_run_text(run, summary->command),
                                          .program = hp_run_text(run, summary->program),
                                          .launch = hp_run_text(run, summary->launch),
                                          .label = hp_run_text(run, summary->label),
                                          .started = hp_run_text(run, summary->started),
                                          .mpi_library = hp_run_text(run, summary->mpi_library),
                                          .sample_rate = summary->sample_rate,
                                          .world_size = summary->world_size,
                                          .complete = summary->complete,
                                          .collectives_matched = summary->collectives_matched,
                                          .collectives_unmatched = summary->collectives_unmatched,
                                          .notes = notes,
                                          .note_count = run->notes.count};
}

/* The note comes first, since only so many are printed. */
static void present_unseen_mpi(struct loaded *loaded)
{
    struct hp_profile *profile = &loaded->profile;
    char *note = hp_unseen_mpi_describe(profile);
    if (!note)
        return;
    *HP_PUSH(loaded->allocations) = note;
    const char **notes = allocate(loaded, profile->note_count + 1, sizeof *notes);
    notes[0] = note;
    memcpy(notes + 1, profile->notes, profile->note_count * sizeof *notes);
    profile->notes = notes;
    profile->note_count++;
    profile->has_unseen_mpi = true;
}

static int check_ranks(const struct hp_run *run, const struct hp_selection *selection,
                       struct hp_error *err)
{
    struct hp_rank_set present = {0};
    bool any = false;
    for (size_t i = 0; i < run->ranks.count && !any; i++) {
        any = hp_selection_has(selection, run->ranks.items[i].rank);
        hp_rank_set_add(&present, run->ranks.items[i].rank, run->ranks.items[i].rank);
    }
    if (!any) {
        char *list = hp_rank_set_format(&present, 8);
        hp_fail(err, "none of those ranks is in the run; choose among %s", list);
        free(list);
    }
    hp_rank_set_deinit(&present);
    return any ? 0 : -1;
}

static int read_run(struct hp_run *run, const char *path, const struct hp_selection *selection,
                    struct hp_error *err)
{
    struct hp_merged_file *store = hp_merged_file_open(path, NULL, err);
    if (!store)
        return -1;
    bool windowed = selection->from_ns > 0 || selection->to_ns < INT64_MAX || selection->region;
    int status =
        hp_merged_file_read(store, windowed ? HP_READ_EVERYTHING : HP_READ_PROFILE, run, err);
    if (status == 0)
        status = check_ranks(run, selection, err);
    if (windowed)
        hp_waits_clear(&run->waiting);
    if (status == 0 && windowed && selection->with_waits && !selection->region)
        status = hp_waits_analyse_span(run, store, selection->from_ns, selection->to_ns, NULL, err);
    if (status == 0 && windowed)
        status = hp_window_apply(run, store, selection, err);
    hp_merged_file_close(store);
    return status;
}

struct hp_profile *hp_profile_load(const char *path, const struct hp_selection *selection,
                                   struct hp_error *err)
{
    struct loaded *loaded = hp_alloc(1, sizeof *loaded);
    if (read_run(&loaded->run, path, selection, err) < 0) {
        hp_profile_destroy(&loaded->profile);
        return NULL;
    }
    present_summary(loaded, path);
    hp_waits_select(&loaded->run.waiting, &selection->ranks);
    loaded->profile.waiting = loaded->run.waiting;
    hp_counting_select(&loaded->run.counting, selection);
    loaded->profile.counting = loaded->run.counting;
    hp_side_select(&loaded->run, selection);
    loaded->profile.side = loaded->run.side;
    hp_code_select(&loaded->run.code, selection);
    loaded->profile.code = loaded->run.code;
    loaded->profile.overheads = loaded->run.overheads.items;
    loaded->profile.overhead_count = loaded->run.overheads.count;
    loaded->profile.leaves_out_mpi = leaves_out_mpi(&loaded->run);
    present_builds(loaded);
    present_code(loaded);
    present_hosts(loaded);
    present_objects(loaded);
    loaded->profile.is_of_span = selection->from_ns > 0 || selection->to_ns < INT64_MAX;
    loaded->profile.is_of_region = selection->region;
    present_ranks(loaded, selection);
    present_pairs(loaded, selection);
    present_accesses(loaded, selection);
    present_activity(loaded, selection);
    present_unseen_mpi(loaded);
    return &loaded->profile;
}
