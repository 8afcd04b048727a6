#include "runtime/recorder/gpu.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    /* Work whose record comes after this many further calls has no launch path. */
    LAUNCH_SLOTS = 1 << 18,
    MAX_GRAPHS = 1 << 16,
    MAX_READINGS = 4096
};

void hp_gpu_launches_deinit(struct hp_gpu_launches *launches)
{
    free(launches->slots);
    hp_map_deinit(&launches->graph_sizes);
}

/* A graph is taken to have as many nodes as it has shown in any one launch. */
static uint64_t missing_records(const struct hp_gpu_launches *launches,
                                const struct hp_gpu_launch *launch)
{
    if (!launch->expects_record || launch->paused)
        return 0;
    const uint64_t *size =
        launch->graph ? hp_map_find(&launches->graph_sizes, launch->graph) : NULL;
    uint64_t expected = size ? *size : 1;
    return expected - HP_MIN(expected, launch->records);
}

void hp_gpu_launches_add(const struct hp_sink *sink, struct hp_gpu_launches *launches,
                         struct hp_gpu_launch launch)
{
    if (!launches->slots && hp_sink_has_memory(sink, LAUNCH_SLOTS * sizeof launch))
        launches->slots = calloc(LAUNCH_SLOTS, sizeof launch);
    if (!launches->slots)
        return;
    struct hp_gpu_launch *slot = &launches->slots[launch.correlation % LAUNCH_SLOTS];
    uint64_t missing = missing_records(launches, slot);
    launches->evicted_missing += missing;
    launches->evicted_missing_kernels += slot->is_kernel ? missing : 0;
    *slot = launch;
}

static struct hp_gpu_launch *launch_of(const struct hp_gpu_launches *launches, uint32_t correlation)
{
    if (!launches->slots || !correlation)
        return NULL;
    struct hp_gpu_launch *slot = &launches->slots[correlation % LAUNCH_SLOTS];
    return slot->correlation == correlation ? slot : NULL;
}

static void note_graph_size(struct hp_gpu_launches *launches, const struct hp_gpu_launch *launch)
{
    if (!launch->graph || !launch->records)
        return;
    if (launches->graph_sizes.count == MAX_GRAPHS) {
        hp_map_deinit(&launches->graph_sizes);
        launches->graph_sizes = (struct hp_map){0};
    }
    uint64_t *size = hp_map_insert(&launches->graph_sizes, launch->graph);
    if (size)
        *size = HP_MAX(*size, launch->records);
}

void hp_gpu_launches_expect_record(struct hp_gpu_launches *launches,
                                   const struct hp_pending_record_body *pending)
{
    uint64_t *highest = pending->correlation ? &launches->pending_count : &launches->flushed_count;
    *highest = HP_MAX(*highest, pending->number);
    struct hp_gpu_launch *launch = launch_of(launches, pending->correlation);
    if (!launch)
        return;
    launch->expects_record = true;
    launch->is_kernel = pending->is_kernel;
    launch->graph = pending->graph;
    note_graph_size(launches, launch);
}

void hp_gpu_launches_count_record(struct hp_gpu_launches *launches, const struct hp_gpu_body *body)
{
    uint32_t kind = body->row.kind;
    if (kind == HP_GPU_LOST)
        launches->dropped += body->row.bytes;
    if (kind != HP_GPU_KERNEL && kind != HP_GPU_COPY && kind != HP_GPU_MEMSET)
        return;
    struct hp_gpu_launch *launch = launch_of(launches, body->correlation);
    struct hp_gpu_launch *outer = launch_of(launches, body->other_correlation);
    if (outer && outer != launch)
        outer->records++;
    if (launch) {
        launch->records++;
        note_graph_size(launches, launch);
    } else if (!outer && launches->evicted_missing) {
        launches->evicted_missing--;
        if (kind == HP_GPU_KERNEL && launches->evicted_missing_kernels)
            launches->evicted_missing_kernels--;
    }
}

