/* The first half of matching: the scan follows each rank's MPI operations from their start to their
 * end, and writes one record for each. join.h then pairs those of different ranks. */
#ifndef HP_MERGE_MATCH_OPERATIONS_H
#define HP_MERGE_MATCH_OPERATIONS_H

#include "merge/match/call_classifier.h"
#include "merge/parallel/shuffle.h"
#include "merge/trace/scan.h"

/* A call as its operations see it. Times are its rank's ticks. */
struct hp_operation_call {
    uint64_t begin, length;
    uint64_t excluded; /* its thread's time in communication or unrecorded, up to `begin` */
    uint32_t node;     /* HP_NONE: recording was off, or there is no such call */
    uint32_t thread;   /* a row of the run's `threads` */
};

static inline uint64_t hp_end_of_call(struct hp_operation_call call)
{
    return call.begin + call.length;
}

enum hp_operation_kind {
    HP_OPERATION_SEND,
    HP_OPERATION_RECEIVE,
    HP_OPERATION_COLLECTIVE,
    HP_OPERATION_FILE_COLLECTIVE,
};

enum hp_operation_outcome {
    HP_OUTCOME_OPEN,
    HP_OUTCOME_COMPLETED,
    HP_OUTCOME_CANCELLED,
    HP_OUTCOME_FREED,      /* it took place, but nobody saw it end */
    HP_OUTCOME_UNFINISHED, /* its rank's events end first */
};

/* Messages match only within one of these. */
enum hp_channel_kind {
    HP_CHANNEL_ORDINARY,
    HP_CHANNEL_PARTITIONED,
    /* Neighbourhood collectives and one-sided epochs are followed as if each rank sent its partners
     * an empty message on entering the call. */
    HP_CHANNEL_SIGNAL,
    /* A partitioned message starts in MPI_Start, but cannot arrive before the last MPI_Pready. That
     * call sends a signal with the message's tag. */
    HP_CHANNEL_READY_SIGNAL,
};

enum {
    HP_NO_PATTERN = HP_PATTERN_COUNT,
    /* Each call gets a call number on entry and another on return. They rise with time on its rank,
     * and not all are used. Later stages sort one page of such numbers at a time. */
    HP_CALL_PAGE_BITS = 14,
};

enum hp_send_mode {
    HP_STANDARD_SEND,
    HP_BUFFERED_SEND,    /* a copy, which needs no receiver however long it takes */
    HP_SYNCHRONOUS_SEND, /* also a member's part in a collective, if that is large */
};

/* The common libraries hold a message back until its receive has been posted, from some size on
 * that lies between these two. */
enum {
    HP_MIN_EAGER_LIMIT = 1 << 13,
    HP_MAX_EAGER_LIMIT = 1 << 16,
};

struct hp_operation {
    struct hp_operation_call start;
    /* The call that ended it, with its times less those of `start`, so that they pack into few
     * bytes. hp_finishing_call() undoes that. */
    struct hp_operation_call finish;
    uint64_t finish_call_number; /* that call's, on return */
    uint64_t found_call_number;  /* of an earlier probe or status call that saw it ready, or 0 */
    union {
        /* That of `start`, on entry. Only a collective keeps it once it has ended. */
        uint64_t start_call_number;
        /* Of a send that has ended: a lower bound on the messages that its rank had by then
         * received from `receiver`. See needs_later_message() in messages.c. */
        uint64_t received_from_peer;
        uint64_t end_order; /* of a receive that has ended: how many of its rank's did before */
    };
    union {
        /* Of a send or receive: not 0 if it stayed open for so long that its place in the order was
         * written without it. Its outcome is then in a second record with the same value, in a
         * bucket of deferred ones. It is (its entry in its rank's queue + 1) * the number of ranks
         * + that rank's row. */
        uint64_t deferred_id;
        uint64_t earlier_collectives; /* of a collective: its rank's on its object, in any series */
    };
    union {
        uint64_t bytes; /* of a send */
        /* Of a receive: an upper bound on the messages that its rank had sent to `peer` before. */
        uint64_t sent_to_peer;
        /* Of a collective: tells the instances on its object apart; see series.h. */
        uint64_t ordinal;
    };
    int32_t tag;
    uint32_t object;
    union {
        int32_t peer;      /* the source or the root: a rank of MPI_COMM_WORLD */
        uint32_t receiver; /* of a send: a row of the run's ranks */
    };
    uint32_t
        series : 23; /* of a partitioned send or receive, as part of its channel; otherwise 0 */
    uint32_t is_blocking_collective : 1;
    uint32_t mode : 2;          /* enum hp_send_mode, as far as the operation itself shows it */
    uint32_t follows_polls : 6; /* failed polls came before the call that ended it */
    uint32_t place; /* among the operations of a send's `start`, or a receive's `finish` */
    uint8_t kind, channel_kind, outcome;
    uint8_t pattern; /* of waiting for it; HP_NO_PATTERN where that is not measured */
};
HP_CHECK_SHUFFLE_RECORD(struct hp_operation);

