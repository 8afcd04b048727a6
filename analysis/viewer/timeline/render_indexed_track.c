/* A track of the track index: from a chunk's items where the planner chose to decode it, and from
 * its summary elsewhere. */
#include "analysis/gpu/work.h"
#include "analysis/text/format.h"
#include "analysis/viewer/timeline/tile_builder.h"
#include "merge/trace/regions.h"

static void write_dimensions(struct hp_json *json, const char *key, const uint32_t *sizes)
{
    hp_json_text(json, key, hp_format_short("%u x %u x %u", sizes[0], sizes[1], sizes[2]).text);
}

static void write_gpu_attributes(const struct hp_run *run, const struct hp_gpu_event *item,
                                 struct hp_json *json)
{
    const struct hp_gpu_row *row = &item->row;
    hp_json_integer(json, "stream", row->stream);
    if (row->kind == HP_GPU_KERNEL) {
        write_dimensions(json, "grid", row->grid);
        write_dimensions(json, "block", row->block);
        hp_json_integer(json, "registers", row->registers);
        hp_json_integer(json, "shared_bytes",
                        (int64_t)row->static_shared_bytes + row->dynamic_shared_bytes);
        hp_json_integer(json, "local_bytes", row->local_bytes_per_thread);
    } else {
        hp_json_text(json, "memory", hp_gpu_memory_name(row->flags));
    }
    if (row->graph)
        hp_json_integer(json, "graph", row->graph);
    if (row->flags & HP_GPU_SHIFTED)
        hp_json_boolean(json, "shifted", true);
    if (item->region != HP_NONE) {
        uint32_t function = run->nodes.items[item->region].function;
        hp_json_text(json, "region", hp_run_text(run, run->functions.items[function].name));
    }
}

static uint32_t describe_item(struct hp_tile_builder *builder, const struct hp_track *track,
                              const struct hp_track_item *item)
{
    static const char *const shape_keys[] = {[HP_REGION_MARK] = "mark",
                                             [HP_REGION_NO_BEGINNING] = "no_beginning",
                                             [HP_REGION_NO_END] = "unfinished"};
    const struct hp_timeline *timeline = builder->timeline;
    uint64_t hash = hp_hash_mix(hp_key_of(track->key.kind, item->attributes),
                                hp_hash_bytes(&item->value, sizeof item->value));
    uint32_t known = hp_tile_find_details(builder, hash);
    if (known != HP_NONE)
        return known;
    struct hp_json json;
    hp_tile_begin_details(&json);
    if (!isnan(item->value))
        hp_json_integer(&json, "bytes", hp_time_round(item->value));
    if (track->key.kind == HP_TRACK_STREAM)
        write_gpu_attributes(timeline->run, &timeline->index.gpu_attributes.items[item->attributes],
                             &json);
    else if (item->attributes != HP_REGION_WHOLE)
        hp_json_boolean(&json, shape_keys[item->attributes], true);
    return hp_tile_end_details(builder, hash, &json);
}

static void render_items(struct hp_tile_builder *builder, const struct hp_track *track,
                         const struct hp_track_chunk *chunk)
{
    struct hp_pixel_aggregator *layer = &builder->layers[HP_LAYER_SPANS];
    struct hp_track_item *items = builder->rows;
    if (!hp_track_index_read(&builder->timeline->index, chunk, items)) {
        builder->damaged = true;
        return;
    }
    bool has_values = hp_track_has_values(track->key.kind);
    size_t first = layer->spans.count;
    for (uint32_t i = 0; i < chunk->count; i++) {
        const struct hp_track_item *item = &items[i];
        if (!hp_tile_overlaps(builder, item->begin, item->end))
            continue;
        double value = has_values ? item->value : (double)(item->end - item->begin);
        hp_aggregator_add(layer, &(struct hp_span){.begin = item->begin,
                                                   .end = item->end,
                                                   .launched = item->launched,
                                                   .value = value,
                                                   .node = item->node,
                                                   .details = has_values ? HP_NONE : i});
    }
    /* Only the items that kept a span of their own need a description. */
    for (size_t i = first; i < layer->spans.count; i++) {
        uint32_t *details = &layer->spans.items[i].details;
        if (*details != HP_NONE)
            *details = describe_item(builder, track, &items[*details]);
    }
}

static void render_summary(struct hp_tile_builder *builder, const struct hp_track *track,
                           const struct hp_track_chunk *chunk)
{
    int64_t width = hp_track_bin_ns(chunk);
    double scale = hp_track_has_values(track->key.kind) ? 1 : (double)width;
    for (int64_t i = 0; i < HP_TRACK_CHUNK_BINS; i++) {
        struct hp_track_bin bin = chunk->bins[i];
        int64_t begin = chunk->begin + i * width, end = begin + width;
        if (!isnan(bin.value) && hp_tile_overlaps(builder, begin, end))
            hp_aggregator_add_summary(&builder->layers[HP_LAYER_SPANS], begin, end, bin.node,
                                      scale * bin.value);
    }
}

void hp_render_indexed_track(struct hp_tile_builder *builder, const struct hp_track *track)
{
    if (track->key.kind == HP_TRACK_LEVEL)
        hp_aggregator_reset(&builder->layers[HP_LAYER_SPANS], HP_AGGREGATE_PEAK);
    else if (track->key.kind == HP_TRACK_RATE)
        hp_aggregator_reset(&builder->layers[HP_LAYER_SPANS], HP_AGGREGATE_MEAN);
    for (uint64_t i = track->chunks.first; i < track->chunks.first + track->chunks.count; i++) {
        const struct hp_track_chunk *chunk = &builder->timeline->index.chunks.items[i];
        if (!hp_tile_overlaps(builder, chunk->begin, chunk->end))
            continue;
        if (hp_track_bin_ns(chunk) >= builder->min_decoded_bin_ns)
            render_items(builder, track, chunk);
        else
            render_summary(builder, track, chunk);
    }
}
