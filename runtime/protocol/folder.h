/* A run's folder, which the ranks of one launch claim without talking to each other. */
#ifndef HP_PROTOCOL_FOLDER_H
#define HP_PROTOCOL_FOLDER_H

#include "runtime/base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* A file in a folder whose launch id has come round again. Ranks of the later launch that find
 * their own place free would otherwise settle there. */
#define HP_FOLDER_CLOSED ".closed"

/* A file in a folder that two launches with one id have claimed at the same time. */
#define HP_FOLDER_MIXED ".mixed"

struct hp_claim {
    const char *wanted;
    const char *launch; /* "ID:SIZE" */
    int32_t rank;       /* whose file to create, empty; negative for none */
    /* If the rank's file exists, and its folder has changed since this wall time, then the launch
     * that made it is still claiming, and the runs may be mixed. 0 leaves that unchecked. */
    int64_t rival_since_ns;
    bool awaits_smaller; /* fail with EBUSY where a launch of fewer ranks has the folder */

    char folder[PATH_MAX]; /* the result: an absolute path */
    bool may_be_mixed;     /* set, never cleared; the claimed folder is then marked */
};

/* Claims `wanted`, or if another launch has it, the first free one of wanted-2, wanted-3, ...
 * Errors are retried for a few seconds at most. On failure errno is set too. */
int hp_folder_claim(struct hp_claim *claim, struct hp_error *err);

/* Frees the folder for another launch, if `launch` still has it and has no rank file left. */
void hp_folder_release(const char *folder, const char *launch, int32_t rank);

/* Sleeps before another attempt at what has failed `failures` times. False, at once, if that is
 * often enough. Keeps errno. */
bool hp_folder_retry(int failures);

/* The launch that has the folder, or "" if that is not written yet. The caller frees it. NULL, with
 * errno set, if it cannot be read. */
char *hp_folder_launch(const char *folder);

/* The name of a run's folder without -o. The caller frees it. */
char *hp_folder_default(const char *program, const char *launch_id);

/* FOLDER/ranks/rank-000999.h5, and from the next rank on FOLDER/ranks/001000/rank-001000.h5, a
 * thousand to a sub-folder. The caller frees it. */
char *hp_folder_rank_file(const char *folder, int32_t rank);

#endif
