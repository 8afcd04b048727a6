#include "analysis/viewer/timeline/shelf.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    DEEPEST = 64 /* pieces that would lie deeper overlap there */
};

struct hp_open_chunk {
    HP_ARRAY(struct hp_piece) pieces;
};

/* Ends a saved shelf, after the arrays that it counts. */
struct footer {
    uint64_t offset, tracks, chunks, texts, notes;
};

int hp_shelf_init(struct hp_shelf *shelf, const char *folder, struct hp_error *err)
{
    *shelf = (struct hp_shelf){.codec = hp_codec_create()};
    hp_shelf_text(shelf, "{}");
    return hp_spill_file_init(&shelf->spool, folder, err);
}

void hp_shelf_deinit(struct hp_shelf *shelf)
{
    for (size_t i = 0; i < shelf->open.count; i++)
        free(shelf->open.items[i].pieces.items);
    free(shelf->open.items);
    free(shelf->unflushed.items);
    free(shelf->tracks.items);
    free(shelf->chunks.items);
    free(shelf->texts.items);
    free(shelf->notes.items);
    hp_map_deinit(&shelf->track_index);
    hp_map_deinit(&shelf->text_index);
    hp_codec_destroy(shelf->codec);
    hp_spill_file_deinit(&shelf->spool);
}

uint32_t hp_shelf_text(struct hp_shelf *shelf, const char *text)
{
    size_t size = strlen(text) + 1;
    uint64_t *known = hp_map_at(&shelf->text_index, hp_hash_bytes(text, size));
    if (!*known || strcmp(shelf->texts.items + *known - 1, text) != 0)
        *known = HP_APPEND(shelf->texts, text, size).first + 1;
    return (uint32_t)(*known - 1);
}

void hp_shelf_note(struct hp_shelf *shelf, const char *text)
{
    uint32_t note = hp_shelf_text(shelf, text);
    *HP_PUSH(shelf->notes) = note;
}

struct hp_track_key hp_track_key_of(enum hp_track_kind kind, uint32_t rank, uint32_t thread)
{
    return (struct hp_track_key){.kind = kind,
                                 .rank = rank,
                                 .thread = thread,
                                 .gpu = HP_NONE,
                                 .number = HP_NONE,
                                 .name = HP_NONE,
                                 .unit = HP_NONE};
}

struct hp_piece hp_piece_of(int64_t begin, int64_t end, uint32_t node)
{
    return (struct hp_piece){.begin = hp_time_clamp(begin),
                             .end = hp_time_clamp(HP_MAX(begin, end)),
                             .launched = HP_UNKNOWN,
                             .value = NAN,
                             .node = node,
                             .from = HP_NONE,
                             .to = HP_NONE};
}

/* Where the key is in the index, or would be put. */
static uint64_t slot_of(const struct hp_shelf *shelf, const struct hp_track_key *key)
{
    for (uint64_t slot = hp_hash_bytes(key, sizeof *key);; slot++) {
        const uint64_t *track = hp_map_find(&shelf->track_index, slot);
        if (!track || memcmp(&shelf->tracks.items[*track].key, key, sizeof *key) == 0)
            return slot;
    }
}

uint32_t hp_shelf_find(const struct hp_shelf *shelf, struct hp_track_key key)
{
    const uint64_t *track = hp_map_find(&shelf->track_index, slot_of(shelf, &key));
    return track ? (uint32_t)*track : HP_NONE;
}

uint32_t hp_shelf_track(struct hp_shelf *shelf, struct hp_track_key key)
{
    uint32_t track = hp_shelf_find(shelf, key);
    if (track != HP_NONE)
        return track;
    uint64_t slot = slot_of(shelf, &key);
    *hp_map_at(&shelf->track_index, slot) = shelf->tracks.count;
    *HP_PUSH(shelf->tracks) =
        (struct hp_track){.key = key, .begin = HP_TIME_LIMIT, .end = -HP_TIME_LIMIT};
    *HP_PUSH(shelf->open) = (struct hp_open_chunk){0};
    return (uint32_t)shelf->tracks.count - 1;
}

