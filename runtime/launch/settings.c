#include "runtime/launch/settings.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/launch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_MAX_SIZE = 128 * 1024,
    MAX_TRACEABLES = 32, /* each has a bit of the setup's flags */
};

struct hp_settings hp_settings;

static const char *const clock_names[] = {"auto", "tsc", "monotonic", NULL};

/* The words of --trace, and the flags that they set. */
struct traceables {
    const char *names[MAX_TRACEABLES + 3]; /* with room for "all", "none" and NULL */
    uint32_t flags[MAX_TRACEABLES + 2], all_flags;
    size_t count;
};

static void add_traceable(struct traceables *list, const char *name, uint32_t flags)
{
    list->names[list->count] = name;
    list->flags[list->count++] = flags;
    list->all_flags |= flags;
}

static struct traceables list_traceables(void)
{
    struct traceables list = {0};
    add_traceable(&list, "mpi", HP_SETUP_TRACES_MPI);
    for (const struct hp_collector_launch *const *each = hp_collector_launches; *each; each++)
        if ((*each)->trace_flag)
            add_traceable(&list, (*each)->name, (*each)->trace_flag);
    return list;
}

static int parse_trace(const char *text, void *value, struct hp_error *err)
{
    struct traceables list = list_traceables();
    add_traceable(&list, "all", list.all_flags);
    add_traceable(&list, "none", 0);
    uint32_t chosen = 0;
    for (text += strspn(text, ", "); *text; text += strspn(text, ", ")) {
        char word[64];
        size_t length = strcspn(text, ", ");
        snprintf(word, sizeof word, "%.*s", (int)HP_MIN(length, sizeof word), text);
        int index = hp_choose(word, list.names, err);
        if (index < 0)
            return -1;
        chosen |= list.flags[index];
        text += length;
    }
    *(uint32_t *)value = chosen;
    return 0;
}

static int parse_length(const char *text, void *value, struct hp_error *err)
{
    if (hp_parse_run_duration(text, value, err) < 0)
        return -1;
    return *(int64_t *)value ? 0 : hp_fail(err, "0 would record nothing; give a longer time");
}

static int parse_max_size(const char *text, void *value, struct hp_error *err)
{
    if (hp_parse_size(text, value, err) < 0)
        return -1;
    if (*(uint64_t *)value < MIN_MAX_SIZE)
        return hp_fail(err, "'%s' is less than an empty rank file; give at least 128K", text);
    return 0;
}

static int parse_mode(const char *text, void *value, struct hp_error *err)
{
    int index = hp_choose(text, (const char *const[]){"trace", "profile", NULL}, err);
    *(uint32_t *)value = index == 1 ? HP_SETUP_PROFILE : 0;
    return index;
}

static int parse_mpi(const char *text, void *value, struct hp_error *err)
{
    int index = hp_choose(text, (const char *const[]){"auto", "openmpi", "mpich", NULL}, err);
    *(uint32_t *)value = index == 1 ? HP_SETUP_OPEN_MPI : index == 2 ? HP_SETUP_MPICH : 0;
    return index;
}

static int parse_clock(const char *text, void *value, struct hp_error *err)
{
    int index = hp_choose(text, clock_names, err);
    *(enum hp_clock_choice *)value = HP_MAX(index, 0);
    return index;
}

