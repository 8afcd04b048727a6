/* Finds the next event of a name, in intervals that grow until one holds it. */
#include "analysis/viewer/timeline/tile.h"
#include "analysis/viewer/timeline/tile_builder.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_INTERVAL_NS = 1000000,
    GROWTH = 4,
    MIN_INTERVALS = 256 /* across the run, which bounds the spans held at once */
};

struct search_state {
    struct hp_timeline *timeline;
    const struct hp_search *search;
    bool *named, *within; /* by node: its own function matches; it or one above it does */
    bool *ranks;          /* those that have such a node */
    bool found;
    struct hp_span span;
    uint32_t track;
    bool is_sample;
};

/* False if no rank has anything of that name. */
static bool mark_nodes(struct search_state *state)
{
    const struct hp_run *run = state->timeline->run;
    bool any = false;
    for (size_t i = 0; i < run->nodes.count; i++) {
        const struct hp_node_row *node = &run->nodes.items[i];
        const char *name = hp_run_text(run, run->functions.items[node->function].name);
        state->named[i] = strcasestr(name, state->search->text) != NULL;
        state->within[i] =
            state->named[i] || (node->parent != HP_NONE && state->within[node->parent]);
    }
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_row_range paths = run->ranks.items[i].paths;
        for (uint64_t path = paths.first; path < paths.first + paths.count; path++)
            state->ranks[i] |= state->within[run->paths.items[path].node];
        any |= state->ranks[i];
    }
    return any;
}

/* Whether an event comes after another, in the direction of the search. */
static bool follows(const struct search_state *state, int64_t time, uint32_t track,
                    int64_t other_time, uint32_t other_track)
{
    int order = time != other_time ? HP_COMPARE(time, other_time) : HP_COMPARE(track, other_track);
    return state->search->backward ? order < 0 : order > 0;
}

static void search_layer(struct search_state *state, const struct hp_tile_builder *builder,
                         uint32_t track, enum hp_layer layer)
{
    const struct hp_pixel_aggregator *aggregator = &builder->layers[layer];
    const bool *wanted = layer == HP_LAYER_SAMPLES ? state->within : state->named;
    for (size_t i = 0; i < aggregator->spans.count; i++) {
        const struct hp_span *span = &aggregator->spans.items[i];
        if (span->node == HP_NONE || !wanted[span->node] || span->begin < builder->from ||
            !follows(state, span->begin, track, state->search->time, state->search->track) ||
            (state->found && follows(state, span->begin, track, state->span.begin, state->track)))
            continue;
        state->found = true;
        state->span = *span;
        state->track = track;
        state->is_sample = layer == HP_LAYER_SAMPLES;
    }
}

static void search_interval(struct search_state *state, int64_t from, int64_t to)
{
    struct hp_timeline *timeline = state->timeline;
    struct hp_tile_builder *builder = hp_tile_builder_create(timeline, from, to, 0);
    for (uint32_t track = 0; track < hp_timeline_track_count(timeline); track++) {
        uint32_t rank = hp_timeline_rank_of(timeline, track);
        if (rank == HP_NONE || !state->ranks[rank])
            continue;
        hp_render_track(builder, track);
        search_layer(state, builder, track, HP_LAYER_SPANS);
        search_layer(state, builder, track, HP_LAYER_SAMPLES);
    }
    hp_tile_builder_destroy(builder);
}

static void search_run(struct search_state *state)
{
    int64_t end = state->timeline->end, length = FIRST_INTERVAL_NS;
    for (size_t i = 0; i < state->timeline->index.tracks.count; i++)
        end = HP_MAX(end, state->timeline->index.tracks.items[i].end);
    int64_t longest = HP_MAX(end / MIN_INTERVALS, FIRST_INTERVAL_NS);
    for (int64_t at = HP_MIN(HP_MAX(state->search->time, 0), end);
         !state->found && at >= 0 && at <= end; length = HP_MIN(length * GROWTH, longest)) {
        int64_t until = state->search->backward ? at - length : at + length;
        search_interval(state, HP_MIN(at, until), HP_MAX(at, until));
        at = until;
    }
}

void hp_search_write(struct hp_timeline *timeline, const struct hp_search *search,
                     struct hp_json *json)
{
    struct search_state state = {.timeline = timeline,
                                 .search = search,
                                 .named = hp_alloc(timeline->run->nodes.count, sizeof(bool)),
                                 .within = hp_alloc(timeline->run->nodes.count, sizeof(bool)),
                                 .ranks = hp_alloc(timeline->run->ranks.count, sizeof(bool))};
    if (mark_nodes(&state))
        search_run(&state);
    if (state.found) {
        hp_json_object(json, NULL);
        hp_json_index(json, "track", state.track);
        hp_json_text(json, "layer", state.is_sample ? "samples" : "spans");
        hp_json_integer(json, "begin", state.span.begin);
        hp_json_integer(json, "end", state.span.end);
        hp_json_end_object(json);
    } else {
        hp_json_text(json, NULL, NULL);
    }
    free(state.named);
    free(state.within);
    free(state.ranks);
}
