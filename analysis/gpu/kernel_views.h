/* What the views of the inside of kernels share. */
#ifndef HP_ANALYSIS_GPU_KERNEL_VIEWS_H
#define HP_ANALYSIS_GPU_KERNEL_VIEWS_H

#include "analysis/gpu/common.h"
#include "analysis/gpu/kernel_advice.h"

#define HP_NOTE_NO_LINEINFO "Device code has source lines only if nvcc was given -lineinfo."

typedef void hp_kernel_rows(const struct hp_kernel *kernel, struct hp_table *table);

/* Adds the rows of each kernel. If there are none, it notes that they need hprof-run's `option`. */
void hp_kernels_tabulate(const struct hp_study *study, hp_kernel_rows *add_rows, const char *option,
                         struct hp_table *table);

extern const char *const hp_section_names[HP_METRIC_SECTIONS];

/* A value in one of CUPTI's units, for people: "1.50 MiB", "82.1%". */
struct hp_phrase hp_phrase_metric(double value, const char *unit);

enum {
    HP_TRACK_LABEL_WIDTH = 10
};

/* Adds the tracks of --gpu-metrics device, in the columns of the timeline. False if there are
 * none. */
bool hp_gpu_activity_compose(const struct hp_query *query, size_t max_gpus, size_t label_width,
                             struct hp_document *document);

#endif
