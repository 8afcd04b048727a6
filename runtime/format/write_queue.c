#include "runtime/format/write_queue.h"

#include "runtime/base/clock.h"
#include "runtime/base/memory.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    /* An NFS client keeps writes to itself for 30 s or more. With a commit every second, this
     * leaves the server 4 s to take them before a reader's view is 10 s old. */
    SYNC_SECONDS = 5,
    WAKE_BYTES = 128 * 1024, /* less is not worth a context switch before the next commit */
    RETRY_MS = 20,           /* while the hook holds jobs back */
    STACK_BYTES = 512 * 1024,
    METADATA_CACHE_BYTES = 256 * 1024,
    CHUNK_CACHE_BYTES = 8 * 1024,
    LUSTRE_MAGIC = 0x0bd00bd0,
    GPFS_MAGIC = 0x47504653,
};

struct job {
    struct job *next;
    enum job_kind {
        JOB_ROWS,
        JOB_CHUNK,
        JOB_COMMIT
    } kind;
    size_t dataset, size;
    uint64_t first, count, estimate;
    char bytes[];
};

struct hp_write_queue {
    /* The thread's while there are jobs, else the caller's. */
    hid_t file;
    int fd; /* HDF5's */
    HP_ARRAY(hid_t) datasets;
    int64_t synced_ns;

    hp_write_hook *hook;
    void *context;
    bool has_thread;
    pthread_t thread;

    pthread_mutex_t lock; /* for the next two lines */
    struct job *jobs, **end;
    bool is_busy, is_ending;
    pthread_cond_t has_jobs, is_idle;

    _Atomic uint64_t backlog, commits_waiting;
    _Atomic bool is_awaited; /* by the caller, so jobs are not held back */
    _Atomic int64_t correction;
    _Atomic int failure;
};

void hp_write_queue_fail(struct hp_write_queue *queue, int cause)
{
    atomic_compare_exchange_strong(&queue->failure, &(int){0}, cause ? cause : EIO);
}

static void check(struct hp_write_queue *queue, int64_t status)
{
    if (status < 0)
        hp_write_queue_fail(queue, errno);
}

/* HDF5's metadata cache would otherwise grow to 32 MiB with the chunk index. */
static void limit_caches(hid_t access)
{
    H5AC_cache_config_t config = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5Pget_mdc_config(access, &config);
    config.set_initial_size = 1;
    config.initial_size = config.min_size = config.max_size = METADATA_CACHE_BYTES;
    H5Pset_mdc_config(access, &config);
    H5Pset_cache(access, 0, 13, CHUNK_CACHE_BYTES, 1);
}

/* HDF5 takes only names. So it creates `name`, and its descriptor is then replaced. What it has
 * written until then, it writes again when SWMR begins. */
static void create_file(struct hp_write_queue *queue, int fd, const char *name)
{
    hid_t access = hp_schema_access();
    H5Pset_fapl_sec2(access);
    limit_caches(access);
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
    queue->file = H5Fcreate(name, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    int *handle = NULL;
    if (queue->file < 0 || H5Fget_vfd_handle(queue->file, H5P_DEFAULT, (void **)&handle) < 0)
        hp_write_queue_fail(queue, errno);
    else
        check(queue, queue->fd = dup2(fd, *handle));
    H5Pclose(access);
    if (!queue->failure)
        check(queue, hp_schema_stamp(queue->file, HP_RANK_FORMAT, HP_RANK_VERSION));
}

struct hp_write_queue *hp_write_queue_create(int fd, const char *name)
{
    int cause = errno;
    struct hp_write_queue *queue = hp_alloc(1, sizeof *queue);
    queue->fd = -1;
    queue->end = &queue->jobs;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->has_jobs, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->is_idle, &monotonic);
    pthread_condattr_destroy(&monotonic);
    if (fd < 0) {
        hp_write_queue_fail(queue, cause);
    } else {
        create_file(queue, fd, name);
        close(fd);
    }
    return queue;
}

void hp_write_queue_add_dataset(struct hp_write_queue *queue, const struct hp_schema *schema,
                                size_t chunk_rows, bool compressed)
{
    if (queue->failure)
        return;
    hid_t dataset = hp_schema_create(queue->file, schema, chunk_rows, compressed);
    check(queue, dataset);
    *HP_PUSH(queue->datasets) = dataset;
}

static uint64_t file_size(const struct hp_write_queue *queue)
{
    hsize_t size = 0;
    H5Fget_filesize(queue->file, &size);
    return size;
}

void hp_write_queue_begin_swmr(struct hp_write_queue *queue)
{
    if (!queue->failure)
        check(queue, H5Fstart_swmr_write(queue->file));
    if (!queue->failure)
        queue->correction = (int64_t)file_size(queue);
}

/* Syncs follow commits, and nothing is written meanwhile, so each leaves the server a whole
 * snapshot. Lustre and GPFS show all clients the same data anyway, and syncs load their servers. */
