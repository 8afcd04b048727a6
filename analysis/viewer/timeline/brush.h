/* Turns the spans of one layer of a track into about as many strokes as there are pixels. A span
 * that is wide enough to see, or alone in its pixel, stays itself. Others are summed. */
#ifndef HP_ANALYSIS_VIEWER_TIMELINE_BRUSH_H
#define HP_ANALYSIS_VIEWER_TIMELINE_BRUSH_H

#include "merge/run/run.h"

struct hp_stroke {
    int64_t begin, end;
    int64_t launched; /* or HP_UNKNOWN */
    double value;     /* of a sum of spans, the nanoseconds that they cover; or a track's value */
    uint32_t node;    /* of a sum, that of its longest span; may be HP_NONE */
    /* HP_NONE in a sum. Otherwise whatever the painter gave, to find the span again by. */
    uint32_t details;
};

enum hp_blend {
    HP_BLEND_COVER,
    HP_BLEND_PEAK,
    HP_BLEND_MEAN
};

/* Start it with `pixel` and `blend` set; free(strokes.items) releases it. */
struct hp_brush {
    int64_t pixel; /* in nanoseconds; 0 keeps every span */
    enum hp_blend blend;
    HP_ARRAY(struct hp_stroke) strokes;
    bool wet;       /* the last stroke may still grow */
    double longest; /* of its spans */
};

void hp_brush_start(struct hp_brush *brush, const struct hp_stroke *stroke);
void hp_brush_blend_value(struct hp_brush *brush, const struct hp_stroke *stroke);

/* Strokes should come in time order. One that is a span has its length as its value. */
static inline void hp_brush_add(struct hp_brush *brush, const struct hp_stroke *stroke)
{
    if (!brush->wet) {
        hp_brush_start(brush, stroke);
        return;
    }
    struct hp_stroke *last = &brush->strokes.items[brush->strokes.count - 1];
    if (stroke->begin < last->begin || stroke->begin - last->begin >= brush->pixel ||
        stroke->end - stroke->begin >= brush->pixel) {
        hp_brush_start(brush, stroke);
        return;
    }
    if (brush->blend != HP_BLEND_COVER) {
        hp_brush_blend_value(brush, stroke);
    } else {
        last->value += stroke->value;
        if (stroke->value > brush->longest) {
            brush->longest = stroke->value;
            last->node = stroke->node;
        }
    }
    last->end = HP_MAX(last->end, stroke->end);
    last->details = HP_NONE;
    last->launched = HP_UNKNOWN;
}

static inline void hp_brush_span(struct hp_brush *brush, int64_t begin, int64_t end, uint32_t node,
                                 uint32_t details)
{
    hp_brush_add(brush,
                 &(struct hp_stroke){begin, end, HP_UNKNOWN, (double)(end - begin), node, details});
}

/* Adds spans that were summed before, and cover `share` of the time. */
static inline void hp_brush_sum(struct hp_brush *brush, int64_t begin, int64_t end, uint32_t node,
                                double share)
{
    hp_brush_add(brush, &(struct hp_stroke){begin, end, HP_UNKNOWN, share * (double)(end - begin),
                                            node, HP_NONE});
}

/* Empties it for another track. */
void hp_brush_clean(struct hp_brush *brush, enum hp_blend blend);

#endif
