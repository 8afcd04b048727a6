/* A packed group is a byte with its number of records, a byte for each word with its width, the
 * first record, and then for each word in turn each record's difference from the one before, as
 * signed numbers of `width` bytes. */
#include "merge/parallel/shuffle.h"

#include "merge/parallel/pool.h"
#include "merge/parallel/transport.h"
#include "runtime/base/sort.h"

#include <stdlib.h>
#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    FIRST_CAPACITY = 4, /* records of a bucket, since there may be many with few */
    /* A writer holds this many packed bytes, or more for each bucket so that segments stay long. */
    MIN_FLUSH_BYTES = 256 << 10,
    FLUSH_BYTES_PER_BUCKET = 4 << 10,
    MIN_HELD_BYTES = 1 << 20,
    HELD_BYTES_PER_RANK = 32 << 10,
    MAX_HELD_BYTES = 32 << 20,
    /* a reader holds one, and a rank may have a reader for each peer */
    MAX_SEGMENT_BYTES = 32 << 10,
    EXCHANGE_BYTES = 16 << 20, /* that a process sends in one round */
};

struct hp_packed_group {
    uint32_t open; /* the place of its bucket */
    uint32_t offset, size;
};

struct hp_shuffle_extent {
    uint32_t number;                /* in the spill space */
    _Atomic uint32_t live_segments; /* it is released with the last */
};

/* The extent that a worker is filling, in memory. */
struct hp_open_extent {
    char *bytes;     /* NULL until the first */
    uint32_t place;  /* in the shuffle's `extents` */
    uint32_t number; /* in the spill space */
    uint32_t size;
};

void hp_shuffle_init(struct hp_shuffle *shuffle, struct hp_spill_space *space, size_t record_size,
                     size_t ranks)
{
    *shuffle = (struct hp_shuffle){
        .space = space,
        .words = record_size / WORD,
        .max_held_bytes = HP_MIN(MIN_HELD_BYTES + ranks * HELD_BYTES_PER_RANK, MAX_HELD_BYTES),
        .open_extents = hp_alloc(space->workers, sizeof *shuffle->open_extents),
        .lock = PTHREAD_MUTEX_INITIALIZER};
}

void hp_shuffle_deinit(struct hp_shuffle *shuffle)
{
    for (size_t i = 0; i < shuffle->extents.count; i++)
        if (shuffle->extents.items[i].live_segments)
            hp_extent_release(shuffle->space, shuffle->extents.items[i].number);
    for (size_t i = 0; shuffle->open_extents && i < shuffle->space->workers; i++)
        free(shuffle->open_extents[i].bytes);
    free(shuffle->open_extents);
    free(shuffle->extents.items);
    free(shuffle->segments.items);
    *shuffle = (struct hp_shuffle){0};
}

/* ---- Segments ------------------------------------------------------------------------------- */

static void write_open_extents(struct hp_shuffle *shuffle)
{
    for (size_t i = 0; i < shuffle->space->workers; i++) {
        struct hp_open_extent *open = &shuffle->open_extents[i];
        if (open->bytes)
            hp_extent_write(shuffle->space, open->number, open->bytes, open->size);
        free(open->bytes);
        open->bytes = NULL;
    }
}

static void open_next_extent(struct hp_shuffle *shuffle, struct hp_open_extent *open)
{
    /* It is written whole even if it is not full, so that the page cache can use one large page
     * instead of many small ones. */
    if (open->bytes)
        hp_extent_write(shuffle->space, open->number, open->bytes, HP_EXTENT_BYTES);
    else
        open->bytes = hp_alloc(HP_EXTENT_BYTES, 1);
    open->number = hp_extent_acquire(shuffle->space);
    open->size = 0;
    pthread_mutex_lock(&shuffle->lock);
    open->place = (uint32_t)shuffle->extents.count;
    HP_PUSH(shuffle->extents)->number = open->number;
    pthread_mutex_unlock(&shuffle->lock);
}

