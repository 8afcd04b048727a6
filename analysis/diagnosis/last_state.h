/* Where the ranks of an unfinished run were when their files were last written. */
#ifndef HP_ANALYSIS_DIAGNOSIS_LAST_STATE_H
#define HP_ANALYSIS_DIAGNOSIS_LAST_STATE_H

#include "analysis/profile/sites.h"

enum hp_stop_state {
    HP_STOP_IN_CODE, /* a signal caught it there */
    HP_STOP_OUTSIDE, /* somewhere after the call at `node`, or before any if that is HP_NONE */
    HP_STOP_POLLING, /* its last call was a test, and operations are pending */
    HP_STOP_IN_CALL,
    HP_STOP_FINISHED,
};

/* A rank has one for each thread that is in a call, and otherwise just one. */
struct hp_stop {
    const struct hp_rank_row *rank;
    enum hp_stop_state state;
    uint32_t node;
    struct hp_site site;
    int64_t duration_ns; /* in the call, or HP_UNKNOWN */
    /* What it waits on: the call itself, or for a wait or test, all of the rank's pending ones. */
    const struct hp_unfinished_row *operations;
    size_t operation_count;
    bool pending; /* the latter */
};

/* Stops at one site, by ascending rank. Ranks that ended themselves did so alike. */
struct hp_stop_group {
    const struct hp_stop *stops;
    size_t count;
};

struct hp_stops {
    HP_ARRAY(struct hp_stop) all;
    HP_ARRAY(struct hp_stop_group) groups; /* crashes first, then the smallest */
};

/* True if any chosen rank did not run to its end. */
bool hp_stops_exist(const struct hp_query *query);

void hp_stops_init(struct hp_stops *stops, const struct hp_query *query);
void hp_stops_deinit(struct hp_stops *stops);

/* True if the rank ended by a fault of its own or MPI_Abort, rather than being told to. */
bool hp_rank_crashed(const struct hp_rank_row *rank);

/* True if it crashed or exited. */
bool hp_rank_ended_itself(const struct hp_rank_row *rank);

/* Equal for operations that miss the same members. */
uint64_t hp_absent_key(const struct hp_query *query, const struct hp_unfinished_row *operation);

/* The rank that a point-to-point operation waits for, or a negative HP_PEER_*. */
int32_t hp_operation_peer(const struct hp_unfinished_row *operation);

#endif
