/* Decides whether a run's merged.h5 can be used as it is, and has it made if not. */
#include "merge/input/locate.h"
#include "merge/input/rank_file.h"
#include "merge/merge.h"
#include "merge/migrate.h"
#include "merge/run/merged_file.h"
#include "merge/run/output.h"
#include "merge/run/tables.h"
#include "merge/whatif/predict.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum freshness {
    SAME_INPUTS,
    OTHER_INPUTS, /* or it is missing or damaged */
    NEWER_FORMAT,
};

/* Whether the merge had to leave out rank files, as another user's may, and all can be read now.
 * Only its notes tell, which are among the strings. */
static bool can_read_what_it_skipped(const struct hp_run *run, const struct hp_location *location)
{
    static const char note[] = ".h5: " HP_UNREADABLE_FILE;
    bool can_read = memmem(run->strings.bytes.items, run->strings.bytes.count, note, strlen(note));
    for (size_t i = 0; can_read && i < location->inputs.count; i++)
        can_read = access(location->inputs.items[i].path, R_OK) == 0;
    return can_read;
}

/* Sets the error for NEWER_FORMAT. */
static enum freshness check_freshness(const char *path, struct hp_location *location,
                                      const char *debug_path, struct hp_error *err)
{
    bool newer = false;
    struct hp_merged_file *merged = hp_merged_file_open(path, &newer, err);
    if (!merged)
        return newer ? NEWER_FORMAT : OTHER_INPUTS;
    for (size_t i = 0; i < location->inputs.count; i++)
        hp_input_refresh(&location->inputs.items[i]);
    struct hp_run run;
    enum freshness freshness = OTHER_INPUTS;
    if (hp_merged_file_read(merged, HP_READ_SUMMARY, &run, err) == 0 &&
        run.summary.items->inputs == hp_location_fingerprint(location) &&
        !can_read_what_it_skipped(&run, location)) {
        const char *used = hp_run_text(&run, run.summary.items->debug_path);
        /* Another debug path may name more functions; asking for none leaves the names alone. */
        if (!debug_path || !*debug_path || strcmp(used, debug_path) == 0)
            freshness = SAME_INPUTS;
    }
    hp_run_deinit(&run);
    hp_merged_file_close(merged);
    return freshness;
}

static int write_merged(const struct hp_merge_request *request, struct hp_location *location,
                        const char *folder, const char *path, struct hp_error *err)
{
    const char *temporary = hp_merge_output_begin(folder, path, err);
    if (!temporary)
        return -1;
    errno = 0;
    struct hp_merged_file *merged = hp_merged_file_create(temporary);
    int status = merged ? hp_merge_as_root(request, location, folder, merged, err)
                        : hp_merge_output_fail(folder, errno ? errno : EIO, err);
    if (hp_merged_file_close(merged) < 0 && status == 0)
        status = hp_merge_output_fail(folder, errno ? errno : EIO, err);
    if (status == 0 && hp_predictions_store(temporary, request->predict) < 0)
        status = hp_merge_output_fail(folder, errno ? errno : EIO, err);
    if (status == 0)
        return hp_merge_output_commit(folder, path, err);
    hp_merge_output_abandon();
    return -1;
}

/* An outdated file is migrated even where its rank files remain. To merge those again could lose
 * what only the file still has: the names of a program that has been rebuilt since, or a rank whose
 * file has been damaged. */
static int ensure_at(const struct hp_merge_request *request, struct hp_location *location,
                     const char *path, struct hp_error *err)
{
    enum freshness freshness = SAME_INPUTS;
    if (location->inputs.count)
        freshness = request->force ? OTHER_INPUTS
                                   : check_freshness(path, location, request->debug_path, err);
    if (freshness == NEWER_FORMAT)
        return -1;
    if (freshness == OTHER_INPUTS)
        return write_merged(request, location, request->output ? request->output : location->folder,
                            path, err);
    hp_merge_dismiss(); /* a migration runs in this process alone */
    return hp_migrate(path, request, err);
}

static char *ensure(const struct hp_merge_request *request, struct hp_location *location,
                    struct hp_error *err)
{
    char *path = location->inputs.count && request->output
                     ? hp_format("%s/%s", request->output, HP_MERGED_NAME)
                     : hp_strdup(location->merged);
    if (ensure_at(request, location, path, err) == 0)
        return path;
    free(path);
    return NULL;
}

char *hp_merge_ensure(const struct hp_merge_request *request, struct hp_error *err)
{
    struct hp_location location;
    char *path = NULL;
    if (hp_location_init(&location, request->run, err) == 0)
        path = ensure(request, &location, err);
    hp_location_deinit(&location);
    hp_merge_dismiss();
    return path;
}
