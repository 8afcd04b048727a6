#include "merge/counters/shares.h"

#include <stdlib.h>

#define LAST_STRETCH UINT64_MAX /* the class of a thread's last */

void hp_shares_deinit(struct hp_shares *shares)
{
    free(shares->nodes.items);
    free(shares->classes.items);
    free(shares->samples.items);
    free(shares->open_samples.items);
    hp_map_deinit(&shares->node_index);
    hp_map_deinit(&shares->class_index);
    hp_map_deinit(&shares->sample_index);
    hp_map_deinit(&shares->open_index);
}

static void add_scaled(struct hp_counts *sums, const struct hp_counts *counts, double factor)
{
    for (size_t i = 0; i < HP_MAX_COUNTERS; i++)
        sums->of[i] += counts->of[i] * factor;
}

static struct hp_node_counts *counts_at(struct hp_shares *shares, uint32_t node)
{
    uint64_t *known = hp_map_at(&shares->node_index, node);
    if (!*known) {
        *HP_PUSH(shares->nodes) = (struct hp_node_counts){.node = node};
        *known = shares->nodes.count;
    }
    return &shares->nodes.items[*known - 1];
}

static struct hp_stretch_class *class_of(struct hp_shares *shares, uint64_t key)
{
    uint64_t *known = hp_map_at(&shares->class_index, key);
    if (!*known) {
        *HP_PUSH(shares->classes) = (struct hp_stretch_class){.last_function = HP_NONE};
        *known = shares->classes.count;
    }
    return &shares->classes.items[*known - 1];
}

static uint32_t function_of(const struct hp_shares *shares, uint32_t node)
{
    return shares->run->nodes.items[node].function;
}

void hp_shares_sample(struct hp_shares *shares, uint32_t node, double weight)
{
    uint64_t *known = hp_map_at(&shares->open_index, node);
    if (!*known) {
        *HP_PUSH(shares->open_samples) = (struct hp_class_sample){.node = node};
        *known = shares->open_samples.count;
    }
    shares->open_samples.items[*known - 1].weight += HP_MAX(weight, 1);
    shares->latest_is_rough = shares->sample_count &&
                              function_of(shares, node) != function_of(shares, shares->latest_node);
    shares->change_count += shares->latest_is_rough;
    if (!shares->sample_count++)
        shares->first_node = node;
    shares->latest_node = node;
}

void hp_shares_count_at(struct hp_shares *shares, uint32_t node, size_t number, double count)
{
    struct hp_node_counts *counts = counts_at(shares, node);
    counts->all.of[number] += count;
    if (!shares->sample_count || node != shares->latest_node)
        return;
    if (shares->sample_count == 1)
        shares->first_counts.of[number] += count;
    else if (shares->latest_is_rough)
        counts->rough.of[number] += count;
}

void hp_shares_count_here(struct hp_shares *shares, size_t number, double count)
{
    shares->unplaced.of[number] += count;
    shares->has_unplaced = true;
}

void hp_shares_count_in(struct hp_shares *shares, uint64_t class_key, size_t number, double count)
{
    class_of(shares, class_key)->unplaced.of[number] += count;
}

static void move_samples(struct hp_shares *shares, struct hp_stretch_class *class)
{
    uint32_t number = (uint32_t)(class - shares->classes.items);
    for (size_t i = 0; i < shares->open_samples.count; i++) {
        const struct hp_class_sample *open = &shares->open_samples.items[i];
        uint64_t *known = hp_map_at(&shares->sample_index, hp_key_of(number, open->node));
        if (!*known) {
            *HP_PUSH(shares->samples) = (struct hp_class_sample){number, open->node, 0};
            *known = shares->samples.count;
        }
        shares->samples.items[*known - 1].weight += open->weight;
        class->weight += open->weight;
        hp_map_remove(&shares->open_index, open->node);
    }
    shares->open_samples.count = 0;
}

void hp_shares_end_stretch(struct hp_shares *shares, uint64_t class_key)
{
    if (!shares->sample_count && !shares->has_unplaced)
        return;
    struct hp_stretch_class *class = class_of(shares, class_key);
    add_scaled(&class->unplaced, &shares->unplaced, 1);
    if (shares->sample_count) {
        bool first_is_rough = function_of(shares, shares->first_node) != class->last_function;
        if (first_is_rough)
            add_scaled(&counts_at(shares, shares->first_node)->rough, &shares->first_counts, 1);
        class->samples += (double)shares->sample_count;
        class->changes += (double)(shares->change_count + first_is_rough);
        class->last_function = function_of(shares, shares->latest_node);
        move_samples(shares, class);
    }
    shares->unplaced = shares->first_counts = (struct hp_counts){0};
    shares->has_unplaced = false;
    shares->sample_count = shares->change_count = 0;
}

void hp_shares_end_thread(struct hp_shares *shares)
{
    hp_shares_end_stretch(shares, LAST_STRETCH);
    for (size_t i = 0; i < shares->samples.count; i++) {
        const struct hp_class_sample *sample = &shares->samples.items[i];
        const struct hp_stretch_class *class = &shares->classes.items[sample->class];
        struct hp_node_counts *counts = counts_at(shares, sample->node);
        double share = sample->weight / class->weight;
        add_scaled(&counts->all, &class->unplaced, share);
        add_scaled(&counts->rough, &class->unplaced, share * class->changes / class->samples);
    }
    for (size_t i = 0; i < shares->classes.count; i++)
        if (shares->classes.items[i].weight == 0)
            add_scaled(&counts_at(shares, HP_NODE_UNSAMPLED)->all,
                       &shares->classes.items[i].unplaced, 1);
    shares->classes.count = shares->samples.count = 0;
    hp_map_deinit(&shares->class_index);
    hp_map_deinit(&shares->sample_index);
}