void *hp_shuffle_add_segment(struct hp_shuffle *shuffle, uint64_t bucket, size_t size)
{
    struct hp_open_extent *open = &shuffle->open_extents[hp_worker_thread()];
    if (!open->bytes || open->size + size > HP_EXTENT_BYTES)
        open_next_extent(shuffle, open);
    struct hp_segment segment = {
        .bucket = bucket, .extent = open->place, .offset = open->size, .size = (uint32_t)size};
    pthread_mutex_lock(&shuffle->lock);
    *HP_PUSH(shuffle->segments) = segment;
    shuffle->extents.items[open->place].live_segments++;
    pthread_mutex_unlock(&shuffle->lock);
    open->size += segment.size;
    return open->bytes + segment.offset;
}

bool hp_shuffle_read_segment(struct hp_shuffle *shuffle, size_t segment, void *bytes)
{
    const struct hp_segment *place = &shuffle->segments.items[segment];
    return hp_extent_read(shuffle->space, shuffle->extents.items[place->extent].number,
                          place->offset, bytes, place->size);
}

static void release_segment(struct hp_shuffle *shuffle, size_t segment)
{
    struct hp_shuffle_extent *extent =
        &shuffle->extents.items[shuffle->segments.items[segment].extent];
    if (--extent->live_segments == 0)
        hp_extent_release(shuffle->space, extent->number);
}

static int by_bucket_and_place(const void *left, const void *right)
{
    const struct hp_segment *a = left, *b = right;
    if (a->bucket != b->bucket)
        return HP_COMPARE(a->bucket, b->bucket);
    if (a->extent != b->extent)
        return HP_COMPARE(a->extent, b->extent);
    return HP_COMPARE(a->offset, b->offset);
}

static void sort_segments(struct hp_shuffle *shuffle)
{
    hp_sort(shuffle->segments.items, shuffle->segments.count, sizeof(struct hp_segment),
            by_bucket_and_place);
}

static unsigned process_for(uint64_t bucket, enum hp_shuffle_destination destination)
{
    return destination == HP_COPY_TO_ROOT ? 0 : (unsigned)(bucket >> 32) % hp_transport()->count;
}

/* Queues segments for other processes, from *next on. */
static void queue_segments(struct hp_shuffle *shuffle, enum hp_shuffle_destination destination,
                           size_t *next, size_t end, struct hp_bytes *out)
{
    HP_ARRAY(char) bytes = {0};
    for (size_t queued = 0; *next < end && queued < EXCHANGE_BYTES; ++*next) {
        struct hp_segment segment = shuffle->segments.items[*next];
        unsigned to = process_for(segment.bucket, destination);
        if (to == hp_transport()->index)
            continue;
        bytes.items = hp_grow(bytes.items, &bytes.capacity, segment.size, 1);
        if (!hp_shuffle_read_segment(shuffle, *next, bytes.items))
            continue;
        hp_bytes_put_number(&out[to], segment.bucket);
        hp_bytes_put_sized(&out[to], bytes.items, segment.size);
        queued += segment.size;
    }
    free(bytes.items);
}

static void receive_segments(struct hp_shuffle *shuffle, const struct hp_bytes *in)
{
    for (size_t at = 0, size; at < in->count;) {
        uint64_t bucket = hp_bytes_take_number(in, &at);
        const char *bytes = hp_bytes_take_sized(in, &at, &size);
        memcpy(hp_shuffle_add_segment(shuffle, bucket, size), bytes, size);
    }
}

static void exchange_segments(struct hp_shuffle *shuffle, enum hp_shuffle_destination destination)
{
    const struct hp_transport *transport = hp_transport();
    struct hp_bytes *out = hp_transport_buffers(), *in = hp_transport_buffers();
    size_t next = 0, own = shuffle->segments.count;
    for (int64_t all_sent = 0; !all_sent;) {
        queue_segments(shuffle, destination, &next, own, out);
        transport->exchange(out, in);
        for (unsigned process = 0; process < transport->count; process++) {
            receive_segments(shuffle, &in[process]);
            free(out[process].items);
            out[process] = (struct hp_bytes){0};
        }
        all_sent = next == own;
        hp_allreduce_min(&all_sent, 1);
    }
    write_open_extents(shuffle);
    hp_transport_free_buffers(out);
    hp_transport_free_buffers(in);
}

