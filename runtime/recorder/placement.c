/* hprof-run claims a folder by what the launcher says, before the program starts. MPI_Init can then
 * show that the rank belongs elsewhere:
 *
 * - --ranks means MPI's ranks, whose order need not be the launcher's. A rank that the launcher's
 *   number leaves out records to memory until it knows, and either kind may become the other.
 * - If MPI has more ranks than the launcher, hprof-run saw an outer launcher or none. The ranks
 * give up the folders that they have, and join one that is named after what their processes show.
 * - If the launch has several programs, each may have a folder that is named after it. The ranks
 *   join the one of the first rank.
 * - If the folder has been closed, the launch's id has recurred. The rank follows the others.
 *
 * Each of these is the same move: take the file into memory, remove it, claim again, and write it
 * out. No rank tells another anything, except through the folders. */
#include "runtime/recorder/placement.h"

#include "runtime/format/module_archive.h"
#include "runtime/protocol/folder.h"
#include "runtime/recorder/clock_sync.h"
#include "runtime/recorder/module_copies.h"
#include "runtime/recorder/recorder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define IN_MEMORY "the recording in memory"

enum {
    MAX_MEMORY_BYTES = 8 << 20,
    /* For the other ranks to give up their folders. They all leave MPI_Init together. */
    JOIN_TIMEOUT_MS = 3000,
    JOIN_POLL_MS = 20,
    /* A rank file is written every second. The rest allows for the file server's clock. */
    MAX_RANK_FILE_AGE_S = 10,
};

static int open_memory(void)
{
    return memfd_create("hprof-rank", MFD_CLOEXEC);
}

static void set_has_file(struct hp_recorder *recorder, bool has_file)
{
    uint64_t max_size = recorder->placement.max_size;
    recorder->placement.has_file = has_file;
    recorder->setup.max_size = has_file ? max_size : HP_MIN(max_size, MAX_MEMORY_BYTES);
}

static int open_rank_file(const char *path)
{
    int fd, failures = 0;
    while ((fd = open(path, O_RDWR | O_CLOEXEC)) < 0 && hp_folder_retry(++failures))
        continue;
    return fd;
}

static void warn_unrecorded(struct hp_recorder *recorder, const struct hp_error *err)
{
    hp_fail(&recorder->warning, "%s; the program ran on unrecorded", err->text);
}

/* Writes the recording to the rank's empty file, and goes on there. */
static void move_to_file(struct hp_recorder *recorder)
{
    char *path = hp_folder_rank_file(recorder->setup.folder, recorder->setup.rank);
    struct hp_error err;
    set_has_file(recorder, true);
    if (hp_output_move(recorder, open_rank_file(path), path, &err) < 0)
        warn_unrecorded(recorder, &err);
    free(path);
}

void hp_placement_start(struct hp_recorder *recorder, const char *wanted, char **metadata)
{
    struct hp_placement *placement = &recorder->placement;
    struct hp_setup *setup = &recorder->setup;
    placement->wanted = hp_strdup(wanted);
    for (char **entry = metadata; *entry; entry++)
        if (strncmp(*entry, "program=", strlen("program=")) == 0)
            placement->program = *entry + strlen("program=");
    placement->started_ns =
        hp_clock_ns(CLOCK_REALTIME) -
        hp_ticks_to_ns(&setup->clock, hp_recorder_now(recorder) - setup->start_ticks);
    placement->max_size = setup->max_size;
    placement->is_left_out = !hp_setup_selects_rank(setup->rank);
    set_has_file(recorder, !placement->is_left_out);
    char *path = placement->has_file ? hp_folder_rank_file(setup->folder, setup->rank)
                                     : hp_strdup(IN_MEMORY);
    int fd = placement->has_file ? open_rank_file(path) : open_memory();
    struct hp_error err;
    if (hp_output_open(recorder, fd, path, metadata, &err) < 0)
        warn_unrecorded(recorder, &err);
    free(path);
}

static bool is_closed(const char *folder)
{
    char *mark = hp_format("%s/" HP_FOLDER_CLOSED, folder);
    bool closed = access(mark, F_OK) == 0;
    free(mark);
    return closed;
}

