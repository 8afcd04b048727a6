/* A rank's values over time: its memory and counters, and the cores and GPUs that it watched. */
#ifndef HP_ANALYSIS_EXPORT_VALUE_TRACKS_H
#define HP_ANALYSIS_EXPORT_VALUE_TRACKS_H

#include "analysis/export/export.h"

enum hp_track_owner {
    HP_TRACK_OF_RANK,
    HP_TRACK_OF_CORE,
    HP_TRACK_OF_GPU,          /* a physical one, as the reports number it */
    HP_TRACK_OF_UNUSED_DEVICE /* one that the rank gave no work, by the rank's own number */
};

struct hp_track_point {
    const char *name, *unit; /* valid during the visit */
    int64_t ns, end_ns;      /* in which the value holds, cut to the interval */
    double value;
    enum hp_track_owner owner;
    uint32_t number; /* of the owner, unless that is the rank */
    uint32_t metric; /* of a GPU: its enum hp_gpu_track */
};

typedef void hp_track_visit(void *context, const struct hp_track_point *point);

/* Visits the points in the order of time. */
void hp_value_tracks_visit(struct hp_export *export, const struct hp_rank_row *rank,
                           hp_track_visit *visit, void *context);

/* For a timeline that draws each value until the next and has no way to leave a gap: adds a point
 * of 0 wherever the measuring stops. */
void hp_value_tracks_visit_closed(struct hp_export *export, const struct hp_rank_row *rank,
                                  hp_track_visit *visit, void *context);

#endif
