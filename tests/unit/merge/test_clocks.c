/* Hosts with planted offsets and drift, one rank on each. */
#include "merge/clocks/readings.h"
#include "merge/run/merged_file.h"
#include "merge/run/tables.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic.h"

#include <math.h>
#include <stdlib.h>

enum {
    HOSTS = 6
};

static const int64_t RUN_NS = 10 * SECOND;
static struct synthetic_rank ranks[HOSTS];
static const char *folder;

static int64_t random_sign(void)
{
    return random_below(2) ? 1 : -1;
}

enum wall {
    WALL_KEEPS_TIME,
    WALL_DRIFTS
};

static void begin(uint64_t seed, enum wall wall, double bend_ppm)
{
    random_seed(seed);
    folder = synthetic_folder();
    for (int i = 0; i < HOSTS; i++) {
        struct synthetic_host host = {.number = i, .wall_drifts = wall == WALL_DRIFTS};
        host.cycles = !bend_ppm && random_below(2);
        host.offset_ns = (int64_t)random_below(20 * HOUR) - 10 * HOUR;
        host.wall_error_ns = (int64_t)random_below(2 * HOUR) - HOUR;
        host.drift_ppm = i ? 100.0 * (double)random_sign() : 0;
        host.bend_ns = (int64_t)random_below(RUN_NS);
        host.bend_ppm = i ? bend_ppm * (double)random_sign() : 0;
        synthetic_begin(&ranks[i], folder, i, HOSTS, &host);
        synthetic_path(&ranks[i], "MPI_Call");
    }
}

/* Each host with its parent in a binary tree; either end may keep the row. */
static void exchange(int64_t at, int64_t latency)
{
    for (int child = 1; child < HOSTS; child++) {
        int own = child % 2 ? child : (child - 1) / 2, peer = child % 2 ? (child - 1) / 2 : child;
        int64_t there = at + latency / 2 + (int64_t)random_below(latency);
        int64_t back = there + latency / 2 + (int64_t)random_below(latency);
        struct hp_sync_row row = {synthetic_monotonic(&ranks[own].host, at),
                                  synthetic_monotonic(&ranks[peer].host, there),
                                  synthetic_monotonic(&ranks[own].host, back), peer, 0};
        hp_writer_append(ranks[own].writer, HP_TABLE_SYNCS, &row, 1);
    }
}

static void pass_message(int from, int to, int64_t at, int64_t latency)
{
    struct hp_signature signature = {.object = SYNTHETIC_WORLD, .peer = to, .op = HP_OP_SEND};
    synthetic_add(&ranks[from], 0, signature, at, US);
    signature = (struct hp_signature){.object = SYNTHETIC_WORLD, .peer = from, .op = HP_OP_RECV};
    synthetic_add(&ranks[to], 0, signature, at, latency);
}

/* Messages that are faster than any ping-pong: around a ring, or between any two hosts. */
static void communicate(bool ring)
{
    for (int64_t at = 10 * MS, n = 0; at < RUN_NS - 10 * MS; at += 2 * MS, n++) {
        int from = ring ? (int)(n % HOSTS) : (int)random_below(HOSTS);
        int to = (from + 1 + (ring ? 0 : (int)random_below(HOSTS - 1))) % HOSTS;
        pass_message(from, to, at, US + (int64_t)random_below(5 * US));
    }
}

/* The stated error must hold for every instant, not only for the offset at the start. */
static void check_timeline(const struct hp_query *query)
{
    struct hp_error err;
    struct hp_run run;
    struct hp_merged_file *merged = hp_merged_file_open(query->path, NULL, &err);
    CHECK(merged && hp_merged_file_read(merged, HP_READ_EVERYTHING, &run, &err) == 0);
    for (int i = 0; i < HOSTS; i++) {
        int64_t error = query->run.hosts.items[i].error_ns;
        for (int64_t at = 0; error != HP_UNKNOWN && at <= RUN_NS; at += 100 * MS) {
            int64_t own = hp_run_time_of(&run, &run.ranks.items[i], synthetic_ticks(&ranks[i], at));
            int64_t truth = hp_run_time_of(&run, run.ranks.items, synthetic_ticks(ranks, at));
            CHECK(llabs(own - truth) <= error + 2);
        }
    }
    hp_run_deinit(&run);
    hp_merged_file_close(merged);
}

