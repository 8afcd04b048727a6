/* An external merge sort: sorts any number of records in bounded memory. Whenever that is full, its
 * records go to a temporary file as one sorted sequence, and reading merges the sequences. Failures
 * of the file are kept in the destination. */
#ifndef HP_ANALYSIS_EXPORT_SORTER_H
#define HP_ANALYSIS_EXPORT_SORTER_H

#include "analysis/export/destination.h"

#include <stddef.h>

enum {
    HP_SORTER_BYTES = 8 * 1024 * 1024
};

struct hp_sorter;

/* It holds `bytes` of records while they are added, and about as much while they are read. */
struct hp_sorter *hp_sorter_create(struct hp_destination *destination, size_t record_size,
                                   size_t bytes, int (*compare)(const void *, const void *));
void hp_sorter_destroy(struct hp_sorter *sorter);

/* Copies the record. None may be added after the first has been looked at. */
void hp_sorter_add(struct hp_sorter *sorter, const void *record);

/* The least record that is left, or NULL. It is valid until it is dropped. */
const void *hp_sorter_peek(struct hp_sorter *sorter);
void hp_sorter_drop(struct hp_sorter *sorter);

#endif
