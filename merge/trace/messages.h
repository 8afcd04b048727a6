/* Which send belongs to which receive.
 *
 * MPI pairs them by their order since the start, and merged.h5 stores no pairs. So a walk reads the
 * ranks involved from their first event until the span's last message has arrived: a late span
 * costs nearly as much as the whole run. Who needs many spans should walk once, and keep the
 * result. Memory is one block for each live thread involved, and the messages in flight. */
#ifndef HP_MERGE_TRACE_MESSAGES_H
#define HP_MERGE_TRACE_MESSAGES_H

#include "merge/trace/cursor.h"

/* The call that started the send, or that completed the receive. */
struct hp_message_end {
    uint32_t rank; /* a row of the run's ranks */
    uint32_t thread, node;
    int64_t begin_ns, end_ns;
    uint32_t op; /* among the call's */
};

struct hp_matched_message {
    struct hp_message_end send, receive;
    uint64_t bytes;
    uint32_t object;
    int32_t tag;
};

struct hp_message_query {
    const struct hp_rank_set *ranks; /* NULL or empty: all */
    bool both_ends; /* both must be among `ranks`, and no other rank is read; else one will do */
    struct hp_interval span;
    /* Gets each message that is under way in the span, from the beginning of the one call to the
     * end of the other, roughly in the order of arrival. Returns false to end the walk. Left out
     * are those whose other end was not recorded, or that follow a loss of events. */
    bool (*visit)(void *context, const struct hp_matched_message *message);
    void *context;
};

void hp_messages_walk(const struct hp_trace *events, const struct hp_message_query *query);

#endif
