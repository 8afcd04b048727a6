/* Inflate (RFC 1950 and RFC 1951) and unshuffle in one step, without ever writing the padding.
 *
 * A short thread leaves a block of three or four events in a chunk of 8,192 rows. A general decoder
 * spends some 60 microseconds on filling in those 80 KiB of zeros, and a run may have 100,000 such
 * threads.
 *
 * The inflated stream is `row_size` planes of `chunk_rows` bytes: byte r of plane b is byte b of
 * row r. The invariant is that every byte so far with r >= count was zero. So the rows themselves
 * serve as the window of earlier output, a match that copies from padding only moves the position,
 * and the Adler-32 checksum follows from the bytes that are not zero.
 *
 * Example: with count = 2 and chunk_rows = 8192, "literal 7, literal 9, literal 0, match of length
 * 258 at distance 1" stores 7 and 9 as the first bytes of rows 0 and 1. The match copies from
 * position 2, which is padding, so it adds 258 to the position and does nothing else. */
#include "runtime/format/sparse_inflate.h"

#include "runtime/base/memory.h"

#include <stdint.h>
#include <string.h>

enum {
    SPARSE_SHARE = 16, /* with more than one row in this many used, libdeflate is faster */
    MAX_CODE_BITS = 15,
    END_OF_BLOCK = 256,
    LITERAL_SYMBOLS = 288, /* literals, END_OF_BLOCK and match lengths */
    DISTANCE_SYMBOLS = 32,
    ADLER_MODULUS = 65521,
};

enum block_type {
    STORED,
    FIXED_CODES,
    DYNAMIC_CODES
};

/* A canonical Huffman code. */
struct code {
    uint16_t counts[MAX_CODE_BITS + 1]; /* of code words, by length */
    uint16_t symbols[LITERAL_SYMBOLS];  /* in the order of their code words */
};

struct inflater {
    const uint8_t *input;
    size_t input_size, bit; /* reading beyond the input yields zeros */
    uint8_t *rows;
    size_t row_size, count;
    unsigned plane_shift;            /* log2 of chunk_rows */
    size_t position, total;          /* in the inflated stream */
    uint64_t byte_sum, weighted_sum; /* the two halves of Adler-32 */
};

/* ---- Bits and Huffman codes ---------------------------------------------------------------- */

/* At least the next 57 bits, which is more than a whole match takes. */
static inline uint64_t peek_bits(const struct inflater *in)
{
    size_t at = in->bit / 8;
    uint64_t word = 0;
    if (at + sizeof word <= in->input_size)
        memcpy(&word, in->input + at, sizeof word);
    else if (at < in->input_size)
        memcpy(&word, in->input + at, in->input_size - at);
    return word >> in->bit % 8;
}

static uint64_t low_bits(uint64_t word, size_t count)
{
    return word & (((uint64_t)1 << count) - 1);
}

static uint32_t read_bits(struct inflater *in, unsigned count)
{
    uint32_t value = (uint32_t)low_bits(peek_bits(in), count);
    in->bit += count;
    return value;
}

static void skip_to_byte(struct inflater *in)
{
    in->bit = (in->bit + 7) / 8 * 8;
}

/* `lengths` has each symbol's code length, or 0 if the symbol is not used. */
static void build_code(struct code *code, const uint8_t *lengths, size_t count)
{
    /* A sparse chunk uses few symbols, so the others are skipped eight at a time. */
    static const uint8_t unused[8];
    uint16_t used[LITERAL_SYMBOLS];
    size_t used_count = 0;
    for (size_t first = 0; first < count; first += sizeof unused) {
        size_t end = HP_MIN(first + sizeof unused, count);
        if (end - first == sizeof unused && memcmp(lengths + first, unused, sizeof unused) == 0)
            continue;
        for (size_t symbol = first; symbol < end; symbol++) {
            used[used_count] = (uint16_t)symbol;
            used_count += lengths[symbol] != 0;
        }
    }
    memset(code->counts, 0, sizeof code->counts);
    for (size_t i = 0; i < used_count; i++)
        code->counts[lengths[used[i]]]++;
    uint16_t next[MAX_CODE_BITS + 1] = {0};
    for (size_t length = 1; length < MAX_CODE_BITS; length++)
        next[length + 1] = next[length] + code->counts[length];
    for (size_t i = 0; i < used_count; i++)
        code->symbols[next[lengths[used[i]]]++] = used[i];
}

