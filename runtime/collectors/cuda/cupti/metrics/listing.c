/* hprof-run --list-gpu-metrics. */
#include "runtime/base/memory.h"
#include "runtime/collectors/cuda/cupti/metrics.h"
#include "runtime/collectors/cuda/cupti/metrics/plan.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *summary;
} sets[] = {
    {"basic", "the first launches of each kernel run alone, but only once"},
    {"full", "the first launches of each kernel are replayed"},
    {"device", "samples of the whole device over time"},
};

static int print_plan(const char *chip, const char *chosen, const char *summary,
                      struct hp_error *err)
{
    struct hp_metric_plan *plan = hp_metric_plan_create(chip, chosen, err);
    if (!plan)
        return -1;
    int status = *plan->refusal.text ? hp_fail(err, "%s", plan->refusal.text) : 0;
    if (status == 0) {
        printf("%s on %s: %zu metrics in %zu pass%s%s%s\n", summary ? chosen : "The list",
               plan->catalogue.chip, plan->count, plan->passes, plan->passes == 1 ? "" : "es",
               summary ? "; " : "", summary ? summary : "");
        for (size_t i = 0; i < plan->count; i++)
            printf("  %-84s %s\n", plan->names[i], plan->units[i]);
        for (size_t i = 0; i < plan->dropped_count; i++)
            printf("  left out on this chip: %s\n", plan->dropped[i]);
    }
    hp_metric_plan_destroy(plan);
    return status;
}

static int print_sets(const char *chip, const char *only, struct hp_error *err)
{
    bool printed = false;
    for (size_t i = 0; i < HP_COUNT_OF(sets); i++) {
        if (only && strcmp(only, sets[i].name) != 0)
            continue;
        if (print_plan(chip, sets[i].name, sets[i].summary, err) < 0) {
            if (!printed)
                return -1;
            printf("%s: %s\n", sets[i].name, err->text);
        }
        putchar('\n');
        printed = true;
    }
    if (!only || strcmp(only, "pc") == 0)
        puts("pc: no passes; samples of the program counter, with the stall reasons of the "
             "device\n");
    else if (!printed)
        return print_plan(chip, only, NULL, err);
    if (!only)
        printf("To find other metrics by a part of their name: --list-gpu-metrics=%s:WORD\n", chip);
    return 0;
}

static int print_matches(const char *chip, const char *word, struct hp_error *err)
{
    struct hp_metric_catalogue catalogue;
    if (hp_metric_catalogue_open(&catalogue, chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER, err) < 0)
        return -1;
    size_t found = 0;
    for (CUpti_MetricType type = 0; type < CUPTI_METRIC_TYPE__COUNT; type++) {
        for (size_t i = 0; i < catalogue.counts[type]; i++) {
            const char *base = catalogue.bases[type][i];
            if (!strcasestr(base, word))
                continue;
            printf("%s\n    %s\n", base, hp_metric_catalogue_describe(&catalogue, base, type));
            found++;
        }
    }
    hp_metric_catalogue_close(&catalogue);
    return found ? 0 : hp_fail(err, "no metric of %s has '%s' in its name", chip, word);
}

int hp_gpu_metrics_print_list(const char *request, const char *chosen, struct hp_error *err)
{
    if (!hp_cupti_subscribe(NULL, err->text, sizeof err->text) || hp_profiler_bind(err) < 0)
        return HP_EXIT_FAILURE;
    char chip[HP_METRIC_NAME_BYTES];
    size_t length = strcspn(request, ":");
    snprintf(chip, sizeof chip, "%.*s", (int)length, request);
    int status = request[length] ? print_matches(chip, request + length + 1, err)
                                 : print_sets(chip, chosen, err);
    return status < 0 ? HP_EXIT_USAGE : 0;
}
