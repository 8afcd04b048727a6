/* hprof-report diff, with its use as a regression gate, and hprof-report scaling. */
#ifndef HP_ANALYSIS_COMMANDS_COMPARE_H
#define HP_ANALYSIS_COMMANDS_COMPARE_H

#include "analysis/commands/command.h"
#include "analysis/diagnosis/diff.h"
#include "analysis/diagnosis/scaling.h"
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

/* --against. As with --ranks, an empty set stands for all. */
struct hp_against {
    bool is_set;
    struct hp_rank_set ranks;
};

int hp_parse_against(const char *text, void *value, struct hp_error *err); /* struct hp_against */
int hp_parse_scaling_kind(const char *text, void *value, struct hp_error *err); /* its enum */

struct hp_comparison {
    char **runs; /* as typed */
    int run_count;
    struct hp_merge_request request;
    struct hp_selection selection;
    const struct hp_table_writer *writer;
    size_t top; /* as in struct hp_view_context */
    struct hp_gate gate;
    struct hp_against against;
    enum hp_scaling_kind scaling_kind;
};

/* These write to standard output and return the exit status, or exit on a failure. */
int hp_compare_diff(struct hp_comparison comparison);
int hp_compare_scaling(struct hp_comparison comparison);

#endif
