/* Reduces the events of one layer of a track to about as many spans as there are pixels. An event
 * that is a pixel wide, or alone in its pixel, keeps its own span. The others are aggregated. */
#ifndef HP_ANALYSIS_VIEWER_TIMELINE_PIXEL_AGGREGATOR_H
#define HP_ANALYSIS_VIEWER_TIMELINE_PIXEL_AGGREGATOR_H

#include "merge/run/run.h"

#include <math.h>

/* One bar on the timeline: an event, an aggregate of events, or a measured value. */
struct hp_span {
    int64_t begin, end; /* nanoseconds on the run's timeline, like all times in this folder */
    int64_t launched;   /* when GPU work was launched; otherwise HP_UNKNOWN */
    double value;       /* the nanoseconds that its events cover, or the measured value */
    uint32_t node;      /* of an aggregate, that of its longest event; may be HP_NONE */
    uint32_t details;   /* HP_NONE in an aggregate; otherwise the number that the caller gave */
};

/* How the values of aggregated spans are combined. */
enum hp_aggregation {
    HP_AGGREGATE_SUM,
    HP_AGGREGATE_PEAK,
    HP_AGGREGATE_MEAN
};

/* Start it as all zeros with `pixel_ns` set; free(spans.items) releases it. */
struct hp_pixel_aggregator {
    int64_t pixel_ns; /* 0 keeps every event */
    enum hp_aggregation aggregation;
    HP_ARRAY(struct hp_span) spans;
    bool last_is_narrow; /* so more events may be added to the last span */
    double longest;      /* of the events in the last span */
};

/* Empties it for another track. */
static inline void hp_aggregator_reset(struct hp_pixel_aggregator *aggregator,
                                       enum hp_aggregation aggregation)
{
    aggregator->spans.count = 0;
    aggregator->last_is_narrow = false;
    aggregator->aggregation = aggregation;
}

/* Adds `span` to the last one, which must exist. */
static inline void hp_aggregator_extend(struct hp_pixel_aggregator *aggregator,
                                        const struct hp_span *span)
{
    struct hp_span *last = &aggregator->spans.items[aggregator->spans.count - 1];
    if (aggregator->aggregation == HP_AGGREGATE_SUM) {
        last->value += span->value;
        if (span->value > aggregator->longest) {
            aggregator->longest = span->value;
            last->node = span->node;
        }
    } else if (aggregator->aggregation == HP_AGGREGATE_PEAK) {
        last->value = fmax(last->value, span->value);
    } else {
        double before = (double)(last->end - last->begin), more = (double)(span->end - span->begin);
        if (before + more > 0)
            last->value = (last->value * before + span->value * more) / (before + more);
    }
    last->end = HP_MAX(last->end, span->end);
    last->details = HP_NONE;
    last->launched = HP_UNKNOWN;
}

/* Spans should come in time order. */
static inline void hp_aggregator_add(struct hp_pixel_aggregator *aggregator,
                                     const struct hp_span *span)
{
    bool is_narrow = span->end - span->begin < aggregator->pixel_ns;
    if (is_narrow && aggregator->last_is_narrow) {
        int64_t offset = span->begin - aggregator->spans.items[aggregator->spans.count - 1].begin;
        if (offset >= 0 && offset < aggregator->pixel_ns) {
            hp_aggregator_extend(aggregator, span);
            return;
        }
    }
    *HP_PUSH(aggregator->spans) = *span;
    aggregator->last_is_narrow = is_narrow;
    aggregator->longest = span->value;
}

static inline void hp_aggregator_add_event(struct hp_pixel_aggregator *aggregator, int64_t begin,
                                           int64_t end, uint32_t node, uint32_t details)
{
    hp_aggregator_add(aggregator, &(struct hp_span){.begin = begin,
                                                    .end = end,
                                                    .launched = HP_UNKNOWN,
                                                    .value = (double)(end - begin),
                                                    .node = node,
                                                    .details = details});
}

/* Adds what a summary says of several events: their `value` from `begin` to `end`. */
static inline void hp_aggregator_add_summary(struct hp_pixel_aggregator *aggregator, int64_t begin,
                                             int64_t end, uint32_t node, double value)
{
    hp_aggregator_add(aggregator, &(struct hp_span){.begin = begin,
                                                    .end = end,
                                                    .launched = HP_UNKNOWN,
                                                    .value = value,
                                                    .node = node,
                                                    .details = HP_NONE});
}

#endif
