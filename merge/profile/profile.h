/* The analysis that makes each rank's profile: the run's `profile`, `object_profile`, `sizes`,
 * `accesses` and `pauses`, the ranks' summed times, and the messages and bytes of `pairs`. */
#ifndef HP_MERGE_PROFILE_PROFILE_H
#define HP_MERGE_PROFILE_PROFILE_H

#include "merge/trace/scan.h"

extern const struct hp_analysis hp_profile_analysis;

#endif
