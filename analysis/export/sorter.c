#include "analysis/export/sorter.h"

#include "merge/parallel/spill_file.h"
#include "merge/run/run.h"
#include "runtime/base/sort.h"

#include <stdlib.h>
#include <string.h>

enum {
    MIN_RECORDS_READ = 64
};

/* Sorted records: some in `buffer`, and the rest in the file. */
struct sequence {
    char *buffer;
    size_t next, count;
    uint64_t offset, unread;
};

struct hp_sorter {
    struct hp_destination *destination;
    size_t size, max_count; /* the bytes of a record, and how many are held in memory */
    int (*compare)(const void *, const void *);
    char *records;
    size_t count, capacity;
    struct hp_spill_file file;
    HP_ARRAY(struct sequence) sequences;
    /* Once merging: those that have records left, by their first records, the least last. */
    HP_ARRAY(struct sequence *) queue;
    size_t records_per_read; /* at a time; 0 until it is merging */
};

struct hp_sorter *hp_sorter_create(struct hp_destination *destination, size_t record_size,
                                   size_t bytes, int (*compare)(const void *, const void *))
{
    struct hp_sorter *sorter = hp_alloc(1, sizeof *sorter);
    *sorter = (struct hp_sorter){.destination = destination,
                                 .size = record_size,
                                 .max_count = HP_MAX(bytes / record_size, 1),
                                 .compare = compare,
                                 .file.fd = -1};
    return sorter;
}

void hp_sorter_destroy(struct hp_sorter *sorter)
{
    if (!sorter)
        return;
    for (size_t i = 0; i < sorter->sequences.count; i++)
        free(sorter->sequences.items[i].buffer);
    free(sorter->sequences.items);
    free(sorter->queue.items);
    free(sorter->records);
    hp_spill_file_deinit(&sorter->file);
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
    if (sorter->file.fd < 0 &&
        hp_spill_file_init(&sorter->file, sorter->destination->scratch, &ignored) < 0) {
        fail(sorter, sorter->file.failure);
        return;
    }
    hp_sort(sorter->records, count, sorter->size, sorter->compare);
    uint64_t offset = hp_spill_file_append(&sorter->file, sorter->records, count * sorter->size);
    if (sorter->file.failure)
        fail(sorter, sorter->file.failure);
    else
        *HP_PUSH(sorter->sequences) = (struct sequence){.offset = offset, .unread = count};
}

void hp_sorter_add(struct hp_sorter *sorter, const void *record)
{
    if (sorter->count == sorter->max_count)
        spill(sorter);
    sorter->records = hp_grow(sorter->records, &sorter->capacity, sorter->count + 1, sorter->size);
    memcpy(sorter->records + sorter->count++ * sorter->size, record, sorter->size);
}

static const void *head_of(const struct hp_sorter *sorter, const struct sequence *sequence)
{
    return sequence->buffer + sequence->next * sorter->size;
}

/* Reads a sequence's next records. If it has none, frees its buffer and returns false. */
static bool refill(struct hp_sorter *sorter, struct sequence *sequence)
{
    sequence->next = 0;
    sequence->count = HP_MIN(sequence->unread, sorter->records_per_read);
    size_t bytes = sequence->count * sorter->size;
    if (bytes && !sequence->buffer)
        sequence->buffer = hp_alloc(sequence->count, sorter->size);
    if (bytes && hp_spill_file_read(&sorter->file, sequence->offset, sequence->buffer, bytes)) {
        sequence->offset += bytes;
        sequence->unread -= sequence->count;
        return true;
    }
    if (bytes)
        fail(sorter, sorter->file.failure);
    free(sequence->buffer);
    sequence->buffer = NULL;
    return false;
}

/* Moves the last sequence of the queue to its place. Records mostly come in long ascending series,
 * so it usually stays, at the cost of one comparison. */
static void reorder_last(struct hp_sorter *sorter)
{
    struct sequence **queue = sorter->queue.items;
    size_t last = sorter->queue.count - 1;
    struct sequence *moved = queue[last];
    const void *head = head_of(sorter, moved);
    if (!last || sorter->compare(head, head_of(sorter, queue[last - 1])) <= 0)
        return;
    size_t low =
        HP_PARTITION_POINT(i, 0, last - 1, sorter->compare(head, head_of(sorter, queue[i])) <= 0);
    memmove(queue + low + 1, queue + low, (last - low) * sizeof(struct sequence *));
    queue[low] = moved;
}

static void begin_merging(struct hp_sorter *sorter)
{
    sorter->records_per_read =
        HP_MAX(sorter->max_count / (sorter->sequences.count + 1), MIN_RECORDS_READ);
    if (sorter->count) {
        hp_sort(sorter->records, sorter->count, sorter->size, sorter->compare);
        *HP_PUSH(sorter->sequences) =
            (struct sequence){.buffer = sorter->records, .count = sorter->count};
        sorter->records = NULL;
    }
    for (size_t i = 0; i < sorter->sequences.count; i++) {
        struct sequence *sequence = &sorter->sequences.items[i];
        if (sequence->count || refill(sorter, sequence)) {
            *HP_PUSH(sorter->queue) = sequence;
            reorder_last(sorter);
        }
    }
}

const void *hp_sorter_peek(struct hp_sorter *sorter)
{
    if (!sorter->records_per_read)
        begin_merging(sorter);
    if (!sorter->queue.count || sorter->destination->cause)
        return NULL;
    return head_of(sorter, sorter->queue.items[sorter->queue.count - 1]);
}

void hp_sorter_drop(struct hp_sorter *sorter)
{
    struct sequence *least = sorter->queue.items[sorter->queue.count - 1];
    least->next++;
    if (least->next < least->count || refill(sorter, least))
        reorder_last(sorter);
    else
        sorter->queue.count--;
}
