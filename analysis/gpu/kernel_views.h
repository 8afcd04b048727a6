/* What the views of the inside of kernels share. */
#ifndef HP_ANALYSIS_GPU_KERNEL_VIEWS_H
#define HP_ANALYSIS_GPU_KERNEL_VIEWS_H

#include "analysis/gpu/kernel_advice.h"
#include "analysis/gpu/work.h"

#define HP_NOTE_NO_LINEINFO "Device code has source lines only if nvcc was given -lineinfo."

extern const char *const hp_section_names[HP_METRIC_SECTIONS];

/* A value in one of CUPTI's units, for people: "1.50 MiB", "82.1%". */
struct hp_short_text hp_format_metric(double value, const char *unit);

enum {
    HP_TRACK_LABEL_WIDTH = 10
};

/* Adds the tracks of --gpu-metrics device, in the columns of the timeline.
 * False if there are none. */
bool hp_gpu_activity_compose(const struct hp_query *query, size_t max_gpus, size_t label_width,
                             struct hp_document *document);

#endif
