#include "analysis/export/sorter.h"

#include "merge/parallel/spill_file.h"
#include "merge/run/run.h"

#include <stdlib.h>
#include <string.h>

enum {
    MIN_RECORDS_READ = 64
};

/* Sorted records: some in `buffer`, and the rest in the spool. */
struct batch {
    char *buffer;
    size_t next, count;
    uint64_t offset, unread;
};

struct hp_sorter {
    struct hp_destination *destination;
    size_t size, most;
    int (*compare)(const void *, const void *);
    char *records;
    size_t count, capacity;
    struct hp_spill_file spool;
    HP_ARRAY(struct batch) batches; /* once merging, a heap of those that have records left */
    size_t records_read;            /* at a time; 0 until it is merging */
};

struct hp_sorter *hp_sorter_create(struct hp_destination *destination, size_t record_size,
                                   size_t bytes, int (*compare)(const void *, const void *))
{
    struct hp_sorter *sorter = hp_alloc(1, sizeof *sorter);
    *sorter = (struct hp_sorter){.destination = destination,
                                 .size = record_size,
                                 .most = HP_MAX(bytes / record_size, 1),
                                 .compare = compare,
                                 .spool.fd = -1};
    return sorter;
}

void hp_sorter_destroy(struct hp_sorter *sorter)
{
    if (!sorter)
        return;
    for (size_t i = 0; i < sorter->batches.count; i++)
        free(sorter->batches.items[i].buffer);
    free(sorter->batches.items);
    free(sorter->records);
    hp_spill_file_deinit(&sorter->spool);
    free(sorter);
}

static void fail(struct hp_sorter *sorter, int cause)
{
    struct hp_destination *destination = sorter->destination;
    if (!destination->cause && !destination->path)
        destination->place = destination->scratch;
    hp_destination_fail(destination, cause);
}

static void spill(struct hp_sorter *sorter)
{
    size_t count = sorter->count;
    sorter->count = 0;
    if (sorter->destination->cause)
        return;
    struct hp_error ignored;
    if (sorter->spool.fd < 0 &&
        hp_spill_file_init(&sorter->spool, sorter->destination->scratch, &ignored) < 0) {
        fail(sorter, sorter->spool.failure);
        return;
    }
    hp_sort(sorter->records, count, sorter->size, sorter->compare);
    uint64_t offset = hp_spill_file_append(&sorter->spool, sorter->records, count * sorter->size);
    if (sorter->spool.failure)
        fail(sorter, sorter->spool.failure);
    else
        *HP_PUSH(sorter->batches) = (struct batch){.offset = offset, .unread = count};
}

void hp_sorter_add(struct hp_sorter *sorter, const void *record)
{
    if (sorter->count == sorter->most)
        spill(sorter);
    sorter->records = hp_grow(sorter->records, &sorter->capacity, sorter->count + 1, sorter->size);
    memcpy(sorter->records + sorter->count++ * sorter->size, record, sorter->size);
}

static const void *head_of(const struct hp_sorter *sorter, size_t number)
{
    const struct batch *batch = &sorter->batches.items[number];
    return batch->buffer + batch->next * sorter->size;
}

static void sift_down(struct hp_sorter *sorter, size_t at)
{
    struct batch *heap = sorter->batches.items;
    for (size_t child; (child = 2 * at + 1) < sorter->batches.count; at = child) {
        if (child + 1 < sorter->batches.count &&
            sorter->compare(head_of(sorter, child + 1), head_of(sorter, child)) < 0)
            child++;
        if (sorter->compare(head_of(sorter, child), head_of(sorter, at)) >= 0)
            return;
        struct batch lesser = heap[child];
        heap[child] = heap[at];
        heap[at] = lesser;
    }
}

/* Reads a batch's next records. If it has none, the last batch takes its place. */
static void refill(struct hp_sorter *sorter, size_t number)
{
    struct batch *batch = &sorter->batches.items[number];
    batch->next = 0;
    batch->count = HP_MIN(batch->unread, sorter->records_read);
    size_t bytes = batch->count * sorter->size;
    if (bytes && !batch->buffer)
        batch->buffer = hp_alloc(batch->count, sorter->size);
    if (bytes && hp_spill_file_read(&sorter->spool, batch->offset, batch->buffer, bytes)) {
        batch->offset += bytes;
        batch->unread -= batch->count;
        return;
    }
    if (bytes)
        fail(sorter, sorter->spool.failure);
    free(batch->buffer);
    *batch = sorter->batches.items[--sorter->batches.count];
}

static void begin_merging(struct hp_sorter *sorter)
{
    sorter->records_read = HP_MAX(sorter->most / (sorter->batches.count + 1), MIN_RECORDS_READ);
    for (size_t i = sorter->batches.count; i-- > 0;)
        refill(sorter, i);
    if (sorter->count) {
        hp_sort(sorter->records, sorter->count, sorter->size, sorter->compare);
        *HP_PUSH(sorter->batches) =
            (struct batch){.buffer = sorter->records, .count = sorter->count};
        sorter->records = NULL;
    }
    for (size_t i = sorter->batches.count / 2; i-- > 0;)
        sift_down(sorter, i);
}

const void *hp_sorter_peek(struct hp_sorter *sorter)
{
    if (!sorter->records_read)
        begin_merging(sorter);
    return sorter->batches.count && !sorter->destination->cause ? head_of(sorter, 0) : NULL;
}

void hp_sorter_drop(struct hp_sorter *sorter)
{
    struct batch *least = sorter->batches.items;
    if (++least->next == least->count)
        refill(sorter, 0);
    sift_down(sorter, 0);
}
