/* Pairs the messages sent to one rank with its receives.
 *
 * MPI does not let messages overtake each other on a channel, so the n-th send on it belongs to
 * the n-th receive in the order of posting. A wildcard's channel shows only when it completes;
 * until then it holds back the later receives whose message it might have taken. */
#ifndef HP_MERGE_MATCH_INBOX_H
#define HP_MERGE_MATCH_INBOX_H

#include "merge/run/run.h"

/* A channel, or for a receive the pattern that it asks for. */
struct hp_envelope {
    uint32_t object;
    int32_t source, tag;
    uint32_t flags;
};

struct hp_send {
    int64_t begin_ns; /* on the sender's host */
    uint32_t doubt;   /* its request while it may yet be cancelled, else 0 */
    bool muted;
};

/* When a receive was posted, in the rank's ticks. */
struct hp_posting {
    uint64_t begin, end;
    uint32_t thread;
};

enum hp_outcome {
    HP_MATCHED,
    HP_MATCHED_UNTIMED, /* the receive was freed, so nobody saw it end */
    HP_NEVER_RECEIVED,
    HP_NEVER_SENT,
};

struct hp_message {
    enum hp_outcome outcome;
    uint32_t pair; /* as `describe` gave it */
    int32_t source;
    int64_t sent_ns, received_ns; /* each on its own host; for HP_MATCHED */
};

/* What an inbox needs to know about a sender. */
struct hp_source {
    uint32_t pair;
    int64_t last_ns; /* once the watermark has passed this, no more sends will come */
};

struct hp_inbox_owner {
    struct hp_source (*describe)(void *context, int32_t source);
    /* Messages with a muted end are left out, as are those that a freed wildcard may have got. */
    void (*settle)(void *context, const struct hp_message *message);
    void *context;
    const int64_t *watermark;
};

struct hp_inbox;

struct hp_inbox *hp_inbox_create(struct hp_inbox_owner owner);

/* Settles all that is left, for which the watermark must have passed every sender. */
void hp_inbox_destroy(struct hp_inbox *inbox);

/* Sends of one channel must come in the order in which they began. */
void hp_inbox_add_send(struct hp_inbox *inbox, struct hp_envelope channel, struct hp_send send);

/* Ends the doubt about the oldest send with that request. */
void hp_inbox_resolve_send(struct hp_inbox *inbox, struct hp_envelope channel, uint32_t request,
                           bool cancelled);

/* Returns a handle, for exactly one of the two calls below. */
uint32_t hp_inbox_post(struct hp_inbox *inbox, struct hp_envelope pattern, struct hp_posting when);

/* The object and flags are those of the posting. */
void hp_inbox_complete(struct hp_inbox *inbox, uint32_t receive, int32_t source, int32_t tag,
                       int64_t end_ns, bool muted);

enum hp_withdrawal {
    HP_RECEIVE_CANCELLED,
    HP_RECEIVE_FREED,      /* it takes its message unseen */
    HP_RECEIVE_UNFINISHED, /* the rank's events end first */
};

void hp_inbox_withdraw(struct hp_inbox *inbox, uint32_t receive, enum hp_withdrawal how);

/* No more receives will be posted, and none is open. */
void hp_inbox_close(struct hp_inbox *inbox);

#endif