static void give_up_file(struct hp_recorder *recorder)
{
    struct hp_error err;
    hp_clock_sync_finish(recorder);
    if (hp_output_move(recorder, open_memory(), IN_MEMORY, &err) < 0)
        warn_unrecorded(recorder, &err);
    /* A recording that is on its way to another file keeps its limit. */
    recorder->placement.has_file = false;
    /* A second try could remove the file of a rank that has come since. */
    char *path = hp_folder_rank_file(recorder->setup.folder, recorder->setup.rank);
    unlink(path);
    free(path);
}

static void adopt_launch_of_mpi(struct hp_recorder *recorder)
{
    struct hp_placement *placement = &recorder->placement;
    const struct hp_launcher *launcher = &placement->launcher;
    struct hp_setup *setup = &recorder->setup;
    hp_folder_release(setup->folder, recorder->launch, setup->rank);
    setup->rank = recorder->state.rank;
    setup->size = recorder->state.size;
    recorder->launch = hp_format("%s:%d", launcher->id, setup->size);
    hp_writer_metadata(recorder->sink.writer, "launch", recorder->launch);
    bool one_host = launcher->one_host && launcher->size == setup->size;
    if ((setup->flags & HP_SETUP_MAY_SYNC) && !one_host)
        setup->flags |= HP_SETUP_SYNCS;
    if (setup->flags & HP_SETUP_DEFAULT_FOLDER) {
        free(placement->wanted);
        placement->wanted = hp_folder_default(
            launcher->several_programs ? "mpmd" : placement->program, launcher->id);
    }
    placement->deadline_ns = hp_clock_ns(CLOCK_MONOTONIC) + JOIN_TIMEOUT_MS * HP_MILLISECOND;
}

/* Whether the first of the chosen ranks is recording there, and not an earlier launch's. */
static bool has_first_rank(const struct hp_recorder *recorder, const char *folder)
{
    const char *list = getenv(HP_RANKS_VARIABLE);
    char *path = hp_folder_rank_file(folder, list ? (int32_t)strtol(list, NULL, 10) : 0);
    struct stat file;
    bool has_it = stat(path, &file) == 0 &&
                  file.st_mtime + MAX_RANK_FILE_AGE_S >= recorder->placement.started_ns / HP_SECOND;
    free(path);
    return has_it;
}

/* The folder that this launch has under the name of its first program, if that is not this rank's.
 * Ranks claim theirs before MPI_Init, so it is there by now. The caller frees it. */
static char *find_folder_of_first_program(const struct hp_recorder *recorder)
{
    const struct hp_setup *setup = &recorder->setup;
    if (!(setup->flags & HP_SETUP_DEFAULT_FOLDER) || recorder->state.size == 1 ||
        has_first_rank(recorder, setup->folder))
        return NULL;
    char *pattern =
        hp_format("hprof-*-%.*s*", (int)strcspn(recorder->launch, ":"), recorder->launch);
    char *found = NULL;
    glob_t folders = {0};
    glob(pattern, GLOB_ONLYDIR, NULL, &folders);
    for (size_t i = 0; i < folders.gl_pathc && !found; i++) {
        const char *folder = folders.gl_pathv[i];
        if (strcmp(folder, basename(setup->folder)) == 0)
            continue;
        char *owner = hp_folder_launch(folder);
        if (owner && strcmp(owner, recorder->launch) == 0 && !is_closed(folder) &&
            has_first_rank(recorder, folder))
            found = hp_strdup(folder);
        free(owner);
    }
    globfree(&folders);
    free(pattern);
    return found;
}

/* Returns true if a claim must follow. */
static bool begin_move(struct hp_recorder *recorder)
{
    struct hp_placement *placement = &recorder->placement;
    struct hp_setup *setup = &recorder->setup;
    const struct hp_state_row *state = &recorder->state;
    if (placement->has_several_ranks)
        return false;
    hp_setup_choose_printing_rank(setup, state->rank);
    placement->is_left_out = !hp_setup_selects_rank(state->rank);
    placement->joins = setup->size > 0 && state->size > setup->size;
    bool stays = placement->has_file ? !placement->is_left_out && !is_closed(setup->folder)
                                     : placement->is_left_out;
    char *shared = placement->joins ? NULL : find_folder_of_first_program(recorder);
    if (stays && !placement->joins && !shared)
        return false;
    if (placement->has_file)
        give_up_file(recorder);
    placement->old_folder = hp_strdup(setup->folder);
    if (placement->joins)
        adopt_launch_of_mpi(recorder);
    if (shared) {
        hp_folder_release(setup->folder, recorder->launch, setup->rank);
        free(placement->wanted);
        placement->wanted = shared;
    }
    return placement->joins || shared || !placement->is_left_out;
}

