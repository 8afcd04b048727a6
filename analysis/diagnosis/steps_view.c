#include "analysis/diagnosis/slow_steps.h"
#include "analysis/profile/view.h"
#include "analysis/text/format.h"
#include "merge/steps/loops.h"
#include "merge/steps/step_list.h"

#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "step", .type = HP_INTEGER},      {.name = "from_s", .type = HP_SECONDS},
    {.name = "length_s", .type = HP_SECONDS},  {.name = "wait_s", .type = HP_SECONDS},
    {.name = "late_rank", .type = HP_INTEGER}, {0},
};

static const double MAX_STEADY_RATIO = 1.25; /* between the mean step and the median */

/* ---- Notes ---------------------------------------------------------------------------------- */

static void note_no_steps(const struct hp_query *query, struct hp_table *table)
{
    bool has_totals = false;
    HP_FOR_EACH_RANK (rank, query)
        has_totals |= hp_rank_has_totals(rank);
    if (query->run.steps.loops.count)
        hp_table_note(table, "No whole step of the main loop lies in this span.");
    else if (has_totals)
        hp_table_note(table, "No main loop was found: profile mode keeps no order of calls. Record "
                             "with --mode trace.");
    else
        hp_table_note(table, "No main loop was found: no series of calls, regions or samples "
                             "repeats through much of the run. An NVTX range around each step "
                             "would mark one.");
}

/* As in "MPI_Irecv in exchange", where that is the function below the loop's own. */
static void add_site(struct hp_strbuf *text, const struct hp_call_tree *tree, uint32_t node)
{
    const struct hp_query *query = tree->query;
    uint32_t caller = hp_node_parent(query, node);
    if (hp_node_kind(query, node) == HP_FRAME_REGION)
        hp_strbuf_add(text, "the region ");
    hp_strbuf_add_function(text, tree, hp_node_function(query, node));
    if (hp_frame_is_call(hp_node_kind(query, node)) && caller != HP_NONE) {
        hp_strbuf_add(text, " in ");
        hp_strbuf_add_function(text, tree, hp_node_function(query, caller));
        node = caller;
    }
    const struct hp_node_row *row = &query->run.nodes.items[node];
    if (row->line)
        hp_strbuf_add(text, " (%s:%u)", hp_base_name(hp_query_text(query, row->file)), row->line);
}

static void note_loop(const struct hp_call_tree *tree, const struct hp_step_summary_row *leading,
                      const struct hp_loop_row *loop, struct hp_table *table)
{
    const struct hp_query *query = tree->query;
    struct hp_strbuf text = {0};
    hp_strbuf_add(&text, "The main loop ");
    if (loop->frame != HP_NONE) {
        hp_strbuf_add(&text, "is in ");
        hp_strbuf_add_function(&text, tree, hp_node_function(query, loop->frame));
        hp_strbuf_add(&text, ", and ");
    }
    hp_strbuf_add(&text, "has %s%s, typically of %s and %s in all. ",
                  hp_format_count((uint64_t)leading->steps, "step").text,
                  query->is_of_interval ? " in this span" : "",
                  hp_format_time((double)leading->typical_ns).text,
                  hp_format_time((double)leading->length_ns).text);
    hp_strbuf_add(&text, "%s",
                  loop->sites.count ? "They are counted at " : "They are counted from samples of ");
    add_site(&text, tree, loop->header);
    hp_strbuf_add(&text, " on rank %d.", leading->rank);
    if (loop->other_node != HP_NONE && loop->other_count && loop->steps) {
        bool is_inner = loop->other_count > loop->steps;
        hp_strbuf_add(&text, " %s", is_inner ? "An inner loop passes " : "Only some steps pass ");
        add_site(&text, tree, loop->other_node);
        if (is_inner)
            hp_strbuf_add(&text, " %.1f times a step.",
                          (double)loop->other_count / (double)loop->steps);
        else
            hp_strbuf_add(&text, ", %s in the run.",
                          hp_format_count(loop->other_count, "time").text);
    }
    hp_table_note(table, "%s", text.text);
    free(text.text);
}

