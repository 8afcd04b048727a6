/* The passes that find waits, their causes, the critical path and the replayed time.
 *
 * Workers divide the ranks. Each pass streams, and none depends on the number of workers.
 *
 * 1. The sweep (sweep.c) goes forward through the calls. It writes them to tapes as steps, pairs up
 *    their operations by notices between the workers, and marks each step that waited.
 * 2. The listing (listing.c) reads the tapes forward, sums the waits, and sends them to a journal,
 *    which adds when the two ranks last met and how long each has waited since (journal.c).
 * 3. The journal is read backward (chains.c), to pass each cost down its chain of waits and to
 *    follow the critical path. What stays with a lane becomes a charge on an interval of it.
 * 4. Meanwhile the lanes' owners read the tapes backward (walk.c), and add the charged intervals to
 *    pools. What a pool's late side did more of than its waiters is the cause (excess.c). */
#ifndef HP_MERGE_WAITS_WAITS_H
#define HP_MERGE_WAITS_WAITS_H

#include "merge/profile/costs.h"
#include "merge/run/merged_file.h"
#include "runtime/format/schema.h"

/* Sees every wait and every piece of the critical path, the latest first. The calls come one at a
 * time, but maybe not from the thread that started the job. */
struct hp_wait_visitor {
    void (*wait)(void *context, const struct hp_long_wait_row *row);
    void (*route)(void *context, const struct hp_route_row *row);
    void *context;
};

struct hp_waits_job {
    struct hp_run *run;           /* with its clocks aligned */
    const struct hp_trace *trace; /* for its GPU events */
    struct hp_block_source source;
    const struct hp_rank_costs *costs; /* of the whole run, for every rank */
    int64_t from_ns, to_ns;            /* only time in between counts */
    const char *folder;                /* for temporary files */
    unsigned threads;
    struct hp_progress *progress;
    const struct hp_wait_visitor *visitor; /* or NULL */
};

/* Collective over processes. Replaces the leader's wait results. Fails if a temporary file does. */
int hp_waits_analyse(const struct hp_waits_job *job, struct hp_error *err);

/* The same for a span of a run that was read from merged.h5, before its costs are cut to it. */
int hp_waits_analyse_span(struct hp_run *run, struct hp_merged_file *store, int64_t from_ns,
                          int64_t to_ns, const struct hp_wait_visitor *visitor,
                          struct hp_error *err);

void hp_waits_clear(struct hp_wait_results *results);

/* Drops the rows of ranks that are not in `ranks`, unless that is empty. */
void hp_waits_select(struct hp_wait_results *results, const struct hp_rank_set *ranks);

bool hp_waits_are_valid(const struct hp_run *run);

extern const struct hp_field hp_wait_scope_fields[], hp_wait_fields[], hp_cause_fields[],
    hp_critical_fields[], hp_replay_fields[], hp_period_fields[], hp_long_wait_fields[],
    hp_route_fields[];

#endif