static void drop_foreign_segments(struct hp_shuffle *shuffle)
{
    size_t kept = 0;
    for (size_t i = 0; i < shuffle->segments.count; i++) {
        if (hp_process_owns((uint32_t)(shuffle->segments.items[i].bucket >> 32)))
            shuffle->segments.items[kept++] = shuffle->segments.items[i];
        else
            release_segment(shuffle, i);
    }
    shuffle->segments.count = kept;
}

void hp_shuffle_finish(struct hp_shuffle *shuffle, enum hp_shuffle_destination destination)
{
    write_open_extents(shuffle);
    sort_segments(shuffle);
    if (destination != HP_KEEP_LOCAL && hp_transport()->count > 1) {
        exchange_segments(shuffle, destination);
        if (destination == HP_MOVE_TO_OWNER)
            drop_foreign_segments(shuffle);
        sort_segments(shuffle);
    }
}

struct hp_row_range hp_shuffle_find(const struct hp_shuffle *shuffle, uint64_t first, uint64_t last)
{
    const struct hp_segment *segments = shuffle->segments.items;
    size_t begin = HP_PARTITION_POINT(i, 0, shuffle->segments.count, segments[i].bucket < first);
    size_t end = HP_PARTITION_POINT(i, 0, shuffle->segments.count, segments[i].bucket <= last);
    return (struct hp_row_range){.first = begin, .count = end - begin};
}

/* ---- Writing -------------------------------------------------------------------------------- */

typedef uint64_t word_pair __attribute__((vector_size(2 * WORD), aligned(WORD), may_alias));

/* The highest bit of `d ^ d << 1` is the sign bit of the shortest number that holds d. */
static uint8_t width_of(uint64_t differing_bits)
{
    return differing_bits ? (uint8_t)(WORD - __builtin_clzll(differing_bits) / 8) : 0;
}

/* Returns the end of the group. It may write up to a word beyond that. */
static char *pack_group(char *out, const uint64_t *records, size_t count, size_t words)
{
    *out++ = (char)count;
    uint8_t widths[HP_SHUFFLE_MAX_WORDS];
    for (size_t word = 0; word < words; word += 2) {
        const uint64_t *cell = records + word;
        word_pair previous = *(const word_pair *)cell, differing = {0};
#pragma GCC unroll 8
        for (size_t i = 1; i < count; i++) {
            word_pair next = *(const word_pair *)(cell + i * words), difference = next - previous;
            differing |= difference ^ (difference + difference);
            previous = next;
        }
        widths[word] = width_of(differing[0]);
        widths[word + 1] = width_of(differing[1]);
    }
    out = mempcpy(out, widths, words);
    out = mempcpy(out, records, words * WORD);
    for (size_t word = 0; word < words; word++) {
        size_t width = widths[word];
        if (!width)
            continue;
        uint64_t previous = records[word];
#pragma GCC unroll 8
        for (size_t i = 1; i < count; i++, out += width) {
            uint64_t difference = records[i * words + word] - previous;
            previous += difference;
            memcpy(out, &difference, WORD); /* little-endian, as the files are */
        }
    }
    return out;
}

static void pack_bucket(struct hp_shuffle_writer *writer, struct hp_open_bucket *open)
{
    if (!open->count)
        return;
    size_t words = writer->shuffle->words, offset = writer->packed.count;
    size_t room = 1 + words + open->count * words * WORD + WORD;
    writer->packed.items =
        hp_grow(writer->packed.items, &writer->packed.capacity, offset + room, 1);
    char *begin = writer->packed.items + offset;
    size_t size = (size_t)(pack_group(begin, open->records, open->count, words) - begin);
    *HP_PUSH(writer->groups) =
        (struct hp_packed_group){.open = (uint32_t)(open - writer->open.items),
                                 .offset = (uint32_t)offset,
                                 .size = (uint32_t)size};
    writer->packed.count += size;
    open->count = 0;
}