static void outline(struct hp_shelf_chunk *chunk, const struct hp_piece *pieces, uint32_t kind)
{
    int64_t width = hp_shelf_bin_width(chunk), longest[HP_SHELF_BINS] = {0};
    double covered[HP_SHELF_BINS] = {0}, values[HP_SHELF_BINS] = {0};
    for (const struct hp_piece *piece = pieces; piece < pieces + chunk->count; piece++) {
        int64_t at = piece->begin - chunk->begin, end = HP_MAX(piece->end - chunk->begin, at + 1);
        for (int64_t bin = at / width; at < end; bin++) {
            int64_t ns = HP_MIN(end, (bin + 1) * width) - at;
            covered[bin] += (double)ns;
            if (kind == HP_TRACK_RATE)
                values[bin] += piece->value * (double)ns;
            else
                values[bin] = fmax(values[bin], piece->value);
            if (ns > longest[bin]) {
                longest[bin] = ns;
                chunk->bins[bin].node = piece->node;
            }
            at += ns;
        }
    }
    for (size_t bin = 0; bin < HP_SHELF_BINS; bin++) {
        double value = fmin(covered[bin] / (double)width, 1);
        if (hp_track_has_values(kind))
            value = kind == HP_TRACK_RATE ? values[bin] / fmax(covered[bin], 1) : values[bin];
        chunk->bins[bin].value = covered[bin] > 0 ? (float)value : NAN;
    }
}

static int by_beginning(const void *left, const void *right)
{
    const struct hp_piece *a = left, *b = right;
    return a->begin != b->begin ? HP_COMPARE(a->begin, b->begin) : HP_COMPARE(a->end, b->end);
}

static void write_chunk(struct hp_shelf *shelf, uint32_t track)
{
    struct hp_piece *pieces = shelf->open.items[track].pieces.items;
    size_t count = shelf->open.items[track].pieces.count, size;
    hp_sort(pieces, count, sizeof *pieces, by_beginning);
    struct hp_shelf_chunk *chunk = HP_PUSH(shelf->chunks);
    *chunk = (struct hp_shelf_chunk){
        .begin = pieces->begin, .end = pieces->end, .track = track, .count = (uint32_t)count};
    for (size_t i = 0; i < count; i++)
        chunk->end = HP_MAX(chunk->end, pieces[i].end);
    outline(chunk, pieces, shelf->tracks.items[track].key.kind);
    const void *bytes =
        hp_chunk_encode(shelf->codec, pieces, count, sizeof *pieces, count, true, &size);
    chunk->offset = hp_spill_file_append(&shelf->spool, bytes, size);
    chunk->size = size;
    shelf->open.items[track].pieces.count = 0;
}

void hp_shelf_add(struct hp_shelf *shelf, uint32_t track, struct hp_piece piece)
{
    struct hp_track *row = &shelf->tracks.items[track];
    row->begin = HP_MIN(row->begin, piece.begin);
    row->end = HP_MAX(row->end, piece.end);
    row->peak = fmax(row->peak, piece.value);
    row->pieces++;
    if (!shelf->open.items[track].pieces.items)
        *HP_PUSH(shelf->unflushed) = track;
    *HP_PUSH(shelf->open.items[track].pieces) = piece;
    if (shelf->open.items[track].pieces.count == HP_SHELF_CHUNK_PIECES)
        write_chunk(shelf, track);
}

void hp_shelf_stack(struct hp_shelf *shelf, struct hp_track_key key, struct hp_piece piece)
{
    key.depth = HP_MIN(key.depth, DEEPEST);
    uint32_t track = hp_shelf_track(shelf, key);
    while (shelf->tracks.items[track].end > piece.begin && key.depth < DEEPEST) {
        key.depth++;
        track = hp_shelf_track(shelf, key);
    }
    hp_shelf_add(shelf, track, piece);
}

void hp_shelf_flush(struct hp_shelf *shelf)
{
    while (shelf->unflushed.count) {
        uint32_t track = shelf->unflushed.items[--shelf->unflushed.count];
        if (shelf->open.items[track].pieces.count)
            write_chunk(shelf, track);
        free(shelf->open.items[track].pieces.items);
        shelf->open.items[track] = (struct hp_open_chunk){0};
    }
}

