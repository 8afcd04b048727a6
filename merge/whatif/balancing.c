#include "merge/whatif/balancing.h"

#include <math.h>
#include <stdlib.h>

/* A rank may get this many times the mean in each of its gaps. One that would need more does not
 * pass the places where the function runs. */
static const double MAX_BALANCE_SCALE = 4;
static const double MAX_OTHER_RANKS_PART = 0.02; /* of work that one rank does alone */

/* The classes of the rank's main thread, if the scenario applies to that; else NULL. */
static struct hp_thread_classes *sharing_thread(const struct hp_time_division *division,
                                                size_t rank, size_t scenario)
{
    const struct hp_rank_row *row = &division->run->ranks.items[rank];
    if (row->main_thread >= row->threads.count ||
        !hp_scenario_applies_to(&division->scenarios[scenario], row))
        return NULL;
    struct hp_thread_classes *classes = &division->threads[row->threads.first + row->main_thread];
    return classes->shared_ns ? classes : NULL;
}

/* The gaps between two calls, on all ranks. */
struct place {
    double count, shared_ns;
};

struct places {
    HP_ARRAY(struct place) all;
    struct hp_map index;
};

static struct place *place_of(struct places *places, const struct hp_time_class *class)
{
    uint64_t *number = hp_map_at(&places->index, hp_key_of(class->key.previous, class->key.next));
    if (!*number) {
        *HP_PUSH(places->all) = (struct place){0};
        *number = places->all.count;
    }
    return &places->all.items[*number - 1];
}

/* Gives the thread `mean_ns` in all: where it ran the function itself, or if it did too little of
 * that, where all ranks did. False if it does not pass the places where that belongs. */
static bool give_mean(const struct hp_time_division *division, struct hp_thread_classes *classes,
                      struct places *places, size_t scenario, double mean_ns)
{
    bool has_own_places = classes->shared_ns[scenario] * MAX_BALANCE_SCALE > mean_ns;
    double natural_ns = 0;
    for (size_t c = 0; c < classes->all.count; c++) {
        const struct hp_time_class *class = &classes->all.items[c];
        if (class->whole == HP_NONE || class->key.is_outside)
            continue;
        struct place place = *place_of(places, class);
        if (has_own_places)
            place = (struct place){
                .count = classes->all.items[class->whole].count,
                .shared_ns =
                    classes->effects.items[class->whole * division->count + scenario].shared_ns};
        double each_ns = place.count > 0 ? place.shared_ns / place.count : 0;
        classes->effects.items[c * division->count + scenario].given_ns = each_ns;
        natural_ns += each_ns * class->count;
    }
    if (natural_ns * MAX_BALANCE_SCALE <= mean_ns)
        return false;
    for (size_t c = 0; c < classes->all.count; c++)
        classes->effects.items[c * division->count + scenario].given_ns *= mean_ns / natural_ns;
    return true;
}

struct work {
    size_t sharers;
    double total_ns, most_ns;
};

static struct work sum_work(const struct hp_time_division *division, size_t scenario)
{
    struct work work = {0};
    for (size_t r = 0; r < division->run->ranks.count; r++) {
        const struct hp_thread_classes *classes = sharing_thread(division, r, scenario);
        if (!classes)
            continue;
        work.total_ns += classes->shared_ns[scenario];
        work.most_ns = fmax(work.most_ns, classes->shared_ns[scenario]);
        work.sharers++;
    }
    return work;
}

bool hp_work_is_shared_in_place(const struct hp_time_division *division, size_t scenario)
{
    bool balances = false;
    for (size_t i = 0; i < division->scenarios[scenario].change_count; i++)
        balances |= division->scenarios[scenario].changes[i].kind == HP_BALANCE;
    struct work work = sum_work(division, scenario);
    /* Whoever shares out one rank's work has all run their parts at once. */
    return balances && (work.most_ns < (1 - MAX_OTHER_RANKS_PART) * work.total_ns ||
                        work.sharers < division->run->ranks.count);
}

struct hp_shared_work hp_share_work(struct hp_time_division *division, size_t scenario)
{
    size_t ranks = division->run->ranks.count;
    struct places places = {0};
    for (size_t r = 0; r < ranks; r++) {
        const struct hp_thread_classes *classes = sharing_thread(division, r, scenario);
        for (size_t c = 0; classes && c < classes->all.count; c++) {
            if (classes->all.items[c].key.bin || classes->all.items[c].key.is_outside)
                continue;
            struct place *place = place_of(&places, &classes->all.items[c]);
            place->count += classes->all.items[c].count;
            place->shared_ns += classes->effects.items[c * division->count + scenario].shared_ns;
        }
    }
    struct work work = sum_work(division, scenario);
    double mean_ns = work.sharers ? work.total_ns / (double)work.sharers : 0;

    bool is_in_place = hp_work_is_shared_in_place(division, scenario);
    for (size_t r = 0; r < ranks && is_in_place; r++) {
        struct hp_thread_classes *classes = sharing_thread(division, r, scenario);
        is_in_place = !classes || give_mean(division, classes, &places, scenario, mean_ns);
    }
    for (size_t r = 0; r < ranks && !is_in_place; r++) {
        struct hp_thread_classes *classes = sharing_thread(division, r, scenario);
        for (size_t c = 0; classes && c < classes->all.count; c++)
            classes->effects.items[c * division->count + scenario].given_ns = 0;
    }
    free(places.all.items);
    hp_map_deinit(&places.index);
    /* The other ranks have no part in the work, so it cannot move to the end of the run. */
    if (is_in_place && work.sharers < ranks)
        return (struct hp_shared_work){.keeps_given = true};
    return (struct hp_shared_work){.at_end_ns = hp_time_round(mean_ns)};
}
