/* A merged run, open for drawing any part of its timeline.
 *
 * Its tracks are numbered: first the run's threads, and then those of the shelf. */
#ifndef HP_ANALYSIS_VIEWER_TIMELINE_SCENE_H
#define HP_ANALYSIS_VIEWER_TIMELINE_SCENE_H

#include "analysis/viewer/timeline/shelf.h"
#include "merge/trace/block.h"
#include "merge/trace/cursor.h"

struct hp_scene_thread {
    uint32_t rank;              /* a row of the run's ranks; HP_NONE if it is not shown */
    uint32_t name;              /* a string: what the kernel calls it, or 0 */
    struct hp_row_range blocks; /* of `block_order` */
    int64_t begin, end;         /* of what was traced */
};

struct hp_scene {
    struct hp_trace *events;
    struct hp_run *run; /* that of `events` */
    struct hp_block_reader reader;
    struct hp_trace_reader trace_reader;
    struct hp_scene_thread *threads; /* one for each of the run's */
    uint64_t *block_order;           /* by thread and then time */
    uint64_t *outline_starts;        /* by block */
    uint64_t event_count;
    int64_t end;
    struct hp_shelf shelf;
};

/* The shelf begins empty, in a temporary file in `scratch`, which must outlive the scene. NULL on
 * failure. */
struct hp_scene *hp_scene_open(const char *path, const char *scratch, unsigned threads,
                               struct hp_error *err);
void hp_scene_close(struct hp_scene *scene);

static inline size_t hp_scene_track_count(const struct hp_scene *scene)
{
    return scene->run->threads.count + scene->shelf.tracks.count;
}

/* The shelf's track of that number; NULL if it is a thread. */
static inline const struct hp_track *hp_scene_shelved(const struct hp_scene *scene, uint32_t track)
{
    size_t threads = scene->run->threads.count;
    return track < threads ? NULL : &scene->shelf.tracks.items[track - threads];
}

/* The row among the run's threads of a rank's thread, or HP_NONE. Accepts any numbers. */
uint32_t hp_scene_thread_of(const struct hp_scene *scene, int32_t rank, uint32_t thread);

#endif
