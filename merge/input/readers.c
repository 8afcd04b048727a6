#include "merge/input/readers.h"

#include "merge/input/staged_rank.h"
#include "merge/parallel/pool.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const int64_t WAIT_FOR_RECORDERS_NS = 3000000000;
/* A recorder writes every second, and later on a busy host. */
static const int64_t WAIT_FOR_CHANGE_NS = 2000000000;
static const long POLL_NS = 50000000;

enum {
    /* Less than either is not worth a process. */
    FILES_PER_CHILD = 32,
    BYTES_PER_CHILD = 4 << 20,
};

struct readers {
    struct hp_location *location;
    struct hp_staging_file *staging;
    struct hp_progress *progress;
};

unsigned hp_readers_count(const struct hp_location *location, unsigned threads)
{
    if (hp_transport()->count > 1)
        return hp_transport()->count;
    size_t files = location->inputs.count, most = hp_pool_size(threads, files);
    uint64_t bytes = 0;
    struct stat status;
    for (size_t i = 0; i < files && files < most * FILES_PER_CHILD; i++)
        if (stat(location->inputs.items[i].path, &status) == 0)
            bytes += (uint64_t)status.st_size;
    return hp_pool_size(most, HP_MAX(files / FILES_PER_CHILD, bytes / BYTES_PER_CHILD));
}

static bool is_staged(const struct hp_input *input)
{
    return input->staged.range.count > 0;
}

static void read_share(const struct readers *readers, struct hp_input *inputs, unsigned writer)
{
    size_t count = readers->location->inputs.count;
    for (size_t i = writer; i < count; i += readers->staging->writers) {
        if (writer == 0)
            hp_progress_show(readers->progress, "reading rank files", (double)i, (double)count);
        struct hp_input input = inputs[i];
        hp_staged_rank_write(&input, readers->staging, readers->location->launch, true);
        if (readers->staging->spill.failure)
            return;
        inputs[i] = input;
    }
}

static _Noreturn void run_child(const struct readers *readers, struct hp_input *inputs,
                                unsigned writer, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(HP_EXIT_FAILURE);
    hp_staging_file_choose_writer(readers->staging, writer);
    read_share(readers, inputs, writer);
    _exit(0);
}

/* Whatever a child leaves unread, for any reason, the parent reads afterwards. */
static void read_with_children(const struct readers *readers)
{
    struct hp_input *inputs = readers->location->inputs.items;
    size_t size = readers->location->inputs.count * sizeof *inputs;
    struct hp_input *shared =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        hp_out_of_memory();
    memcpy(shared, inputs, size);
    unsigned writers = readers->staging->writers;
    pid_t parent = getpid(), *children = hp_alloc(writers, sizeof *children);
    for (unsigned writer = 1; writer < writers; writer++) {
        children[writer] = fork();
        if (children[writer] == 0)
            run_child(readers, shared, writer, parent);
    }
    read_share(readers, shared, 0);
    for (unsigned writer = 1; writer < writers; writer++)
        while (children[writer] > 0 && waitpid(children[writer], NULL, 0) < 0 && errno == EINTR)
            continue;
    memcpy(inputs, shared, size);
    free(children);
    munmap(shared, size);
}

/* Whether the file is written to again by the deadline. Its age alone does not tell
 * a running job from one that has just been killed together with its recorders. */
static bool is_live(struct hp_input input, int64_t deadline)
{
    int64_t modified_ns = input.modified_ns;
    for (uint64_t ignored; hp_rank_file_is_being_written(input.path, &ignored);) {
        hp_input_refresh(&input);
        if (input.modified_ns != modified_ns)
            return true;
        if (hp_progress_now() >= deadline)
            break;
        nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
    }
    return false;
}

/* Reads the files whose recorders were still running. If any rank has ended, the job is ending, so
 * it waits for them a little: the launcher may have returned before they finished. */
static void read_deferred_files(const struct readers *readers)
{
    struct hp_location *location = readers->location;
    int64_t running = 1;
    for (size_t i = 0; i < location->inputs.count; i++)
        running &= !location->inputs.items[i].staged.ended;
    hp_allreduce_min(&running, 1);
    int64_t deadline = hp_progress_now() + (running ? 0 : WAIT_FOR_RECORDERS_NS);
    int64_t change_deadline = hp_progress_now() + WAIT_FOR_CHANGE_NS;
    for (uint32_t i = 0; i < location->inputs.count; i++) {
        struct hp_input *input = &location->inputs.items[i];
        if (!hp_process_owns(i) || is_staged(input))
            continue;
        bool was_live = !input->staged.ended && is_live(*input, change_deadline);
        while (!is_staged(input) && !readers->staging->spill.failure) {
            hp_progress_show(readers->progress, "reading files that are still being written", i,
                             (double)location->inputs.count);
            hp_staged_rank_write(input, readers->staging, location->launch,
                                 hp_progress_now() < deadline);
            if (!is_staged(input))
                nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
        }
        input->staged.is_live = was_live;
    }
}

/* A file that one node lacks must not pass for a damaged one. */
static int check_files_are_visible(const struct hp_location *location, struct hp_error *err)
{
    for (uint32_t i = 0; !hp_is_root() && i < location->inputs.count; i++) {
        const char *path = location->inputs.items[i].path;
        struct stat status;
        if (hp_process_owns(i) && lstat(path, &status) < 0 && errno == ENOENT)
            return hp_fail(err,
                           "%s is missing here; keep the run on a file system that all nodes "
                           "share, or merge it with hprof-merge",
                           path);
    }
    return 0;
}

int hp_readers_run(struct hp_location *location, struct hp_staging_file *staging,
                   struct hp_progress *progress, struct hp_error *err)
{
    static const struct hp_part parts[] = {HP_PART(struct hp_input, size),
                                           HP_PART(struct hp_input, modified_ns),
                                           HP_PART(struct hp_input, staged),
                                           {0}};
    if (hp_allreduce_status(check_files_are_visible(location, err), err) < 0)
        return -1;
    struct readers readers = {.location = location, .staging = staging, .progress = progress};
    if (staging->writers > hp_transport()->count)
        read_with_children(&readers);
    else
        read_share(&readers, location->inputs.items, hp_transport()->index);
    read_deferred_files(&readers);
    hp_gather_items(location->inputs.items, location->inputs.count, sizeof(struct hp_input), parts);
    return hp_staging_file_end_writing(staging, err);
}
