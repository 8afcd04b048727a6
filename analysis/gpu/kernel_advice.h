/* What bounds a kernel, and what to try, in words. */
#ifndef HP_ANALYSIS_GPU_KERNEL_ADVICE_H
#define HP_ANALYSIS_GPU_KERNEL_ADVICE_H

#include "analysis/gpu/kernel_figures.h"

/* The caller frees it. */
char *hp_kernel_verdict(const struct hp_kernel *kernel);

struct hp_advice {
    char **items; /* sentences, the most promising first */
    size_t count, capacity;
};

void hp_advice_init(struct hp_advice *advice, const struct hp_kernel *kernel);
void hp_advice_deinit(struct hp_advice *advice);

/* What a warp with this stall reason does; NULL if the reason is not known. */
const char *hp_stall_meaning(const char *reason);

#endif
