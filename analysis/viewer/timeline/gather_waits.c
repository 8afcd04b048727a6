/* Waits and the critical path, on the threads where they lie. */
#include "analysis/mpi/wait_states.h"
#include "analysis/text/format.h"
#include "analysis/viewer/timeline/gather.h"
#include "merge/waits/waits.h"

struct walk {
    struct hp_scene *scene;
    uint32_t facts[HP_PATTERN_COUNT];
};

static void add(struct hp_scene *scene, enum hp_track_kind kind, int32_t rank, uint32_t number,
                struct hp_piece piece)
{
    uint32_t thread = hp_scene_thread_of(scene, rank, number);
    if (thread == HP_NONE || scene->threads[thread].rank == HP_NONE)
        return;
    struct hp_track_key key = hp_track_key_of(kind, scene->threads[thread].rank, thread);
    hp_shelf_add(&scene->shelf, hp_shelf_track(&scene->shelf, key), piece);
}

static void take_wait(void *context, const struct hp_long_wait_row *row)
{
    struct walk *walk = context;
    struct hp_piece piece = hp_piece_of(row->begin_ns, row->end_ns, HP_NONE);
    piece.to = hp_scene_thread_of(walk->scene, row->cause_rank, row->cause_thread);
    piece.facts = row->pattern < HP_PATTERN_COUNT ? walk->facts[row->pattern] : 0;
    add(walk->scene, HP_TRACK_WAITS, row->rank, row->thread, piece);
}

static void take_route(void *context, const struct hp_route_row *row)
{
    struct walk *walk = context;
    add(walk->scene, HP_TRACK_CRITICAL, row->rank, row->thread,
        hp_piece_of(row->begin_ns, row->end_ns, HP_NONE));
}

static void take_stored(struct walk *walk, uint64_t count)
{
    const struct hp_wait_results *results = &walk->scene->run->waiting;
    for (size_t i = 0; i < results->longest.count; i++)
        take_wait(walk, &results->longest.items[i]);
    for (size_t i = 0; i < results->route.count; i++)
        take_route(walk, &results->route.items[i]);
    if (count && !results->longest.count)
        hp_shelf_note(&walk->scene->shelf, "Waits are not shaded.");
    else if (results->longest.count < count)
        hp_shelf_note(&walk->scene->shelf,
                      hp_phrase_format("Only the longest %s of %s are shaded.",
                                       hp_phrase_number(results->longest.count).text,
                                       hp_phrase_count(count, "wait").text)
                          .text);
}

void hp_gather_waits(struct hp_scene *scene, enum hp_gathering how)
{
    struct walk walk = {.scene = scene};
    for (size_t i = 0; i < HP_PATTERN_COUNT; i++)
        walk.facts[i] = hp_shelf_text(
            &scene->shelf, hp_phrase_format("{\"pattern\":\"%s\"}", hp_pattern_name(i)).text);
    uint64_t count = 0;
    for (size_t i = 0; i < scene->run->waiting.waits.count; i++)
        count += scene->run->waiting.waits.items[i].count;
    bool is_stored = scene->run->waiting.longest.count >= count;
    if (how < HP_GATHER_ALL || is_stored) {
        take_stored(&walk, count);
        return;
    }
    struct hp_error err;
    struct hp_wait_visitor visitor = {take_wait, take_route, &walk};
    if (hp_waits_analyse_span(scene->run, scene->events->file, 0, INT64_MAX, &visitor, &err) < 0) {
        hp_wrap(&err, "Waits and the critical path may be missing");
        hp_shelf_note(&scene->shelf, err.text);
    }
}
