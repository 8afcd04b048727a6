#include "analysis/commands/compare.h"
#include "analysis/diagnosis/findings.h"
#include "analysis/diagnosis/what_if.h"
#include "analysis/registry/views.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static struct hp_merge_request request = {.command = "hprof-report",
                                          .predict = hp_findings_predict};
static struct hp_selection selection = {.to_ns = INT64_MAX};
static struct hp_view_context context;
static struct hp_what_if what_if = HP_WHAT_IF_NOTHING;
static const struct hp_table_writer *writer;
static struct hp_gate gate;
static struct hp_against against;
static enum hp_scaling_kind scaling_kind = HP_SCALING_GUESS;

static int parse_top(const char *text, void *value, struct hp_error *err)
{
    uint64_t count = 0;
    if (strcasecmp(text, "all") != 0 && hp_parse_count(text, &count, err) < 0)
        return -1;
    *(size_t *)value = count ? count : HP_ALL_ROWS;
    return 0;
}

static const struct hp_option options[] = {
    {.name = "format",
     .letter = 'f',
     .argument = "FORMAT",
     .fallback = "text",
     .help = "text, csv or json",
     .parse = hp_parse_writer,
     .value = &writer},
    HP_SELECTION_OPTIONS(selection),
    {.name = "region",
     .argument = "NAME",
     .help = "Only the time inside the NVTX ranges of this name",
     .parse = hp_parse_text,
     .value = &selection.region},
    {.name = "top",
     .letter = 'n',
     .argument = "N",
     .help = "Only the first N rows, or all",
     .parse = parse_top,
     .value = &context.top},
    {.name = "source-path",
     .argument = "DIRS",
     .help = "For source: more folders with source files, joined by ':'",
     .parse = hp_parse_text,
     .value = &context.source_path},
    {.name = "faster",
     .argument = "NAME=FACTOR",
     .help = "For what-if: a function is so many times as fast",
     .parse = hp_parse_faster,
     .value = &what_if},
    {.name = "balance",
     .argument = "NAME",
     .help = "For what-if: each rank has the mean time in a function",
     .parse = hp_parse_balance,
     .value = &what_if},
    {.name = "latency",
     .argument = "TIME",
     .help = "For what-if: the network's latency, such as 2us",
     .parse = hp_parse_latency,
     .value = &what_if},
    {.name = "bandwidth",
     .argument = "SIZE",
     .help = "For what-if: its bytes a second, such as 10G",
     .parse = hp_parse_bandwidth,
     .value = &what_if},
    {.name = "unshared",
     .help = "For what-if: no thread waits for a core",
     .parse = hp_parse_switch,
     .value = &what_if.is_unshared},
    {.name = "against",
     .argument = "LIST",
     .help = "For diff of one run: the ranks to set against --ranks",
     .parse = hp_parse_against,
     .value = &against},
    {.name = "scaling",
     .argument = "KIND",
     .help = "For scaling: strong or weak (default: judged from the runs)",
     .parse = hp_parse_scaling_kind,
     .value = &scaling_kind},
    {.name = "fail-above",
     .argument = "PERCENT",
     .help = "For diff: exit 3 if RUN_B is slower by more, such as 5%",
     .parse = hp_parse_gate_limit,
     .value = &gate},
    {.name = "fail-on",
     .argument = "TIME",
     .help = "What --fail-above compares: elapsed (default) or compute",
     .parse = hp_parse_gate_metric,
     .value = &gate},
    HP_MERGE_OPTIONS(request),
    {0},
};

static void list_views(FILE *out)
{
    fputs("\nViews:\n", out);
    for (size_t i = 0; hp_views[i]; i++) {
        const struct hp_view *view = hp_views[i];
        struct hp_short_text usage =
            hp_format_short("%s %s", view->name, view->operand ? view->operand : "");
        fprintf(out, "  %-16s %s\n", usage.text, view->summary);
    }
    fprintf(out, "  %-16s %s\n", HP_DIFF_NAME, HP_DIFF_SUMMARY);
    fprintf(out, "  %-16s %s\n", HP_SCALING_NAME, HP_SCALING_SUMMARY);
}

static const struct hp_command command = {
    .name = "hprof-report",
    .usage = "VIEW [RUN] [options]",
    .summary =
        "Print one view of a run, merging it first if need be. RUN is a run's folder or its\n"
        "merged.h5, and defaults to the newest run in this folder.",
    .options = options,
    .more_help = list_views,
};

static void refuse_view(const char *word, struct hp_error *err)
{
    const char *guess = NULL;
    for (size_t i = 0; hp_views[i] && !guess; i++)
        if (hp_resembles(word, hp_views[i]->name))
            guess = hp_views[i]->name;
    if (!guess && hp_resembles(word, HP_DIFF_NAME))
        guess = HP_DIFF_NAME;
    if (!guess && hp_resembles(word, HP_SCALING_NAME))
        guess = HP_SCALING_NAME;
    if (guess)
        hp_fail(err, "there is no view '%s'; did you mean %s?", word, guess);
    else if (access(word, F_OK) == 0)
        hp_fail(err, "name a view, as in 'hprof-report summary %s'; --help lists them", word);
    else
        hp_fail(err, "there is no view '%s'; 'hprof-report --help' lists the views", word);
}

