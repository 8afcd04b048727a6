/* Ties the step that completes an operation to the step of another lane that it needed. */
#ifndef HP_MERGE_WAITS_LINKS_H
#define HP_MERGE_WAITS_LINKS_H

#include "merge/waits/reader.h"

enum {
    HP_MEETINGS_KEPT = 8
};

/* What an operation needs: the beginning of a step elsewhere. */
struct hp_need {
    hp_step_id step; /* HP_NO_STEP: nothing, or nothing known */
    int64_t time;
    int64_t ideal_ns; /* when it is met in the replay */
    uint8_t pattern;
    bool partial; /* a rank that was not recorded may have come later still */
    bool meeting; /* all members leave together, which hp_links_meet records */
};

#define HP_NO_NEED ((struct hp_need){.step = HP_NO_STEP})

/* An operation in flight. It is freed once its completion and its need are both known. */
struct hp_operation {
    struct hp_moment start, done;
    hp_step_id found; /* of a receive: the probe that saw its message first, or HP_NO_STEP */
    struct hp_need need;
    uint32_t next;  /* in a collective or among the free ones; 0 ends the list */
    uint32_t place; /* in a collective: the rank in its communicator, where that matters */
    bool is_done, is_resolved;
};

/* A wait in a meeting is tied when its call returns, and then looks back to the one before. */
struct hp_meeting {
    int64_t time, previous;
    uint32_t object;
};

/* A rank's latest collectives that held all members, one for each object. */
struct hp_meetings {
    struct hp_meeting recent[HP_MEETINGS_KEPT];
};

/* The last two times at which one of two ranks ended a wait of the other. */
struct hp_contact {
    int64_t last, previous;
};

struct hp_links {
    struct hp_trace *trace;
    HP_ARRAY(struct hp_operation) operations; /* number 0 is not used */
    uint32_t first_free;
    struct hp_meetings *meetings; /* by rank */
    HP_ARRAY(struct hp_contact) contacts;
    struct hp_map contact_index; /* a pair of ranks to 1 + its place */
};

void hp_links_init(struct hp_links *links, struct hp_trace *trace);
void hp_links_deinit(struct hp_links *links);

/* Returns the operation's number, for one call of each of the next two. */
uint32_t hp_links_start(struct hp_links *links, struct hp_moment start);
void hp_links_complete(struct hp_links *links, uint32_t operation, struct hp_moment done);
void hp_links_resolve(struct hp_links *links, uint32_t operation, struct hp_need need);

/* Notes that a rank met all other members of `object` at `time`. */
void hp_links_meet(struct hp_links *links, uint32_t rank, uint32_t object, int64_t time);

static inline struct hp_need hp_need_of(struct hp_moment moment, enum hp_pattern pattern)
{
    return (struct hp_need){.step = moment.step,
                            .time = moment.time,
                            .ideal_ns = moment.ideal_ns,
                            .pattern = (uint8_t)pattern};
}

#endif
