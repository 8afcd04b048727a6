/* A nameless temporary file that any thread may append to and read from. */
#ifndef HP_MERGE_SPOOL_H
#define HP_MERGE_SPOOL_H

#include "runtime/base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hp_spool {
    int fd;
    const char *folder;
    _Atomic uint64_t size;
    _Atomic int failure; /* errno of a failed read or write */
};

/* `folder` must outlive the spool. */
int hp_spool_init(struct hp_spool *spool, const char *folder, struct hp_error *err);
void hp_spool_deinit(struct hp_spool *spool);

/* Returns the offset of the bytes. Failures of these two are kept for hp_spool_check. */
uint64_t hp_spool_append(struct hp_spool *spool, const void *bytes, size_t size);
bool hp_spool_read(struct hp_spool *spool, uint64_t offset, void *bytes, size_t size);

/* For a spool whose user lays out the file, and never appends. Failures are kept likewise. */
void hp_spool_write(struct hp_spool *spool, uint64_t offset, const void *bytes, size_t size);

int hp_spool_check(const struct hp_spool *spool, struct hp_error *err);

#endif
