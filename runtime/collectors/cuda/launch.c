/* The CUDA collector's half in hprof-run, which is mostly about --gpu-metrics. */
#include "runtime/collectors/launch.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/cuda/plugin.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEPARATORS ", \t\n"

enum {
    DEFAULT_LAUNCHES = 5,
    LONGEST_PATTERN = 1000,
};

static struct {
    bool memory_usage;
    const char *gpu_metrics, *gpu_kernels, *list_gpu_metrics;
    uint64_t gpu_launches; /* 0: the default */
} settings;

static const struct hp_option options[] = {
    {.name = "cuda-memory-usage",
     .fallback = "off",
     .help = "Record the allocations of GPU memory",
     .parse = hp_parse_switch,
     .value = &settings.memory_usage},
    {.name = "gpu-metrics",
     .argument = "SET",
     .help = "basic, full, pc, device or metrics; none yet run on a real GPU",
     .parse = hp_parse_text,
     .value = &settings.gpu_metrics},
    {.name = "gpu-kernels",
     .argument = "PATTERN",
     .help = "Measure only kernels whose names contain this",
     .parse = hp_parse_text,
     .value = &settings.gpu_kernels},
    {.name = "gpu-launches",
     .argument = "N",
     .help = "Measure each kernel's first N launches (default 5)",
     .parse = hp_parse_count,
     .value = &settings.gpu_launches},
    {.name = "list-gpu-metrics",
     .argument = "CHIP",
     .help = "List the sets for a chip such as GH100; CHIP:WORD searches",
     .parse = hp_parse_text,
     .value = &settings.list_gpu_metrics},
    {0},
};

/* Whether the set is sampled, rather than measured launch by launch. */
static bool samples(const char *word)
{
    return strcmp(word, "pc") == 0 || strcmp(word, "device") == 0;
}

/* Every metric's name has a unit of the chip before two underscores. */
static int check_word(const char *word, struct hp_error *err)
{
    static const char *const sets[] = {"basic", "full", "pc", "device"};
    for (size_t i = 0; i < HP_COUNT_OF(sets); i++)
        if (strcmp(word, sets[i]) == 0)
            return 0;
    if (strstr(word, "__"))
        return 0;
    for (size_t i = 0; i < HP_COUNT_OF(sets); i++)
        if (hp_resembles(word, sets[i]))
            return hp_fail(err, "--gpu-metrics: there is no set '%s'; did you mean %s?", word,
                           sets[i]);
    return hp_fail(err,
                   "--gpu-metrics: '%s' is neither basic, full, pc or device, nor a metric such as "
                   "dram__bytes.sum; 'hprof-run --list-gpu-metrics=GH100' lists them",
                   word);
}

/* Gives the words in lower case with commas between, or NULL if none are chosen.
 * The caller frees them. */