static const struct hp_option options[] = {
    {.name = "output",
     .letter = 'o',
     .argument = "DIR",
     .help = "The run's folder (default hprof-<program>-<launch id>)",
     .parse = hp_parse_text,
     .value = &hp_settings.output},
    {.name = "trace",
     .argument = "LIST",
     .fallback = "all",
     .help = "What to record, of mpi,cuda,nvtx,osrt,openmp,calls; or none",
     .parse = parse_trace,
     .value = &hp_settings.trace_flags},
    {.name = "ranks",
     .argument = "LIST",
     .fallback = "all",
     .help = "Record only these ranks, such as 0,8-15",
     .parse = hp_parse_rank_set,
     .value = &hp_settings.ranks},
    {.name = "delay",
     .argument = "S",
     .help = "Begin recording this long after the start",
     .parse = hp_parse_run_duration,
     .value = &hp_settings.delay_ns},
    {.name = "duration",
     .argument = "S",
     .help = "Record for this long; the program runs on",
     .parse = parse_length,
     .value = &hp_settings.duration_ns},
    {.name = "mode",
     .argument = "MODE",
     .fallback = "trace",
     .help = "trace keeps every event, profile only totals",
     .parse = parse_mode,
     .value = &hp_settings.mode_flags},
    {.name = "max-size",
     .argument = "SIZE",
     .fallback = "1G",
     .help = "The most that a rank's file may take",
     .parse = parse_max_size,
     .value = &hp_settings.max_size},
    {.name = "max-run-size",
     .argument = "SIZE",
     .fallback = "100G",
     .help = "The most that the whole run may take",
     .parse = parse_max_size,
     .value = &hp_settings.max_run_size},
    {.name = "clock-sync",
     .argument = "on|off",
     .fallback = "on",
     .help = "Measure the clock offsets between nodes",
     .parse = hp_parse_switch,
     .value = &hp_settings.clock_sync},
    {.name = "clock",
     .argument = "CLOCK",
     .fallback = "auto",
     .help = "tsc (the cycle counter), monotonic or auto",
     .parse = parse_clock,
     .value = &hp_settings.clock},
    {.name = "mpi",
     .argument = "NAME",
     .fallback = "auto",
     .help = "The program's MPI: openmpi, mpich or auto",
     .parse = parse_mpi,
     .value = &hp_settings.mpi_flags},
    {.name = "label",
     .argument = "TEXT",
     .help = "A description, shown in reports",
     .parse = hp_parse_text,
     .value = &hp_settings.label},
    {.name = "stats",
     .fallback = "off",
     .help = "Merge and print the report when the job ends",
     .parse = hp_parse_switch,
     .value = &hp_settings.stats},
    {.name = "status",
     .fallback = "off",
     .help = "Check this node instead of running anything",
     .parse = hp_parse_switch,
     .value = &hp_settings.status},
    {0},
};

static const struct hp_option *collector_options(size_t number)
{
    static const struct hp_option none[] = {{0}};
    const struct hp_collector_launch *collector = hp_collector_launches[number];
    if (!collector)
        return NULL;
    return collector->options ? collector->options : none;
}

static void print_examples(FILE *out)
{
    fputs("\nExamples:\n"
          "  mpirun -n 64 hprof-run ./solver\n"
          "  srun hprof-run -o run1 --delay 30 ./solver input.dat\n"
          "Afterwards, hprof-merge prints the result.\n",
          out);
}

const struct hp_command hp_run_command = {
    .name = "hprof-run",
    .usage = "[options] [--] PROGRAM [ARGS]",
    .summary = "Runs PROGRAM, and records its MPI calls and where it spends its time.",
    .options = options,
    .more_options = collector_options,
    .more_help = print_examples,
    .reads_environment = true,
    .stops_at_operand = true,
};

static void describe_traces(uint32_t flags, FILE *out)
{
    const char *before = "--trace ";
    struct traceables list = list_traceables();
    for (size_t i = 0; i < list.count; i++) {
        if (flags & list.flags[i]) {
            fprintf(out, "%s%s", before, list.names[i]);
            before = ",";
        }
    }
    if (!flags)
        fputs("--trace none", out);
}

char *hp_settings_describe(const struct hp_settings *settings)
{
    char *text = NULL, *ranks = hp_rank_set_format(&settings->ranks, 0);
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        hp_out_of_memory();
    describe_traces(settings->trace_flags, out);
    fprintf(out, " --osrt-threshold %g", (double)hp_launch.setup.threshold_ns / 1e9);
    fprintf(out, " --sample-rate %u --ranks %s", hp_launch.setup.sample_rate,
            *ranks ? ranks : "all");
    fprintf(out, " --delay %g --duration %g", (double)settings->delay_ns / 1e9,
            (double)settings->duration_ns / 1e9);
    fprintf(out, " --mode %s --max-size %" PRIu64, settings->mode_flags ? "profile" : "trace",
            settings->max_size);
    fprintf(out, " --max-run-size %" PRIu64, settings->max_run_size);
    fprintf(out, " --clock-sync %s --clock %s", settings->clock_sync ? "on" : "off",
            clock_names[settings->clock]);
    if (hp_launch.described_options)
        fputs(hp_launch.described_options, out);
    if (fclose(out) != 0)
        hp_out_of_memory();
    free(ranks);
    return text;
}
