#include "analysis/system/host_diagnosis.h"
#include "analysis/system/usage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double MAIN_PART = 0.1;    /* of the CPU time, for a function to be a main one */
static const double SLOWER = 1.1;       /* than the other hosts */
static const double EVEN_WITHIN = 1.2;  /* the main functions' most ratio over their least */
static const double MUCH_OFF_CPU = 0.2; /* of the time outside calls */

const char *hp_host_condition_name(enum hp_host_condition condition)
{
    static const char *const names[] = {"normal",    "oversubscribed", "off the CPU",
                                        "slow host", "more work",      "slow host or more work"};
    return names[condition];
}

static void keep_fullest_binding(struct hp_host_diagnosis *host, size_t ranks, size_t cores)
{
    if (cores &&
        (!host->fullest_cores || ranks * host->fullest_cores > host->fullest_ranks * cores)) {
        host->fullest_ranks = ranks;
        host->fullest_cores = cores;
    }
}

static void count_cores(struct hp_host_diagnosis *hosts, const struct hp_query *query)
{
    struct hp_rank_set *cores = hp_alloc(query->run.hosts.count, sizeof *cores);
    struct hp_sums bindings = {0};
    HP_FOR_EACH_RANK (rank, query) {
        const char *cpus = hp_query_text(query, rank->cpus);
        struct hp_rank_set own = hp_cores_parse(cpus);
        hp_rank_set_add(&hosts[rank->host].ranks, rank->rank, rank->rank);
        if (own.count) {
            uint64_t key = hp_hash_mix(hp_hash_bytes(cpus, strlen(cpus)), rank->host);
            keep_fullest_binding(&hosts[rank->host], (size_t)hp_sums_add(&bindings, key, 1)->weight,
                                 hp_rank_set_size(&own));
        }
        for (size_t i = 0; i < own.count; i++)
            hp_rank_set_add(&cores[rank->host], own.ranges[i].first, own.ranges[i].last);
        hp_rank_set_deinit(&own);
    }
    for (size_t h = 0; h < query->run.hosts.count; h++) {
        hosts[h].cores = hp_rank_set_size(&cores[h]);
        keep_fullest_binding(&hosts[h], hp_rank_set_size(&hosts[h].ranks), hosts[h].cores);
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

static void diagnose(struct hp_host_diagnosis *host, const struct hp_sums *own,
                     const struct hp_sums *all, double all_ranks)
{
    double ranks = (double)hp_rank_set_size(&host->ranks);
    size_t main_functions = 0;
    host->cpu_ns = own->total;
    host->ratio = against_others(own->total, all->total, ranks, all_ranks);
    host->min_ratio = host->max_ratio = NAN;
    for (size_t i = 0; !isnan(host->ratio) && i < all->list.count; i++) {
        struct hp_order_entry sum = all->list.items[i];
        int64_t own_ns = hp_sums_get(own, sum.index);
        if ((double)own_ns < MAIN_PART * (double)own->total &&
            (double)(sum.weight - own_ns) < MAIN_PART * (double)(all->total - own->total))
            continue;
        double ratio = against_others(own_ns, sum.weight, ranks, all_ranks);
        host->min_ratio = fmin(host->min_ratio, isnan(ratio) ? INFINITY : ratio);
        host->max_ratio = fmax(host->max_ratio, isnan(ratio) ? INFINITY : ratio);
        main_functions++;
    }
    if (host->fullest_ranks > host->fullest_cores)
        host->condition = HP_HOST_OVERSUBSCRIBED;
    else if (host->ratio >= SLOWER && main_functions < 2)
        host->condition = HP_HOST_SLOW_OR_BUSY;
    else if (host->ratio >= SLOWER)
        host->condition =
            host->min_ratio >= SLOWER && host->max_ratio <= EVEN_WITHIN * host->min_ratio
                ? HP_HOST_SLOW
                : HP_HOST_MORE_WORK;
    else if ((double)host->off_cpu_ns > MUCH_OFF_CPU * (double)(host->off_cpu_ns + host->cpu_ns))
        host->condition = HP_HOST_OFF_CPU;
}

struct hp_host_diagnosis *hp_host_diagnoses_create(const struct hp_query *query)
{
    const struct hp_wait_results *waiting = &query->run.wait_results;
    struct hp_host_diagnosis *hosts = hp_alloc(query->run.hosts.count, sizeof *hosts);
    struct hp_sums *code = hp_alloc(query->run.hosts.count, sizeof *code), all = {0};
    count_cores(hosts, query);
    for (size_t i = 0; i < waiting->critical.count; i++) {
        const struct hp_critical_row *row = &waiting->critical.items[i];
        uint32_t host = query->run.ranks.items[hp_run_find_rank(&query->run, row->rank)].host;
        uint32_t function = hp_node_function(query, row->node);
        enum hp_time_category activity = hp_time_category_of(query, function);
        if (activity == HP_TIME_OFF_CPU)
            hosts[host].off_cpu_ns += row->busy_ns;
        if (activity == HP_TIME_IN_CODE) {
            hp_sums_add(&code[host], function, row->busy_ns);
            hp_sums_add(&all, function, row->busy_ns);
        }
    }
    for (size_t i = 0; i < waiting->causes.count; i++) {
        const struct hp_cause_row *row = &waiting->causes.items[i];
        hosts[query->run.ranks.items[hp_run_find_rank(&query->run, row->rank)].host].cost_ns +=
            row->cost_ns;
    }
    for (size_t h = 0; h < query->run.hosts.count; h++) {
        diagnose(&hosts[h], &code[h], &all, (double)query->run.ranks.count);
        hp_sums_deinit(&code[h]);
    }
    hp_sums_deinit(&all);
    free(code);
    return hosts;
}

void hp_host_diagnoses_destroy(struct hp_host_diagnosis *hosts, const struct hp_query *query)
{
    for (size_t h = 0; h < query->run.hosts.count; h++)
        hp_rank_set_deinit(&hosts[h].ranks);
    free(hosts);
}
