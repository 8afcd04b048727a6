/* Findings about what all ranks pay for alike: files, other processes, transfer and cores. */
#include "analysis/diagnosis/verdict_builder.h"
#include "analysis/profile/other_processes.h"
#include "analysis/text/format.h"
#include "analysis/text/layout.h"

#include <math.h>
#include <stdlib.h>

static const double MIN_BLOCKED_FRACTION = 0.25; /* of the run, on every rank */
/* Of the run: waiting for cores then comes before even a large finding about the program. */
static const double DOMINANT_FRACTION = 2.0 / 3;

/* The time in one category of calls. */
struct common_cost {
    struct hp_sums by_function; /* on the critical path */
    uint32_t node;              /* that has most of it there, or HP_NONE */
    int64_t min_ns, max_ns;     /* of any rank; what some have beyond the least is an imbalance */
};

static struct common_cost common_cost_of(const struct hp_query *query,
                                         enum hp_time_category category)
{
    struct common_cost cost = {.node = HP_NONE, .min_ns = INT64_MAX};
    struct hp_sums by_rank = {0}, by_node = {0};
    bool *counts = hp_alloc(query->run.functions.count, sizeof *counts);
    for (uint32_t f = 0; f < query->run.functions.count; f++)
        counts[f] = category == HP_TIME_BLOCKED ? hp_function_is_idle(query, f)
                                                : hp_time_category_of(query, f) == category;
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        if (!counts[hp_node_function(query, row->node)])
            continue;
        hp_sums_add(&cost.by_function, hp_node_function(query, row->node), row->path_ns);
        hp_sums_add(&by_node, row->node, row->path_ns);
        hp_sums_add(&by_rank, (uint64_t)row->rank, row->busy_ns);
    }
    HP_FOR_EACH_RANK (rank, query)
        cost.min_ns = HP_MIN(cost.min_ns, hp_sums_get(&by_rank, (uint64_t)rank->rank));
    cost.max_ns = hp_sums_top(&by_rank).weight;
    uint32_t top = (uint32_t)hp_sums_top(&cost.by_function).index;
    struct hp_order order = hp_sums_sorted(&by_node);
    for (size_t i = 0; by_node.total && i < order.count && cost.node == HP_NONE; i++)
        if (hp_node_function(query, (uint32_t)order.items[i].index) == top)
            cost.node = (uint32_t)order.items[i].index;
    free(order.items);
    free(counts);
    hp_sums_deinit(&by_rank);
    hp_sums_deinit(&by_node);
    return cost;
}

static void *plan_file_io(struct hp_verdict_builder *builder)
{
    int *replay = hp_alloc(1, sizeof *replay);
    *replay = HP_NO_REPLAY;
    struct common_cost cost = common_cost_of(builder->query, HP_TIME_IN_FILE_IO);
    if (cost.node != HP_NONE &&
        (double)cost.min_ns >= HP_MIN_BACKGROUND_FRACTION * hp_verdict_least_baseline_ns(builder)) {
        struct hp_order order = hp_sums_sorted(&cost.by_function);
        struct hp_change changes[HP_MAX_CHANGES];
        size_t count = HP_MIN(order.count, HP_MAX_CHANGES);
        for (size_t i = 0; i < count; i++)
            changes[i] = hp_shortening((uint32_t)order.items[i].index,
                                       (double)cost.min_ns / (double)cost.max_ns);
        *replay = hp_verdict_plan_replay(builder, changes, count, NULL);
        free(order.items);
    }
    hp_sums_deinit(&cost.by_function);
    return replay;
}

static void describe_common_cost(struct hp_strbuf *buffer, const struct hp_verdict_builder *builder,
                                 const char *subject, const struct common_cost *cost)
{
    struct hp_order_entry top = hp_sums_top(&cost->by_function);
    hp_strbuf_add(buffer, "%s takes %s of the critical path's %s, with %s in ", subject,
                  hp_format_time((double)cost->by_function.total).text,
                  hp_format_time((double)builder->context.efficiency.elapsed_ns).text,
                  hp_format_time((double)top.weight).text);
    hp_strbuf_add_function(buffer, builder->context.tree, (uint32_t)top.index);
    hp_strbuf_add(buffer, ".");
}

static void add_file_io(struct hp_verdict_builder *builder, const int *replay)
{
    int64_t saving_ns = hp_verdict_saving_of(builder, *replay);
    if (!hp_verdict_saves_enough(builder, saving_ns, HP_MIN_BACKGROUND_FRACTION))
        return;
    struct common_cost cost = common_cost_of(builder->query, HP_TIME_IN_FILE_IO);
    struct hp_strbuf buffer = {0};
    describe_common_cost(&buffer, builder, "File I/O on all ranks", &cost);
    hp_verdict_add_saving(&buffer, builder, "Doing without what every rank spends on it",
                          saving_ns);
    hp_verdict_add_finding(builder,
                           (struct hp_finding){.kind = "file I/O",
                                               .view = "io",
                                               .node = cost.node,
                                               .saving_ns = saving_ns,
                                               .precedence = HP_OF_PROGRAM},
                           NULL, &buffer);
    hp_sums_deinit(&cost.by_function);
}

