/* The worker pool, the shuffle and the staging file. */
#include "merge/input/staging_file.h"
#include "merge/parallel/pool.h"
#include "merge/parallel/shuffle.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic.h"

#include <stdlib.h>
#include <string.h>

enum {
    WRITERS = 3,
    RECORDS = 60,
    ITEMS = 40,
    PARTS = 7, /* buckets of an item */
    MAX_RECORDS = 20000,
};

struct record {
    uint64_t words[6];
};

/* Its words are constant, rise, fall, wrap around, and differ in any number of bytes. */
static struct record record_of(uint64_t bucket, uint64_t number)
{
    uint64_t noise = hp_hash_mix(bucket, number);
    return (struct record){{bucket, number * 1000, UINT64_MAX - number, number - 100,
                            noise >> (8 * (number / HP_MAX_GROUP_RECORDS % 8)), number % 500 == 0}};
}

static size_t records_in(uint64_t bucket)
{
    uint64_t hash = hp_hash_mix(1, bucket);
    return hash % MAX_RECORDS >> (hash / MAX_RECORDS % 16);
}

static void write_items(struct hp_worker *worker, void *shuffle)
{
    struct hp_shuffle_writer writer = {.shuffle = shuffle};
    for (size_t item; hp_worker_next(worker, ITEMS, &item);) {
        for (size_t number = 0; number < MAX_RECORDS; number++) {
            for (uint32_t part = 0; part < PARTS; part++) {
                uint64_t bucket = hp_bucket((uint32_t)item, part);
                if (number < records_in(bucket))
                    *(struct record *)hp_shuffle_put(&writer, bucket, sizeof(struct record)) =
                        record_of(bucket, number);
            }
        }
    }
    hp_shuffle_writer_close(&writer);
}

static void check_bucket(struct hp_shuffle *shuffle, uint64_t bucket, enum hp_direction direction)
{
    struct hp_shuffle_reader reader;
    hp_shuffle_reader_init(&reader, shuffle, hp_shuffle_find(shuffle, bucket, bucket), direction);
    reader.releases_segments = true;
    size_t count = 0, expected_count = records_in(bucket);
    for (const struct record *record; (record = hp_shuffle_next(&reader)); count++) {
        struct record expected =
            record_of(bucket, direction == HP_FORWARD ? count : expected_count - 1 - count);
        CHECK(memcmp(record, &expected, sizeof expected) == 0);
    }
    CHECK_EQUAL(count, expected_count);
    hp_shuffle_reader_deinit(&reader);
}

static void check_buckets(struct hp_shuffle *shuffle)
{
    for (uint32_t item = 0; item < ITEMS; item++)
        for (uint32_t part = 0; part < PARTS; part++)
            check_bucket(shuffle, hp_bucket(item, part), part % 2 ? HP_FORWARD : HP_BACKWARD);
}

static void fill(struct hp_shuffle *shuffle, struct hp_spill_space *space)
{
    hp_shuffle_init(shuffle, space, sizeof(struct record), ITEMS);
    hp_pool_run(space->workers, write_items, shuffle);
    hp_shuffle_finish(shuffle, HP_MOVE_TO_OWNER);
}

static void test_a_shuffle_gives_back_each_bucket_in_order(unsigned threads)
{
    struct hp_spill_space space;
    struct hp_shuffle shuffle;
    struct hp_error err;
    hp_spill_space_init(&space, synthetic_folder(), threads);
    fill(&shuffle, &space);
    check_buckets(&shuffle);
    CHECK_EQUAL(hp_spill_space_check(&space, &err), 0);
    hp_shuffle_deinit(&shuffle);
    hp_spill_space_deinit(&space);
}

static void test_a_shuffle_takes_the_extents_of_one_that_has_been_read(void)
{
    struct hp_spill_space space;
    struct hp_shuffle read, unread, later;
    hp_spill_space_init(&space, synthetic_folder(), 1);
    fill(&read, &space);
    fill(&unread, &space);
    uint32_t extents = space.extent_count;
    check_buckets(&read);
    fill(&later, &space);
    CHECK_EQUAL(space.extent_count, extents);
    check_buckets(&unread);
    check_buckets(&later);
    hp_shuffle_deinit(&read);
    hp_shuffle_deinit(&unread);
    hp_shuffle_deinit(&later);
    CHECK_EQUAL(space.free_extents.count, extents);
    hp_spill_space_deinit(&space);
}

static void test_a_shuffle_reports_a_folder_that_it_cannot_write_in(void)
{
    struct hp_spill_space space;
    struct hp_shuffle shuffle;
    struct hp_error err;
    hp_spill_space_init(&space, "/nonexistent", 1);
    fill(&shuffle, &space);
    CHECK_EQUAL(hp_spill_space_check(&space, &err), -1);
    CHECK(strstr(err.text, "/nonexistent"));
    hp_shuffle_deinit(&shuffle);
    hp_spill_space_deinit(&space);
}

static uint8_t byte_of(size_t record, size_t at)
{
    return (uint8_t)(record * 31 + at + at / 251);
}

/* Records are up to several stripes long. */
static void test_writers_of_the_staging_file_never_overlap(void)
{
    const size_t longest = (size_t)5 << 19;
    struct hp_staging_file staging;
    struct hp_error err;
    struct hp_row_range places[RECORDS];
    uint8_t *bytes = hp_alloc(longest, 1);
    CHECK_EQUAL(hp_staging_file_init(&staging, synthetic_folder(), WRITERS, &err), 0);
    random_seed(1);
    for (size_t i = 0; i < RECORDS; i++) {
        if (i % (RECORDS / WRITERS) == 0)
            hp_staging_file_choose_writer(&staging, (unsigned)(i / (RECORDS / WRITERS)));
        size_t size = random_below(longest >> random_below(12));
        for (size_t at = 0; at < size; at++)
            bytes[at] = byte_of(i, at);
        places[i] = hp_staging_file_append(&staging, bytes, size);
    }
    CHECK_EQUAL(hp_staging_file_end_writing(&staging, &err), 0);
    for (size_t i = 0; i < RECORDS; i++) {
        CHECK(hp_staging_file_read(&staging, places[i], bytes));
        for (size_t at = 0; at < places[i].count; at++)
            CHECK(bytes[at] == byte_of(i, at));
    }
    hp_staging_file_deinit(&staging);
    free(bytes);
}

int main(void)
{
    test_a_shuffle_gives_back_each_bucket_in_order(1);
    test_a_shuffle_gives_back_each_bucket_in_order(5);
    test_a_shuffle_takes_the_extents_of_one_that_has_been_read();
    test_a_shuffle_reports_a_folder_that_it_cannot_write_in();
    test_writers_of_the_staging_file_never_overlap();
    return 0;
}
