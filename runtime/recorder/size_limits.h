/* How large this rank's file, and the run's modules/, may become.
 *
 * Ranks do not talk to each other, so each works out the same shares from the same totals: the
 * run's limit, and half of what the file system had to spare at the start. Shares add up to no more
 * than the total, whatever each rank does with its own.
 *
 * The job and other runs use the same file system, so later readings set a further limit. Once half
 * of what was spare is gone, whoever took it, a run may add only a small part of the rest. That
 * limit rises again when space comes back. It never takes away the room for essential totals: if
 * the file system cannot take those, the writer's thread holds them back. */
#ifndef HP_RECORDER_SIZE_LIMITS_H
#define HP_RECORDER_SIZE_LIMITS_H

#include "runtime/base/rank_set.h"
#include "runtime/recorder/disk_space.h"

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
    uint64_t disk_bytes;    /* what the latest reading allows the file */
    uint64_t halfway_bytes; /* the file's part of that until half of the spare space is gone */
    bool disk_is_quota;

    /* From the main thread to the writer's, and back. */
    _Atomic bool has_folder;
    _Atomic uint64_t rank_count, known_ranks; /* the first may be assumed */
    _Atomic uint64_t new_spare_bytes;         /* of the latest reading; UINT64_MAX once seen */
    _Atomic uint64_t new_reserve_bytes;
    _Atomic bool new_is_quota;

    /* The writer's thread's: how far it may write, and when to read the space again. */
    uint64_t max_size, next_size;
    int64_t next_ns;
};

/* `ranks` is the text of --ranks. */
void hp_limits_init(struct hp_limits *limits, const char *ranks);

/* Reads what the run's folder has to spare. For the start, and when the folder has changed. */
void hp_limits_set_folder(struct hp_limits *limits, const char *folder);

/* The limits as of now, for a file of `size` bytes. It makes no system call. */
struct hp_limit hp_limits_update(struct hp_recorder *recorder, uint64_t size);

/* An hp_write_hook, whose context is the struct hp_limits. */
bool hp_limits_watch(void *context, uint64_t size, uint64_t growth);

#endif
