#include "analysis/export/destination.h"

#include "runtime/base/memory.h"

#include "merge/run/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LISTING_BYTES = 4096,
    ARCHIVE_DEPTH = 3 /* the temporary folder, an archive, and the archive's folder of events */
};

static const int fatal_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU};
static char temporary_folder[PATH_MAX]; /* empty while there is none */

bool hp_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), own = strlen(suffix);
    return length >= own && strcasecmp(text + length - own, suffix) == 0;
}

/* Runs in a signal handler, so it lists with the bare system call. Links are not followed. */
static void remove_tree(int parent, const char *name, int depth) /* NOLINT(misc-no-recursion) */
{
    if (unlinkat(parent, name, 0) == 0 || !depth)
        return;
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    _Alignas(struct dirent64) char listing[LISTING_BYTES];
    for (long size; (size = syscall(SYS_getdents64, fd, listing, sizeof listing)) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(listing + at);
            at += entry->d_reclen;
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                remove_tree(fd, entry->d_name, depth - 1);
        }
    }
    close(fd);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static void remove_temporary_folder(void)
{
    if (*temporary_folder)
        remove_tree(AT_FDCWD, temporary_folder, ARCHIVE_DEPTH);
    *temporary_folder = '\0';
}

static void on_fatal_signal(int number)
{
    remove_temporary_folder();
    signal(number, SIG_DFL);
    raise(number);
}

