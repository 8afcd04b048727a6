/* The tree of callers, and times by a function's lines, against sums over random stacks. */
#include "analysis/profile/caller_tree.h"
#include "analysis/profile/listing.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/sketch.h"

#include <stdlib.h>
#include <string.h>

enum {
    SEEDS = 200,
    STACKS = 30,
    DEEPEST = 7,
    FUNCTIONS = 4,
    LINES = 3
};

/* Outermost first. A function is a letter. */
static struct stack {
    char names[DEEPEST + 1];
    uint32_t lines[DEEPEST];
    int64_t ns;
} stacks[STACKS];

static const struct hp_call_tree *sketch_stacks(uint64_t seed)
{
    random_seed(seed);
    sketch_begin(2);
    for (struct stack *stack = stacks; stack < stacks + STACKS; stack++) {
        *stack = (struct stack){.ns = (int64_t)(1 + random_below(20)) * MS};
        uint32_t node = HP_NONE;
        for (size_t i = 0, depth = 1 + random_below(DEEPEST); i < depth; i++) {
            stack->names[i] = (char)('a' + random_below(FUNCTIONS));
            stack->lines[i] = (uint32_t)(1 + random_below(LINES));
            node =
                sketch_child(node, hp_format_short("%c@%u", stack->names[i], stack->lines[i]).text);
        }
        sketch_spend_at(random_below(2), node, stack->ns);
    }
    return sketch_context()->tree;
}

/* The time of the stacks that lead outwards through `chain`: from their leaves, or else from where
 * they first enter its function. */
static int64_t time_of(const char *chain, bool from_leaf)
{
    int64_t ns = 0;
    for (const struct stack *stack = stacks; stack < stacks + STACKS; stack++) {
        const char *start = from_leaf ? strchr(stack->names, 0) - 1 : strchr(stack->names, *chain);
        char outwards[DEEPEST + 1] = "";
        for (size_t left = start ? (size_t)(start - stack->names) + 1 : 0, used = 0; left--;)
            if (!used || outwards[used - 1] != stack->names[left])
                outwards[used++] = stack->names[left];
        ns += strncmp(outwards, chain, strlen(chain)) == 0 ? stack->ns : 0;
    }
    return ns;
}

/* Returns the sum of all chains that can be reached, of which there must be `count`. */
static int64_t check_chains(const struct hp_caller_tree *callers, const struct hp_call_tree *tree,
                            bool from_leaf, size_t count)
{
    char names[DEEPEST + 1];
    int64_t sum = 0;
    for (uint32_t c = callers->first_root; c != HP_NONE; c = hp_caller_tree_next(callers, c)) {
        const struct hp_caller_chain *chain = &callers->chains.items[c];
        names[chain->depth] = *hp_call_tree_name(tree, chain->function);
        names[chain->depth + 1] = 0;
        CHECK_EQUAL(chain->ns, time_of(names, from_leaf));
        sum += chain->ns;
        count--;
    }
    CHECK_EQUAL(count, 0);
    return sum;
}

static void check_callers(const struct hp_call_tree *tree, uint32_t function)
{
    struct hp_caller_tree all, some;
    bool from_leaf = function == HP_NONE;
    hp_caller_tree_init(&all, tree, function, SIZE_MAX);
    check_chains(&all, tree, from_leaf, all.chains.count);
    CHECK_EQUAL(all.total_ns, from_leaf ? tree->total_ns : tree->functions[function].total_ns);

    size_t most = 1 + random_below(all.chains.count);
    int64_t longest_ns = 0;
    for (size_t i = 0; i < most; i++)
        longest_ns += all.by_time.items[i].weight;
    hp_caller_tree_init(&some, tree, function, most);
    CHECK_EQUAL(check_chains(&some, tree, from_leaf, most), longest_ns);
    CHECK_EQUAL(some.is_pruned, most < all.chains.count);
    hp_caller_tree_deinit(&all);
    hp_caller_tree_deinit(&some);
}

static void check_lines(const struct hp_call_tree *tree, uint32_t function)
{
    struct hp_line_times times = hp_line_times_of(tree, function);
    int64_t self_ns = 0;
    for (const struct hp_line_time *time = times.items; time < times.items + times.count; time++) {
        int64_t total_ns = 0;
        for (const struct stack *stack = stacks; stack < stacks + STACKS; stack++) {
            bool passes = false;
            for (size_t i = 0; stack->names[i]; i++)
                passes |= stack->names[i] == *hp_call_tree_name(tree, function) &&
                          stack->lines[i] == time->line;
            total_ns += passes ? stack->ns : 0;
        }
        CHECK_EQUAL(time->total_ns, total_ns);
        self_ns += time->self_ns;
    }
    CHECK_EQUAL(self_ns, tree->functions[function].self_ns);
    free(times.items);
}

int main(void)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        const struct hp_call_tree *tree = sketch_stacks(seed);
        check_callers(tree, HP_NONE);
        for (uint32_t f = 0; f < tree->query->run.functions.count; f++) {
            if (tree->functions[f].ran) {
                check_callers(tree, f);
                check_lines(tree, f);
            }
        }
    }
    return 0;
}
