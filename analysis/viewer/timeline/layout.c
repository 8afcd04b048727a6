/* The rows of the timeline, without their contents. */
#include "analysis/viewer/timeline/tile.h"

#include "analysis/system/endings.h"

#include <stdlib.h>

static const char *const kind_names[HP_TRACK_KINDS] = {
    [HP_TRACK_REGIONS] = "regions",
    [HP_TRACK_STREAM] = "stream",
    [HP_TRACK_LEVEL] = "level",
    [HP_TRACK_RATE] = "rate",
};

bool hp_layout_shows(const struct hp_scene *scene, uint32_t track)
{
    const struct hp_track *shelved = hp_scene_shelved(scene, track);
    if (shelved)
        return kind_names[shelved->key.kind] && shelved->pieces;
    return scene->threads[track].rank != HP_NONE;
}

static void write_thread(const struct hp_scene *scene, uint32_t track, struct hp_json *json)
{
    const struct hp_scene_thread *thread = &scene->threads[track];
    const struct hp_rank_row *rank = &scene->run->ranks.items[thread->rank];
    hp_json_text(json, "kind", "thread");
    hp_json_integer(json, "rank", rank->rank);
    hp_json_integer(json, "number", (int64_t)(track - rank->threads.first));
    hp_json_integer(json, "tid", scene->run->threads.items[track].tid);
    const char *name = hp_thread_name(&scene->run->activity, scene->run->strings.items, rank->rank,
                                      (uint32_t)(track - rank->threads.first));
    if (name || thread->name)
        hp_json_text(json, "name", name ? name : hp_run_text(scene->run, thread->name));
    hp_json_integer(json, "begin", thread->begin);
    hp_json_integer(json, "end", thread->end);
    if (track - rank->threads.first == rank->main_thread)
        hp_json_boolean(json, "main", true);
}

static void write_shelved(const struct hp_scene *scene, const struct hp_track *track,
                          struct hp_json *json)
{
    const struct hp_track_key *key = &track->key;
    hp_json_text(json, "kind", kind_names[key->kind]);
    hp_json_integer(json, "rank", scene->run->ranks.items[key->rank].rank);
    hp_json_integer(json, "begin", track->begin);
    hp_json_integer(json, "end", track->end);
    hp_json_integer(json, "depth", key->depth);
    if (key->thread != HP_NONE)
        hp_json_index(json, "thread", key->thread);
    if (key->gpu != HP_NONE)
        hp_json_index(json, "gpu", key->gpu);
    if (key->number != HP_NONE)
        hp_json_index(json, "number", key->number);
    if (key->name != HP_NONE)
        hp_json_text(json, "name", scene->shelf.texts.items + key->name);
    if (key->unit != HP_NONE)
        hp_json_text(json, "unit", scene->shelf.texts.items + key->unit);
    if (hp_track_has_values(key->kind))
        hp_json_real(json, "peak", track->peak);
}

static void write_ranks(const struct hp_run *run, const bool *shown, struct hp_json *json)
{
    hp_json_array(json, "ranks");
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        if (!shown[i])
            continue;
        hp_json_object(json, NULL);
        hp_json_integer(json, "rank", rank->rank);
        hp_json_text(json, "host", hp_run_text(run, run->hosts.items[rank->host].name));
        hp_json_integer(json, "end", rank->end_ns);
        if (rank->ending != HP_ENDING_EXIT) {
            struct hp_rank ended = {.ending = rank->ending, .code = rank->code};
            hp_json_text(json, "ended", hp_ending_describe(&ended).text);
        }
        if (rank->profile_since)
            hp_json_integer(json, "totalsSince", hp_run_time_of(run, rank, rank->profile_since));
        hp_json_end_object(json);
    }
    hp_json_end_array(json);
}

static void write_gpus(const struct hp_run *run, struct hp_json *json)
{
    const struct hp_activity *activity = &run->activity;
    hp_json_array(json, "gpus");
    for (size_t i = 0; i < activity->gpus.count; i++)
        hp_json_text(
            json, NULL,
            hp_run_text(run, activity->devices.items[activity->gpus.items[i].device].name));
    hp_json_end_array(json);
}

void hp_layout_write(const struct hp_scene *scene, const uint32_t *tracks, size_t count,
                     struct hp_json *json)
{
    const struct hp_run *run = scene->run;
    bool *shown = hp_alloc(run->ranks.count, sizeof *shown);
    int64_t end = scene->end;
    hp_json_array(json, "tracks");
    for (size_t i = 0; i < count; i++) {
        const struct hp_track *shelved = hp_scene_shelved(scene, tracks[i]);
        hp_json_object(json, NULL);
        hp_json_index(json, "id", tracks[i]);
        if (shelved)
            write_shelved(scene, shelved, json);
        else
            write_thread(scene, tracks[i], json);
        hp_json_end_object(json);
        shown[shelved ? shelved->key.rank : scene->threads[tracks[i]].rank] = true;
        end = HP_MAX(end, shelved ? shelved->end : 0);
    }
    hp_json_end_array(json);
    write_ranks(run, shown, json);
    write_gpus(run, json);
    hp_json_integer(json, "end", end);
    hp_json_integer(json, "events", (int64_t)scene->event_count);
    hp_json_integer(json, "rankCount", (int64_t)run->ranks.count);
    hp_json_text(json, "program", hp_run_text(run, run->summary.items->program));
    hp_json_text(json, "label", hp_run_text(run, run->summary.items->label));
    hp_json_array(json, "notes");
    for (size_t i = 0; i < scene->shelf.notes.count; i++)
        hp_json_text(json, NULL, scene->shelf.texts.items + scene->shelf.notes.items[i]);
    hp_json_end_array(json);
    free(shown);
}
