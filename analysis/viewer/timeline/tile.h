/* What the page needs to draw the timeline, as JSON. page/types.js describes it. */
#ifndef HP_ANALYSIS_VIEWER_TIMELINE_TILE_H
#define HP_ANALYSIS_VIEWER_TIMELINE_TILE_H

#include "analysis/table/json_emitter.h"
#include "analysis/viewer/timeline/scene.h"

struct hp_tile_request {
    int64_t from, to;
    int64_t pixel;          /* in nanoseconds; 0 asks for every event */
    const uint32_t *tracks; /* valid ones */
    size_t track_count;
    uint64_t effort;      /* about how many events may be read */
    int64_t coarsest_bin; /* outlines as coarse as this are not used, whatever the effort */
    size_t most_messages; /* if more begin or end on these tracks, none is given */
};

/* Writes the strokes of some tracks, with the names and messages that go with them. */
void hp_tile_write(struct hp_scene *scene, const struct hp_tile_request *request,
                   struct hp_json *json, const char *key);

/* Writes the members that describe the run, its hosts and ranks, and these tracks. */
void hp_layout_write(const struct hp_scene *scene, const uint32_t *tracks, size_t count,
                     struct hp_json *json);

/* Whether the track has a row of its own on the timeline. */
bool hp_layout_shows(const struct hp_scene *scene, uint32_t track);

struct hp_search {
    const char *text; /* part of a name, in any case */
    /* The match comes after this one, or before it, in the order of beginnings and then tracks. */
    int64_t time;
    uint32_t track;
    bool backward;
};

/* Writes the next event of that name, or null. It may have to read the whole run. */
void hp_search_write(struct hp_scene *scene, const struct hp_search *search, struct hp_json *json);

#endif
