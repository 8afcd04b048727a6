/* Where the ranks of an unfinished run were last recorded, and who waits for whom there. */
#ifndef HP_ANALYSIS_DIAGNOSIS_WAIT_GRAPH_H
#define HP_ANALYSIS_DIAGNOSIS_WAIT_GRAPH_H

#include "analysis/profile/sites.h"

/* Ranks write their state about once a second, each at its own moment, so shorter waits need not
 * have existed together. */
#define HP_LASTING_NS INT64_C(1000000000)

enum hp_rank_activity {
    HP_IN_CODE,     /* a signal caught it there */
    HP_OUTSIDE_MPI, /* somewhere after the call at `node`, or before any if that is HP_NONE */
    HP_POLLING,     /* its last call was a test, and operations are pending */
    HP_IN_CALL,
    HP_FINISHED,
};

/* A rank has one for each thread that is in a call, and otherwise just one. */
struct hp_last_state {
    const struct hp_rank_row *rank;
    enum hp_rank_activity activity;
    uint32_t node;
    struct hp_site site;
    int64_t duration_ns; /* in the call, or HP_UNKNOWN */
    /* What it waits on: the call itself, or for a wait or test, all of the rank's pending ones. */
    const struct hp_unfinished_row *operations;
    size_t operation_count;
    bool pending; /* the operations are pending requests */
};

/* The loop of polls that the rank's main thread ends in, or failing that the longest of another
 * thread; or NULL. */
const struct hp_final_polls_row *hp_final_polls_of(const struct hp_query *query,
                                                   const struct hp_rank_row *rank);

/* How long ago the rank last finished an MPI call, apart from a helper thread's idle polls; or
 * HP_UNKNOWN. */
int64_t hp_since_progress_ns(const struct hp_query *query, const struct hp_rank_row *rank);

/* States at one site, by ascending rank. Ranks that ended themselves did so alike. */
struct hp_state_group {
    const struct hp_last_state *states;
    size_t count;
};

struct hp_last_states {
    HP_ARRAY(struct hp_last_state) all;
    HP_ARRAY(struct hp_state_group) groups; /* crashes first, then the smallest */
};

void hp_last_states_init(struct hp_last_states *states, const struct hp_query *query);
void hp_last_states_deinit(struct hp_last_states *states);

/* Equal for operations that miss the same members. */
uint64_t hp_absent_key(const struct hp_query *query, const struct hp_unfinished_row *operation);

/* The rank that a point-to-point operation waits for, or a negative HP_PEER_*. */
int32_t hp_operation_peer(const struct hp_unfinished_row *operation);

/* Where the waiting ends. */
struct hp_wait_chains {
    struct hp_rank_set awaited;    /* waited for, and waiting for no known rank */
    struct hp_rank_set waiting;    /* those that wait for them, directly or through others */
    struct hp_rank_set deadlocked; /* the members of all cycles with no way out */
    HP_ARRAY(int32_t) cycle;       /* one of them: each rank waits for the next */
    int64_t cycle_ns;              /* the shortest of its members' waits, or HP_UNKNOWN */
    /* Only the source of an MPI_Sendrecv is known while it runs, yet its send may be what blocks.
     */
    bool cycle_is_uncertain;
};

void hp_wait_chains_init(struct hp_wait_chains *chains, const struct hp_last_states *states,
                         const struct hp_query *query);
void hp_wait_chains_deinit(struct hp_wait_chains *chains);

#endif
