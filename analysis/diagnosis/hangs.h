/* How a run ended, or that it has not: whether it hung or crashed, and through which ranks. */
#ifndef HP_ANALYSIS_DIAGNOSIS_HANGS_H
#define HP_ANALYSIS_DIAGNOSIS_HANGS_H

#include "analysis/profile/call_tree.h"

enum hp_outcome_kind {
    HP_OUTCOME_FINISHED, /* no rank ended early, though all may have left out MPI_Finalize */
    HP_OUTCOME_CRASH,    /* a rank faulted, aborted, left early or was killed on its own */
    HP_OUTCOME_HANG,     /* a deadlock, or long waits for idle ranks; it may still run */
    HP_OUTCOME_STOPPED,  /* by a signal from outside, as at a time limit, with no sign of a hang */
    HP_OUTCOME_RUNNING,  /* when it was merged, with no sign of a hang */
    HP_OUTCOME_UNKNOWN,  /* the record of some rank breaks off, with no sign of a hang */
};

struct hp_outcome {
    enum hp_outcome_kind kind;
    /* The ranks that crashed first, that are deadlocked, or that the others wait for; with
     * HP_OUTCOME_UNKNOWN, those whose record breaks off. Else empty. */
    struct hp_rank_set ranks;
    /* Where the first of those is: a call, or code in which a signal caught it. HP_NONE if that is
     * not known. The node may have no time, and so no path in the call tree. */
    uint32_t node;
    int64_t stalled_ns; /* how long a hang had lasted; else HP_UNKNOWN */
    char *text;         /* one or two sentences; NULL for HP_OUTCOME_FINISHED */
};

/* Judges the end of the chosen ranks, whatever interval the query is of. */
void hp_outcome_init(struct hp_outcome *outcome, const struct hp_call_tree *tree);
void hp_outcome_deinit(struct hp_outcome *outcome);

#endif
