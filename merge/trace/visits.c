#include "merge/trace/visits.h"

#include "runtime/base/sort.h"

struct hp_visits hp_visits_of(const struct hp_run *run, const struct hp_rank_row *rank,
                              const struct hp_tick_ranges *ranges)
{
    struct hp_visits visits = {.items = hp_alloc(ranges->count, sizeof *visits.items),
                               .count = ranges->count};
    struct hp_time_cursor time = hp_time_cursor_of(run, rank);
    int64_t before_ns = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        struct hp_visit *visit = &visits.items[i];
        visit->begin_ns = hp_time_at(&time, ranges->items[i].begin);
        visit->end_ns = hp_time_at(&time, ranges->items[i].end);
        visit->before_ns = before_ns;
        before_ns += visit->end_ns - visit->begin_ns;
    }
    return visits;
}

static size_t count_begun(const struct hp_visits *visits, int64_t ns)
{
    return HP_PARTITION_POINT(i, 0, visits->count, visits->items[i].begin_ns <= ns);
}

int64_t hp_visits_length_before(const struct hp_visits *visits, int64_t ns)
{
    size_t begun = count_begun(visits, ns);
    if (!begun)
        return 0;
    const struct hp_visit *last = &visits->items[begun - 1];
    return last->before_ns + HP_MIN(ns, last->end_ns) - last->begin_ns;
}

int64_t hp_visits_next_edge(const struct hp_visits *visits, int64_t ns, bool *is_inside)
{
    size_t begun = count_begun(visits, ns);
    *is_inside = begun && ns < visits->items[begun - 1].end_ns;
    if (*is_inside)
        return visits->items[begun - 1].end_ns;
    return begun < visits->count ? visits->items[begun].begin_ns : INT64_MAX;
}
