#include "merge/counters/attribution.h"

#include <stdlib.h>

#define LAST_INTERVAL UINT64_MAX /* the class of a thread's last interval */

struct hp_interval_class {
    struct hp_counts unplaced;
    double weight, samples;
    double changes; /* samples in another function than the one before */
    uint32_t last_function;
};

/* The summed weight of a class's samples at one node. */
struct hp_class_sample {
    uint32_t class, node;
    double weight;
};

void hp_counts_by_node_deinit(struct hp_counts_by_node *result)
{
    free(result->nodes.items);
    hp_map_deinit(&result->index);
}

static struct hp_node_counts *counts_at(struct hp_attribution *attribution, uint32_t node)
{
    uint64_t *known = hp_map_at(&attribution->result->index, node);
    if (!*known) {
        *HP_PUSH(attribution->result->nodes) = (struct hp_node_counts){.node = node};
        *known = attribution->result->nodes.count;
    }
    return &attribution->result->nodes.items[*known - 1];
}

static struct hp_interval_class *class_of(struct hp_attribution *attribution, uint64_t key)
{
    uint64_t *known = hp_map_at(&attribution->class_index, key);
    if (!*known) {
        *HP_PUSH(attribution->classes) = (struct hp_interval_class){.last_function = HP_NONE};
        *known = attribution->classes.count;
    }
    return &attribution->classes.items[*known - 1];
}

static uint32_t function_of(const struct hp_attribution *attribution, uint32_t node)
{
    return attribution->run->nodes.items[node].function;
}

void hp_attribution_add_sample(struct hp_attribution *attribution, uint32_t node, double weight)
{
    uint64_t *known = hp_map_at(&attribution->open_index, node);
    if (!*known) {
        *HP_PUSH(attribution->open_samples) = (struct hp_class_sample){.node = node};
        *known = attribution->open_samples.count;
    }
    attribution->open_samples.items[*known - 1].weight += HP_MAX(weight, 1);
    attribution->latest_is_rough =
        attribution->sample_count &&
        function_of(attribution, node) != function_of(attribution, attribution->latest_node);
    attribution->change_count += attribution->latest_is_rough;
    if (!attribution->sample_count++)
        attribution->first_node = node;
    attribution->latest_node = node;
}

void hp_attribution_count_at_node(struct hp_attribution *attribution, uint32_t node, size_t counter,
                                  double count)
{
    struct hp_node_counts *counts = counts_at(attribution, node);
    counts->all.of[counter] += count;
    if (!attribution->sample_count || node != attribution->latest_node)
        return;
    if (attribution->sample_count == 1)
        attribution->first_counts.of[counter] += count;
    else if (attribution->latest_is_rough)
        counts->rough.of[counter] += count;
}

void hp_attribution_count_in_interval(struct hp_attribution *attribution, size_t counter,
                                      double count)
{
    attribution->unplaced.of[counter] += count;
    attribution->has_unplaced = true;
}

void hp_attribution_count_in_class(struct hp_attribution *attribution, uint64_t class_key,
                                   size_t counter, double count)
{
    class_of(attribution, class_key)->unplaced.of[counter] += count;
}

static void move_samples(struct hp_attribution *attribution, struct hp_interval_class *class)
{
    uint32_t number = (uint32_t)(class - attribution->classes.items);
    for (size_t i = 0; i < attribution->open_samples.count; i++) {
        const struct hp_class_sample *open = &attribution->open_samples.items[i];
        uint64_t *known = hp_map_at(&attribution->sample_index, hp_key_of(number, open->node));
        if (!*known) {
            *HP_PUSH(attribution->samples) =
                (struct hp_class_sample){.class = number, .node = open->node};
            *known = attribution->samples.count;
        }
        attribution->samples.items[*known - 1].weight += open->weight;
        class->weight += open->weight;
        hp_map_remove(&attribution->open_index, open->node);
    }
    attribution->open_samples.count = 0;
}

void hp_attribution_end_interval(struct hp_attribution *attribution, uint64_t class_key)
{
    if (!attribution->sample_count && !attribution->has_unplaced)
        return;
    struct hp_interval_class *class = class_of(attribution, class_key);
    hp_counts_add(&class->unplaced, &attribution->unplaced, 1);
    if (attribution->sample_count) {
        bool first_is_rough =
            function_of(attribution, attribution->first_node) != class->last_function;
        if (first_is_rough)
            hp_counts_add(&counts_at(attribution, attribution->first_node)->rough,
                          &attribution->first_counts, 1);
        class->samples += (double)attribution->sample_count;
        class->changes += (double)(attribution->change_count + first_is_rough);
        class->last_function = function_of(attribution, attribution->latest_node);
        move_samples(attribution, class);
    }
    attribution->unplaced = attribution->first_counts = (struct hp_counts){0};
    attribution->has_unplaced = false;
    attribution->sample_count = attribution->change_count = 0;
}

void hp_attribution_finish(struct hp_attribution *attribution)
{
    hp_attribution_end_interval(attribution, LAST_INTERVAL);
    for (size_t i = 0; i < attribution->samples.count; i++) {
        const struct hp_class_sample *sample = &attribution->samples.items[i];
        const struct hp_interval_class *class = &attribution->classes.items[sample->class];
        struct hp_node_counts *counts = counts_at(attribution, sample->node);
        double share = sample->weight / class->weight;
        hp_counts_add(&counts->all, &class->unplaced, share);
        hp_counts_add(&counts->rough, &class->unplaced, share * class->changes / class->samples);
    }
    for (size_t i = 0; i < attribution->classes.count; i++)
        if (attribution->classes.items[i].weight == 0)
            hp_counts_add(&counts_at(attribution, HP_NODE_UNSAMPLED)->all,
                          &attribution->classes.items[i].unplaced, 1);
    free(attribution->classes.items);
    free(attribution->samples.items);
    free(attribution->open_samples.items);
    hp_map_deinit(&attribution->open_index);
    hp_map_deinit(&attribution->class_index);
    hp_map_deinit(&attribution->sample_index);
}
