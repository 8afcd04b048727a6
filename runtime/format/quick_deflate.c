/* The format is that of RFC 1950 and RFC 1951, with stored blocks and fixed Huffman codes. */
#include "runtime/format/quick_deflate.h"

#include <libdeflate.h>
#include <stdbool.h>
#include <string.h>

enum {
    WORD = 8,
    LONGEST_MATCH = 256, /* the format's 258, in whole words */
    LONGEST_PERIOD = 256,
    PERIOD_CHECK_BYTES = 512, /* that must repeat to show a period */
    END_OF_BLOCK = 256,
};

struct bits {
    uint8_t *at;
    uint64_t held;
    unsigned count;
};

static void put(struct bits *bits, uint32_t value, unsigned count)
{
    bits->held |= (uint64_t)value << bits->count;
    for (bits->count += count; bits->count >= 8; bits->count -= 8, bits->held >>= 8)
        *bits->at++ = (uint8_t)bits->held;
}

static void align(struct bits *bits)
{
    put(bits, 0, -bits->count % 8);
}

/* Huffman codes go highest bit first. */
static void put_code(struct bits *bits, uint32_t code, unsigned count)
{
    code = (code & 0x5555) << 1 | (code >> 1 & 0x5555);
    code = (code & 0x3333) << 2 | (code >> 2 & 0x3333);
    code = (code & 0x0f0f) << 4 | (code >> 4 & 0x0f0f);
    put(bits, __builtin_bswap16((uint16_t)code) >> (16 - count), count);
}

static void put_symbol(struct bits *bits, uint32_t symbol)
{
    if (symbol < 144)
        put_code(bits, 0x30 + symbol, 8);
    else if (symbol < 256)
        put_code(bits, 0x190 + symbol - 144, 9);
    else if (symbol < 280)
        put_code(bits, symbol - 256, 7);
    else
        put_code(bits, 0xc0 + symbol - 280, 8);
}

/* Lengths and distances are coded like floating-point numbers: a symbol for the exponent and the
 * top `kept` bits, and then the other bits as they are. */
static unsigned extra_bits(uint32_t value, unsigned kept)
{
    return value >> kept ? 32 - (unsigned)__builtin_clz(value) - kept : 0;
}

static void put_match(struct bits *bits, uint32_t length, uint32_t distance)
{
    uint32_t value = length - 3, extra = extra_bits(value, 3);
    put_symbol(bits, 257 + 4 * extra + (value >> extra));
    put(bits, value & ((1u << extra) - 1), extra);
    value = distance - 1;
    extra = extra_bits(value, 2);
    put_code(bits, 2 * extra + (value >> extra), 5);
    put(bits, value & ((1u << extra) - 1), extra);
}

static bool repeats(const uint8_t *plane, size_t at, size_t period)
{
    return at >= period && memcmp(plane + at, plane + at - period, WORD) == 0;
}

static void put_repeating(struct bits *bits, const uint8_t *plane, size_t size, size_t period)
{
    put(bits, 1 << 1, 3);
    for (size_t at = 0; at < size;) {
        size_t length = 0;
        if (at >= period && size - at >= LONGEST_MATCH &&
            memcmp(plane + at, plane + at - period, LONGEST_MATCH) == 0)
            length = LONGEST_MATCH;
        while (length < LONGEST_MATCH && at + length < size && repeats(plane, at + length, period))
            length += WORD;
        if (length)
            put_match(bits, (uint32_t)length, (uint32_t)period);
        for (size_t i = 0; !length && i < WORD; i++)
            put_symbol(bits, plane[at + i]);
        at += length ? length : WORD;
    }
    put_symbol(bits, END_OF_BLOCK);
}

static void put_stored(struct bits *bits, const uint8_t *plane, size_t size, bool last)
{
    put(bits, last, 3);
    align(bits);
    put(bits, (uint32_t)(size | (size ^ 0xffff) << 16), 32);
    bits->at = mempcpy(bits->at, plane, size);
}

/* Judged by a sample of its words. */
static bool is_noise(const uint8_t *plane, size_t size, size_t period)
{
    size_t tried = 0, fresh = 0;
    for (size_t at = period; at + WORD <= size; at += 16 * WORD, tried++)
        fresh += !repeats(plane, at, period);
    return 2 * fresh > tried;
}

static size_t find_period(const uint8_t *plane, size_t size)
{
    const uint8_t *middle = plane + size / 2;
    for (size_t period = 1; period <= LONGEST_PERIOD && size >= 2 * PERIOD_CHECK_BYTES; period++)
        if (memcmp(middle, middle - period, PERIOD_CHECK_BYTES) == 0)
            return period;
    return 0;
}

static struct bits begin(uint8_t *out)
{
    struct bits bits = {.at = out};
    put(&bits, 0x0178, 16);
    return bits;
}

static size_t finish(struct bits *bits, const uint8_t *bytes, size_t size, const uint8_t *out)
{
    put_stored(bits, bytes, 0, true);
    put(bits, __builtin_bswap32(libdeflate_adler32(1, bytes, size)), 32);
    return (size_t)(bits->at - out);
}

size_t hp_quick_deflate_sparse(const uint8_t *bytes, size_t size, uint8_t *out)
{
    struct bits bits = begin(out);
    put_repeating(&bits, bytes, size, 1);
    return finish(&bits, bytes, size, out);
}

size_t hp_quick_deflate(const uint8_t *bytes, size_t plane_size, size_t planes, uint8_t *out)
{
    size_t period = find_period(bytes, plane_size);
    if (!period)
        return 0;
    struct bits bits = begin(out);
    for (const uint8_t *plane = bytes; plane < bytes + planes * plane_size; plane += plane_size) {
        if (is_noise(plane, plane_size, period))
            put_stored(&bits, plane, plane_size, false);
        else
            put_repeating(&bits, plane, plane_size, period);
    }
    return finish(&bits, bytes, planes * plane_size, out);
}
