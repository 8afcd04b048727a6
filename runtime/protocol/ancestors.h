/* What /proc tells of other processes, for finding the launcher above a rank. */
#ifndef HP_PROTOCOL_ANCESTORS_H
#define HP_PROTOCOL_ANCESTORS_H

#include <stdbool.h>
#include <stddef.h>

struct hp_ancestor {
    int pid;
    char name[16]; /* as the kernel keeps it, cut to 15 bytes */
};

/* Replaces `process`, of which only the pid need be set, with its parent. False if it has none, or
 * /proc does not show it. */
bool hp_ancestor_next(struct hp_ancestor *process);

/* The texts in a process's "environ" or "cmdline", then NULL. One free() releases all. NULL if the
 * file cannot be read. */
char **hp_ancestor_texts(int pid, const char *file);

#endif
