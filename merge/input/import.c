#include "merge/input/import.h"

#include "merge/input/readers.h"
#include "merge/input/staged_rank.h"
#include "merge/parallel/pool.h"
#include "merge/run/output.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_GROUP_NOTES = 100,
    MAX_SKIP_NOTES = 100
};

/* Decides which files belong to the run, and counts the others. */
struct file_filter {
    struct hp_import *import;
    const char *launch;
    char *first_launch;    /* that of the first file, used if the folder names none */
    struct hp_error first; /* the first skipped file, with the reason */
    size_t skipped;
};

static void skip(struct file_filter *filter, const struct hp_input *input, const char *reason)
{
    if (filter->skipped++ < MAX_SKIP_NOTES)
        hp_run_note(filter->import->run, "Skipped %s: %s.", input->name, reason);
    if (!*filter->first.text)
        hp_fail(&filter->first, "%s: %s", input->name, reason);
}

/* Why the file does not belong in this run, or NULL. */
static const char *reason_to_skip(struct file_filter *filter, const struct hp_rank_file *file)
{
    const char *launch = hp_rank_file_metadata(file, "launch");
    const char *clock = hp_rank_file_metadata(file, "clock");
    if (strcmp(clock, "tsc") != 0 && strcmp(clock, "monotonic") != 0)
        return "it is cut short or damaged";
    if (!filter->launch)
        filter->launch = filter->first_launch = hp_strdup(launch);
    if (strcmp(launch, filter->launch) != 0)
        return "it is from another launch";
    if (hp_map_find(&filter->import->ranks, (uint64_t)file->state.rank))
        return "another file holds the same rank";
    return NULL;
}

/* Imports or skips the file. */
static void import_file(struct file_filter *filter, const struct hp_input *input,
                        const struct hp_staged_rank *rank)
{
    const char *reason = rank->open_error ? rank->open_error : reason_to_skip(filter, &rank->file);
    if (reason) {
        skip(filter, input, reason);
        return;
    }
    hp_map_at(&filter->import->ranks, (uint64_t)rank->file.state.rank);
    hp_import_rank(filter->import, &rank->file);
    struct hp_run *run = filter->import->run;
    struct hp_rank_row *row = &run->ranks.items[run->ranks.count - 1];
    if (row->ending == HP_ENDING_UNKNOWN)
        row->code = input->staged.is_live ? HP_CODE_RUNNING : 0;
}

static int import_files(struct file_filter *filter, const struct hp_location *location,
                        struct hp_progress *progress, struct hp_error *err)
{
    struct hp_staging_file *staging = filter->import->staging;
    struct hp_staged_rank rank = {0};
    int status = 0;
    for (size_t i = 0; status == 0 && i < location->inputs.count; i++) {
        const struct hp_input *input = &location->inputs.items[i];
        hp_progress_show(progress, "collecting the ranks' tables", (double)i,
                         (double)location->inputs.count);
        errno = 0;
        if (hp_staged_rank_load(&rank, input, staging))
            import_file(filter, input, &rank);
        else
            status = -1;
    }
    if (status < 0 && hp_spill_file_check(&staging->spill, err) == 0)
        hp_merge_output_fail(staging->spill.folder, errno ? errno : EIO, err);
    free(rank.bytes.items);
    if (filter->skipped > MAX_SKIP_NOTES)
        hp_run_note(filter->import->run, "Skipped %zu more files.",
                    filter->skipped - MAX_SKIP_NOTES);
    return status;
}

static int by_rank(const void *left, const void *right)
{
    return HP_COMPARE(((const struct hp_rank_row *)left)->rank,
                      ((const struct hp_rank_row *)right)->rank);
}

/* Sorts the ranks, and numbers the hosts by their lowest rank. */
static void sort_ranks_and_hosts(struct hp_import *import)
{
    struct hp_run *run = import->run;
    size_t count = run->hosts.count;
    hp_sort(run->ranks.items, run->ranks.count, sizeof *run->ranks.items, by_rank);
    struct hp_host_row *hosts = hp_alloc(count, sizeof *hosts);
    struct hp_host_readings *readings = hp_alloc(count, sizeof *readings);
    uint32_t *new_numbers = hp_alloc(count, sizeof *new_numbers), numbered = 0; /* from 1 */
    for (size_t i = 0; i < run->ranks.count; i++) {
        uint32_t *host = &run->ranks.items[i].host;
        if (!new_numbers[*host]) {
            hosts[numbered] = run->hosts.items[*host];
            readings[numbered] = import->readings.hosts.items[*host];
            new_numbers[*host] = ++numbered;
        }
        *host = new_numbers[*host] - 1;
    }
    memcpy(run->hosts.items, hosts, count * sizeof *hosts);
    memcpy(import->readings.hosts.items, readings, count * sizeof *readings);
    free(hosts);
    free(readings);
    free(new_numbers);
}

