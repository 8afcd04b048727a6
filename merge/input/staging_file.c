#include "merge/input/staging_file.h"

#include "merge/parallel/pool.h"
#include "merge/parallel/transport.h"
#include "merge/run/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const uint64_t STRIPE_BYTES = (uint64_t)1 << 20;
/* A short thread's block has some 200 bytes, which are not worth a system call of their own. */
static const size_t MIN_WRITE_BYTES = 256 << 10;

static int reopen_shared(struct hp_staging_file *staging, int flags, struct hp_error *err)
{
    hp_spill_file_deinit(&staging->spill);
    staging->spill.fd = open(staging->path, flags | O_NOFOLLOW | O_CLOEXEC);
    if (staging->spill.fd >= 0)
        return 0;
    if (errno != ENOENT)
        return hp_merge_output_fail(staging->spill.folder, errno, err);
    return hp_fail(err,
                   "%s is not the folder that the first process sees; merge on a file system that "
                   "all nodes share, or with hprof-merge",
                   staging->spill.folder);
}

int hp_staging_file_init(struct hp_staging_file *staging, const char *folder, unsigned writers,
                         struct hp_error *err)
{
    *staging = (struct hp_staging_file){.spill = {.fd = -1, .folder = folder}, .writers = writers};
    hp_staging_file_choose_writer(staging, hp_transport()->index);
    if (hp_transport()->count == 1)
        return hp_spill_file_init(&staging->spill, folder, err);
    char path[PATH_MAX] = "";
    const char *made = hp_is_root() ? hp_merge_output_share(folder, err) : path;
    if (hp_allreduce_status(made ? 0 : -1, err) < 0)
        return -1;
    if (hp_is_root())
        snprintf(path, sizeof path, "%s", made);
    hp_broadcast(path, sizeof path);
    staging->path = hp_strdup(path);
    if (!hp_is_root())
        hp_merge_output_watch(path);
    return hp_allreduce_status(reopen_shared(staging, O_WRONLY, err), err);
}

void hp_staging_file_deinit(struct hp_staging_file *staging)
{
    hp_spill_file_deinit(&staging->spill);
    if (staging->path && !hp_is_root())
        hp_merge_output_unwatch();
    free(staging->path);
    free(staging->buffer.items);
    *staging = (struct hp_staging_file){.spill.fd = -1};
}

void hp_staging_file_choose_writer(struct hp_staging_file *staging, unsigned writer)
{
    hp_staging_file_flush(staging);
    staging->next = writer * STRIPE_BYTES;
}

/* How many of `wanted` bytes lie together at *offset, which then moves past them within the
 * same writer's stripes. */
static size_t advance(const struct hp_staging_file *staging, uint64_t *offset, size_t wanted)
{
    size_t size = HP_MIN(wanted, STRIPE_BYTES - *offset % STRIPE_BYTES);
    *offset += size;
    if (*offset % STRIPE_BYTES == 0)
        *offset += (staging->writers - 1) * STRIPE_BYTES;
    return size;
}

static void write_at(struct hp_staging_file *staging, uint64_t next, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        uint64_t offset = next;
        size_t piece = advance(staging, &next, size - done);
        hp_spill_file_write(&staging->spill, offset, bytes + done, piece);
        done += piece;
    }
}

void hp_staging_file_flush(struct hp_staging_file *staging)
{
    write_at(staging, staging->buffer_offset, staging->buffer.items, staging->buffer.count);
    staging->buffer.count = 0;
}

struct hp_row_range hp_staging_file_append(struct hp_staging_file *staging, const void *bytes,
                                           size_t size)
{
    struct hp_row_range range = {.first = staging->next, .count = size};
    if (!staging->buffer.count)
        staging->buffer_offset = staging->next;
    HP_APPEND(staging->buffer, bytes, size);
    for (size_t done = 0; done < size;)
        done += advance(staging, &staging->next, size - done);
    if (staging->buffer.count >= MIN_WRITE_BYTES)
        hp_staging_file_flush(staging);
    return range;
}

bool hp_staging_file_read(struct hp_staging_file *staging, struct hp_row_range range, void *bytes)
{
    uint64_t next = range.first;
    for (size_t done = 0; done < range.count;) {
        uint64_t offset = next;
        size_t piece = advance(staging, &next, range.count - done);
        if (!hp_spill_file_read(&staging->spill, offset, (char *)bytes + done, piece))
            return false;
        done += piece;
    }
    return true;
}

bool hp_staging_file_read_block(struct hp_staging_file *staging, struct hp_row_range range,
                                struct hp_packed_block *packed)
{
    packed->items = hp_grow(packed->items, &packed->capacity, range.count, 1);
    packed->count = range.count;
    return hp_staging_file_read(staging, range, packed->items);
}

/* NFS shows one node's writes to another only if the file was closed before it is opened. It keeps
 * a removed file for as long as the node that removed it has it open. */
int hp_staging_file_end_writing(struct hp_staging_file *staging, struct hp_error *err)
{
    hp_staging_file_flush(staging);
    if (!staging->path)
        return hp_spill_file_check(&staging->spill, err);
    if (close(staging->spill.fd) < 0 && !staging->spill.failure)
        staging->spill.failure = errno;
    staging->spill.fd = -1;
    if (hp_allreduce_status(hp_spill_file_check(&staging->spill, err), err) < 0 ||
        hp_allreduce_status(reopen_shared(staging, O_RDONLY, err), err) < 0)
        return -1;
    if (hp_is_root())
        hp_merge_output_unshare();
    return 0;
}
