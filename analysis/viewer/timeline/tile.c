#include "analysis/viewer/timeline/tile.h"

#include "analysis/profile/call_tree.h"
#include "analysis/text/format.h"
#include "analysis/viewer/timeline/tile_builder.h"
#include "runtime/base/sort.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Messages to threads outside the tile get this part of its effort, on top of it. */
    OUTGOING_EFFORT_DIVISOR = 2
};

static const char *const layer_names[HP_LAYERS] = {
    [HP_LAYER_SPANS] = "spans",    [HP_LAYER_SAMPLES] = "samples",
    [HP_LAYER_OFF_CPU] = "offCpu", [HP_LAYER_UNRECORDED] = "unrecorded",
    [HP_LAYER_WAITS] = "waits",    [HP_LAYER_CRITICAL] = "critical",
};

struct tile {
    struct hp_timeline *timeline;
    const struct hp_tile_request *request;
    struct hp_tile_builder *builder;
    struct hp_json *json;
    bool *used_nodes; /* by node: whether some span names it */
};

/* In place of details, an aggregate has minus the percentage of it that its events cover. */
static int64_t details_of(const struct hp_span *span)
{
    if (span->details != HP_NONE)
        return span->details;
    double share = span->value / (double)HP_MAX(span->end - span->begin, 1);
    return -(int64_t)fmax(1, round(100 * fmin(share, 1)));
}

static void write_launch_delays(struct hp_json *json, const struct hp_pixel_aggregator *aggregator)
{
    hp_json_array(json, "delays");
    for (size_t i = 0; i < aggregator->spans.count; i++) {
        const struct hp_span *span = &aggregator->spans.items[i];
        bool known = span->launched != HP_UNKNOWN && span->launched <= span->begin;
        hp_json_integer(json, NULL, known ? span->begin - span->launched : -1);
    }
    hp_json_end_array(json);
}

static void write_layer(struct tile *tile, const char *name,
                        const struct hp_pixel_aggregator *aggregator)
{
    struct hp_json *json = tile->json;
    int64_t time = 0;
    hp_json_array(json, name);
    for (size_t i = 0; i < aggregator->spans.count; i++) {
        const struct hp_span *span = &aggregator->spans.items[i];
        hp_json_integer(json, NULL, span->begin - time);
        hp_json_integer(json, NULL, span->end - span->begin);
        time = span->end;
        if (aggregator->aggregation != HP_AGGREGATE_SUM) {
            hp_json_index(json, NULL, HP_NONE);
            hp_json_real(json, NULL, span->value);
            continue;
        }
        hp_json_index(json, NULL, span->node);
        hp_json_integer(json, NULL, details_of(span));
        if (span->node != HP_NONE)
            tile->used_nodes[span->node] = true;
    }
    hp_json_end_array(json);
}

static void write_track(struct tile *tile, uint32_t track)
{
    struct hp_tile_builder *builder = tile->builder;
    const struct hp_track *indexed = hp_timeline_indexed_track(tile->timeline, track);
    hp_render_track(builder, track);
    if (!indexed && hp_timeline_shows(tile->timeline, track))
        hp_render_waits(builder, track);
    hp_json_object(tile->json, hp_format_short("%u", track).text);
    for (size_t layer = 0; layer < HP_LAYERS; layer++)
        if (builder->layers[layer].spans.count)
            write_layer(tile, layer_names[layer], &builder->layers[layer]);
    if (indexed && indexed->key.kind == HP_TRACK_STREAM)
        write_launch_delays(tile->json, &builder->layers[HP_LAYER_SPANS]);
    hp_json_end_object(tile->json);
}

static void write_functions(const struct hp_run *run, const bool *used, struct hp_json *json)
{
    hp_json_array(json, "functions");
    for (uint32_t i = 0; i < run->functions.count; i++) {
        const struct hp_function_row *function = &run->functions.items[i];
        if (!used[i])
            continue;
        hp_json_array(json, NULL);
        hp_json_index(json, NULL, i);
        hp_json_text(json, NULL, hp_run_text(run, function->name));
        hp_json_text(json, NULL, hp_frame_kind_name(function->kind));
        hp_json_text(json, NULL, hp_run_text(run, function->module));
        hp_json_end_array(json);
    }
    hp_json_end_array(json);
}

