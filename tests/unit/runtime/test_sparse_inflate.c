/* The decoder of nearly empty chunks agrees with libdeflate, on good streams and damaged ones. */
#include "runtime/base/memory.h"
#include "runtime/format/quick_deflate.h"
#include "runtime/format/sparse_inflate.h"
#include "tests/unit/support/check.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_BYTES = 8192 * 10,
    LEVELS = 10 /* of libdeflate; one more stands for hprof's own encoder */
};

static uint8_t planes[MAX_BYTES], inflated[MAX_BYTES], stream[2 * MAX_BYTES];

static size_t deflate(int level, size_t bytes)
{
    if (level == LEVELS)
        return hp_quick_deflate_sparse(planes, bytes, stream);
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(level);
    size_t size = libdeflate_zlib_compress(compressor, planes, bytes, stream, sizeof stream);
    libdeflate_free_compressor(compressor);
    return size;
}

/* Copies of the exact size let a sanitizer see any access beyond them. */
static bool decodes_to(const uint8_t *expected, size_t size, size_t row_size, size_t chunk_rows,
                       size_t count)
{
    uint8_t *rows = hp_alloc(count, row_size), *chunk = memcpy(hp_alloc(size, 1), stream, size);
    bool decoded = hp_sparse_inflate(chunk, size, row_size, chunk_rows, rows, count);
    for (size_t i = 0; decoded && i < count * row_size; i++)
        CHECK_EQUAL(rows[i], expected[i % row_size * chunk_rows + i / row_size]);
    free(chunk);
    free(rows);
    return decoded;
}

static void test_chunk(uint64_t seed, struct libdeflate_decompressor *decompressor)
{
    random_seed(seed);
    size_t chunk_rows = seed % 2 ? 8192 : 256, row_size = seed % 2 ? 10 : 40;
    size_t bytes = chunk_rows * row_size, count = 1 + random_below(seed % 3 ? 4 : chunk_rows / 16);
    memset(planes, 0, bytes);
    for (size_t plane = 0; plane < row_size; plane++) {
        uint64_t values = 1 + random_below(random_below(2) ? 3 : 256);
        for (size_t row = 0; row < count; row++)
            planes[plane * chunk_rows + row] = (uint8_t)random_below(values);
    }
    int level = (int)(seed % (LEVELS + 1));
    size_t size = deflate(level, bytes);
    CHECK(decodes_to(planes, size, row_size, chunk_rows, count));
    CHECK(!decodes_to(planes, size - 1, row_size, chunk_rows, count));

    for (int i = 0; i < 50; i++) {
        size_t at = random_below(size);
        uint8_t flip = (uint8_t)(1 << random_below(8));
        stream[at] ^= flip;
        bool good =
            libdeflate_zlib_decompress(decompressor, stream, size, inflated, bytes, NULL) == 0;
        decodes_to(good ? inflated : planes, size, row_size, chunk_rows, count);
        stream[at] ^= flip;
    }

    planes[random_below(row_size) * chunk_rows + count + random_below(chunk_rows - count)] = 1;
    CHECK(!decodes_to(planes, deflate(level, bytes), row_size, chunk_rows, count));
}

int main(void)
{
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    for (uint64_t seed = 0; seed < 132; seed++)
        test_chunk(seed, decompressor);
    libdeflate_free_decompressor(decompressor);
    return 0;
}
