#include "merge/steps/empty_turns.h"

enum {
    MIN_WORKING_TURNS = 4,
    /* Turns that pack a message have some work. They are told from quick steps between a few slow
     * ones by coming in many short series. */
    MIN_PACKING_SERIES = 8,
    MAX_PACKING_TURNS = 32,
};

static const double MIN_WORK_SHARE = 0.85; /* in the working turns */
static const double MIN_WORKING_NS = 20e3; /* less may be a sample or an interrupt */
static const double MAX_EMPTY_NS = 20e3, MAX_PACKING_NS = 250e3; /* mean work of the other turns */

/* Whether the octaves from `first` on hold a loop's steps, and the others its inner turns. */
static bool are_steps(const struct hp_flow_graph *graph, const struct hp_flow_site *header,
                      uint64_t turns, size_t first, uint64_t *count)
{
    const struct hp_turn_octave *octaves = header->turns;
    struct hp_turn_octave below = {0}, above = {0};
    for (size_t i = 0; i < HP_TURN_OCTAVES; i++) {
        struct hp_turn_octave *sum = i < first ? &below : &above;
        sum->count += octaves[i].count;
        sum->work_ticks += octaves[i].work_ticks;
        sum->count_by_length += octaves[i].count_by_length;
    }
    *count = above.count;
    if (above.count < MIN_WORKING_TURNS || 3 * above.count > 2 * turns)
        return false;
    /* Hardly any turn may be near the limit. */
    if (16 * (octaves[first - 1].count + octaves[first].count) > above.count)
        return false;
    /* Ranks that work in turn have empty turns too, but wait in all of them. */
    if (8 * above.count_by_length > 7 * header->count)
        return false;
    /* The octaves leave out the shortest turns, whose gaps are mostly the recording's own. */
    double work = (double)above.work_ticks;
    if (work < MIN_WORK_SHARE * (work + (double)below.work_ticks) ||
        work < (double)(header->last - header->first) / 20)
        return false;
    double mean_ns = (double)below.work_ticks / (double)(turns - above.count) / graph->ticks_per_ns;
    return mean_ns <= MAX_EMPTY_NS ||
           (mean_ns <= MAX_PACKING_NS && above.count >= MIN_PACKING_SERIES &&
            turns <= MAX_PACKING_TURNS * (above.count + 1));
}

struct hp_working_turns hp_working_turns_find(const struct hp_flow_graph *graph, uint32_t header,
                                              uint64_t turns)
{
    const struct hp_flow_site *site = &graph->sites.items[header];
    if (!site->turns || site->kind != HP_EVENT_CALL)
        return (struct hp_working_turns){0};
    for (uint32_t octave = HP_TURN_OCTAVES - 1; octave > 0; octave--) {
        struct hp_working_turns found = {.min_work_bits = HP_MIN_TURN_BITS + octave};
        if ((double)(UINT64_C(1) << found.min_work_bits) < MIN_WORKING_NS * graph->ticks_per_ns)
            break;
        if (are_steps(graph, site, turns, octave, &found.count))
            return found;
    }
    return (struct hp_working_turns){0};
}
