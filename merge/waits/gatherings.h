/* Collectives in progress, and whom each member needs. Each belongs to one worker, by its key. */
#ifndef HP_MERGE_WAITS_GATHERINGS_H
#define HP_MERGE_WAITS_GATHERINGS_H

#include "merge/waits/notices.h"

struct hp_gatherings {
    struct hp_old_trace *trace;
    const int64_t *watermark;     /* all arrivals from before it have been delivered */
    struct hp_company *companies; /* by object */
    HP_ARRAY(struct hp_gathering) all;
    HP_ARRAY(uint32_t) unused;
    struct hp_map index; /* a key to its place in `all` */
    HP_ARRAY(struct hp_bound) junctions;
};

void hp_gatherings_init(struct hp_gatherings *gatherings, struct hp_old_trace *trace,
                        const int64_t *watermark);

/* Counts the arrivals that are still waiting for company as unmeasured. */
void hp_gatherings_deinit(struct hp_gatherings *gatherings);

/* Tells the arrival's operation its need, now or when those whom it needs have come. */
void hp_gatherings_arrive(struct hp_gatherings *gatherings,
                          const struct hp_arrival_notice *arrival);

/* Posts what the replay must know of the collectives that have concluded. */
void hp_gatherings_post_junctions(struct hp_gatherings *gatherings);

#endif
