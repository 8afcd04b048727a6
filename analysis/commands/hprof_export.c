#include "analysis/commands/command.h"
#include "analysis/diagnosis/findings.h"
#include "analysis/export/export.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct hp_merge_request request = {.command = "hprof-export",
                                          .predict = hp_findings_predict};
static struct hp_export_options settings = {.selection.to_ns = INT64_MAX};
static const struct hp_export_format *format;
static const char *output;
static bool force;

static int parse_format(const char *text, void *value, struct hp_error *err)
{
    HP_ARRAY(const char *) names = {0};
    for (size_t i = 0; hp_export_formats[i].name; i++)
        *HP_PUSH(names) = hp_export_formats[i].name;
    *HP_PUSH(names) = NULL;
    int chosen = hp_choose(text, names.items, err);
    free(names.items);
    if (chosen < 0)
        return -1;
    *(const struct hp_export_format **)value = &hp_export_formats[chosen];
    return 0;
}

static const struct hp_option options[] = {
    {.name = "format",
     .letter = 'f',
     .argument = "FORMAT",
     .help = "One of the formats below (default: by the end of PATH)",
     .parse = parse_format,
     .value = &format},
    {.name = "output",
     .letter = 'o',
     .argument = "PATH",
     .help = "Where to write; text is gzipped if PATH ends in .gz, and - is standard output",
     .parse = hp_parse_text,
     .value = &output},
    {.name = "force",
     .help = "Replace PATH if it exists",
     .parse = hp_parse_switch,
     .value = &force},
    HP_SELECTION_OPTIONS(settings.selection),
    {.name = "no-messages",
     .help = "Leave out the links from sends to their receives",
     .parse = hp_parse_switch,
     .value = &settings.no_messages},
    {.name = "no-stacks",
     .help = "Leave out samples, and the functions around each call",
     .parse = hp_parse_switch,
     .value = &settings.no_stacks},
    {.name = "vite",
     .help = "For otf2: write communicators as ViTE needs them to draw messages",
     .parse = hp_parse_switch,
     .value = &settings.vite},
    {.name = "by-rank",
     .help = "For folded: begin each stack with its rank",
     .parse = hp_parse_switch,
     .value = &settings.by_rank},
    {.name = "gpu-time",
     .help = "For folded: the GPU's time, under the calls that launched it",
     .parse = hp_parse_switch,
     .value = &settings.gpu_time},
    {0},
};

static void list_formats(FILE *out)
{
    fputs("\nFormats:\n", out);
    for (const struct hp_export_format *each = hp_export_formats; each->name; each++)
        fprintf(out, "  %-8s %s%s\n", each->name, each->summary, each->write ? "" : " (not built)");
}

static const struct hp_command command = {
    .name = "hprof-export",
    .usage = "[RUN] --format FORMAT -o PATH [options]",
    .summary = "Write a run in the format of another tool, merging it first if need be. RUN is a\n"
               "run's folder or its merged.h5, and defaults to the newest run in this folder.",
    .options = options,
    .more_help = list_formats,
};

static const struct hp_export_format *format_by_suffix(const char *path)
{
    for (const struct hp_export_format *each = hp_export_formats; each->name; each++)
        for (size_t i = 0; each->suffixes[i]; i++)
            if (hp_ends_with(path, each->suffixes[i]))
                return each;
    return NULL;
}

static int check_usage(int count, char **operands, struct hp_error *err)
{
    if (count > 1)
        return hp_fail(err,
                       "'%s' is one word too many; give one run, and the rest as in "
                       "'--format chrome -o trace.json'",
                       operands[1]);
    if (!format && output)
        format = format_by_suffix(output);
    if (!format)
        return hp_fail(err,
                       "name a format, as in '--format chrome -o trace.json'; --help lists them");
    if (!output && format->kind == HP_TO_STREAM && !isatty(STDOUT_FILENO))
        output = "-";
    if (!output || !*output)
        return hp_fail(err, "say where to write, as in '-o run%s'", format->suffixes[0]);
    if (settings.selection.from_ns >= settings.selection.to_ns)
        return hp_fail(err, "the span is empty; --to must be later than --from");
    if (format->reads_events && (settings.by_rank || settings.gpu_time))
        return hp_fail(err, "--by-rank and --gpu-time are for --format folded");
    if (settings.vite && strcmp(format->name, "otf2") != 0)
        return hp_fail(err, "--vite is for --format otf2");
    if (!format->reads_events && settings.no_stacks)
        return hp_fail(err, "--format %s holds nothing but stacks; leave out --no-stacks",
                       format->name);
    return 0;
}

/* The destination is checked first, since a merge may take long. */
static int export_run(struct hp_error *err)
{
    if (!format->write)
        return hp_fail(err, "this hprof was built without %s; install %s and build it again",
                       format->name, format->package);
    struct hp_destination destination;
    char *merged = NULL;
    int status = hp_destination_begin(&destination, output, format->kind, force, err);
    if (status == 0 && !(merged = hp_merge_ensure(&request, err)))
        status = -1;
    if (status == 0) {
        hp_command_refresh_report(merged);
        status = hp_export_run(format, &settings, merged, &destination, hp_command_notify, err);
    }
    hp_destination_end(&destination);
    free(merged);
    return status;
}

int main(int argc, char **argv)
{
    hp_command_begin(&command, &argc, argv);
    struct hp_error err;
    if (check_usage(argc, argv, &err) < 0)
        hp_command_exit(HP_EXIT_USAGE, &err);
    request.run = argv[0];
    if (export_run(&err) < 0)
        hp_command_exit(HP_EXIT_FAILURE, &err);
    hp_rank_set_deinit(&settings.selection.ranks);
    return 0;
}
