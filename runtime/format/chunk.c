#include "runtime/format/chunk.h"

#include "runtime/base/memory.h"
#include "runtime/format/quick_deflate.h"
#include "runtime/format/rows.h"
#include "runtime/format/sparse_inflate.h"

#include <libdeflate.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct hp_codec {
    struct libdeflate_compressor *compressor;
    struct libdeflate_decompressor *decompressor;
    uint8_t *planes, *packed;
    size_t planes_room, packed_room;
};

struct hp_codec *hp_codec_create(void)
{
    return hp_alloc(1, sizeof(struct hp_codec));
}

void hp_codec_destroy(struct hp_codec *codec)
{
    if (!codec)
        return;
    libdeflate_free_compressor(codec->compressor);
    libdeflate_free_decompressor(codec->decompressor);
    free(codec->planes);
    free(codec->packed);
    free(codec);
}

enum {
    TILE = 16,        /* bytes each way */
    SPARSE_SHARE = 8, /* a chunk is sparse if no more than one row in this many is used */
};

typedef uint8_t line __attribute__((vector_size(TILE)));

#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (line){__VA_ARGS__})
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Four perfect shuffles transpose a tile. Both processors interleave in one instruction. */
ALWAYS_INLINE void transpose(line tile[TILE])
{
#pragma GCC unroll 4
    for (int round = 0; round < 4; round++) {
        line mixed[TILE];
#pragma GCC unroll 8
        for (size_t i = 0; i < TILE / 2; i++) {
            line a = tile[i], b = tile[i + TILE / 2];
            mixed[2 * i] = PICK(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            mixed[2 * i + 1] =
                PICK(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < TILE; i++)
            tile[i] = mixed[i];
    }
}

/* Reads `loads` lines of a tile, and writes `stores` of its columns in ascending order. */
ALWAYS_INLINE void transpose_tile(uint8_t *to, size_t to_stride, size_t stores, const uint8_t *from,
                                  size_t from_stride, size_t loads)
{
    line tile[TILE];
#pragma GCC unroll 16
    for (size_t i = 0; i < TILE; i++) {
        tile[i] = (line){0};
        if (i < loads)
            memcpy(&tile[i], from + i * from_stride, TILE);
    }
    transpose(tile);
#pragma GCC unroll 16
    for (size_t i = 0; i < TILE; i++)
        if (i < stores)
            memcpy(to + i * to_stride, &tile[i], TILE);
}

/* Byte b of row r is byte r of plane b. A line of a tile reaches past a narrow row into the next
 * ones, so the last rows go byte by byte. The last tile of a wide row overlaps the one before. */
ALWAYS_INLINE void transpose_bytes(uint8_t *to, const uint8_t *from, size_t count, size_t row_size,
                                   size_t plane_size, bool to_planes)
{
    size_t width = HP_MIN(row_size, TILE), spare_rows = (TILE - 1) / row_size, row = 0;
    for (; row + TILE + spare_rows <= count; row += TILE) {
        for (size_t next = 0; next < row_size; next += TILE) {
            size_t byte = HP_MIN(next, row_size - width);
            size_t in_rows = row * row_size + byte, in_planes = byte * plane_size + row;
            if (to_planes)
                transpose_tile(to + in_planes, plane_size, width, from + in_rows, row_size, TILE);
            else
                transpose_tile(to + in_rows, row_size, TILE, from + in_planes, plane_size, width);
        }
    }
    for (; row < count; row++) {
        for (size_t byte = 0; byte < row_size; byte++) {
            size_t in_rows = row * row_size + byte, in_planes = byte * plane_size + row;
            to[to_planes ? in_planes : in_rows] = from[to_planes ? in_rows : in_planes];
        }
    }
}

/* With the size of an event as a constant, the compiler drops the work on unused lines. */
static void shuffle(uint8_t *planes, const void *rows, size_t count, size_t row_size,
                    size_t chunk_rows)
{
    if (row_size == sizeof(struct hp_event_row))
        transpose_bytes(planes, rows, count, sizeof(struct hp_event_row), chunk_rows, true);
    else
        transpose_bytes(planes, rows, count, row_size, chunk_rows, true);
}

static void unshuffle(void *rows, const uint8_t *planes, size_t count, size_t row_size,
                      size_t chunk_rows)
{
    if (row_size == sizeof(struct hp_event_row))
        transpose_bytes(rows, planes, count, sizeof(struct hp_event_row), chunk_rows, false);
    else
        transpose_bytes(rows, planes, count, row_size, chunk_rows, false);
}

/* Returns the size, or 0 if libdeflate is to do it. */
static size_t compress_quickly(struct hp_codec *codec, size_t count, size_t row_size,
                               size_t chunk_rows, enum hp_compression compression)
{
    if (compression == HP_COMPRESS_SMALL || chunk_rows % 8 || chunk_rows > HP_QUICK_MAX_PLANE_BYTES)
        return 0;
    if (count <= chunk_rows / SPARSE_SHARE)
        return hp_quick_deflate_sparse(codec->planes, chunk_rows * row_size, codec->packed);
    size_t period = hp_quick_deflate_period(codec->planes, chunk_rows);
    if (!period && compression == HP_COMPRESS_QUICK_IF_REGULAR)
        return 0;
    return hp_quick_deflate(codec->planes, chunk_rows, row_size, HP_MAX(period, 1), codec->packed);
}

const void *hp_chunk_encode(struct hp_codec *codec, const void *rows, size_t count, size_t row_size,
                            size_t chunk_rows, enum hp_compression compression, size_t *size)
{
    if (!codec->compressor && !(codec->compressor = libdeflate_alloc_compressor(1)))
        hp_out_of_memory();
    size_t bytes = chunk_rows * row_size;
    size_t bound = libdeflate_zlib_compress_bound(codec->compressor, bytes);
    codec->planes = hp_grow(codec->planes, &codec->planes_room, bytes, 1);
    codec->packed = hp_grow(codec->packed, &codec->packed_room,
                            HP_MAX(bound, hp_quick_deflate_bound(chunk_rows, row_size)), 1);
    if (count < chunk_rows)
        memset(codec->planes, 0, bytes);
    shuffle(codec->planes, rows, count, row_size, chunk_rows);
    *size = compress_quickly(codec, count, row_size, chunk_rows, compression);
    if (!*size)
        *size =
            libdeflate_zlib_compress(codec->compressor, codec->planes, bytes, codec->packed, bound);
    return codec->packed;
}

int hp_chunk_decode(struct hp_codec *codec, const void *chunk, size_t size, size_t row_size,
                    size_t chunk_rows, void *rows, size_t count)
{
    if (hp_sparse_inflate(chunk, size, row_size, chunk_rows, rows, count))
        return 0;
    if (!codec->decompressor && !(codec->decompressor = libdeflate_alloc_decompressor()))
        hp_out_of_memory();
    size_t bytes = chunk_rows * row_size;
    codec->planes = hp_grow(codec->planes, &codec->planes_room, bytes, 1);
    if (count > chunk_rows || libdeflate_zlib_decompress(codec->decompressor, chunk, size,
                                                         codec->planes, bytes, NULL) != 0)
        return -1;
    unshuffle(rows, codec->planes, count, row_size, chunk_rows);
    return 0;
}
