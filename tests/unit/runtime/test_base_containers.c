/* The map, the string table and the rank set, against plain arrays. */
#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/base/rank_set.h"
#include "runtime/base/string_table.h"
#include "tests/unit/support/check.h"

#include <stdlib.h>
#include <string.h>

enum {
    KEYS = 300
};

static void map_agrees_with_an_array(uint64_t seed)
{
    random_seed(seed);
    struct hp_map map = {0};
    uint64_t values[KEYS] = {0}, stride = (uint64_t)1 << random_below(50), count = 0;
    for (int step = 0; step < 5000; step++) {
        uint64_t key = random_below(KEYS);
        count -= values[key] != 0;
        if (random_below(2)) {
            uint64_t *slot = hp_map_insert(&map, key * stride);
            CHECK_EQUAL(*slot, values[key]);
            *slot = values[key] = 1 + random_below(1000);
            count++;
        } else {
            hp_map_remove(&map, key * stride);
            values[key] = 0;
        }
        key = random_below(KEYS);
        const uint64_t *found = hp_map_find(&map, key * stride);
        CHECK_EQUAL(found ? *found : 0, values[key]);
        CHECK_EQUAL(map.count, count);
    }
    hp_map_deinit(&map);
}

static void strings_are_stored_once(void)
{
    struct hp_string_table table = {0};
    CHECK_TEXT(hp_string_table_text(&table, 0), "");
    CHECK_EQUAL(hp_string_table_add(&table, "main"), 1);
    CHECK_EQUAL(hp_string_table_add(&table, ""), 0);
    CHECK_EQUAL(hp_string_table_add(&table, hp_string_table_text(&table, 2)), 6);
    CHECK_EQUAL(hp_string_table_add(&table, "main"), 1);
    CHECK(table.bytes.count == 10 && memcmp(table.bytes.items, "\0main\0ain", 10) == 0);

    /* As if "solve" had the hash of "main". */
    *hp_map_at(&table.index, hp_hash_bytes("solve", 5)) = 1;
    CHECK_EQUAL(hp_string_table_add(&table, "solve"), 10);
    CHECK_EQUAL(hp_string_table_add(&table, "solve"), 10);
    hp_string_table_deinit(&table);
}

static void rank_set_survives_its_text(uint64_t seed)
{
    random_seed(seed);
    struct hp_rank_set set = {0}, again = {0};
    bool member[KEYS] = {0};
    for (uint64_t ranges = 1 + random_below(40); ranges--;) {
        int32_t first = (int32_t)random_below(KEYS - 10), last = first + (int32_t)random_below(10);
        hp_rank_set_add(&set, first, last);
        while (first <= last)
            member[first++] = true;
    }
    char *text = hp_rank_set_format(&set, 0);
    struct hp_error err;
    CHECK(hp_parse_rank_set(text, &again, &err) == 0);
    size_t size = 0, runs = 0;
    for (int32_t rank = 0; rank < KEYS; rank++) {
        CHECK_EQUAL(hp_rank_set_has(&again, rank), member[rank]);
        size += member[rank];
        runs += member[rank] && (rank == 0 || !member[rank - 1]);
    }
    CHECK_EQUAL(hp_rank_set_size(&again), size);
    CHECK_EQUAL(set.count, runs);
    free(text);
    hp_rank_set_deinit(&set);
    hp_rank_set_deinit(&again);
}

static void check_ranks(const char *typed, size_t max_ranges, const char *expected)
{
    struct hp_rank_set set = {0};
    struct hp_error err;
    CHECK_EQUAL(hp_parse_rank_set(typed, &set, &err), expected ? 0 : -1);
    char *text = hp_rank_set_format(&set, max_ranges);
    CHECK_TEXT(text, expected ? expected : "");
    free(text);
    hp_rank_set_deinit(&set);
}

/* Large enough for whole pages to be given back, in memory that the heap has used before. */
static void grown_arrays_are_zero_beyond_their_items(void)
{
    for (int turn = 0; turn < 3; turn++) {
        uint8_t *bytes = NULL;
        for (size_t capacity = 0, used = 0; capacity < 5000000; used = capacity) {
            bytes = hp_grow(bytes, &capacity, 3 * used + 1001, 1);
            size_t wrong = 0;
            for (size_t i = 0; i < capacity; i++)
                wrong += bytes[i] != (i < used);
            CHECK_EQUAL(wrong, 0);
            memset(bytes, 1, capacity);
        }
        free(bytes);
    }
}

int main(void)
{
    grown_arrays_are_zero_beyond_their_items();
    strings_are_stored_once();
    for (uint64_t seed = 0; seed < 50; seed++) {
        map_agrees_with_an_array(seed);
        rank_set_survives_its_text(seed);
    }
    check_ranks("40, 0 - 15,16-31,", 0, "0-31,40");
    check_ranks("1 3 5-9", 2, "1,3 and 5 more");
    check_ranks("2147483647,0", 0, "0,2147483647");
    const char *wrong[] = {"", "-1", "3-1", "1-", "a", "1,,2", "2147483648", "1.5"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        check_ranks(wrong[i], 0, NULL);
    return 0;
}
