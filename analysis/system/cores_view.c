#include "analysis/profile/call_statistics.h"
#include "analysis/profile/view.h"
#include "analysis/system/oversubscription.h"

#include <math.h>
#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "host", .type = HP_TEXT},
    {.name = "core", .type = HP_INTEGER},
    {.name = "busy_percent", .type = HP_REAL},
    {.name = "system_percent", .type = HP_REAL},
    {.name = "job_s", .type = HP_SECONDS},
    {.name = "runnable_s", .type = HP_SECONDS},
    {.name = "bound_ranks", .type = HP_RANKS},
    {.name = "seen_ranks", .type = HP_RANKS},
    {.name = "physical", .type = HP_INTEGER, .data_only = true},
    {0},
};

/* A rank may use the cores of all its threads, apart from those that MPI or CUDA has started. */
static void bind_cores(const struct hp_usage *usage, const size_t *first_core,
                       struct hp_rank_set *bound)
{
    const struct hp_thread_use *last = NULL;
    for (size_t i = 0; i < usage->threads.count; i++) {
        const struct hp_thread_use *use = &usage->threads.items[i];
        if (use->sum.role == HP_THREAD_LIBRARY ||
            (last && last->rank == use->rank && last->sum.cpus == use->sum.cpus))
            continue;
        last = use;
        struct hp_rank_set cores = hp_cores_parse(hp_query_text(usage->query, use->sum.cpus));
        for (size_t at = first_core[use->rank->host]; at < first_core[use->rank->host + 1]; at++)
            if (hp_rank_set_has(&cores, usage->cores.items[at].sum.core))
                hp_rank_set_add(&bound[at], use->rank->rank, use->rank->rank);
        hp_rank_set_deinit(&cores);
    }
}

/* By place in the usage's cores. The caller frees them. */
static struct hp_rank_set *find_bound_ranks(const struct hp_usage *usage)
{
    struct hp_rank_set *bound = hp_alloc(usage->cores.count, sizeof *bound);
    size_t *first_core = hp_alloc(usage->query->run.hosts.count + 1, sizeof *first_core);
    for (size_t i = 0; i < usage->cores.count; i++)
        first_core[usage->cores.items[i].host + 1]++;
    for (size_t host = 0; host < usage->query->run.hosts.count; host++)
        first_core[host + 1] += first_core[host];
    bind_cores(usage, first_core, bound);
    free(first_core);
    return bound;
}

static void add_row(const struct hp_query *query, const struct hp_core_use *core,
                    const struct hp_rank_set *bound, struct hp_table *table)
{
    const struct hp_core_use_row *sum = &core->sum;
    double percent = hp_core_known_ns(sum) ? 100 / (double)hp_core_known_ns(sum) : NAN;
    char *bound_ranks = hp_rank_set_format(bound, 0), *seen = hp_rank_set_format(&core->ranks, 0);
    HP_TABLE_ADD(table, {.text = hp_hostname(query, core->host)}, {.integer = sum->core},
                 {.real = (double)(sum->user_ns + sum->system_ns) * percent},
                 {.real = (double)sum->system_ns * percent}, {.integer = core->running_ns},
                 {.integer = core->runnable_ns < 0 ? HP_UNKNOWN : core->runnable_ns},
                 {.text = bound_ranks}, {.text = seen},
                 {.integer = sum->physical < 0 ? HP_UNKNOWN : sum->physical});
    free(bound_ranks);
    free(seen);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    if (!hp_note_selection_of_readings(context->query, HP_CORE_USE_TABLE, table))
        return;
    struct hp_usage usage;
    hp_usage_init(&usage, context->query);
    struct hp_rank_set *bound = find_bound_ranks(&usage);
    bool knows_all = true;
    for (size_t i = 0; i < usage.cores.count; i++) {
        add_row(context->query, &usage.cores.items[i], &bound[i], table);
        knows_all &= hp_core_known_ns(&usage.cores.items[i].sum) > 0;
        hp_rank_set_deinit(&bound[i]);
    }
    char *oversubscription = hp_oversubscription_describe(&usage);
    if (*oversubscription)
        hp_table_note(table, "%s", oversubscription);
    if (!usage.cores.count)
        hp_table_note(table, HP_NOTE_NO_USAGE);
    else if (knows_all)
        hp_table_note(table, "The percentages are of all processes on the host. job_s is these "
                             "ranks' CPU time, by where each thread was last seen.");
    else
        hp_table_note(table, "One rank of each host records how busy its cores are, which takes a "
                             "tenth of a second; --ranks may have left it out.");
    free(oversubscription);
    free(bound);
    hp_usage_deinit(&usage);
}

const struct hp_view hp_cores_view = {
    .name = "cores",
    .summary = "The use of each core of each host, and the ranks bound to it",
    .columns = columns,
    .fill = fill,
};
