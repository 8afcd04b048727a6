/* What the page is given of runs that would take too long to record. */
#include "analysis/viewer/page.h"
#include "analysis/viewer/report.h"
#include "analysis/viewer/timeline/tile.h"
#include "analysis/viewer/timeline/tile_builder.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    RANKS = 8,
    CALLS = 5000,
    PIXELS = 1000,
};

static double seconds_off_cpu(struct hp_timeline *timeline, int64_t from, int64_t to,
                              uint64_t effort)
{
    struct hp_tile_builder *builder =
        hp_tile_builder_create(timeline, from, to, (to - from) / PIXELS);
    hp_tile_builder_plan(builder, &(uint32_t){0}, 1, effort, INT64_MAX);
    hp_render_track(builder, 0);
    const struct hp_pixel_aggregator *aggregator = &builder->layers[HP_LAYER_OFF_CPU];
    double ns = 0;
    int64_t drawn = from;
    for (size_t i = 0; i < aggregator->spans.count; i++) {
        const struct hp_span *span = &aggregator->spans.items[i];
        int64_t shown = HP_MIN(span->end, to) - HP_MAX(span->begin, drawn);
        if (shown > 0)
            ns += (double)shown * span->value / (double)(span->end - span->begin);
        drawn = HP_MAX(drawn, span->end);
    }
    hp_tile_builder_destroy(builder);
    return ns / SECOND;
}

/* It takes several events, and lies before the block that holds them. */
static void test_a_long_sleep_is_not_drawn_as_compute(void)
{
    const char *folder = synthetic_folder();
    struct synthetic_rank rank;
    synthetic_begin(&rank, folder, 0, 1, NULL);
    uint32_t call = synthetic_path(&rank, "main;MPI_Barrier");
    for (int i = 0; i < CALLS; i++) {
        synthetic_event(&rank, 0, HP_EVENT_CALL, call, i * US, US / 2);
        if (i == CALLS / 2)
            synthetic_flush(&rank, (i + 1) * US);
    }
    for (int i = 0; i < 3; i++)
        synthetic_event(&rank, 0, HP_EVENT_OFF_CPU, HP_NONE, 13 * SECOND, 4 * SECOND);
    synthetic_end(&rank, 13 * SECOND + MS);
    struct hp_query *query = synthetic_merge(folder, 1);
    struct hp_timeline *timeline = hp_timeline_open(query->path, folder, &(struct hp_error){{0}});
    CHECK(timeline);
    CHECK(fabs(seconds_off_cpu(timeline, 0, 13 * SECOND, UINT64_MAX) - 12) < 0.01);
    CHECK(fabs(seconds_off_cpu(timeline, 2 * SECOND, 3 * SECOND, UINT64_MAX) - 1) < 0.01);
    /* Enough to read one block. */
    CHECK(fabs(seconds_off_cpu(timeline, 0, 13 * SECOND, 3000) - 12) < 0.1);
    hp_timeline_close(timeline);
    hp_query_destroy(query);
}

enum {
    ROUNDS = 3 * HP_MAX_CHUNK_ROWS,
    ROUND_NS = 10000,
    WAIT_NS = 6000,
    COMPUTE_BEGIN_NS = ROUNDS / 2 * ROUND_NS,
    COMPUTE_END_NS = COMPUTE_BEGIN_NS + 50000000,
    RUN_END_NS = COMPUTE_END_NS + ROUNDS / 2 * ROUND_NS
};

/* Rank 0 waits for a message of rank 1 in each round. Both compute in the middle of the run, which
 * is also the middle of a chunk of waits. Each rank's thread has its rank as its track. */
static struct hp_timeline *open_late_sender(void)
{
    play_begin(2, 0);
    for (int i = 0; i < ROUNDS; i++) {
        int64_t at = i * ROUND_NS + (i < ROUNDS / 2 ? 0 : COMPUTE_END_NS - COMPUTE_BEGIN_NS);
        play_call(0, "main;MPI_Recv", at, at + WAIT_NS + 1000, OP(RECV, .peer = 1, .received = 8));
        play_call(1, "main;MPI_Send", at + WAIT_NS, at + WAIT_NS + 500, OP(SEND, .sent = 8));
    }
    struct hp_timeline *timeline =
        hp_timeline_open(play_end(RUN_END_NS)->path, play_folder(), &(struct hp_error){{0}});
    CHECK(timeline);
    return timeline;
}

