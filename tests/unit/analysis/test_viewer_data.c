/* What the page is given of runs that would take too long to record. */
#include "analysis/viewer/page.h"
#include "analysis/viewer/report.h"
#include "analysis/viewer/timeline/tile_builder.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic.h"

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
    return 0;
}
