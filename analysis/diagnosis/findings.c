/* Decides the findings, in three steps:
 *
 * 1. Plan. Each candidate adds the replay of its remedy to a list. Candidates are root causes of
 *    waits, losses among threads, slow steps, and what all ranks pay for alike.
 * 2. Replay. The whole list shares two scans of the events. The merge stores the results.
 * 3. Judge. A candidate whose remedy saves enough is a finding.
 *
 * Where threads wait for cores, who waits for whom is much a matter of chance. The program is then
 * judged on a baseline, its replay with a core for each thread, and the way from the run to that is
 * a finding of its own. */
#include "analysis/diagnosis/findings.h"

#include "analysis/diagnosis/differences.h"
#include "analysis/diagnosis/hangs.h"
#include "analysis/diagnosis/totals_text.h"
#include "analysis/diagnosis/verdict_builder.h"
#include "analysis/system/endings.h"
#include "analysis/text/format.h"
#include "merge/symbols/system.h"

#include <math.h>
#include <stdlib.h>

/* A run that has totals or lost events gets findings only if the analysed time is at least this
 * part of a rank's mean time between MPI_Init and MPI_Finalize. */
static const double MIN_COVERAGE = 0.5;
static const double HEALTHY_EFFICIENCY = 0.85;
/* From these on, the time before MPI_Init and after MPI_Finalize is mentioned. */
static const double MIN_OUTSIDE_PART = 0.25, MIN_OUTSIDE_NS = 0.5e9;

/* Each may look at the findings of those before it. */
static const struct hp_finding_source *const sources[] = {&hp_thread_findings, &hp_cause_findings,
                                                          &hp_step_findings, &hp_common_findings};

/* ---- The headline --------------------------------------------------------------------------- */

/* The phase that holds most of the critical path, or failing one its longest function. */
static void add_hottest(struct hp_strbuf *buffer, const struct hp_verdict_builder *builder)
{
    const struct hp_query *query = builder->query;
    struct hp_sums by_function = {0};
    struct hp_costs costs = {0};
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        uint32_t function = hp_node_function(query, row->node);
        bool spins =
            builder->shares_cores && hp_module_is_openmp(hp_function_module(query, function));
        if (!row->path_ns || row->node == HP_NODE_OFF_CPU || spins ||
            hp_frame_waits(hp_node_kind(query, row->node)))
            continue;
        hp_sums_add(&by_function, function, row->path_ns);
        *HP_PUSH(costs) = (struct hp_cost){
            .ns = (double)row->path_ns, .samples = (double)row->samples, .node = row->node};
    }
    struct hp_order_entry top = hp_sums_top(&by_function);
    uint32_t phase = hp_phase_find(&builder->context.finder, &costs, NULL);
    if (phase != HP_NONE && !builder->context.finder.spans_run[phase])
        top = (struct hp_order_entry){.index = hp_node_function(query, phase),
                                      .weight = llround(hp_costs_within(query, &costs, phase))};
    if (hp_verdict_saves_enough(builder, top.weight, HP_MIN_FINDING_FRACTION) &&
        hp_function_kind(query, top.index) != HP_FRAME_LABEL) {
        hp_strbuf_begin_sentence(buffer, "To go faster, start with ");
        hp_strbuf_add_function(buffer, builder->context.tree, (uint32_t)top.index);
        hp_strbuf_add(buffer, ", which takes %s of %s.", hp_format_time((double)top.weight).text,
                      hp_format_time((double)builder->context.efficiency.elapsed_ns).text);
    }
    hp_sums_deinit(&by_function);
    free(costs.items);
}

static void add_efficiency(struct hp_strbuf *buffer, const struct hp_efficiency *efficiency)
{
    if (isnan(efficiency->parallel)) {
        hp_strbuf_add(buffer, HP_NOTE_NO_WAITS_SEEN);
        return;
    }
    hp_strbuf_add(buffer, "Parallel efficiency %.0f%%", 100 * efficiency->parallel);
    if (!isnan(efficiency->load_balance))
        hp_strbuf_add(buffer, " (load balance %.0f%%, communication %.0f%%)",
                      100 * efficiency->load_balance, 100 * efficiency->communication);
    if (!isnan(efficiency->hybrid))
        hp_strbuf_add(buffer, "; with OpenMP's threads, %.0f%%", 100 * efficiency->hybrid);
    hp_strbuf_add(buffer, ".");
}

