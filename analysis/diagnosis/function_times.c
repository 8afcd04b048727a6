#include "analysis/diagnosis/function_times.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void hp_function_times_init(struct hp_function_times *times, size_t side_count,
                            enum hp_time_measure measure)
{
    *times = (struct hp_function_times){.side_count = side_count, .measure = measure};
}

void hp_function_times_deinit(struct hp_function_times *times)
{
    for (size_t i = 0; i < times->functions.count; i++) {
        struct hp_function_time *function = &times->functions.items[i];
        for (size_t side = 0; side < times->side_count; side++)
            free(function->sides[side].ranks.items);
        free(function->sides);
        free(function->callees.items);
        free(function->name);
    }
    free(times->functions.items);
    hp_map_deinit(&times->index);
    hp_map_deinit(&times->arcs);
}

/* Modules play no part, since a rebuilt program may well have another name. */
static uint32_t find_function(struct hp_function_times *times, const struct hp_call_tree *tree,
                              uint32_t f)
{
    const struct hp_query *query = tree->query;
    const char *name =
        tree->functions[f].name ? tree->functions[f].name : hp_function_name(query, f);
    const char *key = *hp_function_full_name(query, f) ? hp_function_full_name(query, f)
                                                       : hp_function_name(query, f);
    uint64_t hash = hp_hash_bytes(key, strlen(key));
    uint64_t *known = hp_map_at(&times->index, hash);
    if (*known)
        return (uint32_t)(*known - 1);
    struct hp_function_time *function = HP_PUSH(times->functions);
    *function =
        (struct hp_function_time){.name = hp_strdup(name),
                                  .key = hash,
                                  .kind = hp_function_kind(query, f),
                                  .starts_or_ends_mpi = hp_function_starts_or_ends_mpi(query, f),
                                  .sides = hp_alloc(times->side_count, sizeof *function->sides)};
    for (size_t side = 0; side < times->side_count; side++)
        function->sides[side].calls =
            function->kind == HP_FRAME_GPU ? 0 : hp_call_tree_calls(tree, f, 0);
    *known = times->functions.count;
    return (uint32_t)(*known - 1);
}

/* The sum over functions of one name is exact only if each count is. */
static void add_calls(struct hp_side_time *time, int64_t calls)
{
    if (!time->has_calls || calls == HP_UNKNOWN)
        time->calls = calls;
    else if (time->calls != HP_UNKNOWN)
        time->calls += calls;
    time->has_calls = true;
}

static void add_time(struct hp_side_time *time, int32_t rank, int64_t ns, uint64_t samples)
{
    size_t at = time->ranks.count;
    while (at && time->ranks.items[at - 1].rank > rank)
        at--;
    if (!at || time->ranks.items[at - 1].rank != rank) {
        for (struct hp_rank_estimate *to = HP_PUSH(time->ranks); to > time->ranks.items + at; to--)
            to[0] = to[-1];
        time->ranks.items[at++] = (struct hp_rank_estimate){.rank = rank};
    }
    hp_ns_add(&time->ranks.items[at - 1].time.ns, ns);
    time->ranks.items[at - 1].samples += samples;
}

static void add_self_times(struct hp_function_times *times, size_t side,
                           const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    uint32_t *places = hp_alloc(query->run.functions.count, sizeof *places);
    for (uint32_t f = 0; f < query->run.functions.count; f++) {
        places[f] = HP_NONE;
        if (!tree->functions[f].self_ns && tree->counts.functions[f].calls == HP_UNKNOWN)
            continue;
        places[f] = find_function(times, tree, f);
        struct hp_function_time *function = &times->functions.items[places[f]];
        function->has_samples |= tree->functions[f].samples > 0;
        add_calls(&function->sides[side], hp_function_calls(tree, f));
    }
    HP_FOR_EACH_RANK (rank, query) {
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank) {
            uint32_t place = places[hp_node_function(query, spent->node)];
            if (spent->self_ns && place != HP_NONE)
                add_time(&times->functions.items[place].sides[side], rank->rank, spent->self_ns,
                         spent->samples);
        }
    }
    free(places);
}

