#include "analysis/viewer/timeline/tile.h"

#include "analysis/profile/call_tree.h"
#include "analysis/text/format.h"
#include "analysis/viewer/timeline/easel.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_MESSAGE_CHUNKS = 512 /* that one tile looks through */
};

static const char *const layer_names[HP_LAYERS] = {
    [HP_LAYER_SPANS] = "spans",    [HP_LAYER_SAMPLES] = "samples",
    [HP_LAYER_OFF_CPU] = "offCpu", [HP_LAYER_UNRECORDED] = "unrecorded",
    [HP_LAYER_WAITS] = "waits",    [HP_LAYER_CRITICAL] = "critical",
};

struct tile {
    struct hp_scene *scene;
    const struct hp_tile_request *request;
    struct hp_json *json;
    bool *used_nodes;
};

/* A sum has minus the percentage that it covers in place of details. */
static int64_t details_of(const struct hp_stroke *stroke)
{
    if (stroke->details != HP_NONE)
        return stroke->details;
    double share = stroke->value / (double)HP_MAX(stroke->end - stroke->begin, 1);
    return -(int64_t)fmax(1, round(100 * fmin(share, 1)));
}

static void write_launches(struct hp_json *json, const struct hp_brush *brush)
{
    hp_json_array(json, "delays");
    for (size_t i = 0; i < brush->strokes.count; i++) {
        const struct hp_stroke *stroke = &brush->strokes.items[i];
        bool known = stroke->launched != HP_UNKNOWN && stroke->launched <= stroke->begin;
        hp_json_integer(json, NULL, known ? stroke->begin - stroke->launched : -1);
    }
    hp_json_end_array(json);
}

static void write_layer(struct tile *tile, const char *name, const struct hp_brush *brush)
{
    struct hp_json *json = tile->json;
    int64_t time = 0;
    hp_json_array(json, name);
    for (size_t i = 0; i < brush->strokes.count; i++) {
        const struct hp_stroke *stroke = &brush->strokes.items[i];
        hp_json_integer(json, NULL, stroke->begin - time);
        hp_json_integer(json, NULL, stroke->end - stroke->begin);
        time = stroke->end;
        if (brush->blend != HP_BLEND_COVER) {
            hp_json_index(json, NULL, HP_NONE);
            hp_json_real(json, NULL, stroke->value);
            continue;
        }
        hp_json_index(json, NULL, stroke->node);
        hp_json_integer(json, NULL, details_of(stroke));
        if (stroke->node != HP_NONE)
            tile->used_nodes[stroke->node] = true;
    }
    hp_json_end_array(json);
}

static void write_track(struct tile *tile, struct hp_easel *easel, uint32_t track)
{
    hp_easel_paint(easel, track);
    hp_json_object(tile->json, hp_phrase_format("%u", track).text);
    for (size_t layer = 0; layer < HP_LAYERS; layer++)
        if (easel->brushes[layer].strokes.count)
            write_layer(tile, layer_names[layer], &easel->brushes[layer]);
    const struct hp_track *shelved = hp_scene_shelved(tile->scene, track);
    if (shelved && shelved->key.kind == HP_TRACK_STREAM)
        write_launches(tile->json, &easel->brushes[HP_LAYER_SPANS]);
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

static void write_frames(struct tile *tile)
{
    const struct hp_run *run = tile->scene->run;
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

struct messages {
    HP_ARRAY(struct hp_piece) all;
    bool *on_tile; /* by thread */
};

/* False if there are too many to give. */
static bool gather_messages(struct tile *tile, struct hp_easel *easel, struct hp_row_range span,
                            struct messages *found)
{
    struct hp_shelf *shelf = &tile->scene->shelf;
    size_t chunks = 0;
    for (uint64_t i = span.first; i < span.first + span.count; i++) {
        const struct hp_shelf_chunk *chunk = &shelf->chunks.items[i];
        if (chunk->end < easel->from || chunk->begin > easel->to)
            continue;
        if (++chunks > MAX_MESSAGE_CHUNKS || !hp_shelf_read(shelf, chunk, easel->pieces))
            return false;
        for (const struct hp_piece *it = easel->pieces; it < easel->pieces + chunk->count; it++)
            if (it->end >= easel->from && it->begin <= easel->to &&
                (found->on_tile[it->from] || found->on_tile[it->to]))
                *HP_PUSH(found->all) = *it;
        if (found->all.count > tile->request->most_messages)
            return false;
    }
    return true;
}

static void write_messages(struct tile *tile, struct hp_easel *easel)
{
    const struct hp_shelf *shelf = &tile->scene->shelf;
    struct hp_json *json = tile->json;
    size_t threads = tile->scene->run->threads.count;
    struct messages found = {.on_tile = hp_alloc(threads, sizeof(bool))};
    for (size_t i = 0; i < tile->request->track_count; i++)
        if (tile->request->tracks[i] < threads)
            found.on_tile[tile->request->tracks[i]] = true;
    uint32_t track = hp_shelf_find(shelf, hp_track_key_of(HP_TRACK_MESSAGES, HP_NONE, HP_NONE));
    bool all =
        track == HP_NONE || gather_messages(tile, easel, shelf->tracks.items[track].chunks, &found);
    hp_json_boolean(json, "tooManyMessages", !all);
    hp_json_array(json, "messages");
    int64_t time = 0;
    for (size_t i = 0; all && i < found.all.count; i++) {
        const struct hp_piece *message = &found.all.items[i];
        hp_json_integer(json, NULL, message->begin - time);
        hp_json_integer(json, NULL, message->end - message->begin);
        hp_json_index(json, NULL, message->from);
        hp_json_index(json, NULL, message->to);
        hp_json_integer(json, NULL, hp_time_round(message->value));
        hp_json_integer(json, NULL, message->tag);
        time = message->begin;
    }
    hp_json_end_array(json);
    free(found.all.items);
    free(found.on_tile);
}

void hp_tile_write(struct hp_scene *scene, const struct hp_tile_request *request,
                   struct hp_json *json, const char *key)
{
    struct tile tile = {scene, request, json, hp_alloc(scene->run->nodes.count, sizeof(bool))};
    struct hp_easel *easel = hp_easel_create(scene, request->from, request->to, request->pixel);
    hp_easel_plan(easel, request->tracks, request->track_count, request->effort);
    easel->coarsest_bin = HP_MIN(easel->coarsest_bin, request->coarsest_bin);
    hp_json_object(json, key);
    hp_json_integer(json, "from", request->from);
    hp_json_integer(json, "to", request->to);
    hp_json_integer(json, "pixel", request->pixel);
    hp_json_object(json, "tracks");
    for (size_t i = 0; i < request->track_count; i++)
        write_track(&tile, easel, request->tracks[i]);
    hp_json_end_object(json);
    hp_json_array(json, "details");
    for (size_t i = 0; i < easel->details.count; i++)
        hp_json_verbatim(json, NULL, easel->details.items[i]);
    hp_json_end_array(json);
    write_frames(&tile);
    write_messages(&tile, easel);
    hp_json_boolean(json, "damaged", easel->damaged);
    hp_json_end_object(json);
    hp_easel_destroy(easel);
    free(tile.used_nodes);
}
