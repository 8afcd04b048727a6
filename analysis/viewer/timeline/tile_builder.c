#include "analysis/viewer/timeline/tile_builder.h"

#include "merge/timeline/summary.h"

#include <stdlib.h>

/* Costs, in decoded events. */
enum {
    BLOCK_EFFORT = 2500, /* fetching and inflating a block */
    TRACK_ITEM_EFFORT = 5,
    CHUNK_EFFORT = 500, /* the same for a stored table's chunk, each of whose rows costs 1 more */
};

enum {
    /* Waits and the critical path get these parts of a tile's effort on top of it. Sharing one
     * budget would starve the calls, whose summaries are far finer than an index row. */
    WAITS_EFFORT_DIVISOR = 4,
    CRITICAL_PATH_EFFORT_DIVISOR = 8,
    FINE_ENOUGH_PIXELS = 2, /* decoding what is narrower would hardly change the picture */
    CLASSES_PER_DOUBLING = 8,
    WIDTH_CLASSES = 64 * CLASSES_PER_DOUBLING,
};

/* The effort of decoding all that reaches into a tile, by the logarithm of its summary's width. */
struct effort_histogram {
    uint64_t by_width[WIDTH_CLASSES];
};

struct hp_tile_builder *hp_tile_builder_create(struct hp_timeline *timeline, int64_t from,
                                               int64_t to, int64_t pixel_ns)
{
    struct hp_tile_builder *builder = hp_alloc(1, sizeof *builder);
    *builder = (struct hp_tile_builder){
        .timeline = timeline, .from = from, .to = to, .pixel_ns = pixel_ns};
    for (size_t i = 0; i < HP_LAYERS; i++)
        builder->layers[i].pixel_ns = pixel_ns;
    builder->rows = hp_alloc(HP_MAX(HP_MAX_CHUNK_ROWS * sizeof(struct hp_message_row),
                                    HP_TRACK_CHUNK_ITEMS * sizeof(struct hp_track_item)),
                             1);
    *HP_PUSH(builder->details) = hp_strdup("{}");
    return builder;
}

void hp_tile_builder_destroy(struct hp_tile_builder *builder)
{
    for (size_t i = 0; i < HP_LAYERS; i++)
        free(builder->layers[i].spans.items);
    for (size_t i = 0; i < builder->details.count; i++)
        free(builder->details.items[i]);
    free(builder->details.items);
    hp_map_deinit(&builder->details_by_hash);
    hp_batch_deinit(&builder->batch);
    hp_batch_deinit(&builder->next_batch);
    free(builder->rows);
    free(builder);
}

uint32_t hp_tile_find_details(const struct hp_tile_builder *builder, uint64_t hash)
{
    const uint64_t *known = hp_map_find(&builder->details_by_hash, hash);
    return known ? (uint32_t)*known : HP_NONE;
}

void hp_tile_begin_details(struct hp_json *json)
{
    hp_json_init(json);
    hp_json_object(json, NULL);
}

uint32_t hp_tile_end_details(struct hp_tile_builder *builder, uint64_t hash, struct hp_json *json)
{
    hp_json_end_object(json);
    hp_json_finish(json);
    *hp_map_at(&builder->details_by_hash, hash) = builder->details.count;
    *HP_PUSH(builder->details) = json->text;
    return (uint32_t)builder->details.count - 1;
}

void hp_render_track(struct hp_tile_builder *builder, uint32_t track)
{
    for (enum hp_layer layer = 0; layer < HP_LAYERS; layer++)
        hp_aggregator_reset(&builder->layers[layer], HP_AGGREGATE_SUM);
    const struct hp_track *indexed = hp_timeline_indexed_track(builder->timeline, track);
    if (indexed)
        hp_render_indexed_track(builder, indexed);
    else if (hp_timeline_shows(builder->timeline, track))
        hp_render_thread(builder, track);
}

/* ---- Planning ------------------------------------------------------------------------------- */

static void count_effort(struct effort_histogram *histogram, int64_t width_ns, uint64_t effort)
{
    size_t place = (size_t)(CLASSES_PER_DOUBLING * log2((double)HP_MAX(width_ns, 1)));
    histogram->by_width[place] += effort;
}

