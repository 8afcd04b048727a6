/* The ordinals of persistent collectives. */
#include "merge/match/series.h"
#include "tests/unit/support/check.h"

/* Takes ordinals for a rectangle of series and starts. Returns how many buckets they added. */
static size_t take_ordinals(struct hp_map *seen, struct hp_map *buckets, uint32_t first_series,
                            uint32_t series_count, uint32_t first_start, uint32_t starts)
{
    size_t before = buckets->count;
    for (uint32_t series = first_series; series < first_series + series_count; series++) {
        uint64_t state = hp_key_of(series, first_start), ordinal = 0;
        for (uint32_t i = 0; i < starts; i++) {
            uint64_t instance = state;
            CHECK(hp_series_next_ordinal(&state, &ordinal));
            CHECK(ordinal >> 32 > 0 && ordinal / HP_COLLECTIVES_PER_BUCKET <= UINT32_MAX);
            uint64_t *owner = hp_map_at(seen, ordinal);
            CHECK(!*owner || *owner == instance);
            *owner = instance;
            *hp_map_at(buckets, ordinal / HP_COLLECTIVES_PER_BUCKET) = 1;
        }
    }
    return buckets->count - before;
}

static void test_instances_differ_and_share_buckets(void)
{
    struct hp_map seen = {0}, buckets = {0};
    CHECK(take_ordinals(&seen, &buckets, 1, 100000, 0, 1) < 100000 / 15);
    CHECK(take_ordinals(&seen, &buckets, 1, 1000, 0, 256) < 1000 * 256 / 120);
    random_seed(1);
    for (int i = 0; i < 10000; i++) {
        uint32_t series = 1 + (uint32_t)random_below(UINT64_C(2) << random_below(28));
        uint32_t start = (uint32_t)random_below(UINT32_MAX / (series + 2));
        take_ordinals(&seen, &buckets, series, 2, start, 2);
    }
    hp_map_deinit(&seen);
    hp_map_deinit(&buckets);
}

static void test_ordinals_run_out_rather_than_repeat(void)
{
    uint64_t ordinal, many = hp_key_of(1 << 20, 1 << 20), long_lived = hp_key_of(1, UINT32_MAX);
    CHECK(!hp_series_next_ordinal(&many, &ordinal));
    CHECK(!hp_series_next_ordinal(&long_lived, &ordinal));
    CHECK(!hp_series_next_ordinal(&long_lived, &ordinal));
}

int main(void)
{
    test_instances_differ_and_share_buckets();
    test_ordinals_run_out_rather_than_repeat();
    return 0;
}
