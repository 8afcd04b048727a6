/* The one list of collectors, in the order in which they start. Each NAME has a folder here, whose
 * collector.c defines hp_NAME_collector (probe/hooks.h) and whose launch.c
 * defines hp_NAME_launch (launch.h). */
#ifndef HP_COLLECTORS_LIST_H
#define HP_COLLECTORS_LIST_H

/* clang-format off */
#define HP_COLLECTORS(X) \
    X(counters) \
    X(sample) \
    X(cuda) \
    X(nvtx) \
    X(os) \
    X(openmp) \
    X(calls)
/* clang-format on */

#endif
