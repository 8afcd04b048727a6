/* How large this rank's file, and the run's modules/, may become.
 *
 * Ranks do not talk to each other, so each works out the same shares from the same totals: the
 * run's limit, and half of what the file system had to spare at the start. Shares add up to no more
 * than the total, whatever each rank does with its own. If the job then uses up the rest of the
 * file system, the limit comes down to the file's present size. */
#ifndef HP_RECORDER_SIZE_LIMITS_H
#define HP_RECORDER_SIZE_LIMITS_H

#include "runtime/base/rank_set.h"
#include "runtime/recorder/space.h"

#include <stdatomic.h>

struct hp_recorder;

enum hp_limit_cause {
    HP_LIMIT_FILE, /* --max-size */
    HP_LIMIT_RUN,  /* --max-run-size */
    HP_LIMIT_ULIMIT,
    HP_LIMIT_DISK,
    HP_LIMIT_QUOTA,
    HP_LIMIT_CAUSES
};

struct hp_limit {
    uint64_t file_bytes; /* 0: this rank may have no file */
    uint64_t module_bytes;
    enum hp_limit_cause cause;
};

struct hp_limits {
    struct hp_rank_set chosen; /* --ranks */
    int folder;                /* a descriptor whose number never changes */
    struct hp_space first;     /* before this rank wrote anything there */
    uint64_t ulimit_bytes;
    uint64_t disk_bytes; /* the lowest that later readings have allowed the file */
    bool disk_is_quota;

    /* From the main thread to the writer's, and back. */
    _Atomic bool has_folder;
    _Atomic uint64_t rank_count;
    _Atomic uint64_t
        allowance; /* the growth that the latest reading allows; UINT64_MAX once seen */
    _Atomic bool allowance_is_quota;

    /* The writer's thread's: when to read the space again. */
    uint64_t next_size;
    int64_t next_ns;
};

/* `ranks` is the text of --ranks. */
void hp_limits_init(struct hp_limits *limits, const char *ranks);

/* Reads what the run's folder has to spare. For the start, and when the folder has changed. */
void hp_limits_set_folder(struct hp_limits *limits, const char *folder);

/* The limits as of now, for a file of `size` bytes. It makes no system call. */
struct hp_limit hp_limits_update(struct hp_recorder *recorder, uint64_t size);

/* An hp_write_hook, whose context is the struct hp_limits. */
void hp_limits_watch(void *context, uint64_t size);

#endif
