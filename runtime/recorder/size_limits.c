#include "runtime/recorder/size_limits.h"

#include "runtime/recorder/recorder.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    KIB = 1024,
    MIN_FILE_BYTES = 104 * KIB, /* less has no room for the essential totals */
    BLOCK_BYTES = 4 * KIB,      /* by which a file may take more than its size */
    FOLDER_BYTES = 20 * KIB,    /* the folders themselves, and `launch` */
    /* Of the reserve, so that totals go on after the job has filled the file system. */
    MAX_GRACE_BYTES = 256 * KIB,
    MIN_GRACE_BYTES = 32 * KIB, /* for essential totals, which wait in memory if they must */
    LATE_SHARES = 32,           /* a run takes one of these, of what is left after the first half */
    MAX_ASSUMED_RANKS = 65536,
    /* Asking a parallel file system for its space is expensive. These bound how often a run asks,
     * apart from when it has itself used up much of what there was. */
    READINGS_PER_SECOND = 100,
    RELAXED_SECONDS = 10,
    READINGS_PER_SPARE = 64, /* enough to notice in time that other runs are writing too */
};

static const uint64_t AMPLE_BYTES = (uint64_t)16 << 30;

/* This rank's place among those that record. */
struct place {
    uint64_t index, count;
    bool is_count_assumed;
};

/* Until the size of the job is known, rank r of b bits takes the share 1 / (2^b b (b + 1)). These
 * add up to a half, however many ranks there turn out to be. */
static struct place place_of(const struct hp_recorder *recorder)
{
    const struct hp_state_row *state = &recorder->state;
    const struct hp_rank_set *chosen = &recorder->output.limits.chosen;
    bool knows_size = recorder->setup.size > 0 || state->mpi_phase != HP_MPI_UNUSED;
    if (!chosen->count && knows_size)
        return (struct place){(uint64_t)state->rank, (uint64_t)HP_MAX(state->size, 1), false};
    if (!chosen->count) {
        uint64_t bits = 64 - (uint64_t)__builtin_clzll((uint64_t)state->rank + 1);
        return (struct place){(uint64_t)state->rank,
                              HP_MIN(bits * (bits + 1) << bits, MAX_ASSUMED_RANKS), true};
    }
    struct place place = {0};
    int64_t size = knows_size ? state->size : INT32_MAX;
    for (size_t i = 0; i < chosen->count; i++) {
        int64_t first = chosen->ranges[i].first, end = (int64_t)chosen->ranges[i].last + 1;
        place.index += (uint64_t)HP_MAX(HP_MIN(end, state->rank) - first, 0);
        place.count += (uint64_t)HP_MAX(HP_MIN(end, size) - first, 0);
    }
    place.count = HP_MAX(place.count, 1);
    return place;
}

static uint64_t min_total(uint64_t ranks)
{
    return FOLDER_BYTES + ranks * (MIN_FILE_BYTES + BLOCK_BYTES);
}

/* Ranks that assume different counts must still agree on the parts: a half for the smallest files
 * of the lowest ranks, a quarter for modules, and a quarter for the shares. */
static struct hp_limit divide_without_count(uint64_t total, struct place place,
                                            enum hp_limit_cause cause)
{
    uint64_t for_smallest = HP_MAX(total / 2, HP_MIN(total, min_total(1)));
    uint64_t quarter = (total - for_smallest) / 2;
    if (for_smallest < min_total(place.index + 1))
        return (struct hp_limit){0, 0, cause};
    return (struct hp_limit){MIN_FILE_BYTES + quarter / place.count, quarter, cause};
}

/* Rank files come before modules. Where not all of them fit, the lowest ranks have one. */
static struct hp_limit divide(uint64_t total, struct place place, enum hp_limit_cause cause)
{
    if (place.is_count_assumed)
        return divide_without_count(total, place, cause);
    if (total < min_total(place.count))
        return (struct hp_limit){total >= min_total(place.index + 1) ? MIN_FILE_BYTES : 0, 0,
                                 cause};
    uint64_t module_bytes = HP_MIN(total / 4, total - min_total(place.count));
    return (struct hp_limit){(total - FOLDER_BYTES - module_bytes) / place.count - BLOCK_BYTES,
                             module_bytes, cause};
}

static void lower(struct hp_limit *limit, uint64_t file_bytes, enum hp_limit_cause cause)
{
    if (file_bytes >= limit->file_bytes)
        return;
    limit->file_bytes = file_bytes;
    limit->cause = cause;
}

