#include "runtime/collectors/cuda/cupti/metrics/catalogue.h"

#include "runtime/base/memory.h"

#include <stdio.h>
#include <string.h>

enum {
    SUGGESTIONS = 3
};

static const struct {
    const char *product, *chip;
} products[] = {
    {"V100", "GV100"}, {"T4", "TU104"},    {"A100", "GA100"}, {"A30", "GA100"},
    {"A40", "GA102"},  {"L4", "AD104"},    {"L40S", "AD102"}, {"H100", "GH100"},
    {"H200", "GH100"}, {"GH200", "GH100"}, {"B200", "GB100"},
};

static const char *const usual_suffixes[CUPTI_METRIC_TYPE__COUNT] = {
    [CUPTI_METRIC_TYPE_COUNTER] = ".sum",
    [CUPTI_METRIC_TYPE_RATIO] = ".ratio",
    [CUPTI_METRIC_TYPE_THROUGHPUT] = ".avg.pct_of_peak_sustained_elapsed",
};

struct whole_name {
    char text[2 * HP_METRIC_NAME_BYTES];
};

/* Before 13.0, CUPTI answers no question about a base name alone. */
static struct whole_name usual_name(const char *base, CUpti_MetricType type)
{
    struct whole_name name;
    snprintf(name.text, sizeof name.text, "%s%s", base, usual_suffixes[type]);
    return name;
}

/* The host library crashes on a chip that it does not know. */
static int find_chip(const char *typed, const char **chip, struct hp_error *err)
{
    CUpti_Profiler_Host_GetSupportedChips_Params chips = HP_PARAMS(Profiler_Host_GetSupportedChips);
    if (HP_PROFILE(ProfilerHostGetSupportedChips, &chips, err) < 0)
        return hp_wrap(err, "libnvperf_host.so may be missing from the folder of libcupti");
    const char *wanted = typed;
    for (size_t i = 0; i < HP_COUNT_OF(products); i++)
        if (strcasecmp(typed, products[i].product) == 0)
            wanted = products[i].chip;
    char list[sizeof err->text] = "";
    for (size_t i = 0; i < chips.numChips; i++) {
        *chip = chips.ppChipNames[i];
        if (strcasecmp(wanted, *chip) == 0)
            return 0;
        snprintf(list + strlen(list), sizeof list - strlen(list), " %s", *chip);
    }
    return hp_fail(err, "this CUPTI knows no chip '%s'; it knows%s", typed, list);
}

int hp_metric_catalogue_open(struct hp_metric_catalogue *catalogue, const char *chip,
                             CUpti_ProfilerType use, struct hp_error *err)
{
    *catalogue = (struct hp_metric_catalogue){.use = use};
    if (find_chip(chip, &catalogue->chip, err) < 0)
        return -1;
    CUpti_Profiler_Host_Initialize_Params host =
        HP_PARAMS(Profiler_Host_Initialize, .profilerType = use, .pChipName = catalogue->chip);
    CUptiResult result = hp_profiler.ProfilerHostInitialize(&host);
    if (result == CUPTI_ERROR_NOT_SUPPORTED && use == CUPTI_PROFILER_TYPE_PM_SAMPLING)
        return hp_fail(err, "%s cannot sample its activity; that needs Turing or later",
                       catalogue->chip);
    if (hp_profiler_check(result, "ProfilerHostInitialize", err) < 0)
        return -1;
    catalogue->host = host.pHostObject;
    for (CUpti_MetricType type = 0; type < CUPTI_METRIC_TYPE__COUNT; type++) {
        CUpti_Profiler_Host_GetBaseMetrics_Params list = HP_PARAMS(
            Profiler_Host_GetBaseMetrics, .pHostObject = catalogue->host, .metricType = type);
        if (HP_PROFILE(ProfilerHostGetBaseMetrics, &list, err) < 0) {
            hp_metric_catalogue_close(catalogue);
            return -1;
        }
        catalogue->bases[type] = list.ppMetricNames;
        catalogue->counts[type] = list.numMetrics;
    }
    return 0;
}

void hp_metric_catalogue_close(struct hp_metric_catalogue *catalogue)
{
    if (catalogue->host)
        hp_profiler.ProfilerHostDeinitialize(
            &HP_PARAMS(Profiler_Host_Deinitialize, .pHostObject = catalogue->host));
    catalogue->host = NULL;
}

