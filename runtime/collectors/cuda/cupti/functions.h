/* The functions of the CUDA runtime and driver, learnt from their names as they are first called,
 * so that those of a later release need no change here. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_FUNCTIONS_H
#define HP_COLLECTORS_CUDA_CUPTI_FUNCTIONS_H

#include "runtime/collectors/cuda/cupti/library.h"
#include "runtime/probe/api.h"

enum hp_cuda_function_role {
    HP_FUNCTION_LAUNCHES = 1 << 0, /* activity records may carry its correlation id */
    HP_FUNCTION_QUERIES = 1 << 1,  /* likewise, but only if it succeeds */
    HP_FUNCTION_DESTROYS = 1 << 2, /* a context, and with it the records that CUPTI holds */
    HP_FUNCTION_MANAGES = 1 << 3,  /* it allocates or moves unified memory */
    HP_FUNCTION_STARTS_RANGE = 1 << 4,
    HP_FUNCTION_STOPS_RANGE = 1 << 5,
    HP_FUNCTION_HAS_RECORD = 1 << 6,     /* a record of work, unless it fails or is captured */
    HP_FUNCTION_RUNS_GRAPH = 1 << 7,     /* which is its first argument */
    HP_FUNCTION_COMPLETES = 1 << 8,      /* when it returns, there may be finished work to report */
    HP_FUNCTION_BEGINS_CAPTURE = 1 << 9, /* launches then build a graph instead of running */
    HP_FUNCTION_ENDS_CAPTURE = 1 << 10,
    HP_FUNCTION_RETAINS = 1 << 11, /* a device's primary context */
    HP_FUNCTION_RELEASES = 1 << 12,
    HP_FUNCTION_RUNS_KERNEL = 1 << 13,
    HP_FUNCTION_WAITS = 1 << 14, /* if it succeeds, earlier work has finished */
};

struct hp_cuda_function {
    struct hp_callee callee;
    uint32_t roles;
    char name[];
};

/* The result lives as long as the process. NULL without memory. */
const struct hp_cuda_function *hp_cuda_function_find(CUpti_CallbackDomain domain,
                                                     CUpti_CallbackId id, const char *name);

#endif