void hp_limits_init(struct hp_limits *limits, const char *ranks)
{
    struct hp_error ignored;
    if (*ranks)
        hp_parse_rank_set(ranks, &limits->chosen, &ignored);
    struct rlimit size = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &size);
    limits->ulimit_bytes = size.rlim_cur;
    limits->folder = open("/dev/null", O_RDONLY | O_CLOEXEC);
    limits->rank_count = 1;
}

void hp_limits_set_folder(struct hp_limits *limits, const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    limits->first = hp_space_read(fd);
    limits->has_folder = fd >= 0 && dup2(fd, limits->folder) >= 0;
    limits->disk_bytes = limits->halfway_bytes = UINT64_MAX;
    limits->new_spare_bytes = UINT64_MAX;
    if (fd >= 0)
        close(fd);
}

static void apply_reading(struct hp_limits *limits, uint64_t size, uint64_t ranks)
{
    uint64_t spare = atomic_exchange(&limits->new_spare_bytes, UINT64_MAX);
    if (spare == UINT64_MAX)
        return;
    uint64_t present = hp_sink_min_limit(size), half = limits->first.spare_bytes / 2;
    limits->halfway_bytes =
        spare > half ? present + (spare - half) / ranks : HP_MIN(limits->halfway_bytes, present);
    uint64_t grace = HP_MIN(limits->new_reserve_bytes / 4 / ranks, MAX_GRACE_BYTES);
    limits->disk_bytes = HP_MAX(limits->halfway_bytes + HP_MAX(spare / LATE_SHARES / ranks, grace),
                                HP_MIN(limits->disk_bytes, present + MIN_GRACE_BYTES));
    limits->disk_is_quota = limits->new_is_quota;
}

struct hp_limit hp_limits_update(struct hp_recorder *recorder, uint64_t size)
{
    struct hp_limits *limits = &recorder->output.limits;
    struct place place = place_of(recorder);
    limits->rank_count = place.count;
    limits->known_ranks = place.is_count_assumed ? place.index + 1 : place.count;
    apply_reading(limits, size, place.count);

    uint64_t spare = limits->first.spare_bytes;
    uint64_t needed = min_total(place.is_count_assumed ? 1 : place.count);
    struct hp_limit run = divide(recorder->setup.max_run_size, place, HP_LIMIT_RUN);
    struct hp_limit disk = divide(HP_MAX(spare / 2, HP_MIN(spare, needed)), place,
                                  limits->first.is_quota ? HP_LIMIT_QUOTA : HP_LIMIT_DISK);
    struct hp_limit limit = {recorder->setup.max_size, HP_MIN(run.module_bytes, disk.module_bytes),
                             HP_LIMIT_FILE};
    lower(&limit, run.file_bytes, run.cause);
    lower(&limit, limits->ulimit_bytes, HP_LIMIT_ULIMIT);
    lower(&limit, disk.file_bytes, disk.cause);
    lower(&limit, limits->disk_bytes, limits->disk_is_quota ? HP_LIMIT_QUOTA : HP_LIMIT_DISK);
    if (!limits->first.spare_files)
        lower(&limit, 0, limits->first.is_file_quota ? HP_LIMIT_QUOTA : HP_LIMIT_DISK);
    return limit;
}

bool hp_limits_watch(void *context, uint64_t size, uint64_t growth)
{
    struct hp_limits *limits = context;
    int64_t now = hp_clock_ns(CLOCK_MONOTONIC);
    if (!limits->has_folder)
        return true;
    if (size + growth < limits->next_size && now < limits->next_ns)
        return !growth || size + growth <= limits->max_size;
    struct hp_space space = hp_space_read(limits->folder);
    uint64_t ranks = limits->rank_count;
    limits->new_is_quota = space.is_quota;
    limits->new_reserve_bytes = space.reserve_bytes;
    limits->new_spare_bytes = space.spare_bytes;
    uint64_t available = space.spare_bytes + space.reserve_bytes;
    limits->max_size = size + available / 2 / HP_MAX(limits->known_ranks, 1);
    limits->next_size = size + growth + available / READINGS_PER_SPARE / ranks + 1;
    int64_t seconds = HP_MAX(space.spare_bytes < AMPLE_BYTES ? 1 : RELAXED_SECONDS,
                             (int64_t)ranks / READINGS_PER_SECOND);
    limits->next_ns = now + seconds * HP_SECOND - HP_SECOND / 2;
    return !growth || size + growth <= limits->max_size;
}
