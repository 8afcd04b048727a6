/* The metrics that a chip has, as NVIDIA's host library lists them. It needs no GPU. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_METRICS_CATALOGUE_H
#define HP_COLLECTORS_CUDA_CUPTI_METRICS_CATALOGUE_H

#include "runtime/collectors/cuda/cupti/metrics/profiler.h"

enum {
    HP_METRIC_NAME_BYTES = 192,
    HP_UNIT_BYTES = 48,
};

/* A metric's whole name is a base name and a suffix, as in dram__bytes and .sum. */
struct hp_metric_catalogue {
    CUpti_Profiler_Host_Object *host; /* which owns the names */
    const char *chip;
    CUpti_ProfilerType use;
    const char **bases[CUPTI_METRIC_TYPE__COUNT];
    size_t counts[CUPTI_METRIC_TYPE__COUNT];
};

/* `chip` may be in any case, or the name of a product such as H100. */
int hp_metric_catalogue_open(struct hp_metric_catalogue *catalogue, const char *chip,
                             CUpti_ProfilerType use, struct hp_error *err);
void hp_metric_catalogue_close(struct hp_metric_catalogue *catalogue);

/* Gives the whole name for `typed`, which may lack its suffix. If the chip has no such metric it
 * fails, and names the nearest unless `err` is NULL. */
int hp_metric_catalogue_resolve(const struct hp_metric_catalogue *catalogue, const char *typed,
                                char name[HP_METRIC_NAME_BYTES], struct hp_error *err);

/* Both give "" for what is unknown. `name` is a whole name. */
const char *hp_metric_catalogue_describe(const struct hp_metric_catalogue *catalogue,
                                         const char *base, CUpti_MetricType type);
void hp_metric_catalogue_unit(const struct hp_metric_catalogue *catalogue, const char *name,
                              char unit[HP_UNIT_BYTES]);

#endif
