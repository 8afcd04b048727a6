/* The ordinals of persistent collectives (see HP_SERIES_SHIFT).
 *
 * Each member works out alone, from the series and its starts so far, an ordinal that no other
 * instance on the object has. 128 ordinals in a row share a bucket, of which an object has 2^32,
 * and buckets should be full. But a program may start one request a billion times, or make a
 * million and start each once.
 *
 * So each of the first series has 2^32 ordinals of its own. Later ones share a bucket: 16 series by
 * 8 starts. Its number holds the series' column and the starts' row, and says how many of its bits
 * the column takes. */
#ifndef HP_MATCH_SERIES_H
#define HP_MATCH_SERIES_H

#include "merge/match/operations.h"

enum {
    HP_FIRST_SHARING_SERIES = 64,
    HP_SERIES_PER_BUCKET = 16,
    HP_STARTS_PER_BUCKET = HP_COLLECTIVES_PER_BUCKET / HP_SERIES_PER_BUCKET,
    HP_ROW_AND_COLUMN_BITS = 26,
};

/* Counts a start in `state`, which has the series in its upper half and the starts in its lower.
 * False, on all members alike, if the ordinals have run out. That needs a product of the two above
 * 2^32. */
static inline bool hp_series_next_ordinal(uint64_t *state, uint64_t *ordinal)
{
    uint32_t series = (uint32_t)(*state >> 32), starts = (uint32_t)*state;
    if (starts == UINT32_MAX)
        return false;
    *ordinal = (*state)++;
    if (series < HP_FIRST_SHARING_SERIES)
        return true;
    uint64_t column = series / HP_SERIES_PER_BUCKET, row = starts / HP_STARTS_PER_BUCKET;
    uint64_t bits = 63 - (uint64_t)__builtin_clzll(column); /* without the leading one */
    uint64_t place = row << bits | (column - (UINT64_C(1) << bits));
    uint64_t bucket = bits << HP_ROW_AND_COLUMN_BITS | place;
    *ordinal = hp_key_of(HP_FIRST_SHARING_SERIES, 0) + bucket * HP_COLLECTIVES_PER_BUCKET +
               (uint64_t)(series % HP_SERIES_PER_BUCKET) * HP_STARTS_PER_BUCKET +
               starts % HP_STARTS_PER_BUCKET;
    return place >> HP_ROW_AND_COLUMN_BITS == 0;
}

#endif