/* Returns the place of each path's function, which the caller frees. */
static uint32_t *add_arcs(struct hp_function_times *times, const struct hp_call_tree *tree)
{
    uint32_t *places = hp_alloc(tree->paths.count, sizeof *places);
    for (size_t p = 0; p < tree->paths.count; p++) {
        const struct hp_path *path = &tree->paths.items[p];
        places[p] = find_function(times, tree, path->function);
        if (path->parent == HP_NONE || path->outermost != p)
            continue;
        uint64_t *known = hp_map_at(&times->arcs, hp_key_of(places[path->parent], places[p]));
        if (!*known)
            *HP_PUSH(times->functions.items[places[path->parent]].callees) = places[p];
        *known = 1;
    }
    return places;
}

/* Recursion counts once. */
static void add_total_work(struct hp_function_times *times, size_t side,
                           const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    uint32_t *places = add_arcs(times, tree);
    HP_FOR_EACH_RANK (rank, query) {
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank) {
            if (!spent->self_ns || hp_frame_waits(hp_node_kind(query, spent->node)))
                continue;
            for (uint32_t p = tree->path_of_node[spent->node]; p != HP_NONE;
                 p = tree->paths.items[p].parent) {
                struct hp_function_time *function = &times->functions.items[places[p]];
                function->has_samples |= spent->samples > 0;
                if (tree->paths.items[p].outermost == p)
                    add_time(&function->sides[side], rank->rank, spent->self_ns, spent->samples);
            }
        }
    }
    free(places);
}

/* Kernels and copies run beside the CPU's time, and so are not in the ranks' profiles. */
static void add_gpu_work(struct hp_function_times *times, size_t side,
                         const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    for (size_t i = 0; i < query->run.activity.gpu_work.count; i++) {
        const struct hp_work_row *row = &query->run.activity.gpu_work.items[i];
        if (row->node == HP_NONE || !row->time.timed)
            continue;
        uint32_t place = find_function(times, tree, hp_node_function(query, row->node));
        struct hp_side_time *time = &times->functions.items[place].sides[side];
        add_calls(time, (int64_t)row->time.count);
        add_time(time, row->rank, row->time.ns, 0);
    }
}

/* Samples divide a rank's measured CPU time, so a function's count varies as a binomial does. Its
 * share is taken of one more sample than there are, so that a few never give certainty. */
static void summarise(struct hp_side_time *time, const struct hp_run *run,
                      const double *rank_samples)
{
    double sum_ns = 0, variance = 0, ranks = (double)run->ranks.count;
    for (size_t i = 0; i < time->ranks.count; i++) {
        struct hp_rank_estimate *own = &time->ranks.items[i];
        double ns = (double)own->time.ns, samples = (double)own->samples;
        if (own->samples) {
            double share = samples / (rank_samples[hp_run_find_rank(run, own->rank)] + 1);
            own->time.variance = ns * ns * (1 - share) / samples;
        }
        sum_ns += ns;
        variance += own->time.variance;
        if (own->time.ns > time->max.ns) {
            time->max = own->time;
            time->max_rank = own->rank;
        }
    }
    time->mean = (struct hp_estimate){.ns = hp_time_round(sum_ns / ranks),
                                      .variance = variance / (ranks * ranks)};
}

void hp_function_times_add(struct hp_function_times *times, size_t side,
                           const struct hp_call_tree *tree)
{
    const struct hp_run *run = &tree->query->run;
    double *rank_samples = hp_alloc(run->ranks.count, sizeof *rank_samples);
    HP_FOR_EACH_RANK (rank, tree->query)
        HP_FOR_EACH_PROFILE_ROW (spent, tree->query, rank)
            rank_samples[rank - run->ranks.items] += (double)spent->samples;
    if (times->measure == HP_TOTAL_WORK) {
        add_total_work(times, side, tree);
    } else {
        add_self_times(times, side, tree);
        add_gpu_work(times, side, tree);
    }
    for (size_t i = 0; i < times->functions.count; i++)
        summarise(&times->functions.items[i].sides[side], run, rank_samples);
    free(rank_samples);
}

const struct hp_function_time *hp_function_times_find(const struct hp_function_times *times,
                                                      const struct hp_function_time *other)
{
    const uint64_t *place = hp_map_find(&times->index, other->key);
    return place ? &times->functions.items[*place - 1] : NULL;
}

bool hp_estimates_differ(struct hp_estimate a, double scale, struct hp_estimate b,
                         double deviations)
{
    return fabs((double)b.ns - (double)a.ns * scale) >
           deviations * sqrt(a.variance * scale * scale + b.variance);
}

double hp_deviations_of_max(double ranks)
{
    return sqrt(2 * log(ranks)) + 2;
}
