/* hprof-report diff, and its use as a regression gate. */
#ifndef HP_ANALYSIS_COMMANDS_COMPARE_H
#define HP_ANALYSIS_COMMANDS_COMPARE_H

#include "analysis/commands/command.h"
#include "analysis/diagnosis/diff.h"
#include "analysis/table/writer.h"

enum {
    HP_EXIT_REGRESSION = 3
};

/* --fail-above and --fail-on. */
struct hp_gate {
    bool is_set, has_metric;
    double percent; /* by which run B may be slower */
    enum hp_diff_metric metric;
};

/* Option parsers: `value` is a struct hp_gate. */
int hp_parse_gate_limit(const char *text, void *value, struct hp_error *err);
int hp_parse_gate_metric(const char *text, void *value, struct hp_error *err);

struct hp_comparison {
    char **runs; /* as typed */
    int run_count;
    struct hp_merge_request request;
    struct hp_selection selection;
    const struct hp_table_writer *writer;
    size_t top; /* as in struct hp_view_context */
    struct hp_gate gate;
};

/* Writes the diff to standard output and returns the exit status, or exits on a failure. */
int hp_compare_runs(struct hp_comparison comparison);

#endif
