/* Fills the track index. To add a source of tracks, write its function and list it at the end. */
#include "analysis/counters/counters.h"
#include "analysis/gpu/work.h"
#include "analysis/text/format.h"
#include "analysis/viewer/timeline/timeline.h"
#include "merge/trace/regions.h"
#include "runtime/format/tables/gpu.h"
#include "runtime/format/tables/usage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Regions and marks, on the threads that began them --------------------------------------- */

struct region_source {
    struct hp_timeline *timeline;
    uint32_t rank;
};

static uint32_t depth_of(const struct hp_run *run, uint32_t node)
{
    uint32_t depth = 0;
    while ((node = run->nodes.items[node].parent) != HP_NONE)
        depth++;
    return depth;
}

static void add_region(void *context, const struct hp_region *region)
{
    const struct region_source *source = context;
    const struct hp_run *run = source->timeline->run;
    struct hp_track_index *index = &source->timeline->index;
    uint32_t thread = (uint32_t)(run->ranks.items[source->rank].threads.first + region->thread);
    struct hp_track_key key = hp_track_key_of(HP_TRACK_REGIONS, source->rank, thread);
    key.depth = depth_of(run, region->node);
    struct hp_track_item item = hp_track_item_of(region->begin_ns, region->end_ns, region->node);
    item.attributes = region->shape;
    if (region->bytes)
        item.value = (double)region->bytes;
    hp_track_index_stack(index, key, item);
}

static void add_region_tracks(struct hp_timeline *timeline)
{
    for (uint32_t i = 0; i < timeline->run->ranks.count; i++) {
        const struct hp_rank_row *rank = &timeline->run->ranks.items[i];
        if (!hp_rank_has_frames(timeline->run, rank, HP_FRAME_REGION))
            continue;
        hp_regions_visit(&timeline->ranks[i], HP_WHOLE_RUN, add_region,
                         &(struct region_source){.timeline = timeline, .rank = i});
        hp_track_index_flush(&timeline->index);
    }
}

/* ---- Kernels and copies by stream, and the memory that each rank holds on each GPU ----------- */

/* The memory of one kind that a rank has held on a GPU since the last change. */
struct memory_level {
    uint32_t track;
    int64_t since;
    uint64_t bytes;
};

struct gpu_source {
    struct hp_timeline *timeline;
    uint32_t rank;
    struct hp_map attributes; /* from their hash to 1 + their place in the index */
    HP_ARRAY(struct memory_level) levels;
    struct hp_map allocations; /* from an allocation's address to its bytes */
};

/* The place in `gpu_attributes` of work that differs from `event` only in its times and bytes. */
static uint32_t attributes_of(struct gpu_source *source, const struct hp_gpu_event *event)
{
    struct hp_track_index *index = &source->timeline->index;
    struct hp_gpu_row shared = event->row;
    shared.begin = shared.end = shared.launched = shared.bytes = shared.address = 0;
    uint64_t *known = hp_map_at(&source->attributes, hp_hash_bytes(&shared, sizeof shared));
    if (!*known) {
        *HP_PUSH(index->gpu_attributes) = *event;
        *known = index->gpu_attributes.count;
    }
    return (uint32_t)(*known - 1);
}

static struct hp_track_key gpu_key_of(const struct gpu_source *source, enum hp_track_kind kind,
                                      const struct hp_gpu_event *event)
{
    struct hp_track_key key = hp_track_key_of(kind, source->rank, HP_NONE);
    if (event->device != HP_NONE)
        key.gpu = source->timeline->run->activity.devices.items[event->device].gpu;
    return key;
}

static void add_gpu_work(struct gpu_source *source, const struct hp_gpu_event *event)
{
    struct hp_track_key key = gpu_key_of(source, HP_TRACK_STREAM, event);
    key.number = event->row.stream;
    struct hp_track_item item = hp_track_item_of(event->begin_ns, event->end_ns, event->node);
    item.launched = event->launched_ns;
    item.attributes = attributes_of(source, event);
    if (event->row.kind != HP_GPU_KERNEL)
        item.value = (double)event->row.bytes;
    hp_track_index_stack(&source->timeline->index, key, item);
}

static void end_level(struct gpu_source *source, struct memory_level *level, int64_t until)
{
    struct hp_track_item item = hp_track_item_of(level->since, until, HP_NONE);
    item.value = (double)level->bytes;
    hp_track_index_add(&source->timeline->index, level->track, item);
    level->since = item.end;
}

