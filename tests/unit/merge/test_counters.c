/* Placing counts on nodes: none is lost or made up, and none leaves its class of stretches. */
#include "merge/counters/shares.h"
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

/* Plays one stretch, and returns its counts. */
static double play_stretch(struct hp_shares *shares, uint32_t class, size_t number, bool sampled)
{
    double sum = 0;
    for (uint64_t samples = sampled ? 1 + random_below(3) : 0; samples > 0; samples--) {
        uint32_t node =
            FIRST_NODE + class * NODES_PER_CLASS + (uint32_t)random_below(NODES_PER_CLASS);
        double count = (double)random_below(1000);
        hp_shares_sample(shares, node, (double)random_below(5000000));
        hp_shares_count_at(shares, node, number, count);
        sum += count;
    }
    double count = (double)random_below(1000);
    bool comes_first = random_below(2);
    if (comes_first)
        hp_shares_count_here(shares, number, count);
    hp_shares_end_stretch(shares, class);
    if (!comes_first)
        hp_shares_count_in(shares, class, number, count);
    return sum + count;
}

static void counts_stay_in_their_class(const struct hp_run *run, uint64_t seed)
{
    random_seed(seed);
    struct hp_shares shares = {.run = run};
    size_t number = random_below(HP_MAX_COUNTERS);
    double planted[CLASSES] = {0}, found[CLASSES] = {0};
    for (int thread = 0; thread < 3; thread++) {
        for (uint32_t step = 0; step < 200; step++) {
            uint32_t class = step < CLASSES ? step : (uint32_t)random_below(CLASSES);
            bool sampled = class != NEVER_SAMPLED && (step < CLASSES || random_below(4) == 0);
            planted[class] += play_stretch(&shares, class, number, sampled);
        }
        hp_shares_end_thread(&shares);
    }
    for (size_t i = 0; i < shares.nodes.count; i++) {
        const struct hp_node_counts *node = &shares.nodes.items[i];
        bool is_unsampled = node->node == HP_NODE_UNSAMPLED;
        found[is_unsampled ? NEVER_SAMPLED : (node->node - FIRST_NODE) / NODES_PER_CLASS] +=
            node->all.of[number];
        CHECK(node->rough.of[number] <= node->all.of[number] + 1e-6);
        CHECK(node->all.of[(number + 1) % HP_MAX_COUNTERS] == 0);
    }
    for (size_t class = 0; class < CLASSES; class ++)
        CHECK_EQUAL(llround(found[class]), planted[class]);
    hp_shares_deinit(&shares);
}

/* Two functions in one stretch, `run_length` samples at a time. Returns the second's rough count.
 */
static double rough_count(const struct hp_run *run, uint32_t run_length)
{
    struct hp_shares shares = {.run = run};
    for (uint32_t i = 0; i < 100; i++) {
        uint32_t node = FIRST_NODE + i / run_length % 2;
        hp_shares_sample(&shares, node, 1);
        hp_shares_count_at(&shares, node, 0, 10);
    }
    hp_shares_end_thread(&shares);
    double rough = shares.nodes.items[1].rough.of[0];
    hp_shares_deinit(&shares);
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
