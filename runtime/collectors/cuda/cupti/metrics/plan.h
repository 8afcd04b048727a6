/* What a value of --gpu-metrics comes to on one chip:
 * its metrics, and the passes that they take. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_METRICS_PLAN_H
#define HP_COLLECTORS_CUDA_CUPTI_METRICS_PLAN_H

#include "runtime/collectors/cuda/cupti/metrics/catalogue.h"

enum {
    HP_MAX_METRICS = 256
};

struct hp_metric_plan {
    struct hp_metric_catalogue catalogue; /* its host object evaluates the counters */
    size_t count, passes;
    const char *names[HP_MAX_METRICS];
    char texts[HP_MAX_METRICS][HP_METRIC_NAME_BYTES], units[HP_MAX_METRICS][HP_UNIT_BYTES];
    const char *dropped[HP_MAX_METRICS]; /* metrics of a set that this chip cannot give */
    size_t dropped_count;
    uint8_t *config;
    size_t config_size;
    struct hp_error refusal; /* about the first wrong name, which is left out; or empty */
};

/* `chosen` is "device", or "basic", "full" and names, with commas between. NULL on failure. */
struct hp_metric_plan *hp_metric_plan_create(const char *chip, const char *chosen,
                                             struct hp_error *err);
void hp_metric_plan_destroy(struct hp_metric_plan *plan);

/* A value for each name, from one range or sample of a counter image. */
int hp_metric_plan_evaluate(struct hp_metric_plan *plan, const uint8_t *image, size_t size,
                            size_t range, double values[HP_MAX_METRICS], struct hp_error *err);

#endif
