#include "analysis/system/endings.h"

#include "analysis/profile/order.h"
#include "analysis/text/strbuf.h"

#include <signal.h>
#include <stdlib.h>

enum {
    ENDINGS_SPELT_OUT = 4
};

#define NAMED(signal) [signal] = #signal
static const char *const signal_names[] = {
    NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),    NAMED(SIGTRAP),
    NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL),   NAMED(SIGUSR1),
    NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM),   NAMED(SIGTERM),
    NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGPROF), NAMED(SIGVTALRM), NAMED(SIGSYS),
};

bool hp_rank_has_finished(const struct hp_rank_row *rank)
{
    return rank->ending == HP_ENDING_EXIT && rank->mpi_phase != HP_MPI_STARTED;
}

bool hp_rank_crashed(const struct hp_rank_row *rank)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
    for (size_t i = 0; i < HP_COUNT_OF(faults); i++)
        if (rank->ending == HP_ENDING_SIGNAL && rank->code == faults[i])
            return true;
    return rank->ending == HP_ENDING_ABORT;
}

bool hp_rank_ended_itself(const struct hp_rank_row *rank)
{
    return hp_rank_crashed(rank) || rank->ending == HP_ENDING_EXIT;
}

bool hp_query_is_unfinished(const struct hp_query *query)
{
    HP_FOR_EACH_RANK (rank, query)
        if (!hp_rank_has_finished(rank))
            return true;
    return false;
}

bool hp_query_is_running(const struct hp_query *query)
{
    HP_FOR_EACH_RANK (rank, query)
        if (hp_rank_is_running(rank))
            return true;
    return false;
}

const char *hp_completeness_text(const struct hp_query *query)
{
    if (hp_summary(query)->complete)
        return "complete";
    return hp_query_is_running(query) ? "running" : "INCOMPLETE";
}

struct hp_short_text hp_ending_text(const struct hp_rank_row *rank)
{
    int32_t code = rank->code;
    switch (rank->ending) {
    case HP_ENDING_EXIT:
        return hp_format_short("exit %d", code);
    case HP_ENDING_SIGNAL:
        if ((uint32_t)code < HP_COUNT_OF(signal_names) && signal_names[code])
            return hp_format_short("signal %d (%s)", code, signal_names[code]);
        return hp_format_short("signal %d", code);
    case HP_ENDING_ABORT:
        return hp_format_short("MPI_Abort %d", code);
    case HP_ENDING_KILLED:
        return hp_format_short("killed");
    case HP_ENDING_UNKNOWN:
        break;
    }
    return hp_format_short(hp_rank_is_running(rank) ? "running" : "running or recorder killed");
}

static bool skipped_finalize(const struct hp_rank_row *rank)
{
    return rank->ending == HP_ENDING_EXIT && rank->mpi_phase == HP_MPI_STARTED;
}

int64_t hp_ending_key(const struct hp_rank_row *rank)
{
    bool has_code = rank->ending != HP_ENDING_KILLED;
    return (int64_t)rank->ending << 33 | (int64_t)skipped_finalize(rank) << 32 |
           (has_code ? (uint32_t)rank->code : 0);
}

/* Describes the ranks that ended as the one at `first` of `by_key` did. */
static void add_group(struct hp_strbuf *buffer, const struct hp_query *query,
                      const struct hp_order *by_key, size_t first)
{
    const struct hp_order_entry *items = by_key->items;
    const struct hp_rank_row *example = &query->run.ranks.items[items[first].index];
    struct hp_rank_set ranks = {0};
    for (size_t i = first; i < by_key->count && items[i].weight == items[first].weight; i++) {
        int32_t rank = query->run.ranks.items[items[i].index].rank;
        hp_rank_set_add(&ranks, rank, rank);
    }
    hp_strbuf_add(buffer, "%s%s: %s%s", buffer->length ? "; " : "", hp_format_ranks(&ranks).text,
                  hp_ending_text(example).text,
                  skipped_finalize(example) ? " without MPI_Finalize" : "");
    hp_rank_set_deinit(&ranks);
}

char *hp_endings_describe(const struct hp_query *query)
{
    struct hp_order by_key = {0}, groups = {0};
    for (size_t r = 0; r < query->run.ranks.count; r++)
        hp_order_add(&by_key, r, hp_ending_key(&query->run.ranks.items[r]), 0);
    hp_order_sort(&by_key);
    for (size_t i = 0; i < by_key.count; i++) {
        if (!groups.count || by_key.items[i].weight != by_key.items[i - 1].weight)
            hp_order_add(&groups, i, 0, 0);
        groups.items[groups.count - 1].weight--;
    }
    hp_order_sort(&groups);

    struct hp_strbuf buffer = {0};
    for (size_t i = 0; i < HP_MIN(groups.count, ENDINGS_SPELT_OUT); i++)
        add_group(&buffer, query, &by_key, groups.items[i].index);
    if (groups.count > ENDINGS_SPELT_OUT)
        hp_strbuf_add(&buffer, "; and %s",
                      hp_format_count(groups.count - ENDINGS_SPELT_OUT, "other ending").text);
    free(by_key.items);
    free(groups.items);
    return hp_strbuf_take(&buffer);
}
