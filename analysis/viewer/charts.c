#include "analysis/viewer/charts.h"

#include "analysis/mpi/wait_states.h"
#include "analysis/profile/imbalance.h"
#include "merge/gpu/survey.h"

#include <math.h>
#include <stdlib.h>

enum {
    LANE_CELLS = HP_LANE_STATES * HP_TIMELINE_BINS,
    BYTES_PER_CELL = 4, /* what a number takes in JSON, where the heat map's take one */
    WORKING_FUNCTIONS = 18,
    WAITING_FUNCTIONS = 6,
    WIDEST_MATRIX = 512,
};

void hp_chart_write_groups(const struct hp_query *query, size_t group, struct hp_json *json)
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

static int64_t bin_ns_of(const struct hp_lane_row *lane)
{
    return HP_MAX((int64_t)hp_lane_bin_ns(lane), 1);
}

/* Each group's mean, as a percentage. */
static void write_shares(const struct hp_query *query, size_t group, struct hp_json *json)
{
    size_t cells = (query->run.ranks.count + group - 1) / group * LANE_CELLS;
    float *sums = hp_alloc(cells, sizeof *sums);
    for (size_t i = 0; i < query->run.activity.lanes.count; i++) {
        const struct hp_lane_row *lane = &query->run.activity.lanes.items[i];
        size_t index = hp_run_find_rank(&query->run, lane->rank);
        if (index == HP_NONE)
            continue;
        size_t members = HP_MIN(group, query->run.ranks.count - index / group * group);
        double scale = 100 / ((double)bin_ns_of(lane) * (double)members);
        for (size_t cell = 0; cell < LANE_CELLS; cell++)
            sums[index / group * LANE_CELLS + cell] += (float)((double)lane->ns[cell] * scale);
    }
    uint8_t *shares = hp_alloc(cells, 1);
    for (size_t i = 0; i < cells; i++)
        shares[i] = (uint8_t)fmaxf(fminf(roundf(sums[i]), 100), 0);
    hp_json_bytes(json, "shares", shares, cells);
    free(shares);
    free(sums);
}

void hp_chart_write_heat(const struct hp_study *study, struct hp_part_limits limits,
                         struct hp_json *json)
{
    const struct hp_query *query = study->query;
    const struct hp_lane_row *lane = query->run.activity.lanes.items;
    bool any = query->run.activity.lanes.count > 0;
    size_t group =
        hp_chart_group(query->run.ranks.count, LANE_CELLS / BYTES_PER_CELL, limits.cells);
    hp_json_integer(json, "from", any ? lane->begin_ns : 0);
    hp_json_integer(json, "binWidth", any ? bin_ns_of(lane) : 0);
    hp_json_integer(json, "bins", any ? HP_TIMELINE_BINS : 0);
    hp_chart_write_groups(query, group, json);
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
static void write_spread(const int64_t *times, size_t ranks, size_t group, struct hp_json *json)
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

void hp_chart_write_spread(const struct hp_study *study, struct hp_part_limits limits,
                           struct hp_json *json)
{
    const struct hp_query *query = study->query;
    const size_t most = WORKING_FUNCTIONS + WAITING_FUNCTIONS;
    struct hp_imbalance_row *chosen = hp_alloc(most, sizeof *chosen);
    size_t count = choose_functions(study->tree, chosen);
    size_t group = hp_chart_group(query->run.ranks.count, most, limits.cells);
    int64_t *times = work_times(study->tree, chosen, count);
    hp_chart_write_groups(query, group, json);
    hp_json_array(json, "functions");
    for (size_t i = 0; i < count; i++) {
        hp_json_object(json, NULL);
        hp_json_text(json, "name", hp_call_tree_name(study->tree, chosen[i].function));
        hp_json_boolean(json, "waits", chosen[i].waits);
        hp_json_boolean(json, "significant", chosen[i].significant);
        write_spread(times + i * query->run.ranks.count, query->run.ranks.count, group, json);
        hp_json_end_object(json);
    }
    hp_json_end_array(json);
    free(times);
    free(chosen);
}

void hp_chart_write_matrix(const struct hp_study *study, struct hp_part_limits limits,
                           struct hp_json *json)
{
    const struct hp_query *query = study->query;
    size_t ranks = 0;
    for (size_t i = 0; i < query->run.pairs.count; i++)
        ranks = HP_MAX(
            ranks,
            (size_t)HP_MAX(query->run.pairs.items[i].src, query->run.pairs.items[i].dst) + 1);
    size_t widest = WIDEST_MATRIX;
    if (query->run.pairs.count > limits.cells)
        widest = HP_MIN(widest, (size_t)sqrt((double)limits.cells));
    size_t group = hp_chart_group(ranks, 1, widest), side = (ranks + group - 1) / group;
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
