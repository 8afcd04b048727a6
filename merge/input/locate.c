#include "merge/input/locate.h"

#include "merge/parallel/broadcast.h"
#include "merge/parallel/pool.h"
#include "merge/parallel/transport.h"
#include "runtime/protocol/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_DEPTH = 4 /* of folders below ranks/, which also ends a loop of links */
};

static char *join(const char *folder, const char *name)
{
    return strcmp(folder, ".") == 0 ? hp_strdup(name) : hp_format("%s/%s", folder, name);
}

static int64_t to_ns(int64_t seconds, int64_t nanoseconds)
{
    return (int64_t)((uint64_t)seconds * 1000000000 + (uint64_t)nanoseconds);
}

/* When the run in `folder` began, or INT64_MIN if it holds none. Merging it does not count. */
static int64_t start_of_run(const char *folder)
{
    static const char *const marks[] = {"ranks", HP_MERGED_NAME};
    static const mode_t types[] = {S_IFDIR, S_IFREG};
    int64_t time = INT64_MIN;
    for (size_t i = 0; i < HP_COUNT_OF(marks) && time == INT64_MIN; i++) {
        struct stat status;
        char *path = join(folder, marks[i]);
        if (stat(path, &status) == 0 && (status.st_mode & S_IFMT) == types[i])
            time = to_ns(status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
        free(path);
    }
    return time;
}

static char *newest_run_here(void)
{
    if (start_of_run(".") != INT64_MIN)
        return hp_strdup(".");
    DIR *listing = opendir(".");
    if (!listing)
        return NULL;
    char *newest = NULL;
    int64_t newest_time = INT64_MIN;
    for (struct dirent *entry; (entry = readdir(listing));) {
        int64_t time = strcmp(entry->d_name, "..") == 0 ? INT64_MIN : start_of_run(entry->d_name);
        if (time > newest_time ||
            (newest && time == newest_time && strcmp(entry->d_name, newest) > 0)) {
            free(newest);
            newest = hp_strdup(entry->d_name);
            newest_time = time;
        }
    }
    closedir(listing);
    return newest;
}

/* An NFS client would otherwise answer from a cache that can be a minute old. */
void hp_input_refresh(struct hp_input *input)
{
    struct statx status;
    bool found =
        statx(AT_FDCWD, input->path, AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &status) == 0 &&
        S_ISREG(status.stx_mode);
    input->size = found ? status.stx_size : 0;
    input->modified_ns = found ? to_ns(status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec) : 0;
}

/* Returns the errno with which `folder` could not be listed, or 0. */
static int list_inputs(struct hp_location *location, const char *folder, size_t prefix, int depth)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return errno;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] == '.')
            continue;
        char *path = join(folder, entry->d_name);
        const char *suffix = strrchr(entry->d_name, '.');
        if (suffix && strcmp(suffix, ".h5") == 0) {
            *HP_PUSH(location->inputs) = (struct hp_input){.path = path, .name = path + prefix};
            continue;
        }
        if (depth < MAX_DEPTH)
            list_inputs(location, path, prefix, depth + 1);
        free(path);
    }
    closedir(listing);
    return 0;
}

/* The file's own name comes first, so that ranks are in order whatever their sub-folders. */
static int by_name(const void *left, const void *right)
{
    const struct hp_input *a = left, *b = right;
    int order = strcmp(strrchr(a->name, '/'), strrchr(b->name, '/'));
    return order ? order : strcmp(a->name, b->name);
}

static void read_launch_id(struct hp_location *location)
{
    char *launch = hp_folder_launch(location->folder);
    char *mark = join(location->folder, HP_FOLDER_MIXED);
    location->launch = launch && *launch ? hp_strdup(launch) : NULL;
    location->may_be_mixed = access(mark, F_OK) == 0;
    free(mark);
    free(launch);
}

static int find_rank_files(struct hp_location *location, struct hp_error *err)
{
    char *ranks = join(location->folder, "ranks");
    int cause = list_inputs(location, ranks, strlen(ranks) - strlen("ranks"), 0);
    free(ranks);
    hp_sort(location->inputs.items, location->inputs.count, sizeof(struct hp_input), by_name);
    read_launch_id(location);
    if (location->inputs.count || access(location->merged, F_OK) == 0)
        return 0;
    if (cause && cause != ENOENT && cause != ENOTDIR)
        return hp_fail(err, "cannot read %s/ranks: %s; check its permissions", location->folder,
                       strerror(cause));
    return hp_fail(err,
                   "no run in %s: it has no rank files and no %s; name the folder that hprof-run "
                   "made, or record a run with hprof-run PROGRAM",
                   location->folder, HP_MERGED_NAME);
}

/* Only a file under the usual name belongs to the rank files beside it. */
static int locate_file(struct hp_location *location, const char *path, struct hp_error *err)
{
    const char *slash = strrchr(path, '/');
    location->merged = hp_strdup(path);
    location->folder =
        slash ? hp_format("%.*s", (int)HP_MAX(slash - path, 1), path) : hp_strdup(".");
    return strcmp(slash ? slash + 1 : path, HP_MERGED_NAME) == 0 ? find_rank_files(location, err)
                                                                 : 0;
}

int hp_location_init(struct hp_location *location, const char *run, struct hp_error *err)
{
    *location = (struct hp_location){0};
    struct stat status;
    if (run && stat(run, &status) < 0)
        return hp_fail(err, "no run at %s: %s; name the folder that hprof-run made", run,
                       strerror(errno));
    if (run && !S_ISDIR(status.st_mode))
        return locate_file(location, run, err);
    location->folder = run ? hp_strdup(run) : newest_run_here();
    if (!location->folder)
        return hp_fail(err,
                       "no run in this folder; name one, or record one with hprof-run PROGRAM");
    for (size_t end = strlen(location->folder); end > 1 && location->folder[end - 1] == '/'; end--)
        location->folder[end - 1] = '\0';
    location->merged = join(location->folder, HP_MERGED_NAME);
    return find_rank_files(location, err);
}

void hp_location_deinit(struct hp_location *location)
{
    for (size_t i = 0; i < location->inputs.count; i++)
        free(location->inputs.items[i].path);
    free(location->inputs.items);
    free(location->folder);
    free(location->merged);
    free(location->launch);
}

void hp_location_broadcast(struct hp_location *location)
{
    hp_broadcast_text(&location->folder);
    hp_broadcast_text(&location->launch);
    struct hp_bytes paths = {0};
    for (size_t i = 0; i < location->inputs.count; i++) {
        const struct hp_input *input = &location->inputs.items[i];
        hp_bytes_put_sized(&paths, input->path, strlen(input->path) + 1);
        hp_bytes_put_number(&paths, (uint64_t)(input->name - input->path));
    }
    hp_broadcast_array(&paths, 1);
    for (size_t at = 0, size; !hp_is_root() && at < paths.count;) {
        char *path = hp_strdup(hp_bytes_take_sized(&paths, &at, &size));
        *HP_PUSH(location->inputs) =
            (struct hp_input){.path = path, .name = path + hp_bytes_take_number(&paths, &at)};
    }
    free(paths.items);
}

uint64_t hp_location_fingerprint(const struct hp_location *location)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < location->inputs.count; i++) {
        const struct hp_input *input = &location->inputs.items[i];
        hash = hp_hash_mix(hash, hp_hash_bytes(input->name, strlen(input->name)));
        hash = hp_hash_mix(hp_hash_mix(hash, input->size), (uint64_t)input->modified_ns);
    }
    return hash;
}
