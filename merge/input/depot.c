#include "merge/input/depot.h"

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

static int reopen_shared(struct hp_depot *depot, int flags, struct hp_error *err)
{
    hp_spill_file_deinit(&depot->spool);
    depot->spool.fd = open(depot->path, flags | O_NOFOLLOW | O_CLOEXEC);
    if (depot->spool.fd >= 0)
        return 0;
    if (errno != ENOENT)
        return hp_output_fail(depot->spool.folder, errno, err);
    return hp_fail(err,
                   "%s is not the folder that the first process sees; merge on a file system that "
                   "all nodes share, or with hprof-merge",
                   depot->spool.folder);
}

int hp_depot_init(struct hp_depot *depot, const char *folder, unsigned writers,
                  struct hp_error *err)
{
    *depot = (struct hp_depot){.spool = {.fd = -1, .folder = folder}, .writers = writers};
    hp_depot_choose_lane(depot, hp_transport()->index);
    if (hp_transport()->count == 1)
        return hp_spill_file_init(&depot->spool, folder, err);
    char path[PATH_MAX] = "";
    const char *made = hp_is_root() ? hp_output_share(folder, err) : path;
    if (hp_allreduce_status(made ? 0 : -1, err) < 0)
        return -1;
    if (hp_is_root())
        snprintf(path, sizeof path, "%s", made);
    hp_broadcast(path, sizeof path);
    depot->path = hp_strdup(path);
    if (!hp_is_root())
        hp_output_watch(path);
    return hp_allreduce_status(reopen_shared(depot, O_WRONLY, err), err);
}

void hp_depot_deinit(struct hp_depot *depot)
{
    hp_spill_file_deinit(&depot->spool);
    if (depot->path && !hp_is_root())
        hp_output_unwatch();
    free(depot->path);
    free(depot->buffer.items);
    *depot = (struct hp_depot){.spool.fd = -1};
}

void hp_depot_choose_lane(struct hp_depot *depot, unsigned writer)
{
    hp_depot_flush(depot);
    depot->next = writer * STRIPE_BYTES;
}

/* How many of `wanted` bytes lie together at *offset, which then moves past them within the
 * same writer's stripes. */
static size_t advance(const struct hp_depot *depot, uint64_t *offset, size_t wanted)
{
    size_t size = HP_MIN(wanted, STRIPE_BYTES - *offset % STRIPE_BYTES);
    *offset += size;
    if (*offset % STRIPE_BYTES == 0)
        *offset += (depot->writers - 1) * STRIPE_BYTES;
    return size;
}

static void write_at(struct hp_depot *depot, uint64_t next, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        uint64_t offset = next;
        size_t piece = advance(depot, &next, size - done);
        hp_spill_file_write(&depot->spool, offset, bytes + done, piece);
        done += piece;
    }
}

void hp_depot_flush(struct hp_depot *depot)
{
    write_at(depot, depot->buffer_offset, depot->buffer.items, depot->buffer.count);
    depot->buffer.count = 0;
}

struct hp_row_range hp_depot_put(struct hp_depot *depot, const void *bytes, size_t size)
{
    struct hp_row_range range = {.first = depot->next, .count = size};
    if (!depot->buffer.count)
        depot->buffer_offset = depot->next;
    HP_APPEND(depot->buffer, bytes, size);
    for (size_t done = 0; done < size;)
        done += advance(depot, &depot->next, size - done);
    if (depot->buffer.count >= HP_STAGING_BATCH_BYTES)
        hp_depot_flush(depot);
    return range;
}

bool hp_depot_get(struct hp_depot *depot, struct hp_row_range range, void *bytes)
{
    uint64_t next = range.first;
    for (size_t done = 0; done < range.count;) {
        uint64_t offset = next;
        size_t piece = advance(depot, &next, range.count - done);
        if (!hp_spill_file_read(&depot->spool, offset, (char *)bytes + done, piece))
            return false;
        done += piece;
    }
    return true;
}

bool hp_depot_get_block(struct hp_depot *depot, struct hp_row_range range,
                        struct hp_packed_block *packed)
{
    packed->items = hp_grow(packed->items, &packed->capacity, range.count, 1);
    packed->count = range.count;
    return hp_depot_get(depot, range, packed->items);
}

/* NFS shows one node's writes to another only if the file was closed before it is opened. It keeps
 * a removed file for as long as the node that removed it has it open. */
int hp_depot_seal(struct hp_depot *depot, struct hp_error *err)
{
    hp_depot_flush(depot);
    if (!depot->path)
        return hp_spill_file_check(&depot->spool, err);
    if (close(depot->spool.fd) < 0 && !depot->spool.failure)
        depot->spool.failure = errno;
    depot->spool.fd = -1;
    if (hp_allreduce_status(hp_spill_file_check(&depot->spool, err), err) < 0 ||
        hp_allreduce_status(reopen_shared(depot, O_RDONLY, err), err) < 0)
        return -1;
    if (hp_is_root())
        hp_output_unshare();
    return 0;
}
