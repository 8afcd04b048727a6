#include "analysis/viewer/timeline/scene.h"

#include "merge/timeline/summary.h"
#include "runtime/format/tables/usage.h"

#include <stdlib.h>

static void place_thread(struct hp_scene *scene, const struct hp_rank_row *rank, uint32_t number)
{
    const struct hp_run *run = scene->run;
    struct hp_scene_thread *thread = &scene->threads[rank->threads.first + number];
    uint64_t begin = run->threads.items[rank->threads.first + number].begin, end = begin;
    if (thread->blocks.count) {
        const uint64_t *blocks = scene->block_order + thread->blocks.first;
        begin = HP_MIN(begin, run->blocks.items[blocks[0]].begin);
        end = run->blocks.items[blocks[thread->blocks.count - 1]].end;
    }
    for (size_t i = 0; i < rank->open_calls.count && !rank->profile_since; i++)
        if (run->open_calls.items[rank->open_calls.first + i].thread == number)
            end = HP_MAX(end, rank->state_ticks);
    thread->begin = HP_MAX(hp_run_time_of(run, rank, begin), 0);
    thread->end = HP_MAX(hp_run_time_of(run, rank, end), thread->begin);
}

static void list_threads(struct hp_scene *scene, uint32_t index)
{
    const struct hp_run *run = scene->run;
    const struct hp_rank_row *rank = &run->ranks.items[index];
    struct hp_block_order order;
    hp_block_order_init(&order, run, rank);
    for (size_t i = 0; i < rank->blocks.count; i++) {
        scene->block_order[rank->blocks.first + i] = order.numbers[i];
        scene->event_count += run->blocks.items[order.numbers[i]].event_count;
    }
    for (uint32_t i = 0; i < rank->threads.count; i++) {
        if (!hp_thread_counts(run, rank, i))
            continue;
        scene->threads[rank->threads.first + i] =
            (struct hp_scene_thread){.rank = index,
                                     .blocks = {rank->blocks.first + order.starts[i],
                                                order.starts[i + 1] - order.starts[i]}};
        place_thread(scene, rank, i);
    }
    scene->end = HP_MAX(scene->end, rank->end_ns);
    hp_block_order_deinit(&order);
}

static void name_threads(struct hp_scene *scene)
{
    const struct hp_side_list *list = &scene->run->side[HP_SIDE_THREAD_USE];
    const struct hp_thread_use_row *rows = list->items;
    for (size_t i = 0; i < list->count; i++) {
        uint32_t thread = hp_scene_thread_of(scene, rows[i].head.rank, rows[i].head.thread);
        if (thread != HP_NONE)
            scene->threads[thread].name = rows[i].name;
    }
}

struct hp_scene *hp_scene_open(const char *path, const char *scratch, unsigned threads,
                               struct hp_error *err)
{
    (void)threads;
    struct hp_scene *scene = hp_alloc(1, sizeof *scene);
    if (hp_shelf_init(&scene->shelf, scratch, err) < 0 ||
        !(scene->events = hp_trace_open(path, err))) {
        hp_scene_close(scene);
        return NULL;
    }
    struct hp_run *run = scene->run = scene->events->run;
    hp_block_reader_init(&scene->reader, run, scene->events->blocks);
    hp_trace_reader_init(&scene->trace_reader, scene->events);
    scene->block_order = hp_alloc(run->blocks.count, sizeof *scene->block_order);
    scene->threads = hp_alloc(run->threads.count, sizeof *scene->threads);
    for (size_t i = 0; i < run->threads.count; i++)
        scene->threads[i].rank = HP_NONE;
    for (uint32_t i = 0; i < run->ranks.count; i++)
        list_threads(scene, i);
    name_threads(scene);
    scene->outline_starts = hp_block_summary_starts(run);
    if (run->outlines.count != scene->outline_starts[run->blocks.count]) {
        hp_fail(err, "%s is damaged in its table outlines; merge the run again with hprof-merge",
                path);
        hp_scene_close(scene);
        return NULL;
    }
    return scene;
}

void hp_scene_close(struct hp_scene *scene)
{
    if (!scene)
        return;
    if (scene->reader.run) {
        hp_block_reader_deinit(&scene->reader);
        hp_trace_reader_deinit(&scene->trace_reader);
    }
    hp_shelf_deinit(&scene->shelf);
    hp_trace_close(scene->events);
    free(scene->threads);
    free(scene->block_order);
    free(scene->outline_starts);
    free(scene);
}

uint32_t hp_scene_thread_of(const struct hp_scene *scene, int32_t rank, uint32_t thread)
{
    uint32_t index = hp_run_find_rank(scene->run, rank);
    if (index == HP_NONE || thread >= scene->run->ranks.items[index].threads.count)
        return HP_NONE;
    return (uint32_t)(scene->run->ranks.items[index].threads.first + thread);
}