/* The rank with the most time before MPI_Init and after MPI_Finalize, if that is much of the run;
 * otherwise a weight of 0. */
static struct hp_order_entry time_outside_mpi_span(const struct hp_query *query)
{
    const struct hp_wait_scope_row *scope = query->run.wait_results.scope.items;
    struct hp_order_entry most = {0};
    if (query->is_of_interval || query->is_of_region || !hp_summary(query)->complete ||
        scope->cut_short)
        return most;
    bool *is_start_or_end = hp_alloc(query->run.functions.count, sizeof *is_start_or_end);
    for (size_t f = 0; f < query->run.functions.count; f++)
        is_start_or_end[f] = hp_function_starts_or_ends_mpi(query, f);
    HP_FOR_EACH_RANK (rank, query) {
        int64_t ns = rank->wall_ns - (scope->end_ns - scope->begin_ns);
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
            ns -= is_start_or_end[hp_node_function(query, spent->node)] ? spent->self_ns : 0;
        if (ns > most.weight &&
            (double)ns >= fmax(MIN_OUTSIDE_PART * (double)rank->wall_ns, MIN_OUTSIDE_NS))
            most = (struct hp_order_entry){.index = (size_t)rank->rank, .weight = ns};
    }
    free(is_start_or_end);
    return most;
}

static void add_coverage(struct hp_strbuf *buffer, const struct hp_query *query)
{
    if (hp_query_is_running(query))
        return; /* the outcome's text says so */
    if (!hp_summary(query)->complete)
        hp_strbuf_begin_sentence(buffer,
                                 "This covers only what was recorded of an incomplete run.");
    else if (query->run.wait_results.scope.items->cut_short)
        hp_strbuf_begin_sentence(buffer, "This covers only the part of the run that was traced.");
    else if (!query->is_of_interval && hp_query_has_pauses(query))
        hp_strbuf_begin_sentence(buffer, "This covers only the time in which recording was on.");
    struct hp_order_entry outside = time_outside_mpi_span(query);
    if (outside.weight)
        hp_strbuf_add(buffer,
                      " This leaves out %s that rank %zu spends before MPI_Init or after "
                      "MPI_Finalize; 'hprof-report flat' includes that.",
                      hp_format_time((double)outside.weight).text, (size_t)outside.index);
}

/* For a run with no finding about the program's own work. */
static void add_health(struct hp_strbuf *buffer, const struct hp_verdict_builder *builder)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    size_t of_machine = 0, count = builder->findings->list.count;
    for (size_t i = 0; i < count; i++)
        of_machine +=
            builder->findings->list.items[i].node == HP_NODE_OFF_CPU && builder->shares_cores;
    double parallel = efficiency->parallel;
    if (builder->shares_cores && !isnan(parallel))
        parallel = efficiency->mean_working_ns / (double)builder->baseline_ns;
    bool is_healthy = parallel >= HEALTHY_EFFICIENCY && hp_summary(builder->query)->complete &&
                      !(efficiency->openmp < HEALTHY_EFFICIENCY && !builder->shares_cores);
    if (builder->has_failed)
        return;
    if (count > of_machine || (count && !is_healthy)) {
        hp_strbuf_begin_sentence(buffer, "No imbalance in the code keeps ranks waiting for long.");
        return;
    }
    if (is_healthy && time_outside_mpi_span(builder->query).weight)
        hp_strbuf_begin_sentence(buffer, "The rest is healthy: its work is balanced.");
    else if (is_healthy)
        hp_strbuf_begin_sentence(buffer,
                                 count ? "The program itself is healthy: its work is balanced."
                                       : "The run is healthy: the work is balanced, and ranks "
                                         "seldom wait for each other.");
    else if (HP_MIN_BACKGROUND_FRACTION * (double)efficiency->elapsed_ns < HP_MIN_SAVING_NS)
        hp_strbuf_add(buffer, " With only %s to go by, the run is too short to name a cause.",
                      hp_format_time((double)efficiency->elapsed_ns).text);
    else if (!isnan(parallel))
        hp_strbuf_begin_sentence(buffer, "No one cause costs enough time to name.");
    add_hottest(buffer, builder);
}