const struct hp_gpu_launch *hp_gpu_launches_find(const struct hp_gpu_launches *launches,
                                                 const struct hp_gpu_body *body)
{
    const struct hp_gpu_launch *launch = launch_of(launches, body->correlation);
    return launch ? launch : launch_of(launches, body->other_correlation);
}

struct hp_clock_row hp_sink_read_clocks(struct hp_sink *sink)
{
    struct hp_clock_row row;
    row.monotonic_ns = hp_ticks_pair(&sink->clock, &row.ticks);
    for (int64_t narrowest = INT64_MAX, tries = 0; tries < 4; tries++) {
        int64_t before = hp_clock_ns(CLOCK_MONOTONIC), wall_ns = hp_clock_ns(CLOCK_REALTIME);
        int64_t width = hp_clock_ns(CLOCK_MONOTONIC) - before;
        if (width < narrowest) {
            narrowest = width;
            row.wall_ns = wall_ns - (before + width / 2 - row.monotonic_ns);
        }
    }
    struct hp_clock_row *readings = sink->readings.items;
    if (sink->readings.count == MAX_READINGS) { /* old ones thin out */
        sink->readings.count /= 2;
        for (size_t i = 1; i < sink->readings.count; i++)
            readings[i] = readings[2 * i + 1];
    }
    /* Readings from before the wall clock was set back would give two answers. */
    while (sink->readings.count && readings[sink->readings.count - 1].wall_ns >= row.wall_ns)
        sink->readings.count--;
    *HP_PUSH(sink->readings) = row;
    return row;
}

static uint64_t ticks_at(const struct hp_sink *sink, int64_t wall_ns)
{
    const struct hp_clock_row *readings = sink->readings.items;
    size_t low = 0, high = sink->readings.count - 1;
    double ticks_per_ns = 0x1p32 / (double)sink->clock.ns_per_tick;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (readings[middle].wall_ns <= wall_ns)
            low = middle;
        else
            high = middle;
    }
    if (wall_ns > readings[high].wall_ns)
        low = high;
    if (low < high && wall_ns >= readings[low].wall_ns)
        ticks_per_ns = (double)(readings[high].ticks - readings[low].ticks) /
                       (double)(readings[high].wall_ns - readings[low].wall_ns);
    double ticks = ((double)(wall_ns - readings[low].wall_ns)) * ticks_per_ns + 0.5;
    return readings[low].ticks + (uint64_t)(int64_t)ticks;
}

static bool convert_times(struct hp_sink *sink, struct hp_gpu_row *row)
{
    const uint64_t day_ns = 86400 * HP_SECOND;
    if ((row->flags & HP_GPU_UNTIMED) || row->end < row->begin)
        return false;
    if (row->end > (uint64_t)sink->readings.items[sink->readings.count - 1].wall_ns)
        hp_sink_read_clocks(sink);
    if (row->begin + day_ns < (uint64_t)sink->readings.items[0].wall_ns ||
        row->end > (uint64_t)sink->readings.items[sink->readings.count - 1].wall_ns + day_ns)
        return false;
    row->begin = ticks_at(sink, (int64_t)row->begin);
    row->end = HP_MAX(ticks_at(sink, (int64_t)row->end), row->begin);
    if (row->begin < row->launched) {
        row->end += row->launched - row->begin;
        row->begin = row->launched;
        row->flags |= HP_GPU_SHIFTED;
    }
    return true;
}

