/* The team's collective calls on threads, errands, and the depot's lanes. */
#include "merge/input/depot.h"
#include "merge/parallel/background_task.h"
#include "merge/parallel/pool.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    ROUNDS = 50,
    LANES = 3,
    RECORDS = 60,
};

struct reception {
    int64_t round, next_sender;
};

static void receive(void *context, const void *records, size_t size)
{
    struct reception *reception = context;
    const int64_t *values = records;
    CHECK_EQUAL(size, 2 * sizeof *values);
    CHECK_EQUAL(values[0], reception->round);
    CHECK_EQUAL(values[1], reception->next_sender++);
}

static void talk(struct hp_worker *worker, void *context)
{
    (void)context;
    int64_t count = worker->count;
    CHECK(hp_worker_self() == worker);
    for (int64_t round = 0; round < ROUNDS; round++) {
        for (unsigned to = 0; to < worker->count; to++)
            hp_worker_post(worker, to, (int64_t[]){round, worker->index}, 2 * sizeof(int64_t));
        struct reception reception = {.round = round};
        hp_worker_exchange(worker, receive, &reception);
        CHECK_EQUAL(reception.next_sender, count);
        int64_t least = round - worker->index, sum = worker->index;
        hp_worker_allreduce_min(worker, &least, 1);
        hp_worker_allreduce_sum(worker, &sum, 1);
        CHECK_EQUAL(least, round - count + 1);
        CHECK_EQUAL(sum, count * (count - 1) / 2);
    }
}

static void test_mail_comes_by_sender_and_round(void)
{
    for (unsigned threads = 1; threads <= 4; threads++)
        hp_pool_run(threads, talk, NULL);
    CHECK(!hp_worker_self());
}

/* Some runs are so long that the worker falls asleep. */
static void count_slowly(void *context)
{
    int *runs = context;
    if (*runs % 8 == 0)
        usleep(1000);
    ++*runs;
}

static void send_on_errands(struct hp_worker *worker, void *context)
{
    (void)context;
    int runs = 0;
    struct hp_background_task *errand = hp_background_task_create(worker, count_slowly, &runs);
    for (int round = 0; round < ROUNDS; round++) {
        hp_background_task_wait(errand);
        CHECK_EQUAL(runs, round);
        hp_background_task_start(errand);
        hp_worker_allreduce_sum(worker, &(int64_t){0}, 1);
    }
    hp_background_task_destroy(errand);
    CHECK_EQUAL(runs, ROUNDS);
}

static void test_an_errand_runs_once_for_each_start(void)
{
    for (unsigned threads = 1; threads <= 3; threads++)
        hp_pool_run(threads, send_on_errands, NULL);
}

static uint8_t byte_of(size_t record, size_t at)
{
    return (uint8_t)(record * 31 + at + at / 251);
}

/* Records are up to several stripes long. */
static void test_lanes_of_the_depot_never_meet(void)
{
    const size_t longest = (size_t)5 << 19;
    struct hp_depot depot;
    struct hp_error err;
    struct hp_row_range places[RECORDS];
    uint8_t *bytes = hp_alloc(longest, 1);
    CHECK_EQUAL(hp_depot_init(&depot, synthetic_folder(), LANES, &err), 0);
    random_seed(1);
    for (size_t i = 0; i < RECORDS; i++) {
        if (i % (RECORDS / LANES) == 0)
            hp_depot_choose_lane(&depot, (unsigned)(i / (RECORDS / LANES)));
        size_t size = random_below(longest >> random_below(12));
        for (size_t at = 0; at < size; at++)
            bytes[at] = byte_of(i, at);
        places[i] = hp_depot_put(&depot, bytes, size);
    }
    CHECK_EQUAL(hp_depot_seal(&depot, &err), 0);
    for (size_t i = 0; i < RECORDS; i++) {
        CHECK(hp_depot_get(&depot, places[i], bytes));
        for (size_t at = 0; at < places[i].count; at++)
            CHECK(bytes[at] == byte_of(i, at));
    }
    hp_depot_deinit(&depot);
    free(bytes);
}

int main(void)
{
    test_mail_comes_by_sender_and_round();
    test_an_errand_runs_once_for_each_start();
    test_lanes_of_the_depot_never_meet();
    return 0;
}
