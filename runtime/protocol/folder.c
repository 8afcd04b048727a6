/* Claiming a run's folder.
 *
 * A folder belongs to the launch named in the first line of its file `launch`. That file is created
 * with O_EXCL, which is atomic on NFS too, and then written; whoever finds it empty waits. If its
 * creator has failed in between, the others append their own ids, and the first line still decides.
 * Each rank then creates its own file with O_EXCL. If that exists, the id has been used before: the
 * rank marks the folder closed, and tries the next name.
 *
 * Changes to folders are what a parallel file system serves slowest. So a rank only looks, and if
 * something is missing, one rank of its node makes it while the others keep looking.
 *
 * Any call may fail, even after it has taken effect. Every step therefore follows from a fresh look
 * and not from the result of the step before, and an error means to start again. */
#include "runtime/protocol/folder.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/protocol/setup.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LAUNCH "launch"

enum {
    MAX_NAMES = 10000,
    /* File systems serialise the creation of files in one folder. */
    RANKS_PER_FOLDER = 1000,
    MAX_FAILURES = 7,
    FIRST_RETRY_MS = 10, /* doubling, so 0.6 s in all */
    MAX_POLL_MS = 50,
    TIMEOUT_MS = 1000, /* for another rank to finish a step */
};

enum state {
    FAILED, /* see errno */
    TAKEN,
    OURS,
    LACKS_LAUNCH,
    LACKS_ID,
    LACKS_RANKS,
    LACKS_SUB_FOLDER,
};

/* The claim of one name. */
struct attempt {
    struct hp_claim *claim;
    const char *path;
    int failures;
    bool may_own_rank_file; /* creating it has failed, but perhaps took effect */
};

/* The path of a file in a folder. Too long a one is too long for the kernel too. */
struct path {
    char text[PATH_MAX + NAME_MAX];
};

static struct path inside(const char *folder, const char *name)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

/* It depends on the rank alone, since not every launcher tells the size of the job. */
static struct path folder_of_rank(const char *folder, int32_t rank)
{
    char name[32] = "ranks";
    if (rank >= RANKS_PER_FOLDER)
        snprintf(name, sizeof name, "ranks/%06d", rank - rank % RANKS_PER_FOLDER);
    return inside(folder, name);
}

char *hp_folder_rank_file(const char *folder, int32_t rank)
{
    struct path parent = folder_of_rank(folder, rank);
    return hp_format("%s/rank-%06d.h5", parent.text, rank);
}

char *hp_folder_default(const char *program, const char *launch_id)
{
    char *folder = hp_format("hprof-%.60s-%s", program, launch_id);
    for (char *c = folder; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("._+-", *c))
            *c = '_';
    return folder;
}

bool hp_folder_retry(int failures)
{
    int cause = errno;
    if (failures < MAX_FAILURES)
        poll(NULL, 0, FIRST_RETRY_MS << (failures - 1));
    errno = cause;
    return failures < MAX_FAILURES;
}