static void check_waits(struct hp_timeline *timeline, uint64_t effort, bool estimated)
{
    int64_t pixel_ns = RUN_END_NS / PIXELS;
    struct hp_tile_builder *builder = hp_tile_builder_create(timeline, 0, RUN_END_NS, pixel_ns);
    hp_tile_builder_plan(builder, &(uint32_t){0}, 1, effort, INT64_MAX);
    builder->min_decoded_bin_ns = 0;
    hp_render_track(builder, 0);
    hp_render_waits(builder, 0);
    const struct hp_pixel_aggregator *waits = &builder->layers[HP_LAYER_WAITS];
    double waited_ns = 0;
    for (size_t i = 0; i < waits->spans.count; i++) {
        const struct hp_span *span = &waits->spans.items[i];
        CHECK(span->end < COMPUTE_BEGIN_NS + pixel_ns || span->begin > COMPUTE_END_NS - pixel_ns);
        waited_ns += span->value;
    }
    CHECK(fabs(waited_ns - (double)ROUNDS * WAIT_NS) < ROUNDS);
    CHECK_EQUAL(builder->estimates_waits, estimated);
    hp_tile_builder_destroy(builder);
}

static void test_waits_keep_their_sum_and_stay_within_calls(struct hp_timeline *timeline)
{
    check_waits(timeline, UINT64_MAX, false);
    check_waits(timeline, 0, true);
}

/* Whether the tile of the first two rounds on one track contains `part`. */
static bool tile_has(struct hp_timeline *timeline, uint32_t track, uint64_t effort,
                     size_t max_messages, const char *part)
{
    struct hp_tile_request request = {.to = 2 * ROUND_NS - 1,
                                      .tracks = &track,
                                      .track_count = 1,
                                      .effort = effort,
                                      .max_messages = max_messages};
    struct hp_json json;
    hp_json_init(&json);
    hp_tile_write(timeline, &request, &json, NULL);
    hp_json_finish(&json);
    bool found = strstr(json.text, part) != NULL;
    free(json.text);
    return found;
}

static void test_a_message_is_found_from_either_end(struct hp_timeline *timeline)
{
    const char *both = "\"messages\":[6000,1000,1,0,8,0,10000,1000,1,0,8,0]";
    for (uint32_t track = 0; track < 2; track++) {
        CHECK(tile_has(timeline, track, UINT64_MAX, 2, both));
        CHECK(tile_has(timeline, track, UINT64_MAX, 1, "\"tooManyMessages\":true"));
    }
    CHECK(tile_has(timeline, 0, 0, 2, both));
    CHECK(tile_has(timeline, 1, 0, 2, "\"lacksOutgoingMessages\":true"));
}

/* 0 if it could not be written. */
static size_t report_size(const struct hp_call_tree *tree, size_t max_bytes)
{
    char *path = hp_report_write(tree, max_bytes, &(struct hp_error){{0}});
    struct stat status = {0};
    CHECK(!path || stat(path, &status) == 0);
    free(path);
    return (size_t)status.st_size;
}

static void test_a_report_gets_coarser_until_it_fits(void)
{
    const char *folder = synthetic_folder();
    for (int number = 0; number < RANKS; number++) {
        struct synthetic_rank rank;
        synthetic_begin(&rank, folder, number, RANKS, NULL);
        uint32_t call = synthetic_path(&rank, "main;MPI_Wait");
        for (int i = 0; i < CALLS; i++)
            synthetic_event(&rank, 0, HP_EVENT_CALL, call, i * MS + (int64_t)random_below(MS / 2),
                            (int64_t)random_below(MS / 2));
        synthetic_end(&rank, CALLS * MS);
    }
    struct hp_query *query = synthetic_merge(folder, 1);
    struct hp_call_tree tree;
    hp_call_tree_init(&tree, query);
    size_t page = strlen(hp_page_head) + strlen(hp_page_tail);
    size_t whole = report_size(&tree, HP_REPORT_MAX_BYTES);
    CHECK(whole > page + (size_t)RANKS * CALLS);
    size_t limit = page + (whole - page) / 4, coarse = report_size(&tree, limit);
    CHECK(coarse > page && coarse < limit);

    CHECK_EQUAL(report_size(&tree, page), 0);
    char *stale = hp_format("%s/%s", folder, HP_REPORT_NAME);
    CHECK(stat(stale, &(struct stat){0}) < 0);
    free(stale);
    hp_call_tree_deinit(&tree);
    hp_query_destroy(query);
}

int main(void)
{
    random_seed(1);
    test_a_long_sleep_is_not_drawn_as_compute();
    test_a_report_gets_coarser_until_it_fits();
    struct hp_timeline *timeline = open_late_sender();
    test_waits_keep_their_sum_and_stay_within_calls(timeline);
    test_a_message_is_found_from_either_end(timeline);
    hp_timeline_close(timeline);
    return 0;
}
