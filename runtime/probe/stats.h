/* --stats: the merge at the end of the job. */
#ifndef HP_PROBE_STATS_H
#define HP_PROBE_STATS_H

/* Runs hprof-merge on the run and waits for it. This is done from the program's own process, since
 * the launcher stops passing output on once that has ended. */
void hp_stats_print(void);

#endif
