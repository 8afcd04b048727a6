#include "analysis/export/value_tracks.h"

#include "analysis/counters/counters.h"
#include "analysis/export/names.h"
#include "analysis/system/usage.h"
#include "runtime/format/tables/gpu.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* Rows that follow each other may miss by this much, as when their ends came from a GPU. */
    MIN_GAP_NS = 1000 * 1000
};

struct entry {
    struct hp_track_point point; /* its name lacks the core or GPU */
    uint64_t track;              /* tells the tracks of one kind of owner apart */
};

/* The tables that points come from are bounded, so a rank's are sorted in memory. */
struct points {
    const struct hp_export *export;
    struct entry *items;
    size_t count, capacity;
};

static void add(struct points *points, uint64_t track, struct hp_track_point point)
{
    if (!isfinite(point.value) ||
        !hp_interval_overlaps(points->export->interval, point.ns, point.end_ns))
        return;
    point.ns = hp_export_cut(points->export, point.ns);
    point.end_ns = hp_export_cut(points->export, HP_MAX(point.end_ns, point.ns));
    *HP_PUSH(*points) = (struct entry){.point = point, .track = track};
}

/* Each reading holds until the next. */
static void add_memory(struct points *points, const struct hp_rank_row *rank)
{
    const struct hp_run *run = points->export->run;
    const struct hp_thread_use_row *rows = run->collector_rows[HP_THREAD_USE_TABLE].items;
    struct hp_row_range own = hp_export_collector_rows(run, HP_THREAD_USE_TABLE, rank->rank);
    int64_t until_ns = rank->end_ns;
    for (uint64_t i = own.first + own.count; i-- > own.first;) {
        const struct hp_thread_use_row *row = &rows[i];
        if (!row->resident_bytes || row->head.thread != rank->main_thread)
            continue;
        add(points, HP_NONE,
            (struct hp_track_point){.name = "resident memory",
                                    .unit = "bytes",
                                    .ns = row->head.end,
                                    .end_ns = until_ns,
                                    .value = (double)row->resident_bytes});
        until_ns = row->head.end;
    }
}

static bool is_multiplexed(const struct hp_counter_tables *tables, int32_t rank, uint32_t counter)
{
    for (size_t i = 0; i < tables->counter_states.count; i++) {
        const struct hp_counter_state_row *state = &tables->counter_states.items[i];
        if (state->rank == rank && state->counter == counter)
            return hp_counter_is_multiplexed(&(struct hp_counter_sum){
                .coverage =
                    state->enabled_ns ? (double)state->running_ns / (double)state->enabled_ns : 1});
    }
    return false;
}

static void add_counters(struct points *points, int32_t rank)
{
    const struct hp_query *query = points->export->query;
    const struct hp_counter_tables *tables = &query->run.counter_tables;
    const struct hp_counter_bin_row *bins = tables->counter_bins.items;
    size_t first = 0;
    for (size_t high = tables->counter_bins.count; first < high;) {
        size_t middle = first + (high - first) / 2;
        if (bins[middle].rank < rank)
            first = middle + 1;
        else
            high = middle;
    }
    const char *unit = NULL;
    for (size_t i = first; i < tables->counter_bins.count && bins[i].rank == rank; i++) {
        const struct hp_counter_bin_row *bin = &bins[i];
        if (i == first || bin->counter != bins[i - 1].counter)
            unit = is_multiplexed(tables, rank, bin->counter) ? "per second, multiplexed"
                                                              : "per second";
        if (bin->end_ns <= bin->begin_ns)
            continue;
        const char *name = hp_query_text(query, tables->counters.items[bin->counter].name);
        double rate = 1e9 * (double)bin->count / ((double)bin->end_ns - (double)bin->begin_ns);
        add(points, bin->counter,
            (struct hp_track_point){.name = name,
                                    .unit = unit,
                                    .ns = bin->begin_ns,
                                    .end_ns = bin->end_ns,
                                    .value = rate});
    }
}

static void add_cores(struct points *points, int32_t rank)
{
    const struct hp_run *run = points->export->run;
    const struct hp_core_use_row *rows = run->collector_rows[HP_CORE_USE_TABLE].items;
    struct hp_row_range own = hp_export_collector_rows(run, HP_CORE_USE_TABLE, rank);
    for (uint64_t i = own.first; i < own.first + own.count; i++) {
        const struct hp_core_use_row *row = &rows[i];
        if (!hp_core_known_ns(row))
            continue;
        double busy = (double)(row->user_ns + row->system_ns) / (double)hp_core_known_ns(row);
        add(points, (uint32_t)row->core,
            (struct hp_track_point){.name = "busy",
                                    .unit = "%",
                                    .ns = row->head.begin,
                                    .end_ns = row->head.end,
                                    .value = 100 * busy,
                                    .owner = HP_TRACK_OF_CORE,
                                    .number = (uint32_t)row->core});
    }
}

