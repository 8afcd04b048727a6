/* Follows the operations of a worker's ranks from their start to their end, and pairs up messages.
 */
#ifndef HP_MERGE_WAITS_TRAFFIC_H
#define HP_MERGE_WAITS_TRAFFIC_H

#include "merge/match/pigeonholes.h"
#include "merge/waits/gatherings.h"

/* A non-blocking operation in progress. */
struct hp_open_request {
    uint32_t operation; /* the first of a list; 0 if the request is not in use */
    uint32_t receive;   /* its handle in the inbox, if it is one */
    uint32_t doubter;   /* of a send that may be cancelled: its receiver; else HP_NONE */
    struct hp_envelope sent;
};

enum {
    HP_SMALL_REQUESTS = 64, /* the wrappers reuse few numbers */
    HP_ANSWERS_QUEUED = 16,
    HP_PARTNER_LISTS = HP_PARTNER_START + 1,
};

/* What a rank has done with one of its objects. */
struct hp_object_use {
    uint32_t object;
    uint64_t collectives, file_collectives;
    bool has_neighbours;
    HP_ARRAY(int32_t) partners[HP_PARTNER_LISTS]; /* by enum hp_partner */
};

/* One rank's state. */
struct hp_station {
    struct hp_traffic *traffic;
    uint32_t rank;
    int32_t world_rank;
    struct hp_inbox *inbox;
    const struct hp_map *cancelled;
    struct hp_map use_index; /* an object's number to its place in `uses` */
    HP_ARRAY(struct hp_object_use) uses;
    uint32_t last_number; /* of the object that was looked up last */
    struct hp_object_use *last_use;
    /* A small number is its own place, and larger ones are given the places above. */
    HP_ARRAY(struct hp_open_request) requests;
    struct hp_map request_index;
    HP_ARRAY(uint32_t) unused;
    struct hp_map probes; /* an envelope to the held probe that found its message */
};

/* An operation whose need is known. It waits a little in a queue, while it is fetched from memory.
 */
struct hp_answer {
    struct hp_letter letter;
    uint32_t operation;
    bool is_receive;
};

struct hp_traffic {
    struct hp_old_trace *trace;
    struct hp_links links;
    struct hp_gatherings gatherings;
    struct hp_station *stations;        /* by the places of ranks */
    int64_t watermark;                  /* all notices from before this time have been delivered */
    HP_ARRAY(struct hp_letter) letters; /* number 0 is not used; free ones chain by `operation` */
    uint32_t first_free_letter;
    struct hp_map doubts; /* a source and its request to the letter */
    struct hp_pigeonholes holes;
    struct hp_answer answers[HP_ANSWERS_QUEUED];
    unsigned next_answer;
};

/* The operations that a thread's call began on entry, in order. All zeros is ready for use. */
struct hp_visit {
    uint32_t *items;
    size_t count, capacity;
};

/* The traffic must not move. */
void hp_traffic_init(struct hp_traffic *traffic, struct hp_old_trace *trace);
void hp_traffic_deinit(struct hp_traffic *traffic);

/* Entries and returns of a rank's threads must come in the order of time. */
void hp_station_enter(struct hp_station *station, struct hp_reader *call, struct hp_visit *visit);
void hp_station_leave(struct hp_station *station, const struct hp_reader *call,
                      const struct hp_visit *visit);

/* No thread of the rank will make another call. */
void hp_station_close(struct hp_station *station);

/* Collective. Delivers the notices so far, and the answers to them. */
void hp_traffic_exchange(struct hp_traffic *traffic);

/* Settles the messages that lack an end, once all notices have been delivered. */
void hp_traffic_settle(struct hp_traffic *traffic);

/* ---- For the station's own files. ----------------------------------------------------------- */

/* Tells the owner of row `to` of the ranks about a send. */
void hp_traffic_send(struct hp_traffic *traffic, enum hp_wait_notice_kind kind, uint32_t to,
                     struct hp_envelope envelope, uint32_t doubt, struct hp_letter letter);

/* Takes an HP_OP_PARTNER, or an HP_COLLECTIVE_NEIGHBOUR, on entry. Returns the list of operations
 * that end with it, which may be empty. */
uint32_t hp_station_meet_partners(struct hp_station *station, struct hp_object_use *use,
                                  const struct hp_reader *call,
                                  const struct hp_signature *signature);

#endif
