/* How much of a file system hprof may still use. */
#ifndef HP_RECORDER_SPACE_H
#define HP_RECORDER_SPACE_H

#include "runtime/base/memory.h"

#include <stdint.h>
#include <sys/statvfs.h>

/* Free bytes beyond what is left for the program's own output: a tenth of the file system, but at
 * most 1 GiB. */
static inline uint64_t hp_space_spare(const char *folder)
{
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0 || !disk.f_blocks)
        return UINT64_MAX;
    uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
    uint64_t reserve = HP_MIN((uint64_t)disk.f_blocks * disk.f_frsize / 10, (uint64_t)1 << 30);
    return available > reserve ? available - reserve : 0;
}

#endif
