/* --gpu-metrics device: what each device's units did as the run went on. */
#include "analysis/gpu/kernel_views.h"
#include "analysis/text/layout.h"

#include <stdlib.h>
#include <string.h>

static const struct hp_column columns[] = {
    {.name = "gpu", .type = HP_INTEGER},
    {.name = "rank", .type = HP_INTEGER},
    {.name = "track", .type = HP_TEXT},
    {.name = "unit", .type = HP_TEXT},
    {.name = "mean", .type = HP_REAL},
    {.name = "max", .type = HP_REAL},
    {.name = "sampled_s", .type = HP_SECONDS},
    {.name = "from_s", .type = HP_SECONDS},
    {.name = "to_s", .type = HP_SECONDS},
    {.name = "timeline", .type = HP_TEXT},
    {0},
};

#define NOTE_NOT_SAMPLED                                                                           \
    "No device was sampled for these ranks in this span; record with 'hprof-run --gpu-metrics "    \
    "device'."

enum {
    GPUS_LISTED = 8,
    LEVELS = 10 /* the digits */
};

/* One device's samples: in equal bins, and as a whole. */
struct device_samples {
    int32_t rank;
    uint32_t gpu; /* HP_NONE if the rank gave it no work */
    struct hp_gpu_activity_row bins[HP_TIMELINE_BINS], whole;
};

struct devices {
    struct device_samples *items;
    size_t count, capacity;
    int64_t begin_ns, end_ns;
};

static uint32_t gpu_of(const struct hp_query *query, const struct hp_gpu_activity_row *row)
{
    for (size_t i = 0; i < query->run.activity.devices.count; i++) {
        const struct hp_run_device_row *device = &query->run.activity.devices.items[i];
        if (device->rank == row->head.rank && device->number == row->device)
            return device->gpu;
    }
    return HP_NONE;
}

static void add_part(struct hp_gpu_activity_row *sum, const struct hp_gpu_activity_row *row,
                     double part)
{
    sum->sampled_ns += part * row->sampled_ns;
    for (size_t track = 0; track < HP_GPU_TRACKS; track++)
        sum->amounts[track] += part * row->amounts[track];
}

/* A row is shared among the bins by its time in each. */
static void add_to_bins(const struct devices *devices, struct device_samples *device,
                        const struct hp_gpu_activity_row *row)
{
    double width = (double)(devices->end_ns - devices->begin_ns) / HP_TIMELINE_BINS;
    double begin = (double)(row->head.begin - devices->begin_ns) / width;
    double end = (double)(HP_MAX(row->head.end, row->head.begin + 1) - devices->begin_ns) / width;
    for (size_t bin = (size_t)fmin(fmax(begin, 0), HP_TIMELINE_BINS);
         bin < HP_TIMELINE_BINS && (double)bin < end; bin++) {
        double part = (fmin(end, (double)bin + 1) - fmax(begin, (double)bin)) / (end - begin);
        add_part(&device->bins[bin], row, part);
        add_part(&device->whole, row, part);
    }
}

/* The caller frees the items. */
static struct devices collect_samples(const struct hp_query *query, int64_t begin_ns,
                                      int64_t end_ns)
{
    const struct hp_rows *list = &query->run.collector_rows[HP_GPU_ACTIVITY_TABLE];
    const struct hp_gpu_activity_row *rows = list->items;
    struct devices devices = {.begin_ns = begin_ns, .end_ns = end_ns};
    struct hp_map groups = {0};
    for (size_t i = 0; begin_ns < end_ns && i < list->count; i++) {
        size_t group = hp_group_of(&groups, (uint64_t)rows[i].head.rank << 32 | rows[i].device);
        if (group == devices.count)
            *HP_PUSH(devices) =
                (struct device_samples){.rank = rows[i].head.rank, .gpu = gpu_of(query, &rows[i])};
        add_to_bins(&devices, &devices.items[group], &rows[i]);
    }
    hp_map_deinit(&groups);
    return devices;
}

static double max_of(const struct device_samples *device, size_t track)
{
    double most = NAN;
    for (size_t bin = 0; bin < HP_TIMELINE_BINS; bin++)
        most = fmax(most, hp_gpu_track_value(&device->bins[bin], track));
    return most;
}

