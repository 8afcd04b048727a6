/* The only code that knows what earlier releases wrote to merged.h5.
 *
 * A file without the attribute `analysis_version` has all of today's tables, and every block of
 * events with its clock maps and nodes. It lacks the stored messages and waits, which are computed
 * from those blocks.
 *
 * The old file is never opened for writing. It is copied byte for byte; the new datasets go into
 * the copy, as do the sums that follow from them; and the copy gets the file's name only once it is
 * whole. No dataset is removed, so the release that wrote the file can still read it. */
#include "merge/migrate.h"

#include "merge/run/merged_file.h"
#include "merge/run/output.h"
#include "merge/run/tables.h"
#include "merge/trace/trace.h"
#include "merge/whatif/predict.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

struct migration {
    const char *path;
    struct hp_merged_file *old;
    const struct hp_merge_request *request;
};

/* Leaves the cause of a failure in errno. */
static bool copy_bytes(const char *from_path, const char *to_path)
{
    int from = open(from_path, O_RDONLY | O_CLOEXEC), to = open(to_path, O_WRONLY | O_CLOEXEC);
    ssize_t sent = from >= 0 && to >= 0 ? 1 : -1;
    while (sent > 0)
        sent = sendfile(to, from, NULL, 1 << 30);
    if (from >= 0)
        close(from);
    return to >= 0 && close(to) == 0 && sent == 0;
}

static int cannot_write(const char *folder, struct hp_error *err)
{
    return hp_merge_output_fail(folder, errno ? errno : EIO, err);
}

/* The sums in the file were made from all its events. New ones would lack the damaged events. */
static int restore_stored_sums(const struct migration *migration, struct hp_run *run,
                               struct hp_error *err)
{
    struct hp_run stored;
    int status = hp_merged_file_read(migration->old, HP_READ_FOR_MIGRATION, &stored, err);
    uint32_t version = hp_merged_file_analysis_version(migration->old);
    for (size_t i = 0; status == 0 && i < hp_run_table_count; i++) {
        struct hp_run_table table = hp_run_table_at(i);
        /* Strings are only ever added, and the new tables may refer to those. */
        if (table.since_version > version || table.offset == offsetof(struct hp_run, strings))
            continue;
        struct hp_rows computed = hp_run_get_rows(run, &table);
        hp_run_set_rows(run, &table, hp_run_get_rows(&stored, &table));
        hp_run_set_rows(&stored, &table, computed);
    }
    hp_run_deinit(&stored);
    hp_run_note(run,
                "Some events in the merged file are damaged. The sums over the whole run still "
                "count them, but timelines, exports and spans of time leave them out.");
    return status;
}

static int update_copy(const struct migration *migration, struct hp_run *run, const char *folder,
                       struct hp_merged_file *copy, struct hp_error *err)
{
    struct hp_trace trace;
    bool met_damage;
    hp_trace_init(&trace, run, migration->old);
    if (hp_merge_stored_events(&trace, folder, migration->request->threads, copy, &met_damage,
                               err) < 0 ||
        (met_damage && restore_stored_sums(migration, run, err) < 0))
        return -1;
    errno = 0;
    return hp_merged_file_write(copy, run) < 0 ? cannot_write(folder, err) : 0;
}

/* `copy_path` is an empty file in `folder`. */
static int write_copy(const struct migration *migration, const char *folder, const char *copy_path,
                      struct hp_error *err)
{
    struct hp_run run;
    struct hp_merged_file *copy = NULL;
    int status = hp_merged_file_read(migration->old, HP_READ_FOR_MIGRATION, &run, err);
    errno = 0;
    if (status == 0 &&
        (!copy_bytes(migration->path, copy_path) || !(copy = hp_merged_file_update(copy_path))))
        status = cannot_write(folder, err);
    if (status == 0)
        status = update_copy(migration, &run, folder, copy, err);
    if (hp_merged_file_close(copy) < 0 && status == 0)
        status = cannot_write(folder, err);
    hp_run_deinit(&run);
    if (status == 0 && hp_predictions_store(copy_path, migration->request->predict) < 0)
        status = cannot_write(folder, err);
    return status;
}

/* The time stays too, because it decides which run is the newest. */
static bool copy_permissions_and_time(const char *path, const struct stat *old)
{
    const struct timespec times[] = {old->st_atim, old->st_mtim};
    return chown(path, (uid_t)-1, old->st_gid) == 0 && chmod(path, old->st_mode & 0777) == 0 &&
           utimensat(AT_FDCWD, path, times, 0) == 0;
}

/* Leaves alone the files of other users, and those that their owner has protected. */
static bool replace_in_place(const struct migration *migration)
{
    struct stat old;
    if (stat(migration->path, &old) < 0 || old.st_uid != geteuid() || !(old.st_mode & S_IWUSR))
        return false;
    char *target = realpath(migration->path, NULL); /* a link stays a link */
    if (!target)
        return false;
    char *scratch = hp_strdup(target);
    const char *folder = dirname(scratch), *copy_path = hp_merge_output_begin_private(folder);
    struct hp_error ignored; /* the attempt in the temporary folder reports what matters */
    bool replaced = copy_path && write_copy(migration, folder, copy_path, &ignored) == 0 &&
                    copy_permissions_and_time(copy_path, &old) &&
                    hp_merge_output_commit(folder, target, &ignored) == 0;
    hp_merge_output_abandon();
    free(scratch);
    free(target);
    return replaced;
}

static int substitute_copy(const struct migration *migration, struct hp_error *err)
{
    const char *folder = hp_temporary_folder();
    const char *copy_path = hp_merge_output_begin_private(folder);
    if (!copy_path)
        return cannot_write(folder, err);
    int status = write_copy(migration, folder, copy_path, err);
    if (status == 0)
        status = hp_merged_file_substitute(migration->path, copy_path, err);
    hp_merge_output_abandon();
    return status;
}

static void migrate_or_warn(const struct migration *migration, const char *command)
{
    /* Under `ulimit -f` a write must fail, and not end a command that needs no copy. */
    struct sigaction before;
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, &before);
    struct hp_error err;
    if (!replace_in_place(migration) && substitute_copy(migration, &err) < 0)
        hp_say(command, "warning: only the sums that an earlier hprof stored are available: %s",
               err.text);
    sigaction(SIGXFSZ, &before, NULL);
}

int hp_migrate(const char *path, const struct hp_merge_request *request, struct hp_error *err)
{
    struct migration migration = {
        .path = path, .old = hp_merged_file_open(path, NULL, err), .request = request};
    if (!migration.old)
        return -1;
    if (hp_merged_file_analysis_version(migration.old) < HP_ANALYSIS_VERSION)
        migrate_or_warn(&migration, request->command);
    hp_merged_file_close(migration.old);
    return 0;
}
