/* A site is a place in the program that leaves an event each time that it is passed: a call of MPI
 * or CUDA, or one end of a region. Polls, and calls that are recorded only when they are long, are
 * no sites. */
#ifndef HP_MERGE_STEPS_SITES_H
#define HP_MERGE_STEPS_SITES_H

#include "merge/trace/batch.h"

/* What is known of each node of the run. Threads may share it. */
struct hp_site_index {
    const struct hp_run *run;
    uint32_t *depths; /* 1 for an outermost frame */
    bool *has_lines;  /* so do all the program's frames above it */
    uint8_t *roles;   /* enum hp_role */
};

void hp_site_index_init(struct hp_site_index *index, const struct hp_run *run);
void hp_site_index_deinit(struct hp_site_index *index);

/* A number for the site of one of the batch's signatures, which holds within the rank; HP_NONE if
 * it is no site. Source lines tell sites apart where there are some, because a compiler may make
 * several copies of one call. Otherwise addresses do. */
uint32_t hp_site_key(const struct hp_site_index *index, const struct hp_batch *batch,
                     size_t signature);

/* The node at or above `node` that has at most that depth. */
uint32_t hp_node_at_depth(const struct hp_site_index *index, uint32_t node, uint32_t depth);

/* How many frames, from the outermost, the two stacks have in common. The last of them may be at
 * two lines of its function. */
uint32_t hp_common_frames(const struct hp_site_index *index, uint32_t a, uint32_t b);

/* Negative if `a` is on an earlier line than `b` in the last of those frames, and positive if on a
 * later one. 0 if it is the same, or is not known. */
int hp_compare_lines(const struct hp_site_index *index, uint32_t a, uint32_t b);

#endif
