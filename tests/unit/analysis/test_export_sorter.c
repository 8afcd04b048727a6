/* The exports' sorter, with so little memory that most records pass through its file. */
#include "analysis/export/sorter.h"
#include "merge/run/run.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic.h"

#include <errno.h>

struct record {
    uint64_t key, serial;
};

static int by_key(const void *left, const void *right)
{
    return HP_COMPARE(((const struct record *)left)->key, ((const struct record *)right)->key);
}

static void test_all_records_come_in_order(const char *folder, uint64_t seed)
{
    random_seed(seed);
    size_t held = 1 + random_below(300);
    size_t count = seed % 3 ? random_below(5000) : held * random_below(4);
    struct hp_destination destination = {.scratch = folder};
    struct hp_sorter *sorter =
        hp_sorter_create(&destination, sizeof(struct record), held * sizeof(struct record), by_key);
    uint64_t balance = 0;
    for (size_t i = 0; i < count; i++) {
        struct record record = {random_below(count), i};
        balance += hp_hash_mix(record.key, record.serial);
        hp_sorter_add(sorter, &record);
    }
    uint64_t last = 0;
    for (const struct record *record; (record = hp_sorter_peek(sorter)); hp_sorter_drop(sorter)) {
        CHECK(record->key >= last);
        last = record->key;
        balance -= hp_hash_mix(record->key, record->serial);
    }
    CHECK_EQUAL(balance, 0);
    CHECK_EQUAL(destination.cause, 0);
    hp_sorter_destroy(sorter);
}

static void test_a_missing_folder_is_a_failure(void)
{
    struct hp_destination destination = {.scratch = "/nonexistent"};
    struct hp_sorter *sorter = hp_sorter_create(&destination, sizeof(struct record), 1, by_key);
    hp_sorter_add(sorter, &(struct record){0});
    hp_sorter_add(sorter, &(struct record){0});
    CHECK(!hp_sorter_peek(sorter));
    CHECK_EQUAL(destination.cause, ENOENT);
    CHECK_TEXT(destination.place, "/nonexistent");
    hp_sorter_destroy(sorter);
}

int main(void)
{
    const char *folder = synthetic_folder();
    for (uint64_t seed = 1; seed <= 60; seed++)
        test_all_records_come_in_order(folder, seed);
    test_a_missing_folder_is_a_failure();
    return 0;
}
