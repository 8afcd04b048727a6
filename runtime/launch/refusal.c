#include "runtime/launch/refusal.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/protocol/setup.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define COMMAND "hprof-run"

enum {
    RANK_0_HEAD_START_MS = 250,
    /* Longer than a launcher takes to end the job once rank 0 has failed. */
    DEFER_TO_RANK_0_MS = 3000,
    /* For which a name is held, so that the node's other ranks find it taken. */
    HOLD_MS = 1000,
};

/* The name stays taken until this process ends. */
static bool is_first_on_node(const struct hp_launcher *launcher, const char *topic)
{
    uint64_t name = hp_hash_mix(hp_hash_bytes(launcher->id, strlen(launcher->id)),
                                hp_hash_bytes(topic, strlen(topic)));
    return hp_node_lock_try(name) >= 0 || errno != EADDRINUSE;
}

/* The ranks of a job usually fail alike. Rank 0 prints at once. Any other rank waits, and prints
 * only if it is the first on its node and the job is still there: its failure may be its own. */
int hp_refuse(int status, const struct hp_launcher *launcher, const struct hp_error *err)
{
    if (launcher->rank != 0)
        poll(NULL, 0, RANK_0_HEAD_START_MS);
    bool first = is_first_on_node(launcher, err->text);
    if (launcher->rank != 0)
        poll(NULL, 0, DEFER_TO_RANK_0_MS);
    if (launcher->rank == 0 || first)
        hp_say(COMMAND, "%s", err->text);
    if (launcher->rank == 0 && launcher->size != 1)
        poll(NULL, 0, HOLD_MS);
    return status;
}

static bool is_too_long(const char *path)
{
    size_t longest = 0;
    for (const char *at = path; *at; at += strspn(at, "/")) {
        longest = HP_MAX(longest, strcspn(at, "/"));
        at += strcspn(at, "/");
    }
    return longest > NAME_MAX || strlen(path) >= PATH_MAX;
}

static bool is_kernel_folder(const char *path)
{
    struct statfs disk;
    return statfs(path, &disk) == 0 &&
           (disk.f_type == PROC_SUPER_MAGIC || disk.f_type == SYSFS_MAGIC);
}

/* The kernel's answer covers access lists and capabilities, and the mode shows that it is no fault
 * of a server's. */
static bool forbids_writing(const char *path, const struct stat *folder)
{
    int shift = folder->st_uid == geteuid() ? 6 : group_member(folder->st_gid) ? 3 : 0;
    return (~folder->st_mode >> shift & (S_IWOTH | S_IXOTH)) &&
           faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) != 0 && errno == EACCES;
}

/* One rank's refusal ends the whole job, or leaves it hanging in MPI_Init. So no error code counts
 * by itself, since a sick file system can give any. Nor does a lack of permission where there may
 * be several hosts: on one that lacks a mount, the same path leads to another folder. */
bool hp_refusal_is_due(const char *output, const struct hp_launcher *launcher)
{
    if (is_too_long(output))
        return true;
    char *copy = hp_strdup(output), *place = copy;
    struct stat status;
    bool exists, is_top = false;
    while (!(exists = stat(place, &status) == 0) && !is_top &&
           (errno == ENOENT || errno == ENOTDIR || errno == EACCES)) {
        place = dirname(place);
        is_top = strcmp(place, ".") == 0 || strcmp(place, "/") == 0;
    }
    bool is_due = exists && (!S_ISDIR(status.st_mode) || is_kernel_folder(place) ||
                             (launcher->one_host && forbids_writing(place, &status)));
    free(copy);
    return is_due;
}

/* A marker file in the run's folder settles which rank prints. Where none can be made, nodes cannot
 * tell each other, and each says it once. */
void hp_say_unrecorded(const char *folder, const struct hp_launcher *launcher,
                       const struct hp_error *err)
{
    if (launcher->size == 1) {
        hp_say(COMMAND, "running without a profile: %s", err->text);
        return;
    }
    char *mark = folder ? hp_format("%s/.unrecorded", folder) : NULL, host[256] = "";
    bool is_said = mark && access(mark, F_OK) == 0;
    if (!is_said && is_first_on_node(launcher, "unrecorded")) {
        int fd = mark ? open(mark, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
        gethostname(host, sizeof host - 1);
        if (fd >= 0 || !mark || errno != EEXIST)
            hp_say(COMMAND,
                   "running without a profile on rank %d of host %s, and perhaps on others: %s",
                   launcher->rank, host, err->text);
        if (fd < 0)
            poll(NULL, 0, HOLD_MS);
    }
    free(mark);
}
