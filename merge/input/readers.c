#include "merge/input/readers.h"

#include "merge/input/parcel.h"
#include "merge/parallel/pool.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const int64_t PATIENCE_NS = 3000000000;
static const long POLL_NS = 50000000;

enum {
    FILES_PER_CHILD = 32 /* fewer are not worth a process */
};

struct reading {
    struct hp_location *location;
    struct hp_depot *depot;
    struct hp_progress *progress;
};

unsigned hp_readers_count(const struct hp_location *location, unsigned threads)
{
    if (hp_transport()->count > 1)
        return hp_transport()->count;
    return hp_pool_size(threads, location->inputs.count / FILES_PER_CHILD);
}

static bool has_parcel(const struct hp_input *input)
{
    return input->receipt.place.count > 0;
}

static void read_share(const struct reading *reading, struct hp_input *inputs, unsigned lane)
{
    size_t count = reading->location->inputs.count;
    for (size_t i = lane; i < count; i += reading->depot->lanes) {
        if (lane == 0)
            hp_progress_show(reading->progress, "reading rank files", (double)i, (double)count);
        struct hp_input input = inputs[i];
        hp_parcel_send(&input, reading->depot, reading->location->launch, true);
        if (reading->depot->spool.failure)
            return;
        inputs[i] = input;
    }
}

static _Noreturn void be_child(const struct reading *reading, struct hp_input *inputs,
                               unsigned lane, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(HP_EXIT_FAILURE);
    hp_depot_choose_lane(reading->depot, lane);
    read_share(reading, inputs, lane);
    _exit(0);
}

/* Whatever a child leaves unread, for any reason, the parent reads afterwards. */
static void read_with_children(const struct reading *reading)
{
    struct hp_input *inputs = reading->location->inputs.items;
    size_t size = reading->location->inputs.count * sizeof *inputs;
    struct hp_input *shared =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        hp_out_of_memory();
    memcpy(shared, inputs, size);
    unsigned lanes = reading->depot->lanes;
    pid_t parent = getpid(), *children = hp_alloc(lanes, sizeof *children);
    for (unsigned lane = 1; lane < lanes; lane++) {
        children[lane] = fork();
        if (children[lane] == 0)
            be_child(reading, shared, lane, parent);
    }
    read_share(reading, shared, 0);
    for (unsigned lane = 1; lane < lanes; lane++)
        while (children[lane] > 0 && waitpid(children[lane], NULL, 0) < 0 && errno == EINTR)
            continue;
    memcpy(inputs, shared, size);
    free(children);
    munmap(shared, size);
}

/* Once a rank has ended the others are about to, and a launcher may not have waited. */
static void read_the_rest(const struct reading *reading)
{
    struct hp_location *location = reading->location;
    int64_t running = 1;
    for (size_t i = 0; i < location->inputs.count; i++)
        running &= !location->inputs.items[i].receipt.ended;
    hp_allreduce_min(&running, 1);
    int64_t deadline = hp_progress_now() + (running ? 0 : PATIENCE_NS);
    for (uint32_t i = 0; i < location->inputs.count; i++) {
        struct hp_input *input = &location->inputs.items[i];
        while (hp_process_owns(i) && !has_parcel(input) && !reading->depot->spool.failure) {
            hp_progress_show(reading->progress, "reading files that are still being written", i,
                             (double)location->inputs.count);
            hp_parcel_send(input, reading->depot, location->launch, hp_progress_now() < deadline);
            if (!has_parcel(input))
                nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
        }
    }
}

/* A file that one node lacks must not pass for a damaged one. */
static int check_sight(const struct hp_location *location, struct hp_error *err)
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

int hp_readers_run(struct hp_location *location, struct hp_depot *depot,
                   struct hp_progress *progress, struct hp_error *err)
{
    static const struct hp_part parts[] = {HP_PART(struct hp_input, size),
                                           HP_PART(struct hp_input, modified_ns),
                                           HP_PART(struct hp_input, receipt),
                                           {0}};
    if (hp_allreduce_status(check_sight(location, err), err) < 0)
        return -1;
    struct reading reading = {location, depot, progress};
    if (depot->lanes > hp_transport()->count)
        read_with_children(&reading);
    else
        read_share(&reading, location->inputs.items, hp_transport()->index);
    read_the_rest(&reading);
    hp_gather_items(location->inputs.items, location->inputs.count, sizeof(struct hp_input), parts);
    return hp_depot_seal(depot, err);
}