static void sync_if_due(struct hp_write_queue *queue)
{
    int64_t now = hp_clock_ns(CLOCK_MONOTONIC);
    if (queue->failure || now - queue->synced_ns < SYNC_SECONDS * HP_SECOND - HP_SECOND / 2)
        return;
    queue->synced_ns = now;
    struct statfs system;
    if (fstatfs(queue->fd, &system) == 0 &&
        (system.f_type == LUSTRE_MAGIC || system.f_type == GPFS_MAGIC))
        return;
    /* This is where NFS reports a full disk. The exceptions say that there is no such call. */
    if (fdatasync(queue->fd) < 0 && errno != EINVAL && errno != ENOSYS && errno != EOPNOTSUPP &&
        errno != EINTR)
        hp_write_queue_fail(queue, errno);
}

static int carry_out(struct hp_write_queue *queue, const struct job *job, const void *bytes)
{
    hid_t dataset = queue->datasets.items[job->dataset];
    if (job->kind == JOB_ROWS)
        return hp_schema_write(dataset, job->first, job->count, bytes);
    if (job->kind == JOB_CHUNK) {
        if (H5Dset_extent(dataset, &(hsize_t){job->first + job->count}) < 0)
            return -1;
        return H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, &(hsize_t){job->first}, job->size, bytes);
    }
    if (H5Fflush(queue->file, H5F_SCOPE_LOCAL) < 0 ||
        hp_schema_write(dataset, job->first, 1, bytes) < 0 || H5Dflush(dataset) < 0)
        return -1;
    queue->correction = (int64_t)(file_size(queue) - job->estimate);
    return 0;
}

/* About how much the jobs add to a file of `size` bytes. Most rows are written in place. */
static uint64_t growth_of(const struct hp_write_queue *queue, const struct job *jobs, uint64_t size)
{
    uint64_t end = size;
    for (const struct job *job = jobs; job; job = job->next) {
        if (job->kind == JOB_CHUNK)
            end += job->size;
        else if (job->kind == JOB_COMMIT)
            end = HP_MAX(end, job->estimate + (uint64_t)queue->correction);
    }
    return end - size;
}

/* HDF5 cannot go on after a failed write, so a full file system has to be waited out beforehand. */
static void await_room(struct hp_write_queue *queue, const struct job *jobs)
{
    uint64_t size = file_size(queue), growth = growth_of(queue, jobs, size);
    while (!queue->hook(queue->context, size, growth) && !queue->is_awaited)
        nanosleep(&(struct timespec){.tv_nsec = RETRY_MS * HP_MILLISECOND}, NULL);
}

static void carry_out_all(struct hp_write_queue *queue, struct job *jobs)
{
    if (!queue->failure)
        await_room(queue, jobs);
    for (struct job *job = jobs, *next; job; job = next) {
        next = job->next;
        if (!queue->failure)
            check(queue, carry_out(queue, job, job->bytes));
        if (job->kind == JOB_COMMIT) {
            pthread_mutex_lock(&queue->lock);
            queue->commits_waiting--;
            pthread_cond_signal(&queue->is_idle);
            pthread_mutex_unlock(&queue->lock);
            sync_if_due(queue);
        }
        queue->backlog -= sizeof *job + job->size;
        free(job);
    }
}

