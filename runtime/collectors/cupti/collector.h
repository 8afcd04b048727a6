/* What the parts of the CUDA collector share. They run inside the program, so they never exit, keep
 * errno and wait only for bounded times. */
#ifndef HP_CUPTI_COLLECTOR_H
#define HP_CUPTI_COLLECTOR_H

#include "runtime/probe/api.h"

extern const struct hp_probe_api *hp_api;

/* True in a child forked after the start, which must neither call CUPTI nor record. */
extern bool hp_collector_forked;

void hp_collector_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
