/* Ties the call that completes an operation to the call on another lane that it needed. */
#ifndef HP_MERGE_WAITS_LINKS_H
#define HP_MERGE_WAITS_LINKS_H

#include "merge/waits/reader.h"
#include "merge/waits/replay.h"

/* What an operation needs: the beginning of a call elsewhere. */
struct hp_need {
    int64_t time;
    uint64_t step; /* with `work_ns`, as in a point; or the key of a junction */
    int64_t work_ns;
    uint32_t lane; /* HP_NONE: nothing, or nothing known */
    uint8_t pattern;
    bool partial;  /* a rank that was not recorded may have come later still */
    bool junction; /* in the replay it needs the latest of several */
};

#define HP_NO_NEED ((struct hp_need){.lane = HP_NONE})

/* An operation in flight. It is freed once its completion and its need are both known. */
struct hp_operation {
    struct hp_point start;
    union {
        struct hp_need need; /* whichever is known first */
        struct hp_moment done;
    };
    uint32_t slot;  /* of its bound, counted over all that the completing lane ever had */
    uint32_t next;  /* of the same request; 0 ends the list */
    uint32_t found; /* 0, or an operation whose `done` is an earlier call that saw this one ready */
    bool meets;     /* an HP_TAPE_MEETING follows the step that completes it */
};

/* A lane's bounds for the replay, in the order of its calls. */
struct hp_bound_queue {
    HP_ARRAY(struct hp_bound_slot) slots;
    uint32_t sent;                  /* modulo 2^32, like an operation's `slot` */
    HP_ARRAY(struct hp_bound) late; /* those whose slots had been sent */
};

struct hp_links {
    struct hp_old_trace *trace;
    HP_ARRAY(struct hp_operation) operations; /* number 0 is not used */
    /* A round's operations outgrow the cache, so they are given out in order and not reused at
     * once. Their states lie apart, since many are settled by that alone. */
    HP_ARRAY(uint8_t) states;
    uint32_t next_free;            /* the search for a free one begins here */
    struct hp_bound_queue *queues; /* by the places of lanes */
    HP_ARRAY(uint32_t) queued;     /* the places of those that are not empty */
};

void hp_links_init(struct hp_links *links, struct hp_old_trace *trace);
void hp_links_deinit(struct hp_links *links);

/* Returns the operation's number, for one call of each of the next two. */
uint32_t hp_links_start(struct hp_links *links, const struct hp_point *start);
void hp_links_complete(struct hp_links *links, uint32_t operation, const struct hp_moment *done);
void hp_links_resolve(struct hp_links *links, uint32_t operation, const struct hp_need *need);

/* Keeps a call that found a message or a request ready. Returns a number for hp_links_let_go, or
 * for the `found` of an operation that has yet to be completed. */
uint32_t hp_links_hold(struct hp_links *links, const struct hp_moment *call);
void hp_links_let_go(struct hp_links *links, uint32_t held);

static inline void hp_links_prefetch(const struct hp_links *links, uint32_t operation)
{
    const struct hp_operation *wanted = &links->operations.items[operation];
    __builtin_prefetch(&wanted->start);
    __builtin_prefetch(&wanted->done.end);
    __builtin_prefetch(&wanted->meets);
}

/* Marks the waits and posts the bounds of the calls that ended before `time` to the
 * HP_CHAIN_WORKER, and ends the round. */
void hp_links_post_bounds(struct hp_links *links, int64_t time);

static inline struct hp_need hp_need_of(const struct hp_point *point, enum hp_pattern pattern)
{
    return (struct hp_need){.time = point->time,
                            .step = point->step,
                            .work_ns = point->work_ns,
                            .lane = point->lane,
                            .pattern = (uint8_t)pattern};
}

#endif