/* The ends of a recording cut a few more steps from some ranks than from others. */
static void note_other_ranks(const struct hp_query *query, const struct hp_loop_row *leading,
                             struct hp_table *table)
{
    struct hp_rank_set different = {0}, without = {0};
    HP_FOR_EACH_RANK (rank, query) {
        const struct hp_loop_row *loop = hp_loop_of_rank(&query->run, rank->rank);
        if (!loop || llabs((int64_t)loop->steps - (int64_t)leading->steps) >
                         1 + (int64_t)leading->steps / 50)
            hp_rank_set_add(loop ? &different : &without, rank->rank, rank->rank);
    }
    if (different.count)
        hp_table_note(table, "The loop of %s has another number of steps; --ranks shows it.",
                      hp_format_ranks(&different).text);
    if (without.count)
        hp_table_note(table, "No loop was found on %s.", hp_format_ranks(&without).text);
    hp_rank_set_deinit(&different);
    hp_rank_set_deinit(&without);
}

static void note_slow_steps(const struct hp_call_tree *tree,
                            const struct hp_step_summary_row *leading, struct hp_table *table)
{
    size_t before = table->notes.count;
    struct hp_slow_steps slow;
    if (hp_slow_steps_find_outliers(tree, &slow))
        hp_table_note(table, "%s", slow.text);
    hp_slow_steps_deinit(&slow);
    if (hp_slow_steps_find_drift(tree, &slow))
        hp_table_note(table, "%s", slow.text);
    hp_slow_steps_deinit(&slow);
    if (table->notes.count > before || !leading->first_ns)
        return;
    double mean_ns = (double)leading->length_ns / (double)leading->steps;
    double typical_ns = (double)leading->typical_ns;
    if (mean_ns > MAX_STEADY_RATIO * typical_ns || typical_ns > MAX_STEADY_RATIO * mean_ns)
        hp_table_note(table, "The steps vary around a mean of %s, with no trend.",
                      hp_format_time(mean_ns).text);
    else
        hp_table_note(table, "The steps are steady.");
}

/* ---- Rows ----------------------------------------------------------------------------------- */

static void add_rows(const struct hp_view_context *context, const struct hp_trace *trace,
                     const struct hp_step_summary_row *leading, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    const struct hp_rank_row *own =
        &query->run.ranks.items[hp_run_find_rank(&query->run, leading->rank)];
    struct hp_rank_set ranks = {0};
    HP_FOR_EACH_RANK (rank, query)
        hp_rank_set_add(&ranks, rank->rank, rank->rank);
    struct hp_step_request request = {.rank = leading->rank,
                                      .ranks = &ranks,
                                      .interval = HP_WHOLE_RUN,
                                      .limit = hp_view_row_limit(context, HP_ALL_ROWS)};
    if (query->is_of_interval)
        request.interval = (struct hp_interval){.from_ns = own->begin_ns, .to_ns = own->end_ns};
    struct hp_step_list list = {0};
    hp_step_list_read(trace, &request, &list);
    bool knows_waits = trace->run->wait_results.scope.count && !hp_waits_are_unseen(query);
    for (size_t i = 0; i < list.count; i++) {
        const struct hp_step_entry *step = &list.items[i];
        HP_TABLE_ADD(table, {.integer = step->number}, {.integer = step->begin_ns},
                     {.integer = step->end_ns - step->begin_ns},
                     {.integer = knows_waits ? step->wait_ns : HP_UNKNOWN},
                     {.integer = knows_waits ? step->late_rank : HP_UNKNOWN});
    }
    if (list.count == request.limit)
        hp_table_note_cut(table, list.count, (size_t)leading->steps);
    free(list.items);
    hp_rank_set_deinit(&ranks);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    const struct hp_step_summary_row *leading = hp_leading_steps(query);
    const struct hp_loop_row *loop = leading ? hp_loop_of_rank(&query->run, leading->rank) : NULL;
    if (!loop) {
        note_no_steps(query, table);
        return;
    }
    note_loop(context->tree, leading, loop, table);
    if (query->is_of_region)
        hp_table_note(table, "Steps are shown whole, whatever --region says.");
    note_other_ranks(query, loop, table);
    note_slow_steps(context->tree, leading, table);
    struct hp_error err;
    struct hp_trace *trace = hp_trace_open(query->path, &err);
    if (trace)
        add_rows(context, trace, leading, table);
    else
        hp_table_note(table, "The steps cannot be listed: %s", err.text);
    hp_trace_close(trace);
}

const struct hp_view hp_steps_view = {
    .name = "steps",
    .summary = "Each turn of the main loop: its length, waiting and late rank",
    .columns = columns,
    .fill = fill,
};
