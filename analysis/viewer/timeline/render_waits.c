/* A thread's wait states and its part of the critical path, from the tables that the merge stored:
 * from a chunk's rows where the planner chose to decode it, and from its index row elsewhere. */
#include "analysis/mpi/wait_states.h"
#include "analysis/viewer/timeline/tile_builder.h"

enum {
    MAX_EVEN_PIXELS = 4 /* a wider chunk's waiting time is not spread evenly over it */
};

static uint32_t describe_wait(struct hp_tile_builder *builder, const struct hp_wait_state_row *wait)
{
    uint64_t hash = hp_hash_mix(HP_LAYER_WAITS, hp_key_of(wait->cause, wait->pattern));
    uint32_t known = hp_tile_find_details(builder, hash);
    if (known != HP_NONE)
        return known;
    struct hp_json json;
    hp_tile_begin_details(&json);
    hp_json_index(&json, "cause", wait->cause);
    hp_json_text(&json, "pattern", hp_pattern_name(wait->pattern));
    return hp_tile_end_details(builder, hash, &json);
}

static void render_wait_rows(struct hp_tile_builder *builder, uint32_t count)
{
    const struct hp_wait_state_row *waits = builder->rows;
    struct hp_pixel_aggregator *layer = &builder->layers[HP_LAYER_WAITS];
    size_t first = layer->spans.count;
    /* As in the views, waiting counts only from the first return of MPI_Init. */
    const struct hp_wait_results *results = &builder->timeline->run->wait_results;
    int64_t analysed_from = results->scope.count ? results->scope.items->begin_ns : 0;
    for (uint32_t i = 0; i < count; i++) {
        int64_t end = waits[i].end_ns, begin = HP_MAX(end - waits[i].length_ns, analysed_from);
        if (begin < end && hp_tile_overlaps(builder, begin, end))
            hp_aggregator_add_event(layer, begin, end, HP_NONE, i);
    }
    /* Only the waits that kept a span of their own need a description. */
    for (size_t i = first; i < layer->spans.count; i++) {
        uint32_t *details = &layer->spans.items[i].details;
        if (*details != HP_NONE)
            *details = describe_wait(builder, &waits[*details]);
    }
}

static void render_path_rows(struct hp_tile_builder *builder, uint32_t count)
{
    const struct hp_path_segment_row *segments = builder->rows;
    for (uint32_t i = 0; i < count; i++) {
        int64_t end = segments[i].end_ns, begin = end - segments[i].length_ns;
        if (begin < end && hp_tile_overlaps(builder, begin, end))
            hp_aggregator_add_event(&builder->layers[HP_LAYER_CRITICAL], begin, end, HP_NONE, 0);
    }
}

/* The time that a span's events cover between `begin` and `end`. */
static double covered_between(const struct hp_span *span, int64_t begin, int64_t end)
{
    int64_t overlap = HP_MIN(span->end, end) - HP_MAX(span->begin, begin);
    return overlap > 0 ? span->value * (double)overlap / (double)(span->end - span->begin) : 0;
}

/* An index row tells how long the thread waited, but not when. Threads wait inside calls, so that
 * time is shared out over the calls already rendered, and never drawn over compute. `first_call`
 * is the first of their spans that may reach this chunk or a later one. */
static void estimate_waits(struct hp_tile_builder *builder, const struct hp_chunk_row *chunk,
                           size_t *first_call)
{
    const struct hp_span *calls = builder->layers[HP_LAYER_SPANS].spans.items;
    size_t count = builder->layers[HP_LAYER_SPANS].spans.count;
    int64_t begin = HP_MAX(chunk->begin_ns, builder->from),
            end = HP_MIN(chunk->end_ns, builder->to);
    while (*first_call < count && calls[*first_call].end <= begin)
        ++*first_call;
    size_t end_call = *first_call;
    double in_calls = 0;
    for (; end_call < count && calls[end_call].begin < end; end_call++)
        in_calls += covered_between(&calls[end_call], begin, end);
    double waited =
        (double)chunk->sum_ns * (double)(end - begin) / (double)(chunk->end_ns - chunk->begin_ns);
    for (size_t i = *first_call; i < end_call; i++) {
        double covered = covered_between(&calls[i], begin, end);
        if (covered > 0)
            hp_aggregator_add_summary(&builder->layers[HP_LAYER_WAITS],
                                      HP_MAX(calls[i].begin, begin), HP_MIN(calls[i].end, end),
                                      HP_NONE, covered * fmin(waited / in_calls, 1));
    }
    builder->estimates_waits = true;
}

static void render_table(struct hp_tile_builder *builder, enum hp_indexed_table_id table,
                         uint32_t thread, enum hp_layer layer)
{
    struct hp_timeline *timeline = builder->timeline;
    struct hp_row_range chunks = hp_tile_chunks(builder, table, thread);
    size_t first_call = 0;
    for (uint64_t n = chunks.first; n < chunks.first + chunks.count; n++) {
        const struct hp_chunk_row *chunk = hp_chunk_at(timeline->trace, table, n);
        int64_t width = chunk->end_ns - chunk->begin_ns;
        if (!chunk->sum_ns || width <= 0)
            continue;
        if (width < builder->min_decoded_chunk_ns[table]) {
            if (table == HP_WAIT_STATES && width / MAX_EVEN_PIXELS > builder->pixel_ns)
                estimate_waits(builder, chunk, &first_call);
            else
                hp_aggregator_add_summary(&builder->layers[layer], chunk->begin_ns, chunk->end_ns,
                                          HP_NONE, (double)chunk->sum_ns);
        } else if (hp_chunk_read(&timeline->reader, table, n, builder->rows) < 0) {
            builder->damaged = true;
        } else if (table == HP_WAIT_STATES) {
            render_wait_rows(builder, chunk->count);
        } else {
            render_path_rows(builder, chunk->count);
        }
    }
}

void hp_render_waits(struct hp_tile_builder *builder, uint32_t thread)
{
    render_table(builder, HP_WAIT_STATES, thread, HP_LAYER_WAITS);
    render_table(builder, HP_CRITICAL_PATH, thread, HP_LAYER_CRITICAL);
}