/* -1 if no code word fits. */
static int read_symbol(struct inflater *in, const struct code *code)
{
    uint64_t bits = peek_bits(in);
    unsigned rank = 0, shorter = 0; /* among the words of this length; how many are shorter */
    for (unsigned length = 1; length <= MAX_CODE_BITS; length++, bits >>= 1) {
        rank = 2 * rank + (bits & 1);
        if (rank < code->counts[length]) {
            in->bit += length;
            return code->symbols[shorter + rank];
        }
        rank -= code->counts[length];
        shorter += code->counts[length];
    }
    return -1;
}

static void build_fixed_codes(struct code *literals, struct code *distances)
{
    uint8_t lengths[LITERAL_SYMBOLS];
    memset(lengths, 8, sizeof lengths);
    memset(lengths + 144, 9, 256 - 144);
    memset(lengths + 256, 7, 280 - 256);
    build_code(literals, lengths, LITERAL_SYMBOLS);
    memset(lengths, 5, DISTANCE_SYMBOLS);
    build_code(distances, lengths, DISTANCE_SYMBOLS);
}

/* Section 3.2.7 of RFC 1951. */
static bool read_dynamic_codes(struct inflater *in, struct code *literals, struct code *distances)
{
    static const uint8_t order[] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                    11, 4,  12, 3, 13, 2, 14, 1, 15};
    size_t literal_count = 257 + read_bits(in, 5);
    size_t all = literal_count + 1 + read_bits(in, 5);
    size_t listed = 4 + read_bits(in, 4);
    uint8_t lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS] = {0};
    for (size_t i = 0; i < listed; i++)
        lengths[order[i]] = (uint8_t)read_bits(in, 3);
    struct code length_code;
    build_code(&length_code, lengths, sizeof order);
    for (size_t at = 0, repeats; at < all; at += repeats) {
        int symbol = read_symbol(in, &length_code);
        if (symbol < 0 || (symbol == 16 && at == 0))
            return false;
        int length = symbol;
        repeats = 1;
        if (symbol == 16) {
            length = lengths[at - 1];
            repeats = 3 + read_bits(in, 2);
        } else if (symbol > 16) {
            length = 0;
            repeats = symbol == 17 ? 3 + read_bits(in, 3) : 11 + read_bits(in, 7);
        }
        if (repeats > all - at)
            return false;
        memset(lengths + at, length, repeats);
    }
    build_code(literals, lengths, literal_count);
    build_code(distances, lengths + literal_count, all - literal_count);
    return true;
}

/* A length or distance symbol gives the top `kept` bits of a number, and how many more follow. */
static uint32_t read_number(struct inflater *in, unsigned symbol, unsigned kept)
{
    unsigned per_size = 1u << (kept - 1);
    if (symbol < 2 * per_size)
        return symbol;
    unsigned extra = symbol / per_size - 1;
    return ((per_size + symbol % per_size) << extra) + read_bits(in, extra);
}

/* ---- Output -------------------------------------------------------------------------------- */

static size_t row_at(const struct inflater *in, size_t position)
{
    return low_bits(position, in->plane_shift);
}

static uint8_t *byte_at(const struct inflater *in, size_t position)
{
    return &in->rows[row_at(in, position) * in->row_size + (position >> in->plane_shift)];
}

static bool put_byte(struct inflater *in, uint8_t byte)
{
    if (in->position == in->total || (byte && row_at(in, in->position) >= in->count))
        return false;
    if (byte) {
        *byte_at(in, in->position) = byte;
        in->byte_sum += byte;
        in->weighted_sum += (uint64_t)byte * (in->total - in->position);
    }
    in->position++;
    return true;
}

