/* How each sort of track is painted. */
#ifndef HP_ANALYSIS_VIEWER_TIMELINE_PAINT_H
#define HP_ANALYSIS_VIEWER_TIMELINE_PAINT_H

#include "analysis/viewer/timeline/easel.h"

/* Paints the calls, samples and pauses of a thread that is shown. */
void hp_paint_thread(struct hp_easel *easel, uint32_t thread);

/* The part of the scene's `block_order` that painting the thread looks at. */
struct hp_row_range hp_paint_blocks(const struct hp_easel *easel, uint32_t thread);

/* How coarse the outline is of the thread's block at this place in `block_order`. The gap before
 * the block counts as a bin, since only its events tell whether the thread was idle there. */
int64_t hp_paint_bin_ns(const struct hp_scene *scene, uint32_t thread, uint64_t place);

void hp_paint_shelved(struct hp_easel *easel, const struct hp_track *track, struct hp_brush *brush);

/* The details of the call that is event `event` of the easel's block. `next` is the thread's next
 * block, in which its operations may go on, or UINT64_MAX. */
uint32_t hp_describe_call(struct hp_easel *easel, const struct hp_rank_row *rank, size_t event,
                          uint64_t next);

#endif
