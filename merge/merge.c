/* The merge, stage by stage. docs/internals/merge.md follows one message through it.
 *
 * Under hprof-merge-mpi every process goes through every stage. Those that read events are
 * collective; the root takes the others alone, and then broadcasts the run. */
#include "merge/merge.h"

#include "merge/analyses/list.h"
#include "merge/clocks/align.h"
#include "merge/counters/counters.h"
#include "merge/input/collector_tables.h"
#include "merge/input/gpu_tables.h"
#include "merge/input/import.h"
#include "merge/input/overhead.h"
#include "merge/input/readers.h"
#include "merge/notes.h"
#include "merge/parallel/broadcast.h"
#include "merge/parallel/transport.h"
#include "merge/run/output.h"
#include "merge/run/tables.h"
#include "merge/waits/wait_states.h"

#include <errno.h>
#include <stdlib.h>

/* merged.h5. Its large datasets are copied beside the stages, as soon as each is complete. */
struct output {
    struct hp_merged_file *file; /* only the root has one */
    const struct hp_trace *trace;
    struct hp_spill_space *spill_space; /* which has the new tables */
    size_t gpu_chunks;
    struct hp_background_task copy;
    int failure; /* errno */
};

/* What the stages that read events share. A migration uses them too. */
struct pipeline {
    struct hp_scan scan;
    struct hp_operations operations;
    struct hp_join join;
    struct hp_table_builder tables[HP_INDEXED_TABLES];
    struct output *output;
};

struct merge {
    const struct hp_merge_request *request;
    struct hp_location *location;
    const char *folder; /* of the output, and of temporary files */
    struct hp_run run;
    struct hp_trace trace;
    struct hp_progress progress;
    struct hp_staging_file staging;
    struct hp_import import;
    struct output output;
    struct pipeline pipeline;
    struct hp_host_clock *clocks; /* by host */
};

/* ---- Writing -------------------------------------------------------------------------------- */

static void keep_failure(struct output *output, int status)
{
    if (status < 0 && !output->failure)
        output->failure = errno ? errno : EIO;
    errno = 0;
}

static void copy_events(void *context)
{
    struct output *output = context;
    const struct hp_trace *trace = output->trace;
    keep_failure(output, hp_merged_file_add_events(output->file, trace->run, trace->blocks));
    if (output->gpu_chunks)
        keep_failure(output,
                     hp_merged_file_add_table(output->file, &hp_gpu_schema, HP_GPU_CHUNK_ROWS,
                                              trace->gpu_chunks, output->gpu_chunks));
}

static void copy_table(struct output *output, enum hp_indexed_table_id id)
{
    const struct hp_chunk_source *source = &output->trace->indexed[id];
    keep_failure(output,
                 hp_merged_file_add_table(output->file, &hp_indexed_schemas[id], source->chunk_rows,
                                          source->chunks, output->trace->run->chunks[id].count));
}

static void copy_joined_tables(void *context)
{
    hp_spill_space_trim(((struct output *)context)->spill_space);
    for (enum hp_indexed_table_id id = 0; id < HP_JOINED_TABLES; id++)
        copy_table(context, id);
}

/* Starts `copy` in the background. A migration runs it on this thread, since it reads its events
 * through HDF5, which allows one thread at a time. */
static void start_copying(struct output *output, unsigned threads, void (*copy)(void *output))
{
    hp_background_task_wait(&output->copy);
    errno = 0;
    if (output->file && !output->failure)
        hp_background_task_start(&output->copy, output->trace->file ? 1 : threads, copy, output);
}

/* Without a `run`, the caller writes the small tables. */
static int finish_output(struct output *output, const struct hp_run *run, const char *folder,
                         struct hp_error *err)
{
    hp_background_task_wait(&output->copy);
    if (!output->file)
        return 0;
    errno = 0;
    if (!output->failure)
        copy_table(output, HP_CRITICAL_PATH);
    if (!output->failure && run)
        keep_failure(output, hp_merged_file_write(output->file, run));
    hp_merge_output_write_behind();
    return output->failure ? hp_merge_output_fail(folder, output->failure, err) : 0;
}

/* ---- Scan, join, wait states and causes ----------------------------------------------------- */

static void pipeline_init(struct pipeline *pipeline, struct hp_trace *trace, struct output *output,
                          const char *folder, unsigned threads, struct hp_progress *progress)
{
    *pipeline = (struct pipeline){
        .join = {.run = trace->run, .operations = &pipeline->operations, .progress = progress},
        .output = output};
    hp_scan_init(&pipeline->scan, trace, folder, threads, progress);
    output->spill_space = &pipeline->scan.spill_space;
    pipeline->join.workers = pipeline->scan.workers;
    pipeline->scan.is_merge = pipeline->scan.with_waits = true;
}

