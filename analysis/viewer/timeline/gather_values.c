/* Values over time: memory, counters, and what each GPU's units did. */
#include "analysis/counters/counters.h"
#include "analysis/text/format.h"
#include "analysis/viewer/timeline/gather.h"
#include "runtime/format/tables/gpu.h"
#include "runtime/format/tables/usage.h"

#include <math.h>
#include <string.h>

struct measure {
    enum hp_track_kind kind;
    const char *name;
    const char *unit; /* as `measure` in page/format.js knows them */
    uint32_t gpu;     /* or HP_NONE */
};

static void add(struct hp_scene *scene, struct measure measure, int32_t rank, int64_t begin,
                int64_t end, double value)
{
    uint32_t index = hp_run_find_rank(scene->run, rank);
    if (index == HP_NONE || end <= begin || !isfinite(value))
        return;
    struct hp_track_key key = hp_track_key_of(measure.kind, index, HP_NONE);
    key.name = hp_shelf_text(&scene->shelf, measure.name);
    key.unit = hp_shelf_text(&scene->shelf, measure.unit);
    key.gpu = measure.gpu;
    struct hp_piece piece = hp_piece_of(begin, end, HP_NONE);
    piece.value = value;
    hp_shelf_add(&scene->shelf, hp_shelf_track(&scene->shelf, key), piece);
}

static void gather_memory(struct hp_scene *scene)
{
    const struct measure memory = {HP_TRACK_LEVEL, "resident memory", "bytes", HP_NONE};
    const struct hp_side_list *list = &scene->run->side[HP_SIDE_THREAD_USE];
    const struct hp_thread_use_row *rows = list->items;
    for (size_t i = 0; i < list->count; i++)
        if (rows[i].resident_bytes)
            add(scene, memory, rows[i].head.rank, rows[i].head.begin, rows[i].head.end,
                (double)rows[i].resident_bytes);
}

/* A key for each rank and counter whose counts are scaled up from part of the time. */
static struct hp_map find_multiplexed(const struct hp_counting *counting)
{
    struct hp_map found = {0};
    for (size_t i = 0; i < counting->counter_states.count; i++) {
        const struct hp_counter_state_row *state = &counting->counter_states.items[i];
        struct hp_counter_sum sum = {.coverage = 1};
        if (state->enabled_ns)
            sum.coverage = (double)state->running_ns / (double)state->enabled_ns;
        if (hp_counter_is_multiplexed(&sum))
            *hp_map_at(&found, hp_key_of((uint32_t)state->rank, state->counter)) = true;
    }
    return found;
}

static void gather_counters(struct hp_scene *scene)
{
    const struct hp_counting *counting = &scene->run->counting;
    struct hp_map multiplexed = find_multiplexed(counting);
    for (size_t i = 0; i < counting->counter_bins.count; i++) {
        const struct hp_counter_bin_row *bin = &counting->counter_bins.items[i];
        const char *name = hp_run_text(scene->run, counting->counters.items[bin->counter].name);
        bool is_scaled = hp_map_find(&multiplexed, hp_key_of((uint32_t)bin->rank, bin->counter));
        struct measure rate = {HP_TRACK_RATE, name, is_scaled ? "/s, multiplexed" : "/s", HP_NONE};
        double per_ns = (double)bin->count / ((double)bin->end_ns - (double)bin->begin_ns);
        bool counts_time = strcmp(name, "task-clock") == 0;
        if (counts_time)
            rate.unit = "cores";
        add(scene, rate, bin->rank, bin->begin_ns, bin->end_ns,
            counts_time ? per_ns : 1e9 * per_ns);
    }
    hp_map_deinit(&multiplexed);
}

static void gather_gpu_activity(struct hp_scene *scene)
{
    const struct hp_activity *activity = &scene->run->activity;
    const struct hp_side_list *list = &scene->run->side[HP_SIDE_GPU_ACTIVITY];
    const struct hp_gpu_activity_row *rows = list->items;
    struct hp_map gpus = {0};
    for (size_t i = 0; list->count && i < activity->devices.count; i++) {
        const struct hp_run_device_row *device = &activity->devices.items[i];
        *hp_map_at(&gpus, hp_key_of((uint32_t)device->rank, device->number)) = device->gpu;
    }
    for (size_t i = 0; i < list->count; i++) {
        const struct hp_side_head *head = &rows[i].head;
        const uint64_t *gpu = hp_map_find(&gpus, hp_key_of((uint32_t)head->rank, rows[i].device));
        for (size_t track = 0; track < HP_GPU_TRACKS; track++) {
            const char *label = hp_gpu_tracks[track].label;
            /* A device on which the rank had no work has no number in the run. */
            struct hp_phrase name = gpu ? hp_phrase_format("%s", label)
                                        : hp_phrase_format("device %u %s", rows[i].device, label);
            struct measure rate = {HP_TRACK_RATE, name.text, hp_gpu_tracks[track].unit,
                                   gpu ? (uint32_t)*gpu : HP_NONE};
            add(scene, rate, head->rank, head->begin, head->end,
                hp_gpu_track_value(&rows[i], track));
        }
    }
    hp_map_deinit(&gpus);
}

void hp_gather_values(struct hp_scene *scene, enum hp_gathering how)
{
    (void)how;
    gather_memory(scene);
    gather_counters(scene);
    gather_gpu_activity(scene);
}
