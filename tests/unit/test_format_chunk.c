/* The chunk codec: its own inverse, and the same bytes as HDF5's filters make and read. */
#include "runtime/base/memory.h"
#include "runtime/format/chunk.h"
#include "tests/unit/support/check.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

static void check_chunk(struct hp_codec *codec, uint64_t seed)
{
    random_seed(seed);
    size_t row_size = 1 + random_below(48), chunk_rows = 1 + random_below(300);
    size_t count = random_below(chunk_rows + 1), bytes = row_size * chunk_rows, size;
    uint8_t *rows = hp_alloc(bytes, 1), *planes = hp_alloc(bytes, 1), *again = hp_alloc(bytes, 1);
    for (size_t i = 0; i < count * row_size; i++)
        rows[i] = (uint8_t)random_below(256);
    const void *encoded = hp_chunk_encode(codec, rows, count, row_size, chunk_rows, &size);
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
    hp_codec_destroy(codec);
    return 0;
}
