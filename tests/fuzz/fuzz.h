/* What the fuzz targets share. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A broken invariant is a finding, like a sanitizer's. */
#define REQUIRE(condition) require_that(condition, #condition, __FILE__, __LINE__)

static inline void require_that(int holds, const char *condition, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
        abort();
    }
}

/* The fuzzer's bytes, which go on as zeros once they are used up. */
struct input {
    const uint8_t *bytes;
    size_t size;
};

static inline uint8_t take_byte(struct input *input)
{
    if (!input->size)
        return 0;
    input->size--;
    return *input->bytes++;
}

/* Mostly a small number, since a random word is almost never a valid index. The rest are small
 * negative numbers, powers of two and their neighbours, or any 64 bits. */
static inline uint64_t take_number(struct input *input)
{
    uint8_t first = take_byte(input);
    if (first < 0xe0)
        return first % 8;
    if (first < 0xf0)
        return -(uint64_t)(1 + first % 4);
    if (first < 0xfc)
        return ((uint64_t)1 << take_byte(input) % 64) - 1 + first % 3;
    uint64_t number = 0;
    for (size_t i = 0; i < sizeof number; i++)
        number = number << 8 | take_byte(input);
    return number;
}

/* Fills a row with such numbers, 32 bits at a time. */
static inline void take_row(struct input *input, void *row, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint32_t)) {
        uint32_t word = (uint32_t)take_number(input);
        memcpy((char *)row + at, &word, size - at < sizeof word ? size - at : sizeof word);
    }
}

#endif