static void pipeline_deinit(struct pipeline *pipeline)
{
    for (size_t i = 0; i < HP_INDEXED_TABLES; i++)
        hp_table_builder_deinit(&pipeline->tables[i]);
    hp_operations_deinit(&pipeline->operations);
    hp_scan_deinit(&pipeline->scan);
}

static int scan_before_clocks(struct pipeline *pipeline, struct hp_error *err)
{
    struct hp_active_analysis operations =
        hp_operations_begin(&pipeline->operations, &pipeline->scan);
    return hp_analyses_run(&pipeline->scan, HP_ANALYSES_BEFORE_CLOCKS, &operations, err);
}

static int join_and_find_waits(struct pipeline *pipeline, struct hp_error *err)
{
    struct hp_scan *scan = &pipeline->scan;
    struct hp_table_builder *tables = pipeline->tables;
    for (enum hp_indexed_table_id id = 0; id < HP_INDEXED_TABLES; id++)
        hp_table_builder_init(&tables[id], id, scan->run, &scan->spill_space);
    struct hp_shuffle dependencies;
    hp_shuffle_init(&dependencies, &scan->spill_space, sizeof(struct hp_dependency),
                    scan->run->ranks.count);
    hp_join_locks(&pipeline->join, &dependencies);
    hp_shuffle_deinit(&pipeline->operations.lock_events);
    hp_join_collectives(&pipeline->join, &dependencies);
    hp_join_messages(&pipeline->join, &tables[HP_MESSAGES], &dependencies);
    hp_shuffle_deinit(&pipeline->operations.records);

    hp_shuffle_finish(&dependencies, HP_MOVE_TO_OWNER);
    hp_find_wait_states(&pipeline->join, &dependencies, &tables[HP_WAIT_STATES],
                        &tables[HP_DEPENDENCIES]);
    hp_shuffle_deinit(&dependencies);
    hp_begin_wait_scope(&pipeline->join);
    int status = 0;
    for (size_t id = 0; id < HP_JOINED_TABLES && status == 0; id++)
        status = hp_table_builder_finish(&tables[id], scan->trace, err);
    return status;
}

static int scan_after_clocks(struct pipeline *pipeline, struct hp_error *err)
{
    start_copying(pipeline->output, pipeline->scan.workers, copy_joined_tables);
    pipeline->scan.critical_path = &pipeline->tables[HP_CRITICAL_PATH];
    if (hp_analyses_run(&pipeline->scan, HP_ANALYSES_AFTER_CLOCKS, NULL, err) < 0)
        return -1;
    return hp_table_builder_finish(&pipeline->tables[HP_CRITICAL_PATH], pipeline->scan.trace, err);
}

/* ---- Import --------------------------------------------------------------------------------- */

static void list_builds(struct merge *merge)
{
    struct hp_run *run = &merge->run;
    for (size_t i = 0; i < merge->import.stacks.modules.count; i++) {
        const struct hp_module *module = &merge->import.stacks.modules.items[i];
        if (*module->build_id)
            *HP_PUSH(run->builds) =
                (struct hp_build_row){.module = hp_run_string(run, hp_module_name(module)),
                                      .id = hp_run_string(run, module->build_id)};
    }
}

static int import_rank_files(struct merge *merge, struct hp_error *err)
{
    if (hp_import_run(&merge->import, merge->location, &merge->progress, err) < 0)
        return -1;
    if (!hp_is_root())
        return 0;
    merge->output.gpu_chunks = merge->import.staged_gpu_chunks.count;
    start_copying(&merge->output, merge->request->threads, copy_events);
    struct hp_stacks *stacks = &merge->import.stacks;
    hp_readings_fit_ticks(&merge->import.readings, &merge->run);
    list_builds(merge);
    struct hp_image_search search = {merge->location->folder, merge->request->debug_path};
    hp_stacks_name(stacks, &merge->run, &search, &merge->progress);
    hp_stacks_make_nodes(stacks, &merge->run);
    hp_stacks_deinit(stacks);
    return 0;
}

/* ---- Clocks --------------------------------------------------------------------------------- */

static int64_t host_time_of(const struct hp_run *run, size_t rank, uint64_t ticks)
{
    return hp_clock_map_at(hp_run_clock_map(run, run->ranks.items[rank].breakpoints),
                           (int64_t)ticks);
}

