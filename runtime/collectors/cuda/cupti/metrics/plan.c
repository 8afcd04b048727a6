#include "runtime/collectors/cuda/cupti/metrics/plan.h"

#include "runtime/format/tables/gpu_metrics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int add(struct hp_metric_plan *plan, const char *typed, struct hp_error *err)
{
    if (plan->count == HP_MAX_METRICS)
        return err ? hp_fail(err, "there are more than %d metrics", HP_MAX_METRICS) : -1;
    char *name = plan->texts[plan->count];
    if (hp_metric_catalogue_resolve(&plan->catalogue, typed, name, err) < 0)
        return -1;
    for (size_t i = 0; i < plan->count; i++)
        if (strcmp(plan->names[i], name) == 0)
            return 0;
    plan->names[plan->count++] = name;
    return 0;
}

static void drop(struct hp_metric_plan *plan, const char *name)
{
    if (plan->dropped_count < HP_MAX_METRICS)
        plan->dropped[plan->dropped_count++] = name;
}

static void add_known(struct hp_metric_plan *plan, const struct hp_metric_name *name)
{
    if (add(plan, name->usual, NULL) < 0 && (!name->other || add(plan, name->other, NULL) < 0))
        drop(plan, name->usual);
}

static void add_stalls(struct hp_metric_plan *plan)
{
    const struct hp_metric_catalogue *catalogue = &plan->catalogue;
    for (size_t i = 0; i < catalogue->counts[CUPTI_METRIC_TYPE_RATIO]; i++) {
        const char *base = catalogue->bases[CUPTI_METRIC_TYPE_RATIO][i];
        const char *suffix = strstr(base, HP_STALL_METRIC_SUFFIX);
        if (strncmp(base, HP_STALL_METRIC_PREFIX, strlen(HP_STALL_METRIC_PREFIX)) == 0 && suffix &&
            !suffix[strlen(HP_STALL_METRIC_SUFFIX)])
            add(plan, base, NULL);
    }
}

static void add_word(struct hp_metric_plan *plan, const char *word)
{
    bool full = strcmp(word, "full") == 0;
    struct hp_error refusal;
    if (strcmp(word, "device") == 0) {
        for (size_t i = 0; i < HP_GPU_TRACKS; i++)
            add_known(plan, &hp_track_metrics[i]);
    } else if (full || strcmp(word, "basic") == 0) {
        for (size_t i = 0; i < (full ? HP_METRIC_COUNT : HP_BASIC_METRICS); i++)
            add_known(plan, &hp_metrics[i].name);
        if (full)
            add_stalls(plan);
    } else if (add(plan, word, &refusal) < 0 && !*plan->refusal.text) {
        plan->refusal = refusal;
    }
}

/* Metrics share passes only if they are added in one call, and a host object cannot forget any. So
 * each attempt takes a new one. */
static int configure(struct hp_metric_plan *plan, struct hp_error *err)
{
    struct hp_metric_catalogue *catalogue = &plan->catalogue;
    if (plan->config) {
        free(plan->config);
        plan->config = NULL;
        hp_metric_catalogue_close(catalogue);
        if (hp_metric_catalogue_open(catalogue, catalogue->chip, catalogue->use, err) < 0)
            return -1;
    }
    CUpti_Profiler_Host_ConfigAddMetrics_Params metrics =
        HP_PARAMS(Profiler_Host_ConfigAddMetrics, .pHostObject = catalogue->host,
                  .ppMetricNames = plan->names, .numMetrics = plan->count);
    CUpti_Profiler_Host_GetConfigImageSize_Params size =
        HP_PARAMS(Profiler_Host_GetConfigImageSize, .pHostObject = catalogue->host);
    if (HP_PROFILE(ProfilerHostConfigAddMetrics, &metrics, err) < 0 ||
        HP_PROFILE(ProfilerHostGetConfigImageSize, &size, err) < 0)
        return -1;
    plan->config_size = size.configImageSize;
    if (!(plan->config = malloc(plan->config_size)))
        return hp_fail(err, "out of memory");
    CUpti_Profiler_Host_GetConfigImage_Params image =
        HP_PARAMS(Profiler_Host_GetConfigImage, .pHostObject = catalogue->host,
                  .configImageSize = plan->config_size, .pConfigImage = plan->config);
    CUpti_Profiler_Host_GetNumOfPasses_Params passes =
        HP_PARAMS(Profiler_Host_GetNumOfPasses, .configImageSize = plan->config_size,
                  .pConfigImage = plan->config);
    if (HP_PROFILE(ProfilerHostGetConfigImage, &image, err) < 0 ||
        HP_PROFILE(ProfilerHostGetNumOfPasses, &passes, err) < 0)
        return -1;
    plan->passes = passes.numOfPasses;
    return 0;
}

