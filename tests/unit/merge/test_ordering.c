/* What puts a round's work in order, and the tape that keeps it. */
#include "analysis/profile/order.h"
#include "merge/match/pigeonholes.h"
#include "merge/waits/tape.h"
#include "runtime/base/sort.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic.h"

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
        *HP_PUSH(radix.all) = (struct hp_keyed){keys[i], &keys[i]};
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
        struct hp_ranked a = order.items[i - 1], b = order.items[i];
        CHECK(a.weight != b.weight ? a.weight > b.weight
              : a.tie != b.tie     ? a.tie > b.tie
                                   : a.index < b.index);
    }
    free(order.items);
}

struct delivery {
    const uint32_t *last;
    size_t count;
};

static void take(void *context, const void *notice)
{
    struct delivery *delivery = context;
    const uint32_t *place = notice, *last = delivery->last;
    CHECK(!last || *last < *place || (*last == *place && last < place));
    *delivery = (struct delivery){place, delivery->count + 1};
}

static void notices_come_by_place_and_arrival(void)
{
    static uint32_t places[MAX_ITEMS];
    struct hp_pigeonholes holes = {.places = 1 + random_below(100)};
    for (int round = 0; round < 3; round++) {
        size_t count = random_below(MAX_ITEMS);
        for (size_t i = 0; i < count; i++) {
            places[i] = (uint32_t)random_below(holes.places);
            hp_pigeonholes_add(&holes, places[i], &places[i]);
        }
        struct delivery delivery = {0};
        hp_pigeonholes_empty(&holes, take, &delivery);
        CHECK_EQUAL(delivery.count, count);
    }
    hp_pigeonholes_deinit(&holes);
}

/* Its numbers lie on both sides of what each packed form can hold. */
static struct hp_tape_step any_step(int64_t time)
{
    struct hp_tape_step step = {.begin = time + any_number(24),
                                .due = HP_NOT_DUE,
                                .node = (uint32_t)llabs(any_number(22)),
                                .kind = HP_TAPE_CALL};
    step.end = step.begin + llabs(any_number(24));
    if (random_below(2)) {
        step.due = step.begin + any_number(34);
        step.cause = random_below(1 << HP_LANE_BITS);
        step.kind = random_below(HP_TAPE_MEETING + 1);
        step.pattern = random_below(16);
        step.uncertain = random_below(2);
    }
    return step;
}

static void a_tape_gives_back_what_it_got(struct hp_spill_file *spool)
{
    static struct hp_tape_step steps[MAX_ITEMS];
    struct hp_tape_store store = {.spool = spool};
    struct hp_tape tape;
    hp_tape_init(&tape, &store, 1 + random_below(100));
    for (size_t i = 0; i < MAX_ITEMS; i++)
        *hp_tape_append(&tape) = steps[i] = any_step(i ? steps[i - 1].end : 0);
    for (int edit = 0; edit < 100; edit++) {
        size_t i = random_below(MAX_ITEMS);
        *hp_tape_edit(&tape, i) = steps[i] = any_step(steps[i].begin);
    }
    hp_tape_put_away(&tape);
    for (size_t i = 0; i < MAX_ITEMS; i++) {
        const struct hp_tape_step *found = hp_tape_get(&tape, i), *given = &steps[i];
        CHECK(found->begin == given->begin && found->end == given->end);
        CHECK(found->due == given->due && found->node == given->node);
        CHECK(found->cause == given->cause && found->kind == given->kind);
        CHECK(found->pattern == given->pattern && found->uncertain == given->uncertain);
    }
    hp_tape_deinit(&tape);
    free(store.packed.items);
}

int main(void)
{
    struct hp_spill_file spool;
    struct hp_error err;
    CHECK_EQUAL(hp_spill_file_init(&spool, synthetic_folder(), &err), 0);
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        random_seed(seed);
        radix_sort_is_stable(seed % 2 ? 63 : seed);
        order_goes_by_weight_tie_and_index(1 + seed % 2);
        notices_come_by_place_and_arrival();
        a_tape_gives_back_what_it_got(&spool);
    }
    hp_spill_file_deinit(&spool);
    return 0;
}
