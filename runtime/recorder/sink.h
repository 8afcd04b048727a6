/* What all rows of a rank file go through, and the rule for what still fits into it.
 *
 * The room in a file is divided in advance among four levels of detail. Each may use the file only
 * up to its own ceiling, so that whatever floods one level, there is room left for those below. A
 * caller asks before it adds anything. If the answer is no, it falls back to a coarser form and
 * calls hp_sink_omit, which tells the user. A lack of memory lowers the level in the same way. */
#ifndef HP_RECORDER_SINK_H
#define HP_RECORDER_SINK_H

#include "runtime/base/clock.h"
#include "runtime/format/writer.h"
#include "runtime/recorder/totals.h"

enum hp_detail {
    HP_DETAIL_ESSENTIAL, /* one total for each function that is called */
    HP_DETAIL_COARSE,    /* names, peers, and innermost frames without their callers */
    HP_DETAIL_FULL,      /* totals by call path, thread and communicator */
    HP_DETAIL_TRACE,     /* single events */
    HP_DETAILS
};

/* Why something did not fit. */
enum hp_lack {
    HP_LACKS_NOTHING,
    HP_LACKS_ROOM,
    HP_LACKS_MEMORY,
    HP_LACKS_SPEED, /* of the file system */
};

enum hp_omission {
    HP_OMITS_CALLERS,
    HP_OMITS_NAMES,
    HP_OMITS_THREADS,
    HP_OMITS_OBJECTS,
    HP_OMITS_PEERS,
    HP_OMITS_COLLECTOR_ROWS,
    HP_OMITS_CORES,
    HP_OMITS_OPEN_CALLS,
    HP_OMISSIONS
};

/* For threads.c. */
struct hp_threads {
    bool has_processes;
    uint32_t late_processes;                /* begun in profile mode */
    uint32_t shared_process, shared_thread; /* the rows that pooled processes share, or 0 */
};

/* All zeros, with a writer and hp_sink_set_limit, is ready for use. */
struct hp_sink {
    struct hp_writer *writer;
    struct hp_paths *paths;
    struct hp_totals totals;
    struct hp_threads threads;
    struct hp_tick_clock clock;
    uint64_t recording_begin, recording_end; /* ticks between which events count */
    uint64_t profile_since;                  /* ticks, or 0 while tracing */
    uint64_t drained_ticks;                  /* the rings hold nothing older */
    uint64_t lost;                           /* events for which not even a total had room */
    uint32_t calling_threads;                /* that have made an MPI operation */
    uint32_t folding_threads;                /* with polls that are not in the writer yet */
    uint32_t last_object; /* that has a row; in profile mode, later ones count as none */
    bool starts_paused;
    bool kept_any; /* some event fell into the recorded time */
    HP_ARRAY(struct hp_clock_row) readings;

    uint64_t ceilings[HP_DETAILS]; /* sizes of the file */
    bool has_memory_limit;
    unsigned levels_without_memory; /* counted from the highest */
    enum hp_lack lack;              /* the first that cost any detail */
    uint32_t omissions;             /* a bit for each enum hp_omission */
};

static inline bool hp_sink_in_recorded_time(const struct hp_sink *sink, uint64_t ticks)
{
    return ticks >= sink->recording_begin && ticks < sink->recording_end;
}

/* The lowest limit under which a file of this size can still be kept up to date, and closed. */
uint64_t hp_sink_min_limit(uint64_t size);

/* `base` is the size of the file before anything was recorded. */
void hp_sink_set_limit(struct hp_sink *sink, uint64_t limit, uint64_t base);

/* The bytes that this level may still add. */
uint64_t hp_sink_room(const struct hp_sink *sink, enum hp_detail detail);

/* A "no" ends tracing, since events cannot refer to what has been left out. */
bool hp_sink_has_room(struct hp_sink *sink, enum hp_detail detail, uint64_t bytes);

/* Whether a further event may be written. If not, tracing ends for good. */
bool hp_sink_is_tracing(struct hp_sink *sink);

/* Whether this much memory can be taken without putting the file at risk. */
bool hp_sink_has_memory(const struct hp_sink *sink, size_t bytes);

/* Looks at how much address space is left. Only under a limit does it cost a system call. */
void hp_sink_check_memory(struct hp_sink *sink);

/* The offset of `text`, or HP_NONE if it is new and does not fit. */
uint32_t hp_sink_string(struct hp_sink *sink, enum hp_detail detail, const char *text);

/* The same at HP_DETAIL_COARSE, with the constant `other` in place of a name that does not fit. */
uint32_t hp_sink_name(struct hp_sink *sink, const char *text, const char *other);

void hp_sink_omit(struct hp_sink *sink, enum hp_omission omission);

#endif
