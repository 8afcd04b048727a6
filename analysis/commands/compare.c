#include "analysis/commands/compare.h"

#include "analysis/diagnosis/differences.h"

#include <stdlib.h>

enum {
    TEXT_ROWS = 20
};

static const char *const metric_names[] = {"elapsed", "compute", NULL};

int hp_parse_gate_limit(const char *text, void *value, struct hp_error *err)
{
    static const struct hp_unit units[] = {{"%", 1}, {0}};
    struct hp_gate *gate = value;
    if (!hp_read_quantity(text, units, &gate->percent))
        return hp_fail(err, "'%s' is not a percentage; write it like 5%%", text);
    gate->is_set = true;
    return 0;
}

int hp_parse_gate_metric(const char *text, void *value, struct hp_error *err)
{
    struct hp_gate *gate = value;
    int choice = hp_choose(text, metric_names, err);
    if (choice < 0)
        return -1;
    gate->metric = (enum hp_diff_metric)choice;
    gate->has_metric = true;
    return 0;
}

int hp_parse_against(const char *text, void *value, struct hp_error *err)
{
    struct hp_against *against = value;
    against->is_set = true;
    return hp_parse_rank_set(text, &against->ranks, err);
}

int hp_parse_scaling_kind(const char *text, void *value, struct hp_error *err)
{
    static const char *const names[] = {"strong", "weak", NULL};
    int choice = hp_choose(text, names, err);
    if (choice < 0)
        return -1;
    *(enum hp_scaling_kind *)value = (enum hp_scaling_kind)choice;
    return 0;
}

/* ---- What both have in common --------------------------------------------------------------- */

static int check_output(const struct hp_comparison *comparison, struct hp_error *err)
{
    if (comparison->request.output && comparison->run_count > 1)
        return hp_fail(err, "runs cannot share one --output; merge each with 'hprof-merge -o' and "
                            "name the merged files");
    return 0;
}

static size_t row_limit(const struct hp_comparison *comparison)
{
    size_t fallback = comparison->writer == &hp_text_writer ? TEXT_ROWS : SIZE_MAX;
    return comparison->top ? comparison->top : fallback;
}

/* Says a run's warnings, or adds them to `table` if the format must hold them. `run` is how the
 * reader knows it, or NULL if it is the only one. */
static void pass_on_warnings(const struct hp_comparison *comparison, const struct hp_query *query,
                             const char *run, struct hp_table *table)
{
    for (size_t i = 0; i < query->run.notes.count; i++) {
        const char *text = hp_query_note(query, i);
        char *note = run ? hp_format("Run %s: %s", run, text) : hp_strdup(text);
        if (comparison->writer->stands_alone)
            hp_table_note(table, "%s", note);
        else
            hp_command_notify("warning", note);
        free(note);
    }
}

static void write_table(const struct hp_table_writer *writer, const struct hp_table *table)
{
    writer->write(table, stdout);
    for (size_t i = 0; !writer->writes_notes && i < table->notes.count; i++)
        hp_command_notify("note", table->notes.items[i]);
}

/* ---- diff ----------------------------------------------------------------------------------- */

static int check_diff_of_ranks(const struct hp_comparison *comparison, struct hp_error *err)
{
    if (comparison->run_count > 1)
        return hp_fail(err, "--against compares the ranks of one run; name only one");
    if (!comparison->selection.ranks.count)
        return hp_fail(err, "--against needs a list of --ranks, as in '--ranks 3 --against 0-2'");
    if (comparison->gate.is_set || comparison->gate.has_metric)
        return hp_fail(err, "--fail-above and --fail-on compare two runs; leave out --against");
    return 0;
}

static int check_diff(const struct hp_comparison *comparison, struct hp_error *err)
{
    if (comparison->against.is_set)
        return check_diff_of_ranks(comparison, err);
    if (comparison->run_count != 2)
        return hp_fail(err, "diff takes two runs, as in 'hprof-report diff before after', or one "
                            "with --ranks and --against");
    if (comparison->gate.has_metric && !comparison->gate.is_set)
        return hp_fail(err, "--fail-on needs a limit; add one, as in --fail-above 5%%");
    return check_output(comparison, err);
}

static void write_diff(const struct hp_comparison *comparison, const struct hp_call_tree *trees)
{
    bool of_ranks = comparison->against.is_set;
    struct hp_table table;
    if (of_ranks)
        hp_diff_tabulate_ranks(trees, &table);
    else
        hp_diff_tabulate(trees, &table);
    hp_table_cut(&table, row_limit(comparison));
    pass_on_warnings(comparison, trees[0].query, of_ranks ? NULL : "A", &table);
    /* Of one run's warnings, only that of unseen MPI calls depends on the ranks. */
    if (!of_ranks || trees[1].query->has_unseen_mpi > trees[0].query->has_unseen_mpi)
        pass_on_warnings(comparison, trees[1].query, of_ranks ? NULL : "B", &table);
    write_table(comparison->writer, &table);
    hp_table_deinit(&table);
}