static void find_host_extents(struct merge *merge)
{
    const struct hp_run *run = &merge->run;
    for (size_t i = 0; i < run->hosts.count; i++)
        merge->clocks[i] = (struct hp_host_clock){
            .begin_ns = HP_TIME_LIMIT, .end_ns = -HP_TIME_LIMIT, .init_end_ns = HP_UNKNOWN};
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_extent *extent = &merge->pipeline.scan.ranks[i].extent;
        struct hp_host_clock *host = &merge->clocks[run->ranks.items[i].host];
        host->begin_ns = HP_MIN(host->begin_ns, host_time_of(run, i, extent->begin));
        host->end_ns = HP_MAX(host->end_ns, host_time_of(run, i, extent->end));
        /* MPI_Init is recorded as a rank's first collective. */
        if (host->init_end_ns == HP_UNKNOWN && extent->first_collective_end != HP_NEVER)
            host->init_end_ns = host_time_of(run, i, extent->first_collective_end);
    }
}

/* The run's timeline begins where its first rank does. */
static void place_ranks(struct merge *merge)
{
    struct hp_run *run = &merge->run;
    const struct hp_scan_rank *scanned = merge->pipeline.scan.ranks;
    int64_t origin_ns = HP_TIME_LIMIT;
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_clock_map map = hp_host_clock_map(&merge->clocks[run->ranks.items[i].host]);
        int64_t begin_ns = hp_clock_map_at(map, host_time_of(run, i, scanned[i].extent.begin));
        origin_ns = HP_MIN(origin_ns, begin_ns);
    }
    hp_align_store(merge->clocks, run, origin_ns);
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_rank_row *rank = &run->ranks.items[i];
        const struct hp_rank_extent *extent = &scanned[i].extent;
        rank->begin_ns = HP_MAX(hp_run_time_of(run, rank, extent->begin), 0);
        rank->end_ns = HP_MAX(hp_run_time_of(run, rank, extent->end), rank->begin_ns);
        rank->since_call_ns = HP_UNKNOWN;
        if (extent->last_call_end)
            rank->since_call_ns =
                HP_MAX(rank->end_ns - hp_run_time_of(run, rank, extent->last_call_end), 0);
    }
}

/* Messages between hosts constrain their clocks. So they are matched once for that, and again when
 * their times are known: that costs less than keeping the matches in between. */
static int align_clocks(struct merge *merge, struct hp_error *err)
{
    struct hp_run *run = &merge->run;
    struct hp_clock_constraints constraints = {.threads = merge->request->threads};
    hp_shuffle_init(&constraints.records, &merge->pipeline.scan.spill_space,
                    sizeof(struct hp_clock_constraint), run->ranks.count);
    merge->clocks = hp_alloc(run->hosts.count, sizeof *merge->clocks);
    if (hp_is_root())
        find_host_extents(merge);
    hp_align_roughly(merge->clocks, run, &merge->import.readings);
    if (run->hosts.count > 1)
        hp_join_for_clocks(&merge->pipeline.join, &constraints.records);
    hp_shuffle_finish(&constraints.records, HP_KEEP_LOCAL);
    hp_progress_show(&merge->progress, "aligning clocks", 0, 2);
    hp_align_finely(merge->clocks, run, &merge->import.readings, &constraints);
    hp_progress_show(&merge->progress, "aligning clocks", 1, 2);
    hp_align_repair(merge->clocks, run, &constraints);
    int status = hp_spill_space_check(constraints.records.space, err);
    hp_shuffle_deinit(&constraints.records);
    if (status == 0 && hp_is_root()) {
        place_ranks(merge);
        hp_collector_rows_place(run);
        hp_counters_gather(run);
        hp_explain_unfinished(run);
    }
    return status;
}

/* ---- The whole merge ------------------------------------------------------------------------ */

static void summarise(struct merge *merge)
{
    struct hp_run *run = &merge->run;
    struct hp_summary_row *summary = run->summary.items;
    const char *debug_path = merge->request->debug_path;
    summary->inputs = hp_location_fingerprint(merge->location);
    /* What is said of a running job must not outlast it, even if no file changes again. */
    for (size_t i = 0; i < merge->location->inputs.count; i++)
        if (merge->location->inputs.items[i].staged.is_live)
            summary->inputs = 0;
    summary->debug_path = hp_run_string(run, debug_path ? debug_path : "");
    summary->complete = !merge->import.lacks_ranks;
    for (size_t i = 0; i < run->ranks.count; i++)
        summary->complete &= run->ranks.items[i].complete;
    hp_overhead_estimate(run);
    hp_notes_add(run, merge->pipeline.scan.ranks, merge->clocks, &merge->import.readings);
    hp_gpu_identify(run);
}

/* A block that could not be read back from the staging file must not pass for a damaged one. */
static int check_staging(struct merge *merge, struct hp_error *err)
{
    return hp_allreduce_status(hp_spill_file_check(&merge->staging.spill, err), err);
}