static int by_track_and_time(const void *left, const void *right)
{
    const struct hp_shelf_chunk *a = left, *b = right;
    return a->track != b->track ? HP_COMPARE(a->track, b->track) : HP_COMPARE(a->begin, b->begin);
}

int hp_shelf_close(struct hp_shelf *shelf, struct hp_error *err)
{
    hp_shelf_flush(shelf);
    hp_sort(shelf->chunks.items, shelf->chunks.count, sizeof *shelf->chunks.items,
            by_track_and_time);
    for (size_t i = 0; i < shelf->chunks.count; i++) {
        struct hp_row_range *chunks = &shelf->tracks.items[shelf->chunks.items[i].track].chunks;
        if (!chunks->count++)
            chunks->first = i;
    }
    return hp_spill_file_check(&shelf->spool, err);
}

static void save_array(struct hp_shelf *shelf, const void *items, size_t size)
{
    if (size)
        hp_spill_file_append(&shelf->spool, items, size);
}

int hp_shelf_save(struct hp_shelf *shelf, struct hp_error *err)
{
    struct footer footer = {shelf->spool.size, shelf->tracks.count, shelf->chunks.count,
                            shelf->texts.count, shelf->notes.count};
    save_array(shelf, shelf->tracks.items, footer.tracks * sizeof *shelf->tracks.items);
    save_array(shelf, shelf->chunks.items, footer.chunks * sizeof *shelf->chunks.items);
    save_array(shelf, shelf->texts.items, footer.texts);
    save_array(shelf, shelf->notes.items, footer.notes * sizeof *shelf->notes.items);
    save_array(shelf, &footer, sizeof footer);
    return hp_spill_file_check(&shelf->spool, err);
}

static void *load_array(struct hp_shelf *shelf, uint64_t *offset, size_t count, size_t size)
{
    void *items = hp_alloc(count, size);
    if (count)
        hp_spill_file_read(&shelf->spool, *offset, items, count * size);
    *offset += count * size;
    return items;
}

int hp_shelf_load(struct hp_shelf *shelf, struct hp_error *err)
{
    struct stat status;
    struct footer footer;
    if (fstat(shelf->spool.fd, &status) < 0 || (size_t)status.st_size < sizeof footer ||
        !hp_spill_file_read(&shelf->spool, (uint64_t)status.st_size - sizeof footer, &footer,
                            sizeof footer))
        return hp_fail(err, "cannot read a temporary file in %s", shelf->spool.folder);
    free(shelf->texts.items);
    uint64_t *offset = &footer.offset;
    shelf->tracks.items = load_array(shelf, offset, footer.tracks, sizeof(struct hp_track));
    shelf->chunks.items = load_array(shelf, offset, footer.chunks, sizeof(struct hp_shelf_chunk));
    shelf->texts.items = load_array(shelf, offset, footer.texts, 1);
    shelf->notes.items = load_array(shelf, offset, footer.notes, sizeof(uint32_t));
    shelf->texts.count = shelf->texts.capacity = footer.texts;
    if (hp_spill_file_check(&shelf->spool, err) < 0)
        return -1;
    shelf->tracks.count = shelf->tracks.capacity = footer.tracks;
    shelf->chunks.count = shelf->chunks.capacity = footer.chunks;
    shelf->notes.count = shelf->notes.capacity = footer.notes;
    for (size_t i = 0; i < shelf->tracks.count; i++) {
        uint64_t slot = slot_of(shelf, &shelf->tracks.items[i].key);
        *hp_map_at(&shelf->track_index, slot) = i;
    }
    return 0;
}

bool hp_shelf_read(struct hp_shelf *shelf, const struct hp_shelf_chunk *chunk,
                   struct hp_piece *pieces)
{
    void *bytes = hp_alloc(chunk->size, 1);
    bool read = hp_spill_file_read(&shelf->spool, chunk->offset, bytes, chunk->size) &&
                hp_chunk_decode(shelf->codec, bytes, chunk->size, sizeof *pieces, chunk->count,
                                pieces, chunk->count) == 0;
    free(bytes);
    return read;
}