/* What the ranks wait for is outside the run, so nothing can be said of a saving. */
static void add_blocking(struct hp_verdict_builder *builder)
{
    struct common_cost cost = common_cost_of(builder->query, HP_TIME_BLOCKED);
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    /* The thread or rank that it waits for may itself be waiting for a core. */
    int64_t for_core_ns = hp_sums_top(&builder->context.core_waits.by_rank).weight;
    if (cost.node != HP_NONE && !builder->query->run.wait_results.scope.items->threaded &&
        (double)(cost.min_ns - for_core_ns) >=
            fmax(MIN_BLOCKED_FRACTION * (double)efficiency->elapsed_ns, HP_MIN_SAVING_NS)) {
        struct hp_strbuf buffer = {0};
        describe_common_cost(&buffer, builder, "Waiting for other processes or threads", &cost);
        struct hp_other_processes others = hp_other_processes_of(builder->query);
        const char *name = NULL;
        if (others.function != HP_NONE && 2 * others.cpu_ns >= cost.min_ns) {
            name = hp_function_name(builder->query, others.function);
            hp_strbuf_add(&buffer,
                          " Meanwhile other processes of the ranks, such as workers, compute for "
                          "%s, most of all in ",
                          hp_format_time((double)others.cpu_ns).text);
            hp_strbuf_add_owned(&buffer, hp_text_fit(name, HP_NAME_WIDTH));
            hp_strbuf_add(&buffer, ".");
        }
        hp_verdict_add_finding(builder,
                               (struct hp_finding){.kind = "off-cpu",
                                                   .view = "osrt-sites",
                                                   .name = name,
                                                   .node = cost.node,
                                                   .saving_ns = HP_UNKNOWN,
                                                   .precedence = HP_OF_PROGRAM},
                               NULL, &buffer);
    }
    hp_sums_deinit(&cost.by_function);
}

/* Polls that never succeeded have no partner, and so look like transfer. */
static int64_t longest_final_polls_ns(const struct hp_query *query)
{
    int64_t ns = 0;
    for (size_t i = 0; i < query->run.final_polls.count; i++)
        ns = HP_MAX(ns, query->run.final_polls.items[i].length_ns);
    return ns;
}

/* `explained_ns` of the time in calls is waiting for cores. */
static void add_transfer(struct hp_verdict_builder *builder, int64_t explained_ns)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    struct common_cost cost = common_cost_of(builder->query, HP_TIME_IN_TRANSFER);
    /* No more than the critical path has of it. */
    int64_t saving_ns = HP_MIN(efficiency->elapsed_ns - efficiency->ideal_ns - explained_ns,
                               cost.by_function.total) -
                        longest_final_polls_ns(builder->query);
    if (cost.node != HP_NONE &&
        (double)saving_ns >=
            fmax(HP_MIN_BACKGROUND_FRACTION * (double)efficiency->elapsed_ns, HP_MIN_SAVING_NS)) {
        struct hp_strbuf buffer = {0};
        describe_common_cost(&buffer, builder, "Communication itself, apart from waiting,", &cost);
        hp_strbuf_add(&buffer, " An ideal network would save %s.",
                      hp_format_time((double)saving_ns).text);
        hp_verdict_add_finding(builder,
                               (struct hp_finding){.kind = "transfer",
                                                   .view = "critical-path",
                                                   .node = cost.node,
                                                   .saving_ns = saving_ns,
                                                   .precedence = builder->shares_cores
                                                                     ? HP_OF_MACHINE
                                                                     : HP_OF_PROGRAM},
                               NULL, &buffer);
    }
    hp_sums_deinit(&cost.by_function);
}

/* Inside a call, waiting for a core cannot be told from transfer. It is taken to be the former for
 * as long as the kernel says that threads were ready. Returns the saving. */
static int64_t add_core_waits(struct hp_verdict_builder *builder)
{
    const struct hp_core_waits *waits = &builder->context.core_waits;
    int64_t elapsed_ns = builder->context.efficiency.elapsed_ns;
    int64_t saving_ns = elapsed_ns - builder->baseline_ns, largest_ns = 0;
    if (waits->by_rank.list.count)
        saving_ns = HP_MIN(saving_ns, waits->by_rank.total);
    if ((double)saving_ns < fmax(HP_MIN_BACKGROUND_FRACTION * (double)elapsed_ns, HP_MIN_SAVING_NS))
        return saving_ns;
    for (size_t i = 0; i < builder->findings->list.count; i++)
        largest_ns = HP_MAX(largest_ns, builder->findings->list.items[i].saving_ns);
    /* Whoever starts more ranks than there are cores asks about the program. */
    bool is_by_choice = hp_job_oversubscribes(waits) &&
                        2 * hp_rank_set_size(&waits->ranks) > builder->query->run.ranks.count;
    bool dominates = !is_by_choice && saving_ns > largest_ns &&
                     (!hp_verdict_saves_enough(builder, largest_ns, HP_MIN_BACKGROUND_FRACTION) ||
                      (double)saving_ns >= DOMINANT_FRACTION * (double)elapsed_ns);
    struct hp_strbuf buffer = {0};
    hp_describe_core_waits(&buffer, &builder->context);
    hp_strbuf_add(&buffer, " A free core for each thread would save up to %s of %s.",
                  hp_format_time((double)saving_ns).text, hp_format_time((double)elapsed_ns).text);
    hp_verdict_add_finding(
        builder,
        (struct hp_finding){.kind = hp_job_oversubscribes(waits) ? "oversubscribed" : "off-cpu",
                            .view = "threads",
                            .node = HP_NODE_OFF_CPU,
                            .saving_ns = saving_ns,
                            .precedence = dominates ? HP_DOMINATES : HP_OF_MACHINE},
        &waits->ranks, &buffer);
    return saving_ns;
}

static void add_common_costs(struct hp_verdict_builder *builder, void *planned)
{
    add_file_io(builder, planned);
    add_blocking(builder);
    add_transfer(builder, builder->shares_cores ? add_core_waits(builder) : 0);
    free(planned);
}

const struct hp_finding_source hp_common_findings = {.plan = plan_file_io,
                                                     .judge = add_common_costs};