static void remove_at_exit_or_signal(void)
{
    atexit(remove_temporary_folder);
    for (size_t i = 0; i < HP_COUNT_OF(fatal_signals); i++) {
        struct sigaction old, action = {.sa_handler = on_fatal_signal};
        sigfillset(&action.sa_mask);
        if (sigaction(fatal_signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal_signals[i], &action, NULL);
    }
}

void hp_destination_fail(struct hp_destination *destination, int cause)
{
    if (!destination->cause)
        destination->cause = cause ? cause : EIO;
}

int hp_destination_check(const struct hp_destination *destination, struct hp_error *err)
{
    int cause = destination->cause;
    if (!cause)
        return 0;
    const char *name = strcmp(destination->name, "-") ? destination->name : "to standard output";
    bool is_full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    if (destination->place)
        return hp_fail(err, "cannot write temporary files in %s: %s; set TMPDIR to another folder",
                       destination->place, strerror(cause));
    return hp_fail(err, "cannot write %s: %s; %s", name, strerror(cause),
                   is_full ? "make room, or export less with --ranks, --from and --to"
                           : "choose another place with -o");
}

static int refuse(struct hp_destination *destination, int cause, struct hp_error *err)
{
    hp_destination_fail(destination, cause);
    return hp_destination_check(destination, err);
}

enum contents {
    NOTHING,
    AN_EXPORT,
    OTHER_THINGS
};

static enum contents folder_contents(const char *path)
{
    DIR *listing = opendir(path);
    enum contents contents = listing ? NOTHING : OTHER_THINGS;
    for (struct dirent *entry; contents != OTHER_THINGS && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        bool ours = strcmp(name, HP_ARCHIVE_NAME) == 0 ||
                    strcmp(name, HP_ARCHIVE_NAME ".otf2") == 0 ||
                    strcmp(name, HP_ARCHIVE_NAME ".def") == 0;
        contents = ours ? AN_EXPORT : OTHER_THINGS;
    }
    if (listing)
        closedir(listing);
    return contents;
}

static int check_existing(struct hp_destination *destination, const struct stat *status,
                          enum hp_destination_kind kind, bool force, struct hp_error *err)
{
    const char *name = destination->name;
    enum contents contents = status->st_size ? AN_EXPORT : NOTHING;
    if (kind == HP_TO_FOLDER && !S_ISDIR(status->st_mode))
        return hp_fail(err, "%s is no folder, and this format needs one; give -o a new name", name);
    if (kind != HP_TO_FOLDER && !S_ISREG(status->st_mode))
        return hp_fail(err, "%s is %s; give -o the name of a file", name,
                       S_ISDIR(status->st_mode) ? "a folder" : "no plain file");
    if (kind == HP_TO_FOLDER && (contents = folder_contents(name)) == OTHER_THINGS)
        return hp_fail(err, "%s holds other files; give -o a new or empty folder", name);
    if (kind != HP_TO_FOLDER && contents != NOTHING && hp_ends_with(destination->path, ".h5"))
        return hp_fail(err, "%s may be part of a run, so it is kept; give -o another name", name);
    if (contents != NOTHING && !force)
        return hp_fail(err, "%s exists; replace it with --force, or give -o another name", name);
    destination->replaces = true;
    return access(name, W_OK) < 0 ? refuse(destination, errno, err) : 0;
}

/* Pipes and devices cannot be replaced, and neither can a file that the shell has opened. */
static bool is_written_in_place(const char *name)
{
    struct stat status;
    if (strcmp(name, "-") == 0 || strcmp(name, "/dev/stdout") == 0)
        return true;
    return stat(name, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static int begin_in_place(struct hp_destination *destination, enum hp_destination_kind kind,
                          struct hp_error *err)
{
    if (kind != HP_TO_STREAM)
        return hp_fail(err, "this format cannot go to a pipe or a device; give -o a new name");
    destination->scratch = hp_temporary_folder();
    bool is_stdout =
        strcmp(destination->name, "-") == 0 || strcmp(destination->name, "/dev/stdout") == 0;
    destination->fd =
        is_stdout ? dup(STDOUT_FILENO) : open(destination->name, O_WRONLY | O_CLOEXEC);
    return destination->fd < 0 ? refuse(destination, errno, err) : 0;
}

static int make_temporary_folder(struct hp_destination *destination, struct hp_error *err)
{
    const char *path = destination->path, *slash = strrchr(path, '/');
    remove_at_exit_or_signal();
    int length =
        snprintf(temporary_folder, sizeof temporary_folder, "%.*shprof-export-unfinished-XXXXXX",
                 slash ? (int)(slash + 1 - path) : 0, path);
    errno = ENAMETOOLONG;
    if ((size_t)length >= sizeof temporary_folder || !mkdtemp(temporary_folder)) {
        *temporary_folder = '\0';
        return refuse(destination, errno, err);
    }
    destination->scratch = temporary_folder;
    destination->temporary_path = hp_format("%s/draft", temporary_folder);
    return 0;
}

int hp_destination_begin(struct hp_destination *destination, const char *name,
                         enum hp_destination_kind kind, bool force, struct hp_error *err)
{
    *destination = (struct hp_destination){.name = name, .fd = -1};
    /* So that a limit on the size of files is an error like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
    destination->gzip = hp_ends_with(name, ".gz");
    if (destination->gzip && kind != HP_TO_STREAM)
        return hp_fail(err, "this format cannot be gzipped; give -o a name without .gz");
    if (is_written_in_place(name))
        return begin_in_place(destination, kind, err);

    struct stat status;
    if (stat(name, &status) == 0) {
        if (!(destination->path = realpath(name, NULL)))
            return refuse(destination, errno, err);
        if (check_existing(destination, &status, kind, force, err) < 0)
            return -1;
    } else if (errno != ENOENT || !*name || (kind != HP_TO_FOLDER && hp_ends_with(name, "/"))) {
        return refuse(destination, errno, err);
    } else {
        char *path = destination->path = hp_strdup(name);
        for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
            path[end - 1] = '\0';
    }
    if (make_temporary_folder(destination, err) < 0)
        return -1;
    if (kind == HP_TO_STREAM && (destination->fd = open(destination->temporary_path,
                                                        O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) < 0)
        return refuse(destination, errno, err);
    return 0;
}

/* NFS may report a full quota only now. */
static int flush_to_disk(const struct hp_destination *destination)
{
    int fd = open(destination->temporary_path, O_RDONLY | O_CLOEXEC);
    int cause = fd < 0 || (fsync(fd) < 0 && errno != EINVAL) ? errno : 0;
    if (fd >= 0)
        close(fd);
    return cause;
}

/* A folder that has contents cannot be renamed over, so it is moved aside first. */
static int move_into_place(const struct hp_destination *destination)
{
    if (!destination->replaces && access(destination->path, F_OK) == 0)
        return EEXIST;
    if (rename(destination->temporary_path, destination->path) == 0)
        return 0;
    if (!destination->replaces || (errno != ENOTEMPTY && errno != EEXIST))
        return errno;
    if (folder_contents(destination->path) == OTHER_THINGS)
        return ENOTEMPTY;
    char *aside = hp_format("%s/replaced", temporary_folder);
    int cause = rename(destination->path, aside) < 0 ? errno : 0;
    if (!cause && rename(destination->temporary_path, destination->path) < 0) {
        cause = errno;
        rename(aside, destination->path);
    }
    free(aside);
    return cause;
}

int hp_destination_commit(struct hp_destination *destination, struct hp_error *err)
{
    if (destination->fd >= 0 && close(destination->fd) < 0)
        hp_destination_fail(destination, errno);
    destination->fd = -1;
    if (!destination->cause && destination->path)
        destination->cause = flush_to_disk(destination);
    if (!destination->cause && destination->path) {
        sigset_t all, before;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, &before);
        destination->cause = move_into_place(destination);
        sigprocmask(SIG_SETMASK, &before, NULL);
    }
    return hp_destination_check(destination, err);
}

void hp_destination_end(struct hp_destination *destination)
{
    if (destination->fd >= 0)
        close(destination->fd);
    remove_temporary_folder();
    free(destination->path);
    free(destination->temporary_path);
}
