/* What the page needs to draw the timeline, as JSON. page/types.js describes it.
 *
 * A tile is the part of the timeline that is on the screen: some tracks over an interval, reduced
 * to about one span for each pixel. So its size does not depend on the length of the run. */
#ifndef HP_ANALYSIS_VIEWER_TIMELINE_TILE_H
#define HP_ANALYSIS_VIEWER_TIMELINE_TILE_H

#include "analysis/table/json_emitter.h"
#include "analysis/viewer/timeline/timeline.h"

struct hp_tile_request {
    int64_t from, to;
    int64_t pixel_ns;       /* 0 asks for every event */
    const uint32_t *tracks; /* valid ones */
    size_t track_count;
    uint64_t effort;     /* about how many events may be decoded */
    int64_t max_bin_ns;  /* no summary with bins as wide is used, whatever the effort */
    size_t max_messages; /* if more have an end on these tracks, none is given; 0 asks for none */
};

/* Writes the spans of some tracks, with the names and messages that go with them. */
void hp_tile_write(struct hp_timeline *timeline, const struct hp_tile_request *request,
                   struct hp_json *json, const char *key);

/* Writes the members that describe the run, its hosts and ranks, and these tracks. */
void hp_layout_write(const struct hp_timeline *timeline, const uint32_t *tracks, size_t count,
                     struct hp_json *json);

struct hp_search {
    const char *text; /* part of a name, in any case */
    /* The match comes after this one, or before it, in the order of beginnings and then tracks. */
    int64_t time;
    uint32_t track;
    bool backward;
};

/* Writes the next event of that name, or null. It may have to read the whole run. */
void hp_search_write(struct hp_timeline *timeline, const struct hp_search *search,
                     struct hp_json *json);

#endif
