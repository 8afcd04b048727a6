/* One thread's events on their way to the file: reduced to their operations while recording is
 * paused, folded if they are failed polls, and summed in profile mode. A "pooled" thread has no row
 * of its own in the file: its totals are added to those of other such threads. */
#ifndef HP_RECORDER_THREAD_WRITER_H
#define HP_RECORDER_THREAD_WRITER_H

#include "runtime/protocol/ring.h"
#include "runtime/recorder/sink.h"

enum {
    HP_FOLDED_SITES = 8, /* polls from this many call paths in turn still fold */
    HP_GAP_CLASSES = 3,  /* brief, short and longer; see HP_BRIEF_GAP_NS */
};

struct hp_thread_writer {
    struct hp_sink *sink;
    struct hp_stream *stream; /* opened by the first event */
    uint32_t thread;          /* its row, or once it is pooled an HP_THREADS_ number */
    uint32_t process;
    uint32_t call_path; /* 1 + the path of the latest call that was summed; or 0 */
    struct hp_total_keys totals;
    uint64_t end;          /* of the latest event, in ticks */
    uint64_t paused_ticks; /* given to the latest paused operation */
    bool paused;           /* the latest event was made while recording was off */
    bool call_paused;      /* the latest call was, and so are its further operations */
    bool is_main, has_operations, last_call_was_poll;

    uint64_t brief_gap_ticks, short_gap_ticks;
    uint64_t fold_begin;
    size_t fold_count;
    struct hp_folded_polls {
        struct hp_signature signature;
        uint64_t gap_ticks, length; /* summed: before the polls, and in them */
        unsigned gap_class;
    } folds[HP_FOLDED_SITES * HP_GAP_CLASSES];
};

/* `row` is the thread's, or HP_NONE for one that is pooled from the start. */
void hp_thread_writer_begin(struct hp_thread_writer *thread_writer, struct hp_sink *sink,
                            const struct hp_thread_row *thread, uint32_t row, bool is_main);

/* The event's path is a row of the file. */
void hp_thread_writer_add(struct hp_thread_writer *thread_writer, struct hp_event_body *event);

/* A shortcut for calls that repeat an earlier signature, as nearly all calls of a loop do. After an
 * event is added, the first function returns the id by which to repeat it, or 0. The second says
 * whether repeats may now go straight to the stream's appender, up to the end of the recorded time.
 * The caller must then keep `end` up to date. */
static inline uint64_t hp_thread_writer_repeat_id(const struct hp_thread_writer *thread_writer,
                                                  const struct hp_signature *added)
{
    bool is_repeatable = added->kind == HP_EVENT_CALL && !thread_writer->last_call_was_poll &&
                         !thread_writer->paused && !thread_writer->sink->profile_since;
    return is_repeatable ? hp_stream_repeat_id(thread_writer->stream) : 0;
}

static inline bool hp_thread_writer_takes_repeats(const struct hp_thread_writer *thread_writer)
{
    return thread_writer->stream && !thread_writer->last_call_was_poll && !thread_writer->paused &&
           !thread_writer->call_paused && !thread_writer->sink->profile_since;
}

/* Writes out the polls that are being folded. */
void hp_thread_writer_flush_polls(struct hp_thread_writer *thread_writer);

/* Ends a thread that could not say so itself. It was sampled, so it has not run for long since its
 * latest event; without sampling, that time belongs to nothing. */
void hp_thread_writer_end_unreported(struct hp_thread_writer *thread_writer, uint64_t ticks,
                                     bool sampled);

/* Leaves the totals so far under the thread's own row, where closing would pool them. */
void hp_thread_writer_keep_totals(struct hp_thread_writer *thread_writer);

void hp_thread_writer_close(struct hp_thread_writer *thread_writer);

#endif
