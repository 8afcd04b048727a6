/* hprof-run --status. */
#ifndef HP_LAUNCH_STATUS_H
#define HP_LAUNCH_STATUS_H

/* Prints what works on this node, with the fix for what does not. Returns the exit status, which
 * is a failure only if nothing could be recorded into `folder`. */
int hp_status_print(const char *folder);

#endif
