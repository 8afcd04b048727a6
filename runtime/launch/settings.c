#include "runtime/launch/settings.h"

#include "runtime/base/memory.h"
#include "runtime/protocol/setup.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SAMPLES_PER_SECOND = 10000, /* a sample can cost 30 us in a virtual machine */
    MIN_MAX_SIZE = 128 * 1024,
    MAX_SECONDS = 366 * 24 * 3600,
};

struct hp_settings hp_settings;

static const char *const clock_names[] = {"auto", "tsc", "monotonic", NULL};

static const struct {
    const char *name;
    uint32_t flag;
} traceable[] = {
    {"mpi", HP_SETUP_TRACES_MPI},       {"cuda", HP_SETUP_TRACES_CUDA},
    {"nvtx", HP_SETUP_TRACES_NVTX},     {"osrt", HP_SETUP_TRACES_OS},
    {"openmp", HP_SETUP_TRACES_OPENMP}, {"calls", HP_SETUP_TRACES_CALLS},
};

static int parse_trace(const char *text, void *value, struct hp_error *err)
{
    enum {
        ALL = HP_COUNT_OF(traceable),
        NONE,
        WORDS
    };
    const char *names[WORDS + 1] = {[ALL] = "all", [NONE] = "none"};
    uint32_t flags[WORDS] = {0};
    for (size_t i = 0; i < ALL; i++) {
        names[i] = traceable[i].name;
        flags[i] = traceable[i].flag;
        flags[ALL] |= flags[i];
    }
    uint32_t chosen = 0;
    for (text += strspn(text, ", "); *text; text += strspn(text, ", ")) {
        char word[64];
        size_t length = strcspn(text, ", ");
        snprintf(word, sizeof word, "%.*s", (int)HP_MIN(length, sizeof word), text);
        int index = hp_choose(word, names, err);
        if (index < 0)
            return -1;
        chosen |= flags[index];
        text += length;
    }
    *(uint32_t *)value = chosen;
    return 0;
}

static int parse_rate(const char *text, void *value, struct hp_error *err)
{
    static const struct hp_unit units[] = {{"", 1}, {"Hz", 1}, {"k", 1e3}, {"kHz", 1e3}, {0}};
    double rate;
    if (!hp_read_quantity(text, units, &rate) || rate > MAX_SAMPLES_PER_SECOND ||
        (rate > 0 && rate < 1))
        return hp_fail(err, "'%s' is not a rate; give 1 to %d Hz, or 0 for no samples", text,
                       MAX_SAMPLES_PER_SECOND);
    *(uint32_t *)value = (uint32_t)(rate + 0.5);
    return 0;
}

static int parse_span(const char *text, void *value, struct hp_error *err)
{
    if (hp_parse_duration(text, value, err) < 0)
        return -1;
    if (*(int64_t *)value > MAX_SECONDS * HP_SECOND)
        return hp_fail(err, "'%s' is more than a year; give a shorter time", text);
    return 0;
}

