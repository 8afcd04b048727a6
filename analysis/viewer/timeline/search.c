/* Finds the next event of a name, in spans of time that grow until one holds it. */
#include "analysis/viewer/timeline/easel.h"
#include "analysis/viewer/timeline/tile.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_SPAN_NS = 1000000,
    GROWTH = 4,
    MIN_SPANS = 256 /* across the run, which bounds the strokes held at once */
};

struct hunt {
    struct hp_scene *scene;
    const struct hp_search *search;
    bool *named, *within; /* by node: its own function matches; it or one above it does */
    bool *ranks;          /* those that have such a node */
    bool found;
    struct hp_stroke stroke;
    uint32_t track;
    bool is_sample;
};

/* False if no rank has anything of that name. */
static bool mark_nodes(struct hunt *hunt)
{
    const struct hp_run *run = hunt->scene->run;
    bool any = false;
    for (size_t i = 0; i < run->nodes.count; i++) {
        const struct hp_node_row *node = &run->nodes.items[i];
        const char *name = hp_run_text(run, run->functions.items[node->function].name);
        hunt->named[i] = strcasestr(name, hunt->search->text) != NULL;
        hunt->within[i] = hunt->named[i] || (node->parent != HP_NONE && hunt->within[node->parent]);
    }
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_row_range paths = run->ranks.items[i].paths;
        for (uint64_t path = paths.first; path < paths.first + paths.count; path++)
            hunt->ranks[i] |= hunt->within[run->paths.items[path].node];
        any |= hunt->ranks[i];
    }
    return any;
}

/* Whether an event comes after another, in the direction of the search. */
static bool follows(const struct hunt *hunt, int64_t time, uint32_t track, int64_t other_time,
                    uint32_t other_track)
{
    int order = time != other_time ? HP_COMPARE(time, other_time) : HP_COMPARE(track, other_track);
    return hunt->search->backward ? order < 0 : order > 0;
}

static void look_through(struct hunt *hunt, const struct hp_easel *easel, uint32_t track,
                         enum hp_layer layer)
{
    const struct hp_brush *brush = &easel->brushes[layer];
    const bool *wanted = layer == HP_LAYER_SAMPLES ? hunt->within : hunt->named;
    for (size_t i = 0; i < brush->strokes.count; i++) {
        const struct hp_stroke *stroke = &brush->strokes.items[i];
        if (stroke->node == HP_NONE || !wanted[stroke->node] || stroke->begin < easel->from ||
            !follows(hunt, stroke->begin, track, hunt->search->time, hunt->search->track) ||
            (hunt->found && follows(hunt, stroke->begin, track, hunt->stroke.begin, hunt->track)))
            continue;
        hunt->found = true;
        hunt->stroke = *stroke;
        hunt->track = track;
        hunt->is_sample = layer == HP_LAYER_SAMPLES;
    }
}

static void look_between(struct hunt *hunt, int64_t from, int64_t to)
{
    struct hp_scene *scene = hunt->scene;
    struct hp_easel *easel = hp_easel_create(scene, from, to, 0);
    for (uint32_t track = 0; track < hp_scene_track_count(scene); track++) {
        const struct hp_track *shelved = hp_scene_shelved(scene, track);
        if (!hp_layout_shows(scene, track) ||
            !hunt->ranks[shelved ? shelved->key.rank : scene->threads[track].rank])
            continue;
        hp_easel_paint(easel, track);
        look_through(hunt, easel, track, HP_LAYER_SPANS);
        look_through(hunt, easel, track, HP_LAYER_SAMPLES);
    }
    hp_easel_destroy(easel);
}

static void look(struct hunt *hunt)
{
    int64_t end = hunt->scene->end, span = FIRST_SPAN_NS;
    for (size_t i = 0; i < hunt->scene->shelf.tracks.count; i++)
        end = HP_MAX(end, hunt->scene->shelf.tracks.items[i].end);
    int64_t longest = HP_MAX(end / MIN_SPANS, FIRST_SPAN_NS);
    for (int64_t at = HP_MIN(HP_MAX(hunt->search->time, 0), end);
         !hunt->found && at >= 0 && at <= end; span = HP_MIN(span * GROWTH, longest)) {
        int64_t until = hunt->search->backward ? at - span : at + span;
        look_between(hunt, HP_MIN(at, until), HP_MAX(at, until));
        at = until;
    }
}

void hp_search_write(struct hp_scene *scene, const struct hp_search *search, struct hp_json *json)
{
    struct hunt hunt = {.scene = scene,
                        .search = search,
                        .named = hp_alloc(scene->run->nodes.count, sizeof(bool)),
                        .within = hp_alloc(scene->run->nodes.count, sizeof(bool)),
                        .ranks = hp_alloc(scene->run->ranks.count, sizeof(bool))};
    if (mark_nodes(&hunt))
        look(&hunt);
    if (hunt.found) {
        hp_json_object(json, NULL);
        hp_json_index(json, "track", hunt.track);
        hp_json_text(json, "layer", hunt.is_sample ? "samples" : "spans");
        hp_json_integer(json, "begin", hunt.stroke.begin);
        hp_json_integer(json, "end", hunt.stroke.end);
        hp_json_end_object(json);
    } else {
        hp_json_text(json, NULL, NULL);
    }
    free(hunt.named);
    free(hunt.within);
    free(hunt.ranks);
}
