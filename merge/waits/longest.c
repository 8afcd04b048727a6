#include "merge/waits/longest.h"

#include "merge/run/run.h"

#include <string.h>

enum {
    RISE = 8,  /* the least length rises by this part of itself at a time */
    SPARE = 4, /* until this part of the limit is free */
};

static const int64_t *times_of(const struct hp_longest *longest, size_t index)
{
    return (const int64_t *)(const void *)(longest->rows + index * longest->row_size);
}

static bool is_kept(const struct hp_longest *longest, size_t index)
{
    const int64_t *times = times_of(longest, index);
    return hp_longest_wants(longest, times[1] - times[0]);
}

static void thin_out(struct hp_longest *longest)
{
    int64_t shortest = INT64_MAX;
    for (size_t i = 0; i < longest->count; i++)
        shortest = HP_MIN(shortest, times_of(longest, i)[1] - times_of(longest, i)[0]);
    longest->least_ns = shortest;
    for (size_t kept = longest->count; kept > longest->limit - longest->limit / SPARE;) {
        longest->least_ns += longest->least_ns / RISE + 1;
        kept = 0;
        for (size_t i = 0; i < longest->count; i++)
            kept += is_kept(longest, i);
    }
    size_t kept = 0;
    for (size_t i = 0; i < longest->count; i++)
        if (is_kept(longest, i))
            memmove(longest->rows + kept++ * longest->row_size, times_of(longest, i),
                    longest->row_size);
    longest->count = kept;
}

void hp_longest_add(struct hp_longest *longest, const void *row)
{
    longest->rows =
        hp_grow(longest->rows, &longest->capacity, longest->count + 1, longest->row_size);
    memcpy(longest->rows + longest->count++ * longest->row_size, row, longest->row_size);
    if (longest->count > longest->limit)
        thin_out(longest);
}

static int by_end(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;
    return a[1] != b[1] ? HP_COMPARE(a[1], b[1]) : HP_COMPARE(a[0], b[0]);
}

void hp_longest_order(struct hp_longest *longest)
{
    hp_sort(longest->rows, longest->count, longest->row_size, by_end);
}