static char *write_headline(const struct hp_verdict_builder *builder)
{
    struct hp_strbuf buffer = {0};
    if (builder->query->run.ranks.count == 1) {
        hp_strbuf_add(&buffer, "With one rank there is no balance to judge.");
        add_coverage(&buffer, builder->query);
        if (!builder->program_findings && !builder->has_failed)
            add_hottest(&buffer, builder);
    } else {
        add_efficiency(&buffer, &builder->context.efficiency);
        add_coverage(&buffer, builder->query);
    }
    if (builder->failure)
        hp_strbuf_add(&buffer, " No cause can be weighed: %s.", builder->failure);
    else if (builder->program_findings && builder->shares_cores)
        hp_strbuf_add(&buffer,
                      " Threads waited for cores, so the program's savings are of the %s that it "
                      "would take without that.",
                      hp_format_time((double)builder->baseline_ns).text);
    else if (!builder->program_findings && builder->query->run.ranks.count > 1)
        add_health(&buffer, builder);
    return hp_strbuf_take(&buffer);
}

/* ---- All findings --------------------------------------------------------------------------- */

/* A hang or a crash is a finding. Returns a sentence for the headline, which the caller frees. */
static char *add_outcome(struct hp_verdict_builder *builder)
{
    struct hp_outcome outcome;
    hp_outcome_init(&outcome, builder->context.tree);
    builder->has_failed = outcome.kind == HP_OUTCOME_HANG || outcome.kind == HP_OUTCOME_CRASH;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "%s", outcome.text ? outcome.text : "");
    if (builder->has_failed) {
        bool hangs = outcome.kind == HP_OUTCOME_HANG;
        hp_verdict_add_finding(
            builder,
            (struct hp_finding){.kind = hangs ? "hang" : "crash",
                                .view = "hangs",
                                .node = hp_phase_above(&builder->context.finder, outcome.node),
                                .saving_ns = HP_UNKNOWN,
                                .precedence = HP_LEADS},
            &outcome.ranks, &buffer);
        hp_strbuf_add(&buffer, hangs ? "The run hung." : "The run crashed.");
    }
    hp_outcome_deinit(&outcome);
    return hp_strbuf_take(&buffer);
}

/* False if the events cover too little of the run, or not all of its ranks: a wait for a rank that
 * was not recorded would look like transfer. */
static bool events_support_verdict(const struct hp_call_tree *tree,
                                   struct hp_efficiency *efficiency)
{
    const struct hp_query *query = tree->query;
    if (!hp_efficiency_of(query, efficiency) ||
        query->run.wait_results.replays.count != query->run.wait_results.scope.items->ranks ||
        (int64_t)query->run.ranks.count < hp_summary(query)->world_size)
        return false;
    bool has_totals = false;
    HP_FOR_EACH_RANK (rank, query)
        has_totals |= hp_rank_has_totals(rank) || rank->events_lost;
    double active_ns = (double)query->wall_ns;
    for (size_t f = 0; f < query->run.functions.count; f++)
        if (hp_function_starts_or_ends_mpi(query, f))
            active_ns -= (double)tree->functions[f].self_ns / (double)query->run.ranks.count;
    return !has_totals || (double)efficiency->elapsed_ns >= MIN_COVERAGE * active_ns;
}

