#include "analysis/system/host_diagnosis.h"
#include "analysis/system/usage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double MAIN_PART = 0.1;    /* of the CPU time, for a function to be a main one */
static const double SLOWER = 1.1;       /* than the other hosts */
static const double EVEN_WITHIN = 1.2;  /* the main functions' most ratio over their least */
static const double MUCH_OFF_CPU = 0.2; /* of the time outside calls */

const char *hp_diagnosis_name(enum hp_diagnosis diagnosis)
{
    static const char *const names[] = {"normal",    "oversubscribed", "off the CPU",
                                        "slow host", "more work",      "slow host or more work"};
    return names[diagnosis];
}

static void consider_crowd(struct hp_place *place, size_t ranks, size_t cores)
{
    if (cores && (!place->crowd_cores || ranks * place->crowd_cores > place->crowd_ranks * cores)) {
        place->crowd_ranks = ranks;
        place->crowd_cores = cores;
    }
}

static void count_cores(struct hp_place *places, const struct hp_query *query)
{
    struct hp_rank_set *cores = hp_alloc(query->run.hosts.count, sizeof *cores);
    struct hp_sums bindings = {0};
    HP_FOR_EACH_RANK (rank, query) {
        const char *cpus = hp_query_text(query, rank->cpus);
        struct hp_rank_set own = hp_cores_parse(cpus);
        hp_rank_set_add(&places[rank->host].ranks, rank->rank, rank->rank);
        if (own.count) {
            uint64_t key = hp_hash_mix(hp_hash_bytes(cpus, strlen(cpus)), rank->host);
            consider_crowd(&places[rank->host], (size_t)hp_sums_add(&bindings, key, 1)->weight,
                           hp_rank_set_size(&own));
        }
        for (size_t i = 0; i < own.count; i++)
            hp_rank_set_add(&cores[rank->host], own.ranges[i].first, own.ranges[i].last);
        hp_rank_set_deinit(&own);
    }
    for (size_t h = 0; h < query->run.hosts.count; h++) {
        places[h].cores = hp_rank_set_size(&cores[h]);
        consider_crowd(&places[h], hp_rank_set_size(&places[h].ranks), places[h].cores);
        hp_rank_set_deinit(&cores[h]);
    }
    hp_sums_deinit(&bindings);
    free(cores);
}

static double against_others(int64_t own_ns, int64_t all_ns, double own_ranks, double all_ranks)
{
    if (own_ranks == 0 || own_ranks == all_ranks || own_ns == all_ns)
        return NAN;
    return (double)own_ns / own_ranks / ((double)(all_ns - own_ns) / (all_ranks - own_ranks));
}

static void diagnose(struct hp_place *place, const struct hp_sums *own, const struct hp_sums *all,
                     double all_ranks)
{
    double ranks = (double)hp_rank_set_size(&place->ranks);
    size_t main_functions = 0;
    place->cpu_ns = own->total;
    place->ratio = against_others(own->total, all->total, ranks, all_ranks);
    place->least_ratio = place->most_ratio = NAN;
    for (size_t i = 0; !isnan(place->ratio) && i < all->sums.count; i++) {
        struct hp_ranked sum = all->sums.items[i];
        int64_t own_ns = hp_sums_get(own, sum.index);
        if ((double)own_ns < MAIN_PART * (double)own->total &&
            (double)(sum.weight - own_ns) < MAIN_PART * (double)(all->total - own->total))
            continue;
        double ratio = against_others(own_ns, sum.weight, ranks, all_ranks);
        place->least_ratio = fmin(place->least_ratio, isnan(ratio) ? INFINITY : ratio);
        place->most_ratio = fmax(place->most_ratio, isnan(ratio) ? INFINITY : ratio);
        main_functions++;
    }
    if (place->crowd_ranks > place->crowd_cores)
        place->diagnosis = HP_PLACE_OVERSUBSCRIBED;
    else if (place->ratio >= SLOWER && main_functions < 2)
        place->diagnosis = HP_PLACE_SLOW_OR_BUSY;
    else if (place->ratio >= SLOWER)
        place->diagnosis =
            place->least_ratio >= SLOWER && place->most_ratio <= EVEN_WITHIN * place->least_ratio
                ? HP_PLACE_SLOW
                : HP_PLACE_MORE_WORK;
    else if ((double)place->off_cpu_ns > MUCH_OFF_CPU * (double)(place->off_cpu_ns + place->cpu_ns))
        place->diagnosis = HP_PLACE_OFF_CPU;
}

struct hp_place *hp_places_create(const struct hp_query *query)
{
    const struct hp_wait_results *waiting = &query->run.waiting;
    struct hp_place *places = hp_alloc(query->run.hosts.count, sizeof *places);
    struct hp_sums *code = hp_alloc(query->run.hosts.count, sizeof *code), all = {0};
    count_cores(places, query);
    for (size_t i = 0; i < waiting->critical.count; i++) {
        const struct hp_critical_row *row = &waiting->critical.items[i];
        uint32_t host = query->run.ranks.items[hp_run_find_rank(&query->run, row->rank)].host;
        uint32_t function = hp_node_function(query, row->node);
        enum hp_use activity = hp_use_of(query, function);
        if (activity == HP_USE_OFF_CPU)
            places[host].off_cpu_ns += row->busy_ns;
        if (activity == HP_USE_CODE) {
            hp_sums_add(&code[host], function, row->busy_ns);
            hp_sums_add(&all, function, row->busy_ns);
        }
    }
    for (size_t i = 0; i < waiting->causes.count; i++) {
        const struct hp_cause_row *row = &waiting->causes.items[i];
        places[query->run.ranks.items[hp_run_find_rank(&query->run, row->rank)].host].cost_ns +=
            row->cost_ns;
    }
    for (size_t h = 0; h < query->run.hosts.count; h++) {
        diagnose(&places[h], &code[h], &all, (double)query->run.ranks.count);
        hp_sums_deinit(&code[h]);
    }
    hp_sums_deinit(&all);
    free(code);
    return places;
}

void hp_places_destroy(struct hp_place *places, const struct hp_query *query)
{
    for (size_t h = 0; h < query->run.hosts.count; h++)
        hp_rank_set_deinit(&places[h].ranks);
    free(places);
}
