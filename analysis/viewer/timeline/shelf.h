/* What the timeline shows beside the threads' own events: regions, GPU work, waits, messages and
 * values over time. None of these can be read from the middle of a run, so they are gathered once
 * into a temporary file, in compressed chunks that each have an outline. */
#ifndef HP_ANALYSIS_VIEWER_TIMELINE_SHELF_H
#define HP_ANALYSIS_VIEWER_TIMELINE_SHELF_H

#include "merge/parallel/spill_file.h"
#include "merge/run/run.h"
#include "runtime/format/chunk.h"

enum hp_track_kind {
    HP_TRACK_REGIONS,  /* of one thread at one depth */
    HP_TRACK_STREAM,   /* of a GPU; work that overlaps other work lies deeper */
    HP_TRACK_LEVEL,    /* a value, of which a summary keeps the peak */
    HP_TRACK_RATE,     /* a value, of which a summary keeps the mean */
    HP_TRACK_WAITS,    /* of one thread */
    HP_TRACK_CRITICAL, /* one thread's part of the critical path */
    HP_TRACK_MESSAGES, /* of the whole run */
    HP_TRACK_KINDS
};

enum {
    HP_SHELF_CHUNK_PIECES = 1024,
    HP_SHELF_BINS = 32,
};

/* What tells one track from another. Fields that do not apply are HP_NONE, but `depth` is 0. */
struct hp_track_key {
    uint32_t kind;
    uint32_t rank, thread, gpu; /* rows of the run's tables */
    uint32_t number;            /* of a stream */
    uint32_t depth;
    uint32_t name, unit; /* texts of the shelf */
};

struct hp_track {
    struct hp_track_key key;
    int64_t begin, end;
    double peak; /* of its values */
    uint64_t pieces;
    struct hp_row_range chunks; /* once the shelf is closed; by their beginnings */
};

struct hp_piece {
    int64_t begin, end;
    int64_t launched; /* of GPU work; else, or if it is not known, HP_UNKNOWN */
    double value;     /* on a track of values; elsewhere its bytes, or NaN */
    uint32_t node;    /* or HP_NONE */
    uint32_t facts;   /* a text: a JSON object for the details pane; 0 if there is none */
    /* Rows of the run's threads: a message's ends; `to` is also the one that was waited for. */
    uint32_t from, to;
    int32_t tag;
    uint32_t unused;
};

struct hp_shelf_bin {
    float value;   /* the peak or the mean; on a track of spans, the share that they cover */
    uint32_t node; /* of its longest piece */
};

struct hp_shelf_chunk {
    int64_t begin, end;
    uint64_t offset, size;
    uint32_t track, count;
    struct hp_shelf_bin bins[HP_SHELF_BINS]; /* the value is NaN where there is nothing */
};

struct hp_shelf {
    struct hp_spill_file spool;
    struct hp_codec *codec;
    HP_ARRAY(struct hp_track) tracks;
    HP_ARRAY(struct hp_shelf_chunk) chunks;
    HP_ARRAY(char) texts;
    HP_ARRAY(uint32_t) notes;            /* texts: what is missing from the shelf, for the user */
    HP_ARRAY(struct hp_open_chunk) open; /* by track */
    HP_ARRAY(uint32_t) unflushed;        /* the tracks whose open chunks hold memory */
    struct hp_map track_index, text_index;
};

/* `folder` must outlive the shelf. The caller deinitialises it, also after a failure. */
int hp_shelf_init(struct hp_shelf *shelf, const char *folder, struct hp_error *err);
void hp_shelf_deinit(struct hp_shelf *shelf);

uint32_t hp_shelf_text(struct hp_shelf *shelf, const char *text);
void hp_shelf_note(struct hp_shelf *shelf, const char *text);

struct hp_track_key hp_track_key_of(enum hp_track_kind kind, uint32_t rank, uint32_t thread);
struct hp_piece hp_piece_of(int64_t begin, int64_t end, uint32_t node);

/* The number of the track, which is made if need be. */
uint32_t hp_shelf_track(struct hp_shelf *shelf, struct hp_track_key key);

/* The same, or HP_NONE if there is none. */
uint32_t hp_shelf_find(const struct hp_shelf *shelf, struct hp_track_key key);

/* Pieces should come roughly in time order, forward or backward. */
void hp_shelf_add(struct hp_shelf *shelf, uint32_t track, struct hp_piece piece);

/* Adds a piece to the first track at the key's depth or below on which it overlaps no other. */
void hp_shelf_stack(struct hp_shelf *shelf, struct hp_track_key key, struct hp_piece piece);

/* Writes out what is held in memory, as when a rank is done. */
void hp_shelf_flush(struct hp_shelf *shelf);

/* Makes the shelf readable. Fails if its file could not be written. */
int hp_shelf_close(struct hp_shelf *shelf, struct hp_error *err);

/* A child process that has filled and closed its copy of an empty shelf saves it, and its parent
 * then loads it. */
int hp_shelf_save(struct hp_shelf *shelf, struct hp_error *err);
int hp_shelf_load(struct hp_shelf *shelf, struct hp_error *err);

/* Reads a chunk's pieces, by their beginnings. False if the file failed. */
bool hp_shelf_read(struct hp_shelf *shelf, const struct hp_shelf_chunk *chunk,
                   struct hp_piece *pieces);

static inline int64_t hp_shelf_bin_width(const struct hp_shelf_chunk *chunk)
{
    return (chunk->end - chunk->begin) / HP_SHELF_BINS + 1;
}

static inline bool hp_track_has_values(uint32_t kind)
{
    return kind == HP_TRACK_LEVEL || kind == HP_TRACK_RATE;
}

#endif
