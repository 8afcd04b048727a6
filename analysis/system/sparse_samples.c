#include "analysis/system/sparse_samples.h"

#include "analysis/system/overhead_view.h"
#include "analysis/text/phrase.h"
#include "analysis/text/prose.h"
#include "runtime/base/perf_clock.h"

static const double MIN_DUE = 50;       /* samples of a rank, below which chance explains much */
static const double MIN_PART = 1.0 / 3; /* a kernel that ticks 100 times a second delivers 0.4 */

struct sampling {
    double ns;
    uint64_t samples;
};

static struct sampling sampling_of(const struct hp_query *query, const struct hp_rank_row *rank)
{
    struct sampling sum = {0};
    HP_FOR_EACH_COST (cost, query, rank) {
        uint32_t function = hp_node_function(query, cost->node);
        if (hp_function_kind(query, function) == HP_FRAME_CODE ||
            (hp_function_kind(query, function) == HP_FRAME_LABEL &&
             !hp_function_is_off_cpu(query, function))) {
            sum.ns += (double)cost->self_ns;
            sum.samples += cost->samples;
        }
    }
    return sum;
}

char *hp_sparse_samples_describe(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    if (hp_summary(query)->sample_rate > HP_TIMER_MAX_RATE)
        return NULL;
    double per_ns = hp_summary(query)->sample_rate / 1e9;
    struct hp_rank_set ranks = {0};
    struct sampling all = {0};
    HP_FOR_EACH_RANK (rank, query) {
        struct sampling own = sampling_of(query, rank);
        /* Part of a wrapper's time lies outside its call, and a sample there is dropped. */
        double wrappers_ns =
            hp_overhead_of_calls_ns(query, (size_t)(rank - query->run.ranks.items));
        double due = (own.ns - wrappers_ns) * per_ns;
        if (due < MIN_DUE || (double)own.samples >= MIN_PART * due)
            continue;
        hp_rank_set_add(&ranks, rank->rank, rank->rank);
        all.ns += own.ns;
        all.samples += own.samples;
    }
    if (!ranks.count)
        return NULL;
    struct hp_prose prose = {0};
    hp_prose_begin(&prose, hp_phrase_ranks(&ranks).text);
    hp_prose_add(&prose,
                 " took %s in %s of computing, where about %.0f were due, so that time may be "
                 "divided wrongly among functions. The timer misses ranks that share a core, and "
                 "short threads; record again with --sample-rate 1000.",
                 hp_phrase_count(all.samples, "sample").text, hp_phrase_time(all.ns).text,
                 all.ns * per_ns);
    hp_rank_set_deinit(&ranks);
    return hp_prose_take(&prose);
}
