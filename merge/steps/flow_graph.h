/* The order in which one thread passes its sites, as a graph with counts on its edges: the part of
 * the program's control-flow graph that calls show. Its size does not depend on the run's length.
 */
#ifndef HP_MERGE_STEPS_FLOW_GRAPH_H
#define HP_MERGE_STEPS_FLOW_GRAPH_H

#include "merge/steps/sites.h"

/* The first two sites. The others follow in the order in which they were first passed. */
enum {
    HP_SITE_START,
    HP_SITE_UNRECORDED, /* a pause, or lost events. No edge leads to it. */
};

/* A series of counts whose differences may all be multiples of some period. */
struct hp_rhythm {
    uint64_t first, last;
    uint64_t period; /* the greatest common divisor of the differences; 0 without any */
    /* How many values came before the first difference that broke a period above 1; or 0. */
    uint64_t even_values;
    uint64_t even_period; /* that period */
};

/* What the calls at a site have done. */
enum hp_site_trait {
    HP_SITE_ACTS = 1, /* more than to read a clock or ask for a rank */
    HP_SITE_HAS_MESSAGES = 2,
    HP_SITE_STARTS_REQUESTS = 4,
    HP_SITE_ENDS_REQUESTS = 8,
    HP_SITE_IS_OUTPUT = 16, /* gathers to one rank, or accesses a file */
};

enum {
    HP_MIN_TURN_BITS = 11, /* a turn of fewer than 2 to this power of ticks is in no octave */
    HP_TURN_OCTAVES = 28,  /* the last has no upper end */
};

/* A histogram of a site's turns, each from one passage to the next. Work is the time between sites,
 * less that in polls and off the CPU. */
struct hp_turn_octave {
    uint64_t count, work_ticks; /* of the turns with so much work */
    uint64_t count_by_length;   /* of those that took so long */
};

struct hp_flow_site {
    uint32_t key, node;
    uint32_t path;        /* the rank's own, of its first event */
    bool has_other_paths; /* there are several calls on its line, or copies of one */
    uint32_t joined_to;   /* the site that has taken over its edges, or 0 */
    uint32_t latest_edge; /* from here, or 0 */
    uint8_t kind;         /* enum hp_event_kind */
    uint8_t traits;       /* enum hp_site_trait */
    uint64_t count;
    uint64_t first, last; /* ticks: the beginning of its first event, and the end of its latest */
    uint64_t work_ticks;  /* the graph's, at the latest passage */
    struct hp_turn_octave *turns; /* HP_TURN_OCTAVES of them, or NULL before it needs any */
};

struct hp_flow_edge {
    uint32_t from, to;
    uint64_t count;
    uint64_t gap_ticks, call_ticks; /* between the two, and in the second */
    uint64_t idle_ticks;            /* the part of the gaps that is not work */
    struct hp_rhythm arrivals;      /* the `count` of `to`, before each passage */
    /* The frames that the two and all samples between them have in common; HP_NONE if unknown. */
    uint32_t frames;
};

struct hp_flow_graph {
    const struct hp_site_index *index;
    HP_ARRAY(struct hp_flow_site) sites;
    HP_ARRAY(struct hp_flow_edge) edges; /* the first is a placeholder, from the start to itself */
    uint32_t current;                    /* the latest site */
    uint64_t calls;
    uint64_t time; /* ticks: the end of the latest site */
    uint64_t work_ticks;

    double ticks_per_ns;
    uint64_t gap_idle_ticks; /* since the latest site */
    uint32_t gap_frames;     /* as an edge's `frames`, of the samples since the latest site */
    struct hp_map site_numbers, edge_numbers;
    HP_ARRAY(uint32_t) signature_sites; /* of the current batch; 0 for none */
};

void hp_flow_graph_init(struct hp_flow_graph *graph, const struct hp_site_index *index,
                        uint64_t begin, double ns_per_tick);
void hp_flow_graph_deinit(struct hp_flow_graph *graph);

/* Takes the batch's events from `first` on, which is 0 for a new batch, up to and including the
 * next sample. Returns that sample, or the batch's count. */
size_t hp_flow_graph_add(struct hp_flow_graph *graph, const struct hp_batch *batch, size_t first);

/* `seen` is how many values came before. */
static inline void hp_rhythm_add(struct hp_rhythm *rhythm, uint64_t seen, uint64_t value)
{
    uint64_t difference = value - rhythm->last;
    rhythm->last = value;
    if (!seen) {
        rhythm->first = value;
    } else if (difference != rhythm->period && rhythm->period != 1) {
        if (rhythm->period && !rhythm->even_values) {
            rhythm->even_values = seen;
            rhythm->even_period = rhythm->period;
        }
        while (difference) {
            uint64_t rest = rhythm->period % difference;
            rhythm->period = difference;
            difference = rest;
        }
    }
}

/* Whether all differences between its `count` values are the same. */
static inline bool hp_rhythm_is_even(const struct hp_rhythm *rhythm, uint64_t count)
{
    return count > 1 && rhythm->period * (count - 1) == rhythm->last - rhythm->first;
}

/* Whether they are the same but for the last, which is smaller. */
static inline bool hp_rhythm_ends_early(const struct hp_rhythm *rhythm, uint64_t count)
{
    return count > 3 && rhythm->even_values == count - 1 &&
           rhythm->last - rhythm->first < rhythm->even_period * (count - 1);
}

#endif
