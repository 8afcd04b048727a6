/* Adds one rank file to the run. Nothing in it is trusted: checksums may be absent, and do not make
 * rows valid. */
#include "merge/input/import.h"

#include "merge/input/collector_tables.h"
#include "merge/input/gpu_tables.h"
#include "merge/input/overhead.h"
#include "merge/run/tables.h"

#include <stdlib.h>
#include <string.h>

struct rank_import {
    struct hp_import *import;
    struct hp_run *run;
    const struct hp_rank_file *file;
    const uint64_t *counts; /* of the file's tables */
    struct hp_rank_row rank;
};

static uint64_t hash_of(const char *text)
{
    return hp_hash_bytes(text, strlen(text));
}

static uint32_t import_string(const struct rank_import *in, uint64_t offset)
{
    return hp_run_string(in->run, hp_rank_file_string(in->file, offset));
}

static uint32_t import_value_of(const struct rank_import *in, const char *key)
{
    return hp_run_string(in->run, hp_rank_file_metadata(in->file, key));
}

static void add_to_group(struct hp_text_groups *groups, const char *text, int32_t rank)
{
    uint64_t *known = hp_map_at(&groups->index, hash_of(text));
    if (!*known) {
        *HP_PUSH(groups->groups) = (struct hp_text_group){.text = hp_strdup(text)};
        *known = groups->groups.count;
    }
    hp_rank_set_add(&groups->groups.items[*known - 1].ranks, rank, rank);
}

/* For the whole run, each value comes from the first file that has it. */
static void import_metadata(struct rank_import *in)
{
    struct hp_summary_row *summary = in->run->summary.items;
    const struct {
        const char *key;
        uint32_t *string;
    } wanted[] = {{"command", &summary->command}, {"program", &summary->program},
                  {"launch", &summary->launch},   {"label", &summary->label},
                  {"started", &summary->started}, {"mpi_library", &summary->mpi_library}};
    for (size_t i = 0; i < HP_COUNT_OF(wanted); i++)
        if (!*wanted[i].string)
            *wanted[i].string = import_value_of(in, wanted[i].key);
    in->rank.cpus = import_value_of(in, "cpus");
    unsigned long rate = strtoul(hp_rank_file_metadata(in->file, "sample_rate"), NULL, 10);
    in->rank.sample_rate = (uint32_t)HP_MIN(rate, UINT32_MAX);
    summary->sample_rate = HP_MAX(summary->sample_rate, in->rank.sample_rate);
    summary->world_size =
        HP_MAX(summary->world_size, HP_MAX(in->file->state.size, in->rank.rank + 1));

    struct hp_error ignored;
    if (!in->import->chosen.count)
        hp_parse_rank_set(hp_rank_file_metadata(in->file, "ranks"), &in->import->chosen, &ignored);
    add_to_group(&in->import->options, hp_rank_file_metadata(in->file, "options"), in->rank.rank);
    const struct hp_metadata_row *metadata = in->file->tables[HP_TABLE_METADATA];
    for (size_t i = 0; i < in->counts[HP_TABLE_METADATA]; i++)
        if (strcmp(hp_rank_file_string(in->file, metadata[i].key), "note") == 0)
            add_to_group(&in->import->notes, hp_rank_file_string(in->file, metadata[i].value),
                         in->rank.rank);
}

static void import_ping_pongs(struct rank_import *in)
{
    const struct hp_sync_row *rows = in->file->tables[HP_TABLE_SYNCS];
    uint64_t peer_name = 0;
    for (size_t i = 0; i < in->counts[HP_TABLE_SYNCS]; i++) {
        if (!i || rows[i].peer != rows[i - 1].peer) {
            char *key = hp_format("sync_peer %d", rows[i].peer);
            peer_name = hash_of(hp_rank_file_metadata(in->file, key));
            free(key);
        }
        hp_readings_add_ping_pong(
            &in->import->readings,
            (struct hp_ping_pong){.row = rows[i], .rank = in->rank.rank, .peer_name = peer_name});
    }
}

static void import_clocks(struct rank_import *in)
{
    char *name = hp_format("%s %s", hp_rank_file_metadata(in->file, "host"),
                           hp_rank_file_metadata(in->file, "boot_id"));
    uint64_t key = hash_of(name);
    free(name);
    uint64_t *known = hp_map_at(&in->import->hosts, key);
    if (!*known) {
        struct hp_host_row host = {.name = import_value_of(in, "host")};
        *HP_PUSH(in->run->hosts) = host;
        *known = in->run->hosts.count;
    }
    in->rank.host = (uint32_t)(*known - 1);
    bool cycles = strcmp(hp_rank_file_metadata(in->file, "clock"), "tsc") == 0;
    in->rank.breakpoints.count = cycles; /* a mark for hp_readings_fit_ticks */
    hp_readings_add_clocks(&in->import->readings, in->rank.host, cycles,
                           in->file->tables[HP_TABLE_CLOCKS], in->counts[HP_TABLE_CLOCKS]);
    struct hp_host_readings *readings = &in->import->readings.hosts.items[in->rank.host];
    readings->name = key;
    if (!readings->sync_problem)
        readings->sync_problem = import_value_of(in, "sync_problem");
    import_ping_pongs(in);
}

