/* What the kernel said of the chosen ranks' threads, and of their hosts' cores. */
#ifndef HP_ANALYSIS_SYSTEM_USAGE_H
#define HP_ANALYSIS_SYSTEM_USAGE_H

#include "merge/query/query.h"
#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/format/tables/usage.h"

struct hp_thread_use {
    const struct hp_rank_row *rank;
    struct hp_thread_use_row sum; /* its `core` means nothing */
};

struct hp_core_use {
    uint32_t host;
    struct hp_core_use_row sum; /* of all processes; all its times are 0 if they are unknown */
    /* Of the chosen ranks' threads that were last seen on it at each reading. */
    int64_t running_ns, runnable_ns;
    struct hp_rank_set ranks;
};

struct hp_usage {
    const struct hp_query *query;
    HP_ARRAY(struct hp_thread_use) threads; /* by rank and then thread */
    HP_ARRAY(struct hp_core_use) cores;     /* by host and then core */
};

/* Empty for a query of a region. */
void hp_usage_init(struct hp_usage *usage, const struct hp_query *query);
void hp_usage_deinit(struct hp_usage *usage);

/* NULL if the kernel's figures for it are missing. */
const struct hp_thread_use *hp_usage_find_thread(const struct hp_usage *usage, int32_t rank,
                                                 uint32_t thread);

/* The cores that a list such as "0-3,8" names; none if it is malformed. The caller owns the set. */
struct hp_rank_set hp_cores_parse(const char *list);

static inline int64_t hp_thread_running_ns(const struct hp_thread_use_row *row)
{
    return row->user_ns + row->system_ns;
}

static inline int64_t hp_core_known_ns(const struct hp_core_use_row *row)
{
    return row->user_ns + row->system_ns + row->idle_ns;
}

#define HP_NOTE_NO_USAGE "The kernel's figures are missing for these ranks in this span."

#endif
