#include "analysis/gpu/imbalance.h"

#include "analysis/gpu/advice.h"
#include "analysis/text/layout.h"
#include "analysis/text/strbuf.h"

#include <stdlib.h>
#include <string.h>

/* Of the mean. Clocks that drift apart make equal kernels differ by a little. */
static const double MIN_DIFFERENCE = 0.01;

/* The ranks whose GPU times can be compared, with each one's index among the query's ranks. */
struct comparable_ranks {
    HP_ARRAY(struct hp_rank_row) ranks;
    HP_ARRAY(size_t) indices;
    struct hp_rank_set left_out;
};

struct coverage {
    bool has_device, cut_off;
    uint64_t recorded, lost;
    double ns, disturbed_ns;
};

static struct coverage *coverage_of(const struct hp_query *query)
{
    const struct hp_activity *all = &query->run.activity;
    struct coverage *each = hp_alloc(query->run.ranks.count, sizeof *each);
    size_t device = 0, work = 0;
    for (size_t r = 0; r < query->run.ranks.count; r++) {
        int32_t rank = query->run.ranks.items[r].rank;
        for (; device < all->devices.count && all->devices.items[device].rank <= rank; device++)
            each[r].has_device |= all->devices.items[device].rank == rank;
        for (; work < all->gpu_work.count && all->gpu_work.items[work].rank <= rank; work++) {
            const struct hp_work_row *row = &all->gpu_work.items[work];
            each[r].lost += hp_work_lost(row);
            each[r].recorded += hp_gpu_kind_is_busy(row->kind) ? row->time.count : 0;
            each[r].ns += hp_gpu_kind_is_busy(row->kind) ? (double)row->time.ns : 0;
            each[r].disturbed_ns += row->flags & HP_GPU_DISTURBED ? (double)row->time.ns : 0;
            each[r].cut_off |= row->kind == HP_GPU_LOST && row->flags & HP_GPU_CUT_OFF;
        }
    }
    return each;
}

static bool is_whole(const struct coverage *coverage)
{
    return coverage->has_device && !coverage->cut_off &&
           (double)coverage->lost <= MIN_DIFFERENCE * (double)coverage->recorded &&
           coverage->disturbed_ns <= MIN_DIFFERENCE * coverage->ns;
}

/* Missing records would make a rank look fast, and replayed kernels slow. If all are affected,
 * there is nothing better to show. */
static struct comparable_ranks find_comparable_ranks(const struct hp_query *query)
{
    struct comparable_ranks comparable = {0};
    struct coverage *each = coverage_of(query);
    bool any_whole = false;
    for (size_t r = 0; r < query->run.ranks.count; r++)
        any_whole |= is_whole(&each[r]);
    for (size_t r = 0; r < query->run.ranks.count; r++) {
        if (any_whole ? is_whole(&each[r]) : each[r].has_device || each[r].recorded) {
            *HP_PUSH(comparable.ranks) = query->run.ranks.items[r];
            *HP_PUSH(comparable.indices) = r;
        } else {
            hp_rank_set_add(&comparable.left_out, query->run.ranks.items[r].rank,
                            query->run.ranks.items[r].rank);
        }
    }
    free(each);
    return comparable;
}

static void comparable_ranks_deinit(struct comparable_ranks *comparable)
{
    free(comparable->ranks.items);
    free(comparable->indices.items);
    hp_rank_set_deinit(&comparable->left_out);
}

void hp_gpu_note_ranks_left_out(const struct hp_query *query, struct hp_table *table)
{
    struct comparable_ranks comparable = find_comparable_ranks(query);
    if (comparable.ranks.count && comparable.left_out.count) {
        char *ranks = hp_rank_set_format(&comparable.left_out, 0);
        hp_table_note(table,
                      "GPU times leave out rank%s %s, where GPU work was not recorded whole, or "
                      "--gpu-metrics disturbed it.",
                      hp_rank_set_size(&comparable.left_out) == 1 ? "" : "s", ranks);
        free(ranks);
    }
    comparable_ranks_deinit(&comparable);
}

