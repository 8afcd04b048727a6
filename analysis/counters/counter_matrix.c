#include "analysis/counters/counter_matrix.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct hp_counter_matrix_row *add_matrix_row(struct hp_counter_matrix *matrix,
                                                    const struct hp_counter_sums *counts,
                                                    uint32_t function, int32_t rank)
{
    struct hp_counter_matrix_row *row = HP_PUSH(matrix->rows);
    *row = (struct hp_counter_matrix_row){.function = function, .rank = rank};
    row->own = hp_alloc(2 * counts->count, sizeof *row->own);
    row->total = row->own + counts->count;
    for (size_t c = 0; c < counts->count; c++) {
        const struct hp_counter_sum *counter = &counts->counters[c];
        if (rank < 0 ? !hp_counter_is_measured(counter)
                     : !hp_rank_set_has(&counter->measured, rank))
            row->own[c] = row->total[c] = NAN;
    }
    return row;
}

void hp_counter_matrix_deinit(struct hp_counter_matrix *matrix)
{
    for (size_t i = 0; i < matrix->rows.count; i++)
        free(matrix->rows.items[i].own);
    free(matrix->rows.items);
}

static int by_weight(const void *left, const void *right)
{
    const struct hp_counter_matrix_row *a = left, *b = right;
    int order = HP_COMPARE(b->weight, a->weight);
    order = order ? order : HP_COMPARE(b->total_ns, a->total_ns);
    return order ? order : HP_COMPARE(a->function, b->function);
}

static void sort_by_weight(struct hp_counter_matrix *matrix, const struct hp_counter_sums *counts)
{
    for (size_t i = 0; i < matrix->rows.count; i++) {
        struct hp_counter_matrix_row *row = &matrix->rows.items[i];
        for (size_t c = 0; c < counts->count; c++)
            if (counts->counters[c].tree.total_ns > 0)
                row->weight =
                    fmax(row->weight, row->own[c] / (double)counts->counters[c].tree.total_ns);
    }
    hp_sort(matrix->rows.items, matrix->rows.count, sizeof *matrix->rows.items, by_weight);
}

/* A function that took CPU time and has no counts did have none. */
static bool has_row(const struct hp_counter_sums *counts, uint32_t function)
{
    bool listed = counts->times->functions[function].total_ns > 0 &&
                  !hp_function_is_off_cpu(counts->times->query, function);
    for (size_t c = 0; c < counts->count; c++)
        listed |= counts->counters[c].tree.functions[function].ran;
    return listed;
}

struct hp_counter_matrix hp_counter_matrix_of_functions(const struct hp_counter_sums *counts)
{
    struct hp_counter_matrix matrix = {0};
    for (uint32_t f = 0; counts->measured_count && f < counts->times->query->run.functions.count;
         f++) {
        if (!has_row(counts, f))
            continue;
        struct hp_counter_matrix_row *row = add_matrix_row(&matrix, counts, f, -1);
        row->ns = (double)counts->times->functions[f].self_ns;
        row->total_ns = (double)counts->times->functions[f].total_ns;
        /* Time and counts that no sample stands for are not divided alike, so they give no rate. */
        if (strcmp(hp_function_name(counts->times->query, f), HP_LABEL_UNSAMPLED) == 0)
            row->ns = row->total_ns = 0;
        for (size_t c = 0; c < counts->count; c++) {
            row->own[c] += (double)counts->counters[c].tree.functions[f].self_ns;
            row->total[c] += (double)counts->counters[c].tree.functions[f].total_ns;
        }
    }
    sort_by_weight(&matrix, counts);
    return matrix;
}

static void add_rank(struct hp_counter_matrix_row *row, const struct hp_counter_sums *counts,
                     size_t index)
{
    const struct hp_query *query = counts->times->query;
    row->ns += (double)query->run.ranks.items[index].compute_ns;
    row->total_ns += (double)query->run.ranks.items[index].wall_ns;
    for (size_t c = 0; c < counts->count; c++) {
        const struct hp_query *counted = &counts->counters[c].query;
        HP_FOR_EACH_PROFILE_ROW (spent, counted, &counted->run.ranks.items[index]) {
            row->total[c] += (double)spent->self_ns;
            if (!hp_frame_waits(hp_node_kind(query, spent->node)))
                row->own[c] += (double)spent->self_ns;
        }
    }
}

struct hp_counter_matrix hp_counter_matrix_of_ranks(const struct hp_counter_sums *counts)
{
    const struct hp_query *query = counts->times->query;
    struct hp_counter_matrix matrix = {0};
    for (size_t r = 0; counts->count && r < query->run.ranks.count; r++)
        add_rank(add_matrix_row(&matrix, counts, HP_NONE, query->run.ranks.items[r].rank), counts,
                 r);
    return matrix;
}

struct hp_counter_matrix hp_counter_matrix_of_run(const struct hp_counter_sums *counts)
{
    struct hp_counter_matrix matrix = {0};
    struct hp_counter_matrix_row *row = add_matrix_row(&matrix, counts, HP_NONE, -1);
    for (size_t r = 0; r < counts->times->query->run.ranks.count; r++)
        add_rank(row, counts, r);
    return matrix;
}

struct hp_counter_matrix hp_counter_matrix_of_regions(const struct hp_counter_sums *counts)
{
    const struct hp_query *query = counts->times->query;
    struct hp_counter_matrix matrix = {0};
    struct region {
        size_t number; /* 1 + its place in the matrix, or 0 */
        int32_t last_rank;
    } *regions = hp_alloc(query->run.functions.count, sizeof *regions);
    for (size_t i = 0; i < query->run.counter_tables.counter_regions.count; i++) {
        const struct hp_counter_region_row *stored =
            &query->run.counter_tables.counter_regions.items[i];
        struct region *region = &regions[stored->function];
        bool is_new = !matrix.rows.count || !region->number;
        if (is_new) {
            add_matrix_row(&matrix, counts, stored->function, -1);
            region->number = matrix.rows.count;
        }
        struct hp_counter_matrix_row *row = &matrix.rows.items[region->number - 1];
        if (is_new || region->last_rank != stored->rank) /* each counter repeats the time */
            row->ns += (double)stored->ns;
        region->last_rank = stored->rank;
        row->own[stored->counter] += (double)stored->count;
        row->total_ns = row->ns;
        row->total[stored->counter] = row->own[stored->counter];
    }
    free(regions);
    sort_by_weight(&matrix, counts);
    return matrix;
}

double hp_counter_rough_part(const struct hp_counter_sums *counts,
                             const struct hp_counter_matrix_row *row, size_t counter)
{
    enum hp_frame_kind kind = hp_function_kind(counts->times->query, row->function);
    if (counts->has_totals && kind == HP_FRAME_CODE)
        return NAN;
    double own = row->own[counter];
    return own > 0 ? (double)counts->counters[counter].rough[row->function] / own : own;
}
