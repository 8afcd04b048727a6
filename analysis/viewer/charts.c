/* The data of the page's charts. */
#include "analysis/viewer/charts.h"

#include "analysis/mpi/wait_states.h"
#include "analysis/profile/imbalance.h"
#include "merge/timeline/state_timeline.h"

#include <math.h>
#include <stdlib.h>

/* ---- The heat map, the distribution over ranks, and the message matrix ---------------------- */

enum {
    TIMELINE_CELLS = HP_TIMELINE_STATES * HP_TIMELINE_BINS,
    BYTES_PER_CELL = 4, /* what a number takes in JSON, where the heat map's take one */
    WORKING_FUNCTIONS = 18,
    WAITING_FUNCTIONS = 6,
    WIDEST_MATRIX = 512,
};

/* How many neighbours must share a group, if each of `count` things takes `size` cells. */
static size_t group_size(size_t count, size_t size, size_t cells)
{
    size_t groups = HP_MAX(cells / HP_MAX(size, 1), 1);
    return HP_MAX((count + groups - 1) / groups, 1);
}

/* Writes the member "groups": the first and the last rank of each. */
static void write_groups(const struct hp_query *query, size_t group, struct hp_json *json)
{
    hp_json_array(json, "groups");
    for (size_t first = 0; first < query->run.ranks.count; first += group) {
        hp_json_array(json, NULL);
        hp_json_integer(json, NULL, query->run.ranks.items[first].rank);
        hp_json_integer(
            json, NULL,
            query->run.ranks.items[HP_MIN(first + group, query->run.ranks.count) - 1].rank);
        hp_json_end_array(json);
    }
    hp_json_end_array(json);
}

static int64_t bin_ns_of(const struct hp_state_timeline_row *timeline)
{
    return HP_MAX((int64_t)hp_state_timeline_bin_ns(timeline), 1);
}

/* Each group's mean, as a percentage. */
static void write_shares(const struct hp_query *query, size_t group, struct hp_json *json)
{
    size_t cells = (query->run.ranks.count + group - 1) / group * TIMELINE_CELLS;
    float *sums = hp_alloc(cells, sizeof *sums);
    for (size_t i = 0; i < query->run.activity.timelines.count; i++) {
        const struct hp_state_timeline_row *timeline = &query->run.activity.timelines.items[i];
        size_t index = hp_run_find_rank(&query->run, timeline->rank);
        if (index == HP_NONE)
            continue;
        size_t members = HP_MIN(group, query->run.ranks.count - index / group * group);
        double scale = 100 / ((double)bin_ns_of(timeline) * (double)members);
        for (size_t cell = 0; cell < TIMELINE_CELLS; cell++)
            sums[index / group * TIMELINE_CELLS + cell] +=
                (float)((double)timeline->ns[cell] * scale);
    }
    uint8_t *shares = hp_alloc(cells, 1);
    for (size_t i = 0; i < cells; i++)
        shares[i] = (uint8_t)fmaxf(fminf(roundf(sums[i]), 100), 0);
    hp_json_bytes(json, "shares", shares, cells);
    free(shares);
    free(sums);
}

void hp_chart_write_heat(const struct hp_view_context *context, struct hp_part_limits limits,
                         struct hp_json *json)
{
    const struct hp_query *query = context->query;
    const struct hp_state_timeline_row *timeline = query->run.activity.timelines.items;
    bool any = query->run.activity.timelines.count > 0;
    size_t group =
        group_size(query->run.ranks.count, TIMELINE_CELLS / BYTES_PER_CELL, limits.cells);
    hp_json_integer(json, "from", any ? timeline->begin_ns : 0);
    hp_json_integer(json, "binWidth", any ? bin_ns_of(timeline) : 0);
    hp_json_integer(json, "bins", any ? HP_TIMELINE_BINS : 0);
    write_groups(query, group, json);
    write_shares(query, group, json);
}

