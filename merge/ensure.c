/* Decides whether a run's merged.h5 can be used as it is, and has it made if not. */
#include "merge/input/locate.h"
#include "merge/merge.h"
#include "merge/migrate.h"
#include "merge/run/merged_file.h"
#include "merge/run/output.h"
#include "merge/run/tables.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum freshness {
    CURRENT,
    OTHER_ANALYSIS, /* it was made from these rank files, but by another analysis version */
    OTHER_INPUTS,   /* or it is missing or damaged */
    NEWER_FORMAT,
};

/* Sets the error for NEWER_FORMAT. For OTHER_ANALYSIS, *debug_path becomes the one that the file
 * was made with, which the caller frees. */
static enum freshness check_freshness(const char *path, struct hp_location *location,
                                      const char *wanted_debug_path, char **debug_path,
                                      struct hp_error *err)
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
        run.summary.items->inputs == hp_location_fingerprint(location)) {
        const char *used = hp_run_text(&run, run.summary.items->debug_path);
        /* Another debug path may name more functions; asking for none leaves the names alone. */
        if (!wanted_debug_path || !*wanted_debug_path || strcmp(used, wanted_debug_path) == 0)
            freshness = hp_merged_file_analysis_version(merged) == HP_ANALYSIS_VERSION
                            ? CURRENT
                            : OTHER_ANALYSIS;
        if (freshness == OTHER_ANALYSIS)
            *debug_path = hp_strdup(used);
    }
    hp_run_deinit(&run);
    hp_merged_file_close(merged);
    return freshness;
}

static int write_merged(const struct hp_merge_request *request, struct hp_location *location,
                        const char *folder, const char *path, struct hp_error *err)
{
    const char *temporary = hp_merge_output_begin(folder, err);
    if (!temporary)
        return -1;
    errno = 0;
    struct hp_merged_file *merged = hp_merged_file_create(temporary);
    int status = merged ? hp_merge_as_root(request, location, folder, merged, err)
                        : hp_merge_output_fail(folder, errno ? errno : EIO, err);
    if (hp_merged_file_close(merged) < 0 && status == 0)
        status = hp_merge_output_fail(folder, errno ? errno : EIO, err);
    if (status == 0)
        return hp_merge_output_commit(folder, path, err);
    hp_merge_output_abandon();
    return -1;
}

/* A migration runs in this process alone. */
static int migrate(const struct hp_merge_request *request, const char *path, bool may_replace,
                   struct hp_error *err)
{
    hp_merge_dismiss();
    return hp_migrate(path, may_replace, request->threads, err);
}

static int ensure_from_rank_files(struct hp_merge_request request, struct hp_location *location,
                                  const char *path, struct hp_error *err)
{
    char *debug_path = NULL;
    enum freshness freshness =
        request.force ? OTHER_INPUTS
                      : check_freshness(path, location, request.debug_path, &debug_path, err);
    if (freshness == CURRENT || freshness == NEWER_FORMAT)
        return freshness == CURRENT ? 0 : -1;
    if (debug_path)
        request.debug_path = debug_path;
    const char *folder = request.output ? request.output : location->folder;
    int status = write_merged(&request, location, folder, path, err);
    /* A run that was merged once stays readable in a folder that is full or read-only. */
    if (status < 0 && freshness == OTHER_ANALYSIS)
        status = migrate(&request, path, false, err);
    free(debug_path);
    return status;
}

static char *ensure(const struct hp_merge_request *request, struct hp_location *location,
                    struct hp_error *err)
{
    bool has_rank_files = location->inputs.count > 0;
    char *path = has_rank_files && request->output
                     ? hp_format("%s/%s", request->output, HP_MERGED_NAME)
                     : hp_strdup(location->merged);
    int status = has_rank_files ? ensure_from_rank_files(*request, location, path, err)
                                : migrate(request, path, true, err);
    if (status == 0)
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
