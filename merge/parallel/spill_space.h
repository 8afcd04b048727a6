/* The temporary files of one merge or query, as extents of equal size that are used again and
 * again. To overwrite an extent that is in the page cache costs a fraction of what it does to make
 * a file longer, and leaves the kernel less to write to the disk. */
#ifndef HP_MERGE_PARALLEL_SPILL_SPACE_H
#define HP_MERGE_PARALLEL_SPILL_SPACE_H

#include "merge/parallel/spill_file.h"
#include "runtime/base/memory.h"

#include <pthread.h>

enum {
    HP_EXTENT_BYTES = 256 << 10,
    HP_SPILL_FILES = 4, /* writers of one file take turns, but descriptors may be scarce */
};

/* For any thread. */
struct hp_spill_space {
    const char *folder;
    unsigned workers; /* at most, in any pool that writes here */
    pthread_mutex_t lock;
    uint32_t extent_count;
    HP_ARRAY(uint32_t) free_extents;
    struct hp_spill_file files[HP_SPILL_FILES]; /* file n is made with extent n */
};

/* `folder` must outlive the space. */
void hp_spill_space_init(struct hp_spill_space *space, const char *folder, unsigned workers);
void hp_spill_space_deinit(struct hp_spill_space *space);

/* Returns an extent that the caller has until it releases it. */
uint32_t hp_extent_acquire(struct hp_spill_space *space);
void hp_extent_release(struct hp_spill_space *space, uint32_t extent);

/* Failures of these two are kept for hp_spill_space_check. */
void hp_extent_write(struct hp_spill_space *space, uint32_t extent, const void *bytes, size_t size);
bool hp_extent_read(struct hp_spill_space *space, uint32_t extent, size_t offset, void *bytes,
                    size_t size);

/* Gives the free extents' disk space back, for another file that is about to grow. */
void hp_spill_space_trim(struct hp_spill_space *space);

/* Collective. Reports the first failure of any process's files. */
int hp_spill_space_check(const struct hp_spill_space *space, struct hp_error *err);

#endif
