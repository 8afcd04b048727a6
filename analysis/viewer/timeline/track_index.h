/* The tracks that the timeline shows beside the threads: regions, GPU work and values over time.
 *
 * merged.h5 does not hold these by track. The depth of a region, for example, depends on all events
 * before it. So they are collected once (track_sources.c) into a temporary file, in compressed
 * chunks that each have a level-of-detail summary in memory. */
#ifndef HP_ANALYSIS_VIEWER_TIMELINE_TRACK_INDEX_H
#define HP_ANALYSIS_VIEWER_TIMELINE_TRACK_INDEX_H

#include "merge/parallel/spill_file.h"
#include "merge/run/run.h"
#include "merge/trace/gpu_cursor.h"
#include "runtime/base/string_table.h"
#include "runtime/format/chunk.h"

enum hp_track_kind {
    HP_TRACK_REGIONS, /* of one thread at one depth */
    HP_TRACK_STREAM,  /* of a GPU; work that overlaps other work lies deeper */
    HP_TRACK_LEVEL,   /* a value, of which a summary keeps the peak */
    HP_TRACK_RATE,    /* a value, of which a summary keeps the mean */
    HP_TRACK_KINDS
};

enum {
    HP_TRACK_CHUNK_ITEMS = 1024,
    HP_TRACK_CHUNK_BINS = 32,
};

/* What tells one track from another. Fields that do not apply are HP_NONE, but `depth` is 0. */
struct hp_track_key {
    uint32_t kind;
    uint32_t rank, thread, gpu; /* rows of the run's tables */
    uint32_t number;            /* of a stream */
    uint32_t depth;
    uint32_t name, unit; /* offsets in the index's `strings` */
};

struct hp_track {
    struct hp_track_key key;
    int64_t begin, end;
    double peak; /* of its values */
    uint64_t item_count;
    struct hp_row_range chunks; /* once the index is finished; sorted by their beginnings */
};

/* A region, a kernel or copy, or a value during an interval. */
struct hp_track_item {
    int64_t begin, end;
    int64_t launched; /* of GPU work, if it is known; otherwise HP_UNKNOWN */
    double value;     /* the measured value; of a region or a copy its bytes, or NaN */
    uint32_t node;    /* or HP_NONE */
    /* Of a region, its enum hp_region_shape. Of GPU work, a place in `gpu_attributes`. */
    uint32_t attributes;
};

struct hp_track_bin {
    /* The peak or the mean of values, or the share of the bin that events cover. NaN if empty. */
    float value;
    uint32_t node; /* of its longest item */
};

struct hp_track_chunk {
    int64_t begin, end;
    uint64_t offset, size; /* in the file, in bytes */
    uint32_t track, count;
    struct hp_track_bin bins[HP_TRACK_CHUNK_BINS];
};

struct hp_track_index {
    struct hp_spill_file file;
    struct hp_codec *codec;
    HP_ARRAY(struct hp_track) tracks;
    HP_ARRAY(struct hp_track_chunk) chunks;
    /* One example of each kind of GPU work, for what it has in common: grid, registers, region. */
    HP_ARRAY(struct hp_gpu_event) gpu_attributes;
    struct hp_string_table strings;
    HP_ARRAY(uint32_t) notes; /* offsets in `strings`: tell the user what is missing */

    /* Only while it is being filled. */
    HP_ARRAY(struct hp_open_track_chunk) open; /* by track */
    HP_ARRAY(uint32_t) unflushed;              /* the tracks whose open chunks hold memory */
    struct hp_map track_numbers;               /* by the hash of a key */
};

/* `folder` must outlive the index. The caller deinitialises it, also after a failure. */
int hp_track_index_init(struct hp_track_index *index, const char *folder, struct hp_error *err);
void hp_track_index_deinit(struct hp_track_index *index);

void hp_track_index_note(struct hp_track_index *index, const char *text);

struct hp_track_key hp_track_key_of(enum hp_track_kind kind, uint32_t rank, uint32_t thread);
struct hp_track_item hp_track_item_of(int64_t begin, int64_t end, uint32_t node);

/* The number of the track with that key, which is created if need be. */
uint32_t hp_track_index_track(struct hp_track_index *index, struct hp_track_key key);

/* Items should come roughly in time order, forward or backward. */
void hp_track_index_add(struct hp_track_index *index, uint32_t track, struct hp_track_item item);

/* Adds an item to the first track at the key's depth or deeper on which it overlaps no other. */
void hp_track_index_stack(struct hp_track_index *index, struct hp_track_key key,
                          struct hp_track_item item);

/* Writes out the open chunks and frees their memory, as when a rank is done. */
void hp_track_index_flush(struct hp_track_index *index);

/* Makes the index readable. Fails if its file could not be written. */
int hp_track_index_finish(struct hp_track_index *index, struct hp_error *err);

/* A forked process that has filled and finished its copy of an empty index saves it in the file
 * that both share. Its parent then loads it. After a failure to load, the index is still empty. */
int hp_track_index_save(struct hp_track_index *index, struct hp_error *err);
int hp_track_index_load(struct hp_track_index *index, struct hp_error *err);

/* Reads a chunk's items, sorted by their beginnings. False if the file failed. */
bool hp_track_index_read(struct hp_track_index *index, const struct hp_track_chunk *chunk,
                         struct hp_track_item *items);

static inline int64_t hp_track_bin_ns(const struct hp_track_chunk *chunk)
{
    return (chunk->end - chunk->begin) / HP_TRACK_CHUNK_BINS + 1;
}

static inline bool hp_track_has_values(uint32_t kind)
{
    return kind == HP_TRACK_LEVEL || kind == HP_TRACK_RATE;
}

#endif
