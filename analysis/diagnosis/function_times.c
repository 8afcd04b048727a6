#include "analysis/diagnosis/function_times.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void hp_function_times_init(struct hp_function_times *times, size_t side_count)
{
    *times = (struct hp_function_times){.side_count = side_count};
}

void hp_function_times_deinit(struct hp_function_times *times)
{
    for (size_t i = 0; i < times->functions.count; i++) {
        struct hp_function_time *function = &times->functions.items[i];
        for (size_t side = 0; side < times->side_count; side++)
            free(function->sides[side].ranks.items);
        free(function->sides);
        free(function->name);
    }
    free(times->functions.items);
    hp_map_deinit(&times->index);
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
    uint64_t *known = hp_map_at(&times->index, hp_hash_bytes(key, strlen(key)));
    if (*known)
        return (uint32_t)(*known - 1);
    struct hp_function_time *function = HP_PUSH(times->functions);
    *function =
        (struct hp_function_time){.name = hp_strdup(name),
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

/* Fills `rank_samples`, by index into the query's ranks. */
static void add_profiles(struct hp_function_times *times, size_t side,
                         const struct hp_call_tree *tree, double *rank_samples)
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
            rank_samples[rank - query->run.ranks.items] += (double)spent->samples;
            if (spent->self_ns && place != HP_NONE)
                add_time(&times->functions.items[place].sides[side], rank->rank, spent->self_ns,
                         spent->samples);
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
    add_profiles(times, side, tree, rank_samples);
    add_gpu_work(times, side, tree);
    for (size_t i = 0; i < times->functions.count; i++)
        summarise(&times->functions.items[i].sides[side], run, rank_samples);
    free(rank_samples);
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
