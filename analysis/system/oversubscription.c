#include "analysis/system/oversubscription.h"

#include "analysis/profile/order.h"
#include "analysis/text/format.h"
#include "analysis/text/strbuf.h"

#include <stdlib.h>

/* A thread is busy if it wanted a core for this part of its rank's time, and this long. */
static const double BUSY_SHARE = 0.25, MIN_BUSY_NS = 1e8;
/* Cores are oversubscribed if their threads waited for a core for this part of the time that they
 * wanted one. */
static const double MIN_RUNNABLE_SHARE = 0.2;
static const double IDLE_SHARE = 0.5;

enum {
    RANGES_SHOWN = 4
};

struct busy_thread {
    const struct hp_thread_use *use;
    struct hp_rank_set cores;
};

struct host {
    const struct hp_usage *usage;
    uint32_t number;
    HP_ARRAY(struct busy_thread) threads;
    const struct hp_core_use *cores, *end_core;
};

/* The busy threads that may use only `cores`. */
struct core_group {
    uint32_t host;
    const char *cores;
    size_t core_count, threads;
    struct hp_rank_set ranks, spare;
    double runnable_ns, wanted_ns, spare_idle_ns, spare_known_ns;
};

static void core_group_deinit(struct core_group *group)
{
    hp_rank_set_deinit(&group->ranks);
    hp_rank_set_deinit(&group->spare);
}

static double wanted_ns(const struct hp_thread_use_row *row)
{
    return (double)hp_thread_running_ns(row) + (double)row->runnable_ns;
}

static bool is_busy(const struct hp_thread_use *use)
{
    double life_ns = (double)(use->rank->end_ns - use->rank->begin_ns);
    return use->sum.runnable_ns >= 0 && use->sum.role != HP_THREAD_POOLED &&
           wanted_ns(&use->sum) >= HP_MAX(BUSY_SHARE * life_ns, MIN_BUSY_NS);
}

static bool is_within(const struct hp_rank_set *part, const struct hp_rank_set *whole)
{
    size_t at = 0;
    for (size_t i = 0; i < part->count; i++) {
        while (at < whole->count && whole->ranges[at].last < part->ranges[i].last)
            at++;
        if (at == whole->count || whole->ranges[at].first > part->ranges[i].first)
            return false;
    }
    return part->count;
}

/* A core is spare if it was mostly idle, or if none of the job's busy threads may use it. */
static void find_spare(const struct host *host, const struct hp_rank_set *taken,
                       struct core_group *group)
{
    const struct hp_query *query = host->usage->query;
    for (const struct hp_core_use *core = host->cores; core < host->end_core; core++) {
        double known_ns = (double)hp_core_known_ns(&core->sum);
        if (known_ns <= 0 || hp_rank_set_has(taken, core->sum.core))
            continue;
        /* A rank that is not among the chosen ones may use any core. */
        bool is_used = (int64_t)query->run.ranks.count < hp_summary(query)->world_size;
        for (size_t i = 0; i < host->threads.count && !is_used; i++)
            is_used = hp_rank_set_has(&host->threads.items[i].cores, core->sum.core);
        if (is_used && (double)core->sum.idle_ns < IDLE_SHARE * known_ns)
            continue;
        hp_rank_set_add(&group->spare, core->sum.core, core->sum.core);
        group->spare_idle_ns += (double)core->sum.idle_ns;
        group->spare_known_ns += known_ns;
    }
}

/* The busy threads within the cores of `centre`. `spare` is empty if the cores suffice. */
static struct core_group group_around(const struct host *host, const struct busy_thread *centre)
{
    struct core_group group = {.host = host->number,
                               .cores = hp_query_text(host->usage->query, centre->use->sum.cpus),
                               .core_count = hp_rank_set_size(&centre->cores)};
    for (size_t i = 0; i < host->threads.count; i++) {
        const struct hp_thread_use *use = host->threads.items[i].use;
        if (!is_within(&host->threads.items[i].cores, &centre->cores))
            continue;
        group.threads++;
        group.runnable_ns += (double)use->sum.runnable_ns;
        group.wanted_ns += wanted_ns(&use->sum);
        hp_rank_set_add(&group.ranks, use->rank->rank, use->rank->rank);
    }
    if (group.threads > group.core_count &&
        group.runnable_ns >= MIN_RUNNABLE_SHARE * group.wanted_ns)
        find_spare(host, &centre->cores, &group);
    return group;
}

