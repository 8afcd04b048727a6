#include "merge/run/output.h"

#include "runtime/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const int fatal_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU, SIGXFSZ};
static bool caught[HP_COUNT_OF(fatal_signals)];
/* These are empty while there is no such file. */
static char temporary[PATH_MAX], shared[PATH_MAX];
static pid_t creator; /* its children must leave the files alone */

#define SHARED_SUFFIX ".shared"
#define PRIVATE_SUFFIX ".private-"

enum {
    PREFIX_BYTES = HOST_NAME_MAX + 32,
    LARGE_FILE_BYTES = 4 << 20,
};

static void remove_temporary(void)
{
    if (getpid() != creator)
        return;
    if (*temporary)
        unlink(temporary);
    if (*shared)
        unlink(shared);
}

static void on_fatal_signal(int number)
{
    remove_temporary();
    signal(number, SIG_DFL);
    raise(number);
}

static void remove_at_exit(void)
{
    static bool registered;
    creator = getpid();
    if (!registered)
        registered = atexit(remove_temporary) == 0;
    for (size_t i = 0; i < HP_COUNT_OF(fatal_signals); i++) {
        struct sigaction old, action = {.sa_handler = on_fatal_signal};
        caught[i] = sigaction(fatal_signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL &&
                    sigaction(fatal_signals[i], &action, NULL) == 0;
    }
}

static void stop_removing_at_exit(void)
{
    *temporary = *shared = '\0';
    for (size_t i = 0; i < HP_COUNT_OF(fatal_signals); i++) {
        if (caught[i])
            signal(fatal_signals[i], SIG_DFL);
        caught[i] = false;
    }
}

/* Sets `prefix` to the beginning of this host's file names, which a process id follows. Removes
 * such files of merges that were killed outright. */
static void remove_leftovers(const char *folder, char prefix[PREFIX_BYTES])
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    snprintf(prefix, PREFIX_BYTES, ".hprof-merging-%s-", host);
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    size_t length = strlen(prefix);
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (strncmp(entry->d_name, prefix, length) != 0)
            continue;
        char *end;
        long pid = strtol(entry->d_name + length, &end, 10);
        bool ours = !*end || strcmp(end, SHARED_SUFFIX) == 0 ||
                    strncmp(end, PRIVATE_SUFFIX, strlen(PRIVATE_SUFFIX)) == 0;
        if (ours && pid > 0 && pid <= INT_MAX && kill((pid_t)pid, 0) < 0 && errno == ESRCH)
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}

/* Failures show when the file is created. */
static void make_folders(const char *folder)
{
    char *path = hp_format("%s/", folder);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    free(path);
}

int hp_merge_output_fail(const char *folder, int cause, struct hp_error *err)
{
    if (folder == hp_temporary_folder())
        return hp_fail(err, "cannot write in %s: %s; set TMPDIR to a folder with room", folder,
                       strerror(cause));
    return hp_fail(err, "cannot write in %s: %s; merge to another folder with hprof-merge -o DIR",
                   folder, strerror(cause));
}

/* `length` is what snprintf returned for the path. */
static int create(const char *folder, const char *path, int length, mode_t mode,
                  struct hp_error *err)
{
    if (length >= PATH_MAX)
        return hp_merge_output_fail(folder, ENAMETOOLONG, err);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0)
        return hp_merge_output_fail(folder, errno, err);
    close(fd);
    return 0;
}

/* A file that its owner has closed to others stays so when it is remade. */
static void inherit_permissions(const char *replaced)
{
    struct stat old;
    if (stat(replaced, &old) < 0 || !S_ISREG(old.st_mode))
        return;
    mode_t mode = (old.st_mode & 0666) | S_IRUSR | S_IWUSR;
    bool has_group = chown(temporary, old.st_uid, old.st_gid) == 0 ||
                     chown(temporary, (uid_t)-1, old.st_gid) == 0;
    chmod(temporary, has_group ? mode : mode & ~S_IRWXG);
}

const char *hp_merge_output_begin(const char *folder, const char *path, struct hp_error *err)
{
    make_folders(folder);
    char prefix[PREFIX_BYTES];
    remove_leftovers(folder, prefix);

    remove_at_exit();
    int length = snprintf(temporary, sizeof temporary, "%s/%s%d", folder, prefix, (int)getpid());
    if (create(folder, temporary, length, 0666, err) < 0) {
        stop_removing_at_exit();
        return NULL;
    }
    inherit_permissions(path);
    return temporary;
}

const char *hp_merge_output_begin_private(const char *folder)
{
    char prefix[PREFIX_BYTES];
    remove_leftovers(folder, prefix);
    remove_at_exit();
    snprintf(temporary, sizeof temporary, "%s/%s%d" PRIVATE_SUFFIX "XXXXXX", folder, prefix,
             (int)getpid());
    int fd = mkstemp(temporary);
    if (fd >= 0) {
        close(fd);
        return temporary;
    }
    int cause = errno;
    stop_removing_at_exit();
    errno = cause;
    return NULL;
}

const char *hp_merge_output_share(const char *folder, struct hp_error *err)
{
    int length = snprintf(shared, sizeof shared, "%s" SHARED_SUFFIX, temporary);
    if (create(folder, shared, length, 0600, err) == 0)
        return shared;
    *shared = '\0';
    return NULL;
}

void hp_merge_output_watch(const char *path)
{
    remove_at_exit();
    snprintf(shared, sizeof shared, "%s", path);
    snprintf(temporary, sizeof temporary, "%.*s", (int)(strlen(path) - strlen(SHARED_SUFFIX)),
             path);
}

void hp_merge_output_unwatch(void)
{
    stop_removing_at_exit();
}

void hp_merge_output_unshare(void)
{
    unlink(shared);
    *shared = '\0';
}

void hp_merge_output_write_behind(void)
{
    int fd = open(temporary, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    close(fd);
}

static void *close_descriptor(void *fd)
{
    close((int)(intptr_t)fd);
    return NULL;
}

void hp_close_in_background(int fd)
{
    struct stat status;
    bool is_large = fstat(fd, &status) == 0 && status.st_size >= LARGE_FILE_BYTES;
    pthread_t thread;
    void *argument = (void *)(intptr_t)fd; /* NOLINT(*int-to-ptr) */
    if (is_large && pthread_create(&thread, NULL, close_descriptor, argument) == 0)
        pthread_detach(thread);
    else
        close(fd);
}

int hp_merge_output_commit(const char *folder, const char *path, struct hp_error *err)
{
    int fd = open(temporary, O_RDONLY | O_CLOEXEC);
    int replaced = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    bool done = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL) && rename(temporary, path) == 0;
    int status = done ? 0 : hp_merge_output_fail(folder, errno, err);
    if (fd >= 0)
        close(fd);
    if (replaced >= 0)
        hp_close_in_background(replaced);
    hp_merge_output_abandon();
    return status;
}

void hp_merge_output_abandon(void)
{
    remove_temporary();
    stop_removing_at_exit();
}

const char *hp_temporary_folder(void)
{
    static const char usual[] = "/tmp";
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : usual;
}
