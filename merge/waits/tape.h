/* One thread's steps: an array in a temporary file, of which a few pages are in memory. */
#ifndef HP_MERGE_WAITS_TAPE_H
#define HP_MERGE_WAITS_TAPE_H

#include "merge/parallel/spill_file.h"
#include "runtime/base/memory.h"

enum hp_tape_kind {
    /* These three can wait. */
    HP_TAPE_CALL,
    HP_TAPE_POLL,  /* tests or probes that found nothing, with the spinning between them */
    HP_TAPE_NAP,   /* a sleep after a poll */
    HP_TAPE_BLANK, /* time that was not recorded; every tape begins with one */
    /* The rest take no time. */
    HP_TAPE_SAMPLE,
    HP_TAPE_OFF_CPU, /* ends a gap, whose times it has */
    HP_TAPE_MEETING, /* follows a collective that held all members; `node` is their object */
};

#define HP_NO_STEP UINT64_MAX
#define HP_NOT_DUE INT64_MIN

enum {
    HP_TAPE_PAGES = 4,
    HP_LANE_BITS = 24,
};

/* Times are on the run's timeline. Between two steps that take time lies a gap, in which the thread
 * ran its own code or was off the CPU. */
struct hp_tape_step {
    int64_t begin, end; /* cut to the span that is analysed */
    union {
        int64_t due; /* when the rank that it needed came, uncut; or HP_NOT_DUE */
        int64_t ns;  /* a sample's weight, or the time off the CPU */
    };
    uint32_t node;
    uint32_t cause : HP_LANE_BITS; /* the lane that it needed */
    uint32_t kind : 3, pattern : 4, uncertain : 1;
};

struct hp_page {
    struct hp_tape_step *steps;
    uint64_t number, used_at;
    bool dirty;
};

/* Where one worker's tapes go. Other threads may share the spool. */
struct hp_tape_store {
    struct hp_spill_file *spool;
    HP_ARRAY(union hp_tape_word) packed; /* a page on its way; free(packed.items) releases it */
};

struct hp_tape {
    struct hp_page *current;
    uint64_t count;
    unsigned page_bits, page_limit;
    struct hp_tape_store *store;
    uint64_t clock;
    HP_ARRAY(struct hp_page_place) places; /* by page */
    struct hp_page pages[HP_TAPE_PAGES];
};

/* A page holds at least `page_steps`. The tape must not move once it is in use. */
void hp_tape_init(struct hp_tape *tape, struct hp_tape_store *store, uint64_t page_steps);
void hp_tape_deinit(struct hp_tape *tape);

/* Writes out and frees the pages. From then on one is kept, which suits reading in order. */
void hp_tape_put_away(struct hp_tape *tape);

void hp_tape_turn_to(struct hp_tape *tape, uint64_t page);

/* A step stays where it is until its tape is put away or has turned to other pages. If the file
 * fails, steps read as blanks at time 0, and the spool keeps the error. */
static inline const struct hp_tape_step *hp_tape_get(struct hp_tape *tape, uint64_t index)
{
    uint64_t page = index >> tape->page_bits;
    if (!tape->current || tape->current->number != page)
        hp_tape_turn_to(tape, page);
    return &tape->current->steps[index - (page << tape->page_bits)];
}

static inline struct hp_tape_step *hp_tape_edit(struct hp_tape *tape, uint64_t index)
{
    struct hp_tape_step *step = (struct hp_tape_step *)hp_tape_get(tape, index);
    tape->current->dirty = true;
    return step;
}

/* Returns the new step, for the caller to fill. */
static inline struct hp_tape_step *hp_tape_append(struct hp_tape *tape)
{
    struct hp_tape_step *step = hp_tape_edit(tape, tape->count);
    tape->count++;
    return step;
}

/* A step that can wait did so from its beginning until then. */
static inline int64_t hp_step_until(const struct hp_tape_step *step)
{
    return HP_MAX(HP_MIN(step->due, step->end), step->begin);
}

#endif
