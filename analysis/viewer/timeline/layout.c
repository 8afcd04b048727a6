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

static void write_thread(const struct hp_timeline *timeline, uint32_t track, struct hp_json *json)
{
    const struct hp_timeline_thread *thread = &timeline->threads[track];
    const struct hp_rank_row *rank = &timeline->run->ranks.items[thread->rank];
    hp_json_text(json, "kind", "thread");
    hp_json_integer(json, "rank", rank->rank);
    hp_json_integer(json, "number", (int64_t)(track - rank->threads.first));
    hp_json_integer(json, "tid", timeline->run->threads.items[track].tid);
    const char *name = hp_thread_name(&timeline->run->activity, timeline->run->strings.bytes.items,
                                      rank->rank, (uint32_t)(track - rank->threads.first));
    if (name || thread->name)
        hp_json_text(json, "name", name ? name : hp_run_text(timeline->run, thread->name));
    hp_json_integer(json, "begin", thread->begin);
    hp_json_integer(json, "end", thread->end);
    if (track - rank->threads.first == rank->main_thread)
        hp_json_boolean(json, "main", true);
}

static void write_indexed_track(const struct hp_timeline *timeline, const struct hp_track *track,
                                struct hp_json *json)
{
    const struct hp_track_key *key = &track->key;
    hp_json_text(json, "kind", kind_names[key->kind]);
    hp_json_integer(json, "rank", timeline->run->ranks.items[key->rank].rank);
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
        hp_json_text(json, "name", hp_string_table_text(&timeline->index.strings, key->name));
    if (key->unit != HP_NONE)
        hp_json_text(json, "unit", hp_string_table_text(&timeline->index.strings, key->unit));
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
        if (rank->ending != HP_ENDING_EXIT)
            hp_json_text(json, "ended", hp_ending_text(rank).text);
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

void hp_layout_write(const struct hp_timeline *timeline, const uint32_t *tracks, size_t count,
                     struct hp_json *json)
{
    const struct hp_run *run = timeline->run;
    bool *shown = hp_alloc(run->ranks.count, sizeof *shown);
    int64_t end = timeline->end;
    hp_json_array(json, "tracks");
    for (size_t i = 0; i < count; i++) {
        const struct hp_track *indexed = hp_timeline_indexed_track(timeline, tracks[i]);
        hp_json_object(json, NULL);
        hp_json_index(json, "id", tracks[i]);
        if (indexed)
            write_indexed_track(timeline, indexed, json);
        else
            write_thread(timeline, tracks[i], json);
        hp_json_end_object(json);
        shown[hp_timeline_rank_of(timeline, tracks[i])] = true;
        end = HP_MAX(end, indexed ? indexed->end : 0);
    }
    hp_json_end_array(json);
    write_ranks(run, shown, json);
    write_gpus(run, json);
    hp_json_integer(json, "end", end);
    hp_json_integer(json, "events", (int64_t)timeline->event_count);
    hp_json_integer(json, "rankCount", (int64_t)run->ranks.count);
    hp_json_text(json, "program", hp_run_text(run, run->summary.items->program));
    hp_json_text(json, "label", hp_run_text(run, run->summary.items->label));
    hp_json_array(json, "notes");
    for (size_t i = 0; i < timeline->index.notes.count; i++)
        hp_json_text(
            json, NULL,
            hp_string_table_text(&timeline->index.strings, timeline->index.notes.items[i]));
    hp_json_end_array(json);
    free(shown);
}