/* A `worst_error` of HP_UNKNOWN expects no bound, and a tolerance of 0 leaves drift unchecked. */
static void check(const char *method, int64_t worst_error, double drift_tolerance)
{
    for (int i = 0; i < HOSTS; i++)
        synthetic_end(&ranks[i], RUN_NS);
    struct hp_query *query = synthetic_merge(folder, 2);
    struct hp_pair sum = synthetic_traffic(query);
    CHECK_EQUAL(sum.reversed, 0);
    CHECK_EQUAL(sum.matched, sum.messages);
    CHECK_TEXT(hp_query_text(query, query->run.hosts.items[0].method), "reference");
    CHECK(query->run.hosts.items[0].offset_ns == 0 && query->run.hosts.items[0].error_ns == 0);
    for (int i = 1; i < HOSTS; i++) {
        const struct hp_host_row *host = &query->run.hosts.items[i];
        int64_t miss = host->offset_ns - (ranks[i].host.offset_ns - ranks[0].host.offset_ns);
        double drift_miss = fabs(host->drift_ppm - ranks[i].host.drift_ppm);
        CHECK_TEXT(hp_query_text(query, host->method), method);
        if (worst_error == HP_UNKNOWN)
            CHECK(host->error_ns == HP_UNKNOWN && synthetic_has_note(query, "unknown error"));
        else
            CHECK(llabs(miss) <= host->error_ns && host->error_ns <= worst_error);
        if (drift_tolerance > 0)
            CHECK(drift_miss <= drift_tolerance && !(drift_miss > host->drift_error_ppm));
    }
    check_timeline(query);
    hp_query_destroy(query);
}

static void test_ping_pongs(uint64_t seed)
{
    begin(seed, WALL_DRIFTS, 0);
    exchange(MS, 15 * US);
    exchange(RUN_NS / 3, 4 * MS);
    exchange(RUN_NS - MS, 15 * US);
    check("ping-pong", 120 * US, 3);

    begin(seed, WALL_DRIFTS, 0);
    exchange(MS, 15 * US);
    exchange(RUN_NS - MS, 15 * US);
    communicate(false);
    check("ping-pong", 30 * US, 1);

    /* On a busy machine no round trip of the last exchange may be fast. */
    begin(seed, WALL_KEEPS_TIME, 0);
    exchange(MS, 15 * US);
    exchange(RUN_NS - 10 * MS, MS);
    check("ping-pong", 4 * MS, 0.01);
}

static void test_a_killed_job(uint64_t seed)
{
    begin(seed, WALL_KEEPS_TIME, 0);
    exchange(MS, 15 * US);
    check("ping-pong", 25 * MS, 0.01);

    begin(seed, WALL_KEEPS_TIME, 0);
    exchange(MS, 15 * US);
    communicate(true);
    check("ping-pong", 25 * MS, 0);

    begin(seed, WALL_DRIFTS, 0);
    exchange(MS, 15 * US);
    communicate(true);
    check("ping-pong", 25 * MS, 0);
}

static void test_a_changing_rate(uint64_t seed)
{
    begin(seed, WALL_DRIFTS, 40);
    for (int64_t at = MS; at < RUN_NS; at += SECOND - MS)
        exchange(at, 15 * US);
    communicate(false);
    check("ping-pong", 200 * US, 0);
}