/* A thread cannot have begun long before the recorder did, or after its last snapshot. */
static bool is_possible_start(const struct rank_import *in, uint64_t ticks)
{
    const uint64_t margin = (uint64_t)1 << 36; /* tens of seconds in either unit */
    const struct hp_clock_row *first = in->file->tables[HP_TABLE_CLOCKS];
    return ticks <= HP_MIN(in->rank.state_ticks + margin, (uint64_t)HP_TIME_LIMIT) &&
           ticks + margin >= HP_MIN(first->ticks, in->rank.state_ticks);
}

static void import_threads(struct rank_import *in)
{
    const struct hp_thread_row *threads = in->file->tables[HP_TABLE_THREADS];
    const struct hp_process_row *processes = in->file->tables[HP_TABLE_PROCESSES];
    in->rank.threads = (struct hp_row_range){in->run->threads.count, in->counts[HP_TABLE_THREADS]};
    for (size_t i = 0; i < in->rank.threads.count; i++) {
        bool known = threads[i].process < in->counts[HP_TABLE_PROCESSES];
        bool possible = is_possible_start(in, threads[i].begin);
        in->rank.damaged |= !known || !possible;
        *HP_PUSH(in->run->threads) =
            (struct hp_run_thread_row){.begin = possible ? threads[i].begin : in->rank.state_ticks,
                                       .process = threads[i].process,
                                       .pid = known ? processes[threads[i].process].pid : -1,
                                       .tid = threads[i].tid};
    }
}

static uint32_t *import_modules(struct rank_import *in)
{
    const struct hp_module_row *rows = in->file->tables[HP_TABLE_MODULES];
    uint32_t *numbers = hp_alloc(in->counts[HP_TABLE_MODULES], sizeof *numbers);
    for (size_t i = 0; i < in->counts[HP_TABLE_MODULES]; i++) {
        struct hp_module module = {hp_rank_file_string(in->file, rows[i].path),
                                   hp_rank_file_string(in->file, rows[i].build_id), rows[i].size,
                                   rows[i].modified_ns};
        numbers[i] = hp_stacks_add_module(&in->import->stacks, &module);
    }
    return numbers;
}

static bool path_is_valid(const struct rank_import *in, struct hp_path_row row, size_t number)
{
    if (row.kind >= HP_FRAME_KINDS || (row.parent != HP_NONE && row.parent >= number))
        return false;
    if (row.kind == HP_FRAME_CODE)
        return row.module == HP_NONE || row.module < in->counts[HP_TABLE_MODULES];
    return *hp_rank_file_string(in->file, row.address);
}

static void import_paths(struct rank_import *in)
{
    const struct hp_path_row *rows = in->file->tables[HP_TABLE_PATHS];
    struct hp_stacks *stacks = &in->import->stacks;
    uint32_t *modules = import_modules(in);
    in->rank.paths = (struct hp_row_range){in->run->paths.count, in->counts[HP_TABLE_PATHS]};
    for (size_t i = 0; i < in->rank.paths.count; i++) {
        struct hp_path_row row = rows[i];
        if (!path_is_valid(in, row, i)) {
            in->rank.damaged = true;
            row = (struct hp_path_row){hp_run_string(in->run, HP_LABEL_TRUNCATED), HP_NONE, HP_NONE,
                                       HP_FRAME_LABEL};
        } else if (row.kind != HP_FRAME_CODE) {
            row.address = import_string(in, row.address);
            row.module = HP_NONE;
        } else if (row.module != HP_NONE) {
            row.module = modules[row.module];
        } else {
            row.address = 0;
        }
        if (row.parent != HP_NONE)
            row.parent = in->run->paths.items[in->rank.paths.first + row.parent].node;
        uint32_t stack = hp_stacks_add(stacks, row.parent, row.kind, row.module, row.address);
        /* Until hp_stacks_make_nodes, a path's `node` is the number of its stack. */
        *HP_PUSH(in->run->paths) = (struct hp_run_path_row){.node = stack};
    }
    free(modules);
}

static bool object_is_valid(const struct rank_import *in, const struct hp_object_row *row)
{
    const struct hp_member_row *members = in->file->tables[HP_TABLE_MEMBERS];
    uint64_t end = (uint64_t)row->first_member + row->member_rows, count = 0;
    if (row->kind > HP_OBJECT_FILE || !row->number || end > in->counts[HP_TABLE_MEMBERS])
        return false;
    for (uint64_t i = row->first_member; i < end; i++) {
        if (!hp_member_row_is_valid(&members[i], in->run->summary.items->world_size))
            return false;
        count += (uint64_t)members[i].count;
    }
    return count == (uint64_t)row->size + row->remote_size;
}