/* The edits that turn one into the other. `typed` is shorter than HP_METRIC_NAME_BYTES. */
static size_t distance(const char *typed, const char *name)
{
    size_t length = strlen(typed), row[HP_METRIC_NAME_BYTES];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *name; name++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + (typed[i - 1] != *name);
            diagonal = row[i];
            row[i] = HP_MIN(replaced, HP_MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

struct nearest {
    const char *names[SUGGESTIONS];
    size_t distances[SUGGESTIONS], count;
};

static void consider(struct nearest *nearest, const char *typed, const char *const *names,
                     size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t own = distance(typed, names[i]), at = nearest->count;
        for (; at && nearest->distances[at - 1] > own; at--) {
            if (at < SUGGESTIONS) {
                nearest->names[at] = nearest->names[at - 1];
                nearest->distances[at] = nearest->distances[at - 1];
            }
        }
        if (at == SUGGESTIONS)
            continue;
        nearest->names[at] = names[i];
        nearest->distances[at] = own;
        nearest->count = HP_MIN(nearest->count + 1, SUGGESTIONS);
    }
}

static int refuse(const struct hp_metric_catalogue *catalogue, const char *typed,
                  const char *prefix, const struct nearest *nearest, struct hp_error *err)
{
    char list[sizeof err->text] = "";
    for (size_t i = 0; i < nearest->count; i++)
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s%s", i ? ", " : "", prefix,
                 nearest->names[i]);
    return hp_fail(err, "%s has no metric '%s'; the nearest are %s", catalogue->chip, typed, list);
}

static bool contains(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

/* Names are looked up in the lists, because trying a wrong one ruins the host object. */
int hp_metric_catalogue_resolve(const struct hp_metric_catalogue *catalogue, const char *typed,
                                char name[HP_METRIC_NAME_BYTES], struct hp_error *err)
{
    char base[HP_METRIC_NAME_BYTES], suffix[HP_METRIC_NAME_BYTES];
    size_t base_length = strcspn(typed, ".");
    snprintf(base, sizeof base, "%.*s", (int)base_length, typed);
    struct nearest nearest = {0};
    for (CUpti_MetricType type = 0; type < CUPTI_METRIC_TYPE__COUNT; type++) {
        if (!contains(catalogue->bases[type], catalogue->counts[type], base))
            continue;
        snprintf(suffix, sizeof suffix, "%s",
                 typed[base_length] ? typed + base_length : usual_suffixes[type]);
        struct whole_name usual = usual_name(base, type);
        CUpti_Profiler_Host_GetSubMetrics_Params all =
            HP_PARAMS(Profiler_Host_GetSubMetrics, .pHostObject = catalogue->host,
                      .metricType = type, .pMetricName = usual.text);
        if (hp_profiler.ProfilerHostGetSubMetrics(&all) != CUPTI_SUCCESS)
            break;
        if (contains(all.ppSubMetrics, all.numOfSubmetrics, suffix) &&
            snprintf(name, HP_METRIC_NAME_BYTES, "%s%s", base, suffix) < HP_METRIC_NAME_BYTES)
            return 0;
        if (!err)
            return -1;
        consider(&nearest, suffix, all.ppSubMetrics, all.numOfSubmetrics);
        return refuse(catalogue, typed, base, &nearest, err);
    }
    if (!err)
        return -1;
    if (strncmp(typed, "launch__", strlen("launch__")) == 0)
        return hp_fail(err, "'%s' needs no counter; see 'hprof-report gpu-occupancy'", typed);
    for (CUpti_MetricType type = 0; type < CUPTI_METRIC_TYPE__COUNT; type++)
        consider(&nearest, base, catalogue->bases[type], catalogue->counts[type]);
    return refuse(catalogue, typed, "", &nearest, err);
}

static CUpti_Profiler_Host_GetMetricProperties_Params
properties_of(const struct hp_metric_catalogue *catalogue, const char *name)
{
    CUpti_Profiler_Host_GetMetricProperties_Params found = HP_PARAMS(
        Profiler_Host_GetMetricProperties, .pHostObject = catalogue->host, .pMetricName = name);
    bool known = hp_profiler.ProfilerHostGetMetricProperties(&found) == CUPTI_SUCCESS;
    if (!known || !found.pDimUnit)
        found.pDimUnit = "";
    if (!known || !found.pDescription)
        found.pDescription = "";
    return found;
}

const char *hp_metric_catalogue_describe(const struct hp_metric_catalogue *catalogue,
                                         const char *base, CUpti_MetricType type)
{
    struct whole_name usual = usual_name(base, type);
    return properties_of(catalogue, usual.text).pDescription;
}

/* CUPTI 13.1 gives the unit of the base name, whatever the suffix: bytes for a percentage. */
void hp_metric_catalogue_unit(const struct hp_metric_catalogue *catalogue, const char *name,
                              char unit[HP_UNIT_BYTES])
{
    const char *given = properties_of(catalogue, name).pDimUnit, *last = strrchr(name, '.');
    const char *divisor = "";
    if (strncmp(last, ".pct", strlen(".pct")) == 0)
        given = "percent";
    else if (strcmp(last, ".per_second") == 0 && !strstr(given, "/second"))
        divisor = "/second";
    else if ((strcmp(given, "byte") == 0 || strcmp(given, "instruction") == 0) &&
             (strstr(last, ".per_cycle") || strcmp(last, ".peak_sustained") == 0))
        divisor = "/cycle";
    snprintf(unit, HP_UNIT_BYTES, "%s%s", given, divisor);
}
