/* A merged run, open for drawing any part of its timeline.
 *
 * Its tracks are numbered: first the run's threads, and then those of the track index. */
#ifndef HP_ANALYSIS_VIEWER_TIMELINE_TIMELINE_H
#define HP_ANALYSIS_VIEWER_TIMELINE_TIMELINE_H

#include "analysis/viewer/timeline/track_index.h"
#include "merge/trace/trace.h"

struct hp_timeline_thread {
    uint32_t rank; /* a row of the run's ranks; HP_NONE if the thread is not shown */
    uint32_t name; /* a string of the run: what the kernel calls it, or 0 */
    struct hp_thread_trace trace;
    uint64_t event_count;
    int64_t begin, end; /* of what was traced */
};

struct hp_timeline {
    struct hp_trace *trace;
    struct hp_run *run; /* that of `trace` */
    struct hp_trace_reader reader;
    struct hp_rank_trace *ranks;        /* one for each of the run's */
    struct hp_timeline_thread *threads; /* likewise */
    uint64_t *summary_starts;           /* by block: its first bin among the run's summaries */
    uint64_t event_count;
    int64_t end;
    struct hp_track_index index;
};

/* The track index begins empty, in a temporary file in the folder `scratch`, which must outlive the
 * timeline. NULL on failure. */
struct hp_timeline *hp_timeline_open(const char *path, const char *scratch, struct hp_error *err);
void hp_timeline_close(struct hp_timeline *timeline);

/* Fills and finishes the track index. It reads all events of the ranks that have regions, and all
 * GPU events, so it may be slow. */
int hp_timeline_index_tracks(struct hp_timeline *timeline, struct hp_error *err);

static inline size_t hp_timeline_track_count(const struct hp_timeline *timeline)
{
    return timeline->run->threads.count + timeline->index.tracks.count;
}

/* The index's track of that number; NULL if it is a thread. */
static inline const struct hp_track *hp_timeline_indexed_track(const struct hp_timeline *timeline,
                                                               uint32_t track)
{
    size_t threads = timeline->run->threads.count;
    return track < threads ? NULL : &timeline->index.tracks.items[track - threads];
}

/* The row of the run's ranks that a track belongs to; HP_NONE if the track is not shown. */
static inline uint32_t hp_timeline_rank_of(const struct hp_timeline *timeline, uint32_t track)
{
    const struct hp_track *indexed = hp_timeline_indexed_track(timeline, track);
    return indexed ? indexed->key.rank : timeline->threads[track].rank;
}

static inline bool hp_timeline_shows(const struct hp_timeline *timeline, uint32_t track)
{
    return hp_timeline_rank_of(timeline, track) != HP_NONE;
}

#endif
