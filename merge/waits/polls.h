/* Remembers which of a lane's failed tests and probes may lead up to a later call. */
#ifndef HP_MERGE_WAITS_POLLS_H
#define HP_MERGE_WAITS_POLLS_H

#include "runtime/base/memory.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    HP_OLD_SITES = 4
};

/* The polls before a call that waited for the same thing. Both are counts of steps back. */
struct hp_lead_up {
    uint32_t run;    /* all polls this far, since nothing else was communicated among them */
    uint32_t series; /* those of the same call path this far; 0 unless the call is a test itself */
};

/* All zeros is empty, since no tape has a poll for its first step. */
struct hp_polls {
    uint64_t run; /* the first poll since the lane last communicated, or 0 */
    struct {
        uint64_t first;
        uint32_t node;
    } sites[HP_OLD_SITES]; /* call paths that have failed since they last succeeded */
    unsigned site_count;
};

/* The node's place in `sites`, or `site_count`. */
static inline unsigned hp_polls_find(const struct hp_polls *polls, uint32_t node)
{
    unsigned at = 0;
    while (at < polls->site_count && polls->sites[at].node != node)
        at++;
    return at;
}

static inline bool hp_polls_expect(const struct hp_polls *polls, uint32_t node)
{
    return hp_polls_find(polls, node) < polls->site_count;
}

static inline void hp_polls_drop(struct hp_polls *polls, unsigned at)
{
    for (polls->site_count--; at < polls->site_count; at++)
        polls->sites[at] = polls->sites[at + 1];
}

static inline void hp_polls_add(struct hp_polls *polls, uint32_t node, uint64_t step)
{
    polls->run = polls->run ? polls->run : step;
    if (hp_polls_expect(polls, node))
        return;
    if (polls->site_count == HP_OLD_SITES)
        hp_polls_drop(polls, 0);
    polls->sites[polls->site_count].first = step;
    polls->sites[polls->site_count++].node = node;
}

/* A loop that was folded into `step` itself still counts as a series. */
static inline struct hp_lead_up hp_polls_before(const struct hp_polls *polls, uint32_t node,
                                                uint64_t step)
{
    unsigned at = hp_polls_find(polls, node);
    uint64_t run = polls->run ? step - polls->run : 0;
    uint64_t series = at < polls->site_count ? HP_MAX(step - polls->sites[at].first, 1) : 0;
    return (struct hp_lead_up){(uint32_t)HP_MIN(run, UINT32_MAX),
                               (uint32_t)HP_MIN(series, UINT32_MAX)};
}

/* A call at `node` has communicated. */
static inline void hp_polls_end(struct hp_polls *polls, uint32_t node)
{
    unsigned at = hp_polls_find(polls, node);
    if (at < polls->site_count)
        hp_polls_drop(polls, at);
    polls->run = 0;
}

#endif
