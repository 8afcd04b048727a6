/* Splits the events of a main loop's thread into steps.
 *
 * Two steps meet somewhere between the last site of one and the header of the next. Samples in that
 * gap show where: those on source lines after the header's belong to the earlier step. Without
 * lines the whole gap goes to the later one, unless occasional calls come after that work. */
#ifndef HP_MERGE_STEPS_SPLITTER_H
#define HP_MERGE_STEPS_SPLITTER_H

#include "merge/steps/node_times.h"

/* Times are ticks. merge/run/step_rows.h says what work is. */
struct hp_step {
    uint64_t begin, end;
    uint64_t work, off_cpu;
    bool is_first; /* of the loop's steps in a row */
    struct hp_node_times times;
};

/* What has happened since the latest site. */
struct hp_step_gap {
    bool has_events;
    uint64_t idle, off_cpu; /* ticks that are not work, and the part of them outside calls */
    /* Of the work that ends a step [0], and that begins one [1]. */
    struct hp_node_times times[2];
    uint64_t ticks[2], samples;
};

struct hp_step_splitter {
    const struct hp_site_index *index;
    const struct hp_loop_row *loop;
    void (*take)(void *context, const struct hp_step *step);
    void *context;
    double ticks_per_ns;
    struct hp_map site_flags; /* by key */
    uint8_t unknown_flags;    /* stand for those of the site before an unrecorded interval */
    HP_ARRAY(uint8_t) signature_flags;
    uint32_t phases;        /* turns in a step, or 0 */
    int default_side;       /* of work between two steps, where source lines do not decide */
    uint64_t min_turn_work; /* ticks; after a turn with less, the step goes on */

    uint64_t time;    /* the end of the latest site */
    uint8_t previous; /* its flags */
    bool is_in_step, is_in_header;
    struct hp_step step;
    uint32_t phase;            /* the step's turns that have ended, if it has `phases` */
    uint64_t work_before_turn; /* the step's */
    struct hp_step_gap gap;
    uint64_t room_before;        /* the gap before a first step */
    uint64_t parts[2];           /* of the work in the latest gap between steps */
    uint64_t short_gap_ticks[2]; /* sampled in gaps with too few samples to be split by them */
    double tail_share;           /* what follows from those */
};

/* `run`, of `index`, must be read whole. The batches may begin anywhere, at `ticks`. */
void hp_step_splitter_init(struct hp_step_splitter *splitter, const struct hp_site_index *index,
                           const struct hp_rank_row *rank, const struct hp_loop_row *loop,
                           uint64_t ticks, void (*take)(void *context, const struct hp_step *step),
                           void *context);
void hp_step_splitter_deinit(struct hp_step_splitter *splitter);

/* Between two batches. Sets all of the row but `steps`, `block` and `rank`, unless the state is
 * more than a row holds; then it returns false. */
bool hp_step_splitter_save(const struct hp_step_splitter *splitter,
                           struct hp_step_checkpoint_row *row);
/* For a new splitter. Of the step that was under way, only `begin` and `end` will be right. */
void hp_step_splitter_restore(struct hp_step_splitter *splitter,
                              const struct hp_step_checkpoint_row *row);

/* Gives `take` each step that ends in the batch, unless part of that step was not recorded. */
void hp_step_splitter_add(struct hp_step_splitter *splitter, const struct hp_batch *batch);

#endif
