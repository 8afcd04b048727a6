/* The archives in RUN/modules hold the images of a run that has too many modules for a file each.
 * Each is an ar(1) archive. Its first member is empty, and names the one node that may
 * append to it. */
#ifndef HP_FORMAT_MODULE_ARCHIVE_H
#define HP_FORMAT_MODULE_ARCHIVE_H

#include <stdbool.h>
#include <stdint.h>

#define HP_MODULE_ARCHIVES "more*.a"

/* Where a member's contents lie. */
struct hp_archive_member {
    uint64_t offset, size;
};

/* `name` is what the image would be called as a file. */
bool hp_archive_find(int fd, const char *name, struct hp_archive_member *member);

/* Whether the archive `fd` has every image of the archive `other`. */
bool hp_archive_covers(int fd, int other);

/* Appends a member of zeros to an archive or an empty file, for the caller to fill. Returns its
 * offset, or 0. Callers must take turns. */
uint64_t hp_archive_append(int fd, const char *name, uint64_t size);

#endif
