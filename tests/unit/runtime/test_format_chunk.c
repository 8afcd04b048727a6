/* The chunk codec: its own inverse, and the same bytes as HDF5's filters make and read. */
#include "runtime/base/memory.h"
#include "runtime/format/chunk.h"
#include "tests/unit/support/check.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

static int quick_ones; /* which end in an empty stored block */

static void check_chunk(struct hp_codec *codec, uint64_t seed)
{
    random_seed(seed);
    bool hurry = seed % 2;
    size_t row_size = 1 + random_below(hurry ? 12 : 48);
    size_t chunk_rows = hurry ? 8 * (128 + random_below(900)) : 1 + random_below(300);
    if (seed % 32 == 3)
        chunk_rows += 1 + random_below(7);
    size_t count = hurry ? chunk_rows : random_below(chunk_rows + 1), bytes = row_size * chunk_rows,
           size;
    if (seed % 8 == 1)
        count = random_below(chunk_rows / 8);
    uint8_t *rows = hp_alloc(bytes, 1), *planes = hp_alloc(bytes, 1), *again = hp_alloc(bytes, 1);
    for (size_t i = 0; i < count * row_size; i++)
        rows[i] = (uint8_t)random_below(256);
    /* A loop: columns repeat, apart from noise that ranges from none to all. */
    size_t loop = (1 + random_below(300)) * row_size;
    for (size_t i = loop; hurry && i < count * row_size; i++)
        if (i % row_size == 0 || random_below((uint64_t)1 << (i % row_size - 1)))
            rows[i] = rows[i - loop];
    /* Some columns equal the one before, as the high bytes of a small number do. */
    for (size_t i = 0; seed % 3 == 0 && i < count * row_size; i++)
        if (i % row_size % 4 >= 2)
            rows[i] = rows[i - 1];
    enum hp_compression compression = !hurry     ? HP_COMPRESS_SMALL
                                      : seed % 5 ? HP_COMPRESS_QUICK_IF_REGULAR
                                                 : HP_COMPRESS_QUICK;
    const void *encoded =
        hp_chunk_encode(codec, rows, count, row_size, chunk_rows, compression, &size);
    quick_ones += hurry && loop / row_size <= 256 &&
                  memcmp((const uint8_t *)encoded + size - 8, "\0\0\xff\xff", 4) == 0;
    uint8_t *chunk = memcpy(hp_alloc(size, 1), encoded, size);

    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    CHECK_EQUAL(libdeflate_zlib_decompress(inflater, chunk, size, planes, bytes, NULL), 0);
    libdeflate_free_decompressor(inflater);
    for (size_t i = 0; i < bytes; i++)
        CHECK_EQUAL(planes[i % row_size * chunk_rows + i / row_size], rows[i]);

    CHECK_EQUAL(hp_chunk_decode(codec, chunk, size, row_size, chunk_rows, again, count), 0);
    CHECK(memcmp(again, rows, bytes) == 0);
    CHECK_EQUAL(hp_chunk_decode(codec, chunk, size - 1, row_size, chunk_rows, again, count), -1);
    CHECK_EQUAL(hp_chunk_decode(codec, chunk, size, row_size, chunk_rows + 1, again, count), -1);
    free(chunk);
    free(rows);
    free(planes);
    free(again);
}

int main(void)
{
    struct hp_codec *codec = hp_codec_create();
    for (uint64_t seed = 0; seed < 300; seed++)
        check_chunk(codec, seed);
    CHECK(quick_ones > 90);
    hp_codec_destroy(codec);
    return 0;
}