static inline bool hp_operation_is_signal(const struct hp_operation *operation)
{
    return operation->channel_kind >= HP_CHANNEL_SIGNAL;
}

static inline struct hp_operation_call hp_finishing_call(const struct hp_operation *operation)
{
    struct hp_operation_call call = operation->finish;
    call.begin += operation->start.begin;
    call.length += operation->start.length;
    call.excluded += operation->start.excluded;
    return call;
}

/* A step of a polling loop (a poll or a sleep), a call that follows polls, a probe, or a status
 * call. Times are ticks, with any gap that joins the call. */
struct hp_polling_step {
    uint64_t number; /* the call number on return of its first call */
    uint64_t begin, end;
    struct hp_preceding_polls polls;
    uint64_t poll_begin; /* of a sleep: where the poll before it began */
    uint32_t node;       /* of a sleep: that poll's */
    uint32_t thread;     /* a row of the run's `threads` */
    uint64_t class;      /* enum hp_call_class */
};
HP_CHECK_SHUFFLE_RECORD(struct hp_polling_step);

/* The buckets of operations. The item of the first three is the receiver's row of `ranks`. */
enum hp_operation_bucket {
    HP_BUCKET_SENDS,       /* one for each sender, with its sends in the order of starting */
    HP_BUCKET_RECEIVES,    /* in the order in which the calls that posted them returned */
    HP_BUCKET_DEFERRED,    /* see hp_deferred_bucket() */
    HP_BUCKET_COLLECTIVES, /* one for each object and HP_COLLECTIVES_PER_BUCKET ordinals */
};

enum {
    HP_BUCKET_KIND_SHIFT = 30,
    HP_COLLECTIVES_PER_BUCKET = 128,
};

static inline uint64_t hp_operation_bucket(uint32_t item, enum hp_operation_bucket kind,
                                           uint32_t part)
{
    return hp_bucket(item, (uint32_t)kind << HP_BUCKET_KIND_SHIFT | part);
}

/* Deferred records that started close together share a bucket, so that a reader needs few at a
 * time. */
static inline uint64_t hp_deferred_bucket(const struct hp_run *run, uint32_t receiver,
                                          uint64_t deferred_id)
{
    uint64_t origin = deferred_id % run->ranks.count, page = deferred_id / run->ranks.count / 4096;
    uint64_t part = hp_hash_mix(origin, page) % (1U << HP_BUCKET_KIND_SHIFT);
    return hp_operation_bucket(receiver, HP_BUCKET_DEFERRED, (uint32_t)part);
}

struct hp_operations {
    struct hp_shuffle records;       /* struct hp_operation */
    struct hp_shuffle polling_steps; /* by rank and page of numbers */
    struct hp_shuffle lock_events;   /* see lock_events.h */
    _Atomic int64_t unmeasured;      /* this process's operations whose other end is not known */
};

/* Starts the analysis that fills `operations`, and the run's `coverage`, `thread_extents`,
 * `classifier_states`, `poll_evidence` and `pending`. The caller deinitialises `operations`, which
 * must not move. */
struct hp_active_analysis hp_operations_begin(struct hp_operations *operations,
                                              struct hp_scan *scan);
void hp_operations_deinit(struct hp_operations *operations);

#endif
