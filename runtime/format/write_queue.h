/* The HDF5 file behind a writer. Writes are carried out in the order given: at once, or after
 * hp_write_queue_start on a thread of their own, so that a slow file system never holds up the
 * caller. One thread calls all of these functions.
 *
 * After a failed write all further ones are dropped. */
#ifndef HP_FORMAT_WRITE_QUEUE_H
#define HP_FORMAT_WRITE_QUEUE_H

#include "runtime/format/schema.h"

#include <stdbool.h>

struct hp_write_queue;

/* Is called on the writing thread with the file's size, and about what the next jobs will add.
 * While it returns false they are held back and it is asked again,
 * unless the caller waits for them. */
typedef bool hp_write_hook(void *context, uint64_t size, uint64_t growth);

/* Takes over `fd`, which is an empty file open for reading and writing, or -1 with errno set.
 * HDF5 empties the file `name`, and knows the queue by it: no two that are open may share one. */
struct hp_write_queue *hp_write_queue_create(int fd, const char *name);

/* Waits for all writes, and closes the file. */
void hp_write_queue_destroy(struct hp_write_queue *queue);

/* Datasets are numbered from 0 as they are added. SWMR allows none after it has begun. */
void hp_write_queue_add_dataset(struct hp_write_queue *queue, const struct hp_schema *schema,
                                size_t chunk_rows, bool compressed);
void hp_write_queue_begin_swmr(struct hp_write_queue *queue);

/* From now on the file is also synced every few seconds. */
void hp_write_queue_start(struct hp_write_queue *queue, hp_write_hook *hook, void *context);

/* These copy the `size` bytes. A chunk is already compressed, and holds `count` rows. */
void hp_write_queue_rows(struct hp_write_queue *queue, size_t dataset, uint64_t first,
                         uint64_t count, const void *rows, size_t size);
void hp_write_queue_chunk(struct hp_write_queue *queue, size_t dataset, uint64_t first,
                          uint64_t count, const void *chunk, size_t size);

/* Flushes the file, and then writes and flushes one row. `estimate` is the caller's count of the
 * bytes that all writes so far have added to the file. */
void hp_write_queue_commit(struct hp_write_queue *queue, size_t dataset, uint64_t number,
                           const void *row, size_t size, uint64_t estimate);

/* The file's true size less the estimate, at the latest commit that is done. */
int64_t hp_write_queue_correction(const struct hp_write_queue *queue);

/* The bytes that wait to be written. */
uint64_t hp_write_queue_backlog(const struct hp_write_queue *queue);

/* Returns whether all commits are done. A negative timeout is none. */
bool hp_write_queue_wait(struct hp_write_queue *queue, int timeout_ms);

/* Copies the file so far to `fd`, which it takes over, and goes on there. */
void hp_write_queue_move(struct hp_write_queue *queue, int fd);

/* Empties the file. `cause` is an errno. */
void hp_write_queue_discard(struct hp_write_queue *queue, int cause);
void hp_write_queue_fail(struct hp_write_queue *queue, int cause);

/* The errno of the first failure, or 0. */
int hp_write_queue_failure(const struct hp_write_queue *queue);

#endif
