/* How much of a file system hprof may still use: what is free there and under each quota that can
 * be read, less a reserve for the job's own output. */
#ifndef HP_RECORDER_DISK_SPACE_H
#define HP_RECORDER_DISK_SPACE_H

#include <stdbool.h>
#include <stdint.h>

struct hp_space {
    uint64_t spare_bytes, spare_files; /* beyond the reserve; very large if unknown */
    uint64_t reserve_bytes;            /* what is still free of it */
    bool is_quota;                     /* a quota leaves fewer bytes than the file system */
    bool is_file_quota;                /* likewise for files */
};

/* For new files in the folder that `fd` is open on. It may wait for a server. */
struct hp_space hp_space_read(int fd);

#endif
