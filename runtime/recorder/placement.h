/* Which folder the rank's file is in, and whether it has one at all. */
#ifndef HP_RECORDER_PLACEMENT_H
#define HP_RECORDER_PLACEMENT_H

#include "runtime/base/error.h"
#include "runtime/protocol/launcher.h"

struct hp_recorder;

struct hp_placement {
    char *wanted;        /* the first name that the launch tries to claim */
    const char *program; /* for the default name */
    int64_t started_ns;  /* wall time */
    uint64_t max_size;   /* that applies while there is a file */
    bool has_file;       /* otherwise the recording is in memory, and is lost at the end */
    bool is_left_out;    /* by --ranks, as far as is known */

    /* What the start of MPI has shown. */
    struct hp_launcher launcher; /* as the rank's process sees it */
    bool has_several_ranks;      /* the launcher runs under this hprof-run */
    bool knows_rank, is_final;

    /* During a move. */
    char *old_folder;
    int64_t deadline_ns; /* of the wait for others to leave the new one */
    bool joins;
    bool may_be_mixed; /* found by an earlier attempt; the folder that showed it is closed now */

    struct hp_error move_notice; /* for the user, if the run is not where hprof-run said */
};

/* Opens the output. `metadata` are as for hp_output_open. */
void hp_placement_start(struct hp_recorder *recorder, const char *wanted, char **metadata);

/* Moves, creates or removes the file once MPI's rank is known. Unless it must `finish`, a part of
 * that may be left for the next call. */
void hp_placement_update(struct hp_recorder *recorder, bool finish);

#endif