static struct hp_short_text draw(const struct device_samples *device, size_t track)
{
    double full = track < HP_TRACK_DRAM_READ ? 100 : max_of(device, track);
    struct hp_short_text line = {""};
    for (size_t bin = 0; bin < HP_TIMELINE_BINS; bin++) {
        double value = hp_gpu_track_value(&device->bins[bin], track);
        if (!isfinite(value))
            line.text[bin] = ' ';
        else if (value <= 0)
            line.text[bin] = '.';
        else
            line.text[bin] = (char)('0' + (int)fmin(LEVELS * value / full, LEVELS - 1));
    }
    return line;
}

static struct devices collect_for_timeline(const struct hp_query *query)
{
    const struct hp_state_timeline_row *timeline = query->run.activity.timelines.items;
    return query->run.activity.timelines.count
               ? collect_samples(query, timeline->begin_ns, timeline->end_ns)
               : (struct devices){0};
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    struct devices devices = collect_for_timeline(context->query);
    for (size_t i = 0; i < devices.count; i++) {
        const struct device_samples *device = &devices.items[i];
        for (size_t track = 0; track < HP_GPU_TRACKS; track++) {
            double mean = hp_gpu_track_value(&device->whole, track);
            struct hp_short_text line = draw(device, track);
            if (isfinite(mean))
                HP_TABLE_ADD(table, {.integer = hp_known_if(device->gpu != HP_NONE, device->gpu)},
                             {.integer = device->rank}, {.text = hp_gpu_tracks[track].label},
                             {.text = hp_gpu_tracks[track].unit}, {.real = mean},
                             {.real = max_of(device, track)},
                             {.integer = llround(device->whole.sampled_ns)},
                             {.integer = devices.begin_ns}, {.integer = devices.end_ns},
                             {.text = line.text});
        }
    }
    if (!table->row_count)
        hp_table_note(table, NOTE_NOT_SAMPLED);
    free(devices.items);
}

static void add_device_chart(const struct device_samples *device, size_t label_width,
                             struct hp_document *document)
{
    if (device->gpu != HP_NONE)
        hp_document_line(document, "GPU %u, sampled by rank %d:", device->gpu, device->rank);
    else
        hp_document_line(document, "A GPU on which rank %d has no work:", device->rank);
    struct hp_table *chart = hp_document_chart(document, label_width);
    for (size_t track = 0; track < HP_GPU_TRACKS; track++) {
        double mean = hp_gpu_track_value(&device->whole, track);
        if (!isfinite(mean))
            continue;
        struct hp_short_text remark =
            track < HP_TRACK_DRAM_READ
                ? hp_format_short("mean %s", hp_format_metric(mean, "percent").text)
                : hp_format_short("max %s",
                                  hp_format_metric(max_of(device, track), "byte/second").text);
        hp_chart_add_row(chart, hp_gpu_tracks[track].label, draw(device, track).text, remark.text);
    }
}

bool hp_gpu_activity_compose(const struct hp_query *query, size_t max_gpus, size_t label_width,
                             struct hp_document *document)
{
    struct devices devices = collect_for_timeline(query);
    for (size_t i = 0; i < HP_MIN(devices.count, max_gpus); i++)
        add_device_chart(&devices.items[i], label_width, document);
    if (devices.count)
        hp_document_line(
            document, "Digits are tenths of full use, or for bytes of the track's max; . is none.");
    if (devices.count > max_gpus)
        hp_document_line(
            document,
            "Showing %zu of %zu GPUs; 'hprof-report gpu-activity --top all' shows the rest.",
            max_gpus, devices.count);
    free(devices.items);
    return devices.count > 0;
}

static void compose(const struct hp_view_context *context, struct hp_document *document)
{

    const struct hp_activity *activity = &context->query->run.activity;
    if (activity->timelines.count &&
        context->query->run.collector_rows[HP_GPU_ACTIVITY_TABLE].count)
        hp_document_line(document, "From %s to %s:",
                         hp_format_time((double)activity->timelines.items->begin_ns).text,
                         hp_format_time((double)activity->timelines.items->end_ns).text);
    if (!hp_gpu_activity_compose(context->query, hp_view_row_limit(context, GPUS_LISTED),
                                 HP_TRACK_LABEL_WIDTH, document))
        hp_document_paragraph(document, "", NOTE_NOT_SAMPLED);
}

const struct hp_view hp_gpu_activity_view = {
    .name = "gpu-activity",
    .summary = "Multiprocessor, memory, PCIe and NVLink activity as the run goes on",
    .columns = columns,
    .fill = fill,
    .compose = compose,
};