/* Adds the findings from the events, and returns their headline for the caller to free. */
static char *analyse(struct hp_verdict_builder *builder)
{
    const struct hp_query *query = builder->query;
    struct hp_verdict_context *context = &builder->context;
    context->hosts = hp_host_diagnoses_create(query);
    context->sites = hp_site_nodes(query);
    hp_dispatcher_init(&context->dispatcher, query);
    hp_core_waits_init(&context->core_waits, query, context->hosts);
    builder->shares_cores = context->core_waits.ranks.count > 0;
    builder->baseline =
        builder->shares_cores ? hp_verdict_plan_replay(builder, NULL, 0, NULL) : HP_NO_REPLAY;

    void *states[HP_COUNT_OF(sources)];
    for (size_t i = 0; i < HP_COUNT_OF(sources); i++)
        states[i] = sources[i]->plan(builder);
    hp_verdict_run_replays(builder);
    for (size_t i = 0; i < HP_COUNT_OF(sources); i++)
        sources[i]->judge(builder, states[i]);
    char *headline = write_headline(builder);

    hp_core_waits_deinit(&context->core_waits);
    hp_dispatcher_deinit(&context->dispatcher);
    hp_host_diagnoses_destroy(context->hosts, query);
    free(context->sites);
    free(builder->failure);
    return headline;
}

/* A rank whose record goes on after another's has ended would seem to do more. */
static void narrow_to_common_span(struct hp_verdict_builder *builder)
{
    const struct hp_query *common = hp_query_of_common_span(builder->query);
    if (!common || common == builder->query)
        return;
    hp_call_tree_init(&builder->findings->common_tree, common);
    builder->query = common;
    builder->context.tree = &builder->findings->common_tree;
    hp_phase_finder_deinit(&builder->context.finder);
    hp_phase_finder_init(&builder->context.finder, builder->context.tree);
}

static int by_importance(const void *left, const void *right)
{
    const struct hp_finding *a = left, *b = right;
    if (a->precedence != b->precedence)
        return HP_COMPARE(a->precedence, b->precedence);
    return a->saving_ns != b->saving_ns ? HP_COMPARE(b->saving_ns, a->saving_ns)
                                        : HP_COMPARE(a->node, b->node);
}

static void keep_first(struct hp_findings *findings, size_t count)
{
    for (; findings->list.count > count; findings->list.count--) {
        free(findings->list.items[findings->list.count - 1].ranks);
        free(findings->list.items[findings->list.count - 1].text);
    }
}

/* Two remedies may save the same time. The list ends before its savings would exceed the run. */
static size_t count_affordable(const struct hp_findings *findings, int64_t elapsed_ns)
{
    size_t count = 0;
    for (; count < HP_MIN(findings->list.count, HP_MAX_FINDINGS); count++) {
        elapsed_ns -= HP_MAX(findings->list.items[count].saving_ns, 0);
        if (elapsed_ns < 0)
            break;
    }
    return count;
}

void hp_findings_init(struct hp_findings *findings, const struct hp_call_tree *tree)
{
    struct hp_verdict_builder builder = {
        .context.tree = tree, .findings = findings, .query = tree->query};
    *findings = (struct hp_findings){0};
    hp_phase_finder_init(&builder.context.finder, tree);
    struct hp_strbuf headline = {0};
    hp_strbuf_add_owned(&headline, add_outcome(&builder));
    narrow_to_common_span(&builder);
    char *text = events_support_verdict(builder.context.tree, &builder.context.efficiency)
                     ? analyse(&builder)
                     : hp_describe_totals(tree);
    hp_strbuf_begin_sentence(&headline, text);
    free(text);
    findings->headline = hp_strbuf_take(&headline);
    hp_phase_finder_deinit(&builder.context.finder);
    hp_sort(findings->list.items, findings->list.count, sizeof *findings->list.items,
            by_importance);
    keep_first(findings, count_affordable(findings, builder.context.efficiency.elapsed_ns));
}

void hp_findings_deinit(struct hp_findings *findings)
{
    keep_first(findings, 0);
    free(findings->list.items);
    free(findings->headline);
    if (findings->common_tree.query)
        hp_call_tree_deinit(&findings->common_tree);
}

void hp_findings_predict(const struct hp_query *query)
{
    struct hp_call_tree tree;
    struct hp_findings findings;
    hp_call_tree_init(&tree, query);
    hp_findings_init(&findings, &tree);
    hp_findings_deinit(&findings);
    hp_call_tree_deinit(&tree);
}