static int run_stages(struct merge *merge, struct hp_error *err)
{
    struct pipeline *pipeline = &merge->pipeline;
    if (import_rank_files(merge, err) < 0)
        return -1;
    hp_broadcast_run(&merge->run);
    pipeline_init(pipeline, &merge->trace, &merge->output, merge->folder, merge->request->threads,
                  &merge->progress);
    if (scan_before_clocks(pipeline, err) < 0 || check_staging(merge, err) < 0)
        return -1;
    hp_broadcast_run(&merge->run);
    if (align_clocks(merge, err) < 0)
        return -1;
    hp_broadcast_run(&merge->run);
    if (join_and_find_waits(pipeline, err) < 0)
        return -1;
    if (hp_is_root())
        summarise(merge);
    hp_broadcast_run(&merge->run);
    if (scan_after_clocks(pipeline, err) < 0 || check_staging(merge, err) < 0)
        return -1;
    return finish_output(&merge->output, &merge->run, merge->folder, err);
}

/* Only the root has a `file`. */
static int merge_run(const struct hp_merge_request *request, struct hp_location *location,
                     const char *folder, struct hp_merged_file *file, struct hp_error *err)
{
    struct merge merge = {.request = request, .location = location, .folder = folder};
    hp_run_init(&merge.run);
    if (hp_is_root())
        hp_progress_init(&merge.progress, request->command);
    merge.import = (struct hp_import){.run = &merge.run, .staging = &merge.staging};
    merge.trace = (struct hp_trace){.run = &merge.run,
                                    .blocks = hp_import_blocks(&merge.import),
                                    .gpu_chunks = hp_import_gpu_chunks(&merge.import)};
    merge.output = (struct output){.file = file, .trace = &merge.trace};
    int status = hp_staging_file_init(&merge.staging, folder,
                                      hp_readers_count(location, request->threads), err);
    if (status == 0)
        status = run_stages(&merge, err);
    hp_background_task_wait(&merge.output.copy);
    hp_progress_clear(&merge.progress);
    hp_align_destroy(merge.clocks, merge.run.hosts.count);
    pipeline_deinit(&merge.pipeline);
    hp_import_deinit(&merge.import);
    hp_staging_file_deinit(&merge.staging);
    hp_run_deinit(&merge.run);
    return status;
}

/* The file has the profile, the clocks and the other notes already. Its pairs have no cancelled
 * sends, which the join would take off once more. */
int hp_merge_stored_events(struct hp_trace *trace, const char *folder, unsigned threads,
                           struct hp_merged_file *file, bool *met_damage, struct hp_error *err)
{
    struct hp_run *run = trace->run;
    HP_ARRAY(struct hp_pair) stored = {0};
    HP_APPEND(stored, run->pairs.items, run->pairs.count);
    struct hp_progress quiet = {0};
    struct pipeline pipeline;
    struct output output = {.file = file, .trace = trace};
    pipeline_init(&pipeline, trace, &output, folder, threads, &quiet);
    int status = scan_before_clocks(&pipeline, err);
    if (status == 0) {
        hp_explain_unfinished(run);
        status = join_and_find_waits(&pipeline, err);
    }
    for (size_t i = 0; i < stored.count; i++) {
        run->pairs.items[i].messages = stored.items[i].messages;
        run->pairs.items[i].bytes = stored.items[i].bytes;
    }
    hp_note_reversed_messages(run);
    if (status == 0)
        status = scan_after_clocks(&pipeline, err);
    if (status == 0)
        status = finish_output(&output, NULL, folder, err);
    *met_damage = pipeline.scan.met_damage;
    pipeline_deinit(&pipeline);
    free(stored.items);
    return status;
}

/* ---- Several processes ---------------------------------------------------------------------- */

/* What the root tells the other processes first. */
struct command {
    bool merges; /* or else they may go */
    unsigned threads;
};

int hp_merge_as_root(const struct hp_merge_request *request, struct hp_location *location,
                     const char *folder, struct hp_merged_file *file, struct hp_error *err)
{
    struct command command = {.merges = true, .threads = request->threads};
    hp_broadcast(&command, sizeof command);
    hp_broadcast_text((char **)&folder);
    hp_location_broadcast(location);
    int status = merge_run(request, location, folder, file, err);
    hp_transport_leave();
    return status;
}

void hp_merge_serve(void)
{
    struct command command;
    hp_broadcast(&command, sizeof command);
    if (command.merges) {
        struct hp_merge_request request = {.threads = command.threads};
        struct hp_location location = {0};
        struct hp_error err; /* the root gets it too, and reports it */
        char *folder = NULL;
        hp_broadcast_text(&folder);
        hp_location_broadcast(&location);
        merge_run(&request, &location, folder, NULL, &err);
        hp_location_deinit(&location);
        free(folder);
    }
    hp_transport_leave();
}

void hp_merge_dismiss(void)
{
    struct command command = {.merges = false};
    hp_broadcast(&command, sizeof command);
    hp_transport_leave();
}
