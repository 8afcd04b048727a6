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

static int check_usage(const struct hp_comparison *comparison, struct hp_error *err)
{
    if (comparison->run_count != 2)
        return hp_fail(err, "diff takes two runs, as in 'hprof-report diff before after'");
    if (comparison->request.output)
        return hp_fail(err, "two runs cannot share one --output; merge each with 'hprof-merge -o' "
                            "and name the merged files");
    if (comparison->gate.has_metric && !comparison->gate.is_set)
        return hp_fail(err, "--fail-on needs a limit; add one, as in --fail-above 5%%");
    return 0;
}

static void write_table(const struct hp_comparison *comparison, const struct hp_call_tree *trees)
{
    const struct hp_table_writer *writer = comparison->writer;
    struct hp_table table;
    hp_diff_tabulate(trees, &table);
    size_t fallback = writer == &hp_text_writer ? TEXT_ROWS : SIZE_MAX;
    hp_table_cut(&table, comparison->top ? comparison->top : fallback);
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < trees[side].query->run.notes.count; i++) {
            char *note = hp_format("Run %c: %s", 'A' + side, hp_query_note(trees[side].query, i));
            if (writer->stands_alone)
                hp_table_note(&table, "%s", note);
            else
                hp_command_notify("warning", note);
            free(note);
        }
    }
    writer->write(&table, stdout);
    for (size_t i = 0; !writer->writes_notes && i < table.notes.count; i++)
        hp_command_notify("note", table.notes.items[i]);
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

int hp_compare_runs(struct hp_comparison comparison)
{
    struct hp_error err;
    if (check_usage(&comparison, &err) < 0)
        hp_command_exit(HP_EXIT_USAGE, &err);
    struct hp_query *queries[2];
    struct hp_call_tree trees[2];
    for (int side = 0; side < 2; side++) {
        comparison.request.run = comparison.runs[side];
        queries[side] = hp_command_load(&comparison.request, &comparison.selection);
        hp_call_tree_init(&trees[side], queries[side]);
    }
    write_table(&comparison, trees);
    int status = hp_command_end();
    if (status == 0 && comparison.gate.is_set)
        status = apply_gate(comparison.gate, trees);
    for (int side = 0; side < 2; side++) {
        hp_call_tree_deinit(&trees[side]);
        hp_query_destroy(queries[side]);
    }
    return status;
}