/* Returns the object's row in the run. The last name that any member gave it holds. */
static uint32_t import_object(struct rank_import *in, const struct hp_object_row *row)
{
    const struct hp_member_row *members = in->file->tables[HP_TABLE_MEMBERS];
    uint64_t *known = hp_map_at(&in->import->objects, row->id);
    if (!*known) {
        struct hp_run_object_row object = {.id = row->id,
                                           .kind = row->kind,
                                           .size = row->size + row->remote_size,
                                           .creator = import_string(in, row->creator)};
        object.members = HP_APPEND(in->run->members, members + row->first_member, row->member_rows);
        *HP_PUSH(in->run->objects) = object;
        *known = in->run->objects.count;
    }
    uint32_t name = import_string(in, row->name);
    if (name)
        in->run->objects.items[*known - 1].name = name;
    return (uint32_t)(*known - 1);
}

static void import_objects(struct rank_import *in)
{
    const struct hp_object_row *rows = in->file->tables[HP_TABLE_OBJECTS];
    in->rank.object_numbers.first = in->run->object_numbers.count;
    for (size_t i = 0; i < in->counts[HP_TABLE_OBJECTS]; i++) {
        if (!object_is_valid(in, &rows[i])) {
            in->rank.damaged = true;
            continue;
        }
        struct hp_object_number_row row = {rows[i].number, import_object(in, &rows[i])};
        *HP_PUSH(in->run->object_numbers) = row;
        in->rank.object_numbers.count++;
    }
}

/* The events themselves stay in the staging file until they are copied to merged.h5. */
static void import_blocks(struct rank_import *in)
{
    struct hp_import *import = in->import;
    const struct hp_block_row *rows = in->file->tables[HP_TABLE_BLOCKS];
    size_t count = in->file->staged_blocks.count;
    HP_APPEND(import->staged_blocks, in->file->staged_blocks.items, count);
    in->rank.blocks = HP_APPEND(in->run->blocks, rows, count);
    for (size_t i = in->rank.blocks.first; i < in->run->blocks.count; i++) {
        struct hp_block_row *row = &in->run->blocks.items[i];
        row->signature_chunk = (uint32_t)import->signature_chunks;
        import->signature_chunks += hp_block_signature_chunks(row);
    }
    HP_APPEND(import->staged_gpu_chunks, in->file->staged_gpu_chunks.items,
              in->file->staged_gpu_chunks.count);
}

static void import_totals(struct rank_import *in)
{
    in->rank.totals.first = in->run->totals.count;
    for (size_t i = 0; i < in->file->state.total_count; i++) {
        if (hp_total_row_is_valid(&in->file->totals[i], &in->rank))
            *HP_PUSH(in->run->totals) = in->file->totals[i];
        else
            in->rank.damaged = true;
    }
    in->rank.totals.count = in->run->totals.count - in->rank.totals.first;
}

static void import_open_calls(struct rank_import *in)
{
    struct hp_map objects = {0};
    if (in->file->state.open_call_count)
        objects = hp_run_object_numbers(in->run, &in->rank);
    in->rank.open_calls.first = in->run->open_calls.count;
    for (size_t i = 0; i < in->file->state.open_call_count; i++) {
        struct hp_open_call_row call = in->file->open_calls[i];
        if (call.thread >= in->rank.threads.count || call.path >= in->rank.paths.count ||
            call.begin > (uint64_t)HP_TIME_LIMIT)
            continue;
        const uint64_t *object = hp_map_find(&objects, call.object);
        *HP_PUSH(in->run->open_calls) =
            (struct hp_unfinished_row){.begin = call.begin,
                                       .thread = call.thread,
                                       .path = call.path,
                                       .object = object ? (uint32_t)*object : HP_NONE,
                                       .peer = call.peer,
                                       .tag = call.tag};
        in->rank.open_calls.count++;
    }
    hp_map_deinit(&objects);
}

void hp_import_rank(struct hp_import *import, const struct hp_rank_file *file)
{
    const struct hp_state_row *state = &file->state;
    struct rank_import in = {
        .import = import, .run = import->run, .file = file, .counts = state->rows};
    in.rank = (struct hp_rank_row){.events_lost = state->events_lost,
                                   .state_ticks = state->ticks,
                                   .profile_since = state->profile_since,
                                   .rank = state->rank,
                                   .code = state->code,
                                   .ending = state->ending,
                                   .mpi_phase = state->mpi_phase,
                                   .rank_process = state->rank_process,
                                   .main_thread = HP_NONE,
                                   .closed = state->closed != 0,
                                   .damaged = file->damaged || file->extras_damaged};
    import_metadata(&in);
    import_clocks(&in);
    import_threads(&in);
    import_paths(&in);
    import_objects(&in);
    import_blocks(&in);
    /* After missing events, the time up to the totals or an open call would pass for computing. */
    if (!hp_rank_file_is_whole(file)) {
        in.rank.damaged = true;
    } else {
        import_totals(&in);
        import_open_calls(&in);
    }
    hp_overhead_import(import->run, file);
    hp_collector_rows_import(import->run, file);
    hp_gpu_import(import->run, file, &in.rank);
    *HP_PUSH(import->run->ranks) = in.rank;
}