/* The smallest width from which on everything can be decoded within `effort`; 0 if all can. */
static int64_t min_affordable_width(const struct effort_histogram *histogram, uint64_t effort)
{
    size_t place = WIDTH_CLASSES;
    for (; place > 0 && histogram->by_width[place - 1] <= effort; place--)
        effort -= histogram->by_width[place - 1];
    return place ? hp_time_round(ceil(exp2((double)place / CLASSES_PER_DOUBLING))) : 0;
}

static void count_blocks(const struct hp_tile_builder *builder,
                         const struct hp_timeline_thread *thread,
                         struct effort_histogram *histogram)
{
    const struct hp_timeline *timeline = builder->timeline;
    struct hp_row_range blocks = hp_tile_blocks(builder, thread);
    for (uint64_t n = blocks.first; n < blocks.first + blocks.count; n++) {
        const struct hp_block_row *row = &timeline->run->blocks.items[thread->trace.blocks[n]];
        count_effort(histogram, hp_block_bin_ns(timeline, thread, n),
                     BLOCK_EFFORT + row->event_count);
    }
}

static void count_track_chunks(const struct hp_tile_builder *builder, const struct hp_track *track,
                               struct effort_histogram *histogram)
{
    for (uint64_t i = track->chunks.first; i < track->chunks.first + track->chunks.count; i++) {
        const struct hp_track_chunk *chunk = &builder->timeline->index.chunks.items[i];
        if (hp_tile_overlaps(builder, chunk->begin, chunk->end))
            count_effort(histogram, hp_track_bin_ns(chunk),
                         (uint64_t)TRACK_ITEM_EFFORT * chunk->count);
    }
}

static void plan_events(struct hp_tile_builder *builder, const uint32_t *tracks, size_t count,
                        uint64_t effort, int64_t max_bin_ns)
{
    const struct hp_timeline *timeline = builder->timeline;
    struct effort_histogram histogram = {{0}};
    for (size_t i = 0; i < count; i++) {
        const struct hp_track *indexed = hp_timeline_indexed_track(timeline, tracks[i]);
        if (indexed)
            count_track_chunks(builder, indexed, &histogram);
        else if (hp_timeline_shows(timeline, tracks[i]))
            count_blocks(builder, &timeline->threads[tracks[i]], &histogram);
    }
    /* If all can be decoded, then even narrow calls that stand alone keep their details. */
    int64_t width = min_affordable_width(&histogram, effort);
    if (width)
        width = HP_MAX(width, FINE_ENOUGH_PIXELS * builder->pixel_ns);
    builder->min_decoded_bin_ns = HP_MIN(width, max_bin_ns);
}

static void plan_table(struct hp_tile_builder *builder, enum hp_indexed_table_id table,
                       const uint32_t *tracks, size_t count, uint64_t effort, int64_t max_bin_ns)
{
    const struct hp_timeline *timeline = builder->timeline;
    struct effort_histogram histogram = {{0}};
    for (size_t i = 0; i < count; i++) {
        if (hp_timeline_indexed_track(timeline, tracks[i]))
            continue;
        struct hp_row_range chunks = hp_tile_chunks(builder, table, tracks[i]);
        for (uint64_t n = chunks.first; n < chunks.first + chunks.count; n++) {
            const struct hp_chunk_row *chunk = hp_chunk_at(timeline->trace, table, n);
            count_effort(&histogram, chunk->end_ns - chunk->begin_ns, CHUNK_EFFORT + chunk->count);
        }
    }
    int64_t width =
        HP_MAX(min_affordable_width(&histogram, effort), FINE_ENOUGH_PIXELS * builder->pixel_ns);
    /* Whatever the effort, a chunk is decoded once it is as wide as a block that must be. */
    if (width / HP_BLOCK_SUMMARY_MAX_BINS > max_bin_ns)
        width = max_bin_ns * HP_BLOCK_SUMMARY_MAX_BINS;
    builder->min_decoded_chunk_ns[table] = width;
}

void hp_tile_builder_plan(struct hp_tile_builder *builder, const uint32_t *tracks, size_t count,
                          uint64_t effort, int64_t max_bin_ns)
{
    plan_events(builder, tracks, count, effort, max_bin_ns);
    plan_table(builder, HP_WAIT_STATES, tracks, count, effort / WAITS_EFFORT_DIVISOR, max_bin_ns);
    plan_table(builder, HP_CRITICAL_PATH, tracks, count, effort / CRITICAL_PATH_EFFORT_DIVISOR,
               max_bin_ns);
}