/* Runs of version 0.1.0 hold the id as the target of a symbolic link. */
char *hp_folder_launch(const char *folder)
{
    struct path path = inside(folder, LAUNCH);
    char text[256] = "";
    int fd = open(path.text, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t length = -1;
    if (fd >= 0)
        length = read(fd, text, sizeof text - 1);
    else if (errno == ELOOP)
        length = readlink(path.text, text, sizeof text - 1);
    int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
    /* A file of the user's own that begins with an empty line must not pass for empty. */
    return length < 0 ? NULL : hp_format("%.*s", (int)strcspn(text + 1, "\n") + 1, text);
}

/* Returns `present` or `absent`, or FAILED if that is not known. */
static enum state look_for(struct path path, enum state present, enum state absent)
{
    return access(path.text, F_OK) == 0 ? present : errno == ENOENT ? absent : FAILED;
}

static long size_of_launch(const char *launch)
{
    const char *colon = strrchr(launch, ':');
    return colon ? strtol(colon + 1, NULL, 10) : 0;
}

static enum state look_at_launch(const struct attempt *attempt)
{
    const struct hp_claim *claim = attempt->claim;
    char *owner = hp_folder_launch(attempt->path);
    if (!owner)
        return errno == ENOENT ? LACKS_LAUNCH : errno == EISDIR ? TAKEN : FAILED;
    enum state state = !*owner ? LACKS_ID : strcmp(owner, claim->launch) == 0 ? OURS : TAKEN;
    bool is_smaller = size_of_launch(owner) < size_of_launch(claim->launch);
    free(owner);
    errno = EBUSY;
    return state == TAKEN && claim->awaits_smaller && is_smaller ? FAILED : state;
}

static enum state look(const struct attempt *attempt)
{
    const char *path = attempt->path;
    int32_t rank = attempt->claim->rank;
    enum state state = look_at_launch(attempt);
    if (state > TAKEN)
        state = look_for(inside(path, HP_FOLDER_CLOSED), TAKEN, state);
    if (state > TAKEN)
        state = look_for(inside(path, "merged.h5"), TAKEN, state);
    if (state == OURS && rank >= 0)
        state = look_for(folder_of_rank(path, 0), OURS, LACKS_RANKS);
    if (state == OURS && rank >= RANKS_PER_FOLDER)
        state = look_for(folder_of_rank(path, rank), OURS, LACKS_SUB_FOLDER);
    return state;
}

static bool make_folder(struct path path)
{
    return mkdir(path.text, 0777) == 0 || errno == EEXIST;
}

/* Like mkdir -p. */
static bool make_folders(struct path path)
{
    if (make_folder(path))
        return true;
    char *slash = strrchr(path.text, '/');
    if (errno != ENOENT || !slash || slash == path.text)
        return false;
    *slash = '\0';
    bool has_parent = make_folders(path);
    *slash = '/';
    return has_parent && make_folder(path);
}

static void mark(const char *folder, const char *name)
{
    struct path path = inside(folder, name);
    for (int failures = 1; access(path.text, F_OK) != 0; failures++) {
        int fd = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        if ((fd >= 0 && close(fd) == 0) || !hp_folder_retry(failures))
            return;
    }
}

static bool has_rank_files(const char *folder)
{
    struct path ranks = folder_of_rank(folder, 0);
    DIR *listing = opendir(ranks.text);
    struct dirent *entry = NULL;
    while (listing && (entry = readdir(listing)) && entry->d_name[0] == '.')
        continue;
    if (listing)
        closedir(listing);
    return entry != NULL;
}

/* Closes `fd`. */
static bool write_id(const struct attempt *attempt, int fd)
{
    if (fd < 0)
        return false;
    bool written = dprintf(fd, "%s\n", attempt->claim->launch) > 0;
    return close(fd) == 0 && written;
}

static bool make_launch(const struct attempt *attempt)
{
    struct path folder, launch = inside(attempt->path, LAUNCH);
    snprintf(folder.text, sizeof folder.text, "%s", attempt->path);
    if (!make_folders(folder))
        return false;
    bool had_ranks = has_rank_files(attempt->path);
    int fd = open(launch.text, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno == EEXIST;
    if (!had_ranks)
        return write_id(attempt, fd);
    /* A run that was copied without its `launch`. An id there would disown its rank files. */
    close(fd);
    mark(attempt->path, HP_FOLDER_CLOSED);
    return unlink(launch.text) == 0;
}

static bool take_step(const struct attempt *attempt, enum state lack, bool is_overdue)
{
    if (lack == LACKS_LAUNCH)
        return make_launch(attempt);
    if (lack == LACKS_ID) {
        struct path launch = inside(attempt->path, LAUNCH);
        return !(is_overdue || attempt->failures) ||
               write_id(attempt, open(launch.text, O_WRONLY | O_APPEND | O_CLOEXEC));
    }
    return make_folder(
        folder_of_rank(attempt->path, lack == LACKS_RANKS ? 0 : attempt->claim->rank));
}

/* Returns OURS once all that the ranks share is there, or else TAKEN or FAILED. */
static enum state complete_folder(const struct attempt *attempt)
{
    uint64_t name = hp_hash_mix(hp_hash_bytes(attempt->path, strlen(attempt->path)), geteuid());
    int lock_fd = -1, waited_ms = 0;
    bool has_lock = false;
    enum state state, before = FAILED;
    while ((state = look(attempt)) > OURS) {
        if (waited_ms > 2 * TIMEOUT_MS) { /* what was made does not come into view */
            state = FAILED;
            errno = ESTALE;
            break;
        }
        if (has_lock && !take_step(attempt, state, waited_ms > TIMEOUT_MS)) {
            state = FAILED;
            break;
        }
        bool advances = has_lock && state != before;
        if (has_lock) {
            before = state;
        } else {
            lock_fd = hp_node_lock_try(name);
            advances = has_lock = lock_fd >= 0 || errno != EADDRINUSE || waited_ms > TIMEOUT_MS;
        }
        int pause_ms = advances ? 0 : HP_MIN(waited_ms + 1, MAX_POLL_MS);
        poll(NULL, 0, pause_ms);
        waited_ms += pause_ms;
    }
    int cause = errno;
    if (lock_fd >= 0)
        close(lock_fd);
    errno = cause;
    return state;
}

static bool has_rival(const struct attempt *attempt)
{
    const struct hp_claim *claim = attempt->claim;
    struct path ranks = folder_of_rank(attempt->path, claim->rank);
    struct stat status;
    return claim->rival_since_ns && stat(ranks.text, &status) == 0 &&
           status.st_mtim.tv_sec * HP_SECOND + status.st_mtim.tv_nsec >= claim->rival_since_ns;
}

static enum state create_rank_file(struct attempt *attempt)
{
    char *path = hp_folder_rank_file(attempt->path, attempt->claim->rank);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    enum state state = fd >= 0 ? OURS : errno == EEXIST ? TAKEN : FAILED;
    struct stat file;
    if (state == TAKEN && attempt->may_own_rank_file)
        state = stat(path, &file) != 0 ? FAILED : file.st_size ? TAKEN : OURS;
    int cause = errno;
    attempt->may_own_rank_file |= state == FAILED;
    free(path);
    if (fd >= 0)
        close(fd);
    if (state == TAKEN && has_rival(attempt)) {
        attempt->claim->may_be_mixed = true;
        mark(attempt->path, HP_FOLDER_MIXED);
    }
    if (state == TAKEN)
        mark(attempt->path, HP_FOLDER_CLOSED);
    errno = cause;
    return state;
}

/* Unless it fails, it leaves the real path in the claim. */
static enum state claim_name(struct hp_claim *claim, const char *path)
{
    struct attempt attempt = {.claim = claim, .path = path};
    int64_t deadline = hp_clock_ns(CLOCK_MONOTONIC) + HP_MILLISECOND * 2 * TIMEOUT_MS;
    for (;;) {
        enum state state = complete_folder(&attempt);
        if (state != FAILED && !realpath(path, claim->folder))
            state = FAILED;
        if (state == OURS && claim->rank >= 0)
            state = create_rank_file(&attempt);
        bool is_late = attempt.failures && hp_clock_ns(CLOCK_MONOTONIC) > deadline;
        if (state != FAILED || (claim->awaits_smaller && errno == EBUSY) || is_late ||
            !hp_folder_retry(++attempt.failures))
            return state;
    }
}

int hp_folder_claim(struct hp_claim *claim, struct hp_error *err)
{
    char *path = hp_strdup(claim->wanted);
    enum state state = claim_name(claim, path);
    /* The real path has no trailing slash or dot, after which "-2" would land inside it. */
    char *first = state == TAKEN ? hp_strdup(claim->folder) : NULL;
    for (int number = 2; state == TAKEN && number <= MAX_NAMES; number++) {
        free(path);
        path = hp_format("%s-%d", first, number);
        state = claim_name(claim, path);
    }
    int cause = state == TAKEN ? EEXIST : errno;
    if (state == TAKEN)
        hp_fail(err, "%s and the %d names beside it hold other runs; choose another with -o DIR",
                claim->wanted, MAX_NAMES - 1);
    else if (state == FAILED)
        hp_fail(err, "cannot write to the folder %s: %s; choose a writable one with -o DIR", path,
                strerror(cause));
    else if (claim->may_be_mixed)
        mark(claim->folder, HP_FOLDER_MIXED);
    free(first);
    free(path);
    errno = cause;
    return state == OURS ? 0 : -1;
}

void hp_folder_release(const char *folder, const char *launch, int32_t rank)
{
    struct attempt attempt = {.claim = &(struct hp_claim){.launch = launch}, .path = folder};
    if (look_at_launch(&attempt) != OURS)
        return;
    struct path own = folder_of_rank(folder, rank), ranks = folder_of_rank(folder, 0);
    if (rank >= RANKS_PER_FOLDER)
        rmdir(own.text);
    if (rmdir(ranks.text) != 0 && errno != ENOENT)
        return;
    struct path closed = inside(folder, HP_FOLDER_CLOSED), id = inside(folder, LAUNCH);
    unlink(closed.text);
    unlink(id.text);
}
