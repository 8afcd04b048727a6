#include "analysis/counters/counter_matrix.h"

#include "analysis/profile/rank_times.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct hp_count_line *add_line(struct hp_count_sheet *sheet,
                                      const struct hp_counts_model *counts, uint32_t function,
                                      int32_t rank)
{
    struct hp_count_line *line = HP_PUSH(sheet->lines);
    *line = (struct hp_count_line){.function = function, .rank = rank};
    line->own = hp_alloc(2 * counts->count, sizeof *line->own);
    line->total = line->own + counts->count;
    for (size_t c = 0; c < counts->count; c++) {
        const struct hp_counter_sum *counter = &counts->counters[c];
        if (rank < 0 ? !hp_counter_is_measured(counter)
                     : !hp_rank_set_has(&counter->measured, rank))
            line->own[c] = line->total[c] = NAN;
    }
    return line;
}

void hp_count_sheet_deinit(struct hp_count_sheet *sheet)
{
    for (size_t i = 0; i < sheet->lines.count; i++)
        free(sheet->lines.items[i].own);
    free(sheet->lines.items);
}

static int by_weight(const void *left, const void *right)
{
    const struct hp_count_line *a = left, *b = right;
    int order = HP_COMPARE(b->weight, a->weight);
    order = order ? order : HP_COMPARE(b->total_ns, a->total_ns);
    return order ? order : HP_COMPARE(a->function, b->function);
}

static void sort_by_weight(struct hp_count_sheet *sheet, const struct hp_counts_model *counts)
{
    for (size_t i = 0; i < sheet->lines.count; i++) {
        struct hp_count_line *line = &sheet->lines.items[i];
        for (size_t c = 0; c < counts->count; c++)
            if (counts->counters[c].tree.total_ns > 0)
                line->weight =
                    fmax(line->weight, line->own[c] / (double)counts->counters[c].tree.total_ns);
    }
    if (sheet->lines.count)
        qsort(sheet->lines.items, sheet->lines.count, sizeof *sheet->lines.items, by_weight);
}

/* A function that took CPU time and has no counts did have none. */
static bool has_line(const struct hp_counts_model *counts, uint32_t function)
{
    bool listed = counts->times->functions[function].total_ns > 0 &&
                  !hp_function_is_off_cpu(counts->times->query, function);
    for (size_t c = 0; c < counts->count; c++)
        listed |= counts->counters[c].tree.functions[function].ran;
    return listed;
}

struct hp_count_sheet hp_count_sheet_of_functions(const struct hp_counts_model *counts)
{
    struct hp_count_sheet sheet = {0};
    for (uint32_t f = 0; counts->measured_count && f < counts->times->query->run.functions.count;
         f++) {
        if (!has_line(counts, f))
            continue;
        struct hp_count_line *line = add_line(&sheet, counts, f, -1);
        line->ns = (double)counts->times->functions[f].self_ns;
        line->total_ns = (double)counts->times->functions[f].total_ns;
        /* Time and counts that no sample stands for are not pooled alike, so they give no rate. */
        if (strcmp(hp_function_name(counts->times->query, f), HP_LABEL_UNSAMPLED) == 0)
            line->ns = line->total_ns = 0;
        for (size_t c = 0; c < counts->count; c++) {
            line->own[c] += (double)counts->counters[c].tree.functions[f].self_ns;
            line->total[c] += (double)counts->counters[c].tree.functions[f].total_ns;
        }
    }
    sort_by_weight(&sheet, counts);
    return sheet;
}

static void add_rank(struct hp_count_line *line, const struct hp_counts_model *counts, size_t index)
{
    const struct hp_query *query = counts->times->query;
    line->ns += (double)query->run.ranks.items[index].compute_ns;
    line->total_ns += (double)query->run.ranks.items[index].wall_ns;
    for (size_t c = 0; c < counts->count; c++) {
        const struct hp_query *counted = &counts->counters[c].query;
        HP_FOR_EACH_COST (cost, counted, &counted->run.ranks.items[index]) {
            line->total[c] += (double)cost->self_ns;
            if (!hp_frame_waits(hp_node_kind(query, cost->node)))
                line->own[c] += (double)cost->self_ns;
        }
    }
}

struct hp_count_sheet hp_count_sheet_of_ranks(const struct hp_counts_model *counts)
{
    const struct hp_query *query = counts->times->query;
    struct hp_count_sheet sheet = {0};
    for (size_t r = 0; counts->count && r < query->run.ranks.count; r++)
        add_rank(add_line(&sheet, counts, HP_NONE, query->run.ranks.items[r].rank), counts, r);
    return sheet;
}

struct hp_count_sheet hp_count_sheet_of_run(const struct hp_counts_model *counts)
{
    struct hp_count_sheet sheet = {0};
    struct hp_count_line *line = add_line(&sheet, counts, HP_NONE, -1);
    for (size_t r = 0; r < counts->times->query->run.ranks.count; r++)
        add_rank(line, counts, r);
    return sheet;
}

struct hp_count_sheet hp_count_sheet_of_regions(const struct hp_counts_model *counts)
{
    const struct hp_query *query = counts->times->query;
    struct hp_count_sheet sheet = {0};
    struct {
        size_t line; /* + 1 */
        int32_t last_rank;
    } *regions = hp_alloc(query->run.functions.count, sizeof *regions);
    for (size_t i = 0; i < query->run.counting.counter_regions.count; i++) {
        const struct hp_counter_region_row *row = &query->run.counting.counter_regions.items[i];
        bool is_new = !sheet.lines.count || !regions[row->function].line;
        if (is_new) {
            add_line(&sheet, counts, row->function, -1);
            regions[row->function].line = sheet.lines.count;
        }
        struct hp_count_line *line = &sheet.lines.items[regions[row->function].line - 1];
        if (is_new || regions[row->function].last_rank != row->rank) /* each counter repeats it */
            line->total_ns = line->ns += (double)row->ns;
        regions[row->function].last_rank = row->rank;
        line->total[row->counter] = line->own[row->counter] += (double)row->count;
    }
    free(regions);
    sort_by_weight(&sheet, counts);
    return sheet;
}

double hp_count_line_roughness(const struct hp_counts_model *counts,
                               const struct hp_count_line *line, size_t counter)
{
    enum hp_frame_kind kind = hp_function_kind(counts->times->query, line->function);
    if (counts->has_totals && kind == HP_FRAME_CODE)
        return NAN;
    double own = line->own[counter];
    return own > 0 ? (double)counts->counters[counter].rough[line->function] / own : own;
}