/* Writes the nodes that the spans name, with their callers and their functions. */
static void write_frames(struct tile *tile)
{
    const struct hp_run *run = tile->timeline->run;
    struct hp_json *json = tile->json;
    bool *used_functions = hp_alloc(run->functions.count, sizeof *used_functions);
    for (size_t i = run->nodes.count; i-- > 0;)
        if (tile->used_nodes[i] && run->nodes.items[i].parent != HP_NONE)
            tile->used_nodes[run->nodes.items[i].parent] = true;
    hp_json_array(json, "frames");
    for (uint32_t i = 0; i < run->nodes.count; i++) {
        const struct hp_node_row *node = &run->nodes.items[i];
        if (!tile->used_nodes[i])
            continue;
        used_functions[node->function] = true;
        hp_json_array(json, NULL);
        hp_json_index(json, NULL, i);
        hp_json_index(json, NULL, node->parent);
        hp_json_index(json, NULL, node->function);
        hp_json_text(json, NULL, hp_base_name(hp_run_text(run, node->file)));
        hp_json_integer(json, NULL, node->line);
        hp_json_end_array(json);
    }
    hp_json_end_array(json);
    write_functions(run, used_functions, json);
    free(used_functions);
}

/* ---- Messages ------------------------------------------------------------------------------- */

struct message {
    int64_t begin, end; /* of the sending call and of the receiving one */
    uint32_t sender, receiver;
    uint64_t bytes;
    int32_t tag;
};

struct message_search {
    struct hp_tile_builder *builder;
    size_t max_count;
    bool *on_tile; /* by thread */
    HP_ARRAY(struct message) found;
};

static const struct hp_chunk_row *message_chunk_in_tile(const struct hp_tile_builder *builder,
                                                        size_t n)
{
    const struct hp_chunk_row *chunk = hp_chunk_at(builder->timeline->trace, HP_MESSAGES, n);
    return hp_tile_overlaps(builder, chunk->begin_ns, chunk->end_ns) ? chunk : NULL;
}

/* Adds those of a chunk's messages that are under way in the tile, and have an end on it. */
static void read_messages(struct message_search *search, size_t n)
{
    struct hp_tile_builder *builder = search->builder;
    const struct hp_chunk_row *chunk = hp_chunk_at(builder->timeline->trace, HP_MESSAGES, n);
    if (hp_chunk_read(&builder->timeline->reader, HP_MESSAGES, n, builder->rows) < 0) {
        builder->damaged = true;
        return;
    }
    const struct hp_message_row *rows = builder->rows;
    for (const struct hp_message_row *row = rows; row < rows + chunk->count; row++) {
        int64_t begin = hp_time_clamp(row->end_ns - row->transit_ns);
        int64_t end = HP_MAX(row->end_ns, begin); /* a reversed message is drawn upright */
        if (hp_tile_overlaps(builder, begin, end) &&
            (search->on_tile[chunk->thread] || search->on_tile[row->sender]))
            *HP_PUSH(search->found) = (struct message){.begin = begin,
                                                       .end = end,
                                                       .sender = row->sender,
                                                       .receiver = chunk->thread,
                                                       .bytes = row->bytes,
                                                       .tag = row->tag};
    }
}

/* Finds the messages that the tile's threads receive. False if there are too many, which the index
 * often shows without reading any. */
static bool find_received(struct message_search *search)
{
    const struct hp_tile_builder *builder = search->builder;
    size_t chunk_count = builder->timeline->run->chunks[HP_MESSAGES].count, certain = 0;
    for (size_t n = 0; n < chunk_count; n++) {
        const struct hp_chunk_row *chunk = message_chunk_in_tile(builder, n);
        if (chunk && search->on_tile[chunk->thread] && chunk->begin_ns >= builder->from &&
            chunk->end_ns <= builder->to)
            certain += chunk->count;
    }
    if (certain > search->max_count)
        return false;
    for (size_t n = 0; n < chunk_count && search->found.count <= search->max_count; n++) {
        const struct hp_chunk_row *chunk = message_chunk_in_tile(builder, n);
        if (chunk && search->on_tile[chunk->thread])
            read_messages(search, n);
    }
    return search->found.count <= search->max_count;
}

/* The first row of the run's pairs whose sender is `rank` or a later one. */
static size_t first_pair_of(const struct hp_run *run, int32_t rank)
{
    return HP_PARTITION_POINT(i, 0, run->pairs.count, run->pairs.items[i].src < rank);
}

/* By row of the run's ranks: whether a rank on the tile ever sent to it. The caller frees it. */
static bool *find_destinations(const struct message_search *search)
{
    const struct hp_run *run = search->builder->timeline->run;
    bool *is_destination = hp_alloc(run->ranks.count, sizeof *is_destination);
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        if (!memchr(search->on_tile + rank->threads.first, true, rank->threads.count))
            continue;
        for (size_t pair = first_pair_of(run, rank->rank);
             pair < run->pairs.count && run->pairs.items[pair].src == rank->rank; pair++) {
            uint32_t destination = hp_run_find_rank(run, run->pairs.items[pair].dst);
            if (destination != HP_NONE)
                is_destination[destination] = true;
        }
    }
    return is_destination;
}

