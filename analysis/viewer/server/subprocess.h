/* Slow work goes to subprocesses. The server then stays quick, needs no thread-safe HDF5, can
 * abandon the work at any moment, and gets its memory back. */
#ifndef HP_ANALYSIS_VIEWER_SERVER_SUBPROCESS_H
#define HP_ANALYSIS_VIEWER_SERVER_SUBPROCESS_H

#include <sys/types.h>

/* Like fork, from a process with one thread.
 * The subprocess dies with its parent, and ends by _exit. */
pid_t hp_subprocess_start(void);

/* Kills a subprocess and waits for it. */
void hp_subprocess_stop(pid_t subprocess);

#endif