/* A folder that merely shares a function's name does not count. */
static bool names_run(const char *word)
{
    const char *suffix = strrchr(word, '.');
    char *ranks = hp_format("%s/ranks", word), *merged = hp_format("%s/merged.h5", word);
    bool is_run = (suffix && strcmp(suffix, ".h5") == 0) || access(ranks, F_OK) == 0 ||
                  access(merged, F_OK) == 0;
    free(ranks);
    free(merged);
    return is_run;
}

/* Takes the view's operand and the run in either order; both are optional. */
static int read_operand_and_run(const struct hp_view *view, int count, char **words,
                                struct hp_error *err)
{
    if (count > 2)
        return hp_fail(err, "'%s' is one word too many; give one %s, in quotes, and one run",
                       words[2], view->operand);
    bool run_first = count > 0 && names_run(words[0]) && (count == 1 || !names_run(words[1]));
    if (count > 0) {
        context.operand = words[run_first];
        request.run = words[!run_first];
    }
    return 0;
}

/* Takes the view and the run in either order. NULL on a usage error. */
static const struct hp_view *read_operands(int count, char **words, struct hp_error *err)
{
    if (count > 1 && !hp_view_find(words[0]) && hp_view_find(words[1])) {
        char *run = words[0];
        words[0] = words[1];
        words[1] = run;
    }
    const struct hp_view *first = count ? hp_view_find(words[0]) : NULL;
    if (first && first->operand)
        return read_operand_and_run(first, count - 1, words + 1, err) < 0 ? NULL : first;
    if (count == 0 || count > 2) {
        if (count)
            hp_fail(err, "'%s' is one word too many; give one view and one run", words[2]);
        else
            hp_fail(err, "name a view, as in 'hprof-report summary'; --help lists them");
        return NULL;
    }
    int at = count == 2 && !first && access(words[0], F_OK) == 0;
    const struct hp_view *view = hp_view_find(words[at]);
    if (!view)
        refuse_view(words[at], err);
    request.run = words[1 - at];
    return view;
}

static int check_options(const struct hp_view *view, bool compares, bool scales,
                         struct hp_error *err)
{
    if (view != &hp_what_if_view && hp_what_if_has_changes(&what_if))
        return hp_fail(err, "--faster, --balance, --latency, --bandwidth and --unshared are for "
                            "'hprof-report what-if'");
    if (!compares && against.is_set)
        return hp_fail(err, "--against is for 'hprof-report diff RUN --ranks LIST --against LIST'");
    if (!scales && scaling_kind != HP_SCALING_GUESS)
        return hp_fail(err, "--scaling is for 'hprof-report scaling RUN...'");
    if (!compares && (gate.is_set || gate.has_metric))
        return hp_fail(err, "--fail-above and --fail-on are for 'hprof-report diff RUN_A RUN_B'");
    if (selection.from_ns >= selection.to_ns)
        return hp_fail(err, "the span is empty; --to must be later than --from");
    return 0;
}

int main(int argc, char **argv)
{
    hp_command_begin(&command, &argc, argv);
    struct hp_error err;
    bool compares = argc > 0 && strcasecmp(argv[0], HP_DIFF_NAME) == 0;
    bool scales = argc > 0 && strcasecmp(argv[0], HP_SCALING_NAME) == 0;
    const struct hp_view *view = compares || scales ? NULL : read_operands(argc, argv, &err);
    if ((!view && !compares && !scales) || check_options(view, compares, scales, &err) < 0)
        hp_command_exit(HP_EXIT_USAGE, &err);
    if (!view) {
        struct hp_comparison comparison = {.runs = argv + 1,
                                           .run_count = argc - 1,
                                           .request = request,
                                           .selection = selection,
                                           .writer = writer,
                                           .top = context.top,
                                           .gate = gate,
                                           .against = against,
                                           .scaling_kind = scaling_kind};
        return scales ? hp_compare_scaling(comparison) : hp_compare_diff(comparison);
    }

    selection.with_waits = view->reads_waits;
    struct hp_query *query = hp_command_load(&request, &selection);
    struct hp_call_tree tree;
    hp_call_tree_init(&tree, query);
    context.query = query;
    context.tree = &tree;
    if (context.operand && view->check_operand && view->check_operand(&context, &err) < 0)
        hp_command_exit(HP_EXIT_FAILURE, &err);
    if (hp_what_if_predict(&what_if, &tree, &selection.ranks, &err) < 0)
        hp_command_exit(HP_EXIT_FAILURE, &err);
    context.what_if = &what_if;
    hp_view_write(view, &context, writer, stdout, hp_command_notify);
    int status = hp_command_end();
    hp_call_tree_deinit(&tree);
    hp_query_destroy(query);
    hp_what_if_deinit(&what_if);
    hp_rank_set_deinit(&selection.ranks);
    return status;
}
