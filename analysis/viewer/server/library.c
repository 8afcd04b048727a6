#include "analysis/viewer/server/library.h"

#include "analysis/viewer/server/child.h"
#include "merge/run/tables.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_OPEN = 3,
    SMALL_RUN_EVENTS = 200000, /* gathered whole at once */
    INDEXER_NICENESS = 10,
};

static const enum hp_gathering stages[HP_INDEX_STAGES] = {HP_GATHER_QUICK, HP_GATHER_ALL};

static bool holds(const char *folder, const char *name, mode_t type)
{
    struct stat status;
    char *path = hp_format("%s/%s", folder, name);
    bool found = stat(path, &status) == 0 && (status.st_mode & S_IFMT) == type;
    free(path);
    return found;
}

static bool is_run(const char *folder)
{
    return holds(folder, "ranks", S_IFDIR) || holds(folder, HP_MERGED_NAME, S_IFREG);
}

/* Returns how many it found. */
static size_t add_runs_in(struct hp_library *library, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, versionsort);
    size_t before = library->runs.count, length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = strcmp(folder, ".") == 0 ? hp_strdup(name)
                                              : hp_format("%.*s/%s", (int)length, folder, name);
        if (*name != '.' && is_run(path))
            *HP_PUSH(library->runs) = (struct hp_served_run){.name = path};
        else
            free(path);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return library->runs.count - before;
}

int hp_library_init(struct hp_library *library, const struct hp_merge_request *request,
                    char *const *names, size_t count, struct hp_error *err)
{
    const char *scratch = getenv("TMPDIR");
    *library =
        (struct hp_library){.request = *request, .scratch = scratch && *scratch ? scratch : "/tmp"};
    if (!count && (is_run(".") || !add_runs_in(library, ".")))
        *HP_PUSH(library->runs) = (struct hp_served_run){0};
    for (size_t i = 0; i < count; i++) {
        if (!is_run(names[i]) && add_runs_in(library, names[i]))
            continue;
        struct hp_served_run *run = HP_PUSH(library->runs);
        *run = (struct hp_served_run){.name = hp_strdup(names[i])};
        /* A file, or a mistake that is best told now. */
        if (!is_run(names[i]) && !hp_library_merged(library, run, err))
            return -1;
    }
    if (library->runs.count > 1 && request->output)
        return hp_fail(err, "several runs cannot share one --output; merge each with 'hprof-merge "
                            "-o' and name the merged files");
    if (library->runs.count == 1 && !hp_library_scene(library, library->runs.items, err))
        return -1;
    return 0;
}

static void close_run(struct hp_served_run *run)
{
    if (run->indexer) {
        hp_child_stop(run->indexer);
        hp_shelf_deinit(&run->next);
    }
    hp_scene_close(run->scene);
    *run = (struct hp_served_run){.name = run->name, .merged = run->merged};
}

void hp_library_deinit(struct hp_library *library)
{
    for (size_t i = 0; i < library->runs.count; i++) {
        close_run(&library->runs.items[i]);
        free(library->runs.items[i].name);
        free(library->runs.items[i].merged);
    }
    free(library->runs.items);
}

const char *hp_library_merged(struct hp_library *library, struct hp_served_run *run,
                              struct hp_error *err)
{
    struct hp_merge_request request = library->request;
    request.run = run->name;
    if (!run->merged)
        run->merged = hp_merge_ensure(&request, err);
    return run->merged;
}

static void give_up_index(struct hp_served_run *run, const char *cause)
{
    char *note = hp_format("Messages, waits, regions or GPU work may be missing: %s.", cause);
    hp_shelf_note(&run->scene->shelf, note);
    free(note);
    hp_shelf_deinit(&run->next);
    run->indexer = 0;
    run->stage = HP_INDEX_STAGES;
}

static int index_in_child(struct hp_served_run *run)
{
    struct hp_error err;
    if (run->stage > 0 && nice(INDEXER_NICENESS) < 0)
        hp_say("hprof-view", "note: cannot lower the priority of indexing");
    run->scene->shelf = run->next;
    if (hp_scene_gather(run->scene, stages[run->stage], &err) == 0 &&
        hp_shelf_save(&run->scene->shelf, &err) == 0)
        return 0;
    return HP_EXIT_FAILURE;
}

static void start_indexer(const struct hp_library *library, struct hp_served_run *run)
{
    struct hp_error err;
    if (hp_shelf_init(&run->next, library->scratch, &err) < 0) {
        give_up_index(run, "no temporary file can be made; set TMPDIR to a folder with room");
        return;
    }
    run->indexer = hp_child_start();
    if (run->indexer == 0)
        _exit(index_in_child(run));
    if (run->indexer < 0)
        give_up_index(run, "no process can be started to read them");
}

static void make_room(struct hp_library *library)
{
    struct hp_served_run *oldest = NULL;
    size_t open = 0;
    for (size_t i = 0; i < library->runs.count; i++) {
        struct hp_served_run *run = &library->runs.items[i];
        open += run->scene != NULL;
        if (run->scene && (!oldest || run->used_at < oldest->used_at))
            oldest = run;
    }
    if (oldest && open >= MAX_OPEN)
        close_run(oldest);
}

struct hp_scene *hp_library_scene(struct hp_library *library, struct hp_served_run *run,
                                  struct hp_error *err)
{
    run->used_at = ++library->clock;
    if (run->scene || !hp_library_merged(library, run, err))
        return run->scene;
    make_room(library);
    run->scene = hp_scene_open(run->merged, library->scratch, library->request.threads, err);
    if (!run->scene)
        return NULL;
    run->stage = run->scene->event_count <= SMALL_RUN_EVENTS ? HP_INDEX_STAGES - 1 : 0;
    start_indexer(library, run);
    return run->scene;
}

bool hp_library_reap(struct hp_library *library, pid_t child, int status)
{
    for (size_t i = 0; i < library->runs.count; i++) {
        struct hp_served_run *run = &library->runs.items[i];
        struct hp_error err;
        if (run->indexer != child)
            continue;
        if (!WIFEXITED(status) || WEXITSTATUS(status) != 0 || hp_shelf_load(&run->next, &err) < 0) {
            give_up_index(run, WIFEXITED(status)
                                   ? "a temporary file failed; set TMPDIR to a folder with room"
                                   : "the process that read them was killed");
            return true;
        }
        hp_shelf_deinit(&run->scene->shelf);
        run->scene->shelf = run->next;
        run->indexer = 0;
        if (++run->stage < HP_INDEX_STAGES)
            start_indexer(library, run);
        return true;
    }
    return false;
}

static void write_summary(const char *merged, struct hp_json *json)
{
    struct hp_error err;
    struct hp_merged_file *store = hp_merged_file_open(merged, NULL, &err);
    struct hp_run run = {0};
    if (store && hp_merged_file_read(store, HP_READ_SUMMARY, &run, &err) == 0) {
        const struct hp_summary_row *summary = run.summary.items;
        hp_json_text(json, "command", hp_run_text(&run, summary->command));
        hp_json_text(json, "label", hp_run_text(&run, summary->label));
        hp_json_text(json, "started", hp_run_text(&run, summary->started));
        hp_json_integer(json, "ranks", summary->world_size);
        hp_json_boolean(json, "complete", summary->complete);
    }
    hp_run_deinit(&run);
    hp_merged_file_close(store);
}

void hp_library_write(const struct hp_library *library, struct hp_json *json)
{
    hp_json_array(json, NULL);
    for (size_t i = 0; i < library->runs.count; i++) {
        const struct hp_served_run *run = &library->runs.items[i];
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
