/* The second half of matching: pairs each send with its receive, and brings the members of each
 * collective together. Its input is what operations.h wrote. */
#ifndef HP_MERGE_MATCH_JOIN_H
#define HP_MERGE_MATCH_JOIN_H

#include "merge/match/operations.h"
#include "merge/trace/indexed_writer.h"

enum {
    /* For the replay: a dependency's kind is one of enum hp_dependency_kind, or one of these. */
    HP_NEEDS_MESSAGE = HP_DEPENDENCY_KINDS, /* which is in the table of messages already */
    HP_NOT_REPLAYED,
};

/* Records that a call could not return until a call on another thread had begun. Times are on the
 * run's timeline. Most fields mean what those of hp_dependency_row do. */
struct hp_dependency {
    uint64_t call_number;       /* on return, or on entry for HP_ENTERS_COLLECTIVE */
    uint64_t found_call_number; /* as in struct hp_operation */
    int64_t end_ns, length_ns;
    int64_t transit_ns;
    int64_t value_ns;
    /* Ticks at which this thread started the operation, so that earlier polls do not count for it.
     * 0 if it was not polled, if another thread started it, or in an early wait. */
    uint64_t started;
    uint32_t node, thread;
    uint32_t partner, object;
    uint32_t ordinal, waiters, entries;
    uint8_t kind, pattern;  /* HP_NO_PATTERN: the call does not wait */
    bool is_doubtful;       /* the partner's entry is a guess, or an unrecorded rank may be later */
    bool synchronises;      /* all members of `object` are in the call when the partner enters it */
    int64_t wait_offset_ns; /* in a passive-target epoch: how far into the call this wait begins */
};
HP_CHECK_SHUFFLE_RECORD(struct hp_dependency);

struct hp_join {
    struct hp_run *run;
    struct hp_operations *operations;
    unsigned workers;
    struct hp_progress *progress;
};

/* All four are collective, and need the run's `coverage` and `pairs` on every process. */

/* For a run whose clocks have yet to be aligned. Writes a clock constraint for each message between
 * two hosts, and counts those as matched in the root's `pairs`. */
void hp_join_for_clocks(const struct hp_join *join, struct hp_shuffle *constraints);

/* Adds the matched messages to `messages`, counts all messages in the root's `pairs`, and puts what
 * may be a wait into `dependencies`, by rank and page of call numbers. */
void hp_join_messages(const struct hp_join *join, struct hp_table_builder *messages,
                      struct hp_shuffle *dependencies);

/* Counts matched and unmatched collectives in the run's summary, and adds to `dependencies`. */
void hp_join_collectives(const struct hp_join *join, struct hp_shuffle *dependencies);

/* Adds the waits for window locks and their targets to `dependencies`. */
void hp_join_locks(const struct hp_join *join, struct hp_shuffle *dependencies);

/* Completes the run's open calls and pending operations, once its timeline is known: their nodes
 * and times, and who is absent from each collective. */
void hp_explain_unfinished(struct hp_run *run);

/* ---- For the two joins ---------------------------------------------------------------------- */

/* Converts the calls of one rank to the run's timeline. */
struct hp_rank_clock {
    struct hp_time_cursor cursor;
    double ns_per_tick;
};

static inline struct hp_rank_clock hp_rank_clock_of(const struct hp_run *run, uint32_t rank)
{
    return (struct hp_rank_clock){.cursor = hp_time_cursor_of(run, &run->ranks.items[rank]),
                                  .ns_per_tick = hp_run_ns_per_tick(run, &run->ranks.items[rank])};
}

/* When a call was entered, on the run's timeline. */
struct hp_call_entry {
    int64_t begin_ns;
    int64_t kept_ns; /* its thread's kept time (merge/run/indexed_rows.h) at its entry */
    uint32_t thread;
    bool is_recorded;
};

