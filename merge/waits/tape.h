/* One thread's steps: an array in a temporary file, of which a few pages are in memory. */
#ifndef HP_MERGE_WAITS_TAPE_H
#define HP_MERGE_WAITS_TAPE_H

#include "merge/spool.h"

enum hp_tape_kind {
    HP_TAPE_CALL,
    HP_TAPE_POLL,  /* tests or probes that found nothing, with the idle time between them */
    HP_TAPE_BLANK, /* time that was not recorded; every tape begins with one */
    HP_TAPE_SAMPLE,
};

/* A step of some lane, by the lane's number and the step's place on its tape. */
typedef uint64_t hp_step_id;

#define HP_NO_STEP UINT64_MAX

enum {
    HP_TAPE_INDEX_BITS = 40,
    HP_PAGE_STEPS = 256,
    HP_TAPE_PAGES = 4,
};

/* Times are on the run's timeline. Between two steps that are not samples lies a gap, in which the
 * thread ran its own code or was off the CPU. */
struct hp_tape_step {
    int64_t begin, end;
    union {
        struct {
            int64_t until;    /* it waited from `begin` until then */
            int64_t since;    /* when it last synchronised with the rank that it waited for */
            hp_step_id cause; /* the step whose beginning it waited for */
            int64_t carried;  /* others' waiting that this wait has caused */
        };
        struct {
            int64_t weight;      /* of a sample, in CPU ns */
            uint32_t seen_by[2]; /* the mark of the pool that last counted it, on either side */
        };
    };
    int64_t off_ns; /* off the CPU in the gap before it */
    uint32_t node;
    uint8_t kind, pattern;
    bool uncertain;
};

struct hp_page {
    struct hp_tape_step *steps;
    uint64_t number, used_at;
    bool dirty;
};

/* Start it with `spool` and `offset` set. It writes nowhere but at its steps' own places. */
struct hp_tape {
    struct hp_spool *spool;
    uint64_t offset; /* in bytes */
    uint64_t count, clock;
    struct hp_page *current;
    struct hp_page pages[HP_TAPE_PAGES];
};

void hp_tape_deinit(struct hp_tape *tape);

/* Writes out and frees the pages, so that a thread that is not in use takes no memory. */
void hp_tape_put_away(struct hp_tape *tape);

void hp_tape_turn_to(struct hp_tape *tape, uint64_t page);

/* A step stays where it is until its tape is put away or has turned to other pages. If the file
 * fails, steps read as blanks at time 0, and the spool keeps the error. */
static inline const struct hp_tape_step *hp_tape_get(struct hp_tape *tape, uint64_t index)
{
    if (!tape->current || tape->current->number != index / HP_PAGE_STEPS)
        hp_tape_turn_to(tape, index / HP_PAGE_STEPS);
    return &tape->current->steps[index % HP_PAGE_STEPS];
}

static inline struct hp_tape_step *hp_tape_edit(struct hp_tape *tape, uint64_t index)
{
    struct hp_tape_step *step = (struct hp_tape_step *)hp_tape_get(tape, index);
    tape->current->dirty = true;
    return step;
}

static inline void hp_tape_append(struct hp_tape *tape, struct hp_tape_step step)
{
    *hp_tape_edit(tape, tape->count) = step;
    tape->count++;
}

static inline hp_step_id hp_step_id_of(uint32_t lane, uint64_t index)
{
    return (uint64_t)lane << HP_TAPE_INDEX_BITS | index;
}

static inline uint32_t hp_step_lane(hp_step_id id)
{
    return (uint32_t)(id >> HP_TAPE_INDEX_BITS);
}

static inline uint64_t hp_step_index(hp_step_id id)
{
    return id & (((uint64_t)1 << HP_TAPE_INDEX_BITS) - 1);
}

static inline bool hp_step_waits(const struct hp_tape_step *step)
{
    return step->kind <= HP_TAPE_POLL && step->until > step->begin;
}

#endif