static struct memory_level *level_of(struct gpu_source *source, const struct hp_gpu_event *event)
{
    struct hp_track_index *index = &source->timeline->index;
    struct hp_track_key key = gpu_key_of(source, HP_TRACK_LEVEL, event);
    key.name = hp_string_table_add(
        &index->strings, hp_format_short("%s memory", hp_gpu_memory_name(event->row.flags)).text);
    key.unit = hp_string_table_add(&index->strings, "bytes");
    uint32_t track = hp_track_index_track(index, key);
    for (size_t i = 0; i < source->levels.count; i++)
        if (source->levels.items[i].track == track)
            return &source->levels.items[i];
    struct memory_level *level = HP_PUSH(source->levels);
    *level = (struct memory_level){.track = track, .since = event->begin_ns};
    return level;
}

/* A free counts only if its allocation was recorded. */
static void add_allocation_or_free(struct gpu_source *source, const struct hp_gpu_event *event)
{
    uint64_t address = hp_hash_mix(event->row.address, event->row.device);
    const uint64_t *held = hp_map_find(&source->allocations, address);
    if (event->row.kind == HP_GPU_FREE && !held)
        return;
    struct memory_level *level = level_of(source, event);
    end_level(source, level, event->begin_ns);
    level->bytes -= held ? HP_MIN(*held, level->bytes) : 0;
    hp_map_remove(&source->allocations, address);
    if (event->row.kind == HP_GPU_ALLOCATE) {
        level->bytes += event->row.bytes;
        *hp_map_at(&source->allocations, address) = event->row.bytes;
    }
}

/* Returns how many events cannot be placed in time. */
static uint64_t add_gpu_tracks_of_rank(struct hp_timeline *timeline, uint32_t rank_row)
{
    const struct hp_rank_row *rank = &timeline->run->ranks.items[rank_row];
    struct gpu_source source = {.timeline = timeline, .rank = rank_row};
    struct hp_gpu_cursor cursor;
    hp_gpu_cursor_init(&cursor, &timeline->reader, HP_WHOLE_RUN);
    hp_gpu_cursor_add_rank(&cursor, rank);
    for (const struct hp_gpu_event *event; (event = hp_gpu_next(&cursor));) {
        if (!event->is_timed)
            continue;
        if (hp_gpu_kind_is_busy(event->row.kind))
            add_gpu_work(&source, event);
        else if (event->row.kind == HP_GPU_ALLOCATE || event->row.kind == HP_GPU_FREE)
            add_allocation_or_free(&source, event);
    }
    for (size_t i = 0; i < source.levels.count; i++)
        end_level(&source, &source.levels.items[i], rank->end_ns);
    uint64_t untimed = cursor.untimed;
    hp_gpu_cursor_deinit(&cursor);
    hp_map_deinit(&source.attributes);
    hp_map_deinit(&source.allocations);
    free(source.levels.items);
    hp_track_index_flush(&timeline->index);
    return untimed;
}

static void add_gpu_tracks(struct hp_timeline *timeline)
{
    uint64_t untimed = 0;
    for (uint32_t i = 0; i < timeline->run->ranks.count; i++)
        if (hp_gpu_chunks_of(timeline->run, &timeline->run->ranks.items[i]).count)
            untimed += add_gpu_tracks_of_rank(timeline, i);
    if (untimed)
        hp_track_index_note(&timeline->index,
                            hp_format_short("Not drawn, being lost or without times: %s.",
                                            hp_format_count(untimed, "GPU event").text)
                                .text);
}

/* ---- Values over time: memory, counters, and what each GPU's units did ----------------------- */

/* What a track of values measures. */
struct measure {
    enum hp_track_kind kind;
    const char *name;
    const char *unit; /* as `measure` in page/format.js knows them */
    uint32_t gpu;     /* or HP_NONE */
};

static void add_value(struct hp_timeline *timeline, struct measure measure, int32_t rank,
                      int64_t begin, int64_t end, double value)
{
    uint32_t rank_row = hp_run_find_rank(timeline->run, rank);
    if (rank_row == HP_NONE || end <= begin || !isfinite(value))
        return;
    struct hp_track_key key = hp_track_key_of(measure.kind, rank_row, HP_NONE);
    key.name = hp_string_table_add(&timeline->index.strings, measure.name);
    key.unit = hp_string_table_add(&timeline->index.strings, measure.unit);
    key.gpu = measure.gpu;
    struct hp_track_item item = hp_track_item_of(begin, end, HP_NONE);
    item.value = value;
    hp_track_index_add(&timeline->index, hp_track_index_track(&timeline->index, key), item);
}