/* Messages are stored by receiver, so those that leave the tile lie in the chunks of other threads.
 * Reads at most `max_rows` of these, and returns whether that was all. */
static bool find_outgoing(struct message_search *search, uint64_t max_rows)
{
    const struct hp_timeline *timeline = search->builder->timeline;
    size_t chunk_count = timeline->run->chunks[HP_MESSAGES].count;
    bool *is_destination = find_destinations(search);
    uint64_t rows = 0;
    for (size_t n = 0; n < chunk_count && search->found.count <= search->max_count; n++) {
        const struct hp_chunk_row *chunk = message_chunk_in_tile(search->builder, n);
        if (!chunk || search->on_tile[chunk->thread] ||
            !hp_timeline_shows(timeline, chunk->thread) ||
            !is_destination[timeline->threads[chunk->thread].rank])
            continue;
        rows += chunk->count;
        if (rows > max_rows)
            break;
        read_messages(search, n);
    }
    free(is_destination);
    return rows <= max_rows;
}

static int by_send_time(const void *left, const void *right)
{
    const struct message *a = left, *b = right;
    if (a->begin != b->begin)
        return HP_COMPARE(a->begin, b->begin);
    return a->end != b->end ? HP_COMPARE(a->end, b->end) : HP_COMPARE(a->receiver, b->receiver);
}

static void write_messages(struct tile *tile)
{
    const struct hp_tile_request *request = tile->request;
    struct hp_json *json = tile->json;
    size_t threads = tile->timeline->run->threads.count;
    struct message_search search = {.builder = tile->builder,
                                    .max_count = request->max_messages,
                                    .on_tile = hp_alloc(threads, sizeof(bool))};
    for (size_t i = 0; i < request->track_count; i++)
        if (request->tracks[i] < threads)
            search.on_tile[request->tracks[i]] = true;
    bool too_many = false, lacks_outgoing = false;
    if (request->max_messages)
        too_many = !find_received(&search);
    if (request->max_messages && !too_many) {
        lacks_outgoing = !find_outgoing(&search, request->effort / OUTGOING_EFFORT_DIVISOR);
        too_many = search.found.count > search.max_count;
    }
    size_t count = too_many ? 0 : search.found.count;
    hp_sort(search.found.items, count, sizeof *search.found.items, by_send_time);
    hp_json_boolean(json, "tooManyMessages", too_many);
    hp_json_boolean(json, "lacksOutgoingMessages", lacks_outgoing);
    hp_json_array(json, "messages");
    int64_t previous_begin = 0;
    for (size_t i = 0; i < count; i++) {
        const struct message *message = &search.found.items[i];
        hp_json_integer(json, NULL, message->begin - previous_begin);
        hp_json_integer(json, NULL, message->end - message->begin);
        hp_json_index(json, NULL, message->sender);
        hp_json_index(json, NULL, message->receiver);
        hp_json_integer(json, NULL, (int64_t)HP_MIN(message->bytes, INT64_MAX));
        hp_json_integer(json, NULL, message->tag);
        previous_begin = message->begin;
    }
    hp_json_end_array(json);
    free(search.found.items);
    free(search.on_tile);
}

/* ---- The tile ------------------------------------------------------------------------------- */

void hp_tile_write(struct hp_timeline *timeline, const struct hp_tile_request *request,
                   struct hp_json *json, const char *key)
{
    struct hp_tile_builder *builder =
        hp_tile_builder_create(timeline, request->from, request->to, request->pixel_ns);
    hp_tile_builder_plan(builder, request->tracks, request->track_count, request->effort,
                         request->max_bin_ns);
    struct tile tile = {.timeline = timeline,
                        .request = request,
                        .builder = builder,
                        .json = json,
                        .used_nodes = hp_alloc(timeline->run->nodes.count, sizeof(bool))};
    hp_json_object(json, key);
    hp_json_integer(json, "from", request->from);
    hp_json_integer(json, "to", request->to);
    hp_json_integer(json, "pixel", request->pixel_ns);
    hp_json_object(json, "tracks");
    for (size_t i = 0; i < request->track_count; i++)
        write_track(&tile, request->tracks[i]);
    hp_json_end_object(json);
    hp_json_array(json, "details");
    for (size_t i = 0; i < builder->details.count; i++)
        hp_json_verbatim(json, NULL, builder->details.items[i]);
    hp_json_end_array(json);
    write_frames(&tile);
    write_messages(&tile);
    hp_json_boolean(json, "estimatesWaits", builder->estimates_waits);
    hp_json_boolean(json, "damaged", builder->damaged);
    hp_json_end_object(json);
    hp_tile_builder_destroy(builder);
    free(tile.used_nodes);
}
