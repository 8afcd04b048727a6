/* Files that hold a part of another file, and must be no more readable than that is. */
#ifndef HP_RECORDER_PERMISSIONS_H
#define HP_RECORDER_PERMISSIONS_H

#include <sys/types.h>

/* Creates `name` in `folder`, exclusively, and returns it open for writing, or -1. Its group and
 * others may use it only if all of them can read `original`, which is open, at its absolute `path`.
 * With a NULL path nobody may. `mask` is the umask, which applies too. */
int hp_permissions_create(int folder, const char *name, int original, const char *path,
                          mode_t mask);

#endif
