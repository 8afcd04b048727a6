/* What the files of the matching pass share. */
#ifndef HP_MERGE_MATCH_MATCHER_H
#define HP_MERGE_MATCH_MATCHER_H

#include "merge/match/inbox.h"
#include "merge/match/match.h"
#include "merge/match/walk.h"
#include "merge/parallel/pool.h"

/* How much of a rank's communication its events show. Every worker reads this. */
struct hp_coverage {
    uint64_t horizon; /* ticks after which events are not used */
    int64_t last_ns;  /* the same on the common time */
    uint32_t host;
    bool whole; /* they show all that it ever did */
};

/* The same for the members of an object. */
struct hp_quorum {
    uint32_t members; /* that were recorded */
    int64_t last_ns;  /* the earliest among those that are not whole; else INT64_MAX */
};

enum hp_notice_kind {
    HP_NOTICE_SEND,
    HP_NOTICE_CONFIRM, /* a send that was in doubt took place */
    HP_NOTICE_CANCEL,
    HP_NOTICE_COLLECTIVE,
};

struct hp_notice {
    int64_t value; /* a send's start on its host; a collective's number on its object */
    struct hp_envelope envelope;
    uint32_t to;    /* a row of the run's ranks */
    uint32_t doubt; /* as in struct hp_send */
    uint64_t bytes; /* of a cancelled send */
    uint8_t kind;
    bool muted;
};

#define HP_ARRIVAL_MUTED ((uint64_t)1 << 32)
#define HP_ARRIVAL_UNSURE ((uint64_t)1 << 33) /* some member's events are not whole */

/* One worker's state. */
struct hp_matcher {
    const struct hp_match_job *job;
    struct hp_worker *worker;
    const struct hp_coverage *coverage;
    const struct hp_quorum *quorums;
    struct hp_block_reader reader;
    uint32_t unbroken;      /* ranks below this are their own rows */
    int64_t watermark;      /* all notices from before this common time have been delivered */
    struct hp_map arrivals; /* by hp_collective_key(): the ranks so far, and HP_ARRIVAL_ flags */
    uint64_t collectives_matched;
    HP_ARRAY(struct hp_flight) flights;
};

/* A non-blocking operation in progress. */
struct hp_request {
    struct hp_signature start;
    uint64_t begin, ordinal;
    uint32_t object, thread, receive;
    bool active;
};

/* One rank's state, which only its owner touches. */
struct hp_endpoint {
    struct hp_matcher *matcher;
    const struct hp_rank_row *rank;
    uint32_t index;
    struct hp_clock_cursor clock;
    struct hp_walk walk;
    struct hp_inbox *inbox;
    const struct hp_map *cancelled; /* request numbers; NULL if the rank never cancels */
    struct hp_map object_numbers;
    struct hp_map collectives;         /* by object: how many it has started */
    uint32_t last_number, last_object; /* the latest look-up in `object_numbers` */
    /* The wrappers reuse low numbers, which are their own places here. Others are given one. */
    HP_ARRAY(struct hp_request) low_requests, high_requests;
    struct hp_map high_places;
    HP_ARRAY(uint32_t) free_places;
    HP_ARRAY(struct hp_unfinished_row) pending;
    int64_t next_ns; /* the common time of its next step; INT64_MAX once it has finished */
};

void hp_endpoint_init(struct hp_endpoint *endpoint, struct hp_matcher *matcher, uint32_t index);

/* Settles what is left and frees all but `pending`. */
void hp_endpoint_deinit(struct hp_endpoint *endpoint);

/* Goes on to the common time `until_ns`, or for about `budget` events. Returns their number. */
size_t hp_endpoint_advance(struct hp_endpoint *endpoint, int64_t until_ns, size_t budget);

/* Takes a notice about a message. */
void hp_endpoint_notify(struct hp_endpoint *endpoint, const struct hp_notice *notice);

void hp_matcher_flush_flights(struct hp_matcher *matcher);

static inline uint64_t hp_collective_key(uint32_t object, uint64_t ordinal)
{
    return hp_hash_mix(hp_hash_mix(0, object), ordinal);
}

#endif