/* Keeps each metric, in order, that fits into one pass with those kept before it. */
static int fit_one_pass(struct hp_metric_plan *plan, struct hp_error *err)
{
    size_t candidates = plan->count;
    plan->count = 0;
    for (size_t i = 0; i < candidates; i++) {
        plan->names[plan->count++] = plan->texts[i];
        if (configure(plan, err) < 0)
            return -1;
        if (plan->passes > 1)
            drop(plan, plan->names[--plan->count]);
    }
    return plan->passes > 1 ? configure(plan, err) : 0;
}

static int fill(struct hp_metric_plan *plan, const char *chip, const char *chosen,
                struct hp_error *err)
{
    bool samples = strcmp(chosen, "device") == 0;
    if (hp_metric_catalogue_open(&plan->catalogue, chip,
                                 samples ? CUPTI_PROFILER_TYPE_PM_SAMPLING
                                         : CUPTI_PROFILER_TYPE_RANGE_PROFILER,
                                 err) < 0)
        return -1;
    if (!samples) /* launches are weighed by it */
        add_known(plan, &hp_metrics[HP_METRIC_DURATION].name);
    size_t given = plan->count;
    for (const char *at = chosen; *at; at += *at == ',') {
        char word[HP_METRIC_NAME_BYTES];
        size_t length = strcspn(at, ",");
        snprintf(word, sizeof word, "%.*s", (int)length, at);
        add_word(plan, word);
        at += length;
    }
    if (plan->count == given && *plan->refusal.text)
        return hp_fail(err, "%s", plan->refusal.text);
    if (configure(plan, err) < 0)
        return -1;
    if (plan->passes > 1 && (samples || strcmp(chosen, "basic") == 0) &&
        fit_one_pass(plan, err) < 0)
        return -1;
    for (size_t i = 0; i < plan->count; i++)
        hp_metric_catalogue_unit(&plan->catalogue, plan->names[i], plan->units[i]);
    return 0;
}

struct hp_metric_plan *hp_metric_plan_create(const char *chip, const char *chosen,
                                             struct hp_error *err)
{
    struct hp_metric_plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        hp_fail(err, "out of memory");
        return NULL;
    }
    if (fill(plan, chip, chosen, err) == 0)
        return plan;
    hp_metric_plan_destroy(plan);
    return NULL;
}

void hp_metric_plan_destroy(struct hp_metric_plan *plan)
{
    hp_metric_catalogue_close(&plan->catalogue);
    free(plan->config);
    free(plan);
}

int hp_metric_plan_evaluate(struct hp_metric_plan *plan, const uint8_t *image, size_t size,
                            size_t range, double values[HP_MAX_METRICS], struct hp_error *err)
{
    CUpti_Profiler_Host_EvaluateToGpuValues_Params evaluation =
        HP_PARAMS(Profiler_Host_EvaluateToGpuValues, .pHostObject = plan->catalogue.host,
                  .pCounterDataImage = image, .counterDataImageSize = size, .rangeIndex = range,
                  .ppMetricNames = plan->names, .numMetrics = plan->count, .pMetricValues = values);
    return HP_PROFILE(ProfilerHostEvaluateToGpuValues, &evaluation, err);
}
