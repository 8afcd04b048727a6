/* The radix sort, and the order of a view's rows. */
#include "analysis/profile/order.h"
#include "runtime/base/sort.h"
#include "tests/unit/support/check.h"

#include <stdlib.h>

enum {
    SEEDS = 40,
    MAX_ITEMS = 2000
};

/* Of any magnitude below 2^bits, and of either sign. */
static int64_t any_number(unsigned bits)
{
    int64_t size = (int64_t)random_below((uint64_t)1 << random_below(bits + 1));
    return random_below(2) ? size : -size - 1;
}

static void radix_sort_is_stable(unsigned bits)
{
    static int64_t keys[MAX_ITEMS];
    struct hp_radix radix = {0};
    size_t count = random_below(MAX_ITEMS);
    for (size_t i = 0; i < count; i++) {
        keys[i] = any_number(bits);
        *HP_PUSH(radix.all) = (struct hp_keyed){.key = keys[i], .item = &keys[i]};
    }
    hp_radix_sort(&radix);
    CHECK_EQUAL(radix.all.count, count);
    for (size_t i = 0; i < count; i++) {
        const struct hp_keyed *at = &radix.all.items[i];
        CHECK_EQUAL(at->key, *(const int64_t *)at->item);
        CHECK(!i || at[-1].key < at->key || (at[-1].key == at->key && at[-1].item < at->item));
    }
    hp_radix_deinit(&radix);
}

static void order_goes_by_weight_tie_and_index(uint64_t ties)
{
    struct hp_order order = {0};
    size_t count = random_below(MAX_ITEMS);
    for (size_t i = 0; i < count; i++)
        hp_order_add(&order, i, any_number(12), (int64_t)random_below(ties));
    hp_order_sort(&order);
    for (size_t i = 1; i < count; i++) {
        struct hp_order_entry a = order.items[i - 1], b = order.items[i];
        CHECK(a.weight != b.weight ? a.weight > b.weight
              : a.tie != b.tie     ? a.tie > b.tie
                                   : a.index < b.index);
    }
    free(order.items);
}

int main(void)
{
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        random_seed(seed);
        radix_sort_is_stable(seed % 2 ? 63 : seed);
        order_goes_by_weight_tie_and_index(1 + seed % 2);
    }
    return 0;
}
