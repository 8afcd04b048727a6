/* What the formats of hprof-export share.
 *
 * To add one, write its file here and add an entry to hp_export_formats in export.c. A format goes
 * through the ranks one at a time, so that few files are open, and cuts what it writes to the
 * interval as the reports do: a call counts where it begins, and its time wherever it falls. */
#ifndef HP_ANALYSIS_EXPORT_EXPORT_H
#define HP_ANALYSIS_EXPORT_EXPORT_H

#include "analysis/export/destination.h"
#include "merge/parallel/progress.h"
#include "merge/query/query.h"
#include "merge/trace/cursor.h"

struct hp_export_options {
    struct hp_selection selection;
    bool no_messages, no_stacks;
    bool by_rank, gpu_time; /* of folded stacks */
    bool vite;              /* of OTF2 */
};

struct hp_export {
    const struct hp_export_options *options;
    struct hp_destination *destination;
    const struct hp_query *query; /* of the chosen ranks; cut to the interval if `reads_profile` */
    struct hp_interval interval;
    struct hp_progress progress;

    /* Only for a format that reads events. */
    const struct hp_trace *trace;
    const struct hp_run *run;
    struct hp_trace_reader reader;
    struct hp_rank_set damaged; /* ranks with events that could not be read */
    /* By row of the run's threads: from its first damaged block to its last. NULL if none is. */
    struct hp_interval *damaged_intervals;
    uint64_t untimed; /* GPU events that were left out, being lost or without times */
};

struct hp_export_format {
    const char *name, *summary;
    const char *suffixes[4]; /* of the paths that mean this format; NULL ends them */
    enum hp_destination_kind kind;
    bool reads_events;
    bool reads_profile;  /* the profile of the interval */
    const char *package; /* that it needs at build time, or NULL */
    int (*write)(struct hp_export *export, struct hp_error *err); /* NULL if it was not built */
};

extern const struct hp_export_format hp_export_formats[]; /* a NULL name ends them */

int hp_export_chrome(struct hp_export *export, struct hp_error *err);
int hp_export_folded(struct hp_export *export, struct hp_error *err);
int hp_export_otf2(struct hp_export *export, struct hp_error *err);
int hp_export_sqlite(struct hp_export *export, struct hp_error *err);

/* Writes the merged run at `path` to a destination that has begun. `notify` gets each warning. */
int hp_export_run(const struct hp_export_format *format, const struct hp_export_options *options,
                  const char *path, struct hp_destination *destination,
                  void (*notify)(const char *kind, const char *text), struct hp_error *err);

/* Calls `visit` for each chosen rank, until it or the destination fails. */
void hp_export_ranks(struct hp_export *export,
                     void (*visit)(void *context, const struct hp_rank_trace *rank), void *context);

/* The call that started the send, or that completed the receive. */
struct hp_message_end {
    uint32_t rank;   /* a row of the run's ranks */
    uint32_t thread; /* within that */
    uint32_t node;
    int64_t begin_ns, end_ns;
    uint32_t op; /* among the call's */
};

struct hp_matched_message {
    struct hp_message_end send, receive;
    uint64_t bytes;
    uint32_t object;
    int32_t tag;
};

/* Visits the stored messages whose two calls are both in the export, unless they are not wanted.
 * They come by receiving thread, and then by time.
 * Call it after reading the events, so that it knows which calls are damaged. */
void hp_export_messages(struct hp_export *export,
                        void (*visit)(void *context, const struct hp_matched_message *message),
                        void *context);

static inline bool hp_export_failed(const struct hp_export *export)
{
    return export->destination->cause != 0;
}

static inline int64_t hp_export_cut(const struct hp_export *export, int64_t ns)
{
    return HP_MIN(HP_MAX(ns, export->interval.from_ns), export->interval.to_ns);
}

/* A call, cut to the interval. One that began earlier counts for no calls and no bytes. */
struct hp_export_call {
    const struct hp_event *event;
    uint32_t function;
    int64_t begin_ns, end_ns;
    bool began_earlier;
    uint64_t calls, sent, received;
};

struct hp_export_call hp_export_cut_call(const struct hp_export *export,
                                         const struct hp_event *event);

/* A call's first operation, or what it was waiting for if it never returned,
 * or else one that names nothing. */
struct hp_event_op hp_export_first_op(const struct hp_event *call);

static inline bool hp_op_has_tag(enum hp_op op)
{
    return op == HP_OP_SEND || op == HP_OP_RECV_POST || op == HP_OP_RECV || op == HP_OP_PROBE;
}

/* Keeps the messages of any damaged blocks that the cursor met out of hp_export_messages. */
void hp_export_locate_damage(struct hp_export *export, const struct hp_event_cursor *cursor);

/* Does that, notes the damage for a warning, and releases the cursor. */
void hp_export_close_cursor(struct hp_export *export, struct hp_event_cursor *cursor);

/* From when the rank has only totals; HP_UNKNOWN if that is not before the interval's end. */
int64_t hp_export_totals_since(const struct hp_export *export, const struct hp_rank_row *rank);

#endif