/* An archive must not replace the new folder's, which may hold other modules. */
static void take_archive_along(const struct hp_recorder *recorder, int from, const char *name,
                               const char *to)
{
    char *first = hp_format("%s/%s", to, name);
    char *second =
        hp_format("%s/%.*s-%d.a", to, (int)strcspn(name, "."), name, recorder->setup.rank);
    if (linkat(from, name, AT_FDCWD, first, 0) < 0) {
        int own = openat(from, name, O_RDONLY | O_CLOEXEC);
        int other = open(first, O_RDONLY | O_CLOEXEC);
        if (!hp_archive_covers(other, own) && linkat(from, name, AT_FDCWD, second, 0) < 0)
            renameat(from, name, AT_FDCWD, second); /* a file system without links */
        close(own);
        close(other);
    }
    free(first);
    free(second);
}

/* Takes the saved modules along. The last rank to leave a folder removes it. */
static void clear_old_folder(const struct hp_recorder *recorder)
{
    const char *old = recorder->placement.old_folder;
    hp_module_copies_wait();
    char *from = hp_format("%s/modules", old),
         *to = hp_format("%s/modules", recorder->setup.folder);
    char *owner = hp_folder_launch(old);
    bool is_released = !owner && errno == ENOENT;
    DIR *listing = opendir(from);
    if (listing)
        mkdir(to, 0777);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char *target = hp_format("%s/%s", to, entry->d_name);
        if (fnmatch(HP_MODULE_ARCHIVES, entry->d_name, 0) == 0)
            take_archive_along(recorder, dirfd(listing), entry->d_name, to);
        else if (entry->d_name[0] != '.' && !is_released)
            linkat(dirfd(listing), entry->d_name, AT_FDCWD, target, 0);
        else if (entry->d_name[0] != '.')
            renameat(dirfd(listing), entry->d_name, AT_FDCWD, target);
        /* Renaming leaves a file alone that another rank has linked there. */
        if (entry->d_name[0] != '.' && is_released && access(target, F_OK) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
        free(target);
    }
    if (listing)
        closedir(listing);
    if (is_released) {
        rmdir(from);
        rmdir(old);
    }
    free(owner);
    free(from);
    free(to);
}

/* Returns false if the folder is still held by ranks that may be about to leave it. */
static bool end_move(struct hp_recorder *recorder)
{
    struct hp_placement *placement = &recorder->placement;
    struct hp_setup *setup = &recorder->setup;
    /* A rank that follows its launch should find its place free, whenever it looks. */
    struct hp_claim claim = {
        .wanted = placement->wanted,
        .launch = recorder->launch,
        .rank = placement->is_left_out ? -1 : setup->rank,
        .rival_since_ns = placement->joins ? placement->started_ns : 1,
        .awaits_smaller = hp_clock_ns(CLOCK_MONOTONIC) < placement->deadline_ns,
        .may_be_mixed = placement->may_be_mixed,
    };
    struct hp_error err;
    if (hp_folder_claim(&claim, &err) < 0) {
        placement->may_be_mixed = claim.may_be_mixed;
        if (claim.awaits_smaller && errno == EBUSY)
            return false;
        warn_unrecorded(recorder, &err);
        return true;
    }
    bool has_moved = strcmp(claim.folder, setup->folder) != 0;
    snprintf(setup->folder, sizeof setup->folder, "%s", claim.folder);
    if (!placement->is_left_out)
        move_to_file(recorder);
    if (has_moved)
        clear_old_folder(recorder);
    if (has_moved || placement->joins)
        hp_fail(&placement->move_notice, "after MPI_Init, the run moved to %s", setup->folder);
    return true;
}

void hp_placement_update(struct hp_recorder *recorder, bool finish)
{
    struct hp_placement *placement = &recorder->placement;
    if (!placement->knows_rank || placement->is_final)
        return;
    placement->is_final = !placement->old_folder && !begin_move(recorder);
    while (!placement->is_final && !(placement->is_final = end_move(recorder)) && finish)
        poll(NULL, 0, JOIN_POLL_MS);
    if (placement->is_final)
        set_has_file(recorder, placement->has_file);
}