static void test_no_ping_pongs(uint64_t seed)
{
    begin(seed, WALL_DRIFTS, 0);
    communicate(false);
    check("messages", 20 * US, 1);

    begin(seed, WALL_KEEPS_TIME, 0);
    communicate(true);
    check("messages", HP_UNKNOWN, 0);

    begin(seed, WALL_DRIFTS, 0);
    communicate(true);
    check("messages", HP_UNKNOWN, 0);

    begin(seed, WALL_KEEPS_TIME, 0);
    check("wall time", HP_UNKNOWN, 0.01);
}

/* Host 2 has no ping-pongs and a wall clock that is an hour fast. It must be the one to move. */
static void test_a_doubtful_clock_gives_way(void)
{
    folder = synthetic_folder();
    for (int i = 0; i < 3; i++) {
        struct synthetic_host host = {.number = i, .wall_error_ns = i == 2 ? HOUR : 0};
        synthetic_begin(&ranks[i], folder, i, 3, &host);
        synthetic_path(&ranks[i], "MPI_Call");
    }
    for (int64_t at = 0; at <= SECOND; at += SECOND) {
        int64_t now = synthetic_monotonic(&ranks[0].host, at);
        struct hp_sync_row row = {now, now + 10 * US, now + 20 * US, 0, 0};
        hp_writer_append(ranks[1].writer, HP_TABLE_SYNCS, &row, 1);
    }
    pass_message(0, 2, MS, 5 * US);
    pass_message(2, 1, 2 * MS, 5 * US);
    for (int i = 0; i < 3; i++)
        synthetic_end(&ranks[i], SECOND);
    struct hp_query *query = synthetic_merge(folder, 0);
    CHECK_EQUAL(synthetic_traffic(query).reversed, 0);
    CHECK(query->run.hosts.items[1].error_ns < 100 * US &&
          llabs(query->run.hosts.items[2].offset_ns) < 100 * US);
    hp_query_destroy(query);
}

/* Several ranks read the clocks microseconds apart, and some readings are interrupted. */
static void test_noisy_readings(void)
{
    enum {
        COUNT = 100
    };
    struct hp_breakpoint points[COUNT];
    random_seed(1);
    for (int i = 0; i < COUNT; i++) {
        int64_t ns = i / 5 * SECOND + i % 5 * US;
        int64_t late = i % 7 == 3 ? 300 * US : i == 50 ? HOUR : (int64_t)random_below(40);
        points[i] = (struct hp_breakpoint){3 * ns, ns + late};
    }
    struct hp_clock_map map = {points, hp_readings_smooth(points, COUNT)};
    CHECK(hp_clock_map_is_valid(map));
    for (int64_t ns = -SECOND; ns < 21 * SECOND; ns += 70 * MS)
        CHECK(llabs(hp_clock_map_at(map, 3 * ns) - ns) < 50);
}

static void test_a_cursor_gives_what_its_clock_map_does(void)
{
    random_seed(2);
    for (size_t trial = 0; trial < 200; trial++) {
        struct hp_breakpoint points[4], at = {(int64_t)random_below(HOUR) - HOUR, -HOUR};
        for (size_t i = 0; i < HP_COUNT_OF(points); i++) {
            at.x += 1 + (int64_t)random_below(SECOND);
            at.y += 1 + (int64_t)random_below(SECOND);
            points[i] = at;
        }
        struct hp_clock_cursor cursor = {.map = {points, trial % (HP_COUNT_OF(points) + 1)}};
        for (int64_t x = points[0].x - SECOND; x < at.x + 3 * SECOND;) {
            x += (int64_t)random_below(SECOND / 5) - SECOND / 20;
            CHECK_EQUAL(hp_clock_cursor_at(&cursor, x), hp_clock_map_at(cursor.map, x));
        }
    }
}

int main(void)
{
    test_a_cursor_gives_what_its_clock_map_does();
    for (uint64_t seed = 1; seed <= 5; seed++) {
        test_ping_pongs(seed);
        test_a_killed_job(seed);
        test_a_changing_rate(seed);
        test_no_ping_pongs(seed);
    }
    test_a_doubtful_clock_gives_way();
    test_noisy_readings();
    return 0;
}