/* Makes segments of the packed groups, each bucket's together. */
static void write_groups(struct hp_shuffle_writer *writer)
{
    struct hp_radix order = {0};
    for (size_t i = 0; i < writer->groups.count; i++)
        *HP_PUSH(order.all) = (struct hp_keyed){.key = writer->groups.items[i].open,
                                                .item = &writer->groups.items[i]};
    hp_radix_sort(&order);
    const struct hp_keyed *sorted = order.all.items;
    for (size_t first = 0, end = 0; first < order.all.count;) {
        size_t size = 0;
        for (; end < order.all.count && sorted[end].key == sorted[first].key; end++) {
            const struct hp_packed_group *group = sorted[end].item;
            if (size + group->size > MAX_SEGMENT_BYTES)
                break;
            size += group->size;
        }
        uint64_t bucket = writer->open.items[sorted[first].key].bucket;
        for (char *to = hp_shuffle_add_segment(writer->shuffle, bucket, size); first < end;
             first++) {
            const struct hp_packed_group *group = sorted[first].item;
            to = mempcpy(to, writer->packed.items + group->offset, group->size);
        }
    }
    writer->groups.count = writer->packed.count = 0;
    hp_radix_deinit(&order);
}

static void flush(struct hp_shuffle_writer *writer)
{
    for (size_t i = 0; i < writer->open.count; i++) {
        pack_bucket(writer, &writer->open.items[i]);
        free(writer->open.items[i].records);
    }
    if (writer->groups.count)
        write_groups(writer);
    writer->open.count = writer->open_bytes = 0;
    hp_map_deinit(&writer->index);
    memset(writer->recent, 0, sizeof writer->recent);
}

static bool is_full(const struct hp_shuffle_writer *writer)
{
    size_t wanted = HP_MAX(MIN_FLUSH_BYTES, writer->open.count * FLUSH_BYTES_PER_BUCKET);
    return writer->packed.count >= wanted ||
           writer->packed.count + writer->open_bytes >= writer->shuffle->max_held_bytes;
}

static struct hp_open_bucket *find_or_open(struct hp_shuffle_writer *writer, uint64_t bucket)
{
    const uint64_t *place = hp_map_find(&writer->index, bucket);
    if (place)
        return &writer->open.items[*place];
    if (writer->open.count == writer->open.capacity)
        memset(writer->recent, 0, sizeof writer->recent); /* the buckets will move */
    *hp_map_at(&writer->index, bucket) = writer->open.count;
    *HP_PUSH(writer->open) = (struct hp_open_bucket){.bucket = bucket};
    return &writer->open.items[writer->open.count - 1];
}

struct hp_open_bucket *hp_shuffle_make_room(struct hp_shuffle_writer *writer, uint64_t bucket)
{
    if (is_full(writer))
        flush(writer);
    struct hp_open_bucket *open = find_or_open(writer, bucket);
    writer->recent[hp_recent_place(bucket)] = open;
    if (open->count == HP_MAX_GROUP_RECORDS)
        pack_bucket(writer, open);
    if (open->count < open->capacity)
        return open;
    size_t record_size = writer->shuffle->words * WORD;
    uint32_t capacity = open->capacity ? 4 * open->capacity : FIRST_CAPACITY;
    open->records = realloc(open->records, capacity * record_size);
    if (!open->records)
        hp_out_of_memory();
    writer->open_bytes += (capacity - open->capacity) * record_size;
    open->capacity = capacity;
    return open;
}

void hp_shuffle_writer_close(struct hp_shuffle_writer *writer)
{
    flush(writer);
    free(writer->open.items);
    free(writer->groups.items);
    free(writer->packed.items);
    *writer = (struct hp_shuffle_writer){.shuffle = writer->shuffle};
}

/* ---- Reading -------------------------------------------------------------------------------- */

void hp_shuffle_reader_init(struct hp_shuffle_reader *reader, struct hp_shuffle *shuffle,
                            struct hp_row_range segments, enum hp_direction direction)
{
    *reader = (struct hp_shuffle_reader){
        .shuffle = shuffle, .segments = segments, .direction = direction};
}

