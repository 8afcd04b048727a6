/* Renders tracks, one at a time, into spans for one interval of time and one width of a pixel.
 *
 * All data lies in compressed blocks or chunks, each of which has a summary in memory. Decoding is
 * exact but slow, so a tile has a budget, its `effort`, counted in decoded events. The planner
 * spends it on the blocks and chunks whose summaries are coarsest on the screen, and the others are
 * rendered from their summaries. */
#ifndef HP_ANALYSIS_VIEWER_TIMELINE_TILE_BUILDER_H
#define HP_ANALYSIS_VIEWER_TIMELINE_TILE_BUILDER_H

#include "analysis/table/json_emitter.h"
#include "analysis/viewer/timeline/pixel_aggregator.h"
#include "analysis/viewer/timeline/timeline.h"
#include "merge/trace/batch.h"
#include "merge/trace/indexed_table.h"

enum hp_layer {
    HP_LAYER_SPANS, /* a thread's calls, or all items of an indexed track */
    HP_LAYER_SAMPLES,
    HP_LAYER_OFF_CPU,
    HP_LAYER_UNRECORDED,
    HP_LAYER_WAITS,
    HP_LAYER_CRITICAL,
    HP_LAYERS
};

struct hp_tile_builder {
    struct hp_timeline *timeline;
    int64_t from, to, pixel_ns;
    /* A block or a track's chunk is decoded if the bins of its summary are at least this wide. */
    int64_t min_decoded_bin_ns;
    /* A chunk of a stored table has only its index row, so there its whole width counts. */
    int64_t min_decoded_chunk_ns[HP_INDEXED_TABLES];

    struct hp_pixel_aggregator layers[HP_LAYERS];
    bool damaged;         /* something could not be read */
    bool estimates_waits; /* some were rendered from an index row that is many pixels wide */

    /* What the details pane says of spans: JSON objects, each once. The first is empty. */
    HP_ARRAY(char *) details;
    struct hp_map details_by_hash;

    struct hp_batch batch, next_batch;
    bool has_next_batch;
    void *rows; /* room for any one chunk */
};

/* It decodes everything, unless hp_tile_builder_plan follows. */
struct hp_tile_builder *hp_tile_builder_create(struct hp_timeline *timeline, int64_t from,
                                               int64_t to, int64_t pixel_ns);
void hp_tile_builder_destroy(struct hp_tile_builder *builder);

/* Chooses what to decode for these tracks. A summary whose bins are `max_bin_ns` wide or more is
 * not used, whatever the effort. */
void hp_tile_builder_plan(struct hp_tile_builder *builder, const uint32_t *tracks, size_t count,
                          uint64_t effort, int64_t max_bin_ns);

/* Replaces the spans of all layers with those of a track, but for waits and the critical path. */
void hp_render_track(struct hp_tile_builder *builder, uint32_t track);

/* Adds those two layers, after hp_render_track for the same thread. */
void hp_render_waits(struct hp_tile_builder *builder, uint32_t thread);

/* ---- For the render_*.c files --------------------------------------------------------------- */

static inline bool hp_tile_overlaps(const struct hp_tile_builder *builder, int64_t begin,
                                    int64_t end)
{
    return end >= builder->from && begin <= builder->to;
}

static inline struct hp_row_range hp_tile_chunks(const struct hp_tile_builder *builder,
                                                 enum hp_indexed_table_id table, uint32_t thread)
{
    return hp_chunks_find(builder->timeline->trace, table, thread,
                          (struct hp_interval){.from_ns = builder->from, .to_ns = builder->to});
}

/* The number of the details that `hash` stands for, or HP_NONE if they must yet be added. */
uint32_t hp_tile_find_details(const struct hp_tile_builder *builder, uint64_t hash);

/* Details are one JSON object. The caller writes its members between these two calls, of which the
 * second returns its number. */
void hp_tile_begin_details(struct hp_json *json);
uint32_t hp_tile_end_details(struct hp_tile_builder *builder, uint64_t hash, struct hp_json *json);

void hp_render_thread(struct hp_tile_builder *builder, uint32_t thread);
void hp_render_indexed_track(struct hp_tile_builder *builder, const struct hp_track *track);

/* Which of the thread's own blocks hp_render_thread looks at. */
struct hp_row_range hp_tile_blocks(const struct hp_tile_builder *builder,
                                   const struct hp_timeline_thread *thread);

/* How coarse the summary of the thread's n-th block is. The gap before the block counts as a bin,
 * since only the block's events tell whether the thread was idle there. */
int64_t hp_block_bin_ns(const struct hp_timeline *timeline, const struct hp_timeline_thread *thread,
                        size_t n);

#endif
