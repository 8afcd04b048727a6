#include "runtime/launch/gpu_metrics.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/cuda.h"
#include "runtime/format/tables/gpu_metrics.h"
#include "runtime/launch/node.h"
#include "runtime/launch/settings.h"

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

/* Gives the words in lower case with commas between, or NULL if none are chosen. The caller frees
 * them. */
static int read_chosen(char **chosen, struct hp_error *err)
{
    *chosen = NULL;
    const char *typed = hp_settings.gpu_metrics;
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
    const struct hp_settings *settings = &hp_settings;
    if ((settings->gpu_kernels || settings->gpu_launches) && (!chosen || samples(chosen)))
        return hp_fail(err, "--gpu-kernels and --gpu-launches choose the launches to measure; give "
                            "them with --gpu-metrics basic, full or names of metrics");
    if (settings->gpu_kernels && strlen(settings->gpu_kernels) > LONGEST_PATTERN)
        return hp_fail(err, "--gpu-kernels is too long; give parts of names, in at most %d bytes",
                       LONGEST_PATTERN);
    if (chosen && !(settings->trace_flags & HP_SETUP_TRACES_CUDA))
        return hp_fail(err, "--gpu-metrics needs CUDA to be traced; add cuda to --trace");
    return 0;
}

static void export(const char *variable, const char *value)
{
    if (value)
        setenv(variable, value, 1);
    else
        unsetenv(variable);
}

int hp_gpu_metrics_prepare(struct hp_error *err)
{
    char *chosen;
    int status = read_chosen(&chosen, err) < 0 ? -1 : check_options(chosen, err);
    char *launches = hp_format("%" PRIu64, hp_settings.gpu_launches ? hp_settings.gpu_launches
                                                                    : DEFAULT_LAUNCHES);
    export(HP_GPU_METRICS_VARIABLE, chosen);
    export(HP_GPU_KERNELS_VARIABLE, hp_settings.gpu_kernels);
    export(HP_GPU_LAUNCHES_VARIABLE, chosen ? launches : NULL);
    free(launches);
    free(chosen);
    return status;
}

static int list(const char *chosen, struct hp_error *err)
{
    char *path = hp_node_private_file("libhprof-cuda.so");
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    free(path);
    const struct hp_cuda_collector *collector =
        library ? dlsym(library, HP_CUDA_COLLECTOR_SYMBOL) : NULL;
    if (collector)
        return collector->list_metrics(hp_settings.list_gpu_metrics, chosen, err);
    hp_fail(err, "this hprof was built without CUPTI; install cuda-cupti-dev 12.6 or later, and "
                 "build it again");
    return HP_EXIT_FAILURE;
}

static int list_and_report(void)
{
    struct hp_error err;
    char *chosen;
    int status = read_chosen(&chosen, &err) < 0 ? HP_EXIT_USAGE : list(chosen, &err);
    if (status != 0)
        hp_say(hp_run_command.name, "%s", err.text);
    free(chosen);
    return status;
}

/* In a child, because libcupti 13.2 overflows its stack at the first call if there is no driver. */
int hp_gpu_metrics_list(void)
{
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
        hp_say(hp_run_command.name,
               "libcupti crashed, as that of CUDA 13.2 does without a driver; run this on a node "
               "with a GPU, or set HPROF_CUPTI to a libcupti from 12.6 to 13.1");
    return HP_EXIT_FAILURE;
}
