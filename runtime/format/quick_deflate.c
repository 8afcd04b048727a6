/* The format is that of RFC 1950 and RFC 1951, with stored blocks and fixed Huffman codes. */
#include "runtime/format/quick_deflate.h"

#include "runtime/base/memory.h"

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

/* Writes a whole word, of which it keeps the full bytes. */
static inline void put(struct bits *bits, uint32_t value, unsigned count)
{
    bits->held |= (uint64_t)value << bits->count;
    bits->count += count;
    memcpy(bits->at, &bits->held, WORD); /* little-endian, as the files are */
    bits->at += bits->count / 8;
    bits->held >>= bits->count / 8 * 8;
    bits->count %= 8;
}

static void align(struct bits *bits)
{
    put(bits, 0, -bits->count % 8);
}

/* Up to 32 bits, in the order in which they are written. */
struct code {
    uint32_t value;
    unsigned length;
};

static inline void put_code(struct bits *bits, struct code code)
{
    put(bits, code.value, code.length);
}

static inline struct code concatenate(struct code first, struct code second)
{
    return (struct code){first.value | second.value << first.length, first.length + second.length};
}

/* Huffman codes go highest bit first. */
static inline struct code huffman_code(uint32_t code, unsigned length)
{
    code = (code & 0x5555) << 1 | (code >> 1 & 0x5555);
    code = (code & 0x3333) << 2 | (code >> 2 & 0x3333);
    code = (code & 0x0f0f) << 4 | (code >> 4 & 0x0f0f);
    return (struct code){__builtin_bswap16((uint16_t)code) >> (16 - length), length};
}

static inline struct code symbol_code(uint32_t symbol)
{
    if (symbol < 144)
        return huffman_code(0x30 + symbol, 8);
    if (symbol < 256)
        return huffman_code(0x190 + symbol - 144, 9);
    if (symbol < 280)
        return huffman_code(symbol - 256, 7);
    return huffman_code(0xc0 + symbol - 280, 8);
}

/* Lengths and distances are coded like floating-point numbers: a symbol for the exponent and the
 * top `kept` bits, and then the other bits as they are. */
static unsigned extra_bits(uint32_t value, unsigned kept)
{
    return value >> kept ? 32 - (unsigned)__builtin_clz(value) - kept : 0;
}

static inline struct code length_code(uint32_t length)
{
    uint32_t value = length - 3, extra = extra_bits(value, 3);
    return concatenate(symbol_code(257 + 4 * extra + (value >> extra)),
                       (struct code){value & ((1u << extra) - 1), extra});
}

static struct code distance_code(uint32_t distance)
{
    uint32_t value = distance - 1, extra = extra_bits(value, 2);
    return concatenate(huffman_code(2 * extra + (value >> extra), 5),
                       (struct code){value & ((1u << extra) - 1), extra});
}

static inline bool repeats(const uint8_t *bytes, size_t at, size_t period)
{
    return at >= period && memcmp(bytes + at, bytes + at - period, WORD) == 0;
}

/* A block of the bytes from `at` to `end`, which mostly repeat those `period` before them. */
static void put_repeating(struct bits *out, const uint8_t *bytes, size_t at, size_t end,
                          size_t period)
{
    struct bits bits = *out;
    struct code distance = distance_code((uint32_t)period);
    struct code longest = concatenate(length_code(LONGEST_MATCH), distance);
    put(&bits, 1 << 1, 3);
    while (at < end) {
        if (at >= period && end - at >= LONGEST_MATCH &&
            memcmp(bytes + at, bytes + at - period, LONGEST_MATCH) == 0) {
            put_code(&bits, longest);
            at += LONGEST_MATCH;
            continue;
        }
        size_t length = 0;
        while (at + length < end && repeats(bytes, at + length, period))
            length += WORD;
        if (length)
            put_code(&bits, concatenate(length_code((uint32_t)length), distance));
        at += length;
        for (size_t i = 0; i < WORD && at < end; i++)
            put_code(&bits, symbol_code(bytes[at++]));
    }
    put_code(&bits, symbol_code(END_OF_BLOCK));
    *out = bits;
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

size_t hp_quick_deflate_period(const uint8_t *plane, size_t size)
{
    const uint8_t *middle = plane + size / 2;
    size_t checked = HP_MIN(PERIOD_CHECK_BYTES, size / 2);
    for (size_t period = 1; period <= HP_MIN(LONGEST_PERIOD, checked / 2); period++)
        if (repeats(plane, size / 2, period) && memcmp(middle, middle - period, checked) == 0)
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
    put_repeating(&bits, bytes, 0, size, 1);
    return finish(&bits, bytes, size, out);
}

size_t hp_quick_deflate(const uint8_t *bytes, size_t plane_size, size_t planes, size_t period,
                        uint8_t *out)
{
    struct bits bits = begin(out);
    size_t size = planes * plane_size;
    for (size_t at = 0, end; at < size; at = end) {
        const uint8_t *plane = bytes + at;
        /* The high bytes of a small number are all alike, whatever its sign. */
        for (end = at; at && end < size; end += plane_size)
            if (memcmp(bytes + end, bytes + end - plane_size, plane_size) != 0)
                break;
        if (end > at) {
            put_repeating(&bits, bytes, at, end, plane_size);
            continue;
        }
        end = at + plane_size;
        if (is_noise(plane, plane_size, period))
            put_stored(&bits, plane, plane_size, false);
        else
            put_repeating(&bits, bytes, at, end, period);
    }
    return finish(&bits, bytes, size, out);
}