/* HP_NONE for a device that the rank gave no work. */
static uint32_t gpu_of(const struct hp_run *run, const struct hp_gpu_activity_row *row)
{
    for (size_t i = 0; i < run->activity.devices.count; i++) {
        const struct hp_run_device_row *device = &run->activity.devices.items[i];
        if (device->rank == row->head.rank && device->number == row->device)
            return device->gpu;
    }
    return HP_NONE;
}

static void add_gpus(struct points *points, int32_t rank)
{
    const struct hp_run *run = points->export->run;
    const struct hp_gpu_activity_row *rows = run->collector_rows[HP_GPU_ACTIVITY_TABLE].items;
    struct hp_row_range own = hp_export_collector_rows(run, HP_GPU_ACTIVITY_TABLE, rank);
    uint32_t gpu = HP_NONE;
    for (uint64_t i = own.first; i < own.first + own.count; i++) {
        const struct hp_gpu_activity_row *row = &rows[i];
        if (i == own.first || row->device != rows[i - 1].device)
            gpu = gpu_of(run, row);
        struct hp_track_point point = {.ns = row->head.begin,
                                       .end_ns = row->head.end,
                                       .owner = gpu == HP_NONE ? HP_TRACK_OF_UNUSED_DEVICE
                                                               : HP_TRACK_OF_GPU,
                                       .number = gpu == HP_NONE ? row->device : gpu};
        for (; point.metric < HP_GPU_TRACKS; point.metric++) {
            point.name = hp_gpu_tracks[point.metric].label;
            point.unit = hp_gpu_tracks[point.metric].unit;
            point.value = hp_gpu_track_value(row, point.metric);
            add(points, hp_key_of(row->device, point.metric), point);
        }
    }
}

static int compare_tracks(const struct entry *a, const struct entry *b)
{
    return a->point.owner != b->point.owner ? HP_COMPARE(a->point.owner, b->point.owner)
                                            : HP_COMPARE(a->track, b->track);
}

static int by_track(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return compare_tracks(a, b) ? compare_tracks(a, b) : HP_COMPARE(a->point.ns, b->point.ns);
}

static int by_time(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return a->point.ns != b->point.ns ? HP_COMPARE(a->point.ns, b->point.ns) : compare_tracks(a, b);
}

/* A track that lasts as long as the rank or the interval is left open. */
static void close_gaps(struct points *points, const struct hp_rank_row *rank)
{
    size_t count = points->count;
    hp_sort(points->items, count, sizeof *points->items, by_track);
    for (size_t i = 0; i < count; i++) {
        struct entry zero = points->items[i];
        bool is_last = i + 1 == count || compare_tracks(&zero, &points->items[i + 1]);
        int64_t next_ns =
            is_last ? hp_export_cut(points->export, rank->end_ns) : points->items[i + 1].point.ns;
        if (next_ns - zero.point.end_ns < MIN_GAP_NS || zero.point.ns == zero.point.end_ns)
            continue;
        zero.point.ns = zero.point.end_ns;
        zero.point.end_ns = next_ns;
        zero.point.value = 0;
        *HP_PUSH(*points) = zero;
    }
}

static char *name_of(const struct hp_track_point *point)
{
    static const char *const owners[] = {[HP_TRACK_OF_CORE] = "core",
                                         [HP_TRACK_OF_GPU] = "GPU",
                                         [HP_TRACK_OF_UNUSED_DEVICE] = "unused device"};
    if (point->owner == HP_TRACK_OF_RANK)
        return hp_strdup(point->name);
    return hp_format("%s %u %s", owners[point->owner], point->number, point->name);
}

static void visit_points(struct hp_export *export, const struct hp_rank_row *rank, bool closed,
                         hp_track_visit *visit, void *context)
{
    struct points points = {.export = export};
    add_memory(&points, rank);
    add_counters(&points, rank->rank);
    add_cores(&points, rank->rank);
    add_gpus(&points, rank->rank);
    if (closed)
        close_gaps(&points, rank);
    hp_sort(points.items, points.count, sizeof *points.items, by_time);
    for (size_t i = 0; i < points.count; i++) {
        struct hp_track_point point = points.items[i].point;
        char *name = name_of(&point);
        point.name = name;
        visit(context, &point);
        free(name);
    }
    free(points.items);
}

void hp_value_tracks_visit(struct hp_export *export, const struct hp_rank_row *rank,
                           hp_track_visit *visit, void *context)
{
    visit_points(export, rank, false, visit, context);
}

void hp_value_tracks_visit_closed(struct hp_export *export, const struct hp_rank_row *rank,
                                  hp_track_visit *visit, void *context)
{
    visit_points(export, rank, true, visit, context);
}
