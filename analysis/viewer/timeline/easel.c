#include "analysis/viewer/timeline/easel.h"

#include "analysis/viewer/timeline/paint.h"

#include <math.h>
#include <stdlib.h>

enum {
    BLOCK_EFFORT = 2500, /* fetching and inflating a block, in events */
    PIECE_EFFORT = 5,
    STEPS_PER_DOUBLING = 8,
    WIDTH_CLASSES = 64 * STEPS_PER_DOUBLING,
};

struct hp_easel *hp_easel_create(struct hp_scene *scene, int64_t from, int64_t to, int64_t pixel)
{
    struct hp_easel *easel = hp_alloc(1, sizeof *easel);
    easel->scene = scene;
    easel->from = from;
    easel->to = to;
    easel->next_number = UINT64_MAX;
    for (size_t i = 0; i < HP_LAYERS; i++)
        easel->brushes[i].pixel = pixel;
    *HP_PUSH(easel->details) = hp_strdup("{}");
    return easel;
}

void hp_easel_destroy(struct hp_easel *easel)
{
    for (size_t i = 0; i < HP_LAYERS; i++)
        free(easel->brushes[i].strokes.items);
    for (size_t i = 0; i < easel->details.count; i++)
        free(easel->details.items[i]);
    free(easel->details.items);
    hp_map_deinit(&easel->detail_index);
    hp_block_deinit(&easel->block);
    hp_block_deinit(&easel->next_block);
    free(easel);
}

int hp_easel_read_ahead(struct hp_easel *easel, const struct hp_rank_row *rank, uint64_t number)
{
    if (easel->next_number == number)
        return 0;
    int status = hp_block_read(&easel->scene->reader, rank, number, &easel->next_block);
    easel->next_number = status == 0 ? number : UINT64_MAX;
    return status;
}

int hp_easel_read(struct hp_easel *easel, const struct hp_rank_row *rank, uint64_t number)
{
    if (hp_easel_read_ahead(easel, rank, number) < 0)
        return -1;
    struct hp_block spare = easel->block;
    easel->block = easel->next_block;
    easel->next_block = spare;
    easel->next_number = UINT64_MAX;
    return 0;
}

uint32_t hp_easel_find_details(const struct hp_easel *easel, uint64_t hash)
{
    const uint64_t *known = hp_map_find(&easel->detail_index, hash);
    return known ? (uint32_t)*known : HP_NONE;
}

uint32_t hp_easel_add_details(struct hp_easel *easel, uint64_t hash, char *text)
{
    *hp_map_at(&easel->detail_index, hash) = easel->details.count;
    *HP_PUSH(easel->details) = text;
    return (uint32_t)easel->details.count - 1;
}

/* The track of the shelf that fills a layer of `track`, or NULL. */
static const struct hp_track *shelved_layer(const struct hp_scene *scene, uint32_t track,
                                            enum hp_layer layer)
{
    if (layer == HP_LAYER_SPANS)
        return hp_scene_shelved(scene, track);
    if (hp_scene_shelved(scene, track) || (layer != HP_LAYER_WAITS && layer != HP_LAYER_CRITICAL))
        return NULL;
    enum hp_track_kind kind = layer == HP_LAYER_WAITS ? HP_TRACK_WAITS : HP_TRACK_CRITICAL;
    uint32_t found =
        hp_shelf_find(&scene->shelf, hp_track_key_of(kind, scene->threads[track].rank, track));
    return found == HP_NONE ? NULL : &scene->shelf.tracks.items[found];
}

static bool is_shown_thread(const struct hp_scene *scene, uint32_t track)
{
    return !hp_scene_shelved(scene, track) && scene->threads[track].rank != HP_NONE;
}

void hp_easel_paint(struct hp_easel *easel, uint32_t track)
{
    for (enum hp_layer layer = 0; layer < HP_LAYERS; layer++) {
        hp_brush_clean(&easel->brushes[layer], HP_BLEND_COVER);
        const struct hp_track *shelved = shelved_layer(easel->scene, track, layer);
        if (shelved)
            hp_paint_shelved(easel, shelved, &easel->brushes[layer]);
    }
    if (is_shown_thread(easel->scene, track))
        hp_paint_thread(easel, track);
}

static size_t class_of(int64_t width)
{
    return (size_t)(STEPS_PER_DOUBLING * log2((double)HP_MAX(width, 1)));
}

static void weigh_thread(const struct hp_easel *easel, uint32_t thread, uint64_t *efforts)
{
    const struct hp_scene *scene = easel->scene;
    struct hp_row_range blocks = hp_paint_blocks(easel, thread);
    for (uint64_t i = blocks.first; i < blocks.first + blocks.count; i++) {
        const struct hp_block_row *row = &scene->run->blocks.items[scene->block_order[i]];
        efforts[class_of(hp_paint_bin_ns(scene, thread, i))] += BLOCK_EFFORT + row->event_count;
    }
}

static void weigh_shelved(const struct hp_easel *easel, const struct hp_track *track,
                          uint64_t *efforts)
{
    for (uint64_t i = track->chunks.first; i < track->chunks.first + track->chunks.count; i++) {
        const struct hp_shelf_chunk *chunk = &easel->scene->shelf.chunks.items[i];
        if (chunk->end >= easel->from && chunk->begin <= easel->to)
            efforts[class_of(hp_shelf_bin_width(chunk))] += (uint64_t)PIECE_EFFORT * chunk->count;
    }
}

void hp_easel_plan(struct hp_easel *easel, const uint32_t *tracks, size_t count, uint64_t effort)
{
    uint64_t efforts[WIDTH_CLASSES] = {0};
    for (size_t i = 0; i < count; i++) {
        if (is_shown_thread(easel->scene, tracks[i]))
            weigh_thread(easel, tracks[i], efforts);
        for (enum hp_layer layer = 0; layer < HP_LAYERS; layer++) {
            const struct hp_track *shelved = shelved_layer(easel->scene, tracks[i], layer);
            if (shelved)
                weigh_shelved(easel, shelved, efforts);
        }
    }
    /* The coarsest outlines gain most from being read, so they get the effort first. */
    size_t finest = WIDTH_CLASSES;
    for (uint64_t spent = 0; finest > 0 && spent + efforts[finest - 1] <= effort;)
        spent += efforts[--finest];
    /* If all can be read, then even narrow calls that stand alone keep their details. */
    if (finest > 0)
        easel->coarsest_bin = HP_MAX(hp_time_round(ceil(exp2((double)finest / STEPS_PER_DOUBLING))),
                                     2 * easel->brushes->pixel);
}
