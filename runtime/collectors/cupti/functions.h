/* The functions of the CUDA runtime and driver, learnt from their names as they are first called,
 * so that those of a later release need no change here. */
#ifndef HP_CUPTI_FUNCTIONS_H
#define HP_CUPTI_FUNCTIONS_H

#include "runtime/collectors/cupti/library.h"
#include "runtime/probe/api.h"

enum hp_function_role {
    HP_FUNCTION_LAUNCHES = 1 << 0, /* activity records may carry its correlation id */
    HP_FUNCTION_QUERIES = 1 << 1,  /* likewise, but only if it succeeds */
    HP_FUNCTION_DESTROYS = 1 << 2, /* a context, and with it the records that CUPTI holds */
    HP_FUNCTION_MANAGES = 1 << 3,  /* it allocates unified memory */
    HP_FUNCTION_STARTS_RANGE = 1 << 4,
    HP_FUNCTION_STOPS_RANGE = 1 << 5,
};

struct hp_function {
    struct hp_callee callee;
    uint32_t roles;
    char name[];
};

/* The result lives as long as the process. NULL without memory. */
const struct hp_function *hp_function_find(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                           const char *name);

#endif
