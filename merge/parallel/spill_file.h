/* A nameless temporary file that any thread may append to and read from. */
#ifndef HP_MERGE_PARALLEL_SPILL_FILE_H
#define HP_MERGE_PARALLEL_SPILL_FILE_H

#include "runtime/base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hp_spill_file {
    int fd;
    const char *folder;
    _Atomic uint64_t size;
    _Atomic int failure; /* errno of a failed read or write */
};

/* `folder` must outlive the spill. */
int hp_spill_file_init(struct hp_spill_file *spill, const char *folder, struct hp_error *err);
void hp_spill_file_deinit(struct hp_spill_file *spill);

/* Returns the offset of the bytes. Failures of these two are kept for hp_spill_file_check. */
uint64_t hp_spill_file_append(struct hp_spill_file *spill, const void *bytes, size_t size);
bool hp_spill_file_read(struct hp_spill_file *spill, uint64_t offset, void *bytes, size_t size);

/* For a spill whose user lays out the file, and never appends. Failures are kept likewise. */
void hp_spill_file_write(struct hp_spill_file *spill, uint64_t offset, const void *bytes,
                         size_t size);

/* Gives the space of these bytes back, where the file system can. */
void hp_spill_file_discard(struct hp_spill_file *spill, uint64_t offset, size_t size);

int hp_spill_file_check(const struct hp_spill_file *spill, struct hp_error *err);

#endif
