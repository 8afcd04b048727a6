#include "analysis/viewer/server/run_list.h"

#include "analysis/viewer/server/subprocess.h"
#include "merge/run/tables.h"

#include "merge/run/output.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_OPEN_TIMELINES = 3
};

static bool has_entry(const char *folder, const char *name, mode_t type)
{
    struct stat status;
    char *path = hp_format("%s/%s", folder, name);
    bool found = stat(path, &status) == 0 && (status.st_mode & S_IFMT) == type;
    free(path);
    return found;
}

static bool is_run(const char *folder)
{
    return has_entry(folder, "ranks", S_IFDIR) || has_entry(folder, HP_MERGED_NAME, S_IFREG);
}

/* Returns how many it found. */
static size_t add_runs_in(struct hp_run_list *list, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, versionsort);
    size_t before = list->runs.count, length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = strcmp(folder, ".") == 0 ? hp_strdup(name)
                                              : hp_format("%.*s/%s", (int)length, folder, name);
        if (*name != '.' && is_run(path))
            *HP_PUSH(list->runs) = (struct hp_served_run){.name = path};
        else
            free(path);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return list->runs.count - before;
}

int hp_run_list_init(struct hp_run_list *list, const struct hp_merge_request *request,
                     char *const *names, size_t count, struct hp_error *err)
{
    *list = (struct hp_run_list){.request = *request, .scratch = hp_temporary_folder()};
    if (!count && (is_run(".") || !add_runs_in(list, ".")))
        *HP_PUSH(list->runs) = (struct hp_served_run){0};
    for (size_t i = 0; i < count; i++) {
        if (!is_run(names[i]) && add_runs_in(list, names[i]))
            continue;
        struct hp_served_run *run = HP_PUSH(list->runs);
        *run = (struct hp_served_run){.name = hp_strdup(names[i])};
        /* It is a merged file, or a mistake that is best reported now. */
        if (!is_run(names[i]) && !hp_run_list_merged(list, run, err))
            return -1;
    }
    if (list->runs.count > 1 && request->output)
        return hp_fail(err, "several runs cannot share one --output; merge each with 'hprof-merge "
                            "-o' and name the merged files");
    if (list->runs.count == 1 && !hp_run_list_timeline(list, list->runs.items, err))
        return -1;
    return 0;
}

static void close_run(struct hp_served_run *run)
{
    if (run->indexer)
        hp_subprocess_stop(run->indexer);
    hp_timeline_close(run->timeline);
    *run = (struct hp_served_run){.name = run->name, .merged = run->merged};
}

void hp_run_list_deinit(struct hp_run_list *list)
{
    for (size_t i = 0; i < list->runs.count; i++) {
        close_run(&list->runs.items[i]);
        free(list->runs.items[i].name);
        free(list->runs.items[i].merged);
    }
    free(list->runs.items);
}

const char *hp_run_list_merged(struct hp_run_list *list, struct hp_served_run *run,
                               struct hp_error *err)
{
    struct hp_merge_request request = list->request;
    request.run = run->name;
    if (!run->merged)
        run->merged = hp_merge_ensure(&request, err);
    return run->merged;
}

static void note_missing_tracks(struct hp_served_run *run, const char *cause)
{
    char *note = hp_format("Regions, GPU work and counters are missing: %s.", cause);
    hp_track_index_note(&run->timeline->index, note);
    free(note);
}

static void start_indexer(struct hp_served_run *run)
{
    pid_t indexer = hp_subprocess_start();
    if (indexer == 0) {
        struct hp_error err;
        bool saved = hp_timeline_index_tracks(run->timeline, &err) == 0 &&
                     hp_track_index_save(&run->timeline->index, &err) == 0;
        _exit(saved ? 0 : HP_EXIT_FAILURE);
    }
    if (indexer > 0)
        run->indexer = indexer;
    else
        note_missing_tracks(run, "no process can be started to read them");
}

static void close_least_recently_used(struct hp_run_list *list)
{
    struct hp_served_run *oldest = NULL;
    size_t open = 0;
    for (size_t i = 0; i < list->runs.count; i++) {
        struct hp_served_run *run = &list->runs.items[i];
        open += run->timeline != NULL;
        if (run->timeline && (!oldest || run->used_at < oldest->used_at))
            oldest = run;
    }
    if (oldest && open >= MAX_OPEN_TIMELINES)
        close_run(oldest);
}

struct hp_timeline *hp_run_list_timeline(struct hp_run_list *list, struct hp_served_run *run,
                                         struct hp_error *err)
{
    run->used_at = ++list->use_count;
    if (run->timeline || !hp_run_list_merged(list, run, err))
        return run->timeline;
    close_least_recently_used(list);
    run->timeline = hp_timeline_open(run->merged, list->scratch, err);
    if (run->timeline)
        start_indexer(run);
    return run->timeline;
}

bool hp_run_list_reap(struct hp_run_list *list, pid_t subprocess, int status)
{
    for (size_t i = 0; i < list->runs.count; i++) {
        struct hp_served_run *run = &list->runs.items[i];
        struct hp_error err;
        if (run->indexer != subprocess)
            continue;
        run->indexer = 0;
        if (!WIFEXITED(status))
            note_missing_tracks(run, "the process that read them was killed");
        else if (WEXITSTATUS(status) != 0 || hp_track_index_load(&run->timeline->index, &err) < 0)
            note_missing_tracks(run, "a temporary file failed; set TMPDIR to a folder with room");
        return true;
    }
    return false;
}

static void write_summary(const char *merged, struct hp_json *json)
{
    struct hp_error err;
    struct hp_merged_file *file = hp_merged_file_open(merged, NULL, &err);
    struct hp_run run = {0};
    if (file && hp_merged_file_read(file, HP_READ_SUMMARY, &run, &err) == 0) {
        const struct hp_summary_row *summary = run.summary.items;
        hp_json_text(json, "command", hp_run_text(&run, summary->command));
        hp_json_text(json, "label", hp_run_text(&run, summary->label));
        hp_json_text(json, "started", hp_run_text(&run, summary->started));
        hp_json_integer(json, "ranks", summary->world_size);
        hp_json_boolean(json, "complete", summary->complete);
    }
    hp_run_deinit(&run);
    hp_merged_file_close(file);
}

void hp_run_list_write(const struct hp_run_list *list, struct hp_json *json)
{
    hp_json_array(json, NULL);
    for (size_t i = 0; i < list->runs.count; i++) {
        const struct hp_served_run *run = &list->runs.items[i];
        char *merged =
            run->merged ? hp_strdup(run->merged) : hp_format("%s/%s", run->name, HP_MERGED_NAME);
        hp_json_object(json, NULL);
        hp_json_text(json, "name", run->name ? run->name : merged);
        write_summary(merged, json);
        hp_json_end_object(json);
        free(merged);
    }
    hp_json_end_array(json);
}