/* Adds the ranks of all oversubscribed groups to `all`, and keeps the one that waited
 * longest in `worst`. */
static void search_host(const struct host *host, struct core_group *worst, struct hp_rank_set *all)
{
    struct hp_map tried = {0};
    for (size_t i = 0; i < host->threads.count; i++) {
        uint64_t *seen = hp_map_at(&tried, host->threads.items[i].use->sum.cpus);
        if (*seen)
            continue;
        *seen = true;
        struct core_group group = group_around(host, &host->threads.items[i]);
        for (size_t r = 0; group.spare.count && r < group.ranks.count; r++)
            hp_rank_set_add(all, group.ranks.ranges[r].first, group.ranks.ranges[r].last);
        if (group.spare.count && group.runnable_ns > worst->runnable_ns) {
            core_group_deinit(worst);
            *worst = group;
        } else {
            core_group_deinit(&group);
        }
    }
    hp_map_deinit(&tried);
}

static void search(const struct hp_usage *usage, struct core_group *worst, struct hp_rank_set *all)
{
    struct hp_order busy = {0};
    for (size_t i = 0; i < usage->threads.count; i++)
        if (is_busy(&usage->threads.items[i]))
            hp_order_add(&busy, i, -(int64_t)usage->threads.items[i].rank->host, 0);
    hp_order_sort(&busy);
    for (size_t at = 0, core = 0; at < busy.count && usage->cores.count;) {
        struct host host = {.usage = usage, .number = (uint32_t)-busy.items[at].weight};
        for (; at < busy.count && -busy.items[at].weight == host.number; at++) {
            const struct hp_thread_use *use = &usage->threads.items[busy.items[at].index];
            *HP_PUSH(host.threads) = (struct busy_thread){
                use, hp_cores_parse(hp_query_text(usage->query, use->sum.cpus))};
        }
        while (core < usage->cores.count && usage->cores.items[core].host < host.number)
            core++;
        host.cores = usage->cores.items + core;
        while (core < usage->cores.count && usage->cores.items[core].host == host.number)
            core++;
        host.end_core = usage->cores.items + core;
        search_host(&host, worst, all);
        for (size_t i = 0; i < host.threads.count; i++)
            hp_rank_set_deinit(&host.threads.items[i].cores);
        free(host.threads.items);
    }
    free(busy.items);
}

static void describe(const struct hp_query *query, const struct core_group *group,
                     const struct hp_rank_set *all, struct hp_strbuf *buffer)
{
    size_t ranks = hp_rank_set_size(&group->ranks), spare_count = hp_rank_set_size(&group->spare);
    char *spare = hp_rank_set_format(&group->spare, RANGES_SHOWN);
    if (group->threads > ranks)
        hp_strbuf_add(buffer, "%zu busy threads of %s", group->threads,
                      hp_format_ranks(&group->ranks).text);
    else
        hp_strbuf_begin_sentence(buffer, hp_format_ranks(&group->ranks).text);
    hp_strbuf_add(buffer,
                  " share core%s %s of %s, and waited %.0f%% of the time for their turn, while "
                  "core%s %s had little of the job's work and %s %.0f%% idle.",
                  group->core_count == 1 ? "" : "s", group->cores, hp_hostname(query, group->host),
                  100 * group->runnable_ns / group->wanted_ns, spare_count == 1 ? "" : "s", spare,
                  spare_count == 1 ? "was" : "were",
                  100 * group->spare_idle_ns / group->spare_known_ns);
    if (hp_rank_set_size(all) > ranks)
        hp_strbuf_add(buffer, " In all, %s share cores in this way.", hp_format_ranks(all).text);
    hp_strbuf_add(buffer,
                  group->threads > ranks
                      ? " Give each rank a core for each thread: mpirun --map-by slot:PE=N, "
                        "or srun --cpus-per-task N; and check OMP_PLACES."
                      : " Bind each rank to a core of its own: mpirun --bind-to core, or "
                        "srun --cpu-bind cores.");
    free(spare);
}

char *hp_oversubscription_describe(const struct hp_usage *usage)
{
    struct core_group worst = {0};
    struct hp_rank_set all = {0};
    struct hp_strbuf buffer = {0};
    search(usage, &worst, &all);
    if (worst.spare.count)
        describe(usage->query, &worst, &all, &buffer);
    core_group_deinit(&worst);
    hp_rank_set_deinit(&all);
    return hp_strbuf_take(&buffer);
}