/* Returns how many it chose: the first of those that work, and of those that wait. */
static size_t choose_functions(const struct hp_call_tree *tree, struct hp_imbalance_row *chosen)
{
    struct hp_imbalance imbalance;
    hp_imbalance_init(&imbalance, tree);
    size_t count = 0;
    for (size_t i = 0; i < imbalance.count; i++) {
        bool waits = i >= imbalance.working_count;
        if (waits ? i - imbalance.working_count < WAITING_FUNCTIONS : i < WORKING_FUNCTIONS)
            chosen[count++] = imbalance.rows[i];
    }
    hp_imbalance_deinit(&imbalance);
    return count;
}

/* By function and then rank, as the text of the imbalance view gives them. */
static int64_t *work_times(const struct hp_call_tree *tree, const struct hp_imbalance_row *chosen,
                           size_t count)
{
    size_t ranks = tree->query->run.ranks.count;
    struct hp_order *work = hp_work_by_rank(tree);
    int64_t *times = hp_alloc(count * ranks, sizeof *times);
    for (size_t i = 0; i < count; i++) {
        const struct hp_order *own = &work[chosen[i].function];
        for (size_t at = 0; at < own->count; at++)
            times[i * ranks + own->items[at].index] = own->items[at].weight;
    }
    for (size_t i = 0; i < tree->query->run.functions.count; i++)
        free(work[i].items);
    free(work);
    return times;
}

/* A group shows its slowest rank, which a mean would hide. */
static void write_distribution(const int64_t *times, size_t ranks, size_t group,
                               struct hp_json *json)
{
    double sum = 0;
    hp_json_array(json, "times");
    for (size_t first = 0; first < ranks; first += group) {
        int64_t most = 0;
        for (size_t i = first; i < HP_MIN(first + group, ranks); i++) {
            most = HP_MAX(most, times[i]);
            sum += (double)times[i];
        }
        hp_json_integer(json, NULL, most);
    }
    hp_json_end_array(json);
    hp_json_real(json, "mean", sum / (double)ranks);
}

void hp_chart_write_distribution(const struct hp_view_context *context,
                                 struct hp_part_limits limits, struct hp_json *json)
{
    const struct hp_query *query = context->query;
    const size_t most = WORKING_FUNCTIONS + WAITING_FUNCTIONS;
    struct hp_imbalance_row *chosen = hp_alloc(most, sizeof *chosen);
    size_t count = choose_functions(context->tree, chosen);
    size_t group = group_size(query->run.ranks.count, most, limits.cells);
    int64_t *times = work_times(context->tree, chosen, count);
    write_groups(query, group, json);
    hp_json_array(json, "functions");
    for (size_t i = 0; i < count; i++) {
        hp_json_object(json, NULL);
        hp_json_text(json, "name", hp_call_tree_name(context->tree, chosen[i].function));
        hp_json_boolean(json, "waits", chosen[i].waits);
        hp_json_boolean(json, "significant", chosen[i].significant);
        write_distribution(times + i * query->run.ranks.count, query->run.ranks.count, group, json);
        hp_json_end_object(json);
    }
    hp_json_end_array(json);
    free(times);
    free(chosen);
}

void hp_chart_write_matrix(const struct hp_view_context *context, struct hp_part_limits limits,
                           struct hp_json *json)
{
    const struct hp_query *query = context->query;
    size_t ranks = 0;
    for (size_t i = 0; i < query->run.pairs.count; i++)
        ranks = HP_MAX(
            ranks,
            (size_t)HP_MAX(query->run.pairs.items[i].src, query->run.pairs.items[i].dst) + 1);
    size_t widest = WIDEST_MATRIX;
    if (query->run.pairs.count > limits.cells)
        widest = HP_MIN(widest, (size_t)sqrt((double)limits.cells));
    size_t group = group_size(ranks, 1, widest), side = (ranks + group - 1) / group;
    struct hp_pair *sums = hp_alloc(side * side, sizeof *sums);
    for (size_t i = 0; i < query->run.pairs.count; i++) {
        const struct hp_pair *pair = &query->run.pairs.items[i];
        struct hp_pair *sum = &sums[(size_t)pair->src / group * side + (size_t)pair->dst / group];
        sum->messages += pair->messages;
        sum->bytes += pair->bytes;
    }
    hp_json_integer(json, "ranks", (int64_t)ranks);
    hp_json_integer(json, "group", (int64_t)group);
    hp_json_array(json, "cells");
    for (size_t i = 0; i < side * side; i++) {
        if (!sums[i].messages)
            continue;
        hp_json_integer(json, NULL, (int64_t)i);
        hp_json_integer(json, NULL, (int64_t)sums[i].messages);
        hp_json_integer(json, NULL, (int64_t)sums[i].bytes);
    }
    hp_json_end_array(json);
    free(sums);
}

