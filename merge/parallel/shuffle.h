/* A shuffle hands records from one stage of the merge to the next, through temporary files.
 *
 * Writers put each record into a bucket. hp_shuffle_finish then moves every bucket to the process
 * that owns it, in bulk, and readers get a bucket's records in the order in which they were put, or
 * in reverse. The order between two writers of one bucket is not defined.
 *
 * Records are delta coded in groups: a group stores its first record whole, and for each 64-bit
 * word the differences from record to record, in as few bytes as the largest needs. So a field that
 * repeats costs nothing, and a time costs two or three bytes. */
#ifndef HP_MERGE_PARALLEL_SHUFFLE_H
#define HP_MERGE_PARALLEL_SHUFFLE_H

#include "merge/parallel/spill_space.h"
#include "runtime/base/map.h"
#include "runtime/format/row_macros.h"

#include <pthread.h>

enum {
    HP_MAX_GROUP_RECORDS = 64,
    HP_SHUFFLE_MAX_WORDS = 16,
    HP_RECENT_BUCKETS = 64,
};

#define HP_CHECK_SHUFFLE_RECORD(type)                                                              \
    _Static_assert(sizeof(type) % 16 == 0 &&                                                       \
                       sizeof(type) <= HP_SHUFFLE_MAX_WORDS * sizeof(uint64_t),                    \
                   "a shuffle packs pairs of words, up to HP_SHUFFLE_MAX_WORDS")

/* A bucket's upper half is the item, such as a rank, whose owner gets it (pool.h). Its lower half,
 * the part, tells one item's buckets apart. */
static inline uint64_t hp_bucket(uint32_t item, uint32_t part)
{
    return (uint64_t)item << 32 | part;
}

/* Consecutive bytes of one bucket, within one extent. */
struct hp_segment {
    uint64_t bucket;
    uint32_t extent; /* a place in the shuffle's `extents` */
    uint32_t offset, size;
};

struct hp_shuffle {
    struct hp_spill_space *space;
    size_t words;                        /* of a record */
    size_t max_held_bytes;               /* by one writer */
    struct hp_open_extent *open_extents; /* by worker, until it is finished */
    pthread_mutex_t lock;
    HP_ARRAY(struct hp_shuffle_extent) extents;
    HP_ARRAY(struct hp_segment) segments; /* once it is finished, by bucket and then in order */
};

/* `record_size` is that of a type that passes HP_CHECK_SHUFFLE_RECORD, or 0 for a shuffle of opaque
 * segments. A writer may hold more for a run of more `ranks`. If the space fails, records are
 * missing. */
void hp_shuffle_init(struct hp_shuffle *shuffle, struct hp_spill_space *space, size_t record_size,
                     size_t ranks);
/* Also takes one that is all zeros. */
void hp_shuffle_deinit(struct hp_shuffle *shuffle);

enum hp_shuffle_destination {
    HP_KEEP_LOCAL,    /* not collective */
    HP_MOVE_TO_OWNER, /* collective, as is the next */
    HP_COPY_TO_ROOT,
};

/* Ends the writing. */
void hp_shuffle_finish(struct hp_shuffle *shuffle, enum hp_shuffle_destination destination);

/* The segments of the buckets from `first` to `last`. */
struct hp_row_range hp_shuffle_find(const struct hp_shuffle *shuffle, uint64_t first,
                                    uint64_t last);

/* Returns the place of a new segment of at most HP_EXTENT_BYTES, for the calling worker to fill
 * before it adds another. */
void *hp_shuffle_add_segment(struct hp_shuffle *shuffle, uint64_t bucket, size_t size);
bool hp_shuffle_read_segment(struct hp_shuffle *shuffle, size_t segment, void *bytes);

/* ---- Writing -------------------------------------------------------------------------------- */

/* The records of one bucket that have yet to be packed. */
struct hp_open_bucket {
    uint64_t bucket;
    uint64_t *records;
    uint32_t count, capacity;
};

/* For one thread. Start it with nothing but `shuffle` set. */
struct hp_shuffle_writer {
    struct hp_shuffle *shuffle;
    struct hp_map index; /* a bucket to its place in `open` */
    HP_ARRAY(struct hp_open_bucket) open;
    struct hp_open_bucket *recent[HP_RECENT_BUCKETS]; /* a cache of `index`; NULL where empty */
    size_t open_bytes;
    HP_ARRAY(struct hp_packed_group) groups;
    HP_ARRAY(char) packed;
};

static inline size_t hp_recent_place(uint64_t bucket)
{
    return (bucket * 0x9e3779b97f4a7c15u >> 32) / ((1ULL << 32) / HP_RECENT_BUCKETS);
}

/* Returns the bucket with room for a record, and makes it a recent one. */
struct hp_open_bucket *hp_shuffle_make_room(struct hp_shuffle_writer *writer, uint64_t bucket);

/* Returns the place of a new record, for the caller to fill, padding included, before it puts
 * another. `size` is the shuffle's record size, given again so that it is a constant here. */
static inline void *hp_shuffle_put(struct hp_shuffle_writer *writer, uint64_t bucket, size_t size)
{
    struct hp_open_bucket *open = writer->recent[hp_recent_place(bucket)];
    if (!open || open->bucket != bucket || open->count == open->capacity)
        open = hp_shuffle_make_room(writer, bucket);
    return (char *)open->records + open->count++ * size;
}

/* Writes out all that was put, and frees the writer's memory. */
void hp_shuffle_writer_close(struct hp_shuffle_writer *writer);

/* ---- Reading -------------------------------------------------------------------------------- */

enum hp_direction {
    HP_FORWARD,
    HP_BACKWARD
};

struct hp_shuffle_reader {
    /* Set it if nobody will read these segments again. Their extents are then released. */
    bool releases_segments;

    const char *next; /* in `records` */
    ptrdiff_t step;
    uint32_t left;

    struct hp_shuffle *shuffle;
    enum hp_direction direction;
    struct hp_row_range segments; /* yet to be read */
    HP_ARRAY(char) bytes;         /* of the current one */
    HP_ARRAY(uint32_t) groups;    /* their offsets in that, the next one last */
    HP_ARRAY(uint64_t) records;
    uint32_t uniform_words; /* bit w: word w is the same in all of `records` */
};

void hp_shuffle_reader_init(struct hp_shuffle_reader *reader, struct hp_shuffle *shuffle,
                            struct hp_row_range segments, enum hp_direction direction);
void hp_shuffle_reader_deinit(struct hp_shuffle_reader *reader);

/* Makes the next group the `left` records from `next` on. False at the end. */
bool hp_shuffle_unpack_next(struct hp_shuffle_reader *reader);

/* Asks the processor for the next `records`, as far as they are in this group. */
static inline void hp_shuffle_reader_prefetch(const struct hp_shuffle_reader *reader,
                                              uint32_t records)
{
    for (uint32_t i = 0; i < HP_MIN(records, reader->left); i++)
        hp_prefetch(reader->next + i * reader->step);
}

/* NULL at the end. The record is valid until the next. */
static inline const void *hp_shuffle_next(struct hp_shuffle_reader *reader)
{
    if (!reader->left && !hp_shuffle_unpack_next(reader))
        return NULL;
    const char *record = reader->next;
    if (--reader->left)
        reader->next += reader->step;
    return record;
}

#endif