static int read_chosen(char **chosen, struct hp_error *err)
{
    *chosen = NULL;
    const char *typed = settings.gpu_metrics;
    if (!typed || strcasecmp(typed, "none") == 0 || strcasecmp(typed, "off") == 0)
        return 0;
    char *words = hp_strdup(typed), *list = hp_strdup(""), *rest;
    for (char *c = words; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    int status = 0;
    for (char *word = strtok_r(words, SEPARATORS, &rest); word && status == 0;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        status = check_word(word, err);
        if (status == 0 && *list && (samples(word) || samples(list)))
            status = hp_fail(err, "--gpu-metrics: pc and device each need the GPU's counters for "
                                  "themselves; make a run for each");
        char *longer = hp_format("%s%s%s", list, *list ? "," : "", word);
        free(list);
        list = longer;
    }
    free(words);
    if (status == 0 && *list)
        *chosen = list;
    else
        free(list);
    return status;
}

static int check_options(const char *chosen, struct hp_error *err)
{
    if ((settings.gpu_kernels || settings.gpu_launches) && (!chosen || samples(chosen)))
        return hp_fail(err, "--gpu-kernels and --gpu-launches choose the launches to measure; give "
                            "them with --gpu-metrics basic, full or names of metrics");
    if (settings.gpu_kernels && strlen(settings.gpu_kernels) > LONGEST_PATTERN)
        return hp_fail(err, "--gpu-kernels is too long; give parts of names, in at most %d bytes",
                       LONGEST_PATTERN);
    if (chosen && !(hp_launch.setup.flags & HP_SETUP_TRACES_CUDA))
        return hp_fail(err, "--gpu-metrics needs CUDA to be traced; add cuda to --trace");
    return 0;
}

static int prepare(struct hp_error *err)
{
    if (settings.memory_usage) {
        hp_launch.setup.flags |= HP_SETUP_CUDA_MEMORY;
        hp_launch_describe("cuda-memory-usage", NULL);
    }
    if (settings.gpu_metrics) {
        hp_launch.needs_final_rank = true; /* a rank that measures a GPU keeps the others from it */
        hp_launch_describe("gpu-metrics", settings.gpu_metrics);
    }
    char *chosen;
    int status = read_chosen(&chosen, err) < 0 ? -1 : check_options(chosen, err);
    char *launches =
        hp_format("%" PRIu64, settings.gpu_launches ? settings.gpu_launches : DEFAULT_LAUNCHES);
    hp_launch_export(HP_GPU_METRICS_VARIABLE, chosen);
    hp_launch_export(HP_GPU_KERNELS_VARIABLE, settings.gpu_kernels);
    hp_launch_export(HP_GPU_LAUNCHES_VARIABLE, chosen ? launches : NULL);
    free(launches);
    free(chosen);
    return status;
}

static int ask_library(const char *chosen, struct hp_error *err)
{
    char *path = hp_private_file("libhprof-cuda.so");
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    free(path);
    const struct hp_cuda_plugin *collector = library ? dlsym(library, HP_CUDA_PLUGIN_SYMBOL) : NULL;
    if (collector)
        return collector->list_metrics(settings.list_gpu_metrics, chosen, err);
    hp_fail(err, "this hprof was built without CUPTI; install cuda-cupti-dev 12.6 or later, and "
                 "build it again");
    return HP_EXIT_FAILURE;
}

static int list_and_report(void)
{
    struct hp_error err;
    char *chosen;
    int status = read_chosen(&chosen, &err) < 0 ? HP_EXIT_USAGE : ask_library(chosen, &err);
    if (status != 0)
        hp_say("hprof-run", "%s", err.text);
    free(chosen);
    return status;
}

/* In a child, because libcupti 13.2 overflows its stack at the first call if there is no driver. */
static int list(bool prints)
{
    if (!settings.list_gpu_metrics)
        return HP_NOT_LISTING;
    if (!prints)
        return 0;
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child < 0)
        return list_and_report();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        exit(list_and_report());
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    if (WTERMSIG(status) == SIGSEGV)
        hp_say("hprof-run",
               "libcupti crashed, as that of CUDA 13.2 does without a driver; run this on a node "
               "with a GPU, or set HPROF_CUPTI to a libcupti from 12.6 to 13.1");
    return HP_EXIT_FAILURE;
}

static bool can_load(const char *library)
{
    return dlopen(library, RTLD_LAZY | RTLD_LOCAL);
}

static void print_status(hp_status_printer *print)
{
    char *collector = hp_private_file("libhprof-cuda.so");
    if (access("/proc/driver/nvidia/version", F_OK) != 0 && !can_load("libcuda.so.1"))
        print("CUDA", HP_STATUS_ABSENT,
              "this node has no NVIDIA driver; NVTX regions work without one");
    else if (access(collector, R_OK) != 0)
        print("CUDA", HP_STATUS_LIMITED,
              "hprof was built without CUPTI; build it where the CUDA toolkit is");
    else if (!can_load("libcupti.so.13") && !can_load("libcupti.so.12"))
        print("CUDA", HP_STATUS_LIMITED,
              "libcupti is not on the library path; if GPU work goes unrecorded, "
              "add its folder to LD_LIBRARY_PATH");
    else
        print("CUDA", HP_STATUS_FINE, "the driver, libcupti and hprof's collector are here");
    free(collector);
}

const struct hp_collector_launch hp_cuda_launch = {
    .name = "cuda",
    .trace_flag = HP_SETUP_TRACES_CUDA,
    .options = options,
    .prepare = prepare,
    .list = list,
    .status = print_status,
    .injection_variable = "CUDA_INJECTION64_PATH",
    .injection_flags = HP_SETUP_TRACES_CUDA | HP_SETUP_PROFILER_RANGE,
};