static void add_absent(struct hp_rank_set *absent, const struct hp_rank_set *chosen, int32_t first,
                       int32_t last)
{
    if (!chosen->count)
        hp_rank_set_add(absent, first, last);
    for (size_t i = 0; i < chosen->count; i++) {
        struct hp_rank_range range = chosen->ranges[i];
        if (range.first <= last && range.last >= first)
            hp_rank_set_add(absent, HP_MAX(first, range.first), HP_MIN(last, range.last));
    }
}

static void note_absent_ranks(struct hp_import *import)
{
    struct hp_run *run = import->run;
    struct hp_rank_set absent = {0};
    int32_t next = 0;
    for (size_t i = 0; i <= run->ranks.count; i++) {
        int32_t rank =
            i < run->ranks.count ? run->ranks.items[i].rank : run->summary.items->world_size;
        if (rank > next)
            add_absent(&absent, &import->chosen, next, rank - 1);
        if (i < run->ranks.count)
            next = rank + 1;
    }
    import->lacks_ranks = absent.count;
    hp_run_note_ranks(run, &absent, "missing from this run, with no usable rank file.");
}

static void note_groups(struct hp_run *run, struct hp_text_groups *groups, const char *before,
                        const char *after)
{
    for (size_t i = 0; i < HP_MIN(groups->groups.count, MAX_GROUP_NOTES); i++) {
        char *text = hp_format("%s%s%s", before, groups->groups.items[i].text, after);
        hp_run_note_ranks(run, &groups->groups.items[i].ranks, text);
        free(text);
    }
    if (groups->groups.count > MAX_GROUP_NOTES)
        hp_run_note(run, "The rank files hold %zu more such notes.",
                    groups->groups.count - MAX_GROUP_NOTES);
}

static int make_run(struct hp_import *import, const struct hp_location *location,
                    struct hp_progress *progress, struct hp_error *err)
{
    struct file_filter filter = {.import = import, .launch = location->launch};
    int status = import_files(&filter, location, progress, err);
    if (status == 0 && !import->run->ranks.count)
        status = hp_fail(err, "no usable rank file in %s (%s); record the run again",
                         location->folder, filter.first.text);
    free(filter.first_launch);
    if (status < 0)
        return -1;
    sort_ranks_and_hosts(import);
    note_absent_ranks(import);
    if (location->may_be_mixed) {
        import->lacks_ranks = true;
        hp_run_note(import->run,
                    "This run may mix the ranks of two jobs: they started at the same time, and "
                    "their launcher does not tell them apart. Give each job a folder with -o DIR.");
    }
    note_groups(import->run, &import->notes, "", "");
    for (size_t i = 0; i < import->options.groups.count; i++)
        HP_PUSH(import->run->options)->text =
            hp_run_string(import->run, import->options.groups.items[i].text);
    if (import->options.groups.count > 1)
        note_groups(import->run, &import->options, "recorded with the options \"",
                    "\", which differ between ranks.");
    return 0;
}

int hp_import_run(struct hp_import *import, struct hp_location *location,
                  struct hp_progress *progress, struct hp_error *err)
{
    if (hp_readers_run(location, import->staging, progress, err) < 0)
        return -1;
    if (hp_allreduce_status(hp_is_root() ? make_run(import, location, progress, err) : 0, err) < 0)
        return -1;
    hp_broadcast_array(&import->staged_blocks, sizeof(struct hp_row_range));
    hp_broadcast_array(&import->staged_gpu_chunks, sizeof(struct hp_row_range));
    return 0;
}

static void free_groups(struct hp_text_groups *groups)
{
    for (size_t i = 0; i < groups->groups.count; i++) {
        free(groups->groups.items[i].text);
        hp_rank_set_deinit(&groups->groups.items[i].ranks);
    }
    free(groups->groups.items);
    hp_map_deinit(&groups->index);
}

void hp_import_deinit(struct hp_import *import)
{
    hp_stacks_deinit(&import->stacks);
    hp_readings_deinit(&import->readings);
    free(import->staged_blocks.items);
    free(import->staged_gpu_chunks.items);
    hp_map_deinit(&import->ranks);
    hp_map_deinit(&import->hosts);
    hp_map_deinit(&import->objects);
    free_groups(&import->notes);
    free_groups(&import->options);
    hp_rank_set_deinit(&import->chosen);
}

static bool fetch_block(void *context, uint64_t block, struct hp_packed_block *packed)
{
    struct hp_import *import = context;
    return hp_staging_file_read_block(import->staging, import->staged_blocks.items[block], packed);
}

static bool fetch_gpu_chunk(void *context, uint64_t chunk, struct hp_packed_block *packed)
{
    struct hp_import *import = context;
    return hp_staging_file_read_block(import->staging, import->staged_gpu_chunks.items[chunk],
                                      packed);
}

struct hp_block_source hp_import_gpu_chunks(struct hp_import *import)
{
    return (struct hp_block_source){.fetch = fetch_gpu_chunk, .context = import};
}

struct hp_block_source hp_import_blocks(struct hp_import *import)
{
    return (struct hp_block_source){.fetch = fetch_block, .context = import};
}