/* ---- The flame graph ------------------------------------------------------------------------ */

/* Writes the paths that are kept. Returns for every path its number among them, or that of its
 * nearest ancestor that is kept, or HP_NONE. */
static uint32_t *write_paths(const struct hp_call_tree *tree, size_t kept, struct hp_json *json)
{
    uint32_t *numbers = hp_alloc(tree->paths.count, sizeof *numbers);
    hp_json_array(json, "paths");
    for (size_t i = 0; i < tree->by_total.count; i++) {
        size_t index = tree->by_total.items[i].index;
        const struct hp_path *path = &tree->paths.items[index];
        uint32_t parent = path->parent == HP_NONE ? HP_NONE : numbers[path->parent];
        numbers[index] = i < kept ? (uint32_t)i : parent;
        if (i >= kept)
            continue;
        hp_json_array(json, NULL);
        hp_json_index(json, NULL, parent);
        hp_json_text(json, NULL, hp_call_tree_name(tree, path->function));
        hp_json_text(json, NULL, hp_frame_kind_name(hp_function_kind(tree->query, path->function)));
        hp_json_end_array(json);
    }
    hp_json_end_array(json);
    return numbers;
}

static void add_rank(const struct hp_call_tree *tree, const struct hp_rank_row *rank,
                     const uint32_t *numbers, int64_t *times)
{
    HP_FOR_EACH_PROFILE_ROW (spent, tree->query, rank) {
        uint32_t path = tree->path_of_node[spent->node];
        if (path != HP_NONE && numbers[path] != HP_NONE)
            hp_ns_add(&times[numbers[path]], spent->self_ns);
    }
}

/* Leaves the times at 0. */
static void write_times(int64_t *times, size_t count, struct hp_json *json)
{
    hp_json_array(json, NULL);
    for (size_t i = 0; i < count; i++) {
        if (!times[i])
            continue;
        hp_json_integer(json, NULL, (int64_t)i);
        hp_json_integer(json, NULL, times[i]);
        times[i] = 0;
    }
    hp_json_end_array(json);
}

void hp_chart_write_flame(const struct hp_view_context *context, struct hp_part_limits limits,
                          struct hp_json *json)
{
    const struct hp_call_tree *tree = context->tree;
    const struct hp_query *query = context->query;
    size_t kept = HP_MIN(tree->by_total.count, limits.rows), costs = 0;
    for (size_t i = 0; i < query->run.ranks.count; i++)
        costs += HP_MIN(query->run.ranks.items[i].profile.count, kept);
    size_t group =
        costs <= limits.cells ? 1 : group_size(query->run.ranks.count, kept, limits.cells);
    uint32_t *numbers = write_paths(tree, kept, json);
    int64_t *times = hp_alloc(kept, sizeof *times);
    hp_json_integer(json, "pathsLeftOut", (int64_t)(tree->by_total.count - kept));
    write_groups(query, group, json);
    hp_json_array(json, "times");
    for (size_t i = 0; i < query->run.ranks.count; i++) {
        add_rank(tree, &query->run.ranks.items[i], numbers, times);
        if ((i + 1) % group == 0 || i + 1 == query->run.ranks.count)
            write_times(times, kept, json);
    }
    hp_json_end_array(json);
    free(times);
    free(numbers);
}
