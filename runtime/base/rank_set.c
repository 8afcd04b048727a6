#include "runtime/base/rank_set.h"

#include "runtime/base/memory.h"
#include "runtime/base/sort.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Index of the first range that ends at or after `rank`. */
static size_t first_reaching(const struct hp_rank_set *set, int64_t rank)
{
    return HP_PARTITION_POINT(i, 0, set->count, set->ranges[i].last < rank);
}

void hp_rank_set_add(struct hp_rank_set *set, int32_t first, int32_t last)
{
    set->ranges = hp_grow(set->ranges, &set->capacity, set->count + 1, sizeof *set->ranges);
    size_t from = first_reaching(set, (int64_t)first - 1), to = from;
    for (; to < set->count && set->ranges[to].first <= (int64_t)last + 1; to++) {
        first = HP_MIN(first, set->ranges[to].first);
        last = HP_MAX(last, set->ranges[to].last);
    }
    memmove(&set->ranges[from + 1], &set->ranges[to], (set->count - to) * sizeof *set->ranges);
    set->ranges[from] = (struct hp_rank_range){first, last};
    set->count = set->count + 1 - (to - from);
}

bool hp_rank_set_has(const struct hp_rank_set *set, int32_t rank)
{
    size_t at = first_reaching(set, rank);
    return at < set->count && set->ranges[at].first <= rank;
}

static size_t size_from(const struct hp_rank_set *set, size_t from)
{
    size_t size = 0;
    for (size_t i = from; i < set->count; i++)
        size += (size_t)((int64_t)set->ranges[i].last - set->ranges[i].first) + 1;
    return size;
}

size_t hp_rank_set_size(const struct hp_rank_set *set)
{
    return size_from(set, 0);
}

void hp_rank_set_deinit(struct hp_rank_set *set)
{
    free(set->ranges);
    *set = (struct hp_rank_set){0};
}

char *hp_rank_set_format(const struct hp_rank_set *set, size_t max_ranges)
{
    size_t shown = max_ranges ? HP_MIN(max_ranges, set->count) : set->count;
    size_t room = shown * sizeof "-2147483648--2147483648," + 40, used = 0;
    char *text = hp_alloc(room, 1);
    for (size_t i = 0; i < shown; i++) {
        const struct hp_rank_range *range = &set->ranges[i];
        used += snprintf(text + used, room - used, "%s%d", i ? "," : "", range->first);
        if (range->last > range->first)
            used += snprintf(text + used, room - used, "-%d", range->last);
    }
    if (shown < set->count)
        snprintf(text + used, room - used, " and %zu more", size_from(set, shown));
    return text;
}

static bool read_rank(const char **at, int32_t *rank)
{
    *at += strspn(*at, " ");
    if (!isdigit((unsigned char)**at))
        return false;
    char *end;
    long long number = strtoll(*at, &end, 10);
    *at = end + strspn(end, " ");
    *rank = (int32_t)number;
    return number <= INT32_MAX;
}

static bool read_ranges(const char *at, struct hp_rank_set *set)
{
    do {
        int32_t first, last;
        if (!read_rank(&at, &first))
            return false;
        last = first;
        if (*at == '-') {
            at++;
            if (!read_rank(&at, &last) || last < first)
                return false;
        }
        hp_rank_set_add(set, first, last);
        at += *at == ',';
    } while (*at);
    return true;
}

int hp_parse_rank_set(const char *text, void *value, struct hp_error *err)
{
    struct hp_rank_set set = {0};
    if (strcmp(text, "all") != 0 && !read_ranges(text, &set)) {
        hp_rank_set_deinit(&set);
        return hp_fail(err, "'%s' is not a list of ranks; write it like 0,8-15", text);
    }
    hp_rank_set_deinit(value);
    *(struct hp_rank_set *)value = set;
    return 0;
}