static int parse_length(const char *text, void *value, struct hp_error *err)
{
    if (parse_span(text, value, err) < 0)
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

static int parse_range(const char *text, void *value, struct hp_error *err)
{
    size_t longest = sizeof((struct hp_setup *)0)->capture_range - 1;
    if (strlen(text) > longest)
        return hp_fail(err, "the name is too long; give the region one of at most %zu bytes",
                       longest);
    return hp_parse_text(text, value, err);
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
    {"output", 'o', "DIR", NULL, "The run's folder (default hprof-<program>-<launch id>)",
     hp_parse_text, &hp_settings.output},
    {"trace", 0, "LIST", "all", "What to record, of mpi,cuda,nvtx,osrt,openmp,calls; or none",
     parse_trace, &hp_settings.trace_flags},
    {"sample-rate", 0, "HZ", "200", "Stack samples per CPU second; 0 for none", parse_rate,
     &hp_settings.sample_rate},
    {"osrt-threshold", 0, "S", "100us", "Trace OS calls and OpenMP waits from this length",
     parse_span, &hp_settings.threshold_ns},
    {"counters", 0, "LIST", NULL, "Events to count, or the sets ipc,cache,flops,branch,os",
     hp_parse_text, &hp_settings.counters},
    {"papi", 0, "DIR", "auto", "The PAPI to count with: its folder, auto or off", hp_parse_text,
     &hp_settings.papi},
    {"ranks", 0, "LIST", "all", "Record only these ranks, such as 0,8-15", hp_parse_rank_set,
     &hp_settings.ranks},
    {"delay", 0, "S", NULL, "Begin recording this long after the start", parse_span,
     &hp_settings.delay_ns},
    {"duration", 0, "S", NULL, "Record for this long; the program runs on", parse_length,
     &hp_settings.duration_ns},
    {"capture-range", 0, "NAME", NULL, "Record only in this NVTX range, or in cudaProfilerApi's",
     parse_range, &hp_settings.capture_range},
    {"cuda-memory-usage", 0, NULL, "off", "Record the allocations of GPU memory", hp_parse_switch,
     &hp_settings.cuda_memory_usage},
    {"gpu-metrics", 0, "SET", NULL,
     "basic, full, pc, device or metrics; none yet run on a real GPU", hp_parse_text,
     &hp_settings.gpu_metrics},
    {"gpu-kernels", 0, "PATTERN", NULL, "Measure only kernels whose names contain this",
     hp_parse_text, &hp_settings.gpu_kernels},
    {"gpu-launches", 0, "N", NULL, "Measure each kernel's first N launches (default 5)",
     hp_parse_count, &hp_settings.gpu_launches},
    {"list-gpu-metrics", 0, "CHIP", NULL,
     "List the sets for a chip such as GH100; CHIP:WORD searches", hp_parse_text,
     &hp_settings.list_gpu_metrics},
    {"mode", 0, "MODE", "trace", "trace keeps every event, profile only totals", parse_mode,
     &hp_settings.mode_flags},
    {"max-size", 0, "SIZE", "1G", "The most that a rank's file may take", parse_max_size,
     &hp_settings.max_size},
    {"max-run-size", 0, "SIZE", "100G", "The most that the whole run may take", parse_max_size,
     &hp_settings.max_run_size},
    {"clock-sync", 0, "on|off", "on", "Measure the clock offsets between nodes", hp_parse_switch,
     &hp_settings.clock_sync},
    {"clock", 0, "CLOCK", "auto", "tsc (the cycle counter), monotonic or auto", parse_clock,
     &hp_settings.clock},
    {"mpi", 0, "NAME", "auto", "The program's MPI: openmpi, mpich or auto", parse_mpi,
     &hp_settings.mpi_flags},
    {"label", 0, "TEXT", NULL, "A description, shown in reports", hp_parse_text,
     &hp_settings.label},
    {"stats", 0, NULL, "off", "Merge and print the report when the job ends", hp_parse_switch,
     &hp_settings.stats},
    {"list-counters", 0, NULL, "off", "List this node's events instead of running anything",
     hp_parse_switch, &hp_settings.list_counters},
    {"status", 0, NULL, "off", "Check this node instead of running anything", hp_parse_switch,
     &hp_settings.status},
    {0},
};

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
    .more_help = print_examples,
    .reads_environment = true,
    .stops_at_operand = true,
};

static void describe_traces(uint32_t flags, FILE *out)
{
    const char *before = "--trace ";
    for (size_t i = 0; i < HP_COUNT_OF(traceable); i++) {
        if (flags & traceable[i].flag) {
            fprintf(out, "%s%s", before, traceable[i].name);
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
    fprintf(out, " --osrt-threshold %g", (double)settings->threshold_ns / 1e9);
    fprintf(out, " --sample-rate %u --ranks %s", settings->sample_rate, *ranks ? ranks : "all");
    fprintf(out, " --delay %g --duration %g", (double)settings->delay_ns / 1e9,
            (double)settings->duration_ns / 1e9);
    fprintf(out, " --mode %s --max-size %" PRIu64, settings->mode_flags ? "profile" : "trace",
            settings->max_size);
    fprintf(out, " --max-run-size %" PRIu64, settings->max_run_size);
    fprintf(out, " --clock-sync %s --clock %s", settings->clock_sync ? "on" : "off",
            clock_names[settings->clock]);
    if (settings->counters)
        fprintf(out, " --counters %s", settings->counters);
    if (settings->cuda_memory_usage)
        fputs(" --cuda-memory-usage", out);
    if (settings->gpu_metrics)
        fprintf(out, " --gpu-metrics %s", settings->gpu_metrics);
    if (settings->capture_range)
        fprintf(out, " --capture-range %s", settings->capture_range);
    if (fclose(out) != 0)
        hp_out_of_memory();
    free(ranks);
    return text;
}
