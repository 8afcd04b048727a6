/* Finds threads that are bound to too few cores, on a host that has others to spare. */
#ifndef HP_ANALYSIS_SYSTEM_OVERSUBSCRIPTION_H
#define HP_ANALYSIS_SYSTEM_OVERSUBSCRIPTION_H

#include "analysis/system/usage.h"

/* Sentences about the worst case and its fix, or "" if there is none. The caller frees them. */
char *hp_oversubscription_describe(const struct hp_usage *usage);

#endif
