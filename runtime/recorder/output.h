/* The rank file over its life: opening, limits, flushes and closing. */
#ifndef HP_RECORDER_OUTPUT_H
#define HP_RECORDER_OUTPUT_H

#include "runtime/base/error.h"
#include "runtime/recorder/size_limits.h"

#include <stdint.h>

struct hp_recorder;

struct hp_output {
    struct hp_limits limits;
    struct hp_limit limit;
    uint64_t base_bytes;            /* of the file before anything was recorded */
    uint64_t late_object_rows;      /* offered in profile mode */
    uint64_t late_metadata_rows[2]; /* likewise; the second are names of threads */
    uint64_t clock_ticks;           /* of the latest clock row */
    uint64_t wake_ticks;            /* of the latest hp_output_limit */
    uint32_t records;               /* read so far */
    bool is_discarded;              /* there is no room for this rank's file */
    bool is_stalled;                /* the file system has made a flush wait in vain */
    bool has_warned_of_lack;
};

/* Takes over `fd`, an empty file that is open for reading and writing, or -1 with errno set. `path`
 * is for messages. After a failure too the recorder can go on, and drops what it reads. */
int hp_output_open(struct hp_recorder *recorder, int fd, const char *path, char **metadata,
                   struct hp_error *err);

/* Copies the file so far to `fd`, which it takes over in the same way, and goes on there. */
int hp_output_move(struct hp_recorder *recorder, int fd, const char *path, struct hp_error *err);

/* Brings the limits up to date. For each wake, after the rings are drained. */
void hp_output_limit(struct hp_recorder *recorder);

/* Returns before the snapshot is written, unless the recorder expects a kill. */
void hp_output_flush(struct hp_recorder *recorder);
void hp_output_close(struct hp_recorder *recorder);

/* A sentence for the file, and for standard error when the program ends. It must be one of few. */
void hp_output_warn(struct hp_recorder *recorder, const char *text);

#endif
