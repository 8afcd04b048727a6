/* Sets of ranks, as people type and read them: "0-31,40". */
#ifndef HP_BASE_RANK_SET_H
#define HP_BASE_RANK_SET_H

#include "runtime/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hp_rank_range {
    int32_t first, last;
};

/* Ranges are ascending and neither touch nor overlap. All zeros is the empty set. */
struct hp_rank_set {
    struct hp_rank_range *ranges;
    size_t count, capacity;
};

void hp_rank_set_add(struct hp_rank_set *set, int32_t first, int32_t last);
bool hp_rank_set_has(const struct hp_rank_set *set, int32_t rank);
size_t hp_rank_set_size(const struct hp_rank_set *set);
void hp_rank_set_deinit(struct hp_rank_set *set);

/* The caller frees the text. Past `max_ranges` (0: no limit) it ends in "and N more". */
char *hp_rank_set_format(const struct hp_rank_set *set, size_t max_ranges);

/* An option parser: `value` is a struct hp_rank_set, which it replaces. "all" gives the empty
 * set, which options read as no restriction. */
int hp_parse_rank_set(const char *text, void *value, struct hp_error *err);

#endif
