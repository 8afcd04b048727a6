#include "runtime/format/chunk.h"

#include "runtime/base/memory.h"
#include "runtime/format/quick_deflate.h"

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

/* Transposes eight words of eight bytes. */
static inline void transpose(uint64_t words[8])
{
    static const uint64_t masks[] = {0x00ff00ff00ff00ffu, 0x0000ffff0000ffffu, 0x00000000ffffffffu};
#pragma GCC unroll 3
    for (int level = 0; level < 3; level++) {
        int step = 1 << level;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) {
            if (i & step)
                continue;
            uint64_t swapped = ((words[i] >> (8 * step)) ^ words[i + step]) & masks[level];
            words[i + step] ^= swapped;
            words[i] ^= swapped << (8 * step);
        }
    }
}

/* Copies byte `column` of line `line` of `from` to byte `line` of line `column` of `to`. This is
 * both the shuffle and its inverse. Whole tiles of 8 by 8 go a word at a time. */
static void turn(uint8_t *restrict to, size_t to_stride, const uint8_t *restrict from,
                 size_t from_stride, size_t lines, size_t columns)
{
    size_t tiled_lines = lines & ~(size_t)7, tiled_columns = columns & ~(size_t)7;
    for (size_t line = 0; line < tiled_lines; line += 8) {
        for (size_t column = 0; column < tiled_columns; column += 8) {
            uint64_t words[8];
#pragma GCC unroll 8
            for (size_t i = 0; i < 8; i++)
                memcpy(&words[i], from + (line + i) * from_stride + column, 8);
            transpose(words);
#pragma GCC unroll 8
            for (size_t i = 0; i < 8; i++)
                memcpy(to + (column + i) * to_stride + line, &words[i], 8);
        }
    }
    for (size_t column = tiled_columns; column < columns; column++)
        for (size_t line = 0; line < tiled_lines; line++)
            to[column * to_stride + line] = from[line * from_stride + column];
    for (size_t line = tiled_lines; line < lines; line++)
        for (size_t column = 0; column < columns; column++)
            to[column * to_stride + line] = from[line * from_stride + column];
}

const void *hp_chunk_encode(struct hp_codec *codec, const void *rows, size_t count, size_t row_size,
                            size_t chunk_rows, bool hurry, size_t *size)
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
    turn(codec->planes, chunk_rows, rows, row_size, count, row_size);
    *size = hurry ? hp_quick_deflate(codec->planes, chunk_rows, row_size, codec->packed) : 0;
    if (!*size)
        *size =
            libdeflate_zlib_compress(codec->compressor, codec->planes, bytes, codec->packed, bound);
    return codec->packed;
}

int hp_chunk_decode(struct hp_codec *codec, const void *chunk, size_t size, size_t row_size,
                    size_t chunk_rows, void *rows, size_t count)
{
    if (!codec->decompressor && !(codec->decompressor = libdeflate_alloc_decompressor()))
        hp_out_of_memory();
    size_t bytes = chunk_rows * row_size;
    codec->planes = hp_grow(codec->planes, &codec->planes_room, bytes, 1);
    if (count > chunk_rows || libdeflate_zlib_decompress(codec->decompressor, chunk, size,
                                                         codec->planes, bytes, NULL) != 0)
        return -1;
    turn(rows, row_size, codec->planes, chunk_rows, row_size, count);
    return 0;
}
