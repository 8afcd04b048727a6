#include "analysis/viewer/timeline/track_index.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_DEPTH = 64 /* items that would lie deeper overlap at this depth */
};

struct hp_open_track_chunk {
    struct hp_track_item *items;
    size_t count, capacity;
};

/* Ends a saved index, after the arrays that it counts. */
struct footer {
    uint64_t offset, tracks, chunks, gpu_attributes, string_bytes, notes;
};

int hp_track_index_init(struct hp_track_index *index, const char *folder, struct hp_error *err)
{
    *index = (struct hp_track_index){.codec = hp_codec_create()};
    return hp_spill_file_init(&index->file, folder, err);
}

void hp_track_index_deinit(struct hp_track_index *index)
{
    for (size_t i = 0; i < index->open.count; i++)
        free(index->open.items[i].items);
    free(index->open.items);
    free(index->unflushed.items);
    free(index->tracks.items);
    free(index->chunks.items);
    free(index->gpu_attributes.items);
    free(index->notes.items);
    hp_map_deinit(&index->track_numbers);
    hp_string_table_deinit(&index->strings);
    hp_codec_destroy(index->codec);
    hp_spill_file_deinit(&index->file);
}

void hp_track_index_note(struct hp_track_index *index, const char *text)
{
    *HP_PUSH(index->notes) = hp_string_table_add(&index->strings, text);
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

struct hp_track_item hp_track_item_of(int64_t begin, int64_t end, uint32_t node)
{
    return (struct hp_track_item){.begin = hp_time_clamp(begin),
                                  .end = hp_time_clamp(HP_MAX(begin, end)),
                                  .launched = HP_UNKNOWN,
                                  .value = NAN,
                                  .node = node};
}

uint32_t hp_track_index_track(struct hp_track_index *index, struct hp_track_key key)
{
    uint64_t hash = hp_hash_bytes(&key, sizeof key);
    /* A key whose hash is taken by another gets the next free one. */
    for (const uint64_t *track; (track = hp_map_find(&index->track_numbers, hash)); hash++)
        if (memcmp(&index->tracks.items[*track].key, &key, sizeof key) == 0)
            return (uint32_t)*track;
    *hp_map_at(&index->track_numbers, hash) = index->tracks.count;
    *HP_PUSH(index->tracks) =
        (struct hp_track){.key = key, .begin = HP_TIME_LIMIT, .end = -HP_TIME_LIMIT};
    *HP_PUSH(index->open) = (struct hp_open_track_chunk){0};
    return (uint32_t)index->tracks.count - 1;
}

static void summarise(struct hp_track_chunk *chunk, const struct hp_track_item *items,
                      uint32_t kind)
{
    int64_t width = hp_track_bin_ns(chunk), longest[HP_TRACK_CHUNK_BINS] = {0};
    double covered[HP_TRACK_CHUNK_BINS] = {0}, values[HP_TRACK_CHUNK_BINS] = {0};
    for (const struct hp_track_item *item = items; item < items + chunk->count; item++) {
        int64_t at = item->begin - chunk->begin, end = HP_MAX(item->end - chunk->begin, at + 1);
        for (int64_t bin = at / width; at < end; bin++) {
            int64_t ns = HP_MIN(end, (bin + 1) * width) - at;
            covered[bin] += (double)ns;
            if (kind == HP_TRACK_RATE)
                values[bin] += item->value * (double)ns;
            else
                values[bin] = fmax(values[bin], item->value);
            if (ns > longest[bin]) {
                longest[bin] = ns;
                chunk->bins[bin].node = item->node;
            }
            at += ns;
        }
    }
    for (size_t bin = 0; bin < HP_TRACK_CHUNK_BINS; bin++) {
        double value = fmin(covered[bin] / (double)width, 1);
        if (hp_track_has_values(kind))
            value = kind == HP_TRACK_RATE ? values[bin] / fmax(covered[bin], 1) : values[bin];
        chunk->bins[bin].value = covered[bin] > 0 ? (float)value : NAN;
    }
}

static int by_beginning(const void *left, const void *right)
{
    const struct hp_track_item *a = left, *b = right;
    return a->begin != b->begin ? HP_COMPARE(a->begin, b->begin) : HP_COMPARE(a->end, b->end);
}

static void write_chunk(struct hp_track_index *index, uint32_t track)
{
    struct hp_track_item *items = index->open.items[track].items;
    size_t count = index->open.items[track].count, size;
    hp_sort(items, count, sizeof *items, by_beginning);
    struct hp_track_chunk *chunk = HP_PUSH(index->chunks);
    *chunk = (struct hp_track_chunk){
        .begin = items->begin, .end = items->end, .track = track, .count = (uint32_t)count};
    for (size_t i = 0; i < count; i++)
        chunk->end = HP_MAX(chunk->end, items[i].end);
    summarise(chunk, items, index->tracks.items[track].key.kind);
    const void *bytes = hp_chunk_encode(index->codec, items, count, sizeof *items, count,
                                        HP_COMPRESS_QUICK_IF_REGULAR, &size);
    chunk->offset = hp_spill_file_append(&index->file, bytes, size);
    chunk->size = size;
    index->open.items[track].count = 0;
}

void hp_track_index_add(struct hp_track_index *index, uint32_t track, struct hp_track_item item)
{
    struct hp_track *row = &index->tracks.items[track];
    row->begin = HP_MIN(row->begin, item.begin);
    row->end = HP_MAX(row->end, item.end);
    row->peak = fmax(row->peak, item.value);
    row->item_count++;
    if (!index->open.items[track].items)
        *HP_PUSH(index->unflushed) = track;
    *HP_PUSH(index->open.items[track]) = item;
    if (index->open.items[track].count == HP_TRACK_CHUNK_ITEMS)
        write_chunk(index, track);
}

void hp_track_index_stack(struct hp_track_index *index, struct hp_track_key key,
                          struct hp_track_item item)
{
    key.depth = HP_MIN(key.depth, MAX_DEPTH);
    uint32_t track = hp_track_index_track(index, key);
    while (index->tracks.items[track].end > item.begin && key.depth < MAX_DEPTH) {
        key.depth++;
        track = hp_track_index_track(index, key);
    }
    hp_track_index_add(index, track, item);
}

void hp_track_index_flush(struct hp_track_index *index)
{
    while (index->unflushed.count) {
        uint32_t track = index->unflushed.items[--index->unflushed.count];
        if (index->open.items[track].count)
            write_chunk(index, track);
        free(index->open.items[track].items);
        index->open.items[track] = (struct hp_open_track_chunk){0};
    }
}

static int by_track_and_time(const void *left, const void *right)
{
    const struct hp_track_chunk *a = left, *b = right;
    return a->track != b->track ? HP_COMPARE(a->track, b->track) : HP_COMPARE(a->begin, b->begin);
}

int hp_track_index_finish(struct hp_track_index *index, struct hp_error *err)
{
    hp_track_index_flush(index);
    hp_sort(index->chunks.items, index->chunks.count, sizeof *index->chunks.items,
            by_track_and_time);
    for (size_t i = 0; i < index->chunks.count; i++) {
        struct hp_row_range *chunks = &index->tracks.items[index->chunks.items[i].track].chunks;
        if (!chunks->count)
            chunks->first = i;
        chunks->count++;
    }
    return hp_spill_file_check(&index->file, err);
}

static void save_bytes(struct hp_track_index *index, const void *bytes, size_t size)
{
    if (size)
        hp_spill_file_append(&index->file, bytes, size);
}

#define SAVE_ARRAY(index, array)                                                                   \
    save_bytes(index, (array).items, (array).count * sizeof *(array).items)

int hp_track_index_save(struct hp_track_index *index, struct hp_error *err)
{
    struct footer footer = {.offset = index->file.size,
                            .tracks = index->tracks.count,
                            .chunks = index->chunks.count,
                            .gpu_attributes = index->gpu_attributes.count,
                            .string_bytes = index->strings.bytes.count,
                            .notes = index->notes.count};
    SAVE_ARRAY(index, index->tracks);
    SAVE_ARRAY(index, index->chunks);
    SAVE_ARRAY(index, index->gpu_attributes);
    SAVE_ARRAY(index, index->strings.bytes);
    SAVE_ARRAY(index, index->notes);
    save_bytes(index, &footer, sizeof footer);
    return hp_spill_file_check(&index->file, err);
}

static void *load_bytes(struct hp_track_index *index, uint64_t *offset, size_t size)
{
    void *bytes = hp_alloc(size, 1);
    if (size)
        hp_spill_file_read(&index->file, *offset, bytes, size);
    *offset += size;
    return bytes;
}

#define LOAD_ARRAY(index, offset, array, length)                                                   \
    do {                                                                                           \
        (array).items = load_bytes(index, offset, (length) * sizeof *(array).items);               \
        (array).count = (array).capacity = (length);                                               \
    } while (0)

int hp_track_index_load(struct hp_track_index *index, struct hp_error *err)
{
    struct stat status;
    struct footer footer;
    if (fstat(index->file.fd, &status) < 0 || (size_t)status.st_size < sizeof footer ||
        !hp_spill_file_read(&index->file, (uint64_t)status.st_size - sizeof footer, &footer,
                            sizeof footer))
        return hp_fail(err, "cannot read a temporary file in %s", index->file.folder);
    LOAD_ARRAY(index, &footer.offset, index->tracks, footer.tracks);
    LOAD_ARRAY(index, &footer.offset, index->chunks, footer.chunks);
    LOAD_ARRAY(index, &footer.offset, index->gpu_attributes, footer.gpu_attributes);
    LOAD_ARRAY(index, &footer.offset, index->strings.bytes, footer.string_bytes);
    LOAD_ARRAY(index, &footer.offset, index->notes, footer.notes);
    if (hp_spill_file_check(&index->file, err) == 0)
        return 0;
    index->tracks.count = index->chunks.count = index->gpu_attributes.count = 0;
    index->strings.bytes.count = index->notes.count = 0;
    return -1;
}

bool hp_track_index_read(struct hp_track_index *index, const struct hp_track_chunk *chunk,
                         struct hp_track_item *items)
{
    void *bytes = hp_alloc(chunk->size, 1);
    bool read = hp_spill_file_read(&index->file, chunk->offset, bytes, chunk->size) &&
                hp_chunk_decode(index->codec, bytes, chunk->size, sizeof *items, chunk->count,
                                items, chunk->count) == 0;
    free(bytes);
    return read;
}
