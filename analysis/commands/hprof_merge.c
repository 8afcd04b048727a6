#include "analysis/commands/command.h"
#include "analysis/diagnosis/findings.h"
#include "analysis/diagnosis/overview.h"
#include "analysis/registry/views.h"
#include "analysis/text/clean.h"
#include "analysis/viewer/report.h"

#include <stdlib.h>

/* hprof-merge-mpi is built from this file too. */
#ifndef HP_MERGE_COMMAND
#define HP_MERGE_COMMAND "hprof-merge"
#endif

static struct hp_merge_request request = {
    .command = "hprof-merge", .predict = hp_findings_predict, .force = true};

static const struct hp_option options[] = {HP_MERGE_OPTIONS(request), {0}};

static const struct hp_command command = {
    .name = HP_MERGE_COMMAND,
    .usage = "[RUN] [options]",
    .summary = "Merge a run's rank files into RUN/merged.h5 and RUN/report.html, and say which\n"
               "rank is slow, in which function, and who waits for it. RUN defaults to the newest\n"
               "run in this folder.",
    .options = options,
};

/* The merge itself has succeeded by now, so a failure is only a warning. */
static void write_report(const struct hp_call_tree *tree)
{
    struct hp_error err;
    char *path = hp_report_write(tree, HP_REPORT_MAX_BYTES, &err);
    if (!path) {
        hp_wrap(&err, "no %s", HP_REPORT_NAME);
        hp_command_notify("warning", err.text);
        return;
    }
    char *clean = hp_text_clean(path);
    printf("To see it: open %s in a browser, or run hprof-view\n", clean);
    free(clean);
    free(path);
}

int main(int argc, char **argv)
{
    hp_command_begin(&command, &argc, argv);
    if (argc > 1) {
        struct hp_error err;
        hp_fail(&err, "'%s' and '%s' are two runs; give one at a time", argv[0], argv[1]);
        hp_command_exit(HP_EXIT_USAGE, &err);
    }
    request.run = argv[0];

    struct hp_query *query = hp_command_load(&request, &(struct hp_selection){.to_ns = INT64_MAX});
    struct hp_call_tree tree;
    hp_call_tree_init(&tree, query);
    hp_run_notes_warn(query, hp_command_notify);
    hp_overview_print(&tree, stdout);
    write_report(&tree);
    int status = hp_command_end();
    hp_call_tree_deinit(&tree);
    hp_query_destroy(query);
    return status;
}