static void *run_thread(void *argument)
{
    struct hp_write_queue *queue = argument;
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL); /* a thread-safe HDF5 keeps this for each thread */
    pthread_mutex_lock(&queue->lock);
    while (queue->jobs || !queue->is_ending) {
        struct job *jobs = queue->jobs;
        if (!jobs) {
            pthread_cond_wait(&queue->has_jobs, &queue->lock);
            continue;
        }
        queue->jobs = NULL;
        queue->end = &queue->jobs;
        queue->is_busy = true;
        pthread_mutex_unlock(&queue->lock);
        carry_out_all(queue, jobs);
        pthread_mutex_lock(&queue->lock);
        queue->is_busy = false;
        pthread_cond_signal(&queue->is_idle);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

void hp_write_queue_start(struct hp_write_queue *queue, hp_write_hook *hook, void *context)
{
    queue->hook = hook;
    queue->context = context;
    queue->synced_ns = hp_clock_ns(CLOCK_MONOTONIC);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, before; /* signals are for the caller, whose sleep they must end */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    queue->has_thread = pthread_create(&queue->thread, &attributes, run_thread, queue) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

/* Returns once the file is the caller's. */
static void finish_jobs(struct hp_write_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    pthread_cond_signal(&queue->has_jobs);
    queue->is_awaited = true;
    while (queue->jobs || queue->is_busy)
        pthread_cond_wait(&queue->is_idle, &queue->lock);
    queue->is_awaited = false;
    pthread_mutex_unlock(&queue->lock);
}

/* Without a thread, or without memory for the copy, the caller waits for the file system. */
static void write_now(struct hp_write_queue *queue, const struct job *job, const void *bytes)
{
    finish_jobs(queue);
    if (!queue->failure)
        check(queue, carry_out(queue, job, bytes));
    if (queue->hook && !queue->failure) {
        queue->hook(queue->context, file_size(queue), 0);
        if (job->kind == JOB_COMMIT)
            sync_if_due(queue);
    }
}

static void submit(struct hp_write_queue *queue, const struct job *job, const void *bytes)
{
    if (queue->failure)
        return;
    struct job *copy = queue->has_thread ? malloc(sizeof *job + job->size) : NULL;
    if (!copy) {
        write_now(queue, job, bytes);
        return;
    }
    *copy = *job;
    memcpy(copy->bytes, bytes, job->size);
    queue->backlog += sizeof *job + job->size;
    queue->commits_waiting += job->kind == JOB_COMMIT;
    pthread_mutex_lock(&queue->lock);
    *queue->end = copy;
    queue->end = &copy->next;
    pthread_mutex_unlock(&queue->lock);
    if (job->kind == JOB_COMMIT || queue->backlog >= WAKE_BYTES)
        pthread_cond_signal(&queue->has_jobs);
}

void hp_write_queue_rows(struct hp_write_queue *queue, size_t dataset, uint64_t first,
                         uint64_t count, const void *rows, size_t size)
{
    struct job job = {
        .kind = JOB_ROWS, .dataset = dataset, .first = first, .count = count, .size = size};
    if (count)
        submit(queue, &job, rows);
}

void hp_write_queue_chunk(struct hp_write_queue *queue, size_t dataset, uint64_t first,
                          uint64_t count, const void *chunk, size_t size)
{
    struct job job = {
        .kind = JOB_CHUNK, .dataset = dataset, .first = first, .count = count, .size = size};
    submit(queue, &job, chunk);
}

void hp_write_queue_commit(struct hp_write_queue *queue, size_t dataset, uint64_t number,
                           const void *row, size_t size, uint64_t estimate)
{
    struct job job = {.kind = JOB_COMMIT,
                      .dataset = dataset,
                      .first = number,
                      .size = size,
                      .estimate = estimate};
    submit(queue, &job, row);
}

int64_t hp_write_queue_correction(const struct hp_write_queue *queue)
{
    return queue->correction;
}

uint64_t hp_write_queue_backlog(const struct hp_write_queue *queue)
{
    return queue->backlog;
}

int hp_write_queue_failure(const struct hp_write_queue *queue)
{
    return queue->failure;
}

bool hp_write_queue_wait(struct hp_write_queue *queue, int timeout_ms)
{
    if (timeout_ms < 0)
        finish_jobs(queue);
    int64_t end_ns = hp_clock_ns(CLOCK_MONOTONIC) + timeout_ms * HP_MILLISECOND;
    const struct timespec end = {end_ns / HP_SECOND, end_ns % HP_SECOND};
    pthread_mutex_lock(&queue->lock);
    queue->is_awaited = timeout_ms > 0;
    for (int status = 0; timeout_ms > 0 && queue->commits_waiting && !status;)
        status = pthread_cond_timedwait(&queue->is_idle, &queue->lock, &end);
    queue->is_awaited = false;
    pthread_mutex_unlock(&queue->lock);
    return !queue->commits_waiting;
}

void hp_write_queue_move(struct hp_write_queue *queue, int fd)
{
    check(queue, fd);
    finish_jobs(queue);
    off_t copied = 0;
    for (ssize_t size = 1; size > 0 && !queue->failure;)
        check(queue, size = sendfile(fd, queue->fd, &copied, INT32_MAX));
    /* An HDF5 that was built without pwrite remembers the offset. */
    if (!queue->failure)
        check(queue, lseek(fd, lseek(queue->fd, 0, SEEK_CUR), SEEK_SET));
    if (!queue->failure)
        check(queue, dup2(fd, queue->fd));
    if (fd >= 0)
        close(fd);
}

void hp_write_queue_discard(struct hp_write_queue *queue, int cause)
{
    hp_write_queue_fail(queue, cause);
    finish_jobs(queue);
    if (queue->fd >= 0)
        check(queue, ftruncate(queue->fd, 0));
}

void hp_write_queue_destroy(struct hp_write_queue *queue)
{
    if (queue->has_thread) {
        pthread_mutex_lock(&queue->lock);
        queue->is_ending = true;
        queue->is_awaited = true;
        pthread_cond_signal(&queue->has_jobs);
        pthread_mutex_unlock(&queue->lock);
        pthread_join(queue->thread, NULL);
    }
    /* After a failure, closing would write metadata that points at data which is not there. */
    if (!queue->failure)
        H5Fclose(queue->file);
    pthread_mutex_destroy(&queue->lock);
    pthread_cond_destroy(&queue->has_jobs);
    pthread_cond_destroy(&queue->is_idle);
    free(queue->datasets.items);
    free(queue);
}