static inline struct hp_call_entry hp_entry_in_run_time(struct hp_rank_clock *clock,
                                                        struct hp_operation_call call)
{
    int64_t begin_ns = hp_time_at(&clock->cursor, call.begin);
    double excluded_ns = (double)(int64_t)call.excluded * clock->ns_per_tick + 0.5;
    return (struct hp_call_entry){.begin_ns = begin_ns,
                                  .kept_ns = begin_ns -
                                             (int64_t)HP_MIN(excluded_ns, (double)HP_TIME_LIMIT),
                                  .thread = call.thread,
                                  .is_recorded = call.node != HP_NONE};
}

/* Whether a call may well return before the other rank comes, as most sends do. */
static inline bool hp_pattern_is_optional(enum hp_pattern pattern)
{
    return pattern == HP_LATE_RECEIVER || pattern == HP_WAIT_AT_MANAGEMENT ||
           pattern == HP_WAIT_AT_FILE || pattern == HP_LATE_POST;
}

/* Whether an operation may have been waited for in an earlier call than the one that ended it. */
static inline bool hp_operation_was_polled(const struct hp_operation *operation)
{
    return operation->follows_polls || operation->found_call_number;
}

/* Adds that `finish`, the call of row `rank` that ended `operation`, needed `partner`. Returns the
 * record for the caller to refine. */
static inline __attribute__((always_inline)) struct hp_dependency *
hp_add_dependency(struct hp_shuffle_writer *writer, uint32_t rank,
                  const struct hp_operation *operation, struct hp_call_entry finish, int64_t end_ns,
                  struct hp_call_entry partner, enum hp_pattern pattern)
{
    uint64_t bucket =
        hp_bucket(rank, (uint32_t)(operation->finish_call_number >> HP_CALL_PAGE_BITS));
    struct hp_dependency *dependency = hp_shuffle_put(writer, bucket, sizeof *dependency);
    /* Polls from before an operation started were not for it. But the signal that ends an exposure
     * epoch is started only by the call that receives it. */
    bool polled_here = hp_operation_was_polled(operation) &&
                       operation->start.thread == finish.thread && pattern != HP_EARLY_WAIT;
    /* Every member is named, or the compiler would first clear them all, which takes longer. */
    *dependency = (struct hp_dependency){.call_number = operation->finish_call_number,
                                         .found_call_number = operation->found_call_number,
                                         .end_ns = end_ns,
                                         .length_ns = end_ns - finish.begin_ns,
                                         .transit_ns = end_ns - partner.begin_ns,
                                         .value_ns = partner.kept_ns - finish.kept_ns,
                                         .started = polled_here ? operation->start.begin : 0,
                                         .node = operation->finish.node,
                                         .thread = finish.thread,
                                         .partner = partner.thread,
                                         .object = 0,
                                         .ordinal = 0,
                                         .waiters = 0,
                                         .entries = 0,
                                         .kind = HP_NEEDS_CALL,
                                         .pattern = (uint8_t)pattern,
                                         .is_doubtful = !partner.is_recorded,
                                         .synchronises = false,
                                         .wait_offset_ns = 0};
    if (!partner.is_recorded) {
        dependency->kind = HP_NEEDS_UNRECORDED_CALL;
        dependency->value_ns = HP_MAX(HP_MIN(partner.begin_ns, end_ns) - finish.begin_ns, 0);
    }
    /* The replay keeps all time in file access, and holds a rank back for a target only where the
     * run shows that it had to wait. */
    if (pattern == HP_WAIT_AT_FILE ||
        (pattern == HP_LATE_POST && partner.begin_ns <= finish.begin_ns))
        dependency->kind = HP_NOT_REPLAYED;
    return dependency;
}

/* Whether the events of that row of `ranks` show all that it ever did. */
static inline bool hp_rank_is_whole(const struct hp_run *run, uint32_t rank)
{
    const struct hp_rank_row *row = &run->ranks.items[rank];
    return row->closed && !row->damaged && !row->profile_since &&
           !run->coverage.items[rank].lost_events;
}

#endif
