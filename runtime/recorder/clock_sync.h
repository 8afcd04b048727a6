/* Measures the clock offsets between hosts. */
#ifndef HP_RECORDER_CLOCK_SYNC_H
#define HP_RECORDER_CLOCK_SYNC_H

struct hp_recorder;

/* Called at each wake of the recorder while it has a file. */
void hp_clock_sync_update(struct hp_recorder *recorder);

/* Called before the file is closed. Takes a last measurement, in 150 ms at most, and leaves the
 * work to another recorder of this node. */
void hp_clock_sync_finish(struct hp_recorder *recorder);

#endif
