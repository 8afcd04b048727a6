/* Files that hold a part of another file, and must be no more readable than that is. */
#ifndef HP_RECORDER_PERMISSIONS_H
#define HP_RECORDER_PERMISSIONS_H

#include <stdbool.h>
#include <sys/types.h>

enum hp_readers {
    HP_READERS_USER,
    HP_READERS_GROUP,
    HP_READERS_EVERYONE
};

/* Creates `name` in `folder`, exclusively, and returns it open, or -1. Its group and
 * others may use it only if all of them can read `original`, which is open, at its absolute `path`.
 * With a NULL path nobody may. `mask` is the umask, which applies too. */
int hp_permissions_create(int folder, const char *name, int original, const char *path,
                          mode_t mask);

/* Whom hp_permissions_create would let in, before the umask, if `folder` gives its new files the
 * usual group. */
enum hp_readers hp_permissions_readers(int folder, int original, const char *path);

/* Whether all who may read the open file `copy` can read `original`. */
bool hp_permissions_suit(int copy, int original, const char *path);

#endif
