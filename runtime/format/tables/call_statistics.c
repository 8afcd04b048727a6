#include "runtime/format/tables/call_statistics.h"

#include "runtime/base/memory.h"
#include "runtime/format/collector_table.h"

/* Some years. Sums stop there, so that no file can make them overflow. */
static const int64_t MAX_NS = (int64_t)1 << 60;

static void add_time(int64_t *sum, int64_t ns)
{
    *sum = HP_MIN(*sum + ns, MAX_NS);
}

void hp_tally_row_fold(void *into, const void *row)
{
    struct hp_tally_row *sum = into;
    const struct hp_tally_row *more = row;
    sum->calls += more->calls;
    sum->read += more->read;
    sum->written += more->written;
    add_time(&sum->ns, more->ns);
    add_time(&sum->team_ns, more->team_ns);
    add_time(&sum->wait_ns, more->wait_ns);
    add_time(&sum->imbalance_ns, more->imbalance_ns);
    if (sum->min_ns < 0 || (more->min_ns >= 0 && more->min_ns < sum->min_ns))
        sum->min_ns = more->min_ns;
    sum->max_ns = HP_MAX(sum->max_ns, more->max_ns);
}

static bool is_valid(const void *row)
{
    const struct hp_tally_row *tally = row;
    const int64_t times[] = {tally->ns, tally->team_ns, tally->wait_ns, tally->imbalance_ns};
    for (size_t i = 0; i < HP_COUNT_OF(times); i++)
        if (times[i] < 0 || times[i] > MAX_NS)
            return false;
    bool has_path = tally->kind == HP_TALLY_TRACED || tally->kind == HP_TALLY_PARALLEL;
    return tally->kind < HP_TALLY_KINDS && tally->min_ns >= -1 && tally->max_ns >= -1 &&
           tally->head.thread != HP_NONE && has_path == (tally->head.path != HP_NONE);
}

static const struct hp_field fields[] = {
    HP_SIDE_HEAD_FIELDS,
    HP_FIELD(hp_tally_row, kind, HP_U32),
    HP_FIELD(hp_tally_row, name, HP_U32),
    HP_FIELD(hp_tally_row, calls, HP_U64),
    HP_FIELD(hp_tally_row, ns, HP_I64),
    HP_FIELD(hp_tally_row, min_ns, HP_I64),
    HP_FIELD(hp_tally_row, max_ns, HP_I64),
    HP_FIELD(hp_tally_row, read, HP_U64),
    HP_FIELD(hp_tally_row, written, HP_U64),
    HP_FIELD(hp_tally_row, team_ns, HP_I64),
    HP_FIELD(hp_tally_row, wait_ns, HP_I64),
    HP_FIELD(hp_tally_row, imbalance_ns, HP_I64),
    {0},
};

const struct hp_side_table hp_tally_table = {
    .schema = {"tallies", sizeof(struct hp_tally_row), fields},
    .strings = {offsetof(struct hp_tally_row, name)},
    .fold = hp_tally_row_fold,
    .key_size = 2 * sizeof(uint32_t),
    .unmuted = true, /* the program itself stops counting */
    .is_valid = is_valid,
};