void hp_shuffle_reader_deinit(struct hp_shuffle_reader *reader)
{
    free(reader->bytes.items);
    free(reader->groups.items);
    free(reader->records.items);
    *reader = (struct hp_shuffle_reader){0};
}

static size_t group_size(const uint8_t *group, size_t words)
{
    size_t size = 1 + words + words * WORD;
    for (size_t word = 0; word < words; word++)
        size += (size_t)(group[0] - 1) * group[1 + word];
    return size;
}

static void reverse(uint32_t *items, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        uint32_t item = items[i];
        items[i] = items[count - 1 - i];
        items[count - 1 - i] = item;
    }
}

static bool load_segment(struct hp_shuffle_reader *reader)
{
    if (!reader->segments.count)
        return false;
    reader->segments.count--;
    size_t number = reader->direction == HP_FORWARD
                        ? reader->segments.first++
                        : reader->segments.first + reader->segments.count;
    const struct hp_segment *segment = &reader->shuffle->segments.items[number];
    reader->bytes.items =
        hp_grow(reader->bytes.items, &reader->bytes.capacity, HP_CACHE_LINE + segment->size, 1);
    /* The kernel copies several times faster where both sides lie alike in their cache lines. */
    size_t begin = (segment->offset - (uintptr_t)reader->bytes.items) % HP_CACHE_LINE;
    if (!hp_shuffle_read_segment(reader->shuffle, number, reader->bytes.items + begin))
        return false;
    for (size_t at = begin; at < begin + segment->size;) {
        *HP_PUSH(reader->groups) = (uint32_t)at;
        at += group_size((const uint8_t *)reader->bytes.items + at, reader->shuffle->words);
    }
    if (reader->direction == HP_FORWARD)
        reverse(reader->groups.items, reader->groups.count);
    if (reader->releases_segments)
        release_segment(reader->shuffle, number);
    return true;
}

/* Decodes one word of each record, and returns the input after its differences. Reads up to 7 bytes
 * before `in`. */
static const uint8_t *unpack_word(uint64_t *cells, size_t count, size_t words, uint64_t value,
                                  const uint8_t *in, size_t width)
{
    size_t shift = 8 * (WORD - width);
    cells[0] = value;
#pragma GCC unroll 8
    for (size_t i = 1; i < count; i++, in += width) {
        int64_t high_bytes;
        memcpy(&high_bytes, in + width - WORD, WORD);
        value += (uint64_t)(high_bytes >> shift);
        cells[i * words] = value;
    }
    return in;
}

bool hp_shuffle_unpack_next(struct hp_shuffle_reader *reader)
{
    if (!reader->groups.count && !load_segment(reader))
        return false;
    const uint8_t *group =
        (const uint8_t *)reader->bytes.items + reader->groups.items[--reader->groups.count];
    size_t words = reader->shuffle->words, count = group[0];
    if (count * words > reader->records.count) {
        reader->records.count = count * words;
        reader->records.items =
            hp_grow(reader->records.items, &reader->records.capacity, count * words, WORD);
        reader->uniform_words = 0;
    }
    uint64_t *records = reader->records.items;
    const uint8_t *widths = group + 1, *in = widths + words + words * WORD;
    for (size_t word = 0; word < words; word++) {
        uint64_t first;
        memcpy(&first, widths + words + word * WORD, WORD);
        if (widths[word]) {
            in = unpack_word(records + word, count, words, first, in, widths[word]);
            reader->uniform_words &= ~(1U << word);
        } else if (!(reader->uniform_words >> word & 1) || records[word] != first) {
            for (size_t cell = word; cell < reader->records.count; cell += words)
                records[cell] = first;
            reader->uniform_words |= 1U << word;
        }
    }
    ptrdiff_t size = (ptrdiff_t)(words * WORD);
    bool forward = reader->direction == HP_FORWARD;
    reader->next = (const char *)(forward ? records : records + (count - 1) * words);
    reader->step = forward ? size : -size;
    reader->left = (uint32_t)count;
    return true;
}