static struct hp_order *collect_times(const struct hp_query *query)
{
    struct hp_order *times = hp_alloc(query->run.functions.count, sizeof *times);
    size_t rank = 0;
    for (size_t i = 0; i < query->run.activity.gpu_work.count; i++) {
        const struct hp_work_row *row = &query->run.activity.gpu_work.items[i];
        while (rank < query->run.ranks.count && query->run.ranks.items[rank].rank < row->rank)
            rank++;
        if (!hp_gpu_kind_is_busy(row->kind) || !row->time.ns || rank == query->run.ranks.count ||
            query->run.ranks.items[rank].rank != row->rank)
            continue;
        struct hp_order *own = &times[hp_node_function(query, row->node)];
        if (own->count && own->items[own->count - 1].index == rank)
            hp_ns_add(&own->items[own->count - 1].weight, row->time.ns);
        else
            hp_order_add(own, rank, row->time.ns, 0);
    }
    return times;
}

static int by_excess(const void *left, const void *right)
{
    const struct hp_gpu_distribution *a = left, *b = right;
    int order = HP_COMPARE(hp_distribution_excess(&b->time), hp_distribution_excess(&a->time));
    if (!order)
        order = HP_COMPARE(b->time.max_ns, a->time.max_ns);
    return order ? order : HP_COMPARE(a->function, b->function);
}

struct hp_gpu_distribution *hp_gpu_distributions_of(const struct hp_call_tree *tree, size_t *count)
{
    struct comparable_ranks comparable = find_comparable_ranks(tree->query);
    struct hp_query narrowed = *tree->query;
    narrowed.run.ranks.items = comparable.ranks.items;
    narrowed.run.ranks.count = comparable.ranks.count;
    const struct hp_query *query = &narrowed;
    struct hp_order *times = collect_times(query);
    struct hp_gpu_distribution *distributions =
        hp_alloc(query->run.functions.count, sizeof *distributions);
    *count = 0;
    for (uint32_t f = 0; comparable.indices.count && f < query->run.functions.count; f++) {
        if (times[f].count) {
            struct hp_gpu_distribution *distribution = &distributions[(*count)++];
            distribution->function = f;
            hp_distribution_init(&distribution->time, query, &times[f]);
            distribution->time.min_index = comparable.indices.items[distribution->time.min_index];
            distribution->time.max_index = comparable.indices.items[distribution->time.max_index];
            if (distribution->time.extra_ns < MIN_DIFFERENCE * distribution->time.mean_ns)
                hp_rank_set_deinit(&distribution->time.slow);
        }
        free(times[f].items);
    }
    free(times);
    comparable_ranks_deinit(&comparable);
    qsort(distributions, *count, sizeof *distributions, by_excess);
    return distributions;
}

void hp_gpu_imbalance_compose(const struct hp_call_tree *tree, size_t limit,
                              struct hp_document *document)
{
    static const struct hp_column columns[] = {
        {.name = "name", .type = HP_TEXT},
        {.name = "min_s", .type = HP_SECONDS},
        {.name = "mean_s", .type = HP_SECONDS},
        {.name = "max_s", .type = HP_SECONDS},
        {.name = "max/mean", .type = HP_REAL},
        {.name = "most on", .type = HP_RANKS},
        {0},
    };
    size_t count;
    struct hp_gpu_distribution *distributions = hp_gpu_distributions_of(tree, &count);
    struct hp_table *table = hp_document_table(document, columns);
    for (size_t i = 0; i < count; i++) {
        struct hp_distribution *time = &distributions[i].time;
        char *slow = hp_rank_set_format(&time->slow, 0);
        if (i < limit)
            HP_TABLE_ADD(table, {.text = tree->functions[distributions[i].function].name},
                         {.integer = time->min_ns}, {.integer = llround(time->mean_ns)},
                         {.integer = time->max_ns}, {.real = hp_max_over_mean(time)},
                         {.text = slow});
        free(slow);
        hp_distribution_deinit(time);
    }
    if (count) {
        struct hp_short_text cut = hp_format_short("; %zu of %zu", limit, count);
        table->title = hp_format("GPU time by kernel or copy (seconds per rank%s):",
                                 limit < count ? cut.text : "");
        hp_gpu_note_ranks_left_out(tree->query, table);
        hp_document_blank_line(document);
    }
    free(distributions);
}
