#include "merge/parallel/spill_space.h"

#include "merge/parallel/pool.h"
#include "merge/run/output.h"

#include <stdlib.h>

void hp_spill_space_init(struct hp_spill_space *space, const char *folder, unsigned workers)
{
    *space = (struct hp_spill_space){
        .folder = folder, .workers = workers, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < HP_SPILL_FILES; i++)
        space->files[i].fd = -1;
}

void hp_spill_space_deinit(struct hp_spill_space *space)
{
    for (size_t i = 0; i < HP_MIN(space->extent_count, HP_SPILL_FILES); i++)
        if (space->files[i].fd >= 0)
            hp_close_in_background(space->files[i].fd);
    free(space->free_extents.items);
    *space = (struct hp_spill_space){0};
}

uint32_t hp_extent_acquire(struct hp_spill_space *space)
{
    pthread_mutex_lock(&space->lock);
    uint32_t extent;
    if (space->free_extents.count) {
        extent = space->free_extents.items[--space->free_extents.count];
    } else {
        extent = space->extent_count++;
        struct hp_error kept_in_the_file;
        if (extent < HP_SPILL_FILES)
            hp_spill_file_init(&space->files[extent], space->folder, &kept_in_the_file);
    }
    pthread_mutex_unlock(&space->lock);
    return extent;
}

void hp_extent_release(struct hp_spill_space *space, uint32_t extent)
{
    pthread_mutex_lock(&space->lock);
    *HP_PUSH(space->free_extents) = extent;
    pthread_mutex_unlock(&space->lock);
}

static uint64_t offset_in_file(uint32_t extent)
{
    return (uint64_t)(extent / HP_SPILL_FILES) * HP_EXTENT_BYTES;
}

void hp_extent_write(struct hp_spill_space *space, uint32_t extent, const void *bytes, size_t size)
{
    hp_spill_file_write(&space->files[extent % HP_SPILL_FILES], offset_in_file(extent), bytes,
                        size);
}

bool hp_extent_read(struct hp_spill_space *space, uint32_t extent, size_t offset, void *bytes,
                    size_t size)
{
    return hp_spill_file_read(&space->files[extent % HP_SPILL_FILES],
                              offset_in_file(extent) + offset, bytes, size);
}

static bool take_free_extent(struct hp_spill_space *space, uint32_t *extent)
{
    pthread_mutex_lock(&space->lock);
    bool has_one = space->free_extents.count > 0;
    if (has_one)
        *extent = space->free_extents.items[--space->free_extents.count];
    pthread_mutex_unlock(&space->lock);
    return has_one;
}

/* The lock is not held meanwhile, since a file system may wait for its disk each time. */
void hp_spill_space_trim(struct hp_spill_space *space)
{
    HP_ARRAY(uint32_t) trimmed = {0};
    for (uint32_t extent; take_free_extent(space, &extent); *HP_PUSH(trimmed) = extent)
        hp_spill_file_discard(&space->files[extent % HP_SPILL_FILES], offset_in_file(extent),
                              HP_EXTENT_BYTES);
    for (size_t i = 0; i < trimmed.count; i++)
        hp_extent_release(space, trimmed.items[i]);
    free(trimmed.items);
}

int hp_spill_space_check(const struct hp_spill_space *space, struct hp_error *err)
{
    int status = 0;
    for (size_t i = 0; i < HP_SPILL_FILES && status == 0; i++)
        status = hp_spill_file_check(&space->files[i], err);
    return hp_allreduce_status(status, err);
}
