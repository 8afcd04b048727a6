/* Placing counts on nodes: none is lost or made up, and none leaves its class of intervals. */
#include "merge/counters/attribution.h"
#include "merge/run/tables.h"
#include "tests/unit/support/check.h"

#include <math.h>

enum {
    CLASSES = 6,
    NODES_PER_CLASS = 3,
    FIRST_NODE = HP_NODE_UNSAMPLED + 1,
    NODES = FIRST_NODE + CLASSES * NODES_PER_CLASS,
    NEVER_SAMPLED = 0, /* a class */
};

/* Plays one interval, and returns its counts. */
static double play_interval(struct hp_attribution *attribution, uint32_t class, size_t counter,
                            bool sampled)
{
    double sum = 0;
    for (uint64_t samples = sampled ? 1 + random_below(3) : 0; samples > 0; samples--) {
        uint32_t node =
            FIRST_NODE + class * NODES_PER_CLASS + (uint32_t)random_below(NODES_PER_CLASS);
        double count = (double)random_below(1000);
        hp_attribution_add_sample(attribution, node, (double)random_below(5000000));
        hp_attribution_count_at_node(attribution, node, counter, count);
        sum += count;
    }
    double count = (double)random_below(1000);
    bool comes_first = random_below(2);
    if (comes_first)
        hp_attribution_count_in_interval(attribution, counter, count);
    hp_attribution_end_interval(attribution, class);
    if (!comes_first)
        hp_attribution_count_in_class(attribution, class, counter, count);
    return sum + count;
}

static void counts_stay_in_their_class(const struct hp_run *run, uint64_t seed)
{
    random_seed(seed);
    struct hp_counts_by_node result = {0};
    size_t counter = random_below(HP_MAX_COUNTERS);
    double planted[CLASSES] = {0}, found[CLASSES] = {0};
    for (int thread = 0; thread < 3; thread++) {
        struct hp_attribution attribution = {.run = run, .result = &result};
        for (uint32_t step = 0; step < 200; step++) {
            uint32_t class = step < CLASSES ? step : (uint32_t)random_below(CLASSES);
            bool sampled = class != NEVER_SAMPLED && (step < CLASSES || random_below(4) == 0);
            planted[class] += play_interval(&attribution, class, counter, sampled);
        }
        hp_attribution_finish(&attribution);
    }
    for (size_t i = 0; i < result.nodes.count; i++) {
        const struct hp_node_counts *node = &result.nodes.items[i];
        bool is_unsampled = node->node == HP_NODE_UNSAMPLED;
        found[is_unsampled ? NEVER_SAMPLED : (node->node - FIRST_NODE) / NODES_PER_CLASS] +=
            node->all.of[counter];
        CHECK(node->rough.of[counter] <= node->all.of[counter] + 1e-6);
        CHECK(node->all.of[(counter + 1) % HP_MAX_COUNTERS] == 0);
    }
    for (size_t class = 0; class < CLASSES; class ++)
        CHECK_EQUAL(llround(found[class]), planted[class]);
    hp_counts_by_node_deinit(&result);
}

/* Two functions in one interval, `run_length` samples at a time.
 * Returns the second's rough count. */
static double rough_count(const struct hp_run *run, uint32_t run_length)
{
    struct hp_counts_by_node result = {0};
    struct hp_attribution attribution = {.run = run, .result = &result};
    for (uint32_t i = 0; i < 100; i++) {
        uint32_t node = FIRST_NODE + i / run_length % 2;
        hp_attribution_add_sample(&attribution, node, 1);
        hp_attribution_count_at_node(&attribution, node, 0, 10);
    }
    hp_attribution_finish(&attribution);
    double rough = result.nodes.items[1].rough.of[0];
    hp_counts_by_node_deinit(&result);
    return rough;
}

int main(void)
{
    struct hp_run run = {0};
    for (uint32_t i = 0; i < NODES; i++)
        *HP_PUSH(run.nodes) = (struct hp_node_row){.parent = HP_NONE, .function = i};
    for (uint64_t seed = 0; seed < 50; seed++)
        counts_stay_in_their_class(&run, seed);
    CHECK_EQUAL(rough_count(&run, 50), 10);
    CHECK_EQUAL(rough_count(&run, 1), 500);
    hp_run_deinit(&run);
    return 0;
}