static uint32_t path_of(struct hp_paths *paths, const struct hp_gpu_row *row, uint32_t parent,
                        const char *kernel_name)
{
    static const char *const kinds[HP_GPU_KINDS] = {
        [HP_GPU_KERNEL] = "kernel",     [HP_GPU_COPY] = "copy",         [HP_GPU_MEMSET] = "memset",
        [HP_GPU_SYNC] = "synchronise",  [HP_GPU_MIGRATION] = "migrate", [HP_GPU_FAULT] = "fault",
        [HP_GPU_ALLOCATE] = "allocate", [HP_GPU_FREE] = "free",
    };
    static const char *const directions[HP_GPU_DIRECTIONS] = {
        "",
        " host to device",
        " device to host",
        " within device",
        " between devices",
        " within host",
    };
    char label[64];
    if (!*kernel_name)
        snprintf(label, sizeof label, "[%s%s]", kinds[row->kind], directions[row->direction]);
    return hp_paths_leaf(paths, parent,
                         hp_paths_name(paths, HP_FRAME_GPU, *kernel_name ? kernel_name : label));
}

static void add_to_totals(struct hp_sink *sink, const struct hp_gpu_row *row)
{
    struct hp_total_row total = {
        .signature = {.kind = HP_EVENT_GPU,
                      .op = (uint8_t)row->kind,
                      .path = row->path,
                      .peer = (int32_t)row->device,
                      .sent = row->bytes},
        .count = 1,
        .length = row->end - row->begin,
        .thread = HP_THREADS_WITHOUT_CALLS,
    };
    hp_totals_add(sink, &total, NULL);
}

/* Totals have no such rows, and losses may go on for as long as the program does. */
static void add_loss(struct hp_sink *sink, enum hp_detail detail, const struct hp_gpu_row *row)
{
    if (hp_sink_has_room(sink, detail, hp_writer_packed_bound(sizeof *row)))
        hp_writer_gpu(sink->writer, row);
    else
        sink->lost += HP_MAX(row->bytes, 1);
}

void hp_gpu_add(struct hp_sink *sink, struct hp_paths *paths, const struct hp_gpu_body *body,
                const struct hp_gpu_launch *launch, const char *kernel_name)
{
    struct hp_gpu_row row = body->row;
    row.path = HP_NONE;
    row.launched = launch ? launch->ticks : 0;
    row.region = launch ? launch->region : HP_NONE;
    if (row.kind == HP_GPU_LOST) {
        row.begin = row.end = 0;
        add_loss(sink, row.flags & HP_GPU_CUT_OFF ? HP_DETAIL_ESSENTIAL : HP_DETAIL_FULL, &row);
        return;
    }
    if (!convert_times(sink, &row)) {
        row.begin = row.end = 0;
        row.flags |= HP_GPU_UNTIMED;
    }
    /* Without all of its allocations and frees, a program would seem to leak. */
    bool is_memory = row.kind == HP_GPU_ALLOCATE || row.kind == HP_GPU_FREE;
    if (!is_memory &&
        (launch ? launch->paused : row.begin && !hp_sink_in_recorded_time(sink, row.begin)))
        return;
    row.path = path_of(paths, &row, launch ? launch->path : HP_NONE, kernel_name);
    if (row.path == HP_NONE)
        sink->lost++;
    else if (!hp_sink_is_tracing(sink))
        add_to_totals(sink, &row);
    else
        hp_writer_gpu(sink->writer, &row);
}

/* After a forced flush only kernels are counted: a copy or a graph that is absent then may have
 * been empty. */
void hp_gpu_add_missing(struct hp_sink *sink, const struct hp_gpu_launches *launches)
{
    if (!launches->slots)
        return;
    bool flushed = launches->flushed_count >= launches->pending_count;
    uint64_t missing = flushed ? launches->evicted_missing_kernels : launches->evicted_missing;
    for (size_t i = 0; i < LAUNCH_SLOTS; i++)
        if (!flushed || launches->slots[i].is_kernel)
            missing += missing_records(launches, &launches->slots[i]);
    if (missing <= launches->dropped)
        return;
    struct hp_gpu_row row = {.kind = HP_GPU_LOST,
                             .bytes = missing - launches->dropped,
                             .path = HP_NONE,
                             .region = HP_NONE,
                             .device = HP_NONE};
    add_loss(sink, HP_DETAIL_COARSE, &row);
}