static void add_memory_tracks(struct hp_timeline *timeline)
{
    const struct measure memory = {
        .kind = HP_TRACK_LEVEL, .name = "resident memory", .unit = "bytes", .gpu = HP_NONE};
    const struct hp_rows *list = &timeline->run->collector_rows[HP_THREAD_USE_TABLE];
    const struct hp_thread_use_row *rows = list->items;
    for (size_t i = 0; i < list->count; i++)
        if (rows[i].resident_bytes)
            add_value(timeline, memory, rows[i].head.rank, rows[i].head.begin, rows[i].head.end,
                      (double)rows[i].resident_bytes);
}

/* A key for each rank and counter whose counts are scaled up from part of the time. */
static struct hp_map find_multiplexed(const struct hp_counter_tables *tables)
{
    struct hp_map found = {0};
    for (size_t i = 0; i < tables->counter_states.count; i++) {
        const struct hp_counter_state_row *state = &tables->counter_states.items[i];
        struct hp_counter_sum sum = {.coverage = 1};
        if (state->enabled_ns)
            sum.coverage = (double)state->running_ns / (double)state->enabled_ns;
        if (hp_counter_is_multiplexed(&sum))
            *hp_map_at(&found, hp_key_of((uint32_t)state->rank, state->counter)) = true;
    }
    return found;
}

static void add_counter_tracks(struct hp_timeline *timeline)
{
    const struct hp_counter_tables *tables = &timeline->run->counter_tables;
    struct hp_map multiplexed = find_multiplexed(tables);
    for (size_t i = 0; i < tables->counter_bins.count; i++) {
        const struct hp_counter_bin_row *bin = &tables->counter_bins.items[i];
        const char *name = hp_run_text(timeline->run, tables->counters.items[bin->counter].name);
        bool is_scaled = hp_map_find(&multiplexed, hp_key_of((uint32_t)bin->rank, bin->counter));
        struct measure rate = {.kind = HP_TRACK_RATE,
                               .name = name,
                               .unit = is_scaled ? "/s, multiplexed" : "/s",
                               .gpu = HP_NONE};
        double per_ns = (double)bin->count / ((double)bin->end_ns - (double)bin->begin_ns);
        bool counts_time = strcmp(name, "task-clock") == 0;
        if (counts_time)
            rate.unit = "cores";
        add_value(timeline, rate, bin->rank, bin->begin_ns, bin->end_ns,
                  counts_time ? per_ns : 1e9 * per_ns);
    }
    hp_map_deinit(&multiplexed);
}

static void add_gpu_metric_tracks(struct hp_timeline *timeline)
{
    const struct hp_activity *activity = &timeline->run->activity;
    const struct hp_rows *list = &timeline->run->collector_rows[HP_GPU_ACTIVITY_TABLE];
    const struct hp_gpu_activity_row *rows = list->items;
    struct hp_map gpus = {0};
    for (size_t i = 0; list->count && i < activity->devices.count; i++) {
        const struct hp_run_device_row *device = &activity->devices.items[i];
        *hp_map_at(&gpus, hp_key_of((uint32_t)device->rank, device->number)) = device->gpu;
    }
    for (size_t i = 0; i < list->count; i++) {
        const struct hp_row_head *head = &rows[i].head;
        const uint64_t *gpu = hp_map_find(&gpus, hp_key_of((uint32_t)head->rank, rows[i].device));
        for (size_t track = 0; track < HP_GPU_TRACKS; track++) {
            const char *label = hp_gpu_tracks[track].label;
            /* A device on which the rank had no work has no number in the run. */
            struct hp_short_text name =
                gpu ? hp_format_short("%s", label)
                    : hp_format_short("device %u %s", rows[i].device, label);
            struct measure rate = {.kind = HP_TRACK_RATE,
                                   .name = name.text,
                                   .unit = hp_gpu_tracks[track].unit,
                                   .gpu = gpu ? (uint32_t)*gpu : HP_NONE};
            add_value(timeline, rate, head->rank, head->begin, head->end,
                      hp_gpu_track_value(&rows[i], track));
        }
    }
    hp_map_deinit(&gpus);
}

int hp_timeline_index_tracks(struct hp_timeline *timeline, struct hp_error *err)
{
    static void (*const sources[])(struct hp_timeline * timeline) = {
        add_region_tracks,  add_gpu_tracks,        add_memory_tracks,
        add_counter_tracks, add_gpu_metric_tracks,
    };
    for (size_t i = 0; i < HP_COUNT_OF(sources); i++) {
        sources[i](timeline);
        hp_track_index_flush(&timeline->index);
    }
    return hp_track_index_finish(&timeline->index, err);
}
