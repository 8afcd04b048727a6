#include "runtime/format/tables/call_statistics.h"

#include "runtime/base/memory.h"
#include "runtime/format/collector_table.h"

void hp_call_statistics_row_fold(void *into, const void *row)
{
    struct hp_call_statistics_row *sum = into;
    const struct hp_call_statistics_row *more = row;
    sum->calls += more->calls;
    sum->read += more->read;
    sum->written += more->written;
    hp_add_summed_ns(&sum->ns, more->ns);
    hp_add_summed_ns(&sum->team_ns, more->team_ns);
    hp_add_summed_ns(&sum->wait_ns, more->wait_ns);
    hp_add_summed_ns(&sum->imbalance_ns, more->imbalance_ns);
    if (sum->min_ns < 0 || (more->min_ns >= 0 && more->min_ns < sum->min_ns))
        sum->min_ns = more->min_ns;
    sum->max_ns = HP_MAX(sum->max_ns, more->max_ns);
}

static bool is_valid(const void *row)
{
    const struct hp_call_statistics_row *sums = row;
    bool has_path = sums->kind == HP_STATISTICS_TRACED || sums->kind == HP_STATISTICS_PARALLEL;
    return sums->head.thread != HP_NONE && has_path == (sums->head.path != HP_NONE);
}

const struct hp_collector_table hp_call_statistics_table = {
    .schema = HP_SCHEMA("tallies", hp_call_statistics_row),
    .fold = hp_call_statistics_row_fold,
    .key_size = 2 * sizeof(uint32_t),
    .kept_while_paused = true, /* the program itself stops counting */
    .is_valid = is_valid,
};