/* A run that died early, or was recorded in part, is short and must not look like a fast one. */
static int apply_gate(struct hp_gate gate, const struct hp_call_tree *trees)
{
    int64_t ns[2];
    hp_diff_measure(trees, gate.metric, ns);
    const char *difference = hp_differences_in_recording(trees[0].query, trees[1].query);
    for (int side = 0; side < 2; side++) {
        bool complete = hp_summary(trees[side].query)->complete;
        if (complete && (ns[side] > 0 || difference))
            continue;
        hp_say("hprof-report", "run %c %s, so --fail-above cannot judge it", 'A' + side,
               complete ? "has no time on record" : "is incomplete");
        return HP_EXIT_FAILURE;
    }
    if (difference) {
        hp_say("hprof-report",
               "--fail-above cannot judge these runs, since %s; give hprof-run the same options "
               "for both",
               difference);
        return HP_EXIT_FAILURE;
    }
    if (gate.metric == HP_DIFF_COMPUTE && trees[0].query->has_unseen_mpi) {
        hp_say("hprof-report", "--fail-on compute cannot judge these runs, since some MPI calls "
                               "were not recorded; use --fail-on elapsed");
        return HP_EXIT_FAILURE;
    }
    if (hp_query_has_pauses(trees[0].query))
        hp_command_notify("warning", "recording was off for part of both runs, so only the rest is "
                                     "judged; a fixed --duration hides any change");
    double percent = 100 * (double)(ns[1] - ns[0]) / (double)ns[0];
    bool fails = percent > gate.percent;
    hp_say("hprof-report", "%s: %s time went from %s to %s (%+.1f%%; the limit is %g%%)",
           fails ? "regression" : "passed", metric_names[gate.metric],
           hp_format_time((double)ns[0]).text, hp_format_time((double)ns[1]).text, percent,
           gate.percent);
    return fails ? HP_EXIT_REGRESSION : 0;
}

/* The second side comes from the first one's file, even if the job has gone on since. */
static struct hp_query *load_against(const struct hp_comparison *comparison,
                                     const struct hp_query *first)
{
    struct hp_error err;
    struct hp_selection selection = comparison->selection;
    selection.ranks = comparison->against.ranks;
    struct hp_query *query = hp_query_load(first->path, &selection, &err);
    if (!query) {
        hp_wrap(&err, "--against");
        hp_command_exit(HP_EXIT_FAILURE, &err);
    }
    return query;
}

int hp_compare_diff(struct hp_comparison comparison)
{
    struct hp_error err;
    if (check_diff(&comparison, &err) < 0)
        hp_command_exit(HP_EXIT_USAGE, &err);
    struct hp_query *queries[2];
    struct hp_call_tree trees[2];
    for (int side = 0; side < 2; side++) {
        comparison.request.run = side < comparison.run_count ? comparison.runs[side] : NULL;
        queries[side] = side == 1 && comparison.against.is_set
                            ? load_against(&comparison, queries[0])
                            : hp_command_load(&comparison.request, &comparison.selection);
        hp_call_tree_init(&trees[side], queries[side]);
    }
    write_diff(&comparison, trees);
    int status = hp_command_end();
    if (status == 0 && comparison.gate.is_set)
        status = apply_gate(comparison.gate, trees);
    for (int side = 0; side < 2; side++) {
        hp_call_tree_deinit(&trees[side]);
        hp_query_destroy(queries[side]);
    }
    return status;
}

/* ---- scaling -------------------------------------------------------------------------------- */

static int check_scaling(const struct hp_comparison *comparison, struct hp_error *err)
{
    if (!comparison->run_count)
        return hp_fail(err, "scaling takes runs of several sizes, as in 'hprof-report scaling "
                            "run-1 run-4 run-16'");
    return check_output(comparison, err);
}

static struct hp_scaling *load_runs(struct hp_comparison comparison, struct hp_table *warnings)
{
    struct hp_scaling *scaling = hp_scaling_create((size_t)comparison.run_count);
    comparison.selection.with_waits = true;
    for (int i = 0; i < comparison.run_count; i++) {
        comparison.request.run = comparison.runs[i];
        struct hp_query *query = hp_command_load(&comparison.request, &comparison.selection);
        struct hp_call_tree tree;
        hp_call_tree_init(&tree, query);
        hp_scaling_add(scaling, comparison.runs[i], &tree);
        pass_on_warnings(&comparison, query, comparison.runs[i], warnings);
        hp_call_tree_deinit(&tree);
        hp_query_destroy(query);
    }
    return scaling;
}

int hp_compare_scaling(struct hp_comparison comparison)
{
    struct hp_error err;
    if (check_scaling(&comparison, &err) < 0)
        hp_command_exit(HP_EXIT_USAGE, &err);
    struct hp_table warnings, table;
    hp_table_init(&warnings, HP_SCALING_NAME, NULL);
    struct hp_scaling *scaling = load_runs(comparison, &warnings);
    hp_scaling_tabulate(scaling, comparison.scaling_kind, row_limit(&comparison), &table);
    if (comparison.selection.from_ns > 0 || comparison.selection.to_ns < INT64_MAX)
        hp_table_note(&table, "--from and --to take the same span of every run, which hides how "
                              "much faster one is. --region compares a phase.");
    hp_table_copy_notes(&table, &warnings);
    if (comparison.writer == &hp_text_writer) {
        struct hp_document document = {0};
        hp_scaling_compose(scaling, &table, &document);
        hp_document_write(&document, stdout);
        hp_document_deinit(&document);
    } else {
        write_table(comparison.writer, &table);
    }
    hp_table_deinit(&table);
    hp_table_deinit(&warnings);
    hp_scaling_destroy(scaling);
    return hp_command_end();
}