static inline bool put_match(struct inflater *in, size_t length, size_t distance)
{
    if (distance > in->position || length > in->total - in->position)
        return false;
    for (size_t end = in->position + length; in->position < end;) {
        size_t source = in->position - distance, row = row_at(in, source);
        if (row >= in->count)
            in->position += HP_MIN(end - in->position, ((size_t)1 << in->plane_shift) - row);
        else if (!put_byte(in, *byte_at(in, source)))
            return false;
    }
    return true;
}

/* ---- Blocks of the deflate stream ---------------------------------------------------------- */

static bool inflate_stored(struct inflater *in)
{
    skip_to_byte(in);
    uint32_t length = read_bits(in, 16);
    bool good = read_bits(in, 16) == (length ^ 0xffff);
    for (uint32_t i = 0; good && i < length; i++)
        good = put_byte(in, (uint8_t)read_bits(in, 8));
    return good;
}

static bool inflate_coded(struct inflater *in, const struct code *literals,
                          const struct code *distances)
{
    for (;;) {
        size_t start = in->bit;
        uint64_t bits = peek_bits(in);
        int symbol = read_symbol(in, literals);
        if (symbol < 0 || symbol == END_OF_BLOCK || symbol > 285)
            return symbol == END_OF_BLOCK;
        if (symbol < END_OF_BLOCK) {
            if (!put_byte(in, (uint8_t)symbol))
                return false;
            continue;
        }
        size_t length = symbol == 285 ? 258 : 3 + read_number(in, (unsigned)symbol - 257, 3);
        symbol = read_symbol(in, distances);
        if (symbol < 0 || symbol > 29)
            return false;
        size_t distance = 1 + read_number(in, (unsigned)symbol, 2);
        /* Padding is the same match many times over, which need not be decoded again. */
        size_t match_bits = in->bit - start, repeats = 1;
        for (; length * repeats < in->total && !low_bits(peek_bits(in) ^ bits, match_bits);
             repeats++)
            in->bit += match_bits;
        if (!put_match(in, length * repeats, distance))
            return false;
    }
}

static bool inflate_block(struct inflater *in)
{
    struct code literals, distances;
    switch (read_bits(in, 2)) {
    case STORED:
        return inflate_stored(in);
    case FIXED_CODES:
        build_fixed_codes(&literals, &distances);
        return inflate_coded(in, &literals, &distances);
    case DYNAMIC_CODES:
        return read_dynamic_codes(in, &literals, &distances) &&
               inflate_coded(in, &literals, &distances);
    default:
        return false;
    }
}

/* Deflate with a window of at most 32 KiB, and no preset dictionary. */
static bool read_zlib_header(struct inflater *in)
{
    uint32_t method = read_bits(in, 8), flags = read_bits(in, 8);
    return (method & 0x8f) == 8 && !(flags & 0x20) && (method << 8 | flags) % 31 == 0;
}

bool hp_sparse_inflate(const void *chunk, size_t size, size_t row_size, size_t chunk_rows,
                       void *rows, size_t count)
{
    if (!count || count > chunk_rows / SPARSE_SHARE || (chunk_rows & (chunk_rows - 1)))
        return false;
    memset(rows, 0, count * row_size);
    struct inflater in = {.input = chunk,
                          .input_size = size,
                          .rows = rows,
                          .row_size = row_size,
                          .count = count,
                          .plane_shift = (unsigned)__builtin_ctzl(chunk_rows),
                          .total = chunk_rows * row_size,
                          .byte_sum = 1,
                          .weighted_sum = chunk_rows * row_size};
    if (!read_zlib_header(&in))
        return false;
    for (bool last = false; !last;) {
        last = read_bits(&in, 1);
        if (!inflate_block(&in) || in.bit > 8 * size)
            return false;
    }
    skip_to_byte(&in);
    uint32_t checksum = __builtin_bswap32(read_bits(&in, 32));
    return in.position == in.total && in.bit <= 8 * size &&
           checksum == (in.weighted_sum % ADLER_MODULUS << 16 | in.byte_sum % ADLER_MODULUS);
}
